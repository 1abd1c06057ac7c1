"""Against a real Slurm: `make test-slurm`."""

import json
import os
import shutil
import signal
import subprocess

import pytest

from tests.backends.cluster import ask, running_slurm
from tests.support import (
    SCORES_FROM_WEIGHTS,
    SETTLING,
    cli,
    decided,
    hashes,
    misbehaving_gate,
    outcome,
    rows,
    run_folder,
    started,
    statuses,
    wait_until,
    with_hook,
    write,
)

pytestmark = pytest.mark.slurm
GATE = "yolo11n-Gate-s0"
SLURM = ["--backend", "slurm", "--set", "slurm.jobs=1", "--set", "slurm.cpus=2"]


@pytest.fixture(scope="module", autouse=True)
def cluster():
    with running_slurm():
        yield


@pytest.fixture(scope="module")
def slow(tiny, tmp_path_factory):
    """A grid that crawls while a file exists: its options, that file, and its folder after a local run."""
    folder = tmp_path_factory.mktemp("slow")
    options, flag = misbehaving_gate(folder, "time.sleep(0.5)")
    options = [tiny, *options, "--epochs", 12]
    flag.unlink()
    cli("run", *options, "--out", folder / "local")
    return options, flag, folder / "local"


def queue():
    return ask("squeue", "--noheader", "--array", "--format=%i %T %P").splitlines()


def wait_for_checkpoints(out):
    wait_until(lambda: len(list(out.glob("runs/*/checkpoint.pt"))) == 3)


def finish(flag):
    flag.unlink()
    wait_until(lambda: not queue(), 180, pause=0.5)


def test_preempted_sweep_outlives_its_shell_and_ends_as_a_local_one(slow, tmp_path):
    options, flag, local = slow
    flag.touch()
    out = tmp_path / "out"
    with started("run", *options, *SLURM, "--out", out) as process:
        wait_for_checkpoints(out)
        os.killpg(process.pid, signal.SIGHUP)
    before = queue()
    cli("run", out, "--detach")
    assert queue() == before, "a second submission queues nothing twice"
    job_id = before[0].split()[0]
    assert {(run["job_id"], run["queue_state"]) for run in statuses(out).values()} == {(job_id, "RUNNING")}
    assert "it has Slurm jobs" in cli("run", out, "--backend", "local", status=2).stderr

    subprocess.run(["sbatch", "--partition=high", "--cpus-per-task=2", "--output=/dev/null", "--wrap=true"], check=True)
    wait_until(lambda: f"{job_id} PENDING low" in queue())
    assert statuses(out)[GATE]["state"] == "interrupted"
    finish(flag)
    assert "resuming" in (run_folder(out, GATE) / "log.txt").read_text()
    assert outcome(out) == outcome(local), "the last job wrote the tables"


def test_sweep_near_its_time_limit_requeues_itself(slow, tmp_path):
    options, flag, local = slow
    flag.touch()
    cli("run", *options, *SLURM, "--set", "slurm.time=1", "--detach", "--out", tmp_path)
    wait_until(lambda: any("requeueing" in log.read_text() for log in tmp_path.glob("slurm/*.out")))
    finish(flag)
    assert "resuming" in (run_folder(tmp_path, GATE) / "log.txt").read_text()
    assert outcome(tmp_path) == outcome(local)


def test_cancel_then_run_finishes_in_a_folder_with_an_awkward_name(slow, tmp_path, monkeypatch):
    options, flag, local = slow
    flag.touch()
    monkeypatch.chdir(tmp_path)
    out = tmp_path / 'it\'s a "$(touch pwned)"; `touch pwned` #1'
    comment = "slurm.options={comment: 'a $(touch pwned) b'}"
    cli("run", *options, "--backend", "slurm", "--set", "slurm.cpus=2", "--set", comment, "--detach", "--out", out)
    wait_until(lambda: list(out.glob("runs/*/checkpoint.pt")))
    assert len(queue()) > 1, "an array, of which some tasks still wait"
    assert set(ask("squeue", "--noheader", "--format=%k").splitlines()) == {"a $(touch pwned) b"}
    cli("cancel", out)
    assert not queue()
    flag.unlink()
    cli("run", out, "--set", "slurm.cpus=1")
    assert hashes(out) == hashes(local)
    assert not [*tmp_path.rglob("pwned"), *out.glob("slurm")]


