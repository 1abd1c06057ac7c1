"""The method as one paragraph, to paste into a paper."""

from sweep.base.phrases import either
from sweep.config.metrics import METRICS
from sweep.report.compare import Comparison
from sweep.report.settled import in_points


def method_paragraph(comparison: Comparison) -> str:
    sweep = comparison.sweep
    finished, title = sweep.finished(), METRICS[comparison.metric].title
    specs = [variants[0].spec for variants in sweep.groups.values()]
    recipes, used = [spec.train for spec in specs], [found for done in finished for found in done.result.environments]
    baselines = [done.result for variants in sweep.groups.values() for done in variants[0].done.values()]
    optimizers = (f"{r.optimizer} (initial rate {r.lr0:g})" for r in baselines or [finished[0].result])
    starts = ("from pretrained weights" if recipe.pretrained else "from scratch" for recipe in recipes)
    counts = sorted({len(row.seeds) for row in comparison.rows if row.seeds})
    seeds = f"{counts[0]} to {counts[-1]} seeds" if counts[1:] else f"{counts[0]} seed{'s' if counts[0] > 1 else ''}"
    gates = [
        "as the identity" if insert.start == "identity" else "at random"
        for run in sweep.manifest.runs
        for insert in run.spec.inserts
    ]
    software = [
        f"{name} {either(found.versions[name] for found in used if name in found.versions)}"
        for name in used[0].versions
    ]
    sentences = [
        f"We trained {either((spec.model for spec in specs), 'and')} {either(starts)} for "
        f"{either(r.epochs for r in recipes)} epochs at {either(r.imgsz for r in recipes)} px, with batch "
        f"{either(r.batch for r in recipes)} and {either(optimizers)}, without early stopping.",
        f"Each model was trained with {seeds}. Within a seed, a baseline and its variants shared their initial weights "
        "and their batches, as far as their layers and recipes allowed.",
        *([f"Inserted modules started {either(gates)}."] if gates else []),
        "We scored the EMA weights of the epoch with the highest validation mAP50-95, by COCO's protocol.",
        *([_tests(comparison, title)] if counts[-1] > 1 and comparison.correction.count else []),
        f"Training ran on {either((found.profile.name for found in used), 'and')}, with {either(software, 'and')}.",
    ]
    return " ".join(sentences)


def _tests(comparison: Comparison, title: str) -> str:
    count, looks = comparison.correction.count, comparison.looks([row.variant for row in comparison.rows])
    family = f"{count} comparisons" if count > 1 else "one comparison"
    sentences = [
        f"Differences in {title} from {comparison.against or 'the baseline'} were tested by t tests with seeds as "
        "blocks, and are given with 95% intervals."
    ]
    if len(comparison.rounds) < len(comparison.groups):
        sentences.append(f"The level was 5% on both sides together, with Holm's correction for {family}.")
        if looks:
            sentences.append(
                "Seeds that were added after a first analysis had a further 2.5% on each side (Lan-DeMets)."
            )
    if gains := [in_points(rounds.settling.gain) for rounds in comparison.rounds.values()]:
        sentences.append(
            f"Seeds were added one at a time until a gain was established or one of {either(gains)} was out of reach, "
            f"with Lan-DeMets error spending that holds 5% on one side over all rounds and {family}."
        )
    return " ".join(sentences)
