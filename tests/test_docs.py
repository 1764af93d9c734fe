"""The manual's samples, run as written. Tiny random models stand under the real files' names."""

import re
import shlex
from pathlib import Path

import openpyxl
import pytest
from support.models import box_mask

from flux_core import Region, draw_glyphs
from flux_core.bundled import DEMO
from flux_core.cli import main
from flux_core.picture_files import write_picture
from flux_core.text.regions import parse_regions

DOCS = Path(__file__).parents[1] / "docs"
REAL_NAMES = {
    "flux1-dev": "diffusion_models/flux1-dev.safetensors",
    "ae": "vae/ae.safetensors",
    "t5": "text_encoders/t5xxl_fp8_e4m3fn_scaled.safetensors",
    "clip": "text_encoders/clip_l.safetensors",
}


def blocks(language):
    pages = [page.read_text("utf-8") for page in sorted(DOCS.glob("*.md"))]
    return [block for page in pages for block in re.findall(rf"^```{language}\n(.*?)^```", page, re.M | re.S)]


COMMANDS = [line for block in blocks("sh") for line in block.splitlines() if line.startswith("fluxscribe ")]


@pytest.fixture
def checkout(tmp_path, monkeypatch, models):
    monkeypatch.chdir(tmp_path)
    for name in ("demo", "miniature"):
        Path(name).symlink_to(DEMO)
    for name, real in REAL_NAMES.items():
        (link := Path("ComfyUI/models", real)).parent.mkdir(parents=True, exist_ok=True)
        link.symlink_to(models[name])
    write_picture("mask.png", box_mask(512, 512, 52, 48, 460, 136)[..., None].expand(-1, -1, -1, 3))
    for name, text in (("shoes/1.jpg", "¥199"), ("poster.png", "SALE")):
        write_picture(name, 1 - draw_glyphs(512, 512, [Region(text, [(140, 90), (360, 90), (360, 170), (140, 170)])]))
    book = openpyxl.Workbook()
    for line in blocks("csv")[0].splitlines():
        book.active.append(line.split(","))
    book.save("prices.xlsx")


@pytest.mark.slow
@pytest.mark.parametrize("command", COMMANDS)
def test_a_command_runs(command, checkout, capsys):
    words = shlex.split(command)[1:]
    assert main(words) == 0
    assert "wrong" not in capsys.readouterr().out
    assert "-o" not in words or Path(words[words.index("-o") + 1]).exists()


@pytest.mark.slow
@pytest.mark.parametrize("program", blocks("python"), ids=lambda program: program.splitlines()[-1][:40])
def test_a_program_runs(program, checkout, capsys):
    exec(program, {})
    printed = capsys.readouterr().out
    assert ("right" in printed) == ("print(" in program) and "wrong" not in printed


def test_the_regions_sample_is_read():
    assert [[region.text for region in parse_regions(block)] for block in blocks("json")] == [["OPEN", "¥199"]]
