"""Dropout between columns of y that were given without visit numbers."""

import re

import numpy as np
import pandas as pd

from .._typing import Indices, Mask

_LEAVING, _RETURNING = 0.02, 0.5  # shares of all subjects, and of those who leave
_NUMBER = re.compile(r"(day|week|wk|month|year|yr)s?[\W_]?\d+|\d+")


def order_of_leaving(measured: Mask) -> Indices:
    """Give stages to outcomes that have no times of their own, such as 'week4' and 'week8'.

    An outcome comes after another if it has more gaps, and those who lack the other lack it too.
    """
    first, *others = np.argsort(-measured.sum(axis=0), kind="stable")
    stages, stage = np.zeros(measured.shape[1], dtype=np.intp), 0
    for j in others:
        left = np.sum(measured[:, first] & ~measured[:, j])
        returned = np.sum(measured[:, j] & ~measured[:, first])
        if left >= _LEAVING * len(measured) and returned <= _RETURNING * left:
            first, stage = j, stage + 1
        stages[j] = stage
    return stages


def refuse_unmarked_visits(names: list[str], measured: Mask) -> None:
    """Refuse names that differ only by a number, if subjects drop out from one to the next."""
    stems = pd.Series([_NUMBER.sub("", name.lower()) for name in names if "@" not in name])
    for columns in stems.groupby(stems).indices.values():
        if (stages := order_of_leaving(measured[:, columns])).any():
            first, last = (names[columns[k]] for k in (stages.argmin(), stages.argmax()))
            raise ValueError(
                f"The columns {first!r} and {last!r} of y look like visits between which subjects "
                "drop out, and their names do not say so. Name visits as in 'pain@4' and 'pain@8'. "
                f"If they are separate outcomes of one visit, name them as in '{first}@1'."
            )
