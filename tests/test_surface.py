"""The sampler of surfaces, against linear algebra and known truth."""

from dataclasses import replace

import numpy as np
from numpy.testing import assert_allclose
from scipy import stats

from sklearn_causal._surface import Response, fit_surface
from sklearn_causal._surface.model import N_SHAPES, as_values, link
from sklearn_causal._surface.moves import Posterior, Terms, move_terms
from sklearn_causal._surface.terms import Table, term_values


def test_moves_keep_the_posterior_of_the_terms_that_they_leave():
    rng, n, room = np.random.default_rng(0), 300, 40
    X = rng.normal(size=(n, 5))
    table = Table.of(as_values(X, X[:, :0]), 0)
    y = np.float32(2 * X[:, 0] * (X[:, 1] > 0) + rng.normal(size=n))
    weights = np.float32([np.ones(n), np.exp(0.3 * X[:, 2])])
    design = np.ones((1 + room, n), np.float32)
    fit = Posterior(design, y, weights, np.full(1 + room, y.mean(), float), np.eye(1 + room) / n, 1)
    terms = Terms(np.zeros((room, 3, 4)), np.zeros(room, dtype=bool), np.zeros(room))
    count = move_terms(fit, terms, 0, table, np.array([0.1, 1]), 3000, -0.2, rng)

    values = term_values(terms.factors[:count], table.values)[0] * weights[1 * terms.inside[:count]]
    x = np.vstack([np.ones(n), values])
    covariance = np.linalg.inv(x @ x.T + np.diag(np.append(0, terms.prior_std[:count] ** -2)))
    assert_allclose(fit.covariance[: 1 + count, : 1 + count], covariance, atol=1e-4)
    assert_allclose(fit.mean[: 1 + count], covariance @ x @ y, atol=1e-3)
    assert np.std(y - fit.mean[: 1 + count] @ x) < 1.1


def test_the_links_derivatives_match_finite_differences():
    rng, step = np.random.default_rng(0), 1e-6
    index, controls = np.linspace(-5, 8, 50), rng.uniform(-0.5, 0.5, (50, 1))
    coef = 0.8 + 0.1 * rng.normal(size=(N_SHAPES, 2))
    at = link(index, controls, coef)
    moved = [link(index, controls, coef + step * np.outer(one, [1, 0])) for one in np.eye(N_SHAPES)]
    moved.append(link(index + step, controls, coef))
    slopes = [(one.value - at.value) / step for one in moved]
    assert_allclose(slopes, [*at.by_shape, at.by_index], rtol=1e-3, atol=1e-4)


def test_a_held_out_patients_outcomes_do_not_reach_their_forecast():
    rng, patient = np.random.default_rng(0), np.arange(200) // 2
    X, y = rng.normal(size=(200, 4)), rng.normal(size=200)

    def forecast(y):
        options = {"groups": patient, "asked": np.array([0]), "rng": np.random.default_rng(0)}
        return fit_surface(X, X[:, :0], X[:, :0], y, response=Response(), **options)[1]

    assert_allclose(forecast(np.where(patient == 0, y[[1, 0] * 100], y)), forecast(y))


def test_an_effect_spread_over_many_columns_is_found_and_covered():
    rng, n = np.random.default_rng(0), 600
    X, arm = rng.normal(size=(n, 36)), rng.choice([-0.5, 0.5], (n, 1))
    effect = X.sum(1) / 10  # no column alone would earn a term
    y = arm[:, 0] * effect + rng.normal(size=n)
    options = {"groups": None, "asked": np.arange(4), "rng": rng}
    surface = fit_surface(X, arm, X[:, :0], y, response=Response(), **options)[0]
    treated, control = (surface.predict(X, 0 * arm + a, X[:, :0], Response()) for a in (0.5, -0.5))
    miss, std = treated[0] - control[0] - effect, np.linalg.norm(treated[1] - control[1], axis=0)
    assert np.mean(np.abs(miss) < 1.645 * std) > 0.78
    assert np.std(miss) < 0.8 * np.std(effect)

    # If each chain is stuck at a level of its own, their mean is surer than any one of them.
    levels, stuck = np.array([-30, -10, 10, 30]), surface.fixed_coef.copy()
    stuck[:, 0, 0] += np.repeat(levels, len(stuck) // 4)
    deviations = replace(surface, fixed_coef=stuck).predict(X, arm, X[:, :0], Response())[1]
    assert_allclose(np.linalg.norm(deviations, axis=0), stats.sem(levels), rtol=0.03)
