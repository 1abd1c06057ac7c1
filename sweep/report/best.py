"""The run that `export best` stands for."""

from sweep.base.errors import InputError
from sweep.config.metrics import METRICS
from sweep.report.collect import score
from sweep.report.compare import BETTER, Comparison
from sweep.report.document import points, with_interval
from sweep.store.run_folder import RunFolder


def choose_best(comparison: Comparison, size: str | None) -> tuple[RunFolder, list[str]]:
    """The variant with the highest mean if its gain is established, and else its baseline, at the best seed."""
    rows = [
        row
        for row in comparison.rows
        if size is None or size in (row.variant.spec.size, row.variant.spec.model, row.variant.run.group_label)
    ]
    if len({row.variant.spec.model for row in rows}) != 1:
        models = dict.fromkeys(row.variant.spec.model for row in comparison.rows)
        raise InputError(f"best is chosen within one model. Pass --size with one of: {', '.join(models)}.")
    if len({row.variant.spec.dataset for row in rows}) > 1:
        groups = dict.fromkeys(row.variant.run.group_label for row in rows)
        raise InputError(f"best is chosen on one dataset. Pass --size with one of: {', '.join(groups)}.")
    measure, title = score(comparison.metric), METRICS[comparison.metric].title
    # After rounds, means are over different seeds, and only a winner's lead counts.
    winners = [row for row in rows if row.finding().standing == BETTER]
    top = max(winners or (row for row in rows if row.seeds), key=lambda row: row.mean(measure) or 0, default=None)
    chosen = top if top is None or top.verdict() == BETTER else comparison.groups[top.variant.run.group_label][0]
    if top is None or chosen is None or not chosen.seeds:
        raise InputError("best needs a finished baseline, and there is none yet")
    why = (
        f"{top.variant.run.variant_label} has the highest mean validation {title}{' of the winners' if winners else ''}"
    )
    if top.reference:
        outcome = "established" if chosen is top else "not established as a gain, so the baseline is chosen"
        why += f". Its difference from the baseline, {with_interval(top.gain)} points, is {outcome}"
    best = max(chosen.variant.done.values(), key=lambda done: measure(done) or 0)
    return best.folder, [f"{why}.", f"The best seed is {best.folder.run.spec.seed}, at {points(measure(best))}."]
