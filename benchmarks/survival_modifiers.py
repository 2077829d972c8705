"""How often the intervals hold individual effects, when a modifier is hard to find.

Run ``python benchmarks/survival_modifiers.py [n [seed ...]]``.
"""

import sys
import warnings
from typing import NamedTuple

import numpy as np
import pandas as pd

from sklearn_causal import CFODESurvival
from sklearn_causal.exceptions import OverlapWarning

HORIZON = 3.0
# What each adds to the treatment's log hazard ratio of -0.3. Every third column is a yes or no.
MODIFIERS = {
    "none": lambda x: 0 * x[0],
    "line": lambda x: 0.5 * x[1],
    "threshold": lambda x: 1.1 * (x[1] > 0.5) - 0.35,
    "U shape": lambda x: 0.6 * np.minimum(x[1] ** 2, 3) - 0.55,
    "xor": lambda x: 0.55 * np.sign(x[1] * x[3]),
    "product": lambda x: 0.55 * np.clip(x[0] * x[4], -2.5, 2.5),
    "subgroup": lambda x: 0.25 - 1.1 * (x[3] > 0) * x[2],
    "half xor": lambda x: 0.3 * np.sign(x[1] * x[3]),
    "three-way": lambda x: 0.5 * np.sign(x[0] * x[1] * x[3]),
    "oblique": lambda x: 0.55 * np.sign(x[1] + x[3] - x[6]),
    "many weak": lambda x: 0.4 * np.cos(2.0 * np.arange(len(x))) @ x / np.sqrt(len(x) / 2),
    "band": lambda x: 1.1 * (np.abs(x[4] - 0.3) < 0.6) - 0.45,
    "gap": lambda x: 0.7 * np.minimum(np.abs(x[3] - x[7]), 2.5) - 0.7,
    "corner": lambda x: 1.3 * (x[0] < 0.3) * (x[1] > -0.3) * (x[6] > -0.5) - 0.3,
    "ring": lambda x: 1.1 * (np.abs(np.hypot(x[1], x[4]) - 1.2) < 0.4) - 0.5,
    "points": lambda x: 1.1 * (np.sum(x[1:6] > 0.3, axis=0) >= 3) - 0.4,
    "ratio": lambda x: 0.55 * np.sign(np.abs(x[3]) - np.abs(x[6])),
    "chessboard": lambda x: 0.55 * np.sign(np.sin(2.5 * x[0]) * np.sin(2.5 * x[3])),
    "spiral": lambda x: 0.7 * np.sin(np.arctan2(x[3], x[7]) + 2.5 * np.hypot(x[3], x[7])),
    "two islands": lambda x: 0.1 - 1.3 * (np.hypot(np.abs(x[1]) - 1, x[6] - 0.7 * x[1]) < 0.7),
    "spread": lambda x: 1.1 * (np.ptp(x[[0, 1, 3, 4, 6]], axis=0) > 2.1) - 0.55,
    "flow chart": lambda x: np.where(x[2], x[4] > 0.4, np.where(x[5], x[7] < 0, x[3] > x[1])) - 0.5,
    "middle value": lambda x: 1.1 * ((x[4] - x[1]) * (x[4] - x[7]) < 0) - 0.35,
    "stripes": lambda x: 1.1 * ((x[1] - 0.6 * x[7]) % 1.6 < 0.8) - 0.55,
    "crescent": lambda x: 1.2 * (np.abs(x[6] - x[3] ** 2 + 0.8) < 0.7) - 0.5,
    "nearest": lambda x: 1.1 * (np.abs(x[0] - x[4]) < np.abs(x[0] - x[6])) - 0.55,
    "two of four": lambda x: 1.1 * (x[2] + x[5] + (x[1] > 0.5) + (x[7] < 0) == 2) - 0.4,
    "saddle": lambda x: 0.7 * np.tanh(x[1] * x[4] - x[3] * x[7]),
}


def random_modifier(k):
    """Draw a table of subgroups, a sum of waves, a tree or a mosaic, in two to six columns."""
    rng, width = np.random.default_rng([2027, k]), 2 + k % 5
    columns, heights = rng.permutation(8)[:width], rng.normal(size=2**6)
    cuts, splits = rng.uniform(-0.8, 0.8, 16), rng.integers(width, size=16)
    points, phases = rng.normal(size=(6, width)), rng.uniform(0, 2 * np.pi, (6, 1))

    def shape(x):
        z = np.where(np.arange(8)[:, None] % 3 == 2, 2 * x - 1, x)[columns]
        node = np.ones(z.shape[1], dtype=int)
        for _ in range(4):
            node = 2 * node + (z[splits[node], np.arange(len(node))] > cuts[node])
        return [
            heights[2 ** np.arange(width) @ (z > cuts[:width, None])],
            np.cos(2 * points @ z / np.sqrt(width) + phases).sum(0),
            heights[node],
            np.linalg.norm(z - points[..., None], axis=1).argmin(0) % 2,
        ][k % 4]

    usual = shape(columns_of(rng, 20_000))
    return lambda x: 0.5 * np.clip((shape(x) - usual.mean()) / usual.std(), -3, 3)


def columns_of(rng, n):
    x = 0.3 * rng.normal(size=n) + 0.95 * rng.normal(size=(8, n))
    x[2::3] = x[2::3] > 0
    return x


