"""A prior of panels: laboratory values, scales or scans, all strongly correlated with each other.

Any share of a panel may cause the outcome, follow from it, or only share a hidden factor with it,
so correlation among columns must not by itself count for or against them.
"""

import numpy as np

from ..._typing import Array
from ._study import Study, cut, standardise


def _written(s: Study, form: str, level: Array) -> Array:
    if form == "skewed":
        return np.exp(s.between(0.2, 0.9) * level)
    if form == "graded":
        return cut(level, np.sort(s.rng.uniform(0.1, 0.95, s.pick([1, 1, 2, 4]))))
    return level


def simulate_panel(rng: np.random.Generator, n: int, size: int, markers: bool = False) -> Study:
    """Simulate ``n`` patients and ``size`` columns, of which one is the outcome.

    With ``markers``, the factor behind the whole panel causes the outcome, and few columns do.
    """
    s = Study(rng, n)
    forms, exact = ["normal", "skewed", "graded"], s.chance(0.6)
    mix = s.pick([*np.eye(3), s.simplex([2, 2, 1])[0]], [4, 1.5, 1, 3.5])
    noise = s.normal if s.chance(0.5) else s.noise
    upward = s.pick([1, 0.85, 0.5])
    general = s.node(s.normal())
    groups = [s.node(noise()) for _ in range(1 + rng.poisson(size / 8))]
    # Columns go together through the whole panel, through a group, and through their neighbours.
    whole, grouped, near = (s.between(0.25, 1.6) * s.chance(often) for often in (0.7, 0.5, 0.5))
    whole = s.between(0.4, 1.6) if markers else whole
    chained, even = s.chance(0.4), s.pick([0.05, 0.3, 0.6])

    def signed(weight: float) -> float:
        return weight if s.chance(upward) else -weight

    def combined(inputs: dict[int, float]) -> Array:
        return sum((weight * s.values[i] for i, weight in inputs.items()), np.zeros(n))

    def add_panel(inputs_by_column: list[dict[int, float]]) -> list[int]:
        nodes: list[int] = []
        neighbour = s.node(noise())
        for own in inputs_by_column:
            shared = {general: whole, s.pick(groups): grouped, neighbour: near}
            inputs = {i: w * np.exp(even * rng.normal()) for i, w in shared.items() if w} | own
            # Neighbours act on each other, or only overlap in what they measure.
            neighbour = s.node(noise())
            level = standardise(combined(inputs) + s.values[neighbour])
            column = _written(s, s.pick(forms, mix), level)
            node = s.node(standardise(column) if exact else level, [*inputs, neighbour])
            nodes.append(s.record(node, column, 0.1 / size))
            neighbour = node if chained else neighbour
        return nodes

    n_later = round((size - 1) * s.pick([0, rng.random(), 1], [4.5, 4.5, 1]))
    earlier = add_panel([{}] * (size - 1 - n_later))
    causes = s.some(earlier, round(len(earlier) * s.pick([1, rng.random(), 0.15], [4, 4, 1.5])))
    causes = causes[: s.pick([0, 1, 3], [5, 2, 1])] if markers else causes
    spread = s.pick([0.2, 0.8])
    risks = {i: signed(np.exp(spread * rng.normal())) for i in causes}
    hidden = s.some([general, *groups], s.pick([0, 1, 2], [5, 3, 1]) or not causes)
    hidden = [general, *hidden[1:]] if markers else hidden
    risks |= {i: signed(s.between(0.5, 2) * np.sqrt(1 + len(causes) / 3)) for i in hidden}
    risk = s.between(0.6, 3) * standardise(combined(risks)) + rng.logistic(size=n)
    label = cut(risk, [1 - s.between(min(max(0.03, 40 / n), 0.4), 0.55)])
    acts = label - label.mean() if s.chance(0.7) else standardise(risk) / 2
    outcome = s.record(s.node(acts, risks), label, 2)
    strength, reached = s.between(0.3, 2), s.pick([1, rng.uniform(0.2, 1)])
    later = [
        {i: signed(s.between(0.15, 0.8)) for i in s.some(earlier, rng.poisson(0.3))}
        | ({outcome: signed(strength * np.exp(spread * rng.normal()))} if s.chance(reached) else {})
        for _ in range(n_later)
    ]
    add_panel(later)
    return s
