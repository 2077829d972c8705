"""The input of a fitted model's methods, read as ``fit`` read its own."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.utils import check_array
from sklearn.utils.validation import check_is_fitted, validate_data

from .._tabular.frames import column_labels, is_table, to_pandas
from .._tabular.matching import match_columns
from .._tabular.numeric import as_numeric
from .columns import column_names
from .levels import as_level_numbers, with_labels
from .tally import within
from .taming import tame_new_rows
from .variables import MATRIX_RULES, has_gaps


class NewVariables(NamedTuple):
    """New rows as the ``X`` of `Variables`."""

    believed: Any  # with gaps for codes; the same object as ``given`` if there are none
    given: Any
    cautious: Any  # with gaps for remote values too; ``believed`` itself if there are none
    complete: bool  # whether they are known to have no gaps


def as_seen_in_fit(estimator: Any, X: Any) -> Any:
    """Return a table with its columns in the order in which a model was fitted."""
    check_is_fitted(estimator)
    if not is_table(X):
        return X
    names, has_text = estimator._names_, hasattr(estimator, "feature_names_in_")
    if has_text and all(isinstance(label, str) for label in column_labels(X)):
        return X  # scikit-learn compares these names itself
    unnamed = not has_text and np.array_equal(names, column_names(len(names), None))
    X = match_columns(X, None if unnamed else names)
    if not has_text and not unnamed and isinstance(names[0], str):
        # The names came from feature_names, and scikit-learn would warn that it knows none.
        return to_pandas(X).set_axis(range(len(names)), axis=1)
    return X


def _as_numbers(estimator: Any, X: Any) -> Any:
    X = as_seen_in_fit(estimator, X)
    table, levels = with_labels(X), estimator._encoding_.levels
    if table is None and not levels:
        return validate_data(estimator, as_numeric(X), reset=False, **MATRIX_RULES)
    if table is None and is_table(X):
        table = to_pandas(X)
    elif table is None:
        cells = check_array(X, accept_sparse=True, dtype=None, ensure_all_finite=False)
        table = pd.DataFrame(cells.toarray() if sparse.issparse(cells) else cells)
    validate_data(estimator, table, reset=False, skip_check_array=True)
    return check_array(as_level_numbers(table, estimator._names_, levels), **MATRIX_RULES)


def check_new_variables(estimator: Any, X: Any) -> NewVariables:
    """Read new rows as numbers, and find their wild cells."""
    X, limits = _as_numbers(estimator, X), estimator._encoding_.limits
    if within(X, *limits.near):
        return NewVariables(X, X, X, True)
    has_gaps(X)  # which raises for an infinite value
    believed, cautious = tame_new_rows(X, limits, estimator._names_)
    return NewVariables(believed, X, cautious, False)


def check_new_rows(estimator: Any, X: Any) -> Any:
    """Return new rows as the models' matrix."""
    believed, _, _, complete = check_new_variables(estimator, X)
    return estimator._encoding_.matrix(believed, complete)
