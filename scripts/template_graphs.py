"""What the templates hold. Each is a row of groups, a group is a row of columns, and a column is a stack of nodes."""

from dataclasses import dataclass, field
from typing import Any

from flux_core.bundled import DEMO
from flux_core.model.survey import ROLES

MINIATURE = "miniature (demo)"
POSTER, PAINTED, TABLE = "fluxscribe-sample.png", "fluxscribe-sample-painted.png", "fluxscribe-sample.csv"
REGIONS = (DEMO / "demo.json").read_text("utf-8").strip()
PAIRS = "夏日=>冬日\nSUMMER=>WINTER"
_CAPTION = "A festival poster with pale gold text over a night sky"
_SCENE = 'A small bakery at dawn, with "FRESH BREAD" painted in gold on its window, photograph'


@dataclass(frozen=True)
class Download:
    name: str
    url: str
    directory: str


def _download(role: str, name: str = "", url: str = "") -> Download:
    url = url or ROLES[role].url
    folder, _, usual = url.rpartition("/")
    return Download(name or usual, f"{folder}/{name or usual}", ROLES[role].folder)


FILL, DEV, ADAPTER = _download("fill"), _download("generator"), _download("adapter")
T5, T5_FP8 = _download("t5", "t5xxl_fp16.safetensors"), _download("t5")
SCHNELL = _download("generator", url=DEV.url.replace("flux1-dev", "flux1-schnell"))


@dataclass(frozen=True)
class Node:
    """`inputs` holds widget values, files to download, and links as (node kind, output name or index)."""

    kind: str
    inputs: dict[str, Any] = field(default_factory=dict)
    size: tuple[int, int] = (320, 0)  # a height of 0 is the least that fits


Groups = dict[str, list[list[Node]]]

_MODEL, _CLIP, _VAE = (("LoadFluxModel", index) for index in range(3))
_PICTURE, _MASK = ("LoadImage", 0), ("LoadImage", 1)
_MODELS = {"model": _MODEL, "clip": _CLIP, "vae": _VAE}


def _loader(transformer: Download, t5: Download = T5, **more: str) -> Node:
    files = {"transformer": transformer, "t5": t5, "clip": _download("clip"), "vae": _download("vae")}
    return Node("LoadFluxModel", files | more, (360, 0))


def _picture(name: str = POSTER) -> Node:
    return Node("LoadImage", {"image": name}, (360, 420))


def _saved(source: str) -> list[list[Node]]:
    return [[Node("SaveImage", {"images": (source, 0), "filename_prefix": "fluxscribe"}, (480, 560))]]


def _edit(**inputs: Any) -> list[list[Node]]:
    usual = _MODELS | {"image": _PICTURE, "adapter": ADAPTER, "caption": _CAPTION, "regions": REGIONS}
    return [[Node("FluxTextEdit", usual | inputs, (560, 1020))]]


def _sampling(tokens: str, **schedule: Any) -> list[list[Node]]:
    both = {"model": _MODEL, "tokens": (tokens, 0)}
    sampler = both | {"conditioning": ("EncodeT5CLIP", 0), "sigmas": ("FluxScheduleShift", 0)}
    decoder = Node("VAEDecodeFlux", {"vae": _VAE, "latent": ("EulerFluxSampler", 0)})
    return [[Node("FluxScheduleShift", both | schedule), Node("EulerFluxSampler", sampler), decoder]]


def drawn_boxes(loader: Node, **edit: Any) -> Groups:
    return {"1. Load": [[loader, _picture()]], "2. Draw and type": _edit(**edit), "3. Result": _saved("FluxTextEdit")}


