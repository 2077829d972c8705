"""The result of an analysis: everything that is read from its single cross-fit."""

import warnings
from typing import Any

import numpy as np
import pandas as pd

from .._cohort.order import sum_by_group
from .._underflow import allow_underflow
from ..exceptions import OverlapWarning
from ._aipw import effective_size
from ._balance import balance_table
from ._heterogeneity import heterogeneity_table
from ._html import as_html, as_text
from ._population import WHOM
from ._rules import check_not_learned, is_learner, learn_rule, rule_table
from ._scores import Design, Scores
from ._sensitivity import sensitivity_table
from ._subgroups import read_rule, read_subgroups
from ._summary import effect_table, is_ratio, overlap_problem
from ._survival.curves import curves_table
from ._warn import warn

_EVENT_ROWS = (
    "A risk is the chance of an event by the time after the @, and rmst is the mean time spent "
    "event-free until then."
)


class EffectAnalysis:
    """The result of :func:`effect_analysis`. Only learning a rule fits any model again.

    If over a quarter of the population lacks overlap, the methods that give effects raise a
    ValueError, while `subjects` and :meth:`balance` still show why. If over one in twenty does,
    they warn, and intervals are widened. The object holds the subjects' data.

    For two plans, an arm is those who kept to a plan until the last visit, and the table
    ``followers`` has them at each visit. :ref:`plans` says what else differs.

    Examples
    --------
    >>> import numpy as np
    >>> import pandas as pd
    >>> from sklearn_causal.inspection import effect_analysis
    >>> age, luck, noise = np.random.default_rng(0).normal(size=(3, 500))
    >>> X = pd.DataFrame({"age": age, "treatment": age + 2 * luck > 0})
    >>> study = effect_analysis("auto", X, 5 * age - 3 * X["treatment"] + noise)
    >>> study.balance()[["smd_before", "smd_after"]].abs().round()
               smd_before  smd_after
    covariate
    age               1.0        0.0
    """

    def __init__(self, design: Design, scores: Scores | None, level: float, X: Any) -> None:
        self._design, self._scores, self._level, self._X = design, scores, level, X

    def _checked_scores(self) -> Scores:
        problem = overlap_problem(self._design)
        if self._scores is None:
            raise ValueError(problem)
        if problem:
            warn(problem, OverlapWarning)
        return self._scores

    @property
    def arms(self) -> pd.DataFrame:
        """The treatment, then the baseline: ``n`` subjects, ``effective_n`` and ``max_weight``.

        ``effective_n`` is Kish's effective sample size, which counts a group as one subject.
        """
        study, weights = self._design.study, self._design.weights().arms
        columns = {
            "n": study.in_arm.sum(axis=1),
            "effective_n": effective_size(sum_by_group(weights.T, study.baseline.clusters)),
            "max_weight": weights.max(axis=1) * study.in_arm.mean(axis=1),
        }
        return pd.DataFrame(columns, pd.Index(study.arms, name=study.treatment_name))

    @property
    def effective_sample_size(self) -> pd.Series:
        """How many equally weighted subjects, or groups, each arm is worth."""
        return self.arms["effective_n"]

    @property
    def subjects(self) -> pd.DataFrame:
        """Indexed as X: the arm ``given``, ``propensity``, ``weight`` and ``supported``.

        The propensity is that of the treatment rather than the baseline. The weights make each
        arm stand for the population, have a mean of 1 in each, and are 0 in any further arm.
        A subject is supported if similar ones were given both arms.
        """
        design, study = self._design, self._design.study
        propensities = design.propensities + 1e-300
        columns = {
            "given": study.known[study.treatment_name].array,
            "propensity": propensities[0] / propensities.sum(axis=0),
            "weight": study.in_arm.mean(axis=1) @ design.weights().arms,
            "supported": design.supported.all(axis=0),
        }
        table = study.in_users_order(pd.DataFrame(columns))
        return table.assign(supported=table["supported"].eq(True))

    @allow_underflow
    def summary(self, *, scale: str = "difference", by: Any = None) -> pd.DataFrame:
        """Estimate the effect, in the population or in each subgroup of it.

        Parameters
        ----------
        scale : {"difference", "ratio"}, default="difference"
            How to compare the arms' means. For a yes/no outcome, the ratio is the risk ratio.
        by : str or array-like of shape (n_samples,), default=None
            A covariate's name, or labels that a few thresholds on the covariates give. A number
            with over ten values is cut at its quartiles.

        Returns
        -------
        table : DataFrame
            A row for each column of y, or each window and outcome: ``effect``, ``std_error``,
            ``lower``, ``upper``, ``p_value``, the arms' adjusted means ``mean_treatment`` and
            ``mean_baseline``, and how many subjects were measured, ``n_treatment`` and
            ``n_baseline``. ``outcome``, ``time`` (NaN if y names none; or ``start`` and ``end``),
            ``treatment`` and ``baseline`` label the row. With `by`, each subgroup has a row, and
            ``p_interaction`` tests whether those with a finite estimate have one effect on this
            scale. With fewer than 10 measured in an arm, the estimates are NaN and a warning says
            so. For events, ``measure`` is "risk" or "rmst", ``cause`` is 0 for the latter, and
            censored subjects are counted too. A marker's ``measure`` says what its mean means.
        """
        ratio, scores = is_ratio(scale), self._checked_scores()
        subgroups = None if by is None else read_subgroups(by, self._design)
        return effect_table(scores, self._level, ratio, subgroups)

    @allow_underflow
    def curves(self, times: Any = None) -> pd.DataFrame:
        """Estimate the population's survival and cumulative incidence under each arm.

        Each point is estimated like a risk of :meth:`summary`. Where noise would make a curve
        turn back, the nearest monotone one is given.

        Parameters
        ----------
        times : array-like of shape (n_times,), default=None
            No later than the analysis's last time; by default, up to 60 round steps to it.

        Returns
        -------
        table : DataFrame
            For each ``arm``, ``cause`` and ``time``, the ``probability`` of having had that cause,
            from ``lower`` to ``upper`` at that one time. Cause 0 is being event-free.
            ``at_risk`` counts the arm's subjects who were still followed.
        """
        return curves_table(self._checked_scores(), self._level, times)

    def balance(self) -> pd.DataFrame:
        """Compare the arms' covariates, before and after weighting.

        Returns
        -------
        table : DataFrame
            A row for each number, each label of a category and each kind of gap. ``smd_before``
            and ``smd_after`` are the differences in means, over the arms' pooled standard
            deviation before weighting. The means are ``mean_treatment`` and ``mean_baseline``,
            and then ``weighted_treatment`` and ``weighted_baseline``.
        """
        return balance_table(self._design)

    @allow_underflow
    def sensitivity(
        self, *, benchmarks: Any = None, strength: float = 1.0, confounding: Any = None
    ) -> pd.DataFrame:
        """Say how strong a hidden confounder would have to be to explain the difference away.

        A confounder's strength is two shares: of the outcome's residual variance, and of the mean
        square of the weights. See :ref:`hidden_confounding`.

        Parameters
        ----------
        benchmarks : "all", str or list, default=None
            Suppose a hidden confounder as strong as each of these covariates. A list within the
            list counts together, as do a variable's visits. By default, the strongest covariate.
        strength : float, default=1.0
            Multiplies both shares of each supposed confounder.
        confounding : (float, float), default=None
            The two shares, in place of a benchmark.

        Returns
        -------
        table : DataFrame
            A row for each outcome and supposed confounder, the strongest first.
            ``robustness_value`` is the size of both shares that could bring ``effect`` to zero,
            and ``robustness_value_interval`` that for its interval. A yes/no outcome also has
            ``e_value`` and ``e_value_interval``. The ``benchmark`` has ``outcome_share`` and
            ``treatment_share``, and would leave the effect between ``bound_lower`` and
            ``bound_upper``, or, with sampling error, ``lower`` and ``upper``. Any shares cy and
            cd bias the effect by at most ``bias_scale * sqrt(cy * cd / (1 - cd))``.
        """
        scores = self._checked_scores()
        return sensitivity_table(scores, self._level, benchmarks, strength, confounding)

    @allow_underflow
    def heterogeneity(self) -> pd.DataFrame:
        """Test whether the effect, as a difference, varies with the covariates, and with which.

        Subjects count by their overlap, whatever the population.

        Returns
        -------
        table : DataFrame
            For each outcome, first the ``covariate`` "(any)", whose ``p_value`` tests a constant
            effect. Then each covariate or label, the clearest first, with a ``p_value`` for a
            trend or a bend, and the effect's ``slope`` for each unit of it, from ``lower`` to
            ``upper``. These p-values and intervals allow for the number of covariates.
        """
        return heterogeneity_table(self._checked_scores(), self._level)

    @allow_underflow
    def rule_value(
        self,
        rule: Any = "auto",
        *,
        greater_is_better: bool | None = None,
        outcome: str | None = None,
        prespecified: bool = False,
        n_jobs: int | None = None,
    ) -> pd.DataFrame:
        """Compare the mean outcome under a treatment rule with treating all, and treating none.

        Parameters
        ----------
        rule : "auto", estimator, callable or array-like of shape (n_samples,), default="auto"
            To learn a rule from these subjects, give "auto" or an outcome model as in
            :func:`effect_analysis`. Fitted or not, it is fitted anew five times, and each subject
            is treated if a fit that left them out expects a gain. A rule that was fixed in advance
            is True or False for each subject, or one of the two arms; or a function that returns
            these from a pandas table of the covariates.
        greater_is_better : bool, default=None
            Whether a rise in `outcome` is a benefit. Required to learn a rule.
        outcome : str, default=None
            The row of :meth:`summary` that a learned rule is to improve, if there are several.
        prespecified : bool, default=False
            Declares that a fixed rule never saw these subjects' outcomes. Otherwise it is refused
            if it calls a fitted model, if its decisions follow the noise in the outcomes, or if it
            comes as decisions that a few thresholds on the covariates do not explain.
        n_jobs : int, default=None
            The number of fits to run at once.

        Returns
        -------
        table : DataFrame
            For each outcome, a row ``against`` "treat all" and one against "treat none".
            ``effect`` is the mean under the rule minus ``mean_against``, with ``std_error``,
            ``lower``, ``upper`` and ``p_value``. The rule treats ``share_treated``. ``rule`` says
            whether it was "learned out of fold" or "taken as prespecified".
        """
        scores = self._checked_scores()
        if not is_learner(rule):
            treats = read_rule(rule, self._design)
            if not prespecified:
                check_not_learned(rule, treats, scores)
            return rule_table(scores, self._level, treats)
        if prespecified:
            raise ValueError("A prespecified rule is given by its decisions, or as a function.")
        learned = learn_rule(rule, self._X, scores, outcome, greater_is_better, n_jobs)
        return rule_table(scores, self._level, *learned)

    def _overview(self) -> list[Any]:
        design, (treatment, baseline) = self._design, self._design.study.arms
        title = f"Effect of {treatment} against {baseline}, in {WHOM[design.population]}"
        return self._report(title, overlap_problem(design) if self._scores is None else None)

    def _report(self, title: str, refusal: str | None) -> list[Any]:
        effects: list[Any] = []
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            if not refusal:
                effects.append(f"Differences in means, with {100 * self._level:g}% intervals:")
                effects.append(self.summary().iloc[:, :7])
                effects += [_EVENT_ROWS] * (self._design.study.events is not None)
        notes = [str(one.message) for one in caught] if effects else [refusal]
        balance = self.balance()[["smd_before", "smd_after"]]
        worst = balance.iloc[np.argsort(-balance["smd_after"].abs().to_numpy())[:5]]
        least = ["The covariates that weighting balances least:", worst] if len(worst) else []
        return [title, *notes, *effects, self.arms, *least]

    def __repr__(self) -> str:
        return as_text(self._overview())

    def _repr_html_(self) -> str:
        return as_html(self._overview())
