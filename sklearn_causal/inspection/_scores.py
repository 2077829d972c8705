"""One cross-fit of a study, from which every estimate is read."""

from typing import Any, NamedTuple

import numpy as np
from sklearn.base import is_classifier, is_regressor
from sklearn.utils import check_random_state

from .._cohort.order import sum_by_group
from .._events import Events, censoring_survival
from .._regression import Term
from .._typing import Floats, Mask
from .._unwrap import unwrap
from ._aipw import Estimate, aipw, effective_size
from ._crossfit import Folds, cross_fit_outcomes, make_splits
from ._dropout import adjust_for_dropout
from ._outcome_model import at_surveyed_level, built_in_predictions, with_built_in
from ._parallel import seeded_clone
from ._population import Weights, weigh
from ._propensities import fit_propensities
from ._shrinkage import Shrinkage, fit_shrinkage
from ._study import Study
from ._survival.hazards import is_survival_model
from ._survival.scores import Fates, FollowUp, fit_follow_up, target_fates
from ._survival.truncation import measurement_noise, survivors_bias

WARN_SHARE, REFUSE_SHARE = 0.05, 0.25  # of the population, who lack overlap
# An arm is rare where it is so much less likely than for the average subject. There, the prior
# that the outcome model is off by the outcome's spread is worth this many of the arm's subjects.
# Both were set on the design "rare" of benchmarks/effect_analysis.py.
_RARE_RATIOS, _PRIOR_SUBJECTS = np.geomspace(0.025, 0.2, 13), 10


class Design(NamedTuple):
    """Who stands for whom. It is settled without the outcomes' values."""

    study: Study
    population: str
    propensities: Floats  # (2, n)
    supported: Mask  # (2, n): whether similar subjects were given the arm

    def weights(self, members: Any = True) -> Weights:
        """Return the weights of the population, or of a subgroup of it."""
        study = self.study
        return weigh(self.population, self.propensities, study.in_arm, study.survey, members)

    @property
    def lacking(self) -> Mask:
        """Tell, as (2, n), whose outcome under each arm is needed but has no support."""
        if self.population == "all":
            return ~self.supported
        return ~self.supported & self.study.in_arm[::-1]

    def share_lacking(self, weights: Weights) -> float:
        """Return the share of a population that lacks overlap."""
        return float(np.mean(weights.population * self.lacking.any(axis=0)))

    def share_extrapolated(self, weights: Weights, measured: Floats) -> Floats:
        """Return the share of a population whose outcome under each arm may be mispredicted.

        It holds all who lack overlap. Where an arm is only rare, its k measured subjects check the
        outcome model to ``1 / sqrt(1 + k)`` of their residuals' spread. But a few residuals cannot
        show that spread, so those places count in part too, and less as k grows. A thin tail of
        them is ordinary, and does not count. ``measured`` is 0 for a subject without the outcome,
        and otherwise how many they stand for.
        """
        in_arm, clusters = self.study.in_arm, self.study.baseline.clusters
        ratios = self.propensities / np.mean(in_arm * self.study.survey, axis=1, keepdims=True)
        shares = [np.mean(weights.population * self.lacking, axis=1)]
        for rare in (ratios < limit for limit in _RARE_RATIOS[::-1]):
            share = (rare & ~in_arm) @ weights.population / in_arm.shape[1]
            if share.max() <= WARN_SHARE:
                break
            k = effective_size(sum_by_group((weights.arms * measured * rare).T, clusters))
            unchecked = np.sqrt(_PRIOR_SUBJECTS / (_PRIOR_SUBJECTS + k) / (1 + k))
            shares.append(unchecked * share * np.clip(share / WARN_SHARE - 1, 0, 1))
        return np.max(shares, axis=0)


