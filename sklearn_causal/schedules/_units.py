"""From the user's units to the network's, and whether a variable changes by amounts or ratios."""

from dataclasses import field

import numpy as np
from scipy.special import ndtr

from .._cohort.features import centre_and_spread, standardise
from .._families import Family
from .._parts import part
from .._regression import Term, evaluate
from .._schedule import Drug, Records, Timetable, carried
from .._typing import Floats, Mask

N_WAVES = 4  # cosines of the time, which make up a trend that all subjects share
N_TIME_FEATURES = N_WAVES + 2
N_TRAITS = 4  # latent dimensions that hold a subject's own response to the treatments

# Relative change is that of the value plus an offset, which is one of these shares of the mean.
# A small one suits a tumour's volume, and a large one a count that is often zero.
_OFFSETS = 1e-5, 1e-3, 0.03, 0.3
_CLEARLY_BETTER = 0.03  # in log-likelihood for each measurement
_VAST = 3  # a coefficient of variation
_MOST_PAIRS = 20_000


@part
class Score:
    """A standardised sum of terms in the static columns."""

    terms: list[Term]
    weights: Floats
    centre: float


@part
class Units:
    """The scales of the inputs. The network's level is ``(value - origin) / size``."""

    origin: Floats  # this and the next ten have an entry for each variable
    size: Floats
    relative: Mask  # whether changes are in proportion to the level
    binary: Mask
    lumpy: Mask  # whether one measurement says little of the level, as a small count does
    skipped: Mask  # whether the variable was ever left unmeasured at a visit
    step: Floats  # a typical change from one visit to the next
    bounds: Floats  # (2, variables), as levels
    seen: Floats  # likewise, the lowest and the highest measured
    shown: Floats  # (2, variables): the centre and spread of the level ...
    logs: Floats  # ... and of its log, if relative
    static: Floats  # (2, static columns): centre and spread
    static_gaps: Mask
    half_doses: Floats  # for each drug, the median dose above the lowest
    dose_gaps: Mask  # for each drug, whether it was ever unknown
    doses: Floats  # (2, dose features)
    gap: float  # the usual time between visits
    clock: Floats  # (2, 3): the centre and spread of the features of time
    scores: list[Score] = field(default_factory=list)

    def levels(self, values: Floats) -> Floats:
        """Return measurements, (..., variables), on the network's scale and within its bounds."""
        return np.clip((values - self.origin) / self.size, *self.bounds)

    def linear(self, levels: Floats) -> Floats:
        """Return levels as a regression should see them: the relative ones as standardised logs."""
        centre, spread = self.logs[0], np.where(self.logs[1] > 0, self.logs[1], 1)
        return np.where(
            self.relative, (np.log(np.maximum(levels, 1e-12)) - centre) / spread, levels
        )

    def static_inputs(self, static: Floats) -> Floats:
        """Return the static columns standardised, flags for their gaps, and the scores."""
        gaps = np.isnan(static[:, self.static_gaps])
        plain = np.hstack([np.nan_to_num(standardise(static, self.static)), gaps])
        scores = [evaluate(one.terms, plain) @ one.weights - one.centre for one in self.scores]
        return np.column_stack([plain, *scores])

    def dose_inputs(self, drugs: list[Drug], codes: Floats) -> Floats:
        """Return the features of codes, (..., drugs), with a flag for an unknown treatment."""
        features = (_dose_features(drugs, self.half_doses, codes) - self.doses[0]) / self.doses[1]
        unknown = np.isnan(codes[..., self.dose_gaps])
        return np.concatenate([np.nan_to_num(features).clip(-1e9, 1e9), unknown], axis=-1)

    def controls(self, drugs: list[Drug], clock: Floats, codes: Floats) -> Floats:
        """Return all that drives an interval: its ``time_inputs``, the doses, and ``_in_use``."""
        in_use = _in_use(drugs, self.half_doses, codes)
        return np.concatenate([clock, self.dose_inputs(drugs, codes), in_use], axis=-1)

    def time_inputs(self, times: Floats) -> Floats:
        """Return for each interval its length in usual gaps, the waves, and two more features."""
        features = standardise(_time_features(times, self.gap), self.clock)
        waves = np.cos(np.pi * ndtr(features[..., :1]) * np.arange(1, N_WAVES + 1))
        return np.dstack([np.diff(times) / self.gap, waves, features[..., 1:]])


def doses_in(controls: Floats) -> Floats:
    """Return the doses' features among the results of ``Units.controls``."""
    return controls[..., 1 + N_TIME_FEATURES : -N_TRAITS]


def _dose_features(drugs: list[Drug], half_doses: Floats, codes: Floats) -> Floats:
    """Flag each arm. Give a dose as it is and as an Emax curve, since most responses level off."""
    features = [np.empty((*codes.shape[:-1], 0))]
    for drug, half, code in zip(drugs, half_doses, np.moveaxis(codes, -1, 0), strict=True):
        if drug.arms is None:
            dose = code - drug.code_range[0]
            features.append(np.stack([dose, dose / (np.abs(dose) + half)], axis=-1))
        else:
            flags = drug.indicators(code)[..., len(drug.arms) == 2 :]
            features.append(np.where(np.isnan(code[..., None]), np.nan, flags))
    return np.concatenate(features, axis=-1)


