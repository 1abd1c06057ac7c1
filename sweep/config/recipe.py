"""The `train` keys that are honoured, with Ultralytics' names and defaults."""

import math
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, TypeAdapter, field_validator

from sweep.base.record import Record

STRIDE = 32
MIN_IMGSZ = 2 * STRIDE  # below this, a batch of one image gives BatchNorm a single value
MAX_IMGSZ = 8192
OPTIMIZERS = ("auto", "SGD", "MuSGD", "Adam", "Adamax", "AdamW", "NAdam", "RAdam", "RMSprop")
# What a named optimizer gets. `auto` chooses these three itself unless the user sets them.
NAMED_OPTIMIZER_DEFAULTS = {"lr0": 0.01, "momentum": 0.937, "warmup_bias_lr": 0.1}

# The keys that decide what a batch holds. Runs that agree on them, and on the seed, can share one stream.
AUGMENTATION_KEYS = (
    *("hsv_h", "hsv_s", "hsv_v", "degrees", "translate", "scale", "shear", "perspective"),
    *("flipud", "fliplr", "bgr", "mosaic", "mixup", "cutmix"),
)
STREAM_KEYS = (
    *AUGMENTATION_KEYS,
    *("edition", "epochs", "batch", "imgsz", "close_mosaic", "multi_scale", "deterministic"),
)
EDITIONS = (1, 2)  # Ultralytics changes how it trains under the same settings, and each edition keeps one way

# Keys that format 1 lacks, each with the value that does what its releases did. At that value, a key is in no run's id.
LATER_KEYS: dict[str, Any] = {"box_iou": "ciou", "edition": 1}


def round_up_to_stride(pixels: int, stride: int = STRIDE) -> int:
    return math.ceil(pixels / stride) * stride


def _word_as_bool(value: Any) -> Any:
    words = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False, "none": False}
    return words.get(value.lower(), value) if isinstance(value, str) else value


Fraction = Annotated[float, Field(ge=0, le=1)]
Amount = Annotated[float, Field(ge=0)]
Pixels = Annotated[int, Field(ge=MIN_IMGSZ, le=MAX_IMGSZ)]
Start = Literal["identity", "random"]
WordAsBool = BeforeValidator(_word_as_bool)
Lowered = BeforeValidator(lambda value: value.lower() if isinstance(value, str) else value)


class Recipe(Record):
    """Every setting that shapes a run's result."""

    edition: int = Field(max(EDITIONS), ge=min(EDITIONS), le=max(EDITIONS))
    epochs: int = Field(100, ge=1, le=100_000)
    batch: int = Field(16, le=65_536)
    imgsz: Pixels = 640
    pretrained: Annotated[bool | str, WordAsBool] = False
    cls_remap: bool = True
    freeze: tuple[str, ...] = ()
    amp: Literal["auto", "fp16", "bf16", "fp32"] = "auto"
    deterministic: bool = True

    optimizer: str = "auto"
    lr0: Annotated[float, Field(gt=0)] | None = None
    lrf: Fraction = 0.01
    momentum: Annotated[float, Field(gt=0, lt=1)] | None = None
    weight_decay: Amount = 0.0005
    warmup_epochs: Amount = 3.0
    warmup_momentum: Fraction = 0.8
    warmup_bias_lr: Amount | None = None
    cos_lr: bool = False
    nbs: int = Field(64, ge=1)

    box: Amount = 7.5
    box_iou: Annotated[Literal["ciou", "giou", "diou", "eiou", "siou"], Lowered] = "ciou"
    cls: Amount = 0.5
    cls_pw: Fraction = 0.0
    dfl: Amount = 1.5

    hsv_h: Fraction = 0.015
    hsv_s: Fraction = 0.7
    hsv_v: Fraction = 0.4
    degrees: Amount = 0.0
    translate: Fraction = 0.1
    scale: Fraction | tuple[Amount, Amount] = 0.5
    shear: Amount = 0.0
    perspective: Fraction = 0.0
    flipud: Fraction = 0.0
    fliplr: Fraction = 0.5
    bgr: Fraction = 0.0
    mosaic: Fraction = 1.0
    mixup: Fraction = 0.0
    cutmix: Fraction = 0.0
    close_mosaic: int = Field(10, ge=0)
    multi_scale: Fraction | tuple[Pixels, Pixels] = 0.0

    conf: Fraction = 0.001
    iou: Fraction = 0.7
    max_det: int = Field(300, ge=1)
    agnostic_nms: bool = False
    nms: bool = True

    @field_validator("batch", mode="before")
    @classmethod
    def _fixed_batch(cls, value: Any) -> Any:
        if (value if isinstance(value, int) else TypeAdapter(float).validate_python(value)) < 1:
            raise ValueError("must be a number of images: an automatic batch makes the recipe depend on the hardware")
        return value

    @field_validator("imgsz")
    @classmethod
    def _whole_strides(cls, value: int) -> int:
        return round_up_to_stride(value)

    @field_validator("optimizer")
    @classmethod
    def _known_optimizer(cls, value: str) -> str:
        names = {name.lower(): name for name in OPTIMIZERS}
        if value.lower() not in names:
            raise ValueError(f"must be one of {', '.join(OPTIMIZERS)}")
        return names[value.lower()]

    @field_validator("amp", mode="before")
    @classmethod
    def _precision(cls, value: Any) -> Any:
        value = _word_as_bool(value)
        return "auto" if value is True else "fp32" if value is False else value

    @field_validator("freeze", mode="before")
    @classmethod
    def _layers(cls, value: Any) -> Any:
        if isinstance(value, list | tuple):
            return tuple(map(str, value))
        count = TypeAdapter(Annotated[int, Field(ge=0, le=100)]).validate_python(value)
        return tuple(map(str, range(count)))

    @field_validator("scale", "multi_scale")
    @classmethod
    def _rising_range(cls, value: float | tuple[float, float]) -> float | tuple[float, float]:
        if isinstance(value, tuple) and value[0] > value[1]:
            raise ValueError("a range must give its lower end first")
        return value

    def resolved(self) -> Self:
        """Write out the defaults that depend on other keys, so that equal recipes have equal ids."""
        defaults = {} if self.optimizer == "auto" else NAMED_OPTIMIZER_DEFAULTS
        return self.model_copy(update={key: value for key, value in defaults.items() if getattr(self, key) is None})

    def steps_per_epoch(self, images: int) -> int:
        return math.ceil(images / self.batch)

    def training_sizes(self, stride: int = STRIDE) -> list[int]:
        """The image sizes that `multi_scale` draws from, each as often as stock draws it."""
        if isinstance(self.multi_scale, tuple):
            low, high = self.multi_scale
        else:
            low, high = int(self.imgsz * (1 - self.multi_scale)), int(self.imgsz * (1 + self.multi_scale))
        return [size // stride * stride for size in range(max(low, 2 * stride), max(high, 2 * stride) + stride)]


class Settings(Recipe):
    """The `train` section. How inserted modules start is set there too, but belongs to them, not to the baseline."""

    gate_init: Start | None = None

    def recipe(self) -> Recipe:
        return Recipe(**self.model_dump(exclude={"gate_init"})).resolved()
