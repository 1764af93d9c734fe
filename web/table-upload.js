// FLUX-Text Batch's upload button. Each table gets a folder of its own, where uploading again replaces only its files.

import { html } from "./dom.js";
import { api, noteChange, refreshFileLists, tell, widgetOf } from "./host.js";
import { say } from "./words.js";

const FOLDER = "fluxscribe";
const TABLE = /\.(csv|tsv|txt|xlsx)$/i;

export function addTableUpload(node) {
  const chooser = html("input", { type: "file", multiple: "", accept: ".csv,.tsv,.txt,.xlsx,image/*" });
  chooser.addEventListener("change", () => {
    const files = [...chooser.files];
    chooser.value = ""; // or choosing the same table again, after editing it, would not count as a change
    if (files.length) upload(widgetOf(node, "table"), files).catch((error) => tell("error", error.message));
  });
  const button = node.addWidget("button", "upload", "", () => chooser.click(), { serialize: false });
  Object.assign(button, { label: say("upload"), serialize: false });
}

async function upload(choice, files) {
  const [table, another] = files.filter(({ name }) => TABLE.test(name));
  if (another) throw new Error(say("oneTable"));
  const path = table ? `${FOLDER}/${folderNameOf(table)}/${table.name}` : String(choice.value);
  if (!path.startsWith(`${FOLDER}/`)) throw new Error(say("noTable"));
  const folder = path.slice(0, path.lastIndexOf("/"));
  if (files.length > 1) tell("info", say("uploading"));
  for (const file of files) await send(file, folder);
  await refreshFileLists();
  choice.value = path;
  choice.callback?.(path);
  noteChange();
  tell("success", `${say("uploaded")}input/${folder} (${files.length})`);
}

// Windows drops a folder's trailing dots and spaces, and ".." is no name at all.
const folderNameOf = (table) => table.name.replace(TABLE, "").replace(/[. ]+$/, "") || "table";

// ComfyUI's route for pictures takes any file.
async function send(file, subfolder) {
  const body = new FormData();
  for (const [name, value] of Object.entries({ image: file, subfolder, overwrite: "true" })) body.append(name, value);
  const response = await api.fetchApi("/upload/image", { method: "POST", body });
  if (!response.ok) throw new Error(`${say("notUploaded")}${file.name} (${response.status} ${response.statusText})`);
}
