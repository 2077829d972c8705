"""What a user would run instead of CFODERegressor: scikit-learn on interpolated histories."""

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, clone
from sklearn.ensemble import ExtraTreesRegressor, HistGradientBoostingRegressor
from sklearn.gaussian_process import GaussianProcessRegressor, kernels
from sklearn.impute import SimpleImputer
from sklearn.linear_model import RidgeCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

MODELS = {
    "ridge": make_pipeline(StandardScaler(), RidgeCV(np.logspace(-6, 4, 21))),
    "boosted trees": HistGradientBoostingRegressor(random_state=0),
    "extra trees": ExtraTreesRegressor(100, min_samples_leaf=2, random_state=0),
    # Set by hand for data without noise, on which the marginal likelihood's optimiser stalls.
    "Gaussian process": make_pipeline(
        StandardScaler(),
        GaussianProcessRegressor(kernels.Matern(30.0, nu=2.5), optimizer=None, normalize_y=True),
    ),
}


def visits(table, X):
    """Return, for each variable of ``table``, its values and their times, both (n, visits)."""
    found = {}
    for variable, _, visit in (name.partition("@") for name in table):
        if visit and variable != "time":
            time = X.get(f"time@{visit}", np.full(len(X), float(visit)))
            found.setdefault(variable, []).append((table[f"{variable}@{visit}"], time))
    return {name: np.array(pairs, dtype=float).transpose(1, 2, 0) for name, pairs in found.items()}


class Peer(BaseEstimator):
    """A model for each outcome; with ``per_arm``, for each arm too.

    Visits at shared times have a model each. Exact times are an input of one model instead.
    """

    def __init__(self, model="ridge", per_arm=False):
        self.model, self.per_arm = model, per_arm

    def _table(self, X):
        columns = [X[[name for name in X if "@" not in name]].reset_index(drop=True)]
        for name, (values, times) in visits(X, X).items():
            curves = np.full((len(X), len(self.grids_[name])), np.nan)
            for curve, value, time in zip(curves, values, times, strict=True):
                if (seen := ~np.isnan(value)).any():
                    curve[:] = np.interp(self.grids_[name], time[seen], value[seen])
            columns.append(pd.DataFrame(curves).add_prefix(name))
        return pd.get_dummies(pd.concat(columns, axis=1), dtype=float)

    def _groups(self, X, y):
        """Yield a key for each model, with its rows and columns of y, and its inputs."""
        table = self.imputer_.transform(self._table(X).reindex(columns=self.names_, fill_value=0))
        arms = np.asarray(X["treatment"]) if self.per_arm else np.zeros(len(X))
        exact = any(f"time@{name.partition('@')[2]}" in X for name in y)
        keys = np.array([name.partition("@")[0] if exact else name for name in y])
        times = np.column_stack([X.get(f"time@{c.partition('@')[2]}", np.zeros(len(X))) for c in y])
        for arm in np.unique(arms):
            for key in np.unique(keys):
                rows, columns = np.nonzero((arms == arm)[:, None] & (keys == key))
                when = np.nan_to_num(times[rows, columns])
                yield (arm, key), rows, columns, np.column_stack([table[rows], when])

    def fit(self, X, y):
        self.grids_ = {
            name: np.unique(np.nanquantile(times, np.linspace(0, 1, min(2 * times.shape[1], 24))))
            if any(column.startswith("time@-") for column in X)
            else times[0]
            for name, (_, times) in visits(X, X).items()
        }
        table = self._table(X)
        self.names_, self.imputer_ = table.columns, SimpleImputer().fit(table)
        self.y_, self.models_ = y[:0], {}
        for key, rows, columns, inputs in self._groups(X, y):
            target = y.to_numpy(dtype=float)[rows, columns]
            seen = ~np.isnan(target)
            self.models_[key] = clone(MODELS[self.model]).fit(inputs[seen], target[seen])
        return self

    def predict(self, X, treatment=None):
        X = X if treatment is None else X.assign(treatment=treatment)
        result = np.empty((len(X), self.y_.shape[1]))
        for key, rows, columns, inputs in self._groups(X, self.y_):
            result[rows, columns] = self.models_[key].predict(inputs)
        return result