def painted_mask() -> Groups:
    crop = {name: ("GlyphMaskBuilder", name) for name in ("image", "mask", "glyph")}
    placed = {"image": _PICTURE, "mask": _MASK, "text": "山谷观星夜\nSTARRY NIGHT", "caption": _CAPTION}
    preview = Node("PreviewImage", {"images": ("GlyphMaskBuilder", "preview")}, (360, 380))
    prompt = Node("EncodeT5CLIP", {"clip": _CLIP, "prompt": ("GlyphMaskBuilder", "prompt")})
    condition = Node("FluxTextCondition", crop | {"vae": _VAE, "adapter": ADAPTER})
    stitch = {"layout": ("GlyphMaskBuilder", "layout"), "images": ("VAEDecodeFlux", 0)}
    return {
        "1. Load and paint": [[_loader(FILL), _picture(PAINTED)]],
        "2. Type and check": [[Node("GlyphMaskBuilder", placed, (480, 820)), preview]],
        "3. Sample each crop": [[condition, prompt], *_sampling("FluxTextCondition")],
        "4. Result": [[Node("FluxTextStitch", stitch, (480, 480)), *_saved("FluxTextStitch")[0]]],
    }


def find_and_replace() -> Groups:
    finder = Node("FindText", {"image": _PICTURE, "pairs": PAIRS}, (360, 200))
    return {
        "1. Load and find": [[_loader(FILL), _picture(), finder]],
        "2. Replace": _edit(regions=("FindText", "regions")),
        "3. Result": _saved("FluxTextEdit"),
    }


def batch() -> Groups:
    job = Node("FluxTextBatch", _MODELS | {"adapter": ADAPTER, "table": TABLE, "caption": _CAPTION}, (420, 640))
    sheet = Node("PreviewImage", {"images": ("FluxTextBatch", "contact_sheet")}, (600, 640))
    return {"1. Load": [[_loader(FILL)]], "2. Choose the table": [[job]], "3. Check": [[sheet]]}


def generation(transformer: Download, steps: int, t5_length: int) -> Groups:
    prompt = Node("EncodeT5CLIP", {"clip": _CLIP, "prompt": _SCENE, "t5_length": t5_length}, (360, 260))
    latent = [Node("EmptySD3LatentImage"), Node("PackLatent2x2", {"latent": ("EmptySD3LatentImage", 0)})]
    return {
        "1. Load": [[_loader(transformer)]],
        "2. Prompt and size": [[prompt, *latent]],
        "3. Sample": _sampling("PackLatent2x2", steps=steps),
        "4. Result": _saved("VAEDecodeFlux"),
    }


def image_to_image() -> Groups:
    prompt = {"clip": _CLIP, "prompt": "A festival poster in watercolour: the sun sets behind purple hills"}
    encoder = Node("VAEEncode", {"pixels": _PICTURE, "vae": _VAE})
    packer = Node("PackLatent2x2", {"latent": ("VAEEncode", 0)})
    return {
        "1. Load": [[_loader(DEV), _picture()]],
        "2. Prompt and encode": [[Node("EncodeT5CLIP", prompt, (360, 260)), encoder, packer]],
        "3. Sample": _sampling("PackLatent2x2", denoise=0.7),
        "4. Result": _saved("VAEDecodeFlux"),
    }


_MINIATURE_LOADER = Node("LoadFluxModel", dict.fromkeys(("transformer", "t5", "clip", "vae"), MINIATURE), (360, 0))

TEMPLATES = {
    "1 Try it now": drawn_boxes(_MINIATURE_LOADER, adapter=MINIATURE, steps=4, caption="gold text"),
    "2 Edit text in drawn boxes": drawn_boxes(_loader(FILL)),
    "3 Edit text under a painted mask": painted_mask(),
    "4 Edit text on a 12 GB card": drawn_boxes(_loader(FILL, T5_FP8, weight_dtype="fp8_e4m3fn")),
    "5 Find and replace text": find_and_replace(),
    "6 Edit a table of pictures": batch(),
    "7 Generate with dev": generation(DEV, 28, 512),
    "8 Generate with schnell": generation(SCHNELL, 4, 256),
    "9 Image to image": image_to_image(),
}
