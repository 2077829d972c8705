"""Time and peak memory of the lasso: each container, ten times the rows, and a first call.

    python benchmarks/lasso_scale.py [containers] [tenfold] [first-call]

Peak memory is what NumPy and Python allocate during the call, as a multiple of the size of X.
"""

import os
import subprocess
import sys
import tempfile
import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
from lasso_speed import measurements
from lasso_timing import seconds
from scipy import sparse
from threadpoolctl import threadpool_limits

from sklearn_causal import CausalLassoClassifier
from sklearn_causal.datasets import make_health_records

FIRST_CALL = """
import time
import numpy as np, scipy.sparse, sklearn.linear_model
imported = time.process_time()
rng = np.random.default_rng(0)
X = rng.poisson(0.5, (5000, 60)).astype(float)
X, y = {form}(X), X[:, :5].sum(axis=1) + rng.logistic(size=5000) > 3
start = time.process_time()
from sklearn_causal import CausalLassoClassifier
CausalLassoClassifier(penalty_weights={weights}).fit(X, y)
print(f"{{time.process_time() - start:.2f}} s, after {{imported:.2f}} s to import scikit-learn")
"""


def codes(n):
    roles = {"n_causes": 100, "n_effects": 100, "n_confounded": 100}
    records = make_health_records(n, 14_587, **roles, random_state=0)
    return records.X.astype(float), records.y


def plain(X):
    return CausalLassoClassifier(penalty_weights=np.ones(X.shape[1]))


def size(X):
    return X.data.nbytes + X.indices.nbytes if sparse.issparse(X) else np.asarray(X).nbytes


def cost(model, X, y, repeats=3):
    time = seconds(model.fit, X, y, repeats=repeats)
    tracemalloc.start()
    model.fit(X, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return np.array([time, peak])


def containers():
    (S, labels), (X, y) = codes(46_520), measurements(np.random.default_rng(0), 20_000, 200)
    names = [f"x{j}" for j in range(200)]
    inputs = {
        "CSC": S.tocsc(),
        "CSR": S,
        "CSR, float32": S.astype(np.float32),
        "Fortran order": X,
        "C order": np.ascontiguousarray(X),
        "C order, float32": np.ascontiguousarray(X, np.float32),
        "pandas": pd.DataFrame(X, columns=names),
        "polars": pl.DataFrame(X, schema=names),
    }
    for name, data in inputs.items():
        time, peak = cost(plain(data), data, labels if sparse.issparse(data) else y)
        print(f"fit, {name:18}{1e3 * time:6.0f} ms{peak / size(data):6.1f} x")


def tenfold():
    X, y = codes(465_000)
    for name, model in ("given weights", plain(X)), ("default", CausalLassoClassifier()):
        tenth, whole = cost(model, X[:46_500], y[:46_500], 2), cost(model, X, y, 2)
        (time, peak), (slower, larger) = whole, whole / tenth
        print(
            f"465,000 x 14,587, {name}: {time:.2f} s, {slower:.1f} x a tenth; "
            f"{peak / 1e6:.0f} MB, {larger:.1f} x a tenth, {peak / size(X):.1f} x the input"
        )


def first_call():
    for form in "np.asarray", "scipy.sparse.csr_array":
        for weights in "np.ones(60)", "None":
            with tempfile.TemporaryDirectory() as cache:
                for state in "empty", "warm":
                    print(f"{form}, penalty_weights={weights}, cache {state}:", end=" ", flush=True)
                    code = FIRST_CALL.format(form=form, weights=weights)
                    environment = os.environ | {"NUMBA_CACHE_DIR": cache}
                    subprocess.run([sys.executable, "-c", code], env=environment, check=True)


if __name__ == "__main__":
    parts = {f.__name__.replace("_", "-"): f for f in (containers, tenfold, first_call)}
    with threadpool_limits(1):
        for part in sys.argv[1:] or parts:
            parts[part]()
