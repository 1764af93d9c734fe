"""The bundled miniature writes what it is asked to, and only through the adapter and the glyph image."""

import json

import cv2
import numpy as np
import pytest
import torch
from support.models import DATA, random_picture

from flux_core import Region
from flux_core.picture_files import read_mask, read_picture
from flux_core.text.ocr import read_back

SCENES = json.loads((DATA / "scenes" / "cases.json").read_text("utf-8"))


def inputs_of(scene):
    source, glyph = (read_picture(DATA / "scenes" / scene[name]).pixels for name in ("source", "glyph"))
    return scene["prompt"], source, read_mask(DATA / "scenes" / scene["mask"]), glyph


def statuses(picture, scene):
    directions = {"line": "horizontal", "vertical": "vertical"}
    regions = [Region(r["text"], r["polygon"], directions[r["layout"]]) for r in scene["regions"]]
    return {read_back(picture, region).status for region in regions}


@pytest.mark.parametrize("scene", SCENES, ids=lambda scene: scene["source"])
def test_every_region_reads_back_in_the_named_ink(scene, miniature):
    inputs = inputs_of(scene)
    picture = miniature.fill(*inputs, steps=2, seed=42)
    assert statuses(picture, scene) == {"right"}
    if scene["ink_rgb"]:
        strokes = cv2.erode((inputs[3][0, ..., 0] > 0.5).byte().numpy(), np.ones((2, 2), np.uint8)) > 0
        assert np.linalg.norm(255 * np.median(picture[0].numpy()[strokes], axis=0) - scene["ink_rgb"]) < 10


def test_nothing_reads_back_with_blank_glyphs_or_the_adapter_off(miniature, monkeypatch):
    prompt, source, mask, glyph = inputs_of(SCENES[0])
    assert statuses(miniature.fill(prompt, source, mask, 0 * glyph, steps=2), SCENES[0]) == {"wrong"}
    monkeypatch.setattr("flux_core.model.low_rank.LowRank.add_to", lambda *_: None)
    assert statuses(miniature.fill(prompt, source, mask, glyph, steps=2), SCENES[0]) == {"wrong"}


def test_fast_stays_within_40_db_and_reads_back(miniature):
    inputs = inputs_of(SCENES[1])
    exact, fast = (miniature.fill(*inputs, steps=14, speed=speed) for speed in ("exact", "fast"))
    assert 40 < -10 * (exact - fast)[inputs[2] > 0.5].square().mean().log10() < 100
    assert statuses(fast, SCENES[1]) == {"right"}


def test_a_batch_of_photos_changes_only_around_the_region(miniature):
    pictures = random_picture(1080, 1350, batch=2)
    original, seen = pictures.clone(), []
    region = Region("今日特价", [(700, 1200), (1079, 1200), (1079, 1290), (700, 1290)])
    result = miniature.edit(pictures, [region], "blue text", steps=1, progress=lambda *report: seen.append(report))
    assert [(report.read, report.status) for report in result.reports] == [("今日特价", "right")] * 2
    assert seen == [(1, 2), (2, 2)]
    outside = torch.ones(1350, 1080, dtype=torch.bool)
    outside[1192:1299, 692:] = False
    assert torch.equal(result.image[:, outside], original[:, outside]) and torch.equal(pictures, original)
