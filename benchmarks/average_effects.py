"""Measure average_treatment_effect: on four trials, under confounding, and without overlap.

Run ``python benchmarks/average_effects.py [DATA_FOLDER] [--networks]``. Without the folder, only
the simulations run. ``--networks`` repeats the trials with CFODERegressor, which takes minutes.
"""

import argparse
import warnings

import numpy as np
import pandas as pd
import real_data
from scipy.special import expit
from sklearn.dummy import DummyRegressor
from sklearn.linear_model import RidgeCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import sklearn_causal
from sklearn_causal import inspection
from sklearn_causal.exceptions import OverlapWarning

RIDGE = make_pipeline(StandardScaler(), RidgeCV(np.logspace(-2, 4, 13)))

# The references are least squares on the measured rows, adjusted for the baseline value, with
# robust standard errors.
TRIALS = [
    (real_data.opt, {"baseline": "C"}, {"depth@5": (-0.386, 0.026)}),
    (real_data.actg175, {}, {"cd4@20": (49.4, 5.3), "cd4@96": (64.5, 9.1)}),
    (real_data.antidepressant, {"baseline": "PLACEBO"}, {"HAMDTL17@7": (-2.66, 1.17)}),
    (real_data.liver, {"windows": [(0, 1.1)]}, {"prothrombin@(0, 1.1]": (11.6, 1.7)}),
]


def trials(folder, estimator, name):
    print(f"\n{name}: estimate (SE), reference (SE), their gap in reference SEs")
    for load, options, references in TRIALS:
        table = inspection.average_treatment_effect(estimator, *load(folder), **options)
        for row, (value, error) in references.items():
            effect, std_error = table.loc[row, ["effect", "std_error"]]
            print(
                f"  {load.__name__:15}{row:22}{effect:8.3f} ({std_error:.3f})"
                f"{value:8.3f} ({error:.3f}){(effect - value) / error:+6.2f}"
            )


def clinic(seed, n=500, curved=False, dropout=False, idle=0):
    """The sick get treated, and gain more by it. The average effect at visit 2 is -2."""
    rng = np.random.default_rng(seed)
    severity, age, frailty = rng.normal(size=(3, n))
    bend = curved * (severity**2 - 1)
    treated = rng.random(n) < expit(0.8 * severity - 0.4 * age + 0.4 * bend)
    level = 2 * severity + age + bend + 1.5 * frailty
    first = level + treated * (-1 - severity / 2) + rng.normal(size=n)
    second = level + treated * (-2 - severity) + rng.normal(size=n)
    if dropout:  # the untreated who fare badly leave
        second[rng.random(n) < expit(-1 + 0.5 * first * ~treated)] = np.nan
    X = pd.DataFrame({"treatment": treated, "severity": severity, "age": age})
    X = X.join(pd.DataFrame(rng.normal(size=(n, idle))).add_prefix("idle"))
    return X, pd.DataFrame({"score@1": first, "score@2": second})


def coverage(n_runs=100, truth=-2):
    print(f"\n95% intervals in {n_runs} runs: covered, bias, spread, mean SE, unadjusted bias")
    for name, draw, estimator in [
        ("confounded", clinic, RIDGE),
        ("confounded, 100 subjects", lambda s: clinic(s, 100), RIDGE),
        ("no outcome model", clinic, DummyRegressor()),
        ("curved confounding", lambda s: clinic(s, curved=True), RIDGE),
        ("dropout after a bad visit", lambda s: clinic(s, dropout=True), RIDGE),
        ("20 idle columns", lambda s: clinic(s, idle=20), RIDGE),
    ]:
        runs = []
        for seed in range(n_runs):
            X, y = draw(seed)
            row = inspection.average_treatment_effect(estimator, X, y).iloc[1]
            crude = y.iloc[:, 1].groupby(X["treatment"]).mean().diff().iloc[1]
            runs.append([row["lower"] <= truth <= row["upper"], *row.iloc[:2], crude])
        covered, effect, std_error, crude = np.array(runs, dtype=float).T
        print(
            f"  {name:27}{covered.sum():4.0f}{effect.mean() - truth:+8.3f}{effect.std():7.3f}"
            f"{std_error.mean():7.3f}{crude.mean() - truth:+8.3f}"
        )


def warfarin(folder):
    X, y = real_data.warfarin(folder)
    halves = X.assign(treatment=X["treatment"] > X["treatment"].median())
    print("\nWarfarin, where weight sets the dose")
    for name, table, options in [
        ("120 mg against 100 mg", X, {"treatment": 120, "baseline": 100}),
        ("above the median dose against the rest", halves, {}),
    ]:
        try:
            with warnings.catch_warnings(action="error", category=OverlapWarning):
                result = inspection.average_treatment_effect(RIDGE, table, y.iloc[:, :3], **options)
        except (ValueError, OverlapWarning) as objection:
            result = repr(objection)
        print(f"  {name}: {result}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", nargs="?", help="the folder with the real data")
    parser.add_argument("--networks", action="store_true", help="also use CFODERegressor")
    arguments = parser.parse_args()
    coverage()
    if arguments.folder:
        trials(arguments.folder, RIDGE, "Ridge")
        warfarin(arguments.folder)
        if arguments.networks:
            trials(arguments.folder, sklearn_causal.CFODERegressor(), "CFODERegressor")
