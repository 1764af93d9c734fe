import shutil
from pathlib import Path

import cv2
import numpy as np
import pytest
import torch
from PIL import Image, ImageDraw, ImageFont
from text_shapes import bands, box, ink, ink_box, painted, tilted

from flux_core.bundled import FONTS
from flux_core.errors import FluxError
from flux_core.picture_files import read_mask, read_picture
from flux_core.pictures import white_on_black
from flux_core.text import bidi, fonts
from flux_core.text.crops import plan_crops
from flux_core.text.glyphs import draw_glyphs, glyph_overlay
from flux_core.text.layout import lay_out
from flux_core.text.masks import regions_from_mask
from flux_core.text.preview import numbered_preview
from flux_core.text.regions import Region

LINE = box(20, 20, 400, 100)
LATIN = FONTS / "LiberationSans-Regular.ttf"
needs_shaping = pytest.mark.skipif(not fonts.can_shape(), reason="Pillow finds no FriBiDi here")


def lines_of(text, width, height):
    layout = lay_out(Region(text, box(0, 0, width, height)), width, height, fonts.faces_for(None))
    return [strip.text for strip in layout.strips]


def likeness(a, b):
    """Overlap of two drawings, each trimmed to its ink and brought to one size."""
    trimmed = [p[y : y + h, x : x + w].astype(np.float32) for p in (a, b) for x, y, w, h in [ink_box(p)]]
    a, b = (cv2.resize(p, (160, 40), interpolation=cv2.INTER_AREA) for p in trimmed)
    return np.minimum(a, b).sum() / np.maximum(a, b).sum()


@pytest.mark.parametrize(("text", "low", "high"), [("OPEN", 0.52, 0.59), ("城市书店", 0.69, 0.76)])
def test_style_matches_the_training_data(text, low, high):
    glyphs = draw_glyphs(440, 140, [Region(text, LINE)])
    assert glyphs.shape == (1, 140, 440, 3) and glyphs.unique().tolist() == [0, 1]
    assert torch.equal(glyphs[..., 0], glyphs[..., 2])
    x, y, width, height = ink_box(glyphs[0, ..., 0].numpy())
    assert low <= height / 100 <= high and 0.65 <= width / 400 <= 0.97
    assert abs(x + width / 2 - 220) <= 1.5 and abs(y + height / 2 - 70) <= 1.5


@pytest.mark.parametrize(
    ("text", "font"),
    [
        ("Type AV, 19", LATIN.name),
        ("汽车の안녕", "DroidSansFallback.ttf"),
        pytest.param("مرحبا", "NotoSansArabic-Regular.ttf", marks=needs_shaping),
        pytest.param("שלום 12", LATIN.name, marks=needs_shaping),
        pytest.param("สวัสดี", "NotoSansThai-Regular.ttf", marks=needs_shaping),
        pytest.param("दुनिया", "NotoSansDevanagari-Regular.ttf", marks=needs_shaping),
    ],
)
def test_unspread_text_is_what_pillow_draws(text, font):
    reference = Image.new("L", (1500, 400))
    ImageDraw.Draw(reference).text((20, 20), text, 255, ImageFont.truetype(FONTS / font, 160))
    drawn = ink(900, 140, Region(text, box(20, 20, 860, 100), spacing="off"))
    assert likeness(drawn, np.asarray(reference) > 127) > 0.85


def test_spacing_is_spread_natural_or_given():
    auto, off, half = (ink_box(ink(440, 140, Region("¥199", LINE, spacing=s)))[2] for s in ("auto", "off", 0.5))
    assert off == pytest.approx(ImageFont.truetype(LATIN, 79).getmask("¥199").getbbox()[2], abs=5)
    assert half == pytest.approx(off + 3 * 0.5 * 79, abs=3)
    assert auto == pytest.approx(off + 3 * 2 * 0.28 * 79, abs=3)  # two whole spaces fit, three do not


def test_two_digits_in_a_square_are_level_unless_asked():
    level, stacked = (ink(120, 120, Region("99", box(10, 10, 100, 100), d)) for d in ("auto", "vertical"))
    assert (bands(level, 0), bands(level, 1), bands(stacked, 0), bands(stacked, 1)) == (1, 2, 2, 1)


