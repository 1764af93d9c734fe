// The line under the editor: what is wrong, or else what to do next.

import { html } from "../dom.js";
import { say } from "../words.js";

export class Status {
  #text = html("span", { role: "status" });
  #faulty = -1;
  #button;

  constructor(editor) {
    // A box outside the picture cannot be clicked.
    const onclick = () => editor.perform(() => editor.selectAt(this.#faulty));
    this.#button = html("button", { type: "button", hidden: "", onclick }, say("selectIt"));
    this.element = html("div", { class: "fs-status" }, this.#text, this.#button);
  }

  draw(editor) {
    const { state, preview: { tiles } } = editor;
    this.#faulty = tiles[state.selected]?.fault ? state.selected : tiles.findIndex((tile) => tile?.fault);
    const fault = faultOf(editor, this.#faulty);
    const text = fault || hintFor(editor);
    if (text !== this.#text.textContent) this.#text.textContent = this.#text.title = text;
    this.#text.classList.toggle("fs-fault", Boolean(fault));
    this.#button.hidden = state.locked || this.#faulty < 0 || this.#faulty === state.selected;
  }
}

function faultOf({ state, preview }, faulty) {
  if (state.fault) return say("unreadable") + state.fault;
  if (preview.error) return say("noPreview") + preview.error;
  return faulty < 0 ? "" : `${faulty + 1}: ${preview.tiles[faulty].fault}`;
}

function hintFor({ state, viewport, inspector, comparing }) {
  if (comparing) return say("hintComparing");
  if (state.locked || !viewport.size) return "";
  if (document.activeElement === inspector.text) return say("hintTyping");
  return say(state.current ? "hintSelected" : "hintDraw");
}
