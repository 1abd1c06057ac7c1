"""A folder of which one file is emptied, cut short or removed, as by a copy that broke off."""

import os
import random
import shutil
from contextlib import contextmanager

import pytest
from typer.testing import CliRunner

from sweep.cli.main import app
from sweep.store.run_folder import RECORDS, SPARE
from tests.backends.test_resume import agrees_with, stopped  # noqa: F401
from tests.report.made_up import made_up_sweep
from tests.support import cli, decided, outcome, rows, run_folder, statuses

BASELINE, CA = "yolo11n-baseline-s0", "yolo11n-ca-r8-s0"
WAYS = ("emptied", "cut", "removed")
EVERY = bool(os.environ.get("CA_SWEEP_TEST_ALL"))


@contextmanager
def damaged_copy(original, out, name, way, chance):
    shutil.copytree(original, out)
    file = out / name
    file.unlink() if way == "removed" else os.truncate(
        file, chance.randrange(file.stat().st_size) if way == "cut" else 0
    )
    yield
    shutil.rmtree(out)


def cases(folder, chance):
    """Each kind of file once, in a way that is drawn."""
    files = sorted(file.relative_to(folder) for file in folder.rglob("*") if file.is_file() and file.stat().st_size)
    kinds = {file.suffix if file.parts[0] in ("figures", "samples") else file.name: file for file in files}
    return [(file, way) for file in kinds.values() for way in (WAYS if EVERY else [chance.choice(WAYS)])]


def test_finished_sweep_gives_the_same_tables_and_trains_nothing(unbroken, tmp_path):
    chance, out = random.Random(0), tmp_path / "out"
    for name, way in cases(unbroken, chance):
        with damaged_copy(unbroken, out, name, way, chance):
            assert {run["state"] for run in statuses(out).values()} == {"done"}, (name, way)
            assert "0 to train" in cli("plan", out).stdout
            cli("report", out)
            assert decided(out) == decided(unbroken), (name, way)
            exported = CliRunner().invoke(app, ["export", str(out), CA, "--to", str(out / "a.pt")])
            assert str(name) in exported.stderr if name.name == "best.pt" else exported.exit_code == 0
            cli("run", out)
            assert outcome(out) == outcome(unbroken), (name, way)
            assert name.name not in RECORDS or (out / name).read_bytes() == (unbroken / name).read_bytes()


def test_half_done_sweep_ends_as_an_unbroken_one(stopped, unbroken, tmp_path):  # noqa: F811
    chance, out = random.Random(0), tmp_path / "out"
    for name, way in cases(stopped / "out", chance):
        with damaged_copy(stopped / "out", out, name, way, chance):
            assert {run["state"] for run in statuses(out).values()} == {"interrupted"}, (name, way)
            cli("report", out)
            if EVERY or name.name == "profiles.jsonl":
                cli("run", out)
                assert agrees_with(out, unbroken), (name, way)


@pytest.mark.parametrize("name", RECORDS)
def test_damage_without_a_spare_is_named_and_stays_that_runs_own(unbroken, tmp_path, name):
    out = shutil.copytree(unbroken, tmp_path / "out")
    (run_folder(out, CA) / SPARE).unlink()
    os.truncate(run_folder(out, CA) / name, 100)
    cli("report", out)
    assert rows(out / "runs.csv")[0] == rows(unbroken / "runs.csv")[0]
    assert statuses(out)[CA]["state"] == ("failed" if name == "result.json" else "done")
    assert name in (out / "report.md").read_text() or name in ("spec.json", "gates.json")


def test_released_sweep_that_loses_its_manifest_keeps_every_run(tiny, tmp_path):
    data = str(tiny.parent / "data")
    out = made_up_sweep(tmp_path, {}, data=data, train__gate_init="random").path
    (out / ".sweep.json.spare").unlink()
    os.truncate(out / "sweep.json", 500)
    assert f"{out / 'sweep.json'} is damaged" in cli("report", out, status=2).stderr
    (out / "sweep.json").unlink()
    assert "15 runs, 0 to train" in cli("plan", "--data", data, "--epochs", 5, "--out", out).stdout
