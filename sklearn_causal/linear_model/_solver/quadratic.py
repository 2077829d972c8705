"""Two ways to minimise the penalised quadratic model of the loss on a working set.

Both centre the columns under the curvature, which separates the intercept from the rest. Both add
to each column's curvature a ridge of ``dampings * |violation of optimality|``. That caps how far
one step can move a prediction, where a plain Newton step on a rare code would overshoot many times
over, and it vanishes at the optimum.

``v`` holds the working set's coefficients, then the intercept; ``h`` is each row's curvature.
"""

import numpy as np
from numpy.typing import DTypeLike
from scipy.linalg import blas, lapack

from ..._typing import Floats, Indices
from . import kernels
from .design import Design, SparseDesign
from .losses import Evaluation
from .working_set import WorkingSet


def rounding_error(dtype: DTypeLike) -> float:
    """Return the relative error of a Gram matrix that was summed in this precision."""
    return max(float(np.finfo(dtype).eps), 1e-14)


def above_rounding(diagonal: Floats, centre: Floats, total: float, dtype: DTypeLike) -> Floats:
    """Raise a Gram matrix's diagonal enough to keep duplicate columns positive definite."""
    diagonal = np.abs(diagonal)
    return diagonal + 8 * rounding_error(dtype) * (diagonal + total * centre**2) + 1e-30


def needs_precision(penalty: Floats, total: float) -> bool:
    """Say whether unpenalised columns can form valleys that single precision would hide."""
    return bool(np.count_nonzero(penalty < 1e-5 * np.sqrt(total)) > 1)


class GramModel:
    """An explicit Gram matrix, kept up to date between rebuilds by BFGS updates.

    A ``precise`` model works in double precision, and always follows its sweeps with a linear
    solve. ``progress`` is how far the objective has fallen since the matrix was built.
    """

    def __init__(self, design: Design, chosen: Indices, h: Floats, precise: bool) -> None:
        self.precise, dtype = precise, np.float64 if precise else design.dtype
        self.design, self.columns, self.progress = design, chosen, 0.0
        self._last: tuple[Floats, Floats] | None = None  # the coefficients, and the gradient there
        centre, self.gram = design.gram(chosen, h, dtype)
        total, self.centre = h.sum(), np.append(centre, 0.0)
        self.H = np.zeros((len(self.centre), len(self.centre)))
        self.H[:-1, :-1], self.H[-1, -1] = self.gram, total
        np.fill_diagonal(self.H, above_rounding(self.H.diagonal(), self.centre, total, dtype))

    def minimise(
        self, start: Floats, at: Evaluation, penalty: Floats, dampings: Floats, goal: float
    ) -> tuple[Floats, float]:
        """Return the step to the model's minimum, and the decrease that it predicts."""
        if self._last is None or start is not self._last[0]:
            gradient = np.append(self.design.dots(self.columns, at.gradient), at.gradient.sum())
            gradient -= gradient[-1] * self.centre
            if self._last is not None:
                self._update(start - self._last[0], gradient - self._last[1])
            self._last = start, gradient
        initial = self._last[1]
        violation = np.where(
            start != 0, np.abs(initial + np.copysign(penalty, start)), np.abs(initial) - penalty
        )
        ridge = dampings * np.maximum(violation, 0)
        v, slope = start.copy(), initial.copy()
        n_sweeps = max(20, len(v) // 5)  # about the cost of one solve on the support
        for attempt in range(30):
            swept = kernels.gram_sweeps(self.H, ridge, slope, penalty, v, n_sweeps, goal)
            if swept and (attempt > 0 or not self.precise):
                break
            for _ in range(1 + 2 * attempt):
                if not solve_on_support(self.H, ridge, slope, penalty, v):
                    break
        step = v - start
        decrease = penalty @ (np.abs(start) - np.abs(v)) - step @ (initial + slope) / 2
        step[-1] -= self.centre @ step
        return step, decrease

    def _update(self, step: Floats, change: Floats) -> None:
        """Make the matrix agree with the change of gradient that a step brought (BFGS)."""
        step = np.append(step[:-1], step[-1] + self.centre @ step)
        expected = self.H @ step
        seen, modelled = step @ change, step @ expected
        if 0 < 0.01 * modelled < seen:
            pair, scale = np.array([change, expected]).T, np.array([1 / seen, -1 / modelled])
            blas.dgemm(1.0, pair * scale, pair, 1.0, self.H.T, trans_b=True, overwrite_c=True)


def solve_on_support(H: Floats, ridge: Floats, slope: Floats, penalty: Floats, v: Floats) -> bool:
    """Take a Newton step on the nonzero coefficients, in place; True if one became zero.

    Coordinate descent is slow on correlated columns, and this step is not.
    """
    support = np.flatnonzero((v != 0) | (penalty == 0))
    block = H[support].take(support, axis=1)
    block.flat[:: len(support) + 1] += ridge[support]
    old, cost = v[support], penalty[support]
    _, direction, failed = lapack.dposv(block.T, -slope[support] - np.copysign(cost, old))
    if failed:
        return False
    zero_at = np.full(len(old), np.inf)
    np.divide(-old, direction, out=zero_at, where=(direction * old < 0) & (cost > 0))
    safe = zero_at.min(initial=1.0)
    for length in (*(t for t in (1, 0.5, 0.2, 0.05) if t > safe), safe):
        new = np.where(zero_at <= length, 0.0, old + length * direction)
        move = new - old
        if move @ (slope[support] + block @ move / 2) < cost @ (np.abs(old) - np.abs(new)):
            step = np.zeros(len(v))
            step[support], v[support] = move, new
            slope += H @ step + ridge * step
            return bool(safe < 1)
    return False


def subsample_weights(h: Floats, size: int) -> Floats:
    """Move the row weights h onto about ``size`` rows, spaced evenly along their running sum."""
    spacing = h.sum() / size
    hits = np.diff(np.floor(np.cumsum(h) / spacing + 0.5), prepend=0)
    return hits * spacing


def minimise_by_sweeps(
    design: SparseDesign,
    working: WorkingSet,
    at: Evaluation,
    penalty: Floats,
    dampings: Floats,
    share: float,
    goal: float,
    shuffled: bool = False,
) -> tuple[Floats, float]:
    """Return the step and its predicted decrease without a Gram matrix, by passes over the data.

    They end when one adds no more than ``share`` of the decrease.
    """
    chosen, start = working.columns, working.coef
    u, h = at.gradient.astype(design.dtype), at.curvature.astype(design.dtype)
    totals = np.array([h.sum(dtype=np.float64), u.sum(dtype=np.float64)])
    terms = np.zeros((5, len(start)))
    terms[0], terms[1] = penalty, dampings
    v, visit, sizes = start.copy(), np.arange(len(chosen)), design.sizes[chosen]
    decrease, work = totals[1] ** 2 / (2 * totals[0]), sizes.sum() + 1
    eps = 1e-3 * goal
    for sweep in range(200):
        if shuffled:
            kernels.shuffle(visit, sweep)
        least = max(eps, share**2 * decrease) / work
        gained = kernels.sparse_sweep(
            design.matrix, chosen, visit, h, u, totals, terms, v, start, sweep == 0, least
        )
        decrease += gained
        if gained <= share * decrease + eps:
            break
        visit = np.flatnonzero(v[:-1])
    v[-1] -= totals[1] / totals[0]
    return v - start, decrease
