import cv2
import numpy as np
import pytest
import torch
from PIL import Image, ImageCms, ImageOps

from flux_core.errors import FluxError
from flux_core.picture_files import (
    PictureFile,
    atomic_path,
    check_output,
    picture_size,
    read_mask,
    read_picture,
    write_picture,
)
from flux_core.pictures import check_mask, check_picture, from_bytes, side_by_side, to_bytes

RGBA = np.random.default_rng(0).integers(0, 256, (24, 40, 4), np.uint8)
DEEP = np.random.default_rng(0).integers(0, 65536, (24, 40, 4), np.uint16)
PROFILE = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()


def camera_exif(orientation):
    exif = Image.Exif()
    exif.update({0x0112: orientation, 0x010F: "Maker", 0x8769: {0x9003: "2024:01:02 03:04:05"}})
    return exif.tobytes()


def copy(source, target):
    file = read_picture(source)
    write_picture(target, file.pixels, file)


def assert_metadata(path):
    with Image.open(path) as written:
        exif = written.getexif()
        assert written.info["icc_profile"] == PROFILE
        assert path.suffix == ".webp" or written.info["dpi"] == pytest.approx((300, 300), abs=0.01)
        assert (exif.get(0x0112, 1), exif[0x010F], exif.get_ifd(0x8769)[0x9003]) == (1, "Maker", "2024:01:02 03:04:05")


