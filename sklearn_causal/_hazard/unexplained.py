"""The modifiers of the effect that a fitted hazard may have missed.

A search keeps a modifier only if it is beyond doubt, and a fit without it is then sure of a common
effect. Here every candidate keeps the chance that the residuals leave it::

    true log hazard = fitted log hazard + sum_k (control_k - usual_k(x)) * g_k(x)

Each ``g_k`` is a sum of a few layers, and a layer is either zero or one candidate times a normal
coefficient. On the quadratic approximation of the likelihood, a layer's posterior is exact. Its
mean corrects the hazard and its variance widens the intervals, so they narrow only as the events
rule the candidates out. A last layer is a surface of any shape, whose variance is taken to be the
same for every subject.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy.special import expit, logsumexp

from .._parts import part
from .._regression import Term, evaluate
from .._regression.surfaces import Kind, Surfaces, Weighed
from .._typing import Floats, Indices
from .candidates import Candidates

# These were set on benchmarks/survival_modifiers.py and benchmarks/survival_simulated.py.
_LAYERS, _CHANCE = 2, 0.7  # the chance is that of a layer not being zero
_SIZES = np.array([[0.25], [0.5]])  # equally likely standard deviations of its coefficient
# A product that modifies the effect mostly moves the average hazard of the arms too. These are the
# chance of that, and the standard deviation of such a main effect.
_WITH_MAIN, _MAIN_SIZE = 0.6, 0.25
_RISK_FACTORS = 3.0  # how many of the candidates are expected to have a main effect alone
# What is found has only about the right shape. The variance that it misses is expected to be this
# share of its own, spread over so many directions: for its straight part, and for the rest.
_MISSHAPEN, _SHAPE_DIRECTIONS = 0.5, np.array([60, 400])
_SURFACE_ODDS, _SURFACE_SIZE = 2.0, 0.5  # that there is a surface, and its standard deviation
_KINDS = (
    Kind(1, 10, 300, 0.07),
    Kind(2, 7, 40, 0.35),
    Kind(3, 3, 10, 0.23),
    Kind(4, 1, 10, 0.15),
    Kind(6, 1, 8, 0.15),
    Kind(2, 2, 10, 0.1, diffuse=True),
    Kind(3, 1, 10, 0.1, diffuse=True),
)
# Noise would cost accuracy, so a layer's mean is multiplied by this power of the chance that it is
# a candidate whose own log Bayes factor is above about so much.
_CAUTION, _SHOWN = 2, 2.0

_MAX_COLUMNS, _PAIRED, _PAIR_WORK = 300, (10, 128), 2e8  # the work is in subjects times pairs
_KEPT = 64  # candidates; the variance of all others is spread evenly over the subjects
_DIRECTIONS = 24


@part
class Unexplained:
    """The posterior of what was missed. Arrays start with the axes (causes, controls)."""

    terms: list[Term]
    centres: Floats  # (..., terms)
    means: Floats  # (..., layers, terms): of the coefficients
    trust: Floats  # (..., layers): the share of each mean that corrects the hazard
    squares: Floats  # (..., terms): the coefficients' expected squares, summed over the layers
    surfaces: list[list[Term]]  # for each cause and control in turn, the terms of a correction
    levels: Floats  # (...): their means
    rest: Floats  # (...): the variance to add for every subject
    usual: Floats  # (..., 1 + scores): each control's regression on the balancing score
    limits: Floats  # (2, controls): their range

    def log_factors(self, table: Floats, score: Floats, controls: Floats) -> tuple[Floats, Floats]:
        """Return the (n, causes) correction of the log hazards, and (errors, n, causes) in it.

        The errors are independent, of one standard deviation each, and the same for any treatment.
        """
        values = evaluate(self.terms, table)[:, None, None] - self.centres
        layers = np.einsum("nckt,cklt->nckl", values, self.means)
        # The mean square around the correction that is made, and not around the posterior's mean.
        variance = np.sum(values**2 * self.squares, -1) + self.rest
        variance -= np.sum(self.trust * (2 - self.trust) * layers**2, -1)
        unusual = _unusual(controls, score, self.usual, self.limits)
        errors = np.sqrt(variance.clip(0)) * unusual
        surfaces = np.transpose([_total(terms, table) for terms in self.surfaces])
        change = np.sum(self.trust * layers, -1) + surfaces.reshape(unusual.shape) - self.levels
        return (
            np.sum(unusual * change, -1),
            np.einsum("eck,nck->enc", _directions(*self.rest.shape), errors),
        )


def _total(terms: list[Term], table: Floats) -> Floats:
    return np.asarray(evaluate(terms, table).sum(1), float)


def _directions(n_causes: int, n_controls: int) -> Floats:
    """Return (errors, causes, controls): an error for each, or random mixtures of many."""
    if (size := n_causes * n_controls) <= _DIRECTIONS:
        return np.eye(size).reshape(size, n_causes, n_controls)
    normal = np.random.default_rng(0).standard_normal((_DIRECTIONS, n_causes, n_controls))
    return np.asarray(normal / np.linalg.norm(normal, axis=0), float)


def _unusual(controls: Floats, score: Floats, usual: Floats, limits: Floats) -> Floats:
    """Return (n, causes, controls): each less what such subjects usually got.

    Otherwise, where the record decides the treatment, a missed risk factor would pass for a
    modifier.
    """
    expected = usual[..., 0] + np.einsum("ns,cks->nck", score, usual[..., 1:])
    return np.asarray(controls[:, None] - expected.clip(*limits), float)


class _Evidence(NamedTuple):
    """What the residuals can say of each candidate, as a multiplier of one variable."""

    centres: Floats
    spreads: Floats  # the candidates' variances
    information: Floats
    copies: Floats  # the design effects


def _evidence(
    candidates: Candidates, scores: Floats, information: Floats, groups: Indices | None
) -> _Evidence:
    total = information.sum()
    centres = candidates.sums(information) / total
    spreads = np.maximum(candidates.sums_of_squares(information) / total - centres**2, 0)
    copies = candidates.design_effects(scores, information, groups)
    return _Evidence(centres, spreads, total * spreads / copies, copies)


def _given_each(
    candidates: Candidates, evidence: _Evidence, scores: Floats, size: Floats | float
) -> tuple[Floats, Floats, Floats]:
    """Return each candidate's log Bayes factor, and its coefficient's mean and variance."""
    pull = (candidates.sums(scores) - evidence.centres * scores.sum()) / evidence.copies
    variance = 1 / (evidence.information + size**-2.0)
    return (np.log(variance / size**2) + variance * pull**2) / 2, variance * pull, variance


def _log_prior(candidates: Candidates, evidence: _Evidence, scores: Floats) -> Floats:
    """Return each candidate's log odds against a layer of zero, given its main effect."""
    main, prior = _given_each(candidates, evidence, scores, _MAIN_SIZE)[0], candidates.prior
    if_modifier = np.logaddexp(np.log1p(-_WITH_MAIN), np.log(_WITH_MAIN) + main)
    ratio = if_modifier - np.logaddexp(0, np.log(_RISK_FACTORS * prior) + main)
    # The fit has already taken the main effects of single columns, so they tell nothing.
    ratio[: candidates.n_alone] = 0
    return np.asarray(np.log(prior * _CHANCE / (1 - _CHANCE)) + ratio, float)


