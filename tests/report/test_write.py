import base64
import json
import re
import shutil
import subprocess
from html.parser import HTMLParser

import pytest
from markdown_it import MarkdownIt

from tests.report.made_up import made_up_sweep
from tests.support import cli, rows, snapshot, write

NAMES = ["a|b", "=1+1", "50%_x", "划痕", "<b>*x*</b> [l](u) $y$ \\input{z} é", "last"]


def report(store, *options):
    cli("report", store.path, *options)
    return store.report_file.read_text(encoding="utf-8"), {
        row["label"]: row for row in rows(store.path / "summary.csv")
    }


@pytest.mark.figures
def test_verdicts_and_the_answer_follow_the_evidence(tmp_path):
    gains = {"yolo11n-ca-r8": 0.05, "yolo11n-ca-r32": -0.05, "yolo11s-ca-r4": 0.001}
    store = made_up_sweep(tmp_path, gains, sizes="n,s")
    text, summary = report(store)
    verdicts = [summary[f"yolo11n-{name}"]["verdict"] for name in ("baseline", "ca-r4", "ca-r8", "ca-r32")]
    assert verdicts == ["", "no detectable difference", "better", "worse"]
    row = summary["yolo11n-ca-r8"]
    assert list(row)[5:13] == [
        "seeds",
        "map_mean",
        "map_std",
        "map_delta",
        "map_delta_low",
        "map_delta_high",
        "p_holm",
        "verdict",
    ]
    assert float(row["map_delta_low"]) < 0.05 < float(row["map_delta_high"])
    assert float(row["map_delta"]) == pytest.approx(
        float(row["map_mean"]) - float(summary["yolo11n-baseline"]["map_mean"])
    )
    assert row["ap_s_mean"] == row["ap_s_delta"] == ""
    first, second = re.findall(r"^- yolo11.: .*", text, re.MULTILINE)
    assert first.startswith("- yolo11n: ca has no established effect. Over its 4 ratios, its mAP50-95 differs")
    assert "The ratios differ, and 8 is established as the best of them." in first
    assert "A gain over the baseline is established for ca-r8. Established as worse: ca-r32." in first
    assert f"{100 * float(row['map_delta']):+.2f} points" in first
    assert "+10,000 parameters" in first
    unsettled = ("No difference between the ratios", "No single variant's gain", "could have detected", "device hours")
    assert all(words in second for words in unsettled)
    assert re.search(r"\| yolo11n \| ca \| .* \| yes \| 8 \|\n\| yolo11s .* not detected \| none established", text)
    assert "| ca-r8 | 5.0 | 3 of 3 |" in text
    assert [(store.path / file).read_bytes()[1:4] for file in re.findall(r"\]\((figures/.*)\)", text)] == [b"PNG"] * 9


def test_one_seed_gives_no_verdict_but_the_command_for_more(tmp_path):
    text, summary = report(made_up_sweep(tmp_path, {"yolo11n-ca-r8": 0.2}, seeds="1"))
    assert {row["verdict"] + row["map_std"] + row["map_delta_low"] for row in summary.values()} == {""}
    assert "ca has no verdict" in text
    assert "ca-sweep run . --seeds 1,0,2" in text


def test_unfinished_sweep_uses_shared_seeds_and_says_what_is_missing(tmp_path):
    missing = ["yolo11n-baseline-s2", *(f"yolo11n-ca-r4-s{seed}" for seed in range(3))]
    text, summary = report(made_up_sweep(tmp_path, {}, missing=missing))
    assert [row["seeds"] for row in summary.values()] == ["2", "0", "2", "2", "2"]
    assert summary["yolo11n-ca-r4"]["map_mean"] == ""
    assert {row["verdict"] for row in summary.values()} == {""}, "looking early decides nothing"
    assert "4 pending, of 15 runs" in text
    assert "yolo11n-baseline-s2: pending" in text


