"""What a worker is handed, on any backend, and what it hands back."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from sweep.config.recipe import STRIDE
from sweep.config.schema import Loading
from sweep.config.spec import Run, RunSpec
from sweep.data.dataset import Dataset
from sweep.data.image_cache import ImageCache
from sweep.planning.sources import Sources

Share = tuple[Run, ...]  # runs of one cohort, trained together by one worker
ShouldStop = Callable[[], bool]


@dataclass(frozen=True)
class Job:
    out: Path
    datasets: dict[str, Dataset]  # by fingerprint
    sources: Sources
    loading: Loading
    checkpoint_seconds: float
    tensorboard: bool = False

    def dataset_of(self, spec: RunSpec) -> Dataset:
        return self.datasets[spec.dataset]


@dataclass(frozen=True)
class Checked:
    devices: list[str]  # one for each worker
    notes: list[str]  # for the user, before anything trains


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
    stride: int = STRIDE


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
