"""Which columns depend on the label at all, allowing for how many were tried."""

import numpy as np
from scipy.special import expit, logsumexp, softmax, xlogy

from .._typing import Floats
from ._columns import Table, merge_levels

_LEVELS = 7
_MODEST_LOG_ODDS = 0.15


def _g_statistic(tables: Floats) -> Floats:
    def entropy(counts: Floats) -> Floats:
        return xlogy(counts, counts).sum(axis=(1, 2))

    rows, classes = tables.sum(axis=2, keepdims=True), tables.sum(axis=1, keepdims=True)
    total = rows.sum(axis=1, keepdims=True)
    return 2 * (entropy(tables) + entropy(total) - entropy(rows) - entropy(classes)).clip(0)


def _trend_statistic(tables: Floats) -> Floats:
    """The Cochran-Armitage chi-square."""
    mass = tables.sum(axis=2)
    n = mass.sum(axis=1, keepdims=True).clip(1e-300)
    level = np.arange(_LEVELS) - (mass @ np.arange(_LEVELS))[:, None] / n
    rate = tables[..., 1].sum(axis=1) / n[:, 0]
    variance = rate * (1 - rate) * (mass * level**2).sum(axis=1)
    return (tables[..., 1] * level).sum(axis=1) ** 2 / (variance + 1e-12)


def label_tables(table: Table) -> Floats:
    """Count each column's levels in each class, leaving out the rows where it is missing."""
    tables = np.zeros((table.n_columns, _LEVELS, 2))
    for j in range(table.n_columns):
        counts = table.tally(j).counts
        if len(counts) <= _LEVELS:
            tables[j, : len(counts)] = counts
        else:
            level = merge_levels(counts[:, 0] + counts[:, 1], _LEVELS)
            tables[j].T[:] = [np.bincount(level, part, _LEVELS) for part in counts.T]
    return tables


def blindness(tables: Floats) -> Floats:
    """Return how well a modest effect could hide in each column: near 1 with few rows or events.

    It is the likelihood ratio of that effect against none, had the data shown none.
    """
    mass, classes = tables.sum(axis=2), tables.sum(axis=1)
    n = mass.sum(axis=1).clip(1e-300)
    impurity = 1 - ((mass / n[:, None]) ** 2).sum(axis=1)
    information = classes[:, 0] * (classes[:, 1] / n) * impurity / 2
    return np.exp(-information * _MODEST_LOG_ODDS**2 / 2) * (np.count_nonzero(mass, axis=1) > 1)


def dependence_evidence(tables: Floats) -> Floats:
    """Return each column's log Bayes factor for depending on the label; -inf if it is constant.

    The alternative is a trend or any difference between levels, of a size that ranges from
    barely visible to plain.
    """
    free = tables.any(axis=2).sum(axis=1) - 1
    overall = _g_statistic(tables)
    # The chi-square of a trend overstates the evidence of a few rows; G does not.
    trend = np.minimum(_trend_statistic(tables), overall)
    spread = np.array([[4.0], [20.0], [100.0]])
    factors = np.concat(
        [
            statistic / 2 * spread / (1 + spread) - df / 2 * np.log1p(spread) + np.log(prior / 3)
            for statistic, df, prior in ((trend, 1, 0.75), (overall, free, 0.25))
        ]
    )
    return np.where(free > 0, logsumexp(factors, axis=0), -np.inf)


def dependence_probability(evidence: Floats) -> Floats:
    """Turn log Bayes factors into probabilities, learning the share of dependent columns.

    Among columns that mostly matter, modest evidence is enough; for a label that nothing
    explains, the largest of many chance associations is not.
    """
    varies = np.isfinite(evidence)
    log_odds = np.linspace(-14, 3, 35)[:, None]
    # Half of the prior says that nothing depends on the label; the rest is Jeffreys's.
    prior = np.sqrt(expit(log_odds) * expit(-log_odds))[:, 0]
    prior[0] = prior.sum()
    likelihood = np.logaddexp(0, log_odds + evidence[varies]) - np.logaddexp(0, log_odds)
    posterior = softmax(np.log(prior) + likelihood.sum(axis=1))
    return np.minimum(posterior @ expit(log_odds + evidence), 1)
