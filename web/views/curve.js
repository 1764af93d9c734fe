// FLUX Schedule Shift's noise levels, shifted beside unshifted.

import { html, svg } from "../dom.js";
import { addPanel, onResult } from "../host.js";
import { say } from "../words.js";

const PLOT = { left: 24, top: 8, width: 228, height: 100 };
const MOST_DOTS = 50;

const heightOf = (sigma) => PLOT.top + (1 - sigma) * PLOT.height;

function line(sigmas, kind) {
  const points = sigmas.map((sigma, step) => [PLOT.left + (step / (sigmas.length - 1)) * PLOT.width, heightOf(sigma)]);
  const dots = kind === "shifted" && points.length <= MOST_DOTS ? points : [];
  return svg(
    "g",
    { class: `fs-${kind}` },
    svg("polyline", { points: points.join(" ") }),
    ...dots.map(([cx, cy]) => svg("circle", { cx, cy, r: 1.8 })),
  );
}

function level(sigma) {
  const y = heightOf(sigma);
  return [
    svg("path", { class: "fs-grid", d: `M${PLOT.left} ${y}h${PLOT.width}` }),
    svg("text", { x: PLOT.left - 4, y: y + 3, "text-anchor": "end" }, String(sigma)),
  ];
}

// An edit has a curve for each crop. They share the steps, and so the unshifted line.
function chart(curves) {
  const [{ unshifted }] = curves;
  const tokens = curves.map((curve) => curve.tokens);
  const range = [...new Set([Math.min(...tokens), Math.max(...tokens)])].join("–");
  const foot = { y: heightOf(0) + 13 };
  const plot = svg(
    "svg",
    { viewBox: "0 0 260 126", role: "img" },
    ...[0, 0.5, 1].flatMap(level),
    line(unshifted, "unshifted"),
    ...curves.map((curve) => line(curve.shifted, "shifted")),
    svg("text", { ...foot, x: PLOT.left }, `${range} ${say("tokens")}`),
    svg("text", { ...foot, x: PLOT.left + PLOT.width, "text-anchor": "end" }, `${unshifted.length - 1} ${say("steps")}`),
  );
  const keys = ["shifted", "unshifted"].map((kind) => html("span", { class: `fs-${kind}` }, say(kind)));
  return [plot, html("div", { class: "fs-legend" }, ...keys)];
}

export function addCurve(node) {
  const panel = html("div", { class: "fs-curve" });
  const refresh = onResult(node, "curves", (curves) => {
    panel.replaceChildren(...(curves.length ? chart(curves) : [html("p", { class: "fs-waiting" }, say("noCurve"))]));
  });
  addPanel(node, "curve", panel, { height: 150, refresh });
}
