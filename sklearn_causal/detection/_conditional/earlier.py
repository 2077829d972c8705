"""Which columns, and which rows, each earlier column is tested given."""

import numpy as np

from ..._typing import Array, Floats, Indices, Mask
from ..._validation import AFTER, BEFORE, Variables, dense_columns
from .._screen import Screened, screen
from .._table import Table, largest, ranks
from .curves import Design, make_design
from .selection import Conditional, given_the_others
from .within import feedback_bounds, within_patients

_MAX_COLUMNS = 192
_LEADING = 16  # in a wider table, the columns that the rest are screened given
_MAX_STAGES = 4  # more visits than this are tested in as many runs of neighbouring visits


def weigh_earlier(
    table: Table, y: Array, variables: Variables, screened: Screened, groups: Indices | None
) -> tuple[Conditional, Conditional]:
    """Test the earlier columns given all the others, and given those not from a later visit.

    If no column has a visit, the two results are the same object.
    """
    timing, visit, evidence = variables.timing, variables.visit, screened.log_bayes_factor
    usable = np.isfinite(evidence) & (timing != AFTER)
    earlier = usable & (timing == BEFORE)
    if earlier.sum() > _MAX_COLUMNS:
        evidence = np.maximum(
            evidence, _unmasked(table, evidence, earlier & ~variables.categorical)
        )

    def test(among: Mask) -> Floats:
        found = np.full((len(Conditional._fields), len(timing)), np.nan)
        kept = largest(np.where(among, evidence.round(6), -np.inf), _MAX_COLUMNS)
        if (kept & earlier).any():
            columns = np.flatnonzero(kept)[np.argsort(-evidence[kept].round(6), kind="stable")]
            options = evidence[among & ~kept], screened.p_value[columns] < 1e-3
            rows = _adjustable_rows(table, variables, kept & (screened.dependence > 0.5))
            design = make_design(rows, columns, variables.categorical, y, None)
            found[:, columns] = given_the_others(design, y.dtype == bool, *options)
            if groups is not None:
                # The weights discount a patient's further rows, which this contrast is made of.
                rows = Table(table.X, table.y, np.sign(table.weight))
                design = make_design(rows, columns, variables.categorical, y, groups)
                found[:, columns] = _or_within_patients(found[:, columns], design, *options)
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
    given_all = Conditional(*direct)
    return given_all, Conditional(*total) if len(visits) else given_all


def _or_within_patients(
    found: Floats, design: Design, left_out: Floats, associated: Mask
) -> Floats:
    """Take the test within patients for each column where it is the clearer one, and is safe."""
    if (contrast := within_patients(design)) is None:
        return found
    within = Conditional(*given_the_others(contrast, False, left_out, associated))
    within = within._replace(p_value=2 * within.p_value)  # for having two tries
    safe = within.closeness > feedback_bounds(design)[design.original]
    return np.where(safe & (within.p_value < Conditional(*found).p_value), within, found)


def _unmasked(table: Table, evidence: Floats, among: Mask) -> Floats:
    """Screen against the residual of the leading columns, one of which may mask a cause."""
    leading = dense_columns(table.X, largest(np.where(among, evidence.round(6), -np.inf), _LEADING))
    scores = [np.nan_to_num(ranks(x, table.weight) + 0 * x, nan=0.5) for x in leading.T]
    design, root = np.column_stack([np.ones(len(table.y)), *scores]), np.sqrt(table.weight)
    residual = table.y - design @ np.linalg.lstsq(design * root[:, None], table.y * root)[0]
    # The screen takes an amount from 0 to 1. Ranks would magnify the fit's slightest errors.
    amount = (residual - residual.min()) / (np.ptp(residual) + 1e-300)
    return screen(Table(table.X, amount, table.weight)).log_bayes_factor


def _adjustable_rows(table: Table, variables: Variables, confounders: Mask) -> Table:
    """Give no weight to rows whose value of a confounder is vague, or is a missing level.

    Small sites that count as one cannot be adjusted for, so they would still confound. If such
    rows are very few, or nearly all, they stay.
    """
    weight = table.weight
    for j in np.flatnonzero(confounders).tolist():
        vague = [(low, high) for k, low, high in variables.vague if k == j]
        if not (vague or variables.categorical[j]):
            continue
        x = dense_columns(table.X, [j])[:, 0]
        unknown = [np.isnan(x), *((low <= x) & (x <= high) for low, high in vague)]
        kept = weight * ~np.any(unknown, axis=0)
        if 0.1 < kept.sum() / weight.sum() < 0.98 and table.y[kept > 0].std():
            weight = kept
    return table if weight is table.weight else Table(table.X, table.y, weight)
