"""What a worker is handed, on any backend, and what it hands back."""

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


@dataclass(frozen=True)
class Timing:
    """Seconds, for one image where the name says so, and the memory of the process that measured them."""

    build: float
    make_image: float
    train_image: float
    validate_image: float
    save: float
    own_bytes: int
    shared_bytes: int
    gpu_bytes: int
