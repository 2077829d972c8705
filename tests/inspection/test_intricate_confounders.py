"""A useless drug, confounded by a pattern that no short sum of products or indices draws."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit

from sklearn_causal._regression import columns_in, fit_regression, predict
from sklearn_causal.inspection import average_treatment_effect

PATTERNS = {
    "chessboard": lambda x: np.sign(np.sin(2.5 * x[:, 1]) * np.sin(2.5 * x[:, 3])),
    "stripes": lambda x: np.sign((x[:, 1] - 0.6 * x[:, 4]) % 1.6 - 0.8),
    "nearest": lambda x: np.sign(np.abs(x[:, 0] - x[:, 4]) - np.abs(x[:, 0] - x[:, 2])),
}


def cohort(name, n, seed=0):
    rng = np.random.default_rng(seed)
    pattern = PATTERNS[name](x := rng.normal(size=(n, 6)))
    X = pd.DataFrame(x).add_prefix("x").assign(treatment=rng.random(n) < expit(pattern))
    return X, pattern + rng.normal(size=n)


@pytest.mark.parametrize("name", ["chessboard", "stripes"])
def test_a_surface_is_drawn_whatever_the_units_and_the_order_of_the_columns(name):
    (X, y), new = cohort(name, 2000), cohort(name, 500, seed=1)[0].to_numpy(float)[:, :6]
    x = X.to_numpy(float)[:, :6]
    found = predict(fit_regression(x, y).model, new)
    assert np.mean((found - PATTERNS[name](new)) ** 2) < 0.45  # of a variance of 1
    moved = predict(fit_regression(7 * x[:, ::-1] + 3, y).model, 7 * new[:, ::-1] + 3)
    assert_allclose(moved, found, atol=1e-4)


@pytest.mark.parametrize("kind", ["rare flags", "uneven noise", "repeated patients"])
def test_noise_draws_no_surface(kind):
    for rng in map(np.random.default_rng, range(6)):
        x, y, groups = rng.normal(size=(1500, 12)), rng.normal(size=1500), None
        if kind == "repeated patients":
            groups = np.arange(1500) % 300
            x, y = x[groups], y[groups] + 0.3 * y
        else:
            x, y = 1.0 * (x > 1.5) if kind == "rare flags" else x, y * np.exp(x[:, 0])
        assert all(len(columns_in(t)) < 10 for t in fit_regression(x, y, groups=groups).chosen)


@pytest.mark.parametrize("as_events", [False, True])
def test_the_interval_allows_for_what_is_left_of_the_pattern(as_events):
    scores = []
    for seed, name in enumerate([*PATTERNS] * 2):
        (X, y), options = cohort(name, 3000, seed), {}
        if as_events:
            y, options = (
                pd.DataFrame({"event": y > 0, "duration": np.exp(-y.clip(0))}),
                {"times": [0.9]},
            )
        row = average_treatment_effect("auto", X, y, **options).iloc[0]
        scores.append(row["effect"] / row["std_error"])
    assert np.sqrt(np.mean(np.square(scores))) < 1.8


def test_a_trial_with_such_a_risk_factor_keeps_its_precision():
    X, y = cohort("chessboard", 3000)
    X["treatment"] = np.arange(3000) % 2
    assert average_treatment_effect("auto", X, y)["std_error"].item() < 2 * 1.2 / np.sqrt(3000)
