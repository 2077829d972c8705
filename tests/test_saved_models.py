"""A model saved by any release opens in this one, and predicts as it did.

``python tests/test_saved_models.py`` adds the models of a new format. It never replaces a file.
"""

import gzip
import io
import json
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.exceptions import NotFittedError

import sklearn_causal
from sklearn_causal._base import FORMAT_VERSION

FOLDER = Path(__file__).with_name("saved_models")
SETTINGS = {
    "CFODERegressor": {"n_estimators": 2, "latent_size": 4, "hidden_size": 8, "max_iter": 120},
    "CausalHypothesisNet": {"timing": "before"},
    "CausalLassoClassifier": {},
    "CausalityDetector": {"timing": "before"},
    "NonlinearCausalNet": {"timing": "before"},
}


def example(name):
    rng = np.random.default_rng(0)
    if name != "CFODERegressor":
        X = pd.DataFrame(1.0 * (rng.random((1500, 5)) < 0.4), columns=list("abcde"))
        return X, np.where(rng.random(1500) < 0.1 + 0.6 * X.a * X.b + 0.2 * X.c, "ill", "well")
    X = pd.DataFrame(rng.normal(size=(40, 4)), columns=["age", "bp@-2", "bp@-1", "bp@0"])
    y = X[["bp@0"]].to_numpy() + X[["age"]].to_numpy() ** 2 * [1, 2]
    X = X.mask(rng.random(X.shape) < 0.3).assign(sex=rng.choice(["f", "m"], 40))
    X["treatment"] = np.where(X["age"] > rng.normal(size=40), "drug", "none")
    return X, pd.DataFrame(y - (X[["treatment"]] == "drug").to_numpy(), columns=["bp@1", "bp@2"])


def fitted(name):
    model = getattr(sklearn_causal, name)(**SETTINGS[name])
    model.set_params(**{"random_state": 0} if "random_state" in model.get_params() else {})
    return model.fit(*example(name))


def answers(model, X):
    methods = ["predict_uncertainty", "predict_proba", "predict_interval", "local_coefficients"]
    found = {name: getattr(model, name)(X) for name in methods if hasattr(model, name)}
    if hasattr(model, "predict_effect"):
        found["predict"] = model.predict(X)
        found["predict_effect"] = model.predict_effect(X, baseline="none", return_std=True)
    if hasattr(model, "transform"):
        found["transform"] = model.transform(X)
    return {name: np.asarray(value).tolist() for name, value in found.items()}


@pytest.mark.filterwarnings("ignore::sklearn_causal.exceptions.OverlapWarning")
@pytest.mark.parametrize("version", range(1, FORMAT_VERSION + 1))
@pytest.mark.parametrize("name", SETTINGS)
def test_a_released_model_predicts_as_it_did(name, version):
    stem = FOLDER / f"format{version}" / name
    model = pickle.loads(gzip.decompress(stem.with_suffix(".pickle.gz").read_bytes()))
    expected = json.loads(stem.with_suffix(".json").read_text())
    found = answers(model, pd.DataFrame(expected["X"]))
    for method, values in expected["answers"].items():
        assert_allclose(found[method], values, rtol=1e-6, atol=1e-8, err_msg=method)


@pytest.fixture(scope="module", params=SETTINGS)
def model(request):
    return fitted(request.param)


def test_a_pickle_names_only_numpy_and_the_public_class(model):
    named = set()

    class Listing(pickle.Unpickler):
        def find_class(self, module, name):
            named.add(module)
            return super().find_class(module, name)

    Listing(io.BytesIO(pickle.dumps(model))).load()
    (home,) = (module for module in named if not module.startswith("numpy"))
    assert home.startswith("sklearn_causal.") and "._" not in home


def test_a_newer_format_is_refused(model):
    state = model.__getstate__() | {"format_version": FORMAT_VERSION + 1}
    with pytest.raises(ValueError, match="Upgrade sklearn_causal"):
        clone(model).__setstate__(state)


def test_a_damaged_file_is_refused(model):
    with pytest.raises(ValueError, match="damaged"):
        pickle.loads(pickle.dumps(model).replace(b"n_features_in_", b"n_features_im_"))


def test_one_changed_bit_of_a_coefficient_is_noticed():
    model = fitted("CausalLassoClassifier")
    saved = bytearray(pickle.dumps(model))
    saved[saved.index(model.coef_.tobytes())] ^= 1
    with pytest.raises(ValueError, match="damaged"):
        pickle.loads(saved)


def test_a_failed_fit_leaves_the_model_as_it_was(model):
    X, y = example(type(model).__name__)
    before, blank = model.predict_uncertainty(X), clone(model)
    for estimator in (model, blank):
        with pytest.raises(ValueError):
            estimator.fit(X.add_prefix("other_"), np.full(len(y), np.nan))
    assert_array_equal(model.predict_uncertainty(X), before)
    with pytest.raises(NotFittedError):
        blank.predict(X)


if __name__ == "__main__":
    (folder := FOLDER / f"format{FORMAT_VERSION}").mkdir(parents=True)
    for name in SETTINGS:
        saved, rows = fitted(name), example(name)[0][:8]
        (folder / f"{name}.pickle.gz").write_bytes(gzip.compress(pickle.dumps(saved, protocol=5)))
        record = {"X": rows.to_dict("list"), "answers": answers(saved, rows)}
        (folder / f"{name}.json").write_text(json.dumps(record) + "\n")
