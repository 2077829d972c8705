"""From simulated paths to what a user asked for, a few rows at a time."""

import warnings
from typing import NamedTuple

import numpy as np

from .._asking import check_result_size, row_generators, warn_outside
from .._cohort.features import chunks
from .._families import quantile, variance, widened
from .._layout import column_name
from .._schedule import Plan, Records
from .._typing import Floats, Mask
from .._underflow import allow_underflow
from ._model import ScheduleModel
from ._rollout import own_luck, roll_out, shared_luck
from ._sampling import error_terms, shared_variance
from ._units import N_TRAITS

_CELLS_A_PATH = 100  # of work arrays
_DIVERGED = 1000  # times the range seen in fit, beyond that range
# The next two are set by benchmarks/schedules.py. The members' variance is itself an estimate from
# a few: with six, Student's 90% interval takes this many times the variance of a normal one.
_FEW_MEMBERS = 1.5
_STATE_ERROR = 0.01  # of one visit's variance


class Answer(NamedTuple):
    """The forecasts under one plan, with a column for each of y's."""

    by_member: Floats  # (members, n, columns): the means
    variance: Floats  # of a measurement, given the member
    noise: Floats  # the part of that variance which arises since the visit before
    controls: Floats  # (n, decisions, inputs): the mean over the paths
    levels: Floats  # (2, n, decisions, variables): likewise, the next forecast and the last seen
    propensity: Floats
    supported: Mask
    records: Records

    @property
    def mean(self) -> Floats:
        """The ensemble's mean."""
        return self.by_member.mean(0)


def _excess(model: ScheduleModel, values: Floats) -> Floats:
    """Return how far (n, columns of y) lie outside what fit saw, in widths of that range."""
    low, high = model.value_range[:, model.timetable.y_variable]
    width = np.maximum(high - low, model.units.size[model.timetable.y_variable])
    return np.nan_to_num(np.maximum(low - values, values - high) / width, nan=np.inf)


def _where(model: ScheduleModel, values: Floats, cells: Mask) -> str:
    timetable, (row, column) = model.timetable, np.argwhere(cells)[0]
    variable = timetable.y_variable[column]
    name = column_name(timetable.variables[variable], timetable.visits[timetable.y_visit[column]])
    low, high = model.value_range[:, variable]
    seen = f"fit saw {low:.3g} to {high:.3g}"
    return f"{name!r} reaches {values[row, column]:.3g} in row {row}, where {seen}"


def _check_finite(model: ScheduleModel, values: Floats) -> None:
    if (diverged := _excess(model, values) > _DIVERGED).any():
        raise FloatingPointError(
            f"The simulation diverged: {_where(model, values, diverged)}. The plan or the subject "
            "is far from those in fit; check the units of the doses."
        )


