"""Whether the effect differs between subjects, and along which covariates.

With the R-learner's weights ``h`` and scores ``s``, the residual ``u = s - h * effect`` has mean
zero at every X if the effect is constant. So for any function ``z`` of X, centred with the weights
``h``, the sum of ``z * u`` is a test statistic, and ``sum(z * u) / sum(h * z**2)`` is the slope of
the effect along ``z``. Its variance is taken under the null hypothesis, by cluster, which errs on
the safe side where few subjects or clusters carry the sum.
"""

from typing import Any

import numpy as np
import pandas as pd
from scipy import stats
from sklearn.ensemble import HistGradientBoostingRegressor

from .._cohort.order import sum_by_group
from .._typing import Floats, Indices
from ._aipw import TINY
from ._basis import shapes
from ._encoding import Column, encoded_columns
from ._scores import Scores
from ._study import Study
from ._summary import labelled, target_estimates

ANY = "(any)"
_BLOCKS, _MIN_BLOCK, _MAX_FOR_TREES, _BINS = 4, 50, 50_000, 32


def _terms(z: Floats, h: Floats, u: Floats, clusters: Indices | None) -> Floats:
    """Return each cluster's part of the test statistic."""
    return sum_by_group((z - np.average(z, weights=h)) * u, clusters)


def _z_value(terms: Floats) -> float:
    return float(terms.sum() / (np.linalg.norm(terms) + TINY))


def _p_jointly(terms: Floats) -> float:
    """Test the (n_clusters, k) statistics together, which finds many small slopes."""
    total = terms.sum(axis=0)
    solved, _, rank, _ = np.linalg.lstsq(terms.T @ terms, total, rcond=1e-9)
    return float(stats.chi2.sf(total @ solved, max(rank, 1)))


def _p_by_trees(table: Floats, h: Floats, u: Floats, clusters: Indices | None) -> float:
    """Test whether trees predict the effect in new subjects, which finds products and thresholds.

    Each block is predicted from the earlier blocks alone. Ordinary cross-validation would make the
    blocks' statistics dependent, and the test too liberal (Wager 2024).
    """
    block = (np.arange(len(u)) if clusters is None else clusters) % _BLOCKS
    trees = HistGradientBoostingRegressor(
        max_iter=30, max_leaf_nodes=8, max_features=0.7, early_stopping=False, random_state=0
    )
    # With weights, the trees take long to find bins, unless a column has few values already.
    edges = np.quantile(table[:_MAX_FOR_TREES], np.arange(1, _BINS) / _BINS, axis=0)
    table, z = np.array([*map(np.searchsorted, edges.T, table.T)], float).T, np.zeros(len(u))
    for k in range(1, _BLOCKS):
        train, test = np.flatnonzero((block < k) & (h > 0))[:_MAX_FOR_TREES], block == k
        if len(train) >= _MIN_BLOCK and h[test].any():
            # Subjects whose treatment was nearly certain would otherwise have huge targets.
            weight = h[train] + 0.2 * h.mean()
            trees.fit(table[train], u[train] / weight, sample_weight=weight)
            z[test] = trees.predict(table[test])
            z[test] -= np.average(z[test], weights=h[test])
    return float(stats.norm.sf(_z_value(sum_by_group(z * u, clusters))))


def _distinct(columns: list[Column]) -> list[Column]:
    """Drop constant columns, and the first of two labels, which mirrors the second."""
    varied = [column for column in columns if np.ptp(column.filled)]
    return [
        column
        for column, following in zip(varied, [*varied[1:], None], strict=False)
        if not following
        or following.variable != column.variable
        or not np.all(column.values + following.values == 1)
    ]


def heterogeneity_table(scores: Scores, level: float) -> pd.DataFrame:
    """Return, for each target, a row for the overall test and one for each covariate."""
    usable = [j for j, one in enumerate(target_estimates(scores)) if one]
    return tests_of_scores(scores.design.study, {j: scores.r_learner(j) for j in usable}, level)


def tests_of_scores(
    study: Study, scores: dict[int, tuple[Floats, Floats]], level: float
) -> pd.DataFrame:
    """Make that table from the weights h and the scores s of each target, by its number."""
    columns, clusters = _distinct(encoded_columns(study.covariates)), study.baseline.clusters
    if not columns:
        raise ValueError("X has no covariate that varies, so the effect cannot vary along one.")
    table = np.array([column.filled for column in columns]).T
    quantile, rows = stats.norm.isf((1 - level) / 2 / len(columns)), []
    for j, (h, s) in scores.items():
        u = s - h * s.mean()
        found: list[dict[str, Any]] = []
        lines = []
        for column, values in zip(columns, table.T, strict=True):
            terms = [_terms(z, h, u, clusters) for z in shapes(values)]
            lines.append(terms[0])
            # Bonferroni's correction, with the least allowance for the curve.
            p = 2 * stats.norm.sf(np.abs([_z_value(part) for part in terms]))
            p = p / ([1.0] if len(p) == 1 else [0.4, 0.4, 0.2])
            centred = values - np.average(values, weights=h)
            unit = values.std() / (h @ centred**2 + 1e-300)
            slope, error = unit * terms[0].sum(), unit * np.linalg.norm(terms[0])
            row = {"covariate": column.name, "p_value": p.min() * len(columns), "slope": slope}
            found.append(
                row | {"lower": slope - quantile * error, "upper": slope + quantile * error}
            )
        found.sort(key=lambda row: row["p_value"])
        tests = [found[0]["p_value"], _p_jointly(np.transpose(lines))]
        tests.append(_p_by_trees(table, h, u, clusters))
        overall = np.min(np.sort(tests) * 3 / np.arange(1, 4))  # Simes's combination
        for row in [{"covariate": ANY, "p_value": overall}, *found]:
            rows.append((j, row | {"p_value": min(row["p_value"], 1.0)}))
    return labelled(study, rows, level)
