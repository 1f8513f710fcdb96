// A report draws the view that it carries.

import { shown } from "./lib/widgets.js";
import { jobView } from "./views/job.js";
import { sessionView } from "./views/session.js";

const view = JSON.parse(document.getElementById("view").textContent);
const page =
  document.body.dataset.subject === "job" ? jobView(view) : shown(sessionView(view.status, { span: "history" }), view);
document.querySelector("main").replaceChildren(page);
for (const details of document.querySelectorAll("details")) details.open = true;
