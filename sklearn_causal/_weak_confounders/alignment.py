"""The effect of a treatment, where many weak columns may drive both it and the outcome.

A model that shrinks each column's coefficient leaves part of their joint effect to the treatment.
It assumes that the two sets of coefficients are unrelated, whereas a confounder aligns them. Here
the alignment c is a parameter. With K the columns' Gram matrix, scaled to a mean eigenvalue of 1::

    t     ~ Normal(0, W(h_t)),                         W(h) = 1 - h + h K
    y | t ~ Normal(effect * t + c * s, v * W(h_y)),    s = K inverse(W(h_t)) t
    c     ~ Normal(0, 2 * v * h_t * h_y)

Each h is the share of variance that the columns explain, and s is in proportion to their part of t.
The data tell c from the effect because an effect is as strong along every eigenvector of K, while
confounding grows with the eigenvalue. The shares are integrated over a grid.

One trait behind both t and y gives c its largest size, ``sqrt(v * h_t * h_y)``. That is the usual
kind of confounder, so the prior is wide enough to hardly shrink it.
"""

from typing import NamedTuple

import numpy as np
from scipy.linalg import orth
from scipy.special import softmax

from .._typing import Floats

_SHARES = np.array([0, 0.02, 0.05, 0.1, 0.15, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.97])
# The prior of a share is zero with this probability, and else exponential with this mean.
# Both were set on cohorts like those of benchmarks/weak_confounders.py.
_IDLE, _MEAN_SHARE = 0.1, 0.4
_SLAB = np.gradient(_SHARES)[1:] * np.exp(-_SHARES[1:] / _MEAN_SHARE)
_LOG_PRIOR = np.log([_IDLE, *((1 - _IDLE) * _SLAB / _SLAB.sum())])


class Spectrum(NamedTuple):
    """The weak columns, apart from some fixed ones that are adjusted for in full."""

    fixed: Floats  # (n, rank): an orthonormal basis
    axes: Floats  # (n, k): the eigenvectors of K whose eigenvalues are not zero
    values: Floats  # (k + 1,): those eigenvalues, then a zero that stands for all the others

    @property
    def df(self) -> int:
        """The dimensions that the fixed columns leave."""
        return self.fixed.shape[0] - self.fixed.shape[1]

    def rest(self, x: Floats) -> Floats:
        """Return what the fixed columns do not explain."""
        return x - self.fixed @ (self.fixed.T @ x)

    def explains(self, x: Floats) -> bool:
        """Tell whether the fixed columns leave nothing of x."""
        return bool(np.linalg.norm(self.rest(x)) <= 1e-8 * np.linalg.norm(x))

    def products(self, a: Floats, b: Floats) -> Floats:
        """Split the inner product of two vectors, without the fixed columns, by eigenvalue."""
        along = (a @ self.axes) * (b @ self.axes)
        return np.append(along, self.rest(a) @ b - along.sum())


def spectrum(weak: Floats, fixed: Floats) -> Spectrum:
    """Decompose the Gram matrix of the ``weak`` columns. ``fixed`` must hold a constant."""
    # A fixed column, such as an earlier treatment, may follow the weak ones too. Its coefficient
    # would then be biased like the treatment's, so it gets a free term like s.
    weak = weak - weak.mean(axis=0)
    basis = orth(np.hstack([fixed, weak @ (weak.T @ fixed) / len(weak)]), rcond=1e-7)
    axes, sizes, _ = np.linalg.svd(weak - basis @ (basis.T @ weak), full_matrices=False)
    values = sizes[sizes > 1e-6 * np.linalg.norm(weak)] ** 2
    values *= (len(weak) - basis.shape[1]) / (values.sum() or 1)
    return Spectrum(basis, axes[:, : len(values)], np.append(values, 0))


def _grid(columns: Spectrum) -> tuple[Floats, Floats]:
    """Return W's inverse as (shares, eigenvalues), and each share's log prior and determinant."""
    inverse = 1 / (1 - _SHARES[:, None] + np.outer(_SHARES, columns.values))
    repeats = np.append(np.ones(len(columns.values) - 1), columns.df - len(columns.values) + 1)
    return inverse, _LOG_PRIOR + np.log(inverse) @ repeats / 2


def explained_share(columns: Spectrum, x: Floats) -> float:
    """Return the posterior mean of h for x; 0 if the fixed columns explain it all."""
    if columns.explains(x):
        return 0.0
    inverse, log_prior = _grid(columns)
    return softmax(log_prior - columns.df / 2 * np.log(inverse @ columns.products(x, x))) @ _SHARES


def beside_a_proxy(columns: Spectrum, share: float) -> Spectrum:
    """Return the spectrum of what a fixed column leaves of a confounder that is this share of it.

    The column shows the confounder best along the largest eigenvalues, so those flatten most.
    """
    values = columns.values / (1 - share + share * columns.values)
    return columns._replace(values=values * columns.df / (values.sum() or 1))


class Effect(NamedTuple):
    """Posterior means of the effect, and what the alignment adds to its standard deviation."""

    aligned: float
    unaligned: float  # if c is taken to be zero, as shrinkage does
    doubt: float


def aligned_effect(columns: Spectrum, t: Floats, y: Floats) -> Effect:
    """Estimate the effect of t on y. The fixed columns must not explain all of either."""
    df, values, (inverse, log_prior) = columns.df, columns.values, _grid(columns)
    t_t, t_y, y_y = (columns.products(*pair) for pair in ((t, t), (t, y), (y, y)))

    # Inner products under each W. One h_t serves for s, since it hardly changes its shape.
    tt, ty, yy = inverse @ t_t, inverse @ t_y, inverse @ y_y
    of_treatment = log_prior - df / 2 * np.log(tt)
    share = softmax(of_treatment) @ _SHARES
    s = values / (1 - share + share * values) / np.sqrt(t_t.sum() / df)
    ts, sy, ss = inverse @ (s * t_t), inverse @ (s * t_y), inverse @ (s**2 * t_t)
    # The effect has a flat prior, so t is regressed out of the others.
    slope, leak = ty / tt, ts / tt
    yy, sy, ss = yy - slope * ty, sy - leak * ty, ss - leak * ts

    # From here on, arrays are (h_t, h_y), and variances are in units of v.
    prior = 2 * _SHARES[:, None] * _SHARES
    variance = prior / (1 + prior * ss)
    c = variance * sy
    squares = np.maximum(yy - c * sy, 1e-12 * y_y.sum())
    evidence = log_prior - (np.log(tt) + np.log1p(prior * ss) + (df - 1) * np.log(squares)) / 2
    posterior = softmax(of_treatment[:, None] + evidence)
    bias = np.sum(posterior * c * leak)
    spread = np.sum(posterior * ((c * leak - bias) ** 2 + leak**2 * variance * squares / df))
    unaligned = np.sum(posterior * slope)
    return Effect(float(unaligned - bias), float(unaligned), float(np.sqrt(spread)))
