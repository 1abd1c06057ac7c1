"""Which of a folder's runs its tables cover: the grid's, and all that it has trained on that data and recipe.

Otherwise, narrowing a grid to its leader would leave less to correct for, and turn luck into a verdict.
"""

from collections.abc import Iterable, Sequence

from sweep.base.files import digest
from sweep.config.recipe import Recipe
from sweep.config.spec import VARIANT_AXES, Run, RunSpec, axis_text


def roster(
    asked: Sequence[Run], trained: Sequence[Run], before: Sequence[Run]
) -> tuple[tuple[Run, ...], tuple[str, ...]]:
    """The runs, in the tables' order, and the ids of those that were not asked for.

    `trained` are the folder's other runs, and `before` those that its tables have covered so far.
    """
    aside = _alike(asked, trained, before)
    if not aside:
        return tuple(asked), ()
    runs = _labelled(asked, aside, before)
    return tuple(_in_order(runs, [*before, *runs])), tuple(run.run_id for run in runs[len(asked) :])


def _recipe(spec: RunSpec) -> tuple[str, Recipe]:
    """The same for every model, although each has weights of its own to start from."""
    return spec.dataset, spec.train.model_copy(update={"pretrained": bool(spec.train.pretrained)})


def _alike(asked: Sequence[Run], trained: Sequence[Run], before: Sequence[Run]) -> list[Run]:
    if not trained:
        return []
    groups = {run.spec.group for run in asked}
    if not groups.isdisjoint(run.spec.group for run in before):  # the grid is narrowed or widened, not replaced
        groups |= {run.spec.group for run in before}
    known = [run for run in (*asked, *before) if run.spec.group in groups]
    recipes, taken = {_recipe(run.spec) for run in known}, {(run.spec.model, _recipe(run.spec)) for run in known}
    found: dict[RunSpec, Run | None] = dict.fromkeys(run.spec for run in asked)
    for run in trained:
        if _recipe(run.spec) in recipes and (run.spec.model, _recipe(run.spec)) not in taken:  # another model
            taken.add((run.spec.model, _recipe(run.spec)))
            groups.add(run.spec.group)
        if run.spec.group in groups:
            found.setdefault(run.spec, run)
    with_baseline = {spec.group for spec in found if not spec.changes}
    for run in filter(None, list(found.values())):
        if run.spec.group not in with_baseline:  # it was never begun, and a group needs one
            baseline = run.spec.model_copy(update={"changes": ()})
            found.setdefault(baseline, Run(run_id=baseline.new_id(), spec=baseline, extra_axes=run.extra_axes))
    return [run for run in found.values() if run]


def _labelled(asked: Sequence[Run], aside: Sequence[Run], before: Sequence[Run]) -> list[Run]:
    """With the axes that tell all of them apart."""
    groups = {run.spec.group for run in (*asked, *aside)}
    known = [run for run in (*asked, *before) if run.spec.group in groups]
    keys = [key for run in asked for key in run.extra_axes]
    keys = list(dict.fromkeys([*keys, *(key for run in known for key in run.extra_axes if key not in VARIANT_AXES)]))
    if len(models := {(run.spec.model, run.spec.model_file) for run in (*asked, *aside)}) > len(dict(models)):
        keys = list(dict.fromkeys([*keys, "model_file"]))  # a user's YAML has been edited
    weights = {
        run.spec.train.pretrained: run.extra_axes["pretrained"] for run in known if "pretrained" in run.extra_axes
    }

    datasets = _dataset_names(known)

    def text(spec: RunSpec, key: str) -> str:
        if key == "gate_init":
            return "+".join(insert.start for insert in spec.inserts)
        if key == "module":
            is_one_module = len(spec.changes) == 1 and spec.insert and spec.modules
            return (spec.modules[0] if is_one_module else digest(repr(spec.changes)))[:8] if spec.changes else ""
        if key == "dataset":
            return datasets[spec.dataset]
        if key == "model_file":
            return (spec.model_file or "")[:8]
        value = getattr(spec.train, key)
        return weights.get(value, axis_text(value)[:8]) if key == "pretrained" else axis_text(value)

    specs_by_label: dict[str, RunSpec] = {}
    runs = []
    for run in (*asked, *aside):
        variant = run.spec.model_copy(update={"seed": 0})
        wanted = list(keys)
        while True:
            axes = {key: found for key in wanted if (found := text(run.spec, key))}
            run = run.model_copy(update={"extra_axes": axes})
            namesake = specs_by_label.setdefault(run.variant_label, variant)
            if namesake == variant or "module" in wanted:
                break
            # An earlier start, or an earlier text of a user's module or of a change.
            is_start = "gate_init" not in wanted and text(namesake, "gate_init") not in ("", text(variant, "gate_init"))
            wanted.append("gate_init" if is_start else "module")
        runs.append(run)
    return runs


def _dataset_names(runs: Sequence[Run]) -> dict[str, str]:
    """By fingerprint. An earlier state of a dataset leaves its name to the present one."""
    names: dict[str, str] = {}
    for run in sorted(runs, key=lambda run: "dataset" not in run.extra_axes):
        if run.spec.dataset not in names:
            name = run.extra_axes.get("dataset", run.spec.dataset[:8])
            names[run.spec.dataset] = f"{name}-{run.spec.dataset[:8]}" if name in names.values() else name
    return names


def _in_order(runs: Sequence[Run], pattern: Sequence[Run]) -> list[Run]:
    """As a grid has them, with each axis in the order in which `pattern` first shows it."""

    def ranks[T](values: Iterable[T]) -> dict[T, int]:
        return {value: rank for rank, value in enumerate(dict.fromkeys(values))}

    seeds, groups = ranks(run.spec.seed for run in pattern), ranks(run.spec.group for run in pattern)
    series = ranks([(), *(run.spec.series for run in pattern)])
    return sorted(
        runs, key=lambda r: (seeds[r.spec.seed], groups[r.spec.group], series[r.spec.series], r.spec.ratio or 0)
    )
