// Zoom and pan: the map between the picture's pixels and the stage's.

import { minus, plus, times } from "./geometry.js";

const MARGIN = 10;
const MOST_SCALE = 16;

export class Viewport {
  scale = 1;
  origin = [0, 0];
  size = null; // the picture's [width, height]
  #fitted = true;

  constructor(element, changed) {
    this.element = element;
    this.changed = changed;
  }

  /** Stage pixels in a screen pixel. The graph's own zoom scales the whole node. */
  get unit() {
    return this.element.offsetWidth / this.element.getBoundingClientRect().width || 1;
  }

  get centre() {
    return [this.element.clientWidth / 2, this.element.clientHeight / 2];
  }

  get #fittingScale() {
    return Math.max(1e-3, Math.min(...this.centre.map((half, axis) => (2 * (half - MARGIN)) / this.size[axis])));
  }

  // Region points are pixel centres, half a pixel in from the picture's edge.
  toStage = (point) => plus(times(plus(point, [0.5, 0.5]), this.scale), this.origin);

  toPicture = (point) => minus(times(minus(point, this.origin), 1 / this.scale), [0.5, 0.5]);

  pointerOnStage({ clientX, clientY }) {
    const { left, top } = this.element.getBoundingClientRect();
    return times([clientX - left, clientY - top], this.unit);
  }

  /** A picture of the same size keeps the zoom, for going through a series. */
  setPicture(size) {
    if (String(size) !== String(this.size)) this.#fitted = true;
    this.size = size;
    this.resized();
  }

  resized() {
    if (this.#fitted) this.fit();
    else this.pan([0, 0]);
  }

  fit() {
    this.#fitted = true;
    if (this.size) {
      this.scale = this.#fittingScale;
      this.origin = minus(this.centre, times(this.size, this.scale / 2));
    }
    this.changed();
  }

  zoom(factor, about = this.centre) {
    if (!this.size) return;
    const scale = Math.max(this.#fittingScale / 2, Math.min(MOST_SCALE, this.scale * factor));
    this.origin = plus(about, times(minus(this.origin, about), scale / this.scale));
    this.scale = scale;
    this.pan([0, 0]);
  }

  /** The picture always covers the stage's middle, so it cannot get lost. */
  pan(step) {
    if (!this.size) return;
    const { centre } = this;
    const held = (value, axis) => Math.max(centre[axis] - this.size[axis] * this.scale, Math.min(centre[axis], value));
    this.origin = plus(this.origin, step).map(held);
    this.#fitted = false;
    this.changed();
  }

  reveal(point) {
    const away = minus(this.centre, this.toStage(point));
    if (away.some((length, axis) => Math.abs(length) > this.centre[axis])) this.pan(away);
  }
}
