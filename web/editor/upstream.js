// What arrives at a node's inputs: known from the graph, remembered from a run, or fetched by running what lies before.

import { api, app, shownBy, viewUrl, widgetOf } from "../host.js";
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

// A value such as "clipspace/painted.png [input]".
function loadedFile(value) {
  const [, subfolder = "", filename, type = "input"] = value.match(/^(?:(.*)[/\\])?(.*?)(?: ?\[(input|output|temp)\])?$/s);
  return { filename, subfolder, type };
}

export class Upstream {
  unshowable = new Set(); // URLs that the browser failed on, such as a TIFF's; a run's copy stands in for them
  pictureFailed = false;
  #latest = {}; // for each input: its link, what the last run said, and the newer of that and a fetched value

  constructor(node) {
    this.node = node;
  }

  /** {url, size?, isFile?}: `size` for a reduced copy, `isFile` for a loader's own file. Undefined until it is known. */
  get picture() {
    const source = sourceOf(this.node, "image");
    const isLoader = LOADERS.includes(source?.comfyClass) && !isLinked(source, "image");
    const file = isLoader && widgetOf(source, "image").value;
    const shown = shownBy(this.node);
    const ran = (shown?.source ?? shown?.comparison)?.[0];
    const fromRun = this.#newest("image", ran && { url: viewUrl(ran.before), size: ran.size });
    const url = file && viewUrl(loadedFile(String(file)));
    const candidates = [url && { url, isFile: true }, fromRun].filter(Boolean);
    const picture = candidates.find((one) => !this.unshowable.has(one.url));
    this.pictureFailed = candidates.length > 0 && !picture;
    return picture;
  }

  get regions() {
    const source = sourceOf(this.node, "regions");
    return this.#newest("regions", source ? shownBy(source)?.regions?.[0] : undefined);
  }

  #newest(name, fromRun) {
    const link = isLinked(this.node, name) ? this.node.getInputLink(this.node.findInputSlot(name))?.id : null;
    const seen = JSON.stringify(fromRun);
    const latest = (this.#latest[name] ??= { link, seen, value: fromRun });
    if (link !== latest.link) Object.assign(latest, { link, value: undefined });
    if (seen !== latest.seen) Object.assign(latest, { seen, value: fromRun });
    return link == null ? undefined : latest.value;
  }

  /** Run only what the input `name` needs. The whole prompt is sent, so that ComfyUI keeps its loaded models. */
  async fetch(name) {
    const { type, socket, read } = VIEWERS[name];
    const prompt = await app.graphToPrompt();
    const id = Object.keys(prompt.output).find((key) => this.#isOwn(key, prompt.output[key]));
    if (!id) throw new Error(say("runFailed"));
    const viewer = `fluxscribe-${name}`;
    prompt.output[viewer] = { class_type: type, inputs: { [socket]: prompt.output[id].inputs[name] } };
    const queued = await api.queuePrompt(0, prompt, { partialExecutionTargets: [viewer] });
    const shown = (await outputsOf(queued.prompt_id))?.[viewer];
    if (!shown) throw new Error(say("runFailed"));
    this.#latest[name].value = read(shown);
  }

  // Inside subgraphs, a prompt's ids are paths such as "4:12".
  #isOwn(key, { class_type }) {
    const inRoot = this.node.graph.isRootGraph !== false;
    return class_type === this.node.comfyClass && (inRoot ? key === `${this.node.id}` : key.endsWith(`:${this.node.id}`));
  }
}

async function outputsOf(promptId) {
  const get = async (route) => (await api.fetchApi(route)).json();
  const isQueued = (queue) => [...queue.queue_running, ...queue.queue_pending].some(([, id]) => id === promptId);
  while (isQueued(await get("/queue"))) await new Promise((resolve) => setTimeout(resolve, POLL_MS));
  return (await get(`/history/${promptId}`))[promptId]?.outputs;
}
