"""Squashes each column with a tanh: bounded, free of units, and zero where the column is zero."""

import numpy as np

from .._typing import Array, Floats

Squash = dict[str, Array]


def spread(values: Floats) -> float:
    """Return a robust scale, which ignores values at the median and wild ones such as 9999."""
    distance = np.abs(values - np.median(values))
    distance = distance[distance > 0]
    return 1.3 * float(distance.clip(max=np.quantile(distance, 0.9, method="lower")).mean())


def fit_squash(block: Floats, bounded: bool = True) -> Squash:
    """Choose a curve for each column of a block; none may be constant.

    A column of mostly zeros, such as a count of a code, is read as little more than present or
    absent. Any other is read linearly within about two `spread`s of its median. If not
    ``bounded``, the curve is a straight line over the column's range, and divides it by ``scale``.

    The curve is ``height * tanh((x - centre) / width)``. ``step`` is a typical distance from the
    centre, and ``far`` marks the columns that never come near zero.
    """
    centre, step = np.zeros((2, block.shape[1]))
    is_code = np.count_nonzero(block, axis=0) < len(block) / 2
    for j, values in enumerate(block.T):
        if is_code[j]:
            step[j] = np.median(np.abs(values[values != 0]))
        else:
            centre[j], step[j] = np.median(values), spread(values)
    width, height = step * np.where(is_code, 0.6, 3), np.where(is_code, 2.0, 3.0)
    far = (block.min(axis=0) > step / 2) | (block.max(axis=0) < -step / 2)
    scale = np.maximum(step, block.std(axis=0))  # for a linear reading, which wild values reach
    if not bounded:  # tanh is linear near zero, so a very wide curve is straight
        width, height = 1e6 * scale, np.full(len(scale), 1e6)
    return {
        "centre": centre,
        "scale": scale,
        "step": step,
        "width": width,
        "height": height,
        "far": far,
    }


def squash(block: Floats, curve: Squash) -> Floats:
    """Read a block through its curves."""
    centre, width, far = curve["centre"], curve["width"], curve["far"]
    read = np.tanh((block - centre) / width) + np.where(far, 0, np.tanh(centre / width))
    # Local coefficients need 0 to map to 0. Shifting would put a far column off centre, so its
    # curve instead fades out near zero, where there were no data.
    read[:, far] *= np.minimum(2 * np.abs(block[:, far]) / curve["step"][far], 1)
    return read * curve["height"]
