"""The `fluxscribe` command, from files to files."""

import json
import struct
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image, ImageCms, ImageOps
from support.models import random_picture
from support.server import link_models

from flux_core import Region, checkup
from flux_core.cli import main
from flux_core.picture_files import read_picture, write_picture
from flux_core.text.ocr import read_back

BOX = [[60, 100], [340, 100], [340, 180], [60, 180]]


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("FLUXSCRIBE_MODELS", raising=False)
    write_picture("shop.png", random_picture(400, 300))
    (tmp_path / "regions.json").write_text(json.dumps([{"text": "特价 ¥199", "polygon": BOX}]), "utf-8")
    mask = Image.new("L", (400, 300))
    mask.save("blank.png")
    mask.paste(255, (60, 100, 340, 180))
    mask.save("mask.png")

    def run_command(*arguments):
        status = main([str(argument) for argument in arguments])
        return status, *capsys.readouterr()

    return run_command


def reads(path, text):
    return read_back(read_picture(path).pixels, Region(text, BOX)).status == "right"


def adobe_rgb_profile():
    """sRGB's profile with Adobe RGB's primaries."""
    profile = bytearray(ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes())
    primaries = {
        b"rXYZ": (0.6097, 0.3111, 0.0195),
        b"gXYZ": (0.2053, 0.6257, 0.0609),
        b"bXYZ": (0.1492, 0.0632, 0.7446),
    }
    for tag, xyz in primaries.items():
        (start,) = struct.unpack_from(">I", profile, profile.index(tag) + 4)
        struct.pack_into(">3i", profile, start + 8, *(round(value * 65536) for value in xyz))
    return bytes(profile)


def test_help_imports_no_heavy_package():
    script = "import sys, flux_core.cli as cli; cli.build_parser(); print({'torch', 'numpy', 'cv2'} & set(sys.modules))"
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout == "set()\n"


def test_demo_writes_before_and_after_into_the_current_folder(run):
    status, out, err = run("demo", "--steps", 1)
    assert (status, out.count("right: asked"), "1/1" in err) == (0, 2, True)
    assert Image.open("fluxscribe-demo.png").size == (1032, 512)


def test_edit_keeps_a_phone_photos_orientation_profile_and_dpi_then_replaces_by_ocr(run):
    exif, profile = Image.Exif(), adobe_rgb_profile()
    exif[0x0112] = 6
    Image.open("shop.png").rotate(90, expand=True).save("照片 1.jpg", exif=exif, icc_profile=profile, dpi=(300, 300))
    assert run("edit", "照片 1.jpg", "--regions", "regions.json", "-o", "a.png", "--demo", "--steps", 1)[0] == 0
    before, after = np.array(ImageOps.exif_transpose(Image.open("照片 1.jpg"))), Image.open("a.png")
    assert (after.size, after.info["icc_profile"], round(after.info["dpi"][0])) == ((400, 300), profile, 300)
    assert np.array_equal(np.array(after)[:90], before[:90]) and reads("a.png", "特价 ¥199")

    status, out, _ = run(
        "edit", "a.png", "--replace", "199=>149", "-o", "b.png", "--demo", "--steps", 2, "--speed", "fast"
    )
    assert (status, "right: asked '149'" in out, reads("b.png", "特价 ¥149")) == (0, True, True)


def test_edit_from_a_mask(run):
    assert (
        run("edit", "shop.png", "--mask", "mask.png", "--text", "OPEN", "-o", "a.jpg", "--demo", "--steps", 1)[0] == 0
    )
    assert reads("a.jpg", "OPEN")


