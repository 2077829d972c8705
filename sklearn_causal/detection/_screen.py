"""Which columns depend on the label at all, allowing for how many were tried."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.special import chdtrc, erfc, expit, logsumexp, softmax, xlogy

from .._missing import fill_missing
from .._typing import Array, Floats, Indices, Mask
from .._validation.tally import tally
from ._table import Table

_LEVELS = 7
_SMALL_LOG_ODDS_RATIO = 0.15
_LEVEL_SPREADS = np.array([0.15, 0.4, 1.0])  # how far a category's levels may differ, in log odds


class Screened(NamedTuple):
    """For each column, the evidence that it depends on the label, and the resulting probability."""

    log_bayes_factor: Floats
    dependence: Floats
    lack_of_power: Floats
    p_value: Floats
    explained: Floats  # of an amount's ranks, as a share of the most that such levels could
    only_within: Mask  # whether the dependence shows only between a patient's own rows

    @property
    def share(self) -> float:
        """The share of the columns that depend on the label, among those that vary."""
        return float(self.dependence[np.isfinite(self.log_bayes_factor)].mean())


def screen(
    table: Table,
    categorical: Iterable[int] = (),
    one_hot: Iterable[list[int]] = (),
    groups: Indices | None = None,
) -> Screened:
    """Test each column's table of levels by class, leaving out the rows where it is missing."""
    tables = table.level_counts(_LEVELS)
    # Ranks vary less than a 0 or 1 with the same mean, so a row of them holds more information.
    mean = table.class_weights[1] / table.class_weights.sum()
    scale = mean * (1 - mean) / np.average((table.y - mean) ** 2, weights=table.weight)
    factors, p_values = _test_levels(scale * tables)
    for j in categorical:
        factors[j], p_values[j] = _test_category(scale * table.value_counts(j).counts)
    only_within = np.zeros(table.n_columns, dtype=bool)
    if groups is not None:
        within = _within_patients(table, groups)
        factor = np.where(np.isfinite(factors), _log_bayes_factor(within, 1), -np.inf)
        only_within = (factor > factors.clip(0)) & (p_values > 1e-3)
        factors = np.maximum(factors, factor)
        p_values = np.minimum(2 * np.minimum(p_values, chdtrc(1, within)), 1)
    for block in one_hot:
        levels = tables[block, 1]
        counts = np.vstack([levels, (table.class_weights - levels.sum(axis=0)).clip(0)])
        whole, _ = _test_category(scale * counts[counts.sum(axis=1) > 1e-6])
        factors[block] = factors[block].clip(max=whole)
    explained, power = _explained(tables), _lack_of_power(scale * tables)
    return Screened(
        factors, dependence_probability(factors), power, p_values, explained, only_within
    )


def _test_category(counts: Floats) -> tuple[float, float]:
    """Return the log Bayes factor of a random effect for each level, and Pearson's p-value."""
    mass, rate = counts.sum(axis=1), counts[:, 1].sum() / counts.sum().clip(1e-300)
    if len(counts) < 2 or not counts.sum(axis=0).all():
        return -np.inf, 1.0
    squares, information = (counts[:, 1] - rate * mass) ** 2, mass * rate * (1 - rate)
    variance = _LEVEL_SPREADS[:, None] ** 2
    by_level = squares / (information + 1 / variance) - np.log1p(variance * information)
    # The levels' mean is the label's, and is not theirs to explain.
    centring = np.log(np.sum(information / (1 + variance * information), 1) / information.sum())
    factor = logsumexp((by_level.sum(axis=1) - centring) / 2, b=1 / len(variance))
    return float(factor), float(chdtrc(len(counts) - 1, np.sum(squares / information)))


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


