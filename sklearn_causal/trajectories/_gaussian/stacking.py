"""For an outcome with one visit, a Bayesian surface shares the linear model's place in the blend.

The networks gain most from a course over time. On a plain table, the outcome more often follows
steps and products in a few of many columns, which the surface finds from far fewer subjects.
"""

import numpy as np

from ..._parts import part
from ..._surface import Response, Surface, fit_surface
from ..._typing import Floats, Indices
from .._latent_model import Subjects
from .._sample import Sample
from .blend import LinearForecast
from .calibration import BESIDE_SURFACE, blend_weight
from .link_scale import LinkScale
from .scale import OutcomeScale

_MIN_SUBJECTS = 100
_MIN_EVENTS = 150  # on rare events the linear model did better, in benchmarks/outcome_families.py
_PRECISE = 0.3  # the most of an outcome's variance that the linear model may leave unexplained


def _response(scale: LinkScale | None, knot: int, linked: bool) -> Response:
    """Describe the link, if there is one, for outcomes that are measured from their mean."""
    if scale is None:
        return Response()
    at_knot, centre = scale._replace(centre=scale.centre[knot]), scale.centre[knot]
    if not linked:
        return Response(mean=lambda predictor: np.maximum(predictor, -centre))
    return Response(
        mean=lambda predictor: at_knot.height(predictor) - centre,
        slope=lambda mean: scale.gain * scale.link.slope(mean + centre),
        variance=lambda mean: scale.relative_variance(mean + centre),
        has_tails=not scale.link.is_logit,
    )


def _mixture(
    linear: LinearForecast, mean: Floats, deviations: Floats, weight: float
) -> LinearForecast:
    """Average the linear model's forecast with the surface's, which is the same at every knot.

    The models saw the same noise, so their variances are averaged too, and do not shrink. As far as
    the lesser model moves the mean, it may be wrong to.
    """
    gap = mean[:, None] - linear.mean
    parts = [
        np.sqrt(weight) * deviations[..., None] * np.ones(gap.shape),
        np.sqrt(1 - weight) * linear.deviations,
        min(weight, 1 - weight) * gap[None],
    ]
    return linear._replace(mean=linear.mean + weight * gap, deviations=np.concatenate(parts))


@part
class Stacked:
    """A surface, and its share against the linear model."""

    surface: Surface
    weight: float
    knot: int  # the nearest to the outcome's visit
    linked: bool  # whether it has the linear model's link, or is only kept above the lower bound

    def mixed_into(
        self, linear: LinearForecast, subjects: Subjects, controls: Floats, scale: LinkScale | None
    ) -> LinearForecast:
        """Return the two models' forecast. ``scale`` has the link of both, if there is one."""
        table, response = subjects.covariates.table, _response(scale, self.knot, self.linked)
        mean, deviations = self.surface.predict(table, controls, subjects.score, response)
        return _mixture(linear, mean, deviations, self.weight)


def suits_a_surface(sample: Sample, outcome: int) -> bool:
    """Tell whether an outcome was measured at one time, in enough subjects who differ."""
    seen = ~np.isnan(sample.y[..., outcome])
    if np.ptp(sample.positions[seen]) > 0 or seen.any(1).sum() < _MIN_SUBJECTS:
        return False
    counts = np.unique(sample.y[..., outcome][seen].round(9), return_counts=True)[1]
    if len(counts) <= 2 and counts.min() < _MIN_EVENTS:
        return False
    return bool(np.any(np.ptp(sample.covariates.table[seen.any(1)], axis=0) > 1e-4))


def stack_surface(
    sample: Sample,
    controls: Floats,
    scale: OutcomeScale,
    outcome: int,
    knee: float | None,
    rows: Indices,
    linear: LinearForecast,
    rng: np.random.Generator,
) -> tuple[Stacked, LinearForecast]:
    """Fit a surface, and mix it into the linear model's held-out forecast of ``rows``."""
    cells = np.ma.masked_invalid(sample.y[..., outcome])
    y = cells.mean(1).filled(np.nan)
    knot = round(sample.positions[~np.isnan(cells.data)][0] * (len(scale.mean) - 1))
    link = None if knee is None else scale.link_scale(outcome, knee)
    # A link guides the fit to noisy counts and costs. Precise amounts show their own shape, which
    # the link would only distort.
    unexplained = np.nanmean((y[rows] - linear.mean[:, knot]) ** 2) / (np.nanvar(y[rows]) + 1e-12)
    linked = link is not None and bool(link.link.is_logit or not unexplained < _PRECISE)
    surface, mean, deviations = fit_surface(
        sample.covariates.table,
        controls,
        sample.score,
        y,
        response=_response(link, knot, linked),
        groups=sample.groups,
        asked=rows,
        rng=rng,
    )
    weight = 1 - blend_weight(linear.mean[:, [knot]], mean[:, None], y[rows, None], BESIDE_SURFACE)
    stacked = Stacked(surface=surface, weight=weight, knot=knot, linked=linked)
    return stacked, _mixture(linear, mean, deviations, weight)
