"""The posterior of the modifiers that a fitted hazard missed."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from sklearn_causal._hazard import fit_unexplained
from sklearn_causal._hazard.candidates import Candidates
from sklearn_causal._hazard.unexplained import _KINDS
from sklearn_causal._regression import evaluate
from sklearn_causal._regression.surfaces import Surfaces


def trial(n, columns=6, seed=0):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(n, columns))
    return rng, x, rng.integers(2, size=(n, 1)) - 0.5, np.sign(x[:, [0]] * x[:, [1]])


def fit(x, controls, counts, score=None, **given):
    """Return the correction and the standard deviation of a unit of every control, by subject.

    The fit that came before knows the mean count and, if they are given, the ``risks``.
    """
    score = x[:, :0] if score is None else score
    given = {"risks": 0.0 * counts, "slopes": np.zeros((controls.shape[1], *counts.shape))} | given
    expected = np.exp(given["risks"]) * counts.mean(0) / np.exp(given["risks"]).mean(0)
    model = fit_unexplained(x, score, controls, counts, expected, **given)
    one, other = (model.log_factors(x, score, 0 * controls + k) for k in (0.5, -0.5))
    return one[0] - other[0], np.linalg.norm(one[1] - other[1], axis=0)


def test_the_sums_are_those_of_the_tabulated_candidates():
    rng, x, *_ = trial(200, 4)
    x[:, 2], x[:, 3] = x[:, 2] > 1, x[:, 3].round()
    candidates, weights = Candidates(x, np.array([3, 0, 2, 1]), 4), rng.random(200)
    coef = rng.normal(size=len(candidates.prior))
    values = evaluate([candidates.term(k) for k in range(len(coef))], x)
    assert_allclose(candidates.sums(weights), weights @ values, atol=1e-8)
    assert_allclose(candidates.sums_of_squares(weights), weights @ values**2, atol=1e-8)
    assert_allclose(candidates.combine(coef), values @ coef, atol=1e-8)
    assert candidates.prior.sum() == pytest.approx(1)


def test_without_a_modifier_the_doubt_fades_as_the_study_grows():
    spreads = []
    for n in (300, 3000, 30_000):
        rng, x, arm, _ = trial(n)
        shift, std = fit(x, arm, rng.poisson(0.4, (n, 1)))
        assert shift.std() < 0.15 * std.mean()
        spreads.append(std.mean())
    assert spreads[0] > 0.25 > spreads[1] > 0.06 > spreads[2]


@pytest.mark.parametrize(("columns", "order"), [(6, 2), (6, 3), (80, 2)])
def test_a_product_is_found_for_the_cause_that_it_modifies(columns, order):
    rng, x, arm, _ = trial(4000, columns)
    truth = 0.5 * np.sign(x[:, -order:].prod(1, keepdims=True)) * [1, 0]
    shift, _ = fit(x, arm, rng.poisson(0.4 * np.exp(arm * truth)))
    assert np.all(np.std(shift - truth, axis=0) < [0.2, 0.05])


@pytest.mark.parametrize("kind", range(len(_KINDS)))
def test_a_surface_sums_the_products_of_its_waves(kind):
    rng, x, *_ = trial(100, 6)
    surfaces, weights = Surfaces(np.c_[x, x[:, 0] > 1], np.arange(7), 1, _KINDS), rng.random(100)
    family = surfaces._families[kind]
    values = family.waves[:, family.factors].prod(axis=1)
    assert_allclose(family.sums(weights), np.tensordot(weights, values, 1), atol=1e-9)
    assert_allclose(family.sums(weights, 2), np.tensordot(weights, values**2, 1), atol=1e-9)


def test_the_terms_of_the_mean_surface_are_those_that_were_weighed():
    rng, x, *_ = trial(500, 5)
    x = x.round().clip(-2, 2)
    surfaces = Surfaces(x, np.array([3, 0, 4, 1]), 1, _KINDS)
    coef = [
        rng.choice([0.1, -0.1, 0], f.factors.shape[1:], p=[0.05, 0.05, 0.9])
        for f in surfaces._families
    ]
    each = [
        np.einsum("nst,st->ns", family.waves[:, family.factors].prod(axis=1), own)
        for family, own in zip(surfaces._families, coef, strict=True)
    ]
    chances = rng.uniform(0.5, 1, len(surfaces.prior))
    found = evaluate(surfaces.mean(coef, chances), x).sum(axis=1)
    assert_allclose(found, np.hstack(each) @ chances, atol=0.02)


SHAPES = {
    "chessboard": lambda x: np.sign(np.sin(2.5 * x[:, [2]]) * np.sin(2.5 * x[:, [4]])),
    "two of four": lambda x: 2.0 * (np.sum(x[:, 1:5] > 0, axis=1, keepdims=True) == 2) - 0.75,
}


@pytest.mark.parametrize("shape", SHAPES)
def test_a_shape_that_no_candidate_fits_is_partly_found_and_the_rest_is_within_the_doubt(shape):
    rng, x, arm, _ = trial(12_000)
    truth = 0.5 * SHAPES[shape](x)
    shift, std = fit(x, arm, rng.poisson(0.4 * np.exp(arm * truth)))
    assert np.std(shift - truth) < 0.8 * truth.std()
    assert 0.7 < np.std(shift - truth) / std.mean() < 1.5


def test_a_modifier_that_needs_five_or_six_columns_to_show_is_not_ruled_out():
    rng, x, arm, _ = trial(8000, 8)
    signs = np.sign(x[:, 1:7])
    truth = 0.25 * signs.prod(1, keepdims=True) * (1 + signs.sum(1, keepdims=True))
    shift, std = fit(x, arm, rng.poisson(0.4 * np.exp(arm * truth)))
    assert np.std(shift - truth) < min(0.95 * truth.std(), 2 * std.mean())


def test_a_confounder_of_any_shape_is_no_surface():
    rng, x, *_ = trial(12_000)
    shape = SHAPES["chessboard"](x)
    arm = (rng.random(shape.shape) < 0.5 + 0.3 * shape) - 0.5
    assert fit(x, arm, rng.poisson(0.4 * np.exp(0.5 * shape)), score=shape)[0].std() < 0.05


def test_columns_that_go_together_do_not_look_like_a_surface():
    for seed in range(3):
        rng, x, arm, _ = trial(10_000, seed=seed)
        assert fit(x[:, :1] + 0.2 * x, arm, rng.poisson(0.4, (10_000, 1)))[1].mean() < 0.1


def test_rare_flags_leave_little_doubt_about_those_who_have_none():
    rng, x, arm, _ = trial(400, 20)
    flags = 1.0 * (x > 2.3)
    std = fit(flags, arm, rng.poisson(0.4, (400, 1)))[1]
    assert std[~flags.any(axis=1)].mean() < 0.16  # the standard error of their own log ratio


def test_correlated_controls_do_not_each_find_the_same_modifier():
    rng, x, arm, xor = trial(4000)
    shift, _ = fit(x, np.hstack([arm, arm]), rng.poisson(0.4 * np.exp(0.5 * arm * xor)))
    assert np.std(shift - 0.5 * xor) < 0.15


def test_a_product_that_was_found_as_a_risk_factor_is_a_likely_modifier():
    rng, x, arm, xor = trial(1200, 20)
    shift, _ = fit(x, arm, rng.poisson(0.4 * np.exp((arm + 0.8) * 0.4 * xor)), risks=0.32 * xor)
    assert np.std(shift - 0.4 * xor) < 0.25


def test_a_risk_factor_alone_hardly_moves_the_effect():
    shifts = []
    for seed in range(8):
        rng, x, arm, xor = trial(400, seed=seed)
        shifts.append(fit(x, arm, rng.poisson(0.4 * np.exp(0.6 * xor)), risks=0.6 * xor)[0])
    assert np.std(shifts) < 0.03


def test_a_missed_confounder_is_no_modifier():
    rng, x, _, xor = trial(8000)
    arm = (rng.random((8000, 1)) < 0.5 + 0.35 * np.sign(x[:, [0]])) - 0.5
    shift, _ = fit(x, arm, rng.poisson(0.4 * np.exp(0.3 * xor)), score=np.sign(x[:, [0]]))
    assert shift.std() < 0.05


def test_repeated_patients_rule_out_no_more_modifiers():
    rng, x, arm, _ = trial(400)
    counts, rows = rng.poisson(0.4, (400, 1)), np.arange(2000) % 400
    shift, std = fit(x[rows], arm[rows], counts[rows], groups=rows)
    assert shift.std() < 0.05
    assert std.mean() == pytest.approx(fit(x, arm, counts)[1].mean(), rel=0.25)


def test_a_modifier_that_was_fitted_leaves_doubt_about_its_shape():
    rng, x, arm, _ = trial(3000)
    counts = rng.poisson(0.4, (3000, 1))
    plain, fitted = (fit(x, arm, counts, slopes=k * x[None, :, :1])[1] for k in (0, 0.5))
    # The prior is half of the slopes' variance, and 1,200 events give an information of 300.
    prior = 0.5 * 0.5**2
    assert_allclose(np.mean(fitted**2 - plain**2), prior / (1 + prior * 300 / 60), rtol=0.1)


def test_many_causes_keep_their_variance_in_a_few_errors():
    rng, x, arm, _ = trial(300, 2)
    counts = rng.poisson(0.4, (300, 1))
    assert_allclose(fit(x, arm, np.tile(counts, 30))[1][:, -1:], fit(x, arm, counts)[1])


def test_nothing_is_missed_without_a_treatment_or_a_column_that_varies():
    _, x, arm, _ = trial(50)
    ones = np.ones((50, 1))
    for table, controls in [(x, arm[:, :0]), (0 * x, arm), (x[:, :0], arm)]:
        known = {"risks": ones, "slopes": ones[None]}
        assert fit_unexplained(table, x[:, :0], controls, ones, ones, **known) is None


def test_the_ends_of_a_dose_are_as_uncertain_as_two_arms():
    rng, x, arm, _ = trial(300)
    counts = rng.poisson(0.4, (300, 1))
    assert_allclose(2 * fit(x, 2 * arm, counts)[1], fit(x, arm, counts)[1], rtol=1e-6)