def test_columns_run_from_the_right_and_turn_their_dashes():
    drawn = ink(200, 200, Region("口口\nー", box(0, 0, 200, 200), "vertical"))
    _, _, width, height = ink_box(drawn[:, :100])
    assert height > 5 * width and bands(drawn[:, 100:], 0) == 2


def test_a_tilted_line_is_the_level_line_turned():
    level = ink(500, 500, Region("Fresh 鲜", tilted(250, 250, 400, 100, 0)))
    for degrees in (-70, 25, 180):
        drawn = ink(500, 500, Region("Fresh 鲜", tilted(250, 250, 400, 100, degrees), oriented=degrees == 180))
        back = cv2.warpAffine(drawn.astype(np.float32), cv2.getRotationMatrix2D((250, 250), degrees, 1), (500, 500))
        assert likeness(back > 0.5, level) > 0.8


def test_ink_stays_inside_any_shape_and_the_picture():
    rng = np.random.default_rng(0)
    texts = ["OPEN", "gjpqy Å", "欢迎光临", "Two\nlines", "7", "a long text that will need to be wrapped"]
    for case in range(120):
        polygon = tilted(*rng.uniform(40, 360, 2), rng.uniform(180, 380), rng.uniform(70, 140), rng.uniform(-90, 90))
        polygon += rng.uniform(-14, 14, (4, 2))
        mask, text = painted(400, 400, polygon), texts[case % 6]
        if case % 4 == 0:
            mask = cv2.GaussianBlur(mask, (0, 0), 12)
        region = Region(text, polygon) if case % 2 else regions_from_mask(mask, text)[0]
        drawn = ink(400, 400, region)
        assert drawn.any() and (mask[drawn] > 127).mean() > 0.995, case


def test_a_box_cut_by_the_border_loses_no_letter():
    polygon = tilted(80, 100, 400, 70, -15)
    for region in (Region("HHHHH", polygon), *regions_from_mask(painted(400, 220, polygon), "HHHHH")):
        count, _, stats, _ = cv2.connectedComponentsWithStats(ink(400, 220, region).astype(np.uint8))
        assert count == 6 and stats[1:, 4].min() > 0.85 * stats[1:, 4].max()


def test_thin_strokes_of_tiny_text_do_not_break():
    for shift in np.linspace(0, 1, 8):
        drawn = ink(90, 30, Region("E F H T", np.array(box(5, 5, 70, 13)) + shift))
        assert cv2.connectedComponents(drawn.astype(np.uint8))[0] == 5


def test_wrapping():
    assert lines_of("Fresh Juice", 200, 100) == ["Fresh Juice"]
    assert lines_of("Fresh Juice", 150, 150) == ["Fresh", "Juice"]
    assert lines_of("PHARMACY", 150, 150) == ["PHARMACY"]
    assert lines_of("Buy One\r\nGet One Free\n", 200, 200) == ["Buy One", "Get One Free"]
    text = "本店所有商品，一律八折优惠，欢迎新老顾客。（前来）选购！"
    for width in range(200, 700, 50):
        lines = lines_of(text, width, 200)
        assert len(lines) > 1 and "".join(lines) == text and max(map(len, lines)) <= 20
        assert not any(line[0] in "，。）！" or line[-1] == "（" for line in lines)
    assert bands(ink(240, 240, Region("ONE\nTWO\nSIX", box(20, 20, 200, 200))), 0) == 3


def test_blank_text_draws_nothing_and_hidden_marks_change_nothing():
    assert not ink(440, 140, Region("", LINE), Region(" \u200b\n", LINE)).any()
    assert np.array_equal(ink(440, 140, Region("\ufeffCafe\u0301\t1", LINE)), ink(440, 140, Region("Café 1", LINE)))


def test_a_latin_font_falls_back_for_chinese():
    assert np.array_equal(ink(440, 140, Region("汽车 SU7", LINE), font=LATIN), ink(440, 140, Region("汽车 SU7", LINE)))
    drawings = {ink(440, 140, Region(character, LINE)).tobytes() for character in "汽车臺の안Ωя¥℃①★"}
    assert len(drawings) == 11


def test_the_chosen_font_comes_first():
    chosen = FONTS / "NotoSansDevanagari-Regular.ttf"
    assert likeness(ink(440, 140, Region("1", LINE), font=chosen), ink(440, 140, Region("1", LINE))) < 0.8


