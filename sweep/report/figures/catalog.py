"""Which figures a report has, what each one shows, and its caption."""

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

from sweep.config.metrics import METRICS
from sweep.report.collect import score
from sweep.report.compare import BETTER, Comparison, Row
from sweep.store.records import SHOWN_CONFIDENCE, Sample, Views

NAMES = ("gain", "parameters", "sizes", "curves", "gates", "pr", "confusion", "detections", "heat")
MAX_PANELS, MAX_SERIES, MAX_CURVES, MAX_NAMED_CLASSES, MAX_MATRIX, MAX_SEEDS = 6, 7, 8, 12, 100, 20
LONGEST_CLASS, LONGEST_LABEL = 14, 26
DRAWABLE = re.compile("[ -~\xa1-\u024f\u0391-\u03a1\u03a3-\u03c9\u0400-\u045f]*")  # what Matplotlib's own font has


class Key:
    """A name that the font lacks, or that would not fit, is drawn as a number, which the caption explains."""

    def __init__(self, labels: Iterable[str], classes: Sequence[str] = ()) -> None:
        hard = [label for label in dict.fromkeys(labels) if not _fits(label, LONGEST_LABEL)]
        self._labels = {label: f"[{number}]" for number, label in enumerate(hard, 1)}
        self._classes = classes

    def label(self, text: str) -> str:
        return self._labels.get(text, text)

    def of_class(self, index: int) -> str:
        return self._classes[index] if _fits(self._classes[index], LONGEST_CLASS) else f"class {index}"

    def explained(self, classes: Iterable[int] = ()) -> str:
        entries = [f"{short} is {label}" for label, short in self._labels.items()]
        entries += [f"class {i} is {self._classes[i]}" for i in classes if self.of_class(i) != self._classes[i]]
        return f" Key: {'; '.join(entries)}." if entries else ""


def _fits(text: str, longest: int) -> bool:
    return len(text) <= longest and bool(DRAWABLE.fullmatch(text))


@dataclass(frozen=True)
class Panels:
    """Some groups, each with some of its rows."""

    comparison: Comparison
    groups: dict[str, list[Row]]

    @cached_property
    def key(self) -> Key:
        return Key([*self.groups, *(row.variant.name for rows in self.groups.values() for row in rows)])


