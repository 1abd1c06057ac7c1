"""The report, put together and written."""

from collections.abc import Callable
from contextlib import suppress

from sweep import __version__
from sweep.claims import Claims
from sweep.files import digest, write_atomically
from sweep.records import GATE_IMAGES, LATENCY_PASSES
from sweep.report import spreadsheets, tables
from sweep.report.answer import answer
from sweep.report.claims import claims_section
from sweep.report.collect import collect
from sweep.report.compare import Comparison, Row, compare
from sweep.report.document import Block, Bullets, Heading, Picture, Table
from sweep.report.latex import to_latex
from sweep.report.markdown import to_markdown
from sweep.report.method import data_section, eager_runs, method_section, mixed_conditions
from sweep.store import SweepStore

MAX_PANELS = 6
GATES_NOTE = (
    "A gate's value is its output over its input. The spread is that value's standard deviation over positions, "
    f"averaged over channels and up to {GATE_IMAGES} validation images: 0 means that it treats all positions alike."
)
CAPTIONS = {
    "gain": "Difference in mAP50-95 by ratio, in points, with 95% intervals where there are two seeds or more.",
    "parameters": "mAP50-95 against parameters: mean and standard deviation over seeds.",
    "sizes": "AP by object size: mean and standard deviation over seeds.",
    "curves": "Learning curves, as means over seeds. Losses are the sum of their three parts, on a log scale.",
    "gates": "Gate values of the first model's highest-scoring variant on validation images, as means over channels.",
}


def write_report(store: SweepStore, against: str | None = None) -> Comparison:
    comparison = compare(collect(store), against)
    pictures = _write_figures(comparison)
    results = _results(comparison, pictures)
    sweep = comparison.sweep
    claims = sweep.manifest.claims
    mixed = mixed_conditions(sweep) + eager_runs(sweep)
    blocks = [
        *answer(comparison, "."),
        *([Bullets(mixed)] if mixed else []),
        *results,
        *_section("Claims", claims_section(sweep, Claims(**claims)) if claims else []),
        *(Heading("Data"), *data_section(sweep.manifest.dataset)),
        *(Heading("Method"), *method_section(sweep)),
    ]
    write_atomically(store.table_file("runs"), spreadsheets.runs_csv(sweep))
    write_atomically(store.table_file("summary"), spreadsheets.summary_csv(comparison))
    write_atomically(store.table_file("classes"), spreadsheets.classes_csv(comparison))
    write_atomically(
        store.latex_file, to_latex([block for block in results if isinstance(block, Table) and block.rows])
    )
    shown = [block for block in blocks if not isinstance(block, Table) or block.rows]
    write_atomically(store.report_file, to_markdown("Attention ablation", shown))
    return comparison


def _results(comparison: Comparison, pictures: dict[str, list[Picture]]) -> list[Block]:
    sweep, groups = comparison.sweep, comparison.groups
    if not sweep.results:
        return []
    last = [result.environments[-1] for result in sweep.results.values()]
    runtimes = sorted({f"PyTorch {found.versions['torch']} on {found.profile.name}" for found in last})
    has_test = "test" in sweep.manifest.dataset.splits
    ratios = tables.ratio_table(comparison)
    gates = [table for group, rows in groups.items() if (table := tables.gate_table(group, rows)).rows]
    return [
        Heading("Cost"),
        "Parameters are counted unfused. GFLOPs count convolutions and matrix products at the full image size. Latency "
        f"is the fastest of up to {LATENCY_PASSES} forward passes of one image, fused, in fp32, without NMS, "
        f"as the median over seeds, in {' and '.join(runtimes)}.",
        *(tables.cost_table(group, rows) for group, rows in groups.items()),
        *pictures["parameters"],
        Heading("mAP"),
        "In points: mean ± standard deviation over seeds, and the difference with its 95% interval.",
        *(tables.map_table(comparison, group) for group in groups),
        tables.outlook_table(comparison),
        "The best epoch is chosen on the validation data, which flatters its score there.",
        *(tables.checkpoint_table(group, rows, has_test=has_test) for group, rows in groups.items()),
        Heading("Object sizes"),
        *(tables.size_table(comparison, group) for group in groups),
        *pictures["sizes"],
        Heading("Classes"),
        "Precision and recall are taken at IoU 0.5, at the best F1 on each class's curve.",
        *(table for group in groups for table in tables.class_tables(comparison, group)),
        *_section("Ratio by model size", [ratios] if ratios.rows or pictures["gain"] else []),
        *pictures["gain"],
        Heading("Learning"),
        *(tables.convergence_table(group, rows) for group, rows in groups.items()),
        *pictures["curves"],
        *_section("Gates", [GATES_NOTE, *gates] if gates else []),
        *pictures["gates"],
    ]


def _section(title: str, blocks: list[Block]) -> list[Block]:
    return [Heading(title), *blocks] if blocks else []


def _write_figures(comparison: Comparison) -> dict[str, list[Picture]]:
    """Drawing is most of a report's time, so it is skipped while the results are the same."""
    sweep = comparison.sweep
    store, finished = sweep.store, [result.model_dump_json() for result in sweep.results.values()]
    stamp = digest([__version__, comparison.against, [run.label for run in sweep.manifest.runs], finished])
    if stale := store.figures_stamp() != stamp:
        store.write_figures_stamp("")  # a stop halfway must not leave new figures under the old stamp
    needs: dict[str, Callable[[Row], object]] = {
        "gain": lambda row: row.gain and row.variant.spec.ratio,
        "gates": lambda row: row.seeds and row.variant.spec.placement,
    }
    pictures: dict[str, list[Picture]] = {}
    for name, caption in CAPTIONS.items():
        file = store.figure_file(name)
        groups = [
            item for item in comparison.groups.items() if any(map(needs.get(name, lambda row: row.seeds), item[1]))
        ]
        if not groups:
            with suppress(OSError):
                file.unlink()
        elif stale or not file.exists():
            from sweep.report.figures import draw

            write_atomically(file, draw(comparison, name, dict(groups[:MAX_PANELS])))
        cut = f" The first {MAX_PANELS} models are shown." * (len(groups) > MAX_PANELS and name != "gates")
        pictures[name] = [Picture(file.relative_to(store.path).as_posix(), caption + cut)] if groups else []
    store.write_figures_stamp(stamp)
    return pictures
