"""Add the present format's models to this folder, each with its answers. No file is replaced.

Run it as ``python tests/saved_models/freeze.py``. Between them the cases use every part of the
saved format, and the assertions check that the part which a case stands for is active in it.
"""

import gzip
import json
import pickle
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import expit

import sklearn_causal
from sklearn_causal._base import FORMAT_VERSION
from sklearn_causal.datasets import make_heart_failure
from sklearn_causal.preprocessing import LogBinner

SMALL = {"n_estimators": 2, "latent_size": 4, "hidden_size": 8, "max_iter": 120, "random_state": 0}
TIMES = [0, 0.4, 1, 1.5, 2.7, 4, 11]  # before, among and after the visits at 1, 2 and 4


def cohort(n=60, gaps=0.25):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(n, 4)), columns=["age", "bp@-2", "bp@-1", "bp@0"])
    course = X[["bp@0"]].to_numpy() + X[["age"]].to_numpy() ** 2 * [0.2, 0.4, 0.8]
    y = pd.DataFrame(course + 0.2 * rng.normal(size=(n, 3)), columns=["bp@1", "bp@2", "bp@4"])
    X = X.mask(rng.random(X.shape) < gaps).assign(sex=rng.choice(["f", "m"], n))
    return rng, X, y


def trajectories(X, y, treatment=None, baseline=None, **settings):
    model = sklearn_causal.CFODERegressor(**SMALL | settings).fit(X, y)
    calls = []
    for when in ({}, {"times": TIMES}):
        for given in [{}] if treatment is None else [{}, {"treatment": treatment}]:
            calls += [(name, when | given) for name in ("predict", "predict_uncertainty")]
        calls += [("predict_uncertainty", when | {"kind": "epistemic"})]
        calls += [("predict_interval", when | {"confidence_level": 0.8})]
        calls += [("sample_y", when | {"n_samples": 2, "random_state": 3})]
        if treatment is not None:
            contrast = {"treatment": treatment, "baseline": baseline, "return_std": True}
            calls += [("predict_effect", when | contrast)]
    if treatment is not None:
        calls += [("predict_propensity", {"treatment": one}) for one in (None, treatment, baseline)]
    return model, X, calls


def dose():
    rng, X, y = cohort(120, gaps=0.1)
    X["treatment"] = np.clip(5 + 2 * X["age"].fillna(0) + rng.normal(size=120), 0, 10)
    model, X, calls = trajectories(X, y.sub(np.sqrt(X["treatment"]), axis=0), 6.5, 2)
    return model, X, [*calls, ("predict_uncertainty", {"treatment": 14})]


def skewed_doses():
    rng, X, y = cohort()
    X["treatment"] = rng.choice([0, 1, 2, 3, 5, 200], 60)
    model, X, calls = trajectories(X, y.sub(np.log1p(X["treatment"]), axis=0), 40, 0)
    assert model._model_.latent.treatment.warp.size
    return model, X, calls


def three_arms():
    rng, X, y = cohort(150, gaps=0)
    arm = np.digitize(X["age"] + rng.normal(size=150), [-0.5, 0.5])
    X["treatment"] = np.array(["none", "low", "high"])[arm]
    model, X, calls = trajectories(X, y.sub(arm, axis=0), "high", "none")
    assert model._model_.latent.architecture.n_controls == 2
    return model, X, calls


def no_treatment():
    _, X, y = cohort()
    return trajectories(X, y, diffusion=0.05)


def several_outcomes():
    rng, X, y = cohort()
    X["treatment"] = rng.random(60) < 0.5
    y = y.assign(**{"albumin@2": X["treatment"] - y["bp@1"], "albumin@4": y["bp@4"] ** 2})
    return trajectories(X, y.mask(rng.random(y.shape) < 0.2), True, False, output_scale=0.5)


def exact_times():
    rng, X, y = cohort()
    for visit in (-2, -1, 1, 2, 4):
        X[f"time@{visit}"] = visit + rng.uniform(-0.4, 0.4, 60)
    X["treatment"] = rng.integers(2, size=60)
    return trajectories(X, y.sub(X["treatment"], axis=0), 1, 0)


def active_kernel():
    rng, X, _ = cohort(160, gaps=0)
    X = X[["age", "bp@0"]].assign(treatment=rng.integers(2, size=160))
    y = pd.DataFrame({f"bp@{t}": np.sin(t * X["age"] / 2) + X["treatment"] for t in (1, 2, 4)})
    model, X, calls = trajectories(X, y, 1, 0, max_iter=40)
    assert np.abs(model._model_.outcomes.residuals[0].coef[2:]).max() > 0.01
    return model, X, calls


def active_balancing_score():
    rng, X, y = cohort(150, gaps=0)
    treated = (rng.random(150) < expit(2 * X["age"] + 1)) & (X["sex"] == "f")
    X["treatment"] = np.where(treated, "drug", "none")
    model, X, calls = trajectories(X, y.sub(1.0 * treated, axis=0), "drug", "none")
    assert np.ptp(model.predict_propensity(X, treatment="drug")[0]) > 0.5
    return model, X, calls


