"""scikit-survival's models, given a summary of each history, behind CFODESurvival's methods."""

import numpy as np
import pandas as pd
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sksurv.ensemble import RandomSurvivalForest
from sksurv.linear_model import CoxPHSurvivalAnalysis
from sksurv.util import Surv

LEARNERS = {
    "Cox": lambda: CoxPHSurvivalAnalysis(alpha=10),
    "forest": lambda: RandomSurvivalForest(min_samples_leaf=15, random_state=0),
}


def summary(X):
    """Return the static columns, and each variable's latest value and means over thirds."""
    table = X[[name for name in X if "@" not in name]].astype(float)
    for variable in sorted({name.split("@")[0] for name in X if "@" in name} - {"time"}):
        visits = X.filter(regex=f"^{variable}@")
        table[variable] = visits.ffill(axis=1).iloc[:, -1]
        for k, names in enumerate(np.array_split(visits.columns, 3) if visits.shape[1] > 2 else []):
            table[f"{variable} {k}"] = visits[names].mean(axis=1).fillna(table[variable])
    return table


class Peer:
    """A model of each cause's hazard: with the arm as a column, or ``by_arm``."""

    def __init__(self, learner, by_arm=False):
        self.learner, self.by_arm = learner, by_arm

    def fit(self, X, y):
        self.prepare_ = make_pipeline(SimpleImputer(), StandardScaler()).fit(summary(X))
        table, self.models_ = self.prepare_.transform(summary(X)), []
        for rows in [X["treatment"] == k for k in (0, 1)] if self.by_arm else [X.index.notna()]:
            causes = range(1, y["event"].max() + 1)
            outcomes = (Surv.from_arrays(y["event"] == k, y["duration"])[rows] for k in causes)
            self.models_.append([LEARNERS[self.learner]().fit(table[rows], o) for o in outcomes])
        return self

    def predict_cumulative_incidence(self, X, *, times, treatment=None):
        table = self.prepare_.transform(
            summary(X if treatment is None else X.assign(treatment=treatment))
        )
        models = self.models_[treatment if self.by_arm else 0]
        knots = np.append(0, models[0].unique_times_)
        totals = [m.predict_cumulative_hazard_function(table, return_array=True) for m in models]
        steps = np.diff(np.stack(totals, axis=1), prepend=0)
        total = steps.sum(1, keepdims=True)
        leaving = np.exp(total - total.cumsum(2)) * -np.expm1(-total)
        risks = np.cumsum(leaving * steps / np.maximum(total, 1e-300), axis=2)
        risks = np.pad(risks, [(0, 0), (0, 0), (1, 0)])[..., knots.searchsorted(times, "right") - 1]
        return np.concatenate([1 - risks.sum(1, keepdims=True), risks], axis=1)


def show(rows, by, digits=3):
    print(pd.DataFrame(rows).groupby(by, sort=False).mean().round(digits).to_string())
