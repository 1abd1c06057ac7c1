"""Real processes, stopped in every way, end with the numbers of an unbroken sweep."""

import json
import os
import random
import resource
import shutil
import signal
import time

import pytest
import torch

from tests.support import (
    ONE_CORE,
    alive_in_group,
    cli,
    hashes,
    misbehaving_gate,
    outcome,
    rows,
    run_folder,
    started,
    statuses,
    steps_in,
    wait_until,
    with_hook,
    write,
)

KILLS = int(os.environ.get("CA_SWEEP_TEST_KILLS", 2))
BASELINE, CA, GATE = "yolo11n-baseline-s0", "yolo11n-ca-r8-s0", "yolo11n-Gate-s0"


def epochs_logged(out):
    return sum(len(rows(file)) for file in out.glob("runs/*/epochs.csv"))


def saved_step(out, label):
    return torch.load(run_folder(out, label) / "checkpoint.pt", weights_only=True)["state"]["step"]


@pytest.mark.long
@pytest.mark.parametrize("device", ["cpu", pytest.param("0", marks=pytest.mark.gpu)])
def test_killed_sweep_ends_with_the_same_weights(tiny, tmp_path, device):
    options = ["--ratios", "4,8", "--epochs", KILLS + 2, "--device", device, "--set", "checkpoint_minutes=0.01"]
    options += ["--set", "train.optimizer=MuSGD", "--set", f"train.close_mosaic={KILLS // 2}"]
    options += ["--set", "train.edition=2"]
    cli("run", tiny, *options, "--out", tmp_path / "unbroken")
    out, chance, kills = tmp_path / "killed", random.Random(0), 0
    for _ in range(KILLS):
        before = epochs_logged(out)
        with started("run", tiny, *options, "--out", out) as process:
            if chance.random() < 0.8:  # otherwise during start-up
                wait_until(lambda: epochs_logged(out) > before or process.poll() is not None)  # noqa: B023
            time.sleep(chance.uniform(0, 0.5))
            kills += process.poll() is None
    print(f"{kills} kills; epochs done before the last run: {[run['epochs_done'] for run in statuses(out).values()]}")
    assert kills >= KILLS / 2
    cli("run", tiny, *options, "--out", out)
    assert any("resuming" in log.read_text() for log in out.glob("runs/*/log.txt"))
    assert outcome(out) == outcome(tmp_path / "unbroken")


CUT = """
import os, signal, sys
event_name, target, skip = os.environ["CUT"].split()
seen = 0
def audit(event, args):
    global seen
    if event == event_name and os.path.basename(args[event == "os.rename"]) == target:
        seen += 1
        if seen > int(skip):
            if target == "checkpoint.previous.pt":  # leave the new checkpoint half written
                folder = os.path.dirname(args[0])
                for name in os.listdir(folder):
                    if name.startswith(".checkpoint"):
                        os.truncate(os.path.join(folder, name), 100_000)
            os.killpg(0, signal.SIGKILL)
sys.addaudithook(audit)
"""


def test_sweep_cut_between_its_writes_ends_the_same(tiny, unbroken, tmp_path):
    out = tmp_path / "out"
    for cut in (
        "os.rename checkpoint.previous.pt 0",  # inside a checkpoint's write
        "os.rename epochs.csv 1",  # between a checkpoint and the row that follows it
        "os.rename checkpoint.pt 0",  # between the two renames, when there is no newest checkpoint
        "os.remove checkpoint.pt 0",  # between the result and the clean-up
    ):
        with started("run", tiny, "--out", out, env=with_hook(tmp_path, CUT) | {"CUT": cut}) as process:
            assert process.wait() == -signal.SIGKILL, cut
    cli("run", out)
    assert outcome(out) == outcome(unbroken)
    assert not [*out.glob("runs/*/checkpoint*"), *out.glob("runs/*/.*.tmp")]


