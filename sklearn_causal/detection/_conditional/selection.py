"""Bayesian selection among the columns of an additive regression, logistic or linear.

Each column's block of coefficients has a normal prior whose variances come from a mixture: a
*spike* of effects too small to matter, or a *slab* of several sizes and degrees of curvature.
The fit replaces each mixture by one normal. Dividing a block's own prior out of that fit leaves
the likelihood of its coefficients given all the others, ``exp(h'b - b'Lb / 2)``, and so::

    log evidence for the variances V = h' inverse(L + inverse(V)) h / 2 - log det(I + V L) / 2

The block's variances then become their posterior mean, and the round is repeated. A column that
plainly matters is thus adjusted for in full, and a hundred idle ones cost no power.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import chdtrc, expit, logit, logsumexp, softmax

from ..._typing import Floats, Mask
from .._screen import dependence_probability, trend_or_any_p_value
from .._table import largest
from .curves import Design
from .joint import joint_terms
from .propensity import propensity_terms
from .within import changes

# Standard deviations of a column's effect, in log odds. The spike is not zero, since with enough
# rows the error in measuring a cause leaves some association to every column that goes with it.
_SPIKE, _SLABS = 0.03, np.array([0.15, 0.4, 1.2])
_CURVED_SHARES = np.array([0.001, 0.15, 0.6])  # of the effect's variance
_MAX_STEP = 1.5  # in a row's log odds
_LEADING = 10  # the most columns that are checked for following each other
_FAINT = 0.02  # a squared correlation; much fainter correlates are no company
# The first rounds only find the fit. Forming the Hessian costs the most, so later ones share it.
_ROUNDS, _WARM_UP, _RELINEARISED = 14, 2, (1, 2, 3, 5, 8, 11)


class Conditional(NamedTuple):
    """For each column, the evidence that it matters given the others.

    ``probability`` allows for the number of columns, so one less its mean over any of them
    estimates their false discovery rate. ``retained`` is the share of the column's own association
    with the label that is left, which is least if the sign turns. ``size`` is the standard
    deviation of its effect in log odds; for a flag, half of its log odds ratio.

    ``closeness`` is its partial correlation with the label. ``company`` is the share of its
    correlates that matter too: a cause explains them away, but stand-ins for one hidden cause each
    keep a part of the association.
    """

    probability: Floats
    p_value: Floats
    retained: Floats
    size: Floats
    closeness: Floats
    company: Floats


def _prior_variances(size: int, unordered: bool) -> Floats:
    """Return the variances of a block's terms: a row for the spike, then one for each slab."""
    curved = np.append(0.1, np.tile(_CURVED_SHARES, len(_SLABS)))[:, None]
    spread = np.append(_SPIKE, _SLABS.repeat(len(_CURVED_SHARES)))[:, None]
    if unordered or size == 1:
        return np.tile(spread**2 / size, size)
    return spread**2 * np.hstack([1 - curved, np.tile(curved / (size - 1), size - 1)])


