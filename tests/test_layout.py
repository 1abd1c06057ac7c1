"""Imports point one way, and only workers load torch."""

import ast
import shutil

import pytest

from tests.support import ROOT, started, with_hook

# A module may import from its own layer and from those before it.
LAYERS = [
    "__init__ errors phrases files yamlfile children machine",
    "recipe spec records config config_reader claims sources grid store costs shares",
    "data",
    "scoring image_cache job plan",
    "yolo report worker",
    "backends",
    "commands control estimate shipping",
    "display watch",
    "cli __main__",
]
RANK = {name: rank for rank, layer in enumerate(LAYERS) for name in layer.split()}


def test_imports_point_one_way():
    for file in (ROOT / "sweep").rglob("*.py"):
        own = file.relative_to(ROOT / "sweep").parts[0].removesuffix(".py")
        for node in ast.walk(ast.parse(file.read_text(encoding="utf-8"))):
            if isinstance(node, ast.ImportFrom) and node.module.split(".")[0] == "sweep":
                for name in node.module.split(".")[1:2] or [alias.name for alias in node.names]:
                    assert RANK.get(name, 0) <= RANK[own], f"{file} imports {name}"
                    assert name != "yolo" or own == "yolo", f"{file} would load torch"


@pytest.mark.parametrize("command", ["status", "plan", "report", "run"])
def test_command_on_a_finished_sweep_needs_no_torch(command, unbroken, tmp_path):
    shutil.copytree(unbroken, tmp_path / "copy", ignore=shutil.ignore_patterns("*.pt"))
    env = with_hook(tmp_path, "import sys; sys.modules['torch'] = sys.modules['ultralytics'] = None")
    with started(command, tmp_path / "copy", env=env) as process:
        output, errors = process.communicate()
    assert process.returncode == 0, errors
    assert "yolo11n-ca-r8" in output
