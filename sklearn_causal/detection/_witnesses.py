"""The witnesses on each column: its association, the network, and the other earlier columns."""

from typing import NamedTuple

import numpy as np

from .._typing import Array, Floats, Indices, Mask
from .._validation import AFTER, BEFORE, Variables
from ._conditional import Conditional, given_the_others
from ._multivariate.aggregation import Reading
from ._multivariate.binning import MAX_COLUMNS
from ._multivariate.pipeline import NEGLIGIBLE, read_table
from ._one_hot import one_hot_blocks
from ._screen import Screened, screen
from ._table import Table, largest

_MAX_STAGES = 4  # more visits than this are tested in as many runs of neighbouring visits


class Witnesses(NamedTuple):
    """What bears on whether each column causes one label.

    Attributes
    ----------
    screened : Screened
        Its association with the label.
    readings : list of Reading
        The network's, which are to be averaged; none if it had nothing to read.
    direct : Conditional
        An earlier column's evidence given all the other earlier ones; NaN for the rest.
    total : Conditional
        The same given only those that are not from a later visit, and so cannot be its mediators.
    possible : ndarray of shape (n_features,)
        Whether its timing allows it to be a cause.
    """

    screened: Screened
    readings: list[Reading]
    direct: Conditional
    total: Conditional
    possible: Mask


def hear(
    variables: Variables,
    y: Array,
    weight: Floats,
    groups: Indices | None,
    n_jobs: int | None,
    compared: Mask | None = None,
) -> Witnesses:
    """Gather the evidence on a label of booleans or an amount, neither of them constant.

    If ``compared`` rows are given, the network also reads those alone.
    """
    table = Table(variables.X, y if y.dtype == bool else _ranks(y, weight), weight)
    one_hot = one_hot_blocks(table, variables.timing)
    screened = screen(table, np.flatnonzero(variables.categorical), one_hot)
    views = [weight] if compared is None else [weight, weight * compared]
    readings = [
        read_table(Table(table.X, cut, shown), screened, variables, one_hot, groups, n_jobs)
        for shown in views * int(screened.dependence.max() > NEGLIGIBLE)
        for cut in even_cuts(y, shown)
    ]
    found = [reading for reading in readings if reading is not None]
    direct, total = _test_earlier(table, y, variables, screened, found)
    return Witnesses(screened, found, direct, total, variables.timing != AFTER)


def _ranks(y: Floats, weight: Floats) -> Floats:
    level = np.unique(y, return_inverse=True)[1]
    share = np.bincount(level, weight) / weight.sum()
    return (share.cumsum() - share / 2)[level]


def even_cuts(y: Array, weight: Floats) -> list[Mask]:
    """Return the most even ways to cut y in two, each with the rarer side as True.

    The network was trained so. At a tie it reads every choice.
    """
    level = y.astype(np.intp) if y.dtype == bool else np.unique(y, return_inverse=True)[1]
    share = np.bincount(level, weight)[:-1] / weight.sum()
    excess = (share.cumsum() - 0.5).round(9)  # of the lower side
    best = np.flatnonzero((abs(excess) == abs(excess).min()) & (share > 0))
    return [level > k for k in best if excess[k] >= 0] + [
        level <= k for k in best if excess[k] <= 0
    ]


def _without_pooled_rows(table: Table, variables: Variables, confounders: Mask) -> Table:
    """Give no weight to rows in the pooled level of a confounder, if they are many.

    Small sites that count as one cannot be adjusted for, so they would still confound.
    """
    weight = table.weight
    for j, level in variables.pooled.items():
        kept = weight * (table.X[:, j] != level)
        if confounders[j] and 0.1 < kept.sum() / weight.sum() < 0.95 and table.y[kept > 0].std():
            weight = kept
    return table if weight is table.weight else Table(table.X, table.y, weight)


def _test_earlier(
    table: Table, y: Array, variables: Variables, screened: Screened, readings: list[Reading]
) -> tuple[Conditional, Conditional]:
    """Return the `Witnesses`' ``direct`` and ``total``."""
    evidence, timing, visit = screened.log_bayes_factor, variables.timing, variables.visit
    # A quantity that is recorded twice is tested once, or each copy would explain the other away.
    quantity = readings[0].quantity if readings else np.arange(len(timing))
    strongest = np.argsort(-evidence, kind="stable")
    _, first, place = np.unique(quantity[strongest], return_index=True, return_inverse=True)
    original = strongest[first[place]][strongest.argsort()]
    usable = np.isfinite(evidence) & (original == np.arange(len(timing))) & (timing != AFTER)
    earlier = usable & (timing == BEFORE)

    def test(among: Mask) -> Floats:
        found = np.full((len(Conditional._fields), len(timing)), np.nan)
        kept = largest(np.where(among, evidence.round(6), -np.inf), MAX_COLUMNS)
        if (kept & earlier).any():
            columns = np.flatnonzero(kept)[np.argsort(-evidence[kept].round(6), kind="stable")]
            options = variables.categorical, y, evidence[among & ~kept]
            rows = _without_pooled_rows(table, variables, kept & (screened.dependence > 0.5))
            found[:, columns] = given_the_others(rows, columns, *options)
        return np.where(earlier, found, np.nan)

    def test_up_to(last: float) -> Floats:
        sure, unsure = earlier & ~(visit > last), usable & ~earlier & ~(visit > last)
        found = test(sure)
        if unsure.any():
            # A column of unknown timing may be a confounder to adjust for, or an effect of the
            # label, which would open false paths. The weaker of the two results is safe in both.
            other = test(sure | unsure)
            found = np.where(other[0] < found[0], other, found)
        return found

    direct = test_up_to(np.inf)
    total, visits = direct, np.unique(visit[earlier & ~np.isnan(visit)])[:-1]
    for stage in np.array_split(visits, min(len(visits), _MAX_STAGES)) if len(visits) else []:
        total = np.where(np.isin(visit, stage), test_up_to(stage[-1]), total)
    return Conditional(*direct[:, original]), Conditional(*total[:, original])
