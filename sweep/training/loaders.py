"""Processes that make batches ahead of their use. One that dies or stalls is replaced.

Batches come back through memory of our own. Torch's loader passes them through /dev/shm, which is tiny in many
containers, and waits for ever when that is full.
"""

import multiprocessing
import os
import pickle
import weakref
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from multiprocessing.connection import Connection, wait
from typing import Any, Protocol

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from sweep.base.children import CAN_FORK, obey_parent, shared_memory
from sweep.base.errors import SweepError, describe

STALL_SECONDS = 60.0  # doubled after each stall, so that a batch which is merely slow gets through
ATTEMPTS = 4
LABEL_BYTES = 2**25  # beside the pixels: room for a million boxes


@dataclass(frozen=True)
class HostBatch:
    pixels: Tensor
    targets: Tensor
    origins: list[tuple[int, Any]]


class Batches(Protocol):
    """A pure function of the index, so that any process can make any batch again."""

    pixel_bytes: int  # of the largest

    def __len__(self) -> int: ...

    def __getitem__(self, index: int) -> HostBatch: ...


class Loaders:
    def __init__(self, batches: Batches, count: int, *, pin: bool) -> None:
        self._batches, self._pin = batches, pin
        self._count, self._patience = min(count, len(batches)), STALL_SECONDS
        self._loaders: dict[int, _Loader] = {}

    def get(self, index: int) -> HostBatch:
        """Any batch. The next ones are then on their way, and after the last come the first again."""
        if not self._count:
            batch = self._batches[index]
            return self._kept(batch) if self._pin else batch
        for ahead in range(index, min(index + self._count, len(self._batches))):
            self._asked_for(ahead)
        batch = self._kept(self._await(index))
        following = index + self._count
        self._asked_for(following if following < len(self._batches) else index % self._count)
        return batch

    def _kept(self, batch: HostBatch) -> HostBatch:
        """A copy, since a loader uses its memory again."""
        copy: Callable[[Tensor], Tensor] = Tensor.pin_memory if self._pin else Tensor.clone
        return replace(batch, pixels=copy(batch.pixels), targets=copy(batch.targets))

    def _asked_for(self, index: int) -> "_Loader":
        loader = self._loaders.get(index % self._count)
        if loader is None or loader.index not in (None, index):  # busy with another batch, after a jump
            loader = self._loaders[index % self._count] = _Loader(self._batches)
        if loader.index is None:
            loader.ask(index)
        return loader

    def _await(self, index: int) -> HostBatch:
        for _ in range(ATTEMPTS):
            try:
                return self._asked_for(index).take(self._patience)
            except TimeoutError:
                cause, self._patience = f"made nothing in {self._patience:.0f} s", 2 * self._patience
            except (EOFError, OSError):
                cause = "died (out of memory?)"
            del self._loaders[index % self._count]
        raise SweepError(f"{ATTEMPTS} loaders in turn failed to make a batch, and the last {cause}")


class _Loader:
    """One process, which works on one batch at a time. It is killed when nothing refers to it any more."""

    def __init__(self, batches: Batches) -> None:
        context: Any = multiprocessing.get_context("fork" if CAN_FORK else "spawn")
        self.index: int | None = None
        self._memory = shared_memory(batches.pixel_bytes + LABEL_BYTES)
        self._pipe, theirs = context.Pipe()
        self._process = context.Process(target=_serve, args=(batches, self._memory, theirs), daemon=True)
        self._process.start()
        theirs.close()
        weakref.finalize(self, _kill, self._process, os.getpid())

    def ask(self, index: int) -> None:
        self.index = index
        with suppress(OSError):  # `take` finds that it has died
            self._pipe.send(index)

    def take(self, seconds: float) -> HostBatch:
        """The batch asked for, whose pixels last until the next is asked for."""
        if not wait([self._pipe, self._process.sentinel], seconds):
            raise TimeoutError
        if not self._pipe.poll():
            raise EOFError
        reply, self.index = self._pipe.recv(), None
        if isinstance(reply, SweepError):
            raise reply
        pixels, labels = _parts(self._memory, reply)
        targets, origins = pickle.loads(labels.data)
        return HostBatch(torch.from_numpy(pixels), torch.from_numpy(targets), origins)


def _kill(process: Any, owner: int) -> None:
    if os.getpid() == owner:  # and not a fork that has inherited the object
        process.kill()


def _parts(memory: Any, shape: tuple[int, ...]) -> tuple[NDArray[np.uint8], NDArray[np.uint8]]:
    pixels, labels = np.split(np.frombuffer(memory.buffer, np.uint8), [np.prod(shape)])
    return pixels.reshape(shape), labels


def _serve(batches: Batches, memory: Any, pipe: Connection) -> None:
    """Only a few bytes go through the pipe, so a reader never waits for the second half of a message."""
    obey_parent()
    with suppress(EOFError, OSError):
        while True:
            index = pipe.recv()
            try:
                batch = batches[index]
                pixels, labels = _parts(memory, shape := tuple(batch.pixels.shape))
                content = pickle.dumps((batch.targets.numpy(), batch.origins))
                pixels[:], labels[: len(content)] = batch.pixels.numpy(), np.frombuffer(content, np.uint8)
            except Exception as error:
                pipe.send(SweepError(describe(error)))
            else:
                pipe.send(shape)
