"""The whole regression: a few selected terms, nearly unshrunk, and a ridge part on all columns.

With the identity or the logit as the link::

    link(E[y | x]) = intercept + sum_k(a_k * term_k(x)) + sum_j(b_j * x_j / unit_j)
    b_j ~ Normal(0, variance of the block of column j)

The ridge part picks up many weak columns, none of which would be selected alone. They form one
block. The levels of each large category form another, which makes it a random effect.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from .._parts import part
from .._typing import Floats, Indices
from .columns import Columns
from .glm import Solution, Target, held_out, solve
from .index import creases
from .score_test import TERM_VARIANCE
from .search import select_terms
from .terms import Term, evaluate, line

_VARIANCE_STEPS = 6
_SKEWED = 0.9  # a column less correlated with its normal scores has these in the ridge part too
_MIN_GAIN = 2.0  # in held-out deviance, for the ridge part to be kept
_WIDE = 300  # with more columns, the ridge part is slow, so it is fitted only if a test suggests it
_FEW_TERMS = 4  # if the search adds more, a fit that starts from the ridge part is tried too
_UNDERSMOOTH = 10  # divides the penalty of the ridge part
# The creases' penalty, and their least and greatest number, were set on
# benchmarks/joint_confounders.py.
_CREASE_PENALTY, _CREASES = 6.0, (64, 200)
_MAX_CELLS = 2e7  # rows times columns in a fit, as far as the limits on rows allow
_ROW_LIMITS = 10_000, 200_000
_SEARCH_ROWS = 8_000


@part
class Regression:
    """A linear predictor. For several, ``coef`` and ``intercept`` have a further, last axis."""

    columns: Indices  # of the inputs, which enter as they are
    terms: list[Term]
    coef: Floats  # of the columns, then of the terms
    intercept: Floats


class Fit(NamedTuple):
    """A fitted regression, with by-products of the fit that are not saved."""

    model: Regression
    chosen: list[Term]  # the terms outside the ridge part
    held_out: Floats  # the linear predictor for each row, from a fit without it or its group


def _design(model: Regression, inputs: Floats) -> Floats:
    return np.concatenate([inputs[:, model.columns], evaluate(model.terms, inputs)], axis=1)


def predict(model: Regression, inputs: Floats) -> Floats:
    """Return the linear predictor: a mean, or log odds."""
    return _design(model, inputs) @ model.coef + model.intercept


def side_by_side(models: Sequence[Regression | None]) -> Regression:
    """Join regressions into one with a prediction for each; None stands for a constant 0."""
    real = [model for model in models if model is not None]
    columns = np.unique(np.concatenate([model.columns for model in real]))
    terms = [term for model in real for term in model.terms]
    coef, intercept = np.zeros((len(columns) + len(terms), len(models))), np.zeros(len(models))
    start = len(columns)
    for k, model in enumerate(models):
        if model is not None:
            own = np.arange(start, start := start + len(model.terms))
            coef[np.append(np.searchsorted(columns, model.columns), own), k] = model.coef
            intercept[k] = model.intercept
    return Regression(columns=columns, terms=terms, coef=coef, intercept=intercept)


class _Candidate(NamedTuple):
    model: Regression
    solution: Solution
    held_out: Floats
    penalty: Floats


def _with_intercept(model: Regression, inputs: Floats) -> Floats:
    return np.column_stack([_design(model, inputs), np.ones(len(inputs))])


def _fit_coefficients(
    model: Regression, inputs: Floats, target: Target, blocks: Indices, scale: Floats
) -> _Candidate:
    """Fit coefficients whose prior variance is ``scale`` times their block's.

    Block 0 holds the selected terms and the intercept, and its variance is fixed. The others
    maximise the marginal likelihood, by MacKay's update ``sum(coef**2 / scale) / sum(df)``, in
    which ``df`` is each coefficient's effective degrees of freedom.
    """
    n, design = len(inputs), _with_intercept(model, inputs)
    sizes = np.maximum(np.bincount(blocks, design.var(0) * scale), 1e-9)
    variance, noise, coef = 0.3 / sizes, target.copies, np.zeros(design.shape[1])
    for _ in range(_VARIANCE_STEPS if blocks.any() else 1):
        variance[0] = TERM_VARIANCE * noise if target.binary else 1e4 * noise
        penalty = noise / (variance[blocks] * scale)
        solution = solve(design, target, penalty, coef)
        coef, before = solution.coef, variance
        df = 1 - penalty * np.diag(np.linalg.inv(solution.hessian))
        variance = np.bincount(blocks, coef**2 / scale) / (np.bincount(blocks, df) + 1e-9)
        variance = np.clip(variance, 1e-6 / sizes, 1e3 / sizes)
        if not target.binary:
            noise = np.sum(solution.residual**2) / max(n / target.copies - df.sum(), 1) + 1e-6
        if np.all(np.abs(np.log(variance / before))[1:] < 0.2):
            break
    fitted = replace(model, coef=coef[:-1], intercept=coef[-1])
    return _Candidate(fitted, solution, held_out(design, solution, target.groups, design), penalty)


def _look_like_noise(values: Floats, residual: Floats) -> bool:
    """Tell whether the columns' mean score statistic is within one standard error of 1."""
    centred = values - values.mean(0)
    statistics = (residual @ centred) ** 2 / (residual**2 @ centred**2 + 1e-300)
    return bool(statistics.mean() < 1 + np.sqrt(2 / len(statistics)))


