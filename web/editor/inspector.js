// The selected box's text, direction and spacing.

import { html } from "../dom.js";
import { say } from "../words.js";

// Undefined leaves the key out, so that the node's own setting applies. Numbers are ems between characters.
const CHOICES = {
  direction: [undefined, "auto", "horizontal", "vertical"],
  spacing: [undefined, "auto", "off", 0.1, 0.25, 0.5, 1],
};

function option(key, value) {
  if (typeof value === "number") return html("option", {}, `${value} em`);
  return html("option", {}, CHOICES[key].includes(value) ? say(value ?? "inherited") : String(value));
}

export class Inspector {
  text = html("textarea", { rows: 2, dir: "auto", spellcheck: false, "aria-label": say("text") });
  #lists = new Map();
  #shown = "";

  constructor(editor) {
    this.editor = editor;
    this.text.addEventListener("input", (event) => event.isComposing || this.#typed());
    this.text.addEventListener("compositionend", () => this.#typed());
    const settings = Object.keys(CHOICES).map((key) => this.#list(key));
    this.element = html("div", { class: "fs-inspector" }, this.text, html("div", {}, ...settings));
  }

  /** Put the caret into the text, with all of it selected. */
  type() {
    this.draw();
    this.text.focus({ preventScroll: true });
    this.text.select();
  }

  #typed() {
    const { state } = this.editor;
    state.update({ ...state.current, text: this.text.value }, "typing");
  }

  #list(key) {
    const list = { select: html("select", { "data-setting": key }), values: [] };
    list.select.addEventListener("change", () => {
      const { state } = this.editor;
      state.update({ ...state.current, [key]: list.values[list.select.selectedIndex] });
      this.editor.focus();
    });
    this.#lists.set(key, list);
    return html("label", {}, say(key), list.select);
  }

  draw() {
    const region = this.editor.state.current;
    // The field is written only when the region changes, never over the half-composed text of an input method.
    const shown = JSON.stringify([this.editor.state.selected, region?.text, region?.direction, region?.spacing]);
    if (shown === this.#shown) return;
    this.#shown = shown;
    if (!region && document.activeElement === this.text) this.editor.focus();
    if (this.text.value !== (region?.text ?? "")) this.text.value = region?.text ?? "";
    Object.assign(this.text, { disabled: !region, placeholder: say(region ? "typeHere" : "noSelection") });
    for (const [key, list] of this.#lists) {
      const value = region?.[key] ?? undefined;
      list.values = [...new Set([...CHOICES[key], value])];
      list.select.replaceChildren(...list.values.map((one) => option(key, one)));
      Object.assign(list.select, { disabled: !region, selectedIndex: list.values.indexOf(value) });
    }
  }
}
