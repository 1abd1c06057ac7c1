"""The data and the method: what a paper's ablation section has to state."""

import re
from collections.abc import Callable, Iterator

from sweep.base.phrases import first_few
from sweep.config.attentions import chain
from sweep.config.changes import Replace
from sweep.config.families import BACKBONE
from sweep.config.metrics import METRICS
from sweep.config.spec import Run
from sweep.report.collect import Finished, Sweep
from sweep.report.document import Block, Bullets, Table
from sweep.report.settled import METHOD
from sweep.store.records import Audit, Environment

MAX_NAMED = 30


def data_sections(sweep: Sweep) -> list[Block]:
    names = {run.spec.dataset: run.extra_axes.get("dataset") for run in sweep.manifest.runs}
    return [block for data in sweep.manifest.datasets for block in _data_section(data, names.get(data.fingerprint))]


def _data_section(data: Audit, name: str | None) -> list[Block]:
    title = f"{name}: " if name else ""
    splits = [
        [name, *(f"{n:,}" for n in (s.images, s.background, sum(s.by_size), *s.by_size, sum(s.crowd_by_size)))]
        for name, s in data.splits.items()
    ]
    classes = [
        [name, str(i), *(f"{s.by_class[i]:,}" for s in data.splits.values())] for i, name in enumerate(data.names)
    ]
    header = ["Split", "Images", "Without boxes", "Boxes", "Small", "Medium", "Large", "Of them ignored"]
    return [
        f"{title}{data.format} format, fingerprint {data.fingerprint[:12]}. Small is under 32×32 pixels of the "
        "original image, and large from 96×96. Crowd regions and VOC's difficult objects are ignored in training and "
        "scoring.",
        Table(f"{title}Images and boxes", header, splits),
        Table(f"{title}Boxes by class", ["Class", "Number", *data.splits], classes),
        Bullets(data.notes or ["The audit found nothing to mend or to warn of."]),
    ]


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


def method_section(sweep: Sweep) -> list[Block]:
    finished = sweep.finished()
    environments = [environment for done in finished for environment in done.result.environments]
    limit = " or ".join(_distinct([str(data.splits["val"].detection_limit) for data in sweep.manifest.datasets]))
    variants = (variant for group in sweep.groups.values() for variant in group)
    facts = sorted((fact for variant in variants for fact in _model_facts(variant.run)), key=lambda fact: fact[0])
    changes = _changes(sweep)
    as_far_as = ", as far as their layers and recipes match" if changes else ""
    items = [
        f"Seeds: {', '.join(map(str, sweep.seeds))}. Within a seed, a baseline and its variants start from the same "
        f"weights and see the same batches{as_far_as}.",
        *changes,
        *(fact for _, fact in facts),
        *(
            f"{done.folder.run.spec.model} loads {done.result.loaded_share:.1%} of its parameters from that file."
            for done in finished
            if done.result.loaded_share is not None
        ),
        *(fact for done in finished for fact in _head(done)),
        *map(_optimizer, finished),
        "Scores are those of the EMA weights at the epoch with the highest validation mAP50-95, without early "
        f"stopping. Every AP follows COCO's protocol, with up to {limit} detections for each image and class.",
        "± is the standard deviation over seeds. A difference carries a 95% t interval from an additive model with "
        "seeds as blocks. Its variance is the largest of the pooled one, its own, and the mean over the differences "
        "from its baseline. It must also stand out from the luck that those differences share, on the seeds' own "
        f"degrees of freedom. Verdicts rest on {METRICS[sweep.metric].title}, and are corrected over the whole sweep "
        "(Holm), at 5% on both sides together; the intervals are not corrected.",
        *(
            [METHOD]
            if any(group[0].spec.variant_id() in sweep.manifest.settling for group in sweep.groups.values())
            else []
        ),
        *(f"Hardware: {hardware(environment)}." for environment in environments),
        *(f"Versions: {software(environment)}." for environment in environments),
        f"Training took {sum(done.result.seconds for done in finished) / 3600:,.2f} device hours.",
    ]
    return [Bullets(_distinct(items)), f"Recipe: {_recipe(sweep)}."]


def _model_facts(run: Run) -> Iterator[tuple[int, str]]:
    """Sentences, each with the rank of its topic."""
    spec, recipe = run.spec, run.spec.recipe
    weights = f"{spec.model} starts from pretrained weights with SHA-256 {recipe.pretrained}."
    yield 0, weights if recipe.pretrained else "Trained from scratch."
    if spec.network.model_file and not spec.is_continued:
        yield 0, f"{spec.network.model} is a YAML whose content has SHA-256 {spec.network.model_file}."
    for insert in spec.inserts:
        parts = [] if insert.module else [part.description for part in chain(insert.attention)]
        yield 1, f"{insert.attention}: {'; then '.join(parts) or f'a module with SHA-256 {insert.module}'}."
        of_model = "" if insert.layers == BACKBONE.get(insert.placement) else f" of {spec.network.family}"
        yield 2, f"Placement {insert.placement}: after layers {', '.join(map(str, insert.layers))}{of_model}."
        yield 3, f"Gates start {'as the identity' if insert.start == 'identity' else 'at random'}."
    for change in spec.of_kind(Replace):
        new = change.new + (f", with SHA-256 {change.module}," if change.module else "")
        yield 4, f"{new} replaces {change.old} at layers {', '.join(map(str, change.layers))} of {spec.network.family}."


def _head(done: Finished) -> list[str]:
    spec = done.folder.run.spec
    head = "one-to-many head, with NMS" if spec.recipe.nms else "one-to-one head, without NMS"
    has_two = done.result.has_two_heads or spec.network.family == "yolo26"  # format 1 does not record it
    return [f"{spec.network.family.upper()} is scored on its {head}."] if has_two else []


def _changes(sweep: Sweep) -> list[str]:
    def words(value: object) -> str:
        if isinstance(value, dict):
            return ", ".join(f"{key} {words(item)}" for key, item in value.items())
        return re.split(r"[\\/](?=[^\\/]*\.(?:py:|ya?ml$|pt$))", str(value))[-1]  # without its folder

    return [f"Change {name}: {words(tick)}." for name, tick in sweep.manifest.config.get("changes", {}).items()]


def _optimizer(done: Finished) -> str:
    chosen = " (chosen by auto)" if done.folder.run.spec.recipe.optimizer == "auto" else ""
    return f"Optimizer: {done.result.optimizer}{chosen} at lr0 {done.result.lr0:g}."


def _recipe(sweep: Sweep) -> str:
    recipes = [group[0].spec.train.model_dump(mode="json", exclude={"pretrained"}) for group in sweep.groups.values()]
    values = {
        key: _distinct([str("auto" if r[key] is None else r[key]).lower() for r in recipes]) for key in recipes[0]
    }
    starts = _distinct([change.start for run in sweep.manifest.runs for change in run.spec.inserts])
    values |= {"gate_init": starts} if starts else {}
    return ", ".join(f"{key}={' or '.join(found)}" for key, found in values.items())


def _distinct(items: list[str]) -> list[str]:
    return list(dict.fromkeys(items))
