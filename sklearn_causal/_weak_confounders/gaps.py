"""The bias that a confounder leaves among the subjects for whom it is missing.

A value that was never measured drove no decision. One that the doctor saw, and the table lacks,
confounds those subjects. The others show how large that bias would be: with x the missing columns,
S their covariance given the rest, and g and b their coefficients for the treatment t and for y::

    bias = inverse(cov(t | the rest)) g' S b

The subjects with gaps then show which share of it is there, by how far their apparent effect
differs from everybody else's.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import softmax
from scipy.stats import norm

from .._baseline import Baseline
from .._cohort.features import Cohort
from .._cohort.order import renumbered, sum_by_group
from .._parts import part
from .._typing import Floats, Indices, Mask
from .bias import Bias
from .columns import plain_columns

_MIN_SUBJECTS, _MOST_SQUARE = 10, 9
_COLUMNS, _CELLS = (12, 64), 1e7  # the limits on the columns; the subjects times their square
_TIED = 3.0  # the z-score with the treatment from which a column with gaps may confound
# The share of the bias that is there is none, about all, or anything between.
_SHARES = np.linspace(0, 1.5, 31)
_PRIOR = (
    0.45 * (_SHARES == 0) + 0.35 * softmax(norm.logpdf(_SHARES, 1, 0.2)) + 0.2 * (_SHARES <= 1) / 21
)
_MODIFIED = 0.3  # by this share of the effect, it may truly differ for those with gaps
# A drug that acts otherwise in those with gaps looks just the same as this bias. With a standard
# deviation of this part of the correction, a 95% interval covers that case too.
_LEAST_DOUBT = 0.6


@dataclass(frozen=True)
class Gaps:
    """Some subjects' gaps, ready for any outcome that is confounded like the one they were for."""

    solver: Floats  # (columns, rows): from an outcome to b
    per_unit: Floats  # (patterns of gaps, controls, columns): from b to the bias
    pattern: Indices  # (rows,)
    survey: Floats  # (rows,), with a mean of 1
    share: float = 1.0
    doubt: float = 0.0  # the share's standard deviation
    learned: float = 0.0  # the part of the share that the model shows as a modified effect

    def each(self, y: Floats) -> Floats:
        """Return each row's full bias, as (rows, controls). y is as from ``as_surveyed``."""
        return (self.per_unit @ (self.solver @ (y / self.survey)))[self.pattern]

    def _mean(self, y: Floats) -> Floats:
        return self.survey @ self.each(y) / len(y)

    def bias(self, y: Floats) -> Bias:
        """Estimate the mean bias in the outcome y."""
        full = self._mean(y)
        return Bias(
            self.share * full, np.pad(self.doubt * full[None], [(0, len(full) - 1), (0, 0)])
        )

    def uneven(self, y: Floats) -> Floats:
        """Return the mean bias that lies with the gaps alone, and below it the doubt."""
        return np.outer([self.learned, self.doubt], self._mean(y))

    def where(self, y: Floats) -> Floats:
        """Return each row's share of the bias, with a mean of 1."""
        sizes = np.linalg.norm(self.each(y), axis=1) + 1e-300
        return sizes / sizes.mean()

    def share_among(self, y: Floats, members: Mask) -> float:
        """Return 1, since the gaps confound both arms."""
        return 1.0

    def selection_on_gains(self, treated: Mask, y: Floats) -> float:
        """Return 0: a modifier that is missing shows among the others."""
        return 0.0


def _gaps_of(cohort: Cohort) -> Mask:
    """Mark the static columns that are missing, and then the variables that were never measured."""
    return np.hstack([np.isnan(cohort.static), np.isnan(cohort.values).all(axis=1)])


class Incomplete(NamedTuple):
    """A table with gaps."""

    table: Floats  # (n, columns): standardised, and NaN in the gaps
    sources: Indices  # each column's place in ``gaps``
    gaps: Mask
    clusters: Indices | None


