"""The options that the command line and Python share, and the config keys that they override."""

OVERRIDES = {
    **{name: name for name in ("data", "out", "device", "backend", "skip_bad", "metric", "settle", "budget")},
    "from_": "from",
    **{f"{axis}s": f"grid.{axis}" for axis in ("size", "ratio", "seed")},
    **{name: f"train.{name}" for name in ("epochs", "imgsz", "batch", "pretrained")},
}