def _layer(
    candidates: Candidates, evidence: _Evidence, scores: Floats, log_prior: Floats, unit: float
) -> tuple[float, Floats, Floats]:
    """Return how far to trust a layer, and its coefficients' means and mean squares."""
    log_factor, mean, variance = _given_each(candidates, evidence, scores, _SIZES / unit)
    chance = _chances(log_prior + log_factor - np.log(len(_SIZES)))
    # A main effect alone makes a modifier likely, but says nothing of its sign.
    shown = np.sum(chance * expit(log_factor - _SHOWN))
    return shown**_CAUTION, np.sum(chance * mean, 0), np.sum(chance * (variance + mean**2), 0)


def _chances(log_odds: Floats) -> Floats:
    """Turn the log odds of rivals, each against none of them, into probabilities."""
    return np.asarray(np.exp(np.maximum(log_odds - np.logaddexp(0, logsumexp(log_odds)), -200)))


def _misshapen(candidates: Candidates, found: Floats, information: float) -> float:
    """Return the variance that the modification found leaves in shapes that are no candidate."""
    bent = candidates.beyond_lines(found, np.ones(len(found)))
    prior = _MISSHAPEN * np.var([found - bent, bent], axis=1)
    return float(np.sum(prior / (1 + prior * information / _SHAPE_DIRECTIONS)))


