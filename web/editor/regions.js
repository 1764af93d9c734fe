// Regions JSON, read and written so that whatever the editor does not know stays in it.

import { say } from "../words.js";

const isPoint = (point) => Array.isArray(point) && point.length === 2 && point.every(Number.isFinite);
const isRing = (ring) => Array.isArray(ring) && ring.length >= 3 && ring.every(isPoint);

function isRegion(entry) {
  const holes = entry?.holes ?? [];
  return typeof entry?.text === "string" && isRing(entry.polygon) && Array.isArray(holes) && holes.every(isRing);
}

// A 64-bit seed or id under someone's own key would be rounded on its way through a JavaScript number.
function keepLongNumbers(_key, value, context) {
  const tooLong = typeof value === "number" && Math.abs(value) > Number.MAX_SAFE_INTEGER;
  return tooLong && context ? JSON.rawJSON(context.source) : value;
}

/** Returns the regions, and the object round them if they came as {"regions": [...]}. Throws if it cannot. */
export function parseRegions(text) {
  const parsed = text.trim() ? JSON.parse(text, keepLongNumbers) : [];
  const isObject = parsed?.constructor === Object;
  const wrapper = isObject && "regions" in parsed ? parsed : null;
  const regions = wrapper ? wrapper.regions : isObject ? [parsed] : parsed;
  if (!Array.isArray(regions)) throw new Error(say("notAList"));
  const bad = regions.findIndex((entry) => !isRegion(entry));
  if (bad >= 0) throw new Error(say("badEntry") + (bad + 1));
  return { regions, wrapper };
}

export function dumpRegions(regions, wrapper) {
  if (wrapper) return JSON.stringify({ ...wrapper, regions });
  return regions.length ? `[\n${regions.map((region) => JSON.stringify(region)).join(",\n")}\n]` : "";
}