class Scores(NamedTuple):
    """What the outcome models add. The arrays are (2, n, n_targets)."""

    design: Design
    predicted: Floats
    residuals: Floats  # without gaps, and zero outside the arm
    unmeasured: Mask  # where similar subjects were hardly ever measured
    stand_for: Floats  # (n, n_targets): how many a subject with a value stands for, by censoring
    doubt: Floats  # the standard error that weak confounders leave in ``predicted``
    beyond: Floats  # its mean in an arm is the part of a risk or time that no follow-up shows
    follow_up: FollowUp | None = None

    def errors(self, j: int) -> Floats:
        """Return the residuals of target j as they were measured, with NaN for other subjects."""
        study = self.design.study
        own = np.select(list(study.in_arm), list(self.predicted[..., j]), np.nan)
        return study.targets.values[:, j] - own

    def share_unmeasured(self, j: int, weights: Weights) -> Floats:
        """Return the share of each arm for whom target j is extrapolated."""
        return np.mean(weights.arms * self.unmeasured[..., j], axis=1)

    def _had_nobody_died(
        self, j: int, weights: Weights, events: Events, found: Estimate
    ) -> Estimate:
        """Correct the means of target j for deaths that its noisy measurements did not foretell."""
        targets = self.design.study.targets
        stages = next(stages for stages in targets.sequences if j in stages)
        stage, outcome = np.argwhere(stages == j)[0]
        own = stages[:, outcome]
        errors = np.column_stack([self.errors(k) for k in own[own >= 0]])
        noise, errors = measurement_noise(errors), errors[:, : np.sum(own[: stage + 1] >= 0)]
        died = (events.cause > 0) & (events.duration < targets.times[j].max())
        # A death also stands for those that censoring hid.
        followed = np.where(died, censoring_survival(events, events.duration, before=True), 1)
        shares = weights.arms / followed / len(died)
        shift, doubt = np.transpose([survivors_bias(errors, died, one, noise) for one in shares])
        values = np.append(targets.values[:, j], found.means)  # a risk must stay within 0 and 1
        means = np.clip(found.means + shift, np.fmin.reduce(values), np.fmax.reduce(values))
        return found._replace(means=means, extrapolation=np.hypot(found.extrapolation, doubt))

    def estimate(self, j: int, weights: Weights) -> Estimate:
        """Estimate the means of target j."""
        study = self.design.study
        values = study.targets.values[:, j]
        rare = self.design.share_extrapolated(weights, self.stand_for[:, j] * ~np.isnan(values))
        # Of a risk or an event-free time, the part before follow-up ended was seen.
        unmeasured = self.share_unmeasured(j, weights) * (study.targets.outcome[j] >= 0)
        found = aipw(
            np.where(study.in_arm, values, np.nan),
            self.predicted[..., j],
            self.residuals[..., j],
            weights.population,
            weights.arms,
            np.maximum(rare, unmeasured),
            study.baseline.clusters,
            self.stand_for[:, j],
        ).in_doubt(np.mean(weights.population * self.doubt[..., j], axis=1))
        if study.targets.outcome[j] < 0:
            is_risk = study.targets.rows["cause"].iloc[j] > 0
            beyond = np.mean(weights.arms * self.beyond[..., j], axis=1)
            found = found.unfollowed(beyond, 0 if is_risk else study.targets.followed_until[j])
        if study.events is not None and not study.targets.needs_follow_up[j]:
            return self._had_nobody_died(j, weights, study.events, found)
        if study.targets.outcome[j] < 0 and np.isnan(found.events.jump):
            # Nobody lost any event-free time, and an event would cost half of it on average.
            lost = study.targets.followed_until[j] / 2
            return found._replace(events=found.events._replace(jump=-lost))
        return found

    def r_learner(self, j: int) -> tuple[Floats, Floats]:
        """Return weights h, and scores whose mean at any X is that of ``h * effect``.

        They are those of the overlap population, which stay small where one arm is rare.
        """
        h, arms, _ = self.design._replace(population="overlap").weights()
        by_arm = h * self.predicted[..., j] + arms * self.residuals[..., j]
        return h, by_arm[0] - by_arm[1]


def final_model(estimator: Any, classifier: Any) -> Any:
    """Check the user's models, and return the last step of the outcome model; None for "auto"."""
    if classifier is not None and not hasattr(classifier, "predict_proba"):
        raise TypeError(f"propensity must be a classifier with predict_proba, got {classifier!r}.")
    if isinstance(estimator, str):
        if estimator != "auto":
            raise ValueError(
                f"estimator must be 'auto', a regressor or a classifier, got {estimator!r}."
            )
        return None
    final = unwrap(estimator)[1]
    if not hasattr(final, "fit") or not (
        is_survival_model(final)
        or is_regressor(final)
        or (is_classifier(final) and hasattr(estimator, "predict_proba"))
    ):
        raise TypeError(
            "The outcome model must be a regressor, a classifier with predict_proba, a survival "
            "model or 'auto', "
            f"got {type(final).__name__}."
        )
    return final


def check_outcome_model(estimator: Any, study: Study) -> Any:
    """Return :func:`final_model`, if it can learn this study's outcomes."""
    final = final_model(estimator, None)
    if final is not None and is_survival_model(final) != (study.events is not None):
        raise TypeError(
            f"{type(final).__name__} is a survival model, but y has no 'event' and 'duration'."
            if study.events is None
            else f"y holds an event and a duration, which {type(final).__name__} cannot use. Give "
            "'auto', or a survival model such as CFODESurvival."
        )
    if final is not None and is_classifier(final) and not study.yes_no[study.usable].all():
        raise TypeError(
            f"The outcome model must be a regressor or 'auto', got {type(final).__name__}: a "
            "classifier needs every outcome to be yes/no."
        )
    return final


