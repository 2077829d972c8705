"""One subject's forecasts under several candidate plans, and their comparison."""

import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from ..._tabular.frames import take
from ..._tabular.matching import match_rows
from ..._validation import check_benefit, check_number
from ...exceptions import OverlapWarning
from ...metrics._curves import probability_above
from .._wrapped import Subjects, unwrap_fitted
from .names import name_plans


def _named(plans: Any, drugs: list[str]) -> dict[Any, Any]:
    """Return the candidates by name. A dict that looks like a single plan is refused."""
    if isinstance(plans, list | tuple) and plans:
        return dict(zip(name_plans(plans), plans, strict=True))
    by_name = isinstance(plans, Mapping) and all(isinstance(name, str) for name in plans)
    if by_name and not set(plans) <= set(drugs):
        return dict(plans)
    raise ValueError(
        "plans must be a list of plans, or a dict of them by names that are text and no drug's, "
        "as in {'none': 0, 'late': {0: 0, 3: 20}}."
    )


class Futures:
    """One subject, a fitted schedule model, and the plans to forecast."""

    def __init__(
        self, estimator: Any, X: Any, plans: Any, subject: Any, outcome: str | None, observed: Any
    ) -> None:
        steps, self.model = unwrap_fitted(estimator, "decision_visits_")
        if steps:
            raise TypeError(
                "A plan is written in the units that the model reads, which a Pipeline may change. "
                "Pass its last step, and X as the steps before it transform it."
            )
        cohort = Subjects(estimator, X)
        row, self.outcome = cohort.row_of(subject), cohort.outcome(outcome)
        if observed is not None and len(observed) > 1:
            observed = take(match_rows(X=X, observed=observed)[1], row)
        self.X, self.observed = take(cohort.X, row), observed
        self.timetable, self.records = self.model._plan(self.X, None, observed)[:2]
        timetable = self.timetable
        if not timetable.drugs:
            raise ValueError("This model was fitted without a treatment, so it has no plans.")
        # None is the subject's own schedule, but predict_effect would take it for its default.
        named = _named(plans, [drug.name for drug in timetable.drugs])
        self.plans = {name: {0: None} if plan is None else plan for name, plan in named.items()}
        self.variable = timetable.variables.index(self.outcome)
        self.origin = max(int(self.records.last_seen[0]), timetable.zero)
        columns = np.flatnonzero(
            (timetable.y_variable == self.variable) & (timetable.y_visit > self.origin)
        )
        if not len(columns):
            raise ValueError(
                f"observed has a measurement at visit {timetable.visits[self.origin]:g}, and no "
                f"visit of {self.outcome!r} is left to plan for. Give only what is known so far."
            )
        self.columns = columns[np.argsort(timetable.y_visit[columns])]

    def _ask(self, method: str, name: Any, **options: Any) -> Any:
        """Call a method of the model, without the warnings that ``supported`` stands in for."""
        with warnings.catch_warnings(action="ignore", category=OverlapWarning):
            warnings.filterwarnings("ignore", ".*extrapolation")
            return getattr(self.model, method)(
                self.X, treatment=self.plans[name], observed=self.observed, **options
            )

    def forecast(self, name: Any, confidence_level: float) -> pd.DataFrame:
        """Return a row for each visit to come."""
        lower, upper = self._ask("predict_interval", name, confidence_level=confidence_level)
        found = {"mean": self._ask("predict", name), "lower": lower, "upper": upper}
        found["supported"] = self._ask("predict_propensity", name)[1]
        places = self.timetable.y_visit[self.columns]
        table = pd.DataFrame({key: np.ravel(value)[self.columns] for key, value in found.items()})
        return table.assign(
            visit=self.timetable.visits[places], time=self.records.times[0, places], plan=name
        )

    def effect_std(self, name: Any, baseline: Any) -> Any:
        """Return the standard deviation of the difference between two plans, at each visit."""
        _, std = self._ask("predict_effect", name, baseline=self.plans[baseline], return_std=True)
        return np.ravel(std)[self.columns]


