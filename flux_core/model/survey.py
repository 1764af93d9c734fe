"""What the files in a ComfyUI `models` folder are, judged by their tensors' names and shapes."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from ..errors import FluxError
from . import parts
from .adapter import read_adapter_deltas
from .autoencoder import check_vae
from .files import SAFETENSORS, map_shapes, read_weights
from .text_encoders import check_clip, check_t5
from .transformer import check_transformer
from .weights import Weights

_FOLDERS = ("diffusion_models", "unet", "checkpoints", "text_encoders", "clip", "vae", "loras", "diffusers")
_HUB = "https://huggingface.co/"


@dataclass(frozen=True)
class Role:
    title: str
    folder: str
    url: str


ROLES = {
    "fill": Role(
        "FLUX.1 Fill",
        "diffusion_models",
        _HUB + "Comfy-Org/flux1-dev/resolve/main/split_files/diffusion_models/flux1-fill-dev.safetensors",
    ),
    "generator": Role(
        "FLUX.1 dev or schnell", "diffusion_models", _HUB + "Comfy-Org/flux1-dev/resolve/main/flux1-dev.safetensors"
    ),
    "t5": Role(
        "T5 text encoder",
        "text_encoders",
        _HUB + "comfyanonymous/flux_text_encoders/resolve/main/t5xxl_fp8_e4m3fn_scaled.safetensors",
    ),
    "clip": Role(
        "CLIP text encoder", "text_encoders", _HUB + "comfyanonymous/flux_text_encoders/resolve/main/clip_l.safetensors"
    ),
    "vae": Role(
        "FLUX.1 VAE", "vae", _HUB + "Comfy-Org/Lumina_Image_2.0_Repackaged/resolve/main/split_files/vae/ae.safetensors"
    ),
    "adapter": Role(
        "FLUX-Text adapter",
        "loras",
        _HUB + "GD-ML/FLUX-Text/resolve/main/model_multisize/pytorch_lora_weights.safetensors",
    ),
}


@dataclass(frozen=True)
class Found:
    path: Path
    role: str  # a key of ROLES, or "" for a file that cannot be used
    note: str  # what it is, or why it cannot be used
    width: int = 0  # what a text encoder gives


def _read_shapes(path: Path) -> Weights:
    return read_weights(path, map_shapes)


def model_paths(models: Path) -> list[Path]:
    if not any((models / name).is_dir() for name in _FOLDERS):
        raise FluxError(f"{models} has no diffusion_models, vae or loras folder. Name ComfyUI's `models` folder.")
    paths = [path for name in _FOLDERS[:-1] for path in sorted((models / name).rglob("*"))]
    files = [path for path in paths if path.suffix.lower() in (*SAFETENSORS, ".gguf")]
    return files + sorted(path.parent for path in (models / "diffusers").glob("**/model_index.json"))


def identify(path: Path) -> list[Found]:
    """Each usable part of a file or diffusers folder, or the reason why a part cannot be used."""
    found: list[Found] = []
    for source in dict.fromkeys(parts.part_path(path, part) for part in parts.PARTS):
        try:
            found.extend(_parts_in(path, _read_shapes(source)))
        except FluxError as error:
            found.append(Found(path, "", str(error)))
    return found


def _parts_in(path: Path, weights: Weights) -> Iterator[Found]:
    if parts.is_lora(weights):
        with suppress(FluxError):  # any other LoRA is no fault
            read_adapter_deltas(path)
            yield Found(path, "adapter", ROLES["adapter"].title)
    if inside := parts.TRANSFORMER.find(weights):
        config, _ = check_transformer(inside)
        role = "fill" if config.is_fill else "generator" if config.can_generate else ""
        yield Found(path, role, f"{config.name}, {_storage(inside)}")
    if inside := parts.T5.find(weights):
        yield Found(path, "t5", f"T5, {_storage(inside)}", check_t5(inside)[0]["d_model"])
    if inside := parts.CLIP.find(weights):
        yield Found(path, "clip", f"CLIP, {_storage(inside)}", check_clip(inside)[0]["hidden_size"])
    if inside := parts.VAE.find(weights):
        check_vae(inside)
        yield Found(path, "vae", f"FLUX.1 VAE, {_storage(inside)}")


def _storage(weights: Weights) -> str:
    matrices = [tensor for name, tensor in weights.tensors.items() if "shared" not in name]
    largest = max(matrices, key=lambda tensor: tensor.data.numel())
    kind = "GGUF" if largest.unpack else str(largest.data.dtype).removeprefix("torch.")
    size = sum(tensor.data.nbytes for tensor in weights.tensors.values())
    return f"{'scaled ' if largest.scale is not None else ''}{kind}, {size / 2**20:,.0f} MiB"


class ModelFolder:
    """Chooses files in a `models` folder: by name where one is given, else the only one that fits."""

    def __init__(self, models: Path) -> None:
        self.models, self.paths = models, model_paths(models)

    @cached_property
    def found(self) -> list[Found]:
        return [part for path in self.paths for part in identify(path)]

    def named(self, name: str) -> Path:
        if Path(name).exists():
            return Path(name)
        ending = Path(name).parts
        matches = [path for path in self.paths if path.parts[-len(ending) :] == ending]
        if len(matches) != 1:
            raise FluxError(f"{len(matches)} files in {self.models} are called {name}. Give the file's whole path.")
        return matches[0]

    def only(self, role: str, option: str, width: int = 0) -> Path:
        paths = [found.path for found in self.found if found.role == role and width in (0, found.width)]
        # A file of its own is meant, rather than the copy inside some checkpoint.
        paths = [path for path in paths if sum(found.path == path for found in self.found) == 1] or paths
        wanted = ROLES[role]
        if not paths:
            raise FluxError(
                f"{self.models} has no {wanted.title}. Download {wanted.url} into its {wanted.folder} folder."
            )
        if len(paths) > 1:
            names = ", ".join(str(path.relative_to(self.models)) for path in paths)
            raise FluxError(f"{self.models} has more than one {wanted.title}: {names}. Choose one with {option}.")
        return paths[0]


def choose_files(
    named: Mapping[str, str | None], source: ModelFolder | Mapping[str, Path] | None, editing: bool
) -> dict[str, Path]:
    """The files for `Pipeline.load`: those named, then what the transformer's own file holds, then `source`'s."""
    folder = source if isinstance(source, ModelFolder) else None
    files = {option: folder.named(name) if folder else Path(name) for option, name in named.items() if name}
    if isinstance(source, Mapping):
        files = {**source, **files}
    if "transformer" not in files:
        if folder is None:
            raise FluxError(
                "No model is given. Give --models with ComfyUI's models folder, or --transformer, or --demo."
            )
        files["transformer"] = folder.only("fill" if editing else "generator", "--transformer")
    config, _ = check_transformer(parts.read_part(files["transformer"], parts.TRANSFORMER, _read_shapes))
    (config.check_is_fill if editing else config.check_can_generate)()
    widths = {"vae": 0, "t5": config.text_width, "clip": config.pooled_width} | ({"adapter": 0} if editing else {})
    if widths.keys() - files.keys():
        files = {found.role: found.path for found in identify(files["transformer"]) if found.role in widths} | files
    for role in (role for role in widths if role not in files):
        if folder is None:
            raise FluxError(f"The {ROLES[role].title} is not given. Give --{role} FILE, or --models FOLDER.")
        files[role] = folder.only(role, f"--{role}", widths[role])
    return {role: path.resolve() for role, path in files.items()}
