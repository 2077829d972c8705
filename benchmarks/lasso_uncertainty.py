"""Compare predict_uncertainty with the spread of 200 bootstrap refits, over held-out rows.

    python benchmarks/lasso_uncertainty.py

The penalty weights stay fixed across refits, as they do in predict_uncertainty.
"""

import numpy as np
from scipy.special import expit
from scipy.stats import spearmanr
from sklearn.base import clone
from sklearn.datasets import load_breast_cancer, load_digits
from sklearn.model_selection import train_test_split

from sklearn_causal import CausalLassoClassifier
from sklearn_causal.datasets import make_health_records

N_REFITS = 200


def measurements(n, p, n_causes):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n, p)) + 0.6 * rng.normal(size=(n, 1))
    risk = expit(X[:, :n_causes] @ rng.normal(0, 0.7, n_causes) - 1)
    return X, rng.random(n) < risk


def codes(n, p, **options):
    records = make_health_records(n, p, random_state=0, **options)
    return records.X, records.y


def cases():
    yield "measurements, 2,000 x 30", measurements(4000, 30, 8), {}
    yield "measurements, 100 x 10", measurements(200, 10, 3), {}
    yield "measurements, 300 x 1,000", measurements(600, 1000, 8), {}
    yield "codes, 10,000 x 200", codes(20_000, 200), {}
    yield "codes, 10,000 x 2,000", codes(20_000, 2000), {}
    yield "codes, 2% outcome", codes(20_000, 200, prevalence=0.02), {}
    yield "the same, balanced", codes(20_000, 200, prevalence=0.02), {"class_weight": "balanced"}
    yield "breast cancer, 284 x 30", load_breast_cancer(return_X_y=True), {}
    yield "three digits, 268 x 64", load_digits(n_class=3, return_X_y=True), {}


def compare(X, y, options):
    X, X_test, y, _ = train_test_split(X, y, test_size=0.5, stratify=y, random_state=0)
    model = CausalLassoClassifier(penalty_weights=np.ones(X.shape[1]), **options).fit(X, y)
    predicted = np.arange(X_test.shape[0]), model.predict_proba(X_test).argmax(axis=1)
    draws = np.random.default_rng(0).multinomial(len(y), np.full(len(y), 1 / len(y)), N_REFITS)
    refits = [clone(model).fit(X, y, counts).predict_proba(X_test)[predicted] for counts in draws]
    ours, bootstrap = model.predict_uncertainty(X_test), np.std(refits, axis=0, ddof=1)
    return spearmanr(ours, bootstrap).statistic, np.median(ours / bootstrap)


if __name__ == "__main__":
    print(f"{'':28}Spearman  median ratio")
    for name, data, options in cases():
        rank, ratio = compare(*data, options)
        print(f"{name:28}{rank:8.3f}{ratio:14.2f}", flush=True)
