"""Outcomes whose own value ends follow-up, so that nobody is ever measured after it."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from sklearn_causal import CFODERegressor


@pytest.mark.parametrize("kind", ["death", "count"])
def test_the_forecast_is_for_those_still_followed_if_every_event_ends_follow_up(kind):
    rng, n = np.random.default_rng(0), 1000
    X = pd.DataFrame({"x": rng.normal(size=n), "treatment": rng.random(n) < 0.5})
    rates = 0.3 * np.exp(0.4 * X["x"].to_numpy()) * np.array([[1], [0.5]])
    values = 1.0 * rng.poisson(np.where(X["treatment"], rates[1], rates[0])[:, None], (n, 4))
    if kind == "death":
        values, rates = values.clip(max=1), 1 - np.exp(-rates)
    values[:, 1:][values.cumsum(1)[:, :-1] > 0] = np.nan
    y = pd.DataFrame(values, columns=[f"{kind}@{visit}" for visit in range(1, 5)])
    model = CFODERegressor(n_estimators=2, max_iter=60, random_state=0).fit(X, y)
    for arm, true in zip((False, True), rates.mean(1), strict=True):
        assert_allclose(model.predict(X, treatment=arm).mean(0), true, atol=0.07)
