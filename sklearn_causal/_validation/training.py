"""The input of ``fit``, checked and made ready for the detector and for the models."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import sparse
from sklearn import config_context
from sklearn.base import BaseEstimator
from sklearn.utils.validation import validate_data

from .._missing import informative_gaps
from .._tabular.groups import read_groups
from .._tabular.matching import match_subjects
from .._tabular.numeric import as_numeric
from .._typing import Array, Floats, Indices, Mask
from .apart import Apart, warn_of_values, zeros_apart
from .arguments import check_sample_weight
from .columns import column_names, table_columns
from .counts import evidence_weights, independent_counts
from .encoding import fit_encoding
from .labels import class_weights, one_against_rest
from .levels import Levels, as_level_numbers, find_levels, with_labels
from .outcome import as_varying_row, read_outcome
from .scales import small_codes_apart
from .tally import Tally, canonical, tally
from .taming import tame_training_rows
from .timing import resolve_timing, timing_from_visits, timing_in_words, visits_of
from .variables import MATRIX_RULES, Stretch, Variables, has_gaps
from .wild import Limits, find_limits


class LabelledRows(NamedTuple):
    """X as variables, with the ``levels`` of its categories, and the rest in its order of rows.

    ``sample_weight`` is the user's. The fields after it are as in `TrainingData`.
    """

    variables: Variables
    levels: dict[int, Levels]
    limits: Limits
    stretches: list[Stretch]
    tally: Tally
    sample_weight: Floats
    classes: Array
    labels: Array
    counts: Floats
    evidence: Floats
    groups: Indices | None


class TrainingData(NamedTuple):
    """A causal estimator's checked input.

    Attributes
    ----------
    X : {ndarray, CSR or CSC matrix} of shape (n_samples, n_columns)
        The models' matrix, in floats of 32 or 64 bits: a column for each level of a category, and
        no gaps. It may be the user's own array, so it must not be changed.
    classes : ndarray of shape (n_classes,)
        The sorted labels; none for a measurement.
    labels : ndarray of shape (n_models, n_samples)
        Booleans: one row for two classes, else a row for each class against the rest. For a
        measurement, one row of floats.
    counts : ndarray of shape (n_samples,)
        How many independent observations each row stands for.
    evidence : ndarray of shape (n_samples,)
        Each row's sample weight, scaled so that the sum is the effective sample size.
    weight : ndarray of shape (n_samples,)
        Each row's weight in the loss: its sample weight times the weight of its class.
    class_weight : ndarray of shape (n_classes,)
        The weight of each class.
    names, timing : ndarray of shape (n_columns,)
        Each column's name, and whether it is BEFORE the label, AFTER it or UNKNOWN.
    variables : Variables
        The same rows with an entry for each column of the user's table, for the detector.
    groups : ndarray of shape (n_samples,) or None
        Each row's patient, numbered from 0; None if no patient has two rows.
    gap_flags : ndarray of shape (n_columns,)
        Whether each column only marks where its variable is missing.
    n_own : int
        How many columns come before those that `Encoding` adds.
    """

    X: Any
    classes: Array
    labels: Array
    counts: Floats
    evidence: Floats
    weight: Floats
    class_weight: Floats
    names: NDArray[np.object_]
    timing: NDArray[np.int8]
    variables: Variables
    groups: Indices | None
    gap_flags: Mask
    n_own: int


def _is_ready(X: Any, y: Array) -> bool:
    """Tell whether scikit-learn's checks, slow beside a small fit, would pass both as they are."""
    plain = type(X) in (np.ndarray, sparse.csc_matrix, sparse.csc_array)
    if not (plain and X.ndim == 2 and X.dtype in MATRIX_RULES["dtype"] and min(X.shape) > 0):
        return False
    if y.shape != X.shape[:1] or y.dtype.kind not in "biuf":
        return False
    return bool(np.isfinite(y).all())


def _tame(
    X: Any, labels: Array, counts: Floats, names: NDArray[np.object_], categories: list[int]
) -> tuple[Any, Limits, list[Stretch], Tally]:
    """Refuse infinite values and tame wild ones. Return X, its limits, clusters and tally."""
    columns = tally(X, counts)
    if not (np.isfinite(columns.mean).all() and counts.all()):
        has_gaps(X)  # which raises for an infinite value
    limits = find_limits(X, columns, counts > 0, categories)
    if not ((columns.low < limits.near[0]) | (columns.high > limits.near[1])).any():
        return X, limits, [], columns
    X, limits, clusters = tame_training_rows(X, limits, labels, counts, names)
    return X, limits, clusters, tally(X, counts)


