"""Where the data that ships with the package lies."""

from pathlib import Path

_PACKAGE = Path(__file__).resolve().parent
# A wheel carries the fonts and the miniature inside the package; a checkout has them beside it.
_ROOT = _PACKAGE if (_PACKAGE / "demo").is_dir() else _PACKAGE.parent

FONTS = _ROOT / "fonts"
DEMO = _ROOT / "demo"
TOKENIZERS = _PACKAGE / "tokenizers"

DEMO_FILES = {
    "transformer": DEMO / "fill.safetensors",
    "vae": DEMO / "ae.safetensors",
    "t5": DEMO / "t5.safetensors",
    "clip": DEMO / "clip.safetensors",
    "adapter": DEMO / "adapter.safetensors",
}