def test_refusal_comes_in_sbatchs_words(tiny, tmp_path):
    result = cli("run", tiny, *SLURM, "--set", "slurm.partition=nope", "--out", tmp_path, status=2)
    assert "invalid partition specified: nope" in result.stderr
    assert not queue()


def test_rounds_go_on_with_nobody_logged_in_and_end_as_local_ones(tiny, tmp_path):
    hook, out = with_hook(tmp_path, SCORES_FROM_WEIGHTS), tmp_path / "slurm"
    for options in (["--out", tmp_path / "local"], ["--out", out, *SLURM, "--detach"]):
        with started("run", tiny, *SETTLING, *options, env=hook) as process:
            assert process.wait() == 0, process.stderr.read()
    wait_until(lambda: not queue(), 300, pause=0.5)
    assert decided(out) == decided(tmp_path / "local")
    assert len(rows(out / "runs.csv")) > 6, "more than the first round"


def test_job_that_is_cancelled_for_another_goes_on_until_its_user_cancels_it(slow, tmp_path):
    options, flag, _ = slow
    flag.touch()
    cli("run", *options, *SLURM, "--epochs", 500, "--set", "slurm.partition=grace", "--detach", "--out", tmp_path)
    wait_for_checkpoints(tmp_path)
    job_id, log = queue()[0].split()[0], run_folder(tmp_path, GATE) / "log.txt"
    subprocess.run(["sbatch", "--partition=high", "--cpus-per-task=2", "--output=/dev/null", "--wrap=true"], check=True)
    wait_until(lambda: "resuming" in log.read_text(), 180, pause=0.5)
    ask("scancel", job_id)
    wait_until(lambda: not queue(), 60, pause=0.5)
    assert statuses(tmp_path)[GATE]["state"] == "interrupted"


def test_job_without_its_gpu_fails_at_once(tiny, tmp_path):
    cli("run", tiny, *SLURM, "--device", "auto", "--set", "slurm.gres=none", "--out", tmp_path, status=1)
    assert {run["cause"].partition(",")[0] for run in statuses(tmp_path).values()} == {"the job asked for a GPU"}
    assert not [*tmp_path.glob("runs/*/epochs.csv")]


# Every other request gets no answer, as on a busy cluster.
FLAKY = """#!/bin/sh
rm {flag} 2>/dev/null && exec {real} "$@"
touch {flag}
echo 'slurm_load_jobs error: Socket timed out on send/recv operation' >&2
exit 1
"""


def test_wide_sweep_on_a_busy_cluster_with_the_users_variables_and_no_shared_cache(tmp_path, monkeypatch):
    write(tmp_path / "bin/squeue", FLAKY.format(flag=tmp_path / "flag", real=shutil.which("squeue"))).chmod(0o755)
    cache, out = tmp_path / "cache", tmp_path / "out"
    variables = {"SQUEUE_PARTITION": "high", "SBATCH_JOB_NAME": "mine", "SBATCH_PARTITION": "nope", "SBATCH_WCKEY": "a"}
    for name, value in (variables | {"PATH": f"{tmp_path}/bin:{os.environ['PATH']}", "CA_SWEEP_CACHE": cache}).items():
        monkeypatch.setenv(name, str(value))
    options = ["smoke", "--epochs", 1, "--imgsz", 64, "--device", "cpu", "--backend", "slurm", "--out", out]
    options += ["--set", "slurm.partition=low", "--set", "slurm.setup=export CA_SWEEP_CACHE=/proc/nowhere"]
    said = cli("run", *options, "--detach").stderr
    assert "in place of SBATCH_JOB_NAME, SBATCH_PARTITION" in said
    assert "also takes SBATCH_WCKEY" in said
    shutil.rmtree(cache / "demo-1")
    jobs = (out / "slurm/jobs.json").read_text()
    assert (len(json.loads(jobs)), len({*json.loads(jobs).values()})) == (5, 3), "the cluster takes arrays of 3"
    monkeypatch.setenv("CA_SWEEP_CACHE", os.environ["CA_SWEEP_TEST_CACHE"])
    cli("run", out, "--detach")
    assert (out / "slurm/jobs.json").read_text() == jobs, "nothing is submitted twice"
    cli("run", out)
    assert len(set(hashes(out).values()) - {""}) == 5
