"""The files that the templates open. They reach ComfyUI's input folder only when a workflow names them."""

import io
from pathlib import Path

from PIL import Image, ImageDraw

from ..flux_core.bundled import DEMO
from ..flux_core.errors import FluxError
from ..flux_core.text.regions import read_regions

_POSTER, _PAINTED, _TABLE = "fluxscribe-sample.png", "fluxscribe-sample-painted.png", "fluxscribe-sample.csv"
_ROWS = f"""image,text,box,output
{_POSTER},秋日读书会,52 48 408 88,autumn.png
{_POSTER},AUTUMN READING,76 160 360 48,autumn.png
{_POSTER},冬日电影节,52 48 408 88,winter.png
{_POSTER},WINTER FILMS,76 160 360 48,winter.png
"""


def _painted_poster() -> bytes:
    """As the mask editor saves it: what is painted is a hole in the alpha channel."""
    with Image.open(DEMO / "demo.png") as poster:
        picture = poster.convert("RGB")
    alpha, png = Image.new("L", picture.size, 255), io.BytesIO()
    for region in read_regions(DEMO / "demo.json"):
        ImageDraw.Draw(alpha).rounded_rectangle((region.polygon[0], region.polygon[2]), 12, 0)
    picture.putalpha(alpha)
    picture.save(png, "PNG")
    return png.getvalue()


_CONTENTS = {
    _POSTER: (DEMO / "demo.png").read_bytes,
    _PAINTED: _painted_poster,
    _TABLE: lambda: _ROWS.encode("utf-8-sig"),  # Excel needs the mark to show the Chinese
}


def install_samples(names: object, folder: Path) -> list[str]:
    """Write the samples among `names` that `folder` lacks, and return those. No file is ever replaced."""
    if not isinstance(names, list):
        raise FluxError("The request has no list of names.")
    wanted = [*names, _POSTER] if _TABLE in names else names
    missing = [name for name in _CONTENTS if name in wanted and not (folder / name).exists()]
    try:
        for name in missing:
            (folder / name).write_bytes(_CONTENTS[name]())
    except OSError as error:
        raise FluxError(f"Cannot put the sample into {folder} ({error}). Choose a file of your own.") from error
    return missing
