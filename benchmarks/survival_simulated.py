"""Errors of individual effects on events, against the best prediction that X allows.

Run ``python benchmarks/survival_simulated.py [n [seed ...]]``. It needs scikit-survival.
"""

import sys
import warnings

import numpy as np
from survival_diseases import DISEASES, HORIZON, TIMES, effects, knowable, simulate
from survival_peers import Peer, show

from sklearn_causal import CFODESurvival
from sklearn_causal.exceptions import OverlapWarning

MODELS = {
    "CFODESurvival": lambda: CFODESurvival(horizon=HORIZON, random_state=0),
    "Cox": lambda: Peer("Cox"),
    "Cox by arm": lambda: Peer("Cox", by_arm=True),
}


def measure(model, X, truth):
    curves = [model.predict_cumulative_incidence(X, times=TIMES, treatment=k) for k in (0, 1)]
    errors = effects(curves) - effects(truth)
    row = dict(zip(("risk", "rmst"), np.sqrt(np.mean(errors**2, axis=1)), strict=True))
    if isinstance(model, CFODESurvival):
        for kind, error in zip(("risk", "rmst"), errors, strict=True):
            std = model.predict_effect(X, kind=kind, return_std=True)[1]
            row[f"{kind} covered"] = np.mean(np.abs(error) < 1.645 * std)
        miss = np.abs(curves[1] - truth[1])[:, 1, -1]
        row["own risk covered"] = np.mean(miss < 1.645 * model.predict_uncertainty(X, treatment=1))
    return row


if __name__ == "__main__":
    warnings.simplefilter("ignore", OverlapWarning)
    n, *seeds = map(int, sys.argv[1:] or [1000])
    rows = []
    for disease in DISEASES:
        X = simulate(disease, 300, 999).X
        truth = knowable(disease, X)
        for data in (simulate(disease, n, seed) for seed in seeds or (30, 31, 32)):
            for name, make in MODELS.items():
                row = measure(make().fit(data.X, data.y), X, truth)
                rows.append({"disease": disease, "model": name} | row)
    show(rows, ["disease", "model"])
