import cv2
import numpy as np
import pytest
import torch
from text_shapes import box, ink, ink_box, noise, painted, tilted

from flux_core.errors import FluxError
from flux_core.model.tokenizers import T5_LENGTH, t5_pieces
from flux_core.text.crops import check_regions, cut_crop, plan_crops
from flux_core.text.prompts import text_prompt
from flux_core.text.regions import Region
from flux_core.text.stitch import stitch
from flux_core.text.windows import TRAINED_SIZES


def edit(image, regions, paint, mode="auto", **options):
    crops = plan_crops(image.shape[2], image.shape[1], regions, mode)
    return stitch(image, regions, crops, [paint(cut_crop(image, crop, regions)) for crop in crops], **options)


def paint_glyphs(cut):
    return torch.where(cut.mask[..., None] > 0, cut.glyph, cut.image)


def changed(a, b):
    return (a[0].numpy() != b[0].numpy()).any(-1)


def distance_to(mask):
    return cv2.distanceTransform(255 - mask, cv2.DIST_L2, cv2.DIST_MASK_PRECISE)


def test_a_phone_photo_keeps_its_size_and_every_other_pixel():
    image, regions = noise(3000, 4000), [Region("OPEN", box(1200, 2000, 600, 150))]
    (crop,) = plan_crops(3000, 4000, regions)
    assert crop.size in TRAINED_SIZES[0]
    assert crop.size[1] / (crop.box[3] - crop.box[1]) == pytest.approx(crop.scale, rel=0.002)
    result = edit(image, regions, paint_glyphs)
    assert result.shape == image.shape
    assert ink_box(changed(result, image)) == (1192, 1992, 616, 166)


@pytest.mark.parametrize("mode", ["auto", "whole"])
@pytest.mark.parametrize(("width", "height"), [(604, 644), (1080, 1350), (1920, 1080), (130, 45), (2500, 160)])
def test_odd_sizes_return_without_offset_or_fringe(width, height, mode):
    x, y = np.meshgrid(np.arange(width), np.arange(height))
    waves = 0.5 + 0.4 * np.dstack([np.cos((x + 0.5) / 9), np.cos((y + 0.5) / 9), np.cos((x + 0.5) / 20)])
    image = torch.from_numpy(waves).float()[None]
    result = edit(image, [Region("A", box(0, 0, 100, 40))], lambda cut: cut.image, mode)
    assert result.shape == image.shape
    assert (result - image).abs().max() < 0.012  # half a pixel of offset would give 0.022


def test_random_edits_land_on_their_regions_and_nowhere_else():
    rng = np.random.default_rng(0)
    for case in range(25):
        width, height = rng.integers(200, 1300, 2).tolist()
        image, feather = noise(width, height, case), int(rng.integers(0, 20))
        polygons = [
            tilted(*rng.uniform(0.1, 0.9, 2) * (width, height), thick * rng.uniform(2, 6), thick, rng.uniform(-80, 80))
            for thick in rng.uniform(16, 160, rng.integers(1, 5))
        ]
        regions = [Region("HO", polygon) for polygon in polygons]
        crops = plan_crops(width, height, regions)
        assert sorted(index for crop in crops for index in crop.regions) == list(range(len(regions)))
        assert all(any(crop.size in tier for tier in TRAINED_SIZES) for crop in crops)
        result = edit(image, regions, paint_glyphs, feather=feather)
        distance = distance_to(painted(width, height, *polygons))
        assert not changed(result, image)[distance > feather + 1].any(), case
        inside = cv2.erode((distance == 0).astype(np.uint8), np.ones((3, 3))) > 0  # OpenCV's clipping moves edges
        got, wanted = (result[0].numpy().min(-1) > 0.35) & inside, ink(width, height, *regions)
        for a, b in ((got, wanted), (wanted, got)):
            assert (distance_to(a * np.uint8(255))[b] <= 1.5).mean() > 0.99, case
        assert torch.equal(image, noise(width, height, case))


def test_the_unmasked_part_of_a_price_is_kept_as_context():
    image, regions = noise(2000, 1500), [Region("49", box(1000, 700, 110, 100))]
    (crop,) = plan_crops(2000, 1500, regions)
    cut = cut_crop(image, crop, regions)
    x, y = 1000 - crop.box[0], 700 - crop.box[1]
    assert torch.equal(cut.image[0, y : y + 100, x - 110 : x], image[0, 700:800, 890:1000])
    assert ink_box(cut.mask[0].numpy()) == (x, y, 110, 100) and cut.mask.unique().tolist() == [0, 1]


def test_a_smeared_neighbour_survives_and_the_tips_of_the_old_text_do_not():
    wanted = torch.full((1, 512, 512, 3), 0.9)
    wanted[:, 210:250, 190:200] = 0.1
    image = wanted.clone()
    image[:, 197:263, 240:250] = 0.1

    def smear(cut):
        result = cut.image.clone()
        result[:, 193:267, 193:307] = 0.9
        return result

    assert torch.equal(edit(image, [Region("", box(200, 200, 100, 60))], smear), wanted)