def incomplete(baseline: Baseline) -> Incomplete | None:
    """Return a cohort's plain columns, unless none has enough gaps to matter."""
    if np.all((gaps := _gaps_of(baseline.cohort)).sum(axis=0) < _MIN_SUBJECTS):
        return None
    places, n_static = plain_columns(baseline), baseline.cohort.static.shape[1]
    variables = n_static + (places - n_static) // (len(baseline.scaling.knots) or 1)
    sources = np.where(places < n_static, places, variables)
    table = np.where(gaps[:, sources], np.nan, baseline.covariates.summary[:, places])
    return Incomplete(table, sources, gaps, baseline.clusters)


@part
class GapShift:
    """Moves a model's correction of the mean effect onto the subjects whose gaps call for it."""

    weights: Floats  # from a subject's gaps to their share of the bias, which has a mean of 1
    bias: Floats  # (2, controls, ...): as from ``Gaps.uneven``

    def at(self, cohort: Cohort, controls: Floats) -> tuple[Floats, Floats]:
        """Return the change, and a further error of it, at some centred controls."""
        share = (_gaps_of(cohort) @ self.weights).clip(0)
        learned, doubt = (np.tensordot(controls, one, 1).T for one in self.bias)
        return (learned * (1 - share)).T, (doubt * np.sqrt(np.maximum(share**2 - 1, 0))).T


def _ties(table: Floats, targets: Floats) -> Floats:
    """Return each centred column's largest z-score with any target, among those who have it."""
    products = np.nan_to_num(table).T @ (targets - targets.mean(axis=0))
    spreads = np.outer(np.sqrt(np.nansum(table**2, axis=0)), targets.std(axis=0))
    return np.max(np.abs(products) / (spreads + 1e-300), axis=1)


def _fill(table: Floats) -> tuple[Floats, Floats, Indices]:
    """Fill centred columns by regression. Also return each pattern's S, and each row's pattern."""
    seen, values = ~np.isnan(table), np.nan_to_num(table)
    sizes, axes = np.linalg.eigh(values.T @ values / np.maximum(1.0 * seen.T @ seen, 1))
    precision = axes / np.maximum(sizes, 0.02 * sizes.mean()) @ axes.T
    _, first, pattern = np.unique(
        np.packbits(seen, axis=1), axis=0, return_index=True, return_inverse=True
    )
    patterns = ~seen[first]
    both = patterns[:, None] & patterns[..., None]
    unknown = both * np.linalg.inv(np.where(both, precision, np.eye(len(precision))))
    pull = values @ precision
    for k in range(len(precision)):
        values[:, k] -= np.sum(unknown[pattern.ravel(), k] * pull, axis=1)
    return values, unknown, pattern.ravel()


def _share(
    full: Floats, fixed: Floats, controls: Floats, y: Floats, clusters: Indices | None
) -> tuple[float, float]:
    """Return its posterior mean and standard deviation, given the (rows, controls) full bias."""
    others = np.hstack([fixed, full, controls])
    both = np.column_stack([np.sum(full * controls, axis=1), y])
    coef = np.linalg.lstsq(others, both, rcond=1e-7)[0]
    extra, y = (both - others @ coef).T
    slope = extra @ y / (information := extra @ extra + 1e-100)
    error = np.linalg.norm(sum_by_group(extra * (y - slope * extra), clusters)) / information
    effect = np.linalg.norm(coef[-controls.shape[1] :] @ [-slope, 1])
    typical = np.sum(full**2) / (np.linalg.norm(full, axis=1).sum() + 1e-300) + 1e-100
    spread = np.hypot(error, _MODIFIED * effect / typical) + _SHARES[1]
    posterior = softmax(np.log(_PRIOR) - ((slope - _SHARES) / spread) ** 2 / 2)
    share = posterior @ _SHARES
    doubt = np.sqrt(posterior @ (_SHARES - share) ** 2)
    return float(share), float(max(doubt, _LEAST_DOUBT * share))


def _learned(full: Floats, controls: Floats, effects: Floats) -> float:
    """Return the share of the full bias by which a model's effects differ with the gaps."""
    controls = controls - controls.mean(axis=0)
    design = np.column_stack([np.sum(full * controls, axis=1), controls, full, np.ones(len(full))])
    return float(np.linalg.lstsq(design, effects, rcond=1e-7)[0][0])


