"""The figures. Every series has its own marker or dashes besides its colour, for print and for colour-blind readers."""

import io
import math
import warnings
from collections.abc import Callable
from typing import Any

import matplotlib
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.image import imread
from matplotlib.ticker import LogLocator, NullLocator

from sweep.config.metrics import METRICS, SIZE_METRICS
from sweep.report.collect import params, score
from sweep.report.compare import Comparison, Row, ratio_series

COLOURS = ("#000000", "#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9")  # Okabe and Ito's
MARKERS = "os^DvPX*<>"
DASHES = ("-", "--", "-.", ":", (0, (5, 1, 1, 1, 1, 1)))
STYLE: Any = {
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
    "text.parse_math": False,
}
DPI = 160

Groups = dict[str, list[Row]]


def draw(comparison: Comparison, name: str, groups: Groups) -> bytes:
    with matplotlib.rc_context(STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph")  # a module's name in a script that the font lacks
        content = io.BytesIO()
        DRAWERS[name](comparison, groups).savefig(content, format="png", dpi=DPI, metadata={"Software": None})
    return content.getvalue()


def _look(index: int) -> dict[str, Any]:
    return {"color": COLOURS[index % len(COLOURS)], "marker": MARKERS[index % len(MARKERS)], "markersize": 5}


def _panels(rows: int, columns: int, width: float = 3.4, height: float = 2.7) -> tuple[Figure, Any]:
    figure = Figure((width * columns + 1.2, height * rows), layout="constrained")
    return figure, figure.subplots(rows, columns, squeeze=False)


def _one_each(groups: Groups) -> tuple[Figure, list[tuple[Axes, list[Row]]]]:
    columns = min(len(groups), 3)
    figure, axes = _panels(math.ceil(len(groups) / columns), columns)
    for unused in axes.flat[len(groups) :]:
        unused.remove()
    for panel, group in zip(axes.flat, groups, strict=False):
        panel.set_title(group)
    return figure, list(zip(axes.flat, groups.values(), strict=False))


def _with_legend(figure: Figure) -> Figure:
    handles = {
        text: handle for axes in figure.axes for handle, text in zip(*axes.get_legend_handles_labels(), strict=True)
    }
    figure.legend(handles.values(), handles, loc="outside right center")
    return figure


def _gain(comparison: Comparison, groups: Groups) -> Figure:
    figure, panels = _one_each(groups)
    for axes, rows in panels:
        axes.sharey(panels[0][0])
        series = ratio_series(rows)
        ratios = sorted({row.variant.spec.ratio or 0 for found in series.values() for row in found})
        for index, (name, found) in enumerate(series.items()):
            gains = {ratios.index(row.variant.spec.ratio or 0): row.gain for row in found if row.gain}
            margins = [100 * (ends[1] - g.value) if (ends := g.interval()) else np.nan for g in gains.values()]
            x = np.array(list(gains)) + 0.5 * ((index + 0.5) / len(series) - 0.5)
            y = [100 * gain.value for gain in gains.values()]
            axes.errorbar(x, y, margins, linestyle="none", capsize=3, label=name, **_look(index + 1))
        axes.axhline(0, color="0.5", linewidth=0.8)
        axes.set_xticks(range(len(ratios)), map(str, ratios))
        ylabel = f"Δ {METRICS[comparison.metric].title} from {comparison.against or 'baseline'}"
        axes.set(xlabel="Reduction ratio", ylabel=ylabel, xlim=(-0.5, max(len(ratios), 1) - 0.5))
    return _with_legend(figure)


def _point(axes: Axes, x: float, row: Row, metric: str, index: int) -> None:
    if (mean := row.mean(score(metric))) is not None:
        std = row.std(score(metric))
        error = None if std is None else 100 * std
        axes.errorbar(x, 100 * mean, error, linestyle="none", capsize=2, label=row.variant.name, **_look(index))


def _parameters(comparison: Comparison, groups: Groups) -> Figure:
    figure, panels = _one_each(groups)
    for axes, rows in panels:
        for index, row in enumerate(rows):
            _point(axes, (row.mean(params) or 0) / 1e6, row, comparison.metric, index)
        axes.set(xlabel="Parameters (millions)", ylabel=f"{METRICS[comparison.metric].title} (points)")
        axes.locator_params("x", nbins=5)
    return _with_legend(figure)


def _sizes(comparison: Comparison, groups: Groups) -> Figure:
    figure, panels = _one_each(groups)
    for group, (axes, rows) in zip(groups, panels, strict=True):
        counts = comparison.data(group).splits["val"].scored_by_size
        for position, metric in enumerate(SIZE_METRICS):
            for index, row in enumerate(rows):
                _point(axes, position + 0.7 * ((index + 0.5) / len(rows) - 0.5), row, metric, index)
        labels = [f"{METRICS[metric].title}\nn = {n:,}" for metric, n in zip(SIZE_METRICS, counts, strict=True)]
        axes.set_xticks(range(3), labels)
        axes.set(ylabel="AP (points)", xlim=(-0.5, 2.5))
    return _with_legend(figure)


def _curves(_comparison: Comparison, groups: Groups) -> Figure:
    figure, axes = _panels(len(groups), 3, width=2.9, height=2.5)
    for (scores, train, val), (group, rows) in zip(axes, groups.items(), strict=True):
        for index, row in enumerate(rows):
            if row.seeds:
                mean = pd.concat([row.variant.done[seed].epochs for seed in row.seeds]).groupby("epoch").mean()
                look = _look(index) | {"linestyle": DASHES[index % len(DASHES)], "linewidth": 1.1, "markersize": 3}
                look["markevery"] = max(len(mean) // 6, 1)
                scores.plot(100 * mean["map"], label=row.variant.name, **look)
                for panel, split in ((train, "train_"), (val, "val_")):
                    panel.plot(mean.filter(like=split).sum(axis=1, skipna=False), **look)
        val.sharey(train)
        # An early epoch's validation loss can be fifty times the last one's, which would flatten every curve.
        train.set_yscale("log")
        train.yaxis.set(
            major_locator=LogLocator(subs=(1, 2, 3, 5)), major_formatter="{x:g}", minor_locator=NullLocator()
        )
        for panel, label in ((scores, "mAP50-95 (points)"), (train, "Training loss"), (val, "Validation loss")):
            panel.set(xlabel="Epoch", ylabel=label, title=group)
            panel.locator_params("x", integer=True, nbins=6)
    return _with_legend(figure)


def _gates(comparison: Comparison, groups: Groups) -> Figure:
    sweep = comparison.sweep
    gated = [row for row in next(iter(groups.values())) if row.seeds and row.variant.spec.inserts]
    row = max(gated, key=lambda row: row.mean(score(comparison.metric)) or 0)
    maps = row.variant.done[row.seeds[0]].folder.gate_maps()
    layers = maps.layers if maps else {}
    images = len(next(iter(layers.values()), [None]))
    figure, axes = _panels(images, len(layers) + 1, width=1.6, height=1.5)
    for index, panels in enumerate(axes):
        sample = sweep.store.sample_file(row.variant.spec.dataset, index)
        if sample.exists():
            panels[0].imshow(imread(sample))
        else:
            panels[0].text(0.5, 0.5, f"validation\nimage {index + 1}", ha="center", va="center")
        for panel in panels:
            panel.set_axis_off()
    for column, (layer, found) in enumerate(layers.items(), 1):
        low, high = min(np.min(values) for values in found), max(np.max(values) for values in found)
        drawn = [axes[i, column].imshow(values, cmap="cividis", vmin=low, vmax=high) for i, values in enumerate(found)]
        axes[0, column].set_title(f"Layer {layer}")
        figure.colorbar(drawn[0], ax=axes[:, column], location="bottom", ticks=[low, high], format="%.3f", shrink=0.7)
    figure.suptitle(row.variant.done[row.seeds[0]].folder.run.label)
    return figure


DRAWERS: dict[str, Callable[[Comparison, Groups], Figure]] = {
    "gain": _gain,
    "parameters": _parameters,
    "sizes": _sizes,
    "curves": _curves,
    "gates": _gates,
}
