"""What a worker is handed, on any backend."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from sweep.config import Loading
from sweep.data.dataset import Dataset
from sweep.sources import Sources
from sweep.spec import Run

Share = tuple[Run, ...]  # runs of one cohort, trained together by one worker
ShouldStop = Callable[[], bool]


@dataclass(frozen=True)
class Job:
    out: Path
    dataset: Dataset
    sources: Sources
    loading: Loading
    checkpoint_seconds: float
