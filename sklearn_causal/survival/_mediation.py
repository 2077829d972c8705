"""How far the later markers show who gains from the treatment."""

from itertools import combinations

import numpy as np

from .._hazard import Columns, LinearHazard
from .._typing import Floats, Indices, Mask
from ..trajectories._sample import Sample
from ._markers import in_intervals, marker_residuals
from ._model import SurvivalInputs, held_out_read_out
from ._networks import Networks

# Markers must explain this variance of the log hazard, and carry this mean square of the
# treatment's log hazard ratio. Set on benchmarks/survival_simulated.py.
_INFORMATIVE, _MEDIATED = 0.1, 0.05
_DIRECT = 0.06  # the mean square of a direct effect at which they count for half
_CONFIRMED = 2, 4  # z-scores, between which the treatment's effect on a marker comes to count
_SAMPLED = 1000  # rows, for an average over the cohort


def _confirmed(measured: Sample, own: Floats, other: Floats) -> Floats:
    """Return, from 0 to 1 for each marker, how surely the treatment moves it.

    The (n, markers, knots) forecasts under a subject's own treatment and under another differ even
    if it does nothing. Only if it acts are held-out measurements nearer to the first.
    """
    errors = [marker_residuals(measured, forecasts)[0] for forecasts in (own, other)]
    gains = np.nansum(errors[1] ** 2 - errors[0] ** 2, axis=1)
    z = gains.sum(0) / np.sqrt(np.sum(gains**2, axis=0) + 1e-300)
    return np.interp(z, _CONFIRMED, [0, 1])


def _comparisons(own: Indices, other: Indices) -> list[Mask]:
    """Mark, for each two arms, the rows that have both. A dose is one comparison of all rows."""
    pairs = combinations(range(own.max() + 1), 2)
    found = [np.isin(own, pair) & np.isin(other, pair) & (own != other) for pair in pairs]
    return found or [np.ones(len(own), dtype=bool)]


def shown_by_markers(
    linear: LinearHazard,
    inputs: SurvivalInputs,
    networks: Networks,
    rows: Indices,
    columns: dict[str, Columns],
    measured: Sample,
) -> tuple[Floats, Floats]:
    """Return a share from 0 to 1 for each cause, and the doubt that this makes spare.

    The share is 1 if markers explain the cause's hazard, and every two arms differ in it through
    the markers alone. The linear posterior's variance for straight modifiers can then stand for
    other shapes, and is returned as (causes, controls). ``columns`` and the ``measured`` markers
    are those of the training subjects in ``rows``.
    """
    some, treatment = np.arange(0, len(rows), -(-len(rows) // _SAMPLED)), networks.latent.treatment
    rows, measured = rows[some], measured.take(some)
    columns = {kind: own.take(some) for kind, own in columns.items()}
    options = networks.sample.given, np.random.default_rng(0).permutation(networks.sample.given)
    controls, other_controls = (treatment.encode(given[rows]) for given in options)
    own, other = (held_out_read_out(networks, rows, given).markers for given in options)
    factor = linear.only([kind for kind, part in columns.items() if part.values.ndim == 3])

    def on_forecast(markers: Floats) -> Floats:
        forecast = inputs.marker_columns(in_intervals(markers, networks.splines))
        return np.asarray(np.log(factor.hazards(columns | forecast, controls)).mean(2), float)

    explained = np.log(factor.hazards(columns, controls)).var(0).mean(1)
    direct = np.log(linear.hazards(columns, controls) / linear.hazards(columns, other_controls))
    direct, under_own, share = direct.mean(2), on_forecast(own), np.ones(len(explained))
    held_out = networks.held_out[:, rows].any(0)
    for pair in _comparisons(*(treatment.arm(given[rows]) for given in options)):
        unseen = np.flatnonzero(pair & held_out)
        sure = _confirmed(measured.take(unseen), own[unseen], other[unseen])
        mediated = under_own - on_forecast(own + sure[:, None] * (other - own))
        # Two doses drawn at random differ by less than a high and a low one do.
        scale = (1 + pair.all()) / max(pair.sum(), 1)
        through, beside = (scale * np.sum(x[pair] ** 2, 0) for x in (mediated, direct))
        shown = np.minimum(explained / _INFORMATIVE, through / _MEDIATED).clip(max=1)
        if not (share := np.minimum(share, shown / (1 + (beside / _DIRECT) ** 4))).any():
            break
    return share, share[:, None] * linear.doubt_of_modifiers(columns, controls.shape[1])
