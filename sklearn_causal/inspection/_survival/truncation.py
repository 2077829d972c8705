"""The survivors' bias that earlier measurements leave in a mean "had nobody had an event".

Treating an event as dropout gives those who died the future of survivors with the same
measurements. But patients die of their true state, and one who died was worse than a noisy
measurement showed. This is a shared-parameter correction for that, by the method of moments.

Let the log hazard after a visit rise by ``a`` for a unit of the marker's true value there. Then
those who die differ from those who live, in any measurement, by about ``a`` times its covariance
with that true value. Their difference at the visit itself gives ``a``. A regression on the visits
so far foresees all of their later difference but ``a * noise * slope``, where ``noise`` is the
variance of a measurement's error and ``slope`` is the coefficient of that last visit.

No data can show that deaths follow the true value, so the correction is very unsure. They may also
follow a drift after the last visit. That is not corrected, but what it would add by halfway to the
next visit widens the interval. So do deaths before any visit, of which no marker tells.
"""

import numpy as np
import pandas as pd

from ..._typing import Floats, Mask

_FEWEST = 10  # subjects, to estimate a variance from
_LEAST_RELIABILITY = 1 / 3
# The standard deviation of the correction, over its size. It is too large by its whole size if
# deaths follow the recorded values, and often under half of what is needed if they do not, as in
# the markers of benchmarks/average_events.py.
_DOUBT = 2.0
_UNSEEN = 0.5  # how far those who died unmeasured may differ, in standard deviations of a residual


def measurement_noise(errors: Floats) -> float:
    """Return the variance of measurement error, from (n, visits) residuals with gaps.

    An error enters the change before its visit and, with the other sign, the change after it, so
    the mean product of the two is minus its variance. Two visits cannot tell error from true
    change, so each is given half.
    """
    changes = np.diff(errors, axis=1)
    for squares in (-changes[:, 1:] * changes[:, :-1], changes**2 / 4):
        if np.sum(~np.isnan(squares)) >= _FEWEST:
            return max(float(np.nanmean(squares)), 0)
    return 0.0


def survivors_bias(errors: Floats, died: Mask, weight: Floats, noise: float) -> tuple[float, float]:
    """Return what to add to one arm's mean at the last visit, and the standard deviation of that.

    ``errors`` are the (n, visits) residuals with gaps, and ``died`` marks those whose event came
    before the last visit. ``weight`` is each subject's share of the population.
    """
    seen, own = ~np.isnan(errors), weight > 0
    last = np.where(seen, np.arange(seen.shape[1]), -1).max(axis=1)
    # The covariance of each visit's true value with the last measurement.
    ahead = pd.DataFrame(errors[own]).cov(min_periods=_FEWEST).fillna(0).to_numpy()[-1].copy()
    ahead[-1] = max(ahead[-1] - noise, 0)
    correction = drift = 0.0
    for k, visit in enumerate(errors.T[:-1]):
        dead, alive, both = (own & seen[:, k] & rows for rows in (died, last > k, seen[:, -1]))
        if not (dead := dead & (last == k)).any() or both.sum() < _FEWEST + 2 * k:
            continue
        difference = np.subtract(*(np.average(visit[s], weights=weight[s]) for s in (dead, alive)))
        variance = visit[dead | alive].var()
        rise = difference / max(variance - noise, _LEAST_RELIABILITY * variance, 1e-300)
        past = np.nan_to_num(errors[both, : k + 1])
        slope = np.linalg.lstsq(past - past.mean(axis=0), errors[both, -1])[0][-1]
        correction += weight[dead].sum() * rise * noise * slope
        drift += weight[dead].sum() * rise * (ahead[k + 1] - ahead[k]) / 2
        if k == 0:  # those who died before any visit were presumably like the next to die
            correction += weight[died & (last < 0)].sum() * rise * ahead[0] / 2
    unseen = _UNSEEN * weight[died & (last < 0)].sum() * np.nanstd(errors[:, -1])
    return correction, max(_DOUBT * abs(correction), abs(drift), unseen)
