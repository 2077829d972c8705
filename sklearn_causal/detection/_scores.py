"""The entry points: they check the input, run a detector, and give later columns a score of 0."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator

from .._jobs import map_in_threads
from .._missing import fill_missing, flag_fill_values
from .._typing import Array, Floats, Indices, Mask
from .._validation import (
    AFTER,
    UNKNOWN,
    Variables,
    check_labelled_rows,
    evidence_weights,
    independent_counts,
)
from ._custom import Method, built_in, call_detector
from ._evidence import Evidence, pool_classes, weigh
from ._pairwise import pairwise_scores
from ._screen import screen
from ._table import Table
from ._witnesses import even_cuts, hear


def causal_scores(
    X: Any,
    y: ArrayLike,
    *,
    method: Method = "multivariate",
    timing: Any = None,
    sample_weight: ArrayLike | None = None,
    groups: ArrayLike | None = None,
    feature_names: ArrayLike | None = None,
    return_std: bool = False,
    n_jobs: int | None = None,
) -> Any:
    """Estimate the probability that each column is a cause of the label.

    A cause is an ancestor of `y` in the causal graph. A column known to be earlier is judged
    mostly by whether it still matters given the other earlier ones. Any other rests on a network
    that was pretrained on simulated studies, and stays near 0.5 on tables that the network reads
    badly. The :doc:`model card </model_card>` has the method, and
    :meth:`~sklearn_causal.feature_selection.CausalityDetector.summary` shows the evidence.

    Parameters
    ----------
    X : {array-like, sparse matrix} of shape (n_samples, n_features)
        Numbers in any units, text or categories. NaN marks a missing value,
        or absence in a column that has only one other value.
    y : array-like of shape (n_samples,)
        Class labels, or a measurement: numbers with fractions, or over a dozen different whole
        numbers. Text, booleans and categoricals are always classes.
    method : {"multivariate", "pairwise"} or callable, default="multivariate"
        ``"multivariate"`` reads each column in the context of the others. ``"pairwise"`` is the
        detector of Bahadori et al. (2017), which reads one column at a time and is near chance
        on real data. A callable takes ``(X, y)`` and returns the scores. It is also given those of
        `timing`, `sample_weight`, `groups` and `return_std` that it names.
    timing : "before" or mapping, default=None
        Which columns were settled ``"before"`` or ``"after"`` the label, by name or index;
        the string ``"before"`` applies to all. A later column scores 0, and the multivariate
        detector does not take an earlier one for an effect.
        By default it is read from names such as ``bp@-3``: see :ref:`time_order`.
    sample_weight : array-like of shape (n_samples,), default=None
        Survey or propensity weights on any scale, or the counts of a frequency table.
    groups : array-like of shape (n_samples,), default=None
        The patient of each row, if some have several. By default, a named index that repeats.
    feature_names : array-like of shape (n_features,), default=None
        Names for the columns of an array or a sparse matrix, for use in `timing`.
    return_std : bool, default=False
        Whether to return the scores' standard deviations too.
    n_jobs : int, default=None
        Number of threads that share the work. It does not change the result.

    Returns
    -------
    scores : ndarray of shape (n_features,)
        Probabilities.
    std : ndarray of shape (n_features,)
        Only with `return_std`; see :func:`score_columns`.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn_causal import causal_scores
    >>> rng = np.random.default_rng(0)
    >>> causes = rng.normal(size=(3000, 3))
    >>> y = causes.sum(axis=1) + rng.logistic(size=3000) > 0
    >>> effects = y[:, None] + rng.normal(size=(3000, 2))
    >>> causal_scores(np.hstack([causes, effects]), y) > 0.5
    array([ True,  True,  True, False, False])
    """
    if y is None:
        raise ValueError("causal_scores needs the label whose causes are sought, but y is None.")
    rows = check_labelled_rows(
        BaseEstimator(),
        X,
        y,
        sample_weight,
        groups=groups,
        feature_names=feature_names,
        timing=timing,
    )
    found = find_evidence(rows.variables, rows.labels, rows.evidence, rows.groups, method, n_jobs)
    highest = found.score.argmax(axis=0), np.arange(found.score.shape[1])
    return (found.score[highest], found.std[highest]) if return_std else found.score[highest]


def score_columns(
    X: Any,
    y: Array,
    *,
    method: Method,
    timing: NDArray[np.int8] | None = None,
    sample_weight: Floats | None = None,
    n_jobs: int | None = None,
) -> tuple[Floats, Floats]:
    """Score validated columns against a binary label, and say how stable each score is.

    It takes only numbers; :func:`causal_scores` takes raw input.

    Parameters
    ----------
    X : {ndarray, CSR or CSC matrix} of shape (n_samples, n_features)
        Floats, finite or NaN.
    y : ndarray of shape (n_samples,) or (n_labels, n_samples)
        Booleans. Several labels give a row of each result for each.
    method : {"multivariate", "pairwise"} or callable
        As in :func:`causal_scores`.
    timing : ndarray of shape (n_features,), default=None
        -1 for a column settled before the label, 1 for one after it, 0 where unknown.
    sample_weight : ndarray of shape (n_samples,), default=None
        As in :func:`causal_scores`.
    n_jobs : int, default=None
        Number of threads that share the work.

    Returns
    -------
    scores : ndarray of shape (n_features,)
        The probability that each column is a cause of `y`.
    std : ndarray of shape (n_features,)
        The score's standard deviation between networks and subsets of the other columns, up to 0.5
        with too few rows to tell. For ``"pairwise"``, that from sampling noise. For a callable,
        0 unless it takes ``return_std``.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn_causal.detection import score_columns
    >>> X, y = np.ones((4, 1)), np.array([True, False, True, False])
    >>> score_columns(X, y, method="multivariate")
    (array([0.]), array([0.]))
    """
    when = np.full(X.shape[1], UNKNOWN, dtype=np.int8) if timing is None else timing
    weight = np.ones(X.shape[0]) if sample_weight is None else np.asarray(sample_weight, np.float64)
    labels = np.atleast_2d(y)
    labels = labels.astype(bool if np.isin(labels, [0, 1]).all() else np.float64)
    weight = evidence_weights(weight, independent_counts(X, labels, weight, None))
    found = _by_label(Variables.of_matrix(X, when), labels, weight, None, method, n_jobs)
    return (found.score, found.std) if np.ndim(y) == 2 else (found.score[0], found.std[0])


def find_evidence(
    variables: Variables,
    labels: Array,
    weight: Floats,
    groups: Indices | None,
    method: Method,
    n_jobs: int | None,
) -> Evidence:
    """Score the variables against one outcome: an amount, a label, or each of several classes.

    ``labels`` has a row for each, and ``weight`` sums to the effective sample size.
    """
    # Called as a plain function, it would not know the categories and visits, nor show evidence.
    method = built_in(method, causal_scores)
    if len(labels) == 1 or method != "multivariate":
        return _by_label(variables, labels, weight, groups, method, n_jobs)
    # Against all the rest, the effects of the label look like causes: they go together within the
    # mixture of classes. Against one other class its causes look like effects, since choosing the
    # rows makes them dependent. So the network reads both. The other class is the commonest or, at
    # a tie, the most distinct.
    sizes, distinct = (labels @ weight).round(6), np.zeros(len(labels))
    for k in np.flatnonzero(sizes >= np.sort(sizes)[-2]):
        if np.count_nonzero(sizes == sizes[k]) > 1:
            distinct[k] = screen(Table(variables.X, labels[k], weight)).log_bayes_factor.max()
    first, second = np.lexsort((distinct, sizes))[:-3:-1]
    compared = labels | labels[first]
    compared[first] |= labels[second]
    found = _by_label(variables, labels, weight, groups, method, n_jobs, compared)
    return pool_classes(found)


def _by_label(
    variables: Variables,
    labels: Array,
    weight: Floats,
    groups: Indices | None,
    method: Method,
    n_jobs: int | None,
    compared: Mask | None = None,
) -> Evidence:
    X, zeros = variables.X, np.zeros(len(variables.names))
    if not callable(method):
        if not isinstance(method, str) or method not in ("multivariate", "pairwise"):
            raise ValueError(
                "The detector must be 'multivariate', 'pairwise' or a callable (X, y) -> scores, "
                f"got {method!r}."
            )
        X = fill_missing(X, flag_fill_values(X, weight))
    # The threads share the labels if there are several, and else the windows of the one.
    label_jobs, window_jobs = (n_jobs, 1) if len(labels) > 1 else (1, n_jobs)

    def score(k: int) -> Evidence:
        y, rows = labels[k], None if compared is None else compared[k]
        if callable(method):
            return Evidence.of_scores(
                *call_detector(method, X, y, variables.timing, weight, groups)
            )
        if np.all(y[weight > 0] == y[weight.argmax()]):
            return Evidence.of_scores(zeros, zeros)
        if method == "pairwise":
            label = y if y.dtype == bool else even_cuts(y, weight)[0]
            return Evidence.of_scores(*pairwise_scores(Table(X, label, weight)))
        return weigh(hear(variables._replace(X=X), y, weight, groups, window_jobs, rows))

    found = np.stack(map_in_threads(score, range(len(labels)), label_jobs), axis=1)
    found[:2, :, variables.timing == AFTER] = 0
    return Evidence(*found)
