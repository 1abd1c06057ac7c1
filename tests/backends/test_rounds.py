"""Rounds and budgets, with real processes."""

import json
import re

from tests.support import (
    ONE_CORE,
    SCORES_FROM_WEIGHTS,
    SETTLING,
    cli,
    decided,
    misbehaving_gate,
    rows,
    started,
    wait_until,
    with_hook,
)


def test_killed_rounds_on_other_devices_end_with_the_same_tables(tiny, tmp_path):
    hook = with_hook(tmp_path, SCORES_FROM_WEIGHTS)

    def run(name, env):
        with started("run", tiny, *SETTLING, "--out", tmp_path / name, env=env) as process:
            assert process.wait() == 0, process.stderr.read()

    run("whole", hook | ONE_CORE)
    summary = {row["ratio"]: row for row in rows(tmp_path / "whole/summary.csv")}
    assert summary["8"]["verdict"] == "better"
    assert summary["4"]["verdict"] in ("gain ruled out", "gain unlikely")
    assert int(summary["4"]["seeds"]) < int(summary["8"]["seeds"])
    with started("run", tiny, *SETTLING, "--out", tmp_path / "killed", env=hook):
        wait_until(lambda: len([*tmp_path.glob("killed/runs/*/result.json")]) > 6)
    run("killed", hook)
    assert decided(tmp_path / "killed") == decided(tmp_path / "whole")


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
