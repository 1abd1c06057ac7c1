"""What differs on Windows, macOS and bare servers, as far as this system can show it."""

import os

import pytest

from sweep.base import files
from sweep.base.errors import StorageError
from tests.support import hashes, started, with_hook, write

ELSEWHERE = """
import os, sweep.base.children
sweep.base.children.CAN_FORK = False
del os.sched_getaffinity
def fork():
    raise OSError("this system does not fork")
os.fork = fork
"""


def test_spawned_workers_and_loaders_end_with_the_same_weights(tiny, unbroken, tmp_path):
    options = ["--out", tmp_path / "out", "--set", "train.workers=1"]
    env = with_hook(tmp_path, ELSEWHERE) | {"SLURM_CPUS_PER_TASK": "1"}  # one worker: each process loads torch anew
    with started("run", tiny, *options, env=env) as process:
        errors = process.communicate()[1]
    assert process.returncode == 0, errors
    assert "sitecustomize" not in errors
    assert hashes(tmp_path / "out") == hashes(unbroken)


def test_write_outlasts_a_reader_but_not_a_lasting_refusal(tmp_path, monkeypatch):
    file, replace, refusals = write(tmp_path / "epochs.csv", "old"), os.replace, iter([True] * 6)

    def as_on_windows(source, target):
        if next(refusals, False):
            raise PermissionError(13, "Access is denied")
        replace(source, target)

    monkeypatch.setattr(files, "SHARING_RETRIES", 3)
    monkeypatch.setattr(os, "replace", as_on_windows)
    with pytest.raises(StorageError, match="Access is denied"):
        files.write_atomically(file, "lost")
    assert file.read_text() == "old"
    files.write_atomically(file, "new")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["new"]


@pytest.mark.parametrize("scanned", [False, True])
def test_server_without_libgl_is_told_what_to_install(tiny, unbroken, tmp_path, scanned):
    write(tmp_path / "broken/cv2.py", 'raise ImportError("libGL.so.1: cannot open shared object file")')
    env = {"PYTHONPATH": str(tmp_path / "broken")} | ({} if scanned else {"CA_SWEEP_CACHE": str(tmp_path / "cache")})
    with started("run", tiny, "--out", tmp_path / "out", env=env) as process:
        errors = process.communicate()[1]
    assert process.returncode == 1
    assert "apt-get install libgl1" in errors
    assert "Traceback" not in errors
