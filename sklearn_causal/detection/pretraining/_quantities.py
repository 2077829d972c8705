"""The quantities of a simulated cohort: how they act on each other, and how they are recorded."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from ..._typing import Array
from ._study import Study, cut, standardise

Effects = dict[int, float]


class Scale(NamedTuple):
    """How a level is written down, and whether it is the written value that acts on others.

    With a ``sign`` of -1 the rare values lie at the low end of the level.
    """

    write: Callable[[Array], Array]
    acts: bool
    binary: bool
    sign: int


def scaled(inputs: Effects, factor: float) -> Effects:
    """Multiply every effect."""
    return {i: factor * weight for i, weight in inputs.items()}


class Cohort(Study):
    """A study that knows what was fixed before it, what is hidden and what came earlier."""

    def __init__(self, rng: np.random.Generator, n: int) -> None:
        super().__init__(rng, n)
        # Bad things go together, so few effects run against the rest.
        self.upward, self.bent = 1 - self.between(0.03, 0.45), rng.uniform(0, 0.5)
        self.strength, self.confounding = self.between(0.65, 1.8), self.between(0.2, 1.6)
        self.density, self.blur = rng.uniform(0.55, 1.7), rng.uniform(0, 0.9)
        self.hindsight = rng.uniform(0.5, 1)
        self.kinds = self.simplex([2.0, 1.7, 0.7, 0.6])[0]
        self.commonest = self.pick([0.15, 0.5, 0.6], [1, 2, 2])
        self.fixed: dict[int, tuple[float, float]] = {}  # how often and how strongly each acts
        self.arms: list[int] = []
        self.traits: list[int] = []
        self.past: list[int] = []
        self.influence: dict[int, float] = {}
        self.at_entry = True
        self.calendar: tuple[int, Array] | None = None  # the date of entry: its node and values

    def effect(self, typical: float) -> float:
        """Most effects are near the typical size, and a few are several times larger."""
        size = min(typical * np.exp(0.75 * self.rng.normal()), 2.5)
        return size if self.chance(self.upward) else -size

    def effects(self, nodes: list[int], share: float, typical: float) -> Effects:
        return {i: self.effect(typical) for i in nodes if self.chance(share)}

    def background(self, reach: float = 1.0) -> Effects:
        """Draw the effects of what was fixed before the study, recorded or not."""
        inputs = self.effects(self.traits, 0.6, 0.35 * self.confounding)
        for i, (share, typical) in self.fixed.items():
            inputs |= self.effects([i], share * reach, typical)
        return inputs

    def history(self, expected: float) -> Effects:
        """Draw the effects of about so many earlier measurements."""
        share = min(expected * self.density / max(len(self.past), 1), 0.85)
        inputs: Effects = {}
        for i in self.past:
            influence = self.influence.get(i, 1.0)
            inputs |= self.effects(
                [i], min(share * influence, 0.95), 0.19 * self.strength * influence**0.5
            )
        return inputs

    def signal(self, inputs: Effects) -> Array:
        """Sum the effects, some of them bent or depending on another cause."""
        total = np.zeros(self.n)
        for i, weight in inputs.items():
            x = self.values[i]
            if abs(weight) < 1 and self.chance(self.bent):
                partner = self.pick([x, self.values[self.pick(list(inputs))]])
                x = standardise(x * (1 + 0.35 * self.rng.normal() * partner))
            total += weight * x
        return total

    def scale(self, kind: str | None = None) -> Scale:
        """Draw a way to write a quantity down."""
        rng, sign = self.rng, self.pick([1, -1], [4, 1])
        # Covariates at entry are more often grades; outcomes are more often counts and costs.
        usual = [1.35, 1, 1.3, 0.6] if self.at_entry else [1.15, 1, 0.55, 1.5]
        kind = kind or self.pick(["real", "binary", "ordinal", "count"], self.kinds * usual)
        if kind == "binary":
            share = 1 - self.between(self.commonest / 12, self.commonest)
            share = rng.uniform(0.4, 0.8) if self.chance(self.commonest / 2) else share
            return Scale(lambda z: cut(z, [share]), self.chance(0.5), True, sign)
        if kind == "ordinal":
            shares = self.simplex(np.full(self.pick([3, 3, 4, 4, 5, 5, 7, 11, 17]), 2.0))[
                0
            ].cumsum()
            return Scale(lambda z: cut(z, shares[:-1]), self.chance(0.4), False, sign)
        if kind == "count":
            mean, spread = self.between(0.1, 8), rng.uniform(0.6, 1.5)
            return Scale(
                lambda z: rng.poisson(mean * np.exp(spread * z.clip(max=4))), False, False, sign
            )
        usual = [3.5, 5.2, 1, 0.5] if self.at_entry else [3.5, 4.6, 1.4, 1]
        form = self.pick(["symmetric", "skewed", "bounded", "cost"], usual)
        skew = self.between(0.1, 1) if form == "skewed" else 0.02
        shift, step = rng.normal(), self.between(0.02, 0.5) if self.chance(0.4) else 1e-5

        def write(z: Array) -> Array:
            if form == "bounded":
                return np.rint(4 * expit(1.5 * z + 1.5 * shift) / step)
            if form == "cost":
                return np.exp(z) * (z > 0.7 * shift - 0.3)
            return np.rint(np.expm1(skew * z) / skew / step)

        return Scale(write, self.chance(0.25), False, sign)

    def measure(self, inputs: Effects, scale: Scale, label_odds: float, noise: float = 1.0) -> int:
        """Add a quantity that has these causes, and its column."""
        level = standardise(self.signal(inputs) + noise * self.noise())
        error = self.blur * self.rng.random() * (not scale.acts)
        blurred = (level + error * self.normal()) / np.hypot(1, error)
        column = scale.sign * scale.write(scale.sign * blurred)
        node = self.node(standardise(column) if scale.acts else level, inputs)
        self.influence[node] = self.between(0.5, 2.5) * (1.15 if self.at_entry else 1.9)
        # A table is gathered around a quantity that its other columns explain.
        explained = sum(w * w for i, w in inputs.items() if i in self.recorded)
        return self.record(node, column, label_odds * (0.15 + min(explained, 0.6)))
