"""The estimator: outcomes over time under each treatment."""

from copy import copy
from dataclasses import fields
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import RegressorMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted, validate_data

from .._asking import Comparison, read_table, warn_of_no_overlap
from .._base import CausalEstimator, atomic, public
from .._cohort.schema import fit_schema
from .._events import refuse_events
from .._tabular.frames import (
    as_frame,
    check_same_subjects,
    text_labels,
    to_pandas,
)
from .._tabular.matching import match_columns, match_rows
from .._tabular.yes_no import read_outcome_table, with_history_recoded
from .._training import seeded_generator, training_mode
from .._typing import Floats
from .._validation import check_number, table_columns
from ..metrics import masked_r2_score
from ._model import fit_model
from ._query import Query
from ._sample import read_study
from ._settings import CORRECTIONS, PUBLISHED, Settings


@public("sklearn_causal.trajectories")
class CFODERegressor(RegressorMixin, CausalEstimator):
    """Predict a subject's outcomes over time under each treatment, with calibrated uncertainty.

    An ensemble of CF-ODE networks [1]_: an encoder reads the history at its exact times, and a
    latent stochastic differential equation, pushed by the treatment, carries its state forward.
    A Bayesian linear model is blended in as far as held-out subjects show that it helps, and the
    same subjects calibrate the uncertainty. An outcome with one visit also gets a Bayesian model of
    curves, steps and products, which then does most of the work. :meth:`as_published` gives the
    paper's own model. Read more in the :doc:`user guide </user_guide/trajectories>`.

    One row is one subject, and time zero is the treatment decision. In X, ``age`` is static,
    ``bp@-3`` is ``bp`` at visit -3, and the optional ``time@-3`` is that visit's exact time. In y,
    ``bp@1`` is an outcome. NaN means not measured.

    Parameters
    ----------
    treatment_column : str, int or None, default="treatment"
        The column of X with what was given: labels or two numbers for arms, more numbers for a
        dose. If X has no column of the default name, the model has no treatment.
    family : str, pair of numbers, or mapping from outcomes to these, default="auto"
        What the outcomes can be. "auto" reads each one's bounds from its values, and lets held-out
        subjects choose among "gaussian", "bernoulli", "negative_binomial", "gamma", "lognormal",
        "beta" and "beta_binomial". A name fixes the choice, and a pair such as ``(0, 30)`` the
        bounds. Means and effects are always in the outcome's own units. Read more in
        :doc:`/user_guide/outcomes`.
    n_estimators : int, default=4
        The number of networks.
    encoder : {"curves", "gru"}, default="curves"
        How the history is read: smoothed to curves, with a small GRU beside them, or by the
        paper's GRU alone.
    corrections : tuple of str, default=all
        The additions to the paper's method to use, of "augmentation", "balancing_score",
        "last_value", "gaussian_process", "linear", "surface", "informative_dropout" and
        "weak_confounders". The user guide describes each.
    calibrate : bool, default=True
        Whether to fit the uncertainty to held-out errors. If False, it is the networks' own: the
        output scale, and the spread of the members and of the diffusion's paths.
    latent_size : int or "auto", default="auto"
        The size of the latent state. "auto" is 32, or 16 for under 2,000 subjects with gappy
        histories and one or two outcome variables, where a larger one gains nothing.
    hidden_size : int or "auto", default="auto"
        The width of the hidden layers. "auto" is 64, or 48 in the same case.
    n_steps : int or "auto", default="auto"
        The most knots in the outcomes' course; the solver steps from each to the next. "auto" takes
        4 to 16, by the amount of data, and up to 48 if an arm's mean course turns more sharply.
    diffusion : float, default=0.003
        The noise of the latent equation. 0 makes it an ordinary differential equation.
    kl_weight : float, default=1e-6
        The weight of the KL divergence from a prior without drift, against the likelihood of all
        subjects.
    output_scale : "learned" or float, default="learned"
        The standard deviation of the likelihood: learned for each subject and time, or fixed, as
        a share of the outcome's.
    learning_rate : float, default=0.01
        The peak learning rate.
    max_iter : int or "auto", default="auto"
        The most gradient updates. Training stops sooner if held-out subjects stop improving.
    callbacks : list of skorch callbacks, default=None
        Called during training. An ``LRScheduler``, ``GradientNormClipping`` or ``EarlyStopping``
        replaces the built-in one.
    device : str, default="cpu"
        Where to train, such as "cuda". Prediction is always on the CPU.
    random_state : int, RandomState instance or None, default=None
        An int gives the same model each time.
    verbose : bool, default=False
        Whether to show a progress bar.

    Attributes
    ----------
    treatment_column_ : str or None
        The treatment's column, if there is one.
    arms_ : list or None
        The arms seen; None for a dose or no treatment.
    dose_range_ : ndarray of shape (2,) or None
        The lowest and highest dose seen.
    history_variables_ : list of str
        The variables of X that have visits.
    outcome_names_ : list of str
        The outcome variables, in the order of the last axis of predictions at given ``times``.
    family_ : dict of str to str
        The distribution of each outcome.
    bounds_ : dict of str to (float, float)
        The least and the most that each outcome can be.
    pos_labels_ : dict
        For each yes/no outcome that was given as text, the label whose probability is predicted.
    outcome_columns_ : list of str or None
        The names of y's columns.
    outcome_times_ : ndarray of shape (n_columns_of_y,)
        The median time of each column of y.
    time_range_ : ndarray of shape (2,)
        The first and last time at which an outcome was measured.
    network_weight_ : ndarray of shape (n_outcomes,)
        The networks' share in the blend; the rest is the linear model's, or the surface's.
    n_iter_ : int
        The gradient updates made.
    history_ : list of dict
        For each epoch, which is the updates between two validations: its number, the ``updates``
        so far, ``train_loss``, and on another scale the held-out error, ``valid_loss``.
    n_features_in_ : int
        The number of columns of X.
    feature_names_in_ : ndarray of shape (n_features,)
        The names of those columns, if X had any.

    References
    ----------
    .. [1] De Brouwer, Gonzalez and Hyland, "Predicting the impact of treatments over time with
       uncertainty aware neural differential equations", AISTATS 2022.

    Examples
    --------
    >>> from sklearn_causal import CFODERegressor
    >>> from sklearn_causal.datasets import make_oscillator
    >>> data = make_oscillator(200, confounding=0, random_state=0)
    >>> model = CFODERegressor(max_iter=50, random_state=0).fit(data.X, data.y)
    >>> model.predict(data.X[:3], treatment=1, times=[1, 2]).shape
    (3, 2)
    >>> effect, std = model.predict_effect(data.X[:3], return_std=True)
    """

    def __init__(
        self,
        *,
        treatment_column: str | int | None = "treatment",
        family: Any = "auto",
        n_estimators: int = 4,
        encoder: Literal["curves", "gru"] = "curves",
        corrections: tuple[str, ...] = CORRECTIONS,
        calibrate: bool = True,
        latent_size: int | Literal["auto"] = "auto",
        hidden_size: int | Literal["auto"] = "auto",
        n_steps: int | Literal["auto"] = "auto",
        diffusion: float = 0.003,
        kl_weight: float = 1e-6,
        output_scale: float | Literal["learned"] = "learned",
        learning_rate: float = 0.01,
        max_iter: int | Literal["auto"] = "auto",
        callbacks: list[Any] | None = None,
        device: str = "cpu",
        random_state: Any = None,
        verbose: bool = False,
    ) -> None:
        self.treatment_column = treatment_column
        self.family = family
        self.n_estimators = n_estimators
        self.encoder = encoder
        self.corrections = corrections
        self.calibrate = calibrate
        self.latent_size = latent_size
        self.hidden_size = hidden_size
        self.n_steps = n_steps
        self.diffusion = diffusion
        self.kl_weight = kl_weight
        self.output_scale = output_scale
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

    @classmethod
    def as_published(cls, **params: Any) -> Self:
        """Return an unfitted estimator that is set to the paper's method.

        That is one network: a GRU, the latent SDE with its KL term, and a fixed output scale, with
        no corrections, for Gaussian outcomes. Its uncertainty is the spread of the diffusion's
        paths. It is not calibrated, so it ranks subjects, and its intervals need not cover.

        Parameters
        ----------
        **params
            Any parameters to set besides, such as ``random_state``.

        Returns
        -------
        estimator : CFODERegressor
            The unfitted estimator.
        """
        return cls(**PUBLISHED | params)

    @atomic
    def fit(self, X: Any, y: Any, groups: ArrayLike | None = None) -> Self:
        """Fit the model.

        Parameters
        ----------
        X : DataFrame or array-like of shape (n_samples, n_features)
            One row a subject: what was known at time zero, and the treatment given.
        y : DataFrame or array-like of shape (n_samples,) or (n_samples, n_columns)
            The outcomes, with NaN where not measured. Unnamed columns are visits 1, 2, ...
            A yes/no outcome may be text.
        groups : array-like of shape (n_samples,), default=None
            The patient of each row, where a patient can have several, such as admissions. They are
            held out together. By default, X's index if it has a name, or repeats on rows alike.

        Returns
        -------
        self : CFODERegressor
            The fitted model.
        """
        settings = Settings(**{field.name: getattr(self, field.name) for field in fields(Settings)})
        table = as_frame(X, "X", float)
        validate_data(self, to_pandas(X), y, skip_check_array=True)
        refuse_events(y, type(self).__name__)
        X, y, groups = match_rows(X=X, y=y, groups=groups)
        self._column_labels_, self._outcome_labels_ = table_columns(X), table_columns(y)
        y_table, self.pos_labels_ = read_outcome_table(y)
        table = with_history_recoded(table, self.pos_labels_)
        check_same_subjects(X, y)
        self._schema_ = schema = fit_schema(table, y, y_table, self.treatment_column)
        study = read_study(schema, X, table, y_table, groups, self.family)
        with training_mode():
            model, self.history_ = fit_model(study, settings, seeded_generator(self.random_state))

        layout, treatment = schema.layout, model.latent.treatment
        self._model_, self.n_iter_ = model, self.history_[-1]["updates"]
        self.treatment_column_ = treatment.name
        # Copies, since a user who sorts one of these must not relabel the model's own.
        self.arms_, self.dose_range_ = copy(treatment.arms), copy(treatment.dose_range)
        self.history_variables_ = layout.variables.copy()
        self.outcome_names_ = layout.outcomes.copy()
        families = dict(zip(sorted(layout.outcomes), model.outcomes.families, strict=True))
        self.family_ = {name: families[name].name for name in layout.outcomes}
        self.bounds_ = {name: (families[name].lower, families[name].upper) for name in self.family_}
        self.outcome_columns_ = text_labels(y)
        self.outcome_times_ = schema.outcome_times[schema.y_visit]
        self.time_range_ = model.latent.grid.knots[[0, -1]]
        self.network_weight_ = model.outcomes.network_weight[layout.outcome_rank]
        return self

    def _query(self, X: Any, times: ArrayLike | None, *treatments: Any) -> Query:
        table = read_table(self, X, times, treatments)
        return Query(self._model_, self._schema_, table, times, treatments)

    def predict(self, X: Any, *, treatment: Any = None, times: ArrayLike | None = None) -> Floats:
        """Predict the mean outcomes.

        Parameters
        ----------
        X : DataFrame or array-like of shape (n_samples, n_features)
            The subjects, with the columns seen in :meth:`fit`.
        treatment : scalar or array-like of shape (n_samples,), default=None
            The treatment to assume; by default, each row's own.
        times : array-like of shape (n_times,) or (n_samples, n_times), default=None
            Times since the treatment decision; by default, those of the columns of y.

        Returns
        -------
        mean : ndarray
            Shaped like y. With ``times``, (n_samples, n_times), with a last axis of outcomes if
            there are several.
        """
        return self._query(X, times, treatment).collect(lambda mean: mean, of_means=True)[0]

    def predict_uncertainty(
        self,
        X: Any,
        *,
        treatment: Any = None,
        times: ArrayLike | None = None,
        kind: Literal["total", "epistemic"] = "total",
    ) -> Floats:
        """Predict the standard deviation of each prediction.

        Parameters
        ----------
        X, treatment, times : array-like
            As in :meth:`predict`.
        kind : {"total", "epistemic"}, default="total"
            "total" is about the outcome as it will be measured. "epistemic" is the part that more
            subjects would remove; it grows for subjects unlike those seen.

        Returns
        -------
        std : ndarray
            Shaped like the result of :meth:`predict`.
        """
        if kind not in ("total", "epistemic"):
            raise ValueError(f"kind must be 'total' or 'epistemic', got {kind!r}.")
        return self._query(X, times, treatment).collect(lambda forecast: forecast.std(kind))[0]

    def predict_interval(
        self,
        X: Any,
        *,
        treatment: Any = None,
        times: ArrayLike | None = None,
        confidence_level: float = 0.9,
    ) -> tuple[Floats, Floats]:
        """Predict an interval for each outcome as it will be measured.

        Parameters
        ----------
        X, treatment, times : array-like
            As in :meth:`predict`.
        confidence_level : float, default=0.9
            The share of measurements to cover, each on its own, with equal tails.

        Returns
        -------
        lower, upper : ndarray
            Each shaped like the result of :meth:`predict`.
        """
        check_number("confidence_level", confidence_level, 0, 1, strict=True)
        lower, upper = self._query(X, times, treatment).collect(
            lambda forecast: forecast.quantile((1 - confidence_level) / 2),
            lambda forecast: forecast.quantile((1 + confidence_level) / 2),
        )
        return lower, upper

    def predict_effect(
        self,
        X: Any,
        *,
        treatment: Any = None,
        baseline: Any = None,
        times: ArrayLike | None = None,
        return_std: bool = False,
        std_of: Literal["auto", "mean", "subject"] = "auto",
    ) -> Floats | tuple[Floats, Floats]:
        """Predict each subject's outcomes under one treatment minus those under another.

        This is a causal effect only if X holds everything that drove both the choice of treatment
        and the outcome, and if similar subjects were given both treatments.

        Parameters
        ----------
        X, times : array-like
            As in :meth:`predict`.
        treatment, baseline : scalar or array-like of shape (n_samples,), default=None
            The treatments to compare. With two bool, numeric or ordered arms, the default is the
            higher against the lower; otherwise ``baseline`` is required. Given ``baseline`` alone,
            ``treatment`` is the other of two arms, and else each row's own.
        return_std : bool, default=False
            Whether to return the standard deviation too.
        std_of : {"auto", "mean", "subject"}, default="auto"
            What that is the uncertainty of. "mean" is the mean effect of all subjects with this
            row's X, which more data would make exact. "subject" is this subject's own noise-free
            effect, so it adds the traits that X does not show. Only repeated visits tell those from
            noise, so "auto" is "subject" for an outcome with several visits, and else "mean".

        Returns
        -------
        effect : ndarray
            Shaped like the result of :meth:`predict`.
        std : ndarray
            Shaped alike, and only with ``return_std``. With ``calibrate=False`` it leaves out the
            hidden traits.

        Warns
        -----
        OverlapWarning
            If, for more than one subject in twenty, similar subjects were hardly ever given one
            of the two treatments; or if a time is far from all visits under one of them.
        """
        found = self._compare(X, treatment, baseline, times, std_of, return_std)
        return found.effect if found.std is None else (found.effect, found.std)

    def _compare(
        self, X: Any, treatment: Any, baseline: Any, times: Any, std_of: str, with_std: bool = True
    ) -> Comparison:
        """Answer ``predict_effect`` and ``treatment_effects``, from one forecast of each arm."""
        check_is_fitted(self)
        if std_of not in ("auto", "mean", "subject"):
            raise ValueError(f"std_of must be 'auto', 'mean' or 'subject', got {std_of!r}.")
        options = self._model_.latent.treatment.contrast(treatment, baseline)
        table = read_table(self, X, times, options)
        query, std = Query(self._model_, self._schema_, table, times, options), None
        if with_std:
            effect, mean, std = query.collect(
                lambda one, other: one.mean - other.mean,
                lambda _, other: other.mean,
                lambda one, other: one.effect_std(other, std_of),
            )
        else:
            effect, mean = query.collect(np.subtract, lambda _, other: other, of_means=True)
        warn_of_no_overlap(supported := query.supported(), stacklevel=4)
        query.warn_of_unseen_times()
        return Comparison(effect, std, mean, query.at_times(supported))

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
        supported : ndarray of shape (n_samples,), or like a prediction at ``times``
            False where the outcome under this treatment is an extrapolation: the propensity is
            under 3% of the average subject's, nobody with such a static value was given it, or
            the dose or the time is far from all those seen.
        """
        query = self._query(X, times, treatment)
        own, supported = query.latent.overlap(query.cohort, *query.options)
        return own, query.at_times(supported)

    def sample_y(
        self,
        X: Any,
        n_samples: int = 1,
        *,
        treatment: Any = None,
        times: ArrayLike | None = None,
        random_state: int = 0,
    ) -> Floats:
        """Draw whole trajectories, as they would be measured.

        A draw's errors are correlated over time and between outcomes as the held-out ones were,
        and independent between different subjects and treatments.

        Parameters
        ----------
        X, treatment, times : array-like
            As in :meth:`predict`.
        n_samples : int, default=1
            The number of draws for each subject.
        random_state : int, default=0
            Another value gives other draws.

        Returns
        -------
        draws : ndarray
            Shaped like the result of :meth:`predict`, with a last axis of ``n_samples``.
        """
        check_number("n_samples", n_samples, 1, integer=True)
        check_number("random_state", random_state, 0, integer=True)
        return self._query(X, times, treatment).draw(n_samples, random_state)

    def score(self, X: Any, y: Any, sample_weight: ArrayLike | None = None) -> float:
        """Return R2 over the measured cells of y, averaged over the outcome variables.

        Parameters
        ----------
        X : DataFrame or array-like of shape (n_samples, n_features)
            The subjects.
        y : DataFrame or array-like
            Their outcomes, with the columns seen in :meth:`fit`.
        sample_weight : array-like of shape (n_samples,), default=None
            A weight for each subject.

        Returns
        -------
        score : float
            1 is best. It judges the outcomes observed, and says little about effects.
        """
        predicted = self.predict(X)
        X, y, sample_weight = match_rows(X=X, y=y, sample_weight=sample_weight)
        check_same_subjects(X, y)
        if not self.outcome_columns_:
            y = match_columns(y, self._outcome_labels_, "y")
        names, table = text_labels(y), read_outcome_table(y, self.pos_labels_)[0]
        if names and self.outcome_columns_:
            if sorted(names) != sorted(self.outcome_columns_):
                raise ValueError(f"y has the columns {names}, but fit saw {self.outcome_columns_}.")
            table = table[self.outcome_columns_]
        measured = table if names else table.set_axis(range(table.shape[1]), axis=1)
        return masked_r2_score(
            measured, predicted.reshape(len(predicted), -1), sample_weight=sample_weight
        )
