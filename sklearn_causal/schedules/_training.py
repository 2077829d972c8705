"""Training the filter on each visit's log loss, given all that came before it."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from .._schedule import Records, Timetable, carried
from .._training import History, as_array, train
from .._typing import Array, Floats, Indices, Mask
from ._filter import Filter, Run, State
from ._units import Units

_MAX_VALIDATED = 400  # subjects; half as many if their courses are long
_BATCH = 128  # twice this for a large cohort
_WINDOW = 7  # intervals, at the least
_WILD = 10.0  # scales; beyond them an error counts by its size, and not by its square
_NEGLIGIBLE = 0.2  # of a relative variable's mean; set by benchmarks/schedules_tumour.py
_LARGE = 1 / 3  # the power of a level above that mean, in its weight; set likewise
# Weak effects are learned last and hardly show in the held-out loss, so a later model is kept
# unless it is worse by this much. Set on the clinics of benchmarks/schedules.py.
_TOLERANCE = 0.02
# Each member weighs the subjects at random, as a mild bootstrap, so that the members disagree
# where the data are thin. This is the weights' variance.
_BOOTSTRAP = 0.1
# The weight of a penalty on treating one visit unlike another: by a trend in time, or by a first
# state far from the second. Without it, the networks use the visit as a stand-in for the state that
# subjects were usually in by then, and miss a plan that departs from usual care. It does not fade
# with more subjects, who would only repeat that care. Set by benchmarks/schedules_tumour.py.
_TIMELESS = 0.02
_UPDATES = 2.5  # times the root of the number of visits
_MOST_STEPS = 3600  # updates times the window
# Training has diverged if both losses end this far above their lowest. Either can rise alone, by an
# outlier or by overfitting.
_RUNAWAY = {"train_loss": 2.0, "valid_loss": 1.0}


class Courses(NamedTuple):
    """Subjects on the network's scale, as arrays or as tensors."""

    static: Any  # (n, static inputs)
    controls: Any  # (n, intervals, 1 + controls + traits)
    levels: Any  # (n, intervals + 1, variables)

    def take(self, rows: slice | Indices) -> "Courses":
        """Select subjects, from arrays."""
        return Courses(*(part[rows] for part in self))


def as_courses(timetable: Timetable, units: Units, records: Records) -> Courses:
    """Return the network's inputs, under the treatments that were given."""
    clock = units.time_inputs(records.times)
    controls = units.controls(timetable.drugs, clock, records.given[:, :-1])
    return Courses(units.static_inputs(records.static), controls, units.levels(records.values))


def on_device(module: Filter, array: Array) -> Tensor:
    """Return an array as a tensor of the module's dtype and device."""
    return torch.from_numpy(np.array(array, order="C")).to(module.like)


def as_tensors(module: Filter, courses: Courses) -> Courses:
    """Return courses as the filter reads them, with the subjects on the last axis."""
    return Courses(*(on_device(module, np.moveaxis(part, 0, -1)) for part in courses))


class OneAhead(NamedTuple):
    """Each visit's forecast from the one before, as (members, n, intervals, variables)."""

    mean: Tensor
    unit: Tensor
    scale: Tensor


def run_filter(
    run: Run, state: State, courses: Courses, noise: Tensor
) -> tuple[OneAhead, list[State]]:
    """Follow subjects through their visits, and return the state after each of them too.

    ``noise`` has one interval's on each of its rows.
    """
    forecasts, states = [], []
    controls = courses.controls[:, None].expand(-1, len(state.level), -1, -1)
    for control, levels, own in zip(controls, courses.levels[1:], noise, strict=True):
        forecast = run.move(state, control, own)
        state = run.correct(state, forecast, levels)
        forecasts.append(forecast[1:4])
        states.append(state)
    parts = (torch.stack(part, dim=1) for part in zip(*forecasts, strict=True))
    return OneAhead(*(part.movedim(3, 1) for part in parts)), states


def one_ahead(module: Filter, courses: Courses) -> OneAhead:
    """Forecast each visit of whole courses, given as tensors, without the diffusion's noise."""
    run, shape = Run(module, courses.static), module.shape
    noise = module.like.new_zeros(len(courses.controls), shape.n_steps, 1, 1, 1)
    noise = noise.expand(-1, -1, shape.members, shape.latent, courses.static.shape[1])
    return run_filter(run, run.begin(courses.levels[0]), courses, noise)[0]


@dataclass
class Window:
    """A stretch of visits for a batch of subjects, some of whom go on from the last batch."""

    courses: Courses
    noise: Tensor
    goes_on: Tensor  # (n,)
    carry: list[State]  # the state in which the last batch ended, which all windows share

    def __len__(self) -> int:
        return len(self.goes_on)


