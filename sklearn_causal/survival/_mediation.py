"""How far the later markers show who gains from the treatment."""

import numpy as np

from .._hazard import Columns, LinearHazard
from .._typing import Floats, Indices
from ._markers import in_intervals
from ._model import SurvivalInputs, held_out_read_out
from ._networks import Networks

# Markers must explain this variance of the log hazard, and carry this mean square of the
# treatment's log hazard ratio. Set on benchmarks/survival_simulated.py.
_INFORMATIVE, _MEDIATED = 0.1, 0.05
_DIRECT = 0.06  # the mean square of a direct effect at which they count for half
_SAMPLED = 1000  # rows, for an average over the cohort


def shown_by_markers(
    linear: LinearHazard,
    inputs: SurvivalInputs,
    networks: Networks,
    rows: Indices,
    columns: dict[str, Columns],
) -> tuple[Floats, Floats]:
    """Return a share from 0 to 1 for each cause, and the doubt that this makes spare.

    The share is 1 if the treatment acts through markers that explain a hazard, and has no direct
    effect on this cause. The linear posterior's variance for straight modifiers can then stand for
    other shapes, and is returned as (causes, controls). ``columns`` are those of the training
    subjects in ``rows``.
    """
    some = slice(None, None, -(-len(rows) // _SAMPLED))
    rows, columns = rows[some], {kind: own.take(some) for kind, own in columns.items()}
    # The two differ for half of the subjects, if there are two arms.
    options = networks.sample.given, np.random.default_rng(0).permutation(networks.sample.given)
    controls, other = (networks.latent.treatment.encode(given[rows]) for given in options)

    def mean_square(one: Floats, another: Floats) -> Floats:
        return np.asarray(2 * np.mean(np.log(one / another).mean(2) ** 2, axis=0), float)

    def on_forecast(given: Floats) -> Floats:
        markers = in_intervals(held_out_read_out(networks, rows, given).markers, networks.splines)
        return factor.hazards(columns | inputs.marker_columns(markers), controls)

    factor = linear.only([kind for kind, own in columns.items() if own.values.ndim == 3])
    explained = np.log(factor.hazards(columns, controls)).var(0).mean(1)
    mediated = mean_square(*map(on_forecast, options))
    direct = mean_square(linear.hazards(columns, controls), linear.hazards(columns, other))
    shown = np.minimum(explained / _INFORMATIVE, mediated / _MEDIATED).clip(max=1).max()
    share = shown / (1 + (direct / _DIRECT) ** 4)
    return share, share[:, None] * linear.doubt_of_modifiers(columns, controls.shape[1])
