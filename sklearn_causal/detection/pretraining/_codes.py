"""A prior of health records: one outcome among many weak causes, effects and bystanders."""

import numpy as np

from ..._typing import Array
from ._study import Study, cut, standardise


def _column(s: Study, kind: str, signal: Array, rates: tuple[float, float]) -> Array:
    """Draw a code's count or presence, or a measurement; the signal is a log rate or a shift."""
    if kind == "measurement":
        return signal + s.normal()
    if kind == "grade":
        return cut(signal + s.normal(), np.sort(s.rng.uniform(0.15, 0.95, s.pick([1, 1, 2, 4]))))
    rate = s.between(*rates) * np.exp(np.minimum(signal - signal.mean(), 4))
    if kind == "presence":
        return (s.rng.random(s.n) * (1 + rate) < rate).astype(np.int8)
    if kind == "episodes":  # a condition is present or not, and is then coded several times
        present = s.rng.random(s.n) * (1 + rate) < rate
        return present * (1 + s.rng.poisson(s.between(0.2, 4), s.n))
    return s.rng.poisson(rate)


def simulate_codes(rng: np.random.Generator, n: int, size: int) -> Study:
    """Simulate ``n`` patients and ``size`` columns, of which one is the outcome."""
    s = Study(rng, n)
    kinds = ["count", "presence", "episodes", "measurement", "grade"]
    mix = s.pick([*np.eye(5)[:4], s.simplex([1, 1, 0.5, 1, 1])[0]], [4, 2, 1, 2, 2.5])
    commonest = s.between(0.1, 2)
    rates = max(commonest / s.between(3, 60), min(20 / n, commonest / 2)), commonest
    upward, strength = s.pick([1, 0.85, 0.55]), s.between(0.5, 1.8)
    # Those who use more health care collect more of every code.
    use = s.node(s.normal())
    use_effect = s.between(0.15, 1) * s.chance(0.35 if mix[3] == 1 else 0.75)
    use_spread = s.pick([0, 0.3, 0.6])
    conditions = [
        s.node(
            standardise(cut(s.normal(), [rng.uniform(0.6, 0.95)])) if s.chance(0.6) else s.normal()
        )
        for _ in range(rng.integers(1, 3 + size // 10))
    ]
    linked, comorbid = s.pick([0, 0.3, 1], [4, 3, 2]), s.pick([0, 0.2, 0.6], [5, 3, 2])

    def weights(nodes: list[int], low: float, high: float) -> dict[int, float]:
        return {i: s.between(low, high) * (1 if s.chance(upward) else -1) for i in nodes}

    def add(inputs: dict[int, float], peers: list[int]) -> int:
        inputs = weights(s.some(peers, rng.poisson(linked)), 0.1, 0.7) | inputs
        inputs = weights(s.some(conditions, s.chance(comorbid)), 0.15, 0.8) | inputs
        signal = use_effect * np.exp(use_spread * rng.normal()) * s.values[use]
        for i, weight in inputs.items():
            signal = signal + weight * np.minimum(s.values[i], 3.5)
        column = _column(s, s.pick(kinds, mix), signal, rates)
        acts = np.minimum(column, 1) if saturates and column.dtype.kind == "i" else column
        parents = [*inputs, use] if use_effect else inputs
        return s.record(s.node(standardise(acts), parents), column, 0.3 / size)

    saturates = s.chance(0.3)
    present = rng.random(6) < [0.4, 0.95, 0.6, 0.55, 0.8, 0.8]
    roles = s.simplex(np.array([1, 3, 2, 2, 3, 3]) * present + 1e-3)[0]
    n_remote, n_causes, n_sequels, n_markers, n_others, n_effects = rng.multinomial(size - 1, roles)
    remote: list[int] = []
    causes: list[int] = []
    for _ in range(n_remote):
        remote.append(add({}, remote))
    for _ in range(n_causes):
        causes.append(add(weights(s.some(remote, rng.poisson(0.8)), 0.2, 0.9), causes))
    bystanders: list[int] = []
    for _ in range(n_sequels):
        sources = s.some(causes + remote, 1 + rng.poisson(0.2))
        bystanders.append(add(weights(sources, 0.25, 1.1), bystanders))
    for _ in range(n_markers):
        bystanders.append(add(weights(s.some(conditions, 1), 0.25, 1.2), bystanders))
    for _ in range(n_others):
        bystanders.append(add({}, bystanders))

    risks = weights(causes, s.pick([0.15, 0.4]), 1)
    scale = s.between(0.7, 3) / np.sqrt(sum(w * w for w in risks.values()) + 0.3)
    risks = {i: scale * weight for i, weight in risks.items()}
    risks |= weights(s.some(conditions, len(conditions) * (n_markers > 0)), 0.2, 1)
    risks |= weights([use] * s.chance(0.5), 0.1, 1)
    risk = rng.logistic(size=n) + sum(weight * s.values[i] for i, weight in risks.items())
    label = cut(risk, [1 - s.between(min(max(0.02, 40 / n), 0.4), 0.55)])
    outcome = s.record(s.node(label - label.mean(), risks), label, 2)
    effects: list[int] = []
    for _ in range(n_effects):
        inputs = weights(s.some(causes + bystanders, rng.poisson(linked / 2)), 0.1, 0.6)
        effects.append(add(inputs | weights([outcome], 0.35 * strength, 1.6 * strength), effects))
    return s
