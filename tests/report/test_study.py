"""The study in results/bccd. Release 0.1.0 wrote its records, so these tests also hold format 1 open."""

import re
import shutil

import pandas as pd
import pytest

from sweep.config.reader import load_config
from sweep.store.sweep_folder import SweepStore
from tests.support import ROOT, cli, plan_of, real_data, runs_of, statuses

STUDY = ROOT / "results" / "bccd"


def rebuild(stored, out):
    """Report on a folder that begins with the records alone. Returns what is printed."""
    shutil.copy(stored / "sweep.json", out)
    shutil.copytree(stored / "runs", out / "runs")
    return cli("report", out).stdout


@pytest.fixture(scope="module")
def printed(tmp_path_factory):
    return rebuild(STUDY, tmp_path_factory.mktemp("study"))


@pytest.mark.parametrize("stored", [STUDY, STUDY / "identity"], ids=lambda path: path.name)
def test_tables_follow_from_the_records(stored, tmp_path):
    rebuild(stored, tmp_path)
    for name in ("report.md", "tables.tex"):
        assert (tmp_path / name).read_text(encoding="utf-8") == (stored / name).read_text(encoding="utf-8")
    for name in ("runs.csv", "summary.csv", "classes.csv"):  # a fit's last digits differ between machines
        pd.testing.assert_frame_equal(pd.read_csv(tmp_path / name), pd.read_csv(stored / name), rtol=1e-9, atol=1e-12)


def test_readme_shows_the_reported_figures(printed):
    shown = {cells[0]: cells for line in printed.splitlines() if (cells := re.split(r"  +", line))}
    table = re.findall(r"^\| (yolo11.*) \|$", (ROOT / "README.md").read_text(encoding="utf-8"), re.MULTILINE)
    assert len(table) == 10
    for cells in (row.split(" | ") for row in table):
        assert cells == shown[cells[0]]


def test_bundled_config_names_the_stored_runs():
    manifest = SweepStore(STUDY).manifest()
    config, _ = load_config(ROOT / "configs/bccd.yaml", {"data": "anywhere"})
    assert tuple(runs_of(config, manifest.dataset.fingerprint)) == manifest.runs
    assert [(run["state"], run["epochs_done"]) for run in statuses(STUDY).values()] == [("done", 30)] * 30


def test_stored_study_is_finished_for_the_real_data():
    assert plan_of(STUDY, data=str(real_data("bccd"))).left() == []


def test_interval_that_excludes_zero_is_not_called_noise(printed):
    assert "(95% interval -5.76 to -0.53), which is not established once the sweep's 10 comparisons" in printed
    assert "(95% interval -5.49 to +0.37), which is within the noise" in printed
