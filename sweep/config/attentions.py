"""The built-in attentions, and how a user's module is named."""

import re
from dataclasses import dataclass
from typing import Annotated

from pydantic import AfterValidator

from sweep.config.catalog import Catalog

BASELINE = "none"
USER_MODULE = re.compile(r"(?P<file>.+\.py):(?P<name>[^\W\d]\w*)\s*(?P<call>\(.*\))?")


@dataclass(frozen=True)
class Attention:
    class_name: str  # in `sweep.models.attention`; named, since this package loads no torch
    description: str  # for the report's method
    usual_ratio: int | None = None  # its paper's; None if it has no ratio


ATTENTIONS = Catalog(
    "attention",
    {
        "ca": Attention(
            "CoordinateAttention",
            "Coordinate Attention with max(C // ratio, 1) middle channels, BatchNorm and ReLU",
            usual_ratio=32,
        ),
        "ca-paper": Attention(
            "PaperCoordinateAttention",
            "Coordinate Attention as in Hou, Zhou and Feng (CVPR 2021): at least 8 middle channels, hard-swish",
            usual_ratio=32,
        ),
        "se": Attention(
            "SqueezeExcitation", "squeeze-and-excitation with max(C // ratio, 1) middle channels", usual_ratio=16
        ),
        "cbam": Attention(
            "CBAM", "CBAM: channel attention from mean and maximum, then 7×7 spatial attention", usual_ratio=16
        ),
        "eca": Attention("EfficientChannelAttention", "Efficient Channel Attention (Wang et al., CVPR 2020)"),
        "ema": Attention(
            "EfficientMultiScaleAttention", "Efficient Multi-Scale Attention (Ouyang et al., ICASSP 2023), in 8 groups"
        ),
        "simam": Attention("SimAM", "SimAM (Yang et al., ICML 2021), with lambda 0.0001"),
    },
)


def chain(name: str) -> list[Attention]:
    """`ca+cbam` is the one, and then the other."""
    return [ATTENTIONS[part] for part in name.split("+")]


def usual_ratio(name: str) -> int | None:
    return next((part.usual_ratio for part in chain(name) if part.usual_ratio), None)


def _known_attention(name: str) -> str:
    if USER_MODULE.fullmatch(name):
        return name
    name = name.lower().replace(" ", "")
    if name != BASELINE and not all(part in ATTENTIONS for part in name.split("+")):
        raise ValueError(f"must be {', '.join(ATTENTIONS)}, a chain of those such as ca+cbam, or file.py:ClassName")
    return name


AttentionName = Annotated[str, AfterValidator(_known_attention)]
