"""The families of outcomes: what is detected, and that each one's formulas agree."""

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose
from scipy.special import expit

from sklearn_causal._families import (
    Family,
    Link,
    detect_family,
    draw,
    families_asked,
    log_likelihood,
    quantile,
    variance,
    widened,
)

INF, N = np.inf, 1000
MASS = [-1.0, -0.5]
FAMILIES = [
    Family(size=2.0),
    Family(name="bernoulli", lower=1.0, upper=5.0),
    Family(name="negative_binomial", lower=1.0, whole=True, size=2.0),
    Family(name="negative_binomial", lower=0.0, whole=True, size=2.0, at_lower=MASS),
    Family(name="gamma", lower=0.0, size=2.0, at_lower=MASS),
    Family(name="lognormal", lower=0.5, size=2.0),
    Family(name="beta", lower=0.0, upper=10.0, size=4.0, at_lower=MASS, at_upper=MASS),
    Family(name="beta_binomial", lower=1.0, upper=7.0, whole=True, size=3.0, at_upper=MASS),
]
each_family = pytest.mark.parametrize("family", FAMILIES, ids=lambda family: family.name)


@pytest.mark.parametrize(
    ("make", "expected"),
    [
        (lambda r: r.normal(size=N), ("gaussian", -INF, INF)),
        (lambda r: r.normal(140, 10, N).round(), ("gaussian", 0, INF)),
        (lambda r: r.normal(70, 8, N), ("gaussian", 0, INF)),
        (lambda r: r.random(N) < 0.02, ("bernoulli", 0, 1)),
        (lambda r: r.integers(1, 3, N), ("bernoulli", 1, 2)),
        (lambda r: r.poisson(0.1, 3 * N), ("negative_binomial", 0, INF)),
        (lambda r: 1 + r.negative_binomial(1, 0.2, N), ("negative_binomial", 1, INF)),
        (lambda r: r.poisson(1.5, 30), ("negative_binomial", 0, INF)),
        (lambda r: np.repeat([1, 2, 3, 4, 5], [4, 9, 30, 9, 3]), ("gaussian", 1, 5)),
        (lambda r: r.gamma(2, size=N), ("gamma", 0, INF)),
        (lambda r: (r.random(N) < 0.3) * r.lognormal(7, 1.5, N).round(), ("lognormal", 0, INF)),
        (lambda r: r.beta(4, 1.5, N), ("beta", 0, 1)),
        (lambda r: 100 * r.beta(4, 1.5, N), ("beta", 0, 100)),
        (lambda r: r.binomial(30, expit(r.normal(2, 1, N))), ("beta_binomial", 0, 30)),
        (lambda r: np.minimum(r.normal(0.7, 0.4, N), 1), ("gaussian", -INF, 1)),
    ],
)
def test_detection(make, expected):
    family = detect_family(np.append(make(np.random.default_rng(0)), np.nan))
    assert (family.name, family.lower, family.upper) == expected


@each_family
def test_draws_quantiles_moments_and_likelihood_agree(family):
    mean, dispersion = np.full(40_000, 3.0), np.full(40_000, 0.3)
    levels = (np.arange(len(mean)) + 0.5) / len(mean)
    exact = quantile(family, levels, mean[:1], dispersion[:1])
    for y in (exact, draw(family, mean, dispersion, np.random.default_rng(0))):
        assert_allclose(y, family.possible(y))
        assert_allclose(y.mean(), 3, rtol=0.015)
        assert_allclose(y.var(), variance(family, mean, dispersion)[0], rtol=0.05)
    values, counts = np.unique(exact, return_counts=True)
    chance = np.exp(log_likelihood(family, values, mean[:1], dispersion[:1]))
    tied = counts > 1
    assert_allclose(chance[tied], counts[tied] / len(mean), atol=1e-4)
    if not (family.whole or tied.all()):
        total = chance[tied].sum() + np.trapezoid(chance[~tied], values[~tied])
        assert total == pytest.approx(1, abs=0.01)


@each_family
def test_tensors_give_the_same_likelihood_and_a_finite_gradient(family):
    mean, dispersion = np.linspace(1.5, 4.5, 50), np.full(50, 0.5)
    y = draw(family, mean, dispersion, np.random.default_rng(0))
    predictor = torch.tensor(family.link(mean), requires_grad=True)
    result = log_likelihood(
        family, torch.tensor(y), family.link.inverse(predictor), torch.tensor(dispersion)
    )
    assert_allclose(result.detach(), log_likelihood(family, y, mean, dispersion))
    assert torch.autograd.grad(result.sum(), predictor)[0].isfinite().all()


@pytest.mark.parametrize("family", [f for f in FAMILIES if f.name != "bernoulli"])
def test_widening_adds_the_variance_asked_for(family):
    mean, dispersion = np.array([2.0, 4.0]), np.array([0.1, 0.2])
    wider = widened(family, mean, dispersion, np.array(0.25))
    assert_allclose(variance(family, mean, wider) - variance(family, mean, dispersion), 0.25)


@pytest.mark.parametrize("link", [Link(), Link(lower=1.0, knee=3.0), Link(lower=1.0, upper=9.0)])
def test_a_links_slope_and_variance_are_its_derivatives(link):
    mean, y, step = np.array([1.5, 4.0, 8.0]), np.array([1.0, 9.0, 3.0]), 1e-6
    assert_allclose((link.inverse(link(mean) + step) - mean) / step, link.slope(mean), rtol=1e-4)
    gradient = (link.deviance(y, mean + step) - link.deviance(y, mean)) / step
    assert_allclose(gradient, 2 * (mean - y) / link.variance(mean), rtol=1e-4)


@pytest.mark.parametrize(
    ("asked", "message"),
    [
        ("bernoulli", "needs two values, but the outcome 'cost'"),
        ("gamma", "needs values of at least 0"),
        ("beta_binomial", "needs whole numbers"),
        ((0, 10), "bounds the outcome 'cost' by 0 and 10"),
        ("normal", "family must be 'auto', one of"),
        ((3, 1), "family must be 'auto', one of"),
        ({"price": "gamma"}, r"names 'price', but the outcomes are \['cost'\]"),
    ],
)
def test_a_family_that_cannot_be_is_refused(asked, message):
    with pytest.raises(ValueError, match=message):
        detect_family(np.array([-1, 0.5, 2]), *families_asked(asked, ["cost"]), "cost")
