// What an edit or a batch has to say about its last run.

import { html } from "../dom.js";
import { addPanel, shownBy, widgetOf } from "../host.js";
import { refusalOf } from "../refusals.js";
import { say } from "../words.js";

export function addReport(node) {
  const text = html("textarea", { readonly: "", placeholder: say("noReport"), "aria-label": say("report") });
  const refresh = () => {
    const refusal = refusalOf(node);
    const report = refusal ?? shownBy(node)?.report?.join("\n") ?? "";
    if (report !== text.value) text.value = report;
    text.classList.toggle("fs-fault", Boolean(refusal));
  };
  const alone = !widgetOf(node, "editor");
  addPanel(node, "report", html("div", { class: "fs-report" }, text), { height: 64, grows: alone, refresh });
}