def _predict_measurements(
    estimator: Any, X: Any, study: Study, splits: list[Folds], n_jobs: int | None, seed: int
) -> tuple[Floats, dict[int, list[Term]]]:
    """Return (2, n, n_targets) held-out predictions, NaN if not usable, and any built-in terms."""
    predicted = np.full((2, *study.targets.values.shape), np.nan)
    terms: list[list[Term]] = []
    if not study.usable.any():
        return predicted, {}
    if estimator is None:
        means, terms = built_in_predictions(study, n_jobs, splits, seed)
    else:
        means = cross_fit_outcomes(estimator, X, study, splits, n_jobs)
        if not np.isfinite(means).all():
            raise ValueError("The outcome model predicted NaN or infinity.")
        if study.baseline.propensity is not None:
            # The built-in propensities are shrunk, so they cannot correct a poor model in full.
            built_in, terms = built_in_predictions(study, n_jobs)
            means = with_built_in(means, built_in, study)
    predicted[..., study.usable] = means
    for j in np.flatnonzero(study.usable & study.yes_no) if np.ptp(study.survey) else []:
        for risks, in_arm in zip(predicted[..., j], study.in_arm, strict=True):
            risks[:] = at_surveyed_level(risks, study.targets.values[:, j], study.survey * in_arm)
    return predicted, dict(zip(np.flatnonzero(study.usable).tolist(), terms, strict=False))


def _with_fates(scores: Scores, found: dict[int, Fates]) -> Scores:
    """Put in the scores that allow for censoring. The arrays of ``scores`` are overwritten."""
    study = scores.design.study
    values = study.targets.values.copy()
    for j, fates in found.items():
        values[:, j], scores.stand_for[:, j] = fates.values, fates.weights
        scores.predicted[..., j], scores.residuals[..., j] = fates.predicted, fates.residuals
        scores.unmeasured[..., j] = fates.unfollowed
        scores.doubt[..., j], scores.beyond[..., j] = fates.doubt, fates.beyond
    study = study._replace(targets=study.targets._replace(values=values))
    return scores._replace(design=scores.design._replace(study=study))


def _shrinkage(
    design: Design, predicted: Floats, residuals: Floats, terms: list[Term] | None = None
) -> Shrinkage | None:
    weights = design._replace(population="overlap").weights().arms
    on_treated = design.population == "treated"
    return fit_shrinkage(design.study, weights, on_treated, predicted, residuals, terms)


def _correct_measurements(scores: Scores, terms: dict[int, list[Term]]) -> None:
    """Allow for weak confounders in the targets with these terms, by overwriting ``scores``."""
    study = scores.design.study
    for j, chosen in terms.items():
        own = scores.predicted[..., j], scores.residuals[..., j]
        # A marker that an event fixes has other terms than its survivors' values have.
        is_composite = study.targets.needs_follow_up[j] and study.baseline.propensity
        if shrinkage := _shrinkage(scores.design, *own, None if is_composite else chosen):
            scores.predicted[..., j], scores.doubt[..., j] = shrinkage.corrected(*own)


def cross_fit(
    estimator: Any,
    classifier: Any,
    X: Any,
    study: Study,
    population: str,
    *,
    cv: Any = 5,
    n_repeats: int | str = "auto",
    n_jobs: int | None = None,
    random_state: Any = 0,
) -> tuple[Design, Scores | None]:
    """Fit the propensities and, unless too many subjects lack overlap, the outcome models."""
    final, rng = check_outcome_model(estimator, study), check_random_state(random_state)
    if n_repeats == "auto" and hasattr(final, "predict_effect"):
        n_repeats = 1  # each fit of a trajectory model is slow
    splits = make_splits(study, cv, n_repeats, rng)
    estimator = None if final is None else seeded_clone(estimator, rng)

    classifier = None if classifier is None else seeded_clone(classifier, rng)
    design = Design(study, population, *fit_propensities(classifier, study, splits, n_jobs))
    if design.share_lacking(design.weights()) > REFUSE_SHARE:
        return design, None

    # Beside events, the user's model is of those, and the built-in one is of any markers.
    model = estimator if study.events is None else None
    measured = study._replace(usable=study.usable & (study.targets.outcome >= 0))
    means, terms = _predict_measurements(model, X, measured, splits, n_jobs, rng.randint(2**31 - 1))
    stand_for, (doubt, beyond) = np.ones(means.shape[1:]), np.zeros((2, *means.shape))
    scores = Scores(design, means, *adjust_for_dropout(study, means), stand_for, doubt, beyond)
    if np.any(study.usable & study.targets.needs_follow_up):
        follow_up = fit_follow_up(estimator, X, study, splits, n_jobs)
        if classifier is None:
            # What confounds the event-free time is taken to confound all times and causes.
            _, predicted, residuals, *_ = follow_up.at(follow_up.cuts[-1]).column(-1)
            follow_up = follow_up._replace(shrinkage=_shrinkage(design, predicted, residuals))
        scores = _with_fates(scores, target_fates(study, follow_up, means))
        scores = scores._replace(follow_up=follow_up)
    _correct_measurements(scores, terms)
    return scores.design, scores
