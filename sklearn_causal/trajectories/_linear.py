"""A Bayesian linear model of one outcome, which carries the forecast where subjects are few.

Each coefficient is a smooth function of time, a short cosine series. Groups of coefficients have
a prior variance each, learned from the data: the outcome's own last value can then go unshrunk
while a weak covariate, or an interaction with the treatment, is shrunk hard.
"""

from typing import NamedTuple, TypedDict

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import cho_factor, cho_solve, solve_triangular

from .._cohort.order import sum_by_group
from .._typing import Floats, Indices

DRAWS = 40
_MAX_COEFFICIENTS = 1200
_STEPS = 8
_FOLDS = 5

# For each kind of column: the most cosines, and the outcome variance it is expected to explain.
_MAIN = {
    "intercept": (99, 1.0),
    "treatment": (99, 0.5),
    "own last": (99, 0.5),
    "term": (4, 0.5),
    "score": (3, 0.3),
    "own": (3, 0.05),
    "static": (3, 0.05),
    "last": (3, 0.03),
    "history": (2, 0.02),
    "gap": (1, 0.005),
}
_INTERACTION = 0.1  # of the main effect's expected variance
_PRIOR_WEIGHT = 1.0  # in coefficients


class Linear(TypedDict):
    """The posterior, as a mean and fixed draws around it."""

    columns: Indices  # of the design matrix
    coef: Floats  # (1 + DRAWS, columns, knots): the mean, then each draw's departure from it


class _Terms(NamedTuple):
    """The coefficients: a column of the design and a cosine each."""

    column: Indices
    degree: Indices
    group: Indices
    expected: Floats  # the prior variance, one a group


def design(inputs: Floats, code: Floats, columns: Indices) -> Floats:
    """Return chosen columns of ``[1, inputs]`` times ``[1, code]``."""
    ones = np.ones((len(code), 1))
    main = np.hstack([ones, inputs])
    by, column = np.divmod(columns, main.shape[1])
    return main[:, column] * np.hstack([ones, code])[:, by]


def column_kinds(
    n_static: int, n_variables: int, n_knots: int, own: int, n_scores: int, n_terms: int
) -> NDArray[np.str_]:
    """Label the inputs: the summary, its gaps, the balancing scores, then the chosen terms.

    ``own`` is the outcome's place among the history's variables, or -1.
    """
    curves = np.full((n_variables, n_knots), "history", dtype="U8")
    curves[:, -1] = "last"
    if own >= 0:
        curves[own], curves[own, -1] = "own", "own last"
    summary = ["static"] * n_static + curves.ravel().tolist()
    return np.array(summary + ["gap"] * len(summary) + ["score"] * n_scores + ["term"] * n_terms)


def _choose_terms(kinds: NDArray[np.str_], n_code: int, n_knots: int) -> _Terms:
    """List the coefficients by group, the most needed first, until there are too many."""
    groups: list[tuple[float, Indices, int, float]] = []
    shifts = len(kinds) * np.arange(1, n_code + 1)
    for kind, (most, share) in _MAIN.items():
        columns = shifts if kind == "treatment" else np.flatnonzero(kinds == kind)
        groups += [(0 if most > 3 else k, columns, k, share) for k in range(min(most, n_knots))]
        if kind not in ("intercept", "treatment", "gap"):
            columns, share = np.add.outer(shifts, columns).ravel(), _INTERACTION * share
            groups += [(1.5 + k, columns, k, share) for k in range(min(most - 1, 3, n_knots))]
    kept: list[tuple[Indices, int, float]] = []
    for rank, columns, k, share in sorted(groups, key=lambda group: group[0]):
        size = len(columns) + sum(len(group[0]) for group in kept)
        if len(columns) and (rank == 0 or size <= _MAX_COEFFICIENTS):
            kept.append((columns, k, share / len(columns) / (1 + 3 * k) ** 2))
    group = np.repeat(np.arange(len(kept)), [len(columns) for columns, _, _ in kept])
    lists, degrees, expected = zip(*kept, strict=True)
    return _Terms(np.concatenate(lists), np.array(degrees)[group], group, np.array(expected))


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


