"""How often a column that follows from the outcome is called its cause, when no timing is given.

Run ``python benchmarks/detector_later_events.py``.
"""

import numpy as np
import pandas as pd

from sklearn_causal import CausalityDetector

CAUSES = pd.Series({"age": 0.7, "sex": 0.6, "arm": -0.8, "bmi": 0.5})
# Each takes the table, the label, and uniform and normal noise.
LATER = {
    "an event": lambda X, y, u, z: u < 0.25 + 0.3 * y,
    "a measurement": lambda X, y, u, z: 0.7 * y + z,
    "a measurement that age moves too": lambda X, y, u, z: 0.7 * y + 0.5 * X["age"] + z,
    "an event that the site moves too": lambda X, y, u, z: u < 0.15 + 0.3 * y + 0.25 * X["site"],
    "an event that is rarer with age": lambda X, y, u, z: u < 0.25 + 0.3 * y - 0.05 * X["age"],
    "the outcome and something hidden": lambda X, y, u, z: y & (u < 0.4),
    "the outcome or something hidden": lambda X, y, u, z: y | (u < 0.4),
}


def called(make, n, seed):
    """Return whether the later column is called a cause, and the share of the causes that are."""
    rng = np.random.default_rng([n, seed])
    X = pd.DataFrame(rng.normal(size=(n, 6)), columns=[*CAUSES.index, "site", "height"])
    X[["sex", "arm", "site"]] = 1.0 * (X[["sex", "arm", "site"]] > 0)
    amount = X[CAUSES.index] @ CAUSES + 1.5 * rng.normal(size=n)
    y = amount > amount.quantile(0.65)
    X["later"] = 1.0 * make(X, y, rng.random(n), rng.normal(size=n))
    verdict = CausalityDetector().fit(X, y).summary()["verdict"] == "likely cause"
    return {"rows": n, "later column": verdict["later"], "causes": verdict[CAUSES.index].mean()}


if __name__ == "__main__":
    table = pd.DataFrame(
        called(make, n, seed) | {"kind": kind}
        for kind, make in LATER.items()
        for n in (300, 1000, 3000)
        for seed in range(30)
    )
    for by in ("kind", "rows"):
        print(table.groupby(by)[["later column", "causes"]].mean().round(3))
