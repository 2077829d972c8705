"""Add, drop and vary the terms of a Bayesian linear regression, by their Bayes factors.

This is the sampler of Bayesian MARS (Denison, Mallick and Smith, 1998), with one departure: new
terms are proposed near those in the model, and the proposal stands for their prior. So a term that
few proposals would hit on needs the more evidence to stay.

The coefficients are integrated out. The design is scaled so that the noise has a variance of 1, and
each move updates the coefficients' posterior by one row and column.
"""

from typing import NamedTuple

import numpy as np

from .._typing import Array, Floats, Mask
from .terms import (
    Table,
    compiled,
    copy_term,
    draw_term,
    evaluate,
    inner,
    pick,
    standardise,
    vary_term,
)

_COLLINEAR = 1e-4  # the share of a term that must be new, for single precision to resolve it


class Terms(NamedTuple):
    """A model's terms, in arrays that may have room for more."""

    factors: Floats  # (terms, 3, 4)
    inside: Mask  # whether the term is part of the index
    prior_std: Floats  # of its coefficient


class Posterior(NamedTuple):
    """The regression on some fixed columns, and then on the terms. Arrays have room for more."""

    design: Array  # (coefficients, n), weighted
    working: Array  # (n,): the working response, weighted
    weights: Array  # (2, n): what multiplies a term outside the index, and one inside it
    mean: Floats
    covariance: Floats
    n_fixed: int


@inner
def _evidence_for(fit: Posterior, k: int, prior_std: float) -> float:
    """Return the log Bayes factor for keeping coefficient k."""
    variance = fit.covariance[k, k]
    return (fit.mean[k] ** 2 / variance + np.log(variance / prior_std**2)) / 2


@inner
def _drop(fit: Posterior, terms: Terms, size: int, k: int) -> None:
    """Condition on coefficient k being zero, and move the last coefficient to its place."""
    mean, covariance, last = fit.mean, fit.covariance, size - 1
    for i in range(size):
        if i != k:
            slope = covariance[k, i] / covariance[k, k]
            mean[i] -= slope * mean[k]
            for j in range(size):
                covariance[i, j] -= slope * covariance[k, j]
    for i in range(size):
        covariance[i, k] = covariance[i, last]
    for i in range(size):
        covariance[k, i] = covariance[last, i]
    for i in range(len(fit.working)):
        fit.design[k, i] = fit.design[last, i]
    mean[k], to, source = mean[last], k - fit.n_fixed, last - fit.n_fixed
    copy_term(terms.factors[source], terms.factors[to])
    terms.inside[to], terms.prior_std[to] = terms.inside[source], terms.prior_std[source]


@inner
def _try_last(
    fit: Posterior, terms: Terms, table: Table, size: int, replaced: int, hurdle: float
) -> bool:
    """Add the term that waits in the first free place, if its log Bayes factor beats the hurdle.

    It is judged as if the coefficient ``replaced`` were gone, unless that is -1.
    """
    mean, covariance, column, place = fit.mean, fit.covariance, fit.design[size], size - fit.n_fixed
    evaluate(terms.factors[place], table.values, column)
    if standardise(column)[1] == 0:
        return False
    weights = fit.weights[int(terms.inside[place])]
    for i in range(len(column)):
        column[i] *= weights[i]
    products = fit.design[: size + 1] @ column
    penalty, slopes = terms.prior_std[place] ** -2, np.zeros(size)
    # The new coefficient's posterior has this precision, and the mean score / precision.
    precision, score = products[size] + penalty, float(column @ fit.working)
    for i in range(size):
        slope = 0.0
        for j in range(size):
            slope += covariance[i, j] * products[j]
        slopes[i] = slope
        precision, score = precision - slope * products[i], score - mean[i] * products[i]
    alone, alone_score = precision, score
    if replaced >= 0:
        share = slopes[replaced] / covariance[replaced, replaced]
        alone, alone_score = precision + share * slopes[replaced], score + share * mean[replaced]
    if alone < _COLLINEAR * products[size] or precision < _COLLINEAR**1.5 * products[size]:
        return False
    if not (alone_score**2 / alone - np.log(alone / penalty)) / 2 > hurdle:
        return False
    for i in range(size):
        for j in range(size):
            covariance[i, j] += slopes[i] * slopes[j] / precision
        covariance[i, size] = covariance[size, i] = -slopes[i] / precision
        mean[i] -= slopes[i] * score / precision
    covariance[size, size], mean[size] = 1 / precision, score / precision
    return True


@compiled
def move_terms(
    fit: Posterior,
    terms: Terms,
    count: int,
    table: Table,
    prior_stds: Floats,
    n_moves: int,
    log_odds: float,
    rng: np.random.Generator,
) -> int:
    """Make Metropolis moves on the first ``count`` terms in place, and return their new count.

    A new term takes one of ``prior_stds``, and has the prior ``log_odds`` of being in the model.
    """
    for _ in range(n_moves):
        size, others, new = fit.n_fixed + count, terms.factors[:count], terms.factors[count]
        u, k, hurdle = rng.random(), pick(rng, count), np.log(rng.random())
        if u < 0.3:
            if count < len(terms.inside) - 1:
                draw_term(new, others, table, rng)
                terms.inside[count] = terms.inside[k] if rng.random() < 0.5 else rng.random() < 0.5
                terms.prior_std[count] = prior_stds[pick(rng, len(prior_stds))]
                count += _try_last(fit, terms, table, size, -1, hurdle - log_odds)
        elif count:
            evidence = _evidence_for(fit, fit.n_fixed + k, terms.prior_std[k])
            if u < 0.6:
                if -evidence - log_odds > hurdle:
                    _drop(fit, terms, size, fit.n_fixed + k)
                    count -= 1
                continue
            copy_term(terms.factors[k], new)
            crosses = u < 0.64
            terms.inside[count] = terms.inside[k] != crosses
            terms.prior_std[count] = terms.prior_std[k]
            if (crosses or vary_term(new, others, table, rng)) and _try_last(
                fit, terms, table, size, fit.n_fixed + k, evidence + hurdle
            ):
                _drop(fit, terms, size + 1, fit.n_fixed + k)
    return count