def test_against_compares_with_another_variant(tmp_path):
    gains = {"yolo11n-ca-r8": 0.05, "yolo11n-se-r8": 0.05, "yolo11n-ca-r4": 0.05}
    store = made_up_sweep(tmp_path, gains, grid__attention="ca,se", grid__ratio="4,8")
    by_ratio = report(store, "--against", "se")[1]
    assert [by_ratio[f"yolo11n-ca-r{r}"]["against"] for r in (4, 8)] == ["yolo11n-se-r4", "yolo11n-se-r8"]
    assert [by_ratio[f"yolo11n-ca-r{r}"]["verdict"] for r in (4, 8)] == ["better", "no detectable difference"]
    text, summary = report(store, "--against", "yolo11n-se-r8")
    assert (summary["yolo11n-baseline"]["verdict"], summary["yolo11n-baseline"]["exploratory"]) == ("worse", "True")
    answer = text.partition("## ")[0]
    assert "differs from yolo11n-se-r8" in answer
    assert "from the baseline" not in answer
    captions = re.findall(r"\\caption\{(.*)\}", store.latex_file.read_text())
    assert {caption.endswith("(exploratory, against yolo11n-se-r8)") for caption in captions} == {True}
    assert "no such variant" in cli("report", store.path, "--against", "cbam", status=2).stderr


@pytest.mark.figures
def test_copy_without_weights_or_dataset_gives_the_same_bytes(tmp_path):
    store = made_up_sweep(tmp_path, {})
    copy = shutil.copytree(store.path, tmp_path / "copy")
    shutil.rmtree(tmp_path / "data")
    cli("report", store.path)
    cli("report", copy)
    assert sorted(filter(None, snapshot(copy).values())) == sorted(filter(None, snapshot(store.path).values()))


@pytest.mark.figures
def test_copy_for_sharing_has_the_same_tables_and_nothing_private(unbroken, tiny, tmp_path):
    out = shutil.copytree(unbroken, tmp_path / "out")
    manifest = json.loads((out / "sweep.json").read_text())
    manifest["config"]["slurm"] |= {"account": "secret-lab", "setup": ["export TOKEN=secret"]}
    manifest["config"]["train"]["pretrained"] = r"C:\secret\{model}.pt"
    manifest["config"]["grid"]["attention"] = ["ca", "/secret/my.py:Gate"]
    write(out / "sweep.json", json.dumps(manifest))
    before = snapshot(out)
    cli("report", out, "--to", tmp_path / "copy")
    assert snapshot(out) == before
    shared = {file: content for file, content in snapshot(tmp_path / "copy").items() if content}
    assert {file.suffix for file in shared} == {".json", ".csv", ".md", ".tex", ".png", ".pdf", ".html", ".spare", ""}
    assert not any(b"secret" in content or bytes(tiny.parent) in content for content in shared.values())
    for name in ("runs.csv", "summary.csv", "classes.csv", "report.md", "tables.tex"):
        assert shared[tmp_path / "copy" / name] == before[out / name]
    for name in ("gates", "detections", "heat"):
        private = before[out / f"figures/{name}.png"]
        assert shared[tmp_path / f"copy/figures/{name}.png"] != private
        assert shared[tmp_path / f"copy/figures/{name}.pdf"] != before[out / f"figures/{name}.pdf"]
        assert base64.b64encode(private) in before[out / "report.html"]
        assert base64.b64encode(private) not in shared[tmp_path / "copy/report.html"]
    assert "not empty" in cli("report", out, "--to", tmp_path / "copy", status=2).stderr


def test_shared_copy_goes_on_with_the_dataset_named(unbroken, tiny, tmp_path):
    cli("report", unbroken, "--to", tmp_path)
    assert "with --data" in cli("plan", tmp_path, status=2).stderr
    assert "4 runs, 2 to train" in cli("plan", tmp_path, "--data", tiny.parent / "data", "--seeds", "0,1").stdout


@pytest.fixture(scope="module")
def awkward(once):
    return (
        once("awkward", lambda folder: report(made_up_sweep(folder, {}, names=NAMES + [f"[{n}]" for n in range(40)])))
        / "out"
    )


