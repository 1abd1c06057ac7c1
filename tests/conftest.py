import os
import shutil
import subprocess
import tempfile

import pytest
from filelock import FileLock
from hypothesis import settings

# Set before the package is imported, and inherited by every process that a test starts.
_cache = tempfile.TemporaryDirectory(prefix="ca-sweep-tests-")
os.environ.setdefault("CA_SWEEP_TEST_CACHE", _cache.name)
os.environ["CA_SWEEP_CACHE"] = os.environ["CA_SWEEP_TEST_CACHE"]
if not shutil.which("nvidia-smi"):
    os.environ["TRITON_INTERPRET"] = "1"  # Triton reads it as it loads, which torch may have it do at any time
os.environ["OMP_WAIT_POLICY"] = "passive"  # stock takes every core, and spinning threads slow a busy machine fiftyfold

import sweep.models  # noqa: E402, F401  (keeps Ultralytics offline in the tests' own process too)
from tests.support import ONE_CORE, ROOT, TINY, cli, write, write_config, write_yolo  # noqa: E402

settings.register_profile("quick", derandomize=True, max_examples=60, deadline=None, database=None)
settings.load_profile("quick")


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu"):
        import torch

        if not torch.cuda.is_available():
            pytest.skip("needs a CUDA GPU")


@pytest.fixture(autouse=True)
def blank_figures(request, monkeypatch):
    """Drawing would take a third of the tests' time, so only the tests of figures draw."""
    if not request.node.get_closest_marker("figures"):
        monkeypatch.setattr("sweep.report.compose._draw", lambda name, shown, formats: [b"blank"] * len(formats))
        monkeypatch.setenv("BLANK_FIGURES", "1")


@pytest.fixture(autouse=True)
def stock_on_one_thread(monkeypatch):
    """It would raise the number for the rest of this process."""
    monkeypatch.setattr("ultralytics.utils.torch_utils.cpu_threads", lambda _: 1)


@pytest.fixture
def one_core(monkeypatch):
    for name, value in ONE_CORE.items():
        monkeypatch.setenv(name, value)


@pytest.fixture(scope="session")
def once(tmp_path_factory):
    """Makes a folder once for all of pytest's processes."""
    base = tmp_path_factory.getbasetemp()
    base = base.parent if "PYTEST_XDIST_WORKER" in os.environ else base

    def make(name, fill):
        with FileLock(base / f"{name}.lock"):
            if not (base / f"{name}.done").exists():
                fill(base / name)
                (base / f"{name}.done").touch()
        return base / name

    return make


@pytest.fixture(scope="session")
def release(once):
    """The tree of release 0.2.0, which wrote format 1. Tests only read it."""

    def fill(folder):
        archive = subprocess.run(["git", "archive", "66fabc9"], cwd=ROOT, capture_output=True)
        if archive.returncode:
            pytest.skip("needs the repository's history")
        shutil.unpack_archive(write(folder.with_suffix(".tar"), archive.stdout), folder, filter="data")

    return once("release", fill)


@pytest.fixture(scope="session")
def tiny(once):
    """A config of two very small runs. They pass through warm-up, accumulation, a short batch and close_mosaic."""

    def fill(folder):
        write_yolo(folder / "data")
        write_config(folder / "tiny.yaml", data="data/data.yaml", **TINY)

    return once("tiny", fill) / "tiny.yaml"


@pytest.fixture(scope="session")
def unbroken(once, tiny):
    """The folder of `tiny`, run without interruption. Tests only read it."""
    return once("unbroken", lambda out: cli("run", tiny, "--out", out))


@pytest.fixture(scope="session")
def trained(once):
    """A baseline and a CA run that have learned to find the demo set's defects."""
    return once(
        "trained", lambda out: cli("run", "smoke", "--ratios", 8, "--epochs", 8, "--device", "cpu", "--out", out)
    )
