"""What a worker is handed, on any backend, and what it hands back."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from sweep.config.schema import Loading
from sweep.config.spec import Run
from sweep.data.dataset import Dataset
from sweep.data.image_cache import ImageCache
from sweep.planning.sources import Sources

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
class Assignment:
    """One worker's part of a job."""

    job: Job
    share: Share
    device: str
    loaders: int
    cache: ImageCache
    should_stop: ShouldStop
    why_eager: str | None  # forbids CUDA graphs


@dataclass(frozen=True)
class OnnxSettings:
    imgsz: int
    opset: int | None
    dynamic: bool
    half: bool
    nms: bool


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
