"""A model's step as CUDA graphs: recorded once, checked against the eager step, and replayed.

A small model's step is some two thousand kernel launches, and on a fast GPU the launches take longer than the
arithmetic.
"""

from collections.abc import Callable, Hashable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from sweep.base.errors import GraphError, describe
from sweep.config.recipe import Recipe
from sweep.training.stream import Batch

Work = Callable[[], None]
MEMORY_MARGIN = 1.15  # for the allocator's rounding and fragments
TOLERANCE = 0.01  # of the step's own effect, where kernels are not deterministic


class Recorder:
    """What the graphs of a worker's models share.

    The models step in turn, and a graph keeps nothing in the pool from one step to the next. So one pool serves
    them all, and so does one copy of the batch.
    """

    def __init__(self) -> None:
        self._pool = torch.cuda.graph_pool_handle()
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

    def has_room(self, needed: int) -> bool:
        """The pool stays reserved while any model of the worker validates or steps eagerly."""
        usable = torch.cuda.mem_get_info()[0] + torch.cuda.memory_reserved() - torch.cuda.memory_allocated()
        return MEMORY_MARGIN * (needed + self._largest_step) < usable

    def capture(self, work: Work) -> Work:
        graph = torch.cuda.CUDAGraph()
        try:
            # thread_local: the thread that writes checkpoints frees pinned memory meanwhile.
            with torch.cuda.graph(graph, self._pool, torch.cuda.current_stream(), capture_error_mode="thread_local"):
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

    @property
    def is_weighed(self) -> bool:
        return self._needed is not None

    def run(self, key: Hashable, work: Work, trial: Trial) -> None:
        """Do the work, through the recording for `key` if there can be one."""
        if self._needed is None:  # each model's first pass is eager, so the largest is known before the pool grows
            self._needed = self.recorder.weigh(work)
            return
        if key not in self._replays and not self.why_eager:
            if self.recorder.has_room(self._needed):
                with trial.conditions():
                    self._record(key, work, trial)
                trial.reseed()
            else:
                self.why_eager = "the graphs would need too much of the GPU's memory"
        self._replays.get(key, work)()

    def _record(self, key: Hashable, work: Work, trial: Trial) -> None:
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
        replay = self.recorder.capture(work)
        if (outcome(replay) - eager).norm() <= (0 if self.exact else TOLERANCE) * effect:
            self._replays[key] = replay
        else:
            self._replays.clear()
            self.why_eager = "the recorded step gave another result than the eager one"


def _joined(tensors: list[Tensor]) -> Tensor:
    return torch.cat([tensor.flatten().float() for tensor in tensors])
