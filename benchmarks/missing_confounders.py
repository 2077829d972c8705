"""How often the average effect's interval covers, when a confounder is missing for some patients.

Run ``python benchmarks/missing_confounders.py [n [cohorts]]``.
"""

import sys
import warnings

import numpy as np
import pandas as pd
from scipy.special import expit

from sklearn_causal.exceptions import OverlapWarning
from sklearn_causal.inspection import average_treatment_effect

DESIGNS = "one value", "a panel", "a stage", "the healthy", "the treated", "yes/no", "events"
SEEN = {"lost": 1.0, "half lost": 0.5, "never measured": 0.0}  # the share of gaps that doctors saw


def cohort(design, seen, n, seed):
    """Return X, y and the true effect. Some patients lack the columns that show their severity."""
    rng = np.random.default_rng([seed, n, *design.encode()])
    age, severity, idle = rng.normal(size=(3, n))
    shown = pd.DataFrame({"severity": (severity := 0.4 * age + 0.9 * severity)})
    if design == "a panel":
        shown = pd.DataFrame(severity[:, None] + 0.7 * rng.normal(size=(n, 4))).add_prefix("lab")
        severity = shown.mean(axis=1).to_numpy()
    elif design == "a stage":
        severity = np.digitize(severity, [-0.8, 0, 0.8]) - 1.5
        shown = pd.DataFrame({"stage": pd.Series(severity).map("stage {}".format)})
    gap = rng.random(n) < expit(-0.9 - age * (design == "the healthy"))
    treated = rng.random(n) < expit(0.3 * age + severity * (~gap | (rng.random(n) < seen)))
    gap &= (design != "the treated") | treated | (rng.random(n) < 0.4) | (seen < 1)
    X = shown.mask(pd.Series(gap), axis=0).assign(age=age, idle=idle, treatment=treated)
    y = severity + 0.3 * age + 0.7 * rng.normal(size=n)
    if design == "events":
        time, end = rng.exponential(np.exp(-y)), rng.uniform(0.5, 3, n)
        return X, pd.DataFrame({"event": time < end, "duration": np.minimum(time, end)}), 0
    return (X, y > 0.5, 0) if design == "yes/no" else (X, y + treated * (0.5 + 0.2 * age), 0.5)


def measure(design, seen, n, seed):
    X, y, truth = cohort(design, seen, n, seed)
    options = {"times": [1]} if design == "events" else {}
    row = average_treatment_effect("auto", X, y, **options).iloc[0]
    covered = row["lower"] < truth < row["upper"]
    return {"bias": row["effect"] - truth, "std_error": row["std_error"], "covered": covered}


if __name__ == "__main__":
    warnings.simplefilter("ignore", OverlapWarning)
    n, count = map(int, [*sys.argv[1:], *[1000, 20][len(sys.argv) - 1 :]])
    table = pd.DataFrame(
        {"design": design, "gaps": gaps} | measure(design, seen, n, seed)
        for design in DESIGNS
        for gaps, seen in SEEN.items()
        for seed in range(count)
    )
    print(table.groupby(["design", "gaps"], sort=False).mean().unstack().round(3).to_string())
