"""The generator of multivariate causal hypotheses of Bahadori et al. (2017), equation 4."""

import warnings
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from scipy.linalg import block_diag
from sklearn.base import TransformerMixin
from sklearn.utils.validation import check_is_fitted

from ..._base import atomic, public
from ..._training import seeded_generator
from ..._typing import Array, Floats, Indices
from ..._underflow import allow_underflow
from ..._validation import TrainingData, check_number
from ..._verdicts import score_table
from ...linear_model._linear import PENALTY_ARRAYS
from .._base import CausalNet
from .._rows import sample_rows
from .fitting import fit_hypotheses
from .hypotheses import Hypotheses
from .variance import logit_variance

MAX_CONDITIONS = 4


@public("sklearn_causal.neural_network")
class CausalHypothesisNet(TransformerMixin, CausalNet):
    """A classifier made of readable hypotheses, such as "smoker and age > 60".

    Each hidden unit is a product of sigmoid conditions on a few columns. A search proposes the
    units, and keeps a conjunction only if it explains more than its columns do separately, beyond
    what trying so many would give from noise. A detector then scores each unit's activation as a
    cause of the label, and that sets the L1 penalty on its output weight. An ensemble tunes the
    thresholds. More than two classes are fitted one against the rest.

    `as_published` gives the paper's model. Read more in the :doc:`user guide </user_guide/nets>`.

    Parameters
    ----------
    alpha, timing, class_weight, feature_names
        As in :class:`~sklearn_causal.linear_model.CausalLassoClassifier`.
    causal_strength : float or "paper", default=1.0
        Trades prediction for causality. At 0 every unit pays the same; higher values push likely
        non-causes out harder. ``"paper"`` takes ``1 - score`` for a unit's weight.
    detector : {"multivariate", "pairwise"} or callable, default="multivariate"
        A method of :func:`~sklearn_causal.detection.causal_scores`, or a function
        ``(X, y) -> scores`` with a boolean y. It is called on the validated X, and then on
        arrays of the hypotheses' activations, which some columns of X may follow.
    penalty_weights : array-like of shape (n_features,) or mapping, default=None
        An array gives each column's weight, and no detector runs. A mapping or Series, from column
        name or index to weight, overrides the detector for those columns: 0 for a known cause,
        ``inf`` to forbid a column. A unit takes the largest given to its columns.
    init : {"search", "dense"}, default="search"
        Where the hypotheses come from. ``"dense"`` trains the paper's perceptron from random
        weights: each unit is a sigmoid of a weighted sum of columns, and is scored before each
        epoch. With fewer than five rows in a class, the search is used regardless.
    max_conditions : int, default=3
        The most columns in a searched hypothesis, up to 4.
    screen : bool, default=True
        Whether to let a column with a high penalty act only by itself, and to leave out those that
        explain nothing alone or in a pair.
    rescore_pairs : bool, default=True
        Whether screening lets in a high-penalty column that is part of a conjunction which the
        detector finds to be a likely cause.
    max_columns : int, default=64
        The most columns to search for each class, besides those let in by `rescore_pairs`; up to
        256 with screening. Each other column that the lasso uses is a hypothesis by itself.
    max_updates : int, default=None
        The most training steps; by default 120, or 800 for dense units.
    callbacks, device, memory, n_jobs, verbose
        As in :class:`NonlinearCausalNet`.
    random_state : int, Generator, RandomState or None, default=None
        Seeds the dense units, the batches, the held-out rows, and the sampling of a large class.

    Attributes
    ----------
    classes_, alpha_, coef_names_, timing_, n_features_in_, feature_names_in_
        As in :class:`~sklearn_causal.linear_model.CausalLassoClassifier`.
    hypotheses_ : list of tuple of int
        The columns of each hypothesis, in the order of `transform`. A condition such as
        ``bmi=0`` counts as its column; short of that, a search gives no class the same set twice.
    weights_ : ndarray of shape (1, n_hypotheses) or (n_classes, n_hypotheses)
        The log odds are ``transform(X) @ weights_.T + intercept_``.
    intercept_ : ndarray of shape (1,) or (n_classes,)
        Log odds where no hypothesis holds.
    causal_scores_, causal_scores_std_, penalty_weights_ : ndarray
        Those of the columns by themselves, of shape (1, n_features) or (n_classes, n_features).
        The hypotheses' are in `summary`.
    n_updates_ : ndarray of shape (1,) or (n_classes,)
        The training steps taken: none if no threshold can move, as with binary columns.
    history_ : list of dict
        As in :class:`NonlinearCausalNet`.

    See Also
    --------
    NonlinearCausalNet : Fits smooth interactions, without naming them.

    Examples
    --------
    >>> import numpy as np
    >>> import pandas as pd
    >>> from sklearn_causal import CausalHypothesisNet
    >>> rng = np.random.default_rng(0)
    >>> X = pd.DataFrame(rng.integers(2, size=(3000, 3)), columns=["smokes", "gene", "tall"])
    >>> y = 3 * X["smokes"] * X["gene"] + rng.logistic(size=3000) > 2
    >>> model = CausalHypothesisNet(timing="before", random_state=0).fit(X, y)
    >>> model.summary().index[0]
    'smokes > 0.5 and gene > 0.5'
    """

    _published: ClassVar[dict[str, Any]] = {"init": "dense"}

    def __init__(
        self,
        alpha: float | str = "auto",
        *,
        causal_strength: float | str = 1.0,
        detector: Any = "multivariate",
        penalty_weights: Any = None,
        timing: Any = None,
        init: str = "search",
        max_conditions: int = 3,
        screen: bool = True,
        rescore_pairs: bool = True,
        max_columns: int = 64,
        max_updates: int | None = None,
        callbacks: Any = None,
        class_weight: Any = None,
        feature_names: ArrayLike | None = None,
        device: Any = "cpu",
        memory: Any = None,
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: bool | int = False,
    ) -> None:
        self.alpha = alpha
        self.causal_strength = causal_strength
        self.detector = detector
        self.penalty_weights = penalty_weights
        self.timing = timing
        self.init = init
        self.max_conditions = max_conditions
        self.screen = screen
        self.rescore_pairs = rescore_pairs
        self.max_columns = max_columns
        self.max_updates = max_updates
        self.callbacks = callbacks
        self.class_weight = class_weight
        self.feature_names = feature_names
        self.device = device
        self.memory = memory
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    @atomic
    def fit(self, X: Any, y: ArrayLike, *, groups: ArrayLike | None = None) -> Self:
        """Propose hypotheses, score them, and weigh them under the causal penalty.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            Numbers in any units, text or categories, with or without gaps. Sparse stays sparse.
        y : array-like of shape (n_samples,)
            Class labels, matched to X by index if both have one.
        groups : array-like of shape (n_samples,), default=None
            The patient of each row, if some have several. By default, a named index that repeats.

        Returns
        -------
        self : CausalHypothesisNet
            The fitted model.
        """
        self._check_choice("init", "search", "dense")
        check_number("max_conditions", self.max_conditions, 1, MAX_CONDITIONS, integer=True)
        rng, data = seeded_generator(self.random_state), self._check_fit(X, y, groups)
        options = self._training_options("init", "max_conditions")
        self._models_, histories = [], []
        for start in self._fit_lasso(data)[1]:
            sample = sample_rows(data, start.y, rng)
            screened = self._choose_columns(data, start, sample, self.max_conditions)
            model, history = fit_hypotheses(
                self._scorer(data), start, sample, screened, rng=rng, **options
            )
            self._models_.append(model)
            histories.append(history)
        self._set_history(histories)
        self._hide_added(*PENALTY_ARRAYS)
        columns = [_own_columns(c, data) for _, own in self._labels() for c in own.columns()]
        self.hypotheses_ = [columns[k] for k in self._order()]
        weights = block_diag(*(model["coef"][None] for model in self._models_))
        self.weights_ = weights[:, self._order()]
        self.intercept_ = np.array(
            [model["intercept"] - model["coef"] @ own.offsets() for model, own in self._labels()]
        )
        return self

    def _labels(self) -> list[tuple[dict[str, Any], Hypotheses]]:
        return [(model, Hypotheses.of_model(model)) for model in self._models_]

    def _order(self) -> Indices:
        """Return the order in which hypotheses are shown: by class, and then by importance."""
        orders = [model["order"] for model in self._models_]
        firsts = np.cumsum([0, *map(len, orders[:-1])])
        return np.concatenate([first + order for first, order in zip(firsts, orders, strict=True)])

    def _hypothesis_classes(self) -> Array:
        sizes = [len(model["coef"]) for model in self._models_]
        return np.repeat(self.classes_[-len(sizes) :], sizes)

    @allow_underflow
    def _logits(self, X: Any) -> Floats:
        return np.column_stack(
            [own.features(X) @ model["coef"] + model["intercept"] for model, own in self._labels()]
        )

    @allow_underflow
    def _logit_std(self, X: Any) -> Floats:
        return np.sqrt(np.column_stack([logit_variance(X, model) for model in self._models_]))

    def transform(self, X: Any) -> Floats:
        """Say how far each row meets each hypothesis.

        The causal penalty does not travel with the result. A hypothesis that is no cause may have
        a tiny weight here and a large one in the next model: see `summary`, and forbid its columns.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The rows to describe.

        Returns
        -------
        activations : ndarray of shape (n_samples, n_hypotheses)
            From 0 to 1, in the order of `get_feature_names_out`.
        """
        X = self._rows(X)
        if not self.hypotheses_:
            warnings.warn(
                "No hypothesis was found, so the result has no columns. The data may be too few, "
                "or causal_strength too high.",
                UserWarning,
                stacklevel=3,
            )
        return np.hstack([own.activations(X) for _, own in self._labels()])[:, self._order()]

    def get_feature_names_out(self, input_features: ArrayLike | None = None) -> NDArray[np.object_]:
        """Put each hypothesis into words; past two classes, after its class.

        Parameters
        ----------
        input_features : array-like of shape (n_features,), default=None
            The columns' names. They must match any that X had in `fit`.

        Returns
        -------
        names : ndarray of shape (n_hypotheses,)
            Such as ``"smokes > 0.5 and age > 61"``, ``"higher age"`` for a steady trend, or
            ``"2.1 * smokes + 0.3 * age > 19"`` for a dense unit.
        """
        check_is_fitted(self)
        names = self._names_ if input_features is None else np.asarray(input_features, dtype=object)
        if not np.array_equal(names, getattr(self, "feature_names_in_", names)):
            raise ValueError("input_features is not equal to feature_names_in_.")
        if names.shape != self._names_.shape:
            raise ValueError(
                "input_features should have length equal to the number of features, "
                f"{len(self._names_)}, got {names.size}."
            )
        words = [
            text
            for model, own in self._labels()
            for text in own.describe(self._encoding_.names(names), model["spreads"])
        ]
        words = [words[k] for k in self._order()]
        if len(self._models_) > 1:
            classes = self._hypothesis_classes()
            words = [f"{label}: {text}" for label, text in zip(classes, words, strict=True)]
        # Dense units on one column can read alike, and a table needs distinct names.
        repeats = pd.Series(words).groupby(np.array(words)).cumcount() + 1
        words = [
            text if n == 1 else f"{text} ({n})" for text, n in zip(words, repeats, strict=True)
        ]
        return np.array(words, dtype=object)

    def summary(self) -> pd.DataFrame:
        """Tabulate the hypotheses, those that move the prediction most first.

        They are leads to follow up. A weight is a penalised association, and a hypothesis can be
        in the model without being a cause: read its verdict, which is "likely cause" or
        "undetermined".

        Returns
        -------
        table : DataFrame
            Indexed by `get_feature_names_out`, with ``columns`` (a tuple of names), ``weight``
            (log odds, from not holding at all to holding fully), ``support`` (the share of
            training rows where it holds), ``importance`` (``|weight|`` times the activation's
            standard deviation), ``causal_score``, ``causal_score_std``, ``verdict``,
            ``penalty_weight`` and the ``class`` whose odds these are, as in the lasso's summary.
        """
        index = pd.Index(self.get_feature_names_out(), name="hypothesis")
        weight, std, support, score, score_std, penalty = (
            np.concatenate([model[name] for model in self._models_])[self._order()]
            for name in ("coef", "std", "support", "score", "score_std", "penalty_weight")
        )
        names = self.coef_names_
        table = {
            "columns": [tuple(names[list(columns)]) for columns in self.hypotheses_],
            "weight": weight,
            "support": support,
            "importance": np.abs(weight) * std,
            **score_table(score, score_std, self._verdict_limits_),
            "penalty_weight": penalty,
            "class": self._hypothesis_classes(),
        }
        return pd.DataFrame(table, index).sort_values("importance", ascending=False, kind="stable")


def _own_columns(columns: Indices, data: TrainingData) -> tuple[int, ...]:
    """Replace each added column, such as ``site=(missing)``, by those of its variable."""
    variable = data.variables.of_column
    found: list[int] = []
    for j in columns.tolist():
        found += (
            [j]
            if j < data.n_own
            else np.flatnonzero(variable[: data.n_own] == variable[j]).tolist()
        )
    return tuple(dict.fromkeys(found))
