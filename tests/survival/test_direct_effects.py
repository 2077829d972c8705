"""A marker that the treatment moves does not rule out effects that bypass it."""

import numpy as np
import pandas as pd

from sklearn_causal import CFODESurvival


def trial(lowered, n=1200, direct=None, seed=0):
    """Each arm lowers a marker of the first cause by so much. ``direct`` is a function of X."""
    rng, arm = np.random.default_rng(seed), np.arange(n) % len(lowered)
    X = pd.DataFrame(rng.normal(size=(n, 4))).add_prefix("x")
    level = 0.7 * X["x0"] + rng.normal(size=n) - np.take(lowered, arm)
    first = 0.2 * np.exp(level + arm * (direct(X) if direct else 0))
    times = rng.exponential(1 / np.array([first, [0.07] * n]))
    y = pd.DataFrame({"event": (1 + times.argmin(0)) * (times.min(0) < 3)})
    y["duration"] = times.min(0).clip(max=3)
    for visit in (0.2, 0.6, 1.5):
        y[f"marker@{visit}"] = (level + 0.3 * rng.normal(size=n)).where(y["duration"] > visit)
    return X.assign(treatment=np.take(["a", "b", "c"], arm)), y


def fit(X, y):
    return CFODESurvival(n_estimators=3, max_iter=80, horizon=3, random_state=0).fit(X, y)


def test_intervals_widen_for_direct_effects_that_cancel_and_are_otherwise_decisive():
    def chessboard(X):
        return 0.6 * np.sign(np.sin(2.5 * X["x1"]) * np.sin(2.5 * X["x2"]))

    found = []
    for direct in (None, chessboard):
        X, y = trial([0, 0.7], n=2500, direct=direct)
        found.append(
            fit(X, y).predict_effect(X[:300], treatment="b", baseline="a", return_std=True)
        )
    (effect, std), (_, wide) = found
    assert np.mean(effect + 1.645 * std < 0) > 0.8
    assert wide.mean() > 0.09  # a true effect is about 0.14 from their mean
