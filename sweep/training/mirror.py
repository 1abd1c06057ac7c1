"""A run's epochs as TensorBoard's event files."""

import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from sweep.config.metrics import METRICS


class Mirror:
    """It starts anew from the checkpoint's epochs, so no step comes twice after a resume."""

    def __init__(self, folder: Path, epochs: Sequence[Mapping[str, Any]]) -> None:
        from torch.utils.tensorboard import SummaryWriter

        shutil.rmtree(folder, ignore_errors=True)
        self._writer = SummaryWriter(str(folder))
        for row in epochs:
            self.add(row)

    def add(self, row: Mapping[str, Any]) -> None:
        for name, value in row.items():
            if name != "epoch" and value is not None:
                tag = f"metrics/{name}" if name in METRICS else name.replace("_", "/")
                self._writer.add_scalar(tag, value, row["epoch"])
        self._writer.flush()