@config_context(assume_finite=False)  # or a caller's setting would let a NaN in y unchecked
def check_labelled_rows(
    estimator: BaseEstimator,
    X: Any,
    y: Any,
    sample_weight: Any = None,
    *,
    groups: Any = None,
    feature_names: ArrayLike | None = None,
    timing: Any = None,
) -> LabelledRows:
    """Match the tables by their index, and read X as variables and y as labels."""
    X, y, sample_weight, groups = match_subjects(
        X=X, y=y, sample_weight=sample_weight, groups=groups
    )
    found = table_columns(X)
    labels, measured = (None, False) if y is None else read_outcome(estimator, y)
    if (table := with_labels(X)) is None:
        levels, numbers = {}, as_numeric(X)
    else:
        names = column_names(table.shape[1], found, feature_names)
        levels = find_levels(table, names, check_sample_weight(sample_weight, len(table)))
        numbers = as_level_numbers(table, names, levels)
    if labels is not None and _is_ready(numbers, labels):
        estimator.n_features_in_ = numbers.shape[1]
    else:
        numbers, labels = validate_data(estimator, numbers, labels, **MATRIX_RULES)
    assert labels is not None  # or scikit-learn would have refused it
    n_samples, n_variables = numbers.shape
    counts = check_sample_weight(sample_weight, n_samples)
    names = column_names(n_variables, found, feature_names)
    named = found is not None or feature_names is not None
    visit = visits_of(names) if named else np.full(n_variables, np.nan)
    when = resolve_timing(timing, names, timing_from_visits(names, visit, y) if named else None)
    categorical = np.zeros(n_variables, dtype=bool)
    categorical[list(levels)] = [len(own.names) > 2 and not own.ordered for own in levels.values()]
    if measured:
        classes, labels = np.empty(0), as_varying_row(labels, counts)
    else:
        classes, labels = one_against_rest(labels, counts)
    numbers = canonical(numbers)
    numbers, limits, clusters, columns = _tame(numbers, labels, counts, names, list(levels))
    patients = read_groups(X, groups, np.ones(n_samples, dtype=bool))
    independent = independent_counts(numbers, labels, counts, patients)
    evidence = evidence_weights(counts, independent)
    # A category's levels are numbered from 0, and a lower cluster holds its column's zeros already.
    settled = {*levels, *(j for j, low, _ in clusters if low < 0)}
    zeros = [j for j in zeros_apart(numbers, columns, labels, evidence) if j not in settled]
    taken = {*levels, *(j for j, _, _ in clusters)}
    codes = [s for s in small_codes_apart(numbers, columns, labels, evidence) if s[0] not in taken]
    stretches = clusters + codes + [(j, 0.0, 0.0) for j in zeros]
    pooled = [(j, len(own.labels), len(own.labels)) for j, own in levels.items() if own.pooled]
    places = np.arange(n_variables), [*stretches, *pooled]
    variables = Variables(numbers, categorical, names, when, visit, *places)
    outcome = classes, labels, independent, evidence, patients
    return LabelledRows(variables, levels, limits, stretches, columns, counts, *outcome)


def check_training_data(
    estimator: Any,
    X: Any,
    y: ArrayLike,
    sample_weight: ArrayLike | None = None,
    *,
    groups: Any = None,
    class_weight: Any = None,
    feature_names: ArrayLike | None = None,
    timing: Any = None,
    flag_gaps: bool = True,
) -> TrainingData:
    """Check the input of a causal estimator's ``fit``, and note its columns on the estimator.

    With ``flag_gaps``, the matrix gets a flag for each variable whose gaps go with the label.
    """
    rows = check_labelled_rows(
        estimator, X, y, sample_weight, groups=groups, feature_names=feature_names, timing=timing
    )
    variables, levels, limits, stretches, columns, counts = rows[:6]
    classes, labels, independent, evidence, _ = rows[6:]
    weight, by_class = counts, np.empty(0)
    if len(classes):
        members = np.vstack([~labels, labels]) if len(classes) == 2 else labels
        totals = np.array([counts @ member for member in members])
        by_class = class_weights(class_weight, classes, totals)
        weight = counts if class_weight is None else counts * by_class[members.argmax(axis=0)]
    elif class_weight is not None:
        raise ValueError("class_weight needs class labels, but y is a measurement.")
    flagged = np.flatnonzero(columns.gappy & (columns.low < columns.high) & flag_gaps)
    if len(flagged):
        flagged = flagged[informative_gaps(variables.X[:, flagged], labels, evidence)]
    apart = Apart.of(stretches, variables.X, counts)
    warn_of_values(apart, variables.names)
    encoding, X = fit_encoding(variables.X, columns, levels, limits, apart, counts, flagged)
    estimator._encoding_, estimator._names_ = encoding, variables.names
    estimator.timing_ = timing_in_words(variables.timing)
    variables = variables._replace(of_column=encoding.of_column(len(variables.names)))
    names, when = encoding.names(variables.names), variables.timing[variables.of_column]
    weights = independent, evidence, weight, by_class
    flags = np.arange(len(names)) >= len(names) - len(flagged)
    layout = flags, len(encoding.fill)
    return TrainingData(X, classes, labels, *weights, names, when, variables, rows.groups, *layout)
