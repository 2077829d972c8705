"""The held-out integrated Brier score on real studies, beside scikit-survival's models.

Run ``python benchmarks/survival_real.py [study ...]``. It needs scikit-survival.
"""

import sys
import warnings

import numpy as np
from sklearn.model_selection import KFold
from survival_peers import Peer, show
from survival_studies import STUDIES

from sklearn_causal import CFODESurvival
from sklearn_causal.metrics import integrated_brier_score

MODELS = {
    "CFODESurvival": lambda: CFODESurvival(random_state=0),
    "Cox": lambda: Peer("Cox"),
    "forest": lambda: Peer("forest"),
}

if __name__ == "__main__":
    warnings.simplefilter("ignore", UserWarning)
    rows = []
    for study in sys.argv[1:] or STUDIES:
        X, y, horizon = STUDIES[study]()
        times, row = np.linspace(0, horizon, 21), {"study": study, "patients": len(X)}
        for name, make in MODELS.items():
            risks = np.empty((len(X), len(times)))
            for train, test in KFold(4, shuffle=True, random_state=1).split(X):
                model = make().fit(X.iloc[train], y.iloc[train])
                risks[test] = model.predict_cumulative_incidence(X.iloc[test], times=times)[:, 1]
            row[name] = integrated_brier_score(y, risks, times)
        rows.append(row)
    show(rows, "study", digits=4)