class _Blocks:
    """The blocks of one size and kind, which are weighed together."""

    def __init__(self, design: Design, size: int, unordered: bool) -> None:
        self.members = np.flatnonzero((design.sizes == size) & (design.unordered == unordered))
        self.terms = (design.sizes.cumsum() - size)[self.members, None] + np.arange(size)
        self.priors, self.unordered = _prior_variances(size, unordered), unordered

    def square(self, matrix: Floats) -> Floats:
        """Return each block's square on the diagonal of a matrix."""
        return matrix[self.terms[:, :, None], self.terms[:, None]]

    def likelihood(self, fit: "_Regression") -> tuple[Floats, Floats]:
        """Return h and L of each block."""
        precision = np.linalg.inv(self.square(fit.covariance))
        own = np.eye(self.terms.shape[1]) / fit.prior[self.terms][:, None]
        return (precision @ fit.mean[self.terms, None])[..., 0], precision - own

    def weigh(self, h: Floats, L: Floats) -> tuple[Floats, Floats, Floats]:
        """Return the slabs' log Bayes factor, and their posterior variances and coefficients."""
        precision = L[:, None] + np.eye(h.shape[1]) / self.priors[:, None]
        coef = np.linalg.solve(precision, h[:, None, :, None])[..., 0]
        volume = np.linalg.slogdet(precision)[1] + np.log(self.priors).sum(axis=1)
        evidence = (np.sum(coef * h[:, None], axis=2) - volume) / 2
        posterior = softmax(evidence[:, 1:], axis=1)
        factor = logsumexp(evidence[:, 1:], axis=1, b=1 / posterior.shape[1]) - evidence[:, 0]
        return factor, posterior @ self.priors[1:], (posterior[:, None] @ coef[:, 1:])[:, 0]

    def p_values(self, h: Floats, L: Floats) -> Floats:
        """Return Wald's test of the trend or of the whole block."""
        size = h.shape[1]
        whole = np.sum(h * np.linalg.solve(L + 1e-6 * np.eye(size), h[..., None])[..., 0], 1).clip(
            0
        )
        df = np.full(len(h), size)
        if self.unordered:
            return chdtrc(df, whole)
        return trend_or_any_p_value(h[:, 0] ** 2 / L[:, 0, 0].clip(1e-9), whole, df)

    def retained(self, h: Floats, L: Floats, gradient: Floats, hessian: Floats) -> Floats:
        """Project the coefficients given the others on those that each block has alone."""
        information = self.square(hessian)
        alone, given = self.weigh(gradient[self.terms], information)[2], self.weigh(h, L)[2]
        # Twice the sampling variance, so that a column with no association to lose keeps all.
        doubt = 2 * h.shape[1] / np.trace(information, axis1=1, axis2=2).clip(1e-9)
        before = np.sum(alone**2, axis=1) + doubt
        projection = (np.sum(given * alone, axis=1) + doubt) / before
        # An effect that turns its sign but grows was masked, as a drug's is by its indication.
        return np.maximum(projection, np.sqrt(np.sum(given**2, axis=1) / before) - 1)


class _Regression:
    """The fit under one normal prior, with a normal approximation to a label's likelihood."""

    def __init__(self, design: Design, binary: bool) -> None:
        self.y, self.weight, self.binary = design.y, design.weight, binary
        terms = design.terms if design.patient is None else changes(design, design.terms)
        self.terms = np.column_stack([terms, np.ones(len(self.y))])
        centre = np.average(self.y, weights=self.weight)
        self.variance = np.average((self.y - centre) ** 2, weights=self.weight)
        self.noise = 1.0 if binary else self.variance
        self.mean = np.append(np.zeros(design.terms.shape[1]), logit(centre) if binary else centre)
        self.predictor = self.terms @ self.mean
        self._expand()

    def _expand(self) -> None:
        """Expand the log likelihood to second order around the present coefficients."""
        curvature, response = np.ones(len(self.y)), self.y
        if self.binary:
            # A full Newton step would overshoot on the few rows that have a rare flag.
            self.predictor += (self.terms @ self.mean - self.predictor).clip(-_MAX_STEP, _MAX_STEP)
            risk = expit(self.predictor)
            curvature = risk * (1 - risk) + 1e-9
            response = curvature * self.predictor + self.y - risk
        rooted = self.terms * np.sqrt(self.weight * curvature / self.noise)[:, None]
        self.hessian = rooted.T @ rooted
        self.moment = (self.weight * response / self.noise) @ self.terms

    def solve(self, prior: Floats) -> None:
        """Find the posterior under these prior variances."""
        self.prior = prior
        self.covariance = np.linalg.inv(self.hessian + np.diag(1 / prior))
        self.mean = self.covariance @ self.moment

    def given_the_intercept(self) -> tuple[Floats, Floats]:
        """Return h and L of all terms, for a fit in which only the intercept adjusts them."""
        share = self.hessian[-1] / self.hessian[-1, -1]
        return self.moment - share * self.moment[-1], self.hessian - np.outer(
            share, self.hessian[-1]
        )

    def relinearise(self) -> None:
        """Take a Newton step for a label; for an amount, estimate the noise again."""
        if self.binary:
            return self._expand()
        spare = self.weight.sum() - np.sum(1 - np.diag(self.covariance) / self.prior)
        squares = self.weight @ (self.y - self.terms @ self.mean) ** 2
        noise = squares / max(spare, 1) + 1e-3 * self.variance
        self.hessian, self.moment = (v * self.noise / noise for v in (self.hessian, self.moment))
        self.noise = noise