def _paths_each(model: ScheduleModel, n_paths: int) -> int:
    """Share the paths among the members, in pairs."""
    return 2 * -(-n_paths // (2 * model.shape.members))


@allow_underflow
def answer(model: ScheduleModel, plan: Plan, n_paths: int, *, judged: bool = False) -> Answer:
    """Simulate about ``n_paths`` futures for each of the plan's subjects."""
    timetable, members, n = model.timetable, model.shape.members, len(plan.records.times)
    each = _paths_each(model, n_paths)
    luck, size = shared_luck(model, each), (n, len(timetable.y_visit))
    check_result_size(size)
    result = Answer(
        by_member=np.empty((members, *size)),
        variance=np.empty(size),
        noise=np.empty(size),
        controls=np.empty((n, len(timetable.decisions), 1 + model.shape.n_controls + N_TRAITS)),
        levels=np.empty((2, n, len(timetable.decisions), len(model.scatters))),
        propensity=np.empty(size),
        supported=np.empty(size, bool),
        records=plan.records,
    )
    given = []
    order = np.argsort(plan.records.last_seen, kind="stable")  # rows alike branch together
    for part in chunks(n, members * each * (_CELLS_A_PATH + 10 * len(model.scatters))):
        for visit in roll_out(model, plan, order[part], iter(luck), judged=judged):
            rows = order[part][visit.rows]
            given.append([visit.codes.min((0, 1, 2)), visit.codes.max((0, 1, 2))])
            at = rows, visit.place - timetable.zero - 1
            result.controls[at] = visit.controls.mean((0, 2))
            for levels, values in zip(result.levels, (visit.mean, visit.last), strict=True):
                levels[at] = model.units.levels(values.mean((0, 2)))
            for column in np.flatnonzero(timetable.y_visit == visit.place):
                k = timetable.y_variable[column]
                mean, std = visit.mean[..., k], visit.std[..., k]
                noise = model.scatters[k].variance(mean, std)
                result.by_member[:, rows, column] = mean.mean(2)
                result.variance[rows, column] = np.mean(noise.mean(2) + mean.var(2), axis=0)
                result.noise[rows, column] = noise.mean((0, 2))
                result.propensity[rows, column] = visit.propensity.mean((0, 2, 3))
                result.supported[rows, column] = visit.supported.mean((0, 2, 3)) >= 0.5
    _check_finite(model, mean := result.mean)
    for drug, codes in zip(timetable.drugs, np.concatenate(given).T, strict=True):
        warn_outside("dose", codes, drug.code_range, own=True, stacklevel=6, of=drug.name)
    if (far := _excess(model, mean) > 1).any():
        warnings.warn(
            f"Some forecasts are extrapolations: {_where(model, mean, far)}.", stacklevel=5
        )
    return result._replace(supported=result.supported & ~far)


@allow_underflow
def epistemic(model: ScheduleModel, *answers: Answer) -> Floats:
    """Return the variance of one plan's mean, or of the difference between two plans' means.

    The members' spread shows the doubt about who responds most. It misses the error that they
    share, from having seen the same subjects. They also share a small error in reading a subject's
    state from the record, which cancels between two plans.
    """
    error, timetable, records = model.sampling_error, model.timetable, answers[0].records
    start, shared = records.last_seen - timetable.zero, np.empty(answers[0].noise.shape)
    n_variables, n_terms, _ = error.prior.shape
    for rows in chunks(len(shared), (len(timetable.visits) + n_variables) * n_terms):
        static = model.units.static_inputs(records.static[rows])
        each = [
            error_terms(model.units, static, x.controls[rows], *x.levels[:, rows]) for x in answers
        ]
        own = np.subtract.reduce(each), start[rows], np.isnan(records.static[rows])
        shared[rows] = shared_variance(error, timetable, model.skip_rates, *own)
    by_member = np.subtract.reduce([x.by_member for x in answers])
    noise, unread = np.mean([x.noise for x in answers], axis=0), _STATE_ERROR * (len(answers) == 1)
    return _FEW_MEMBERS * by_member.var(0, ddof=1) + noise * (shared + unread)


@allow_underflow
def quantiles(model: ScheduleModel, found: Answer, level: float) -> Floats:
    """Return a quantile of each measurement, from its family at the simulated mean and variance."""
    mean, total = found.mean, found.variance + epistemic(model, found)
    for k in np.unique(model.timetable.y_variable):
        family, columns = model.scatters[k].family, model.timetable.y_variable == k
        centre = mean[:, columns]
        none = np.zeros(centre.shape)
        extra = np.maximum(total[:, columns] - variance(family, centre, none), 0)
        dispersion = (
            extra / family.size**2
            if family.name == "gaussian"
            else widened(family, centre, none, extra)
        )
        mean[:, columns] = quantile(family, level, centre, dispersion)
    return mean


@allow_underflow
def simulated_doses(model: ScheduleModel, plan: Plan, n_paths: int) -> Floats:
    """Return the codes that the plan's first subject is given, as (paths, decisions, drugs)."""
    members, each = model.shape.members, _paths_each(model, n_paths)
    visits = roll_out(model, plan, np.arange(1), iter(shared_luck(model, each)))
    codes = [np.repeat(one.codes[:, 0], each // one.codes.shape[2], axis=1) for one in visits]
    return np.stack(codes, axis=2).reshape(members * each, len(codes), -1)


@allow_underflow
def draws(model: ScheduleModel, plan: Plan, n_draws: int, seed: int) -> Floats:
    """Return whole courses as (n, columns of y, n_draws), independent between rows."""
    timetable, members, records = model.timetable, model.shape.members, plan.records
    each, size = -(-n_draws // members), (len(records.times), len(timetable.y_visit), n_draws)
    check_result_size(size)
    result, generators = np.empty(size), row_generators(records[:-1], model.seed, seed)
    for part in chunks(len(result), members * each * (_CELLS_A_PATH + 10 * len(model.scatters))):
        rows = np.arange(len(result))[part]
        streams = [next(generators) for _ in rows]
        picked = np.array([rng.permutation(members * each)[:n_draws] for rng in streams])
        for visit in roll_out(model, plan, rows, own_luck(model, each, streams), draw_all=True):
            assert visit.drawn is not None
            drawn = visit.drawn[picked % members, visit.rows[:, None], picked // members]
            columns = np.flatnonzero(timetable.y_visit == visit.place)
            result[part, columns] = drawn[..., timetable.y_variable[columns]].mT
    _check_finite(model, np.median(result, axis=2))
    return result
