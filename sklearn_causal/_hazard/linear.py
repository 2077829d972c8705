"""The linear hazard: each kind of column acts alone, through the treatment, and as a trend."""

from dataclasses import replace
from typing import NamedTuple, Self

import numpy as np

from .._cohort.order import sum_by_group
from .._events import Events, exposures
from .._events.poisson import MAX_LOG_HAZARD, Design, Posterior, fit_poisson
from .._events.shrinkage import Prior
from .._parts import part
from .._typing import Floats, Indices
from .inputs import Columns

_ROLES = "alone", "by treatment", "trend", "trend by treatment"
_BY_TREATMENT, _TREND = ("by treatment", "trend by treatment"), ("trend", "trend by treatment")
# For each kind of column and each role, the variance of the log hazard that it is expected to
# explain. Set on benchmarks/survival_simulated.py.
_EXPECTED = {
    "level": (4.0, 1.0, 0, 0),
    "course": (0.3, 0.1, 0, 0),
    "episode": (20.0, 60.0, 0, 0),  # not tuned: the week after surgery is nothing like the rest
    "confounder": (1.0, 0.3, 0.1, 0),  # not tuned: an average effect must hardly shrink these
    "static": (0.15, 0.015, 0.02, 0.015),
    "last": (0.15, 0.008, 0.02, 0),
    "in episode": (4.0, 4.0, 0, 0),
    "subgroup": (2.0, 2.0, 0, 0),  # in an episode; anything from 1 to 16 does about as well
    "score": (0.05, 0.004, 0, 0),
    "term": (0.05, 0, 0, 0),
    "forecast": (0.5, 0.08, 0, 0),
    "hinge": (0.03, 0.03, 0, 0),
    "history": (0.06, 0.025, 0, 0),
    "rank": (0.015, 0.001, 0, 0),
    "square": (0.015, 0.001, 0, 0),
    "missing": (0.01, 0, 0, 0),
    "surface": (0.05, 0, 0, 0),
    "modifier": (0.02, 0.1, 0, 0),
}
# These are few, and do not count towards the limit.
_SEARCHED = ("episode", "in episode", "subgroup", "surface", "modifier")
# The other kinds all read the record, so in each role they fade or grow together.
_APART = ("level", "course", "confounder", "forecast", "hinge", *_SEARCHED)
# How many columns of each kind are expected to change the treatment's effect strongly. Without
# this, the many that do not would shrink one that does, and its interval.
# Set on the same benchmark.
_MODIFIERS = {"static": 1.5, "last": 0.5, "history": 1.5}
_ALWAYS = 6  # so many of the first kinds are used however wide they are
_MAX_COEFFICIENTS = 1000
_CLUSTERED = 1.1  # the design effect from which rows are weighted down

Blocks = list[tuple[str, str]]  # each a kind and a role


def _with_baseline(columns: dict[str, Columns], n: int, n_intervals: int) -> dict[str, Columns]:
    """Add the baseline hazard: a level, and cosines in time that fade as they get faster."""
    degree = np.arange(1, n_intervals)
    cosines = np.cos(np.outer(np.arange(n_intervals) + 0.5, degree) * np.pi / n_intervals) / degree
    course = np.broadcast_to(cosines * np.sqrt(n_intervals), (n, *cosines.shape))
    level = Columns(np.ones((n, 1)), np.zeros(1, np.intp))
    return columns | {"level": level, "course": Columns(course, degree)}


def _choose_blocks(columns: dict[str, Columns], n_controls: int, n_intervals: int) -> Blocks:
    """List the blocks that fit within the limit, in the order of a ``Design``'s coefficients."""
    blocks, total = [], 0
    for k, role in enumerate(_ROLES):
        if role in _TREND and n_intervals == 1:
            continue
        copies = n_controls if role in _BY_TREATMENT else 1
        for rank, (kind, expected) in enumerate(_EXPECTED.items()):
            size = copies * len(columns[kind].source) if kind in columns and expected[k] else 0
            needed = kind in ("level", *_SEARCHED) or (role == "alone" and rank < _ALWAYS)
            if size and (needed or total + size <= _MAX_COEFFICIENTS):
                blocks.append((kind, role))
                total += size * (kind not in _SEARCHED)
    return sorted(blocks, key=lambda block: (columns[block[0]].values.ndim, block[1] in _TREND))


