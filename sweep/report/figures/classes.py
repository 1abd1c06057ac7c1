"""Figures by class: precision against recall, and confusion."""

import math

import numpy as np
from matplotlib.figure import Figure
from numpy.typing import NDArray

from sweep.report.figures.catalog import MAX_MATRIX, MAX_NAMED_CLASSES, Pair
from sweep.report.figures.style import COLOURS, COLUMN, DASHES, grid, with_legend
from sweep.store.records import CURVE_POINTS, Views

MAX_TICKS = 10


def precision_and_recall(pair: Pair) -> Figure:
    every = [*pair.views[0][0].curves]
    panels = [("all classes", every)] if every[1:] else []
    panels += [(pair.key.of_class(index), [index]) for index in pair.curve_classes]
    columns = math.ceil(math.sqrt(len(panels)))
    rows = math.ceil(len(panels) / columns)
    figure, axes = grid(rows, columns, COLUMN, 0.45 + 2.6 * rows / columns)
    recalls = np.linspace(0, 1, CURVE_POINTS)
    for place, (panel, (title, classes)) in enumerate(zip(axes.flat, panels, strict=False)):
        for index, (row, views) in enumerate(zip(pair.rows, pair.views, strict=True)):
            curve = np.mean([seen.curves[number] for seen in views for number in classes], 0)
            label = pair.key.label(row.variant.name)
            panel.plot(recalls, curve, color=COLOURS[2 * index], linestyle=DASHES[index], linewidth=1.1, label=label)
        panel.set(xlim=(0, 1), ylim=(0, 1.03))
        panel.set_title(title, y=1)
        for axis, is_outer in ((panel.xaxis, place + columns >= len(panels)), (panel.yaxis, place % columns == 0)):
            axis.set_ticks([0, 0.5, 1], ["0", "0.5", "1"] if is_outer else [""] * 3)
    for unused in axes.flat[len(panels) :]:
        unused.remove()
    axes[-1, 0].set_xlabel("Recall")
    figure.supylabel("Precision", fontsize="medium")
    return with_legend(figure)


def confusion(pair: Pair) -> Figure:
    count, shown = len(pair.comparison.data(pair.group).names), pair.most_frequent(MAX_MATRIX)
    is_named = count <= MAX_NAMED_CLASSES
    step = 1 if is_named else math.ceil(len(shown) / MAX_TICKS)
    places = range(0, len(shown) - (0 if is_named else step), step)
    ticks = {place: pair.key.of_class(place) if is_named else str(shown[place]) for place in places}
    ticks[len(shown)] = "none"
    side = min(1.2 + 0.25 * count, 2.9)
    figure, axes = grid(len(pair.rows), 1, COLUMN, 0.5 + side * len(pair.rows))
    for panel, row, views in zip(axes.flat, pair.rows, pair.views, strict=True):
        percent = _percent(views, [*shown, count], count)
        # On a square-root scale, so that rare confusions show.
        drawn = panel.imshow(np.sqrt(percent), cmap="Blues", vmin=0, vmax=10, interpolation="none")
        for (y, x), value in np.ndenumerate(percent) if is_named else ():
            if value >= 0.5:
                colour, size = "white" if value > 40 else "black", 7.5 if count < 8 else 6
                panel.text(x, y, f"{value:.0f}", ha="center", va="center", color=colour, size=size, in_layout=False)
        is_last = row is pair.rows[-1]
        panel.set_xticks([*ticks], ticks.values() if is_last else [""] * len(ticks), rotation=90 if is_named else 0)
        panel.set_yticks([*ticks], ticks.values())
        panel.set(title=pair.key.label(row.variant.name), xlabel="True" if is_last else "", ylabel="Predicted")
        panel.spines[:].set_visible(True)
    if not is_named:
        marks = [0, 5, 25, 50, 100]
        figure.colorbar(drawn, ax=axes, shrink=0.5).set_ticks([*np.sqrt(marks)], labels=[*map(str, marks)])
    return figure


def _percent(views: list[Views], shown: list[int], count: int) -> NDArray[np.float64]:
    place = {index: place for place, index in enumerate(shown)}
    matrix, totals = np.zeros((len(shown), len(shown))), np.zeros(count + 1)
    for predicted, true, number in (cell for seen in views for cell in seen.confusion):
        totals[true] += number
        if predicted in place and true in place:
            matrix[place[predicted], place[true]] += number
    return 100 * matrix / totals[shown].clip(1)
