"""What `--settle` has settled, and at what cost, in words."""

from sweep.base.phrases import first_few
from sweep.config.metrics import METRICS
from sweep.report.compare import BETTER, FAILED, NOT_SETTLED, RULED_OUT, UNLIKELY, Comparison
from sweep.report.courses import Rounds
from sweep.report.document import MISSING, points, with_interval

MAX_NAMED = 20
FLATTERED = (
    "Rounds stop when a variant looks good or bad enough, which flatters a winner's difference and slights a dropped "
    "variant's. The intervals allow for that."
)
METHOD = (
    "Seeds were added in rounds of one. A gain is established on an error-spending boundary (Lan and DeMets), at 5% on "
    "one side over all rounds and comparisons, and p is scaled so that it is below 0.05 there. A variant is dropped on "
    "a straight boundary, which finds the gain sought four times in five. Intervals are widened to the round's level, "
    "and at most to 99.5%, so that they hold 95% wherever the rounds stop."
)


def in_points(gain: float) -> str:
    return f"{gain:g} point{'' if gain == 1 else 's'}"


def headline(comparison: Comparison, group: str) -> str:
    rounds, rows = comparison.rounds[group], comparison.groups[group][1:]
    gain, title = in_points(rounds.settling.gain), METRICS[comparison.metric].title
    named = {verdict: [row for row in rows if row.verdict() == verdict] for verdict in _WORDS}
    if winners := [f"{row.variant.name} ({with_interval(row.gain)})" for row in rows if row.verdict() == BETTER]:
        first = f"settled. A gain in points of {title} over the baseline is established for {', '.join(winners)}."
    elif 0 in rounds.design.ended and rounds.course.waiting:
        first = "not settled, since the baseline has failed."
    elif rounds.course.waiting:
        first = f"not settled yet: {round_of(rounds)} has not ended."
    elif named[NOT_SETTLED] or named[FAILED]:
        first = f"no gain is established, and a gain of {gain} of {title} is not settled for every variant."
    else:
        first = f"settled. No gain is established, and one of {gain} of {title} is not worth seeking."
    others = [
        f"{words.format(gain)} {first_few([row.variant.name for row in named[verdict]], MAX_NAMED)}."
        for verdict, words in _WORDS.items()
        if named[verdict]
    ]
    return " ".join([first, *others])


_WORDS = {
    RULED_OUT: "A gain of {} is ruled out for",
    UNLIKELY: "A gain of {} is unlikely for",
    NOT_SETTLED: "Not settled:",
    FAILED: "Left out of later rounds, after a failed run:",
}


def round_of(rounds: Rounds) -> str:
    course = rounds.course
    return f"round {course.rounds + 1} ({rounds.design.first_round + course.rounds} seeds)"


def progress(rounds: Rounds) -> str:
    stage = f"in {round_of(rounds)}" if rounds.course.waiting else f"ended with round {rounds.course.rounds}"
    return f"{stage}, seeking {in_points(rounds.settling.gain)}"


def cost(rounds: Rounds) -> str:
    seconds = [done.result.seconds for variant in rounds.variants for done in variant.done.values()]
    if not rounds.course.rounds:
        return ""
    hours, fixed = sum(seconds) / 3600, rounds.fixed_runs
    return (
        f"{'So far it has taken' if rounds.course.waiting else 'It took'} {len(seconds)} runs and {hours:,.1f} device "
        f"hours. With a run's noise of {points(rounds.noise)} points, a fixed design would take {fixed:,} runs and "
        f"{hours * fixed / len(seconds):,.1f} hours."
    )


def standings(comparison: Comparison) -> list[dict[str, object]]:
    """For `status`."""
    return [
        {
            "label": row.variant.run.variant_label,
            "seeds": row.gain.seeds if row.gain else 0,
            "difference": with_interval(row.gain),
            "standing": "open" if is_open else row.verdict() or MISSING,
        }
        for group, rounds in comparison.rounds.items()
        for index, row in enumerate(comparison.groups[group])
        if index
        for is_open in [index in rounds.course.waiting]
    ]
