"""From a subject's covariates to the columns of the linear hazard."""

from typing import NamedTuple

import numpy as np

from .._cohort.covariates import Covariates
from .._cohort.features import Scaling
from .._parts import part
from .._regression import Term, evaluate
from .._regression.terms import normal_score
from .._typing import Floats, Indices, Mask

_MANY_VALUES = 6  # a column with fewer gets no curve
_ROWS = 10_000
_SHAPES = 6  # of each variable's history
# The share of a history's variance below which a shape fades. Set on the flares of
# benchmarks/survival_diseases.py.
_FAINT = 0.05


class Columns(NamedTuple):
    """Centred inputs of one kind, on a scale of about 1."""

    values: Floats  # (n, columns), or (n, intervals, columns) if they change with time
    source: Indices  # the variable that each column describes

    def take(self, rows: slice | Indices | Mask) -> "Columns":
        """Select subjects."""
        return self._replace(values=self.values[rows])


def _bends(scores: list[Term], summary: Floats) -> tuple[Floats, Floats]:
    """Return some columns' normal scores and their squares, and the columns themselves, twice."""
    values = evaluate(scores, summary)
    return np.hstack([values, values**2]), summary[:, 2 * [term[0][0] for term in scores]]


def _shapes(curves: Floats) -> Floats:
    """Return the maps from (variables, n, knots) curves to their principal components.

    The level makes up most of a history, but a slope or a passing rise can matter as much. So
    the components get about the same variance, and with it the same prior.
    """
    variances, axes = np.linalg.eigh(curves.mT @ curves / np.prod(curves.shape[1:]))
    axes = axes[..., -_SHAPES:] / np.sqrt(variances[:, None, -_SHAPES:] + _FAINT)
    return np.asarray(axes / np.sqrt(np.mean((curves @ axes) ** 2, (1, 2), keepdims=True) + 1e-9))


def _curves(summary: Floats, n_variables: int, n_knots: int) -> Floats:
    """Return the last columns of the summary as (variables, n, knots)."""
    own = summary[:, summary.shape[1] - n_variables * n_knots :]
    return own.reshape(len(own), n_variables, n_knots).swapaxes(0, 1)


@part
class HazardInputs:
    """A record's static and latest values, their curves and gaps, and its history's shapes."""

    source: Indices  # for each column of the summary: its variable, or the category of a level
    kinds: dict[str, Indices]  # the columns of the summary that are of each kind
    scores: list[Term]  # the normal scores of those that get a curve
    projection: Floats  # (3, 2 * scores): each bend's mean, slope on its column, and spread
    missing_mean: Floats
    shapes: Floats  # (variables, knots, shapes); no variables if there is a single visit

    def columns(self, covariates: Covariates) -> dict[str, Columns]:
        """Return the inputs by their kind."""
        summary, (mean, slope, spread) = covariates.summary, self.projection
        bends, lines = _bends(self.scores, summary)
        ranks, squares = np.split((bends - mean - slope * lines) / spread, 2, axis=1)
        tables = {"missing": covariates.missing - self.missing_mean}
        curved = self.source[[term[0][0] for term in self.scores]]
        history = _curves(summary, *self.shapes.shape[:2]) @ self.shapes
        history = history.swapaxes(0, 1).reshape(len(summary), -1)
        return {
            kind: Columns(tables.get(kind, summary)[:, own], self.source[own])
            for kind, own in self.kinds.items()
        } | {
            "history": Columns(history, np.arange(history.shape[1])),
            "rank": Columns(ranks, curved),
            "square": Columns(squares, curved),
        }


def fit_hazard_inputs(
    covariates: Covariates, scaling: Scaling, categories: Indices
) -> HazardInputs:
    """Choose the columns. The arguments are those of a ``Baseline``."""
    summary, missing = covariates.summary[:_ROWS], covariates.missing[:_ROWS]
    place, n_static, n_knots = np.arange(len(summary.T)), len(scaling.static.T), len(scaling.knots)
    static, (variable, knot) = place < n_static, np.divmod(place - n_static, n_knots)
    source = np.where(static, place, n_static + variable)
    levels = np.flatnonzero(categories)
    source[levels] = len(place) + categories[levels]

    ordered = np.sort(summary.round(9), axis=0)
    n_values = 1 + np.sum(np.diff(ordered, axis=0) > 0, axis=0)
    latest = static | (knot == n_knots - 1)
    curved = np.flatnonzero(latest & (n_values >= _MANY_VALUES))
    scores = [[normal_score(int(j), ordered[:, j])] for j in curved]
    # A bend keeps only what its column's straight line cannot explain, so each has its own prior.
    bends, lines = _bends(scores, summary)
    slope = np.mean((bends - bends.mean(0)) * lines, axis=0) / np.mean(lines**2, axis=0)
    spread = np.maximum(np.std(bends - slope * lines, axis=0), 0.25)
    kinds = {
        "static": static & (n_values > 1),
        "last": latest & ~static & (n_values > 1),
        "missing": latest & (np.ptp(missing, axis=0) > 0.1),
    }
    n_histories = int(np.sum(~static)) // n_knots if n_knots > 1 else 0
    return HazardInputs(
        source=source,
        kinds={kind: np.flatnonzero(own) for kind, own in kinds.items()},
        scores=scores,
        projection=np.stack([bends.mean(0), slope, spread]),
        missing_mean=missing.mean(0),
        shapes=_shapes(_curves(summary, n_histories, n_knots)),
    )