def dropout_codes_and_sites():
    rng, X, y = cohort(300, gaps=0)
    site, own = rng.integers(12, size=300), rng.normal(size=300)
    X = X.assign(site=site, age=X["age"].mask(X.index % 50 == 1, 999))
    X["treatment"] = rng.random(300) < expit(2 * (site % 2) - 1)
    y = y.add(own, axis=0)
    y.loc[rng.random(300) < expit(-2 * own - 1), ["bp@2", "bp@4"]] = np.nan
    y[-30:] = np.nan
    model, X, calls = trajectories(X, y, True, False, max_iter=40)
    latent, (outcome,) = model._model_.latent, model._model_.outcomes.outcomes
    assert outcome.inputs.kernel and outcome.dropout and outcome.inputs.terms
    assert latent.propensity.follow_up
    assert all(any(map(len, codes)) for codes in (latent.codes.far, latent.codes.sites))
    return model, X, calls


def families():
    rng, X, y = cohort()
    X["treatment"] = rng.integers(2, size=60)
    rate, kinds = np.exp(y.sub(X["treatment"], axis=0).clip(-2, 2)), {}
    kinds["sick"], kinds["score"] = rate > 1, rng.binomial(10, rate / (1 + rate))
    kinds["fits"], kinds["cost"] = (
        rng.poisson(rate),
        rng.gamma(1, rate) * (rng.random(y.shape) < 0.5),
    )
    columns = [f"{name}@{visit}" for name in kinds for visit in (1, 2, 4)]
    y = pd.DataFrame(np.hstack(list(kinds.values())), columns=columns)
    return trajectories(X, y, 1, 0, family={"score": "beta_binomial"})


def one_visit():
    rng, X, y = cohort(200)
    X["treatment"] = rng.integers(2, size=200)
    y = y["bp@4"] + 3 * X["treatment"] * (X["age"] > 0.5)
    model, X, calls = trajectories(X, y, 1, 0, max_iter=40)
    assert model._model_.outcomes.outcomes[0].stacked
    return model, X, [*calls, ("predict_effect", {"return_std": True, "std_of": "subject"})]


def published():
    rng, X, y = cohort()
    X["treatment"] = rng.integers(2, size=60)
    settings = sklearn_causal.CFODERegressor.as_published(**SMALL | {"n_estimators": 1})
    return trajectories(X, y.sub(X["treatment"], axis=0), 1, 0, **settings.get_params())


def survival():
    data = make_heart_failure(200, random_state=0)
    X, y = data.X, data.y.assign(duration=np.ceil(2 * data.y["duration"]) / 2)
    model = sklearn_causal.CFODESurvival(horizon=3, **SMALL | {"max_iter": 40}).fit(X, y)
    calls = [("predict_cumulative_incidence", {"times": [0, 0.5, 1.2, 3.5], "treatment": 1})]
    calls += [("predict_propensity", {}), ("predict_uncertainty", {"cause": 2})]
    calls += [("predict_effect", {"kind": kind, "return_std": True}) for kind in ("risk", "rmst")]
    return model, X, calls


def classifier(name, n_classes, published=False, **settings):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(1500, 4)), columns=list("abcd"))
    both = (X["a"] > 0.33) & (X["b"] < 0.41)
    y = np.where(rng.random(1500) < 0.1 + 0.8 * both, "ill", "well")
    if n_classes == 3:
        y = np.where(rng.random(1500) < expit(2 * X["c"] - 2), "dead", y)
    kind = getattr(sklearn_causal, name)
    model = (kind.as_published if published else kind)(timing="before", **settings).fit(X, y)
    assert np.any(getattr(model, "n_updates_", 1))
    methods = "predict predict_proba decision_function predict_uncertainty local_coefficients"
    methods += " transform"
    return model, X, [(method, {}) for method in methods.split() if hasattr(model, method)]


def regressor():
    rng, X, y = cohort(300, gaps=0.1)
    model = sklearn_causal.CausalLassoRegressor(timing="before")
    model.fit(X, y["bp@1"], groups=rng.integers(100, size=300))
    assert model.coef_.any() and "meat" in model._curvature_[0]
    return model, X, [("predict", {}), ("predict_uncertainty", {})]


def raw_table():
    rng, X, y = cohort(400, gaps=0.1)
    ill = (y["bp@1"] > y["bp@1"].median()).to_numpy()
    X["site"] = rng.choice(["a", "b", "c"], 400).astype(object)
    X.loc[:3, "site"], X.loc[4, "age"] = list("wxyz"), 999
    X.loc[ill & (rng.random(400) < 0.3), "age"] = np.nan
    model = sklearn_causal.CausalLassoClassifier().fit(X, ill)
    assert {"site=(other)", "age=(missing)"} <= set(model.summary().index)
    return model, X, [("predict_proba", {}), ("predict_uncertainty", {})]


