"""Loader processes that die, stall, or find no room in /dev/shm."""

import os
import signal
import subprocess
import sys
import time

import pytest
import torch

from sweep.base.errors import SweepError
from sweep.training import loaders
from sweep.training.loaders import HostBatch, Loaders
from tests.support import ROOT, hashes, write

pytestmark = pytest.mark.filterwarnings("ignore:This process .* is multi-threaded")


class Numbered:
    """Batch 2 first does `mishap`, for as long as the file `flag` exists."""

    pixel_bytes = 12

    def __init__(self, flag, mishap):
        self.flag, self.mishap = flag, mishap

    def __len__(self):
        return 5

    def __getitem__(self, index):
        if index == 2 and self.flag.exists():
            self.mishap(self.flag)
        return HostBatch(torch.full((1, 3, 2, 2), index, dtype=torch.uint8), torch.full((1, 6), float(index)), [])


def die(_):
    os.kill(os.getpid(), signal.SIGKILL)


@pytest.mark.parametrize("mishap", [die, lambda _: time.sleep(600)], ids=["dies", "stalls"])
def test_loader_is_replaced_and_no_batch_is_lost(tmp_path, monkeypatch, mishap):
    monkeypatch.setattr(loaders, "STALL_SECONDS", 1.0)
    batches = Loaders(Numbered(write(tmp_path / "flag", ""), lambda flag: mishap(flag.unlink())), 2, pin=False)
    order = [0, 1, 2, 3, 4, 0, 3, 1]
    found = [batches.get(index) for index in order]
    assert [(batch.pixels.unique().item(), batch.targets.unique().item()) for batch in found] == [(i, i) for i in order]
    assert not (tmp_path / "flag").exists()


@pytest.mark.parametrize(("mishap", "cause"), [(die, "the last died"), (lambda _: 1 / 0, "ZeroDivisionError")])
def test_batch_that_cannot_be_made_is_an_error(tmp_path, mishap, cause):
    with pytest.raises(SweepError, match=cause):
        Loaders(Numbered(write(tmp_path / "flag", ""), mishap), 2, pin=False).get(2)


def test_sweep_trains_with_a_tiny_dev_shm(tiny, unbroken, tmp_path):
    mount = 'mount -t tmpfs -o size=32k none /dev/shm && "$@"'
    small = ["unshare", "--map-root-user", "--mount", "sh", "-c", mount, "-"]
    if sys.platform != "linux" or subprocess.run([*small, "true"], capture_output=True).returncode:
        pytest.skip("needs a mount namespace")
    command = [sys.executable, "-m", "sweep", "run", tiny, "--set", "train.workers=2", "--out", tmp_path / "out"]
    subprocess.run([*small, *command], check=True, cwd=ROOT, timeout=240)
    assert hashes(tmp_path / "out") == hashes(unbroken)
