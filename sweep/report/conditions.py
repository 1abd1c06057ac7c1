"""The circumstances under which runs trained, and the runs whose circumstances were unusual."""

from collections.abc import Callable

from sweep.base.phrases import first_few
from sweep.report.collect import Sweep
from sweep.store.records import Environment

MAX_NAMED = 30


def hardware(environment: Environment) -> str:
    profile = environment.profile
    threads = f", {profile.threads} thread a run" if profile.device == "cpu" else ""
    layout = "channels-last" if profile.channels_last else "channels-first"
    layout += ", fused kernels" if profile.fused else ""
    return f"{profile.name}{threads}, {profile.mixed_precision} where amp is auto, {layout}, {environment.step} step"


def software(environment: Environment) -> str:
    return ", ".join(f"{name} {version}" for name, version in environment.versions.items())


def mixed_conditions(sweep: Sweep) -> list[str]:
    """Which runs did not train wholly as most of their comparison did."""
    notes = []
    facets: dict[str, Callable[[Environment], str]] = {"hardware": hardware, "versions": software}
    for group, variants in sweep.groups.items():
        for facet, read in facets.items():
            runs: dict[str, list[str]] = {}
            for done in (done for variant in variants for done in variant.done.values()):
                for value in dict.fromkeys(map(read, done.result.environments)):
                    runs.setdefault(value, []).append(done.folder.run.label)
            usual, *others = sorted(runs, key=lambda value: -len(runs[value])) or [""]
            for other in others:
                notes.append(
                    f"{group} mixes {facet}. Most runs used {usual}, "
                    f"but these trained wholly or partly with {other}: {first_few(runs[other], MAX_NAMED)}."
                )
    return notes


def eager_runs(sweep: Sweep) -> list[str]:
    """Which runs went without CUDA graphs on a GPU, and why."""
    return [
        f"These runs trained without CUDA graphs, and so more slowly, because {why}: {labels}."
        for why, labels in _runs_by(sweep, lambda environment: environment.why_eager).items()
    ]


def inexact_runs(sweep: Sweep) -> list[str]:
    return [
        f"These runs cannot be repeated or resumed to the bit, because {why} on a GPU: {labels}. "
        "Their scores are as sound as any other run's."
        for why, labels in _runs_by(sweep, lambda environment: environment.why_inexact).items()
    ]


def _runs_by(sweep: Sweep, reason: Callable[[Environment], str | None]) -> dict[str, str]:
    runs: dict[str, list[str]] = {}
    for done in sweep.finished():
        for why in dict.fromkeys(filter(None, map(reason, done.result.environments))):
            runs.setdefault(why, []).append(done.folder.run.label)
    return {why: first_few(labels, MAX_NAMED) for why, labels in runs.items()}