def _fit_terms(
    inputs: Floats, target: Target, columns: Columns, categories: Indices, chosen: list[Term]
) -> _Candidate:
    """Fit the chosen terms, with the ridge part if it lowers the held-out deviance."""
    varied, fixed = columns.varied, np.zeros(len(chosen) + 1, np.intp)
    bare = Regression(columns=varied[:0], terms=chosen, coef=np.empty(0), intercept=np.zeros(()))
    sparse = _fit_coefficients(bare, inputs, target, fixed, np.ones(len(fixed)))
    values, is_level = inputs[:, varied], categories[varied] > 0
    worth_testing = len(varied) > _WIDE and not is_level.any()
    if not varied.size or (worth_testing and _look_like_noise(values, sparse.solution.residual)):
        return sparse
    sample = columns.inputs[:, varied]
    correlation = np.mean(sample * columns.scores, 0) / sample.std(0) / columns.scores.std(0)
    skewed = [[columns.main_effects[k]] for k in np.flatnonzero(correlation < _SKEWED)]
    blocks = np.concatenate([categories[varied] + 1, np.ones(len(skewed), np.intp), fixed])
    # Levels are not standardised: a rare level's effect is no larger than a common one's.
    units = np.where(is_level, np.ptp(values, axis=0), values.std(0))
    scale = np.append(units**-2.0, np.ones(len(skewed) + len(fixed)))
    whole = replace(bare, columns=varied, terms=skewed + chosen)
    dense = _fit_coefficients(whole, inputs, target, blocks, scale)
    without, with_ridge = (target.losses(fit.held_out).sum() for fit in (sparse, dense))
    dispersion = 1 if target.binary else without / len(inputs)
    return dense if without - with_ridge > _MIN_GAIN * dispersion * target.copies else sparse


def _search_sample(target: Target) -> Indices:
    """Return the rows to select terms on, balanced by class, which only moves the intercept."""
    if not target.binary or len(target.y) <= _SEARCH_ROWS:
        return np.arange(min(len(target.y), _SEARCH_ROWS))
    rank = np.where(target.y > 0, target.y.cumsum(), (1 - target.y).cumsum())
    return np.sort(np.argsort(rank, kind="stable")[:_SEARCH_ROWS])


def _apart(forced: Sequence[Term | int]) -> list[int]:
    """List the columns that were forced in as they are, such as the treatment."""
    return [term for term in forced if not isinstance(term, list)]


