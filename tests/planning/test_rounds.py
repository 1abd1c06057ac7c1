"""Rounds and looks, over folders whose scores are made up."""

import json
import pickle
import re
import zlib
from unittest.mock import Mock

import numpy as np
import pytest

import sweep
from sweep.api.pipeline import begin
from sweep.backends import slurm_task
from sweep.base.errors import InputError
from sweep.report.best import choose_best
from sweep.report.collect import collect
from sweep.report.compare import compare
from sweep.report.compose import in_brief
from sweep.report.paper import main_table
from tests.report.made_up import finish
from tests.support import cli, plan_of, write, write_yolo

R4, R8, R16, R32 = (f"yolo11n-ca-r{ratio}" for ratio in (4, 8, 16, 32))


@pytest.fixture
def folder(tmp_path):
    write_yolo(tmp_path / "data", names="abc", train=3, val=3)
    return tmp_path


def go(folder, gains, *, ahead=0, rounds=1000, failing=(), missing=(), **flags):
    """What `run` does, with scores that follow from a run's label."""
    plan = plan_of(None, data=str(folder / "data"), out=folder / "out", train__epochs=5, **flags)
    begin(plan, plan.left())
    for _ in range(rounds):
        due = [found for found in plan.folders if not found.has_ended and found.run.label not in missing]
        if not due:
            break
        for found in [*due, *plan.store.folders(plan.ahead(ahead))]:
            if found.run.label in failing:
                found.write_failure("it broke")
            else:
                finish([found], gains, np.random.default_rng(zlib.crc32(found.run.label.encode())), noise=0.01)
        plan = plan.advanced()
        plan.store.write_manifest(plan.manifest)
    return compare(collect(plan.store))


def summary(comparison):
    return {row.variant.run.variant_label: (row.verdict(), len(row.seeds)) for row in comparison.rows[1:]}


def tables(comparison):
    results = sweep.load(comparison.sweep.store.path)
    return results.runs.to_csv(), results.summary.to_csv()


def test_hopeless_variant_is_dropped_at_once_and_a_gain_is_established(folder):
    comparison = go(folder, {R4: -0.3, R8: 0.012}, settle=1)
    found = summary(comparison)
    assert found[R4] == ("gain ruled out", 3)
    assert found[R8][0] == "better"
    assert {found[R16][0], found[R32][0]} <= {"gain unlikely", "not settled"}
    assert len(comparison.rows[0].seeds) == found[R8][1] > 3
    text = in_brief(comparison)
    assert re.search(rf"It took {len(comparison.sweep.results)} runs .* a fixed design would take \d+ runs", text)
    assert "flatters a winner" in text
    assert "--settle" not in text
    assert "may not be the difference of the means" in main_table(comparison).note
    assert choose_best(comparison, None)[0].run.variant_label == R8


def test_round_that_cannot_be_submitted_leaves_queued_runs_alone(folder, monkeypatch):
    plan = plan_of(go(folder, {R8: 0.012}, settle=1, rounds=1).sweep.store.path)
    write(plan.store.slurm_plan_file, pickle.dumps(plan))
    ahead, *others = plan.store.folders(plan.left())
    monkeypatch.setattr(slurm_task, "queued", lambda store: {ahead.run.run_id: "a job"})
    monkeypatch.setattr(slurm_task, "submit", Mock(side_effect=InputError("sbatch refused")))
    slurm_task._next_round(plan.store)
    assert ahead.failure() is None
    assert {found.failure() for found in others} == {"a job could not submit the next round: sbatch refused"}


def test_tables_are_the_same_whatever_was_trained_ahead_or_is_typed_again(folder, tmp_path_factory):
    gains, other = {R8: 0.012}, tmp_path_factory.mktemp("other")
    write_yolo(other / "data", names="abc", train=3, val=3)
    plain, eager = go(folder, gains, settle=1), go(other, gains, settle=1, ahead=9)
    assert len([*other.glob("out/runs/*")]) > len([*folder.glob("out/runs/*")])
    expected = tables(plain)
    assert tables(eager) == expected
    assert tables(go(other, gains, settle=1)) == expected
    assert tables(go(other, gains)) == expected
    cli("report", other / "out", "--to", other / "shared")
    assert sweep.load(other / "shared").summary.to_csv() == expected[1]


def test_sweep_without_a_gain_ends_and_a_smaller_gain_takes_it_up_again(folder):
    first = go(folder, {}, settle=2)
    assert {verdict for verdict, _ in summary(first).values()} <= {"gain ruled out", "gain unlikely"}
    assert "settled. No gain is established" in in_brief(first)
    second = go(folder, {}, settle=0.7)
    assert len(second.sweep.results) > len(first.sweep.results)
    assert second.rounds["yolo11n"].settling.tuned_to == 2


