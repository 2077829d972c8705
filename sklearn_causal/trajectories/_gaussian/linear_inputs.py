"""The inputs of an outcome's linear model."""

import numpy as np

from ..._cohort.covariates import Covariates
from ..._cohort.features import standardise
from ..._families import Link
from ..._parts import part
from ..._propensity import Propensity, regression_inputs
from ..._regression import Term, columns_in, evaluate, fit_regression
from ..._typing import Array, Floats, Indices, Mask
from .._latent_model import LatentModel
from .._sample import Sample, subject_means
from .glm import KNEES
from .kernel_inputs import KernelInputs, fit_kernel_inputs

_OFF_ZERO = 0.2  # of its mean, added to an amount, since zero has no logarithm


def term_inputs(covariates: Covariates, propensity: Propensity | None) -> Floats:
    """Return the columns that terms refer to, which are the propensity model's if there is one."""
    if propensity is None:
        return covariates.table
    return regression_inputs(covariates, propensity.axes)


@part
class LinearInputs:
    """The summary of the record, its gaps, the balancing score, chosen terms, and a kernel."""

    terms: list[Term]  # curves, thresholds and products
    term_means: Floats
    missing_mean: Floats  # of Covariates.missing, in training
    missing_std: Floats
    kernel: KernelInputs | None

    def table(self, covariates: Covariates, score: Floats, for_terms: Floats) -> Floats:
        """Return the inputs, centred. ``for_terms`` is the result of :func:`term_inputs`."""
        terms = evaluate(self.terms, for_terms) - self.term_means
        parts = [covariates.summary, covariates.missing - self.missing_mean, score, terms]
        if self.kernel is not None:
            parts.append(self.kernel.table(covariates.summary, score))
        return np.concatenate(parts, axis=1)

    def kinds(self, sample: Sample, n_knots: int, own: Mask) -> Array:
        """Label each input with the kind whose prior variance it shares.

        ``own`` marks the variable, if any, that is the outcome's own history.
        """
        curves = np.full((sample.cohort.values.shape[2], n_knots), "history", dtype="U8")
        curves[:, -1] = "last"
        curves[own], curves[own, -1] = "own", "own last"
        summary = ["static"] * sample.cohort.static.shape[1] + curves.ravel().tolist()
        others = ["missing"] * len(summary) + ["score"] * sample.score.shape[1]
        kernel = [] if self.kernel is None else ["kernel"] * len(self.kernel.mean)
        return np.array(summary + others + ["term"] * len(self.terms) + kernel)

    def unusually_missing(self, covariates: Covariates) -> Floats:
        """Return how far each entry of the summary is more missing than training prepared for."""
        return np.maximum(covariates.missing - self.missing_mean - 2 * self.missing_std, 0)


def _log_of_last_value(latent: LatentModel, sample: Sample, own: Mask) -> Term | None:
    """Return it for the variable that ``own`` marks, if there is one and it is never negative."""
    scaling, values = latent.scaling, sample.cohort.values[..., own]
    if np.any(values < 0) or not np.any(values > 0) or np.isinf(scaling.values[1, own]).any():
        return None
    place, link = (own.argmax() + 1) * len(scaling.knots) - 1, Link(lower=0.0, knee=KNEES[-1])
    multiples = np.geomspace(_OFF_ZERO, 1000, 40)
    x = standardise((multiples - _OFF_ZERO) * scaling.values[0, own], scaling.values[:, own])
    x = standardise(x, scaling.fitted[:, place])
    return [(int(sample.cohort.static.shape[1] + place), x, link(multiples))]


def choose_inputs(
    latent: LatentModel,
    sample: Sample,
    outcome: int,
    unseen: Indices,
    own: Mask | None = None,
) -> LinearInputs:
    """Choose the terms that predict the outcome, and add those that predict the treatment.

    This is double selection (Belloni et al., 2014). One prior variance for all static columns would
    shrink a confounder as hard as the idle columns around it. A confounder predicts both, so it has
    two chances of being chosen. The outcomes of the rows ``unseen`` are not used.

    For a count or an amount, ``own`` marks its own history. The logarithm of that replaces any
    curve that the search finds in it, which would level off beyond the highest value seen.
    """
    inputs = term_inputs(sample.covariates, latent.propensity)
    table, width = np.hstack([inputs, latent.treatment.encode(sample.given)]), inputs.shape[1]
    forced = [*range(width, table.shape[1]), *sample.treatment_terms]
    mean = subject_means(sample.y[..., [outcome]])[:, 0]
    mean[unseen] = np.nan
    chosen = fit_regression(table, mean, groups=sample.groups, forced=forced).chosen
    if own is not None and (log := _log_of_last_value(latent, sample, own)):
        found = [term for term in chosen[len(forced) :] if set(columns_in(term)) != {log[0][0]}]
        chosen = [*chosen[: len(forced)], *found, log]
    # The linear model multiplies its inputs by the treatment itself, so drop those factors.
    terms = [rest for term in chosen if (rest := [f for f in term if max(columns_in([f])) < width])]
    missing = sample.covariates.missing
    return LinearInputs(
        terms=terms,
        term_means=evaluate(terms, inputs).mean(0),
        missing_mean=missing.mean(0),
        missing_std=missing.std(0),
        kernel=fit_kernel_inputs(latent, sample, mean),
    )
