"""Share independent fits among workers, with the result of running them in turn."""

from collections.abc import Callable
from typing import Any

import numpy as np
from joblib import effective_n_jobs, parallel_config
from sklearn.base import clone
from sklearn.frozen import FrozenEstimator
from sklearn.utils.parallel import Parallel, delayed

from .._jobs import one_job


def seeded_clone(estimator: Any, rng: np.random.RandomState) -> Any:
    """Clone an estimator for refitting, and seed whatever in it has no seed."""
    params = estimator.get_params()
    if isinstance(estimator, FrozenEstimator) or any(
        isinstance(value, FrozenEstimator) and hasattr(value, "predict")
        for value in params.values()
    ):
        raise ValueError("A FrozenEstimator cannot be fitted anew. Pass the model inside it.")
    seed = int(rng.randint(2**31 - 1))
    unset = [k for k, v in params.items() if k.split("__")[-1] == "random_state" and v is None]
    return clone(estimator).set_params(**dict.fromkeys(unset, seed))


def _run_task(function: Callable[..., Any], task: tuple[Any, ...], in_parallel: bool) -> Any:
    # Parallel workers fill the cores already, so an n_jobs within the task must start no more.
    # The caller's prefer= and require= are reset, as joblib raises if they contradict a model's.
    with one_job() if in_parallel else parallel_config(prefer=None, require=None):
        return function(*task)


def run(function: Callable[..., Any], tasks: list[tuple[Any, ...]], n_jobs: int | None) -> Any:
    """Return ``function(*task)`` for each task, in order."""
    in_parallel = effective_n_jobs(n_jobs) > 1
    # Left to itself, the dask backend spreads even one job over its cluster.
    workers = Parallel(n_jobs, backend="sequential" if n_jobs == 1 else None)
    return workers(delayed(_run_task)(function, task, in_parallel) for task in tasks)