def compare_plans(
    estimator: Any,
    X: Any,
    plans: Any,
    *,
    subject: Any,
    greater_is_better: bool,
    outcome: str | None = None,
    visit: float | None = None,
    observed: Any = None,
    min_effect: float = 0.0,
    confidence_level: float = 0.9,
) -> pd.DataFrame:
    """Rank candidate plans for one subject, by one outcome at one visit.

    It knows nothing of harms or costs that this outcome does not show. See :ref:`plans`.

    Parameters
    ----------
    estimator : ScheduleRegressor
        A fitted model, or a fitted search over one.
    X : DataFrame or array-like of shape (n_samples, n_features)
        A table that holds the subject, with the columns seen in fit.
    plans : dict or list
        The candidates, best by name, each as in
        :meth:`~sklearn_causal.ScheduleRegressor.predict`. The first is the baseline.
    subject : label
        The subject in X's index; without an index, the row's position.
    greater_is_better : bool
        Whether a rise in the outcome is a benefit.
    outcome : str, default=None
        The outcome to judge by, if the model has several.
    visit : float, default=None
        The number of the visit at which to judge it; by default the last.
    observed : DataFrame or array-like, default=None
        The measurements since time zero, of the subject or of all rows of X. The plans then start
        at the last of these visits.
    min_effect : float, default=0.0
        The gain over the baseline that counts as a benefit, in the outcome's units.
    confidence_level : float, default=0.9
        The share of measurements that lie between ``lower`` and ``upper``.

    Returns
    -------
    table : DataFrame
        A row for each ``plan``, the best first. ``mean``, ``lower`` and ``upper`` forecast the
        outcome. ``effect`` is the mean minus the ``baseline`` plan's, with its ``std`` and the
        ``probability_of_benefit``. A plan is not ``supported`` if similar subjects hardly ever
        followed it: it then comes last and has no ``rank``, and no probability is given for a
        comparison with it. ``outcome``, ``visit`` and ``time`` say what is compared.

    Examples
    --------
    >>> from sklearn_causal import ScheduleRegressor
    >>> from sklearn_causal.datasets import make_anaemia
    >>> from sklearn_causal.inspection import compare_plans
    >>> data = make_anaemia(100, n_visits=2, random_state=0)
    >>> model = ScheduleRegressor(max_iter=30, random_state=0).fit(data.X, data.y)
    >>> plans = {"usual": 40, "huge": 300}
    >>> table = compare_plans(model, data.X, plans, subject=0, outcome="hb", greater_is_better=True)
    >>> table["supported"].to_dict()
    {'usual': True, 'huge': False}
    """
    check_benefit(greater_is_better, min_effect)
    check_number("confidence_level", confidence_level, 0, 1, strict=True)
    futures = Futures(estimator, X, plans, subject, outcome, observed)
    baseline, *others = futures.plans
    forecasts = pd.concat([futures.forecast(name, confidence_level) for name in futures.plans])
    visits = forecasts["visit"].unique().tolist()
    if visit is not None and visit not in visits:
        raise ValueError(f"visit must be one of those still to come, {visits}; got {visit!r}.")
    k = len(visits) - 1 if visit is None else visits.index(visit)
    table = forecasts.loc[[k]].set_index("plan")
    effect, supported = table["mean"] - table["mean"].iloc[0], table.pop("supported")
    std = np.array([0, *(futures.effect_std(name, baseline)[k] for name in others)])
    benefit = effect * (1 if greater_is_better else -1)
    probability = probability_above(benefit.to_numpy(), std, min_effect)
    comparable = supported & supported.iloc[0] & (np.arange(len(table)) > 0)
    table = table.assign(
        rank=benefit.where(supported).rank(method="min", ascending=False).astype("Int64"),
        supported=supported,
        effect=effect,
        std=std,
        probability_of_benefit=np.where(comparable, probability, np.nan),
        baseline=baseline,
        outcome=futures.outcome,
    )
    names = ["rank", "supported", "mean", "lower", "upper", "effect", "std"]
    names += ["probability_of_benefit", "baseline", "outcome", "visit", "time"]
    return table[names].sort_values("rank", kind="stable")
