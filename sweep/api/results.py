"""A sweep's results, for Python."""

from functools import cached_property
from pathlib import Path

import pandas as pd

from sweep.report import frames, paper
from sweep.report.compare import Comparison
from sweep.report.compose import compose, in_brief
from sweep.report.render.html import as_address
from sweep.report.render.markdown import to_markdown


class Results:
    """The frames have the columns of the CSV files of the same names. APs are fractions."""

    def __init__(self, comparison: Comparison) -> None:
        self._comparison = comparison
        self.path: Path = comparison.sweep.store.path

    @cached_property
    def summary(self) -> pd.DataFrame:
        """A row for each variant, with its difference from the baseline and the verdict."""
        return frames.typed(frames.summary_rows(self._comparison))

    @cached_property
    def table(self) -> pd.DataFrame:
        """The paper's main table."""
        return frames.typed(paper.main_rows(self._comparison))

    @cached_property
    def runs(self) -> pd.DataFrame:
        return frames.typed(frames.run_rows(self._comparison.sweep))

    @cached_property
    def classes(self) -> pd.DataFrame:
        return frames.typed(frames.class_rows(self._comparison))

    @cached_property
    def effects(self) -> pd.DataFrame:
        """A row for each of the config's `changes`, and for each pair of them whose interaction the rows show."""
        return frames.typed(frames.effect_rows(self._comparison))

    @cached_property
    def epochs(self) -> pd.DataFrame:
        """A row for each epoch that a run has finished, with the run's id, label and axes."""
        return frames.epochs(self._comparison.sweep)

    def __repr__(self) -> str:
        return in_brief(self._comparison)

    def _repr_markdown_(self) -> str:
        """The whole report, with its figures inside, since a notebook may not reach the folder."""
        report = compose(self._comparison, lambda _name, draw: as_address(draw(["png"])[0]))
        return to_markdown(report.title, report.whole)
