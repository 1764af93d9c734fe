// The region editor: its parts put together. It knows nothing of nodes; attach.js connects it to one.

import { html } from "../dom.js";
import { comparisonView } from "../views/comparison.js";
import { say } from "../words.js";
import { distance, middle } from "./geometry.js";
import { listenToPointer } from "./gestures.js";
import { GlyphPreview } from "./glyphs.js";
import { Inspector } from "./inspector.js";
import { listenToKeys } from "./keys.js";
import { Notice } from "./notice.js";
import { frameOf, moved } from "./shapes.js";
import { Stage } from "./stage.js";
import { EditorState } from "./state.js";
import { Status } from "./status.js";
import { Toolbar } from "./toolbar.js";
import { Viewport } from "./viewport.js";

const ZOOM_STEP = 1.4;

export class Editor {
  perspectiveMode = false;
  showsGlyphs = true;
  comparing = false;
  spaceHeld = false;
  cancelGesture = null; // set during a drag
  lettering = {}; // the node's font, direction and spacing
  followsRun = false; // the picture or the regions come from nodes that have to run
  comparison = null; // the last run's before and after
  // Holds the focus for the stage. Only for a text field does ComfyUI leave Ctrl+Z and Delete alone.
  keyboard = html("input", { class: "fs-keyboard", readonly: "", "aria-label": say("editor") });
  #result = html("div", { class: "fs-overlay" });
  #dialog = null;
  #frame = 0;

  /** `host` is attach.js's Binding. Its refresh() is called before each edit, so that none starts from old JSON. */
  constructor(host) {
    const changed = () => this.redraw();
    this.host = host;
    this.state = new EditorState((text) => host.save(text), changed);
    this.preview = new GlyphPreview(changed);
    this.stage = new Stage();
    this.viewport = new Viewport(this.stage.element, changed);
    this.toolbar = new Toolbar(this);
    this.inspector = new Inspector(this);
    this.notice = new Notice(this);
    this.status = new Status(this);
    const view = html("div", { class: "fs-view" }, this.keyboard, this.stage.element, this.notice.element, this.#result);
    const parts = [this.toolbar.element, view, this.inspector.element, this.status.element];
    this.body = html("div", { class: "fs-editor", onfocusin: changed, onfocusout: changed }, ...parts);
    this.element = html("div", {}, this.body);
    new ResizeObserver(() => this.viewport.resized()).observe(view);
    listenToPointer(this);
    listenToKeys(this);
  }

  get hasFocus() {
    return this.isLarge || this.body.contains(document.activeElement);
  }

  get isLarge() {
    return Boolean(this.#dialog);
  }

  set(fields) {
    Object.assign(this, fields);
    this.redraw();
  }

  /** With the next frame, once however often it is asked for. */
  redraw() {
    this.#frame ||= requestAnimationFrame(() => {
      this.#frame = 0;
      if (this.body.clientWidth) this.#draw();
    });
  }

  setComparison(pair) {
    this.#result.replaceChildren(pair ? comparisonView(pair) : "");
    this.set({ comparison: pair, comparing: this.comparing && Boolean(pair) });
  }

  focus() {
    this.keyboard.focus({ preventScroll: true });
  }

  /** What a button does. The keys act on the picture afterwards. */
  perform(action) {
    this.host.refresh();
    action(this);
    this.focus();
  }

  zoomIn() {
    this.viewport.zoom(ZOOM_STEP);
  }

  zoomOut() {
    this.viewport.zoom(1 / ZOOM_STEP);
  }

  nudge(step) {
    if (this.state.current) this.state.update(moved(this.state.current, step), "nudging");
  }

  duplicate() {
    const region = this.state.current;
    if (!region) return;
    const frame = frameOf(region);
    const offset = Math.round(Math.min(distance(frame[0], frame[1]), distance(frame[1], frame[2])) / 2);
    this.state.add(moved(region, [offset, offset]));
  }

  /** False past either end, so that Tab can leave the editor. */
  selectNext(step) {
    return this.selectAt(this.state.selected + step);
  }

  selectAt(index) {
    const region = !this.state.locked && this.state.regions[index];
    if (!region) return false;
    this.state.select(index);
    this.viewport.reveal(middle(frameOf(region)));
    return true;
  }

  stepBack() {
    if (this.cancelGesture) this.cancelGesture();
    else if (this.state.current) this.state.select(-1);
    else if (this.isLarge) this.toggleLarge();
    else this.keyboard.blur();
  }

  toggleLarge() {
    const closing = this.#dialog;
    const onclose = () => this.isLarge && this.toggleLarge();
    this.#dialog = closing ? null : html("dialog", { class: "fluxscribe fs-large", "aria-label": say("editor"), onclose });
    (this.#dialog ?? this.element).append(this.body);
    closing?.remove();
    if (this.#dialog) document.body.appendChild(this.#dialog).showModal();
    this.viewport.fit();
    this.focus();
  }

  #draw() {
    const { size } = this.viewport;
    this.preview.follow(size ? this.state.regions : [], { width: size?.[0], height: size?.[1], ...this.lettering });
    for (const part of [this.stage, this.toolbar, this.inspector, this.status]) part.draw(this);
    this.#result.hidden = !this.comparing;
    const { classList } = this.body;
    classList.toggle("fs-plain", !this.showsGlyphs);
    classList.toggle("fs-panning", this.spaceHeld || this.state.locked);
    classList.toggle("fs-dragging", Boolean(this.cancelGesture));
    this.body.setAttribute("aria-busy", !this.preview.complete);
  }
}
