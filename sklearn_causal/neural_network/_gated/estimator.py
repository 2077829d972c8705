"""The nonlinear causal model of Bahadori et al. (2017), equations 2 and 3."""

from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import sparse
from sklearn.utils import check_array

from ..._base import atomic, public
from ..._tabular.frames import row_labels
from ..._tabular.indices import is_default, order_by_label
from ..._tabular.numeric import as_numeric
from ..._training import History, seeded_generator
from ..._typing import Floats, Indices
from ..._validation import Variables, check_new_variables, check_number, dense_columns
from ...linear_model._linear import PENALTY_ARRAYS, linear_logits
from .._base import CausalNet
from .._rows import sample_rows
from .._training import can_hold_out
from .fitting import fit_gate
from .module import added_coefficients, added_intercept, added_variance, member_logits

MAX_COMPONENTS = 1024
MAX_DENSE_CELLS = 2**30


@public("sklearn_causal.neural_network")
class NonlinearCausalNet(CausalNet):
    """A causal lasso whose coefficients differ from row to row.

    The model starts as :class:`~sklearn_causal.linear_model.CausalLassoClassifier`. An ensemble of
    gating networks then reads an embedding of the columns that matter, and adjusts their
    coefficients for each row. A column's causal penalty falls on all its influence, whether
    through its own coefficient or another's. If the networks do not beat the lasso on held-out
    rows, the model stays the lasso. More than two classes are fitted one against the rest.

    `as_published` gives the paper's model. Read more in the :doc:`user guide </user_guide/nets>`.

    Parameters
    ----------
    alpha, detector, timing, class_weight, feature_names
        As in :class:`~sklearn_causal.linear_model.CausalLassoClassifier`.
    causal_strength : float or "paper", default=1.0
        Trades prediction for causality. At 0 every column pays the same; higher values push likely
        non-causes out harder. ``"paper"`` takes ``1 - score`` for a column's weight.
    penalty_weights : array-like of shape (n_features,) or mapping, default=None
        An array is the weights themselves, and no detector runs. A mapping or Series, from column
        name or index to weight, overrides the detector for those columns: 0 for a known cause,
        ``inf`` to forbid a column, which then has no influence at all.
    embedding : array-like of shape (n_features, n_components), default=None
        A vector for each column to start from, such as pretrained embeddings of codes. By default,
        the leading singular vectors of the columns' co-occurrence. A DataFrame whose index holds
        the columns' names is matched by them. The levels of a category all start from its vector.
    penalty : {"influence", "local"}, default="influence"
        What is penalised: how far a column moves the log odds by any route, or only its own local
        coefficient, as in the paper's equation 3.
    squash : bool, default=True
        Whether the networks read each column through a bounded curve, which tames wild values.
    dropout : float, default=0.0
        The share of the hidden units that each row loses in training, up to 0.9.
    screen : bool, default=True
        Whether to keep out of the networks the columns that have a high penalty, and those that
        explain nothing alone or in a pair; and to discard networks that do not beat the lasso.
    rescore_pairs : bool, default=True
        Whether screening lets in a high-penalty column that is part of a pair or triple which the
        detector finds to be a likely cause. A callable detector is never shown these.
    max_columns : int, default=64
        The most columns that the networks read, besides those let in by `rescore_pairs`; up to 256
        with screening. The others keep the lasso's coefficients.
    max_updates : int, default=None
        The most training steps. By default ``2 * sqrt(n_samples)``, kept between 150 and 1000;
        600 without screening.
    callbacks : list, default=None
        skorch callbacks, to watch or stop training. They run again for each class.
    device : str or torch.device, default="cpu"
        Where to train. The fitted model predicts on the CPU.
    memory : str or joblib.Memory, default=None
        A folder in which to cache the detector's work, so that a search runs it once a fold.
    n_jobs : int, default=None
        Number of threads for the detector and the lasso. The result is the same.
    random_state : int, Generator, RandomState or None, default=None
        Seeds the networks, their batches and the held-out rows.
    verbose : bool, default=False
        Whether to show a progress bar.

    Attributes
    ----------
    classes_, intercept_, alpha_, coef_names_, timing_, n_features_in_, feature_names_in_
        As in :class:`~sklearn_causal.linear_model.CausalLassoClassifier`.
    gated_ : ndarray of shape (1, n_columns) or (n_classes, n_columns)
        Whether a network varies the coefficient of each column of `coef_names_` between rows. All
        false if the model is the lasso.
    penalty_weights_ : ndarray, shaped like `gated_`
        The weights used. Screening lowers that of a gated column to 1 if it has no association
        with the label by itself, or to its conjunction's if `rescore_pairs` let it in.
    causal_scores_, causal_scores_std_ : ndarray, shaped like `gated_`
        The probability that each column is a cause, and its standard deviation, as in
        :func:`~sklearn_causal.detection.score_columns`; NaN if no detector ran.
    n_updates_ : ndarray of shape (1,) or (n_classes,)
        The training steps taken.
    history_ : list of dict
        For each epoch of each ``class``: ``epoch``, ``updates``, the penalised ``train_loss`` and
        ``valid_loss``, and ``valid_loss_best``. Empty if nothing was trained.

    See Also
    --------
    CausalHypothesisNet : Names the columns that act together.

    Examples
    --------
    Smoking matters only to carriers of a gene:

    >>> import numpy as np
    >>> from sklearn_causal import NonlinearCausalNet
    >>> rng = np.random.default_rng(0)
    >>> smokes, gene = rng.integers(2, size=(2, 3000))
    >>> y = 3 * smokes * gene + rng.logistic(size=3000) > 2
    >>> X = np.column_stack([smokes, gene])
    >>> model = NonlinearCausalNet(penalty_weights=[1, 1], random_state=0).fit(X, y)
    >>> without_gene, with_gene = model.local_coefficients([[1, 0], [1, 1]])[:, 0]
    >>> bool(abs(without_gene) < 0.5 < with_gene)
    True
    """

    _published: ClassVar[dict[str, Any]] = {"penalty": "local", "squash": False, "dropout": 0.8}

    def __init__(
        self,
        alpha: float | str = "auto",
        *,
        causal_strength: float | str = 1.0,
        detector: Any = "multivariate",
        penalty_weights: Any = None,
        timing: Any = None,
        embedding: ArrayLike | None = None,
        penalty: str = "influence",
        squash: bool = True,
        dropout: float = 0.0,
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
        self.embedding = embedding
        self.penalty = penalty
        self.squash = squash
        self.dropout = dropout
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
        """Score the columns, fit the causal lasso, and train the networks from there.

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
        self : NonlinearCausalNet
            The fitted model.
        """
        self._check_choice("penalty", "influence", "local")
        self._check_choice("squash", True, False)
        check_number("dropout", self.dropout, 0, 0.9)
        rng, data = seeded_generator(self.random_state), self._check_fit(X, y, groups)
        embedding = _check_embedding(self.embedding, data.variables)
        lasso, starts = self._fit_lasso(data)
        self._intercept_ = lasso.intercept
        self._curvature_, self.intercept_ = lasso.curvature, lasso.intercept.copy()
        self._gates_: dict[int, dict[str, Any]] = {}
        self._discarded_: dict[int, dict[str, Any]] = {}  # another sample might keep these
        self.gated_ = np.zeros(lasso.coef.shape, dtype=bool)
        histories: list[History] = [[] for _ in starts]
        options = self._training_options("penalty", "squash", "dropout", "screen")
        # A callable detector is promised the columns of X, so it is shown no conjunctions.
        max_conditions = 1 if callable(self.detector) else 3
        for k, start in enumerate(starts):
            sample = sample_rows(data, start.y, rng)
            screened = self._choose_columns(data, start, sample, max_conditions)
            if screened.high_penalty.all() or not can_hold_out(sample):
                continue
            gate, used, histories[k] = fit_gate(
                start, sample, screened, embedding, rng=rng, **options
            )
            (self._gates_ if used else self._discarded_)[k] = gate
            if used:
                self.intercept_[k] += added_intercept(gate)
                self.gated_[k, screened.columns] = ~screened.high_penalty
                self.penalty_weights_[k, screened.columns] = screened.weights
        self._set_history(histories)
        self.intercept_ += [self._terms_at_zero(k).sum() for k in range(len(starts))]
        self.gated_ = self._to_own_columns(1.0 * self.gated_) > 0
        self._hide_added(*PENALTY_ARRAYS)
        return self

    def _logits(self, X: Any) -> Floats:
        logits = linear_logits(X, self._coef_, self._intercept_)
        for k, gate in self._gates_.items():
            logits[:, k] += member_logits(X, gate).mean(axis=0)
        return logits

    def _logit_std(self, X: Any) -> Floats:
        std = super()._logit_std(X)
        for k, gate in (self._gates_ | self._discarded_).items():
            std[:, k] = np.sqrt(std[:, k] ** 2 + added_variance(X, gate))
        return std

    def local_coefficients(self, X: Any) -> Any:
        """Give each row's own coefficients, in log odds for each unit of each column.

        They are exact: ``decision_function(X) == (local_coefficients(X) * X).sum(1) + intercept_``.
        So a coefficient is the column's share of the way from a row of zeros, for each unit, and
        not a slope at the row. Centre a column that is never near zero, such as an age, to see
        its coefficient vary. Columns that act together share their joint term, and the data do
        not say how. These are penalised associations, not causal effects.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The rows to explain.

        Returns
        -------
        coefficients : {ndarray, CSR array} of shape (n_samples, n_columns)
            In the order of `coef_names_`: a level's coefficient multiplies its flag. That of a gap
            multiplies the column's mean, and leaves out any term for being missing. For sparse X,
            only at its stored entries. Past two classes, a list with such a matrix for each class.
        """
        believed, given, _, complete = check_new_variables(self, X)
        X = self._encoding_.matrix(believed, complete)
        if sparse.issparse(X):
            X = sparse.csr_array(X, copy=True)
            X.sum_duplicates()
        elif X.size * len(self._coef_) > MAX_DENSE_CELLS:
            raise ValueError(
                f"The result would hold {X.size * len(self._coef_):,} coefficients, and the limit "
                f"is {MAX_DENSE_CELLS:,}. Pass fewer rows at a time, or a sparse matrix."
            )
        build = _stored_coefficients if sparse.issparse(X) else _dense_coefficients
        found = [build(X, coef, self._gates_.get(k)) for k, coef in enumerate(self._coef_)]
        if believed is not given or X.shape[1] > len(self._encoding_.fill):
            cells = self._encoding_.own_cells(given)
            cells = sparse.csr_array(cells) if sparse.issparse(cells) else cells
            found = [self._for_cells(k, local, X, cells) for k, local in enumerate(found)]
        return found[0] if len(found) == 1 else found

    def _to_own_columns(self, terms: Any) -> Any:
        """Add each added column of a matrix to the one that it was added for."""
        homes = self._encoding_.homes(self.n_features_in_)
        return terms @ sparse.eye_array(len(self._encoding_.fill), format="csr")[homes]

    def _columns_apart(self) -> Indices:
        """Return the own columns that have values apart."""
        of_column = self._encoding_.of_column(self.n_features_in_)[: len(self._encoding_.fill)]
        return np.flatnonzero(np.isin(of_column, self._encoding_.apart.variable))

    def _terms_at_zero(self, k: int) -> Floats:
        """Return each own column's term in a row of zeros: 0, unless its zeros stand apart."""
        row = self._encoding_.matrix(np.zeros((1, self.n_features_in_)))
        row = row * np.isin(self._encoding_.homes(self.n_features_in_), self._columns_apart())
        return self._to_own_columns(
            row * _dense_coefficients(row, self._coef_[k], self._gates_.get(k))
        )[0]

    def _for_cells(self, k: int, local: Any, read: Any, given: Any) -> Any:
        """Turn coefficients for the matrix that the model ``read`` into those for X's own cells."""
        terms, at_zero = self._to_own_columns(local * read), self._terms_at_zero(k)
        local, (rows, columns) = local[:, : given.shape[1]], given.nonzero()
        if not len(rows):
            return given * 0.0 if sparse.issparse(local) else local
        shares, values = terms[rows, columns] - at_zero[columns], given[rows, columns]
        # A zero can bear no share of a joint term, so the row's other gated cells divide it.
        apart, gated = self._columns_apart(), self.gated_[k, columns]
        left = (dense_columns(terms, apart) - at_zero[apart]) * (dense_columns(given, apart) == 0)
        shares += gated * left.sum(axis=1)[rows] / np.bincount(rows, gated).clip(1)[rows]
        found = np.where(np.isnan(values), local[rows, columns], shares / values)
        if sparse.issparse(local):
            return sparse.csr_array((found, (rows, columns)), shape=given.shape)
        local[rows, columns] = found
        return local


def _dense_coefficients(X: Floats, coef: Floats, gate: dict[str, Any] | None) -> Floats:
    local = np.tile(coef, (len(X), 1))
    if gate is not None:
        local[:, gate["columns"]] += np.vstack(list(added_coefficients(X, gate)))
    return local


def _stored_coefficients(X: Any, coef: Floats, gate: dict[str, Any] | None) -> Any:
    local, first = coef[X.indices], 0
    if gate is not None:
        place = np.full(len(coef), -1)
        place[gate["columns"]] = np.arange(len(gate["columns"]))
        for added in added_coefficients(X, gate):
            ends = X.indptr[first : first + len(added) + 1]
            rows = np.repeat(np.arange(len(added)), np.diff(ends))
            columns = place[X.indices[ends[0] : ends[-1]]]
            local[ends[0] : ends[-1]] += np.where(columns >= 0, added[rows, columns], 0)
            first += len(added)
    return sparse.csr_array((local, X.indices.copy(), X.indptr.copy()), shape=X.shape)


def _check_embedding(embedding: ArrayLike | None, variables: Variables) -> Floats | None:
    if embedding is None:
        return None
    n_features, index = len(variables.names), row_labels(embedding)
    vectors = check_array(
        as_numeric(embedding, "embedding"), dtype=np.float64, input_name="embedding"
    )
    if len(vectors) != n_features or vectors.shape[1] > MAX_COMPONENTS:
        raise ValueError(
            f"embedding has shape {vectors.shape}, but needs a row for each of the {n_features} "
            f"features of X, and at most {MAX_COMPONENTS:,} components."
        )
    if index is not None and not is_default(index):
        order = order_by_label(pd.Index(variables.names), index, ("X", "embedding"), "columns")
        vectors = vectors if order is None else vectors[order]
    return vectors[variables.of_column]
