"""The latent SDE, read out as later markers and as hazards, and trained on both at once."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from .._cohort.splines import spline_weights
from .._events import Events, exposures
from .._propensity import balancing_score
from .._training import History
from .._typing import Floats, Indices, Mask
from ..trajectories._latent.module import LatentSDE
from ..trajectories._latent_model import LatentModel
from ..trajectories._likelihoods import Observed
from ..trajectories._model import as_latent_model, brownian_paths, choose_architecture
from ..trajectories._sample import Sample, last_value_slopes
from ..trajectories._settings import Settings
from ..trajectories._time_grid import TimeGrid
from ..trajectories._training import Problem, train_networks
from ._study import Study

MAX_LOG_RATIO = 8.0  # of a subject's hazard to the cohort's
# These were set on benchmarks/survival_simulated.py.
_KNOTS = 4
_MARKER_WEIGHT = 3.0  # in training, against the events
_MARKER_CELLS = 3  # a subject's markers weigh at most as much as so many measurements
_CONTROL_GAIN = 6.0
_WEIGHT_DECAY = 0.1
_SPARSITY = 0.22  # the weight of the group lasso on the inputs, times the root of the subjects
_FOLDS, _VALIDATED = 5, 4000
_FIRST = "encoder.first.weight"


class Joint(NamedTuple):
    """The likelihood: normal markers, and piecewise-exponential times to each cause.

    The outcomes are the markers and then the causes. The visits are those of the markers, then
    the intervals with their events, and then the intervals again with the events that the cohort's
    hazard would expect.
    """

    n_visits: int
    n_markers: int
    marker_scale: float
    penalty: Callable[[], Tensor]  # on each member's weights, (members, 1)

    @property
    def n_parameters(self) -> int:
        return 1

    def kl_scale(self, n_measurements: float) -> float:
        return 1.0

    def _losses(self, fitted: Any, values: Any, seen: Any, exp: Any) -> tuple[Any, Any]:
        """Return each subject's log loss of the markers and of the events, as arrays or tensors."""
        v, m = self.n_visits, self.n_markers
        middle = (v + values.shape[1]) // 2
        miss = (fitted[..., :v, :m] - values[:, :v, :m]) * seen[:, :v, :m]
        log_ratio = fitted[..., v:middle, m:].clip(max=MAX_LOG_RATIO)
        poisson = values[:, middle:, m:] * exp(log_ratio) - values[:, v:middle, m:] * log_ratio
        return self.marker_scale * (miss * miss).sum((-2, -1)) / 2, poisson.sum((-2, -1))

    def loss(self, parameters: Tensor, observed: Observed) -> Tensor:
        fitted = observed.interpolate(parameters[..., 0])
        markers, events = self._losses(fitted, observed.values, observed.weight > 0, torch.exp)
        return _MARKER_WEIGHT * markers + events + self.penalty()

    def error(self, parameters: Floats, sample: Sample) -> float:
        fitted = spline_weights(sample.positions, parameters.shape[1]) @ parameters[..., 0]
        markers, events = self._losses(fitted, np.nan_to_num(sample.y), ~np.isnan(sample.y), np.exp)
        return float(np.mean(markers + events))


class Networks(NamedTuple):
    """The trained ensemble, with what the later stages need."""

    latent: LatentModel
    splines: Floats  # (markers + causes, intervals, knots): from the read-out to the intervals
    base: Floats  # (causes, intervals): the cohort's hazards, which the read-out multiplies
    sample: Sample
    folds: Indices
    held_out: Mask  # (members, n)
    history: History


def _cohort_hazards(exposure: Floats, counts: Floats) -> Floats:
    """Return (causes, intervals), with half an event added to each so that none is zero."""
    rate = (counts.sum((0, 2))[:, None] + 0.1) / exposure.sum()
    return (counts.sum(0) + 0.5) / (exposure.sum(0) + 0.5 / rate)


