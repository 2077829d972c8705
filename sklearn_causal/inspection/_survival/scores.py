"""Predictions and residuals for the targets that need a subject's fate at some time."""

from typing import Any, NamedTuple, cast

import numpy as np

from ..._events import Events, choose_cuts
from ..._typing import Floats, Indices, Mask
from .._crossfit import Folds
from .._dropout import adjust_for_dropout
from .._shrinkage import Shrinkage
from .._study import Study
from .censoring import Censoring, completed, expected
from .hazards import bounded, censoring_models, linear_hazards, stacked, until, users_hazards
from .targets import observed


class Fates(NamedTuple):
    """How the subjects stand at one time: in the columns of ``observed``, or in one target."""

    values: Floats  # (n, columns)
    predicted: Floats  # (2, n, columns)
    residuals: Floats  # likewise; without gaps, and zero outside the arm
    unfollowed: Mask  # (2, n): whether similar subjects were hardly ever followed for so long
    weights: Floats  # (n,): how many a subject whose fate is known stands for
    doubt: Floats  # as ``predicted``: the standard error that weak confounders leave in it
    beyond: Floats  # likewise: its mean in an arm is the part past similar subjects' follow-up

    def column(self, k: int) -> "Fates":
        """Select one column."""
        values, predicted, residuals, unfollowed, weights, doubt, beyond = self
        by_column = values[:, k], predicted[..., k], residuals[..., k]
        return Fates(*by_column, unfollowed, weights, doubt[..., k], beyond[..., k])


class FollowUp(NamedTuple):
    """The held-out models of a study of events, which answer for any time up to the last cut."""

    events: Events
    in_arm: Mask
    cuts: Floats
    hazards: Floats  # (2, n, causes, intervals)
    censoring: list[Censoring]  # of each arm's subjects
    shrinkage: Shrinkage | None = None  # where confounding may be left

    def at(self, time: float) -> Fates:
        """Weight out the censoring before a time."""
        predicted = expected(self.hazards, self.cuts, time)
        residuals, weights = np.zeros(predicted.shape), np.zeros(self.in_arm.shape[1])
        unfollowed, beyond = np.zeros(self.in_arm.shape, dtype=bool), np.zeros(predicted.shape)
        for arm, (rows, censoring) in enumerate(zip(self.in_arm, self.censoring, strict=True)):
            own = self.events.take(rows), self.hazards[arm, rows], self.cuts, censoring
            values, weights[rows], beyond[arm, rows] = completed(*own, time)
            residuals[arm, rows] = values - predicted[arm, rows]
            unfollowed[arm, rows] = np.less(*censoring.staying(np.array([[time]])))[:, 0]
        values = observed(self.events, self.hazards.shape[2], time)
        doubt = np.zeros(predicted.shape)
        if self.shrinkage:
            correct = self.shrinkage.corrected
            for k in range(values.shape[1]):
                predicted[..., k], doubt[..., k] = correct(predicted[..., k], residuals[..., k])
            predicted[..., 0] = 1 - predicted[..., 1:-1].sum(axis=-1)  # who has no event is free
        return Fates(values, predicted, residuals, unfollowed, weights, doubt, beyond)


def fit_follow_up(
    estimator: Any, X: Any, study: Study, splits: list[Folds], n_jobs: int | None
) -> FollowUp:
    """Fit the hazards, up to the last time that a target needs. None is the library's model."""
    horizon = np.nanmax(study.targets.followed_until[study.usable])
    events, n_causes = (
        until(cast(Events, study.events), horizon),
        cast(Events, study.events).n_causes,
    )
    cuts = choose_cuts(events)
    if estimator is None:
        hazards = linear_hazards(events, study, cuts, n_causes)
    else:
        hazards = users_hazards(estimator, X, study, cuts, splits, n_jobs)
        if study.baseline.propensity is not None:
            # The built-in propensities are shrunk, so they cannot correct a poor model in full.
            built_in = linear_hazards(events, study, cuts, n_causes)
            hazards = stacked(hazards, built_in, events, study, cuts)
    censoring = censoring_models(events, study, horizon)
    return FollowUp(events, study.in_arm, cuts, bounded(hazards, cuts), censoring)


def _column(study: Study, j: int) -> int:
    """Return the place of a risk, or of the event-free time, among the columns of ``observed``."""
    return int(study.targets.rows["cause"].iloc[j]) or -1


def predict_target(estimator: Any, X: Any, study: Study, train: Indices, j: int) -> Floats:
    """Fit a survival model to some subjects, and predict target j for all, as (2, n)."""
    if study.targets.outcome[j] >= 0:
        raise TypeError(f"A survival model does not predict {study.targets.rows.index[j]!r}.")
    time, folds = study.targets.followed_until[j], [(train, np.arange(len(study.rows)))]
    cuts = choose_cuts(until(cast(Events, study.events), time))
    hazards = users_hazards(estimator, X, study, cuts, [folds], 1)
    return expected(hazards, cuts, time)[..., _column(study, j)]


def _composite(study: Study, means: Floats, fates: Fates, j: int) -> Fates:
    """Score a marker that takes a fixed value after an event, from being event-free.

    An event is always known, and a survivor's visit may be missed. So the survivors' gaps are
    adjusted for among survivors alone, and the events and the censoring as for any risk.
    """
    targets, free = study.targets, fates.values
    worst, marker = targets.after_event[j], targets.values[:, j]
    earlier = study.usable & ~(targets.times[:, 0] > targets.followed_until[j])
    survivors = study._replace(in_arm=study.in_arm & (free == 1), usable=earlier)
    errors, unmeasured = adjust_for_dropout(survivors, means)
    gain, values = means[..., j] - worst, np.where(free == 1, marker, worst + 0 * free)
    answered = np.mean(~np.isnan(marker[free == 1]))
    return Fates(
        values,
        worst + gain * fates.predicted,
        gain * fates.residuals + fates.weights * errors[..., j],
        fates.unfollowed | unmeasured[..., j],
        fates.weights / np.where(free == 1, answered, 1),
        0 * fates.doubt,  # that of a marker is found later, from its own values
        0 * fates.beyond,  # all of a marker is unseen in those who are unfollowed
    )


def target_fates(study: Study, follow_up: FollowUp, means: Floats) -> dict[int, Fates]:
    """Score the usable targets that need follow-up."""
    targets, found = study.targets, {}
    for time in np.unique(targets.followed_until[study.usable & targets.needs_follow_up]):
        fates = follow_up.at(time)
        for j in np.flatnonzero(study.usable & (targets.followed_until == time)).tolist():
            if targets.outcome[j] >= 0:
                found[j] = _composite(study, means, fates.column(0), j)
            else:
                found[j] = fates.column(_column(study, j))
    return found
