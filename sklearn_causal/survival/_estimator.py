"""The estimator: survival and cumulative incidence under each treatment."""

from copy import copy
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted, validate_data

from .._asking import Comparison, read_table, warn_of_no_overlap
from .._base import CausalEstimator, atomic, public
from .._cohort.schema import fit_schema
from .._events import check_follow_up, check_has_events, measures, read_events
from .._layout import find_treatment
from .._tabular.frames import as_frame, check_same_subjects, to_pandas
from .._tabular.matching import match_subjects
from .._tabular.yes_no import read_outcome_table, with_history_recoded
from .._training import seeded_generator, training_mode
from .._typing import Floats
from .._validation import check_number, table_columns
from ..metrics import neg_integrated_brier_scorer
from ..trajectories._settings import Settings
from ._fit import fit_model
from ._model import Statistic
from ._query import Query
from ._study import read_study, with_event_column, without_later_times

_GRID = 100  # times in a curve, by default
_FOLLOWED = 0.1  # the share of the subjects who are still at risk at the default horizon
_SETTINGS = (
    "n_estimators latent_size hidden_size diffusion learning_rate max_iter callbacks device verbose"
)


@public("sklearn_causal.survival")
class CFODESurvival(CausalEstimator):
    """Predict a subject's survival and risk of each event under each treatment.

    The latent stochastic differential equation of :class:`CFODERegressor` carries a subject's state
    forward, and is read out as the hazard of each cause and as any later markers, which show it how
    the treatment works. A Bayesian linear hazard, on the record and on the markers' courses, is
    blended in as far as held-out subjects show that it helps. Read more in the
    :doc:`user guide </user_guide/survival>`.

    X is as for :class:`CFODERegressor`. y has the columns ``event`` (0 for censored; 1, 2, ... for
    the competing causes) and ``duration``, beside any markers such as ``bp@1``. The times of later
    visits, such as ``time@1``, only place those markers in training: no prediction reads them.

    Parameters
    ----------
    horizon : float, default=None
        The time at which risks and effects are given and up to which curves are scored, in the
        unit of ``duration``. By default, the time at which a tenth of the subjects are still at
        risk.
    treatment_column : str, int or None, default="treatment"
        The column of X with what was given: labels or two numbers for arms, more numbers for a
        dose. If X has no column of the default name, the model has no treatment.
    n_estimators : int, default=5
        The number of networks.
    latent_size : int, default=12
        The size of the latent state.
    hidden_size : int, default=24
        The width of the hidden layers.
    diffusion : float, default=0.003
        The noise of the latent equation. 0 makes it an ordinary differential equation.
    learning_rate : float, default=0.02
        The peak learning rate.
    max_iter : int or "auto", default="auto"
        The most gradient updates. Training stops sooner if held-out subjects stop improving.
    callbacks : list of skorch callbacks, default=None
        Called during training, as in :class:`CFODERegressor`.
    device : str, default="cpu"
        Where to train, such as "cuda". Prediction is always on the CPU.
    random_state : int, RandomState instance or None, default=None
        An int gives the same model each time.
    verbose : bool, default=False
        Whether to show a progress bar.

    Attributes
    ----------
    horizon_ : float
        The horizon in use.
    time_grid_ : ndarray of shape (100,)
        The default times of curves: evenly spaced from 0 to the horizon.
    time_range_ : ndarray of shape (2,)
        0, and the longest follow-up.
    n_causes_ : int
        The number of competing causes.
    treatment_column_ : str or None
        The treatment's column, if there is one.
    arms_ : list or None
        The arms seen; None for a dose or no treatment.
    dose_range_ : ndarray of shape (2,) or None
        The lowest and highest dose seen.
    history_variables_, marker_names_ : list of str
        The variables that have visits, in X and in y.
    pos_labels_ : dict
        For each yes/no marker that was given as text, the label that counts as 1.
    network_weight_ : float
        The networks' share in the log hazard; the rest is the linear model's.
    n_iter_ : int
        The gradient updates made.
    history_ : list of dict
        For each epoch: its number, the ``updates`` so far, ``train_loss`` and ``valid_loss``.
    n_features_in_ : int
        The number of columns of X.
    feature_names_in_ : ndarray of shape (n_features,)
        The names of those columns, if X had any.

    Examples
    --------
    >>> from sklearn_causal import CFODESurvival
    >>> from sklearn_causal.datasets import make_heart_failure
    >>> data = make_heart_failure(200, confounding=0, random_state=0)
    >>> model = CFODESurvival(horizon=3, max_iter=20, random_state=0).fit(data.X, data.y)
    >>> model.predict_cumulative_incidence(data.X[:4], times=[1, 2], treatment=1).shape
    (4, 3, 2)
    >>> effect, std = model.predict_effect(data.X[:4], kind="rmst", return_std=True)
    """

    def __init__(
        self,
        *,
        horizon: float | None = None,
        treatment_column: str | int | None = "treatment",
        n_estimators: int = 5,
        latent_size: int = 12,
        hidden_size: int = 24,
        diffusion: float = 0.003,
        learning_rate: float = 0.02,
        max_iter: int | Literal["auto"] = "auto",
        callbacks: list[Any] | None = None,
        device: str = "cpu",
        random_state: Any = None,
        verbose: bool = False,
    ) -> None:
        self.horizon = horizon
        self.treatment_column = treatment_column
        self.n_estimators = n_estimators
        self.latent_size = latent_size
        self.hidden_size = hidden_size
        self.diffusion = diffusion
        self.learning_rate = learning_rate
        self.max_iter = max_iter
        self.callbacks = callbacks
        self.device = device
        self.random_state = random_state
        self.verbose = verbose

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.target_tags.required = tags.target_tags.positive_only = True
        return tags

    @atomic
    def fit(self, X: Any, y: Any, groups: ArrayLike | None = None) -> Self:
        """Fit the model.

        Parameters
        ----------
        X : DataFrame or array-like of shape (n_samples, n_features)
            One row a subject: what was known at time zero, and the treatment given.
        y : DataFrame or structured array
            ``event`` and ``duration``, beside any later markers with NaN where not measured; or
            scikit-survival's array. Only if X has no treatment may it be a plain vector, of
            durations that all ended in the event.
        groups : array-like of shape (n_samples,), default=None
            The patient of each row, where a patient can have several. They are held out together,
            and count for less. By default, X's index if it has a name, or repeats on rows alike.

        Returns
        -------
        self : CFODESurvival
            The fitted model.
        """
        settings = Settings(
            **{name: getattr(self, name) for name in _SETTINGS.split()},
            encoder="curves",
            corrections=(),
            calibrate=True,
            n_steps="auto",
            kl_weight=1e-6,
            output_scale="learned",
        )
        if self.horizon is not None:
            check_number("horizon", self.horizon, 0, strict=True)
        X, y, groups = match_subjects(X=X, y=y, groups=groups)
        table = as_frame(X, "X", float)
        validate_data(self, to_pandas(X), y, skip_check_array=True)
        has_treatment = find_treatment(list(table.columns), self.treatment_column) >= 0
        events, markers = read_events(y := self._with_event_column(y, has_treatment))
        check_same_subjects(X, y)
        check_has_events(events)
        last = events.duration.max()
        usual = np.quantile(events.duration, 1 - _FOLLOWED, method="lower") or last
        self.horizon_ = float(usual if self.horizon is None else self.horizon)
        check_follow_up(self.horizon_, last, "horizon", events.names[1])
        markers, self.pos_labels_ = read_outcome_table(markers) if markers.size else (markers, {})
        table = with_history_recoded(table, self.pos_labels_)
        schema = fit_schema(table, markers, markers, self.treatment_column)
        study = read_study(schema, X, table, events, markers, groups)
        with training_mode():
            model, self.history_ = fit_model(study, settings, seeded_generator(self.random_state))

        self._model_, self._schema_ = model, without_later_times(schema)
        self._column_labels_, self.n_iter_ = table_columns(X), self.history_[-1]["updates"]
        self.time_grid_, self.time_range_ = (
            np.linspace(0, self.horizon_, _GRID),
            np.array([0, last]),
        )
        self.n_causes_, self.network_weight_ = events.n_causes, model.network_weight
        treatment = model.latent.treatment
        self.treatment_column_ = treatment.name
        # Copies, since a user who sorts one of these must not relabel the model's own.
        self.arms_, self.dose_range_ = copy(treatment.arms), copy(treatment.dose_range)
        self.history_variables_ = schema.layout.variables.copy()
        self.marker_names_ = schema.layout.outcomes.copy()
        return self

    def _with_event_column(self, y: Any, has_treatment: bool) -> Any:
        has_names = hasattr(self, "feature_names_in_")
        return with_event_column(y, has_treatment=has_treatment, has_names=has_names)

    def _query(self, X: Any, times: ArrayLike | None, *treatments: Any) -> Query:
        table = read_table(self, X, times, treatments)
        times = self.horizon_ if times is None else times
        return Query(self._model_, self._schema_, table, times, treatments)

    def _statistic(self, kind: str, cause: int) -> Statistic:
        check_number("cause", cause, 1, self.n_causes_, integer=True)
        if kind not in ("risk", "rmst"):
            raise ValueError(f"kind must be 'risk' or 'rmst', got {kind!r}.")
        if kind == "risk":
            return lambda hazards, times: self._model_.curves(hazards, times)[..., cause, :]
        if cause != 1:
            raise ValueError("kind='rmst' is the time free of every cause, so it takes no cause=.")
        return self._model_.event_free_time

    def predict(
        self,
        X: Any,
        *,
        treatment: Any = None,
        times: ArrayLike | None = None,
        kind: Literal["risk", "rmst"] = "risk",
        cause: int = 1,
    ) -> Floats:
        """Predict the risk of an event by the horizon, or the restricted mean survival time.

        Parameters
        ----------
        X : DataFrame or array-like of shape (n_samples, n_features)
            The subjects, with the columns seen in :meth:`fit`.
        treatment : scalar or array-like of shape (n_samples,), default=None
            The treatment to assume; by default, each row's own.
        times : array-like of shape (n_times,) or (n_samples, n_times), default=None
            Times to use in place of the horizon, none of them past all follow-up.
        kind : {"risk", "rmst"}, default="risk"
            The chance of having had the cause, or the expected time free of every cause.
        cause : int, default=1
            Whose risk to give.

        Returns
        -------
        prediction : ndarray of shape (n_samples,), or with ``times`` (n_samples, n_times)
            Probabilities, or times in the unit of ``duration``.
        """
        (mean,) = self._query(X, times, treatment).collect(self._statistic(kind, cause), False)
        return mean[:, 0] if times is None else mean

    def predict_uncertainty(
        self,
        X: Any,
        *,
        treatment: Any = None,
        times: ArrayLike | None = None,
        kind: Literal["risk", "rmst"] = "risk",
        cause: int = 1,
    ) -> Floats:
        """Predict the standard deviation of each prediction, which more subjects would remove.

        Parameters
        ----------
        X, treatment, times, kind, cause
            As in :meth:`predict`.

        Returns
        -------
        std : ndarray
            Shaped like the result of :meth:`predict`.
        """
        _, std = self._query(X, times, treatment).collect(self._statistic(kind, cause), True)
        return std[:, 0] if times is None else std

    def predict_cumulative_incidence(
        self, X: Any, *, treatment: Any = None, times: ArrayLike | None = None
    ) -> Floats:
        """Predict the chance of being event-free at each time, and of having had each cause.

        Parameters
        ----------
        X, treatment : array-like
            As in :meth:`predict`.
        times : array-like of shape (n_times,) or (n_samples, n_times), default=None
            Times since the treatment decision; by default, ``time_grid_``.

        Returns
        -------
        curves : ndarray of shape (n_samples, 1 + n_causes, n_times)
            Index 0 of the second axis is event-free, and index k is the cause k. They sum to one,
            and each is monotone in time.
        """
        check_is_fitted(self)
        return self._query(X, self.time_grid_ if times is None else times, treatment).curves()

    def predict_survival_function(
        self, X: Any, *, treatment: Any = None, times: ArrayLike | None = None
    ) -> Floats:
        """Predict the chance of being free of every cause at each time.

        Parameters
        ----------
        X, treatment, times : array-like
            As in :meth:`predict_cumulative_incidence`.

        Returns
        -------
        survival : ndarray of shape (n_samples, n_times)
            It never rises with time.
        """
        check_is_fitted(self)
        return self._query(X, self.time_grid_ if times is None else times, treatment).curves()[:, 0]

    def predict_effect(
        self,
        X: Any,
        *,
        treatment: Any = None,
        baseline: Any = None,
        times: ArrayLike | None = None,
        kind: Literal["risk", "rmst"] = "risk",
        cause: int = 1,
        return_std: bool = False,
    ) -> Floats | tuple[Floats, Floats]:
        """Predict each subject's risk or RMST under one treatment minus that under another.

        This is a causal effect only if X holds everything that drove both the event and the choice
        of treatment, and if similar subjects were given both treatments. Censoring may depend on X
        and on the markers in y, but on nothing else that bears on the event.

        Parameters
        ----------
        X, times, kind, cause
            As in :meth:`predict`.
        treatment, baseline : scalar or array-like of shape (n_samples,), default=None
            The treatments to compare. With two bool, numeric or ordered arms, the default is the
            higher against the lower; otherwise ``baseline`` is required. Given ``baseline`` alone,
            ``treatment`` is the other of two arms, and else each row's own.
        return_std : bool, default=False
            Whether to return the standard deviation too.

        Returns
        -------
        effect : ndarray
            Shaped like the result of :meth:`predict`.
        std : ndarray
            The uncertainty about the effect among subjects with this record. Only with
            ``return_std``.

        Warns
        -----
        OverlapWarning
            If, for more than one subject in twenty, similar subjects were hardly ever given one
            of the two treatments; or if hardly anybody under one of them was followed that long.
        """
        check_is_fitted(self)
        query = self._query(X, times, *self._model_.latent.treatment.contrast(treatment, baseline))
        result = query.collect(self._statistic(kind, cause), bool(return_std))
        result = result[..., 0] if times is None else result
        warn_of_no_overlap(query.supported())
        query.warn_of_short_follow_up()
        return (result[0], result[1]) if return_std else result[0]

    def _compare(
        self, X: Any, treatment: Any, baseline: Any, times: Any, std_of: str
    ) -> Comparison:
        """Answer ``treatment_effects``, with a last axis of each cause's risk and the RMST."""
        if std_of not in ("auto", "mean"):
            raise ValueError(
                "A risk belongs to all subjects with one record, so with a survival model std_of "
                f"must be 'auto' or 'mean'; got {std_of!r}."
            )
        query = self._query(X, times, *self._model_.latent.treatment.contrast(treatment, baseline))
        kinds = measures(self.n_causes_).values()
        effect, std, mean = query.compare([self._statistic(k, cause or 1) for k, cause in kinds])
        warn_of_no_overlap(supported := query.supported())
        query.warn_of_short_follow_up()
        supported = supported[:, None] & query.followed()
        return Comparison(effect, std, mean, np.broadcast_to(supported[..., None], mean.shape))

    def predict_propensity(
        self, X: Any, *, treatment: Any = None, times: ArrayLike | None = None
    ) -> tuple[Floats, Any]:
        """Predict how likely subjects like these were to be given a treatment.

        Parameters
        ----------
        X, treatment : array-like
            As in :meth:`predict`.
        times : array-like of shape (n_times,) or (n_samples, n_times), default=None
            Times at which to judge the support too.

        Returns
        -------
        propensity : ndarray of shape (n_samples,)
            The probability of the arm. For a dose with up to 10 values, that of the nearest; for
            one with more, its density.
        supported : ndarray of shape (n_samples,), or with ``times`` (n_samples, n_times)
            False where the risk under this treatment is an extrapolation: as for
            :meth:`CFODERegressor.predict_propensity`, or if fewer than five subjects of the arm
            were still followed at the time.
        """
        query = self._query(X, times, treatment)
        own, supported = self._model_.latent.overlap(query.cohort, query.options[0])
        return own, supported if times is None else supported[:, None] & query.followed()

    def score(self, X: Any, y: Any, sample_weight: ArrayLike | None = None) -> float:
        """Return minus the first cause's Brier score, averaged from time zero to the horizon.

        Parameters
        ----------
        X : DataFrame or array-like of shape (n_samples, n_features)
            The subjects.
        y : DataFrame or structured array
            Their events, as in :meth:`fit`. Markers are ignored.
        sample_weight : array-like of shape (n_samples,), default=None
            A weight for each subject.

        Returns
        -------
        score : float
            0 is best. It judges the risks under the treatments given, and says little of effects.
        """
        check_is_fitted(self)
        X, y, sample_weight = match_subjects(X=X, y=y, sample_weight=sample_weight)
        check_same_subjects(X, y := self._with_event_column(y, self.treatment_column_ is not None))
        return neg_integrated_brier_scorer(self, X, y, sample_weight=sample_weight)
