"""The files that nodes offer, and their paths."""

from pathlib import Path

import folder_paths

from ...flux_core.bundled import DEMO_FILES
from ...flux_core.errors import FluxError
from ...flux_core.model.files import SAFETENSORS

BUNDLED_FONTS = "bundled"
_DEMO = "miniature (demo)"
_CHECKPOINT = "checkpoints/"
_FOLDERS = {
    "transformer": "diffusion_models",
    "t5": "text_encoders",
    "clip": "text_encoders",
    "vae": "vae",
    "adapter": "loras",
}
_TABLES = (".csv", ".tsv", ".txt", ".xlsx")

folder_paths.add_model_folder_path("fonts", str(Path(folder_paths.models_dir) / "fonts"))


def _listed(folder: str) -> list[str]:
    return [name for name in folder_paths.get_filename_list(folder) if name.lower().endswith(SAFETENSORS)]


def choices(role: str) -> list[str]:
    """The role's own folder, then all-in-one checkpoints, then the miniature's file."""
    checkpoints = [] if role == "adapter" else [_CHECKPOINT + name for name in _listed("checkpoints")]
    return [*_listed(_FOLDERS[role]), *checkpoints, _DEMO]


def model_path(role: str, name: str) -> Path:
    if name == _DEMO:
        return DEMO_FILES[role]
    path = folder_paths.get_full_path(_FOLDERS[role], name)
    if path is None and name.startswith(_CHECKPOINT):
        path = folder_paths.get_full_path("checkpoints", name.removeprefix(_CHECKPOINT))
    if path is None:
        raise FluxError(f"There is no {name} in models/{_FOLDERS[role]}. Put the file there, or choose another.")
    return Path(path)


def _fonts() -> dict[str, Path]:
    from ...flux_core.text.fonts import find_fonts

    return find_fonts(folder_paths.get_folder_paths("fonts"))


def font_choices() -> list[str]:
    return [BUNDLED_FONTS, *_fonts()]


def font_path(name: str) -> Path | None:
    if name == BUNDLED_FONTS:
        return None
    if (path := _fonts().get(name)) is None:
        raise FluxError(f"There is no font {name} in models/fonts. Put it there, or choose {BUNDLED_FONTS}.")
    return path


def input_folder() -> Path:
    return Path(folder_paths.get_input_directory())


def output_folder() -> Path:
    return Path(folder_paths.get_output_directory())


def table_choices() -> list[str]:
    root = input_folder()
    return sorted(path.relative_to(root).as_posix() for path in root.rglob("*") if path.suffix.lower() in _TABLES)


def inside(root: Path, name: str) -> Path:
    """`name` below `root`. Workflows come from strangers, so no path may lead out of it."""
    # Judged as text first: on Windows, merely resolving a network path contacts its host.
    if (root / name).is_relative_to(root) and (path := (root / name).resolve()).is_relative_to(root.resolve()):
        return path
    raise FluxError(f"{name!r} lies outside ComfyUI's {root.name} folder. Give a path inside it.")