class Learner(nn.Module):
    """The filter as skorch trains it. Gradients stop at a window's start, but the state goes on."""

    def __init__(self, module: Filter) -> None:
        super().__init__()
        self.filter = module

    def forward(self, window: Window) -> tuple[OneAhead, Tensor, Tensor]:
        """Forecast each visit of the window, and return the two penalties too."""
        run = Run(self.filter, window.courses.static)
        state = first = run.begin(window.courses.levels[0])
        if window.carry:
            pairs = zip(window.carry.pop(), state, strict=True)
            state = State(*(torch.where(window.goes_on, old, new) for old, new in pairs))
        forecasts, states = run_filter(run, state, window.courses, window.noise)
        window.carry.append(State(*(part.detach() for part in states[-1])))
        jump = (states[0].latent.detach() - first.latent) * ~window.goes_on
        by_visit = jump.square().mean() + self.filter.period.weight.square().sum(1).mean()
        return forecasts, self.filter.penalty(), by_visit


class Targets(NamedTuple):
    """What a batch is scored on."""

    levels: Tensor  # (n, intervals, variables)
    weight: Tensor  # (members, n, intervals, variables): 0 if not measured, or held out


def _laplace(errors: Tensor, scale: Tensor) -> Tensor:
    """Return a Laplace log loss whose best scale is the standard deviation of normal errors."""
    return (np.pi / 2) ** 0.5 * errors.abs() / scale + scale.log()


class Objective(nn.Module):
    """The weighted loss of each visit's forecast, plus the penalty of the weights' prior.

    Means are fitted by weighted least squares, which is right whatever the distribution is. The
    weight is one over the scale, and not its square, so that the mean is also learned where it is
    uncertain (Seitzer et al., 2022). Scales are fitted to absolute errors, which no outlier rules.
    Their weight is the scale's root: with less they are not learned where they are small, and with
    more they take the network from the means.
    """

    def __init__(self, units: Units, n_cells: float) -> None:
        super().__init__()
        self.binary, self.n_cells = units.binary, n_cells

    def total(self, loss: Tensor, mean: Tensor, targets: Targets) -> Tensor:
        """Return the weighted sum, in which a yes/no variable has its log loss instead."""
        if self.binary.any():
            chance = (1 - (targets.levels - mean).abs()).clamp(min=1e-6)
            loss = torch.where(mean.new_tensor(self.binary) > 0, -chance.log(), loss)
        return (loss * targets.weight).sum()

    def forward(self, outputs: tuple[OneAhead, Tensor, Tensor], targets: Targets) -> Tensor:
        """Return the loss of a batch."""
        (mean, unit, scale), penalty, by_visit = outputs
        errors, fixed = (targets.levels - mean) / unit.detach(), scale.detach()
        near = (errors / fixed).clamp(-_WILD, _WILD)
        squares = near * (errors / fixed - near / 2)
        loss = squares * fixed + _laplace(errors.detach(), scale) * fixed.sqrt()
        return self.total(loss, mean, targets) + penalty / self.n_cells + _TIMELESS * by_visit


def importance_of(units: Units, levels: Floats, in_y: Mask) -> Floats:
    """Weigh each interval, as (n, intervals, variables), by the level that it starts from.

    Ratios of tiny values, such as a vanishing tumour's last cells, say little of the outcome in its
    own units, and those of the few largest say most. The weights depend on the past alone, so they
    bias nothing.
    """
    before = np.where(units.relative, np.nan_to_num(carried(levels[:, :-1]), nan=1), 1)
    weight = before / (before + _NEGLIGIBLE) * np.maximum(before, 1) ** _LARGE
    return np.where(in_y, np.maximum(weight, 0.01), 0.0)


def _targets(module: Filter, levels: Floats, by_cell: Floats, by_row: Floats) -> Targets:
    measured = ~np.isnan(levels)
    weight = on_device(module, by_row)[..., None, None] * on_device(module, by_cell * measured)
    return Targets(on_device(module, np.where(measured, levels, 0.5)), weight)


