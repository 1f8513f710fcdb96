// A live session: its view, the way to connect a plant, Stop, and exports.

import { copyable, deleteButton, downloads, errorPlace, simulatorCommand, tokenNote } from "../lib/controls.js";
import { h } from "../lib/dom.js";
import { mayControl, needsToken, request, watch } from "../lib/server.js";
import { card } from "../lib/widgets.js";
import { isSilent, sessionView } from "../views/session.js";

// Someone who presses Stop must hear soon if it did not arrive.
const STOP_MILLISECONDS = 3000;

export async function draw(main, id) {
  let page;
  await watch(id, (frame) => {
    if (!page) main.replaceChildren((page = livePage(frame.status)).element);
    page.show(frame);
  });
}

function livePage(session) {
  const path = `/v1/sessions/${session.id}`;
  const errors = errorPlace();
  const askToStop = () => request("POST", `${path}/stop`, null, AbortSignal.timeout(STOP_MILLISECONDS));
  const stop = h("button.danger", { onclick: () => errors.attempt(askToStop) }, "Stop");
  const remove = h("span", deleteButton("this session with all its data", path, errors.attempt));
  const analyse = h("a.button", { href: `/analyse?session=${session.id}` }, "Analyse");
  const files = downloads({
    "Report (HTML)": `${path}/report`,
    "Log (CSV)": `${path}/log`,
    "Log (NumPy)": `${path}/log?format=npz`,
    "Model (JSON)": `${path}/model`,
  });
  const connect = connectCard(session);
  const actions = h("div.actions", mayControl && [remove, analyse], files, mayControl && stop);
  const view = sessionView(session, { actions, lead: [errors.element, mayControl && connect] });

  function show(frame) {
    const { status, t } = frame.status;
    stop.disabled = status === "stopping" || status === "finished";
    // Deleting a session under a running plant would leave the plant without its next input.
    remove.hidden = status !== "finished" && !isSilent(frame.status, frame.now);
    analyse.hidden = t === 0;
    connect.hidden = t > 0 || stop.disabled;
    view.show(frame);
  }
  return { element: view.element, show };
}

function connectCard({ id, spec }) {
  const listed = (channels) => channels.map(({ name }) => JSON.stringify(name)).join(", ");
  const snippet = `from infoloop_client import Client

def read():  # returns a number for each of: ${listed(spec.outputs)}
    raise NotImplementedError

def apply(u):  # u has a number for each of: ${listed(spec.inputs)}
    raise NotImplementedError

with Client("${location.origin}"${needsToken ? ', token_file="TOKEN_FILE"' : ""}) as client:
    model = client.attach("${id}").run(read, apply)`;
  const note = "Fill in the two functions for your rig, and run it. However it ends, it brings the inputs to rest.";
  return card(
    { title: "Connect the plant", note },
    copyable("Python code", snippet),
    h("p.note", "Or try the session with a simulated plant:"),
    simulatorCommand(`random --session ${id}`),
    tokenNote(),
  );
}
