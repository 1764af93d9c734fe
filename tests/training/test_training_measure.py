"""The measuring tables, on the bundled miniature, whose results are known."""

from dataclasses import replace

import pytest

from flux_core.bundled import DEMO
from flux_core.editing import RegionReport
from training.cases import read_cases
from training.checkpoints import load_trained, write_switched_off
from training.measure import painting_table, retry_row


def test_the_table_tells_a_working_adapter_from_an_idle_one(miniature, tmp_path):
    smallest = min(read_cases(), key=lambda case: case.mask.numel())
    case = replace(smallest, prompt="yellow text", ink="yellow")
    write_switched_off(DEMO, tmp_path / "idle.safetensors")
    idle = load_trained(DEMO, "cpu", adapter=tmp_path / "idle.safetensors")
    rows = [line.strip("|").split("|") for line in painting_table(miniature, idle, [case], [2])][2:]
    assert [row[1].strip() for row in rows] == ["2/2", "2/2", "2/2", "0/2"]
    assert [float(row[2].split(",")[0]) < 10 for row in rows] == [True, True, True, False]
    assert case.masked_psnr(case.source, case.source + 0.1 * case.mask[..., None]) == pytest.approx(20, abs=0.01)


def test_a_region_counts_as_right_from_the_attempt_that_mended_it():
    outcomes = [("right", 1), ("right", 1), ("right", 3), ("wrong", 3)]
    reports = [RegionReport("a", "a", status, 0, attempts) for status, attempts in outcomes]
    assert retry_row("page", reports) == "| page | 4 | 2 | 2 | 3 |"
