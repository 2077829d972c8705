"""What becomes of the cells that lie outside their column's limits.

One such cell can outweigh all the others in a linear model. A code, such as 999, is a gap. Any
other remote value may be real, so it is treated in a way that is right in both cases: a cluster
gets a coefficient of its own, a lone one has no say in the fit, and one in a new row is used.
So is a new 88 or -1 that the column could reach, unless training showed it to be a code there.
"""

import warnings
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from .._typing import Array, Floats, Indices, Mask
from .codes import looks_like_code
from .tally import canonical
from .variables import Stretch, dense_columns, with_gaps
from .wild import FEW_VALUES, Limits

_FEW = 4  # rows, which are too few for a coefficient
# A new value is a code if it lies beyond the far limits by this many times their width: about 60
# training ranges in a short tail, and 550 in a long one.
_ABSURD = 5
_CHECK = "Correct them if they are slips of units. If they are real, give the column's logarithm."


class _Cells(NamedTuple):
    rows: Indices
    columns: Indices
    values: Array

    def only(self, which: Mask) -> "_Cells":
        return _Cells(self.rows[which], self.columns[which], self.values[which])

    def warn(self, names: NDArray[np.object_], fate: str, advice: str = _CHECK) -> None:
        if not len(self.rows):
            return
        affected, first, counts = np.unique(self.columns, return_index=True, return_counts=True)
        listed = ", ".join(
            f"{count:,} in {names[j]!r} (such as {self.values[k]:g} in row {self.rows[k]})"
            for j, k, count in zip(affected[:5], first, counts, strict=False)
        )
        warnings.warn(
            f"{len(self.rows):,} cell(s) in {len(affected):,} column(s) lie far from the other "
            f"training values, and {fate}: {listed}. {advice}",
            UserWarning,
            stacklevel=2,
        )


def _outside(X: Any, bounds: Floats) -> _Cells:
    """Return the cells outside their columns' bounds."""
    if not sparse.issparse(X):
        rows, columns = np.nonzero((bounds[0] > X) | (bounds[1] < X))
        return _Cells(rows, columns, X[rows, columns])
    # A column that is never near zero is stored nearly in full, and its zeros count too.
    full, cells = (bounds[0] > 0) | (bounds[1] < 0), X.tocoo()
    rows, places, values = _outside(X[:, full].toarray(), bounds[:, full])
    out = (cells.data < bounds[0, cells.col]) | (cells.data > bounds[1, cells.col])
    out &= ~full[cells.col]
    columns = np.append(np.flatnonzero(full)[places], cells.col[out])
    return _Cells(np.append(rows, cells.row[out]), columns, np.append(values, cells.data[out]))


def _without_codes(
    X: Any, cells: _Cells, limits: Limits, names: NDArray[np.object_], absurd: float
) -> tuple[Any, _Cells, _Cells]:
    """Return X with NaN for the codes among some cells, the remote ones, and the doubtful ones.

    A doubtful cell is within the far limits, but may as well be a code as real.
    """
    (low, high), (least, most) = limits.far[:, cells.columns], limits.real[:, cells.columns]
    beyond = np.maximum(low - cells.values, cells.values - high)
    suspect = looks_like_code(cells.values)
    is_code = suspect & ((cells.values < least) | (cells.values > most))
    is_code |= beyond > absurd * (high - low)
    codes = cells.only(is_code)
    advice = "They look like codes. If they are real, give the column in other units."
    codes.warn(names, "count as missing", advice)
    X = with_gaps(X, codes.rows, codes.columns)
    return X, cells.only((beyond > 0) & ~is_code), cells.only(suspect & (beyond <= 0) & ~is_code)


def tame_new_rows(X: Any, limits: Limits, names: NDArray[np.object_]) -> tuple[Any, Any]:
    """Return X with NaN for its codes, and the same with NaN for all cells in doubt."""
    cells = _outside(canonical(X), limits.near)
    X, remote, doubtful = _without_codes(X, cells, limits, names, _ABSURD)
    fate = "their rows' predictions are extrapolations"
    remote.warn(names, fate)
    doubtful.warn(names, fate, "If they are codes for missing, make them NaN.")
    rows, columns, _ = map(np.append, remote, doubtful)
    return X, with_gaps(X, rows, columns)