@dataclass(frozen=True)
class GappyColumns:
    """The columns that most bear on the treatment and the outcome, some of which have gaps."""

    columns: Incomplete
    strong: Floats  # (n, terms)
    controls: Floats
    y: Floats  # as it was measured
    effects: Floats  # what the model puts down to the treatment
    survey: Floats

    def confounders(self, rows: Indices, later: Floats | None = None) -> Gaps:
        """Prepare some ``rows``. Their ``later`` record may show part of what the gaps hide."""
        table, controls, y = self.columns.table[rows], self.controls[rows], self.y[rows]
        if later is not None:
            table = np.hstack([table, later - later.mean(axis=0)])
        (filled, unknown, pattern), width = _fill(table), table.shape[1]
        plain = np.column_stack([filled, np.ones(len(rows)), np.isnan(table)])
        g = np.linalg.lstsq(plain, controls, rcond=1e-7)[0]
        left = controls - plain @ g
        per_unit = np.linalg.pinv(left.T @ left / len(rows), 1e-7) @ g[:width].T @ unknown
        solver = np.linalg.pinv(np.hstack([plain, controls]), 1e-7)[:width]
        gaps = Gaps(solver, per_unit, pattern, np.ones(len(rows)))
        full, clusters = gaps.each(y), renumbered(self.columns.clusters, rows)
        share, doubt = _share(full, np.hstack([plain, self.strong[rows]]), controls, y, clusters)
        learned = min(max(_learned(full, controls, self.effects[rows]), 0), share)
        survey = self.survey[rows] / self.survey[rows].mean()
        return replace(gaps, survey=survey, share=share, doubt=doubt, learned=learned)

    def shift(self, bias: Floats) -> GapShift:
        """Return the shift for a bias from ``Gaps.uneven``, on the model's own scale."""
        rows, gaps = np.flatnonzero(~np.isnan(self.y)), self.columns.gaps
        weights, used = np.zeros(gaps.shape[1]), np.unique(self.columns.sources)
        where = self.confounders(rows).where(self.y[rows])
        weights[used] = np.linalg.lstsq(gaps[:, used][rows], where, rcond=1e-7)[0]
        return GapShift(weights=weights / (np.mean(gaps[rows] @ weights) or 1), bias=bias)


def find_gaps(
    columns: Incomplete,
    strong: Floats,
    controls: Floats,
    y: Floats,
    effects: Floats,
    survey: Floats,
    n_calls: int = 1,
) -> GappyColumns | None:
    """Look for a column with gaps that bears on the treatment. y may have gaps too.

    ``n_calls`` such searches share the time that one may take.
    """
    rows, (table, sources, gaps, _) = ~np.isnan(y), columns
    if not np.any(gappy := gaps[rows].sum(axis=0) >= _MIN_SUBJECTS):
        return None
    known = np.sum(~gaps[rows], axis=0)[sources] >= _MIN_SUBJECTS
    table, sources = table[:, known], sources[known]
    # A value such as sodium is dangerous at either end, which only its square shows.
    curved = gappy[sources] & (pd.DataFrame(table).nunique().to_numpy() > _MIN_SUBJECTS)
    table = np.hstack([table, np.minimum(table[:, curved] ** 2, _MOST_SQUARE)])
    table, sources = table - np.nanmean(table[rows], axis=0), np.append(sources, sources[curved])
    to_treatment, to_y = (_ties(table[rows], one[rows]) for one in (controls, y[:, None]))
    most = min(
        np.clip(np.sqrt(_CELLS / n_calls / rows.sum()), *_COLUMNS), rows.sum() / _MIN_SUBJECTS
    )
    chosen = np.argsort(-(to_treatment * to_y).round(6), kind="stable")[: int(most)]
    if not np.any((gappy[sources] & (to_treatment > _TIED))[chosen]):
        return None
    columns = columns._replace(table=table[:, chosen], sources=sources[chosen])
    return GappyColumns(columns, strong, controls, y, effects, survey)
