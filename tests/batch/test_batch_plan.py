import random
from dataclasses import replace
from pathlib import Path

import pytest
from batch_kit import BOX, OPTIONS, plain_picture, price_table, write_csv
from PIL import Image, ImageDraw

from flux_core import FluxError
from flux_core.batch import plan_batch, rows
from flux_core.text import ocr_models
from flux_core.text.fonts import faces_for

COLUMNS = ["image", "text", "box", "polygon", "mask", "find", "output", "caption", "seed"]


@pytest.fixture
def plan(tmp_path):
    """Plans rows given as their differences from one good row."""
    inputs = tmp_path / "input"
    for name in ("input/a.png", "input/b.png", "input/sub/a.png", "outside.png"):
        plain_picture(tmp_path / name)
    mask = Image.new("L", (192, 96))
    for top in (8, 52):
        ImageDraw.Draw(mask).rectangle((10, top, 180, top + 32), 255)
    mask.save(inputs / "mask.png")
    mask.resize((96, 48)).save(inputs / "small-mask.png")

    def plan(*changes, folder=tmp_path / "out", name="table.csv", **settings):
        filled = [{"image": "a.png", "text": "OPEN", "box": BOX} | change for change in changes]
        table = write_csv(inputs / name, [COLUMNS, *([row.get(column, "") for column in COLUMNS] for row in filled)])
        return plan_batch(table, folder, OPTIONS, **settings)

    return plan


def test_rows_with_one_output_are_one_picture(plan, tmp_path):
    first, second, third = plan(
        {"seed": "7"},
        {"image": "sub\\a.png", "box": "", "mask": "mask.png", "text": "one\ntwo"},
        {"box": "", "find": "old", "text": "new", "caption": "a sign"},
        {"box": "", "polygon": "[[16, 24], [176, 24], [176, 68], [16, 68]]", "output": "zh/1.jpg"},
        {},
    ).jobs
    assert [job.output for job in (first, second, third)] == ["a.png", "sub/a.png", "zh/1.jpg"]
    assert (first.rows, first.pairs, first.options.seed, first.options.caption) == (
        (2, 4, 6),
        (("old", "new"),),
        7,
        "a sign",
    )
    assert [region.text for region in second.regions] == ["one", "two"]
    assert third.regions == first.regions
    assert not (tmp_path / "out").exists()


FAULTS = [
    ({"image": ""}, "image cell is empty"),
    ({"image": "absent.png"}, "no picture"),
    ({"image": "table.csv"}, "Cannot read"),
    ({"box": ""}, "no place"),
    ({"find": "x"}, "box and find"),
    ({"box": "1 2 3"}, "width and height"),
    ({"box": "500 500 100 40"}, "no room"),
    ({"box": "", "polygon": "1 2 3 4 5"}, "three or more corners"),
    ({"box": "", "mask": "mask.png"}, "2 painted areas for 1 text"),
    ({"box": "", "mask": "small-mask.png"}, "96x48"),
    ({"text": "\U00013000"}, "No font has"),
    ({"box": "", "find": "x", "text": "\U00013001"}, "No font has"),
    ({"seed": "-1"}, "whole number"),
    ({"seed": "1.000"}, "whole number"),
    ({"output": "../up.png"}, "leaves the output folder"),
    ({"output": "/up.png"}, "leaves the output folder"),
    ({"output": "C:\\up.png"}, "leaves the output folder"),
    ({"output": "nul.png"}, "every system"),
    ({"output": "a.txt"}, "suffix"),
    ({"output": "Contact-Sheet.png"}, "the batch itself writes"),
]


def test_all_faults_are_listed_by_row_in_one_error(plan):
    with pytest.raises(FluxError) as refusal:
        plan(*(change for change, _ in FAULTS))
    lines = str(refusal.value).splitlines()[1:]
    assert len(lines) == len(FAULTS)
    for number, (line, (_, cause)) in enumerate(zip(lines, FAULTS, strict=True), 2):
        assert line.startswith(f"Row {number}: ")
        assert cause in line


@pytest.mark.parametrize(
    ("first", "second", "cause"),
    [
        ({}, {"image": "b.png", "output": "a.png"}, "another image"),
        ({}, {"output": "A.png"}, "another spelling"),
        ({}, {"text": "营业"}, "same place"),
        ({"seed": "1"}, {"seed": "2"}, "another seed"),
        ({"caption": "red"}, {"caption": "blue"}, "another caption"),
        ({"box": "", "find": "x"}, {"box": "", "find": "X", "text": "y"}, "same find"),
        ({}, {"output": "a.png/b.png"}, "needs a folder"),
    ],
)
def test_rows_that_contradict_each_other_are_faults(plan, first, second, cause):
    with pytest.raises(FluxError, match=f"Row 3: .*{cause}"):
        plan(first, second)


