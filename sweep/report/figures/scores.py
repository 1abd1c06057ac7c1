"""Figures of scores, with a panel for each baseline."""

import math
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullLocator

from sweep.config.metrics import METRICS, SIZE_METRICS
from sweep.report.collect import params, score
from sweep.report.compare import Row, ratio_series
from sweep.report.figures.catalog import Panels
from sweep.report.figures.style import COLUMN, DASHES, grid, look, with_legend

MAX_TICKS = 10


def _one_each(shown: Panels) -> tuple[Figure, list[tuple[Axes, list[Row]]]]:
    columns = min(len(shown.groups), 2)
    rows = math.ceil(len(shown.groups) / columns)
    figure, axes = grid(rows, columns, COLUMN * columns, 2.2 * rows)
    for unused in axes.flat[len(shown.groups) :]:
        unused.remove()
    for panel, group in zip(axes.flat, shown.groups, strict=False):
        panel.set_title(shown.key.label(group), y=1)
    return figure, list(zip(axes.flat, shown.groups.values(), strict=False))


def _numbers(shown: Panels) -> dict[str, int]:
    """A variant looks the same in every panel."""
    names = dict.fromkeys(row.variant.name for rows in shown.groups.values() for row in rows)
    return {name: number for number, name in enumerate(names)}


def gain(shown: Panels) -> Figure:
    figure, panels = _one_each(shown)
    comparison, numbers = shown.comparison, dict[str, int]()
    for axes, rows in panels:
        axes.sharey(panels[0][0])
        series = ratio_series(rows)
        ratios = sorted({row.variant.spec.ratio or 0 for row in rows})
        for index, (name, found) in enumerate(series.items()):
            gains = {ratios.index(row.variant.spec.ratio or 0): row.gain for row in found if row.gain}
            margins = [100 * (ends[1] - g.value) if (ends := g.interval()) else np.nan for g in gains.values()]
            x = np.array(list(gains)) + 0.7 * ((index + 0.5) / len(series) - 0.5)
            y = [100 * gain.value for gain in gains.values()]
            label = name if (short := shown.key.label(found[0].variant.name)) == found[0].variant.name else short
            style = look(numbers.setdefault(name, len(numbers)) + 1)
            axes.errorbar(x, y, margins, linestyle="none", linewidth=1, capsize=1.5, label=label, **style)
        axes.axhline(0, color="0.5", linewidth=0.8)
        every = math.ceil(len(ratios) / MAX_TICKS)
        axes.set_xticks(range(0, len(ratios), every), map(str, ratios[::every]))
        ylabel = f"Δ {METRICS[comparison.metric].title} (points)"
        axes.set(xlabel="Reduction ratio", ylabel=ylabel, xlim=(-0.5, len(ratios) - 0.5))
    return with_legend(figure)


def _point(axes: Axes, x: float, row: Row, metric: str, shown: Panels) -> None:
    if (mean := row.mean(score(metric))) is not None:
        std, name = row.std(score(metric)), row.variant.name
        style: dict[str, Any] = look(_numbers(shown)[name]) | {"linestyle": "none", "linewidth": 1, "capsize": 1.5}
        axes.errorbar(x, 100 * mean, None if std is None else 100 * std, label=shown.key.label(name), **style)


def parameters(shown: Panels) -> Figure:
    figure, panels = _one_each(shown)
    metric = shown.comparison.metric
    for axes, rows in panels:
        for row in rows:
            _point(axes, (row.mean(params) or 0) / 1e6, row, metric, shown)
        axes.set(xlabel="Parameters (millions)", ylabel=f"{METRICS[metric].title} (points)")
        axes.locator_params(nbins=5)
        axes.ticklabel_format(useOffset=False)
    return with_legend(figure)


def sizes(shown: Panels) -> Figure:
    figure, panels = _one_each(shown)
    for group, (axes, rows) in zip(shown.groups, panels, strict=True):
        counts = shown.comparison.data(group).splits["val"].scored_by_size
        for position, metric in enumerate(SIZE_METRICS):
            for index, row in enumerate(rows):
                _point(axes, position + 0.7 * ((index + 0.5) / len(rows) - 0.5), row, metric, shown)
        labels = [f"{METRICS[metric].title}\nn = {n:,}" for metric, n in zip(SIZE_METRICS, counts, strict=True)]
        axes.set_xticks(range(3), labels)
        axes.set(ylabel="AP (points)", xlim=(-0.5, 2.5))
        axes.locator_params("y", nbins=5)
    return with_legend(figure)


def curves(shown: Panels) -> Figure:
    figure, axes = grid(len(shown.groups), 3, 2 * COLUMN, 1.9 * len(shown.groups))
    for (scores, train, val), (group, rows) in zip(axes, shown.groups.items(), strict=True):
        for row in rows:
            mean = pd.concat([row.variant.done[seed].epochs for seed in row.seeds]).groupby("epoch").mean()
            number = _numbers(shown)[row.variant.name]
            style = look(number) | {"linestyle": DASHES[number % len(DASHES)], "linewidth": 1, "markersize": 2.5}
            style["markevery"] = max(len(mean) // 6, 1)
            scores.plot(100 * mean["map"], label=shown.key.label(row.variant.name), **style)
            for panel, split in ((train, "train_"), (val, "val_")):
                panel.plot(mean.filter(like=split).sum(axis=1, skipna=False), **style)
        val.sharey(train)
        # An early epoch's validation loss can be fifty times the last one's, which would flatten every curve.
        train.set_yscale("log")
        train.yaxis.set(
            major_locator=LogLocator(subs=(1, 2, 3, 5)), major_formatter="{x:g}", minor_locator=NullLocator()
        )
        for panel, label in ((scores, "mAP50-95 (points)"), (train, "Training loss"), (val, "Validation loss")):
            panel.set(xlabel="Epoch", ylabel=label)
            panel.set_title(shown.key.label(group), y=1)
            panel.locator_params("x", integer=True, nbins=5)
    return with_legend(figure)