def _design(columns: dict[str, Columns], controls: Floats, blocks: Blocks, n_times: int) -> Design:
    steady, trending = [controls[:, :0]], [controls[:, :0]]
    varying = [np.empty((len(controls), n_times, 0))]
    for kind, role in blocks:
        values = columns[kind].values
        part = trending if role in _TREND else steady if values.ndim == 2 else varying
        part += [(values.T * by).T for by in controls.T] if role in _BY_TREATMENT else [values]
    return Design(*(np.concatenate(part, axis=-1) for part in (steady, trending, varying)))


def _prior(columns: dict[str, Columns], n_controls: int, blocks: Blocks) -> Prior:
    variances, sets, chances = [], [], []
    for number, (kind, role) in enumerate(blocks):
        own, k = columns[kind].source, _ROLES.index(role)
        modifiers = _MODIFIERS.get(kind, 0) * (role == "by treatment")
        for source in np.tile(own, n_controls if role in _BY_TREATMENT else 1):
            variances.append(_EXPECTED[kind][k] / len(own))
            chances.append(modifiers / (len(own) + 3))
            sets.append((len(_ROLES) + number if kind in _APART else k, number, source))
    family, block, _ = np.transpose(sets)
    variable = np.unique(sets, axis=0, return_inverse=True)[1].ravel()
    return Prior(np.array(variances), np.stack([family, block, variable]), np.array(chances))


@part
class LinearHazard:
    """The posterior of each cause's hazard, as a mean and any fixed draws around it."""

    cuts: Floats
    rates: Floats  # (causes,): the cohort's events per unit of time
    blocks: Blocks
    coef: Floats  # (1 + draws, causes, coefficients): the mean, and then the draws
    block: Indices  # (coefficients,): each one's place among the blocks

    def only(self, kinds: list[str]) -> Self:
        """Return the factor of the mean hazard that some kinds of columns make up."""
        kept = [k for k, (kind, _) in enumerate(self.blocks) if kind in kinds]
        own, blocks = np.isin(self.block, kept), [self.blocks[k] for k in kept]
        block = np.searchsorted(kept, self.block[own])
        return replace(self, blocks=blocks, coef=self.coef[:1, :, own], block=block)

    def hazards(self, columns: dict[str, Columns], controls: Floats, draws: bool = False) -> Floats:
        """Return (n, causes, intervals); with ``draws``, on a first axis as that of ``coef``."""
        n_intervals = len(self.cuts) - 1
        columns = _with_baseline(columns, len(controls), n_intervals)
        design = _design(columns, controls, self.blocks, n_intervals)
        relative = design.predict(self.coef if draws else self.coef[0]).swapaxes(-2, -3)
        return self.rates[:, None] * np.exp(relative.clip(-40, MAX_LOG_HAZARD))


class LinearHazardFit(NamedTuple):
    """The model, with what only fitting can tell."""

    model: LinearHazard
    folds: Indices
    without: Floats  # (folds, causes, coefficients): the mean of a fit without each fold

    def held_out(self, columns: dict[str, Columns], controls: Floats) -> Floats:
        """Return the training subjects' hazards, (n, causes, intervals), from fits without them."""
        result = self.model.hazards(columns, controls)
        for fold in np.unique(self.folds[self.folds >= 0]):
            rows, model = self.folds == fold, replace(self.model, coef=self.without[[fold]])
            own = {kind: part.take(rows) for kind, part in columns.items()}
            result[rows] = model.hazards(own, controls[rows])
        return result


def _design_effect(scores: Floats, posterior: Posterior, groups: Indices | None) -> float:
    """Return how many rows carry the information of one, since a patient's rows are alike."""
    if groups is None:
        return 1.0
    together, apart = (
        np.sum(part @ posterior.covariance * part)
        for part in (sum_by_group(scores, groups), scores)
    )
    return float(together / (apart + 1e-300))


