"""The correction of an average effect for the weak confounders that its models shrank."""

from typing import NamedTuple

import numpy as np

from .._typing import Floats, Mask
from .._weak_confounders import WeakConfounders, baseline_terms, weak_columns, weak_confounders
from ._aipw import TINY
from ._study import Study

_MAX_BANDS, _SUBJECTS_A_BAND = 5, 20


class Shrinkage(NamedTuple):
    """What the correction reads, for targets that depend on the same strong terms."""

    confounders: WeakConfounders
    in_arm: Mask  # (2, n)
    survey: Floats
    weights: Floats  # (2, n): of the overlap population, which a regression's effect is of

    def _loadings(self, predicted: Floats, residuals: Floats) -> Floats:
        """Share the bias out among the (2, n) predictions; a subject's two sum to 1 on average.

        A subject's own arm was checked against their outcome, and gets none. A confounder can move
        the other only as far as such outcomes vary, and as the columns explain them in that arm.
        """
        compared, own = self.in_arm.any(axis=0), np.sum(self.in_arm * (predicted + residuals), 0)
        shares = [self.confounders.share_among(own[compared], arm[compared]) for arm in self.in_arm]
        spreads = list(map(_local_spread, predicted, residuals, self.in_arm))
        loadings = np.sqrt(shares)[:, None] * spreads * ~self.in_arm / np.sum(~self.in_arm, axis=0)
        return loadings / (np.average(loadings.sum(axis=0), weights=self.survey) + TINY)

    def corrected(self, predicted: Floats, residuals: Floats) -> tuple[Floats, Floats]:
        """Return one target's (2, n) predictions, and the standard error of their correction."""
        y = _without_effect(predicted, residuals, self.in_arm, self.weights)
        compared = self.in_arm.any(axis=0)
        y, survey = y[compared], self.survey[compared]
        bias = self.confounders.bias(survey / survey.mean() * (y - np.average(y, weights=survey)))
        loadings = self._loadings(predicted, residuals)
        return predicted - bias.mean * loadings * [[1], [-1]], abs(bias.deviations) * loadings


def _local_spread(predicted: Floats, residuals: Floats, in_arm: Mask) -> Floats:
    """Return, for everybody, the mean absolute residual of the arm's subjects predicted alike."""
    rows = np.flatnonzero(in_arm)[np.argsort(predicted[in_arm], kind="stable")]
    bands = np.array_split(rows, np.clip(len(rows) // _SUBJECTS_A_BAND, 1, _MAX_BANDS))
    middles = [np.median(predicted[band]) for band in bands]
    return np.interp(predicted, middles, [np.abs(residuals[band]).mean() for band in bands])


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