@pytest.mark.parametrize("suffix", [".jpg", ".png", ".tif", ".webp"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_a_turned_photo_comes_upright_with_profile_and_dpi(tmp_path, suffix, orientation):
    source, target = tmp_path / f"照片{suffix}", tmp_path / f"out{suffix}"
    Image.fromarray(RGBA[..., :3]).save(source, exif=camera_exif(orientation), icc_profile=PROFILE, dpi=(300, 300))
    with Image.open(source) as image:
        upright = ImageOps.exif_transpose(image)
    assert picture_size(source) == upright.size == ((24, 40) if orientation > 4 else (40, 24))
    assert np.array_equal(to_bytes(read_picture(source).pixels[0]), upright)
    copy(source, target)
    assert picture_size(target) == upright.size
    assert_metadata(target)


@pytest.mark.parametrize("suffix", [".png", ".tif", ".webp"])
@pytest.mark.parametrize("mode", ["RGBA", "RGB", "L", "LA", "P", "1", "CMYK"])
def test_lossless_formats_keep_every_pixel(tmp_path, mode, suffix):
    image = Image.fromarray(RGBA if "A" in mode else RGBA[..., :3]).convert(mode)
    source = tmp_path / ("in.tif" if mode == "CMYK" else "in.png")
    image.save(source, **({"transparency": int(np.asarray(image)[0, 0])} if mode == "P" else {}))
    copy(source, tmp_path / f"out{suffix}")
    with Image.open(source) as before, Image.open(tmp_path / f"out{suffix}") as after:
        assert np.array_equal(before.convert("RGBA"), after.convert("RGBA"))


@pytest.mark.parametrize("suffix", [".png", ".tif"])
@pytest.mark.parametrize("channels", [1, 3, 4])
def test_sixteen_bits_survive(tmp_path, suffix, channels):
    source, target = tmp_path / f"in{suffix}", tmp_path / f"out{suffix}"
    cv2.imwrite(str(source), DEEP[..., :channels])
    assert np.allclose(read_picture(source).pixels[0, ..., 2], DEEP[..., 0] / 65535)
    copy(source, target)
    written = cv2.imread(str(target), cv2.IMREAD_UNCHANGED)
    assert np.array_equal(written, DEEP[..., [0, 0, 0]] if channels == 1 else DEEP[..., :channels])


@pytest.mark.parametrize("suffix", [".png", ".tif"])
def test_sixteen_bit_files_are_turned_and_keep_their_metadata(tmp_path, suffix):
    source, target = tmp_path / f"in{suffix}", tmp_path / f"out{suffix}"
    pixels = torch.from_numpy(DEEP[..., :3] / 65535).float()[None]
    write_picture(source, pixels, PictureFile(pixels, None, 16, PROFILE, (300, 300), camera_exif(6)))
    assert picture_size(source) == (24, 40)
    copy(source, target)
    assert torch.equal(read_picture(target).pixels, pixels.rot90(-1, (1, 2)))
    assert_metadata(target)


def test_a_grey_profile_stays_with_a_grey_file(tmp_path):
    grey_profile = PROFILE[:16] + b"GRAY" + PROFILE[20:]
    Image.fromarray(RGBA[..., 0]).save(tmp_path / "in.png", icc_profile=grey_profile)
    copy(tmp_path / "in.png", tmp_path / "out.png")
    with Image.open(tmp_path / "out.png") as written:
        assert written.info["icc_profile"] == grey_profile and np.array_equal(written, RGBA[..., 0])


def test_jpeg_shows_transparency_as_white(tmp_path):
    Image.new("RGBA", (16, 16)).save(tmp_path / "in.png")
    copy(tmp_path / "in.png", tmp_path / "out.jpg")
    assert read_picture(tmp_path / "out.jpg").pixels.min() == 1


def test_masks_in_grey_as_a_hole_and_as_strokes(tmp_path):
    mask = np.zeros((24, 40), np.uint8)
    mask[5:12, 5:30] = 255
    forms = [mask, np.dstack([RGBA[..., :3], 255 - mask]), np.dstack([0 * mask, mask]), np.dstack([mask, mask | 255])]
    for form in forms:
        Image.fromarray(form).save(tmp_path / "mask.png")
        assert np.array_equal(read_mask(tmp_path / "mask.png"), mask[None] / 255)


def test_unreadable_pictures_are_refused(tmp_path):
    Image.fromarray(RGBA).save(tmp_path / "whole.png")
    (tmp_path / "cut.png").write_bytes((tmp_path / "whole.png").read_bytes()[:900])
    (tmp_path / "text.png").write_text("no picture")
    Image.fromarray(RGBA).save(tmp_path / "film.gif", save_all=True, append_images=[Image.fromarray(255 - RGBA)])
    Image.new("F", (8, 8)).save(tmp_path / "float.tif")
    for name in ("cut.png", "text.png", "film.gif", "float.tif", "absent.png", ""):
        with pytest.raises(FluxError, match=name or tmp_path.name):
            read_picture(tmp_path / name)


def test_outputs_are_checked_and_never_replace_an_input(tmp_path):
    source = tmp_path / "in.png"
    source.write_bytes(b"")
    (tmp_path / "link.png").hardlink_to(source)
    (tmp_path / "folder.png").mkdir()
    refused = {"in.png": "overwrite", "link.png": "overwrite", "new/../in.png": "overwrite", "out.txt": "suffix"}
    for name, message in (refused | {"folder.png": "is a folder", "in.png/out.png": "not a folder"}).items():
        with pytest.raises(FluxError, match=message):
            check_output(tmp_path / name, [source, None])
    check_output(tmp_path / "new" / "out.PNG", [source])
    assert not (tmp_path / "new").exists()


def test_a_failed_write_leaves_the_old_file(tmp_path):
    target = tmp_path / "out.png"
    target.write_text("old")
    with pytest.raises(FluxError, match="disk full"), atomic_path(target) as temporary:
        temporary.write_text("half")
        raise OSError("disk full")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


def test_tensors_are_checked_without_copying():
    image = from_bytes(RGBA[..., :3])
    assert check_picture(image) is image and check_picture(image.half()).dtype == torch.float32
    assert np.array_equal(to_bytes(image[0]), RGBA[..., :3])
    assert torch.equal(side_by_side(image, 1 - image)[:, :, -40:], 1 - image)
    assert check_mask(torch.ones(24, 40, dtype=torch.bool), 40, 24).shape == (1, 24, 40)
    for bad in (None, image[0], image.movedim(3, 1), image * 255, image * torch.nan, image.byte(), image[:0]):
        with pytest.raises(FluxError, match="The photo"):
            check_picture(bad, "photo")
    with pytest.raises(FluxError, match="the mask is empty"):
        check_mask(torch.zeros(1, 64, 64), 800, 600)
