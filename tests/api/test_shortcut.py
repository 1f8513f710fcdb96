"""The shortcut leans on uvicorn's internals. Here a reply says which way its frame went."""

import asyncio
import socket

import uvicorn
from fastapi import FastAPI, WebSocket
from websockets.asyncio.client import connect

from infoloop.api.shortcut import ShortcutProtocol, receive_unanswered

app = FastAPI()


@app.websocket("/")
async def echo(socket: WebSocket):
    await socket.accept()
    while "text" in (frame := await receive_unanswered(socket, lambda m: None if m == b"slow" else b"shortcut " + m)):
        await asyncio.sleep(0.01)
        await socket.send_text(f"route {frame['text']}")


def test_lone_frames_take_the_shortcut_and_the_others_keep_their_order():
    async def scenario(listener):
        server = uvicorn.Server(uvicorn.Config(app, ws=ShortcutProtocol, log_config=None))
        serving = asyncio.create_task(server.serve([listener]))
        async with connect(f"ws://127.0.0.1:{listener.getsockname()[1]}", proxy=None, compression=None) as client:

            async def replies(*messages):
                for message in messages:
                    await client.send(message)  # This does not yield, so the server reads them all at once.
                return [await client.recv() for _ in messages]

            assert await replies("a") == ["shortcut a"]
            assert await replies("slow", "b") == ["route slow", "route b"]
            assert await replies("c", "d") == ["shortcut c", "route d"]
            assert await replies(["e", "f"]) == ["route ef"]
            await (await client.ping())
            assert await replies("g") == ["shortcut g"]
        server.should_exit = True
        await serving

    with socket.create_server(("127.0.0.1", 0)) as listener:
        asyncio.run(asyncio.wait_for(scenario(listener), 60))
