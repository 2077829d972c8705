"""CFODESurvival's time and memory as the cohort grows, and its prediction beside a forest's.

Run ``python benchmarks/survival_scale.py`` (Linux). It needs scikit-survival.
"""

from concurrent.futures import ProcessPoolExecutor

import numpy as np
import pandas as pd
from survival_peers import Peer, summary
from trajectories_scale import cost, megabytes

from sklearn_causal import CFODESurvival
from sklearn_causal.datasets import make_heart_failure


def cohort(n):
    """Simulate in parts, and keep only X and y, so that the truth takes no memory."""
    parts = (make_heart_failure(min(n, 5000), random_state=k) for k in range(-(-n // 5000)))
    tables = zip(*((part.X, part.y) for part in parts), strict=True)
    return [pd.concat(table, ignore_index=True) for table in tables]


def fit(n):
    spent = cost(CFODESurvival(random_state=0).fit, *cohort(n))
    return f"fit {n:,}: {spent}; the whole process peaks at {megabytes('VmHWM'):.0f} MB"


def predict(n):
    (X, y), (new, _) = cohort(1000), cohort(n)
    ours = CFODESurvival(random_state=0).fit(X, y)
    peer = Peer("forest").fit(X, y.assign(event=np.sign(y["event"])))
    forest, table = peer.models_[0][0], peer.prepare_.transform(summary(new))
    return (
        f"curves of {n:,}: {cost(ours.predict_survival_function, new)}\n"
        f"the forest's: {cost(forest.predict_survival_function, table, return_array=True)}\n"
        f"risks: {cost(ours.predict, new)}\nthe forest's: {cost(forest.predict, table)}\n"
        f"their uncertainty: {cost(ours.predict_uncertainty, new)}"
    )


if __name__ == "__main__":
    for case, n in [(fit, 500), (fit, 10_000), (fit, 100_000), (predict, 10_000)]:
        with ProcessPoolExecutor(1) as pool:
            print(pool.submit(case, n).result(), flush=True)
