import asyncio
import time
from functools import partial

from infoloop.runtime.spare_time import SpareTime


def test_chores_run_once_and_in_order_and_give_way_between_them():
    done = []

    def chore(name):
        time.sleep(1e-3)
        done.append(name)
        assert name != "b", "a failure must not stop the rest"

    async def scenario():
        spare, chores = SpareTime(), {name: partial(chore, name) for name in "abc"}
        for name in "abac":
            spare.add(chores[name])
        for _ in range(4):
            done.append("step")
            await asyncio.sleep(0)

    asyncio.run(scenario())
    assert done == ["step", "a", "step", "b", "step", "c", "step"]
