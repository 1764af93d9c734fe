// The templates open sample files. They are put into the input folder when a workflow that names them is loaded.

import { ask, refreshFileLists, tell } from "./host.js";

const isSample = (value) => typeof value === "string" && value.startsWith("fluxscribe-sample");

export async function provideSamples(workflow) {
  const names = (workflow.nodes ?? []).flatMap((node) => node.widgets_values ?? []).filter(isSample);
  if (!names.length) return;
  try {
    const { added } = await ask("samples", { names });
    if (added.length) await refreshFileLists();
  } catch (error) {
    tell("error", error.message);
  }
}
