"""Ultralytics' published weights, downloaded once into the cache."""

import zipfile
from pathlib import Path
from typing import Any

from sweep.base.errors import InputError, describe
from sweep.base.files import cache_dir, is_whole_zip

ADDRESS = "https://github.com/ultralytics/assets/releases/download/v8.4.0/"
RETRIES, PATIENCE_SECONDS = 3, 30


def official_weights(model: str) -> Path:
    # The weights of YOLOv3 and v5 with today's head have a `u` in their names.
    path = cache_dir() / "weights" / f"{model}{'u' if model.startswith(('yolov3', 'yolov5')) else ''}.pt"
    if not zipfile.is_zipfile(path):
        try:
            path.unlink(missing_ok=True)
            _download(path)
        except (OSError, ValueError) as error:
            raise InputError(
                f"train.pretrained: cannot download {ADDRESS}{path.name} ({describe(error)}). "
                f"Copy that file to {path}, or give its path."
            ) from None
    return path


def _download(path: Path) -> None:
    import pooch

    def checked(url: str, file: str, source: Any) -> None:
        pooch.HTTPDownloader(progressbar=True, chunk_size=2**16, timeout=PATIENCE_SECONDS)(url, file, source)
        if not is_whole_zip(Path(file)):
            raise ValueError("what came is not a weights file, but perhaps a proxy's page")

    source = pooch.create(path.parent, ADDRESS, registry={path.name: None}, retry_if_failed=RETRIES)
    source.fetch(path.name, downloader=checked)
