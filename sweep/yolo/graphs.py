"""A model's forward and backward pass, recorded once and replayed.

A small model's step is over a thousand kernel launches, and on a fast GPU the launches take longer than the
arithmetic. The loss stays outside the recording, because its shapes follow the batch's boxes.
"""

from collections.abc import Callable
from functools import cache
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils._pytree import tree_leaves, tree_map

from sweep.yolo.model import Outputs

Loss = Callable[[Outputs], tuple[Tensor, Tensor]]  # what to differentiate, and its parts for the log
Work = Callable[[], None]
Recorder = Callable[[Work, Work], tuple[Work, Work]]
WARM_UP_PASSES = 2
_recorded: list[torch.cuda.CUDAGraph] = []  # a pool cannot be used again once its last graph is gone


class RecordedPass:
    """Serves batches of one shape. Gradients are added to each parameter's `grad`, which must stay in place."""

    def __init__(
        self,
        forward: Callable[[Tensor], Outputs],
        parameters: list[nn.Parameter],
        sample: Tensor,
        sample_loss: Loss,
        record: Recorder,
    ) -> None:
        self.shape = sample.shape
        self._images = sample.clone()
        with torch.no_grad():
            self._outputs = forward(sample)
        # Laid out as the loss makes them, because another layout takes other kernels, which round differently.
        self._incoming = [torch.zeros_like(gradient) for gradient in self._through(sample_loss)[0]]
        accumulated: list[Any] = [parameter.grad for parameter in parameters]

        def run_forward() -> None:
            self._outputs = forward(self._images)

        def run_backward() -> None:
            torch._foreach_add_(accumulated, torch.autograd.grad(_filled(self._outputs), parameters, self._incoming))
            # A living autograd graph would tie the parameters' gradients to the stream that it was built on.
            self._outputs = tree_map(Tensor.detach, self._outputs)

        self._forward, self._backward = record(run_forward, run_backward)

    def run(self, images: Tensor, loss: Loss) -> Tensor:
        """Returns the loss's parts."""
        self._images.copy_(images)
        self._forward()
        gradients, parts = self._through(loss)
        torch._foreach_copy_(self._incoming, gradients)
        self._backward()
        return parts

    def _through(self, loss: Loss) -> tuple[tuple[Tensor, ...], Tensor]:
        outputs = tree_map(lambda leaf: leaf.detach().requires_grad_(leaf.numel() > 0), self._outputs)
        total, parts = loss(outputs)
        return torch.autograd.grad(total, _filled(outputs)), parts


def _filled(outputs: Outputs) -> list[Tensor]:
    """Without the empty tensors that only carry the feature maps' shapes."""
    return [leaf for leaf in tree_leaves(outputs) if leaf.numel()]


def record_cuda_graphs(forward: Work, backward: Work) -> tuple[Work, Work]:
    pool, stream = _shared_pool_and_stream()
    stream.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(stream):
        for _ in range(WARM_UP_PASSES):
            forward()
            backward()
    torch.cuda.current_stream().wait_stream(stream)
    graphs = torch.cuda.CUDAGraph(), torch.cuda.CUDAGraph()
    for graph, work in zip(graphs, (forward, backward), strict=True):
        # thread_local: the thread that pins batches goes on allocating meanwhile.
        with torch.cuda.graph(graph, pool=pool, stream=stream, capture_error_mode="thread_local"):
            work()
    _recorded.extend(graphs)
    return graphs[0].replay, graphs[1].replay


@cache
def _shared_pool_and_stream() -> tuple[Any, torch.cuda.Stream]:
    """A cohort's models step in turn and keep nothing in the pool between steps, so one pool serves them all."""
    return torch.cuda.graph_pool_handle(), torch.cuda.Stream()
