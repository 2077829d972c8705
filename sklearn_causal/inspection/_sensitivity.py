"""How strong a hidden confounder would have to be (Chernozhukov et al. 2022).

Let ``sigma`` be the outcome's residual standard deviation, and ``nu`` the root mean square of the
weights. A confounder that explains the share ``cy`` of the residual variance, and the share ``cd``
of the mean square that the weights would have if it were known, biases the effect by at most::

    sigma * nu * sqrt(cy * cd / (1 - cd))

The robustness value is the ``cy = cd`` at which this equals the effect.
"""

from typing import Any

import numpy as np
import pandas as pd
from scipy.optimize import brentq

from .._cohort.order import sum_by_group
from .._typing import Floats
from .._validation import check_number
from ._aipw import TINY, Estimate
from ._benchmarks import covariate_strengths
from ._population import Weights
from ._scores import Scores
from ._summary import labelled, target_estimates


def _bias_scale(scores: Scores, j: int, weights: Weights) -> tuple[float, Floats]:
    """Return ``sigma * nu``, and its influence function by cluster."""
    study = scores.design.study
    survey, compared = study.survey, study.in_arm.any(axis=0)
    squares = scores.errors(j) ** 2
    seen = survey * scores.stand_for[:, j] * ~np.isnan(squares)
    sigma2 = np.average(np.nan_to_num(squares), weights=seen)
    of_sigma2 = seen / seen.mean() * np.nan_to_num(squares - sigma2) / (sigma2 + TINY)
    plain = survey * np.sum(study.in_arm * weights.if_given, axis=0) ** 2
    # This form is insensitive to errors in the propensities, but a few large weights can drive it
    # to zero, which would make any effect look robust.
    terms = 2 * weights.population * weights.if_given.sum(axis=0) - plain
    terms = terms if terms.mean() > plain.mean() / 2 else plain
    scale = np.sqrt(sigma2 * np.mean(survey * compared) * terms.mean())
    influence = scale / 2 * (of_sigma2 + terms / terms.mean() - survey) / len(survey)
    return float(scale), sum_by_group(influence, study.baseline.clusters)


def _moved(estimate: Estimate, factor: float, scale: float, influence: Floats) -> Estimate:
    """Return the estimate plus ``factor * sigma * nu``."""
    first = np.array([factor, 0])
    return estimate._replace(
        means=estimate.means + first * scale,
        influence=estimate.influence + np.outer(first, influence),
    )


def _equal_shares(factor: float) -> float:
    """Solve ``c / sqrt(1 - c) = factor``."""
    return 2 * factor / (factor + np.sqrt(factor**2 + 4))


def _e_value(ratio: float) -> float:
    """Return VanderWeele and Ding's (2017) E-value of a risk ratio."""
    ratio = np.inf if ratio == 0 else max(ratio, 1 / ratio)
    return ratio + np.sqrt(ratio * (ratio - 1))


def _robustness(one: Estimate, scale: float, influence: Floats, level: float) -> dict[str, float]:
    sign, whole = np.sign(one.effect), abs(one.effect) / max(scale, 1e-12 * abs(one.effect), TINY)

    def nearer_limit(factor: float) -> float:
        return min(sign * _moved(one, -sign * factor, scale, influence).interval(level))

    to_limit = 0.0
    if nearer_limit(0) > 0:
        to_limit = brentq(nearer_limit, 0, whole) if nearer_limit(whole) < 0 else whole
    return {
        "effect": one.effect,
        "robustness_value": _equal_shares(whole),
        "robustness_value_interval": _equal_shares(to_limit),
    }


def _bounds(
    one: Estimate, scale: float, influence: Floats, cy: float, cd: float, level: float
) -> dict[str, float]:
    limits = [-np.inf, np.inf] * 2 if cy else [one.effect] * 2 + [*one.interval(level)]
    if cd < 1:
        factor = np.sqrt(cy * cd / (1 - cd))
        low, high = (_moved(one, k, scale, influence) for k in (-factor, factor))
        limits = [low.effect, high.effect, low.interval(level)[0], high.interval(level)[1]]
    return dict(zip(["bound_lower", "bound_upper", "lower", "upper"], limits, strict=True))


def sensitivity_table(
    scores: Scores, level: float, benchmarks: Any, strength: float, confounding: Any
) -> pd.DataFrame:
    """Return a row for each target that has an estimate, and each supposed confounder."""
    check_number("strength", strength, 0)
    if confounding is not None:
        if benchmarks is not None or np.shape(confounding) != (2,):
            raise ValueError("Give either benchmarks, or confounding as a pair like (0.03, 0.03).")
        for share in confounding:
            check_number("Each share in confounding", share, 0, 1)
    study, weights, rows = scores.design.study, scores.design.weights(), []
    found = {j: one for j, one in enumerate(target_estimates(scores)) if one}
    measured = {} if confounding is not None else covariate_strengths(scores, [*found], benchmarks)
    given: Any = [(None, *((0, 0) if confounding is None else confounding))]
    for j, one in found.items():
        scale, influence = _bias_scale(scores, j, weights)
        common = _robustness(one, scale, influence, level)
        e_values = {}
        if study.yes_no[j]:
            ratio, _, lower, upper = one.ratio(level)
            e_values = {"e_value": _e_value(ratio)}
            e_values["e_value_interval"] = _e_value(np.clip(1, lower, upper))
        for name, *shares in measured.get(j, given):
            cy, cd = np.minimum(np.multiply(shares, strength), 1)
            row = {"benchmark": name, "outcome_share": cy, "treatment_share": cd}
            row |= _bounds(one, scale, influence, cy, cd, level)
            rows.append((j, common | e_values | row | {"bias_scale": scale}))
    return labelled(study, rows, level)
