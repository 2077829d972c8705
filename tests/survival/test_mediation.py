"""When later markers count as having shown who gains."""

import numpy as np
import pandas as pd
import pytest

from sklearn_causal import CFODESurvival
from sklearn_causal.survival import _fit


@pytest.fixture
def share(monkeypatch):
    """Fit a trial whose arms lower a marker by so much, and return each cause's share."""
    found, real = [], _fit.shown_by_markers
    monkeypatch.setattr(_fit, "shown_by_markers", lambda *a: found.append(real(*a)) or found[-1])

    def fit(lowered, n=1200, direct=0.0, seed=0):
        rng, arm = np.random.default_rng(seed), np.arange(n) % len(lowered)
        X = pd.DataFrame(rng.normal(size=(n, 4))).add_prefix("x")
        level = 0.7 * X["x0"] + rng.normal(size=n) - np.take(lowered, arm)
        times = rng.exponential(1 / np.array([0.2 * np.exp(level + direct * arm), [0.07] * n]))
        y = pd.DataFrame({"event": (1 + times.argmin(0)) * (times.min(0) < 3)})
        y["duration"] = times.min(0).clip(max=3)
        for visit in (0.2, 0.6, 1.5):
            y[f"marker@{visit}"] = (level + 0.3 * rng.normal(size=n)).where(y["duration"] > visit)
        X["treatment"] = np.take(["a", "b", "c"], arm)
        CFODESurvival(n_estimators=3, max_iter=80, random_state=0).fit(X, y)
        return found[-1][0]

    return fit


def test_a_marker_counts_for_the_cause_that_it_drives(share):
    driven, unrelated = share([0, 0.7])
    assert driven > 0.8 and unrelated < 0.2


def test_it_does_not_count_beside_a_direct_effect(share):
    assert share([0, 0.7], direct=0.7)[0] < 0.1


def test_it_does_not_count_if_one_drug_leaves_it_alone(share):
    assert share([0, 0.7, 0])[0] < 0.1


def test_the_noise_in_its_forecasts_does_not_count(share):
    assert max(share([0, 0], n=150, seed=seed)[0] for seed in range(5)) < 0.3
