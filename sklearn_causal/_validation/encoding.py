"""From the variables to the models' matrix: a column for each level, and no gaps."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from .._missing import fill_missing
from .._parts import part
from .._typing import Floats, Indices
from .levels import Levels
from .tally import Tally, tally
from .variables import has_gaps
from .wild import Limits

MISSING = "(missing)"
MAX_ADDED_CELLS = 500_000_000  # 4 GB


@part
class Encoding:
    """How the models' matrix is made. Its columns follow the variables, and then come the flags.

    Attributes
    ----------
    levels : dict
        The levels of each variable that has any, by position.
    limits : Limits
        The values of each variable that are believed. Any other is a gap.
    fill : ndarray
        What stands for a gap in each column before the flags: the mean, so that an unknown level
        is the average of the known ones. NaN if that is not known.
    variance : ndarray
        The variance of each of those columns, which a filled gap leaves unknown.
    flagged : ndarray of int
        The variables that get one more column, which is 1 where they have a gap.
    """

    levels: dict[int, Levels]
    limits: Limits
    fill: Floats
    variance: Floats
    flagged: Indices

    def of_column(self, n_variables: int) -> Indices:
        """Return the variable of each column of the matrix."""
        return np.append(_owners(n_variables, self.levels), self.flagged)

    def names(self, variables: NDArray[np.object_]) -> NDArray[np.object_]:
        """Name the columns of the matrix, as in ``age``, ``site=Leeds`` and ``crp=(missing)``."""
        of_column = self.of_column(len(variables))
        names = variables[of_column]
        for j, levels in self.levels.items():
            own = np.flatnonzero(of_column[: len(self.fill)] == j)
            names[own] = [f"{variables[j]}={level}" for level in levels.indicated]
        names[len(self.fill) :] = [f"{name}={MISSING}" for name in variables[self.flagged]]
        return names

    def gap_variance(self, X: Any, coef: Floats) -> Floats:
        """Return, as (n_samples, n_models), the variance that the gaps in X add to each row's sum.

        ``coef`` has a row for each model. The variables are taken to be independent.
        """
        owners, coef = _owners(X.shape[1], self.levels), coef[:, : len(self.fill)]
        starts, terms = owners.searchsorted(np.arange(X.shape[1])), coef * np.nan_to_num(self.fill)
        own, squares, total = (
            np.add.reduceat(each, starts, axis=1)
            for each in (coef**2 * self.variance, terms**2, terms)
        )
        # Two levels of one category have a covariance of minus the product of their shares.
        return (X != X) @ np.maximum(own + (squares - total**2), 0).T

    def matrix(self, X: Any, complete: bool = False) -> Any:
        """Return the models' matrix for the variables X, which may be known to be ``complete``."""
        filled = _spread(X, self.levels)
        if not complete and has_gaps(X):
            filled = fill_missing(filled, self.fill)
            if has_gaps(filled):
                raise ValueError(
                    "X contains NaN, and this model was saved without values to put in their "
                    "place. Fill them in, or fit it again."
                )
        if not len(self.flagged):
            return filled
        flagged = X[:, self.flagged]
        flags = (flagged != flagged).astype(X.dtype)  # unlike isnan, this works on a sparse matrix
        return (
            sparse.hstack([filled, flags], "csr")
            if sparse.issparse(X)
            else np.hstack([filled, flags])
        )


def _owners(n_variables: int, levels: dict[int, Levels]) -> Indices:
    widths = np.ones(n_variables, dtype=np.intp)
    widths[list(levels)] = [len(own.indicated) for own in levels.values()]
    return np.repeat(np.arange(n_variables), widths)


def _spread(X: Any, levels: dict[int, Levels]) -> Any:
    """Give each of three or more levels a column of 0 and 1. A gap is NaN in them all."""
    widths = {j: len(own.names) for j, own in levels.items() if len(own.names) > 2}
    if not widths:
        return X
    if (cells := len(X) * sum(widths.values())) > MAX_ADDED_CELLS:
        raise ValueError(
            f"The levels of X's categories would fill {cells:,} cells, and the limit is "
            f"{MAX_ADDED_CELLS:,}. Group the levels, or pass a sparse matrix from OneHotEncoder."
        )
    owners = _owners(X.shape[1], levels)
    spread = X.T[owners].T
    for j, width in widths.items():
        first = owners.searchsorted(j)
        block = spread[:, first : first + width]
        np.copyto(block, block == np.arange(width), where=~np.isnan(block))
    return spread


def fit_encoding(
    X: Any,
    found: Tally,
    levels: dict[int, Levels],
    limits: Limits,
    counts: Floats,
    flagged: Indices,
) -> tuple[Encoding, Any]:
    """Return the encoding of the variables X, whose tally is ``found``, and their matrix."""
    spread = _spread(X, levels)
    columns = found if spread is X else tally(spread, counts)
    is_flag = columns.gappy & (columns.low == columns.high)  # as in `flag_fill_values`
    fill = np.where(is_flag, columns.low == 0, columns.mean)
    encoding = Encoding(
        levels=levels, limits=limits, fill=fill, variance=columns.variance, flagged=flagged
    )
    return encoding, encoding.matrix(X) if found.gappy.any() or not counts.all() else spread
