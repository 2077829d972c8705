"""The last step of ``pivot_visits``: lay the values out as X and y."""

import numpy as np
import pandas as pd

from .._events import with_stated_codes
from .._layout import TIME, split_name
from ._aligning import Aligned
from ._arguments import named
from ._grid import Grid, check_size
from ._like import arranged_like
from ._reading import Visits
from ._request import Request
from ._splitting import Sides
from ._static import static_columns
from ._subjects import TREATMENT, plain
from ._two_labels import labelled


def widen(
    visits: Visits, aligned: Aligned, sides: Sides, asked: Request
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return X and y. Their size is checked before either is filled."""
    ids, notes = aligned.ids, visits.table.notes
    past, future = (
        Grid(
            side,
            asked.variables + visits.drugs,
            history=history,
            resolution=asked.step.length,
            pack=False if asked.is_new else asked.pack,
            like=wanted,
        )
        for side, history, wanted in [
            (sides.before, True, asked.like_past),
            (sides.later, False, asked.like_future),
        ]
    )
    n_fixed = (aligned.rows.arm is not None) + len(asked.static_names)
    check_size(len(ids), n_fixed + past.n_columns + future.n_columns)
    fixed = _fixed_columns(visits, aligned, sides, asked)
    history, y = (labelled(side.fill(ids, notes), visits.labels) for side in (past, future))
    _note_unused(sides, asked, notes)
    planned = [name for name in y if split_name(name)[0] in [TIME, *visits.drugs]]
    X = pd.concat([fixed, history, y[planned]], axis=1)
    X = X if visits.doses is None else visits.doses.labelled(X)
    if asked.like_x is not None:
        X = arranged_like(X, asked.like_x, ids.name)
    y = pd.concat([y.drop(columns=planned), sides.events], axis=1)
    # The table of new subjects need not show its codes, so only causes= vouches for them.
    competing = aligned.follow_up is not None and aligned.follow_up.cause.max() > 1
    stated = competing and (not asked.is_new or named(asked.causes))
    return X, with_stated_codes(y) if stated else y


def _fixed_columns(visits: Visits, aligned: Aligned, sides: Sides, asked: Request) -> pd.DataFrame:
    """Return the columns without a visit: the arm, the static ones, and when each trial began."""
    rows, ids = aligned.rows, aligned.ids
    fixed = {} if rows.arm is None else {TREATMENT: rows.arm}
    if asked.static_names:
        n_early = np.bincount(rows.subject[sides.with_history], minlength=len(visits.table.ids))
        fixed |= static_columns(
            visits.long_table or visits.table,
            asked.static_names,
            visits.static_start,
            aligned.calendar,
            rows,
            visits.row_time,
            n_early > 0,
            asked.like_x,
        )
    fixed |= {name: values for name, values in aligned.trial_times.items() if name not in fixed}
    columns = {k: plain(v, whole=k == TREATMENT).set_axis(ids) for k, v in fixed.items()}
    return pd.DataFrame(columns, index=ids)


def _note_unused(sides: Sides, asked: Request, notes: list[str]) -> None:
    n = len(asked.names)
    used = np.bincount(np.append(sides.before.variable, sides.later.variable), minlength=n)[:n] > 0
    if not asked.is_new and (unused := np.compress(~used, asked.variables).tolist()):
        notes.append(f"The covariates {unused} have no value in the history of any subject.")