class _Counted(NamedTuple):
    """The subjects' events of one cause, beside one control of their treatment."""

    residual: Floats
    fitted: Floats  # the events that the fit puts down to products and curves
    expected: Floats
    unusual: Floats
    control: Floats
    groups: Indices | None


class _Shape(NamedTuple):
    """The correction for a surface."""

    terms: list[Term]
    level: float  # the mean of their sum
    change: Floats  # each subject's sum, less that
    doubt: float  # the surface's mean square around the correction


def _any_shape(surfaces: Surfaces, table: Floats, seen: _Counted, unit: float) -> _Shape:
    """Weigh a surface that modifies the effect.

    One that acts under only one of the treatments moves their average hazard too, and so shows
    twice as well. It must then explain the events better than a risk factor of that shape does.
    """

    def weigh(residual: Floats, multiplier: Floats | float, size: float) -> Weighed:
        information = seen.expected * multiplier**2 + 1e-12
        return surfaces.weigh(residual * multiplier, information, seen.groups, size)

    size, whole = _SURFACE_SIZE / unit, seen.residual + seen.fitted
    centred, square, coef = weigh(seen.residual, seen.unusual, size)
    rival = np.log(_RISK_FACTORS * surfaces.prior) + weigh(whole, 1.0, _MAIN_SIZE)[0]
    ends = np.quantile(seen.control, [0.1, 0.9])
    one_sided = [weigh(whole, seen.control - end, size)[0] - np.logaddexp(0, rival) for end in ends]
    shares = np.array([[1 - _WITH_MAIN], [_WITH_MAIN / 2], [_WITH_MAIN / 2]])
    log_factor = logsumexp([centred, *one_sided], axis=0, b=shares)
    chances = _chances(np.log(_SURFACE_ODDS * surfaces.prior) + log_factor)
    # Only the centred estimate is safe from a missed risk factor, so it alone corrects the hazard.
    trust = float(chances @ expit(centred - _SHOWN)) ** _CAUTION
    terms = surfaces.mean(coef, trust * chances)
    information = seen.expected * seen.unusual**2 + 1e-12
    total = _total(terms, table)
    change = total - (level := float(np.average(total, weights=information)))
    taken = np.average(change**2, weights=information) * (2 - trust) / (trust + 1e-9)
    return _Shape(terms, level, change, (1 + _MISSHAPEN) * max(float(chances @ square - taken), 0))


def _choose_columns(table: Floats, log_hazards: Floats) -> Indices:
    """Return the columns that vary, beginning with those that bear most on the hazards."""
    varied = np.flatnonzero(np.ptp(table, axis=0) > 1e-8)
    link = (log_hazards - log_hazards.mean(0)).T @ table
    strength = np.abs(link).max(0)[varied] / table.std(0)[varied] / len(table)
    return varied[np.argsort(-strength.round(9), kind="stable")[:_MAX_COLUMNS]]


