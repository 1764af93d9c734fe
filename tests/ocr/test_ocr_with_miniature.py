"""The real OCR behind the real miniature, which by itself never misspells."""

import numpy as np
import pytest

from benchmarks.ocr_scenes import backdrop, inked, letter
from flux_core import Pipeline, Region, find_text
from flux_core.text.crops import cut_crop, plan_crops

TOP, BOTTOM = [(20, 16), (236, 16), (236, 64), (20, 64)], [(20, 128), (236, 128), (236, 176), (20, 176)]
PAPER = inked(*backdrop(np.random.default_rng(3), 256, 192), np.zeros((192, 256)))


class Misspeller(Pipeline):
    """Gives the miniature the strokes of other texts: `slips[seed]` maps what is asked to what is painted."""

    def __init__(self, regions, slips):
        super().__init__(Pipeline.demo().backend)
        self.regions, self.slips, self.asked = regions, slips, []

    def paint(self, edit, progress=None):
        (crop,) = edit.pending
        asked = [region for region in self.regions if region.text in crop.prompt]
        self.asked.append([region.text for region in asked])
        drawn = [Region(self.slips[edit.seed].get(region.text, region.text), region.polygon) for region in asked]
        glyph = cut_crop(edit.image, plan_crops(256, 192, asked)[0], drawn).glyph
        return [self.fill(crop.prompt, crop.image, crop.mask, glyph, steps=1, seed=edit.seed)]


def words(image):
    return ["".join(region.text.split()) for region in find_text(image)]


def test_find_and_replace_from_picture_to_picture():
    layers = letter([["周末活动"], ["Now ¥199"], ["Market"]], size=(256, 192), em=34)
    image = inked(*backdrop(np.random.default_rng(4), 256, 192), np.max(layers, axis=0))
    result = Pipeline.demo().edit(image, find_text(image, [("¥199", "¥149"), ("周末", "会员")]), steps=1)
    assert [report.status for report in result.reports] == ["right", "right"]
    assert words(result.image) == ["会员活动", "Now¥149", "Market"]


@pytest.mark.parametrize(
    ("attempts", "status", "seed", "kept"),
    [(["Marker", "Market"], "right", 1, "Market"), (["Mxxkxt", "Marker", "Wxrkxx"], "wrong", 1, "Marker")],
)
def test_only_the_misspelt_region_is_redone_and_the_best_attempt_kept(attempts, status, seed, kept):
    regions = [Region("欢迎光临", TOP), Region("Market", BOTTOM)]
    pipeline = Misspeller(regions, [{"Market": attempt} for attempt in attempts])
    result = pipeline.edit(PAPER, regions, steps=1)
    assert pipeline.asked == [["欢迎光临", "Market"]] + [["Market"]] * (len(attempts) - 1)
    reports = [(report.status, report.seed, report.attempts) for report in result.reports]
    assert reports == [("right", 0, 1), (status, seed, len(attempts))]
    assert words(result.image) == ["欢迎光临", kept]
