// The regions being edited, the selection and the undo history. The JSON text is the truth; the rest derives from it.

import { dumpRegions, parseRegions } from "./regions.js";

const MOST_UNDOS = 200;

export class EditorState {
  text = null;
  regions = [];
  selected = -1;
  fault = ""; // why the text cannot be read
  linked = false; // another node supplies the text
  past = [];
  future = [];
  #wrapper = null;
  #burst = null;

  /** `save` stores a new text in the node; `changed` redraws. */
  constructor(save, changed) {
    this.save = save;
    this.changed = changed;
  }

  get locked() {
    return this.linked || Boolean(this.fault);
  }

  get current() {
    return this.regions[this.selected];
  }

  /** Follow a change made outside the editor. Undoing past it would discard it, so the history ends there. */
  load(text, linked) {
    if (text === this.text && linked === this.linked) return;
    Object.assign(this, { linked, past: [], future: [] });
    this.#show(text, this.selected);
  }

  select(index) {
    this.selected = index;
    this.#burst = null;
    this.changed();
  }

  /** Show `region` at `index` during a drag, without saving it. */
  sketch(index, region) {
    this.regions[index] = region;
    this.select(index);
  }

  discardSketch() {
    this.#show(this.text, this.selected);
  }

  /** Replace the selected region. Changes in a row with the same `burst`, such as typing, undo together. */
  update(region, burst = null) {
    if (this.current) this.#commit(this.regions.with(this.selected, region), this.selected, burst);
  }

  add(region) {
    this.#commit([...this.regions, region], this.regions.length);
  }

  remove() {
    if (this.current) this.#commit(this.regions.toSpliced(this.selected, 1), -1);
  }

  replaceAll(regions) {
    this.#commit(regions, -1);
  }

  undo() {
    this.#travel(this.past, this.future);
  }

  redo() {
    this.#travel(this.future, this.past);
  }

  /** Save a whole new text, as one step that can be undone. */
  write(text, selected = -1, burst = null) {
    if (text === this.text) return;
    if (!burst || burst !== this.#burst) this.past = [...this.past, [this.text, this.selected]].slice(-MOST_UNDOS);
    this.future = [];
    this.save(text);
    this.#show(text, selected);
    this.#burst = burst;
  }

  #commit(regions, selected, burst) {
    if (!this.locked) this.write(dumpRegions(regions, this.#wrapper), selected, burst);
  }

  #travel(from, to) {
    if (!from.length) return;
    to.push([this.text, this.selected]);
    const [text, selected] = from.pop();
    this.save(text);
    this.#show(text, selected);
  }

  #show(text, selected) {
    this.text = text;
    try {
      ({ regions: this.regions, wrapper: this.#wrapper } = parseRegions(text));
      this.fault = "";
    } catch (error) {
      this.regions = [];
      this.fault = error.message;
    }
    this.select(selected < this.regions.length && !this.locked ? selected : -1);
  }
}
