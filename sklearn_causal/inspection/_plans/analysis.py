"""What :func:`effect_analysis` returns for two plans."""

from typing import Any, NoReturn

import numpy as np
import pandas as pd

from ..._underflow import allow_underflow
from .._analysis import EffectAnalysis
from .._heterogeneity import tests_of_scores
from .._subgroups import read_subgroups
from .._summary import check_ratio, is_ratio, tabulate
from .comparison import Comparison, estimate_targets
from .targeting import subject_scores


class PlanAnalysis(EffectAnalysis):
    """An :class:`EffectAnalysis` whose arms are those who kept to each plan until the end."""

    def __init__(self, comparison: Comparison, level: float) -> None:
        self._design = comparison.design(comparison.n_steps - 1)
        self._comparison, self._level = comparison, level

    def _checked(self) -> Comparison:
        if not self._comparison.expected:
            raise ValueError(self._comparison.refusal())
        return self._comparison

    @property
    @allow_underflow
    def arms(self) -> pd.DataFrame:
        """The last visit's rows of `followers`."""
        table = self.followers
        return table.xs(table.index[-1][1], level="visit")

    @property
    @allow_underflow
    def followers(self) -> pd.DataFrame:
        """For each plan and visit, those who had kept to the plan at every decision before it."""
        comparison, study = self._comparison, self._design.study
        rows = np.empty((2, comparison.n_steps, 4))
        for step in range(comparison.n_steps):
            found = comparison.followers(step)
            weights = found.weights[..., -1]
            n = np.count_nonzero(weights, axis=1)
            sizes = found.sizes(study.baseline.clusters)
            rows[:, step] = np.transpose([n, sizes, n * weights.max(axis=1), found.lacking])
        visits = comparison.course.visits[1 : comparison.n_steps + 1]
        index = pd.MultiIndex.from_product([study.arms, visits], names=["plan", "visit"])
        names = ["n", "effective_n", "max_weight", "share_unsupported"]
        return pd.DataFrame(rows.reshape(-1, 4), index, names).astype({"n": int})

    @property
    def subjects(self) -> pd.DataFrame:
        """Indexed as X: the plan ``given`` throughout, if any, and the weight that comes of it."""
        comparison, study = self._comparison, self._design.study
        kept, steps = study.in_arm, slice(comparison.n_steps)
        names = np.array([np.nan, *study.arms, "both"], dtype=object)
        inverse = comparison.paths.inverse[..., comparison.n_steps - 1].max(axis=0)
        weights = np.max(kept / self._design.propensities, axis=0) * study.survey
        on_plan = comparison.course.data.kept[..., steps].sum(axis=-1)
        columns = {
            "given": names[kept[0] + 2 * kept[1]],
            "propensity": 1 / np.where(inverse > 0, inverse, np.nan),
            "weight": weights * kept.any(axis=0).sum() / (weights.sum() or 1),
            "supported": self._design.supported.all(axis=0),
            "visits_on_treatment": on_plan[0],
            "visits_on_baseline": on_plan[1],
        }
        table = study.in_users_order(pd.DataFrame(columns))
        return table.assign(supported=table["supported"].eq(True))

    @allow_underflow
    def summary(self, *, scale: str = "difference", by: Any = None) -> pd.DataFrame:
        """Estimate the effect on each column of y, with each plan's effective sample size."""
        ratio, comparison = is_ratio(scale), self._checked()
        if ratio:
            check_ratio(self._design.study)
        subgroups = None
        # Labels that the treatment moved show as imbalance, most clearly while many still follow.
        for step in range(0 if by is None else comparison.n_steps):
            subgroups = read_subgroups(by, comparison.design(step))
        name, parts = subgroups or (None, [(None, np.ones(len(self._design.study.rows), bool))])
        estimates, counts, sizes = zip(
            *(
                estimate_targets(comparison, rows, name and f"{name} = {label}")
                for label, rows in parts
            ),
            strict=True,
        )
        table = tabulate(self._design, [*estimates], [*counts], self._level, ratio, subgroups)
        place = table.columns.get_loc("outcome")
        for k, arm in enumerate(["treatment", "baseline"]):
            table.insert(place + k, f"effective_n_{arm}", np.array(sizes)[:, k].T.ravel())
        return table

    @allow_underflow
    def heterogeneity(self) -> pd.DataFrame:
        """Test whether the effect varies with what was known at time zero."""
        comparison, study, scores = self._checked(), self._design.study, {}
        for j, one in enumerate(estimate_targets(comparison).estimates):
            if one:
                followers = comparison.followers(*comparison.course.cells[j])
                scores[j] = study.survey, subject_scores(comparison.expected[j], followers)
        return tests_of_scores(study, scores, self._level)

    def sensitivity(self, **arguments: Any) -> NoReturn:
        """Refuse, since the bounds are those of a single decision."""
        raise ValueError(
            "sensitivity() bounds the bias of a single treatment decision, and a plan has one at "
            "each visit, so the bounds would be too narrow. To bound the first decision, analyse "
            "the treatment at time zero alone, as a column without a visit."
        )

    def rule_value(self, *rule: Any, **arguments: Any) -> NoReturn:
        """Refuse, since a rule is a plan of its own."""
        raise ValueError(
            "rule_value() is for a single treatment decision. On a schedule table a rule is a "
            "plan: pass it to effect_analysis as treatment=, with the other plan as baseline=."
        )

    def curves(self, times: Any = None) -> NoReturn:
        """Refuse, since plans are not compared on events."""
        raise ValueError("curves() is for events after a single treatment decision.")

    def _overview(self) -> list[Any]:
        treatment, baseline = self._design.study.arms
        title = f"Effect of the plan {treatment} against the plan {baseline}, in all subjects"
        return self._report(
            title, None if self._comparison.expected else self._comparison.refusal()
        )
