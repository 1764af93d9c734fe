// Before and after, one over the other, with a divider to drag.

import { html } from "../dom.js";
import { addPanel, onResult, viewUrl } from "../host.js";
import { say } from "../words.js";

export function comparisonView({ before, after }) {
  const side = (name, file) =>
    html(
      "div",
      { class: `fs-${name}` },
      html("img", { src: viewUrl(file), alt: say(name), draggable: false }),
      html("span", {}, say(name)),
    );
  const divider = html("input", { type: "range", min: 0, max: 100, step: 0.5, "aria-label": say("compare") });
  const view = html("div", { class: "fs-comparison" }, side("after", after), side("before", before), divider);
  divider.addEventListener("input", () => view.style.setProperty("--split", `${divider.value}%`));
  return view;
}

export function addComparison(node) {
  const panel = html("div", { class: "fs-result" });
  const refresh = onResult(node, "comparison", ([pair]) => {
    panel.replaceChildren(pair ? comparisonView(pair) : html("p", { class: "fs-waiting" }, say("noComparison")));
  });
  addPanel(node, "comparison", panel, { width: 320, height: 240, refresh });
}
