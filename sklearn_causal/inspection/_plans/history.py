"""A cohort's decisions as arrays. Step k leads from the k-th decision to the next visit."""

from itertools import combinations
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri
from scipy.stats import rankdata

from ..._cohort.features import centre_and_spread, standardise
from ..._regression import products
from ..._schedule import carried
from ..._typing import Floats, Indices, Mask

_LAGS = 3
_HINGES = -1.3, -0.5, 0.5, 1.3  # in normal scores
_MAX_PAIRED = 5  # with more variables, their products are left to the search


class Decisions(NamedTuple):
    """What was known at each decision, what was given, and what the two plans ask for.

    An option is a treatment that a plan asks for at some time. Options are numbered from 0, any
    other treatment has the number -1.
    """

    static: Floats  # (n, columns): what was known at time zero
    categories: Indices  # of these columns, as fit_regression takes them
    latest: Floats  # (n, steps, variables): the last measured values, standardised
    earlier: Floats  # (n, steps, columns): the rest of the record so far
    doses: Floats  # (n, steps, columns): the treatment given, as numbers
    options: Floats  # (options, columns): each option, as the same numbers
    before: Indices  # (n, steps): the option in force on arrival; -2 if not known
    given: Indices  # (n, steps)
    planned: Indices  # (2, n, steps)
    present: Mask  # (n, steps): who has not dropped out
    outcomes: Floats  # (n, steps, outcomes): measured at the end of the step, or NaN
    groups: Indices | None  # subjects whom a model must hold out together
    survey: Floats  # the sample weights, with a mean of 1

    def history(self, subject: Indices, step: Indices | int) -> Floats:
        """Return a row of everything that was known at each of these decisions."""
        return np.hstack(
            [self.static[subject], self.latest[subject, step], self.earlier[subject, step]]
        )

    def groups_of(self, subject: Indices) -> Indices:
        """Return the group of each decision, for a model that pools all steps."""
        return subject if self.groups is None else self.groups[subject]

    @property
    def stays(self) -> Mask:
        """Tell who is present at the next decision too. The last step has none."""
        return np.pad(self.present[:, 1:], [(0, 0), (0, 1)])

    @property
    def kept(self) -> Mask:
        """Tell, as (2, n, steps), who has followed each plan at every decision up to this one."""
        return np.logical_and.accumulate(self.present & (self.given == self.planned), axis=-1)


def standardised(values: Floats) -> Floats:
    """Standardise each variable, on the last axis, over all subjects and visits."""
    rows = values.reshape(np.prod(values.shape[:-1]), values.shape[-1])
    return standardise(values, centre_and_spread(rows))


def curves(latest: Floats) -> Floats:
    """Return centred columns that bend each of the (n, variables) values, and join pairs."""
    level = ndtri(rankdata(latest, axis=0) / (len(latest) + 1))  # without skew or outliers
    columns = [level, *(np.maximum(level - knot, 0) for knot in _HINGES)]
    if latest.shape[1] <= _MAX_PAIRED:
        # A value can matter by its level, or by its distance from the usual one.
        both = np.stack([level, np.abs(level)], axis=-1)
        pairs = combinations((both - both.mean(axis=0)).swapaxes(0, 1), 2)
        columns += [products(*pair) for pair in pairs]
    table = np.hstack(columns)
    return table - table.mean(axis=0)


def _lagged(values: Floats, lag: int) -> Floats:
    return values[:, np.maximum(np.arange(values.shape[1]) - lag, 0)]


def _running_mean(values: Floats) -> Floats:
    return np.nancumsum(values, axis=1) / np.maximum(np.cumsum(~np.isnan(values), axis=1), 1)


def recent(values: Floats) -> Floats:
    """Describe (n, visits, columns) values, at each visit, by the last few and the mean so far."""
    lags = [_lagged(values, lag) for lag in range(_LAGS)]
    return np.concatenate([*lags, _running_mean(values)], axis=-1)


def describe_record(
    values: Floats, in_force: Floats, times: Floats, zero: int
) -> tuple[Floats, Floats]:
    """Return ``latest`` and ``earlier`` for the visits from number ``zero`` on.

    ``values`` and the doses ``in_force`` on arrival are (n, visits, columns), with NaN where not
    known. A visit's row holds nothing from a later visit, not even its time, which the treatment
    may affect.
    """
    values, in_force = standardised(values), np.nan_to_num(standardised(in_force))
    latest, missed = np.nan_to_num(carried(values)), 1.0 * np.isnan(values)
    visit = np.broadcast_to(np.arange(times.shape[1]) - zero, times.shape)
    clock = np.stack([times, times - _lagged(times, 1), visit, visit == 0], axis=-1)
    earlier = [
        *(_lagged(latest, lag) for lag in range(1, _LAGS)),
        _running_mean(values),
        np.broadcast_to(latest[:, [zero]], latest.shape),
        missed,
        _running_mean(missed),
        recent(in_force),
        np.nan_to_num(standardised(clock)),
    ]
    return latest[:, zero:], np.concatenate([part[:, zero:] for part in earlier], axis=-1)
