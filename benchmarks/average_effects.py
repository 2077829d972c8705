"""Measure average_treatment_effect: on four trials, under confounding, and without overlap.

Run ``python benchmarks/average_effects.py [DATA_FOLDER] [--networks]``. Without the folder, only
the simulations run. ``--networks`` repeats the trials with CFODERegressor, which takes minutes.
"""

import argparse
import warnings

import joint_confounders
import numpy as np
import pandas as pd
import real_data
from hard_cohorts import COHORTS
from scipy.special import expit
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


def clinic(rng, n=500, curved=False):
    """The sick get treated, and gain more by it. The average effect at visit 2 is -2."""
    severity, age, frailty = rng.normal(size=(3, n))
    bend = curved * (severity**2 - 1)
    treated = rng.random(n) < expit(0.8 * severity - 0.4 * age + 0.4 * bend)
    level = 2 * severity + age + bend + 1.5 * frailty
    first = level + treated * (-1 - severity / 2) + rng.normal(size=n)
    second = level + treated * (-2 - severity) + rng.normal(size=n)
    X = pd.DataFrame({"treatment": treated, "severity": severity, "age": age})
    return X, pd.DataFrame({"score@1": first, "score@2": second})


def coverage(estimator, n_runs):
    print(f"\n95% intervals in {n_runs} runs: share covered, bias, spread, mean SE, crude bias")
    cohorts = [
        ("confounded", lambda rng: (*clinic(rng), {}), -2),
        ("confounded, 100 subjects", lambda rng: (*clinic(rng, 100), {}), -2),
        ("curved confounding", lambda rng: (*clinic(rng, curved=True), {}), -2),
        *((cohort.__name__.replace("_", " "), cohort, 0) for cohort in COHORTS),
    ]
    for name, draw, truth in cohorts:
        runs = []
        for seed in range(n_runs):
            X, y, options = draw(np.random.default_rng(seed))
            try:
                with warnings.catch_warnings(action="ignore", category=OverlapWarning):
                    row = inspection.average_treatment_effect(estimator, X, y, **options).iloc[-1]
            except ValueError as refusal:
                print(f"  {name}, run {seed}, is refused: {refusal}")
                continue
            last, treated = pd.DataFrame(y).iloc[:, -1], X["treatment"].to_numpy(bool)
            crude = last[treated].mean() - last[~treated].mean()
            runs.append([row["lower"] <= truth <= row["upper"], *row.iloc[:2], crude])
        covered, effect, std_error, crude = np.array(runs, dtype=float).T
        print(
            f"  {name:27}{covered.mean():5.0%}{effect.mean() - truth:+8.3f}{effect.std():7.3f}"
            f"{std_error.mean():7.3f}{crude.mean() - truth:+7.2f}",
            flush=True,
        )


def joint_confounding(estimator, kinds, runs):
    """The bias is taken against least squares that is told the confounder, which cancels noise."""
    print(f"\nBias in standard errors, and intervals that cover, at {list(runs)} rows")
    for kind in kinds:
        line = f"  {kind.__name__.replace('_', ' '):29}"
        for n, n_runs in runs.items():
            errors, covered = [], 0
            for seed in range(n_runs):
                rng = np.random.default_rng([seed, n, *kind.__name__.encode()])
                X, y, told = joint_confounders.cohort(kind, n, rng)
                row = inspection.average_treatment_effect(estimator, X, y).iloc[0]
                errors.append((row["effect"] - told) / row["std_error"])
                covered += row["lower"] <= 0 <= row["upper"]
            line += f"{np.mean(errors):+7.2f}{covered:3}/{n_runs}"
        print(line, flush=True)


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
                result = inspection.average_treatment_effect(
                    "auto", table, y.iloc[:, :3], **options
                )
        except (ValueError, OverlapWarning) as objection:
            result = repr(objection)
        print(f"  {name}: {result}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", nargs="?", help="the folder with the real data")
    parser.add_argument("--networks", action="store_true", help="also use CFODERegressor")
    parser.add_argument("--runs", type=int, default=100, help="simulated cohorts of each kind")
    arguments = parser.parse_args()
    coverage("auto", arguments.runs)
    few = max(arguments.runs // 4, 1)
    joint_confounding("auto", joint_confounders.DESIGNED_ON, {500: few // 2 + 1})
    joint_confounding("auto", joint_confounders.SET_ASIDE, {500: few, 4000: few // 5 + 1})
    joint_confounding(RIDGE, joint_confounders.SET_ASIDE, {1000: few // 2 + 1})
    if arguments.folder:
        trials(arguments.folder, "auto", "auto")
        trials(arguments.folder, RIDGE, "Ridge")
        warfarin(arguments.folder)
        if arguments.networks:
            trials(arguments.folder, sklearn_causal.CFODERegressor(), "CFODERegressor")
