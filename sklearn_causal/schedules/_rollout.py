"""Forecasting by g-computation: draw a visit's measurements, let the plan read them, and go on."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import torch
from scipy.special import ndtri

from .._schedule import Plan
from .._training import as_array
from .._typing import Array, Floats, Indices, Mask
from ._filter import Run, State
from ._model import ScheduleModel
from ._support import Past, decision_features, judge, no_past
from ._training import on_device


class Luck(NamedTuple):
    """The random numbers of one interval, each (members, rows or 1, paths, ...)."""

    errors: Floats  # standard normal, for each variable
    skips: Floats  # uniform, for each variable
    brownian: Floats  # standard normal, for each step of the solver and latent dimension


def shared_luck(model: ScheduleModel, n_paths: int) -> list[Luck]:
    """Draw paths that all rows and plans share, spread evenly and in opposite pairs."""
    rng, shape, v = np.random.default_rng(model.seed), model.shape, len(model.scatters)
    half = shape.members * n_paths // 2

    def normal(width: int) -> Floats:
        sizes = ndtri(0.5 + (np.arange(half) + 0.5) / (2 * half))
        z = rng.permuted(np.tile(sizes / np.sqrt(np.mean(sizes**2)), (width, 1)), axis=1)
        z = (z * rng.choice([-1, 1], z.shape)).T.reshape(shape.members, 1, -1, width)
        return np.concatenate([z, -z], axis=2)

    def uniform() -> Floats:
        levels = rng.permuted(np.tile((np.arange(half) + 0.5) / half, (v, 1)), axis=1)
        return np.tile(levels.T.reshape(shape.members, 1, -1, v), (1, 1, 2, 1))

    n_brownian = shape.n_steps * shape.latent
    return [Luck(normal(v), uniform(), normal(n_brownian)) for _ in model.timetable.decisions]


def own_luck(
    model: ScheduleModel, n_paths: int, streams: list[np.random.Generator]
) -> Iterator[Luck]:
    """Draw independent paths, from a generator for each row."""
    shape, v = model.shape, len(model.scatters)
    size = shape.members, n_paths
    for _ in model.timetable.decisions:
        yield Luck(
            np.stack([rng.standard_normal((*size, v)) for rng in streams], axis=1),
            np.stack([rng.random((*size, v)) for rng in streams], axis=1),
            np.stack(
                [rng.standard_normal((*size, shape.n_steps * shape.latent)) for rng in streams], 1
            ),
        )


class Visit(NamedTuple):
    """The forecast of one visit, for some of the rows. Arrays are (members, rows, paths, ...)."""

    place: int
    rows: Indices  # among those that were asked for
    mean: Floats  # for each variable, in the user's units
    std: Floats  # the network's own, before calibration
    drawn: Floats | None  # the measurements, where paths are simulated
    propensity: Floats  # of every decision that the plan has made so far
    supported: Mask  # whether similar subjects had each of those
    codes: Floats  # the treatments since the visit before
    controls: Floats  # the features of those and of the time, as the network saw them
    last: Floats  # the last measurements when they were chosen


class _Paths:
    """Rows that go through their visits together, each on the same number of paths."""

    def __init__(self, model: ScheduleModel, plan: Plan, rows: Indices, judged: bool) -> None:
        self.model, self.plan, self.rows, self.judged = model, plan, rows, judged
        self.records = records = plan.records.take(rows)
        self.origin = np.maximum(records.last_seen, model.timetable.zero)
        self.static = model.units.static_inputs(records.static)
        self.clock = model.units.time_inputs(records.times)

    def begin(self) -> dict[str, Array]:
        """Return all that a path carries, each part (members, rows, 1, ...), at the first visit."""
        model, module, first = self.model, self.model.module, self.records.values[:, 0]
        run = Run(module, on_device(module, self.static.T))
        state = run.begin(on_device(module, model.units.levels(first).T))
        n, past = len(first), no_past(len(first), len(model.timetable.drugs))
        parts = {name: as_array(part.mT) for name, part in state._asdict().items()}
        parts |= past._asdict()
        parts |= {"last": first, "propensity": np.ones((n, 1)), "supported": np.ones((n, 1), bool)}
        return {
            name: np.broadcast_to(part, (model.shape.members, n, part.shape[-1]))[:, :, None]
            for name, part in parts.items()
        }

    def _decide(self, j: int, each: Indices, flat: dict[str, Array]) -> dict[str, Array]:
        """Choose the treatments at visit ``j``, for paths that belong to the rows ``each``."""
        model, past = self.model, Past(*(flat[name] for name in Past._fields))
        codes = self.records.given[each, j]
        propensity, supported = flat["propensity"].copy(), flat["supported"].copy()
        if (planned := self.origin[each] <= j).any():
            at = slice(None) if planned.all() else planned
            last, before = flat["last"][at], Past(*(part[at] for part in past))
            codes[at] = self.plan.choose(j, self.rows[each[at]], last, before.codes)
            if self.judged:
                known = self.static[each[at]], last, before, model.timetable.visits[j]
                features = decision_features(model.timetable.drugs, model.units, *known)
                likely, had = judge(model.habits, features, codes[at])
                propensity[at, 0] *= likely
                supported[at, 0] &= had
        return past.then(codes)._asdict() | {"propensity": propensity, "supported": supported}

    def _measure(
        self, j: int, own: Indices, mean: Floats, std: Floats, luck: Luck | None
    ) -> tuple[Floats, Floats | None]:
        """Return what the filter and the plan see at visit ``j``, and the draws behind it."""
        model, values = self.model, np.broadcast_to(self.records.values[own, j, None], mean.shape)
        if luck is None:
            return values, None
        drawn, errors = np.empty(mean.shape), luck.errors @ model.mixing
        for k, scatter in enumerate(model.scatters):
            drawn[..., k] = scatter.draw(mean[..., k], std[..., k], errors[..., k])
        # Up to the last visit known, a blank was really skipped, if the filter knows of skips.
        known = (self.origin[own] >= j)[:, None, None]
        skipped = np.where(known, model.units.skipped, luck.skips < model.skip_rates[j])
        return np.where(np.isnan(values) & ~skipped, drawn, values), drawn

    def step(
        self, j: int, own: Indices, carry: dict[str, Array], luck: Luck | None
    ) -> tuple[Visit, dict[str, Array]]:
        """Go from visit ``j`` to the next, for the rows ``own``; without luck, on one path."""
        model, module, units = self.model, self.model.module, self.model.units
        members, n, paths = grid = carry["last"].shape[:3]
        flat = {name: a.reshape(members * n * paths, a.shape[3]) for name, a in carry.items()}
        each = np.tile(np.repeat(own, paths), members)

        def tensor(array: Array) -> torch.Tensor:
            return on_device(module, array.reshape(members, n * paths, array.shape[-1]).mT)

        def shaped(array: Array) -> Array:
            return array.reshape(*grid, array.shape[-1])

        parts = self._decide(j, each, flat)
        controls = units.controls(model.timetable.drugs, self.clock[each, j], parts["codes"])
        size = model.shape.n_steps * model.shape.latent
        brownian = tensor(np.broadcast_to(luck.brownian if luck else 0.0, (*grid, size)))
        noise = brownian.unflatten(1, (model.shape.n_steps, -1)).movedim(1, 0)
        run = Run(module, on_device(module, np.repeat(self.static[own].T, paths, axis=1)))
        state = State(*(tensor(flat[name]) for name in State._fields))
        forecast = run.move(state, tensor(controls), noise)
        mean = shaped(units.origin + units.size * as_array(forecast.mean.mT))
        std = shaped(units.size * as_array((forecast.unit * forecast.scale).mT))
        values, drawn = self._measure(j + 1, own, mean, std, luck)
        state = run.correct(state, forecast, tensor(units.levels(values)))
        parts |= {name: as_array(part.mT) for name, part in state._asdict().items()}
        parts["last"] = np.where(np.isnan(values), carry["last"], values)
        new = {name: shaped(part) for name, part in parts.items()}
        plan = new["propensity"], new["supported"], new["codes"], shaped(controls), carry["last"]
        return Visit(j + 1, own, mean, std, drawn, *plan), new


def roll_out(
    model: ScheduleModel,
    plan: Plan,
    rows: Indices,
    luck: Iterator[Luck],
    *,
    judged: bool = False,
    draw_all: bool = False,
) -> Iterator[Visit]:
    """Forecast each visit after time zero, for these rows of the plan's records.

    A row follows its own record, on one path, up to its last visit with a measurement. From there
    the plan sets the doses, and the row branches into simulated paths. With ``draw_all`` it
    branches at time zero.
    """
    paths, timetable = _Paths(model, plan, rows, judged), model.timetable
    zero, places = timetable.zero, np.arange(len(timetable.visits))
    # A filter that never met a gap in a variable cannot skip one, so such a blank is simulated.
    blank = np.any(np.isnan(paths.records.values) & ~model.units.skipped, axis=2) & (places > zero)
    branch = np.minimum(paths.origin, np.where(blank, places - 1, len(places)).min(1))
    branch = np.full(len(rows), zero) if draw_all else branch
    single, single_rows = paths.begin(), np.arange(len(rows))
    many: dict[str, Array] = {}
    many_rows = single_rows[:0]
    for j in places[:-1].tolist():
        drawn = next(luck) if j >= zero else None
        if drawn is not None and (now := branch[single_rows] == j).any():
            for name, part in single.items():
                copies = np.repeat(part[:, now], drawn.errors.shape[2], axis=2)
                many[name] = (
                    np.concatenate([many[name], copies], axis=1) if name in many else copies
                )
            single = {name: part[:, ~now] for name, part in single.items()}
            many_rows, single_rows = np.append(many_rows, single_rows[now]), single_rows[~now]
        if single_rows.size:
            visit, single = paths.step(j, single_rows, single, None)
            if j >= zero:
                yield visit
        if many_rows.size:
            visit, many = paths.step(j, many_rows, many, drawn)
            yield visit
