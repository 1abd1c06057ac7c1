"""Closed terminals and pipes, and machines as schedulers set them up."""

import os
import signal

import pytest

from sweep.base import machine
from tests.support import (
    cli,
    misbehaving_gate,
    outcome,
    run_folder,
    started,
    statuses,
    wait_until,
    with_hook,
    write,
)


def test_hang_up_saves_and_stops(tiny, tmp_path):
    seen, out = tmp_path / "seen", tmp_path / "out"
    options = misbehaving_gate(tmp_path, f"open({str(seen)!r}, 'w'); time.sleep(0.5)")[0]
    with started("run", tiny, *options, "--ratios", 8, "--epochs", 1000, "--out", out) as process:
        wait_until(seen.exists)
        os.killpg(process.pid, signal.SIGHUP)
        assert process.wait(60) == 130
    assert statuses(out)["yolo11n-Gate-s0"]["state"] == "interrupted"


def test_nohup_a_closed_pipe_and_a_long_tmpdir_change_nothing(tiny, unbroken, tmp_path):
    (long := tmp_path / ("scratch-" * 20)).mkdir()
    out, ignoring = tmp_path / "out", {"preexec_fn": lambda: signal.signal(signal.SIGHUP, signal.SIG_IGN)}
    options = misbehaving_gate(tmp_path, "print('a line', flush=True)")[0]
    options += ["--set", "train.workers=1", "--out", out]
    with started("run", tiny, *options, env={"TMPDIR": str(long)}, **ignoring) as process:
        for pipe in ("stdout", "stderr"):
            getattr(process, pipe).close()
            setattr(process, pipe, None)
        wait_until(lambda: [*out.glob("runs/*/log.txt")] or process.poll() is not None)
        os.killpg(process.pid, signal.SIGHUP)
        assert process.wait(120) == 0
    assert outcome(unbroken)[0].items() <= outcome(out)[0].items()
    assert (run_folder(out, "yolo11n-Gate-s0") / "result.json").exists()


def test_file_system_without_flock_is_named(tiny, unbroken, tmp_path):
    hook = "import errno, fcntl\ndef flock(*_): raise OSError(errno.ENOSYS, 'Not implemented')\nfcntl.flock = flock"
    cli("report", unbroken, "--to", tmp_path / "out")
    with started("run", tmp_path / "out", "--data", tiny.parent / "data", env=with_hook(tmp_path, hook)) as process:
        errors = process.communicate()[1]
    assert process.returncode == 1
    assert "file system without flock" in errors
    assert "Traceback" not in errors


@pytest.mark.parametrize(
    ("variables", "membership", "files"),
    [
        ({"SLURM_MEM_PER_CPU": "25", "SLURM_CPUS_ON_NODE": "4"}, "", {}),
        ({"SLURM_MEM_PER_GPU": "50", "SLURM_GPUS_ON_NODE": "2"}, "", {}),
        ({}, "0::/job/step", {"job/memory.max": 100 * 2**20, "job/step/memory.max": "max"}),
        (
            {},
            "5:memory:/slurm/job_7/step\n4:cpu,cpuacct:/\n0::/",
            {"memory/slurm/job_7/memory.limit_in_bytes": 100 * 2**20, "memory/memory.limit_in_bytes": 2**63 - 4096}
            | {"cpu/cpu.cfs_quota_us": -1, "cpu/cpu.cfs_period_us": 100_000},
        ),
    ],
)
def test_a_jobs_memory_limit_is_seen_however_it_is_given(tmp_path, monkeypatch, variables, membership, files):
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    for name, value in files.items():
        write(tmp_path / name, f"{value}\n")
    monkeypatch.setattr(machine, "MEMBERSHIP", write(tmp_path / "membership", membership))
    monkeypatch.setattr(machine, "CGROUPS", tmp_path)
    assert machine.free_memory() == 100 * 2**20
    assert machine.cores() >= 1
