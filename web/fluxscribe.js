// Fluxscribe's entry point on the canvas: which node gets which panel.

import { html } from "./dom.js";
import { addEditor } from "./editor/attach.js";
import { app } from "./host.js";
import { showRefusals } from "./refusals.js";
import { provideSamples } from "./samples.js";
import { addTableUpload } from "./table-upload.js";
import { addComparison } from "./views/comparison.js";
import { addCurve } from "./views/curve.js";
import { addReport } from "./views/report.js";

const PANELS = new Map([
  ["GlyphMaskBuilder", [addEditor]],
  ["FluxTextEdit", [addEditor, addReport]],
  ["FluxTextBatch", [addTableUpload, addReport]],
  ["FluxTextStitch", [addComparison]],
  ["FluxScheduleShift", [addCurve]],
]);

app.registerExtension({
  name: "Fluxscribe",
  init() {
    for (const sheet of ["editor/editor.css", "views/views.css"]) {
      document.head.append(html("link", { rel: "stylesheet", href: new URL(sheet, import.meta.url) }));
    }
  },
  setup: showRefusals,
  nodeCreated(node) {
    for (const addPanel of PANELS.get(node.comfyClass) ?? []) addPanel(node);
  },
  beforeConfigureGraph: provideSamples,
});
