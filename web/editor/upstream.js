// What arrives at a node's inputs: known from the graph, remembered from a run, or fetched by running what lies before.

import { api, app, inSubgraph, pause, shownBy, viewUrl, widgetOf } from "../host.js";
import { isRefusal } from "../refusals.js";
import { say } from "../words.js";

const LOADERS = ["LoadImage", "LoadImageOutput"];
const MOST_REROUTES = 100;
const POLL_MS = 300;

// The stock node that shows each input, its socket, and how to read what it showed.
const VIEWERS = {
  image: { type: "PreviewImage", socket: "images", read: (shown) => ({ url: viewUrl(shown.images[0]) }) },
  regions: { type: "PreviewAny", socket: "source", read: (shown) => shown.text[0] },
};

export const isLinked = (node, name) => node.isInputConnected(node.findInputSlot(name));

function sourceOf(node, name) {
  let source = isLinked(node, name) ? node.getInputNode(node.findInputSlot(name)) : null;
  for (let hops = 0; source?.type === "Reroute" && hops < MOST_REROUTES; hops++) source = source.getInputNode(0);
  return source;
}

const fileOf = (node) => LOADERS.includes(node?.comfyClass) && !isLinked(node, "image") && widgetOf(node, "image").value;

/** The files that `source` loads or is computed from. */
function filesBehind(source) {
  const nodes = new Set([source]);
  for (const node of nodes) node?.inputs?.forEach((_, slot) => nodes.add(node.getInputNode(slot)));
  return [...nodes].map(fileOf).filter(Boolean);
}

// A value such as "clipspace/painted.png [input]".
function loadedFile(value) {
  const [, subfolder = "", filename, type = "input"] = value.match(/^(?:(.*)[/\\])?(.*?)(?: ?\[(input|output|temp)\])?$/s);
  return { filename, subfolder, type };
}

export class Upstream {
  unshowable = new Set(); // URLs that the browser failed on, such as a TIFF's; a run's copy stands in for them
  pictureFailed = false;
  #latest = {}; // for each input: the newest value from a run or a fetch, and what it was computed from
  #choice = undefined;

  constructor(node) {
    this.node = node;
  }

  /** {url, size?, isFile?}: `size` for a reduced copy, `isFile` for a loader's own file. Undefined until it is known. */
  get picture() {
    const source = sourceOf(this.node, "image");
    const file = fileOf(source);
    // A loader's own preview is renewed by each upload, which may have brought a missing file.
    const choice = file && shownBy(source)?.images;
    if (choice !== this.#choice) this.unshowable.clear();
    this.#choice = choice;
    const shown = shownBy(this.node);
    const ran = (shown?.source ?? shown?.comparison)?.[0];
    const fromRun = this.#newest("image", ran, () => ({ url: viewUrl(ran.before), size: ran.size }));
    const url = file && viewUrl(loadedFile(String(file)));
    const candidates = [url && { url, isFile: true }, fromRun].filter(Boolean);
    const picture = candidates.find((one) => !this.unshowable.has(one.url));
    this.pictureFailed = candidates.length > 0 && !picture;
    return picture;
  }

  get regions() {
    const source = sourceOf(this.node, "regions");
    const found = source ? shownBy(source)?.regions : undefined;
    return this.#newest("regions", found, () => found[0]);
  }

  /** `result` is the object that the last run sent, and `read` gives its value. Undefined once that is out of date. */
  #newest(name, result, read) {
    const basis = this.#basis(name);
    const latest = (this.#latest[name] ??= {});
    if (result !== latest.result) Object.assign(latest, { result, basis, value: result && read() });
    return basis && basis === latest.basis ? latest.value : undefined;
  }

  // A picture outlasts its source's settings, or each new seed would take it from under the boxes.
  #basis(name) {
    if (!isLinked(this.node, name)) return "";
    const source = sourceOf(this.node, name);
    const settings = name === "regions" ? source?.widgets?.map(({ value }) => String(value)) : [];
    return JSON.stringify([this.node.getInputLink(this.node.findInputSlot(name))?.id, filesBehind(source), settings]);
  }

  /**
   * Run only what the input `name` needs. The whole prompt is sent, so that ComfyUI keeps its loaded models.
   * False after a refusal, which refusals.js has shown.
   */
  async fetch(name) {
    const { type, socket, read } = VIEWERS[name];
    const basis = this.#basis(name);
    const prompt = await app.graphToPrompt();
    const id = Object.keys(prompt.output).find((key) => this.#isOwn(key, prompt.output[key]));
    if (!id) throw new Error(say("runFailed"));
    const viewer = `fluxscribe-${name}`;
    prompt.output[viewer] = { class_type: type, inputs: { [socket]: prompt.output[id].inputs[name] } };
    const queued = await api.queuePrompt(0, prompt, { partialExecutionTargets: [viewer] });
    const { outputs, status } = await outcomeOf(queued.prompt_id);
    const [, failure] = status?.messages.find(([kind]) => kind === "execution_error") ?? [];
    if (isRefusal(failure)) return false;
    if (!outputs?.[viewer]) throw new Error(`${say("runFailed")} ${failure?.exception_message ?? ""}`);
    Object.assign(this.#latest[name], { basis, value: read(outputs[viewer]) });
    return true;
  }

  // Inside subgraphs, a prompt's ids are paths such as "4:12".
  #isOwn(key, { class_type }) {
    const { id, comfyClass } = this.node;
    return class_type === comfyClass && (inSubgraph(this.node) ? key.endsWith(`:${id}`) : key === `${id}`);
  }
}

async function outcomeOf(promptId) {
  const get = async (route) => (await api.fetchApi(route)).json();
  const isQueued = (queue) => [...queue.queue_running, ...queue.queue_pending].some(([, id]) => id === promptId);
  while (isQueued(await get("/queue"))) await pause(POLL_MS);
  return (await get(`/history/${promptId}`))[promptId] ?? {};
}
