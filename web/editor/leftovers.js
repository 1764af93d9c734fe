// Boxes that were drawn on a picture of another size. They stay as they are until the user decides.

import { scaled } from "./shapes.js";

export class Leftovers {
  #drawnOn = null; // the picture's size when the boxes were last touched
  #size = null;
  #text = null;

  constructor(state) {
    this.state = state;
  }

  /** Whether there is something to decide on a picture of this size. Selecting or changing a box keeps them all. */
  follow(size) {
    const { state } = this;
    if (this.#size && String(size) !== String(this.#size)) state.select(-1);
    this.#size = size;
    if (!this.#drawnOn || state.current || state.locked || !state.regions.length || state.text !== this.#text) this.keep();
    return String(size) !== String(this.#drawnOn);
  }

  keep() {
    this.#drawnOn = this.#size;
    this.#text = this.state.text;
  }

  scale() {
    const factors = this.#size.map((length, axis) => length / this.#drawnOn[axis]);
    this.state.replaceAll(this.state.regions.map((region) => scaled(region, factors)));
  }
}
