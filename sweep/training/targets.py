"""A batch's boxes as one table of a few possible lengths, so that the loss has static shapes."""

import torch
from torch import Tensor

MIN_ROWS = 64


def padded_rows(boxes: int) -> int:
    return max(1 << max(boxes - 1, 0).bit_length(), MIN_ROWS)


def pad_targets(images: Tensor, classes: Tensor, boxes: Tensor, batch_size: int) -> Tensor:
    """Rows of image index, class, and the box's centre and size as fractions of the image. Spare rows are empty.

    The batch is padded as a whole. Padding each image to the fullest would take several times as many rows.
    """
    table = torch.zeros(padded_rows(len(boxes)), 6)
    table[:, 0] = torch.arange(len(table)) % batch_size  # spread out, or a GPU's atomic writes would queue on one image
    table[: len(boxes)] = torch.column_stack([images, classes, boxes])
    return table
