// Changing a region's shape. Each function returns a new region and keeps its other keys.

import * as geometry from "./geometry.js";

const { distance, isFrame, project, tilt } = geometry;

const LEAST_SIDE = 6;
const NEARLY_LEVEL = Math.PI / 18;

// Where the order of the corners means nothing, text runs level in an upright box and lengthwise in a tilted one.
function readingOrder(corners) {
  const turns = corners.map((_, start) => [...corners.slice(start), ...corners.slice(0, start)]);
  const [level, steep] = turns.sort((a, b) => Math.abs(tilt(a)) - Math.abs(tilt(b)));
  const isWide = distance(level[0], level[1]) >= distance(level[1], level[2]);
  return isWide || Math.abs(tilt(level)) < NEARLY_LEVEL ? level : steep;
}

function ownFrame({ polygon, oriented }) {
  const corners = polygon.length === 4 && [polygon, polygon.toReversed()].find(isFrame);
  return corners && (oriented ? corners : readingOrder(corners));
}

/** Where the handles go: on the region's own four corners, or round any other outline. */
export const frameOf = (region) => ownFrame(region) || geometry.boundingFrame(region.polygon);

function mapped(region, move) {
  const ring = (points) => points.map((point) => move(point).map((value) => Math.round(value * 10) / 10));
  return { ...region, polygon: ring(region.polygon), ...(region.holes && { holes: region.holes.map(ring) }) };
}

/** Null where the new frame would be folded or too small. */
function refitted(region, frame) {
  const roomy = frame.every((corner, index) => distance(corner, frame[(index + 1) % 4]) >= LEAST_SIDE);
  if (!roomy || !isFrame(frame)) return null;
  const matrix = geometry.perspective(frameOf(region), frame);
  return mapped(region, (point) => project(matrix, point));
}

export function drawn(from, to) {
  const polygon = geometry.boundingFrame([from, to]);
  const region = { text: "", polygon, oriented: true };
  return refitted(region, polygon);
}

export const moved = (region, step) => mapped(region, (point) => geometry.plus(point, step));

/** Points are pixel centres, so it is their distance from the picture's edge that scales. */
export const scaled = (region, factors) => mapped(region, (point) => point.map((at, axis) => (at + 0.5) * factors[axis] - 0.5));

/** A turned box is marked as oriented, so that its text follows it all the way round. */
export function rotated(region, angle) {
  const frame = ownFrame(region);
  const centre = geometry.middle(frameOf(region));
  const upright = frame ? { ...region, polygon: frame, oriented: true } : region;
  return mapped(upright, (point) => geometry.turned(point, centre, angle));
}

/** `grip` is the handle's place in the unit square: 0 or 1 moves that side, and 0.5 leaves the axis alone. */
export function resized(region, grip, step) {
  const toFrame = geometry.fromUnitSquare(frameOf(region));
  const reached = project(toFrame.inverse(), geometry.plus(project(toFrame, grip), step));
  const sides = (end) => grip.map((place, axis) => (place === end ? reached[axis] : end));
  const [start, stop] = [sides(0), sides(1)];
  if (start.some((value, axis) => value >= stop[axis])) return null;
  return refitted(region, geometry.rectangle(...start, ...stop).map((corner) => project(toFrame, corner)));
}

export function cornerMoved(region, corner, step) {
  const frame = frameOf(region);
  return refitted(region, frame.with(corner, geometry.plus(frame[corner], step)));
}
