// What an edit or a batch has to say about its last run.

import { html } from "../dom.js";
import { addPanel, onResult } from "../host.js";
import { say } from "../words.js";

export function addReport(node) {
  const text = html("textarea", { readonly: "", placeholder: say("noReport"), "aria-label": say("report") });
  const refresh = onResult(node, "report", (reports) => (text.value = reports.join("\n")));
  const alone = !node.widgets.some((widget) => widget.name === "editor");
  addPanel(node, "report", html("div", { class: "fs-report" }, text), { height: 64, grows: alone, refresh });
}
