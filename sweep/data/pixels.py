"""The one way that an image file becomes pixels, so that the audit sees what training will see."""

import hashlib
import io
import os
from contextlib import suppress
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sweep.base.errors import InputError, SweepError
from sweep.base.files import read_bytes

MAX_IMAGE_MB = 1024
MAX_MEGAPIXELS = 250
READ_BY_PILLOW = (".avif", ".heic", ".heif")  # as in Ultralytics

# OpenCV reads these as it loads, and then refuses a larger image from its header alone.
os.environ.setdefault("OPENCV_IO_MAX_IMAGE_PIXELS", str(MAX_MEGAPIXELS * 10**6))
os.environ.setdefault("OPENCV_LOG_LEVEL", "SILENT")

try:
    import cv2
except ImportError as error:  # Ultralytics requires OpenCV's desktop build, and servers often lack its libraries
    raise SweepError(
        f"OpenCV does not load: {error}. On Debian or Ubuntu: apt-get install libgl1 libglib2.0-0. Without root: "
        "pip uninstall opencv-python, then pip install opencv-python-headless."
    ) from None


def read_image(file: str) -> tuple[NDArray[np.uint8], bytes]:
    """8-bit BGR pixels, turned upright by EXIF, and the SHA-256 of the file."""
    content = read_bytes(file, MAX_IMAGE_MB)
    return np.asarray(decode(file, content), np.uint8), hashlib.sha256(content).digest()


def decode(file: str, content: bytes, flags: int = cv2.IMREAD_COLOR) -> NDArray[Any]:
    try:
        if file.lower().endswith(READ_BY_PILLOW):
            pixels = _by_pillow(content)
        else:
            pixels = cv2.imdecode(np.frombuffer(content, np.uint8), flags) if content else None
    except cv2.error:
        raise InputError(f"{file}: larger than the limit of {MAX_MEGAPIXELS} megapixels") from None
    if pixels is None:
        raise InputError(f"{file}: not a readable image (empty, cut short, or of an unsupported kind)")
    return pixels


def _by_pillow(content: bytes) -> NDArray[Any] | None:
    from PIL import Image, ImageOps
    from pillow_heif import register_heif_opener

    register_heif_opener()
    with suppress(Exception), Image.open(io.BytesIO(content)) as image:
        return np.asarray(ImageOps.exif_transpose(image).convert("RGB"))[..., ::-1].copy()
    return None


def resize(pixels: NDArray[np.uint8], width: int, height: int) -> NDArray[np.uint8]:
    if pixels.shape[:2] == (height, width):
        return pixels
    return np.asarray(cv2.resize(pixels, (width, height), interpolation=cv2.INTER_LINEAR), np.uint8)


def encode(pixels: NDArray[np.uint8], suffix: str) -> bytes:
    return cv2.imencode(suffix, pixels)[1].tobytes()
