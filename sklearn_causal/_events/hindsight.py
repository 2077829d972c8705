"""Find a column that was recorded at the end of follow-up, such as the last contact.

How closely a column follows the events does not tell, since a risk score may follow them as
closely. Nor does how it follows censoring, which the date of entry decides. But a column that
grows with follow-up does so however that ends, and no baseline variable does.
"""

import numpy as np
import pandas as pd

from .._typing import Floats, Indices, Mask
from .curves import hazard_met
from .outcome import Events

_FEW, _PEERS, _ROWS = 10, 600, 10_000  # the last two only save time
_MAX_SUSPECTS, _SUSPECT = 10, 0.25  # columns, and their rank correlation with a duration or event
# Somers' D for the events, which is twice the concordance less 1. In a proportional hazard, 0.55
# takes a ratio of about 3.5 for each standard deviation.
_STRONG, _CLEAR = 0.55, 0.4
_ALIKE = 0.85  # the censored subjects' D over that of the events at the same times
_Z = 3.5
_SLIPS = 0.1  # the share of the expected censoring that dropouts may make up
_BANDS, _OFF_LINE, _NEAR_ZERO = 4, 0.2, 0.35  # the last two are relative to the mean
_UNEXPLAINED, _PART = 0.2, 0.05  # shares of the variance of the durations
_GAPS = 0.05  # the share of blanks with which a column is still tried in a sum


def _leads(column: Floats, duration: Floats, had: Mask) -> tuple[Floats, Indices]:
    """Return how far each row is below those that outlast it, from -1 to 1, and their number."""
    peers = slice(None, None, 1 + len(column) // _PEERS)
    later = duration[peers] > duration[:, None]
    later |= (duration[peers] == duration[:, None]) & had[:, None] & ~had[peers]
    above = later & (column[peers] > column[:, None])
    below = later & (column[peers] < column[:, None])
    counts = later.sum(axis=1)
    return (above.sum(axis=1) - below.sum(axis=1)) / counts.clip(1), counts


def _somers(leads: Floats, counts: Indices, rows: Mask) -> float:
    return float(leads[rows] @ counts[rows] / max(counts[rows].sum(), 1))


def _foretells_censoring_too(column: Floats, duration: Floats, had: Mask) -> bool:
    """Tell whether low values come before censoring as surely as they come before an event."""
    leads, counts = _leads(column, duration, had)
    events, censored = had & (counts >= _FEW), ~had & (counts >= _FEW)
    if min(events.sum(), censored.sum()) < _FEW:
        return False
    # The durations are sorted, so neighbours among the events have about the same time.
    usual = pd.Series(leads[events]).rolling(2 * _FEW, min_periods=1, center=True).mean()
    matched = np.interp(duration, duration[events], usual)
    found, expected = (_somers(each, counts, censored) for each in (leads, matched))
    error = leads[counts >= _FEW].std() * np.linalg.norm(counts[censored]) / counts[censored].sum()
    return bool(found > max(_ALIKE * expected, _Z * error))


def _stops_at_closing(column: Floats, duration: Floats, had: Mask) -> bool:
    """Tell whether low values are never censored, though they were at risk when others were.

    Those who were still followed when a study closed all have a late last contact.
    """
    # Early entrants are not censored early either, but they are in the end.
    left = pd.DataFrame({"column": column[~had], "duration": duration[~had]})
    if left.corr("spearman").iloc[0, 1] < -_SUSPECT or len(np.unique(column)) < 3:
        return False
    place = np.unique(column, return_inverse=True)[1]
    seen, expected = (np.bincount(place, v).cumsum() for v in (~had, hazard_met(duration, ~had)))
    return bool(np.any(seen <= _SLIPS * (expected - _FEW)))


def _accrues(column: Floats, duration: Floats, had: Mask) -> bool:
    """Tell whether the column is in proportion to the duration, with or without an event."""
    amount = column - column.min()
    bands = [*np.array_split(np.flatnonzero(had), _BANDS), np.flatnonzero(~had)]
    found, line = (np.array([v[k].mean() / v.mean() for k in bands]) for v in (amount, duration))
    # A score's rank can lie on that line too, but it has a ceiling, or no durations near zero.
    if line[0] > _NEAR_ZERO or amount.max() - np.quantile(amount, 0.9) < amount.std() / 2:
        return False
    return bool(np.all(np.abs(found - line) <= _OFF_LINE * np.maximum(line, _OFF_LINE)))


def _follows(column: Floats, duration: Floats, had: Mask) -> bool:
    if min(had.sum(), (~had).sum()) < 2 * _FEW:
        return False
    strength = _somers(*_leads(column, duration, had), had)
    column, strength = column * np.sign(strength), abs(strength)
    if strength < _CLEAR:
        return False
    if _stops_at_closing(column, duration, had):
        return True
    if had.sum() >= _BANDS * _FEW and _accrues(column, duration, had):
        return True
    # Those censored when the study closed have the highest values, and hide the dropouts.
    parts = (column < limit for limit in (np.inf, *np.quantile(column[had], [1, 0.75])))
    return strength > _STRONG and any(
        _foretells_censoring_too(column[k], duration[k], had[k]) for k in parts
    )


def _add_up(numbers: Floats, duration: Floats, had: Mask) -> Indices:
    """Return columns, such as two ages, whose sum for the events is the censored duration too."""
    columns = np.flatnonzero(np.isnan(numbers).mean(axis=0) < _GAPS)
    known = ~np.isnan(numbers[:, columns]).any(axis=1)
    events, censored = known & had, known & ~had
    if events.sum() < _FEW * (len(columns) + 1) or censored.sum() < _FEW:
        return columns[:0]
    design, target = (v - v[events].mean(axis=0) for v in (numbers[:, columns], duration))
    design /= design[events].std(axis=0) + 1e-12
    coef = np.linalg.lstsq(design[events], target[events])[0]
    errors, spread = (design @ coef - target) ** 2, target[events].var()
    fits = max(errors[events].mean(), errors[censored].mean()) < _UNEXPLAINED * spread
    return columns[fits & (coef**2 > _PART * spread)]


def _sample(events: Events, groups: Indices | None) -> Indices:
    """Draw rows whatever their fate, and sort them by duration, with events before censoring."""
    rows = np.random.default_rng(0).permutation(len(events.cause))
    if groups is not None and len(np.unique(groups)) > len(groups) / _FEW:  # patients, not sites
        rows = rows[np.sort(np.unique(groups[rows], return_index=True)[1])]
    rows = rows[:_ROWS]
    return rows[np.lexsort([events.cause[rows] == 0, events.duration[rows]])]


def recorded_at_the_end(numbers: Floats, events: Events, groups: Indices | None) -> Indices:
    """Return the columns of (n, columns) numbers with gaps that tell when follow-up ended."""
    rows = _sample(events, groups)
    numbers, duration, had = numbers[rows], events.duration[rows], events.cause[rows] > 0
    ranks = pd.DataFrame(np.column_stack([numbers, duration, had])).rank(pct=True).fillna(0.5)
    scores = (ranks - ranks.mean()).to_numpy() / (ranks.std().to_numpy() + 1e-12)
    closeness = np.abs(scores[:, :-2].T @ scores[:, -2:]).max(axis=1) / len(duration)
    for k in np.argsort(-closeness)[:_MAX_SUSPECTS]:
        known = ~np.isnan(numbers[:, k])
        if closeness[k] > _SUSPECT and _follows(numbers[known, k], duration[known], had[known]):
            return np.array([k])
    return _add_up(numbers, duration, had)
