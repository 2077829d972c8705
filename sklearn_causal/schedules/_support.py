"""Whether subjects like this one were given what a plan asks for, one decision at a time."""

from typing import NamedTuple

import numpy as np

from .._cohort.covariates import Covariates
from .._cohort.features import Cohort, centre_and_spread, standardise
from .._parts import part
from .._propensity import MIN_RATIO, Propensity, excluded, fit_propensity, propensity
from .._schedule import Drug, Records, Timetable, carried
from .._typing import Floats, Indices, Mask
from ..trajectories._gaps import MAX_DISTANCE, Gaps, distance, find_gaps
from ._units import Units

_BANDS = 4  # of a dose
_MOST_DECISIONS = 2_000


class Past(NamedTuple):
    """The treatment so far. Each part is (rows, drugs)."""

    codes: Floats  # in force
    held: Floats  # for how many visits
    total: Floats  # the sum of all codes so far

    def then(self, codes: Floats) -> "Past":
        """Add a decision."""
        held = np.where(codes == self.codes, self.held + 1, 1)
        return Past(codes, held, self.total + np.nan_to_num(codes))


def no_past(n: int, n_drugs: int) -> Past:
    """Return the past at the first visit."""
    return Past(np.full((n, n_drugs), np.nan), *np.zeros((2, n, n_drugs)))


@part
class Habit:
    """How one drug was chosen."""

    edges: Floats  # between the bands of a dose, or between the arms' codes
    doses: Gaps
    scale: Floats  # of the features
    model: Propensity | None  # None if there was one band only


def decision_features(
    drugs: list[Drug], units: Units, static: Floats, last: Floats, past: Past, visit: float
) -> Floats:
    """Return what a clinician knew at a visit, as (rows, features)."""
    levels = units.levels(last)
    levels = np.where(units.relative, np.log(np.maximum(levels, 1e-12)), levels)
    doses = units.dose_inputs(drugs, past.codes)
    when = np.broadcast_to([visit, visit == 0], (len(last), 2))
    return np.hstack([static, levels, doses, past.held, past.total, when])


def _as_cohort(features: Floats, scale: Floats) -> tuple[Cohort, Covariates]:
    table, nothing = np.nan_to_num(standardise(features, scale)), features[:, :0]
    cohort = Cohort(table, np.empty((len(table), 0, 0)), nothing)
    return cohort, Covariates(table, nothing, nothing)


def _band_edges(drug: Drug, codes: Floats) -> Floats:
    """Keep few treatments apart; cut more doses at their quantiles, with no dose on its own."""
    values = np.unique(codes)
    between = (values[1:] + values[:-1]) / 2
    if drug.arms is not None or len(values) <= _BANDS + 1:
        return between
    cuts = np.quantile(codes[codes != 0], np.arange(1, _BANDS) / _BANDS, method="lower")
    cuts = np.append(cuts, [0] * int(np.mean(codes == 0) > 0.02))
    return between[np.unique(np.searchsorted(values, cuts).clip(0, len(between) - 1))]


def fit_habits(
    timetable: Timetable, units: Units, records: Records, groups: Indices | None
) -> list[Habit]:
    """Model each drug's choice from time zero on, at the visits that a measurement followed."""
    drugs, decisions = timetable.drugs, timetable.decisions
    if not drugs:
        return []
    made = np.array(decisions) < records.last_seen[:, None]
    n = np.searchsorted(made.sum(1).cumsum(), 10 * _MOST_DECISIONS) + 1
    few, features = records.take(slice(n)), []
    static, last = units.static_inputs(few.static), carried(few.values)
    past = no_past(len(last), len(drugs))
    for j, visit in enumerate(timetable.visits[:-1]):
        features.append(decision_features(drugs, units, static, last[:, j], past, visit))
        past = past.then(few.given[:, j])
    subject, place = np.nonzero(made[:n])
    kept = np.sort(np.random.default_rng(0).permutation(len(place))[:_MOST_DECISIONS])
    subject, place = subject[kept], place[kept] + timetable.zero
    table = np.stack(features, axis=1)[subject, place]
    scale, habits = centre_and_spread(table), []
    patient = np.unique(subject if groups is None else groups[subject], return_inverse=True)[1]
    for d, drug in enumerate(drugs):
        every, codes = records.given[:, decisions, d][made], few.given[subject, place, d]
        edges = _band_edges(drug, codes)
        band = np.searchsorted(edges, codes)
        model = None
        if edges.size:
            model = fit_propensity(
                *_as_cohort(table, scale),
                1.0 * band,
                is_dose=False,
                measured=np.ones(len(band), dtype=bool),
                categories=np.zeros(0, dtype=np.intp),
                groups=patient,
            ).model
        # One arm is a whole unit from the next, so an arm that nobody had is far from the data.
        span = 1.0 if drug.arms else float(np.ptp(drug.code_range))
        habits.append(Habit(edges=edges, doses=find_gaps(every, span), scale=scale, model=model))
    return habits


def judge(habits: list[Habit], features: Floats, codes: Floats) -> tuple[Floats, Mask]:
    """Return the propensity of a decision, (rows, drugs), and whether similar subjects had it."""
    propensities, supported = np.ones(len(codes)), np.ones(len(codes), dtype=bool)
    for habit, code in zip(habits, codes.T, strict=True):
        near = distance(habit.doses, code) <= MAX_DISTANCE
        propensities, supported = propensities * near, supported & near
        if habit.model is not None:
            cohort, covariates = _as_cohort(features, habit.scale)
            band = 1.0 * np.searchsorted(habit.edges, code)
            own, ratio = propensity(habit.model, covariates, band)
            propensities = propensities * own
            supported &= (ratio >= MIN_RATIO) & ~excluded(habit.model, cohort, band)
    return propensities, supported
