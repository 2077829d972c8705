"""How strong a confounder each measured covariate is, as a yardstick for hidden ones.

Refitting every model without each covariate would take long, and its noise would swamp a weak
one. Instead, the cross-fitted predictions are regressed on curves and products of the covariates,
and each covariate is dropped from that regression.
"""

from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit

from .._layout import split_name
from .._regression.glm import Target, solve
from .._typing import Floats, Indices, Mask
from ._aipw import TINY, effective_size
from ._basis import shapes, standardised
from ._encoding import encoded_columns
from ._population import tilt_over_propensity
from ._scores import Scores

_MAX_ROWS, _PRODUCTS = 20_000, 5
# With too many columns, any would stand in for any other, and each covariate would look harmless.
_MAX_COLUMNS, _ROWS_A_COLUMN = 200, 5
_RIDGE = 1e-3  # makes the levels of a category, whose sum is constant, solvable


class _Basis:
    """Columns that are made from the covariates, and which covariates each is made from."""

    def __init__(self, covariates: pd.DataFrame, sets: list[list[str]]) -> None:
        columns = encoded_columns(covariates)
        parts = [shapes(column.filled) for column in columns]
        member = np.array([[column.variable in names for column in columns] for names in sets])
        self.lines, self.line_sets = np.column_stack([part[0] for part in parts]), member
        self.curves = np.column_stack([curve for part in parts for curve in part])
        self.curve_sets = np.repeat(member, [len(part) for part in parts], axis=1)

    def fit(self, values: Floats, weights: Floats) -> tuple[Floats, Floats]:
        """Return the fitted values, and for each set of covariates the part that needs it."""

        def regress(design: Floats) -> tuple[Any, Any, Any]:
            design = np.column_stack([design, np.ones(len(design))])
            inverse = np.linalg.inv((design.T * weights) @ design + _RIDGE * np.eye(len(design.T)))
            return design, inverse, inverse @ (design.T @ (weights * values))

        def most_related(columns: Floats) -> Indices:
            size = np.abs(
                (weights * (values - weights @ values / (weights.sum() + TINY))) @ columns
            )
            most = min(_MAX_COLUMNS, int(effective_size(weights) / _ROWS_A_COLUMN) + 1)
            return np.sort(np.argsort(-size)[:most])

        kept, straight = most_related(self.curves), most_related(self.lines)
        curves, lines, line_sets = (
            self.curves[:, kept],
            self.lines[:, straight],
            self.line_sets[:, straight],
        )
        design, _, coef = regress(curves)
        left = weights * (values - design @ coef)
        gain = ((lines.T * left) @ lines) ** 2 / ((lines.T**2 * weights) @ lines**2 + _RIDGE)
        best = np.argsort(-np.triu(gain, 1), axis=None)[:_PRODUCTS]
        one, other = np.unravel_index(best, gain.shape)
        one, other = one[one < other], other[one < other]
        design, inverse, coef = regress(np.hstack([curves, lines[:, one] * lines[:, other]]))
        sets = np.hstack([self.curve_sets[:, kept], line_sets[:, one] | line_sets[:, other]])
        changes = [
            inverse[:, dropped] @ np.linalg.solve(inverse[np.ix_(dropped, dropped)], coef[dropped])
            for dropped in map(np.flatnonzero, sets)
        ]
        return design @ coef, changes @ design.T


def _treatment_shares(scores: Scores, basis: _Basis, rows: Mask) -> Floats:
    """Return by what share each set of covariates raises the mean square of the weights."""
    design = scores.design
    propensities, survey = design.propensities[:, rows] + 1e-9, design.study.survey[rows]
    either, shares = propensities.sum(axis=0), propensities.mean(axis=1, keepdims=True)
    treated = propensities[0] / either
    # A logistic regression attends least to subjects whose treatment is nearly certain.
    information = survey * treated * (1 - treated)
    fitted, parts = basis.fit(np.log(treated / (1 - treated)), information / information.mean())

    def mean_square(index: Floats) -> float:
        """Return it for propensities that know nothing but this index."""
        line = np.column_stack([standardised(index.round(9)), np.ones(len(index))])
        own = expit(
            line @ solve(line, Target(treated, True, None), np.full(2, 1e-6), np.zeros(2)).coef
        )
        known = either * np.stack([own, 1 - own])
        tilt, weights = tilt_over_propensity(design.population, known, shares)
        return survey @ (tilt * weights.sum(axis=0)) * survey.sum() / (survey @ tilt) ** 2

    whole = mean_square(fitted)
    return np.array([whole / mean_square(fitted - part) - 1 if part.any() else 0 for part in parts])


def _outcome_shares(scores: Scores, basis: _Basis, rows: Mask, j: int) -> Floats:
    """Return by what share the residual variance would grow without each set of covariates."""
    study = scores.design.study
    errors, gains = scores.errors(j), []
    seen = study.survey * scores.stand_for[:, j] * ~np.isnan(errors)
    for in_arm, predicted in zip(study.in_arm, scores.predicted[..., j], strict=True):
        weights = (seen * in_arm)[rows]
        gains.append(basis.fit(predicted[rows], weights)[1] ** 2 @ weights / seen[rows].sum())
    return np.sum(gains, axis=0) / (np.average(np.nan_to_num(errors) ** 2, weights=seen) + 1e-300)


def covariate_strengths(
    scores: Scores, targets: list[int], benchmarks: Any
) -> dict[int, list[tuple[str, float, float]]]:
    """List, for each target, (name, outcome share, treatment share), the strongest first."""
    covariates = scores.design.study.covariates
    named = [benchmarks] if isinstance(benchmarks, str) else benchmarks
    # A variable's visits count together, since each alone adds little to the others.
    columns = {name: [name] for name in covariates}
    variables = covariates.columns.groupby(covariates.columns.map(lambda name: split_name(name)[0]))
    columns |= {name: list(visits) for name, visits in variables.items()}
    if benchmarks is None or (isinstance(benchmarks, str) and benchmarks == "all"):
        named = list(dict.fromkeys(split_name(name)[0] for name in covariates))
    sets = [[names] if isinstance(names, str) else list(names) for names in named]
    if unknown := [name for names in sets for name in names if name not in columns]:
        raise ValueError(
            f"The benchmark {unknown[0]!r} is not a covariate. They begin {list(covariates)[:5]}."
        )
    if not sets:
        return {}
    rows = np.arange(len(covariates)) < _MAX_ROWS  # their order is random
    basis = _Basis(covariates[rows], [[c for name in one for c in columns[name]] for one in sets])
    treatment, found = np.clip(_treatment_shares(scores, basis, rows), 0, 1), {}
    for j in targets:
        outcome = np.clip(_outcome_shares(scores, basis, rows, j), 0, 1)
        order = np.argsort(-outcome * treatment / (1 + 1e-9 - treatment), kind="stable")
        order = order[:1] if benchmarks is None else order
        found[j] = [(" + ".join(sets[k]), outcome[k], treatment[k]) for k in order]
    return found
