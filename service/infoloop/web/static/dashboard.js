// The dashboard loads and draws the page that its path names.

import { failure } from "./lib/controls.js";

const main = document.querySelector("main");
const [, section, id] = location.pathname.split("/");
const name = { "": "overview", analyse: "analyse", jobs: "job", sessions: id === "new" ? "create" : "session" }[
  section
];

document.querySelector(`nav a[href="${CSS.escape(location.pathname)}"]`)?.setAttribute("aria-current", "page");
try {
  const { draw } = await import(`./pages/${name}.js`);
  await draw(main, id);
} catch (error) {
  main.replaceChildren(failure(error));
}