@pytest.mark.parametrize(
    ("text", "message"),
    [("Pizza 🍕", "🍕.*SLICE OF PIZZA"), ("a\0", r"U\+0000"), ("\ud83d", r"U\+D83D"), ("W" * 2000, "too small")],
    ids=["emoji", "control", "surrogate", "overlong"],
)
def test_what_cannot_be_drawn_is_refused(text, message):
    with pytest.raises(FluxError, match=f"Region 2: .*{message}"):
        draw_glyphs(440, 140, [Region("A", LINE), Region(text, LINE)])


def test_joined_scripts_are_refused_without_shaping(monkeypatch):
    monkeypatch.setattr(fonts, "can_shape", lambda: False)
    with pytest.raises(FluxError, match=r"ARABIC LETTER MEEM.*FriBiDi"):
        draw_glyphs(440, 140, [Region("مرحبا", LINE)])
    assert ink(440, 140, Region("Привет 汽车", LINE)).any()


@needs_shaping
def test_arabic_is_not_stacked():
    with pytest.raises(FluxError, match="cannot be stacked"):
        draw_glyphs(440, 140, [Region("مرحبا", LINE, "vertical")])


def test_mixed_directions():
    assert bidi.levels("אב 1.5% ab!") == [1, 1, 1, 2, 2, 2, 2, 1, 2, 2, 1]
    assert bidi.levels("a אב 12") == [0, 0, 1, 1, 1, 2, 2]
    assert bidi.visual_order([0, 1, 2, 2, 1, 0]) == [0, 4, 2, 3, 1, 5]


def test_font_files_are_listed_and_checked(tmp_path):
    (tmp_path / "中文").mkdir()
    shutil.copy(LATIN, tmp_path / "中文" / "Mine.TTF")
    (tmp_path / "broken.otf").write_text("no font")
    (tmp_path / "notes.txt").write_text("")
    found = fonts.find_fonts([tmp_path, tmp_path / "absent"])
    assert set(found) == {"broken.otf", "中文/Mine.TTF"}
    assert ink(440, 140, Region("A", LINE), font=found["中文/Mine.TTF"]).any()
    for path in (found["broken.otf"], tmp_path / "absent.ttf"):
        with pytest.raises(FluxError, match=path.name):
            draw_glyphs(440, 140, [Region("A", LINE)], path)


@pytest.mark.parametrize("name", ["same", "small"])
def test_only_black_on_white_glyphs_are_inverted(name):
    stem = Path(__file__).parents[1] / "data" / "parity" / "cases" / f"fluxtext_{name}_generate"
    glyph, mask = read_picture(f"{stem}_glyph.png").pixels, read_mask(f"{stem}_mask.png")
    assert white_on_black(glyph, mask) is glyph
    assert torch.equal(
        white_on_black(torch.cat([1 - glyph, glyph, 0 * glyph]), mask), torch.cat([glyph, glyph, 0 * glyph])
    )
    assert torch.equal(white_on_black(1 - glyph, torch.ones_like(mask)), glyph)


def test_the_overlay_is_the_glyph_image_made_small():
    regions = [Region("Fresh 鲜", tilted(600, 300, 900, 200, 12))]
    small = cv2.resize(ink(1200, 600, *regions).astype(np.float32), (300, 150), interpolation=cv2.INTER_AREA)
    overlay = glyph_overlay(1200, 600, regions, None, 300) / 255
    assert np.minimum(small, overlay).sum() / np.maximum(small, overlay).sum() > 0.8


def test_the_preview_numbers_regions_and_shows_crops():
    image = torch.full((1, 1000, 2560, 3), 0.5)
    regions = [Region("A", box(200, 200, 400, 120)), Region("A", box(1800, 700, 400, 120))]
    preview = numbered_preview(image, regions)
    assert preview.shape == (1, 500, 1280, 3) and (image == 0.5).all()
    assert preview[0, 110:150, 110:290].amin(-1).max() == 1
    first, second = (preview[0, y - 4 : y + 24, x - 26 : x - 3].amax(-1) < 0.3 for x, y in [(100, 100), (900, 350)])
    assert first.any() and second.any() and first.sum() < second.sum()  # a 1 takes less ink than a 2
    assert not torch.equal(preview, numbered_preview(image, regions, crops=plan_crops(2560, 1000, regions)))
