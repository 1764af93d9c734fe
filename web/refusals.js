// The frontend buries a failed node's message in a debug report. The pack's own messages name the cure, so they are shown.

import { api, app, tell } from "./host.js";

let latest = null;

/** `failure` is the server's execution_error message. */
export const isRefusal = (failure) => Boolean(failure?.exception_type?.endsWith(".FluxError"));

/** Why this node refused the last run, if it did. */
export const refusalOf = (node) => (latest?.node === node ? latest.message : undefined);

export function showRefusals() {
  api.addEventListener("execution_start", () => (latest = null));
  api.addEventListener("execution_error", ({ detail }) => {
    if (!isRefusal(detail)) return;
    const node = app.graph.getNodeById(detail.node_id);
    latest = { node: node?.comfyClass === detail.node_type && node, message: detail.exception_message.trim() };
    tell("error", latest.message);
  });
}
