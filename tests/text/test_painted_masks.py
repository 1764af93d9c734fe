import cv2
import numpy as np
import pytest
import torch
from text_shapes import box, painted, tilted

from flux_core.errors import FluxError
from flux_core.text.masks import gather_regions, regions_from_mask, split_texts
from flux_core.text.regions import Region, dump_regions
from flux_core.text.shapes import bounds, rasterise

LEFT, RIGHT = box(40, 102, 200, 60), box(400, 100, 200, 60)
TWO = painted(800, 600, LEFT, RIGHT)
TWO_TENSOR = torch.from_numpy(TWO)[None] / 255
NOTHING_PAINTED = torch.zeros(1, 64, 64)
JSON = dump_regions([Region("J", box(40, 400, 200, 60))])


def test_texts_go_left_to_right_although_the_right_box_is_higher():
    first, second = regions_from_mask(TWO, ["A", "B"])
    assert (first.text, bounds(first)) == ("A", (40, 102, 240, 162))
    assert (second.text, bounds(second)) == ("B", (400, 100, 600, 160))


def test_a_count_mismatch_gives_both_counts():
    with pytest.raises(FluxError, match="2 painted areas for 3 texts"):
        regions_from_mask(TWO, ["A", "B", "C"])
    with pytest.raises(FluxError, match="2 painted areas for 1 text"):
        regions_from_mask(TWO, "A")


@pytest.mark.parametrize(
    "polygons",
    [
        [tilted(300, 200, 120, 40, -25), tilted(400, 220, 500, 40, -25), tilted(300, 340, 200, 40, -25)],
        [box(20, 20, 50, 500), box(200, 30, 300, 50), box(150, 200, 300, 50), box(100, 400, 300, 50)],
        [tilted(150, 300, 200, 40, 30), tilted(600, 300, 200, 40, 30)],
        [box(20, 100, 100, 30), box(200, 20, 300, 120), box(20, 200, 100, 30)],
    ],
    ids=["tilted block", "column beside lines", "tilted row", "small beside large"],
)
def test_reading_order(polygons):
    regions = regions_from_mask(painted(800, 600, *polygons), ["x"] * len(polygons))
    for region, polygon in zip(regions, polygons, strict=True):
        assert np.abs(np.min(region.polygon, axis=0) - np.min(polygon, axis=0)).max() <= 1


def test_every_form_of_a_mask_gives_the_same_regions():
    forms = [TWO > 0, TWO / 255, TWO.astype(np.float32), TWO_TENSOR * 0.6, TWO_TENSOR[0].bfloat16(), TWO[None]]
    assert all(regions_from_mask(form, ["A", "B"]) == regions_from_mask(TWO, ["A", "B"]) for form in forms)


def test_a_compressed_mask_with_specks_is_one_binary_region():
    clean = painted(800, 600, LEFT)
    specked = clean.copy()
    for x, y, radius in [(500, 20, 1), (700, 300, 3), (30, 500, 6)]:
        cv2.circle(specked, (x, y), radius, 255, cv2.FILLED)
    specked[130:133, 100:103] = 0
    damaged = cv2.imdecode(cv2.imencode(".jpg", specked, [cv2.IMWRITE_JPEG_QUALITY, 30])[1], cv2.IMREAD_GRAYSCALE)
    assert len(np.unique(damaged)) > 20
    assert np.array_equal(rasterise(regions_from_mask(damaged, ["A"]), (0, 0, 800, 600)), clean // 255)


def test_regions_cover_exactly_what_was_painted_holes_included():
    rng = np.random.default_rng(1)
    for _ in range(10):
        mask = np.zeros((300, 400), np.uint8)
        cv2.ellipse(mask, (200, 150), rng.integers(60, 220, 2).tolist(), rng.uniform(0, 180), 0, 360, 255, 30)
        cv2.line(mask, (200, -200), (200, 500), 255, 40)
        cv2.line(mask, (-200, 150), (600, 150), 255, 40)
        covered = rasterise(gather_regions(400, 300, "", "", torch.from_numpy(mask) / 255), (0, 0, 400, 300))
        assert covered[mask > 0].all() and covered[mask == 0].mean() < 0.03


@pytest.mark.parametrize(
    ("mask", "message"),
    [
        (NOTHING_PAINTED, "the mask is empty"),
        (TWO_TENSOR * 0.3, "half strength"),
        (painted(99, 99, box(5, 5, 3, 3)), "Apart from specks"),
        (255 - painted(800, 600, box(0, 0, 240, 60)), "97%.*inverted"),
        (torch.cat([TWO_TENSOR, TWO_TENSOR.flip(1)]), "one mask at a time"),
        (torch.full((9, 9), torch.nan), "nan"),
        ("mask.png", "tensor or array"),
    ],
)
def test_unusable_masks_are_refused(mask, message):
    with pytest.raises(FluxError, match=message):
        regions_from_mask(mask, ["A"])


def test_a_text_box_has_one_region_a_line():
    assert split_texts("GRAND\\nOPENING\r\n\n [erase] \n汽车\n\n") == ["GRAND\nOPENING", "", "", "汽车"]


def test_json_and_mask_are_combined():
    regions = gather_regions(800, 600, JSON, "A\nB", TWO_TENSOR, "vertical", "off")
    assert [(r.text, r.direction, r.spacing) for r in regions] == [(t, "vertical", "off") for t in "JAB"]
    assert [r.text for r in gather_regions(800, 600, JSON, "", NOTHING_PAINTED)] == ["J"]
    assert [r.text for r in gather_regions(800, 600, "", " ", TWO_TENSOR)] == ["", ""]


@pytest.mark.parametrize(
    ("regions", "text", "mask", "message"),
    [
        ("", "A", NOTHING_PAINTED, "the mask is empty"),
        ("", "A", None, "no place for the text"),
        (JSON, "A", None, "'A' has no painted area"),
        (JSON, "A", NOTHING_PAINTED, "'A' has no painted area"),
        ("", "A", torch.ones(1, 64, 64), "64x64 but the picture is 800x600"),
        ("", "A\nB", torch.from_numpy(painted(800, 600, LEFT)) / 255, r"1 painted area for 2 texts.*\\n"),
    ],
)
def test_typed_text_is_never_dropped(regions, text, mask, message):
    with pytest.raises(FluxError, match=message):
        gather_regions(800, 600, regions, text, mask)
