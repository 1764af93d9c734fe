from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest
import torch

from benchmarks.ocr_scenes import backdrop, inked
from flux_core import FluxError, Region, draw_glyphs
from flux_core.text import ocr_models
from flux_core.text.ocr import read_back
from flux_core.text.ocr_models import ocr_installed

LEVEL = [(60, 200), (440, 200), (440, 260), (60, 260)]
TILTED = [(80, 300), (400, 130), (428, 183), (108, 353)]
PERSPECTIVE = [(60, 150), (440, 200), (440, 250), (60, 260)]
COLUMN = [(220, 40), (280, 40), (280, 420), (220, 420)]
BLOCK = [(120, 140), (380, 140), (380, 320), (120, 320)]
TWO_COLUMNS = [(180, 40), (320, 40), (320, 420), (180, 420)]


def painted(*regions):
    return inked(*backdrop(np.random.default_rng(1), 512, 512), draw_glyphs(512, 512, regions)[0, ..., 0].numpy())


@pytest.mark.parametrize(
    ("text", "slip", "polygon"),
    [
        ("¥149.90", "¥14990", LEVEL),
        ("Fresh Bread", "Fresh bread", LEVEL),
        ("Open daily", "Open dailly", TILTED),
        ("今日推荐", "今目推荐", PERSPECTIVE),
        ("限时特价", "限时时特价", COLUMN),
        ("HOTEL", "HOTFL", COLUMN),
        ("山高水长\n花好月圆", "花好月圆\n山高水长", TWO_COLUMNS),
        ("Grand\nopening", "Grand\nopenning", BLOCK),
        ("Fresh bread baked here every morning at six", "Fresh bread baked here every mornimg at six", BLOCK),
    ],
)
def test_right_text_passes_and_one_slip_does_not(text, slip, polygon):
    region = Region(text, polygon)
    right, wrong = read_back(painted(region), region), read_back(painted(replace(region, text=slip)), region)
    assert (right.status, wrong.status) == ("right", "wrong")
    assert 0 <= wrong.score < 0.5 <= right.score <= 1


def test_the_score_ranks_attempts_by_how_near_they_come():
    region = Region("Summer Market", LEVEL)
    attempts = ["Summer Market", "Summer Marker", "Sumner Harker", "Winter", ""]
    readings = [read_back(painted(replace(region, text=text)), region) for text in attempts]
    assert readings[1].text == "Summer Marker"
    assert all(a.score > b.score for a, b in pairwise(readings))


def test_width_and_spacing_do_not_count():
    assert read_back(painted(Region("¥149 OFF", LEVEL)), Region("￥１４９OFF", LEVEL)).status == "right"


def test_text_in_a_hole_is_not_the_regions():
    hole = [(330, 205), (435, 205), (435, 255), (330, 255)]
    image = painted(Region("OPEN", [(60, 200), (300, 200), (300, 260), (60, 260)]), Region("24", hole))
    assert read_back(image, Region("OPEN", LEVEL, holes=[hole])).status == "right"
    assert read_back(image, Region("OPEN", LEVEL)).status == "wrong"


@pytest.mark.parametrize("polygon", [LEVEL, TILTED, COLUMN])
def test_an_erase_is_right_when_nothing_legible_is_left(polygon):
    erase = Region("", polygon)
    assert read_back(painted(), erase).status == "right"
    left = read_back(painted(Region("清仓特价", polygon)), erase)
    assert (left.status, left.text) == ("wrong", "清仓特价")


@pytest.mark.parametrize("text", ["서울식당", "Аптека", "Καλημέρα", "مرحبا", "Sale 세일", "Việt", "🎉"])
def test_other_scripts_are_not_verified(text):
    assert read_back(painted(), Region(text, LEVEL)).status == "not verified"


def test_a_large_picture_is_read_only_inside_the_region():
    region = Region("OPEN", LEVEL)
    image = torch.from_numpy(np.zeros((1, 3000, 4000, 3), np.float32))
    image[:, :512, :512] = torch.nan
    image[:, 195:265, 55:445] = painted(region)[:, 195:265, 55:445]
    assert read_back(image, region).status == "right"


def test_threads_read_what_one_thread_reads():
    regions = [Region(f"Room {number}", LEVEL) for number in range(300, 308)]
    cases = [(painted(region), region) for region in regions]
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(lambda case: read_back(*case), cases)) == [read_back(*case) for case in cases]


def test_missing_models_are_refused_and_never_downloaded(monkeypatch):
    assert ocr_installed()
    monkeypatch.setattr(ocr_models, "DETECTOR", "absent.onnx")
    assert not ocr_installed()
    with pytest.raises(FluxError, match="pip install"):
        read_back(painted(), Region("", LEVEL))
