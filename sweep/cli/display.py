"""The commands' results, on standard output."""

from __future__ import annotations

import json
from typing import TYPE_CHECKING

from sweep.api.wording import STATUS_HEADER, duration, introduction, model_lines, run_facts, status_cells, tally
from sweep.base.columns import columns

if TYPE_CHECKING:
    from sweep.api.control import SweepStatus
    from sweep.api.estimate import Forecast
    from sweep.planning.plan import Plan
    from sweep.report.compare import Comparison

GB = 1e9


def say(*lines: str) -> None:
    print(*lines, sep="\n")


def show_plan(plan: Plan, estimate: Forecast | None, *, as_json: bool) -> None:
    statuses = [folder.status() for folder in plan.folders]
    kept, peak = estimate.disk_bytes if estimate else plan.disk_bytes()
    settling, lines = {}, []
    if plan.config.settle:
        from sweep.api.prospects import runs_to_settle, settling_lines

        lines = settling_lines(plan, settling := runs_to_settle(plan))
    if as_json:
        summary = {"dataset": plan.data.model_dump(), "changes": plan.notes, "disk_bytes": peak}
        summary["datasets"] = {path: audit.model_dump() for path, audit in plan.datasets.items()}
        timing = (
            {"estimate": {"hours": estimate.seconds / 3600, "memory_bytes": estimate.memory_bytes}} if estimate else {}
        )
        print(
            json.dumps(
                {"runs": [*map(run_facts, statuses)], **summary, **timing, **({"settle": settling} if settling else {})}
            )
        )
        return
    say(introduction(plan), *model_lines(plan), "")
    rows = [
        [
            *(status.run.label, status.run.run_id, status.state),
            *(f"{value:.1f}" for value in plan.size_of(status.run)),
            f"{plan.pflop_of(status.run):,.3f}",
        ]
        for status in statuses
    ]
    say(*columns(["Run", "Id", "State", "≈ Params (M)", "≈ GFLOPs", "≈ Training PFLOP"], rows, (0, 1, 2)))
    say(f"\nDisk: about {kept / GB:.2f} GB of weights to keep, and up to {peak / GB:.2f} GB with checkpoints.")
    if estimate:
        say(f"Time: about {duration(estimate.seconds)} ({estimate.seconds / 3600:,.2f} hours) on {estimate.devices}.")
        gpu = f", and {estimate.gpu_bytes / GB:.1f} GB on each GPU" if estimate.gpu_bytes else ""
        say(f"Memory: about {estimate.memory_bytes / GB:.1f} GB{gpu}.")
    elif plan.left():
        say("--estimate times a few real steps, and predicts hours and memory.")
    if lines:
        say("The runs, disk and time above reach to the end of the next round.", *lines)


def show_status(sweep: SweepStatus, *, as_json: bool) -> None:
    jobs = [sweep.jobs.get(status.run.run_id) for status in sweep.runs]
    if as_json:
        runs = [
            run_facts(status)
            | {"epochs_done": status.epochs_done, "map": status.map, "cause": status.cause}
            | {"job_id": job and job.job_id, "queue_state": job and job.state}
            for status, job in zip(sweep.runs, jobs, strict=True)
        ]
        print(
            json.dumps(
                {"runs": runs, "spent_hours": sweep.spent / 3600, "rounds": sweep.rounds, "standings": sweep.standings}
            )
        )
        return
    extra = ["Job"] if sweep.jobs else []
    rows = [
        status_cells(status) + ([f"{job.job_id} {job.state}" if job else ""] if sweep.jobs else [])
        for status, job in zip(sweep.runs, jobs, strict=True)
    ]
    say(*columns([*STATUS_HEADER, *extra], rows, (0, 1, len(STATUS_HEADER))))
    say("\n".join(["", tally(sweep.runs), *(f"{s.run.label} failed: {s.cause}" for s in sweep.runs if s.cause)]))
    if sweep.budget:
        say(f"Budget: {duration(sweep.spent)} of {duration(3600 * sweep.budget)} spent.")
    if sweep.rounds:
        say("", *(f"{group}: {state}" for group, state in sweep.rounds.items()))
        cells = [[*map(str, standing.values())] for standing in sweep.standings]
        say(*columns(["Variant", "Seeds", "Δ from baseline", "Standing"], cells, (0, 3)))


def show_answer(comparison: Comparison) -> None:
    from sweep.report.compose import in_brief

    say(in_brief(comparison), f"\nReport: {comparison.sweep.store.report_file}")
