"""The settings of torch, joblib, scikit-learn, NumPy and numba change no result, and are kept."""

import contextlib
import os
import pickle
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial

import numpy as np
import pandas as pd
import pytest
import torch
from joblib import parallel_config
from numpy.testing import assert_allclose, assert_equal
from sklearn import config_context
from sklearn.base import clone
from torch.overrides import TorchFunctionMode
from tqdm import TMonitor

from sklearn_causal import (
    CausalHypothesisNet,
    CausalityDetector,
    CausalLassoClassifier,
    CFODERegressor,
    CFODESurvival,
    NonlinearCausalNet,
    ScheduleRegressor,
)
from sklearn_causal._training import prediction_mode, training_mode
from sklearn_causal.datasets import make_anaemia, make_heart_failure

pytestmark = pytest.mark.filterwarnings("ignore::sklearn_causal.exceptions.OverlapWarning")

NET = {"penalty_weights": [1, 1, 1], "max_updates": 20, "random_state": 0}
ON_TORCH = {
    "trajectories": CFODERegressor(max_iter=5, latent_size=4, hidden_size=8, random_state=0),
    "nonlinear": NonlinearCausalNet(**NET),
    "hypotheses": CausalHypothesisNet(**NET),
}
CLASSIFIERS = {"lasso": CausalLassoClassifier(n_jobs=2), "detector": CausalityDetector()}
MODELS = ON_TORCH | CLASSIFIERS
METHODS = [
    "decision_function",
    "local_coefficients",
    "predict",
    "predict_effect",
    "predict_interval",
    "predict_proba",
    "predict_propensity",
    "predict_uncertainty",
    "sample_y",
    "transform",
]


def data(name):
    rng = np.random.default_rng(0)
    a, b, c = rng.normal(size=(3, 600))
    log_odds = 6 * (a > 0) * (b > 0) + c - 2
    if name == "trajectories":
        X = pd.DataFrame({"treatment": a + b > 0, "bp@-1": np.where(c > 0, a, np.nan), "bp@0": b})
        return X[:80], log_odds[:80]
    return np.column_stack([a, b, c]), log_odds + rng.logistic(size=600) > 0


def answers(name):
    """Fit, save, load, and call every method that predicts."""
    X, y = data(name)
    model = pickle.loads(pickle.dumps(clone(MODELS[name]).fit(X, y)))
    # A network that did not help is dropped, and would go untested.
    assert name != "nonlinear" or model.gated_.any()
    assert name != "hypotheses" or model.n_updates_.all()
    # Rows far from the data have probabilities that underflow.
    rows = X[:5] if name == "trajectories" else X * np.geomspace(1, 1000, len(X))[:, None]
    return {m: np.asarray(getattr(model, m)(rows)) for m in METHODS if hasattr(model, m)}


@pytest.fixture(scope="module")
def usual():
    return cache(answers)


@contextlib.contextmanager
def switched(setter, value, default):
    setter(value)
    try:
        yield
    finally:
        setter(default)


TORCH_SETTINGS = {
    "float64": partial(switched, torch.set_default_dtype, torch.float64, torch.float32),
    "bfloat16": partial(switched, torch.set_default_dtype, torch.bfloat16, torch.float32),
    "default device": partial(switched, torch.set_default_device, "meta", None),
    "device context": partial(torch.device, "meta"),
    "no_grad": torch.no_grad,
    "inference_mode": torch.inference_mode,
    "autocast": partial(torch.autocast, "cpu"),
    "rounded products": partial(switched, torch.set_float32_matmul_precision, "medium", "highest"),
    "deterministic": partial(switched, torch.use_deterministic_algorithms, True, False),
    "swapped parameters": partial(
        switched, torch.__future__.set_swap_module_params_on_conversion, True, False
    ),
}


def torch_state():
    return (
        torch.empty(1).dtype,
        torch.empty(1).device,
        torch.is_grad_enabled(),
        torch.is_inference_mode_enabled(),
        torch.is_autocast_enabled("cpu"),
        torch.are_deterministic_algorithms_enabled(),
        torch.get_float32_matmul_precision(),
    )


@pytest.mark.parametrize("setting", TORCH_SETTINGS)
@pytest.mark.parametrize("name", ON_TORCH)
def test_torchs_settings_change_nothing_and_are_kept(usual, name, setting):
    expected = usual(name)
    with TORCH_SETTINGS[setting]():
        before = torch_state()
        found = answers(name)
        assert torch_state() == before
    assert_equal(found, expected)


