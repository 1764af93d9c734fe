// The pointer on the stage. A gesture is {move(event), end()}; regions are saved only when it ends.

import { distance, heading, middle, minus, tilt } from "./geometry.js";
import { cornerMoved, drawn, frameOf, moved, resized, rotated } from "./shapes.js";
import { GRIPS } from "./stage.js";

const LEAST_DRAG = 3; // screen pixels; less is a click
const DEGREE = Math.PI / 180;

export function listenToPointer(editor) {
  const { element } = editor.stage;
  const on = (type, listener) => element.addEventListener(type, listener, { passive: false });
  on("pointerdown", (event) => press(editor, event));
  editor.body.addEventListener("mousedown", (event) => {
    if (event.target.closest("textarea, select, input")) return;
    event.preventDefault(); // or the focus would go to the page, where Delete removes the node
    editor.focus();
  });
  on("dblclick", () => editor.state.current && editor.inspector.type());
  on("contextmenu", (event) => {
    event.preventDefault();
    event.stopPropagation();
  });
  on("wheel", (event) => {
    if (!editor.hasFocus) return; // scrolling across the graph must not get caught here
    event.preventDefault();
    const pixels = event.deltaY * (event.deltaMode ? 30 : 1) * (event.ctrlKey ? 4 : 1); // a pinch comes with Ctrl
    editor.viewport.zoom(Math.exp(-Math.max(-200, Math.min(200, pixels)) / 500), editor.viewport.pointerOnStage(event));
  });
}

function press(editor, down) {
  if (editor.cancelGesture || !editor.viewport.size) return;
  const target = { ...down.target.closest("[data-handle], [data-region]")?.dataset };
  down.stopPropagation();
  editor.focus();
  editor.host.refresh();
  const pans = down.button !== 0 || editor.spaceHeld || editor.state.locked;
  track(editor, down, pans ? panning(editor, down) : shaping(editor, down, target));
}

function track(editor, down, gesture) {
  const { element } = editor.stage;
  const listening = new AbortController();
  const on = (type, listener) => element.addEventListener(type, listener, { signal: listening.signal });
  const finish = (conclude) => () => {
    listening.abort();
    editor.cancelGesture = null;
    conclude();
  };
  let dragging = false;
  editor.cancelGesture = finish(() => editor.state.discardSketch());
  element.setPointerCapture(down.pointerId);
  on("pointermove", (event) => {
    dragging ||= distance([event.clientX, event.clientY], [down.clientX, down.clientY]) >= LEAST_DRAG;
    if (dragging && event.pointerId === down.pointerId) gesture.move(event);
  });
  on("pointerup", finish(gesture.end));
  on("lostpointercapture", editor.cancelGesture);
}

function panning({ viewport }, down) {
  let last = viewport.pointerOnStage(down);
  const move = (event) => {
    const now = viewport.pointerOnStage(event);
    viewport.pan(minus(now, last));
    last = now;
  };
  return { move, end() {} };
}

function shaping(editor, down, target) {
  const { state, viewport } = editor;
  const pointOf = (event) => viewport.toPicture(viewport.pointerOnStage(event));
  if (!target.handle) state.select(Number(target.region ?? -1));
  const [start, original] = [pointOf(down), state.current];
  const index = original ? state.selected : state.regions.length;
  const shape = original ? reshaper(original, target.handle, start, editor) : drawer(start, viewport.size);
  let sketch = null;
  return {
    move(event) {
      sketch = shape(pointOf(event), event) ?? sketch;
      if (sketch) state.sketch(index, sketch);
    },
    end() {
      if (!sketch) return;
      state.update(sketch);
      if (!original) editor.inspector.type();
    },
  };
}

function drawer(start, size) {
  const inside = (point) => point.map((value, axis) => Math.round(Math.max(0, Math.min(size[axis] - 1, value))));
  return (point) => drawn(inside(start), inside(point));
}

function reshaper(region, handle, start, { perspectiveMode }) {
  if (handle === "rotate") return rotator(region, start);
  const grip = Number(handle);
  return (point, event) => {
    const step = minus(point, start).map(Math.round);
    if (!handle) return moved(region, event.shiftKey ? alongOneAxis(step) : step);
    const alone = grip < 4 && (perspectiveMode || event.altKey || event.ctrlKey || event.metaKey);
    return alone ? cornerMoved(region, grip, step) : resized(region, GRIPS[grip], step);
  };
}

const alongOneAxis = ([x, y]) => (Math.abs(x) > Math.abs(y) ? [x, 0] : [0, y]);

// Shift turns in steps of 15 degrees. Without it the box clings only to level and upright, and barely.
function rotator(region, start) {
  const frame = frameOf(region);
  const centre = middle(frame);
  return (point, event) => {
    const free = tilt(frame) + heading(centre, point) - heading(centre, start);
    const step = (event.shiftKey ? 15 : 90) * DEGREE;
    const snapped = Math.round(free / step) * step;
    return rotated(region, (event.shiftKey || Math.abs(free - snapped) < DEGREE ? snapped : free) - tilt(frame));
  };
}