def test_batch_goes_on_past_a_failed_picture_and_says_so(run, tmp_path):
    whole = (tmp_path / "shop.png").read_bytes()
    (tmp_path / "cut.png").write_bytes(whole[: len(whole) // 2])
    (tmp_path / "jobs.csv").write_text("image,text,box\ncut.png,A,60 100 280 80\nshop.png,09.90,60 100 280 80\n")
    status, out, _ = run("batch", "jobs.csv", "-o", "out", "--demo", "--steps", 1)
    assert (status, "1 failed" in out, reads("out/shop.png", "09.90")) == (1, True, True)


def test_generate_finds_its_files_and_equals_the_library(run, tmp_path, models, load):
    link_models(tmp_path, models)
    chosen = ["--models", "models", "--transformer", "flux1-schnell.safetensors", "--device", "cpu"]
    assert run("generate", "a fox", "-o", "fox.png", "--width", 50, "--height", 36, "--seed", 3, *chosen)[0] == 0
    expected = load("flux1-schnell").generate("a fox", 50, 36, seed=3)
    assert (read_picture("fox.png").pixels - expected).abs().max() < 0.51 / 255
    assert run("generate", "a cat", "-o", "cat.png", "--image", "fox.png", *chosen)[0] == 0
    assert np.array(Image.open("cat.png")).shape == (36, 50, 3)


def test_check_says_what_is_there_and_what_is_missing(run, tmp_path, models):
    link_models(tmp_path, models)
    (tmp_path / "models" / "vae" / "ae.safetensors").unlink()
    (tmp_path / "models" / "vae" / "half.safetensors").write_bytes(models["ae"].read_bytes()[:99_000])
    status, out, _ = run("check", "--models", "models")
    usable, unusable, missing = out.replace("Not usable:", "Missing:").split("Missing:")
    assert status == 0
    assert all(name in usable for name in ("FLUX.1 Fill, float32", "FLUX.1 schnell", "FLUX-Text adapter", "T5"))
    assert "truncated" in unusable and "ae.safetensors into models/vae" in missing
    assert ["fp8" in checkup.advice(gib) for gib in (8, 12, 16, 24)] == [True, True, True, False]


def test_check_run_reports_spelling_at_both_speeds(run, monkeypatch):
    monkeypatch.setattr(checkup, "_SCENES", checkup._SCENES[2:3])
    status, out, _ = run("check", "--demo", "--run", "--steps", 3)
    assert status == 0
    assert all(part in out for part in ("| 欢迎光临 | 欢迎光临 | 欢迎光临 |", "fast: 1 of 1 right", "peak memory"))


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("edit shop.png --regions regions.json -o shop.png --demo", "input"),
        ("edit gone.png --regions regions.json -o a.png --demo", "gone.png"),
        ("edit shop.png --regions shop.png -o a.png --demo", "shop.png"),
        ("edit shop.png -o a.png --demo", "Say where the text goes"),
        ("edit shop.png --mask mask.png -o a.png --demo", "go together"),
        ("edit shop.png --mask blank.png --text A -o a.png --demo", "mask is empty"),
        ("edit shop.png --mask mask.png --text A --text B -o a.png --demo", "1 painted area for 2 texts"),
        ("edit shop.png --mask mask.png --text 🍕 -o a.png --demo", "🍕"),
        ("edit shop.png --replace A=>B -o a.png --demo", "Cannot find 'A'"),
        ("edit shop.png --regions regions.json -o a.png", "No model is given"),
        ("edit shop.png --regions regions.json -o a.png --transformer gone.safetensors", "no model file"),
        ("edit shop.png --regions regions.json -o a.png --demo --steps 9999", "past the limit"),
        ("edit shop.png --regions regions.json -o a.png --demo --lora shop.png:0.5", "not a .safetensors"),
        ("generate fox -o a.png --demo", "cannot generate from text"),
        ("batch gone.csv -o out --demo", "gone.csv"),
        ("check", "--models"),
    ],
)
def test_a_refusal_is_one_message_and_status_2(command, message, run, tmp_path):
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    status, out, err = run(*command.split())
    assert (status, out, err.count("fluxscribe: "), err.startswith("fluxscribe: ")) == (2, "", 1, True)
    assert message in err
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before
