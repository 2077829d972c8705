"""How hard to penalise: the automatic alpha, and the rule from causal scores to penalty weights.

Alpha is set at the level of noise, so a weight of 1 gives a well-tuned plain lasso. An effect of
the label predicts it however many rows there are, so its penalty must not fade as the noise does:
its weight grows with the root of the sample size.
"""

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]

# At strength 1, a sure non-cause needs this correlation with the label to enter the model.
NON_CAUSE_CORRELATION = 0.57
# At strength 1 and above, a sure cause pays this share of the plain penalty: next to nothing, so
# that remote causes stay in, yet enough to keep a separating one finite.
CAUSE_SHARE = 0.005


def _noise_multiple(n_features: int) -> float:
    """Return how many standard errors a column must clear: half the expected largest by chance."""
    return max(1.0, float(np.sqrt(np.log(n_features) / 2)))


def automatic_alpha(y: NDArray[np.bool_], counts: Floats, weight: Floats, n_features: int) -> float:
    """Return a multiple of the standard error of an unrelated unit-variance column's gradient.

    A row occurs ``counts`` times, and all its copies together have ``weight`` in the loss.
    """
    total = weight.sum()
    each = np.divide(weight, counts, out=np.zeros(len(y)), where=counts > 0)
    variance = (weight * each) @ (y - weight @ y / total) ** 2
    return _noise_multiple(n_features) * float(np.sqrt(variance) / total)


def weights_from_scores(
    scores: Floats, std: Floats, n_samples: float, strength: float | str
) -> Floats:
    """Turn one label's probabilities of being a cause into penalty weights, which are 1 at 0.5."""
    if isinstance(strength, str):  # "paper"
        return 1 - scores
    # A low score that is unsure counts for little: at a deviation of 0.35, for nothing.
    belief, doubt = np.maximum(2 * scores - 1, 0), np.maximum(1 - 2 * scores - 8 * std**2, 0)
    # Scores from about 0.3 to 0.6 say too little to act on, and both curves are flat there.
    relief = min(strength, 1) * (1 - CAUSE_SHARE) * (1 - np.exp(-((belief / 0.3) ** 4)))
    full_charge = NON_CAUSE_CORRELATION * np.sqrt(n_samples) / _noise_multiple(len(scores))
    return 1 - relief + strength * full_charge * doubt**6
