"""The data and the method: what a paper's ablation section has to state."""

from collections.abc import Callable

from sweep.base.phrases import first_few
from sweep.config.attentions import ATTENTIONS
from sweep.config.families import FAMILIES
from sweep.config.metrics import METRICS
from sweep.config.spec import RunSpec
from sweep.report.collect import Finished, Sweep
from sweep.report.document import Block, Bullets, Table
from sweep.store.records import Audit, Environment

MAX_NAMED = 30


def data_section(data: Audit) -> list[Block]:
    splits = [
        [name, *(f"{n:,}" for n in (s.images, s.background, sum(s.by_size), *s.by_size, sum(s.crowd_by_size)))]
        for name, s in data.splits.items()
    ]
    classes = [[name, *(f"{s.by_class[i]:,}" for s in data.splits.values())] for i, name in enumerate(data.names)]
    header = ["Split", "Images", "Without boxes", "Boxes", "Small", "Medium", "Large", "Of them ignored"]
    return [
        f"{data.format} format, fingerprint {data.fingerprint[:12]}. Small is under 32×32 pixels of the original "
        "image, and large from 96×96. Crowd regions and VOC's difficult objects are ignored in training and scoring.",
        Table("Images and boxes", header, splits),
        Table("Boxes by class", ["Class", *data.splits], classes),
        Bullets(data.notes or ["The audit found nothing to mend or to warn of."]),
    ]


def hardware(environment: Environment) -> str:
    profile = environment.profile
    threads = f", {profile.threads} thread a run" if profile.device == "cpu" else ""
    layout = "channels-last" if profile.channels_last else "channels-first"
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
    runs: dict[str, list[str]] = {}
    for done in sweep.finished():
        for why in dict.fromkeys(found.why_eager for found in done.result.environments if found.why_eager):
            runs.setdefault(why, []).append(done.folder.run.label)
    return [
        f"These runs trained without CUDA graphs, and so more slowly, because {why}: {first_few(labels, MAX_NAMED)}."
        for why, labels in runs.items()
    ]


def method_section(sweep: Sweep) -> list[Block]:
    finished = sweep.finished()
    environments = [environment for done in finished for environment in done.result.environments]
    limit = sweep.manifest.dataset.splits["val"].detection_limit
    by_topic = zip(*(_model_facts(run.spec) for run in sweep.manifest.runs), strict=True)
    items = [
        f"Seeds: {', '.join(map(str, sweep.seeds))}. Within a seed, a baseline and its variants start from the same "
        "weights and see the same batches.",
        *(fact for facts in by_topic for fact in facts if fact),
        *map(_optimizer, finished),
        "Scores are those of the EMA weights at the epoch with the highest validation mAP50-95, without early "
        f"stopping. Every AP follows COCO's protocol, with up to {limit} detections for each image and class.",
        "± is the standard deviation over seeds. A difference carries a 95% t interval from an additive model with "
        "seeds as blocks. Its variance is the largest of the pooled one, its own, and the mean over the differences "
        "from its baseline. It must also stand out from the luck that those differences share, on the seeds' own "
        f"degrees of freedom. Verdicts rest on {METRICS[sweep.metric].title}, and are corrected over the whole sweep "
        "(Holm), at 5% on both sides together; the intervals are not corrected.",
        *(f"Hardware: {hardware(environment)}." for environment in environments),
        *(f"Versions: {software(environment)}." for environment in environments),
        f"Training took {sum(done.result.seconds for done in finished) / 3600:,.2f} device hours.",
    ]
    return [Bullets(_distinct(items)), f"Recipe: {_recipe(sweep)}."]


def _model_facts(spec: RunSpec) -> tuple[str, ...]:
    """A sentence, or none, on each topic."""
    weights = f"{spec.model} starts from pretrained weights with SHA-256 {spec.train.pretrained}."
    head = "one-to-many head, with NMS" if spec.train.nms else "one-to-one head, without NMS"
    gates = ("", "", "")
    if insert := spec.insert:
        what = f"a module with SHA-256 {insert.module}" if insert.module else ATTENTIONS[insert.attention].description
        gates = (
            f"{insert.attention}: {what}.",
            f"Placement {insert.placement}: after layers {', '.join(map(str, insert.layers))}.",
            f"Gates start {'as the identity' if insert.start == 'identity' else 'at random'}.",
        )
    has_two_heads = FAMILIES[spec.family].has_nms_free_head
    start = weights if spec.train.pretrained else "Trained from scratch."
    return start, *gates, f"{spec.family.upper()} is scored on its {head}." if has_two_heads else ""


def _optimizer(done: Finished) -> str:
    chosen = " (chosen by auto)" if done.folder.run.spec.train.optimizer == "auto" else ""
    return f"Optimizer: {done.result.optimizer}{chosen} at lr0 {done.result.lr0:g}."


def _recipe(sweep: Sweep) -> str:
    recipes = [group[0].spec.train.model_dump(mode="json", exclude={"pretrained"}) for group in sweep.groups.values()]
    values = {
        key: _distinct([str("auto" if r[key] is None else r[key]).lower() for r in recipes]) for key in recipes[0]
    }
    starts = _distinct([change.start for run in sweep.manifest.runs for change in run.spec.changes])
    values |= {"gate_init": starts} if starts else {}
    return ", ".join(f"{key}={' or '.join(found)}" for key, found in values.items())


def _distinct(items: list[str]) -> list[str]:
    return list(dict.fromkeys(items))