@pytest.fixture(scope="module")
def stopped(once, tiny):
    """`tiny` with a third, slow run, stopped by Ctrl-C. What was seen meanwhile is kept beside it."""

    def fill(folder):
        out = folder / "out"
        options, flag = misbehaving_gate(folder, "time.sleep(0.75)", after=2)
        with started("run", tiny, *options, "--out", out, env=ONE_CORE) as process:
            wait_until(lambda: len(list(out.glob("runs/*/checkpoint.pt"))) == 3)
            seen = {"states": [run["state"] for run in statuses(out).values()]}
            os.killpg(process.pid, signal.SIGINT)
            seen |= {"errors": process.communicate()[1], "status": process.returncode}
            wait_until(lambda: not alive_in_group(process.pid), 10)
        flag.unlink()
        write(folder / "seen.json", json.dumps(seen))

    return once("stopped", fill)


@pytest.fixture
def paused(stopped, tmp_path):
    """A moved copy of the stopped sweep."""
    return shutil.copytree(stopped / "out", tmp_path / "out")


def agrees_with(out, unbroken):
    return hashes(unbroken).items() <= hashes(out).items() and outcome(unbroken)[0].items() <= outcome(out)[0].items()


def test_ctrl_c_saves_at_the_next_step_and_names_the_command(stopped, paused, unbroken):
    seen = json.loads((stopped / "seen.json").read_text())
    assert (seen["states"], seen["status"]) == (["running"] * 3, 130)
    assert f"ca-sweep run {stopped / 'out'}" in seen["errors"]
    assert "Traceback" not in seen["errors"]
    assert {run["state"] for run in statuses(paused).values()} == {"interrupted"}
    assert saved_step(paused, CA) % 3, "the checkpoint is from the middle of an epoch"
    assert "3 interrupted" in cli("report", paused).stdout
    cli("run", paused, "--set", "tensorboard=true")
    assert agrees_with(paused, unbroken)
    assert [step for step, _ in steps_in(run_folder(paused, CA) / "tensorboard")] == [1, 2, 3]


def test_damaged_checkpoint_falls_back_and_the_cohort_joins_up_again(paused, unbroken, one_core):
    newest = run_folder(paused, CA) / "checkpoint.pt"
    content = bytearray(newest.read_bytes())
    content[len(content) // 2 : len(content) // 2 + 4096] = bytes(range(256)) * 16
    newest.write_bytes(content)
    for checkpoint in run_folder(paused, BASELINE).glob("checkpoint*"):
        os.truncate(checkpoint, 1000)
    cli("run", paused)
    log = (run_folder(paused, CA) / "log.txt").read_text()
    assert "checkpoint.pt is damaged" in log
    assert "resuming at step 3" in log
    assert agrees_with(paused, unbroken)


def test_other_hardware_goes_on_and_the_report_says_so(paused):
    """The stored state is rewritten as if a GPU with older software, scaling its loss, had made it."""
    file = run_folder(paused, CA) / "checkpoint.pt"
    saved = torch.load(file, weights_only=True)
    (environment,) = saved["history"]["environments"]
    environment["profile"] |= {"device": "cuda", "name": "A100", "mixed_precision": "fp16"}
    environment["versions"]["torch"] = "2.6.0"
    saved["state"]["scaler"] = {"scale": 1024.0}
    torch.save(saved, file)
    cli("run", paused)
    notes = [line for line in (paused / "report.md").read_text().splitlines() if " mixes " in line]
    assert len(notes) == 2
    assert all(note.endswith(f": {CA}.") for note in notes)
    assert "with A100" in notes[0]
    assert "torch 2.6.0" in notes[1]


def test_full_disk_is_a_clear_error_and_spoils_nothing(paused, unbroken):
    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (5_000_000, 5_000_000))

    step = saved_step(paused, CA)
    with started("run", paused, preexec_fn=limit) as process:
        errors = process.communicate()[1]
    assert process.returncode == 1
    assert "error: cannot write" in errors
    assert "Traceback" not in errors
    assert saved_step(paused, CA) == step
    cli("run", paused)
    assert agrees_with(paused, unbroken)


