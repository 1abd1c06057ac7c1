import json
import re

import pytest

from tests.support import ROOT, cli, hashes, plan_of, rows, run_folder, write

EXAMPLE = re.search(r"```python\n(.*?)```", (ROOT / "docs/config.md").read_text(encoding="utf-8"), re.DOTALL)[1]
HEAD = "import torch\nclass G(torch.nn.Module):\n def __init__(self, c):\n  super().__init__()\n"


def test_documented_module_is_compared_and_never_needed_again(tiny, tmp_path):
    file = write(tmp_path / "my.py", EXAMPLE)
    options = ["--set", f"grid.attention={file}:MyGate", "--ratios", "4,8", "--epochs", 1]
    cli("run", tiny, *options, "--out", tmp_path / "out")
    found = rows(tmp_path / "out/runs.csv")
    assert [(row["attention"], row["ratio"]) for row in found[1:]] == [("my.py:MyGate", "4"), ("my.py:MyGate", "8")]
    assert int(found[0]["params"]) < int(found[2]["params"]) < int(found[1]["params"])
    assert "learned fade-in factors" in (tmp_path / "out/report.md").read_text()
    assert all(
        gate["fade"] for gate in json.loads((run_folder(tmp_path / "out", "*r4*") / "result.json").read_text())["gates"]
    )
    write(file, EXAMPLE + "\nraise SystemExit('imported')\n")
    assert "2 runs are new because the attention module's source" in cli("plan", tmp_path / "out").stdout
    file.unlink()
    assert "MyGate-r4" in cli("status", tmp_path / "out").stdout
    assert "MyGate-r4" in cli("report", tmp_path / "out").stdout
    cli("export", tmp_path / "out", "yolo11n-MyGate-r4-s0", "--format", "onnx", "--to", tmp_path / "my.onnx")


def test_module_that_draws_random_numbers_is_the_same_in_any_cohort(tiny, tmp_path, one_core):
    body = "  self.f = torch.nn.Sequential(torch.nn.Conv2d(c, c, 1), torch.nn.Dropout())\n"
    body += " def forward(self, x): return x + self.f(x)\n"
    file = write(tmp_path / "my.py", HEAD + body + "torch.rand(5)")
    for out, placements in (("pair", "deep,all"), ("alone", "all")):
        options = ["--set", f"grid.attention={file}:G", "--set", f"grid.placement={placements}", "--epochs", 1]
        cli("run", tiny, *options, "--out", tmp_path / out)
    assert hashes(tmp_path / "alone").items() < hashes(tmp_path / "pair").items()


@pytest.mark.parametrize(
    ("source", "message"),
    [
        (HEAD + " def forward(self, x): return x[:, :1]", "must keep its input's shape"),
        (HEAD + " def forward(self, x): return x.detach()", "no finite gradient reaches its input"),
        (HEAD + "  self.f = torch.nn.Conv2d(c, c, 1)\n def forward(self, x): return x", "reaches f.weight"),
        (HEAD + " def forward(self, x): return x if x.sum() > 0 else -x", "my.py:5: G: ValueError: torch.fx cannot"),
        (HEAD + " def forward(self, x): return f(x)\n@torch.fx.wrap\ndef f(x): return x", "weights that ship"),
        (HEAD + "  1 / 0", "my.py:5: G: ZeroDivisionError"),
        ("import not_installed\n" + HEAD, "my.py:1: G: ModuleNotFoundError"),
        ("class G(:", "my.py:1:"),
        ("class Other: pass", "no class G. It defines: Other"),
    ],
)
def test_unsound_module_is_refused_before_anything_trains(tiny, tmp_path, source, message):
    attention = f"grid.attention={write(tmp_path / 'my.py', source)}:G"
    assert message in cli("run", tiny, "--set", attention, "--out", tmp_path / "out", status=2).stderr
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("arguments", "ratios"),
    [("c", [None]), ("c, kernel=3", [None]), ("c, k=3, reduction=16", [4, 8]), ("c, shrink", [4, 8])],
)
def test_module_runs_at_each_ratio_only_if_it_takes_one(tiny, tmp_path, arguments, ratios):
    file = write(tmp_path / "my.py", f"class Base:\n def __init__(self, {arguments}): pass\nclass G(Base): pass")
    assert [run.spec.ratio for run in plan_of(tiny, grid__attention=f"{file}:G", grid__ratio="4,8").runs[1:]] == ratios


def test_module_that_does_nothing_is_said_never_to_have_switched_on(tiny, tmp_path):
    file = write(tmp_path / "my.py", HEAD + " def forward(self, x): return x * 1")
    shown = cli("run", tiny, "--set", f"grid.attention={file}:G", "--epochs", 1, "--out", tmp_path / "out").stdout
    assert "never switched on, and change no layer's output by 0.1%: yolo11n-G (1 of 1 seeds)" in shown