@dataclass(frozen=True)
class Pair:
    """A baseline beside its leading variant, over the seeds at which both have their records."""

    comparison: Comparison
    group: str
    rows: list[Row]
    seeds: list[int]

    @cached_property
    def key(self) -> Key:
        return Key((row.variant.name for row in self.rows), self.comparison.data(self.group).names)

    @cached_property
    def views(self) -> list[list[Views]]:
        """By row and seed."""
        return [[found for seed in self.seeds if (found := row.variant.done[seed].folder.views())] for row in self.rows]

    def most_frequent(self, count: int) -> list[int]:
        objects = self.comparison.data(self.group).splits["val"].by_class
        return sorted(sorted(range(len(objects)), key=lambda index: -objects[index])[:count])

    @property
    def curve_classes(self) -> list[int]:
        return [index for index in self.most_frequent(MAX_CURVES) if index in self.views[0][0].curves]

    @cached_property
    def samples(self) -> list[list[Sample]]:
        """By image and row: where the variant does best against the baseline, in the middle, and worst."""
        images = [[*found] for found in zip(*(views[0].samples for views in self.views), strict=True)]
        images.sort(key=lambda found: found[-1].errors - found[0].errors)
        return [images[index] for index in sorted({0, len(images) // 2, len(images) - 1})]


@dataclass(frozen=True)
class Subject:
    shown: Panels | Pair
    caption: str


def subjects(comparison: Comparison) -> dict[str, Subject]:
    pair = _pair(comparison)
    return _of_scores(comparison) | (_of_pair(pair) if pair else {})


def _of_scores(comparison: Comparison) -> dict[str, Subject]:
    title, measure = METRICS[comparison.metric].title, score(comparison.metric)

    def subject(caption: str, is_shown: Callable[[Row], object], most: int | None, panels: int) -> Subject | None:
        found = {name: shown for name, rows in comparison.groups.items() if (shown := [*filter(is_shown, rows)])}
        groups = {}
        for name, rows in [*found.items()][:panels]:
            kept = sorted(rows, key=lambda row: (bool(row.variant.spec.changes), -(row.mean(measure) or 0)))[:most]
            groups[name] = [row for row in rows if row in kept]
        if len(found) > panels > 1:
            caption += f" The first {panels} models are shown."
        if most and most > 1 and any(len(found[name]) > most for name in groups):
            caption += f" Of the variants, the {most - 1} highest-scoring are shown."
        shown_panels = Panels(comparison, groups)
        return Subject(shown_panels, caption + shown_panels.key.explained()) if groups else None

    def scores(caption: str) -> Subject | None:
        return subject(caption, lambda row: row.seeds, MAX_SERIES, MAX_PANELS)

    found = {
        "gain": subject(
            f"Difference in {title} by ratio, in points, with 95% intervals where there are two seeds or more.",
            lambda row: row.gain and row.variant.spec.ratio and not row.variant.run.ticks,
            None,
            MAX_PANELS,
        ),
        "parameters": scores(f"{title} against parameters: mean and standard deviation over seeds."),
        "sizes": scores("AP by object size: mean and standard deviation over seeds."),
        "curves": scores(
            "Learning curves, as means over seeds. Losses are the sum of their three parts, on a log scale."
        ),
        "gates": subject(
            "Gate values of the first model's highest-scoring variant on validation images, as means over channels.",
            lambda row: row.seeds and row.variant.spec.inserts,
            1,
            1,
        ),
    }
    return {name: subject for name, subject in found.items() if subject}


def _pair(comparison: Comparison) -> Pair | None:
    """Of the first model with an established gain, or else of the first that has the records."""
    for group, rows in sorted(comparison.groups.items(), key=lambda item: BETTER not in map(Row.verdict, item[1])):
        winners = [row for row in rows if row.verdict() == BETTER]
        leader = max(winners, key=lambda row: row.gain.value if row.gain else 0, default=comparison.leader(group))
        shown = [next(r for r in rows if r.variant is leader.reference), leader] if leader else rows[:1]
        seeds = [seed for seed in shown[-1].seeds if all(row.variant.done[seed].has_views for row in shown)]
        if seeds:
            return Pair(comparison, group, shown, seeds[:MAX_SEEDS])
    return None


def _of_pair(pair: Pair) -> dict[str, Subject]:
    classes, seeds = len(pair.comparison.data(pair.group).names), len(pair.seeds)
    who = f"{pair.group}, {' and '.join(row.variant.name for row in pair.rows)}"
    over, first = f"{seeds} seeds" if seeds > 1 else "one seed", f"seed {pair.seeds[0]}, their first"
    numbers = " Classes go by their numbers in the table of boxes by class."
    pr = f"Precision against recall at IoU 0.5 for {who}: the mean of {over}."
    pr += f" Of the classes, the {MAX_CURVES} most frequent are shown." if classes > MAX_CURVES else ""
    confusion = (
        f"Confusion matrices of {who}, in percent of each column, over {over}, at confidence {SHOWN_CONFIDENCE} and "
        f"IoU {pair.views[0][0].confusion_iou}. The last row is objects that were missed, and the last column "
        "detections of nothing."
    )
    confusion += f" The {MAX_MATRIX} most frequent classes are shown." if classes > MAX_MATRIX else ""
    is_named = classes <= MAX_NAMED_CLASSES
    rule = (
        "the images at which the variant's errors compare best, in the middle and worst with the other's"
        if pair.rows[1:]
        else "the first, the middle and the last"
    )
    detections = (
        f"Detections of {who} ({first}) above confidence {SHOWN_CONFIDENCE}. Solid boxes are right at IoU 0.5, and "
        f"dashed ones wrong. Errors are wrong boxes and missed objects. Of {len(pair.views[0][0].samples)} validation "
        f"images, drawn before training, these are {rule}.{numbers if classes > 1 else ''}"
    )
    heat = (
        f"What {who} ({first}) look at: LayerCAM of the class scores, on the maps that feed the head, each scaled to "
        "its own peak. The validation images were drawn before training."
    )
    return {
        "pr": Subject(pair, pr + pair.key.explained(pair.curve_classes)),
        "confusion": Subject(
            pair, confusion + (pair.key.explained(range(classes)) if is_named else numbers + pair.key.explained())
        ),
        "detections": Subject(pair, detections + pair.key.explained()),
        "heat": Subject(pair, heat + pair.key.explained()),
    }
