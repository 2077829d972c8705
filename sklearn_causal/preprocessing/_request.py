"""The arguments of ``pivot_visits``, checked before the table is read."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from .._layout import split_name
from ._arguments import baseline_columns, check_arguments, check_outcomes, check_schedule, named
from ._doses import drugs_of
from ._grid import check_visits
from ._like import like_columns, read_like
from ._times import Clock


@dataclass(kw_only=True)
class Request:
    """What ``pivot_visits`` was asked for. The fields are its arguments, as they were given.

    Attributes
    ----------
    back, ahead, step : Span
        The lookback, the horizon and the resolution.
    outcomes, static_names : list
        The names in `outcome` and in `static`.
    names, variables : list
        The outcomes and then the covariates: as given, and as X and y spell them.
    columns : dict
        For each of `names`, its columns by time, or None.
    n_later : int
        How many of `names` y has.
    baselines : dict
        The baseline column of each variable that has one.
    like_x, like_y : Table or None
        The earlier X and y.
    like_drugs, like_past, like_future : list of str
        Its drugs, and the columns wanted on each side of time zero; None where any will do.
    """

    clock: Clock
    id: Any
    outcome: Any
    time: Any
    treatment: Any
    start: Any
    covariates: Any
    static: Any
    variable: Any
    value: Any
    baseline: Any
    event: Any
    duration: Any
    causes: Any
    schedule: bool
    doses: Any
    period: tuple[Any, Any]
    drug: Any
    untreated_start: Any
    lookback: Any
    horizon: Any
    resolution: Any
    pack: bool | None
    like: Any

    def __post_init__(self) -> None:
        self.back = self.clock.span(self.lookback, "lookback")
        self.ahead = self.clock.span(self.horizon, "horizon")
        self.step = self.clock.span(self.resolution, "resolution", 0)
        self._read_names()
        check_outcomes(self.outcomes, self.event, self.duration, self.causes, self.schedule)
        check_arguments(self.names, self.static_names, self.pack, self.untreated_start)
        check_schedule(self.schedule, self.treatment, self.time, self.doses, self.period, self.drug)
        self.baselines = baseline_columns(self.baseline, self.outcomes, self.names)
        self._read_like()

    def _read_names(self) -> None:
        outcomes, self.static_names = named(self.outcome), list(named(self.static))
        columns = named(self.covariates) | outcomes
        self.outcomes, self.names = list(outcomes), list(dict.fromkeys([*outcomes, *columns]))
        self.columns = {name: columns[name] for name in self.names}
        self.variables = [str(name).strip() for name in self.names]
        self.n_later = len(self.names if self.schedule else outcomes)

    def _read_like(self) -> None:
        self.like_x, self.like_y = read_like(self.like)
        self.like_drugs = drugs_of(self.like_x, self.variables) if self.schedule else []
        self.like_past, self.like_future = like_columns(
            self.like_x, self.like_y, self.variables[: self.n_later], self.like_drugs
        )
        for is_past, wanted in [(True, self.like_past), (False, self.like_future)]:
            check_visits(len({split_name(name)[1] for name in wanted or []}), is_past)

    @property
    def is_new(self) -> bool:
        """Whether these are new subjects, who need no arm or outcome."""
        return self.like is not None

    @property
    def taken(self) -> list[Any]:
        """The columns that have a role already, and so cannot be a start or an end."""
        if self.time is None:
            by_time = [own for own in self.columns.values() if isinstance(own, Mapping)]
            measures = [column for own in by_time for column in own.values()]
        else:
            measures = self.names if self.variable is None else [self.variable, self.value]
        ids = self.id if isinstance(self.id, list) else [self.id]
        return [*ids, self.time, self.treatment, *measures, *self.baselines.values()]
