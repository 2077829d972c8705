"""The correction of an average effect for the weak confounders that its models shrank."""

from typing import NamedTuple

import numpy as np

from .._typing import Floats, Mask
from .._weak_confounders import WeakConfounders, baseline_terms, weak_columns, weak_confounders
from ._study import Study


class Shrinkage(NamedTuple):
    """What the correction reads, for targets that depend on the same strong terms."""

    confounders: WeakConfounders
    in_arm: Mask  # (2, n)
    survey: Floats
    weights: Floats  # (2, n): of the overlap population, which a regression's effect is of

    def corrected(self, predicted: Floats, residuals: Floats) -> tuple[Floats, float]:
        """Return one target's (2, n) predictions, and what the effect's standard error gains."""
        y = _without_effect(predicted, residuals, self.in_arm, self.weights)
        compared = self.in_arm.any(axis=0)
        y, survey = y[compared], self.survey[compared]
        bias = self.confounders.bias(survey / survey.mean() * (y - np.average(y, weights=survey)))
        # The prediction for a subject's own arm was checked against their outcome, so it stays.
        shares = ~self.in_arm / np.sum(~self.in_arm, axis=0)
        return predicted - bias.mean * shares * [[1], [-1]], float(np.linalg.norm(bias.deviations))


def _without_effect(predicted: Floats, residuals: Floats, in_arm: Mask, weights: Floats) -> Floats:
    """Return the outcomes, as if both arms had the effect that is midway between theirs."""
    errors = residuals - np.mean(weights * residuals, axis=1, keepdims=True)
    return predicted.mean(axis=0) + np.sum(in_arm * errors, axis=0)


def fit_shrinkage(study: Study, weights: Floats, predicted: Floats, residuals: Floats) -> Shrinkage:
    """Find the strong terms of one target, from its (2, n) predictions and residuals."""
    compared, controls = study.in_arm.any(axis=0), study.in_arm[:1].T.astype(float)
    y = np.where(compared, _without_effect(predicted, residuals, study.in_arm, weights), np.nan)
    baseline, rows = study.baseline, np.flatnonzero(compared)
    columns = weak_columns(baseline), baseline_terms(baseline, controls, y)
    confounders = weak_confounders(*columns, controls, baseline.clusters, rows)
    return Shrinkage(confounders, study.in_arm, study.survey, weights)
