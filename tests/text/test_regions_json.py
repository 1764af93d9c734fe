import json
import pickle
import random
from itertools import permutations

import numpy as np
import pytest
import torch
from text_shapes import box, painted, tilted

from flux_core.errors import FluxError
from flux_core.text.frames import frame, is_column
from flux_core.text.masks import regions_from_mask
from flux_core.text.regions import Region, dump_regions, parse_regions, read_regions

BOX = box(10, 10, 200, 50)


def test_any_sequence_of_points_gives_the_same_region():
    forms = [tuple(map(tuple, BOX)), np.array(BOX), torch.tensor(BOX), np.array(BOX)[:, None], [*BOX, BOX[0]]]
    assert {Region("A", form) for form in forms} == {Region("A", BOX)}
    assert pickle.loads(pickle.dumps(Region("A", BOX))) == Region("A", BOX)


def test_json_round_trip_keeps_every_field():
    regions = [
        Region("é\n汽车", tilted(100, 100, 120, 40, 13), "vertical", 0.25, oriented=True),
        Region("", BOX, spacing="off", holes=[box(20, 20, 10, 10)]),
    ]
    assert parse_regions(dump_regions(regions)) == regions


def test_defaults_fill_only_missing_keys():
    entries = [{"text": "A", "polygon": BOX, "score": 0.9}, {"text": "B", "polygon": BOX, "spacing": 0}]
    first, second = parse_regions(json.dumps(entries), "vertical", "0.5")
    assert (first.direction, first.spacing, second.spacing) == ("vertical", 0.5, 0.0)
    assert parse_regions(" \n") == []


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_files_with_and_without_a_byte_order_mark(tmp_path, encoding):
    path = tmp_path / "区域.json"
    path.write_text(dump_regions([Region("é 汽车", BOX)]), encoding=encoding)
    assert read_regions(path) == [Region("é 汽车", BOX)]


def test_unreadable_files_are_named(tmp_path):
    with pytest.raises(FluxError, match=r"missing\.json"):
        read_regions(tmp_path / "missing.json")
    (tmp_path / "gbk.json").write_text(dump_regions([Region("汽车", BOX)]), encoding="gbk")
    with pytest.raises(FluxError, match=r"gbk\.json.*UTF-8"):
        read_regions(tmp_path / "gbk.json")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"text": 19.9}, "in quotes"),
        ({"text": "x" * 2001}, "limit"),
        ({"polygon": [10, 10, 200, 60]}, "three or more"),
        ({"polygon": [[0, 0], [5, 5], [9, 9]]}, "no area"),
        ({"polygon": [[0.1, 0.1], [0.9, 0.1], [0.9, 0.3]]}, "not as shares"),
        ({"polygon": [[0, 0], [9, 0], [float("nan"), 9]]}, "no number"),
        ({"direction": "up"}, "horizontal"),
        ({"spacing": "wide"}, "number of ems"),
        ({"spacing": 99}, "from -0.2 to 10"),
        ({"oriented": True, "polygon": BOX[::-1]}, "clockwise"),
    ],
)
def test_a_bad_entry_is_refused_by_number(change, message):
    good = {"text": "A", "polygon": BOX}
    with pytest.raises(FluxError, match=f"Region 2: .*{message}"):
        parse_regions(json.dumps([good, good | change]))


def test_damaged_json_is_read_or_refused():
    rng = random.Random(0)
    text = dump_regions([Region("A", BOX, "vertical", 0.5, True, [box(20, 20, 9, 9)])])
    scraps = ["", "null", "[]", "{}", '"', "1e999", "true", "-", "[[", "9" * 400, '"x"', ","]
    outcomes = set()
    for _ in range(1500):
        start = rng.randrange(len(text))
        try:
            outcomes.add(len(parse_regions(text[:start] + rng.choice(scraps) + text[start + rng.randrange(8) :])))
        except FluxError:
            outcomes.add("refused")
    assert outcomes == {1, "refused"}


@pytest.mark.parametrize("degrees", [-78, -45, -10, 0, 30, 45, 80])
def test_corner_order_does_not_turn_the_text(degrees):
    corners = tilted(300, 300, 240, 60, degrees)
    for order in permutations(range(4)):
        np.testing.assert_allclose(frame(Region("OPEN", corners[list(order)])), corners, atol=1e-3)


def test_every_tilt_is_found_from_a_mask():
    for degrees in range(-80, 81):
        corners = tilted(150, 150, 240, 50, degrees)
        (region,) = regions_from_mask(painted(300, 300, corners), ["安全出口"])
        assert np.abs(frame(region) - corners).max() < 3, degrees
        assert not is_column(region)


@pytest.mark.parametrize("degrees", [90, 180, -90])
def test_an_oriented_region_keeps_its_corners(degrees):
    corners = tilted(300, 300, 240, 60, degrees)
    region = Region("OPEN", corners, oriented=True)
    np.testing.assert_allclose(frame(region), corners)
    assert not is_column(region)


def test_a_painted_trapezoid_keeps_its_perspective():
    corners = [[20, 60], [380, 20], [380, 160], [20, 120]]
    (region,) = regions_from_mask(painted(400, 200, corners), "OPEN")
    assert np.abs(frame(region) - corners).max() < 6


@pytest.mark.parametrize(
    ("text", "width", "height", "direction", "column"),
    [
        ("99", 100, 100, "auto", False),
        ("99", 50, 200, "auto", False),
        ("OPEN", 100, 100, "auto", False),
        ("HOTEL", 50, 300, "auto", True),
        ("欢迎", 60, 120, "auto", True),
        ("Fresh bread is baked here every morning", 200, 500, "auto", False),
        ("مرحبا", 50, 300, "auto", False),
        ("99", 100, 100, "vertical", True),
        ("欢迎", 60, 120, "horizontal", False),
    ],
)
def test_which_texts_are_stacked(text, width, height, direction, column):
    assert is_column(Region(text, box(0, 0, width, height), direction)) == column
