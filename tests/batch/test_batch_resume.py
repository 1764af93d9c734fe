import dataclasses
import os
import shutil
from pathlib import Path

import pytest
from batch_kit import BOX, OPTIONS, StrokePainter, plain_picture, price_table, run, visible_files, write_csv

from flux_core import FluxError
from flux_core.batch import store


def retype(table, old, new):
    table.write_text(table.read_text().replace(old, new))


def lock(monkeypatch, name):
    """As Windows treats a file that Excel or a viewer has open: it can be read, but not moved or replaced."""
    replace = Path.replace

    def refusing(source, target):
        if name in (source.name, target.name) and "staging" not in target.parts:
            raise PermissionError(13, "Access is denied")
        return replace(source, target)

    monkeypatch.setattr(Path, "replace", refusing)


def hashed_by_run(monkeypatch, table):
    """The names of the pictures that a run reads in full only to compare them."""
    hashed, digest = [], store.file_digest
    with monkeypatch.context() as patch:
        patch.setattr(store, "file_digest", lambda path: hashed.append(path.name) or digest(path))
        pipeline = StrokePainter()
        run(table, pipeline)
    assert not pipeline.painted
    return sorted(name for name in hashed if not name.startswith(("report", "contact")))


def test_progress_stored_by_the_first_release_resumes_whole(tmp_path, monkeypatch):
    """`stored` has a row for each kind of place. Never write it anew: users' folders look like it."""
    folder = shutil.copytree(Path(__file__).with_name("stored"), tmp_path / "stored")
    before, pipeline = visible_files(folder / "out"), StrokePainter()
    monkeypatch.setattr(StrokePainter, "fingerprint", "stored weights")
    assert "kept: 4" in run(folder / "table.csv", pipeline).summary
    assert not pipeline.painted
    assert before.items() <= visible_files(folder / "out").items()


def test_untouched_files_are_not_read_again_and_moved_ones_only_once(tmp_path, monkeypatch):
    table = price_table(tmp_path / "here", 2)
    run(table)
    assert hashed_by_run(monkeypatch, table) == []
    moved = shutil.copytree(table.parent, tmp_path / "there") / table.name
    assert hashed_by_run(monkeypatch, moved) == ["000.png", "001.png", "in0.png", "in1.png"]
    assert hashed_by_run(monkeypatch, moved) == []


@pytest.mark.skipif(os.name == "nt", reason="Windows does not tell when a file's status changed")
@pytest.mark.parametrize("name", ["a.bmp", "out/a.bmp"])
def test_a_change_that_keeps_size_and_date_is_noticed(tmp_path, name):
    plain_picture(tmp_path / "a.bmp")
    table = write_csv(tmp_path / "table.csv", [["image", "box", "text"], ["a.bmp", BOX, "OPEN"]])
    run(table)
    before, pipeline = (tmp_path / name).stat(), StrokePainter()
    plain_picture(tmp_path / name, shade=150)
    os.utime(tmp_path / name, ns=(before.st_atime_ns, before.st_mtime_ns))
    run(table, pipeline)
    assert pipeline.painted


def test_a_row_that_names_another_picture_of_the_same_size_and_date_is_redone(tmp_path):
    for name, shade in (("a.bmp", 220), ("b.bmp", 150)):
        plain_picture(tmp_path / name, shade)
        os.utime(tmp_path / name, (1e9, 1e9))
    table = write_csv(tmp_path / "table.csv", [["image", "box", "text", "output"], ["a.bmp", BOX, "OPEN", "1.png"]])
    run(table)
    retype(table, "a.bmp", "b.bmp")
    assert "kept" not in run(table).summary


def test_progress_that_cannot_be_read_for_now_is_not_thrown_away(tmp_path, monkeypatch):
    table, read_bytes = price_table(tmp_path, 1), Path.read_bytes
    run(table)

    def refusing(path):
        if path.name == "progress.jsonl":
            raise PermissionError(13, "Access is denied")
        return read_bytes(path)

    with monkeypatch.context() as patch, pytest.raises(FluxError, match=r"progress\.jsonl \(Access is denied"):
        patch.setattr(Path, "read_bytes", refusing)
        run(table)
    assert "kept: 1" in run(table).summary


def test_an_open_report_holds_up_nothing_else(tmp_path, monkeypatch):
    table = price_table(tmp_path, 1)
    run(table)
    lock(monkeypatch, "report.csv")
    assert "kept: 1" in run(table).summary
    retype(table, "No 1000", "No 1007")
    with pytest.raises(FluxError, match=r"(?s)1 right.*Cannot write .*report\.csv"):
        run(table)
    assert "No 1007" in (tmp_path / "out/contact-sheet.html").read_text("utf-8")


def test_an_open_picture_fails_alone_and_keeps_its_preview(tmp_path, monkeypatch):
    table = price_table(tmp_path, 2)
    sheet = run(table).contact_sheet.read_bytes()
    lock(monkeypatch, "000.png")
    retype(table, "No 1000", "No 1007")
    assert [outcome.status for outcome in run(table).outcomes] == ["failed", "right"]
    retype(table, "No 1007", "No 1000")
    assert run(table).contact_sheet.read_bytes() == sheet


def test_the_open_old_result_of_a_failing_row_does_not_stop_the_rest(tmp_path, monkeypatch):
    table = price_table(tmp_path, 2)
    run(table)
    lock(monkeypatch, "000.png")
    (tmp_path / "in0.png").write_bytes((tmp_path / "in0.png").read_bytes()[:-60])
    failed, other = run(table, options=dataclasses.replace(OPTIONS, steps=2)).outcomes
    assert "in0.png" in failed.error
    assert "old result" in failed.error
    assert other.status == "right"
