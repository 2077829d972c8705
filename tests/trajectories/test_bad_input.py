import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_array_equal
from sklearn.preprocessing import StandardScaler
from skorch.callbacks import Callback

from sklearn_causal import inspection


def with_cell(table, column, value):
    return table.assign(**{column: table[column].astype(object).mask(table.index == 3, value)})


BAD_TABLES = {
    "'age' has an infinite": lambda X, y: (with_cell(X, "age", np.inf), y),
    "'bp@2' has an infinite": lambda X, y: (X, with_cell(y, "bp@2", -np.inf)),
    "'bp@2' of y has 9999 in row 3": lambda X, y: (X, with_cell(y, "bp@2", 9999)),
    "'bp@0' should hold numbers.*'<5'": lambda X, y: (with_cell(X, "bp@0", "<5"), y),
    "'age' should hold numbers.*'old'": lambda X, y: (with_cell(X, "age", "old"), y),
    "'hr@1'.*no measured outcome": lambda X, y: (X, y.assign(**{"hr@1": np.nan})),
    "'bp@2' of X was measured after time zero": lambda X, y: (X.assign(**{"bp@2": 1.0}), y),
    "'bp@last' is malformed": lambda X, y: (X.assign(**{"bp@last": 1.0}), y),
    "'bp@0.0' twice": lambda X, y: (X.assign(**{"bp@0.0": 1.0}), y),
    "'bp@0' of y is not after": lambda X, y: (X, y.assign(**{"bp@0": 1.0})),
    "'time@-1' puts history after": lambda X, y: (X.assign(**{"time@-1": 0.5}), y),
    "'time@1' puts an outcome at or before": lambda X, y: (X.assign(**{"time@1": -1.0}), y),
    "'bp@0' has the dtype datetime": lambda X, y: (X.assign(**{"bp@0": pd.Timestamp(0)}), y),
    "'treatment' is missing for 1 of": lambda X, y: (with_cell(X, "treatment", " "), y),
    "never measured under the arm 'drug'": lambda X, y: (X, y.where(X["treatment"] != "drug")),
    "same index in different orders": lambda X, y: (X, y[::-1]),
    "250 rows, but y has 249": lambda X, y: (X, y[1:]),
    "'id' has 250 different labels": lambda X, y: (X.assign(id=[f"p{i}" for i in X.index]), y),
    "41,006 pairs of a visit and a variable in X": lambda X, y: (
        X.join(pd.DataFrame(1.0, X.index, [f"lab{k}@-{k}" for k in range(2, 202)])).assign(
            **{"a@0": 1.0, "bp@-300": 1.0}
        ),
        y,
    ),
    "2,002 visits in X": lambda X, y: (
        X.join(pd.DataFrame(1.0, X.index, [f"bp@-{k}" for k in range(2, 2002)])),
        y,
    ),
}


@pytest.mark.parametrize("message", BAD_TABLES)
def test_bad_tables_are_refused_by_name(make_trial, quick, message):
    with pytest.raises(ValueError, match=message):
        quick.fit(*BAD_TABLES[message](*make_trial(250)[:2]))


@pytest.mark.parametrize(
    "parameter",
    [
        {"n_steps": 10**6},
        {"n_estimators": 0},
        {"diffusion": -1},
        {"output_scale": "fixed"},
        {"max_iter": 0},
        {"treatment_column": "arm"},
        {"treatment_column": True},
        {"device": "abacus"},
    ],
    ids=str,
)
def test_bad_parameters_are_refused_by_name(make_trial, quick, parameter):
    with pytest.raises(ValueError, match=next(iter(parameter))):
        quick.set_params(**parameter).fit(*make_trial(30)[:2])


@pytest.mark.parametrize(
    ("method", "arguments", "message"),
    [
        ("predict", {"treatment": "surgery"}, "'surgery' was not in 'treatment'"),
        ("predict", {"treatment": ["drug"] * 2}, "one for each of the 5 rows"),
        ("predict", {"times": [-1]}, "count from the treatment decision"),
        ("predict", {"times": [np.nan]}, "finite"),
        ("predict_effect", {}, r"baseline=.*\['drug', 'placebo'\]"),
        ("predict_uncertainty", {"kind": "all"}, "kind"),
        ("predict_interval", {"confidence_level": 90}, "confidence_level"),
        ("sample_y", {"n_samples": 10**9}, "limit"),
    ],
)
def test_bad_questions_are_refused(make_trial, model, method, arguments, message):
    with pytest.raises(ValueError, match=message):
        getattr(model, method)(make_trial(5)[0], **arguments)


