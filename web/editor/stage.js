// Draws the picture, the boxes, their glyphs and the selected box's handles.

import { html, svg } from "../dom.js";
import { say } from "../words.js";
import { fromUnitSquare, heading, middle, minus, perspective, plus, project, rectangle, times } from "./geometry.js";
import { frameOf } from "./shapes.js";

// Each handle's place in the unit square: the corners in a frame's order, then the sides.
export const GRIPS = [...rectangle(0, 0, 1, 1), [0.5, 0], [1, 0.5], [0.5, 1], [0, 0.5]];
const COLOURS = ["#ffc400", "#00d0ff", "#ff70b0", "#70e860", "#ff8838", "#b898ff"]; // as in the numbered preview
const CURSORS = ["ew", "nwse", "ns", "nesw"];
const KNOB_REACH = 24;

const outline = (points) => `M${points.join("L")}Z`;
const placed = ([x, y], unit) => `translate(${x} ${y}) scale(${unit})`;

export class Stage {
  picture = html("img", { class: "fs-picture", alt: "", draggable: false });
  #marks = new Map();
  #boxes = svg("svg", { class: "fs-boxes" });
  #glyphs = html("div", { class: "fs-glyphs" });
  #handles = svg("svg", { class: "fs-handles" });
  element = html("div", { class: "fs-stage" }, this.picture, this.#boxes, this.#glyphs, this.#handles);

  draw({ state, viewport, preview, perspectiveMode }) {
    const { size, scale, origin } = viewport;
    const regions = size ? state.regions : [];
    const unit = Math.min(viewport.unit, 1.4); // handles keep their size on the screen as the graph zooms out
    this.picture.hidden = !size;
    if (size) this.picture.style.cssText = `width:${size[0]}px;transform:matrix(${scale},0,0,${scale},${origin})`;
    const view = { toStage: viewport.toStage, unit, centre: viewport.centre };
    this.#drawBoxes(regions, state.selected, preview.tiles, view);
    this.#drawGlyphs(regions, preview.tiles, viewport);
    this.#handles.replaceChildren(...(size && state.current ? handles(state.current, perspectiveMode, view) : []));
  }

  // Boxes that look the same keep their elements, so that a drag repaints only its own part of a large picture.
  #drawBoxes(regions, selected, tiles, view) {
    const placing = [view.toStage([0, 0]), view.toStage([1, 1]), view.unit];
    const marks = regions.map((region, index) => {
      const looks = [region, index, index === selected, Boolean(tiles[index]?.fault)];
      const key = JSON.stringify([looks, placing]);
      return [key, this.#marks.get(key) ?? box(...looks, view)];
    });
    if (marks[selected]) marks.push(...marks.splice(selected, 1)); // on top, so that it is the one under the pointer
    this.#marks = new Map(marks);
    keepOnly(this.#boxes, new Set(this.#marks.values()));
  }

  // A tile drawn for an earlier shape is stretched to the present one, so that text follows a drag at once.
  #drawGlyphs(regions, tiles, { toStage }) {
    const images = new Set();
    regions.forEach((region, index) => {
      const { image, box: edges, frame } = tiles[index] ?? {};
      if (!image) return;
      const drawnAt = rectangle(...edges.map((edge) => edge - 0.5));
      const toPresent = perspective(frame, frameOf(region).map(toStage));
      const toDrawn = perspective(rectangle(0, 0, image.naturalWidth, image.naturalHeight), drawnAt);
      image.style.transform = flatWherePossible(toPresent.multiply(toDrawn));
      images.add(image);
    });
    keepOnly(this.#glyphs, images);
  }
}

function keepOnly(parent, children) {
  for (const child of [...parent.children]) if (!children.has(child)) child.remove();
  for (const child of children) if (!child.parentNode) parent.append(child);
}

// Browsers smooth a shrunken picture well only under a 2D transform.
function flatWherePossible(matrix) {
  const { a, b, c, d, e, f, m14, m24, m44 } = matrix;
  return Math.abs(m14) + Math.abs(m24) < 1e-7 ? `matrix(${[a, b, c, d, e, f].map((value) => value / m44)})` : matrix;
}

function box(region, index, selected, fault, { toStage, unit }) {
  const frame = frameOf(region).map(toStage);
  const rings = [region.polygon, ...(region.holes ?? [])].map((ring) => outline(ring.map(toStage)));
  const number = String(index + 1);
  const label = region.text.trim() ? number : `${number} ${say("erase")}`;
  const width = 8 + 7 * number.length + (label === number ? 0 : 32);
  const left = frame[0][0] > (width + 6) * unit ? -width - 6 : 6; // beside the box, where lines do not crowd it
  const group = svg(
    "g",
    { "data-region": index, color: fault ? "#ff5252" : COLOURS[index % COLOURS.length] },
    svg("path", { d: rings.join(""), "stroke-width": (selected ? 2 : 1.25) * unit }),
    svg(
      "g",
      { class: "fs-badge", transform: placed(frame[0], unit) },
      svg("rect", { x: left, y: 0, width, height: 14, rx: 3 }),
      svg("text", { x: left + width / 2, y: 11 }, label),
    ),
  );
  group.classList.toggle("fs-selected", selected);
  group.classList.toggle("fs-faulty", fault);
  return group;
}

function handles(region, perspectiveMode, { toStage, unit, centre }) {
  const frame = frameOf(region).map(toStage);
  const toFrame = fromUnitSquare(frame);
  const places = GRIPS.map((grip) => project(toFrame, grip));
  const up = heading(places[6], places[4]);
  const reach = times([Math.cos(up), Math.sin(up)], KNOB_REACH * unit);
  const fitsAbove = minus(plus(places[4], reach), centre).every((away, axis) => Math.abs(away) < centre[axis] - 6 * unit);
  const [root, knob] = fitsAbove ? [places[4], plus(places[4], reach)] : [places[6], minus(places[6], reach)];
  const handle = (name, place, cursor, mark) =>
    svg(
      "g",
      { "data-handle": name, transform: placed(place, unit), cursor },
      svg("circle", { class: "fs-reach", r: 8 }),
      mark,
    );
  const grips = places.map((place, index) => {
    const [u, v] = GRIPS[index];
    const eighth = Math.round((heading(middle(GRIPS), [u, v]) + up + Math.PI / 2) / (Math.PI / 4)) + 8;
    if (index < 4 && perspectiveMode) return handle(index, place, "move", svg("path", { d: "M0-7L7 0L0 7L-7 0Z" }));
    return handle(index, place, `${CURSORS[eighth % 4]}-resize`, svg("circle", { r: index < 4 ? 4.5 : 3.2 }));
  });
  return [
    svg("path", { class: "fs-stem", d: `M${root}L${knob}`, "stroke-width": unit }),
    ...grips.reverse(), // in a small box the corners lie on top
    handle("rotate", knob, "grab", svg("circle", { class: "fs-knob", r: 5.5 })),
  ];
}
