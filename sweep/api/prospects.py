"""What is still ahead of a sweep, in runs and hours."""

from dataclasses import asdict
from typing import Any

from sweep.api.wording import duration
from sweep.base.phrases import first_few, quoted
from sweep.planning.cutting import tasks_of
from sweep.planning.plan import Plan
from sweep.report.collect import collect
from sweep.report.compare import arrange
from sweep.report.courses import Rounds
from sweep.report.document import points
from sweep.report.settled import MAX_NAMED, in_points, round_of


def _rounds(plan: Plan) -> dict[str, Rounds]:
    return arrange(collect(plan.store, plan.manifest)).rounds if plan.config.settle else {}


def runs_to_settle(plan: Plan) -> dict[str, dict[str, Any]]:
    """By baseline."""
    groups = _rounds(plan)
    return {
        group: asdict(rounds.prospects(1 / len(groups)))
        | {"fixed": rounds.fixed_runs, "noise": rounds.noise, "noise_is_measured": bool(rounds.course.noise)}
        for group, rounds in groups.items()
    }


def settling_lines(plan: Plan, found: dict[str, dict[str, Any]]) -> list[str]:
    lines = []
    for group, runs in found.items():
        source = (
            "as measured" if runs["noise_is_measured"] else "which is assumed: twice that takes four times the runs"
        )
        lines.append(
            f"{group}: settling {in_points(plan.config.settle or 0)} takes from {runs['fewest']:,} to about "
            f"{runs['most']:,} runs in all. Expect {runs['if_none_gains']:,} if nothing gains, and "
            f"{runs['if_one_gains']:,} if one variant gains that much. A fixed design takes {runs['fixed']:,}. "
            f"A run's noise is {points(runs['noise'])} points, {source}."
        )
    return lines


def pause_note(plan: Plan) -> str:
    """The hours ahead are those spent, in the ratio of the work left to the work done."""
    statuses, tasks = [folder.status() for folder in plan.folders], tasks_of(plan.job, plan.runs)
    parts = [1 if s.state == "done" else s.progress.step / s.progress.steps if s.progress else 0 for s in statuses]
    done = sum(part * task.cost for part, task in zip(parts, tasks, strict=True))
    left, spent = sum(task.cost for task in tasks) - done, plan.store.spent() or 0
    lines = [
        f"Paused within the budget, after {duration(spent)}. {len(plan.left())} of {len(tasks)} runs are not done."
    ]
    groups = {group: rounds for group, rounds in _rounds(plan).items() if rounds.course.waiting}
    for group, rounds in groups.items():
        ahead = rounds.prospects(1 / len(groups))
        further = (ahead.if_none_gains + ahead.if_one_gains) // 2 - ahead.fewest
        costs = [task.cost for task, run in zip(tasks, plan.runs, strict=True) if run.group_label == group]
        left += further * sum(costs) / len(costs)
        names = first_few([rounds.variants[row].name for row in rounds.course.waiting[1:]], MAX_NAMED)
        lines.append(
            f"{group} is in {round_of(rounds)}. Open: {names}. Expect about {further:,} runs after this round."
        )
    needed = spent * left / done if done else None
    lines += [f"That is about {duration(needed)} more."] if needed else []
    total = max(1.2 * (spent + (needed or spent)), 1.2 * 3600 * (plan.config.budget or 0))
    budget = f"{int(total // 3600) + 1}h" if total > 3600 else f"{int(total // 60) + 1}m"
    return "\n".join([*lines, f"To go on: ca-sweep run {quoted(plan.store.path)} --budget {budget}"])