def _window_length(measured: Mask, lengths: Indices) -> int:
    """Keep a short course whole, and cut a long one into equal windows.

    A window spans several measurements of every variable, of (n, intervals, variables), so that an
    outcome measured only at the end still teaches what the first doses did.
    """
    long = np.quantile(lengths, 0.95)
    spacing = np.max(lengths @ measured.any(1) / measured.sum((0, 1)))
    least = max(_WINDOW, 3 * spacing)
    return int(np.ceil(long / max(long // least, 1)))


def _windows(
    module: Filter,
    courses: Courses,
    importance: Floats,
    lengths: Indices,
    length: int,
    weight: Floats,
    rng: np.random.Generator,
) -> Iterator[tuple[Window, Targets]]:
    """Yield batches without end. A subject whose course is over gives their place to the next."""
    n, shape = len(lengths), module.shape
    size, end = (
        min(n * -(-lengths.max() // length), _BATCH * (1 if n < 3000 else 2)),
        courses.controls.shape[1],
    )
    weight = weight / (size * length * importance.shape[2] * shape.members)
    rows, start, queue = np.zeros(size, np.intp), np.full(size, end), np.empty(0, np.intp)
    carry: list[State] = []
    while True:
        # A course that has become negligible is followed further only now and then.
        worth = importance[rows, np.minimum(start, end - 1)].max(1)
        new = (start >= lengths[rows]) | (rng.random(size) > np.maximum(2 * worth, 0.2))
        while len(queue) < new.sum():
            queue = np.append(queue, rng.permutation(n))
        rows[new], queue, start[new] = queue[: new.sum()], queue[new.sum() :], 0
        visits = start[:, None] + np.arange(length + 1)
        visit, interval = np.minimum(visits, end), np.minimum(visits[:, :-1], end - 1)
        own = rows[:, None]
        parts = courses.static[rows], courses.controls[own, interval], courses.levels[own, visit]
        noise = rng.standard_normal((length, shape.n_steps, 1, shape.latent, size), np.float32)
        window = Window(
            as_tensors(module, Courses(*parts)),
            on_device(module, noise).expand(-1, -1, shape.members, -1, -1),
            on_device(module, ~new) > 0,
            carry,
        )
        by_cell = importance[own, interval] * (visits[:, 1:, None] <= end)
        yield window, _targets(module, parts[2][:, 1:], by_cell, weight[:, rows])
        start += length


def _automatic_updates(lengths: Indices, window: int) -> int:
    """Allow more updates for more visits, within a limit that keeps a large fit quick."""
    visits = lengths.sum()
    wanted = max(_UPDATES * np.sqrt(visits), np.clip(visits / 5, 100, 200))
    return int(min(wanted, max(_MOST_STEPS / max(window, _WINDOW), 200)))


def train_filter(
    module: Filter,
    courses: Courses,
    lengths: Indices,
    in_y: Mask,
    held_out: Mask,
    rng: np.random.Generator,
    *,
    max_iter: Any,
    **options: Any,
) -> History:
    """Train until the members that hold a subject out stop improving on them.

    ``lengths`` counts each subject's intervals, and ``in_y`` marks the variables to score.
    """
    module.to(options["device"])
    importance, later = importance_of(module.units, courses.levels, in_y), courses.levels[:, 1:]
    measured = np.sum(importance * ~np.isnan(later), axis=(1, 2))
    rows = np.flatnonzero(held_out.any(0))[: _MAX_VALIDATED // (1 if later.shape[1] < 30 else 2)]
    valid = as_tensors(module, courses.take(rows))
    targets = _targets(module, later[rows], importance[rows], np.array(1 / measured[rows].sum()))
    share = on_device(module, held_out[:, rows] / held_out[:, rows].sum(0))[..., None, None]

    window = _window_length(~np.isnan(later[..., in_y]), lengths)
    cells = len(lengths) * window * len(in_y)
    objective = Objective(module.units, max(measured.sum(), cells))

    def held_out_error(average: Learner) -> float:
        mean, unit, scale = ((share * part).sum(0) for part in one_ahead(average.filter, valid))
        loss = _laplace((targets.levels - mean) / unit, scale)
        return as_array(objective.total(loss, mean, targets)).item()

    updates = _automatic_updates(lengths, window) if max_iter == "auto" else max_iter
    weight = np.where(held_out, 0, rng.gamma(1 / _BOOTSTRAP, _BOOTSTRAP, held_out.shape))
    history = train(
        Learner(module),
        objective,
        _windows(module, courses, importance, lengths, window, weight, rng),
        held_out_error,
        tolerance=_TOLERANCE,
        max_updates=updates,
        epoch_size=max(10, -(-updates // 8)),
        patience=max(80, updates // 2),
        **options,
    )
    # The best weights would be those from before the runaway, which have learned too little.
    lowest = {loss: min(epoch[loss] for epoch in history) for loss in _RUNAWAY}
    if all(history[-1][loss] > lowest[loss] + rise for loss, rise in _RUNAWAY.items()):
        raise FloatingPointError(
            "Training diverged: the loss rose and did not recover. Lower learning_rate, or look "
            "for extreme values in the data."
        )
    return history
