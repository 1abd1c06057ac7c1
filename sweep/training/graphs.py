"""A model's step as CUDA graphs: recorded once, checked against the eager step, and replayed.

A small model's step is some two thousand kernel launches, and on a fast GPU the launches take longer than the
arithmetic.
"""

import time
from collections.abc import Callable, Hashable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from sweep.base.errors import GraphError, describe
from sweep.config.recipe import Recipe
from sweep.training.stream import Batch

Work = Callable[[], None]
MEMORY_MARGIN = 1.15  # for the allocator's rounding and fragments
TOLERANCE = 0.01  # of the step's own effect, where kernels are not deterministic
MAX_LANES = 5


class Lane:
    """A stream on which some models step in turn, beside other lanes. A small model alone leaves much of a GPU idle.

    A graph keeps nothing in the pool from one step to the next, so one pool serves a whole lane.
    """

    def __init__(self) -> None:
        self.stream, self.pool = torch.cuda.Stream(), torch.cuda.graph_pool_handle()
        self.load = 0  # the bytes that its models' steps need, as a measure of their work


class Recorder:
    """What the graphs of a worker's models share: the lanes, and one copy of the batch."""

    def __init__(self) -> None:
        self._lanes: list[Lane] = []
        self._graphs: list[torch.cuda.CUDAGraph] = []  # a pool cannot be used again once its last graph is gone
        self._inputs: dict[torch.Size, Tensor] = {}
        self._staged: tuple[Batch, Batch] | None = None
        self._largest_step = 0

    @property
    def holds_memory(self) -> bool:
        return bool(self._graphs)

    def stage(self, batch: Batch) -> Batch:
        """The batch, at the addresses that the graphs read."""
        if self._staged is None or self._staged[0] is not batch:
            self._staged = batch, replace(batch, images=self._input(batch.images), targets=self._input(batch.targets))
        return self._staged[1]

    def _input(self, tensor: Tensor) -> Tensor:
        if tensor.shape not in self._inputs:
            self._inputs[tensor.shape] = torch.empty_like(tensor)
        return self._inputs[tensor.shape].copy_(tensor)

    def weigh(self, work: Work) -> int:
        """Do the work eagerly, and return the bytes that it needed."""
        torch.cuda.reset_peak_memory_stats()
        work()
        needed = torch.cuda.max_memory_allocated() - torch.cuda.memory_allocated()
        self._largest_step = max(self._largest_step, needed)
        return needed

    def admit(self, needed: int) -> Lane | None:
        """A model's lane, if there is room. Pools stay reserved while any model validates or steps eagerly."""
        usable = torch.cuda.mem_get_info()[0] + torch.cuda.memory_reserved() - torch.cuda.memory_allocated()
        spare = usable / MEMORY_MARGIN - self._largest_step
        if needed >= spare:
            return None
        if not self._lanes or (len(self._lanes) < MAX_LANES and (len(self._lanes) + 1) * self._largest_step < spare):
            self._lanes.append(Lane())
        lane = min(self._lanes, key=lambda lane: lane.load)
        lane.load += needed + 1
        return lane

    @contextmanager
    def side_by_side(self, batch: Batch) -> Iterator[None]:
        """Work that is put on the lanes inside begins after the worker's earlier work, and ends before its later."""
        self.stage(batch)
        main = torch.cuda.current_stream()
        for lane in self._lanes:
            lane.stream.wait_stream(main)
        yield
        for lane in self._lanes:
            main.wait_stream(lane.stream)

    def capture(self, work: Work, lane: Lane) -> Work:
        graph = torch.cuda.CUDAGraph()
        try:
            # thread_local: the thread that writes checkpoints frees pinned memory meanwhile.
            with torch.cuda.graph(graph, lane.pool, lane.stream, capture_error_mode="thread_local"):
                work()
        except Exception as error:
            # What spoiled a capture often comes first, and ending that capture then raises again.
            raise GraphError(f"recording the step failed ({describe(error.__context__ or error)})") from error
        self._graphs.append(graph)
        return graph.replay


def recorder_for(recipe: Recipe) -> Recorder | str:
    """A recorder, or why this recipe has no use for one."""
    return "multi_scale changes the shape of the batches" if recipe.multi_scale else Recorder()


@dataclass(frozen=True)
class Trial:
    """How to try some work without leaving a trace."""

    state: Callable[[], list[Tensor]]  # all that the work changes
    reseed: Work = lambda: None
    conditions: Callable[[], AbstractContextManager[None]] = nullcontext


class Graphs:
    """One model's recordings. Under `exact` each gives the eager result to the bit, so none shows in a result."""

    def __init__(self, recorder: Recorder, *, exact: bool) -> None:
        self.recorder, self.exact = recorder, exact
        self.why_eager: str | None = None
        self._replays: dict[Hashable, Work] = {}
        self._needed: int | None = None
        self._lane: Lane | None = None
        self._draws = False  # random numbers, for which all graphs share one seed on the device
        self.seconds = 0.0  # that its longest recording takes with the GPU to itself

    @property
    def is_weighed(self) -> bool:
        return self._needed is not None

    def lane_for(self, *keys: Hashable) -> Lane | None:
        return self._lane if not self._draws and all(key in self._replays for key in keys) else None

    def run(self, key: Hashable, work: Work, trial: Trial) -> None:
        """Do the work, through the recording for `key` if there can be one."""
        if self._needed is None:  # each model's first pass is eager, so the largest is known before the pool grows
            generator = torch.cuda.get_rng_state()
            self._needed = self.recorder.weigh(work)
            self._draws = not generator.equal(torch.cuda.get_rng_state())
            return
        if key not in self._replays and not self.why_eager:
            self._lane = self._lane or self.recorder.admit(self._needed)
            if self._lane:
                with trial.conditions():
                    self._record(key, work, trial, self._lane)
                trial.reseed()
            else:
                self.why_eager = "the graphs would need too much of the GPU's memory"
        self._replays.get(key, work)()

    def _record(self, key: Hashable, work: Work, trial: Trial, lane: Lane) -> None:
        state = [tensor.detach() for tensor in trial.state()]
        before = [tensor.clone() for tensor in state]

        def outcome(attempt: Work) -> Tensor:
            trial.reseed()
            attempt()
            after = _joined(state)
            torch._foreach_copy_(state, before)
            return after

        eager = outcome(work)  # which also warms up the libraries for the capture
        effect = (eager - _joined(before)).norm()
        if not effect.isfinite():  # an overflow would prove nothing, so a later step tries again
            return
        replay = self.recorder.capture(work, lane)
        if (outcome(replay) - eager).norm() <= (0 if self.exact else TOLERANCE) * effect:
            self._replays[key] = replay
            outcome(lambda: self._time(replay))
        else:
            self._replays.clear()
            self.why_eager = "the recorded step gave another result than the eager one"

    def _time(self, replay: Work) -> None:
        torch.cuda.synchronize()
        start = time.perf_counter()
        replay()
        torch.cuda.synchronize()
        self.seconds = max(self.seconds, time.perf_counter() - start)


def _joined(tensors: list[Tensor]) -> Tensor:
    return torch.cat([tensor.flatten().float() for tensor in tensors])
