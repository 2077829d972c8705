"""A model saved by any release opens in this one, and predicts as it did."""

import copy
import gzip
import inspect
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
FROZEN = sorted(FOLDER.glob("format*/*.json"))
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


def frozen_calls(record):
    """List each method with its arguments and answer. The first records name methods alone."""
    asked = {"predict_effect": {"baseline": "none", "return_std": True}}
    by_name = [
        (name, asked.get(name, {}), found) for name, found in record.get("answers", {}).items()
    ]
    return record.get("calls", by_name)


def load(path):
    try:
        return pickle.loads(gzip.decompress(path.with_suffix(".pickle.gz").read_bytes()))
    except TypeError as error:
        if "_frombuffer" in str(error):
            pytest.skip("This NumPy cannot read a transposed array that a later one pickled.")
        raise


@pytest.mark.filterwarnings("ignore::UserWarning")  # the frozen calls extrapolate on purpose
@pytest.mark.parametrize("resaved", [False, True])
@pytest.mark.parametrize("path", FROZEN, ids=lambda path: f"{path.parent.name}-{path.stem}")
def test_a_released_model_predicts_as_it_did(path, resaved):
    model, record = load(path), json.loads(path.read_text())
    if resaved:
        model = pickle.loads(pickle.dumps(model))
    # Processors differ in how they round float32, in which networks may forecast since format 2.
    latent = getattr(getattr(model, "_model_", None), "latent", None)
    rtol, atol = (1e-4, 1e-5) if getattr(latent, "precision", "") == "float32" else (1e-6, 1e-8)
    for method, asked, expected in frozen_calls(record):
        found = np.asarray(getattr(model, method)(pd.DataFrame(record["X"]), **asked))
        if found.dtype.kind in "OU":
            assert_array_equal(found, expected)
        else:
            assert_allclose(found, expected, rtol=rtol, atol=atol, err_msg=f"{method} {asked}")
    assert clone(model).get_params() == model.get_params()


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


def test_a_parameter_newer_than_the_file_takes_its_default():
    class Later(sklearn_causal.CausalLassoClassifier):
        def __init__(self, alpha="auto", *, novelty=3):
            self.alpha, self.novelty = alpha, novelty

    later = object.__new__(Later)
    later.__setstate__(sklearn_causal.CausalLassoClassifier(alpha=0.5).__getstate__())
    assert later.get_params() == {"alpha": 0.5, "novelty": 3}


class Subclass(sklearn_causal.CausalLassoClassifier):
    pass


def test_a_subclass_is_saved_as_itself():
    assert type(copy.deepcopy(Subclass())) is Subclass


def test_an_estimators_source_can_be_found(model):
    assert f"class {type(model).__name__}(" in inspect.getsource(type(model))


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
