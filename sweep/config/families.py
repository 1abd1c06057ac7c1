"""The model families, with what is known of each without building it."""

from dataclasses import dataclass
from typing import Annotated, Literal, get_args

from pydantic import AfterValidator

from sweep.config.catalog import Catalog

Size = Literal["n", "s", "m", "l", "x"]
Placement = Literal["all", "early", "deep", "sppf"]
SIZES: tuple[Size, ...] = get_args(Size)
# The three families number their backbones' layers alike.
BACKBONE: dict[Placement, tuple[int, ...]] = {"all": (2, 4, 6, 8), "early": (2, 4, 6), "deep": (6, 8), "sppf": (9,)}


@dataclass(frozen=True)
class Family:
    yaml: str  # among Ultralytics' model files
    placements: dict[Placement, tuple[int, ...]]
    # For sizes n to x, at 80 classes and 640 px.
    million_parameters: tuple[float, ...]
    gflops: tuple[float, ...]
    has_nms_free_head: bool = False


FAMILIES = Catalog(
    "family",
    {
        "yolo11": Family("11/yolo11.yaml", BACKBONE, (2.6, 9.5, 20.1, 25.4, 57.0), (6.5, 21.5, 68.0, 86.9, 194.9)),
        "yolov8": Family("v8/yolov8.yaml", BACKBONE, (3.2, 11.2, 25.9, 43.7, 68.2), (8.7, 28.6, 78.9, 165.2, 257.8)),
        "yolo26": Family(
            "26/yolo26.yaml",
            BACKBONE,
            (2.6, 10.0, 21.9, 26.3, 59.0),
            (5.4, 20.7, 68.2, 86.4, 193.9),
            has_nms_free_head=True,
        ),
    },
)
FamilyName = Annotated[str, AfterValidator(FAMILIES.known)]
