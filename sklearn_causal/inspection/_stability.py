"""How often a sparse model picks each column when the subjects change."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from pandas.api.types import is_numeric_dtype
from scipy import sparse
from sklearn.base import clone, is_regressor
from sklearn.model_selection import GroupShuffleSplit, ShuffleSplit, StratifiedShuffleSplit
from sklearn.utils import check_random_state, column_or_1d
from sklearn.utils.validation import has_fit_parameter

from .._tabular.classes import read_classes
from .._tabular.frames import check_same_length, row_labels, take, text_labels, to_pandas, to_series
from .._tabular.groups import group_codes
from .._tabular.matching import match_subjects
from .._validation import check_number, is_measurement
from ._parallel import run, seeded_clone
from ._wrapped import final_names, unwrap_fitted


def selection_stability(
    estimator: Any,
    X: Any,
    y: ArrayLike,
    *,
    n_resamples: int = 50,
    sample_fraction: float = 0.5,
    groups: ArrayLike | None = None,
    n_jobs: int | None = None,
    random_state: Any = 0,
) -> pd.DataFrame:
    """Refit a sparse model on random parts of the data, and count what it selects.

    Everything is refitted, the detector too. Rows are drawn without replacement, since the
    detector would take repeated rows for more evidence. A stable column need not be a cause: a
    bias that all the rows share is in every part.

    Parameters
    ----------
    estimator : estimator
        A selector or a model with ``coef_``, such as
        :class:`~sklearn_causal.linear_model.CausalLassoClassifier`, or a Pipeline or search that
        ends in one. It is cloned.
    X : {array-like, sparse matrix} of shape (n_samples, n_features)
        The rows, as `estimator` takes them.
    y : array-like of shape (n_samples,)
        The outcome. Each part keeps the classes' proportions, unless `groups` is given.
    n_resamples : int, default=50
        The number of fits.
    sample_fraction : float, default=0.5
        The share of the rows, or groups, in each fit. A weak column that all the data selects
        can have a low frequency in halves.
    groups : array-like of shape (n_samples,), default=None
        The patient of each row, if some have several. They are drawn together. Like `y`, they are
        matched to X by index if both have one.
    n_jobs : int, default=None
        The number of fits to run at once. See :ref:`scaling_out`.
    random_state : int, RandomState instance or None, default=0
        Seeds the parts, and any step of `estimator` that has no seed.

    Returns
    -------
    table : DataFrame
        Indexed by the columns that reach the final model, the most stable first. ``frequency`` is
        the share of fits that select the column, for any class. With one coefficient a column,
        ``positive`` and ``negative`` are the shares that give it each sign, and
        ``table.columns.name`` says which class a positive one favours. A category is selected if
        any of its levels is; with three or more it has no sign.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn_causal import CausalLassoClassifier, inspection
    >>> rng = np.random.default_rng(0)
    >>> X = rng.normal(size=(400, 3))
    >>> y = rng.logistic(size=400) > 2 * X[:, 1]
    >>> lasso = CausalLassoClassifier(penalty_weights=[1, 1, 1])
    >>> inspection.selection_stability(lasso, X, y, n_resamples=10).loc["x1"].to_dict()
    {'frequency': 1.0, 'positive': 0.0, 'negative': 1.0}
    """
    check_number("n_resamples", n_resamples, 2, integer=True)
    check_number("sample_fraction", sample_fraction, 0, 1, strict=True)
    check_same_length(X, y)
    X, y, groups = match_subjects(X=X, y=y, groups=groups)
    groups = None if groups is None else _read_groups(X, groups)
    rng = check_random_state(random_state)
    model = seeded_clone(estimator, rng)
    names = text_labels(y)
    if is_regressor(model):
        y = np.asarray(to_pandas(y))
    else:  # numbers that were marked as classes stay marked
        y, measured = read_classes(y), is_measurement(y)
        y = pd.Categorical(y) if is_measurement(y) and not measured else y
    if names and y.ndim == 1:  # a name such as 'died@30' gives the time order
        y = pd.Series(y, row_labels(X), name=names[0])
    by_row = ShuffleSplit if is_regressor(model) else StratifiedShuffleSplit
    splitter = (by_row if groups is None else GroupShuffleSplit)(
        n_resamples, train_size=sample_fraction, random_state=rng
    )
    X = X.tocsr() if sparse.issparse(X) else X
    tasks = [(model, X, y, groups, np.sort(rows)) for rows, _ in splitter.split(y, y, groups)]
    parts = run(_selection, tasks, n_jobs)
    # A subsample that lacks one of three classes fits a binary model, whose signs do not compare.
    if len({part.columns.name for part in parts}) > 1:
        parts = [part[["frequency"]].rename_axis(columns=None) for part in parts]
    fits = pd.concat(parts)
    # An encoder or a filter may withhold a column from some fits, which then do not select it.
    table = fits.groupby(level=0, sort=False).sum(min_count=1) / n_resamples
    return table.sort_values("frequency", ascending=False, kind="stable")


def _read_groups(X: Any, groups: Any) -> Any:
    check_same_length(X, groups, "groups")
    column = to_series(groups if np.ndim(groups) == 1 else column_or_1d(groups), "groups")
    codes = pd.factorize(column, sort=True)[0] if is_numeric_dtype(column) else group_codes(column)
    if (codes < 0).any():
        raise ValueError(
            f"groups is missing for {(codes < 0).sum():,} of {len(codes):,} rows. Give each row "
            "its patient, or drop it."
        )
    return codes


def _selection(estimator: Any, X: Any, y: Any, groups: Any, rows: Any) -> pd.DataFrame:
    takes_groups = groups is not None and has_fit_parameter(estimator, "groups")
    options = {"groups": groups[rows]} if takes_groups else {}
    fitted = clone(estimator).fit(take(X, rows), take(y, rows), **options)
    steps, model = unwrap_fitted(fitted, "coef_", "get_support")
    names = pd.Index(final_names(steps, model, X), name="feature")
    if not names.is_unique:
        raise ValueError(f"The column name {names[names.duplicated()][0]!r} occurs more than once.")
    coef = np.atleast_2d(getattr(model, "coef_", []))
    of_column, several = np.arange(len(names)), np.zeros(len(names), dtype=bool)
    if encoding := getattr(model, "_encoding_", None):
        of_column = encoding.of_column(len(names))
        coef = model._linear_coef() if coef.size else coef
        several[[j for j, own in encoding.levels.items() if len(own.indicated) > 1]] = True
    if hasattr(model, "get_support"):
        chosen = model.get_support()
    else:
        chosen = np.bincount(of_column, (coef != 0).any(axis=0)) > 0
    table = pd.DataFrame({"frequency": chosen}, names)
    if coef.shape == (1, len(of_column)):
        own = coef[0, np.unique(of_column, return_index=True)[1]]
        table["positive"], table["negative"] = np.where(several, np.nan, [own > 0, own < 0])
        if hasattr(model, "classes_"):
            table.columns.name = f"class = {model.classes_[-1]}"
    return table
