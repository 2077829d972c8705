"""A prior of health records: one outcome among many weak causes, effects and bystanders."""

import numpy as np

from ..._typing import Array
from ._study import Effects, Study, cut, standardise


def _column(s: Study, kind: str, signal: Array, rates: tuple[float, float]) -> Array:
    """Draw a code's count or presence, or a measurement; the signal is a log rate or a shift."""
    if kind == "measurement":
        return signal + s.normal()
    if kind == "grade":
        return cut(signal + s.normal(), np.sort(s.rng.uniform(0.15, 0.95, s.pick([1, 1, 2, 4]))))
    rate = s.log_uniform(*rates) * np.exp(np.minimum(signal - signal.mean(), 4))
    if kind == "presence":
        return (s.rng.random(s.n) * (1 + rate) < rate).astype(np.int8)
    if kind == "episodes":  # a condition is present or not, and is then coded several times
        present = s.rng.random(s.n) * (1 + rate) < rate
        return present * (1 + s.rng.poisson(s.log_uniform(0.2, 4), s.n))
    return s.rng.poisson(rate)


def simulate_codes(rng: np.random.Generator, n: int, size: int) -> Study:
    """Simulate ``n`` patients and ``size`` columns, of which one is the outcome.

    Each other column is a cause of the outcome, a remote cause (a cause of those), an effect of
    it, or a bystander: an effect of a cause, a marker of a hidden condition, or neither.
    """
    s = Study(rng, n)
    kinds = ["count", "presence", "episodes", "measurement", "grade"]
    mix = s.pick([*np.eye(5)[:4], s.dirichlet([1, 1, 0.5, 1, 1])], [4, 2, 1, 2, 2.5])
    commonest = s.log_uniform(0.1, 2)
    rates = max(commonest / s.log_uniform(3, 60), min(20 / n, commonest / 2)), commonest
    s.share_positive, strength = s.pick([1, 0.85, 0.55]), s.log_uniform(0.5, 1.8)
    # Those who use more health care collect more of every code.
    use = s.node(s.normal())
    use_effect = s.log_uniform(0.15, 1) * s.chance(0.35 if mix[3] == 1 else 0.75)
    use_spread = s.pick([0, 0.3, 0.6])
    conditions = []
    for _ in range(rng.integers(1, 3 + size // 10)):
        binary, x = s.chance(0.6), s.normal()
        conditions.append(s.node(standardise(cut(x, [rng.uniform(0.6, 0.95)])) if binary else x))
    linked, comorbid = s.pick([0, 0.3, 1], [4, 3, 2]), s.pick([0, 0.2, 0.6], [5, 3, 2])
    saturates = s.chance(0.3)  # only a code's presence acts on others, and not its count

    def weights(nodes: list[int], low: float, high: float) -> Effects:
        return {i: s.signed(s.log_uniform(low, high)) for i in nodes}

    def add(inputs: Effects, peers: list[int]) -> int:
        inputs = weights(s.some(peers, rng.poisson(linked)), 0.1, 0.7) | inputs
        inputs = weights(s.some(conditions, s.chance(comorbid)), 0.15, 0.8) | inputs
        signal = use_effect * np.exp(use_spread * rng.normal()) * s.values[use]
        for i, weight in inputs.items():
            signal = signal + weight * np.minimum(s.values[i], 3.5)
        column = _column(s, s.pick(kinds, mix), signal, rates)
        acting = np.minimum(column, 1) if saturates and column.dtype.kind == "i" else column
        parents = [*inputs, use] if use_effect else inputs
        return s.record(s.node(standardise(acting), parents), column, 0.3 / size)

    present = rng.random(6) < [0.4, 0.95, 0.6, 0.55, 0.8, 0.8]
    roles = rng.multinomial(size - 1, s.dirichlet(np.array([1, 3, 2, 2, 3, 3]) * present + 1e-3))
    n_remote, n_causes, n_sequelae, n_markers, n_others, n_effects = roles
    remote: list[int] = []
    causes: list[int] = []
    for _ in range(n_remote):
        remote.append(add({}, remote))
    for _ in range(n_causes):
        causes.append(add(weights(s.some(remote, rng.poisson(0.8)), 0.2, 0.9), causes))
    bystanders: list[int] = []
    for _ in range(n_sequelae):
        sources = s.some(causes + remote, 1 + rng.poisson(0.2))
        bystanders.append(add(weights(sources, 0.25, 1.1), bystanders))
    for _ in range(n_markers):
        bystanders.append(add(weights(s.some(conditions, 1), 0.25, 1.2), bystanders))
    for _ in range(n_others):
        bystanders.append(add({}, bystanders))

    risks = weights(causes, s.pick([0.15, 0.4]), 1)
    scale = s.log_uniform(0.7, 3) / np.sqrt(sum(w * w for w in risks.values()) + 0.3)
    risks = {i: scale * weight for i, weight in risks.items()}
    risks |= weights(s.some(conditions, len(conditions) * (n_markers > 0)), 0.2, 1)
    risks |= weights([use] * s.chance(0.5), 0.1, 1)
    risk = rng.logistic(size=n) + s.weighted_sum(risks)
    label = cut(risk, [1 - s.log_uniform(min(max(0.02, 40 / n), 0.4), 0.55)])
    outcome = s.record(s.node(label - label.mean(), risks), label, 2)
    effects: list[int] = []
    for _ in range(n_effects):
        inputs = weights(s.some(causes + bystanders, rng.poisson(linked / 2)), 0.1, 0.6)
        effects.append(add(inputs | weights([outcome], 0.35 * strength, 1.6 * strength), effects))
    return s
