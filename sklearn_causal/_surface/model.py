"""The mean of an outcome, as a sum of terms of which some act through the link of an index::

    mean = fixed . gamma + sum of the outer terms + link(u),    u = sum of the inner terms
    link(u) = (1 + slope) (exp(bend u) - 1) / bend + sum_k height_k tanh((u - centre_k) / width)

The fixed columns are 1, the treatment and any that the caller forces in. The slope, the bend and
the heights are each linear in the treatment. So a treatment may scale the outcome, act by the
subject's risk, or make one arm exponential and the other straight, with a few numbers where
products would take many. The last terms, the waves, give the link a floor or a ceiling. For
an outcome with bounds, all this is the predictor of a :class:`Response`.

Beside the terms there is a diffuse part, which ``diffuse.py`` describes.
"""

from collections.abc import Callable
from typing import NamedTuple, Self

import numpy as np

from .._parts import part
from .._typing import Array, Floats, Indices, Mask
from .terms import compiled, evaluate

# Saved models do not hold these five, so a change to one needs a field and a migration.
_STEEPEST = 4.0  # beyond this value of bend * u, the exponential goes on as a straight line
_WAVES, _WAVE_WIDTH = np.array([-0.8, -0.25, 0.25, 0.8]), 0.45
N_LINES, FARTHEST = 40, 4.0  # of the diffuse part, which takes no input as farther from zero

SLOPE, BEND, N_SHAPES = 0, 1, 2 + len(_WAVES)


class Response(NamedTuple):
    """How the outcome follows the predictor. By default, as in least squares."""

    mean: Callable[[Floats], Floats] = np.asarray
    slope: Callable[[Floats], Floats] = np.ones_like  # of the mean, as a function of the mean
    variance: Callable[[Floats], Floats] = np.ones_like  # likewise, and about 1 on average
    has_tails: bool = True


class Link(NamedTuple):
    """The index's part of the mean, and its derivatives."""

    value: Floats
    by_index: Floats
    by_shape: list[Floats]  # by the slope, the bend, and the height of each wave


def link(index: Floats, controls: Floats, coef: Floats) -> Link:
    """Evaluate (..., n) indices. ``coef`` is (..., N_SHAPES, 1 + n_controls)."""
    slope, bend, *heights = np.moveaxis(coef[..., :1] + coef[..., 1:] @ controls.T, -2, 0)
    slope, bend = 1 + slope, np.where(np.abs(bend) < 1e-4, 1e-4, bend)
    near = np.clip(bend * index, -30, _STEEPEST)
    growth = np.exp(near)
    curve = (growth * (1 + bend * index - near) - 1) / bend
    value, by_index = slope * curve, slope * growth
    by_shape = [curve, slope * (growth * index - curve) / bend]
    for centre, height in zip(_WAVES, heights, strict=True):
        by_shape.append(wave := np.tanh((index - centre) / _WAVE_WIDTH))
        value, by_index = value + height * wave, by_index + height / _WAVE_WIDTH * (1 - wave**2)
    return Link(value, by_index, by_shape)


def as_values(inputs: Floats, controls: Floats) -> Array:
    """Return the columns that terms refer to, as rows, in single precision."""
    # Rounding makes ties of values that differ by rounding error alone.
    return np.ascontiguousarray(np.hstack([inputs, controls]).T.round(6), np.float32)


def features(directions: Floats, values: Array) -> Array:
    """Return the diffuse part's lines and then its cosines, as (features, n)."""
    inputs, weights = values[: directions.shape[1] - 1], directions.astype(np.float32)
    result = weights[:, :1] + weights[:, 1:] @ inputs.clip(-FARTHEST, FARTHEST)
    result[N_LINES:] = np.cos(result[N_LINES:]) * (2 / len(result[N_LINES:])) ** 0.5
    return result


def diffuse_sums(coef: Floats, features: Array, controls: Floats) -> Floats:
    """Sum (..., 1 + n_controls, features) coefficients' parts outside the index and inside it."""
    inside = coef[..., 0, :N_LINES] @ features[:N_LINES]
    each = np.tensordot(coef, features, 1)
    return np.stack([each[..., 0, :] - inside + np.sum(each[..., 1:, :] * controls.T, -2), inside])


