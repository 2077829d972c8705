"""Outcomes planted on the first wave of real studies, so that the later wave are by-standers.

The other columns of the first wave may be real causes of a planted one, so they are not scored.
"""

from collections.abc import Iterator

import numpy as np
from real_tasks import Task
from real_waves import waves
from scipy.stats import zscore

SHAPES = [
    lambda z, rng: z,
    lambda z, rng: np.tanh(2 * (z - rng.uniform(-0.5, 0.5))),
    lambda z, rng: np.maximum(z, np.quantile(z, rng.uniform(0, 0.6))),
    lambda z, rng: np.abs(z + rng.uniform(0.2, 0.8)),
]


def planted(repeats: int = 16, seed: int = 0, mediated: bool = False) -> Iterator[Task]:
    """Half of the outcomes follow curves, and three in eight have causes that the table lacks.

    If ``mediated``, the outcome is planted on the later wave instead. The first-wave column that
    is closest to each planted one then counts as a cause of a cause, and nothing else is scored.
    """
    rng = np.random.default_rng(seed)
    for name, early, late in waves():
        for k in range(repeats):
            table = early.join(late).astype(float)
            table = table.sample(min(len(table), rng.choice([1000, 3000, 8000])), random_state=rng)
            wave = (late if mediated else early).columns
            causes = rng.permutation(wave[table[wave].std() > 0])[: rng.integers(2, 8)].tolist()
            signal = np.zeros(len(table))
            for z in zscore(table[causes].to_numpy()).clip(-5, 5).T:
                shape = SHAPES[k % 2 * rng.integers(len(SHAPES))](z, rng)
                size = rng.uniform(0.1, 0.8) * rng.choice([-1, 1], p=[0.3, 0.7])
                signal += size * (shape - shape.mean()) / (shape.std() + 1e-9)
            hidden = causes[: len(causes) // 2] if k % 8 < 3 and not mediated else []
            amount = signal + rng.logistic(size=len(table))
            seen = [column for column in causes if column not in hidden]
            bystanders = [] if mediated else list(late)
            if mediated:
                closeness = table.corr().abs().loc[early.columns, causes]
                seen += sorted(set(closeness.idxmax()[closeness.max() > 0.4]))
            X = table.drop(columns=hidden)
            yield Task(
                name=f"{name} {k}",
                X=X,
                y=amount > rng.uniform(0, 2.5),
                causes=seen,
                later=[],
                bystanders=bystanders,
                earlier=[column for column in X if column not in seen + bystanders],
                amount=np.exp(amount / 4) if k % 3 else amount,
            )
