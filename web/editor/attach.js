// Connects an editor to a node. All that is saved is the node's `regions` input.

import { addPanel, foldAway, noteChange, onResult, tell, widgetOf } from "../host.js";
import { say } from "../words.js";
import { Editor } from "./editor.js";
import { Leftovers } from "./leftovers.js";
import { isLinked, Upstream } from "./upstream.js";

const LETTERING = ["font", "direction", "spacing"];
const SELDOM_USED = [...LETTERING, "guidance", "speed", "crop_mode", "feather", "colour_match"];
const TEXT_BOX_HEIGHT = 64;

export function addEditor(node) {
  const binding = new Binding(node);
  for (const name of ["text", "regions"]) {
    widgetOf(node, name).options.getMaxHeight = () => TEXT_BOX_HEIGHT; // spare height goes to the picture
  }
  widgetOf(node, "text").element?.setAttribute("placeholder", say("maskOnly")); // locales/ cannot translate it
  foldAway(node, SELDOM_USED);
  addPanel(node, "editor", binding.editor.element, { width: 480, height: 480, refresh: () => binding.refresh() });
}

class Binding {
  #seen = {};
  #picture = undefined;
  #running = false;

  constructor(node) {
    this.node = node;
    this.upstream = new Upstream(node);
    this.editor = new Editor(this);
    this.leftovers = new Leftovers(this.editor.state);
    this.followResult = onResult(node, "comparison", ([pair]) => this.editor.setComparison(pair));
    const { picture } = this.editor.stage;
    picture.addEventListener("load", () => {
      this.editor.viewport.setPicture(this.#picture?.size ?? [picture.naturalWidth, picture.naturalHeight]);
      this.refresh();
    });
    picture.addEventListener("error", () => this.upstream.unshowable.add(this.#picture?.url));
  }

  save(text) {
    widgetOf(this.node, "regions").value = text;
    this.editor.set({ comparing: false }); // the comparison would hide the change
    noteChange();
  }

  get #ownText() {
    return String(widgetOf(this.node, "regions").value ?? "");
  }

  refresh() {
    const { node, editor, upstream } = this;
    if (!node.graph || editor.cancelGesture) return;
    const linked = isLinked(node, "regions");
    editor.state.load(linked ? (upstream.regions ?? "") : this.#ownText, linked);
    const lettering = Object.fromEntries(LETTERING.map((name) => [name, widgetOf(node, name).value]));
    this.#onChange("picture", upstream.picture, (picture) => this.#showPicture(picture));
    this.#onChange("lettering", lettering, () => editor.set({ lettering }));
    this.#onChange("computed", this.#computedInputs.length > 0, (followsRun) => editor.set({ followsRun }));
    this.#onChange("zoom", editor.viewport.unit.toFixed(2), () => editor.redraw());
    editor.notice.show(this.#notice());
    this.followResult();
  }

  #onChange(name, value, act) {
    const seen = JSON.stringify(value) ?? "";
    if (seen === this.#seen[name]) return;
    this.#seen[name] = seen;
    act(value);
  }

  #showPicture(picture) {
    this.#picture = picture;
    const { stage, viewport } = this.editor;
    if (!picture || picture.isFile) this.editor.set({ comparing: false }); // it is of the last picture
    if (picture) {
      stage.picture.src = `${picture.url}&fresh=${Date.now()}`; // a file may have been replaced under its name
    } else {
      stage.picture.removeAttribute("src");
      viewport.setPicture(null);
    }
  }

  /** The inputs that only a run can bring. */
  get #computedInputs() {
    return ["image", "regions"].filter((name) => isLinked(this.node, name) && !(name === "image" && this.#picture?.isFile));
  }

  #notice() {
    const { editor: { state, viewport }, upstream, leftovers } = this;
    const run = { runUpstream: () => this.runUpstream() };
    if (this.#running) return { message: "running" };
    if (!isLinked(this.node, "image")) return { message: "unconnected" };
    if (!this.#picture) return { message: upstream.pictureFailed ? "unloadable" : "notRun", cures: run };
    if (!viewport.size) return { message: "loading" };
    if (leftovers.follow(viewport.size)) {
      const cures = { deleteThem: () => state.replaceAll([]), scaleThem: () => leftovers.scale(), keepThem: () => leftovers.keep() };
      return { message: "leftovers", cures };
    }
    if (!state.linked) return {};
    return { message: "linked", cures: upstream.regions === undefined ? run : { takeOver: () => this.#takeOver() } };
  }

  #takeOver() {
    const found = this.upstream.regions;
    if (found === undefined) return;
    this.node.disconnectInput(this.node.findInputSlot("regions"));
    this.refresh();
    this.editor.state.write(found);
  }

  async runUpstream() {
    if (this.#running) return;
    this.#running = true;
    this.refresh();
    try {
      for (const name of this.#computedInputs) if (!(await this.upstream.fetch(name))) break;
    } catch (error) {
      tell("error", String(error).replace(/^Error: /, "")); // a rejected prompt has its details only in this form
    }
    this.#running = false;
    this.refresh();
  }

  get hasSettings() {
    return this.node.widgets.some((widget) => widget.advanced);
  }

  toggleSettings() {
    this.node.toggleAdvanced();
  }
}
