"""The study in results/bccd. Release 0.3.0 wrote its records, so these tests also hold format 2 open."""

import re
import shutil

import pandas as pd
import pytest

import sweep
from sweep.config.reader import load_config
from sweep.store.sweep_folder import SweepStore
from tests.support import ROOT, cli, plan_of, real_data

STUDY = ROOT / "results" / "bccd"


def test_tables_follow_from_the_records(tmp_path):
    shutil.copy(STUDY / "sweep.json", tmp_path)
    shutil.copytree(STUDY / "runs", tmp_path / "runs")
    cli("report", tmp_path)
    for name in ("report.md", "tables.tex"):
        assert (tmp_path / name).read_text(encoding="utf-8") == (STUDY / name).read_text(encoding="utf-8")
    for name in ("runs.csv", "summary.csv", "classes.csv", "table.csv"):  # a fit's last digits differ between machines
        pd.testing.assert_frame_equal(pd.read_csv(tmp_path / name), pd.read_csv(STUDY / name), rtol=1e-9, atol=1e-12)


def test_readme_shows_the_reported_figures():
    printed = [re.split(r"  +", line) for line in repr(sweep.load(STUDY)).splitlines() if line.startswith("yolo11n-")]
    table = re.findall(r"^\| (yolo11.*) \|$", (ROOT / "README.md").read_text(encoding="utf-8"), re.MULTILINE)
    assert len(table) == 5
    assert [row.split(" | ") for row in table] == printed


def test_bundled_config_is_the_stored_one():
    config = load_config(ROOT / "configs/bccd.yaml", {"data": "anywhere"})[0].as_written()
    stored = SweepStore(STUDY).manifest().config
    assert config["train"].pop("edition") == 1, "as in every folder that names none"
    assert {key: config[key] for key in stored} | {"data": ""} == stored | {"data": ""}


@pytest.mark.parametrize("config", [STUDY, "bccd"], ids=["its folder", "its config"])
def test_study_is_finished_for_the_real_data(config):
    plan = plan_of(config, data=str(real_data("bccd")), out=STUDY)
    assert (plan.left(), plan.manifest.runs) == ([], SweepStore(STUDY).manifest().runs)
