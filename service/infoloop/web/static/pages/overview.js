// The first page: sessions and analyses, the newest first.

import { simulatorCommand, tokenNote } from "../lib/controls.js";
import { fill, h } from "../lib/dom.js";
import { count, moment, names } from "../lib/format.js";
import { mayControl, read, serverTime, sleep } from "../lib/server.js";
import { card, heading, table } from "../lib/widgets.js";
import { KINDS } from "../views/job.js";
import { modelError, sessionName, statusBadge } from "../views/session.js";
import { jobBadge } from "./job.js";

const PAGE = 15;
const REFRESH_SECONDS = 2;
const sources = {};
const query = new URLSearchParams(location.search);

export async function draw(main) {
  const [sessions, jobs] = [h("div"), h("div")];
  const button = (href, label) => mayControl && h("a.button", { href }, label);
  const trial = card(
    {
      title: "No rig at hand?",
      note: "Run this in a terminal. A simulated motor appears in the list, ready to watch.",
    },
    simulatorCommand("motor"),
    tokenNote(),
  );
  const cards = [
    card({ title: "Sessions", tools: button("/sessions/new", "New session") }, sessions),
    card({ title: "Analyses", tools: button("/analyse", "Analyse a file") }, jobs),
  ];
  main.replaceChildren(h("div.stack", heading("Overview"), cards, mayControl && trial));
  for (;;) {
    await Promise.all([list(sessions, "sessions", sessionTable), list(jobs, "jobs", jobTable)]);
    await sleep(REFRESH_SECONDS);
  }
}

/** Draw one page of a listing, with links to those before and after it. */
async function list(element, what, tabulate) {
  const offset = Math.max(0, Number.parseInt(query.get(what)) || 0);
  const page = await read(`/v1/${what}?limit=${PAGE}&offset=${offset}`);
  const turn = (label, to) =>
    h("a", { href: `?${new URLSearchParams({ ...Object.fromEntries(query), [what]: to })}` }, label);
  const end = offset + page[what].length;
  const place = h("span.note", `${count(Math.min(offset + 1, end))} to ${count(end)} of ${count(page.total)}`);
  const links = [offset > 0 && turn("Newer", Math.max(0, offset - PAGE)), end < page.total && turn("Older", end)];
  const content = page[what].length ? await tabulate(page) : h("p.note", "None yet.");
  const focused = element.contains(document.activeElement) && document.activeElement.href;
  fill(element, content, links.some(Boolean) && h("p.actions", place, links));
  [...element.querySelectorAll("a")].find((link) => link.href === focused)?.focus({ preventScroll: true });
}

function sessionTable({ sessions }) {
  const channels = (all) =>
    names(
      all.map(({ name }) => name),
      3,
    );
  const rows = sessions.map((session) => [
    h("a", { href: `/sessions/${session.id}` }, sessionName(session)),
    h("span.wraps", `${channels(session.spec.inputs)} → ${channels(session.spec.outputs)}`),
    statusBadge(session, serverTime),
    count(session.t),
    modelError(session),
    moment(session.updated),
  ]);
  return table(["Name", "Inputs → outputs", "Status", "Steps", "Model error", "Last active"], rows);
}

async function jobTable({ jobs }) {
  for (const { id } of jobs) sources[id] ??= await read(`/v1/jobs/${id}/source`).catch(() => null);
  const rows = jobs.map((job) => [
    h("a", { href: `/jobs/${job.id}` }, KINDS[job.kind].title),
    h("span.wraps", sources[job.id]),
    jobBadge(job),
    moment(job.created),
  ]);
  return table(["Analysis", "Data", "Status", "Started"], rows);
}
