import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn.compose import make_column_transformer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OrdinalEncoder, StandardScaler

from sklearn_causal import CFODERegressor


def _clinic(seed, n=400, confounding=1.0):
    """The sick get treated. A subject's effect is -1 at visit 1, and -2 - severity at visit 2."""
    rng = np.random.default_rng(seed)
    severity, age, frailty = rng.normal(size=(3, n))
    treated = rng.random(n) < expit(confounding * (0.8 * severity - 0.4 * age))
    level = 2 * severity + age + frailty
    X = pd.DataFrame({"treatment": treated, "bp@0": severity, "age": age})
    y = pd.DataFrame({"bp@1": level - treated, "bp@2": level + treated * (-2 - severity)})
    return X, y + 0.5 * rng.normal(size=y.shape)


@pytest.fixture(scope="session")
def clinic():
    return _clinic


@pytest.fixture(scope="session")
def trial():
    """A randomised trial with named arms, two outcomes, exact times and a shuffled index."""
    X, y = _clinic(0, 500, confounding=0)
    rng = np.random.default_rng(1)
    y = pd.DataFrame({"pulse@1": 70 + 10 * X["treatment"] + rng.normal(size=500)}).join(y)
    X["treatment"] = pd.Categorical(np.where(X["treatment"], "drug", "placebo"))
    X["time@1"], X["time@2"] = rng.uniform(9, 11, 500), rng.uniform(19, 21, 500)
    index = pd.Index(3 * rng.permutation(500), name="id")
    return X.set_axis(index), y.set_axis(index)


@pytest.fixture(scope="session")
def model(trial):
    return CFODERegressor(max_iter=30, n_estimators=2, random_state=0).fit(*trial)


@pytest.fixture(scope="session")
def pipeline(trial):
    """Its encoder numbers the arms by name, so the model's higher arm is the placebo."""
    columns = make_column_transformer(
        (OrdinalEncoder(), ["treatment"]),
        (StandardScaler(), ["age"]),
        remainder="passthrough",
        verbose_feature_names_out=False,
    )
    regressor = CFODERegressor(max_iter=30, n_estimators=2, random_state=0)
    return make_pipeline(columns.set_output(transform="pandas"), regressor).fit(*trial)
