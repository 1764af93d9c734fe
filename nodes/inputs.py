"""Declarations that several nodes share."""

from typing import Any

from ..flux_core import limits
from ..flux_core.options import (
    CROP_MODES,
    DEFAULT_GUIDANCE,
    DEFAULT_STEPS,
    DIRECTIONS,
    MAX_SEED,
    SPACINGS,
    SPEEDS,
    EditOptions,
)
from .host import files

Input = tuple[Any, dict[str, Any]]
Schema = dict[str, dict[str, Any]]

CATEGORY = "Fluxscribe"
TOKENS = "FLUX_TOKENS"
CROP_LAYOUT = "FLUX_CROP_LAYOUT"


def socket(kind: str, tooltip: str, **options: Any) -> Input:
    return kind, {"tooltip": tooltip, **options}


def choice(values: list[str] | tuple[str, ...], tooltip: str) -> Input:
    return list(values), {"tooltip": tooltip}


def number(default: float, low: float, high: float, tooltip: str, **options: Any) -> Input:
    return socket(
        "INT" if isinstance(default, int) else "FLOAT", tooltip, default=default, min=low, max=high, **options
    )


def text_box(tooltip: str, multiline: bool = True, **options: Any) -> Input:
    # With dynamic prompts the frontend would rewrite {a|b} and drop // comments in users' text.
    return socket("STRING", tooltip, default="", multiline=multiline, dynamicPrompts=False, **options)


class Node:
    CATEGORY = CATEGORY
    FUNCTION = "run"


class ModelNode(Node):
    """Asks for its models last, so that a fault in the picture or the text shows before 30 GB are loaded."""

    def check_lazy_status(self, **given: Any) -> list[str]:
        missing: list[str] = [name for name in ("model", "clip", "vae") if name in given and given[name] is None]
        if missing:
            self.plan(given)
        return missing

    def plan(self, given: dict[str, Any]) -> object:
        """The work that needs no model, with its refusals."""
        return None


MODEL = socket("MODEL", "The FLUX.1 transformer, from Load FLUX Model or any stock loader.", lazy=True)
CLIP = socket("CLIP", "FLUX.1's two text encoders, T5-XXL and CLIP-L.", lazy=True)
VAE = socket("VAE", "FLUX.1's 16-channel VAE.", lazy=True)
FLUX_TOKENS = socket(TOKENS, "From Pack Latent 2x2 or FLUX-Text Condition.")

SEED = number(0, 0, MAX_SEED, "Picks the noise. The same seed gives KSampler's noise.", control_after_generate=True)
STEPS = number(DEFAULT_STEPS, 1, limits.STEPS.most, "28 for dev, Fill and text edits; 4 for schnell.")
GUIDANCE = number(
    DEFAULT_GUIDANCE, 0, 100, "3.5 for dev and text edits, 30 for plain Fill. schnell has no guidance.", step=0.1
)
SPEED = choice(SPEEDS, "exact computes everything. fast reuses work between steps and changes the picture a little.")
ATTEMPTS = number(
    EditOptions.attempts, 1, limits.ATTEMPTS.most, "How often a misspelt region is tried in all. Needs the OCR."
)

PICTURE = socket("IMAGE", "The picture to edit, at any size.")
PAINTED_MASK = socket("MASK", "Painted areas, one for each line of text. They are matched in reading order.")
TEXT = text_box(
    r"One line for each painted area. \n breaks a line inside an area; [erase] or a blank line erases it.",
    placeholder="text for the painted areas, one line each",
)
CAPTION = text_box("What the picture shows and how the text should look, in English.", False)
REGIONS = text_box('Drawn boxes, as JSON: [{"text": ..., "polygon": [[x, y], ...]}] in the picture\'s pixels.')
DIRECTION = choice(DIRECTIONS, "auto writes a column in a tall box. A region's own setting comes first.")
SPACING = choice(SPACINGS, "auto spreads letters over the box, as in training; off keeps their natural width.")
CROP_MODE = choice(CROP_MODES, "auto paints a crop around each group of regions. whole shows the model all of it.")
FEATHER = number(EditOptions.feather, 0, 256, "Pixels outside each region over which the edit fades out.")
COLOUR_MATCH = socket("BOOLEAN", "Remove the VAE's colour drift, so that no seam shows.", default=True)


def adapter() -> Input:
    return choice(files.choices("adapter"), "FLUX-Text's pytorch_lora_weights.safetensors, in models/loras.")


def font() -> Input:
    return choice(files.font_choices(), "The font of the glyph guide, not of the result. Add your own to models/fonts.")
