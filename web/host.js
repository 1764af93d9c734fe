// What the panels need from ComfyUI's frontend, in the forms that work on the classic canvas and in Vue nodes.

import { api } from "../../scripts/api.js";
import { app } from "../../scripts/app.js";

export { api, app };

const WATCH_MS = 150;
const PANEL_WIDTH = 260;
const LONGEST_TOAST = 500;

export const widgetOf = (node, name) => node.widgets?.find((widget) => widget.name === name);

export const inSubgraph = (node) => node.graph?.isRootGraph === false;

export const pause = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

export function viewUrl({ filename, subfolder, type }) {
  return api.apiURL(`/view?${new URLSearchParams({ filename, subfolder, type })}`);
}

/** What a node sent in its last run. Unlike onExecuted, this outlives undo and a change of tabs. */
export function shownBy(node) {
  return app.nodeOutputs?.[inSubgraph(node) ? `${node.graph.id}:${node.id}` : node.id];
}

/** POST to one of the pack's routes. A refusal is thrown with the server's message. */
export async function ask(route, body) {
  const headers = { "Content-Type": "application/json" };
  const response = await api.fetchApi(`/fluxscribe/${route}`, { method: "POST", headers, body: JSON.stringify(body) });
  const reply = await response.json().catch(() => ({}));
  if (!response.ok) throw new Error(reply.error ?? `${response.status} ${response.statusText}`);
  return reply;
}

/** `severity` is "info", "success" or "error". */
export function tell(severity, message) {
  const detail = message.length > LONGEST_TOAST ? `${message.slice(0, LONGEST_TOAST)}…` : message;
  app.extensionManager.toast.add({ severity, summary: "Fluxscribe", detail, life: severity === "error" ? 15000 : 4000 });
}

/** The frontend marks as missing any file that is not in the lists it fetched at start-up. */
export const refreshFileLists = () => (app.reloadNodeDefs ?? app.refreshComboInNodes).call(app);

/**
 * Put `element` at the foot of a node, and call `refresh` while it is on the screen.
 *
 * The frontend has no event for most of what panels follow (another node's widget, a link behind a reroute, restored
 * results), and no drawing hook in Vue nodes, so `refresh` compares a few values several times a second.
 */
export function addPanel(node, name, element, { width = PANEL_WIDTH, height, grows = true, refresh }) {
  element.classList.add("fluxscribe");
  element.classList.toggle("fs-fixed", !grows);
  element.style.setProperty("--least-height", `${height}px`);
  element.dataset.captureWheel = "true";
  const outer = () => height + 20; // the classic canvas takes its margins out of the height
  const options = { serialize: false, hideOnZoom: false, getMinHeight: outer, getMaxHeight: grows ? undefined : outer };
  // Last and unsaved, so that saved values keep their positions.
  node.addDOMWidget(name, `fluxscribe-${name}`, element, options).serialize = false;
  node.setSize([Math.max(node.size[0], width), node.computeSize()[1]]);
  element.addEventListener("wheel", passWheelToGraph, { passive: false });
  watchWhileVisible(element, refresh);
}

/** Put widgets behind the frontend's "advanced" switch, which leaves their height to a panel. */
export function foldAway(node, names) {
  if (!node.getLayoutWidgets) return; // older frontends cannot close the gap
  for (const widget of node.widgets.filter(({ name }) => names.includes(name))) {
    widget.advanced = widget.options.advanced = true;
  }
  // The classic canvas would leave a gap where they are.
  const laidOut = node.getLayoutWidgets;
  node.getLayoutWidgets = () => laidOut.call(node).filter((widget) => !widget.advanced || node.showAdvanced);
}

function passWheelToGraph(event) {
  if (event.defaultPrevented || event.currentTarget.contains(document.activeElement)) return;
  event.preventDefault();
  app.canvas.canvas.dispatchEvent(new WheelEvent("wheel", event));
}

// A hidden or removed element has no size, so the timer needs no other clean-up.
function watchWhileVisible(element, refresh) {
  let timer;
  new ResizeObserver(() => {
    clearInterval(timer);
    if (!element.clientWidth) return;
    refresh();
    timer = setInterval(refresh, WATCH_MS);
  }).observe(element);
}

/** A `refresh` that calls `show` with the node's results under `key`, whenever they change. */
export function onResult(node, key, show) {
  let last = null;
  return () => {
    const results = shownBy(node)?.[key];
    const seen = JSON.stringify(results);
    if (seen !== last) show(results ?? []);
    last = seen;
  };
}

let pendingChange;

/** Mark the workflow as changed. A burst of typing counts as one step of the graph's own undo. */
export function noteChange() {
  clearTimeout(pendingChange);
  pendingChange = setTimeout(() => {
    app.canvas.emitBeforeChange();
    app.canvas.emitAfterChange();
  }, 300);
}
