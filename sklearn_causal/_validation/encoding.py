"""From the variables to the models' matrix: a column for each level, and no gaps."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from .._missing import fill_missing
from .._parts import part
from .._typing import Floats, Indices
from .apart import Apart
from .levels import Levels
from .tally import Tally, tally
from .variables import has_gaps
from .wild import Limits

MISSING = "(missing)"
MAX_ADDED_CELLS = 500_000_000  # 4 GB


@part
class Encoding:
    """How the models' matrix is made: the variables, any values ``apart``, and then the flags.

    The variables' columns are its *own*, and the rest are *added*. Which are added depends on the
    cells and on y, so a model's public arrays have only the own columns.

    Attributes
    ----------
    levels : dict
        The levels of each variable that has any, by position.
    limits : Limits
        The ordinary values of each variable.
    apart : Apart
        The values of a variable that have a column of their own. In the variable's column they
        stand at the mean of the other values.
    fill : ndarray
        What stands for a gap in each of the variables' columns: the mean, so that an unknown level
        is the average of the known ones. NaN if that is not known.
    variance : ndarray
        The variance of each of those columns, which a filled gap leaves unknown.
    flagged : ndarray of int
        The variables that get one more column, which is 1 where they have a gap.
    """

    levels: dict[int, Levels]
    limits: Limits
    apart: Apart
    fill: Floats
    variance: Floats
    flagged: Indices

    def of_column(self, n_variables: int) -> Indices:
        """Return the variable of each column of the matrix."""
        return np.concatenate(
            [_owners(n_variables, self.levels), self.apart.variable, self.flagged]
        )

    def homes(self, n_variables: int) -> Indices:
        """Return, for each column of the matrix, itself or else the own column it was added for."""
        of_column, n_own = self.of_column(n_variables), len(self.fill)
        return np.append(np.arange(n_own), of_column[:n_own].searchsorted(of_column[n_own:]))

    def names(self, variables: NDArray[np.object_]) -> NDArray[np.object_]:
        """Name the columns of the matrix, as in ``age``, ``site=Leeds`` and ``crp=(missing)``."""
        of_column = self.of_column(len(variables))
        names = variables[of_column]
        for j, levels in self.levels.items():
            own = np.flatnonzero(of_column[: len(self.fill)] == j)
            names[own] = [f"{variables[j]}={level}" for level in levels.indicated]
        flags = [f"{name}={MISSING}" for name in variables[self.flagged]]
        names[len(self.fill) :] = self.apart.names(variables) + flags
        return names

    def gap_variance(self, X: Any, coef: Floats) -> Floats:
        """Return, as (n_samples, n_models), the variance that the gaps in X add to each row's sum.

        ``coef`` has a row for each model. The variables are taken to be independent.
        """
        owners, share = _owners(X.shape[1], self.levels), self.apart.share
        coef, of_apart, _ = np.split(coef, np.cumsum([len(self.fill), len(share)]), axis=1)
        starts, terms = owners.searchsorted(np.arange(X.shape[1])), coef * np.nan_to_num(self.fill)
        own, squares, total = (
            np.add.reduceat(each, starts, axis=1)
            for each in (coef**2 * self.variance, terms**2, terms)
        )
        np.multiply.at(own.T, self.apart.variable, 1 - share[:, None])
        np.add.at(own.T, self.apart.variable, (of_apart**2 * share * (1 - share)).T)
        # Two levels of one category have a covariance of minus the product of their shares.
        return (X != X) @ np.maximum(own + (squares - total**2), 0).T

    def own_cells(self, X: Any) -> Any:
        """Return the own columns for the variables X, with every value and gap as it is."""
        return _spread(X, self.levels)

    def matrix(self, X: Any, complete: bool = False) -> Any:
        """Return the models' matrix for the variables X, which may be known to be ``complete``."""
        rest, added = self.apart.split(X)
        filled = _spread(rest, self.levels)
        if (rest is not X or not complete) and has_gaps(rest):
            filled = fill_missing(filled, self.fill)
            if has_gaps(filled):
                raise ValueError(
                    "X contains NaN, and this model was saved without values to put in their "
                    "place. Fill them in, or fit it again."
                )
        if not len(self.flagged) + added.shape[1]:
            return filled
        flagged = X[:, self.flagged]
        flags = (flagged != flagged).astype(X.dtype)  # unlike isnan, this works on a sparse matrix
        return (
            sparse.hstack([filled, added, flags], "csr")
            if sparse.issparse(X)
            else np.hstack([filled, added, flags])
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
    apart: Apart,
    counts: Floats,
    flagged: Indices,
) -> tuple[Encoding, Any]:
    """Return the encoding of the variables X, whose tally is ``found``, and their matrix."""
    rest, _ = apart.split(X)
    spread = _spread(rest, levels)
    columns = found if spread is X else tally(spread, counts)
    is_flag = columns.gappy & (columns.low == columns.high)  # as in `flag_fill_values`
    fill = np.where(is_flag, columns.low == 0, columns.mean)
    encoding = Encoding(
        levels=levels,
        limits=limits,
        apart=apart,
        fill=fill,
        variance=columns.variance,
        flagged=flagged,
    )
    is_ready = rest is X and counts.all() and not found.gappy.any()
    return encoding, spread if is_ready else encoding.matrix(X)
