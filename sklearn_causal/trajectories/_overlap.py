"""Who was given what: the propensity of each treatment, and where it has no support."""

from typing import TypedDict

import numpy as np
from scipy.special import softmax
from scipy.stats import norm
from sklearn.linear_model import LogisticRegression

from ._ridge import ridge_path
from ._splines import Floats

_PENALTIES = 10.0 ** np.arange(-5, 5.5, 0.5)
_CURVED = 6  # principal components that also enter squared


class Assignment(TypedDict):
    """A model of the treatment given. For a dose, ``shares`` is empty."""

    axes: Floats  # (d, components)
    centre: Floats
    coef: Floats  # (d + components, arms or 1)
    intercept: Floats
    shares: Floats
    spread: Floats  # of a dose: around this model, and around the mean


def _features(summary: Floats, axes: Floats) -> Floats:
    return np.hstack([summary, np.log1p((summary @ axes) ** 2)])


def fit_assignment(summary: Floats, treatment: Floats, n_arms: int) -> Assignment:
    """Regress arms (as indices) or doses on the summary, unless chance explains the fit."""
    n = len(summary)
    variance, axes = np.linalg.eigh(summary.T @ summary / n)
    axes = (axes / np.sqrt(np.abs(variance) + 0.01))[:, -_CURVED:]
    features = _features(summary, axes)
    centre = features.mean(0)
    targets = np.eye(n_arms)[treatment.astype(int)] if n_arms else treatment[:, None]
    mean = targets.mean(0)
    # Centred rows sum to zero, so with about as many columns the others give a left-out one away.
    wide = 2 * features.shape[1] > n
    coefs, left_out = ridge_path(features - centre, targets - mean, np.ones(n), _PENALTIES, wide)
    gains = np.sum((targets - mean) ** 2 - (targets - mean - left_out) ** 2, axis=2)
    best = np.argmax(gains.mean(1))
    predictable = gains[best].mean() > 2 * gains[best].std() / np.sqrt(n)
    coef, score = coefs[best] * predictable, left_out[best] * predictable
    intercept = np.log(np.maximum(mean, 1 / n)) if n_arms else mean
    if n_arms and predictable and mean.all():
        link = LogisticRegression(C=100, max_iter=1000).fit(score, treatment.astype(int))
        # Two classes share one row of coefficients, the second's against the first's.
        slope, intercept = link.coef_, link.intercept_
        if n_arms == 2:
            slope, intercept = np.vstack([0 * slope, slope]), np.append(0, intercept)
        coef = coef @ slope.T
    spread = np.array([np.std(targets - score), targets.std()]) + 1e-3 * targets.std() + 1e-300
    shares = softmax(np.log(np.maximum(mean, 1 / n))) if n_arms else np.empty(0)
    return Assignment(
        axes=axes, centre=centre, coef=coef, intercept=intercept, shares=shares, spread=spread
    )


def _score(model: Assignment, summary: Floats) -> Floats:
    return (_features(summary, model["axes"]) - model["centre"]) @ model["coef"]


def balancing_score(model: Assignment | None, summary: Floats) -> Floats:
    """Return what the record says of the treatment, on a scale of about 1.

    The outcome models take it as an input. Otherwise whatever blurs a confounder, such as
    shrinkage or hidden history, would be made up for by the treatment, and bias its effect.
    """
    if model is None or not model["coef"].any():
        return np.empty((len(summary), 0))
    score = _score(model, summary)
    if model["shares"].size:
        return np.arcsinh(score[:, 1:] - score[:, :1])
    return np.arcsinh(score / model["spread"][1])


def propensity(model: Assignment, summary: Floats, treatment: Floats) -> tuple[Floats, Floats]:
    """Return each treatment's probability (a dose's density), and its ratio to the cohort's."""
    score = _score(model, summary) + model["intercept"]
    if model["shares"].size:
        arm = treatment.astype(int)
        own = softmax(score, axis=1)[np.arange(len(arm)), arm]
        return own, own / model["shares"][arm]
    log_own = norm.logpdf(treatment, score[:, 0], model["spread"][0])
    log_cohort = norm.logpdf(treatment, model["intercept"], model["spread"][1])
    return np.exp(log_own), np.exp(np.minimum(log_own - log_cohort, 10))
