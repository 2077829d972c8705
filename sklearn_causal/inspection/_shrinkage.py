"""The correction of an average effect for the weak confounders that its models shrank."""

from typing import NamedTuple

import numpy as np

from .._regression import Term
from .._typing import Floats, Indices, Mask
from .._weak_confounders import Confounders, as_surveyed, find_suspects
from ._aipw import TINY
from ._study import Study

_LEAST_LOADING = 0.2  # with less, the baseline arm hardly varies, and no model can get it far wrong


class Shrinkage(NamedTuple):
    """What the correction reads, for targets that depend on the same strong terms."""

    kinds: list[Confounders]
    strong: Floats  # (n, terms)
    in_arm: Mask  # (2, n)
    survey: Floats
    weights: Floats  # (2, n): of the overlap population, which a regression's effect is of
    on_treated: bool

    def _loadings(self, kind: Confounders, predicted: Floats, residuals: Floats) -> Floats:
        """Share the bias out among the (2, n) predictions; a subject's two sum to 1 on average.

        A subject's own arm was checked against their outcome, and gets none. A confounder can move
        the other only as far as such outcomes vary, and as the columns explain them in that arm.
        """
        compared, own = self.in_arm.any(axis=0), np.sum(self.in_arm * (predicted + residuals), 0)
        shares = [kind.share_among(own[compared], arm[compared]) for arm in self.in_arm]
        prognosis = _prognosis(own, self.strong, np.flatnonzero(compared))
        spreads = [_local_spread(own, prognosis, arm) for arm in self.in_arm]
        loadings = np.sqrt(shares)[:, None] * spreads * ~self.in_arm / np.sum(~self.in_arm, axis=0)
        return loadings / (np.average(loadings.sum(axis=0), weights=self.survey) + TINY)

    def corrected(self, predicted: Floats, residuals: Floats) -> tuple[Floats, Floats]:
        """Return one target's (2, n) predictions, and the standard error of their correction."""
        y = _without_effect(predicted, residuals, self.in_arm, self.weights)
        compared, variance = self.in_arm.any(axis=0), np.zeros(predicted.shape)
        y, treated = as_surveyed(y[compared], self.survey[compared]), self.in_arm[0, compared]
        for kind in self.kinds:
            bias, loadings = kind.bias(y), self._loadings(kind, predicted, residuals)
            doubt = bias.deviations
            if self.on_treated:
                loading = max(loadings[1, self.in_arm[0]].mean(), _LEAST_LOADING)
                doubt = np.hypot(doubt, kind.selection_on_gains(treated, y) / loading)
            where = np.ones(predicted.shape[1])
            where[compared] = kind.where(y)
            shares = loadings * where
            shares /= np.average(shares.sum(axis=0), weights=self.survey) + TINY
            predicted = predicted - bias.mean * shares * [[1], [-1]]
            y = y + bias.mean * treated
            variance += (doubt * loadings) ** 2
        return predicted, np.sqrt(variance)


def _local_spread(y: Floats, prognosis: Floats, in_arm: Mask) -> Floats:
    """Return, for everybody, how far the arm's outcomes stray among subjects of their prognosis."""
    curve = np.vander(prognosis, 3)
    errors = y - curve @ np.linalg.lstsq(curve[in_arm], y[in_arm], rcond=1e-6)[0]
    spread = curve @ np.linalg.lstsq(curve[in_arm], np.abs(errors[in_arm]), rcond=1e-6)[0]
    return spread.clip(0, spread[in_arm].max(initial=0))


def _prognosis(y: Floats, strong: Floats, rows: Indices) -> Floats:
    """Return the strong terms' fit to y, standardised. It is zero if there are none."""
    strong = strong - strong[rows].mean(axis=0)
    fit = strong @ np.linalg.lstsq(strong[rows], y[rows], rcond=1e-6)[0]
    return np.clip(fit / (fit.std() + TINY), -2, 2)


def _without_effect(predicted: Floats, residuals: Floats, in_arm: Mask, weights: Floats) -> Floats:
    """Return the outcomes, as if both arms had the effect that is midway between theirs."""
    errors = residuals - np.mean(weights * residuals, axis=1, keepdims=True)
    return predicted.mean(axis=0) + np.sum(in_arm * errors, axis=0)


def fit_shrinkage(
    study: Study,
    weights: Floats,
    on_treated: bool,
    predicted: Floats,
    residuals: Floats,
    terms: list[Term] | None,
) -> Shrinkage | None:
    """Find what may still confound one target, from its (2, n) predictions and residuals.

    ``terms`` are those of its regression, if it had one.
    """
    compared, controls = study.in_arm.any(axis=0), study.in_arm[:1].T.astype(float)
    y = np.where(compared, _without_effect(predicted, residuals, study.in_arm, weights), np.nan)
    raw = np.where(compared, np.sum(study.in_arm * (predicted + residuals), axis=0), np.nan)
    suspects = find_suspects(study.baseline, controls, y, raw, terms, study.survey)
    if not (kinds := suspects.among(np.flatnonzero(compared))):
        return None
    return Shrinkage(kinds, suspects.strong, study.in_arm, study.survey, weights, on_treated)
