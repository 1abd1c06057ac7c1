"""The report's files."""

from collections.abc import Iterator
from contextlib import contextmanager
from itertools import product

from sweep.base.files import digest, write_atomically
from sweep.base.version import __version__
from sweep.report import frames, paper
from sweep.report.collect import collect
from sweep.report.compare import Comparison, compare
from sweep.report.compose import Draw, PlaceFigure, compose
from sweep.report.document import with_interval
from sweep.report.figures.catalog import NAMES
from sweep.report.render.csv import to_csv
from sweep.report.render.html import to_html
from sweep.report.render.latex import to_latex
from sweep.report.render.markdown import to_markdown
from sweep.store.sweep_folder import SweepStore

FORMATS = ("png", "pdf")


def write_report(store: SweepStore, against: str | None = None) -> Comparison:
    comparison = compare(collect(store), against)
    with _figure_files(comparison) as place:
        report = compose(comparison, place)
    write_atomically(store.table_file("runs"), to_csv(frames.run_rows(comparison.sweep)))
    write_atomically(store.table_file("summary"), to_csv(frames.summary_rows(comparison)))
    write_atomically(store.table_file("classes"), to_csv(frames.class_rows(comparison)))
    if effects := frames.effect_rows(comparison):
        write_atomically(store.table_file("effects"), to_csv(effects))
    write_atomically(store.table_file("table"), to_csv(paper.main_rows(comparison)))
    page = to_html(report.title, report.whole, lambda file: (store.path / file).read_bytes())
    write_atomically(store.html_file, page)
    write_atomically(store.latex_file, to_latex(report.result_tables))
    write_atomically(store.report_file, to_markdown(report.title, report.whole))
    return comparison


@contextmanager
def _figure_files(comparison: Comparison) -> Iterator[PlaceFigure]:
    """Drawing is most of a report's time, so it is skipped while the results are the same."""
    sweep = comparison.sweep
    store, finished = sweep.store, [result.model_dump_json() for result in sweep.results.values()]
    stamp = digest(
        [
            __version__,
            [with_interval(row.gain) for row in comparison.rows],
            comparison.against,
            comparison.metric,
            [run.label for run in sweep.manifest.runs],
            finished,
            [done.review and done.review.ultralytics for done in sweep.finished()],
        ]
    )

    def with_sizes() -> str:
        """So that a file which is cut short is drawn again too."""
        files = (store.figure_file(name, kind) for name, kind in product(NAMES, FORMATS))
        return digest([stamp, [file.stat().st_size for file in files if file.exists()]])

    if stale := store.figures_stamp() != with_sizes():
        store.write_figures_stamp("")  # a stop halfway must not leave new figures under the old stamp
    unused = set(NAMES)

    def place(name: str, draw: Draw) -> str:
        files = [store.figure_file(name, kind) for kind in FORMATS]
        unused.remove(name)
        if stale:
            for file, content in zip(files, draw(FORMATS), strict=True):
                write_atomically(file, content)
        return files[0].relative_to(store.path).as_posix()

    yield place
    for name, kind in product(unused, FORMATS):
        store.figure_file(name, kind).unlink(missing_ok=True)
    store.write_figures_stamp(with_sizes())
