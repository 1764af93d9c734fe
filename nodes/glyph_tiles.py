"""The editor's glyph preview. Each region gets a tile of its own, so that a change redraws only that region."""

import base64
import io
import json
import math
from pathlib import Path
from typing import Any

from PIL import Image

from ..flux_core.errors import FluxError
from ..flux_core.limits import Limit
from ..flux_core.text.fonts import Faces, faces_for
from ..flux_core.text.glyphs import draw_layouts
from ..flux_core.text.layout import check_picture_size, lay_out_all
from ..flux_core.text.regions import Region, parse_regions
from ..flux_core.text.shapes import bounds, common, extent

_REGIONS = Limit(50, "regions in a preview request", "Ask for them in several requests.")
_TILE_PIXELS, _LONGEST_SIDE, _MOST_ENLARGEMENT = 300_000, 4096, 3


def glyph_tiles(asked: dict[str, Any], font: Path | None) -> list[dict[str, Any]]:
    """For each entry of `regions`: {box, picture}, {} where it only erases, or {fault} where a run would refuse it."""
    width, height, entries = asked.get("width", 0), asked.get("height", 0), asked.get("regions")
    check_picture_size(width, height)
    if not isinstance(entries, list):
        raise FluxError("The request has no list of regions.")
    _REGIONS.check(len(entries))
    faces, tiles = faces_for(font), []
    for entry in entries:
        try:
            (region,) = parse_regions(json.dumps([entry]), asked.get("direction", "auto"), asked.get("spacing", "auto"))
            tiles.append(_tile(region, width, height, faces))
        except FluxError as error:
            tiles.append({"fault": str(error.__cause__ or error)})  # the cause lacks the number, always 1 here
    return tiles


def _tile(region: Region, width: int, height: int, faces: Faces) -> dict[str, Any]:
    layouts = lay_out_all(width, height, [region], faces)
    if not region.lines:
        return {}
    box = common(bounds(region), (0, 0, width, height))
    across, down = extent(box)
    scale = min(_MOST_ENLARGEMENT, math.sqrt(_TILE_PIXELS / (across * down)), _LONGEST_SIDE / max(across, down))
    ink = draw_layouts(layouts, box, (math.ceil(across * scale), math.ceil(down * scale)))[0, ..., 0].numpy() > 0
    png = io.BytesIO()
    Image.fromarray(ink).save(png, "PNG", transparency=0)
    return {"box": list(box), "picture": "data:image/png;base64," + base64.b64encode(png.getvalue()).decode()}
