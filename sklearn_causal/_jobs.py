"""Run work in this process, whichever backend the caller has configured for joblib."""

import contextlib
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from joblib import Parallel, delayed, parallel_config


def map_in_threads(function: Callable[[Any], Any], items: Iterable[Any], n_jobs: int | None) -> Any:
    """Return ``function(item)`` for each item, in order, from threads that share the data."""
    # Give both prefer and require, or joblib takes the other from the caller, and they may clash.
    threads = Parallel(n_jobs, prefer="threads", require="sharedmem", verbose=0)
    return threads(map(delayed(function), items))


@contextlib.contextmanager
def one_job() -> Iterator[None]:
    """Keep all of joblib's work in this thread, such as that inside a scikit-learn estimator."""
    with parallel_config("sequential", prefer=None, require=None, verbose=0):
        yield
