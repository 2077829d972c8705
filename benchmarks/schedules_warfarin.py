"""Warfarin titration: two drugs that interact, an effect that comes late, and a yes/no outcome.

The equations are made up, not clinical.

Usage: python benchmarks/schedules_warfarin.py [seed ...]
"""

import sys
import warnings

import numpy as np
import pandas as pd
from scipy.special import expit

from sklearn_causal import ScheduleRegressor

VISITS = range(-2, 9)


def titrate(now):
    return np.clip(now["warfarin"] + 1.0 * (now["inr"] < 2) - 1.0 * (now["inr"] > 3), 0, 12)


PLANS = {
    "5 mg": {"warfarin": 5, "antibiotic": "no"},
    "3 mg": {"warfarin": 3, "antibiotic": "no"},
    "5 mg, antibiotic": {"warfarin": 5, "antibiotic": lambda now: course(now["visit"])},
    "titrate": {"warfarin": titrate, "antibiotic": "no"},
    "stop": {"warfarin": lambda now: 5.0 * (now["visit"] < 3), "antibiotic": "no"},
}


def course(visit):
    return np.where((visit >= 2) & (visit < 5), "yes", "no")


def cohort(n, seed, plan=None):
    """Follow patients under usual care, or from time zero under a plan, when y holds the means.

    A dose reaches the INR mostly a visit late. Sensitivity is hidden, and the sensitive get the
    lowest doses and bleed most. An antibiotic, given more often after a bleed, slows the clearance.
    """
    rng = np.random.default_rng(seed)
    age = rng.normal(70, 9, n)
    sensitivity = rng.lognormal(0.015 * (age - 70), 0.35)
    drug, waiting, action, diet = np.zeros((4, n))
    now, X, y = {"warfarin": np.full(n, 5.0), "antibiotic": np.full(n, "no")}, {"age": age}, {}
    for visit in VISITS:
        inr = (1 + 0.3 * sensitivity * action) * np.exp(diet)
        risk = expit(-3.6 + 0.55 * np.minimum(inr, 8) + 0.02 * (age - 70))
        seen, bleed = inr * rng.lognormal(-0.005, 0.1, n), 1.0 * (rng.random(n) < risk)
        seen[(rng.random(n) < 0.1) & (visit > VISITS[0])] = np.nan
        now |= {
            "inr": np.where(np.isnan(seen), now.get("inr", 0), seen),
            "visit": np.full(n, visit),
        }
        shown = (inr, risk) if plan and visit > 0 else (seen, bleed)
        (y if visit > 0 else X).update({f"inr@{visit}": shown[0], f"bleed@{visit}": shown[1]})
        if visit == VISITS[-1]:
            return pd.DataFrame(X), pd.DataFrame(y)
        change = np.clip(2.5 - now["inr"], -3, 1) * 0.8 - 1.5 * bleed + rng.normal(0, 0.9, n)
        dose = np.clip(np.round(2 * (now["warfarin"] + change)) / 2, 0, 12)
        chance = 0.08 + 0.1 * bleed + 0.5 * (now["antibiotic"] == "yes")
        given = {"warfarin": dose, "antibiotic": np.where(rng.random(n) < chance, "yes", "no")}
        if plan and visit >= 0:
            given = {k: one(now) if callable(one) else np.full(n, one) for k, one in plan.items()}
        now |= given
        X |= {f"{name}@{visit}": one for name, one in given.items()}
        drug = 0.2 * drug + 0.8 * now["warfarin"] * np.where(now["antibiotic"] == "yes", 1.5, 1)
        action, waiting = 0.3 * action + 0.15 * drug + 0.55 * waiting, drug
        diet = 0.6 * diet + rng.normal(0, 0.1, n)


def errors(model, n=600):
    """Return, for each plan, new patients' mean outcomes at the last visit, true and forecast."""
    X, rows = cohort(n, 999)[0], {}
    for name, plan in PLANS.items():
        truth = cohort(n, 999, plan)[1]
        found = {
            "truth": truth.to_numpy(),
            "error": model.predict(X, treatment=plan) - truth.to_numpy(),
            "std": model.predict_uncertainty(X[:100], treatment=plan, kind="epistemic"),
            "supported": model.predict_propensity(X[:100], treatment=plan)[1],
        }
        for column in ("inr@8", "bleed@8"):
            j = truth.columns.get_loc(column)
            rows[column, name] = {key: values[:, j].mean() for key, values in found.items()}
    return pd.DataFrame(rows).T.sort_index()


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    for seed in map(int, sys.argv[1:] or [1]):
        model = ScheduleRegressor(treatment_column=["warfarin", "antibiotic"], random_state=0)
        print(errors(model.fit(*cohort(1000, seed))).round(3))