def _start_flat(module: LatentSDE, n_markers: int) -> None:
    """Start near the cohort's hazard: too few events would be seen to unlearn a random start."""
    with torch.no_grad():
        module.linear_head.weight[:, :, n_markers : module.sizes.n_outcomes] *= 0.3
        module.get_parameter(_FIRST).mul_(0.2)


def fit_networks(
    study: Study,
    events: Events,
    cuts: Floats,
    middles: Floats,
    ordinary: Mask,
    settings: Settings,
    rng: np.random.Generator,
) -> Networks:
    """Train the ensemble. ``events`` and ``cuts`` are on the clock, and ``middles`` is not.

    The networks are smooth in time, so they learn only from the ``ordinary`` intervals.
    """
    baseline, treatment, (n, n_visits, n_markers) = (
        study.baseline,
        study.treatment,
        study.markers.shape,
    )
    exposure, counts = exposures(events, cuts, events.n_causes)
    base, seen = _cohort_hazards(exposure, counts), ~np.isnan(study.markers)
    times = np.hstack([study.times, np.tile(middles, (n, 2))])
    y = np.full((*times.shape, n_markers + len(base)), np.nan)
    y[:, :n_visits, :n_markers] = study.markers
    y[:, n_visits:, n_markers:] = np.dstack([counts, exposure[:, None] * base]).mT
    y[:, n_visits:, n_markers:] *= np.tile(ordinary, 2)[:, None]
    grid = TimeGrid.for_visits(middles, _KNOTS)
    propensity = baseline.propensity
    sample = Sample(
        cohort=baseline.cohort,
        covariates=baseline.covariates,
        score=balancing_score(propensity and propensity.model, baseline.covariates),
        given=study.given,
        y=y,
        positions=grid.position(times),
        groups=baseline.groups,
        treatment_terms=propensity.terms if propensity else [],
    )
    patients = np.arange(n) if baseline.groups is None else baseline.groups

    def penalty() -> Tensor:
        """Return a group lasso, by which each network drops the inputs that it can do without."""
        squares = module.get_parameter(_FIRST)[:, :-1].square().sum(2)
        return (
            (squares + 1e-6).sqrt().sum(1, keepdim=True) * _SPARSITY / (patients.max() + 1) ** 0.5
        )

    likelihood = Joint(n_visits, n_markers, 1 / max(seen.sum() / n / _MARKER_CELLS, 1), penalty)
    sizes = choose_architecture(sample, baseline.scaling, treatment, likelihood, settings)
    module = LatentSDE(replace(sizes, control_gain=_CONTROL_GAIN), rng)
    _start_flat(module, n_markers)
    if n_markers:
        module.carry_forward(last_value_slopes(sample._replace(y=study.markers), study.own_history))

    # Events are too few to stop on a part of them, so each member holds out a different fold.
    folds = patients % max(sizes.members, _FOLDS)
    held_out = folds == np.arange(sizes.members)[:, None]
    paths = brownian_paths(settings, sizes, len(grid.ends), rng)
    problem = Problem(sample, held_out, baseline.scaling, treatment, grid, likelihood, paths)
    # SOAP would learn the weakest patterns as fast as the strongest, and among few events most
    # weak patterns are noise.
    problem = problem._replace(n_validated=_VALIDATED, weight_decay=_WEIGHT_DECAY, rotate=False)
    if settings.max_iter == "auto":
        settings = replace(settings, max_iter=int(np.clip(9.5 * np.sqrt(n), 100, 2500)))
    history = train_networks(module, problem, settings, rng)

    latent = as_latent_model(module, problem, baseline, times, study.own_history, balanced=True)
    # Nothing holds a marker's forecast outside the times at which it was measured.
    at = grid.position(np.clip(middles, *latent.support.span[..., None]))
    splines = spline_weights(at, len(grid.knots))
    return Networks(latent, splines, base, sample, folds, held_out, history)
