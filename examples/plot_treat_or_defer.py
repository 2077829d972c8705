"""
Whom should we treat, and when should we defer?
===============================================

A push changes the swing of each simulated pendulum in its own way, and those with small swings
were pushed far more often. We want to push those whose angle it raises by at least 0.1 after one
and a half seconds. The simulator knows every true effect, so each decision can be checked.
"""

# %%
import pandas as pd

from sklearn_causal import CFODERegressor, inspection
from sklearn_causal.datasets import make_oscillator

past = make_oscillator(400, confounding=9, noise=0.1, random_state=0)
new = make_oscillator(500, confounding=9, noise=0.1, random_state=1)
model = CFODERegressor(max_iter=300, random_state=0).fit(past.X, past.y)
_ = inspection.TrajectoryDisplay.from_estimator(model, new.X, new.y, subject=0, time_unit="s")

# %%
# Can the data support the comparison?
# ------------------------------------
# At either end, hardly any similar pendulum had the other treatment. If that is so for over one
# subject in twenty, asking for their effects gives an ``OverlapWarning``.
_ = inspection.OverlapDisplay.from_estimator(model, new.X)

# %%
# Treat, don't treat or defer
# ---------------------------
# A decision needs a probability of 97.5% either way, and support. The rest are deferred.
advice = inspection.recommend_treatment(
    model, new.X, time=1.5, greater_is_better=True, min_effect=0.1
)
true_effect = (new.potential_outcomes[1] - new.potential_outcomes[0])[:, 2]
pd.crosstab(advice["decision"], true_effect > 0.1, colnames=["truly benefits"])

# %%
# Does the model know when it is wrong?
# -------------------------------------
# The curve shows the error in the effects among those that the model is surest of.
_ = inspection.RetentionDisplay.from_predictions(
    true_effect, advice["effect"], advice["std"], name="the effect on angle"
)
