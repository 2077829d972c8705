"""Timing at equal accuracy, for the lasso's benchmarks. It needs only NumPy."""

import time

import numpy as np


def seconds(function, *args, repeats=3):
    """Return the least CPU time of a few calls, or of many if they are quick."""
    times = []
    while len(times) < repeats or sum(times) < 0.05:
        start = time.process_time()
        function(*args)
        times.append(time.process_time() - start)
    return min(times)


def objectives(problem, coefs, intercepts):
    X, y, c, alphas = problem
    if y.dtype != bool:
        errors = (X @ coefs.T + intercepts).T - y
        return np.mean(errors**2, axis=1) / 2 + alphas * (np.abs(coefs) @ c)
    margins = (X @ coefs.T + intercepts).T * np.where(y, 1, -1)
    return np.logaddexp(0, -margins).mean(axis=1) + alphas * (np.abs(coefs) @ c)


def fastest_passing(fit, tolerances, problem, best):
    """Time ``fit`` at the first tolerance that comes within 1e-6 of the best objectives."""
    for tol in tolerances:
        coefs, intercepts = fit(tol)
        if len(coefs) < len(best):  # it ran out of steps, and would at a tighter tolerance too
            break
        if all(objectives(problem, coefs, intercepts) <= best * 1.000001):
            return seconds(fit, tol, repeats=2)
    return np.inf
