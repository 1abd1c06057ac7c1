"""The report's blocks, in their order."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

from sweep.base.phrases import quoted
from sweep.config.claims import Claims
from sweep.config.metrics import METRICS
from sweep.report import paper, tables, ticks
from sweep.report.answer import answer
from sweep.report.cautions import cautions
from sweep.report.claims import claims_section
from sweep.report.compare import Comparison
from sweep.report.data import data_sections
from sweep.report.document import Block, Bullets, Heading, Picture, Table
from sweep.report.figures.catalog import NAMES, Pair, Panels, subjects
from sweep.report.method import method_section
from sweep.report.paragraph import method_paragraph
from sweep.report.render.text import to_text
from sweep.store.records import GATE_IMAGES, LATENCY_PASSES

GATES_NOTE = (
    "A gate's value is its output over its input. The spread is that value's standard deviation over positions, "
    f"averaged over channels and up to {GATE_IMAGES} validation images: 0 means that it treats all positions alike."
)

# Given a figure's name and a function that draws it in some formats, this returns the address of its PNG.
Draw = Callable[[Sequence[str]], list[bytes]]
PlaceFigure = Callable[[str, Draw], str]


@dataclass(frozen=True)
class Report:
    title: str
    whole: list[Block]
    result_tables: list[Table]


def in_brief(comparison: Comparison) -> str:
    """For a terminal."""
    folder = quoted(comparison.sweep.store.path)
    effects = [table for group in comparison.groups if (table := ticks.effect_table(comparison, group)).rows]
    shown = _marked([tables.brief_table(comparison), *effects], comparison)
    return to_text([*shown, *answer(comparison, folder), *cautions(comparison)])


def _marked(blocks: list[Block], comparison: Comparison) -> list[Block]:
    """A table that is pasted elsewhere still says what it is."""
    mark = f" (exploratory, against {comparison.against})" if comparison.against else ""
    return [replace(block, caption=block.caption + mark) if isinstance(block, Table) else block for block in blocks]


def compose(comparison: Comparison, place: PlaceFigure) -> Report:
    results = _marked(_results(comparison, _pictures(comparison, place)), comparison)
    sweep = comparison.sweep
    claims = sweep.manifest.claims
    notes = cautions(comparison)
    blocks = [
        *answer(comparison, "."),
        *results[:1],
        *([Bullets(notes)] if notes else []),
        *results[1:],
        *_section("Claims", claims_section(comparison, Claims(**claims)) if claims else []),
        *(Heading("Data"), *data_sections(sweep)),
        Heading("Method"),
        *([method_paragraph(comparison), "In detail:"] if sweep.results else []),
        *method_section(sweep),
    ]
    shown = [block for block in blocks if not isinstance(block, Table) or block.rows]
    title = "Ablation" if any(map(comparison.changes, comparison.groups)) else "Attention ablation"
    return Report(title, shown, [block for block in results if isinstance(block, Table) and block.rows])


def _results(comparison: Comparison, pictures: dict[str, list[Picture]]) -> list[Block]:
    sweep, groups = comparison.sweep, comparison.groups
    if not sweep.results:
        return []
    last = [result.environments[-1] for result in sweep.results.values()]
    runtimes = sorted({f"PyTorch {found.versions['torch']} on {found.profile.name}" for found in last})
    ratios = tables.ratio_table(comparison)
    gates = [table for group, rows in groups.items() if (table := tables.gate_table(group, rows)).rows]
    fades = [table for group, rows in groups.items() if (table := tables.fade_table(group, rows)).rows]
    title = METRICS[sweep.metric].title
    return [
        paper.main_table(comparison),
        *_section("Changes", ticks.tick_blocks(comparison)),
        *_section("Datasets", [across] if (across := ticks.dataset_table(comparison)).rows else []),
        *_section("Attention and ratio", [ratios] if ratios.rows or pictures["gain"] else []),
        *pictures["gain"],
        Heading("Cost"),
        "Parameters are counted unfused. GFLOPs count convolutions and matrix products at the full image size. Latency "
        f"is the fastest of up to {LATENCY_PASSES} forward passes of one image, fused, in fp32, without NMS, "
        f"as the median over seeds, in {' and '.join(runtimes)}.",
        *(tables.cost_table(group, rows) for group, rows in groups.items()),
        *pictures["parameters"],
        Heading("mAP"),
        "In points: mean ± standard deviation over seeds, and the difference with its 95% interval. "
        f"Verdicts rest on {title}. All other scores are exploratory.",
        *(tables.map_table(comparison, group) for group in groups),
        tables.outlook_table(comparison),
        paper.stock_table(comparison),
        "The best epoch is chosen on the validation data, which flatters its score there.",
        *(tables.checkpoint_table(comparison, group) for group in groups),
        Heading("Object sizes"),
        *(tables.size_table(comparison, group) for group in groups),
        *pictures["sizes"],
        Heading("Classes"),
        "Precision and recall are taken at IoU 0.5, at the best F1 on each class's curve.",
        *(table for group in groups for table in tables.class_tables(comparison, group)),
        *pictures["pr"],
        *pictures["confusion"],
        *_section("Examples", [*pictures["detections"], *pictures["heat"]]),
        Heading("Learning"),
        *(tables.convergence_table(group, rows) for group, rows in groups.items()),
        *pictures["curves"],
        *_section("Gates", [GATES_NOTE, *gates, *fades] if gates else []),
        *pictures["gates"],
    ]


def _section(title: str, blocks: list[Block]) -> list[Block]:
    return [Heading(title), *blocks] if blocks else []


def _pictures(comparison: Comparison, place: PlaceFigure) -> dict[str, list[Picture]]:
    pictures: dict[str, list[Picture]] = {name: [] for name in NAMES}
    for name, subject in subjects(comparison).items():
        pictures[name].append(Picture(place(name, partial(_draw, name, subject.shown)), subject.caption))
    return pictures


def _draw(name: str, shown: Panels | Pair, formats: Sequence[str]) -> list[bytes]:
    from sweep.report.figures.drawing import draw  # Matplotlib takes a second to load

    return draw(name, shown, formats)
