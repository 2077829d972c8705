"""A prior of panels: laboratory values, scales or scans, all strongly correlated with each other.

Any share of a panel may cause the outcome, follow from it, or only share a hidden factor with it,
so correlation among columns must not by itself count for or against them.
"""

import numpy as np

from ..._typing import Array
from ._study import Effects, Study, cut, standardise


def _recorded(s: Study, form: str, level: Array) -> Array:
    if form == "skewed":
        return np.exp(s.log_uniform(0.2, 0.9) * level)
    if form == "graded":
        return cut(level, np.sort(s.rng.uniform(0.1, 0.95, s.pick([1, 1, 2, 4]))))
    return level


def simulate_panel(rng: np.random.Generator, n: int, size: int, markers: bool = False) -> Study:
    """Simulate ``n`` patients and ``size`` columns, of which one is the outcome.

    With ``markers``, the factor behind the whole panel causes the outcome, and few columns do.
    """
    s = Study(rng, n)
    forms, exact = ["normal", "skewed", "graded"], s.chance(0.6)
    mix = s.pick([*np.eye(3), s.dirichlet([2, 2, 1])], [4, 1.5, 1, 3.5])
    noise = s.normal if s.chance(0.5) else s.noise
    s.share_positive = s.pick([1, 0.85, 0.5])
    general = s.node(s.normal())
    groups = [s.node(noise()) for _ in range(1 + rng.poisson(size / 8))]
    # Loadings on the factor of the whole panel, on that of a group, and on the neighbour.
    whole, grouped, near = (s.log_uniform(0.25, 1.6) * s.chance(often) for often in (0.7, 0.5, 0.5))
    whole = s.log_uniform(0.4, 1.6) if markers else whole
    chained, uneven = s.chance(0.4), s.pick([0.05, 0.3, 0.6])

    def add_panel(inputs_by_column: list[Effects]) -> list[int]:
        nodes: list[int] = []
        neighbour = s.node(noise())
        for own in inputs_by_column:
            shared = {general: whole, s.pick(groups): grouped, neighbour: near}
            inputs = {i: w * np.exp(uneven * rng.normal()) for i, w in shared.items() if w} | own
            # Neighbours act on each other, or only overlap in what they measure.
            neighbour = s.node(noise())
            level = standardise(s.weighted_sum(inputs) + s.values[neighbour])
            column = _recorded(s, s.pick(forms, mix), level)
            node = s.node(standardise(column) if exact else level, [*inputs, neighbour])
            nodes.append(s.record(node, column, 0.1 / size))
            neighbour = node if chained else neighbour
        return nodes

    n_later = round((size - 1) * s.pick([0, rng.random(), 1], [4.5, 4.5, 1]))
    earlier = add_panel([{}] * (size - 1 - n_later))
    causes = s.some(earlier, round(len(earlier) * s.pick([1, rng.random(), 0.15], [4, 4, 1.5])))
    causes = causes[: s.pick([0, 1, 3], [5, 2, 1])] if markers else causes
    spread = s.pick([0.2, 0.8])
    risks = {i: s.signed(np.exp(spread * rng.normal())) for i in causes}
    hidden = s.some([general, *groups], s.pick([0, 1, 2], [5, 3, 1]) or not causes)
    hidden = [general, *hidden[1:]] if markers else hidden
    risks |= {i: s.signed(s.log_uniform(0.5, 2) * np.sqrt(1 + len(causes) / 3)) for i in hidden}
    risk = s.log_uniform(0.6, 3) * standardise(s.weighted_sum(risks)) + rng.logistic(size=n)
    label = cut(risk, [1 - s.log_uniform(min(max(0.03, 40 / n), 0.4), 0.55)])
    acting = label - label.mean() if s.chance(0.7) else standardise(risk) / 2
    outcome = s.record(s.node(acting, risks), label, 2)
    strength, reached = s.log_uniform(0.3, 2), s.pick([1, rng.uniform(0.2, 1)])
    later: list[Effects] = [{} for _ in range(n_later)]
    for own in later:
        own |= {i: s.signed(s.log_uniform(0.15, 0.8)) for i in s.some(earlier, rng.poisson(0.3))}
        if s.chance(reached):
            own[outcome] = s.signed(strength * np.exp(spread * rng.normal()))
    add_panel(later)
    return s
