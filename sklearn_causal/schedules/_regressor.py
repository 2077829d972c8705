"""The estimator: outcomes over time under a schedule of doses, or a rule."""

from copy import copy
from dataclasses import fields
from typing import Any, Literal, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import RegressorMixin
from sklearn.utils import Tags
from sklearn.utils.validation import validate_data

from .._asking import read_table, warn_of_no_overlap
from .._base import CausalEstimator, atomic, public
from .._events import refuse_events
from .._schedule import (
    Plan,
    Records,
    check_drivers_are_followed,
    fit_timetable,
    read_plan,
    read_records,
)
from .._tabular.frames import as_frame, check_same_subjects, text_labels, to_pandas
from .._tabular.matching import match_columns, match_rows
from .._tabular.yes_no import read_outcome_table, with_history_recoded
from .._training import seeded_generator, training_mode
from .._typing import Array, Floats, Mask
from .._validation import check_number, table_columns
from ..metrics import masked_r2_score
from ._answers import Answer, answer, draws, epistemic, quantiles, simulated_doses
from ._model import Settings, fit_model
from ._tables import check_history_for_codes, contrast, read_observed, training_rows

_MORE_PATHS = 4  # a threshold in a rule, or a variance, needs this many times the paths of a mean


@public("sklearn_causal.schedules")
class ScheduleRegressor(RegressorMixin, CausalEstimator):
    """Predict a subject's outcomes under a schedule of doses, or under a rule that sets them.

    A latent stochastic differential equation moves under the dose in force, and is corrected at
    each visit. It learns one visit ahead, for every variable of y, and forecasts by simulating
    forward: that is g-computation [1]_, which stays right when doses follow the patient's state.
    Read more in the :doc:`user guide </user_guide/schedules>`.

    One row is one subject. X has the static columns, the measurements up to time zero such as
    ``bp@0``, the optional times ``time@k``, and ``treatment@k``: what was chosen after visit k's
    measurements and held until the next, with NaN to continue it. y has every later measurement,
    including those that the doses were chosen by, with NaN where not measured.

    Parameters
    ----------
    treatment_column : str, list of str or None, default="treatment"
        The name of the treatment, without a visit; a list for several drugs. Labels or two numbers
        are arms, and more numbers a dose. If X lacks the default name, the model only forecasts.
    family : str, pair of bounds or mapping, default="auto"
        The distribution of each variable's measurements, as in ``CFODERegressor``.
    change : {"auto", "additive", "relative"}, default="auto"
        Whether variables change by amounts, or in proportion to their level as a tumour does.
        "auto" chooses for each by the likelihood of its changes.
    n_estimators : int, default=6
        The number of networks, at least 2.
    latent_size : int, default=8
        The size of the latent state, besides four numbers for the subject's response to treatment.
    hidden_size : int, default=32
        The width of the hidden layer.
    n_steps : int, default=1
        The solver's steps from one visit to the next.
    diffusion : float, default=0.01
        The noise of the latent equation. 0 makes it an ordinary differential equation.
    n_paths : int, default=48
        The futures simulated for each subject; four times as many for a rule or for uncertainty.
    learning_rate : float, default=0.03
        The peak learning rate.
    max_iter : int or "auto", default="auto"
        The most gradient updates. Training stops sooner if held-out subjects stop improving.
    callbacks : list of skorch callbacks, default=None
        Called during training, as in ``CFODERegressor``.
    device : str, default="cpu"
        Where to train, such as "cuda". Prediction is always on the CPU.
    random_state : int, RandomState instance or None, default=None
        An int gives the same model each time.
    verbose : bool, default=False
        Whether to show a progress bar.

    Attributes
    ----------
    arms_ : dict
        The arms of each treatment that has arms, by its name.
    dose_range_ : dict
        The lowest and highest dose of each of the others.
    decision_visits_ : ndarray of shape (n_decisions,)
        The visits at which a plan sets the treatment: from 0 to the last but one.
    outcome_names_ : list of str
        The variables of y.
    outcome_columns_ : list of str or None
        The names of y's columns.
    outcome_times_ : ndarray of shape (n_columns_of_y,)
        The usual time of each column of y.
    family_ : dict
        The name of each outcome's distribution.
    pos_labels_ : dict
        For each yes/no outcome given as labels, the one that counts as 1.
    change_ : dict
        "additive" or "relative", for each outcome.
    n_iter_ : int
        The gradient updates made.
    history_ : list of dict
        For each epoch: its number, the ``updates`` so far, ``train_loss`` and ``valid_loss``.
    n_features_in_ : int
        The number of columns of X.
    feature_names_in_ : ndarray of shape (n_features,)
        The names of those columns, if X had any.

    References
    ----------
    .. [1] Robins, "A new approach to causal inference in mortality studies with a sustained
       exposure period", Mathematical Modelling, 1986.

    Examples
    --------
    >>> from sklearn_causal import ScheduleRegressor
    >>> from sklearn_causal.datasets import make_anaemia
    >>> data = make_anaemia(100, n_visits=2, random_state=0)
    >>> model = ScheduleRegressor(max_iter=30, random_state=0).fit(data.X, data.y)
    >>> model.predict(data.X[:3], treatment=lambda now: 40 * (now["hb"] < 11)).shape
    (3, 4)
    """

    def __init__(
        self,
        *,
        treatment_column: str | list[str] | None = "treatment",
        family: Any = "auto",
        change: Literal["auto", "additive", "relative"] = "auto",
        n_estimators: int = 6,
        latent_size: int = 8,
        hidden_size: int = 32,
        n_steps: int = 1,
        diffusion: float = 0.01,
        n_paths: int = 48,
        learning_rate: float = 0.03,
        max_iter: int | Literal["auto"] = "auto",
        callbacks: list[Any] | None = None,
        device: str = "cpu",
        random_state: Any = None,
        verbose: bool = False,
    ) -> None:
        self.treatment_column = treatment_column
        self.family = family
        self.change = change
        self.n_estimators = n_estimators
        self.latent_size = latent_size
        self.hidden_size = hidden_size
        self.n_steps = n_steps
        self.diffusion = diffusion
        self.n_paths = n_paths
        self.learning_rate = learning_rate
        self.max_iter = max_iter
        self.callbacks = callbacks
        self.device = device
        self.random_state = random_state
        self.verbose = verbose

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.target_tags.multi_output = True
        return tags

    @atomic
    def fit(self, X: Any, y: Any, groups: ArrayLike | None = None) -> Self:
        """Fit the model.

        Parameters
        ----------
        X : DataFrame or array-like of shape (n_samples, n_features)
            One row a subject: what was known at time zero, the times, and the treatments given.
        y : DataFrame or array-like of shape (n_samples,) or (n_samples, n_columns)
            Every later measurement, with NaN for gaps. Unnamed columns are visits 1, 2, ...
        groups : array-like of shape (n_samples,), default=None
            The patient of each row, where a patient can have several. They are held out together.

        Returns
        -------
        self : ScheduleRegressor
            The fitted model.
        """
        settings = Settings(**{field.name: getattr(self, field.name) for field in fields(Settings)})
        check_number("n_paths", self.n_paths, 1, integer=True)
        table = as_frame(X, "X", float)
        validate_data(self, to_pandas(X), y, skip_check_array=True)
        refuse_events(y, type(self).__name__)
        X, y, groups = match_rows(X=X, y=y, groups=groups)
        self._column_labels_, self._outcome_labels_ = table_columns(X), table_columns(y)
        y_table, self.pos_labels_ = read_outcome_table(y)
        table = with_history_recoded(table, self.pos_labels_)
        check_same_subjects(X, y)
        timetable = fit_timetable(table, y, y_table, self.treatment_column)
        records = read_records(timetable, table, y_table)
        check_history_for_codes(timetable, records)
        check_drivers_are_followed(timetable, records)
        records, patients = training_rows(timetable, records, X, groups)
        with training_mode():
            rng = seeded_generator(self.random_state)
            model, self.history_ = fit_model(timetable, records, patients, settings, rng)

        self._model_, self.n_iter_ = model, self.history_[-1]["updates"]
        self.arms_ = {drug.name: copy(drug.arms) for drug in timetable.drugs if drug.arms}
        self.dose_range_ = {d.name: d.code_range.copy() for d in timetable.drugs if not d.arms}
        self.decision_visits_ = timetable.visits[timetable.decisions]
        self.outcome_names_ = timetable.schema.layout.outcomes.copy()
        self.outcome_columns_ = text_labels(y)
        self.outcome_times_ = timetable.usual_times[timetable.y_visit]
        places = {name: timetable.variables.index(name) for name in self.outcome_names_}
        self.family_ = {name: model.scatters[k].family.name for name, k in places.items()}
        self.change_ = {
            name: "relative" if model.units.relative[k] else "additive"
            for name, k in places.items()
        }
        return self

    def _records(self, X: Any, observed: Any) -> Records:
        table = read_table(self, X, None, ())
        if not hasattr(X, "columns") and hasattr(self, "feature_names_in_"):
            table = table.set_axis(self.feature_names_in_, axis=1)
        known = None if observed is None else self._observed(X, observed)
        return read_records(self._model_.timetable, table, known)

    def _observed(self, X: Any, observed: Any) -> pd.DataFrame:
        if not self.outcome_columns_:
            observed = match_columns(observed, self._outcome_labels_, "observed")
        table = read_observed(X, observed, self.outcome_columns_, len(self.outcome_times_))
        return read_outcome_table(table, self.pos_labels_)[0].set_axis(table.columns, axis=1)

    def _plan(self, X: Any, treatment: Any, observed: Any) -> Plan:
        records = self._records(X, observed)
        return read_plan(treatment, self._model_.timetable, records)

    def _answer(self, plan: Plan, *, precise: bool = False, judged: bool = False) -> Answer:
        check_number("n_paths", self.n_paths, 1, integer=True)
        n_paths = self.n_paths * (_MORE_PATHS if precise or plan.is_rule else 1)
        return answer(self._model_, plan, n_paths, judged=judged)

    def _simulated_doses(self, X: Any, treatment: Any, observed: Any) -> Floats:
        plan = self._plan(X, treatment, observed)
        return simulated_doses(self._model_, plan, _MORE_PATHS * self.n_paths)

    def _shaped(self, values: Array) -> Array:
        return values[:, 0] if self._model_.timetable.schema.y_is_vector else values

    def predict(self, X: Any, *, treatment: Any = None, observed: Any = None) -> Floats:
        """Predict the mean outcomes under a plan, had the subject stayed in the study.

        Parameters
        ----------
        X : DataFrame or array-like of shape (n_samples, n_features)
            The subjects, with the columns seen in :meth:`fit`.
        treatment : scalar, array-like, dict or callable, default=None
            The plan. By default it is each row's own schedule, as if fixed in advance. Otherwise:

            - a dose or an arm, to give throughout;
            - an array of shape (n_samples, n_decisions), or one such row for all;
            - a dict such as ``{0: 0, 3: 20}``: from the first visit at or after each time;
            - a rule, which gets a table with each variable's last measured value, the static
              columns, ``visit``, ``time`` and the ``treatment`` in force, and returns a treatment
              for each row. Its rows are simulated futures, so it must treat each on its own, and
              one that reads across them, as with a median, is refused;
            - with several drugs, a dict of such plans by name, or a rule that returns a dict.
        observed : DataFrame or array-like, default=None
            Some or all of the columns of y, with NaN where not yet known. Each visit is then
            forecast from the earlier ones. The plan starts at a row's last visit with a
            measurement; until then the treatments are those in X.

        Returns
        -------
        mean : ndarray
            Shaped like y.

        Raises
        ------
        FloatingPointError
            If the simulation diverges.
        """
        return self._shaped(self._answer(self._plan(X, treatment, observed)).mean)

    def predict_uncertainty(
        self,
        X: Any,
        *,
        treatment: Any = None,
        observed: Any = None,
        kind: Literal["total", "epistemic"] = "total",
    ) -> Floats:
        """Predict the standard deviation of each prediction.

        Parameters
        ----------
        X, treatment, observed : array-like
            As in :meth:`predict`.
        kind : {"total", "epistemic"}, default="total"
            "total" is about the outcome as it will be measured. "epistemic" is about its mean: the
            part that more subjects would remove.

        Returns
        -------
        std : ndarray
            Shaped like y.
        """
        if kind not in ("total", "epistemic"):
            raise ValueError(f"kind must be 'total' or 'epistemic', got {kind!r}.")
        found = self._answer(self._plan(X, treatment, observed), precise=True)
        variance = epistemic(self._model_, found) + (kind == "total") * found.variance
        return self._shaped(np.sqrt(variance))

    def predict_interval(
        self, X: Any, *, treatment: Any = None, observed: Any = None, confidence_level: float = 0.9
    ) -> tuple[Floats, Floats]:
        """Predict an interval for each outcome as it will be measured.

        Parameters
        ----------
        X, treatment, observed : array-like
            As in :meth:`predict`.
        confidence_level : float, default=0.9
            The share of measurements to cover, each on its own, with equal tails.

        Returns
        -------
        lower, upper : ndarray
            Each shaped like y.
        """
        check_number("confidence_level", confidence_level, 0, 1, strict=True)
        found = self._answer(self._plan(X, treatment, observed), precise=True)
        lower, upper = (
            self._shaped(quantiles(self._model_, found, (1 + side * confidence_level) / 2))
            for side in (-1, 1)
        )
        return lower, upper

    def predict_effect(
        self,
        X: Any,
        *,
        treatment: Any = None,
        baseline: Any = None,
        observed: Any = None,
        return_std: bool = False,
    ) -> Floats | tuple[Floats, Floats]:
        """Predict each subject's outcomes under one plan minus those under another.

        This is a causal effect only if X and y hold everything that drove both the doses and the
        outcomes, and if similar subjects were given what both plans ask for.

        Parameters
        ----------
        X, observed : array-like
            As in :meth:`predict`.
        treatment, baseline : scalar, array-like, dict or callable, default=None
            The plans to compare, as in :meth:`predict`. With one drug of two bool, numeric or
            ordered arms, the default is always the higher against always the lower. Otherwise
            ``baseline`` is required, and ``treatment`` defaults to each row's own schedule.
        return_std : bool, default=False
            Whether to return the standard deviation too.

        Returns
        -------
        effect : ndarray
            Shaped like y.
        std : ndarray
            The uncertainty about the mean effect for subjects with this record: the sampling
            error, and the disagreement between the networks. Only with ``return_std``.

        Warns
        -----
        OverlapWarning
            If one of the plans is unsupported for more than one subject in twenty.
        """
        records, timetable = self._records(X, observed), self._model_.timetable
        plans = [
            read_plan(one, timetable, records) for one in contrast(timetable, treatment, baseline)
        ]
        precise = any(plan.is_rule for plan in plans)  # both plans must run on the same paths
        one, other = (self._answer(plan, precise=precise, judged=True) for plan in plans)
        warn_of_no_overlap(np.all(one.supported & other.supported, axis=1))
        effect = self._shaped(np.mean(one.by_member - other.by_member, axis=0))
        if not return_std:
            return effect
        return effect, self._shaped(np.sqrt(epistemic(self._model_, one, other)))

    def predict_propensity(
        self, X: Any, *, treatment: Any = None, observed: Any = None
    ) -> tuple[Floats, Mask]:
        """Predict how likely subjects like these were to be treated as a plan asks.

        Parameters
        ----------
        X, treatment, observed : array-like
            As in :meth:`predict`.

        Returns
        -------
        propensity : ndarray
            Shaped like y: the probability that usual care keeps to the plan until that visit. A
            dose counts as kept within its band, of up to five.
        supported : ndarray of bool
            Shaped like y. False where the forecast is an extrapolation: in most simulated futures
            the plan has by then made a choice that was under 3% as likely as for the average
            subject, or that nobody with such a history had, or a dose far from all those seen.
        """
        plan = self._plan(X, treatment, observed)
        if not plan.timetable.drugs:
            raise ValueError("This model was fitted without a treatment, so it has no propensity.")
        found = self._answer(plan, judged=True)
        return self._shaped(found.propensity), self._shaped(found.supported)

    def sample_y(
        self,
        X: Any,
        n_samples: int = 1,
        *,
        treatment: Any = None,
        observed: Any = None,
        random_state: int = 0,
    ) -> Floats:
        """Draw whole courses, as they would be measured. Different subjects' are independent.

        Parameters
        ----------
        X, treatment, observed : array-like
            As in :meth:`predict`.
        n_samples : int, default=1
            The number of draws for each subject.
        random_state : int, default=0
            Another value gives other draws.

        Returns
        -------
        draws : ndarray
            Shaped like y, with a last axis of ``n_samples``.
        """
        check_number("n_samples", n_samples, 1, integer=True)
        check_number("random_state", random_state, 0, integer=True)
        plan = self._plan(X, treatment, observed)
        return self._shaped(draws(self._model_, plan, n_samples, random_state))

    def score(self, X: Any, y: Any, sample_weight: ArrayLike | None = None) -> float:
        """Return R2 one visit ahead, over the measured cells, averaged over y's variables.

        The error of a long forecast under each row's own schedule would favour a biased model:
        one that reads from the later doses how the subject went on to do.

        Parameters
        ----------
        X : DataFrame or array-like of shape (n_samples, n_features)
            The subjects.
        y : DataFrame or array-like
            Their measurements, with the columns seen in :meth:`fit`.
        sample_weight : array-like of shape (n_samples,), default=None
            A weight for each subject.

        Returns
        -------
        score : float
            1 is best.
        """
        X, y, sample_weight = match_rows(X=X, y=y, sample_weight=sample_weight)
        plan = self._plan(X, None, y)
        table = self._observed(X, y)
        measured = table if self.outcome_columns_ else table.to_numpy()
        return masked_r2_score(measured, self._answer(plan).mean, sample_weight=sample_weight)
