"""A Bayesian linear model of one outcome, which carries the forecast where subjects are few.

    y(t) = sum_j x_j sum_k beta_jk cos(k pi t) + noise,    beta_jk ~ N(0, variance of its block)

The columns x are ``[1, inputs]`` times ``[1, controls]``, and each has a short cosine series in
time. Blocks of coefficients have a prior variance each, learned by maximising the evidence: the
outcome's own last value can then go unshrunk while a weak covariate, or an interaction with the
treatment, is shrunk hard.
"""

from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.linalg import cho_factor, cho_solve, cholesky, solve_triangular
from scipy.linalg.lapack import dtrtri

from ..._cohort.order import sum_by_group
from ..._parts import part
from ..._typing import Array, Floats, Indices
from .blend import LinearForecast

_DRAWS = 40
_MAX_COEFFICIENTS = 1200
_STEPS = 8
_FOLDS = 5

# For each kind of column: the most cosines, and the outcome variance it is expected to explain.
_PRIORS = {
    "intercept": (99, 1.0),
    "treatment": (99, 0.5),
    "own last": (99, 0.5),
    "term": (4, 0.5),
    "score": (3, 0.3),
    "own": (3, 0.05),
    "static": (3, 0.05),
    "last": (3, 0.03),
    "history": (2, 0.02),
    "missing": (1, 0.005),
    "kernel": (3, 0.1),
}
_INTERACTION = 0.1  # of the main effect's expected variance
_PRIOR_WEIGHT = 1.0  # in coefficients


def _design(table: Floats, controls: Floats, columns: Indices) -> Floats:
    """Return chosen columns of ``[1, table]`` times ``[1, controls]``."""
    ones = np.ones((len(controls), 1))
    by, column = np.divmod(columns, 1 + table.shape[1])
    table, controls = (np.concatenate([ones, part], axis=1) for part in (table, controls))
    return table[:, column] * controls[:, by]


@part
class LinearModel:
    """The posterior, as a mean and fixed draws around it."""

    columns: Indices  # of the design matrix, ascending
    coef: Floats  # (1 + draws, columns, knots): the mean, then each draw's deviation from it

    @cached_property
    def _by_column(self) -> Floats:
        """The coefficients laid out so that one product gives all the draws."""
        return np.hstack(list(self.coef))

    def predict(
        self, table: Floats, controls: Floats, missing: Floats, *, draws: bool = True
    ) -> LinearForecast:
        """Forecast at the knots. ``missing`` is the unknown share of each of the first inputs."""
        design = _design(table, controls, self.columns)
        if draws:
            each = (
                (design @ self._by_column)
                .reshape(len(design), *self.coef.shape[::2])
                .swapaxes(0, 1)
            )
        else:
            each = design @ self.coef[:1]
        # An input has a variance of 1, so an unknown one adds its squared coefficient.
        main = slice(*self.columns.searchsorted([1, 1 + missing.shape[1]]))
        variance = missing[:, self.columns[main] - 1] @ self.coef[0, main] ** 2
        return LinearForecast(each[0], each[1:], variance)


class LinearProblem(NamedTuple):
    """What a linear model learns from."""

    table: Floats  # (n, inputs)
    kinds: Array  # (inputs,): a key of _PRIORS for each
    missing: Floats  # as in LinearModel.predict
    controls: Floats  # (n, n_controls)
    y: Floats  # (n, visits), with gaps
    splines: Floats  # (n, visits, knots)
    groups: Indices | None
    interaction: float = _INTERACTION


class _Coefficients(NamedTuple):
    """Each coefficient's column of the design, cosine and block."""

    column: Indices
    degree: Indices
    block: Indices
    expected: Floats  # the prior variance, one a block


def _choose_coefficients(
    kinds: Array, n_controls: int, n_knots: int, interaction: float
) -> _Coefficients:
    """List the coefficients by block, the most needed first, until there are too many."""
    # Each block is a rank, the design's columns, a cosine and the variance to explain.
    blocks: list[tuple[float, Indices, int, float]] = []
    shifts = len(kinds) * np.arange(1, n_controls + 1)
    for kind, (most, share) in _PRIORS.items():
        columns = shifts if kind == "treatment" else np.flatnonzero(kinds == kind)
        blocks += [(0 if most > 3 else k, columns, k, share) for k in range(min(most, n_knots))]
        if kind not in ("intercept", "treatment", "missing"):
            # Under any link, an effect may well be in proportion to the outcome's last value.
            share *= _INTERACTION if kind == "own last" else interaction
            columns = np.add.outer(shifts, columns).ravel()
            blocks += [(1.5 + k, columns, k, share) for k in range(min(most - 1, 3, n_knots))]
    kept: list[tuple[Indices, int, float]] = []
    for rank, columns, k, share in sorted(blocks, key=lambda block: block[0]):
        size = len(columns) + sum(len(block[0]) for block in kept)
        if len(columns) and (rank == 0 or size <= _MAX_COEFFICIENTS):
            kept.append((columns, k, share / len(columns) / (1 + 3 * k) ** 2))
    block = np.repeat(np.arange(len(kept)), [len(columns) for columns, _, _ in kept])
    lists, degrees, expected = zip(*kept, strict=True)
    return _Coefficients(np.concatenate(lists), np.array(degrees)[block], block, np.array(expected))


