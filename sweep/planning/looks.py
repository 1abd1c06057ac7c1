"""How often a folder's scores have been looked at. What was asked for counts, and reading a report does not."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from sweep.store.records import Manifest, Settling
from sweep.store.sweep_folder import SweepStore

FEWEST_SEEDS = 2  # that give a verdict


@dataclass
class _Seeds:
    """Of one variant."""

    group: str
    covered: list[int] = field(default_factory=list)  # asked for, or done
    asked: set[int] = field(default_factory=set)
    done: int = 0


def with_looks(manifest: Manifest, before: Manifest | None, store: SweepStore) -> Manifest:
    """Its `looks` and `settling`, which outlast any change of the grid."""
    gain = manifest.config.get("settle")
    if before is None and gain is None:
        return manifest
    looks, settling = (dict(before.looks), dict(before.settling)) if before else ({}, {})
    if before and not (gain or settling) and (before.runs, before.aside) == (manifest.runs, manifest.aside):
        return manifest.model_copy(update={"looks": looks})
    was, now = _seeds_by_variant(before, store) if before else {}, _seeds_by_variant(manifest, store)
    groups: dict[str, dict[str, _Seeds]] = {}
    for variant, seeds in now.items():
        groups.setdefault(seeds.group, {})[variant] = seeds
        if seeds.group not in settling and (spent := _spent(was.get(variant), seeds, is_last=gain is not None)):
            looks[variant] = tuple(sorted({*looks.get(variant, ()), *spent}))
    for group, variants in groups.items():
        if group in settling:
            reached = len(was[group].covered) if group in was else len(variants[group].covered)
            settling[group] = _gone_on(settling[group], variants, reached, gain)
        elif gain and variants[group].asked:
            by_hand = sorted({count for variant in variants for count in looks.get(variant, ())})
            settling[group] = _begun(variants, by_hand, gain)
    return manifest.model_copy(update={"looks": looks, "settling": settling})


def _seeds_by_variant(manifest: Manifest, store: SweepStore) -> dict[str, _Seeds]:
    found: dict[str, _Seeds] = {}
    ids: dict[object, str] = {}
    aside = set(manifest.aside)
    for folder in store.folders(manifest.runs):
        run, spec, is_done = folder.run, folder.run.spec, folder.is_done
        if (variant := ids.get((spec.group, spec.changes))) is None:
            variant = ids[spec.group, spec.changes] = spec.variant_id()
            found[variant] = _Seeds(spec.model_copy(update={"changes": ()}).variant_id())
        seeds = found[variant]
        seeds.done += is_done
        if run.run_id not in aside:
            seeds.asked.add(spec.seed)
        if is_done or run.run_id not in aside:
            seeds.covered.append(spec.seed)
    return found


def _spent(was: _Seeds | None, now: _Seeds, *, is_last: bool) -> Sequence[int]:
    """The looks that a new request closes. With `is_last`, rounds follow.

    Seeds that are cut short could have been cut at any count, so each count is a look.
    """
    if now.done < FEWEST_SEEDS:
        return ()
    earlier, count = len(was.covered) if was else now.done, len(now.covered)
    if count > earlier:
        return [earlier]
    return range(FEWEST_SEEDS if count < earlier else count, count + is_last)


def _begun(variants: dict[str, _Seeds], by_hand: list[int], gain: float) -> Settling:
    order = tuple(dict.fromkeys(seed for seeds in variants.values() for seed in seeds.covered))
    first_round = max(FEWEST_SEEDS, len(order), *by_hand)
    return Settling(gain=gain, tuned_to=gain, seeds=order, first_round=first_round, looks_by_hand=tuple(by_hand))


def _gone_on(settling: Settling, variants: dict[str, _Seeds], reached: int, gain: float | None) -> Settling:
    """Seeds that are asked for by hand come after those that the rounds have reached, and are all trained."""
    asked = [seed for seeds in variants.values() for seed in seeds.covered if seed in seeds.asked]
    order = tuple(dict.fromkeys([*settling.first_seeds(max(reached, len(settling.seeds))), *asked]))
    least = dict(settling.least)
    for variant, seeds in variants.items():
        if (count := max(map(order.index, seeds.asked), default=0) + 1) > least.get(variant, settling.first_round):
            least[variant] = count
    return settling.model_copy(update={"gain": gain or settling.gain, "seeds": order, "least": least})
