// The engine's drawing of each region's text, fetched as the regions change.

import { html } from "../dom.js";
import { ask, pause } from "../host.js";
import { frameOf } from "./shapes.js";

const PER_REQUEST = 16;
const RETRY_MS = 3000;

async function decoded({ picture, box, fault }, region) {
  const image = picture && html("img", { src: picture, alt: "" });
  await image?.decode();
  return { image, box, fault, frame: frameOf(region) };
}

export class GlyphPreview {
  /** One for each region: {image, box, frame} or {fault}. Until its own arrives, a region keeps its last. */
  tiles = [];
  error = "";
  complete = true;
  #known = new Map();
  #asking = false;

  constructor(changed) {
    this.changed = changed;
  }

  /** `settings` are the picture's size and the node's font, direction and spacing. */
  follow(regions, settings) {
    const keys = regions.map((region) => JSON.stringify([region, settings]));
    this.tiles = keys.map((key, index) => this.#known.get(key) ?? this.tiles[index]);
    const wanted = new Map(keys.map((key, index) => [key, regions[index]]));
    for (const key of this.#known.keys()) if (!wanted.has(key)) this.#known.delete(key);
    const missing = [...wanted].filter(([key]) => !this.#known.has(key));
    this.complete = !missing.length;
    if (this.complete) this.error = "";
    else if (!this.#asking) this.#fetch(missing.slice(0, PER_REQUEST), keys, settings);
  }

  // One request at a time: a drag then asks for as many previews as the server has time for, and no more.
  async #fetch(missing, keys, settings) {
    this.#asking = true;
    try {
      const reply = await ask("glyphs", { ...settings, regions: missing.map(([, region]) => region) });
      const tiles = await Promise.all(missing.map(([, region], index) => decoded(reply.tiles[index], region)));
      missing.forEach(([key], index) => this.#known.set(key, tiles[index]));
      if (keys.length === this.tiles.length) this.tiles = keys.map((key, at) => this.#known.get(key) ?? this.tiles[at]);
      this.error = "";
    } catch (error) {
      Object.assign(this, { error: error.message, tiles: [] });
      this.changed();
      await pause(RETRY_MS);
    }
    this.#asking = false;
    this.changed();
  }
}
