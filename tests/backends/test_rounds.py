"""Rounds and budgets, with real processes."""

import json
import os
import random
import re
import signal
import time

import pytest

from tests.support import (
    ONE_CORE,
    SCORES_FROM_WEIGHTS,
    TINY,
    cli,
    decided,
    misbehaving_gate,
    rows,
    started,
    wait_until,
    with_hook,
    write_config,
)

KILLS = int(os.environ.get("CA_SWEEP_TEST_KILLS", 1))
CHANGES = {"A": {"attention": "ca", "ratio": 4}, "B": {"attention": "ca", "ratio": 8}}


@pytest.mark.long
def test_killed_rounds_on_other_devices_end_with_the_same_tables(tiny, tmp_path):
    hook, chance, out = with_hook(tmp_path, SCORES_FROM_WEIGHTS), random.Random(0), tmp_path / "killed"
    train = TINY["train"] | {"epochs": 1 + KILLS // 10, "close_mosaic": 0}
    settings = {"grid": {"seed": [0, 1]}, "changes": CHANGES, "rows": "single", "train": train, "settle": 2}
    config = write_config(tmp_path / "ticks.yaml", data=str(tiny.parent / "data"), device="cpu", **settings)

    def run(folder, env):
        with started("run", config, "--out", folder, env=env) as process:
            assert process.wait() == 0, process.stderr.read()

    def logged():
        return sum(file.stat().st_size for file in out.glob("runs/*/log.txt"))

    run(tmp_path / "whole", hook | ONE_CORE)
    _, loser, winner = rows(tmp_path / "whole/summary.csv")
    assert winner["verdict"] == "better"
    assert loser["verdict"] in ("gain ruled out", "gain unlikely")
    assert int(loser["seeds"]) < int(winner["seeds"])
    for _ in range(KILLS):
        with started("run", config, "--out", out, env=hook) as process:
            before = logged()
            wait_until(lambda: logged() > before or process.poll() is not None)  # noqa: B023
            wait_until(lambda: KILLS > 1 or len([*out.glob("runs/*/result.json")]) > 6)
            time.sleep(chance.uniform(0, 1.2))
            assert process.poll() is None, "it ended before all kills"
            os.killpg(process.pid, chance.choice([signal.SIGKILL, signal.SIGHUP]))
            process.wait()
    run(out, hook)
    assert decided(out) == decided(tmp_path / "whole")
    assert (out / "effects.csv").read_bytes() == (tmp_path / "whole/effects.csv").read_bytes()


def test_budget_pauses_and_a_larger_one_goes_on(tiny, tmp_path):
    options, flag = misbehaving_gate(tmp_path, "time.sleep(0.5)")
    out = tmp_path / "out"
    paused = cli("run", tiny, *options, "--budget", "3s", "--out", out).stderr
    assert re.search(r"Paused within the budget.*\n(.*\n)?To go on: ca-sweep run .* --budget \d+m", paused)
    spent = json.loads(cli("status", out, "--json").stdout)["spent_hours"]
    assert spent >= 2.85 / 3600
    assert "Paused" in cli("run", out).stderr
    assert json.loads(cli("status", out, "--json").stdout)["spent_hours"] == spent
    flag.unlink()
    assert "Paused" not in cli("run", out, "--budget", "1h").stderr
    assert {row["state"] for row in rows(out / "runs.csv")} == {"done"}
