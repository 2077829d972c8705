"""CFODERegressor's time and memory: at ten times the size, and predicting 100,000 subjects.

Run ``python benchmarks/trajectories_scale.py`` (Linux). Each case gets a new process.
"""

import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd

from sklearn_causal import CFODERegressor


def cohort(n, n_visits=40):
    """Gappy, noisy waves: ``n_visits`` before the decision and ten after."""
    rng = np.random.default_rng(0)
    visits, treated = np.arange(1 - n_visits, 11), rng.random((n, 1)) < 0.5
    values = rng.normal(size=(n, 1)) + np.sin(visits / 4 + rng.uniform(0, 6, (n, 1)))
    values += 0.1 * rng.normal(size=values.shape) - treated * np.maximum(visits, 0) / 10
    values[rng.random(values.shape) < 0.3] = np.nan
    table = pd.DataFrame(values, columns=[f"v@{visit}" for visit in visits])
    return table.iloc[:, :n_visits].assign(treatment=treated[:, 0]), table.iloc[:, n_visits:]


def megabytes(field):
    lines = Path("/proc/self/status").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith(field)) / 1024


def cost(function, *args, **kwargs):
    Path("/proc/self/clear_refs").write_text("5")  # resets the peak
    before, start = megabytes("VmRSS"), time.process_time()
    function(*args, **kwargs)
    return f"{time.process_time() - start:.1f} CPU s, {megabytes('VmHWM') - before:.0f} MB"


def fit(n):
    return cost(CFODERegressor(random_state=0).fit, *cohort(n))


def predict(n):
    model = CFODERegressor(max_iter=5, random_state=0).fit(*cohort(750))
    return cost(model.predict_uncertainty, cohort(n)[0])


if __name__ == "__main__":
    for job, n in [(predict, 100_000), (fit, 5_000), (fit, 50_000)]:
        with ProcessPoolExecutor(1) as pool:
            print(f"{job.__name__}, {n:,} subjects: {pool.submit(job, n).result()}", flush=True)
