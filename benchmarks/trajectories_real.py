"""CFODERegressor with default settings on real data, beside ridge and boosted trees.

Run ``python benchmarks/trajectories_real.py DATA_FOLDER [--only trials small shuffled icu]``.
"""

import argparse
import time
import warnings
from dataclasses import replace

import numpy as np
import pandas as pd
import real_data
from outcome_peers import Peer
from sklearn.base import clone
from sklearn.model_selection import KFold, ShuffleSplit

from sklearn_causal import CFODERegressor

TRIALS = [real_data.opt, real_data.actg175, real_data.antidepressant, real_data.liver]
FOLDS = KFold(5, shuffle=True, random_state=0)
SIXTY = ShuffleSplit(10, train_size=60, random_state=1)


def compare(X, y, splits, peers=("ridge",)):
    """Return each model's RMSE over the measured cells; a peer is the better of its two forms."""
    splits = list(splits.split(X))
    truth = np.concatenate([y.to_numpy(float)[test] for _, test in splits])

    def fits(model):
        return [
            (clone(model).fit(X.iloc[train], y.iloc[train]), X.iloc[test]) for train, test in splits
        ]

    def rmse(models):
        predicted = np.concatenate([model.predict(rows) for model, rows in models])
        return np.sqrt(np.nanmean((predicted - truth) ** 2))

    start = time.process_time()
    ours = fits(CFODERegressor(random_state=0))
    row = {"fit seconds": (time.process_time() - start) / len(splits), "CFODE": rmse(ours)}
    lower, upper = np.concatenate([model.predict_interval(rows) for model, rows in ours], axis=1)
    row["cover"] = np.mean(((lower <= truth) & (truth <= upper))[~np.isnan(truth)])
    for name, weight in [("linear part", 0.0), ("networks", 1.0)]:
        for model, _ in ours:
            (outcome,) = outcomes = model._model_.outcomes.outcomes
            outcomes[0] = replace(outcome, calibration=replace(outcome.calibration, weight=weight))
        row[name] = rmse(ours)
    return row | {
        name: min(rmse(fits(Peer(name, arms))) for arms in (False, True)) for name in peers
    }


def false_effects(X, y):
    """Return the share of subjects with an effect beyond two standard deviations at any visit."""
    shares = []
    for seed in range(20):
        null = X.assign(
            treatment=np.random.default_rng(seed).permutation(X["treatment"].factorize()[0])
        )
        model = CFODERegressor(random_state=seed).fit(null, y)
        effect, std = model.predict_effect(null, return_std=True)
        shares.append(np.mean(np.any(np.abs(effect) > 2 * std, axis=1)))
    return {"mean": np.mean(shares), "worst": np.max(shares)}


PARTS = {
    "trials": (TRIALS, lambda X, y: compare(X, y, FOLDS)),
    "small": (TRIALS, lambda X, y: compare(X, y, SIXTY)),
    "shuffled": ([real_data.opt, real_data.antidepressant], false_effects),
    "icu": ([real_data.physionet], lambda X, y: compare(X, y, FOLDS, ("ridge", "boosted trees"))),
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder")
    parser.add_argument("--only", nargs="+", choices=PARTS, default=PARTS)
    arguments = parser.parse_args()
    warnings.simplefilter(
        "ignore", UserWarning
    )  # subjects left out, and times past a small sample's
    for part in arguments.only:
        loaders, measure = PARTS[part]
        rows = {load.__name__: measure(*load(arguments.folder)) for load in loaders}
        print(part, pd.DataFrame(rows).T.round(4).to_string(), sep="\n", flush=True)
