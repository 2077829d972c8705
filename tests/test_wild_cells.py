"""A code is a gap, and a value that may be real gives the right model whether or not it is."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.special import expit
from sklearn.base import BaseEstimator, clone

from sklearn_causal import CausalityDetector, CausalLassoClassifier, CausalLassoRegressor
from sklearn_causal._validation import check_training_data

FORMS = pytest.mark.parametrize("form", [np.array, sparse.csr_array, sparse.csc_matrix])
ZEROS = pytest.mark.filterwarnings("ignore:The zeros of")
NAMES = ["creatinine", "crp", "smokes", "ph"]
LASSO = CausalLassoClassifier(penalty_weights=np.ones(4), feature_names=NAMES)
rng = np.random.default_rng(0)
X = np.column_stack(
    [
        rng.normal(1, 0.2, 1500),
        rng.lognormal(1.5, 0.8, 1500),
        rng.random(1500) < 0.3,
        rng.normal(7.4, 0.05, 1500),
    ]
)
Y = (X - X.mean(axis=0)) @ [5, 0.1, 1, -10] + rng.logistic(size=1500) > 0
FAULTS = {
    "one code": (0, [999]),
    "codes at both ends": (0, [-99, -99, 999, 998]),
    "many codes": (0, [999] * 300),
    "a common 8888": (0, [8888] * 150),
    "a code in most rows": (3, [-8888] * 900),
    "a code in a flag": (2, [77] * 300),
    "small negative codes": (1, [-7, -8, -9] * 100),
    "codes in a long tail": (1, [999, -99]),
    "minus one": (1, [-1] * 400),
    "codes in a flag": (2, [99] * 5),
}
SLIPS = {
    "slips of units": (0, 88 * X[:3, 0]),
    "a slip beside a code": (0, [1e6, 999, 88]),
    "a slip in a long tail": (1, [1000 * np.median(X[:, 1])]),
    "zero for missing": (3, [0] * 3),
}


def with_cells(column, values):
    changed = X.copy()
    changed[: len(values), column] = values
    return changed


@FORMS
@pytest.mark.parametrize("fault", FAULTS)
def test_wild_cells_give_the_model_of_gaps(fault, form):
    column, values = FAULTS[fault]
    wild, blank = form(with_cells(column, values)), with_cells(column, np.nan * np.array(values))
    said = f"{len(values)} in '{NAMES[column]}'"
    for weight in (None, np.arange(1500) % 3 + 0.5):
        with pytest.warns(UserWarning, match=said):
            model = clone(LASSO).fit(wild, Y, weight)
        assert_allclose(model.coef_, clone(LASSO).fit(blank, Y, weight).coef_, rtol=0.01)
    for fitted in (model, clone(LASSO).fit(X, Y)):
        with pytest.warns(UserWarning, match=said):
            assert_allclose(fitted.predict_proba(wild), fitted.predict_proba(blank))
    assert_array_equal(sparse.csr_array(wild).toarray(), with_cells(column, values))


@FORMS
@pytest.mark.filterwarnings("ignore:.*count as missing")
@pytest.mark.parametrize("fault", SLIPS)
def test_a_lone_remote_value_has_no_say_in_the_fit(fault, form):
    column, values = SLIPS[fault]
    wild, blank = form(with_cells(column, values)), with_cells(column, np.nan * np.array(values))
    for weight in (None, np.arange(1500) % 3 + 0.5):
        with pytest.warns(UserWarning, match=f"no say in the fit.* in '{NAMES[column]}'"):
            model = clone(LASSO).fit(wild, Y, weight)
        assert_allclose(model.coef_, clone(LASSO).fit(blank, Y, weight).coef_, rtol=0.01)


@FORMS
@pytest.mark.parametrize(
    ("column", "values"), [(3, [-5000] * 900), (0, [-1000] * 150 + [500] * 150 + [2000] * 150)]
)
def test_codes_of_any_digits_leave_the_slopes_of_gaps(column, values, form):
    wild, blank = form(with_cells(column, values)), with_cells(column, np.nan * np.array(values))
    said = f"{len(values)} in '{NAMES[column]}'"
    with pytest.warns(UserWarning, match=said):
        model = clone(LASSO).fit(wild, Y)
    assert_allclose(model.coef_, clone(LASSO).fit(blank, Y).coef_, rtol=0.02)
    clean = clone(LASSO).fit(X, Y)
    with pytest.warns(UserWarning, match=said):
        assert_allclose(clean.predict_proba(wild), clean.predict_proba(blank))


def test_a_dose_that_looks_like_a_code_keeps_its_association():
    rng = np.random.default_rng(0)
    dose = np.where(rng.random(6000) < 0.1, 300, rng.integers(1, 20, 6000))
    table = np.c_[dose, rng.normal(size=6000)]
    y = 2 * (dose == 300) + table[:, 1] + rng.logistic(size=6000) > 1
    with pytest.warns(UserWarning, match="such as 300"):
        row = CausalityDetector(timing="before").fit(table, y).summary().loc["x0"]
    assert row["p_value"] < 1e-9


@FORMS
def test_a_remote_value_in_a_new_row_is_used_and_is_uncertain(form):
    model, on_dialysis = clone(LASSO).fit(X, Y), form([[12, 6, 0, 7.4]])
    with pytest.warns(UserWarning, match="extrapolations: 1 in 'creatinine'"):
        z, std = model.decision_function(on_dialysis), model.predict_uncertainty(on_dialysis)
    assert_allclose(z, on_dialysis @ model.coef_[0] + model.intercept_)
    assert std[0] > 0.15


@FORMS
@pytest.mark.parametrize("extra", [0, 2], ids=["in other units", "the sickest"])
def test_a_remote_cluster_gets_its_own_risk_and_leaves_the_slope(extra, form):
    cluster = np.arange(1500) < 50
    z = 5 * (X[:, 0] - 1) + extra * cluster - 1
    y = z + np.random.default_rng(1).logistic(size=1500) > 0
    given = form(with_cells(0, 88 * X[:50, 0]))
    with pytest.warns(UserWarning, match="coefficient of their own: 50 in 'creatinine'"):
        model = clone(LASSO).fit(given, y)
    assert model.summary().index.str.startswith("creatinine>").any()
    assert model.coef_[0, 0] == pytest.approx(5, rel=0.15)
    risk = model.predict_proba(given)[cluster, 1]
    assert risk.mean() == pytest.approx(expit(z[cluster]).mean(), abs=0.12)


@FORMS
@pytest.mark.filterwarnings("ignore:.*no say in the fit")
@pytest.mark.parametrize("real", [True, False])
def test_a_measurement_shows_whether_a_remote_value_is_real(real, form):
    given = with_cells(0, [12])
    y = 5 * (given if real else X)[:, 0] + np.random.default_rng(1).normal(0, 4, 1500)
    model = CausalLassoRegressor(penalty_weights=np.ones(4)).fit(form(given), y)
    assert model.coef_[0] == pytest.approx(5, rel=0.2)
    assert np.isnan(check_training_data(model, form(given), y).variables.X[0, 0]) != real


@FORMS
def test_a_common_code_is_found_within_a_long_tail(form):
    costs = np.random.default_rng(0).lognormal(5, 1.5, (1500, 1))
    coded = np.arange(1500) < 300
    costs[coded] = 8888
    assert costs.max() > 8888
    with pytest.warns(UserWarning, match="300 in 'x0'"):
        read = check_training_data(BaseEstimator(), form(costs), Y).variables.X
    assert_array_equal(np.isnan(read @ [1]), coded)


def test_the_detector_keeps_its_cause_and_passes_the_cell_on():
    table = pd.DataFrame(with_cells(0, [999]), columns=NAMES)
    with pytest.warns(UserWarning, match="such as 999 in row 0"):
        detector = CausalityDetector(lambda X, y: np.ones(4)).fit(table, Y)
    assert detector.coef_[0, 0] == pytest.approx(5, rel=0.2)
    assert detector.transform(table)[0, 0] == 999


def test_a_row_with_a_wild_cell_is_less_certain_than_one_with_a_gap():
    model = clone(LASSO).fit(X, Y)
    with pytest.warns(UserWarning, match="1 in 'creatinine'"):
        wild, blank = model.predict_uncertainty([[999, 6, 0, 7.4], [np.nan, 6, 0, 7.4]])
    assert wild > 0.4 > blank > 0.1


def test_a_code_that_goes_with_the_label_gets_a_coefficient():
    coded = X.copy()
    coded[np.flatnonzero(Y)[:100], 0] = 999
    with pytest.warns(UserWarning, match="100 in 'creatinine'"):
        table = clone(LASSO).fit(coded, Y).summary()
    assert table.loc["creatinine=(missing)", "coef"] > 2 and table.loc["creatinine", "coef"] > 4


@FORMS
@pytest.mark.filterwarnings("error")
def test_honest_columns_are_left_alone(form):
    rng, size = np.random.default_rng(0), (1500, 10)
    honest = form(
        np.hstack(
            [
                rng.lognormal(6, 1.5, size),
                rng.lognormal(3, 1, size).round(),
                rng.negative_binomial(0.1, 0.05, size),
                (rng.random(size) < 0.02) * rng.zipf(3, size),
                999 * (rng.random(size) < 0.002),
                rng.integers(-1, 20, size),
                rng.integers(95, 100, size),
                rng.normal(size=size) + 1e9,
                (rng.random(size) < 0.6) * rng.normal(100, 1, size),
                rng.lognormal(6, 1.5, size).clip(max=999),
                rng.normal(80, 15, size).round().clip(max=99),
                rng.choice([0, 1, 2, 5, 10, 20, 1000], size),
                rng.choice([0, 25, 50, 75, 88, 100], size),
            ]
        )
    )
    assert not (honest != check_training_data(BaseEstimator(), honest, Y).X).sum()


@FORMS
@pytest.mark.filterwarnings("error")
def test_a_row_without_weight_counts_for_nothing(form):
    weight = np.arange(1500) > 0
    model = clone(LASSO).fit(form(with_cells(0, [999])), Y, weight)
    assert_allclose(model.coef_, clone(LASSO).fit(X[1:], Y[1:]).coef_, rtol=0.01)


@FORMS
def test_an_infinite_value_is_refused(form):
    infinite, model = form(with_cells(0, [np.inf])), clone(LASSO).fit(X, Y)
    for weight in (None, np.arange(1500) > 0):
        with pytest.raises(ValueError, match="infinity"):
            clone(LASSO).fit(infinite, Y, weight)
    with pytest.raises(ValueError, match="infinity"):
        model.predict(infinite)


def gaps_of(column, y, form=np.array):
    found = check_training_data(BaseEstimator(), form(column[:, None]), y).variables.X
    return np.isnan(found.toarray() if sparse.issparse(found) else found)[:, 0]


@FORMS
@ZEROS
@pytest.mark.parametrize("share", [0.08, 0.4])
@pytest.mark.parametrize("at_zero", [None, 0.0, 2.0], ids=["missing", "real", "real and risky"])
def test_zeros_off_the_trend_get_their_own_risk_and_leave_the_slope(at_zero, share, form):
    rng = np.random.default_rng(0)
    bmi, zero = rng.normal(28, 5, 4000).round(1), rng.random(4000) < share
    z = (bmi - 28) / 5 if at_zero is None else np.where(zero, at_zero, (bmi - 28) / 5)
    given, y = form((bmi * ~zero)[:, None]), z + rng.logistic(size=4000) > 0
    with pytest.warns(UserWarning, match=r"zeros of 1 column.*\['x0'\]"):
        model = CausalLassoClassifier(penalty_weights=[1]).fit(given, y)
    assert set(model.summary().index) == {"x0", "x0=0"}
    assert model.coef_[0, 0] == pytest.approx(0.2, rel=0.15)
    assert_allclose(model.predict_proba(given)[zero, 1], y[zero].mean(), atol=0.03)
    assert not gaps_of(bmi * ~zero, y, form).any()


@ZEROS
def test_a_gap_beside_zeros_apart_stands_for_the_average_row():
    rng = np.random.default_rng(0)
    hours = rng.normal(40, 8, (3000, 1)).round() * (rng.random((3000, 1)) < 0.7)
    y = np.where(hours == 0, 9, hours / 8)[:, 0] + rng.normal(size=3000)
    model = CausalLassoRegressor(penalty_weights=[1]).fit(hours, y)
    fitted = model.predict(hours)
    assert model.predict([[np.nan]]) == pytest.approx(fitted.mean())
    assert model.predict_uncertainty([[np.nan]]) == pytest.approx(fitted.std(), rel=0.01)


@pytest.mark.parametrize("effect", [lambda x: x / 10 - 7, lambda x: 2 - x / 20, lambda x: x > 0])
def test_zeros_that_follow_the_trend_are_left_alone(effect):
    rng = np.random.default_rng(0)
    hours = rng.normal(40, 8, 3000).round() * (rng.random(3000) < 0.7)
    y = effect(hours) + rng.logistic(size=3000) > 0
    assert_array_equal(check_training_data(BaseEstimator(), hours[:, None], y).X, hours[:, None])


@ZEROS
def test_zeros_for_missing_are_found_in_a_skewed_column():
    rng = np.random.default_rng(0)
    insulin, missing = rng.lognormal(4.8, 0.7, 3000).round(), rng.random(3000) < 0.3
    y = np.log(insulin) + rng.logistic(size=3000) > 5
    read = check_training_data(BaseEstimator(), (insulin * ~missing)[:, None], y).X
    assert_array_equal(read[:, 1], missing)


def test_a_code_that_repeats_inside_a_long_tail_is_a_gap():
    ferritin = np.random.default_rng(0).lognormal(5, 1.5, 1500).round()
    ferritin[:30] = 999
    with pytest.warns(UserWarning, match="such as 999"):
        assert_array_equal(gaps_of(ferritin, Y), ferritin == 999)


def test_values_that_only_look_like_codes_are_left_alone():
    rng = np.random.default_rng(0)
    prices = 100 * np.ceil(rng.lognormal(1.5, 0.7, 1500)) - 1
    fahrenheit = np.where(rng.random(1500) < 0.5, 98, rng.normal(98.6, 1, 1500).round(1))
    assert not gaps_of(prices, Y).any()
    assert not gaps_of(fahrenheit, Y).any()


def one_column(x, seed=0):
    """Return a column, and labels with an odds ratio of e for each of its standard deviations."""
    noise = np.random.default_rng(seed).logistic(size=len(x))
    return 1.0 * x[:, None], (x - x.mean()) / x.std() + noise > 0


ONE = CausalLassoClassifier(penalty_weights=[1])
AGES = np.random.default_rng(0).integers(20, 46, 1000)
CHANGES = np.random.default_rng(0).binomial(40, 0.2, 1000)


@FORMS
@pytest.mark.parametrize(("x", "value"), [(AGES, 88), (AGES, 99), (CHANGES, -1), (4 * AGES, 555)])
def test_a_new_value_that_may_be_real_or_a_code_is_used_and_is_uncertain(x, value, form):
    column, y = one_column(x)
    model = CausalLassoRegressor(penalty_weights=[1]).fit(column, x + y)
    with pytest.warns(UserWarning, match="extrapolations: 1 in 'x0'"):
        new = form([[1.0 * value]])
        mean, std = model.predict(new), model.predict_uncertainty(new)
    assert_allclose(mean, value * model.coef_ + model.intercept_)
    assert abs(mean - model.predict([[np.nan]])) < 1.645 * std


@pytest.mark.filterwarnings("ignore:.*count as missing")
@pytest.mark.parametrize(
    ("x", "seen", "value"),
    [(AGES, 88, 88), (AGES, 30, 999), (AGES, 30, -1), (AGES, 30, -99), (AGES % 3 // 2, 0, 77)],
)
def test_a_new_code_is_a_gap_if_fit_saw_it_or_it_is_absurd(x, seen, value):
    column, y = one_column(x)
    column[:3] = seen
    assert_allclose(*clone(ONE).fit(column, y).decision_function([[value], [np.nan]]))


def test_a_nine_in_a_flag_is_uncertain():
    column, y = one_column(AGES % 3 // 2)
    model = CausalLassoRegressor(penalty_weights=[1]).fit(column, column[:, 0] + y)
    with pytest.warns(UserWarning, match="extrapolations"):
        as_real, as_gap = model.predict([[9], [np.nan]])
        assert as_real - as_gap < 1.645 * model.predict_uncertainty([[9]])


@FORMS
@pytest.mark.filterwarnings("ignore:.*lie far from")
def test_a_value_among_a_remote_cluster_is_no_code(form):
    given = with_cells(0, np.arange(60, 120))
    y = Y | (np.arange(1500) < 55)
    assert not gaps_of(given[:, 0], y, form).any()
    z = clone(LASSO).fit(form(given), y).decision_function([[87, 6, 0, 7.4], [88, 6, 0, 7.4]])
    assert_allclose(*z)
    given[100:170, 0] = 99
    assert gaps_of(given[:, 0], y, form)[100:170].all()


@pytest.mark.filterwarnings("ignore:.*count as missing")
def test_the_tail_around_a_common_code_is_no_cluster():
    costs = np.random.default_rng(0).lognormal(6, 1.5, 1500)
    costs[:31] = [999] * 30 + [998.7]
    assert gaps_of(costs, Y)[:30].all()


@FORMS
@pytest.mark.filterwarnings("ignore:The values")
def test_a_dose_of_88_keeps_its_rows(form):
    dose = np.random.default_rng(0).choice([0, 10, 20, 88], 2000)
    column, y = one_column(dose)
    assert not gaps_of(column[:, 0], y, form).any()
    risk = clone(ONE).fit(form(column), y).predict_proba([[88]])[0, 1]
    assert risk == pytest.approx(y[dose == 88].mean(), abs=0.03)


@FORMS
@pytest.mark.parametrize(
    ("levels", "codes"),
    [(range(2), [-1]), (range(2), [9]), (range(1, 6), [7, 9]), (range(15), [-9, -8])],
)
def test_small_codes_in_a_scale_leave_its_slope(levels, codes, form):
    rng = np.random.default_rng(1)
    column, y = one_column(x := rng.choice(levels, 4000))
    column[:600, 0] = rng.choice(codes, 600)
    with pytest.warns(UserWarning, match=f"x0={codes[0]}"):
        model = clone(ONE).fit(form(column), y)
    assert model.coef_[0, 0] * x.std() == pytest.approx(1, rel=0.15)
    assert model.predict_proba(column[:600])[:, 1].mean() == pytest.approx(0.5, abs=0.05)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "levels", [[-1, 1], [-1, 0, 1], range(-1, 9), [0, 1, 3, 9], [*range(6), 7], [-8, 0, 4]]
)
def test_small_values_on_the_trend_are_left_alone(levels):
    column, y = one_column(np.random.default_rng(1).choice(levels, 20_000))
    assert_array_equal(check_training_data(BaseEstimator(), column, y).X, column)


@FORMS
@pytest.mark.filterwarnings("error")
def test_the_last_values_of_a_count_that_thins_out_are_no_codes(form):
    column, y = one_column(np.repeat([0, 1, 2, 3, 4, 5, 7], [900, 600, 300, 100, 30, 6, 4]))
    y[-4:] = False
    assert check_training_data(BaseEstimator(), form(column), y).X.shape[1] == 1