def fit_unexplained(
    table: Floats,
    score: Floats,
    controls: Floats,
    counts: Floats,
    expected: Floats,
    *,
    risks: Floats,
    slopes: Floats,
    given_markers: Floats | None = None,
    groups: Indices | None = None,
) -> Unexplained | None:
    """Weigh the modifiers that a fit may have missed; None if there can be none.

    Parameters
    ----------
    table : ndarray of shape (n, columns)
        What may modify the effect.
    score : ndarray of shape (n, scores)
        The balancing score.
    controls : ndarray of shape (n, controls)
        The treatment, with two arms 1 apart.
    counts, expected : ndarray of shape (n, causes)
        Each subject's events, and those that a fit without them expects.
    risks : ndarray of shape (n, causes)
        What the record adds to the fit's log hazards, whatever the treatment.
    slopes : ndarray of shape (controls, n, causes)
        What it adds to each control's log hazard ratio.
    given_markers : ndarray of shape (n, causes), default=None
        The events expected given the later markers as they were measured; by default, ``expected``.
    groups : ndarray of shape (n,), default=None
        Each row's patient, from 0.
    """
    shape = counts.shape[1], controls.shape[1]
    # Rounded, so that no cut falls between values that differ by rounding error alone.
    table, n_fits = table.round(9), math.prod(shape)
    if not (n_fits and len(columns := _choose_columns(table, risks))):
        return None
    n_paired = int(np.clip(np.sqrt(_PAIR_WORK / len(table) / n_fits), *_PAIRED))
    candidates = Candidates(table, columns, n_paired)
    surfaces = Surfaces(table, columns, n_fits, _KINDS)
    # The error of a marker's forecast is in the intervals already, and must not pass for a surface.
    known = (expected if given_markers is None else given_markers).T + 1e-12
    design = np.column_stack([np.ones(len(score)), score])
    ridge = np.diag([1e-9] + [1] * score.shape[1])
    weighted = design.T * expected.T[:, None]
    usual = np.linalg.solve(weighted @ design + ridge, weighted @ controls).mT
    limits = np.stack([controls.min(0), controls.max(0)])
    unusual = _unusual(controls, score, usual, limits)
    # A high and a low dose are expected to differ no more than two arms do.
    units = np.maximum(np.ptp(np.quantile(controls, [0.1, 0.9], axis=0), axis=0), 1)

    centres, spreads, squares = np.zeros((3, *shape, len(candidates.prior)))
    means, trusts = np.zeros((*shape, _LAYERS, len(candidates.prior))), np.zeros((*shape, _LAYERS))
    (rest, levels), corrections = np.zeros((2, *shape)), []
    for cause, own in enumerate(expected.T + 1e-12):
        residual = counts[:, cause] - own
        # The products and curves that the fit has already found as risk factors are put back.
        fitted = own * candidates.beyond_lines(risks[:, cause], own)
        evidence = _evidence(candidates, residual, own, groups)
        log_prior = _log_prior(candidates, evidence, residual + fitted)
        for k, control in enumerate(unusual[:, cause].T):
            information = own * control**2 + 1e-12
            evidence = _evidence(candidates, residual * control, information, groups)
            centres[cause, k], spreads[cause, k] = evidence.centres, evidence.spreads
            found = slopes[k, :, cause].copy()
            for layer in range(_LAYERS):
                scores = residual * control
                trust, mean, square = _layer(candidates, evidence, scores, log_prior, units[k])
                trusts[cause, k, layer], means[cause, k, layer] = trust, mean
                squares[cause, k] += square
                # The controls of a dose are correlated, and must not each find the same modifier.
                change = candidates.combine(mean) - evidence.centres @ mean
                residual -= own * control * change
                found += trust * change
            left = residual + own - known[cause]
            counted = _Counted(left, fitted, known[cause], control, controls[:, k], groups)
            terms, levels[cause, k], change, doubt = _any_shape(surfaces, table, counted, units[k])
            corrections.append(terms)
            residual -= own * control * change
            rest[cause, k] = doubt + _misshapen(candidates, found + change, information.sum())

    variances = squares * spreads
    kept = np.argsort(-np.log(variances.sum((0, 1)) + 1e-300).round(6), kind="stable")[:_KEPT]
    return Unexplained(
        terms=[candidates.term(place) for place in kept],
        centres=centres[..., kept],
        means=means[..., kept],
        trust=trusts,
        squares=squares[..., kept],
        surfaces=corrections,
        levels=levels,
        rest=rest + variances.sum(-1) - variances[..., kept].sum(-1),
        usual=usual,
        limits=limits,
    )