def test_opposite_corners_give_two_crops_and_one_result():
    image = torch.full((1, 1200, 1600, 3), 0.5)
    regions = [Region("A", box(0, 0, 200, 80)), Region("B", box(1400, 1120, 200, 80))]
    assert [crop.regions for crop in plan_crops(1600, 1200, regions)] == [(0,), (1,)]
    assert [crop.regions for crop in plan_crops(1600, 1200, regions, "whole")] == [(0, 1)]
    assert np.array_equal(edit(image, regions, paint_glyphs)[0, ..., 0] == 1, ink(1600, 1200, *regions))


def test_crowded_lines_are_split_by_the_trained_limit_and_all_kept():
    image = torch.full((1, 700, 700, 3), 0.5)
    regions = [Region(f"Égaly {i}", box(200, 100 + 34 * i, 300, 44)) for i in range(12)]
    crops = plan_crops(700, 700, regions)
    assert len(crops) == 2 and max(len(crop.regions) for crop in crops) <= 8
    assert np.array_equal(edit(image, regions, paint_glyphs)[0, ..., 0] == 1, ink(700, 700, *regions))


def test_small_text_is_enlarged_and_long_text_gets_a_larger_size():
    (small,) = plan_crops(4000, 3000, [Region("城市书店", box(900, 900, 70, 16))])
    assert small.size in TRAINED_SIZES[0] and small.scale * 15 * 0.8 >= 31.5
    (long,) = plan_crops(4000, 3000, [Region("城市书店" * 5, box(900, 900, 1200, 40))])
    assert long.size in TRAINED_SIZES[2]


def test_colour_drift_leaves_no_seam():
    image, regions = torch.full((1, 900, 1400, 3), 0.5), [Region("A", box(300, 300, 800, 200))]
    drift = torch.tensor([6, 6, -4]) / 255
    assert (edit(image, regions, lambda cut: cut.image + drift) - image).abs().max() <= 0.1 / 255
    uncorrected = edit(image, regions, lambda cut: cut.image + drift, colour_match=False)[0, 400, 280:310, 0]
    assert uncorrected[-1] == pytest.approx(0.5 + 6 / 255) and uncorrected.diff().max() <= 1.1 / 255


def test_a_new_colour_is_not_taken_for_drift():
    result = edit(torch.full((1, 512, 512, 3), 0.2), [Region("A", box(99, 99, 99, 60))], lambda cut: cut.image + 0.7)
    assert result[0, 120, 120, 0] == pytest.approx(0.9)


def test_a_retry_leaves_its_neighbour_alone():
    image, neighbour = noise(512, 512), box(100, 152, 300, 50)
    regions = [Region("A", box(100, 100, 300, 56)), Region("B", neighbour)]
    difference = changed(edit(image, regions, lambda cut: 0 * cut.image, only=[0]), image)
    assert difference[100:152, 100:400].all() and not difference[painted(512, 512, neighbour) > 0].any()


def test_wrong_painted_crops_are_refused():
    image, regions = noise(512, 512), [Region("A", box(100, 100, 300, 56))]
    crops = plan_crops(512, 512, regions)
    for patches, message in [([], "0 painted"), ([noise(500, 512)], "500x512"), ([image * torch.nan], "finite")]:
        with pytest.raises(FluxError, match=message):
            stitch(image, regions, crops, patches)
    with pytest.raises(FluxError, match="planned for one 512x512"):
        stitch(noise(600, 512), regions, crops, [image])


@pytest.mark.parametrize(
    ("regions", "mode", "message"),
    [
        ([], "auto", "no regions"),
        ([{"text": "A"}], "auto", "list of Region"),
        ([Region("", box(4000, 10, 200, 50))], "auto", "Region 1: .*4000x3000"),
        ([Region("🍕", box(10, 10, 200, 50))], "auto", "PIZZA"),
        ([Region("A", box(10, 10, 200, 4))], "auto", "too small"),
        ([Region("A", box(10, 10, 200, 16))], "whole", "crop mode auto"),
        ([Region("A", box(10, 10, 200, 50))], "tiles", "auto, whole"),
    ],
)
def test_regions_are_checked_before_any_work(regions, mode, message):
    with pytest.raises(FluxError, match=message):
        check_regions(4000, 3000, regions, mode=mode)


def test_the_prompt_has_the_trained_form_with_one_entry_a_line():
    regions = [Region("OPEN\n24 h", box(50, 50, 300, 120)), Region("", box(50, 180, 300, 50))]
    (crop,) = plan_crops(512, 512, regions)
    assert cut_crop(noise(512, 512), crop, regions, "a shop. ").prompt == "a shop, that reads OPEN , 24 h ."
    assert text_prompt("", ["汽车"]) == "a picture, that reads 汽车 ."
    assert text_prompt("a wall", []) == "a wall"


def test_a_long_caption_is_cut_and_the_text_stays(caplog):
    prompt = text_prompt("a weathered signboard, " * 200, ["OPEN", "欢迎"])
    assert prompt.startswith("a weathered") and prompt.endswith(", that reads OPEN , 欢迎 .")
    assert T5_LENGTH - 5 <= len(t5_pieces(prompt).ids) < T5_LENGTH
    assert "caption is cut" in caplog.text


def test_more_lines_than_in_training_give_a_warning(caplog):
    assert text_prompt("a menu", list("123456789")).endswith("8 , 9 .")
    assert "9 lines" in caplog.text
