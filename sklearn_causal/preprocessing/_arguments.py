"""Check the arguments of ``pivot_visits`` against each other."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from .._layout import TIME
from .._tabular.cells import fold
from ._subjects import TREATMENT
from ._times import spells_a_time


def named(names: Any) -> dict[Any, Any]:
    """Take one name, several, or a mapping from name to columns."""
    if isinstance(names, Mapping):
        return dict(names)
    if isinstance(names, set | frozenset):
        names = sorted(names)
    several = isinstance(names, Iterable) and not isinstance(names, str)
    return dict.fromkeys(names if several else [] if names is None else [names])


def check_outcomes(
    outcomes: list[Any], event: Any, duration: Any, causes: Any, schedule: bool
) -> None:
    """Refuse a call without an outcome, or with half of an event."""
    if (event is None) != (duration is None) or (event is None and causes is not None):
        raise ValueError("A time to an event needs both event and duration.")
    if not outcomes and (event is None or schedule):
        raise ValueError("outcome must name at least one variable.")


def check_schedule(
    schedule: bool, treatment: Any, time: Any, doses: Any, period: Any, drug: Any
) -> None:
    """Refuse arguments of a schedule that do not go together."""
    if not isinstance(schedule, bool | np.bool_):
        raise ValueError("schedule must be True or False. Pass a table of doses as doses.")
    if not schedule and (doses is not None or isinstance(treatment, list)):
        raise ValueError("A table of doses, or a list in treatment, needs schedule=True.")
    if schedule and (treatment in (None, []) or (time is None and doses is None)):
        raise ValueError(
            "schedule=True needs treatment, the column with the dose, and either time or doses."
        )
    if drug is not None and (doses is None or isinstance(treatment, list)):
        raise ValueError("drug names a column of doses, and needs one column in treatment.")
    if not isinstance(period, tuple | list) or len(period) != 2:
        raise ValueError(f"period must name two columns, the start and the stop; got {period!r}.")


def check_drugs(drugs: list[str], others: list[Any]) -> None:
    """Refuse a drug whose columns would be taken for those of something else."""
    taken = {TIME, *map(fold, others)}
    if wrong := [name for name in drugs if "@" in name or fold(name) in taken]:
        raise ValueError(f"The drug {wrong[0]!r} has the name of another variable, or an '@'.")


def check_arguments(names: list[Any], static: list[Any], pack: Any, rule: Any) -> None:
    """Refuse unknown options, and names that have a meaning of their own."""
    if pack not in (None, True, False):
        raise ValueError(f"pack must be None, True or False, got {pack!r}.")
    if isinstance(rule, str) and rule not in ("sample", "drop") and not spells_a_time(rule):
        raise ValueError(f"untreated_start must be 'sample', 'drop' or a time, got {rule!r}.")
    for group, reserved in [(names, TIME), (static, TREATMENT)]:
        for name in group:
            if "@" in str(name) or fold(name) == reserved:
                raise ValueError(
                    f"The name {name!r} has a meaning of its own in X, as have all names with "
                    "'@'. Rename it."
                )
    if both := [name for name in static if name in names]:
        raise ValueError(f"{both[0]!r} cannot be both static and measured over time.")


def baseline_columns(baseline: Any, outcomes: list[Any], names: list[Any]) -> dict[Any, Any]:
    """Return the baseline column of each variable that has one."""
    if baseline is None:
        return {}
    if not isinstance(baseline, Mapping):
        if len(outcomes) > 1:
            raise ValueError("With several outcomes, baseline is a dict from variable to column.")
        return {outcomes[0]: baseline}
    if unknown := [name for name in baseline if name not in names]:
        raise ValueError(f"baseline names {unknown[0]!r}, which is not an outcome or a covariate.")
    return dict(baseline)
