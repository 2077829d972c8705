"""How hard to penalise: the automatic alpha, and the rule from causal scores to penalty weights.

Alpha is set at the level of noise, so a weight of 1 gives a well-tuned plain lasso. An effect of
the label predicts it however many rows there are, so its penalty must not fade as the noise does:
its weight grows with the root of the sample size.
"""

import numpy as np

from .._typing import Floats, Mask

# At strength 1, a sure non-cause needs about this correlation with the label to enter the model.
NON_CAUSE_CORRELATION = 0.5
# At strength 1 and above, a sure cause pays this share of the plain penalty: next to nothing, so
# that remote causes stay in, yet enough to keep a separating one finite.
CAUSE_SHARE = 0.005
# With no more events than this for each likely cause, they would overfit unless they paid in full.
EVENTS_A_CAUSE = 4


def _noise_multiple(n_features: int) -> float:
    """Return how many standard errors a column must clear: half the expected largest by chance."""
    return max(1.0, float(np.sqrt(np.log(n_features) / 2)))


def automatic_alpha(y: Mask, counts: Floats, weight: Floats, n_features: int) -> float:
    """Return a multiple of the standard error of an unrelated unit-variance column's gradient.

    A row occurs ``counts`` times, and all its copies together have ``weight`` in the loss.
    """
    total = weight.sum()
    each = np.divide(weight, counts, out=np.zeros(len(y)), where=counts > 0)
    variance = (weight * each) @ (y - weight @ y / total) ** 2
    return _noise_multiple(n_features) * float(np.sqrt(variance) / total)


def relief(scores: Floats) -> Floats:
    """Return the share of the plain penalty that each column is let off: 0 up to 0.5, 1 by 0.6."""
    return -np.expm1(-((np.maximum(scores - 0.5, 0) / 0.06) ** 4))


def cause_share(scores: Floats, n_events: float) -> float:
    """Return the share of the plain penalty that likely causes still pay, if events are few."""
    return float(np.clip((EVENTS_A_CAUSE * relief(scores).sum() / n_events) ** 2, CAUSE_SHARE, 1))


def weights_from_scores(
    scores: Floats, std: Floats, n_samples: float, strength: float | str, least: float = CAUSE_SHARE
) -> Floats:
    """Turn one label's probabilities of being a cause into penalty weights, which are 1 at 0.5.

    Likely causes pay ``least``. A low score that is unsure counts for little: at a deviation of
    0.35, for nothing.
    """
    if isinstance(strength, str):  # "paper"
        return 1 - scores
    doubt = np.maximum(1 - 2 * scores - 8 * std**2, 0)
    # An unlikely cause must stand further out of the noise; only a very unlikely one is charged.
    lean = 3 * doubt**2 - (1 - least) * relief(scores)
    full_charge = NON_CAUSE_CORRELATION * np.sqrt(n_samples) / _noise_multiple(len(scores))
    return 1 + min(strength, 1) * lean + strength * full_charge * doubt**8
