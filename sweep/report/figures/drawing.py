"""A figure, as the content of its files."""

import io
from collections.abc import Callable, Sequence
from typing import Any

import matplotlib
from matplotlib.figure import Figure

from sweep.report.figures import classes, images, scores
from sweep.report.figures.catalog import Pair, Panels
from sweep.report.figures.style import STYLE

DPI = 300
# Without a date or a version, so that the same results give the same bytes.
OPTIONS: dict[str, Any] = {
    "png": {"metadata": {"Software": None}, "pil_kwargs": {"compress_level": 3}},
    "pdf": {"metadata": {"CreationDate": None, "Creator": None, "Producer": None}},
}
DRAWERS: dict[str, Callable[[Any], Figure]] = {
    "gain": scores.gain,
    "parameters": scores.parameters,
    "sizes": scores.sizes,
    "curves": scores.curves,
    "pr": classes.precision_and_recall,
    "confusion": classes.confusion,
    "gates": images.gates,
    "detections": images.detections,
    "heat": images.heat,
}


def draw(name: str, shown: Panels | Pair, formats: Sequence[str]) -> list[bytes]:
    contents = []
    with matplotlib.rc_context(STYLE):
        figure = DRAWERS[name](shown)
        if layout := figure.get_layout_engine():  # once, where each file would have it done again
            layout.execute(figure)
            figure.set_layout_engine(None)
        for kind in formats:
            figure.savefig(content := io.BytesIO(), format=kind, dpi=DPI, **OPTIONS[kind])
            contents.append(content.getvalue())
    return contents
