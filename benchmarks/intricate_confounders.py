"""How often a useless drug is found to act, when an intricate pattern of columns confounds it.

Run ``python benchmarks/intricate_confounders.py``. The patterns are the modifiers of
survival_modifiers.py. Each drives the log odds of treatment, and the outcome.
"""

import warnings

import numpy as np
import pandas as pd
from scipy.special import expit
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.model_selection import cross_val_predict
from survival_modifiers import MODIFIERS, RANDOM, columns_of

from sklearn_causal.exceptions import OverlapWarning
from sklearn_causal.inspection import average_treatment_effect

NAMES = list(MODIFIERS)[1:]
GROUPS = dict.fromkeys(NAMES[:16], "simple") | dict.fromkeys(NAMES[16:], "intricate")
GROUPS |= dict.fromkeys(RANDOM, "random")
DESIGNS = [("amount", 600), ("amount", 2000), ("amount", 6000), ("yes/no", 1000), ("idle", 1000)]


def boosted(x, treated, y):
    """Return the effect and standard error of double machine learning, with boosted trees."""
    options = {"early_stopping": True, "random_state": 0}
    trees = HistGradientBoostingClassifier(**options), HistGradientBoostingRegressor(**options)
    a = treated - cross_val_predict(trees[0], x, treated, method="predict_proba")[:, 1]
    r = y - cross_val_predict(trees[1], x, y)
    effect = a @ r / (a @ a)
    return effect, np.linalg.norm(a * (r - effect * a)) / (a @ a)


def cohort(name, design, n, strength):
    rng = np.random.default_rng([n, int(10 * strength), *name.encode()])
    x = columns_of(rng, n)
    pattern = MODIFIERS[name](x)
    pattern = strength * (pattern - pattern.mean()) / pattern.std()
    treated, y = 1 * (rng.random(n) < expit(pattern)), pattern + 0.4 * x[0] + rng.normal(size=n)
    y = 1 * (y > 0.5) if design == "yes/no" else y
    x = np.vstack([rng.normal(size=(12 * (design == "idle"), n)), x])
    X = pd.DataFrame(x.T).add_prefix("x").assign(treatment=treated)
    ours = average_treatment_effect("auto", X, y).iloc[0][["effect", "std_error"]]
    for method, (effect, error) in {"auto": ours, "boosted": boosted(x.T, treated, y)}.items():
        figures = {"error": abs(effect), "std_error": error, "covered": abs(effect) < 1.96 * error}
        yield {"design": design, "n": n, "patterns": GROUPS[name], "method": method} | figures


if __name__ == "__main__":
    warnings.simplefilter("ignore", OverlapWarning)
    runs = (cohort(name, *one, size) for one in DESIGNS for name in NAMES for size in (0.6, 1))
    table = pd.DataFrame(row for run in runs for row in run)
    print(table.groupby(["patterns", "method", "design", "n"]).mean().round(3).to_string())
