"""Refuse a table that follows the doses through time, but not what they were chosen by."""

import numpy as np
from scipy.stats import norm

from .._typing import Floats, Indices
from .records import Records, Timetable, carried

_FALSE_ALARM = 1e-4  # for the whole table
_LEAST_CORRELATION = 0.1  # a large cohort shows even a trace of an association
_MIN_SPARE_ROWS = 30


def _association(x: Floats, doses: Floats, others: Floats, subject: Indices) -> tuple[Floats, ...]:
    """Return x's partial correlation with each column of doses, and its z-score by subject."""
    both = np.column_stack([x, doses])
    both = both - both.mean(0)
    left = both - others @ np.linalg.lstsq(others, both, rcond=1e-9)[0]
    left[:, left.std(0) <= 1e-8 * both.std(0)] = 0
    products = left[:, :1] * left[:, 1:]
    by_subject = np.array([np.bincount(subject, column) for column in products.T])
    total, squares = np.abs(products.sum(0)), np.sum(left**2, axis=0)
    return (
        total / np.sqrt(squares[0] * squares[1:] + 1e-300),
        total / np.sqrt(np.sum(by_subject**2, axis=1) + 1e-300),
    )


def check_drivers_are_followed(timetable: Timetable, records: Records) -> None:
    """Raise if doses up to time zero followed a variable whose later values y lacks.

    The later doses then followed it too, so it confounds them, and nothing can adjust for that.
    """
    zero, followed = timetable.zero, timetable.in_y[:-1].any(0)  # the last visit drives no dose
    last = carried(records.values[:, : zero + 1])
    for d, drug in enumerate(timetable.drugs):
        if followed.all() or not np.any(np.abs(np.diff(records.given[:, zero:-1, d])) > 0):
            continue
        doses = drug.indicators(records.given[:, : zero + 1, d])
        before = np.concatenate([0 * doses[:, :1], doses[:, :-1]], axis=1)
        recorded = ~np.isnan(records.given[:, : zero + 1, d])
        bar = norm.isf(_FALSE_ALARM / (2 * doses.shape[2] * np.sum(~followed)))
        for k in np.flatnonzero(~followed):
            subject, visit = np.nonzero(recorded & ~np.isnan(last[..., k]))
            known = [last[subject, visit][:, followed], records.static[subject]]
            others = np.hstack([*known, before[subject, visit], np.eye(zero + 1)[visit]])
            others = np.hstack([np.nan_to_num(others), np.isnan(others)])
            others = others[:, np.any(others != others[:1], axis=0)]
            if len(subject) < others.shape[1] + _MIN_SPARE_ROWS:
                continue
            others = (others - others.mean(0)) / others.std(0)
            size, z = _association(last[subject, visit, k], doses[subject, visit], others, subject)
            if np.any((size > _LEAST_CORRELATION) & (z > bar)):
                name = timetable.variables[k]
                raise ValueError(
                    f"The choice of {drug.name!r} followed {name!r} up to time zero, but y has no "
                    f"later measurement of {name!r} before its last visit, so the later doses are "
                    "confounded by it. Add them to y. If they were chosen without measuring it "
                    f"again, give its columns static names, such as '{name}_at_0'."
                )
