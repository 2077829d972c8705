"""Chooses an outcome's family: by name, or by the likelihood among those that its values allow."""

from collections.abc import Mapping
from dataclasses import replace
from numbers import Real
from typing import Any

import numpy as np
from scipy.optimize import minimize

from .._typing import Floats
from .bounds import find_bounds, is_whole
from .distributions import DISCRETE, FAMILIES, Family, log_likelihood, widened

# In standard deviations from the mean. With a bound within the first, which a 90% interval would
# cross, an outcome is never taken as Gaussian. With none within the second, it always is.
_NEAR, _FAR = 1.645, 3.0
_MOST_STEPS = 200  # between the bounds of a beta-binomial
_FINE = 10  # whole numbers that are mostly above this may count as amounts
_MOST_VALUES = 3000
_CLEARLY = 3.0  # the gain in log likelihood, a factor of 20, that it takes to change the family


def families_asked(family: Any, outcomes: list[str]) -> list[Any]:
    """Check an estimator's ``family``, and return for each outcome a name or a pair of bounds."""
    by_outcome = family if isinstance(family, Mapping) else dict.fromkeys(outcomes, family)
    for outcome, asked in by_outcome.items():
        if outcome not in outcomes:
            raise ValueError(f"family names {outcome!r}, but the outcomes are {outcomes}.")
        pair = isinstance(asked, tuple | list) and [isinstance(b, Real) for b in asked] == [1, 1]
        named = isinstance(asked, str) and asked in ("auto", *FAMILIES)
        if not (named or (pair and asked[0] < asked[1])):
            raise ValueError(
                f"family must be 'auto', one of {FAMILIES}, a pair of bounds such as (0, 30), or "
                f"a mapping from outcomes to these; got {asked!r}."
            )
    return [by_outcome.get(outcome, "auto") for outcome in outcomes]


def _candidates(family: Family, y: Floats) -> list[str]:
    """List the families that can have these values, within the bounds of ``family``."""
    width = family.upper - family.lower
    if family.lower == -np.inf:
        return ["gaussian"]
    if np.isin(y, [family.lower, family.upper]).all():
        return ["bernoulli"]
    if width < np.inf:
        return ["gaussian", "beta_binomial" if family.whole and width <= _MOST_STEPS else "beta"]
    above = y[y > family.lower] - family.lower
    amounts = not family.whole or (len(above) > 0 and float(np.median(above)) >= _FINE)
    return ["gaussian"] + ["negative_binomial"] * family.whole + ["gamma", "lognormal"] * amounts


def _fit(
    family: Family, y: Floats, mean: Floats, hints: Floats, extra: Floats, weight: Floats
) -> tuple[float, Family, Floats]:
    """Fit the dispersion and any mass at the bounds; return the loss, the family and the slopes."""
    bounds = {"at_lower": family.lower, "at_upper": family.upper}
    shares = {side: np.mean(y == bound) for side, bound in bounds.items() if np.any(y == bound)}
    if family.name in ("gaussian", "bernoulli"):
        shares = {}
    n_hints, discrete = hints.shape[1], family.name in DISCRETE
    # A discrete family reaches its bounds by itself, so it starts with little extra mass there.
    odds = [-3.0 if discrete else np.log(share / (1.001 - share)) for share in shares.values()]
    start = np.concatenate([np.zeros(1 + n_hints), *([one, 0] for one in odds)])
    precision = np.concatenate([[0.01], np.ones(n_hints), *([0.1, 1] for _ in odds)])

    def unpack(values: Floats) -> tuple[Family, Floats]:
        masses = dict(zip(shares, values[1 + n_hints :].reshape(-1, 2).tolist(), strict=True))
        low, high = map(masses.get, bounds)
        fitted = replace(family, dispersion=float(np.exp(values[0])), at_lower=low, at_upper=high)
        return fitted, values[1 : 1 + n_hints]

    def loss(values: Floats) -> float:
        fitted, slopes = unpack(values)
        dispersion = widened(fitted, mean, fitted.dispersion * np.exp(hints @ slopes), extra)
        prior = precision @ (values - start) ** 2 / 2
        return float(prior - weight @ log_likelihood(fitted, y, mean, dispersion)) / len(y)

    limits = [(-18, 9)] + [(-8, 8)] * (len(start) - 1)
    best = minimize(loss, start, bounds=limits, tol=1e-6)
    # Akaike's penalty, for the parameters that the masses add.
    return best.fun * len(y) + 2 * len(shares), *unpack(best.x)


