import os

import joblib
import numpy as np
import pytest
from distributed import Client, LocalCluster, get_task_stream
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal
from sklearn.base import clone
from sklearn.ensemble import ExtraTreesRegressor
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from threadpoolctl import threadpool_info, threadpool_limits

from sklearn_causal import CausalLassoClassifier, CFODERegressor
from sklearn_causal.inspection import average_treatment_effect, selection_stability
from sklearn_causal.inspection._parallel import run

# Neither has a seed of its own.
FOREST = ExtraTreesRegressor(3, n_jobs=2)
LASSO = CausalLassoClassifier(0.05, penalty_weights=[1, 1, 1])
# Without a propensity model, the forest would be mixed with a built-in model, and might not count.
ALONE = {"cv": 2, "propensity": LogisticRegression()}


def test_workers_give_the_serial_result(clinic):
    X, y = clinic(0)
    for function, arguments, options in [
        (average_treatment_effect, (FOREST, X, y), ALONE),
        (selection_stability, (LASSO, X, y["bp@1"] > 0), {"n_resamples": 8}),
    ]:
        serial = function(*arguments, **options)
        with joblib.parallel_config("threading"):
            assert_frame_equal(function(*arguments, n_jobs=2, **options), serial, rtol=1e-12)
    serial, in_processes, reseeded = (
        average_treatment_effect(FOREST, X, y, **ALONE, **more)
        for more in ({}, {"n_jobs": 2}, {"random_state": 1})
    )
    assert_frame_equal(in_processes, serial, rtol=1e-12)
    assert (reseeded["effect"] - serial["effect"]).abs().max() > 1e-4


def test_workers_start_no_more_threads_than_their_share():
    def probe():
        threads = max(pool["num_threads"] for pool in threadpool_info())
        return os.getpid(), joblib.effective_n_jobs(4), threads

    # joblib passes on a thread count that the user has exported.
    share = max(joblib.cpu_count() // 2, int(os.environ["OMP_NUM_THREADS"]))
    for pid, nested_jobs, threads in run(probe, [()] * 2, 2):
        assert pid != os.getpid() and nested_jobs == 1 and threads <= share
    assert run(probe, [()], None)[0][:2] == (os.getpid(), 4)


@pytest.fixture(scope="module")
def cluster():
    options = {"host": "127.0.0.1", "dashboard_address": None, "memory_limit": None}
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, processes=True, **options) as workers,
        Client(workers) as client,
    ):
        assert os.getpid() not in client.run(os.getpid).values()
        yield client


def here_and_on(cluster, job):
    with threadpool_limits(1):
        serial = job(None)
    with get_task_stream(cluster) as stream, joblib.parallel_config("dask"):
        remote = job(-1)
    assert stream.data, "no task ran on a worker"
    return serial, remote


@pytest.mark.parametrize("n_jobs", [None, 1, 2])
def test_a_single_fit_stays_off_the_cluster(cluster, clinic, n_jobs):
    X, y = clinic(0, 100)
    with get_task_stream(cluster) as stream, joblib.parallel_config("dask"):
        for labels in y["bp@1"] > 0, np.digitize(y["bp@1"], [-1, 1]):
            CausalLassoClassifier(n_jobs=n_jobs).fit(X, labels)
        CFODERegressor(max_iter=2, n_estimators=2).fit(X, y)
    assert not stream.data


def test_one_job_stays_off_the_cluster(cluster):
    with joblib.parallel_config("dask"):
        assert run(os.getpid, [()] * 2, 1) == [os.getpid()] * 2


@pytest.mark.parametrize("n_jobs", [None, 1])
def test_joblibs_hints_do_not_reach_the_estimator_inside(clinic, n_jobs):
    X, y = clinic(0)
    expected = average_treatment_effect(FOREST, X, y, cv=2)
    # A forest predicts in shared memory, which joblib refuses to combine with this hint.
    with joblib.parallel_config(prefer="processes"):
        found = average_treatment_effect(FOREST, X, y, cv=2, n_jobs=n_jobs)
    assert_frame_equal(found, expected, rtol=1e-12)


def test_a_search_runs_on_a_dask_cluster(cluster, clinic):
    X, y = clinic(0, 100)
    regressor = CFODERegressor(max_iter=5, n_estimators=2, random_state=0)
    search = GridSearchCV(regressor, {"latent_size": [4, 8]}, cv=2, refit=False)
    serial, remote = here_and_on(
        cluster, lambda n: clone(search).set_params(n_jobs=n).fit(X, y).cv_results_
    )
    assert np.isfinite(serial["mean_test_score"]).all()
    assert_allclose(remote["mean_test_score"], serial["mean_test_score"], rtol=1e-6)


def test_an_average_effect_runs_on_a_dask_cluster(cluster, clinic):
    regressor, (X, y) = CFODERegressor(max_iter=5, n_estimators=2), clinic(0, 100)
    assert_frame_equal(
        *here_and_on(cluster, lambda n: average_treatment_effect(regressor, X, y, cv=2, n_jobs=n))
    )


def test_the_folds_of_the_built_in_trees_run_on_a_dask_cluster(cluster, clinic):
    X, y = clinic(0, 250)
    assert_frame_equal(
        *here_and_on(cluster, lambda n: average_treatment_effect("auto", X, y["bp@1"], n_jobs=n))
    )


def test_selection_stability_runs_on_a_dask_cluster(cluster, clinic):
    X, y = clinic(0, 100)
    serial, remote = here_and_on(
        cluster, lambda n: selection_stability(LASSO, X, y["bp@1"] > 0, n_resamples=8, n_jobs=n)
    )
    assert_frame_equal(remote, serial)