def fit_linear(
    inputs: Floats,
    code: Floats,
    kinds: NDArray[np.str_],
    y: Floats,
    weights: Floats,
    held: Indices,
    groups: Indices | None,
    rng: np.random.Generator,
) -> tuple[Linear, Floats]:
    """Fit the model to ``y``, (n, visits) with gaps, which ``weights`` interpolate from knots.

    Returns
    -------
    model : Linear
    held_out : ndarray of shape (1 + DRAWS, len(held), knots)
        The forecasts for the subjects ``held``, from fits without them.
    """
    n_knots = weights.shape[2]
    kinds = np.append("intercept", np.where(np.ptp(inputs, axis=0) > 1e-9, kinds, ""))
    terms = _choose_terms(kinds, code.shape[1], n_knots)
    columns, place = np.unique(terms.column, return_inverse=True)
    x = design(inputs, code, columns)

    cosines = np.cos(np.outer(np.arange(n_knots) + 0.5, np.arange(n_knots)) * np.pi / n_knots)
    cosines /= np.sqrt(np.mean(cosines**2, axis=0))
    in_time = weights @ cosines * ~np.isnan(y)[..., None]
    gram, moment = in_time.mT @ in_time, np.einsum("nvk,nv->nk", in_time, np.nan_to_num(y))
    matrix, target = _normal_equations(x, place, terms.degree, gram, moment)

    def by_degree(coef: Floats) -> Floats:
        table = np.zeros((*coef.shape[:-1], len(columns), n_knots))
        table[..., place, terms.degree] = coef
        return table

    # MacKay's updates. Visits of one subject are not independent, so each cosine has its own
    # noise: the variance, across patients, of their residuals' projection on it.
    variance, noise = terms.expected, np.full(n_knots, 0.5)
    for _ in range(_STEPS):
        penalty = noise[terms.degree] / variance[terms.group]
        inverse = cho_solve(cho_factor(matrix + np.diag(penalty)), np.eye(len(matrix)))
        coef, used = inverse @ target, 1 - penalty * np.diag(inverse)
        score = moment - np.einsum("njk,nk->nj", gram, x @ by_degree(coef))
        score = sum_by_group(score, groups)
        free = np.maximum(1 - np.bincount(terms.degree, used) / len(y), 0.1)
        noise = (np.sum(score**2, axis=0) + 1e-5 * len(y)) / (np.einsum("nkk->k", gram) + 1e-9)
        noise = noise / free
        size = np.bincount(terms.group, coef**2) + _PRIOR_WEIGHT * terms.expected
        variance = size / (np.bincount(terms.group, used) + _PRIOR_WEIGHT)
    penalty = noise[terms.degree] / variance[terms.group]
    draws = rng.standard_normal((len(matrix), DRAWS)) / np.sqrt(DRAWS)

    def posterior(matrix: Floats, target: Floats) -> Floats:
        factor = cho_factor(matrix + np.diag(penalty))
        departures = solve_triangular(factor[0], draws).T * np.sqrt(noise[terms.degree])
        return by_degree(np.vstack([cho_solve(factor, target), departures])) @ cosines.T

    held_out = np.empty((1 + DRAWS, len(held), n_knots))
    folds = (np.arange(len(y)) if groups is None else groups) % _FOLDS
    for fold in np.unique(folds[held]):
        asked = folds[held] == fold
        rows = (
            held[asked] if groups is None else np.flatnonzero(np.isin(groups, groups[held[asked]]))
        )
        less, fewer = _normal_equations(x[rows], place, terms.degree, gram[rows], moment[rows])
        held_out[:, asked] = x[held[asked]] @ posterior(matrix - less, target - fewer)
    return Linear(columns=columns, coef=posterior(matrix, target)), held_out


def apply_linear(model: Linear, inputs: Floats, code: Floats) -> Floats:
    """Return the mean and the draws' departures from it, (1 + DRAWS, n, knots)."""
    return design(inputs, code, model["columns"]) @ model["coef"]


def variance_of_gaps(model: Linear, gaps: Floats) -> Floats:
    """Return, as (n, knots), the variance added by not knowing a share of each first input."""
    main = (model["columns"] > 0) & (model["columns"] <= gaps.shape[1])
    return gaps[:, model["columns"][main] - 1] @ model["coef"][0, main] ** 2
