"""What a treatment rule is worth: one that was fixed in advance, or one learned out of fold."""

import inspect
from typing import Any

import numpy as np
import pandas as pd
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.model_selection import cross_val_predict
from sklearn.tree import DecisionTreeClassifier
from sklearn.utils import check_random_state

from .._cohort.order import sum_by_group
from .._typing import Floats, Mask
from .._validation import check_benefit
from ._aipw import TINY, Estimate
from ._crossfit import cross_fit_outcomes, make_splits
from ._encoding import encode
from ._outcome_model import regress_target
from ._parallel import run, seeded_clone
from ._scores import Design, Scores, check_outcome_model, final_model
from ._study import Study
from ._summary import ESTIMATES, estimate_columns, labelled, target_estimates
from ._survival.hazards import is_survival_model
from ._survival.scores import predict_target

_FOLDS, _MAX_ROWS, _SIMPLE_LEAVES = 5, 20_000, 4
# A rule is refused if its odd decisions agree with the subjects' noise beyond chance, and by enough
# to move its value by this share of the overall effect's standard error.
_MAX_Z, _MATTERS = 3, 0.5
_ADVICE = (
    "On the subjects that it was learned from, a rule looks better than it is. Pass the model "
    "itself, or 'auto', with greater_is_better=, and the rule is learned out of fold. If it never "
    "saw these subjects' outcomes, say so with prespecified=True."
)


def is_learner(rule: Any) -> bool:
    """Tell whether a rule is still to be learned: "auto", or an outcome model."""
    return isinstance(rule, str) or hasattr(rule, "fit")


def _row_to_improve(study: Study, outcome: Any) -> int:
    names = [name for name, ok in zip(study.targets.rows.index, study.usable, strict=False) if ok]
    if outcome not in names and (outcome is not None or len(names) > 1):
        raise ValueError(f"Say what the rule is to improve, with outcome= one of {names[:10]}.")
    return list(study.targets.rows.index).index(names[0] if outcome is None else outcome)


def learn_rule(
    estimator: Any,
    X: Any,
    scores: Scores,
    outcome: Any,
    greater_is_better: Any,
    n_jobs: int | None,
) -> tuple[Mask, float]:
    """Treat those whom a model of the other folds expects to gain.

    Also returns how often the rules of two folds disagree about a subject.
    """
    check_benefit(greater_is_better, 0)
    study, rng = scores.design.study, check_random_state(0)
    j, (folds,) = _row_to_improve(study, outcome), make_splits(study, _FOLDS, 1, rng)
    everyone = np.arange(len(study.rows))
    if study.targets.needs_follow_up[j]:  # those whose fate is known are no fair sample
        completed = np.select(list(study.in_arm[..., None]), scores.predicted + scores.residuals)
        study = study._replace(targets=study.targets._replace(values=completed))
    final = final_model(estimator, None)
    if not is_survival_model(final):
        study = study._replace(events=None)
    if check_outcome_model(estimator, study) is None:
        values = np.where(study.in_arm.any(axis=0), study.targets.values[:, j], np.nan)
        hidden = [np.where(np.isin(everyone, test), np.nan, values) for _, test in folds]
        means = [fit.predicted for fit in run(regress_target, [(y, study) for y in hidden], n_jobs)]
    elif study.events is not None:
        estimator = seeded_clone(estimator, rng)
        means = run(predict_target, [(estimator, X, study, train, j) for train, _ in folds], n_jobs)
    else:
        estimator = seeded_clone(estimator, rng)
        only = study._replace(usable=np.arange(len(study.usable)) == j)
        tasks = [(estimator, X, only, [[(train, everyone)]], 1) for train, _ in folds]
        means = [found[..., 0] for found in run(cross_fit_outcomes, tasks, n_jobs)]
    gains = np.array([one - other for one, other in means]) * (1 if greater_is_better else -1)
    if not np.isfinite(gains).all():
        raise ValueError("The rule's model predicted NaN or infinity.")
    treats = np.empty(len(everyone), dtype=bool)
    for gain, (_, test) in zip(gains, folds, strict=True):
        treats[test] = gain[test] > 0
    return treats, float(np.mean((gains > 0) != treats) * len(folds) / (len(folds) - 1))


def _uses_a_model(rule: Any) -> bool:
    """Tell whether a function refers to a fitted model, or is a method of one."""
    rule = getattr(rule, "func", rule)  # of a partial
    used = [getattr(rule, "__self__", None)]
    if inspect.isfunction(rule):
        found = inspect.getclosurevars(rule)
        used = [*found.nonlocals.values(), *found.globals.values(), *(rule.__defaults__ or [])]
    return any(hasattr(one, "fit") and hasattr(one, "predict") for one in used)


