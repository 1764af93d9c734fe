import csv
import dataclasses
import subprocess
import sys
import threading

import batch_kit
import pytest
from batch_kit import BOX, OPTIONS, StrokePainter, plain_picture, price_table, run, visible_files, write_csv
from PIL import Image

from flux_core import FluxError, Pipeline, Region, find_text
from flux_core.batch import contact_sheet, painter, plan_batch
from flux_core.picture_files import read_picture
from flux_core.pictures import to_bytes


def report_rows(result):
    with result.report.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def test_the_miniature_gives_what_a_single_edit_gives_and_a_second_batch_can_find_it(tmp_path):
    plain_picture(tmp_path / "a.png")
    pipeline = Pipeline.demo()
    run(write_csv(tmp_path / "1.csv", [["image", "box", "text", "seed"], ["a.png", BOX, "¥199", 5]]), pipeline)
    region = Region("¥199", [(16, 24), (176, 24), (176, 68), (16, 68)])
    single = pipeline.edit(read_picture(tmp_path / "a.png").pixels, [region], steps=1, seed=5).image
    assert (to_bytes(read_picture(tmp_path / "out/a.png").pixels[0]) == to_bytes(single[0])).all()
    table = write_csv(
        tmp_path / "2.csv", [["image", "find", "text", "output"], ["out/a.png", "¥199", "09.90", "b.png"]]
    )
    assert run(table, pipeline).outcomes[0].status == "right"
    assert [region.text.replace(" ", "") for region in find_text(read_picture(tmp_path / "out/b.png").pixels)] == [
        "09.90"
    ]


