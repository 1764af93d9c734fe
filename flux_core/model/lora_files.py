"""LoRA files in kohya, PEFT, OneTrainer and XLabs names, read as deltas on our layers."""

import json
import logging
import math
import re
from collections import defaultdict
from collections.abc import Callable
from functools import cache
from pathlib import Path

from ..errors import FluxError
from .files import read_metadata, read_weights
from .foreign_names import DIFFUSERS_LAYERS, SWAPPED_LAYER, XLABS_LAYERS, swap_halves
from .low_rank import Delta
from .parts import describe, is_lora
from .weights import Stored, Weights, name_some

_ROLE = re.compile(r"(.+?)\.(?:(?:lora[_.])?(A|B|down|up)(?:\.default)?\.weight|(alpha))")
_ROLES = {"A": "down", "B": "up"}
_PREFIX = re.compile(
    r"^(?:base_model_model_)?(?:lora_unet_|lora_transformer_|transformer_(?!blocks)|diffusion_model_)?"
)
_TEXT_ENCODERS = ("lora_te", "text_encoder")
_REFUSED = {
    "dora_scale": "DoRA",
    "lora_magnitude": "DoRA",
    "lokr_": "LoKr",
    "hada_": "LoHa",
    "key_norm.scale": "BFL control (Canny or Depth) LoRA",
}

logger = logging.getLogger(__name__)


def read_deltas(path: Path) -> dict[str, list[Delta]]:
    """By our layer names. Every tensor is used, or the file is refused; only text encoder parts are skipped."""
    scale_for_rank = _header_scale(path)
    weights = read_weights(path)
    deltas: dict[str, list[Delta]] = defaultdict(list)
    unknown = []
    for module, tensors in _by_module(weights).items():
        target = _target(module)
        if target is None:
            unknown.append(module)
            continue
        layer, piece = target
        down, up = _pair(weights.source, module, tensors)
        rank = down.shape[0]
        scale = float(tensors["alpha"].data) / rank if "alpha" in tensors else scale_for_rank(rank)
        if layer == SWAPPED_LAYER and "norm_out" in module:
            up = swap_halves(up)
        deltas[layer].append(Delta(down, up, piece * down.shape[1], scale))
    if unknown or not deltas:
        raise FluxError(
            f"{weights.source} matches no layer of the FLUX.1 transformer{' with ' if unknown else ''}"
            f"{name_some(unknown)}. It is a LoRA for another model: use one made for FLUX.1."
        )
    return {layer: sorted(found, key=lambda delta: delta.start) for layer, found in deltas.items()}


def _by_module(weights: Weights) -> dict[str, dict[str, Stored]]:
    if not is_lora(weights):
        raise FluxError(f"{weights.source} holds {describe(weights)}, but a LoRA is needed here. Choose a LoRA file.")
    modules: dict[str, dict[str, Stored]] = defaultdict(dict)
    names = [name for name in weights.tensors if not name.startswith(_TEXT_ENCODERS)]
    if len(names) < len(weights.tensors):
        logger.warning("%s: its text encoder part is skipped; only the transformer part applies.", weights.source)
    for name in names:
        match = _ROLE.fullmatch(name)
        if match is None:
            kind = next((kind for mark, kind in _REFUSED.items() if any(mark in n for n in names)), None)
            raise FluxError(
                f"{weights.source} is {f'a {kind}' if kind else f'not a plain LoRA (it holds {name})'}, which only "
                "ComfyUI's own LoRA nodes apply. Use it there, or use a plain LoRA."
            )
        role = match[2] or match[3]
        modules[match[1]][_ROLES.get(role, role)] = weights.tensors[name]
    return modules


def _pair(source: str, module: str, tensors: dict[str, Stored]) -> tuple[Stored, Stored]:
    if "down" not in tensors or "up" not in tensors:
        raise FluxError(f"{source} is missing a tensor of {module}: it needs both halves. Download the file again.")
    down, up = tensors["down"], tensors["up"]
    if len(down.shape) != 2 or len(up.shape) != 2 or not down.shape[0] or down.shape[0] != up.shape[1]:
        raise FluxError(f"{source}: the halves of {module} do not multiply. Download the file again.")
    return down, up


@cache
def _aliases() -> dict[str, tuple[str, int]]:
    """A layer's name in any convention, with underscores for dots, to ours and the index of its row slice."""
    aliases = {theirs: (ours, 0) for theirs, ours in XLABS_LAYERS.items()}
    for ours, pieces in DIFFUSERS_LAYERS.items():
        aliases |= {ours: (ours, 0)} | {theirs: (ours, piece) for piece, theirs in enumerate(pieces)}
    return {name.replace(".", "_"): target for name, target in aliases.items()}


def _target(module: str) -> tuple[str, int] | None:
    name = _PREFIX.sub("", module.replace(".", "_"))
    block = re.search(r"(?<=blocks_)\d+", name)
    target = _aliases().get(name.replace(f"blocks_{block[0]}", "blocks_{}") if block else name)
    return target and (target[0].format(block and block[0]), target[1])


def _header_scale(path: Path) -> Callable[[int], float]:
    """diffusers keeps alpha in the header. With no alpha anywhere, the scale is 1."""
    try:
        notes = json.loads(read_metadata(path).get("lora_adapter_metadata", "{}"))
        settings = {key.removeprefix("transformer."): value for key, value in notes.items()}
        alpha = float(settings.get("lora_alpha", 0))
    except (ValueError, TypeError, AttributeError) as error:
        raise FluxError(f"{path.name} has an unreadable LoRA note ({error}). Download the file again.") from error
    if settings.get("alpha_pattern"):
        raise FluxError(f"{path.name} sets alpha per layer in its header. Export it in kohya format.")
    return lambda rank: alpha / (math.sqrt(rank) if settings.get("use_rslora") else rank) if alpha else 1.0
