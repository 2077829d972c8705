"""A comparison of two plans in a cohort: one fit, and the tables that are read from it."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np
from sklearn.utils import check_random_state

from ..._typing import Floats, Indices, Mask
from ...exceptions import OverlapWarning
from .._aipw import TINY, Estimate
from .._crossfit import make_splits
from .._parallel import seeded_clone
from .._scores import REFUSE_SHARE, WARN_SHARE, Design, check_outcome_model
from .._study import MIN_GROUPS, MIN_MEASURED
from .._warn import warn
from .learners import check_learner, classify, regress
from .reading import Course
from .regressions import iterate
from .shrinkage import PlanBias, plan_biases
from .targeting import Followers, capped, follow
from .weights import Paths, fit_propensities, weigh_paths

# The least effective sample size of a plan. Near 12, the bias was half the estimate's spread, on
# "shock, poor overlap" of benchmarks/plans.py with a fifth visit.
_MIN_FOLLOWERS = 15
_LATER, _BEYOND_CHANCE = 0.05, 3.5  # a share of a visit's time; standard errors


class Comparison(NamedTuple):
    """A cohort's weights under two plans and, unless these are refused, its regressions."""

    course: Course
    paths: Paths
    expected: dict[int, Floats]  # Q, by the number of the column of y
    biases: dict[int, PlanBias]  # likewise: the confounding that the regressions left

    @property
    def n_steps(self) -> int:
        """The number of decisions before the last outcome that can be estimated."""
        return int(self.course.cells[self.course.study.usable, 0].max()) + 1

    def design(self, step: int) -> Design:
        """Treat those who kept to each plan through a step as the two arms of a study."""
        study = self.course.study._replace(in_arm=self.course.data.kept[..., step])
        weights = capped(self.paths.inverse[..., [step]], study.survey)[..., 0]
        return Design(study, "all", 1 / np.where(weights > 0, weights, 1), ~self.lacking)

    @property
    def lacking(self) -> Mask:
        """Tell, as (2, n), who met a decision without overlap while they kept to each plan."""
        arrived = np.roll(self.course.data.kept, 1, axis=-1)
        arrived[..., 0] = True
        return np.any((arrived & self.paths.lacking)[..., : self.n_steps], axis=-1)

    def followers(self, step: int, outcome: int | None = None, members: Any = True) -> Followers:
        """Weigh the followers among some members of the population."""
        return follow(self.paths, self.course.study.survey * members, step, outcome)

    def problem(self, step: int, members: Any = True) -> str | None:
        """Say why no effect can be given for the visit at the end of a step, if so."""
        study, followers = self.course.study, self.followers(step, None, members)
        sizes, visit = followers.sizes(None), self.course.visits[step + 1]
        if followers.lacking.max() > REFUSE_SHARE:
            return (
                f"By visit {visit:g}, the plan {study.arms[followers.lacking.argmax()]!r} asks "
                f"for a treatment that similar subjects were hardly ever given, for "
                f"{followers.lacking.max():.0%} of the subjects"
            )
        if sizes.min() < _MIN_FOLLOWERS:
            count = np.count_nonzero(followers.weights[sizes.argmin(), :, -1])
            return (
                f"Hardly anybody kept to the plan {study.arms[sizes.argmin()]!r} until visit "
                f"{visit:g}: {count} did, an effective sample size of {sizes.min():.1f}, "
                f"and an interval needs {_MIN_FOLLOWERS}"
            )
        return self._unlike_times(step, followers)

    def _unlike_times(self, step: int, followers: Followers) -> str | None:
        """Say so if one plan's followers had a visit much later, as a trend would then mislead."""
        times = np.nan_to_num(self.course.times[:, step])
        shares = followers.weights[..., -1] * (times > 0)
        shares = shares / (shares.sum(axis=1, keepdims=True) + TINY)
        first, second = means = shares @ times
        error = np.linalg.norm(shares * (times - means[:, None]))
        if abs(first - second) <= max(_LATER * means.mean(), _BEYOND_CHANCE * error):
            return None
        return (
            f"Visit {self.course.visits[step + 1]:g} fell at time {first:.3g} under one plan and "
            f"{second:.3g} under the other, so their times hardly overlap"
        )

    def refusal(self) -> str | None:
        """Say why the plans cannot be compared, and what can be done instead."""
        steps = np.unique(self.course.cells[self.course.study.usable, 0])
        for k, step in enumerate(steps):
            if problem := self.problem(step):
                last = self.course.visits[steps[k - 1] + 1]
                shorter = f"Drop the columns of y after visit {last:g}"
                return (
                    f"{problem}. Without overlap, the data cannot tell the average effect. "
                    f"{f'{shorter}, or compare' if k else 'Compare'} plans that are closer to "
                    "usual care. If doses change between visits, or visits fall at unlike times, "
                    "give pivot_visits a resolution=. "
                    "ScheduleRegressor can forecast any plan, by its model alone."
                )
        return None


