"""What both networks promise as estimators."""

import gzip
import pickle
import pickletools
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
import torch
from joblib import Parallel, delayed
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.exceptions import NotFittedError
from sklearn.metrics import roc_auc_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.utils.estimator_checks import (
    check_dataframe_column_names_consistency,
    check_estimator,
)
from skorch.callbacks import EarlyStopping, EpochTimer

from sklearn_causal import CausalHypothesisNet, CausalLassoClassifier, NonlinearCausalNet

NETS = [
    pytest.param(NonlinearCausalNet, id="gated"),
    pytest.param(CausalHypothesisNet, id="rules"),
    pytest.param(NonlinearCausalNet.as_published, id="published-gated"),
    pytest.param(CausalHypothesisNet.as_published, id="published-rules"),
]
NAMES = list("abcde")


def undecided(X, y):
    return np.full(X.shape[1], 0.5)


def quick(net, **options):
    return net(**{"detector": undecided, "max_updates": 40, "random_state": 0} | options)


def table(n=1200, seed=0):
    """Whole numbers: a and b act together, c acts alone, and d and e do nothing."""
    rng = np.random.default_rng(seed)
    X = np.column_stack([rng.poisson(0.6, (n, 2)), rng.integers(20, 90, n), rng.poisson(1, (n, 2))])
    log_odds = 4 * (X[:, :2] > 0).all(axis=1) + (X[:, 2] - 55) / 25 - 1.5
    return X.astype(float), log_odds + rng.logistic(size=n) > 0


@pytest.fixture(scope="module", params=NETS)
def fitted(request):
    model = quick(request.param).fit(*table())
    assert model.n_updates_[0] > 0
    return model


@pytest.fixture(scope="module")
def cache(tmp_path_factory):
    """The checks fit the same few tables again and again, and the detector takes most of a fit."""
    return str(tmp_path_factory.mktemp("detector"))


@pytest.mark.filterwarnings("ignore:No hypothesis was found")
@pytest.mark.parametrize("net", NETS)
def test_scikit_learn_checks(net, cache):
    # Scoring every dense unit of so many fits would take half a minute.
    dense = getattr(net(), "init", None) == "dense"
    check_estimator(quick(net, max_updates=3) if dense else net(max_updates=3, memory=cache))
    check_dataframe_column_names_consistency(type(net()).__name__, quick(net, max_updates=3))


@pytest.mark.parametrize(
    "form",
    [
        sparse.csr_array,
        sparse.csc_matrix,
        np.float32,
        np.int64,
        lambda X: pd.DataFrame(X, columns=NAMES),
        lambda X: pl.DataFrame(X, schema=NAMES),
    ],
    ids=["csr", "csc", "float32", "integer", "pandas", "polars"],
)
def test_every_container_gives_the_same_model(fitted, form):
    X, y = table()
    model = clone(fitted).fit(form(X), np.where(y, "yes", "no"))
    assert_allclose(model.predict_proba(form(X)), fitted.predict_proba(X), atol=2e-3)
    assert_allclose(model.predict_uncertainty(form(X)), fitted.predict_uncertainty(X), atol=2e-3)
    assert set(model.predict(form(X))) == {"yes", "no"}


def test_units_change_no_answer(fitted):
    (X, y), units = table(), np.array([1e3, 1e-3, 365.25, 1, 7])
    model = clone(fitted).fit(X * units, y)
    assert_allclose(model.predict_proba(X * units), fitted.predict_proba(X), atol=2e-3)


def test_a_row_alone_equals_that_row_among_many(fitted):
    X, _ = table(9000, seed=1)
    for method in fitted.decision_function, fitted.predict_uncertainty:
        assert_allclose(method(X[-1:]), method(X)[-1:], rtol=1e-10)
        assert_allclose(method(sparse.csc_array(X)), method(X), rtol=1e-8)


def test_one_seed_gives_one_model_in_threads_and_after_saving(fitted):
    X, y = table()
    original, state = X.copy(), torch.get_rng_state()
    models = Parallel(2, prefer="threads")(
        delayed(clone(fitted).set_params(n_jobs=n).fit)(X, y) for n in (1, 2)
    )
    for model in *models, pickle.loads(pickle.dumps(fitted)), fitted:
        assert_array_equal(model.predict_proba(X), fitted.predict_proba(X))
        assert_array_equal(model.predict_uncertainty(X), fitted.predict_uncertainty(X))
    assert torch.equal(state, torch.get_rng_state())
    assert_array_equal(X, original)


