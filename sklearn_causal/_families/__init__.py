"""What an outcome can be, and the distributions that keep a forecast within that.

Every family is given by its mean, in the user's units, and by a positive dispersion. So a model
forecasts the mean itself, and never transforms back a forecast of the logarithm. Links and
likelihoods take NumPy arrays or torch tensors alike, and nothing here imports torch.
"""

from .choice import best_family, detect_family, families_asked
from .distributions import FAMILIES, Family, draw, log_likelihood, quantile, variance, widened
from .links import Link

__all__ = [
    "FAMILIES",
    "Family",
    "Link",
    "best_family",
    "detect_family",
    "draw",
    "families_asked",
    "log_likelihood",
    "quantile",
    "variance",
    "widened",
]