# No setting was chosen on these.
RANDOM = {f"random {k}": random_modifier(k) for k in range(12)}
MODIFIERS |= RANDOM
DESIGNS = "two arms", "dose", "competing"
MARKER_DESIGNS = {"direct harm": 0.5, "cancelling": 0.0}  # about the mean direct log hazard ratio


class Trial(NamedTuple):
    X: pd.DataFrame
    y: pd.DataFrame
    contrast: dict
    truth: dict  # each patient's difference in risk and in RMST


def patients(name, design, n, seed):
    """Return the study's generator, its eight columns, and each patient's leaning to treatment."""
    rng = np.random.default_rng([seed, n, *design.encode(), *name.encode()])
    x = columns_of(rng, n)
    return rng, x, 0.4 * x[0] + rng.normal(size=n)


def simulate(name, design, n, seed):
    rng, x, leaning = patients(name, design, n, seed)
    given = np.clip(0.5 + 0.3 * leaning, 0, 1) if design == "dose" else 1.0 * (leaning > 0)
    low, high = (0.15, 0.85) if design == "dose" else (0.0, 1.0)

    def hazards(given):
        effect = (MODIFIERS[name](x) - 0.3) * (given - low) / (high - low)
        first = 0.2 * np.exp(0.5 * x[0] - 0.3 * x[1] + 0.4 * x[2] + effect)
        return first, first + (design == "competing") * 0.1 * np.exp(0.4 * x[4] + 0.2 * given)

    def outcomes(given):
        first, total = hazards(given)
        return -np.expm1(-total * HORIZON) / total * [first, 1 + 0 * first]

    first, total = hazards(given)
    time, end = rng.exponential(1 / total), rng.uniform(1.5, 5, n)
    cause = np.where(rng.random(n) * total < first, 1, 2)
    return Trial(
        pd.DataFrame(x.T).add_prefix("x").assign(treatment=given),
        pd.DataFrame({"event": cause * (time < end), "duration": np.minimum(time, end)}),
        {"treatment": high, "baseline": low},
        dict(zip(("risk", "rmst"), outcomes(high) - outcomes(low), strict=True)),
    )


def simulate_with_marker(name, design, n, seed):
    """Let the treatment lower a marker of the hazard. The modifier bypasses that marker."""
    rng, x, leaning = patients(name, design, n, seed)
    given, frailty = 1.0 * (leaning > 0), rng.normal(size=n)
    direct = MODIFIERS[name](x) + MARKER_DESIGNS[design]

    def marker(given, frailty):
        return 0.5 * x[0] - 0.3 * x[1] + 0.4 * x[2] + 0.7 * frailty - 0.5 * given

    def hazard(given, frailty):
        return 0.17 * np.exp(marker(given, frailty) + given * direct)

    def outcomes(given):
        nodes, weights = np.polynomial.hermite_e.hermegauss(15)
        rates = hazard(given, nodes[:, None])
        risks = -np.expm1(-rates * HORIZON)
        return np.average([risks, risks / rates], axis=1, weights=weights)

    time, end = rng.exponential(1 / hazard(given, frailty)), rng.uniform(1.5, 5, n)
    y = pd.DataFrame({"event": time < end, "duration": np.minimum(time, end)})
    for visit in (0.2, 0.6, 1.2, 2):
        measured = marker(given, frailty) + 0.3 * rng.normal(size=n)
        y[f"marker@{visit}"] = np.where(y["duration"] > visit, measured, np.nan)
    truth = dict(zip(("risk", "rmst"), outcomes(1) - outcomes(0), strict=True))
    return Trial(pd.DataFrame(x.T).add_prefix("x").assign(treatment=given), y, {}, truth)


def measure(model, new):
    row = {}
    for kind, truth in new.truth.items():
        effect, std = model.predict_effect(new.X, kind=kind, return_std=True, **new.contrast)
        row[f"{kind} error"] = np.sqrt(np.mean((effect - truth) ** 2))
        row[f"{kind} std"] = std.mean()
        row[f"{kind} covered"] = np.mean(np.abs(effect - truth) < 1.645 * std)
        row[f"{kind} wrong sign"] = np.mean((effect * truth < 0) & (np.abs(effect) > 1.645 * std))
    return row


def report(make, names, designs, n, seeds):
    rows = []
    for name in names:
        for design in designs:
            new = make(name, design, 400, 999)
            for data in (make(name, design, n, seed) for seed in seeds):
                model = CFODESurvival(horizon=HORIZON, random_state=0).fit(data.X, data.y)
                rows.append({"modifier": name} | measure(model, new))
    table = pd.DataFrame(rows).groupby("modifier", sort=False)
    worst = {
        "least covered": table["risk covered"].min(),
        "most wrong": table["risk wrong sign"].max(),
    }
    print(table.mean().assign(**worst).round(3).to_string(), flush=True)


if __name__ == "__main__":
    warnings.simplefilter("ignore", OverlapWarning)
    n, *seeds = map(int, sys.argv[1:] or [1000])
    seeds = seeds or [30, 31, 32]
    report(simulate, MODIFIERS, DESIGNS, n, seeds)
    for design in MARKER_DESIGNS:
        print(f"\nWith a marker: {design}")
        report(
            simulate_with_marker,
            ["none", "ring", "stripes", "two of four", *RANDOM],
            [design],
            n,
            seeds,
        )