def test_no_output_replaces_an_input(plan, tmp_path):
    beside = tmp_path / "input"
    for changes in ([{}], [{"output": "b.png"}, {"image": "b.png", "output": "c.png"}]):
        with pytest.raises(FluxError, match=r"Row 2: .*would replace an input"):
            plan(*changes, folder=beside)
    with pytest.raises(FluxError, match=r"report\.csv would replace an input"):
        plan({"output": "c.png"}, folder=beside, name="report.csv")


def link(path, target):
    try:
        path.symlink_to(target, target.is_dir())
    except OSError:
        pytest.skip("this account cannot make links")


def test_no_output_leaves_through_a_link(plan, tmp_path):
    (tmp_path / "out").mkdir()
    link(tmp_path / "out" / "away", tmp_path / "input")
    with pytest.raises(FluxError, match="through a link"):
        plan({"output": "away/new.png"})


def test_with_an_input_root_nothing_outside_it_is_read(plan, tmp_path):
    root = tmp_path / "input"
    link(root / "link.png", tmp_path / "outside.png")
    assert plan({"image": "sub/../a.png"}, input_root=root).jobs
    for cell in ("../outside.png", str(tmp_path / "outside.png"), "link.png"):
        assert plan({"image": cell}).jobs
        for change in ({"image": cell}, {"box": "", "mask": cell}):
            with pytest.raises(FluxError, match="outside the input folder"):
                plan(change, input_root=root)
    with pytest.raises(FluxError, match=r"'table\.csv' lies outside"):
        plan({}, input_root=root / "sub")


def test_find_rows_need_the_ocr(plan, monkeypatch):
    monkeypatch.setattr(ocr_models, "DETECTOR", "absent.onnx")
    with pytest.raises(FluxError, match=r"Rows 3, 4: .*pip install"):
        plan({}, {"box": "", "find": "x"}, {"box": "", "find": "y"})


def test_a_long_table_opens_each_picture_once(tmp_path, monkeypatch):
    opened, picture_size = [], rows.picture_size
    monkeypatch.setattr(rows, "picture_size", lambda path: opened.append(path) or picture_size(path))
    assert len(plan_batch(price_table(tmp_path, 1000), tmp_path / "out", OPTIONS).jobs) == 1000
    assert len(opened) == 5


def test_a_shared_mask_is_traced_once_for_all_texts(plan, monkeypatch):
    opened, read_mask = [], rows.read_mask
    monkeypatch.setattr(rows, "read_mask", lambda path: opened.append(path) or read_mask(path))
    texts = ["a\nb", "c\\nd\n[erase]", ""]
    jobs = plan(*({"box": "", "mask": "mask.png", "text": t, "output": f"{i}.png"} for i, t in enumerate(texts))).jobs
    assert [[region.text for region in job.regions] for job in jobs] == [["a", "b"], ["c\nd", ""], ["", ""]]
    assert len(opened) == 2  # once for two texts, once for none
    with pytest.raises(FluxError, match="Rows 2, 3: The mask has 2 painted areas"):
        plan(*({"box": "", "mask": "mask.png", "text": text} for text in "ab"))
    assert len(opened) == 3


def test_a_font_is_named_so_that_workers_in_another_folder_find_it(tmp_path, monkeypatch):
    font = Path(faces_for(None)[0].path).resolve()
    monkeypatch.chdir(font.parent)
    (job,) = plan_batch(price_table(tmp_path, 1), tmp_path / "out", replace(OPTIONS, font=font.name)).jobs
    assert job.options.font == font


def test_fuzzed_cells_are_planned_or_refused(plan):
    rng, refused = random.Random(0), 0
    pieces = [
        "a.png",
        "mask.png",
        "/",
        "\\",
        "..",
        ".",
        " ",
        "0",
        "9",
        "-",
        "1e9",
        "nan",
        "٣",
        "²",
        "\n",
        "\t",
        "价",
        "x" * 300,
        BOX,
        '"',
        "\u200b",
    ]
    for _ in range(500):
        change = {column: "".join(rng.choices(pieces, k=rng.randrange(4))) for column in rng.sample(COLUMNS, 2)}
        try:
            assert plan({"box": rng.choice([BOX, ""])} | change).jobs
        except FluxError:
            refused += 1
    assert 0 < refused < 500
