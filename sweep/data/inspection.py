"""One image's facts, and whether 8 bits in three bands hold what it shows."""

import hashlib
import io
from contextlib import suppress
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL.TiffImagePlugin import ImageFileDirectory_v2

from sweep.base.errors import InputError
from sweep.base.files import read_bytes
from sweep.data.copies import CELLS
from sweep.data.pixels import MAX_IMAGE_MB, cv2, decode
from sweep.data.scan import Facts

SAMPLED_SIDE = 16 * CELLS
FLAT_LEVELS = 32  # of 256. Twelve bits in a 16-bit file leave 16 at most
# TIFF's tags, and the values that mean CMYK and an extra sample that is not transparency.
WIDTH, HEIGHT, COLOURS, SAMPLES, EXTRA = 256, 257, 262, 277, 338
CMYK, UNSPECIFIED = 5, 0
STRETCH = (
    "Stretch the whole set to 8 bits with one range, so that a value means the same in every image: "
    "numpy.clip((pixels.astype(float) - low) * 255 / (high - low), 0, 255)"
)


def inspect(file: str) -> Facts:
    content = read_bytes(file, MAX_IMAGE_MB)
    flaw = _further_bands(content)
    try:
        pixels = decode(file, content, cv2.IMREAD_COLOR | cv2.IMREAD_ANYDEPTH)
        deep, pixels = (None, pixels) if pixels.dtype == np.uint8 else (pixels, decode(file, content))
    except InputError:
        if flaw:
            raise InputError(f"{file}: {flaw}") from None
        if (kind := decode(file, content, cv2.IMREAD_UNCHANGED).dtype).itemsize > 2:
            raise InputError(f"{file}: its values are of the kind {kind}. {STRETCH}") from None
        raise
    if deep is not None:
        low, high = _range(deep)
        if (levels := np.ptp(_range(pixels)) + 1) <= FLAT_LEVELS and low < high:
            flaw = (
                f"its values run from {low:g} to {high:g}, which leaves {levels:g} of 256 levels in 8 bits. {STRETCH}"
            )
    grey = cv2.cvtColor(cv2.resize(pixels, (SAMPLED_SIDE, SAMPLED_SIDE)), cv2.COLOR_BGR2GRAY)
    cells = cv2.resize(grey, (CELLS, CELLS), interpolation=cv2.INTER_AREA)
    return hashlib.sha256(content).digest(), pixels.shape[1], pixels.shape[0], cells.tobytes(), flaw


def _range(pixels: NDArray[Any]) -> tuple[float, float]:
    """Without single dead or hot pixels."""
    smooth = cv2.medianBlur(pixels.astype(np.float32), 3)
    return float(smooth.min()), float(smooth.max())


def _further_bands(content: bytes) -> str:
    """Only a TIFF file holds them: as more samples of a pixel, or as more grey pages of the same size."""
    if content[:4] not in (b"II*\0", b"MM\0*"):
        return ""
    with suppress(Exception):  # a damaged file is for the decoder to name
        stream, pages = io.BytesIO(content), list[dict[int, Any]]()
        tags = ImageFileDirectory_v2(content[:8])
        while tags.next and len(pages) < 2:
            stream.seek(tags.next)
            tags.load(stream)
            pages.append({tag: tags.get(tag) for tag in (WIDTH, HEIGHT, COLOURS, SAMPLES, EXTRA)})
        first, samples = pages[0], pages[0][SAMPLES] or 1
        has_fourth = samples == 4 and first[COLOURS] != CMYK and UNSPECIFIED in (first[EXTRA] or ())
        if samples > 4 or has_fourth or (samples == 1 and pages[1:] == [first]):
            return (
                "it is multispectral or a stack of pages, of which only a part would be read. "
                "Save up to three of its bands as one ordinary image."
            )
    return ""
