"""For an outcome with one visit, a Bayesian surface shares the linear model's place in the blend.

The networks gain most from a course over time. On a plain table, the outcome more often follows
steps and products in a few of many columns, which the surface finds from far fewer subjects.
"""

import numpy as np

from ..._parts import part
from ..._surface import Surface, fit_surface
from ..._typing import Floats, Indices
from .._sample import Sample
from .blend import LinearForecast
from .calibration import BESIDE_SURFACE, blend_weight
from .scale import OutcomeScale

_MIN_SUBJECTS = 100


@part
class Stacked:
    """A surface, and its share against the linear model."""

    surface: Surface
    weight: float


def mixture(
    linear: LinearForecast,
    surface: tuple[Floats, Floats],
    weight: float,
    scale: OutcomeScale,
    outcome: int,
) -> LinearForecast:
    """Average two forecasts, of which the surface's is as :meth:`Surface.predict` gives it.

    The models saw the same noise, so their variances are averaged too, and do not shrink. As far as
    the lesser model moves the mean, it may be wrong to.
    """
    mean, deviations = (part[..., None] + 0 * linear.mean for part in surface)
    if outcome in scale.linked:
        own = scale.linked[outcome]
        mean = own.link.corrected(linear.mean + own.centre, mean + own.centre) - own.centre
    parts = [
        np.sqrt(weight) * deviations,
        np.sqrt(1 - weight) * linear.deviations,
        min(weight, 1 - weight) * (mean - linear.mean)[None],
    ]
    return linear._replace(
        mean=weight * mean + (1 - weight) * linear.mean, deviations=np.concatenate(parts)
    )


def suits_a_surface(sample: Sample, outcome: int) -> bool:
    """Tell whether an outcome was measured at one time, in enough subjects who differ."""
    seen = ~np.isnan(sample.y[..., outcome])
    if np.ptp(sample.positions[seen]) > 0 or seen.any(1).sum() < _MIN_SUBJECTS:
        return False
    return bool(np.any(np.ptp(sample.covariates.table[seen.any(1)], axis=0) > 1e-4))


def stack_surface(
    sample: Sample,
    controls: Floats,
    scale: OutcomeScale,
    outcome: int,
    rows: Indices,
    linear: LinearForecast,
    rng: np.random.Generator,
) -> tuple[Stacked, LinearForecast]:
    """Fit a surface, and mix it into the linear model's held-out forecast of ``rows``."""
    y, table = sample.y[..., outcome], sample.covariates.table
    seen = ~np.isnan(y)
    y = np.ma.masked_invalid(y).mean(1).filled(np.nan)
    surface, mean, deviations = fit_surface(
        table, controls, sample.score, y, groups=sample.groups, asked=rows, rng=rng
    )
    knot = round(sample.positions[seen][0] * (len(scale.mean) - 1))
    alone = mixture(linear, (mean, deviations), 1.0, scale, outcome)
    weight = 1 - blend_weight(
        linear.mean[:, [knot]], alone.mean[:, [knot]], y[rows, None], BESIDE_SURFACE
    )
    return Stacked(surface=surface, weight=weight), mixture(
        linear, (mean, deviations), weight, scale, outcome
    )
