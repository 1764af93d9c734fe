import random

import numpy as np
import pytest
import torch

from benchmarks.ocr_accuracy import judge_regions, occurrences_found
from benchmarks.ocr_scenes import backdrop, inked, letter, random_poster
from flux_core import FluxError, Region, draw_glyphs
from flux_core.text.find import find_text, parse_pairs
from flux_core.text.frames import frame, is_column, tilt
from flux_core.text.preview import numbered_preview
from flux_core.text.regions import dump_regions, parse_regions
from flux_core.text.shapes import rasterise


def scene(lines, **settings):
    """The picture, and the ink of each piece of text."""
    layers = letter(lines, **settings)
    image = inked(*backdrop(np.random.default_rng(2), 512, 384), np.max(layers, axis=0))
    return image, [layer > 0.5 for layer in layers]


def covered(regions, inks):
    mask = rasterise(regions, (0, 0, 512, 384)) > 0
    return [round(float(mask[ink].mean()), 2) for ink in inks]


@pytest.mark.parametrize("seed", range(2000, 2010))
def test_regions_cover_the_old_text_and_spare_the_rest(seed):
    poster = random_poster(seed)
    regions = find_text(poster.image, [(poster.old, poster.new)])
    assert all(judge_regions(poster, regions).values())
    assert regions[0].text == poster.new


def test_every_occurrence_is_found_whatever_its_case_width_and_spacing():
    image, inks = scene([["Big ", "SALE NOW", " on"], ["Sale now"], ["全场", "¥199", "起"]])
    regions = find_text(image, [("salenow", "Open"), ("￥ １９９", "¥149")])
    assert [region.text for region in regions] == ["Open", "Open", "¥149"]
    assert covered(regions, inks) == [0, 1, 0, 1, 0, 1, 0]


@pytest.mark.parametrize("seed", [1, 9, 21])
def test_a_headline_and_a_spread_word_are_found_as_well_as_the_small_print(seed):
    assert occurrences_found(seed) == ([True] * 4, 4)


def large_scene(lines, **settings):
    coverage = np.max(letter(lines, (2000, 1000), **settings), axis=0)
    return inked(*backdrop(np.random.default_rng(2), 2000, 1000), coverage)


def test_a_huge_price_is_read_whole_and_never_cut():
    image = large_scene([["¥1999"]], em=640)
    assert [region.text for region in find_text(image)] == ["¥1999"]
    with pytest.raises(FluxError, match="inside a longer number"):
        find_text(image, [("¥1", "¥2")])


def test_the_digits_of_a_grid_are_not_joined():
    image = large_scene([["1     2     3     4"], ["5     6     7     8"]], em=120)
    assert [region.text for region in find_text(image)] == list("12345678")


def test_large_prices_side_by_side_stay_apart():
    assert len(find_text(large_scene([["199    299"]], em=120), [("199", "149"), ("299", "249")])) == 2


@pytest.mark.parametrize(
    "pieces", [["Was ", "¥199", ", now"], ["Only(", "199", ")today"], ["半价，", "北川", "。儿童"]]
)
def test_punctuation_beside_the_old_text_stays(pieces):
    image, inks = scene([pieces])
    assert covered(find_text(image, [(pieces[1], "8")]), inks) == [0, 1, 0]


@pytest.mark.parametrize(("text", "width", "trim"), [("¥199", 130, 5), ("BUY NOW", 250, 4), ("限时特价", 230, 2)])
def test_a_region_stays_on_the_tag_that_its_text_fills(text, width, trim):
    left, top, right, bottom = 60, 100 + trim, 60 + width, 170 - trim
    ink = draw_glyphs(512, 384, [Region(text, [(60, 100), (right, 100), (right, 170), (60, 170)])])
    image = torch.ones(1, 384, 512, 3)
    image[:, top:bottom, left:right] = torch.tensor([0.1, 0.2, 0.6])
    (region,) = find_text(torch.maximum(image, ink), [(text, "8")])
    assert covered([region], [ink[0, ..., 0].numpy() > 0]) == [1]
    corners = np.array(region.polygon)
    assert (corners >= (left - 1, top - 1)).all() and (corners <= (right, bottom)).all()


def test_a_small_currency_sign_belongs_to_its_large_price():
    (price,), (sign,), (after,) = letter([["199"]], em=100), letter([["¥"]], em=30), letter([["起"]], em=30)
    layers = [np.roll(sign, (25, -104), (0, 1)), price, np.roll(after, (24, 108), (0, 1))]
    image = inked(*backdrop(np.random.default_rng(2), 512, 384), np.max(layers, axis=0))
    assert covered(find_text(image, [("¥199", "¥149")]), [layer > 0.5 for layer in layers]) == [1, 1, 0]