def _normal_equations(
    x: Floats, place: Indices, degree: Indices, gram: Floats, moment: Floats
) -> tuple[Floats, Floats]:
    """Sum over subjects; ``gram`` and ``moment`` have already summed over each one's visits."""
    matrix, target = np.empty((len(place),) * 2), np.empty(len(place))
    blocks = [np.flatnonzero(degree == k) for k in range(degree.max() + 1)]
    parts = [x[:, place[block]] for block in blocks]
    for j, (rows, left) in enumerate(zip(blocks, parts, strict=True)):
        target[rows] = moment[:, j] @ left
        for k in range(j + 1):
            product = left.T @ (parts[k] * gram[:, j, k, None])
            matrix[np.ix_(rows, blocks[k])], matrix[np.ix_(blocks[k], rows)] = product, product.T
    return matrix, target


def _fit_variances(
    terms: _Coefficients,
    matrix: Floats,
    target: Floats,
    noise_of: Callable[[Floats], Floats],
    n: int,
    n_knots: int,
    steps: int,
) -> tuple[Floats, Floats]:
    """Return each coefficient's ridge penalty and noise variance, by MacKay's updates."""
    variance, noise = terms.expected, np.full(n_knots, 0.5)
    for _ in range(steps):
        penalty = noise[terms.degree] / variance[terms.block]
        root = dtrtri(cholesky(matrix + np.diag(penalty)))[0]  # the inverse is root @ root.T
        coef, degrees_of_freedom = root @ (target @ root), 1 - penalty * np.vecdot(root, root)
        noise = noise_of(coef) / np.maximum(
            1 - np.bincount(terms.degree, degrees_of_freedom) / n, 0.1
        )
        size = np.bincount(terms.block, coef**2) + _PRIOR_WEIGHT * terms.expected
        variance = size / (np.bincount(terms.block, degrees_of_freedom) + _PRIOR_WEIGHT)
    return noise[terms.degree] / variance[terms.block], noise[terms.degree]


def fit_linear(
    problem: LinearProblem, held_out: Indices, rng: np.random.Generator, steps: int = _STEPS
) -> tuple[LinearModel, LinearForecast]:
    """Fit the model, and forecast the rows ``held_out`` from fits without them."""
    table, kinds, missing, controls, y, splines, groups, interaction = problem
    n, _, n_knots = splines.shape
    kinds = np.append("intercept", np.where(np.ptp(table, axis=0) > 1e-9, kinds, ""))
    terms = _choose_coefficients(kinds, controls.shape[1], n_knots, interaction)
    columns, place = np.unique(terms.column, return_inverse=True)
    x = _design(table, controls, columns)

    cosines = np.cos(np.outer(np.arange(n_knots) + 0.5, np.arange(n_knots)) * np.pi / n_knots)
    cosines /= np.sqrt(np.mean(cosines**2, axis=0))
    in_time = splines @ cosines * ~np.isnan(y)[..., None]
    gram, moment = in_time.mT @ in_time, np.einsum("nvk,nv->nk", in_time, np.nan_to_num(y))
    matrix, target = _normal_equations(x, place, terms.degree, gram, moment)

    def by_degree(coef: Floats) -> Floats:
        result = np.zeros((*coef.shape[:-1], len(columns), n_knots))
        result[..., place, terms.degree] = coef
        return result

    def noise_of(coef: Floats) -> Floats:
        # Visits of one subject are not independent, so each cosine has its own noise: the
        # variance, across patients, of their residuals' projection on it.
        score = sum_by_group(moment - np.einsum("njk,nk->nj", gram, x @ by_degree(coef)), groups)
        return (np.sum(score**2, axis=0) + 1e-5 * n) / (np.einsum("nkk->k", gram) + 1e-9)

    penalty, noise = _fit_variances(terms, matrix, target, noise_of, n, n_knots, steps)
    draws = rng.standard_normal((len(matrix), _DRAWS)) / np.sqrt(_DRAWS)

    def posterior(matrix: Floats, target: Floats) -> LinearModel:
        factor = cho_factor(matrix + np.diag(penalty))
        deviations = solve_triangular(factor[0], draws).T * np.sqrt(noise)
        coef = by_degree(np.vstack([cho_solve(factor, target), deviations])) @ cosines.T
        return LinearModel(columns=columns, coef=coef)

    model, patient = posterior(matrix, target), np.arange(n) if groups is None else groups
    forecast = model.predict(table[held_out], controls[held_out], missing[held_out])
    folds = patient[held_out] % _FOLDS
    for fold in np.unique(folds):
        asked = held_out[folds == fold]
        rows = np.isin(patient, patient[asked])
        less, fewer = _normal_equations(x[rows], place, terms.degree, gram[rows], moment[rows])
        each = x[asked] @ posterior(matrix - less, target - fewer).coef
        forecast.mean[folds == fold], forecast.deviations[:, folds == fold] = each[0], each[1:]
    return model, forecast


def no_linear_model(
    problem: LinearProblem, held_out: Indices, rng: np.random.Generator
) -> tuple[LinearModel, LinearForecast]:
    """Stand in for :func:`fit_linear` with a model that has no columns, and so forecasts zero."""
    model = LinearModel(columns=held_out[:0], coef=np.zeros((2, 0, problem.splines.shape[2])))
    parts = problem.table, problem.controls, problem.missing
    return model, model.predict(*(part[held_out] for part in parts))
