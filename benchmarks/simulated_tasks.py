"""Simulated tasks of the kinds that public records seldom have, in the form of ``real_tasks``."""

import numpy as np
import pandas as pd
from detector_networks import ancestors_of, draw, inner_labels, read_network
from real_tasks import Task
from scipy.stats import zscore

from sklearn_causal.detection.pretraining._examples import PRIORS, _analyst_tables
from sklearn_causal.detection.pretraining._study import Study


def task_of(name, X, y, cause, later):
    X = pd.DataFrame(X).astype(float)
    roles = (list(X.columns[role]) for role in (cause, later, ~cause & ~later))
    return Task(name, X, np.asarray(y), *roles, earlier=[], amount=None)


def designed(count=100, seed=3):
    """Independent factors, and responses that share them and act on each other."""
    rng = np.random.default_rng(seed)
    for k in range(count):
        n, n_factors = int(300 * 27 ** rng.random()), rng.integers(2, 10)
        p, density, chained = n_factors + rng.integers(2, 9), rng.uniform(0.3, 0.9), rng.random()
        values, ancestor = np.empty((n, p)), np.zeros((p, p), bool)
        for j in range(n_factors):
            kinds = rng.normal(size=n), rng.random(n), rng.random(n) < 0.35, rng.integers(4, size=n)
            values[:, j] = kinds[rng.integers(4)]
        for j in range(n_factors, p):
            from_factors = density * (1 if j == n_factors else rng.choice([0.15, 1]))
            parents = rng.random(j) < np.where(
                np.arange(j) < n_factors, from_factors, 0.7 * chained
            )
            effects = parents * rng.uniform(0.3, 1, j) * rng.choice([1, 1, -1], j)
            z = zscore(zscore(values[:, :j]) @ effects + rng.normal(0, 0.2 * 10 ** rng.random(), n))
            values[:, j] = [z, z, np.exp(z / 2), z > rng.uniform(0, 0.8)][rng.integers(4)]
            ancestor[:j, j] = parents | ancestor[:j, :j] @ parents
        label = rng.choice(
            [rng.integers(n_factors), n_factors, rng.integers(n_factors, p)], p=[0.2, 0.3, 0.5]
        )
        others = np.delete(np.arange(p), label)
        y = values[:, label] > values[:, label].mean()
        yield task_of(
            f"designed {k}", values[:, others], y, ancestor[others, label], others > label
        )


def from_networks(names, seed=5):
    """Six labels from each published network, a third of them with fewer rows."""
    rng = np.random.default_rng(seed)
    for name in names.split():
        network = read_network(name)
        ancestors, table = ancestors_of(network), draw(network, 5000, rng)
        for k, (label, cut) in enumerate(inner_labels(table, ancestors, rng).items()):
            X = table[: 1500 if k % 3 == 2 else None].copy()
            y = X.pop(label) > cut
            later = np.array([label in ancestors[column] for column in X])
            yield task_of(f"{name} {label}", X, y, X.columns.isin(ancestors[label]), later)


def from_prior(name, count, seed=777):
    """Fresh studies from one of the priors on which the network was trained."""
    rng, (simulate, *ranges) = np.random.default_rng(seed), PRIORS[name]
    dice = Study(rng, 0)
    while count:
        n, size = (int(dice.log_uniform(*dice.pick(list(r), list(r.values())))) for r in ranges)
        if not 150 <= n <= 12_000 or size > 70:
            continue
        study = simulate(rng, n, size)
        for table, (label, *columns) in list(_analyst_tables(study, size))[:1]:
            kept, cause = table.weight > 0, study.relations()[0][columns, label]
            count -= 1
            later = np.array(columns) > label
            yield task_of(f"{name} {count}", table.X[kept], table.y[kept], cause, later)
