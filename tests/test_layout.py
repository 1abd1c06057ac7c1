"""Only workers load torch. `make lint` holds the order of imports."""

import shutil
import subprocess
import sys

import pytest

from tests.support import ROOT, started, with_hook


@pytest.mark.parametrize("command", ["status", "plan", "report", "run"])
def test_command_on_a_finished_sweep_needs_no_torch(command, unbroken, tmp_path):
    shutil.copytree(unbroken, tmp_path / "copy", ignore=shutil.ignore_patterns("*.pt"))
    env = with_hook(tmp_path, "import sys; sys.modules['torch'] = None")
    with started(command, tmp_path / "copy", env=env) as process:
        output, errors = process.communicate()
    assert process.returncode == 0, errors
    assert "yolo11n-ca-r8" in output


def test_importing_the_package_loads_no_library():
    script = "import sys, sweep; assert not {'numpy', 'pydantic', 'rich', 'pandas', 'torch'} & sys.modules.keys()"
    subprocess.run([sys.executable, "-c", script], check=True, cwd=ROOT)
