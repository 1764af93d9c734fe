// What stands between the user and editing, and the buttons that cure it.

import { html } from "../dom.js";
import { say } from "../words.js";

export class Notice {
  element = html("div", { class: "fs-notice" });
  #shown = "";

  constructor(editor) {
    this.editor = editor;
  }

  /** `message` and the names in `cures`, which maps each button to its action, are keys in words.js. */
  show({ message, cures = {} }) {
    const shown = String([message, ...Object.keys(cures)]);
    if (shown === this.#shown) return;
    this.#shown = shown;
    const buttons = Object.entries(cures).map(([name, cure]) =>
      html("button", { type: "button", onclick: () => this.editor.perform(cure) }, say(name)),
    );
    this.element.replaceChildren(...(message ? [html("span", {}, say(message)), ...buttons] : []));
  }
}