def _fit_cause(
    design: Design, prior: Prior, exposure: Floats, counts: Floats, groups: Indices | None
) -> tuple[Posterior, Floats]:
    """Return the posterior, and its (n, intervals) residuals."""
    posterior = fit_poisson(design, prior, exposure, counts)
    scores = design.scores(counts - posterior.expected)
    if (copies := _design_effect(scores, posterior, groups)) > _CLUSTERED:
        exposure, counts = exposure / copies, counts / copies
        posterior = fit_poisson(design, prior, exposure, counts)
    return posterior, counts - posterior.expected


def _robust_root(
    design: Design, posterior: Posterior, residual: Floats, groups: Indices | None
) -> Floats:
    """Return a root of the covariance, widened in the directions where the sandwich is larger.

    One design effect is an average. If whole sites share a treatment, its own is far higher.
    """
    root = np.linalg.cholesky(posterior.covariance)
    if groups is None:
        return np.asarray(root, float)
    scores = sum_by_group(design.scores(residual), groups) @ root
    excess = scores.T @ scores - root.T @ design.information(posterior.expected) @ root
    values, axes = np.linalg.eigh(excess)
    return np.asarray(root @ (axes * np.sqrt(1 + np.maximum(values, 0))) @ axes.T, float)


def _without(design: Design, posterior: Posterior, residual: Floats, folds: Indices) -> Floats:
    """Return the coefficients after one Newton step towards a fit without each fold."""
    result = np.tile(posterior.coef, (folds.max() + 1, 1))
    precision = np.linalg.inv(posterior.covariance)
    for fold, coef in enumerate(result):
        if (rows := folds == fold).any():
            own = Design(*(part[rows] for part in design))
            rest = precision - own.information(posterior.expected[rows])
            coef -= np.linalg.solve(rest, own.scores(residual[rows]).sum(0))
    return result


def fit_linear_hazard(
    columns: dict[str, Columns],
    controls: Floats,
    events: Events,
    cuts: Floats,
    *,
    n_causes: int = 1,
    weight: Floats | None = None,
    groups: Indices | None = None,
    folds: Indices | None = None,
    n_draws: int = 0,
) -> LinearHazardFit:
    """Fit the hazard of each cause.

    Parameters
    ----------
    columns : dict of Columns
        Those of ``HazardInputs.columns``, and any other kind that has a prior here.
    controls : ndarray of shape (n, n_controls)
        The treatment, centred, with two arms 1 apart.
    events : Events
    cuts : ndarray of shape (intervals + 1,)
        As from ``choose_cuts``.
    n_causes : int, default=1
        The fewest causes to model.
    weight : ndarray of shape (n,), default=None
        How many subjects each row stands for.
    groups : ndarray of shape (n,), default=None
        Each row's patient, from 0.
    folds : ndarray of shape (n,), default=None
        The rows to hold out together, from 0. Those of -1 are never held out.
    n_draws : int, default=0
        How many draws from the posterior to keep.
    """
    n, n_intervals = len(controls), len(cuts) - 1
    exposure, counts = exposures(events, cuts, max(n_causes, events.n_causes))
    if weight is not None:
        exposure, counts = exposure * weight[:, None], counts * weight[:, None, None]
    columns = _with_baseline(columns, n, n_intervals)
    blocks = _choose_blocks(columns, controls.shape[1], n_intervals)
    design = _design(columns, controls, blocks, n_intervals)
    prior = _prior(columns, controls.shape[1], blocks)
    rates = (counts.sum((0, 2)) + 0.1) / exposure.sum()
    folds = np.full(n, -1) if folds is None else folds
    rng, coefs, without = np.random.default_rng(0), [], []
    for rate, own in zip(rates, counts.swapaxes(0, 1), strict=True):
        posterior, residual = _fit_cause(design, prior, rate * exposure, own, groups)
        draws = np.empty((0, len(prior.variance)))
        if n_draws:
            root = _robust_root(design, posterior, residual, groups)
            draws = rng.standard_normal((n_draws, len(root))) @ root.T
        coefs.append(posterior.coef + np.vstack([0 * posterior.coef, draws]))
        without.append(_without(design, posterior, residual, folds))
    coef = np.stack(coefs, axis=1)
    model = LinearHazard(cuts=cuts, rates=rates, blocks=blocks, coef=coef, block=prior.sets[1])
    return LinearHazardFit(model, folds, np.stack(without, axis=1))