def test_values_for_each_row_in_another_order_are_refused(make_trial, model):
    X, y, _ = make_trial(20)
    arms, times = X["treatment"][::-1], pd.Series(np.linspace(1, 3, 20))[::-1]
    contrast = {"treatment": "drug", "baseline": "placebo"}
    for ask in (
        lambda: model.predict(X, treatment=arms),
        lambda: model.predict_effect(X, treatment="drug", baseline=arms),
        lambda: model.predict(X, times=times.to_frame()),
        lambda: model.score(X, y, sample_weight=times),
        lambda: inspection.predict_uncertainty(model, X, treatment=arms),
        lambda: inspection.treatment_effects(model, X, times=times.to_frame(), **contrast),
        lambda: inspection.recommend_treatment(
            model, X, time=times, greater_is_better=False, **contrast
        ),
    ):
        with pytest.raises(ValueError, match="same index in different orders"):
            ask()
    assert_array_equal(model.predict(X[::-1], treatment=arms), model.predict(X[::-1]))


def test_the_default_baseline_is_not_compared_with_itself(make_trial, quick):
    X, y, _ = make_trial(40)
    X["treatment"] = X["treatment"] == "drug"
    with pytest.raises(ValueError, match="both False"):
        quick.fit(X, y).predict_effect(X, treatment=False)


@pytest.mark.parametrize("third", [{}, {"time@3": np.nan}])
def test_a_visit_without_a_time_that_falls_out_of_order_is_refused(make_trial, quick, third):
    X, y, _ = make_trial(40)
    with pytest.raises(ValueError, match="no time in 'time@3'"):
        quick.fit(X.assign(**{"time@1": 30, "time@2": 60}, **third), y)


def test_extrapolation_warns(make_trial, model, quick):
    X, y, _ = make_trial(40)
    with pytest.warns(UserWarning, match="time 9 is outside the range seen in fit, 1 to 3"):
        late = model.predict_uncertainty(X, times=[3, 9])
    assert np.all(late[:, 1] > 2 * late[:, 0])
    with pytest.warns(UserWarning, match="'smoker' has labels that fit did not see"):
        model.predict(X.assign(smoker="once"))
    quick.fit(X.assign(treatment=np.linspace(1, 2, 40)), y)
    with pytest.warns(UserWarning, match="dose 3 is outside"):
        quick.predict(X, treatment=3)


def test_a_model_without_a_treatment_or_a_second_arm_has_no_effects(make_trial, quick):
    X, y, _ = make_trial(40)
    with pytest.raises(ValueError, match="only the arm 'drug'"):
        quick.fit(X.assign(treatment="drug"), y).predict_effect(X)
    X = X.drop(columns="treatment")
    with pytest.raises(ValueError, match="fitted without"):
        quick.fit(X, y).predict(X, treatment=1)
    with pytest.raises(ValueError, match="fitted without"):
        quick.predict_effect(X)


def test_a_polars_enum_does_not_choose_the_baseline(make_trial, quick):
    X, y, _ = make_trial(40)
    X = pl.from_pandas(X).cast({"treatment": pl.Enum(["drug", "placebo"])})
    with pytest.raises(ValueError, match="baseline="):
        quick.fit(X, y).predict_effect(X)


def test_a_heavy_tailed_outcome_is_not_taken_for_a_code(quick):
    X = np.random.default_rng(0).normal(size=(300, 1))
    assert quick.fit(X, np.exp(3 * X[:, 0])).n_iter_ == 3


def test_scaled_time_columns_are_refused(make_trial, quick):
    X, y, _ = make_trial(40)
    X = X[["age", "bp@0"]].assign(**{"time@1": np.linspace(0.5, 1.5, 40)})
    with pytest.raises(ValueError, match="keep scalers away"):
        quick.fit(StandardScaler().set_output(transform="pandas").fit_transform(X), y)


def test_divergence_raises(make_trial, quick):
    with pytest.raises(FloatingPointError, match="diverged"):
        quick.set_params(learning_rate=1e12, max_iter=30).fit(*make_trial(40)[:2])


def test_ctrl_c_interrupts_and_keeps_the_earlier_model(make_trial, quick):
    X, y, _ = make_trial(40)
    before = quick.fit(X, y).predict(X)

    class Interrupt(Callback):
        def on_batch_end(self, net, **kwargs):
            raise KeyboardInterrupt

    quick.set_params(callbacks=[Interrupt()])
    with pytest.raises(KeyboardInterrupt):
        quick.fit(X.drop(columns="age"), y + 100)
    assert_array_equal(quick.predict(X), before)