def given_the_others(design: Design, binary: bool, left_out: Floats, associated: Mask) -> Floats:
    """Return the fields of `Conditional` for each column, against a label or an amount.

    ``left_out`` has the log Bayes factors of further columns that were tried, but not kept.
    ``associated`` says of each column whether it goes with the outcome by itself.
    """
    found, fit = _select(design, binary, left_out)
    predictor, expected = design.terms @ fit.mean[:-1], fit.terms @ fit.mean
    residual = design.y - (expit(expected) if binary else expected)
    joint = joint_terms(design, predictor, residual, associated)
    probability, p_value, _, size = found[:4, : len(associated)]
    matters = (probability > 0.5) | (p_value < 0.01)
    leading = np.flatnonzero(largest(np.where(matters, size.round(6), -np.inf), _LEADING))
    displaced = np.flatnonzero(associated & ~matters)[:_LEADING]  # the most associated come first
    rules, blocks = propensity_terms(design, leading, displaced, residual)
    joint += rules
    if further := [values[:, None] for values, _ in joint] + blocks:
        found, _ = _select(design.extended(further), binary, left_out)
        for k, (_, members) in enumerate(joint, len(design.sizes)):
            for j in members:
                if found[1, k] < found[1, j]:
                    found[:, j] = found[:, k]
    company = _company(design, fit, found[0, : len(design.sizes)])
    return np.vstack([found[:, design.original], company[design.original]])


def _company(design: Design, fit: _Regression, probability: Floats) -> Floats:
    """Return the share of each block's correlates that matter, and push the outcome its way."""
    kept = np.flatnonzero(design.trend_terms)
    block, coef = design.block[kept], fit.mean[kept]
    covariance = np.atleast_2d(np.cov(fit.terms[:, kept].T, aweights=design.weight, ddof=0))

    def by_block(pairs: Floats) -> Floats:
        starts = np.flatnonzero(np.diff(block, prepend=-1))
        return np.add.reduceat(
            np.add.reduceat(pairs * (block[:, None] != block), starts), starts, 1
        )

    squares = by_block(covariance**2 / (np.outer(*[covariance.diagonal()] * 2) + 1e-300))
    same_way = by_block(covariance * np.outer(coef, coef)) > 0
    # Chance often leaves a cause's own by-stander a middling probability, which is not to count.
    return (squares * same_way) @ probability**4 / (squares.sum(axis=1) + _FAINT)


def _select(design: Design, binary: bool, left_out: Floats) -> tuple[Floats, _Regression]:
    """Return the fields of `Conditional` but the last for each block, and the fit."""
    kinds = sorted(set(zip(design.sizes.tolist(), design.unordered.tolist(), strict=True)))
    groups, fit = [_Blocks(design, *kind) for kind in kinds], _Regression(design, binary)
    prior = np.full(len(fit.mean), 100.0)  # which only the intercept keeps
    slab, (factors, p_values, retained, size, chi2) = prior.copy(), np.empty((5, len(design.sizes)))
    for blocks in groups:
        prior[blocks.terms] = blocks.priors[len(blocks.priors) // 2]

    for step in range(_ROUNDS):
        if step in _RELINEARISED:
            fit.relinearise()
        fit.solve(prior.copy())
        if step < _WARM_UP:
            continue
        for blocks in groups:
            factors[blocks.members], slab[blocks.terms], _ = blocks.weigh(*blocks.likelihood(fit))
        # No more than half of the columns are expected to matter, or weak evidence would do.
        probability = dependence_probability(np.append(factors, left_out), most=0)
        for blocks in groups:
            mixed = probability[blocks.members, None] * slab[blocks.terms] + blocks.priors[0] / 10
            # The part of a site's effect that is shrunk away would still confound the others.
            mixed *= blocks.terms.shape[1] if blocks.unordered else 1
            # Going only halfway keeps two close columns from taking turns.
            prior[blocks.terms] = np.sqrt(prior[blocks.terms] * mixed)

    alone = fit.given_the_intercept()
    for blocks in groups:
        h, L = blocks.likelihood(fit)
        p_values[blocks.members] = blocks.p_values(h, L)
        retained[blocks.members] = blocks.retained(h, L, *alone)
        coef = blocks.weigh(h, L)[2]
        size[blocks.members] = np.linalg.norm(coef, axis=1)
        chi2[blocks.members] = np.sum(coef * h, axis=1).clip(0)
    # An amount's effect is measured against its noise, as a label's is against logistic noise.
    unit = 1 if fit.binary else np.sqrt(3 * fit.noise) / np.pi
    closeness = np.sqrt(chi2 / (chi2 + design.weight.sum()))
    return np.array([probability[: len(size)], p_values, retained, size / unit, closeness]), fit
