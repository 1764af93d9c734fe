"""Nodes that do a whole job: find text, edit and verify a picture, or work through a table."""

import json
from typing import TYPE_CHECKING, Any

import comfy.utils
from torch import Tensor

from ..flux_core.errors import FluxError
from ..flux_core.options import MAX_SEED, EditOptions
from ..flux_core.pictures import check_picture
from . import inputs
from .host import files
from .host.backend import HostBackend
from .host.display import comparison
from .host.loaders import load_adapter
from .inputs import ModelNode, Node, Schema, choice, number, socket, text_box
from .text import pictures_with_regions

if TYPE_CHECKING:
    from ..flux_core.batch import BatchPlan
    from ..flux_core.editing import Edit
    from ..flux_core.pipeline import Pipeline

_SETTINGS = ("steps", "guidance", "seed", "speed", "caption", "attempts", "crop_mode", "feather", "colour_match")


def _model_inputs() -> dict[str, Any]:
    return {"model": inputs.MODEL, "clip": inputs.CLIP, "vae": inputs.VAE, "adapter": inputs.adapter()}


def _painting_inputs() -> dict[str, Any]:
    return {
        "seed": inputs.SEED,
        "steps": inputs.STEPS,
        "attempts": inputs.ATTEMPTS,
        "caption": inputs.CAPTION,
        "guidance": inputs.GUIDANCE,
        "speed": inputs.SPEED,
        "font": inputs.font(),
        "crop_mode": inputs.CROP_MODE,
        "feather": inputs.FEATHER,
        "colour_match": inputs.COLOUR_MATCH,
    }


def _options(given: dict[str, Any]) -> EditOptions:
    return EditOptions(font=files.font_path(given["font"]), **{name: given[name] for name in _SETTINGS})


def _pipeline(given: dict[str, Any], fingerprint: str = "", previews: bool = True) -> "Pipeline":
    from ..flux_core.pipeline import Pipeline

    adapter = load_adapter(files.model_path("adapter", given["adapter"]))
    return Pipeline(HostBackend(given["model"], given["clip"], given["vae"], adapter, fingerprint, previews))


class FindText(Node):
    DESCRIPTION = "Finds text in a picture by OCR and returns regions that replace it."
    RETURN_TYPES = ("STRING", "IMAGE")
    RETURN_NAMES = ("regions", "preview")
    OUTPUT_TOOLTIPS = ("Regions JSON, for FLUX-Text Edit or Glyph and Mask Builder.", "What was found, numbered.")

    @classmethod
    def INPUT_TYPES(cls) -> Schema:
        pairs = text_box(
            "One OLD=>NEW on each line. Leave it empty to get every line of text.", placeholder="¥199=>¥149"
        )
        return {"required": {"image": socket("IMAGE", "The picture to search."), "pairs": pairs}}

    def run(self, image: Tensor, pairs: str) -> dict[str, Any]:
        from ..flux_core.text.find import find_text, parse_pairs
        from ..flux_core.text.preview import numbered_preview
        from ..flux_core.text.regions import dump_regions

        if len(image) != 1:
            raise FluxError(
                f"Find Text searches one picture, not a batch of {len(image)}. Use FLUX-Text Batch for many."
            )
        found = find_text(check_picture(image), parse_pairs(pairs))
        regions = dump_regions(found)
        return {"ui": {"regions": [regions]}, "result": (regions, numbered_preview(image, found))}


class FluxTextEdit(ModelNode):
    DESCRIPTION = "The whole text edit in one node. It reads the result back and retries what is misspelt."
    RETURN_TYPES = ("IMAGE", "STRING")
    RETURN_NAMES = ("image", "report")
    OUTPUT_TOOLTIPS = ("The edited picture, at its original size.", "For each region: asked, read, and the seed.")

    @classmethod
    def INPUT_TYPES(cls) -> Schema:
        placed = {"image": inputs.PICTURE, "text": inputs.TEXT, "regions": inputs.REGIONS}
        lettering = {"direction": inputs.DIRECTION, "spacing": inputs.SPACING}
        required = _model_inputs() | placed | _painting_inputs() | lettering
        return {"required": required, "optional": {"mask": inputs.PAINTED_MASK}}

    def plan(self, given: dict[str, Any]) -> list["Edit"]:
        from ..flux_core.editing import Edit

        placed = {name: given[name] for name in ("image", "text", "regions", "direction", "spacing")}
        pictures = pictures_with_regions(mask=given.get("mask"), **placed)
        return [Edit(picture, regions, _options(given)) for picture, regions in pictures]

    def run(self, **given: Any) -> dict[str, Any]:
        edits = self.plan(given)
        result = _pipeline(given).finish(edits)
        shown = comparison(check_picture(given["image"]), result.image) | {"report": [result.summary]}
        return {"ui": shown, "result": (result.image, result.summary)}


class FluxTextBatch(ModelNode):
    DESCRIPTION = "Edits every picture in a CSV or XLSX table. Run it again to resume, or to redo changed rows."
    OUTPUT_NODE = True
    RETURN_TYPES = ("IMAGE", "STRING")
    RETURN_NAMES = ("contact_sheet", "report")
    OUTPUT_TOOLTIPS = ("Before and after, doubtful pictures first.", "What was done, and where the full report is.")

    @classmethod
    def INPUT_TYPES(cls) -> Schema:
        job = {
            "table": choice(files.table_choices(), "A table in ComfyUI's input folder. Its paths are relative to it."),
            "output_folder": socket("STRING", "A folder inside ComfyUI's output folder.", default="fluxscribe"),
        }
        painting = _painting_inputs()
        # A new seed redoes every picture, so it must not change by itself between a run and its resumption.
        painting["seed"] = number(0, 0, MAX_SEED, "For rows without a seed of their own.", control_after_generate=False)
        encoding = text_box("The CSV's encoding, such as gbk. Leave it empty unless a message asks for it.", False)
        return {
            "required": _model_inputs() | job | painting,
            "optional": {"encoding": encoding},
            "hidden": {"graph": "PROMPT", "node_id": "UNIQUE_ID"},
        }

    @classmethod
    def IS_CHANGED(cls, **given: Any) -> float:
        return float("nan")  # the table and its pictures may have changed; finished rows are skipped anyway

    def plan(self, given: dict[str, Any]) -> "BatchPlan":
        from ..flux_core.batch import plan_batch

        table = files.inside(files.input_folder(), given["table"])
        folder = files.inside(files.output_folder(), given["output_folder"])
        return plan_batch(table, folder, _options(given), files.input_folder(), given.get("encoding") or None)

    def run(self, graph: dict[str, Any], node_id: str, **given: Any) -> dict[str, Any]:
        from ..flux_core.batch import run_batch
        from ..flux_core.picture_files import read_picture

        plan, bar = self.plan(given), comfy.utils.ProgressBar(1)
        own = graph.get(node_id, {}).get("inputs", {})
        models = [_upstream(graph, own.get(name)) for name in _model_inputs()]
        result = run_batch(
            plan, _pipeline(given, json.dumps(models, sort_keys=True), previews=False), bar.update_absolute
        )
        return {
            "ui": {"report": [result.summary]},
            "result": (read_picture(result.contact_sheet).pixels, result.summary),
        }


def _upstream(graph: dict[str, Any], value: Any) -> Any:
    """An input with all that it is made from: files, LoRAs and strengths, whatever the nodes' ids."""
    if not isinstance(value, list):
        return value
    node = graph[value[0]]
    return [node["class_type"], value[1], {name: _upstream(graph, source) for name, source in node["inputs"].items()}]
