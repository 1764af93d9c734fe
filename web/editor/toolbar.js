// The buttons above the stage.

import { html, svg } from "../dom.js";
import { say } from "../words.js";

const LENS = "M2 7a5 5 0 1 0 10 0a5 5 0 1 0-10 0M11 11l3.5 3.5M5 7h4";
const whenSelected = ({ state }) => Boolean(state.current);
const whenPicture = ({ viewport }) => Boolean(viewport.size);
const toggle = (flag) => ({ run: (editor) => editor.set({ [flag]: !editor[flag] }), pressed: (editor) => editor[flag] });

// By their key in words.js. Icons are strokes on a 16 px grid.
const EDITING = {
  undo: { icon: "M5.5 2.5L2 6l3.5 3.5M2 6h8a3.7 3.7 0 0 1 0 7.4H7", run: ({ state }) => state.undo(), enabled: ({ state }) => state.past.length },
  redo: { icon: "M10.5 2.5L14 6l-3.5 3.5M14 6H6a3.7 3.7 0 0 0 0 7.4h3", run: ({ state }) => state.redo(), enabled: ({ state }) => state.future.length },
  duplicate: { icon: "M5.5 5.5H14V14H5.5zM2 10.5V2h8.5", run: (editor) => editor.duplicate(), enabled: whenSelected },
  remove: { icon: "M2 4h12M6 4V2h4v2M3.5 4l1 10h7l1-10M8 7v4", run: ({ state }) => state.remove(), enabled: whenSelected },
  clear: { icon: "M2 3h12M2 8h5M2 13h5M10 8.5l4 4.5M14 8.5L10 13", run: ({ state }) => state.replaceAll([]), enabled: ({ state }) => !state.locked && state.regions.length },
};
const MODES = {
  perspective: { icon: "M2 2l12 3.5v5L2 14zM8 4v8", ...toggle("perspectiveMode") },
  glyphs: { icon: "M3 14L8 2l5 12M5 10h6", ...toggle("showsGlyphs") },
  compare: { icon: "M5.5 3H2v10h3.5M10.5 3H14v10h-3.5M8 1v14", ...toggle("comparing"), shown: (editor) => editor.comparison },
  runUpstream: { icon: "M13.5 9.5A5.7 5.7 0 1 1 13 5M13.5 1.5V5H10", run: ({ host }) => host.runUpstream(), shown: (editor) => editor.followsRun },
  settings: { icon: "M2 4.5h12M2 11.5h12M6 2.5v4M10.5 9.5v4", run: ({ host }) => host.toggleSettings(), shown: (editor) => editor.host.hasSettings && !editor.isLarge },
};
const VIEWING = {
  zoomOut: { icon: LENS, run: (editor) => editor.zoomOut(), enabled: whenPicture },
  zoomIn: { icon: `${LENS}M7 5v4`, run: (editor) => editor.zoomIn(), enabled: whenPicture },
  fit: { icon: "M2 5V2h3M11 2h3v3M14 11v3h-3M5 14H2v-3M6 6h4v4H6z", run: ({ viewport }) => viewport.fit(), enabled: whenPicture },
  enlarge: { icon: "M9.5 2H14v4.5M14 2L9.5 6.5M6.5 14H2V9.5M2 14l4.5-4.5", run: (editor) => editor.toggleLarge(), shown: (editor) => !editor.isLarge },
  shrink: { icon: "M3 3l10 10M13 3L3 13", run: (editor) => editor.toggleLarge(), shown: (editor) => editor.isLarge },
};

export class Toolbar {
  #buttons = new Map();
  #zoom = html("span", { class: "fs-zoom" });

  constructor(editor) {
    const group = (tools) => html("div", {}, ...Object.entries(tools).map((tool) => this.#button(editor, ...tool)));
    this.element = html("div", { class: "fs-toolbar" }, group(EDITING), group(MODES), this.#zoom, group(VIEWING));
  }

  #button(editor, name, tool) {
    const onclick = () => editor.perform(tool.run);
    const icon = svg("svg", { viewBox: "0 0 16 16" }, svg("path", { d: tool.icon }));
    const button = html("button", { type: "button", "data-tool": name, title: say(name), onclick }, icon);
    this.#buttons.set(button, tool);
    return button;
  }

  draw(editor) {
    for (const [button, { enabled, pressed, shown }] of this.#buttons) {
      if (enabled) button.disabled = !enabled(editor);
      if (pressed) button.setAttribute("aria-pressed", pressed(editor));
      if (shown) button.hidden = !shown(editor);
    }
    const { size, scale } = editor.viewport;
    this.#zoom.textContent = size ? `${size.join(" × ")} · ${Math.round(scale * 100)}%` : "";
  }
}