def test_fits_in_threads_leave_the_default_dtype_alone_while_they_run(usual):
    expected, seen = [usual(name) for name in ON_TORCH], set()
    with (
        TORCH_SETTINGS["float64"](),
        TORCH_SETTINGS["rounded products"](),
        torch.nn.modules.module.register_module_forward_pre_hook(
            lambda *call: seen.add(torch.get_default_dtype())
        ),
        ThreadPoolExecutor(3) as pool,
    ):
        found = list(pool.map(torch.inference_mode()(answers), ON_TORCH))
        assert torch.get_float32_matmul_precision() == "medium"
    assert seen == {torch.float64}
    assert_equal(found, expected)


class Products(TorchFunctionMode):
    """Notes what rounding each float32 product was allowed, which few CPUs would show."""

    def __init__(self):
        super().__init__()
        self.seen = set()

    def __torch_function__(self, function, types, args=(), kwargs=None):
        result = function(*args, **kwargs or {})
        is_product = function.__name__.strip("_").endswith(("mm", "matmul", "linear", "einsum"))
        if is_product and result.dtype == torch.float32:
            self.seen.add(
                (torch.get_float32_matmul_precision(), torch.backends.cuda.matmul.allow_tf32)
            )
        return result


@pytest.mark.parametrize("name", [*ON_TORCH, "survival", "schedule"])
def test_no_product_may_be_rounded_on_any_device(name):
    with TORCH_SETTINGS["rounded products"](), Products() as products:
        if name in ON_TORCH:
            answers(name)
        else:
            kind, cohort = {
                "survival": (CFODESurvival, make_heart_failure(100, random_state=0)),
                "schedule": (ScheduleRegressor, make_anaemia(60, n_visits=2, random_state=0)),
            }[name]
            model = kind(max_iter=3, random_state=0).fit(cohort.X, cohort.y)
            model.predict_uncertainty(cohort.X[:3])
    assert products.seen == {("highest", False)}


@pytest.mark.skipif(torch.__version__ < "2.9", reason="backends have no precision of their own")
@pytest.mark.parametrize("mode", [training_mode, prediction_mode])
def test_a_backends_own_precision_is_pinned_and_kept(mode):
    backends = torch.backends
    matmuls = backends.cuda.matmul, backends.mkldnn.matmul
    matmuls[0].fp32_precision, matmuls[1].fp32_precision = "none", "bf16"
    with switched(partial(setattr, backends, "fp32_precision"), "tf32", "none"):
        with mode():
            inside = [matmul.fp32_precision for matmul in matmuls]
        after = [matmul.fp32_precision for matmul in matmuls]
    inherited, matmuls[1].fp32_precision = matmuls[0].fp32_precision, "none"
    assert (inside, after, inherited) == (["ieee", "ieee"], ["tf32", "bf16"], "none")


OTHER_SETTINGS = {
    "prefer processes": partial(parallel_config, prefer="processes"),
    "require shared memory": partial(parallel_config, require="sharedmem"),
    "verbose processes": partial(parallel_config, "loky", n_jobs=2, verbose=100),
    "scikit-learn": partial(
        config_context, transform_output="pandas", enable_metadata_routing=True, assume_finite=True
    ),
}


@pytest.mark.parametrize("setting", OTHER_SETTINGS)
@pytest.mark.parametrize("name", MODELS)
def test_joblibs_and_scikit_learns_settings_change_nothing(usual, name, setting, capsys):
    expected = usual(name)
    with OTHER_SETTINGS[setting]():
        assert_equal(answers(name), expected)
    assert capsys.readouterr() == ("", "")


@pytest.mark.parametrize("name", [*CLASSIFIERS, "nonlinear", "hypotheses"])
def test_an_underflow_is_no_error(usual, name):
    expected = usual(name)
    with np.errstate(all="raise"):
        assert_equal(answers(name), expected)


@pytest.mark.parametrize("verbose", [False, True])
def test_a_fit_leaves_no_thread(verbose):
    before = threading.enumerate()
    clone(MODELS["trajectories"]).set_params(verbose=verbose).fit(*data("trajectories"))
    # tqdm starts one monitor for the whole process, so an earlier test may have done it.
    assert not [t for t in threading.enumerate() if t not in before or isinstance(t, TMonitor)]


def test_the_kernels_give_the_same_model_uncompiled():
    X, y = (part[:80] for part in data("lasso"))
    compiled = CausalLassoClassifier(0.01).fit(X, y)
    script = (
        "import pickle, sys\n"
        "model, X, y = pickle.load(sys.stdin.buffer)\n"
        "pickle.dump(model.fit(X, y), sys.stdout.buffer)\n"
    )
    output = subprocess.check_output(
        [sys.executable, "-c", script],
        input=pickle.dumps((clone(compiled), X, y)),
        env=os.environ | {"NUMBA_DISABLE_JIT": "1"},
    )
    plain = pickle.loads(output)
    assert compiled.coef_.any()
    assert_allclose(plain.causal_scores_, compiled.causal_scores_)
    assert_allclose(plain.coef_, compiled.coef_, rtol=1e-6)