def _explained(tables: Floats) -> Floats:
    """Return the ranks' variance between levels, over what bands of the ranks would give."""
    mass = tables.sum(axis=2)
    share = mass / mass.sum(axis=1, keepdims=True).clip(1e-300)
    means = tables[..., 1] / mass.clip(1e-300)
    between = np.vecdot(share, (means - np.vecdot(share, means)[:, None]) ** 2)
    return 12 * between / (1 - np.vecdot(share, share**2)).clip(1e-9)


def _log_bayes_factor(chi2: Floats, df: Array | int) -> Floats:
    """Average over effects whose prior variance is g times their sampling variance."""
    g = np.array([[4.0], [20.0], [100.0]])
    return logsumexp(chi2 / 2 * g / (1 + g) - df / 2 * np.log1p(g), axis=0, b=1 / len(g))


def _within_patients(table: Table, groups: Indices) -> Floats:
    """Return the cluster-robust chi-square for the label following a column from visit to visit.

    Large differences between patients can hide such a trend from the test of all rows.
    """
    n = len(groups)
    by_patient = sparse.csr_array((table.weight, (groups, np.arange(n))))
    sizes = by_patient.sum(axis=1).clip(1e-300)
    change = table.y - (by_patient @ table.y / sizes)[groups]
    change[abs(change) < 1e-9] = 0
    X = sparse.csc_array(table.X) if table.sparse else table.X
    X = fill_missing(X, tally(X, table.weight).mean)
    scores = by_patient.multiply(change).tocsr() @ X
    # A column that never changes within a patient leaves only rounding error here.
    rounding = 1e-18 * (table.weight * change**2) @ (X * X) + 1e-300
    return scores.sum(axis=0) ** 2 / ((scores * scores).sum(axis=0) + rounding)


def _test_levels(tables: Floats) -> tuple[Floats, Floats]:
    """Return each column's log Bayes factor for dependence, -inf if constant, and its p-value.

    The alternative is a trend (three parts in four) or any difference between levels.
    """
    levels_df, overall = tables.any(axis=2).sum(axis=1) - 1, _g_statistic(tables)
    # The chi-square of a trend overstates the evidence of a few rows; G does not.
    trend = np.minimum(_trend_statistic(tables), overall)
    parts = _log_bayes_factor(trend, 1), _log_bayes_factor(overall, levels_df)
    factors = np.where(levels_df > 0, logsumexp(parts, axis=0, b=[[0.75], [0.25]]), -np.inf)
    return factors, trend_or_any_p_value(trend, overall, levels_df)


def trend_or_any_p_value(trend: Floats, overall: Floats, df: Array) -> Floats:
    """Join the chi-squares of a trend and of any difference, by a weighted Bonferroni bound."""
    p_value, several = erfc(np.sqrt(trend / 2)), df > 1  # the chi-square's tail, but far quicker
    of_any = chdtrc(df[several], overall[several])
    p_value[several] = np.minimum(p_value[several] / 0.75, of_any / 0.25)
    return p_value.clip(max=1)


def dependence_probability(log_bayes_factors: Floats, most: float = 3.0) -> Floats:
    """Return posterior probabilities, integrating over the unknown share of dependent columns.

    Among columns that mostly matter, modest evidence is enough; for a label that nothing
    explains, the largest of many chance associations is not. The share's log odds are at most
    ``most``.
    """
    log_odds = np.linspace(-14, most, 35)[:, None]  # a grid for the share
    # Half of the prior says that nothing depends on the label; the rest is Jeffreys's.
    prior = np.sqrt(expit(log_odds) * expit(-log_odds))[:, 0]
    prior[0] = prior.sum()
    # Thousands of rare codes share a few tables, and so a few factors.
    factors, which, repeats = np.unique(log_bayes_factors, return_inverse=True, return_counts=True)
    finite = np.isfinite(factors)
    likelihood = np.logaddexp(0, log_odds + factors[finite]) - np.logaddexp(0, log_odds)
    posterior = softmax(np.log(prior) + likelihood @ repeats[finite])
    return np.minimum(posterior @ expit(log_odds + factors), 1)[which]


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