def test_saved_model_holds_plain_arrays_and_no_rows(fitted):
    saved = pickle.dumps(fitted)
    words = {arg for _, arg, _ in pickletools.genops(saved) if isinstance(arg, str)}
    assert {w for w in words if w.startswith(("torch", "skorch", "sklearn"))} == {
        "sklearn_causal.neural_network"
    }
    larger = pickle.dumps(clone(fitted).fit(*table(24_000)))
    assert len(larger) < len(saved) + 10_000  # less than a byte for each added row


@pytest.mark.parametrize("net", NETS)
def test_clone_keeps_the_arguments_and_nothing_fitted(net):
    weights = {"a": 0.5, "d": np.inf}
    model = quick(net, penalty_weights=weights, feature_names=NAMES).fit(*table())
    copy = clone(model)
    assert model.penalty_weights is weights
    assert copy.penalty_weights == weights == {"a": 0.5, "d": np.inf}
    assert copy.detector is undecided
    with pytest.raises(NotFittedError):
        copy.predict(table()[0])


@pytest.mark.parametrize("net", NETS)
@pytest.mark.parametrize("rule", [{"penalty_weights": {0: np.inf}}, {"timing": {0: "after"}}])
def test_a_forbidden_column_has_no_influence(net, rule):
    X, y = table()
    model, changed = quick(net, **rule).fit(X, y), X + np.array([5, 0, 0, 0, 0])
    assert_array_equal(model.predict_proba(changed), model.predict_proba(X))
    assert_array_equal(model.predict_uncertainty(changed), model.predict_uncertainty(X))
    removed = quick(net).fit(X[:, 1:], y)
    assert_allclose(removed.predict_proba(X[:, 1:]), model.predict_proba(X), atol=2e-3)


def test_duplicate_and_constant_columns_do_no_harm(fitted):
    X, y = table()
    padded = np.column_stack([X, X[:, [0, 2]], np.ones(len(X)), np.zeros(len(X))])
    assert clone(fitted).fit(padded, y).score(padded, y) > fitted.score(X, y) - 0.02
    nothing = clone(fitted).fit(padded[:, -2:], y)
    assert_allclose(nothing.predict_proba(padded[:1, -2:])[0, 1], y.mean(), atol=1e-4)


@pytest.mark.parametrize("net", NETS)
def test_weights_by_name_after_encoding_and_one_row_with_an_unseen_code(net):
    X, y = table()
    frame = pd.DataFrame(X, columns=NAMES).assign(ward=np.where(y, "icu", "day"))
    encode = make_column_transformer(
        (OneHotEncoder(handle_unknown="ignore", sparse_output=False), ["ward"]),
        remainder="passthrough",
        verbose_feature_names_out=False,
    ).set_output(transform="pandas")
    forbidden = {"ward_icu": np.inf, "ward_day": np.inf}
    model = make_pipeline(encode, quick(net, penalty_weights=forbidden)).fit(frame, y)
    row = frame.iloc[:1]
    assert_array_equal(model.predict_proba(row.assign(ward="new")), model.predict_proba(row))


@pytest.mark.parametrize("net", NETS[:2])  # the paper's models read columns linearly
def test_a_few_wild_values_do_not_hide_a_column(net):
    X, y = table()
    fitted = quick(net).fit(X, y)
    wild = X.copy()
    wild[:5, :3] = 99_999
    assert clone(fitted).fit(wild, y).score(X[5:], y[5:]) > fitted.score(X[5:], y[5:]) - 0.02


def test_boolean_columns_are_numbers(fitted):
    X, y = table()
    assert clone(fitted).fit(X > 0, y).score(X > 0, y) > 0.72


def test_class_weights_move_the_risks(fitted):
    X, y = table()
    risk = clone(fitted).set_params(class_weight={True: 4}).fit(X, y).predict_proba(X)[:, 1]
    weight = np.where(y, 4, 1)
    assert np.average(risk, weights=weight) == pytest.approx(
        np.average(y, weights=weight), abs=0.03
    )


@pytest.mark.parametrize("net", NETS)
def test_three_classes_that_no_line_separates(net):
    rng = np.random.default_rng(0)
    X = rng.integers(2, size=(900, 3))
    y = np.where(X[:, 2], "third", np.where(X[:, 0] == X[:, 1], "same", "different"))
    model = quick(net, max_updates=300).fit(X, y)
    assert model.score(X, y) > 0.99
    assert model.predict_uncertainty(X).shape == y.shape


def test_uncertainty_is_near_the_spread_between_samples(fitted):
    new = table(300, seed=99)[0]
    models = [clone(fitted).set_params(max_updates=120).fit(*table(seed=seed)) for seed in range(6)]
    spread = np.std([model.predict_proba(new)[:, 1] for model in models], axis=0, ddof=1)
    claimed = np.mean([model.predict_uncertainty(new) for model in models], axis=0)
    assert 0.8 < claimed.mean() / spread.mean() < 1.6


