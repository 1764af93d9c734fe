// Points are [x, y]. A frame is the text's top-left, top-right, bottom-right and bottom-left corner.

export const plus = (a, b) => [a[0] + b[0], a[1] + b[1]];
export const minus = (a, b) => [a[0] - b[0], a[1] - b[1]];
export const times = (a, factor) => [a[0] * factor, a[1] * factor];
export const distance = (a, b) => Math.hypot(...minus(a, b));
export const middle = (points) => times(points.reduce(plus), 1 / points.length);
export const heading = (from, to) => Math.atan2(to[1] - from[1], to[0] - from[0]);

const cross = (a, b) => a[0] * b[1] - a[1] * b[0];

export const rectangle = (left, top, right, bottom) => [[left, top], [right, top], [right, bottom], [left, bottom]];

export function boundingFrame(points) {
  const ends = (pick) => points.reduce((a, b) => [pick(a[0], b[0]), pick(a[1], b[1])]);
  return rectangle(...ends(Math.min), ...ends(Math.max));
}

/** Four corners, convex and clockwise on the screen: what the engine asks of an oriented region. */
export function isFrame(points) {
  const edge = (index) => minus(points[(index + 1) % 4], points[index % 4]);
  return points.length === 4 && points.every((_, index) => cross(edge(index), edge(index + 1)) > 1);
}

/** Radians from the level to the baseline, clockwise. */
export const tilt = ([a, b, c, d]) => heading(plus(a, d), plus(b, c));

export function turned(point, centre, angle) {
  const [x, y] = minus(point, centre);
  const [cos, sin] = [Math.cos(angle), Math.sin(angle)];
  return plus(centre, [x * cos - y * sin, x * sin + y * cos]);
}

/** The perspective that takes the unit square to a frame. */
export function fromUnitSquare([a, b, c, d]) {
  const [side, foot, skew] = [minus(b, c), minus(d, c), minus(plus(a, c), plus(b, d))];
  const [g, h] = [cross(skew, foot) / cross(side, foot), cross(side, skew) / cross(side, foot)];
  const [across, down] = [minus(times(b, 1 + g), a), minus(times(d, 1 + h), a)];
  return new DOMMatrix([...across, 0, g, ...down, 0, h, 0, 0, 1, 0, ...a, 0, 1]);
}

export const perspective = (from, to) => fromUnitSquare(to).multiply(fromUnitSquare(from).inverse());

export function project(matrix, [x, y]) {
  const point = matrix.transformPoint({ x, y });
  return [point.x / point.w, point.y / point.w];
}
