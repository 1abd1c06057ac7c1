"""The manual's examples and commands, as they are printed."""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
from functools import partial

import pytest

import sweep
from sweep.config.claims import load_claims
from sweep.config.reader import load_config
from sweep.config.recipe import Settings
from sweep.config.schema import Loading, bundled_configs
from tests.support import ROOT, cli, real_data, run_folder, write

FILES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *ROOT.glob("docs/*.md"), ROOT / "results/bccd/README.md"]
PAGES = {file.relative_to(ROOT).as_posix(): file.read_text(encoding="utf-8") for file in sorted(FILES)}
# A later option wins, so these turn any sweep into one short run on this machine.
SHRINK = shlex.split("--seeds 0 --epochs 1 --imgsz 64 --batch 4 --device cpu --backend local")
DATA = ("path/to/dataset", "/datasets/coco")
ONE_RUN = shlex.split("--sizes n --set grid.attention=none")


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", PAGES[page], re.DOTALL)


def lines(page):
    return [line.strip() for block in blocks(page, "sh") for line in block.strip().splitlines()]


@pytest.mark.parametrize("page", [page for page in PAGES if lines(page)])
def test_commands_run(page, tiny, unbroken, tmp_path, monkeypatch):
    """Downloads have stand-ins. tests/install.sh runs pip's installs, and the Slurm tests run `--detach`."""
    data = tiny.parent / "data"
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("CA_SWEEP_CACHE", str(tmp_path / "cache"))
    shutil.copytree(os.environ["CA_SWEEP_TEST_CACHE"] + "/models", tmp_path / "cache/models")
    for model in ("yolo11n", "yolo11s"):
        write(tmp_path / f"cache/weights/{model}.pt", (run_folder(unbroken, "*baseline*") / "best.pt").read_bytes())
    shutil.copytree(unbroken, "results/smoke")
    for name in re.findall(r"\w+\.yaml", " ".join(blocks(page, "sh"))):
        if blocks(page, "yaml"):
            write(tmp_path / name, re.sub("|".join(DATA), str(data), blocks(page, "yaml")[0]))
    for line in lines(page):
        words = shlex.split(line, comments=True)
        program, *arguments = (str(data) if word in DATA else word for word in words)
        if program == "make":
            assert subprocess.check_output(["make", "--dry-run", *arguments], cwd=ROOT)
        elif program.endswith("ca-sweep"):
            run_small(*arguments)
        elif line.startswith("git clone") and "BCCD" in line:
            shutil.copytree(real_data("bccd-voc"), "BCCD_Dataset/BCCD", copy_function=shutil.copyfile)
            subprocess.run(["chmod", "-R", "u+w", "BCCD_Dataset"], check=True)
        elif program == "printf":
            subprocess.run(line, shell=True, check=True)
        else:
            assert program in ("pip", "git", "source"), f"no test runs `{line}`"


def run_small(command, *arguments):
    if "onnx" in arguments and sys.version_info >= (3, 15):
        assert "on Python 3.14" in cli(command, *arguments, status=2).stderr
        return
    if command not in ("run", "plan"):
        cli(command, *arguments)
        return
    arguments = [word for word in arguments if word != "--detach"]
    planned = json.loads(cli("plan", *(word for word in arguments if word != "--estimate"), "--json").stdout)
    if any("changes" in run for run in planned["runs"]):
        fewer = ["--set", "rows=CA"]
    else:
        fewer = [] if "--from" in arguments else ["--ratios", 8] if "settle" in planned else ONE_RUN
    cli(command, *arguments, *SHRINK, *fewer)


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page, "yaml")])
def test_yaml_example_is_accepted(page, tmp_path):
    for example in blocks(page, "yaml"):
        assert is_accepted(write(tmp_path / "example.yaml", example))


def is_accepted(file):
    is_claims = "checks:" in file.read_text(encoding="utf-8")
    return load_claims(str(file)).claims if is_claims else load_config(file, {"data": "demo"})[0].grid.size


def test_released_manuals_examples_and_commands_are_still_good(release, tmp_path):
    """A command that today's manual has too is run above. That of the study has an upgrade step."""
    text = "\n".join(file.read_text(encoding="utf-8") for file in release.rglob("*.md"))
    for example in re.findall(r"```yaml\n(.*?)```", text, re.DOTALL):
        assert is_accepted(write(tmp_path / "example.yaml", example))
    assert all(map(is_accepted, release.glob("configs/**/*.yaml")))
    commands = set(re.findall(r"(?m)^\s*(?:\.venv/bin/)?(ca-sweep (?:run|plan|status|report|export|cancel) .*)", text))
    assert {line for line in commands if "run bccd" not in line} <= {line for page in PAGES for line in lines(page)}


def test_python_example_predicts(tiny, unbroken, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copy(run_folder(unbroken, "*ca-r8*") / "best.pt", tmp_path)
    shutil.copy(tiny.parent / "data/images/val/val0.png", "part.jpg")
    exec(blocks("docs/weights.md", "python")[0], names := {})
    assert names["results"][0].names == {0: "scratch", 1: "pit", 2: "stain"}


def test_every_key_and_bundled_config_is_documented():
    names = [*Settings.model_fields, *Loading.model_fields, *bundled_configs()]
    assert [name for name in names if f"`{name}`" not in PAGES["docs/config.md"]] == []


def test_readme_lists_every_page():
    assert [page for page in PAGES if page != "README.md" and f"]({page})" not in PAGES["README.md"]] == []


@pytest.mark.parametrize("page", PAGES)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!https:)([^)#]+)#?([^)]*)\)", PAGES[page]):
        file = (ROOT / page).parent / target
        assert file.exists(), target
        assert not anchor or f"# {anchor.replace('-', ' ')}\n" in file.read_text(encoding="utf-8").lower(), anchor


def test_make_help_lists_every_target():
    targets = re.findall(r"^([a-z-]+):", (ROOT / "Makefile").read_text(), re.MULTILINE)
    shown = subprocess.check_output(["make", "--no-print-directory", "help"], cwd=ROOT, text=True)
    assert [line.split()[0] for line in shown.splitlines()] == targets


@pytest.mark.parametrize("page", ["README.md", "docs/python.md"])
def test_python_runs(page, tiny, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    small = {"seeds": 0, "sizes": "n", "ratios": 8, "epochs": 1, "imgsz": 64, "device": "cpu", "pretrained": False}
    for name in ("run", "plan"):
        monkeypatch.setattr(sweep, name, partial(shrunk, getattr(sweep, name), small), raising=False)
    for folder in ("neu", DATA[0]):
        shutil.copytree(tiny.parent / "data", folder)
    exec("\n".join(blocks(page, "python")), names := {})
    assert list(names["results"].runs["state"]) == ["done", "done"]


def shrunk(function, small, *config, **options):
    return function(*config, **options | small)