@compiled
def _sum_terms(
    factors: Floats, limits: Floats, places: Indices, coef: Floats, values: Array, sums: Floats
) -> None:
    """Add each term, times each of its two coefficients, to its place in ``sums``."""
    column = np.empty(values.shape[1], np.float32)
    for k in range(len(factors)):
        evaluate(factors[k], values, column)
        for version in range(2):
            total, weight = sums[version, places[k]], coef[k, version]
            for i in range(len(column)):
                total[i] += weight * min(max(column[i], limits[k, 0]), limits[k, 1])


@part
class Surface:
    """Draws from the posterior, each with its own terms and link.

    An axis of length 2 holds a coefficient's mode given those, and a draw of its error.
    """

    columns: Indices  # of the inputs and the controls, side by side, that the terms refer to
    ranges: Array  # (2, columns): their lowest and highest values in training
    counts: Indices  # (draws,): how many of the terms each has
    factors: Floats  # (terms, 3, 4)
    # A product may be far larger under a treatment that its subjects never had, so it is held
    # within the values that it took in training.
    limits: Floats  # (terms, 2)
    inside: Mask  # (terms,)
    term_coef: Floats  # (terms, 2)
    index_origin: Floats  # (draws, 2)
    link_coef: Floats  # (draws, N_SHAPES, 1 + n_controls)
    fixed_coef: Floats  # (draws, 2, 1 + n_controls + forced columns)
    directions: Floats  # (chains, features, 1 + inputs); each chain gave equally many draws
    diffuse_coef: Floats  # (draws, 1 + n_controls, features)

    @classmethod
    def joined(cls, surfaces: list[Self]) -> Self:
        """Pool the draws of surfaces on the same columns."""
        each = list(map(vars, surfaces))
        pooled = {name: np.concatenate([one[name] for one in each]) for name in each[0]}
        return cls(**pooled | {name: each[0][name] for name in ("columns", "ranges")})

    def _draws(self, values: Array, controls: Floats, forced: Floats) -> Floats:
        """Return, as (2, draws, n), each draw's predictor at its mode, and its error."""
        n, n_draws = len(controls), len(self.counts)
        sums = np.zeros((2, 2 * n_draws, n))
        places = 2 * np.repeat(np.arange(n_draws), self.counts) + self.inside
        limits, coef, values = map(np.ascontiguousarray, (self.limits, self.term_coef, values))
        _sum_terms(self.factors, limits, places, coef, values, sums)
        within = values.clip(*self.ranges[..., None])
        by_chain = zip(
            np.split(self.diffuse_coef, len(self.directions)), self.directions, strict=True
        )
        diffuse = [diffuse_sums(coef, features(own, within), controls) for coef, own in by_chain]
        sums[0] += np.hstack(diffuse).swapaxes(0, 1).reshape(sums.shape[1:])
        index, index_error = sums[:, 1::2] - self.index_origin.T[..., None]
        bent = link(index, controls, self.link_coef)
        fixed = self.fixed_coef @ np.vstack([np.ones(n), controls.T, forced.T])
        return fixed.swapaxes(0, 1) + sums[:, ::2] + [bent.value, bent.by_index * index_error]

    def predict(
        self, inputs: Floats, controls: Floats, forced: Floats, response: Response
    ) -> tuple[Floats, Floats]:
        """Return the mean, and (1 + draws, n) deviations whose squares sum to its variance."""
        values = as_values(inputs, controls)[self.columns]
        draws, (low, high) = self._draws(values, controls, forced), self.ranges[..., None]
        # Ramps are level beyond the range of training. The trend goes on instead, by as much as it
        # changes over the same distance within the range, and may be off by as much again.
        edge, beyond = values.clip(low, high), np.zeros(draws.shape)
        if (far := np.any(edge != values, axis=0)).any():
            mirrored = self._draws((2 * edge - values)[:, far], controls[far], forced[far])
            beyond[..., far] = draws[..., far] - mirrored
        modes, errors = draws + beyond
        means = response.mean(modes)
        slopes = response.slope(means)
        # Chains stay apart mostly because each is stuck with errors of its own, which pooling
        # averages out. So their offsets count only as the standard error of their mean.
        n_chains = len(self.directions)
        own = np.repeat([c.mean(0) for c in np.split(means, n_chains)], len(means) // n_chains, 0)
        offsets = (own - means.mean(0)) / np.sqrt(max(n_chains - 1, 1))
        deviations = (means - own + offsets + slopes * errors) / np.sqrt(len(means))
        return means.mean(0), np.vstack([deviations, np.mean(slopes * beyond[0], axis=0)])