def _select_and_fit(
    inputs: Floats, target: Target, forced: Sequence[Term | int], categories: Indices
) -> tuple[list[Term], _Candidate]:
    """Select terms without the ridge part and, if that is kept, again with it as a covariate."""
    n, sample = len(inputs), _search_sample(target)
    columns = Columns(inputs[sample])
    select = partial(select_terms, columns, target.take(sample), _apart(forced))
    fit_terms = partial(_fit_terms, inputs, target, columns, categories)
    given = [
        term if isinstance(term, list) else [line(term, columns.ordered[term])]
        for term in forced
        if isinstance(term, list) or term in columns.varied
    ][: n // 5 + 1]
    everything, no_offset = np.arange(len(columns.varied)), np.empty((len(sample), 0))
    # At first, levels are left to their random effect, or they would use up the limit on terms.
    not_levels = everything[categories[columns.varied] == 0]
    chosen = select(given, no_offset, not_levels)
    fit = fit_terms(chosen)
    if not fit.model.columns.size and len(not_levels) == len(everything):
        return chosen, fit
    fits = [(chosen, fit)]
    # Many terms may be a random few of many equally weak columns, which the ridge fits better.
    if len(chosen) > len(given) + _FEW_TERMS:
        fits.append((given, fit_terms(given)))
    for k, (terms, fit) in enumerate(fits):
        # Use the fitted values. Held-out ones differ from them by a multiple of the residual,
        # so together with the columns they would leak y.
        ridge = fit.model.columns.size
        offset = predict(fit.model, inputs[sample])[:, None] if ridge else no_offset
        if len(more := select(terms, offset, everything)) > len(terms):
            fits[k] = more, fit_terms(more)

    def criterion(terms: list[Term], fit: _Candidate) -> float:
        loss = target.losses(fit.held_out).sum()
        # The held-out rows helped to select the terms, so each term is penalised as well.
        return (loss if target.binary else n * np.log(loss + 1e-300)) + 4 * len(terms)

    return min(fits, key=lambda pair: criterion(*pair))


def fit_regression(
    inputs: Floats,
    y: Floats,
    *,
    binary: bool = False,
    categories: Indices | None = None,
    groups: Indices | None = None,
    forced: Sequence[Term | int] = (),
    asked: Floats | None = None,
    undersmooth: bool = False,
) -> Fit:
    """Regress y on the inputs, finding curves, thresholds and products among many columns.

    Parameters
    ----------
    inputs : ndarray of shape (n, d)
        Without gaps, and in random order, since the first 10,000 to 200,000 rows are used.
    y : ndarray of shape (n,)
        Rows with NaN are only predicted.
    binary : bool, default=False
        Whether y is 0 or 1, and the regression logistic.
    categories : ndarray, default=None
        For each of the first columns: 0 or, for a level of a category with many, that category's
        number, from 1.
    groups : ndarray of shape (n,), default=None
        The patient of each row, numbered from 0.
    forced : sequence of terms or column numbers, default=()
        What to include without a test.
    asked : ndarray of shape (k, n, d), default=None
        Other inputs for each row, such as under another treatment, to give ``held_out`` for.
    undersmooth : bool, default=False
        Whether to fit more closely than is best for prediction, since what is left out still
        confounds, whereas noise averages out. The ridge part is shrunk less and, unless y is
        binary, columns that act together get a flexible surface. Only ``held_out`` is affected.
    """
    most = int(np.clip(_MAX_CELLS / max(inputs.shape[1], 1), *_ROW_LIMITS))
    rows = np.flatnonzero(~np.isnan(y))[:most]
    centre, spread = (0.0, 1.0) if binary else (y[rows].mean(), y[rows].std() or 1.0)
    target = Target((y[rows] - centre) / spread, binary, None if groups is None else groups[rows])
    categories = np.zeros(0, np.intp) if categories is None else categories
    categories = np.pad(categories, (0, inputs.shape[1] - len(categories)))
    chosen, fit = _select_and_fit(inputs[rows], target, forced, categories)
    model, solution, views = fit.model, fit.solution, inputs[None] if asked is None else asked
    count = int(np.clip(min(len(rows) / 5, _MAX_CELLS / 2 / len(rows)), *_CREASES))
    flexible = chosen if undersmooth and not binary else []
    surface = creases(flexible, inputs[rows[:_SEARCH_ROWS]], _apart(forced), count)

    def design_of(some: Floats) -> Floats:
        return np.hstack([_with_intercept(model, some), surface(some)])

    predictor, others = np.empty(views.shape[:2]), np.delete(np.arange(len(y)), rows)
    if undersmooth or asked is not None:
        design = design_of(inputs[rows])
        if undersmooth:
            penalty = np.full(design.shape[1], _CREASE_PENALTY)
            penalty[: len(fit.penalty)] = fit.penalty
            penalty[: len(model.coef) - len(chosen)] /= _UNDERSMOOTH
            solution = solve(design, target, penalty, np.zeros(len(penalty)))
        designs = np.stack([design_of(view[rows]) for view in views])
        predictor[:, rows] = held_out(design, solution, target.groups, designs)
    else:
        predictor[:, rows] = fit.held_out
    for some in np.array_split(others, len(others) // most + 1):
        predictor[:, some] = [design_of(view[some]) @ solution.coef for view in views]
    model = replace(model, coef=spread * model.coef, intercept=centre + spread * model.intercept)
    return Fit(model, chosen, centre + spread * (predictor[0] if asked is None else predictor))
