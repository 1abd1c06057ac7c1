"""The main table, the figures and the paragraph of method."""

import re
import sys
import warnings

import pytest
from matplotlib.font_manager import findfont, get_font
from PIL import Image

import sweep
from sweep.report.collect import collect
from sweep.report.compare import compare
from sweep.report.figures.catalog import DRAWABLE, NAMES, subjects
from tests.report.made_up import made_up_sweep
from tests.report.test_write import report
from tests.support import rows


def main_table(text):
    _, table, note = text.partition("**Results on validation")[2].split("\n\n")[:3]
    header, _, *lines = ([cell.strip() for cell in line.strip("|").split("|")] for line in table.splitlines())
    return {line[0]: dict(zip(header, line, strict=True)) for line in lines}, note


def test_main_table_is_the_same_in_each_format_and_bold_only_where_established(tmp_path):
    store = made_up_sweep(tmp_path, {"yolo11n-ca-r8": 0.05, "yolo11n-ca-r4": 0.004})
    text = report(store)[0]
    table, note = main_table(text)
    assert text.index("**Results on validation") < text.index("## ")
    assert [label for label, cells in table.items() if "**" in "".join(cells.values())] == ["yolo11n-ca-r8"]
    cells, found = table["yolo11n-ca-r8"], rows(store.table_file("table"))[2]
    assert [cells[name] for name in ("P", "R", "F1", "MB", "AP_S")] == ["80.0", "60.0", "68.6", "4.1", "n/a"]
    assert cells["mAP50-95"] == f"**{100 * float(found['map']):.2f} ± {100 * float(found['std']):.2f}**"
    assert cells["FPS"] == f"{float(found['fps']):.1f}"
    assert note.endswith("at batch 1, 640 px and fp32, on a CPU, one thread, with PyTorch 2.0.")
    assert store.latex_file.read_text().count(r"\textbf") == 3
    assert sweep.load(store.path).table["verdict"][2] == found["verdict"] == "better"
    method = text.partition("## Method\n\n")[2].partition("\n")[0]
    assert all(words in method for words in ("5 epochs", "3 seeds", "Holm's correction for 5", "a CPU", "torch 2.0"))


def test_table_says_when_variants_were_timed_under_other_loads(tmp_path):
    note = main_table(report(made_up_sweep(tmp_path, {"load on yolo11n-ca-r4": 1}))[0])[1]
    assert "not timed under the same load: the machine's own speed differed by 50%" in note


def test_examples_show_the_variants_worst_image_as_well_as_its_best(tmp_path):
    pair = subjects(compare(collect(made_up_sweep(tmp_path, {"yolo11n-ca-r8": 0.05})), None))["detections"].shown
    assert [row.variant.name for row in pair.rows] == ["baseline", "ca-r8"]
    every = [b.errors - a.errors for a, b in zip(pair.views[0][0].samples, pair.views[1][0].samples, strict=True)]
    assert [b.errors - a.errors for a, b in pair.samples] == [min(every), sorted(every)[2], max(every)]


@pytest.mark.figures
def test_figures_are_for_print_and_have_no_empty_boxes(tmp_path):
    store = made_up_sweep(tmp_path, {}, names=["划痕", "$x_$", "é"], grid__ratio=8)
    with warnings.catch_warnings(action="error"):  # Matplotlib warns of each glyph that it lacks
        text = report(store)[0]
    assert "Key: class 0 is 划痕." in text
    for name in NAMES:
        with Image.open(store.figure_file(name, "png")) as image:
            assert round(image.info["dpi"][0]) == 300
        assert not re.search(rb"/Subtype /Type3", store.figure_file(name, "pdf").read_bytes())
    assert b"/Subtype /Image" not in store.figure_file("pr", "pdf").read_bytes()
    drawable = {code for code in range(sys.maxunicode) if DRAWABLE.fullmatch(chr(code))}
    assert drawable <= get_font(findfont("DejaVu Sans")).get_charmap().keys()
