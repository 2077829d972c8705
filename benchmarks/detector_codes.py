"""The experiments of Bahadori et al. (2017) on simulated codes, and the detector's cost.

    python benchmarks/detector_codes.py [tables] [models] [cost]

The records come from ``make_health_records``, which is not among the detector's priors.
"""

import sys
import tracemalloc

import numpy as np
import pandas as pd
from lasso_timing import seconds
from scipy.stats import spearmanr
from sklearn.metrics import mutual_info_score, roc_auc_score
from threadpoolctl import threadpool_limits

from sklearn_causal import CausalityDetector, CausalLassoClassifier, causal_scores
from sklearn_causal.datasets import make_health_records
from sklearn_causal.detection._pairwise import EXACT, cause_probability
from sklearn_causal.detection.pretraining._tables import simulate_tables
from sklearn_causal.metrics import causality_score

ROLES = {"n_causes": 50, "n_effects": 50, "n_confounded": 50}


def tables():
    """The paper's Table 6: the pairwise network on new tables from its prior."""
    rng = np.random.default_rng(2017)
    joint, causal = simulate_tables(rng, 10_000)
    for n in (EXACT, 30_000, 1000):
        seen = rng.multinomial(int(n), joint.reshape(len(joint), -1)).reshape(joint.shape) / n
        called = cause_probability(seen, np.full(len(joint), n)) > 0.5
        print(f"tables of {n:,.0f} rows: error {np.mean(called != causal):.4f}")
    records = make_health_records(30_000, 500, **ROLES, random_state=0)
    information = [mutual_info_score(x, records.y) for x in records.X.T.toarray().astype(int)]
    scores = causal_scores(records.X, records.y, method="pairwise")
    print(f"Spearman with mutual information: {spearmanr(scores, information).statistic:.2f}")


def models():
    """The paper's Tables 2 and 3, as means over three populations."""
    n, rows = 30_000, []
    for seed in range(3):
        data, moved = (
            make_health_records(2 * n, 500, **ROLES, shift=shift, random_state=seed)
            for shift in (0, 1)
        )
        X, y, matters = data.X[:n], data.y[:n], data.role != "background"
        spread = np.sqrt(X.power(2).mean(axis=0) - X.mean(axis=0) ** 2)
        candidates = {
            "causal lasso": CausalLassoClassifier(),
            "the paper's": CausalLassoClassifier(detector="pairwise", causal_strength="paper"),
            "plain L1": CausalLassoClassifier(penalty_weights=np.ones(500)),
            "two-step": CausalityDetector(),
        }
        for name, model in candidates.items():
            model.fit(X, y)
            row = {"model": name}
            for where, test in {"AUC": data, "shifted AUC": moved}.items():
                row[where] = roc_auc_score(test.y[n:], model.decision_function(test.X[n:]))
            for k in (20, 50):
                row[f"top {k}"] = causality_score(data.is_cause, model.coef_[0] * spread, k=k)
            if name in ("causal lasso", "the paper's"):
                scores = model.causal_scores_[0, matters]
                row["detector AUC"] = roc_auc_score(data.is_cause[matters], scores)
            rows.append(row)
    print(pd.DataFrame(rows).groupby("model", sort=False).mean().round(3).to_string())
    shuffled = causal_scores(X, np.random.default_rng(0).permutation(y))
    print(f"largest score for a shuffled label: {shuffled.max():.3f}")


def cost():
    """CPU seconds and peak memory of ``causal_scores``, once compiled."""
    causal_scores(np.arange(40)[:, None], np.arange(40) > 9)
    for n, p in ((46_500, 1459), (46_500, 14_587), (465_000, 14_587)):
        records = make_health_records(n, p, **ROLES, random_state=0)
        time = seconds(causal_scores, records.X, records.y, repeats=1)
        tracemalloc.start()
        causal_scores(records.X, records.y)
        print(f"{n:,} x {p:,}: {time:.1f} s, {tracemalloc.get_traced_memory()[1] / 1e6:.0f} MB")
        tracemalloc.stop()


if __name__ == "__main__":
    parts = {"tables": tables, "models": models, "cost": cost}
    with threadpool_limits(1):
        for part in sys.argv[1:] or parts:
            parts[part]()
