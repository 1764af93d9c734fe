// The templates open sample files. They are put into the input folder when a workflow that names them is loaded.

import { app, ask, warn } from "./host.js";

const isSample = (value) => typeof value === "string" && value.startsWith("fluxscribe-sample");

export async function provideSamples(workflow) {
  const names = (workflow.nodes ?? []).flatMap((node) => node.widgets_values ?? []).filter(isSample);
  if (!names.length) return;
  try {
    const { added } = await ask("samples", { names });
    // The frontend marks as missing any file that is not in the lists it fetched at start-up.
    if (added.length) await (app.reloadNodeDefs ?? app.refreshComboInNodes).call(app);
  } catch (error) {
    warn(error.message);
  }
}
