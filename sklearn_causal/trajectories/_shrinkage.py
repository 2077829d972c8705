"""The correction of a model's effects for the weak confounders that it shrank."""

import numpy as np

from .._baseline import Baseline
from .._cohort.splines import spline_weights
from .._typing import Floats, Indices
from .._weak_confounders import Confounders, GappyColumns, find_suspects, total_bias, uneven_bias
from ._latent_model import LatentModel
from ._likelihoods import OutcomeModel, Shift
from ._sample import subject_means
from ._time_grid import at_knots

_TYPICAL = np.arange(1, 8, 2) / 8  # quantiles
_ENOUGH = 0.2  # of the subjects at an outcome's busiest knot, for another knot to be estimated


def typical_treatments(given: Floats) -> tuple[Floats, Indices]:
    """Return a few treatments that stand for all those given, and a weight for each."""
    return np.unique(np.quantile(given, _TYPICAL, method="lower"), return_counts=True)


def _forecasts(
    model: OutcomeModel, latent: LatentModel, baseline: Baseline, given: Floats
) -> tuple[Floats, Floats]:
    """Return the (n, knots, outcomes) means under the treatments given, and under typical ones."""
    typical, counts = typical_treatments(given)
    own, usual = [], []
    for rows, subjects in latent.encode(baseline.cohort, len(latent.grid.knots)):
        options = [given[rows], *(np.full(len(given[rows]), one) for one in typical)]
        means = model.means(subjects, options, np.tile(latent.grid.knots, (len(options[0]), 1)))
        own.append(means[0])
        usual.append(np.average(means[1:], axis=0, weights=counts))
    return np.vstack(own), np.vstack(usual)


def _along_the_knots(
    baseline: Baseline, controls: Floats, y: Floats, raw: Floats, seen: Floats
) -> tuple[Floats, GappyColumns | None]:
    """Return one outcome's bias, its deviations and ``uneven_bias``: (rows, controls, knots)."""
    means = subject_means(np.where(seen[..., None], np.dstack([y, raw]), np.nan))
    suspects = find_suspects(baseline, controls, *means.T)
    counts, found = np.count_nonzero(seen, axis=0), []
    prepared: dict[bytes, list[Confounders]] = {}
    for knot in (knots := np.flatnonzero(counts >= _ENOUGH * counts.max())):
        rows: Indices = np.flatnonzero(seen[:, knot])
        if (key := rows.tobytes()) not in prepared:
            prepared = {key: suspects.among(rows)}  # only the last is kept, since it is large
        own = prepared[key], controls[rows], y[rows, knot]
        found.append(np.vstack([*total_bias(*own), uneven_bias(*own)]))
    every = np.arange(len(counts))
    bias = np.apply_along_axis(lambda f: np.interp(every, knots, f), -1, np.dstack(found))
    return bias, suspects.gaps


def fit_shift(
    model: OutcomeModel,
    latent: LatentModel,
    baseline: Baseline,
    given: Floats,
    y: Floats,
    times: Floats,
) -> Shift | None:
    """Find any bias from the model's training subjects, whose y is (n, visits, outcomes)."""
    positions, n_knots = latent.grid.position(np.nan_to_num(times)), len(latent.grid.knots)
    own, usual = _forecasts(model, latent, baseline, given)
    # The cohort's mean course goes with the effect, since it is noise where visit times differ.
    y = y - spline_weights(positions, n_knots) @ (own - usual + usual.mean(axis=0))
    values, weight = at_knots(y, positions, n_knots)
    controls = latent.treatment.encode(given)
    parts = values, values + own - usual, weight > 0
    by_outcome = zip(*(np.moveaxis(part, 2, 0) for part in parts), strict=True)
    biases, gaps = zip(
        *(_along_the_knots(baseline, controls, *one) for one in by_outcome), strict=True
    )
    if not (found := np.array(biases)).any():
        return None
    slopes = np.array([one.link.tilt_slope(own[..., k]) for k, one in enumerate(model.families)])
    slopes = np.maximum(slopes, 1e-12)
    scaled, weights = found / slopes.mean(axis=1)[:, None, None], slopes.mean(axis=2)
    return Shift(
        # With this centre, the cohort's mean forecast stays where it was.
        centre=weights @ controls / weights.sum(axis=1, keepdims=True),
        mean=-scaled[:, 0],
        deviations=scaled[:, 1:-2],
        unexplained=np.var(controls @ found[:, 0], axis=1),
        by_gaps={k: own.shift(scaled[k, -2:]) for k, own in enumerate(gaps) if own},
    )