def _in_use(drugs: list[Drug], half_doses: Floats, codes: Floats) -> Floats:
    """Deal the traits out among the drugs and arms, and say how far each one's is given, 0 to 1."""
    given = []
    for drug, half, code in zip(drugs, half_doses, np.moveaxis(codes, -1, 0), strict=True):
        if drug.arms is None:
            given.append(np.nan_to_num((code - drug.code_range[0]) / half).clip(0, 1))
        else:
            given += [1.0 * (code == k) for k in range(len(drug.arms)) if k != drug.untreated]
    given = given or [np.ones(codes.shape[:-1])]
    return np.stack([np.max(given[k % len(given) :: N_TRAITS], 0) for k in range(N_TRAITS)], -1)


def _time_features(times: Floats, gap: float) -> Floats:
    # Subjects are often chosen by their state at time zero, so the course up to it can differ.
    ends = times[:, 1:] / gap
    return np.dstack([np.arcsinh(ends / 4), np.log(np.diff(times) / gap + 0.05), ends > 0])


def _log_likelihood(before: Floats, after: Floats) -> float:
    """Return that of a line through the pairs, with Laplace errors so that no outlier decides."""
    design = np.column_stack([np.ones(len(before)), (before - before.mean()) / (after.std() or 1)])
    errors = after - design @ np.linalg.lstsq(design, after, rcond=1e-9)[0]
    return -np.log(np.mean(np.abs(errors)) + 1e-6 * after.std() + 1e-300)


def _offset(before: Floats, after: Floats, forced: bool) -> float | None:
    """Return the offset whose ratios predict positive values best; None if differences do."""
    offsets = after.mean() * np.array(_OFFSETS)
    # The last term is the Jacobian, which makes a likelihood of logs comparable with the others.
    fits = [
        _log_likelihood(np.log(before + c), np.log(after + c)) - np.log(after + c).mean()
        for c in offsets[offsets > 0.02 * after.mean() * (np.mean(after == 0) > 0.02)]
    ]
    if forced or max(fits) > _log_likelihood(before, after) + _CLEARLY_BETTER:
        return float(offsets[-len(fits) :][np.argmax(fits)])
    return None


def _variable_units(values: Floats, family: Family, change: str, name: str) -> dict[str, object]:
    """Choose one variable's scale from its values, (n, visits)."""
    seen = values[~np.isnan(values)]
    if not seen.size:
        seen = np.zeros(1)
    before, after = carried(values)[:, :-1], values[:, 1:]
    pairs = ~np.isnan(before + after)
    before, after = before[pairs], after[pairs]
    if len(after) < max(len(seen) / 10, 3):  # hardly anybody was measured twice
        before, after = np.full(len(seen), seen.mean()), seen
    before, after = (part[:: -(-len(after) // _MOST_PAIRS)] for part in (before, after))
    binary, lower, offset = family.name == "bernoulli", family.lower, None
    logs = np.zeros(1)
    if change == "relative" and seen.min() < 0:
        raise ValueError(f"change='relative' needs values of at least 0, but {name!r} has less.")
    if not binary and change != "additive" and seen.min() >= 0 and np.ptp(after) > 0:
        offset = _offset(before, after, forced=change == "relative")
    if binary:
        origin, size, step, shown = lower, family.upper - lower, 1.0, [0.5, 0.3]
    elif offset is None:
        origin, size = seen.mean(), seen.std() or np.abs(seen.mean()) or 1.0
        step, shown = np.std(after - before) / size, [0.0, 1.0]
    else:
        origin, size, lower = -offset, seen.mean() + offset, max(lower, 0)
        logs = np.log((seen + offset) / size)
        step = np.mean(np.abs(after - before) / (after + before + 2 * offset)) * 2.5
        # Over many orders of magnitude only the log is shown: the few largest would swamp the rest.
        shown = [1.0, seen.std() / size if seen.std() < _VAST * size else np.inf]
    return {
        "origin": origin,
        "size": size,
        "relative": offset is not None,
        "binary": binary,
        "lumpy": binary or (family.whole and np.median(seen - family.lower) < 10),
        "step": max(step, 0.01),
        "bounds": (np.array([lower, family.upper]) - origin) / size,
        "seen": (np.array([seen.min(), seen.max()]) - origin) / size,
        "shown": shown,
        "logs": [logs.mean(), logs.std()],
    }


def fit_units(timetable: Timetable, records: Records, families: list[Family], change: str) -> Units:
    """Learn every scale from the training subjects."""
    columns = zip(np.moveaxis(records.values, 2, 0), families, timetable.variables, strict=True)
    each = [_variable_units(values, family, change, name) for values, family, name in columns]
    followed = np.arange(len(timetable.visits) - 1) < records.last_seen[:, None]
    codes, gaps = records.given[:, :-1][followed], np.diff(records.times)[followed]
    above = [c - d.code_range[0] for c, d in zip(codes.T, timetable.drugs, strict=True)]
    half_doses = np.array([np.median(c[c > 0]) if np.any(c > 0) else 1.0 for c in above])
    gap = float(np.median(gaps[gaps > 0])) if gaps.any() else 1.0
    return Units(
        **{name: np.array([one[name] for one in each]).T for name in each[0]},
        skipped=np.any(np.isnan(records.values[:, 1:][followed]), axis=0),
        static=centre_and_spread(records.static),
        static_gaps=np.isnan(records.static).sum(0) % len(records.static) > 0,
        half_doses=half_doses,
        dose_gaps=np.any(np.isnan(codes), axis=0),
        doses=centre_and_spread(_dose_features(timetable.drugs, half_doses, codes)),
        gap=gap,
        scores=[],
        clock=centre_and_spread(_time_features(records.times, gap)[followed]),
    )
