"""Which columns depend on the label at all, allowing for how many were tried."""

from typing import NamedTuple

import numpy as np
from scipy.special import expit, logsumexp, softmax, xlogy

from ..._typing import Floats
from .._table import Table, merge_levels

_LEVELS = 7
_SMALL_LOG_ODDS_RATIO = 0.15


class Screened(NamedTuple):
    """For each column, the evidence that it depends on the label, and the resulting probability."""

    log_bayes_factor: Floats
    dependence: Floats
    lack_of_power: Floats

    @property
    def connected(self) -> Floats:
        """The probability of a path to the label in the graph, even one that shows no dependence.

        Paths can cancel. The more of the columns are dependent, the likelier that is of the rest.
        """
        share = self.dependence[np.isfinite(self.log_bayes_factor)].mean()
        return self.dependence + (1 - self.dependence) * share


def screen(table: Table) -> Screened:
    """Test each column's table of levels by class, leaving out the rows where it is missing."""
    tables = np.zeros((table.n_columns, _LEVELS, 2))
    for j in range(table.n_columns):
        counts = table.value_counts(j).counts
        if len(counts) <= _LEVELS:
            tables[j, : len(counts)] = counts
        else:
            level = merge_levels(counts[:, 0] + counts[:, 1], _LEVELS)
            tables[j].T[:] = [np.bincount(level, part, _LEVELS) for part in counts.T]
    factors = _log_bayes_factors(tables)
    return Screened(factors, dependence_probability(factors), _lack_of_power(tables))


def _g_statistic(tables: Floats) -> Floats:
    rows, classes = tables.sum(axis=2, keepdims=True), tables.sum(axis=1, keepdims=True)
    expected = rows * (classes / rows.sum(axis=1, keepdims=True).clip(1e-300))
    return 2 * xlogy(tables, tables / expected.clip(1e-300)).sum(axis=(1, 2)).clip(0)


def _trend_statistic(tables: Floats) -> Floats:
    """Return the Cochran-Armitage chi-square."""
    mass = tables.sum(axis=2)
    n = mass.sum(axis=1, keepdims=True).clip(1e-300)
    level = np.arange(_LEVELS) - (mass @ np.arange(_LEVELS))[:, None] / n
    rate = tables[..., 1].sum(axis=1) / n[:, 0]
    variance = rate * (1 - rate) * (mass * level**2).sum(axis=1)
    return (tables[..., 1] * level).sum(axis=1) ** 2 / (variance + 1e-12)


def _log_bayes_factors(tables: Floats) -> Floats:
    """Return each column's log Bayes factor for depending on the label; -inf if it is constant.

    If an effect's prior variance is g times its sampling variance, a chi-square gives
    ``chi2 / 2 * g / (1 + g) - df / 2 * log(1 + g)``. The alternative mixes three values of g, for
    a trend (three parts in four) and for any difference between levels.
    """
    levels_df, overall = tables.any(axis=2).sum(axis=1) - 1, _g_statistic(tables)
    # The chi-square of a trend overstates the evidence of a few rows; G does not.
    trend = np.minimum(_trend_statistic(tables), overall)
    g = np.array([[4.0], [20.0], [100.0]])
    factors = [
        chi2 / 2 * g / (1 + g) - df / 2 * np.log1p(g) + np.log(prior / 3)
        for chi2, df, prior in ((trend, 1, 0.75), (overall, levels_df, 0.25))
    ]
    return np.where(levels_df > 0, logsumexp(factors, axis=(0, 1)), -np.inf)


def dependence_probability(log_bayes_factors: Floats) -> Floats:
    """Return posterior probabilities, integrating over the unknown share of dependent columns.

    Among columns that mostly matter, modest evidence is enough; for a label that nothing
    explains, the largest of many chance associations is not.
    """
    log_odds = np.linspace(-14, 3, 35)[:, None]  # a grid for the share
    # Half of the prior says that nothing depends on the label; the rest is Jeffreys's.
    prior = np.sqrt(expit(log_odds) * expit(-log_odds))[:, 0]
    prior[0] = prior.sum()
    finite = log_bayes_factors[np.isfinite(log_bayes_factors)]
    likelihood = np.logaddexp(0, log_odds + finite) - np.logaddexp(0, log_odds)
    posterior = softmax(np.log(prior) + likelihood.sum(axis=1))
    return np.minimum(posterior @ expit(log_odds + log_bayes_factors), 1)


def _lack_of_power(tables: Floats) -> Floats:
    """Return the likelihood ratio of a small effect against none, had the data shown none.

    It is near 1 with too few rows or events to rule that effect out, and near 0 with enough.
    """
    mass, classes = tables.sum(axis=2), tables.sum(axis=1)
    n = mass.sum(axis=1).clip(1e-300)
    gini = 1 - ((mass / n[:, None]) ** 2).sum(axis=1)
    information = classes[:, 0] * (classes[:, 1] / n) * gini / 2
    varies = np.count_nonzero(mass, axis=1) > 1
    return np.exp(-information * _SMALL_LOG_ODDS_RATIO**2 / 2) * varies
