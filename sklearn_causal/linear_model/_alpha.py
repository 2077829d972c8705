"""The automatic alpha: a penalty at the level of sampling noise."""

import numpy as np

from .._causal_penalty import noise_multiple
from .._typing import Floats, Mask


def automatic_alpha(y: Mask, counts: Floats, weight: Floats, n_features: int) -> float:
    """Return a multiple of the standard error of an unrelated unit-variance column's gradient.

    A row occurs ``counts`` times, and all its copies together have ``weight`` in the loss.
    """
    total = weight.sum()
    each = np.divide(weight, counts, out=np.zeros(len(y)), where=counts > 0)
    variance = (weight * each) @ (y - weight @ y / total) ** 2
    return noise_multiple(n_features) * float(np.sqrt(variance) / total)