def _odd_decisions(treats: Mask, study: Study) -> Floats:
    """Return the first subjects' decisions, minus what those for similar subjects suggest."""
    table, decisions = encode(study.covariates[:_MAX_ROWS]), 1.0 * treats[:_MAX_ROWS]
    if table.empty:
        return decisions - decisions.mean()
    trees = HistGradientBoostingRegressor(
        learning_rate=0.3, max_iter=20, max_leaf_nodes=8, early_stopping=False
    )
    odd = decisions - cross_val_predict(trees, table.to_numpy(), decisions, cv=2)
    return odd - odd.mean()


def _is_simple(treats: Mask, study: Study) -> bool:
    """Tell whether a few thresholds on the covariates give these decisions exactly."""
    table, decisions = encode(study.covariates[:_MAX_ROWS]).to_numpy(), treats[:_MAX_ROWS]
    tree = DecisionTreeClassifier(max_leaf_nodes=_SIMPLE_LEAVES, random_state=0)
    return bool(table.size) and tree.fit(table, decisions).score(table, decisions) == 1


def check_not_learned(rule: Any, treats: Mask, scores: Scores) -> None:
    """Refuse a rule that may have seen these subjects' outcomes, as far as that shows.

    A rule that has memorised them departs from its usual decisions just where a subject's own
    noise favours it. No rule that was fixed in advance can know that noise. But that shows only
    for some, so bare decisions are accepted only if they are too simple to have memorised much.
    """
    if _uses_a_model(rule):
        raise ValueError(f"The rule calls a fitted model. {_ADVICE}")
    study, arms = scores.design.study, scores.design._replace(population="overlap").weights().arms
    if treats.all() or not treats.any() or _is_simple(treats, study):
        return
    odd = np.zeros(len(treats))
    odd[:_MAX_ROWS] = _odd_decisions(treats, study)
    for j, name in enumerate(study.targets.rows.index):
        noise = np.nan_to_num(np.subtract(*(arms * scores.residuals[..., j])))
        terms = sum_by_group(np.column_stack([odd * noise, noise]), study.baseline.clusters)
        flattery, (chance, error) = abs(terms[:, 0].sum()), np.linalg.norm(terms, axis=0)
        if (z := flattery / (chance + TINY)) > _MAX_Z and flattery > _MATTERS * error:
            raise ValueError(
                f"The rule's decisions follow the noise in these subjects' {name!r} (z = {z:.1f}), "
                f"so it seems to have been learned from them. {_ADVICE}"
            )
    if not callable(rule):
        raise ValueError(f"Nothing shows where these decisions came from. {_ADVICE}")


def _diluted(one: Estimate, members: Mask, design: Design) -> Estimate:
    """Turn an effect among the members into that, on everybody, of treating only them."""
    population = design.weights().population
    share = np.mean(population * members)
    of_share = sum_by_group(population * (members - share), design.study.baseline.clusters)
    return one._replace(
        means=share * one.means,
        influence=share * one.influence + np.outer(one.means, of_share / len(members)),
        extrapolation=share * one.extrapolation,
        shared=share * one.shared,
        events=one.events._replace(jump=share * one.events.jump),
    )


def _swapped(one: Estimate) -> Estimate:
    events = one.events._replace(rate=one.events.rate[::-1], n=one.events.n[::-1])
    by_arm = one.means[::-1], one.influence[::-1], one.extrapolation[::-1]
    return Estimate(*by_arm, one.df, events, one.shared[::-1])


def rule_table(
    scores: Scores, level: float, treats: Mask, instability: float | None = None
) -> pd.DataFrame:
    """Compare a rule with treating all and treating none. Only those it treats otherwise count.

    If rules were learned out of fold, each fold's noise shapes the others' rules, so their errors
    are correlated. That adds about a decision's variance times that of the overall effect. The
    first is taken to be the rules' ``instability``, and cannot exceed a quarter.
    """
    design, rows = scores.design, []
    population = design.weights().population
    overall = target_estimates(scores)
    for arm, (against, differ) in enumerate([("treat all", ~treats), ("treat none", treats)]):
        same = not population[differ].any()
        whom = f"those whom the rule {'treats' if arm else 'does not treat'}"
        for j, one in enumerate(overall if same else target_estimates(scores, differ, whom)):
            whole = overall[j]
            if one and not same:
                one = _diluted(one if arm else _swapped(one), differ, design)
                luck = min(instability or 0, 0.25) * whole.variance() if whole else 0
                one = one._replace(extrapolation=np.sqrt(one.extrapolation**2 + luck / 2))
            row = estimate_columns(one, level)
            if one and same:
                row = dict.fromkeys(ESTIMATES, 0.0) | {"p_value": 1.0}
            other = whole.means[arm] if whole else np.nan
            row |= {"mean_against": other, "share_treated": np.mean(population * treats)}
            row["rule"] = "taken as prespecified" if instability is None else "learned out of fold"
            rows.append((j, {"against": against} | row))
    return labelled(design.study, sorted(rows, key=lambda row: row[0]), level)