def test_open_round_shows_in_status_plan_and_report(folder):
    comparison = go(folder, {R4: -0.3, R8: 0.008}, settle=0.5, rounds=2)
    assert summary(comparison)[R8] == ("not settled", 4)
    assert "not settled yet: round 3 (5 seeds)" in in_brief(comparison)
    status = cli("status", folder / "out").stdout
    assert "yolo11n: in round 3 (5 seeds), seeking 0.5 points" in status
    assert re.search(rf"{R4} +3 .* gain ruled out\n{R8} +4 .* open", status)
    runs = json.loads(cli("plan", folder / "out", "--json").stdout)["settle"]["yolo11n"]
    assert runs["fewest"] == len(comparison.sweep.folders) < runs["if_none_gains"] < runs["fixed"]
    assert runs["noise_is_measured"]
    assert "--settle 0.5" in in_brief(go(folder, {}))


def test_plan_of_a_new_sweep_says_that_it_assumes_the_noise(folder):
    shown = cli("plan", "--data", folder / "data", "--out", folder / "out", "--settle", 1.5).stdout
    assert re.search(r"settling 1.5 points takes from 15 to about \d+ runs.* which is assumed", shown)
    assert not (folder / "out").exists()


def test_failed_run_takes_its_variant_out_aloud_and_a_retry_catches_up(folder, tmp_path_factory):
    gains, other = {R8: 0.012}, tmp_path_factory.mktemp("other")
    broken = go(folder, gains, settle=1, failing=[f"{R8}-s3"])
    assert summary(broken)[R8][0] == "failed"
    assert "Left out of later rounds, after a failed run: ca-r8" in in_brief(broken)
    assert f"{R8}-s3: failed: it broke" in in_brief(broken)
    assert not [*folder.glob(f"out/runs/{R8}-s4-*")]
    write_yolo(other / "data", names="abc", train=3, val=3)
    assert tables(go(folder, gains, settle=1)) == tables(go(other, gains, settle=1))


def test_failed_baseline_halts_its_rounds_and_no_others(folder):
    comparison = go(folder, {}, settle=1, grid__size="n,s", failing=["yolo11n-baseline-s1"])
    assert "yolo11n: not settled, since the baseline has failed" in in_brief(comparison)
    assert "yolo11s: settled" in in_brief(comparison)


def test_rounds_end_where_nothing_is_learned(folder):
    comparison = go(folder, dict.fromkeys(["yolo11n-baseline", R4, R8, R16, R32], -1), settle=1)
    assert set(summary(comparison).values()) == {(None, 3)}
    assert "nothing was learned" in in_brief(comparison)


def test_undecided_sweep_names_the_command_and_settles_on_what_is_left_of_the_level(folder):
    assert "--settle 1" in in_brief(go(folder, {R8: 0.012}))
    rounds = go(folder, {R8: 0.012}, settle=1).rounds["yolo11n"]
    assert (rounds.settling.looks_by_hand, rounds.course.leeways[3], rounds.course.winners) == ((3,), 1, [2])


def test_seeds_by_hand_after_rounds_are_trained_and_judged_on_the_same_boundary(folder):
    go(folder, {R8: 0.03}, settle=1)
    found = summary(go(folder, {R8: 0.03}, grid__ratio=4, grid__seed=[*range(12)]))
    assert found[R4][1] == 12
    assert found[R8][0] == "better"


def leeways(comparison):
    return [row.gain.leeway for row in comparison.rows[1:]]


def test_seeds_added_by_hand_are_judged_more_strictly_and_reading_spends_nothing(folder):
    assert leeways(go(folder, {}, grid__seed=0)) == leeways(go(folder, {})) == leeways(go(folder, {})) == [1] * 4
    added = go(folder, {}, grid__ratio=8, grid__seed=[*range(6)])
    assert leeways(added) == [1, pytest.approx(0.38, abs=0.1), 1, 1]
    assert "after results existed, at 3 seeds" in in_brief(added)
    go(folder, {}, train__lr0=0.5)
    assert sorted(leeways(go(folder, {}))) == sorted(leeways(added)), "another recipe in between forgets nothing"


def test_seeds_cut_short_count_as_a_look_at_each(folder):
    unfinished = [f"{label}-s{seed}" for label in ("yolo11n-baseline", R4, R8, R16, R32) for seed in range(6, 20)]
    go(folder, {}, grid__seed=[*range(20)], missing=unfinished)
    assert max(leeways(go(folder, {}, grid__seed=[*range(6)]))) < 0.3


@pytest.mark.parametrize(("text", "hours"), [("12h", 12), ("90 min", 1.5), ("1h30m", 1.5), ("2D", 48), (".5", 0.5)])
def test_budget_is_read_as_people_type_it(folder, text, hours):
    assert plan_of(None, data=str(folder / "data"), budget=text).config.budget == hours


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--settle", "0.01"], "settle: must be a gain in points"),
        (["--settle", "much"], "settle"),
        (["--settle", "1", "--set", "grid.attention=none"], "settle needs a variant"),
        (["--budget", "1:30"], "budget: must be a length of time"),
        (["--budget", "0h"], "budget"),
    ],
)
def test_bad_request_is_refused(folder, options, cause):
    assert cause in cli("run", "--data", folder / "data", "--out", folder / "out", *options, status=2).stderr