def best_family(
    family: Family,
    y: Floats,
    mean: Floats,
    hints: Floats,
    extra: Floats,
    weight: Floats | None = None,
) -> tuple[Family, Floats]:
    """Return the family, within the same bounds, under which y is most likely given its means.

    The log of the dispersion is linear in the columns of ``hints``, whose slopes are returned too.
    ``extra`` is a known variance on top, such as that of the means themselves. ``weight`` is
    that of each value in the likelihood.
    """
    names = _candidates(family, y)
    if family.named or "bernoulli" in (family.name, *names):
        names = [family.name]
    weight = np.ones(len(y)) if weight is None else weight
    return _best_of(names, family, y, mean, hints, extra, weight)


def _best_of(names: list[str], family: Family, *columns: Floats) -> tuple[Family, Floats]:
    data = [column[:: -(-len(column) // _MOST_VALUES)] for column in columns]
    fits = [_fit(replace(family, name=name), *data) for name in names]
    return min(fits, key=lambda fit: fit[0] + _CLEARLY * (fit[1].name != family.name))[1:]


def _named_bounds(name: str, y: Floats, outcome: str) -> tuple[float, float]:
    """Return the bounds of a family that the user named, or refuse values that it cannot have."""
    (lower, upper), need = find_bounds(y), None
    if name == "bernoulli":
        lower, upper = (0.0, 1.0) if np.isin(y, [0, 1]).all() else (y.min(), y.max())
        need = None if lower < upper and np.isin(y, [lower, upper]).all() else "two values"
    elif name in ("beta", "beta_binomial"):
        lower = min(y.min(), 0) if lower == -np.inf else lower
        if upper == np.inf:
            upper = y.max() if name in DISCRETE or y.max() > 100 else 1 if y.max() <= 1 else 100
        if name in DISCRETE and not 0 < upper - lower <= _MOST_STEPS:
            need = f"a range of 1 to {_MOST_STEPS}"
    else:
        lower, upper, need = 0.0, np.inf, None if y.min() >= 0 else "values of at least 0"
    if name in DISCRETE and name != "bernoulli" and not is_whole(y):
        need = "whole numbers"
    if need:
        raise ValueError(
            f"The family {name!r} needs {need}, but the outcome {outcome!r} has "
            f"{len(np.unique(y))} different values, from {y.min():g} to {y.max():g}."
        )
    return float(lower), float(upper)


def detect_family(values: Floats, asked: Any = "auto", outcome: str = "y") -> Family:
    """Return the family of one outcome's values, which may have any shape and NaN for gaps.

    ``asked`` is an entry of :func:`families_asked`. Unless it says "gaussian", a Gaussian keeps
    the bounds that its values show, for its forecasts to be cut off at.
    """
    y = np.sort(values[~np.isnan(values)])
    centre, spread = float(y.mean()), float(y.std()) or 1.0
    if asked == "gaussian":
        return Family(named=True, size=spread)
    if named := asked in FAMILIES:
        lower, upper = _named_bounds(asked, y, outcome)
    else:
        lower, upper = find_bounds(y) if asked == "auto" else map(float, asked)
    if y[0] < lower or y[-1] > upper:
        raise ValueError(
            f"family bounds the outcome {outcome!r} by {lower:g} and {upper:g}, but it has values "
            f"from {y[0]:g} to {y[-1]:g}."
        )
    ends = np.array([bound for bound in (lower, upper) if np.isfinite(bound)])
    whole = len(ends) > 0 and is_whole(np.append(y, ends))
    gaussian = Family(lower=lower, upper=upper, whole=whole, size=spread)
    names = [asked] if named else _candidates(gaussian, y)
    room = np.inf if y[0] == y[-1] else min(centre - lower, upper - centre) / spread
    if names == ["gaussian"] or (names[0] == "gaussian" and room > _FAR):
        return gaussian
    names = [name for name in names if name != "gaussian" or room > _NEAR]
    family = replace(gaussian, name=names[0], named=named, size=centre - lower or 1 / len(y))
    ones = np.ones(len(y))
    best, _ = _best_of(names, family, y, centre * ones, np.empty((len(y), 0)), 0 * ones, ones)
    return gaussian if best.name == "gaussian" else best