@pytest.mark.parametrize(
    ("net", "options", "message"),
    [
        (NonlinearCausalNet, {"max_columns": 257}, "max_columns"),
        (NonlinearCausalNet, {"max_updates": 0}, "max_updates"),
        (NonlinearCausalNet, {"embedding": np.ones((4, 2))}, "row for each of the 5"),
        (NonlinearCausalNet, {"embedding": np.ones((5, 2000))}, "at most 1,024"),
        (CausalHypothesisNet, {"max_conditions": 5}, "max_conditions"),
        (NonlinearCausalNet, {"penalty": "l1"}, "'influence' or 'local'"),
        (NonlinearCausalNet, {"squash": "no"}, "squash"),
        (NonlinearCausalNet, {"dropout": 1}, "dropout"),
        (NonlinearCausalNet, {"callbacks": [print]}, "skorch callbacks"),
        (CausalHypothesisNet, {"init": "random"}, "'search' or 'dense'"),
        (CausalHypothesisNet, {"screen": None}, "screen"),
        (CausalHypothesisNet, {"rescore_pairs": "yes"}, "rescore_pairs"),
        (CausalHypothesisNet, {"alpha": -1}, "alpha"),
        (CausalHypothesisNet, {"device": "abacus"}, "device"),
        (CausalHypothesisNet, {"penalty_weights": {"z": 0}}, "'z'"),
    ],
)
def test_bad_options_are_refused_before_the_detector_runs(net, options, message):
    with pytest.raises(ValueError, match=message):
        net(detector=lambda X, y: pytest.fail("the detector ran"), **options).fit(*table())


def test_the_history_is_plain_and_callbacks_can_write_to_it_and_stop_training(fitted):
    assert fitted.history_[-1]["updates"] == fitted.n_updates_[0] == 40
    assert all(type(epoch["train_loss"]) is float for epoch in fitted.history_)
    X, y = table()
    callbacks = [EpochTimer(), EarlyStopping(patience=1, threshold=0.99)]
    model = clone(fitted).set_params(callbacks=callbacks).fit(X, np.where(X[:, 2] > 80, 2, y))
    assert set(model.n_updates_) == {20}
    assert [epoch["class"] for epoch in model.history_] == [0, 0, 1, 1, 2, 2]
    assert "dur" in model.history_[0]


@pytest.mark.parametrize("net", NETS)
def test_the_history_is_empty_if_too_few_rows_allow_no_training(net):
    model = quick(net).fit(*table(8))
    assert (model.history_, model.n_updates_.tolist()) == ([], [0])


@pytest.mark.parametrize("name", ["NonlinearCausalNet", "CausalHypothesisNet"])
def test_a_model_of_the_first_format_has_an_empty_history(name):
    path = Path(__file__).parents[1] / "saved_models" / "format1" / f"{name}.pickle.gz"
    assert pickle.loads(gzip.decompress(path.read_bytes())).history_ == []


def test_an_interrupted_fit_keeps_the_old_model(fitted, monkeypatch):
    def interrupt(self, closure):
        raise KeyboardInterrupt

    (X, y), model = table(), pickle.loads(pickle.dumps(fitted))
    monkeypatch.setattr("sklearn_causal._training._soap.Soap.step", interrupt)
    with pytest.raises(KeyboardInterrupt):
        model.fit(X, ~y)
    assert_array_equal(model.predict_proba(X), fitted.predict_proba(X))


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_a_gpu_gives_the_same_model(fitted):
    X, y = table()
    model = pickle.loads(pickle.dumps(clone(fitted).set_params(device="cuda").fit(X, y)))
    assert_allclose(model.predict_proba(X), fitted.predict_proba(X), atol=0.05)


@pytest.mark.parametrize("net", NETS[:2])
@pytest.mark.parametrize("seed", [1, 4])  # samples in which a bend or a step fits well by chance
def test_a_small_linear_sample_is_fitted_as_well_as_by_the_lasso(net, seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(20_100, 10))
    log_odds = X @ rng.normal(0, 0.7, 10)
    y, ones = log_odds - log_odds.mean() + rng.logistic(size=len(X)) > 0, np.ones(10)
    ours, lasso = (
        roc_auc_score(y[100:], model.fit(X[:100], y[:100]).decision_function(X[100:]))
        for model in (
            net(penalty_weights=ones, random_state=seed),
            CausalLassoClassifier(penalty_weights=ones),
        )
    )
    assert ours > lasso - 0.01
