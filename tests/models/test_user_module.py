import json
import re
import shutil
import subprocess
import sys
from importlib.util import find_spec

import pytest

from tests.support import ROOT, cli, hashes, real_data, rows, run_folder, write

EXAMPLE = re.search(r"```python\n(.*?)```", (ROOT / "docs/modules.md").read_text(encoding="utf-8"), re.DOTALL)[1]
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
    kind = "onnx" if find_spec("onnxruntime") else "pt"
    cli("export", tmp_path / "out", "yolo11n-MyGate-r4-s0", "--format", kind, "--to", tmp_path / f"my.{kind}")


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
        (HEAD + " def forward(self, x): return x + x.mT", "in validation, where images are not square"),
        ("from ..ops import f\n" + HEAD, "my.py:1: this imports from above"),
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


CASES = ["simam.py:Simam", "coordatt.py:Coordatt", "c1c2.py:C1c2", "shuffle.py:Shuffle", "sk.py:Sk"]


def test_published_modules_train_as_they_are_written(tiny, tmp_path):
    attentions = ",".join(str(real_data("../cases/modules") / case) for case in CASES)
    options = [tiny, "--set", f"grid.attention={attentions}", "--epochs", 1, "--out", tmp_path / "out"]
    shown = cli("plan", *options).stdout
    for call in ("Simam()", "Coordatt(inp=channels, oup=channels, reduction=ratio)", "C1c2(c1=channels, c2=channels)"):
        assert f"is called as {call}" in shown
    refusal = cli("run", *options, "--batch", 3, status=2).stderr
    assert re.search(r"sk.py:14: Sk: ValueError: .* last batch of 10 images, .* Pass --batch 2\.", refusal)
    cli("run", *options)
    assert [row["ratio"] for row in rows(tmp_path / "out/runs.csv")] == ["", "", "8", "", "", "8"]


BESIDE = {
    "my.py": """
import torch, scipy
from typing import Any
from .typing import Mix
from ops.fold import fold

class G(torch.nn.Module):
    def __init__(self, dim):
        super().__init__()
        self.mix, self.spare, self.pick = Mix(dim, dim, 1), torch.nn.Conv3d(1, 1, 1), lambda x: x if x.sum() > 0 else -x
    def forward(self, x):
        return x + self.pick(fold(self.mix(x)))
""",
    "typing.py": "from torch import nn\nclass Mix(nn.Conv2d): pass",
    "ops/fold.py": "def fold(x): return x.view(-1).view(x.shape)",
}
WITHOUT_THEM = """
import sys
sys.modules["sweep"] = None
from ultralytics import YOLO
import ultralytics.nn.tasks, pytest
ultralytics.nn.tasks.check_requirements = sys.exit
scipy, sys.modules["scipy"] = sys.modules.get("scipy"), None
with pytest.raises(RuntimeError, match="G, in these weights, cannot be loaded: .*scipy"):
    YOLO("win.pt")
sys.modules.pop("scipy")
YOLO("win.pt").save("again.pt")
assert YOLO("again.pt").predict(sys.argv[1], conf=0)[0].boxes
with pytest.raises(KeyError, match="ca-sweep run --from"):
    YOLO("win.pt").train(data=sys.argv[2], epochs=1, device="cpu", project=".")
"""


def test_module_that_cannot_be_traced_trains_and_ships_with_the_files_beside_it(tiny, tmp_path):
    for name, text in BESIDE.items():
        write(tmp_path / "code" / name, text)
    options = [tiny, "--set", f"grid.attention={tmp_path}/code/my.py:G", "--epochs", 1, "--out", tmp_path / "out"]
    assert "they will hold its source and run it as they load. Besides Ultralytics they will need scipy" in (
        cli("run", *options).stderr
    )
    write(tmp_path / "code/ops/fold.py", BESIDE["ops/fold.py"] + " * 2")
    assert "1 runs are new because the attention module's source" in cli("plan", *options).stdout
    shutil.rmtree(tmp_path / "code")
    cli("export", tmp_path / "out", "yolo11n-G-s0", "--to", tmp_path / "win.pt")
    data = shutil.copytree(tiny.parent / "data", tmp_path / "data")
    arguments = data / "images/val/val0.png", data / "data.yaml"
    subprocess.run([sys.executable, "-c", WITHOUT_THEM, *arguments], cwd=tmp_path, check=True)
    cli("run", "--from", tmp_path / "win.pt", "--data", data, "--epochs", 1, "--out", tmp_path / "further")
    assert rows(tmp_path / "further/runs.csv")[0]["params"] == rows(tmp_path / "out/runs.csv")[1]["params"]


def test_module_that_does_nothing_is_said_never_to_have_switched_on(tiny, tmp_path):
    file = write(tmp_path / "my.py", HEAD + " def forward(self, x): return x * 1")
    shown = cli("run", tiny, "--set", f"grid.attention={file}:G", "--epochs", 1, "--out", tmp_path / "out").stdout
    assert "never switched on, and change no layer's output by 0.1%: yolo11n-G (1 of 1 seeds)" in shown
