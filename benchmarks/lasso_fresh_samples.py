"""Compare predict_uncertainty with the spread of the predictions over 100 fresh samples.

    python benchmarks/lasso_fresh_samples.py

The penalty weights are 1, and each fit chooses its own alpha. For each of 200 fixed rows, the ratio
is the root mean square of the reported deviations over the standard deviation of the predictions.
"""

import numpy as np
from scipy import sparse
from scipy.special import expit

from sklearn_causal import CausalLassoClassifier, CausalLassoRegressor

N_SAMPLES = 100


def measurements(rng, n, p, unequal=False, weighted=False):
    X = rng.normal(size=(n, p)) + 0.6 * rng.normal(size=(n, 1))
    noise = rng.normal(size=n) * (0.2 + X[:, 0] ** 2 if unequal else 1)
    options = {"sample_weight": np.exp(X[:, 1] / 2 + rng.normal(0, 0.5, n))} if weighted else {}
    return X, X[:, :6] @ np.linspace(1, -0.8, 6) + noise, options


def codes(rng, n, p):
    X = sparse.csr_array(1.0 * (rng.random((n, p)) < 1 / np.arange(3, p + 3)))
    return X, X @ np.sin(np.arange(p) ** 2) + rng.normal(size=n) * (1 + X[:, :2].sum(axis=1)), {}


def patients(rng, n, p, visits, labels=False):
    patient = np.arange(n) // visits
    X = rng.normal(size=(n, p))[patient] + np.arange(p) % 2 * rng.normal(size=(n, p))
    y = X[:, :6] @ np.linspace(1, -0.8, 6) + 1.5 * rng.normal(size=n)[patient]
    y = rng.random(n) < expit(y) if labels else y + rng.normal(size=n)
    return X, y, {"groups": patient}


CASES = {
    "2,000 x 30": (measurements, 2000, 30),
    "2,000 x 30, unequal noise": (measurements, 2000, 30, True),
    "100 x 10, unequal noise": (measurements, 100, 10, True),
    "200 x 1,000": (measurements, 200, 1000),
    "2,000 x 30, survey weights": (measurements, 2000, 30, False, True),
    "codes, 2,000 x 300, unequal noise": (codes, 2000, 300),
    "300 patients x 6 visits": (patients, 1800, 10, 6),
    "20 sites x 50 rows": (patients, 1000, 10, 50),
    "labels, 300 patients x 6 visits": (patients, 1800, 10, 6, True),
}


def ratios(draw, n, p, *options):
    rng, predictions, variances = np.random.default_rng(0), [], []
    rows = draw(rng, max(n, 200), p, *options)[0]
    rows = rows[rng.permutation(rows.shape[0])[:200]]
    for _ in range(N_SAMPLES):
        X, y, extras = draw(rng, n, p, *options)
        kind = CausalLassoClassifier if y.dtype == bool else CausalLassoRegressor
        model = kind(penalty_weights=np.ones(p)).fit(X, y, **extras)
        found = model.predict_proba(rows)[:, 1] if y.dtype == bool else model.predict(rows)
        predictions.append(found)
        variances.append(model.predict_uncertainty(rows) ** 2)
    return np.sqrt(np.mean(variances, axis=0)) / np.std(predictions, axis=0, ddof=1)


if __name__ == "__main__":
    print(f"{'Ratio':36}    5%  median   95%")
    for name, case in CASES.items():
        print(f"{name:36}", *(f"{q:6.2f}" for q in np.quantile(ratios(*case), [0.05, 0.5, 0.95])))
