"""The detector's verdicts on panels of 30 strongly correlated columns, which all have one role.

Run ``python benchmarks/detector_correlated.py``. The real panel is the Wisconsin breast cancer data
(Wolberg, Street and Mangasarian), which scikit-learn carries; its label here is simulated.
"""

import numpy as np
import pandas as pd
from lasso_speed import measurements
from sklearn.datasets import load_breast_cancer
from sklearn.preprocessing import scale

from sklearn_causal import CausalityDetector


def simulated_causes(rng):
    return measurements(rng, 2000, 30)


def real_causes(rng):
    X = scale(load_breast_cancer().data)
    return X, 2 * scale(X @ rng.normal(size=30)) + rng.logistic(size=len(X)) > 1


def simulated_effects(rng):
    X, _ = measurements(rng, 2000, 30)
    y = rng.random(len(X)) < 0.2
    return X + np.outer(y, rng.normal(size=30)), y


def simulated_markers(rng):
    hidden = rng.normal(size=2000)
    X = np.outer(hidden, rng.uniform(0.4, 1, 30)) + rng.normal(size=(2000, 30))
    return X, 1.5 * hidden + rng.logistic(size=2000) > 1.5


if __name__ == "__main__":
    cases = [
        (simulated_causes, None),
        (simulated_causes, "before"),
        (real_causes, None),
        (real_causes, "before"),
        (simulated_effects, None),
        (simulated_markers, None),
        (simulated_markers, "before"),
    ]
    for draw, timing in cases:
        studies = [draw(np.random.default_rng(seed)) for seed in range(5)]
        tables = [CausalityDetector(timing=timing).fit(X, y).summary() for X, y in studies]
        shares = pd.concat(tables)["verdict"].value_counts(normalize=True)
        print(f"{draw.__name__}, timing={timing!r}:", shares.round(2).to_dict())
