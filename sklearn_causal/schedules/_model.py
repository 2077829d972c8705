"""A fitted model, and the steps that fit it."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import torch

from .._cohort.order import canonical_order
from .._families import Family, detect_family, families_asked
from .._parts import part
from .._schedule import Records, Timetable
from .._training import (
    History,
    as_array,
    check_callbacks,
    check_device,
    load_weights,
    saved_weights,
)
from .._typing import Array, Floats, Indices, Mask
from .._validation import check_number
from ..trajectories._settings import MAX_MEMBERS, MAX_STEPS, MAX_WIDTH
from ..trajectories._training import hold_out
from ._filter import Filter, FilterShape
from ._noise import Scatter, error_mixing, fit_scatter, skip_rates
from ._sampling import SamplingError, fit_sampling_error
from ._scores import find_scores
from ._support import Habit, fit_habits
from ._training import Courses, as_courses, as_tensors, importance_of, one_ahead, train_filter
from ._units import N_TRAITS, Units, fit_units

CHANGES = "auto", "additive", "relative"


@dataclass(frozen=True)
class Settings:
    """The parameters of :class:`ScheduleRegressor` that shape a fit, as documented there."""

    family: Any
    change: str
    n_estimators: int
    latent_size: int
    hidden_size: int
    n_steps: int
    diffusion: float
    learning_rate: float
    max_iter: Any
    callbacks: Any
    device: Any
    verbose: bool

    def __post_init__(self) -> None:
        check_number("n_estimators", self.n_estimators, 2, MAX_MEMBERS, integer=True)
        check_number("latent_size", self.latent_size, 1, MAX_WIDTH, integer=True)
        check_number("hidden_size", self.hidden_size, 1, MAX_WIDTH, integer=True)
        check_number("n_steps", self.n_steps, 1, MAX_STEPS, integer=True)
        check_number("diffusion", self.diffusion, 0)
        check_number("learning_rate", self.learning_rate, 0, strict=True)
        if self.max_iter != "auto":
            check_number("max_iter", self.max_iter, 1, integer=True)
        if self.change not in CHANGES:
            raise ValueError(f"change must be one of {CHANGES}, got {self.change!r}.")
        check_callbacks(self.callbacks)
        check_device(self.device)


@part
class ScheduleModel:
    """The trained filters, with what turns their forecasts into measurements."""

    timetable: Timetable
    units: Units
    shape: FilterShape
    weights: dict[str, Array]
    scatters: list[Scatter]  # for each variable
    mixing: Floats  # (variables, variables)
    skip_rates: Floats  # (visits, variables)
    value_range: Floats  # (2, variables)
    habits: list[Habit]  # for each drug
    sampling_error: SamplingError
    seed: int

    @cached_property
    def module(self) -> Filter:
        """The networks, built on first use."""
        return load_weights(Filter(self.shape, self.units), self.weights)


def _held_out_forecasts(module: Filter, courses: Courses, held_out: Mask) -> tuple[Floats, Floats]:
    """Return the mean and standard deviation of the members that never saw each subject."""
    units, share = module.units, held_out / held_out.sum(0)
    with torch.no_grad():
        found = one_ahead(module, as_tensors(module, courses))
    mean, square = (
        np.einsum("mn,mn...->n...", share, as_array(each))
        for each in (found.mean, (found.unit * found.scale) ** 2)
    )
    return units.origin + units.size * mean, units.size * np.sqrt(square)


def _open_above(family: Family, relative: bool, asked: Any) -> Family:
    """Drop a ceiling that was only seen in the values: what grows by ratios is not a share."""
    if relative and asked == "auto" and np.isfinite(family.upper):
        return replace(family, name="gaussian", upper=np.inf, at_lower=None, at_upper=None)
    return family


def fit_model(
    timetable: Timetable,
    records: Records,
    groups: Indices | None,
    settings: Settings,
    rng: np.random.Generator,
) -> tuple[ScheduleModel, History]:
    """Fit to subjects who were each measured after the first visit."""
    known = [records.static, records.values[:, : timetable.zero + 1]]
    order, groups = canonical_order(known, [records.values, records.given[..., None]], groups)
    records, names, in_y = records.take(order), timetable.variables, timetable.in_y.sum(0) > 0
    outcomes = timetable.schema.layout.outcomes
    by_name = dict(zip(outcomes, families_asked(settings.family, outcomes), strict=True))
    asked = [by_name.get(name, "auto") for name in names]
    families = [
        Family() if np.isnan(values).all() else detect_family(values, one, name)
        for values, one, name in zip(np.moveaxis(records.values, 2, 0), asked, names, strict=True)
    ]
    units = fit_units(timetable, records, families, settings.change)
    units, patterns = find_scores(units, as_courses(timetable, units, records), in_y, groups)
    courses, lengths = as_courses(timetable, units, records), records.last_seen
    shape = FilterShape(
        members=settings.n_estimators,
        latent=N_TRAITS + settings.latent_size,
        width=settings.hidden_size,
        n_static=courses.static.shape[1],
        n_controls=courses.controls.shape[2] - 1 - N_TRAITS,
        n_steps=settings.n_steps,
        diffusion=float(settings.diffusion),
    )
    module, later = Filter(shape, units, rng), np.where(in_y, records.values[:, 1:], np.nan)
    held_out = hold_out(later[..., in_y], groups, shape.members, rng)
    history = train_filter(
        module,
        courses,
        lengths,
        in_y,
        held_out,
        rng,
        max_iter=settings.max_iter,
        learning_rate=settings.learning_rate,
        callbacks=settings.callbacks,
        device=settings.device,
        verbose=settings.verbose,
    )
    rows = np.flatnonzero(held_out.any(0))
    mean, std = _held_out_forecasts(module, courses.take(rows), held_out[:, rows])
    # The networks hardly learn from negligible levels, so their errors there calibrate nothing.
    y = np.where(importance_of(units, courses.levels[rows], in_y) > 0.05, later[rows], np.nan)
    scatters = [
        fit_scatter(
            _open_above(families[k], units.relative[k], asked[k]),
            *(part[..., k] for part in (y, mean, std)),
        )
        for k in range(len(names))
    ]
    cells = records.values.reshape(-1, len(names))
    skips = skip_rates(records.values, np.arange(len(timetable.visits)) <= lengths[:, None])
    model = ScheduleModel(
        timetable=timetable,
        units=units,
        shape=shape,
        weights=saved_weights(module),
        scatters=scatters,
        mixing=error_mixing(((y - mean) / std).reshape(-1, len(names))),
        skip_rates=skips,
        value_range=np.array([np.fmin.reduce(cells), np.fmax.reduce(cells)]),
        habits=fit_habits(timetable, units, records, groups),
        sampling_error=fit_sampling_error(
            module, scatters, timetable, courses, records.static, patterns, groups, skips
        ),
        seed=int(rng.integers(2**31)),
    )
    return model, history
