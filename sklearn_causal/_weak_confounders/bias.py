"""Judge another model's effect by the aligned one.

The model's own effect is taken out of the outcome. Any effect that ``aligned_effect`` still finds
is the model's bias, as far as shrinkage can explain it.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from .._cohort.order import sum_by_group
from .._propensity import MAX_LEVELS
from .._typing import Floats, Indices, Mask
from .alignment import Spectrum, aligned_effect, beside_a_proxy, explained_share, spectrum

_MIN_DF = 20
_LEAST_LEFT = 0.1  # of a control's spread, beside the fixed columns, for its effect to be told
_HARDER = 2  # a model may leave this many times the bias that the best shrinkage would


class Bias(NamedTuple):
    """By how much a model overstates the effect of each control, and how unsure that is."""

    mean: Floats  # (controls,)
    deviations: Floats  # (controls, controls): each row is an independent error of ``mean``


class Effects(NamedTuple):
    """As in ``aligned_effect``. Each row is an independent part of the controls' effects."""

    aligned: Floats
    unaligned: Floats
    doubt: Floats


def as_surveyed(y: Floats, survey: Floats) -> Floats:
    """Centre and weight y, so that its unweighted effects are on the population's scale."""
    return survey / survey.mean() * (y - np.average(y, weights=survey))


def unit_means(values: Floats, units: Indices | None) -> Floats:
    """Average the rows of each unit, and skip those of -1. Without units, each row is its own."""
    if units is None:
        return values
    values, units = values[units >= 0], units[units >= 0]
    return (sum_by_group(values, units).T / np.bincount(units)).T


@dataclass(frozen=True)
class WeakConfounders:
    """Some subjects' columns and treatments, ready for any outcome of theirs."""

    columns: Spectrum
    parts: Floats  # (units, parts): orthonormal combinations of the controls, to take one at a time
    back: Floats  # (parts, controls): from an effect of each part to those of the controls
    units: Indices | None

    def slopes(self, y: Floats) -> Floats:
        """Regress (rows, k) values on the controls and the strong terms, as (controls, k)."""
        return self.back.T @ self.parts.T @ unit_means(y, self.units)

    def share_of(self, values: Floats) -> float:
        """Return the largest share of any of (rows, k) values that the weak columns explain."""
        return max(
            (explained_share(self.columns, x) for x in unit_means(values, self.units).T), default=0
        )

    def share_among(self, y: Floats, members: Mask) -> float:
        """Return about the share of y that the weak columns explain in some of the rows."""
        rest = self.columns.rest(unit_means(y, self.units))
        own = unit_means(members.astype(float), self.units) > 0
        return explained_share(self.columns, own * (rest - rest[own].mean())) / own.mean()

    def beside_a_proxy(self, share: float) -> "WeakConfounders":
        """Allow for a strong term of which the confounder is this share."""
        return replace(self, columns=beside_a_proxy(self.columns, share))

    def effects(self, y: Floats) -> Effects:
        """Estimate the effects of the controls on y."""
        y, found = unit_means(y, self.units), np.zeros((3, len(self.back), 1))
        if not self.columns.explains(y):
            for k, part in enumerate(self.parts.T):
                found[:, k, 0] = aligned_effect(self.columns, part, y)
        parts, controls = self.back.shape
        return Effects(*np.pad(found * self.back, [(0, 0), (0, controls - parts), (0, 0)]))

    def bias(self, y: Floats) -> Bias:
        """Estimate the bias from the outcome y, out of which the model's effect has been taken."""
        aligned, unaligned, doubt = self.effects(y)
        # This linear model differs from the caller's in other ways too, and those are no bias.
        parts = np.median([0 * aligned, -aligned, _HARDER * (unaligned - aligned)], axis=0)
        return Bias(parts.sum(axis=0), doubt)

    def where(self, y: Floats) -> Floats:
        """Return each row's share of the bias in y, with a mean of 1."""
        return np.ones(len(y))

    def selection_on_gains(self, treated: Mask, y: Floats) -> float:
        """Return how far the effect on the treated may differ from that on all, unmodelled.

        The weak columns may modify the effect too, and those who gain most may be the ones treated.
        Times the centred treatment, y follows such a modifier as y itself follows a confounder.
        """
        y, treated = unit_means(y, self.units), unit_means(treated.astype(float), self.units) > 0.5
        within = y - np.where(treated, y[treated].mean(), y[~treated].mean())
        aligned, _, doubt = replace(self, units=None).effects((treated - treated.mean()) * within)
        return float(np.hypot(aligned, doubt).item() / treated.mean())


def units_of(weak: Floats, controls: Floats, clusters: Indices) -> Indices | None:
    """Return the rows to average: a patient's under one treatment, but not a site's.

    Rows that are near copies would pass for a pattern in the columns.
    """
    units = np.unique(np.column_stack([clusters, controls]), axis=0, return_inverse=True)[1].ravel()
    within = np.sum((weak - unit_means(weak, units)[units]) ** 2)
    return units if within < (len(units) - units.max() - 1) * weak.var(axis=0).sum() / 2 else None


def thinned(weak: Floats, controls: Floats, clusters: Indices | None) -> Mask:
    """Keep about one row of each unit, and give all rows of an arm the same odds of being kept.

    Exactly one would favour the patients with few rows, who may be those who died early.
    """
    kept = np.ones(len(weak), dtype=bool)
    if clusters is None or (units := units_of(weak, controls, clusters)) is None:
        return kept
    levels, arm = np.unique(controls, axis=0, return_inverse=True)
    arm, order = arm.ravel() * (len(levels) <= MAX_LEVELS), np.argsort(units, kind="stable")
    for rows in (order[arm[order] == k] for k in np.unique(arm)):
        kept[rows] = np.arange(len(rows)) % round(np.bincount(units)[units[rows]].mean()) == 0
    return kept


def independent_parts(columns: Spectrum, controls: Floats) -> tuple[Floats, Floats]:
    """Return ``parts`` and ``back``, for the combinations of the controls that can be told."""
    parts, sizes, axes = np.linalg.svd(columns.rest(controls), full_matrices=False)
    least = np.maximum(_LEAST_LEFT * np.std(controls @ axes.T, axis=0), 1e-6)
    told = (sizes > least * np.sqrt(len(parts))) & (columns.df >= _MIN_DF)
    return parts[:, told], axes[told] / sizes[told, None]


def weak_confounders(
    weak: Floats, strong: Floats, controls: Floats, clusters: Indices | None, rows: Indices
) -> WeakConfounders:
    """Prepare some ``rows``, from the weak columns, the strong terms and the treatment."""
    fixed = np.column_stack([np.ones(len(strong)), strong])
    units = None if clusters is None else units_of(weak[rows], controls[rows], clusters[rows])
    weak, fixed, controls = (unit_means(table[rows], units) for table in (weak, fixed, controls))
    columns = spectrum(weak, fixed)
    return WeakConfounders(columns, *independent_parts(columns, controls), units)
