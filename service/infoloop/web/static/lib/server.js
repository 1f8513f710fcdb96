// Talking to the server, and saying so when it cannot be reached.

import { fill } from "./dom.js";

const RETRY_SECONDS = 1;
// A feed sends four frames a second, so this much silence is a dead connection, whatever the socket says.
const SILENCE_SECONDS = 5;
const ANSWER_SECONDS = 10;

export const mayControl = document.body.dataset.role === "control";
export const needsToken = "guarded" in document.body.dataset;

/** The server's refusal, or the lack of any answer. It is `passing` if asking again may help. */
export class Refusal extends Error {
  constructor({ code, message }, passing = false) {
    super(message);
    Object.assign(this, { code, passing });
  }
}

/** The time of the latest answer by the server's clock, in seconds: the browser's own may be wrong. */
export let serverTime = 0;

export const sleep = (seconds) => new Promise((resolve) => setTimeout(resolve, 1000 * seconds));

/** A hidden tab asks the server for nothing. */
const visible = () =>
  document.hidden && new Promise((resolve) => document.addEventListener("visibilitychange", resolve, { once: true }));

function setConnected(connected, error) {
  const cause = error?.code === "storage_unavailable" ? "The server's database is away" : "The connection is lost";
  fill(document.getElementById("connection"), !connected && `${cause}, so this page may be out of date. Trying again.`);
  document.body.classList.toggle("stale", !connected);
}

/** Send a file or JSON, and return the JSON of the answer. Throws a `Refusal`. */
export async function request(method, path, body, signal) {
  const json = body && !(body instanceof Blob);
  const content = json ? { body: JSON.stringify(body), headers: { "Content-Type": "application/json" } } : { body };
  let response, answer;
  try {
    response = await fetch(path, { method, signal, ...content });
    answer = response.status === 204 ? null : await response.json();
  } catch {
    throw new Refusal({ message: "the server did not answer; check that it is running, then try again" }, true);
  }
  serverTime = Date.parse(response.headers.get("Date")) / 1000;
  if (response.status === 401) location.assign("/login");
  if (!response.ok) throw new Refusal(answer, response.status === 503);
  return answer;
}

/** GET, for as long as it takes the server to come back. Each try may last `seconds`. */
export async function read(path, seconds = ANSWER_SECONDS) {
  for (;;) {
    await visible();
    try {
      const answer = await request("GET", path, null, AbortSignal.timeout(1000 * seconds));
      setConnected(true);
      return answer;
    } catch (error) {
      setConnected(!error.passing, error);
      if (!error.passing) throw error;
    }
    await sleep(RETRY_SECONDS);
  }
}

/** Pass each frame of a session's live view to `show`, until the session is gone. */
export async function watch(id, show) {
  for (;;) {
    await visible();
    const error = await frames(id, show);
    if (error?.code === "not_found") throw new Refusal(error);
    if (document.hidden) continue;
    setConnected(false, error);
    await sleep(RETRY_SECONDS);
    // A socket cannot tell that a login has ended, but a request can.
    if (needsToken) await request("GET", "/v1/sessions?limit=1").catch(() => {});
  }
}

/** Resolves when the socket ends, with the server's error if it sent one. The next frame is asked for once one is drawn. */
function frames(id, show) {
  return new Promise((resolve) => {
    const socket = new WebSocket(`${location.origin.replace("http", "ws")}/v1/sessions/${id}/watch`);
    let timer = setTimeout(end, 1000 * SILENCE_SECONDS);
    function end(error) {
      clearTimeout(timer);
      socket.onmessage = null;
      socket.close();
      resolve(error);
    }
    socket.onclose = () => end();
    socket.onmessage = ({ data }) => {
      const frame = JSON.parse(data);
      if (frame.error) return end(frame.error);
      clearTimeout(timer);
      timer = setTimeout(end, 1000 * SILENCE_SECONDS);
      setConnected(true);
      show(frame);
      if (document.hidden) end();
      else socket.send("");
    };
  });
}
