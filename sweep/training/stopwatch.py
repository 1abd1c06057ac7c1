"""Sharing out a worker's time among its runs, by the device's own clock."""

import time
from collections import deque
from collections.abc import Sequence
from typing import Any, Protocol

import torch


class Timed(Protocol):
    seconds: float


class Stopwatch:
    """The host runs ahead of a GPU, so a lap's time is known only once the GPU has reached its end."""

    def __init__(self, *, on_gpu: bool) -> None:
        self._on_gpu = on_gpu
        self._laps: deque[tuple[Any, Sequence[Timed], Sequence[float]]] = deque()
        self.lap(())

    def lap(self, runs: Sequence[Timed], weights: Sequence[float] = ()) -> None:
        """The time since the last lap is these runs', in proportion to `weights` or else in equal parts."""
        if self._on_gpu:
            end: Any = torch.cuda.Event(enable_timing=True, blocking=True)
            end.record()
        else:
            end = time.monotonic()
        self._laps.append((end, runs, weights or [1] * len(runs)))

    def settle(self, but_last: int = 0) -> None:
        """Add the laps to their runs' seconds. This waits for them, which bounds how far the host is ahead."""
        while len(self._laps) > but_last + 1:
            (start, *_), (end, runs, weights) = self._laps.popleft(), self._laps[0]
            if self._on_gpu:
                end.synchronize()
            seconds = start.elapsed_time(end) / 1000 if self._on_gpu else end - start
            for run, weight in zip(runs, weights, strict=True):
                run.seconds += seconds * weight / sum(weights)