def test_a_number_is_never_cut():
    image, inks = scene([["¥1999"], ["¥199"], ["¥199.50"], ["1,199"]])
    assert covered(find_text(image, [("¥199", "¥149")]), inks) == [0, 1, 0, 0]
    with pytest.raises(FluxError, match="inside a longer number"):
        find_text(image, [("99", "49")])


def test_a_whole_word_wins_and_the_longer_pair_picks_first():
    image, inks = scene([["WHOLESALE"], ["SALE"], ["BIG SALE"]])
    regions = find_text(image, [("sale", "a"), ("big sale", "b")])
    assert [region.text for region in regions] == ["a", "b"]
    assert covered(regions, inks) == [0, 1, 1]


@pytest.mark.parametrize("degrees", [25, -60, 90, -90])
def test_new_text_runs_the_way_of_the_old(degrees):
    image, inks = scene([["Fresh ", "Coffee"]], degrees=degrees)
    (region,) = find_text(image, [("coffee", "Tea")])
    assert covered([region], inks) == [0, 1]
    assert not is_column(region)
    assert np.degrees(tilt(frame(region))) == pytest.approx(-degrees, abs=3)


@pytest.mark.parametrize(("pieces", "new"), [(["山间", "茶园", "新品"], "花店"), (["H", "OTE", "L"], "ABC")])
def test_part_of_a_column_stays_a_column(pieces, new):
    image, inks = scene([pieces], column=True)
    (region,) = find_text(image, [(pieces[1], new)])
    assert covered([region], inks) == [0, 1, 0]
    assert is_column(region)


def test_characters_far_apart_are_found_as_one_text():
    image, inks = scene([["城市书店"]], spread=2.0)
    assert covered(find_text(image, [("城市书店", "山间茶园")]), inks) == [1]


def test_without_pairs_every_line_comes_back_ready_for_the_editor():
    image, _ = scene([["Summer Market"], ["欢迎光临"], ["Only $19.99"]])
    regions = find_text(image)
    assert [region.text for region in regions] == ["Summer Market", "欢迎光临", "Only $19.99"]
    assert parse_regions(dump_regions(regions)) == regions
    assert find_text(image * 0) == []


@pytest.mark.parametrize("text", ["Sale 🍇", "small print " * 9])
def test_the_preview_outlines_found_text_that_cannot_be_drawn(text):
    image = torch.full((1, 200, 300, 3), 0.8)
    regions = [
        Region(text, [(40, 40), (120, 40), (120, 48), (40, 48)]),
        Region("OK", [(40, 90), (200, 90), (200, 150)]),
    ]
    with pytest.raises(FluxError):
        draw_glyphs(300, 200, regions)
    preview = numbered_preview(image, regions)[0]
    assert preview[44, 80].max() < 0.3 and preview[95:150, 120:198].amin(-1).max() == 1


def test_text_that_is_not_there_is_an_error_that_lists_what_was_read():
    image, _ = scene([["Summer Market"], ["欢迎光临"]])
    with pytest.raises(FluxError, match=r"Cannot find 'Winter'.*'Summer Market', '欢迎光临'"):
        find_text(image, [("Summer", "Spring"), ("Winter", "Autumn")])
    with pytest.raises(FluxError, match="one picture at a time"):
        find_text(image.repeat(2, 1, 1, 1))


def test_pairs_are_read_as_people_type_them():
    assert parse_pairs("¥199 => ¥149\r\n\n旧＝＞新\ngone=>\n¥199=>¥149") == [
        ("¥199", "¥149"),
        ("旧", "新"),
        ("gone", ""),
    ]
    assert parse_pairs("《旧》=》《新》") == [("《旧》", "《新》")]
    assert parse_pairs(["a=>two\nlines"]) == [("a", "two\nlines")]


@pytest.mark.parametrize(
    ("text", "cause"),
    [("a->b", "exactly one =>"), ("a=>b=>c", "exactly one =>"), (" =>b", "Nothing to find"), ("a=>b\nA=>c", "both")],
)
def test_bad_pairs_are_refused(text, cause):
    with pytest.raises(FluxError, match=cause):
        parse_pairs(text)


def test_fuzzed_pairs_are_read_or_refused():
    rng = random.Random(0)
    pieces = [
        "=>",
        "=>",
        "=",
        ">",
        "＝＞",
        "\n",
        "\r",
        " ",
        "a",
        "价",
        "\0",
        "\ud800",
        "\u200b",
        "\u2028",
        "(",
        "\\",
        "ß",
    ]
    refused = 0
    for _ in range(3000):
        try:
            assert all(old.strip() for old, _ in parse_pairs("".join(rng.choices(pieces, k=rng.randrange(8)))))
        except FluxError:
            refused += 1
    assert 0 < refused < 3000
