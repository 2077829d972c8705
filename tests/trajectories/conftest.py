import numpy as np
import pandas as pd
import pytest

from sklearn_causal import CFODERegressor


def _trial(n=200, seed=0):
    """A randomised trial with gaps: the drug lowers bp by 5 a visit, and by 10 in smokers."""
    rng = np.random.default_rng(seed)
    level, smoker, drug = rng.normal(140, 10, n), rng.random(n) < 0.5, rng.random(n) < 0.5
    X = pd.DataFrame(
        {
            "treatment": np.where(drug, "drug", "placebo"),
            "age": rng.normal(60, 8, n),
            "smoker": np.where(smoker, "yes", "no"),
            "bp@-1": np.where(rng.random(n) < 0.2, np.nan, level + rng.normal(0, 1, n)),
            "bp@0": level + rng.normal(0, 1, n),
        }
    )
    effect = -5.0 * (1 + smoker[:, None]) * np.arange(1, 4)
    y = level[:, None] + drug[:, None] * effect + rng.normal(0, 2, (n, 3))
    y[rng.random(y.shape) < 0.2] = np.nan
    return X, pd.DataFrame(y, columns=["bp@1", "bp@2", "bp@3"]), effect


@pytest.fixture(scope="session")
def make_trial():
    return _trial


@pytest.fixture(scope="session")
def model():
    return CFODERegressor(random_state=0).fit(*_trial(300)[:2])


@pytest.fixture
def quick():
    return CFODERegressor(max_iter=3, latent_size=8, hidden_size=8, random_state=0)
