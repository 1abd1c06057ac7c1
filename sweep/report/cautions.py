"""What a reader must know beside the verdicts."""

import numpy as np

from sweep.base.phrases import first_few
from sweep.config.changes import Remodel, Replace
from sweep.config.metrics import METRICS
from sweep.report.collect import Finished, Sweep, score
from sweep.report.compare import BETTER, LAST, TEST, UNDETECTED, Comparison
from sweep.report.conditions import eager_runs, inexact_runs, mixed_conditions
from sweep.report.document import points
from sweep.report.settled import FLATTERED
from sweep.report.tables import fresh_share
from sweep.stats.collapse import collapsed
from sweep.stats.differences import has_learned

MAX_NAMED = 20
LEAST_EFFECT = 0.001  # a module that changes its input by less than this has not switched on


def cautions(comparison: Comparison) -> list[str]:
    sweep = comparison.sweep
    return [
        *_damaged_records(sweep),
        *_several_looks(comparison),
        *_collapsed_runs(comparison),
        *_random_start(sweep),
        *_other_models(comparison),
        *_idle_modules(comparison),
        *_disagreements(comparison),
        *_late_choices(sweep),
        *(text for data in sweep.manifest.datasets for text in data.cautions),
        *mixed_conditions(sweep),
        *eager_runs(sweep),
        *inexact_runs(sweep),
    ]


def _damaged_records(sweep: Sweep) -> list[str]:
    """Of those that have been read."""
    folders = (done.folder for done in sweep.finished())
    files = [f"runs/{folder.path.name}/{name}" for folder in folders for name in sorted(folder.damaged)]
    way_out = "Copy them again from the original folder. The runs' scores still hold."
    return [f"Damaged or missing, and so left out: {first_few(files, MAX_NAMED)}. {way_out}"] if files else []


def _several_looks(comparison: Comparison) -> list[str]:
    notes = [FLATTERED] if any(rounds.course.rounds for rounds in comparison.rounds.values()) else []
    by_hand = [row for group, rows in comparison.groups.items() if group not in comparison.rounds for row in rows]
    if counts := sorted({n for row in by_hand for n in comparison.looks([row.variant]) if n < len(row.seeds)}):
        notes.append(
            f"The seeds were changed after results existed, at {first_few([*map(str, counts)], MAX_NAMED)} seeds. "
            "Verdicts are stricter and intervals wider, to allow for that."
        )
    return notes


def _collapsed_runs(comparison: Comparison) -> list[str]:
    sweep, named = comparison.sweep, []
    for group, variants in sweep.groups.items():
        table = comparison.table(group, score(sweep.metric))
        for variant, seed in collapsed(table) if has_learned(table) else ():
            others = np.nanmedian(np.delete(table[variant], seed))
            label = variants[variant].done[sweep.seeds[seed]].folder.run.label
            named.append(f"{label} ({points(table[variant, seed])}, where its other seeds have {points(others)})")
    if not named:
        return []
    return [
        f"These runs collapsed: {first_few(named, MAX_NAMED)}. They are kept in every figure, which widens the "
        "intervals. See their epochs.csv, and consider a lower lr0."
    ]


def _random_start(sweep: Sweep) -> list[str]:
    if not any(change.start == "random" for run in sweep.manifest.runs for change in run.spec.inserts):
        return []
    return [
        "Gates with a random start scale their block's output from the first step, CA's by about a quarter. Their "
        "differences mix the effect of that start with the attention's. train.gate_init=identity measures the "
        "attention alone."
    ]


def _other_models(comparison: Comparison) -> list[str]:
    rows = [row for row in comparison.rows if any(isinstance(c, Remodel | Replace) for c in row.variant.spec.changes)]
    others = [row.variant.run.variant_label for row in rows if row.variant.spec.is_another_generation]
    fresh = [
        f"{row.variant.run.variant_label} ({fresh_share(row)})"
        for row in rows
        if row.seeds and row.variant.spec.recipe.pretrained
    ]
    notes = {
        "These rows are of another generation than their baseline, so they compare models and are no ablation": others,
        "Layers that start fresh beside pretrained ones can lose for that alone. Their share of the weights": fresh,
    }
    return [f"{text}: {first_few(labels, MAX_NAMED)}." for text, labels in notes.items() if labels]


def _idle_modules(comparison: Comparison) -> list[str]:
    def is_idle(done: Finished) -> bool:
        effects = [gate.effect for gate in done.result.gates]
        return bool(effects) and all(effect is not None and effect < LEAST_EFFECT for effect in effects)

    idle = [
        f"{row.variant.run.variant_label} ({count} of {len(row.variant.done)} seeds)"
        for row in comparison.rows
        if (count := sum(map(is_idle, row.variant.done.values())))
    ]
    if not idle:
        return []
    return [
        f"These modules never switched on, and change no layer's output by {LEAST_EFFECT:.1%}: "
        f"{first_few(idle, MAX_NAMED)}. That says nothing of what they could do. Train for longer, or compare "
        "train.gate_init=random."
    ]


def _disagreements(comparison: Comparison) -> list[str]:
    notes = []
    for key, place in ((LAST, "At the last epoch"), (TEST, "On the test split")):
        others = [
            f"{row.variant.run.variant_label} has {other}"
            if other == UNDETECTED
            else f"{row.variant.run.variant_label} is {other}"
            for row in comparison.rows
            if (other := row.verdict(key)) and row.verdict() not in (None, other)
            if not row.finding().standing or BETTER in (row.verdict(), other)
        ]
        if others:
            notes.append(
                f"{place}, which is exploratory, the result disagrees with the verdict: {first_few(others, MAX_NAMED)}."
            )
    return notes


def _late_choices(sweep: Sweep) -> list[str]:
    manifest, notes = sweep.manifest, []
    if manifest.earlier_metrics:
        earlier = " and ".join(METRICS[name].title for name in manifest.earlier_metrics)
        notes.append(
            f"{METRICS[sweep.metric].title} was chosen as the metric after results existed, in place of {earlier}. "
            "The verdicts do not allow for that choice."
        )
    late = set(manifest.added_later)
    if added := list(dict.fromkeys(run.variant_label for run in manifest.runs if run.run_id in late)):
        notes.append(f"These variants were added after results existed: {first_few(added, MAX_NAMED)}.")
    return notes