def test_class_names_stay_text_in_markdown_and_csv(awkward):
    tokens = MarkdownIt("commonmark").enable("table").parse((awkward / "report.md").read_text(encoding="utf-8"))
    cells = [tokens[index + 1].children for index, token in enumerate(tokens) if token.type == "td_open"]
    assert {child.type for cell in cells for child in cell} == {"text"}
    assert set(NAMES) <= {"".join(child.content for child in cell) for cell in cells}
    assert [row["class"] for row in rows(awkward / "classes.csv")[:4]] == ["a|b", "'=1+1", "50%_x", "划痕"]


def test_html_is_one_file_in_which_users_text_stays_text(awkward):
    tags, sources, texts, parser = set(), [], set(), HTMLParser()
    parser.handle_starttag = lambda tag, values: (tags.add(tag), sources.extend(v for k, v in values if k == "src"))
    parser.handle_data = texts.add
    parser.feed((awkward / "report.html").read_text(encoding="utf-8"))
    assert set(NAMES) <= texts
    assert not tags & {"script", "link", "a", "b"}
    assert len(sources) == 9
    assert all(source.startswith("data:image/png;base64,iVBOR") for source in sources)


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
def test_latex_tables_compile(awkward, tmp_path):
    command = ["pdflatex", "-halt-on-error", "-interaction=nonstopmode", awkward / "tables.tex"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, errors="replace")
    assert done.returncode == 0, done.stdout[-2000:]
    assert "Overfull" not in done.stdout
    assert "Float too large" not in done.stdout
    assert r"50\%\_x" in (awkward / "tables.tex").read_text(encoding="utf-8")


def test_claims_are_judged_and_never_enter_the_results(tmp_path):
    gains = {"yolo11s-ca-r8": 0.05, "yolo11n-ca-r4": -0.05}
    store = made_up_sweep(tmp_path, gains, sizes="n,s", noise=0.002, claims="blog")
    text = report(store)[0]
    verdicts = dict(re.findall(r"^\| (\d+[a-d]?)\. .* \| (.*) \|$", text, re.MULTILINE))
    assert len(verdicts) == 15
    assert [verdicts[number] for number in ("1c", "2a", "4", "1d")] == ["contradicted"] * 3 + ["undecided"]
    assert verdicts["1a"] == verdicts["7"] == "undecided (not measured in this sweep)"
    assert re.search(r"map: ca-r8 minus ca-r4 \| above 0 \| .* \| supported", text)
    assert "laim" not in store.latex_file.read_text()


def test_users_claim_across_an_axis_is_supported(tmp_path):
    check = (
        "{measure: map, of: ca-r8, train: {lr0: 8e-3}, minus: ca-r8, minus_train: {lr0: 0.01}, claimed: 3, within: 1}"
    )
    file = write(tmp_path / "mine.yaml", f"source: me\nclaims:\n- {{text: slower, model: yolo11n, checks: [{check}]}}")
    store = made_up_sweep(
        tmp_path, {"yolo11n-ca-r8-lr0=0.008": 0.03}, noise=0.002, grid__lr0="0.01,0.008", claims=str(file)
    )
    assert "| slower | supported |" in report(store)[0]
    write(file, "source: me\nclaims: [{text: x, checks: [{measure: map, of: ca-r8}]}]")
    assert "mine.yaml: claims.checks: a check needs exactly one" in cli("plan", store.path, status=2).stderr


def test_claim_waits_for_its_runs_and_allows_for_seeds_added_later(tmp_path):
    check = "{measure: map, of: ca-r8, minus: baseline, above: 0}"
    file = write(tmp_path / "mine.yaml", f"source: me\nclaims:\n- {{text: gains, model: yolo11n, checks: [{check}]}}")
    sweep = {"gains": {"yolo11n-ca-r8": 0.1}, "claims": str(file), "grid__ratio": 8}
    assert "| gains | undecided |" in report(made_up_sweep(tmp_path, **sweep, missing=["yolo11n-ca-r8-s2"]))[0]
    assert "| gains | supported |" in report(made_up_sweep(tmp_path, **sweep))[0]
    text = report(made_up_sweep(tmp_path, **sweep, seeds="0,1,2,3"))[0].replace("+", "")
    in_table = re.search(r"\| yolo11n-ca-r8 \|.* \| (\S+ \[.*\])", text.replace("*", ""))[1]
    assert f"| above 0 | {in_table} | supported |" in text
