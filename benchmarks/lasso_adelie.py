"""Print adelie's best time on the problem that lasso_speed.py saved in a folder."""

import json
import sys
from pathlib import Path

import adelie
import numpy as np
from lasso_timing import fastest_passing
from scipy import sparse


def best_time(problem, best, dtype, n_warm_ups):
    family = adelie.glm.binomial if problem[1].dtype == bool else adelie.glm.gaussian
    X, y, c, alphas = (part.astype(dtype) for part in problem)
    warm_ups = np.geomspace(200 * alphas[0], alphas[0], n_warm_ups, endpoint=False)
    options = {"lmda_path": np.append(warm_ups, alphas).astype(dtype), "progress_bar": False}

    def fit(tol):
        matrix = adelie.matrix.sparse(X) if sparse.issparse(X) else X
        loss, limits = family(y), {"tol": tol, "irls_tol": 100 * tol}
        state = adelie.grpnet(matrix, loss, penalty=c, early_exit=False, **limits, **options)
        return state.betas[n_warm_ups:].toarray(), state.intercepts[n_warm_ups:]

    return fastest_passing(fit, np.logspace(-6, -12, 7), problem, best)


if __name__ == "__main__":
    path = next(Path(sys.argv[1]).glob("X.*"))
    X = np.load(path) if path.suffix == ".npy" else sparse.load_npz(path)
    task = np.load(path.with_name("task.npz"))
    problem = X, task["y"], task["c"], task["alphas"]
    # Dense wide problems stall in single precision, and without a short path leading in.
    hard = X.shape[0] < X.shape[1]
    starts = [0] if len(task["alphas"]) > 1 else [5] if hard else [0, 5]
    dtypes = [np.float64] if hard else [np.float64, np.float32]
    print(json.dumps(min(best_time(problem, task["best"], d, n) for d in dtypes for n in starts)))