def compare(
    estimator: Any,
    classifier: Any,
    course: Course,
    *,
    cv: Any,
    n_repeats: int | str,
    n_jobs: int | None,
    random_state: Any,
) -> Comparison:
    """Fit the propensities and, unless too few kept to a plan, the regressions."""
    study, data, rng = course.study, course.data, check_random_state(random_state)
    folds = [fold for split in make_splits(study, cv, n_repeats, rng) for fold in split]
    learner, users = None, None
    if check_outcome_model(estimator, study) is not None:
        check_learner(estimator)
        learner = partial(regress, seeded_clone(estimator, rng), classifier is not None, n_jobs)
    if classifier is not None:
        check_learner(classifier)
        users = partial(classify, seeded_clone(classifier, rng), folds, len(study.rows), n_jobs)
    propensities = fit_propensities(data, users)
    comparison = Comparison(course, weigh_paths(data, propensities), {}, {})
    if comparison.refusal():
        return comparison
    expected, moved = iterate(data, course.cells[study.usable], propensities, folds, learner)
    comparison.expected.update(zip(np.flatnonzero(study.usable).tolist(), expected, strict=True))
    found = comparison.paths, propensities.terms, comparison.expected, moved
    return comparison._replace(biases=plan_biases(course, *found, own_weights=users is not None))


class Found(NamedTuple):
    """What a population, or a subgroup, tells of each column of y."""

    estimates: list[Estimate | None]
    counts: Indices  # (2, targets): who kept to each plan, and was measured
    sizes: Floats  # the same, as effective sample sizes


def estimate_targets(comparison: Comparison, members: Any = True, name: str | None = None) -> Found:
    """Estimate each column of y among the members; None, with a warning, where they cannot tell."""
    study, cells = comparison.course.study, comparison.course.cells
    clusters, index = study.baseline.clusters, study.targets.rows.index
    found = Found([], np.zeros((2, len(cells)), np.intp), np.zeros((2, len(cells))))
    problems = {step: comparison.problem(step, members) for step in np.unique(cells[:, 0])}
    reasons, worst = [], (0.0, "")
    for j, (step, outcome) in enumerate(cells):
        followers = comparison.followers(step, outcome, members)
        counts = found.counts[:, j] = np.count_nonzero(followers.weights[..., -1], axis=1)
        sizes = found.sizes[:, j] = followers.sizes(clusters)
        if study.usable[j] and problems[step]:
            reasons.append(problems[step])
        elif counts.min() < MIN_MEASURED or sizes.min() < MIN_GROUPS:
            reasons.append(
                f"Each plan needs {MIN_MEASURED} followers with a measurement, who are worth "
                f"{MIN_GROUPS} independent ones, but {index[j]!r} has {counts.min()}, worth "
                f"{sizes.min():.1f}"
            )
        else:
            worst = max(worst, (max(*followers.lacking, *followers.unmeasured), index[j]))
            bias = comparison.biases[j]
            found.estimates.append(bias.corrected(comparison.expected[j], followers, clusters))
            continue
        found.estimates.append(None)
    among = f" among {name}" if name else ""
    if reasons:
        message = f"No effect can be given for {len(reasons)} of {len(cells)} rows{among}. "
        if not (name or any(found.estimates)):
            raise ValueError(f"{message}{reasons[0]}.")
        warn(f"{message}{reasons[0]}.")
    if worst[0] > WARN_SHARE:
        warn(
            f"On the way to {worst[1]!r}, a plan leads {worst[0]:.0%} of the subjects{among} where "
            "similar ones hardly ever followed it and were measured. Their part of the average is "
            "an extrapolation, which widens the interval.",
            OverlapWarning,
        )
    return found
