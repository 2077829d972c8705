"""A Bayesian model of one outcome's mean, given many columns and the treatment.

It averages over sums of curves, steps and products, where ``_regression`` selects one such sum.
Read ``model.py`` for the model, ``terms.py`` for its terms, and then ``fit.py`` and ``chain.py``
for the sampler, whose steps are in ``laplace.py``, ``moves.py`` and ``diffuse.py``.
"""

from .fit import fit_surface
from .model import Response, Surface

__all__ = ["Response", "Surface", "fit_surface"]
