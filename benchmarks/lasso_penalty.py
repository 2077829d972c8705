"""What the rule from causal scores to penalty weights gains and costs, on simulated studies.

    python benchmarks/lasso_penalty.py

The shift shuffles the label's descendants across the test rows, so that they predict nothing.
"""

import numpy as np
import pandas as pd
from sklearn.metrics import roc_auc_score

from sklearn_causal import CausalLassoClassifier
from sklearn_causal.detection.pretraining._examples import PRIORS

N_STUDIES = {"graphs": 120, "cohorts": 60, "codes": 40, "panels": 30, "large": 30}
N_TEST = 3000


def studies(kind):
    """Yield X, y, the number of training rows, and which columns are ancestors and descendants."""
    rng, found = np.random.default_rng([14, list(N_STUDIES).index(kind)]), 0
    while found < N_STUDIES[kind]:
        n_train, prior = rng.choice([300, 1000, 5000, 15_000], p=[0.15, 0.25, 0.5, 0.1]), kind
        if kind == "large":
            n_train, prior = 80_000, ["cohorts", "codes"][found % 2]
        study = PRIORS[prior][0](rng, n_train + N_TEST, int(rng.integers(10, 45)))
        table, ancestry = np.array(study.columns, dtype=float).T, study.relations()[0]
        odds = study.label_odds * ancestry.any(axis=0) + 1e-9
        label = rng.choice(len(odds), p=odds / odds.sum())
        y = table[:, label] > np.median(table[:, label])
        others = np.arange(len(odds)) != label
        if ancestry[:, label].any() and 0.03 < y.mean() < 0.97:
            found += 1
            yield table[:, others], y, n_train, ancestry[others, label], ancestry[label, others]


def figures(model, X, y, n_train, is_cause, is_effect):
    model.fit(X[:n_train], y[:n_train])
    size = abs(model.coef_[0]) * X[:n_train].std(axis=0)
    leading = np.argsort(-size)[: min(5, is_cause.sum())]
    test, shifted = X[n_train:], X[n_train:].copy()
    shifted[:, is_effect] = np.random.default_rng(0).permutation(test[:, is_effect])
    return {
        "causality score": np.mean(is_cause[leading] & (size[leading] > 0)),
        "AUC": roc_auc_score(y[n_train:], model.decision_function(test)),
        "AUC under shift": roc_auc_score(y[n_train:], model.decision_function(shifted)),
    }


def compare(study):
    """Fit the default model, and then the other rules on the scores that it found."""
    default = CausalLassoClassifier()
    found = {"default": figures(default, *study)}
    scores = default.causal_scores_[0]
    for name, weights in {"1 - score": 1 - scores, "equal": np.ones(len(scores))}.items():
        found[name] = figures(CausalLassoClassifier(penalty_weights=weights), *study)
    return pd.DataFrame(found).T


if __name__ == "__main__":
    table = pd.concat(compare(study) for kind in N_STUDIES for study in studies(kind))
    print(table.groupby(level=0, sort=False).agg(["mean", "sem"]).round(3))
