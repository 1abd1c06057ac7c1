"""Figures over validation images. A copy for sharing has none, and shows the rest on grey."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.figure import Figure
from matplotlib.image import imread
from numpy.typing import NDArray

from sweep.report.compare import Comparison, Row
from sweep.report.figures.catalog import Pair, Panels
from sweep.report.figures.style import COLUMN, grid
from sweep.store.records import Box, Sample

MAX_NUMBERED_BOXES, MAX_LAYERS = 25, 8
GAP, TITLE, FOOT = 0.03, 0.2, 0.17  # inches
LONGEST_TITLE = 17  # characters over a panel, at the full size


def _pixels(comparison: Comparison, row: Row, index: int) -> NDArray[Any]:
    file = comparison.sweep.store.sample_file(row.variant.spec.dataset, index)
    with suppress(OSError, SyntaxError):
        return imread(file)
    return np.full((1, 1, 3), 190, np.uint8)


def _sheet(pair: Pair, first: str, samples: Sequence[Sample], foot: float) -> tuple[Figure, Any]:
    """A row for each image, and a column for it alone and for each model."""
    titles = [first, *(pair.key.label(row.variant.name) for row in pair.rows)]
    width = COLUMN / len(titles)
    heights = [width * min(max(sample.size[1] / sample.size[0], 0.3), 1.5) + foot for sample in samples]
    figure = Figure((COLUMN, total := TITLE + sum(heights)))
    panels, bottom = [], total - TITLE
    for sample, height in zip(samples, heights, strict=True):
        bottom -= height
        places = [
            (width * column + GAP / 2, bottom + foot, width - GAP, height - foot - GAP) for column in range(len(titles))
        ]
        line = [figure.add_axes((x / COLUMN, y / total, w / COLUMN, h / total)) for x, y, w, h in places]
        pixels = _pixels(pair.comparison, pair.rows[0], sample.image)
        for panel in line:
            panel.imshow(pixels, extent=(0, sample.size[0], sample.size[1], 0))
            panel.set_axis_off()
        panels.append(line)
    for panel, title in zip(panels[0], titles, strict=True):
        panel.set_title(title, y=1, size=7.5 * min(LONGEST_TITLE / len(title), 1))
    return figure, panels


def detections(pair: Pair) -> Figure:
    figure, panels = _sheet(pair, "Ground truth", [found[0] for found in pair.samples], FOOT)
    has_classes = len(pair.comparison.data(pair.group).names) > 1
    for (truth, *others), found in zip(panels, pair.samples, strict=True):
        numbered = has_classes and all(len(s.truth) + len(s.wrong) <= MAX_NUMBERED_BOXES for s in found)
        _boxes(truth, found[0].truth, "white", "-", numbered=numbered)
        for panel, sample in zip(others, found, strict=True):
            _boxes(panel, sample.right, "white", "-", numbered=numbered)
            _boxes(panel, sample.wrong, "#FFD000", (0, (2, 2)), numbered=numbered)
            errors = f"{sample.errors} error{'' if sample.errors == 1 else 's'}"
            panel.text(0.5, -0.03, errors, transform=panel.transAxes, ha="center", va="top")
    return figure


def _boxes(panel: Axes, boxes: Sequence[Box], colour: str, dashes: Any, *, numbered: bool) -> None:
    corners = [[(x1, y1), (x2, y1), (x2, y2), (x1, y2)] for x1, y1, x2, y2, _ in boxes]
    for edge, width, line in (("black", 1.2, "-"), (colour, 0.6, dashes)):  # the dark edge shows it on any image
        shapes = PolyCollection(corners, facecolors="none", edgecolors=edge, linewidths=width, linestyles=[line])
        panel.add_collection(shapes, autolim=False)
    plate = {"facecolor": "black", "linewidth": 0, "pad": 0.4}
    for x, y, _, _, index in boxes if numbered else ():
        panel.text(x, y, str(index), color=colour, size=5, ha="left", va="top", bbox=plate, clip_on=True)


def heat(pair: Pair) -> Figure:
    first = pair.views[0][0]
    samples = [sample for sample in first.samples if sample.image in first.heat]
    figure, panels = _sheet(pair, "Ground truth", samples, 0)
    for (truth, *others), sample in zip(panels, samples, strict=True):
        _boxes(truth, sample.truth, "white", "-", numbered=False)
        for panel, views in zip(others, pair.views, strict=True):
            # Its colours grow lighter as they grow hotter, so it reads in grey too.
            options = {"cmap": "inferno", "vmin": 0, "vmax": 100, "alpha": 0.7, "interpolation": "bilinear"}
            panel.imshow(views[0].heat[sample.image], extent=(0, sample.size[0], sample.size[1], 0), **options)
    return figure


def gates(shown: Panels) -> Figure:
    ((row,),) = shown.groups.values()
    maps = row.variant.done[row.seeds[0]].folder.gate_maps()
    layers = dict([*maps.layers.items()][:MAX_LAYERS]) if maps else {}
    count = len(next(iter(layers.values()), [None]))
    figure, axes = grid(count, len(layers) + 1, 2 * COLUMN, 0.8 + 1.5 * count * COLUMN / max(len(layers) + 1, 4))
    for index, panels in enumerate(axes):
        panels[0].imshow(_pixels(shown.comparison, row, index))
        for panel in panels:
            panel.set_axis_off()
    for column, (layer, found) in enumerate(layers.items(), 1):
        low, high = min(np.min(values) for values in found), max(np.max(values) for values in found)
        for panel, values in zip(axes[:, column], found, strict=True):
            panel.imshow(values, cmap="cividis", vmin=low, vmax=high, interpolation="none")
        axes[0, column].set_title(f"Layer {layer}\n{low:.3f} to {high:.3f}", y=1)
    figure.suptitle(f"{shown.key.label(row.variant.name)}, seed {row.seeds[0]}: dark is low, and light is high")
    return figure