@pytest.mark.parametrize("how", ["sigterm", "cancel"])
def test_busy_sweep_is_guarded_watched_and_stopped(tiny, tmp_path, how):
    out = tmp_path / "out"
    options = misbehaving_gate(tmp_path, "time.sleep(0.4)")[0]
    options += ["--epochs", 1000, "--set", "checkpoint_minutes=0.001", "--ratios", 8]
    with started("run", tiny, *options, "--out", out) as process:
        wait_until(lambda: len(list(out.glob("runs/*/checkpoint.pt"))) == 3)
        if how == "cancel":
            assert f"process {process.pid} on" in cli("run", out, status=2).stderr
            assert "3 running" in cli("report", out).stdout
            assert "Stopped" in cli("cancel", out).stderr
        else:
            assert statuses(out)[GATE]["epochs_done"] == 0, "it was saved by the clock, within its first epoch"
            os.killpg(process.pid, signal.SIGTERM)
        assert process.wait(20) == 130
    assert {run["state"] for run in statuses(out).values()} == {"interrupted"}
    assert "not running" in cli("cancel", out).stderr


@pytest.mark.parametrize("how", ["second ctrl-c", "parent killed"])
def test_no_process_outlives_a_hard_stop(tiny, tmp_path, how):
    options = misbehaving_gate(tmp_path, f"open({str(tmp_path / 'stuck')!r}, 'w'); time.sleep(600)")[0]
    with started("run", tiny, *options, "--set", "train.workers=1", "--out", tmp_path / "out") as process:
        wait_until((tmp_path / "stuck").exists)
        if how == "parent killed":
            process.kill()
        else:
            os.killpg(process.pid, signal.SIGINT)
            assert any("Saving and stopping" in line for line in process.stderr)
            os.killpg(process.pid, signal.SIGINT)
            assert process.wait(10) == 130
        wait_until(lambda: not alive_in_group(process.pid), 10)
    assert "running" not in {run["state"] for run in statuses(tmp_path / "out").values()}


@pytest.mark.parametrize(
    ("action", "cause"),
    [
        ("x = x * float('nan')", "non-finite in epoch 2"),
        ("raise ValueError('a|b')", "ValueError: a|b"),
        ("torch.empty(2**50)", "out of memory at batch 4"),
    ],
)
def test_one_runs_failure_stays_its_own(tiny, unbroken, tmp_path, one_core, action, cause):
    options, flag = misbehaving_gate(tmp_path, action, after=2)
    out = tmp_path / "out"
    cli("run", tiny, *options, "--out", out, status=1)
    assert [run["state"] for run in statuses(out).values()] == ["done", "done", "failed"]
    assert cause in cli("status", out).stdout
    assert cause.replace("|", "\\|") in (out / "report.md").read_text()
    assert hashes(unbroken).items() <= hashes(out).items()
    if "ValueError" in action:
        flag.unlink()
        others = (run_folder(out, CA) / "log.txt").read_text()
        cli("run", out)
        assert "resuming at step 3" in (run_folder(out, GATE) / "log.txt").read_text()
        assert (run_folder(out, CA) / "log.txt").read_text() == others


def test_worker_that_keeps_dying_fails_only_the_run_that_kills_it(tiny, unbroken, tmp_path, one_core):
    options = misbehaving_gate(tmp_path, "os.kill(os.getpid(), signal.SIGKILL)")[0]
    cli("run", tiny, *options, "--out", tmp_path / "out", status=1)
    assert "killed by SIGKILL" in statuses(tmp_path / "out")[GATE]["cause"]
    assert (run_folder(tmp_path / "out", GATE) / "log.txt").read_text().count("starting") == 4
    assert hashes(unbroken).items() <= hashes(tmp_path / "out").items()


def test_worker_that_dies_once_is_restarted_from_its_checkpoint(tiny, unbroken, tmp_path, one_core):
    action = f"os.remove({str(tmp_path / 'misbehave')!r}); os.kill(os.getpid(), signal.SIGKILL)"
    cli("run", tiny, *misbehaving_gate(tmp_path, action, after=4)[0], "--out", tmp_path / "out")
    assert "resuming" in (run_folder(tmp_path / "out", CA) / "log.txt").read_text()
    assert agrees_with(tmp_path / "out", unbroken)
