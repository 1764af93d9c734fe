import re
import runpy
from pathlib import Path

import pytest

from flux_core.text.crops import plan_crops
from flux_core.text.fonts import can_shape

ROOT = Path(__file__).parents[2]
SCENES = runpy.run_path(str(ROOT / "scripts" / "gallery.py"))["SCENES"]


def test_the_page_shows_every_scene():
    shown = re.findall(r"pictures/gallery-(\w+)\.jpg", (ROOT / "docs" / "gallery.md").read_text(encoding="utf-8"))
    assert shown == list(SCENES)
    assert all((ROOT / "docs" / "pictures" / f"gallery-{name}.jpg").is_file() for name in shown)


@pytest.mark.parametrize(("name", "crops"), [("angles", 1), ("lines", 2), ("brush", 1), ("scripts", 1), ("large", 2)])
def test_scenes_get_the_crops_that_the_page_shows(name, crops):
    if name == "scripts" and not can_shape():
        pytest.skip("Pillow finds no FriBiDi here")
    scene = SCENES[name]()
    assert len(plan_crops(scene.image.shape[2], scene.image.shape[1], scene.regions)) == crops
