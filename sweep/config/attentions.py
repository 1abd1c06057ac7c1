"""The built-in attentions."""

from dataclasses import dataclass

from sweep.config.catalog import Catalog

BASELINE = "none"


@dataclass(frozen=True)
class Attention:
    classes: tuple[str, ...]  # in `sweep.models.attention`, applied in turn; named, since this package loads no torch
    description: str  # for the report's method


ATTENTIONS = Catalog(
    "attention",
    {
        "ca": Attention(
            ("CoordinateAttention",), "Coordinate Attention with max(C // ratio, 1) middle channels, BatchNorm and ReLU"
        ),
        "ca-paper": Attention(
            ("PaperCoordinateAttention",),
            "Coordinate Attention as in Hou, Zhou and Feng (CVPR 2021): at least 8 middle channels, hard-swish",
        ),
        "se": Attention(("SqueezeExcitation",), "squeeze-and-excitation with max(C // ratio, 1) middle channels"),
        "cbam": Attention(("CBAM",), "CBAM: channel attention from mean and maximum, then 7×7 spatial attention"),
        "ca+se": Attention(("CoordinateAttention", "SqueezeExcitation"), "ca, then se, at the same ratio"),
    },
)
