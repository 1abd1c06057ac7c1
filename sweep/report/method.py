"""The method in detail: all that it takes to repeat a sweep."""

import re
from collections.abc import Iterator

from sweep.config.attentions import chain
from sweep.config.changes import Replace
from sweep.config.families import BACKBONE
from sweep.config.metrics import METRICS
from sweep.config.spec import Run
from sweep.report.collect import Finished, Sweep
from sweep.report.conditions import hardware, software
from sweep.report.document import Block, Bullets
from sweep.report.settled import METHOD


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