def schedule(make, treatment, baseline):
    data = make(120, n_visits=3, random_state=0)
    model = sklearn_causal.ScheduleRegressor(**SMALL | {"n_paths": 8}).fit(data.X, data.y)
    assert model._model_.units.relative.any() and model._model_.habits[0].model
    calls = [("predict_effect", {"treatment": treatment, "baseline": baseline, "return_std": True})]
    for asked in ({}, {"treatment": treatment, "observed": data.y[:6].to_numpy().tolist()}):
        names = "predict predict_uncertainty predict_interval predict_propensity sample_y"
        calls += [(name, asked) for name in names.split()]
    return model, data.X, calls


def curve_and_gaps():
    rng = np.random.default_rng(0)
    sodium, frailty, noise = rng.normal(size=(3, 400))
    risk = np.abs(sodium) + frailty
    X = pd.DataFrame({"sodium": sodium, "frailty": np.where(np.arange(400) % 3, frailty, np.nan)})
    X["treatment@0"], X["treatment@1"] = 1 * (rng.random((2, 400)) < expit(2 * risk - 1.6))
    y = pd.DataFrame({"bp@1": risk + noise / 2, "bp@2": 1.5 * risk + noise[::-1] / 2})
    model = sklearn_causal.ScheduleRegressor(**SMALL | {"n_paths": 8}).fit(X, y)
    assert model._model_.units.scores and model._model_.sampling_error.gaps
    return model, X, [("predict_effect", {"treatment": 1, "baseline": 0, "return_std": True})]


def early_harm():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"age": rng.normal(size=400), "treatment": np.arange(400) % 2})
    dies = (rng.random(400) < 0.4) & (X["age"] > 0) & (X["treatment"] == 1)
    death = np.where(dies, rng.integers(5, size=400), rng.exponential(2000, 400))
    y = pd.DataFrame({"event": death < 1000, "duration": np.minimum(death, 1000)})
    model = sklearn_causal.CFODESurvival(**SMALL).fit(X, y)
    assert model._model_.inputs.episodes.any()
    return model, X, [("predict_effect", {"times": [0, 10, 500], "return_std": True})]


def binner():
    X = pd.DataFrame(np.random.default_rng(0).poisson([1, 30], size=(20, 2)), columns=["a", "b"])
    return LogBinner(4).fit(X), X, [("transform", {})]


CASES = {
    **{
        f"CFODERegressor-{case.__name__}": case
        for case in (
            dose,
            skewed_doses,
            three_arms,
            no_treatment,
            several_outcomes,
            exact_times,
            active_kernel,
            active_balancing_score,
            dropout_codes_and_sites,
            families,
            one_visit,
            published,
        )
    },
    "CFODESurvival-competing_risks": survival,
    "CFODESurvival-early_harm": early_harm,
    "CausalHypothesisNet-tuned_thresholds": lambda: classifier(
        "CausalHypothesisNet", 2, random_state=0
    ),
    "CausalHypothesisNet-three_classes": lambda: classifier(
        "CausalHypothesisNet", 3, random_state=0
    ),
    "NonlinearCausalNet-three_classes": lambda: classifier("NonlinearCausalNet", 3, random_state=0),
    "NonlinearCausalNet-published": lambda: classifier(
        "NonlinearCausalNet", 2, True, random_state=0
    ),
    "CausalHypothesisNet-published": lambda: classifier(
        "CausalHypothesisNet", 2, True, random_state=0
    ),
    "CausalLassoClassifier-three_classes": lambda: classifier("CausalLassoClassifier", 3),
    "CausalLassoClassifier-raw_table": raw_table,
    "CausalLassoRegressor-patients": regressor,
    "CausalityDetector-three_classes": lambda: classifier("CausalityDetector", 3),
    "LogBinner-counts": binner,
    "ScheduleRegressor-curve_and_gaps": curve_and_gaps,
    "ScheduleRegressor-doses": lambda: schedule(sklearn_causal.datasets.make_anaemia, 60, 0),
    "ScheduleRegressor-arms": lambda: schedule(
        sklearn_causal.datasets.make_arthritis, "biologic", "none"
    ),
}

if __name__ == "__main__":
    warnings.simplefilter("ignore")  # the calls extrapolate on purpose
    folder = Path(__file__).with_name(f"format{FORMAT_VERSION}")
    folder.mkdir(exist_ok=True)
    for name, case in CASES.items():
        if (folder / f"{name}.json").exists():
            continue
        model, X, calls = case()
        rows = X[:6]
        answers = [np.asarray(getattr(model, method)(rows, **asked)) for method, asked in calls]
        record = {
            "X": rows.to_dict("list"),
            "calls": [[*call, found.tolist()] for call, found in zip(calls, answers, strict=True)],
        }
        (folder / f"{name}.pickle.gz").write_bytes(gzip.compress(pickle.dumps(model, protocol=5)))
        (folder / f"{name}.json").write_text(json.dumps(record) + "\n")