def _sides(cells: _Cells, limits: Limits) -> Iterator[tuple[int, int, Mask]]:
    """Group cells by their column, and by whether they lie below (0) or above (1) the rest."""
    above = cells.values > limits.near[1, cells.columns]
    for j, side in set(zip(cells.columns.tolist(), above.astype(int).tolist(), strict=True)):
        yield j, side, (cells.columns == j) & (above == side)


def _with_codes_seen(X: Any, cells: _Cells, limits: Limits) -> tuple[Limits, list[Stretch]]:
    """Let the outlying training cells show which of the usual codes are codes in their column.

    An 88 is real among a cluster of 80 to 95. Where it repeats in a column of a few values it may
    be a dose, and is returned as a stretch to stand apart. Otherwise it is a code.
    """
    near, real, doses = limits.near.copy(), limits.real.copy(), []
    for j, side, own in _sides(cells, limits):
        sign, suspect = 2 * side - 1, looks_like_code(cells.values[own])
        outwards = sign * cells.values[own]
        # Beyond a spike such as 999, a long tail goes on with values that are not remote.
        others = outwards[~suspect & (outwards > sign * limits.far[side, j])]
        edge = sign * real[side, j]
        if clustered := len(others) > _FEW:
            edge = max(edge, np.sort(others)[-2])  # not the last, which may be a slip
        for code, count in zip(*np.unique(outwards[suspect], return_counts=True), strict=True):
            if code > edge or (clustered and count < len(others) and code > others.min()):
                continue
            if count > _FEW and not len(others) and _has_few_values(X, j):
                doses.append((j, sign * code, sign * code))
                near[side, j] = sign * code
            else:
                edge = code - 0.5
        real[side, j] = sign * edge
    return replace(limits, near=near, real=real), doses


def _has_few_values(X: Any, j: int) -> bool:
    return len(np.unique(dense_columns(X, [j]))) < FEW_VALUES


def tame_training_rows(
    X: Any, limits: Limits, labels: Array, weight: Floats, names: NDArray[np.object_]
) -> tuple[Any, Limits, list[Stretch]]:
    """Return X with NaN for codes and lone remote cells, its new limits, and any clusters."""
    cells = _outside(canonical(X), limits.near)
    limits, clusters = _with_codes_seen(X, cells.only(weight[cells.rows] > 0), limits)
    X, remote, _ = _without_codes(X, cells, limits, names, np.inf)
    far = limits.far.copy()
    lone, clustered = np.zeros((2, len(remote.rows)), dtype=bool)
    for j, side, own in _sides(remote, limits):
        if labels.dtype != bool and _on_the_line(X, j, remote.only(own), limits, labels[0], weight):
            far[side, j] = np.inf if side else -np.inf
        elif weight[remote.rows[own]].sum() > _FEW * weight.mean():
            clusters.append((j, far[1, j], np.inf) if side else (j, -np.inf, far[0, j]))
            far[side, j] = np.inf if side else -np.inf
            clustered |= own
        else:
            lone |= own
    remote.only(clustered).warn(names, "get a coefficient of their own")
    remote.only(lone).warn(names, "have no say in the fit")
    X = with_gaps(X, remote.rows[lone], remote.columns[lone])
    return X, replace(limits, far=far), clusters


def _on_the_line(X: Any, j: int, cells: _Cells, limits: Limits, y: Floats, weight: Floats) -> bool:
    """Tell whether the other rows' line predicts y at these cells better than their mean does."""
    x = dense_columns(X, [j])[:, 0]
    rest = (limits.far[0, j] <= x) & (x <= limits.far[1, j])
    x, y = (values - np.average(values[rest], weights=weight[rest]) for values in (x, y))
    slope = (weight * x)[rest] @ y[rest] / ((weight * x)[rest] @ x[rest])
    x, y, weight = x[cells.rows], y[cells.rows], weight[cells.rows]
    return bool(weight @ abs(y - slope * x) < weight @ abs(y))