def test_200_rows_killed_midway_resume_to_the_same_files(tmp_path, monkeypatch):
    batch_kit.use_child_path(monkeypatch)
    table = price_table(tmp_path, 200)
    killed = subprocess.run([sys.executable, batch_kit.__file__, table, tmp_path / "out", "1100"], capture_output=True)
    assert killed.returncode not in (0, 1), killed.stderr
    left = len(visible_files(tmp_path / "out"))
    assert 90 < left <= 100
    with (tmp_path / "out/.fluxscribe/progress.jsonl").open("a") as journal:
        journal.write('{"output": "100.png", "rec')
    pipeline = StrokePainter()
    result = run(table, pipeline)
    assert len(pipeline.painted) - (200 - left) in (0, 1)  # the kill may fall between a file and its journal line
    run(table, folder="whole")
    assert visible_files(tmp_path / "out") == visible_files(tmp_path / "whole")
    assert Image.open(result.contact_sheet).height < (contact_sheet.MOST_TILES // 3 + 1) * 300
    assert (tmp_path / "out/contact-sheet.html").read_text("utf-8").count("<img") == 200


def test_only_what_changed_is_redone(tmp_path, monkeypatch):
    table = price_table(tmp_path, 5)

    def redone(options=OPTIONS):
        pipeline = StrokePainter()
        run(table, pipeline, options)
        return "".join(prompt[-3] for prompt in pipeline.painted)

    assert (redone(), redone()) == ("01234", "")
    header, *lines = table.read_text().replace("No 1001", "No 1007").splitlines()
    table.write_text("\n".join([header, *lines[1:], lines[0]]))
    assert redone() == "7"
    plain_picture(tmp_path / "in2.png", shade=150)
    (tmp_path / "out/003.png").unlink()
    assert redone() == "23"
    assert redone(dataclasses.replace(OPTIONS, steps=2)) == "72340"
    monkeypatch.setattr(StrokePainter, "fingerprint", "other weights")
    assert redone(dataclasses.replace(OPTIONS, steps=2)) == "72340"
    assert not list(tmp_path.rglob("*.bak"))


def test_a_file_that_the_batch_did_not_write_is_kept(tmp_path):
    table = price_table(tmp_path, 1)
    run(table)
    first = visible_files(tmp_path / "out")
    (tmp_path / "out/000.png").write_bytes(b"retouched")
    assert ".bak" in run(table).summary
    (kept,) = (tmp_path / "out").glob("000.png.*.bak")
    assert visible_files(tmp_path / "out") == first | {kept.name: b"retouched"}


def test_failed_pictures_do_not_stop_the_rest_and_come_first(tmp_path):
    table = price_table(tmp_path, 4)
    run(table)
    (tmp_path / "in2.png").write_bytes((tmp_path / "in2.png").read_bytes()[:-60])
    table.write_text(table.read_text().replace("No 1001", "서울").replace("No 1003", "NaN"), "utf-8")

    def fail(edit):
        if "NaN" in edit.pending[0].prompt:
            raise FluxError("The sampler gave NaN.")

    result = run(table, StrokePainter(fail))
    order = [(row["output"], row["status"]) for row in report_rows(result)]
    assert order == [("002.png", "failed"), ("003.png", "failed"), ("001.png", "not verified"), ("000.png", "right")]
    assert result.failed == 2
    assert report_rows(result)[2]["attempts"] == "1"
    assert "003.png (row 5) failed: The sampler gave NaN." in result.summary
    assert sorted(path.name for path in (tmp_path / "out").glob("0*.png")) == ["000.png", "001.png"]
    sheet = Image.open(result.contact_sheet)
    assert sheet.getpixel((20, 18)) == contact_sheet.Tile("failed", "", (), None).colour


def test_a_misspelt_picture_is_retried_with_the_next_seed(tmp_path):
    class Slipping(StrokePainter):
        def strokes(self, crop, seed):
            slips = ("1001" in crop.prompt and seed == 1) or "1002" in crop.prompt
            return super().strokes(dataclasses.replace(crop, glyph=crop.glyph * (not slips)), seed)

    rows = report_rows(run(price_table(tmp_path, 3), Slipping()))
    found = [(row["output"], row["status"], row["seed"], row["attempts"]) for row in rows]
    assert found[1:] == [("000.png", "right", "0", "1"), ("001.png", "right", "2", "2")]
    assert (found[0][1], found[0][3]) == ("wrong", "3")


def test_users_text_stays_text(tmp_path):
    plain_picture(tmp_path / "a.png")
    rows = [["image", "box", "text", "output"], ["a.png", BOX, "=1+1", "=a #&'1.png"], ["a.png", BOX, "<b>9", "b.png"]]
    result = run(write_csv(tmp_path / "table.csv", rows))
    assert {(row["asked"], row["output"]) for row in report_rows(result)} == {
        ("'=1+1", "'=a #&'1.png"),
        ("<b>9", "b.png"),
    }
    page = (tmp_path / "out/contact-sheet.html").read_text("utf-8")
    assert "<b>9" not in page
    assert "&lt;b&gt;9" in page
    assert 'href="%3Da%20%23%26%271.png"' in page


@pytest.mark.parametrize("stop", [Exception("Cancel"), FluxError("Cancel"), KeyboardInterrupt()])
def test_an_exception_from_progress_stops_the_batch_and_keeps_what_was_painted(tmp_path, stop):
    table, pipeline = price_table(tmp_path, 5), StrokePainter()

    def progress(done, total):
        assert done <= len(pipeline.painted) <= total == 5
        if len(pipeline.painted) == 2:
            raise stop

    with pytest.raises(type(stop)) as raised:
        run(table, pipeline, progress=progress)
    assert raised.value is stop
    assert sorted(visible_files(tmp_path / "out")) == ["000.png", "001.png"]
    assert "kept: 2" in run(table).summary


def test_faults_that_are_not_a_pictures_own_stop_the_batch(tmp_path, monkeypatch):
    table, pipeline = price_table(tmp_path, 3), StrokePainter()
    with pytest.raises(ZeroDivisionError):
        run(table, StrokePainter(lambda edit: 1 / 0))
    pipeline.backend.adapter = None
    with pytest.raises(FluxError, match="adapter"):
        run(table, pipeline)

    def full_disk(*_, **__):
        raise OSError(28, "No space left on device")

    pipeline = StrokePainter()
    table = price_table(tmp_path, 20)
    monkeypatch.setattr(Image.Image, "save", full_disk)
    with pytest.raises(FluxError, match="No space left"):
        run(table, pipeline)
    assert len(pipeline.painted) < 10


def test_prompts_are_encoded_in_groups_while_other_threads_read_and_write(tmp_path, monkeypatch):
    read_ahead, written = threading.Event(), threading.Event()
    monkeypatch.setattr(painter, "GROUP_PIXELS", 3 * 192 * 96)

    def reading(path):
        if path.name == "in4.png":
            read_ahead.set()
        return read_picture(path)

    def before_painting(edit):
        assert threading.current_thread() is threading.main_thread()
        assert edit.pending[0].prompt in pipeline.groups[-1]
        assert read_ahead.wait(60)
        assert not pipeline.painted or written.wait(60)

    write_picture = painter.write_picture
    monkeypatch.setattr(painter, "read_picture", reading)
    monkeypatch.setattr(painter, "write_picture", lambda *a, **k: (write_picture(*a, **k), written.set()))
    pipeline = StrokePainter(before_painting)
    assert not run(price_table(tmp_path, 5), pipeline).failed
    assert [len(group) for group in pipeline.groups] == [3, 2]


def test_a_second_batch_on_the_same_folder_is_refused(tmp_path):
    table = price_table(tmp_path, 1)
    with pytest.raises(FluxError, match="Another batch"):
        run(table, progress=lambda done, total: run(table))


def test_a_progress_file_of_another_format_is_refused(tmp_path):
    table = price_table(tmp_path, 1)
    run(table)
    (tmp_path / "out/.fluxscribe/progress.jsonl").write_text('{"format": 2}\n')
    with pytest.raises(FluxError, match="format 2"):
        plan_batch(table, tmp_path / "out", OPTIONS)


def test_a_name_that_cannot_be_drawn_does_not_cost_the_contact_sheet():
    tile = contact_sheet.Tile("failed", "\u202e" + "\u0e49" * 30 + ".png", ("failed: not found",), None)
    sheet = contact_sheet.contact_sheet([tile])
    assert (sheet.amax(-1) < 0.3).any()  # the note is written
