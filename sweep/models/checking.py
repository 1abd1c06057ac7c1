"""Whether a user's module can train, and can ship."""

import io

import torch
from torch.serialization import get_unsafe_globals_in_checkpoint

from sweep.base.errors import describe


def check_gate(gate: torch.nn.Module, channels: int) -> None:
    for shape in ((2, channels, 8, 8), (3, channels, 6, 10)):
        features = torch.randn(shape, requires_grad=True)
        output = gate(features.clone())
        if getattr(output, "shape", None) != features.shape:
            given = tuple(output.shape) if isinstance(output, torch.Tensor) else type(output).__name__
            raise ValueError(f"it must keep its input's shape {shape}, but returns {given}")
    learned = {"its input": features} | {n: p for n, p in gate.named_parameters() if p.requires_grad}
    gradients = torch.autograd.grad(
        output.sum() + torch.zeros((), requires_grad=True), [*learned.values()], allow_unused=True
    )
    for name, gradient in zip(learned, gradients, strict=True):
        if gradient is None or not gradient.isfinite().all():
            raise ValueError(f"no finite gradient reaches {name}")
    content = io.BytesIO()
    try:
        torch.save(traced := torch.fx.symbolic_trace(gate.eval()), content)
    except Exception as error:
        message = f"torch.fx cannot trace it, and weights that ship need that ({describe(error)})"
        raise ValueError(message).with_traceback(error.__traceback__) from None
    content.seek(0)
    needs = [*get_unsafe_globals_in_checkpoint(content)]
    needs += [node.target.__module__ or "torch" for node in traced.graph.nodes if node.op == "call_function"]
    if foreign := [name for name in needs if name.partition(".")[0] not in ("torch", "builtins", "math", "_operator")]:
        raise ValueError(f"its traced form needs {foreign[0]}, which weights that ship cannot count on")
    if not torch.allclose(traced(features.detach().clone()), gate(features.detach().clone()), atol=1e-5):
        raise ValueError("its traced form gives other outputs than the module does in eval mode")
