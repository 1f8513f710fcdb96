// The dashboard draws the page that its path names.

import { failure } from "./lib/controls.js";
import { analysePage } from "./pages/analyse.js";
import { createPage } from "./pages/create.js";
import { jobPage } from "./pages/job.js";
import { overviewPage } from "./pages/overview.js";
import { sessionPage } from "./pages/session.js";

const main = document.querySelector("main");
const [, section, id] = location.pathname.split("/");
const pages = {
  "": overviewPage,
  analyse: analysePage,
  jobs: jobPage,
  sessions: id === "new" ? createPage : sessionPage,
};

document.querySelector(`nav a[href="${CSS.escape(location.pathname)}"]`)?.setAttribute("aria-current", "page");
try {
  await pages[section](main, id);
} catch (error) {
  main.replaceChildren(failure(error));
}
