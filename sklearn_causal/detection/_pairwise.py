"""The detector of Bahadori et al. (2017): a perceptron on the table of one column and the label."""

from typing import Any

import numpy as np
from scipy.special import expit

from .._typing import Floats
from .._underflow import allow_underflow
from ..preprocessing._binning import log_bins
from ._layers import NUMPY, Backend, Weights, dense, load_weights
from ._table import Table

N_BINS = 16
# A table of more rows than this is as good as the exact distribution.
EXACT = 1e9

_WIDTH, _DEPTH = 192, 3
LAYERS = {
    "read": (9 * N_BINS + 3, _WIDTH),
    **{f"{part}{k}": (_WIDTH, _WIDTH) for k in range(_DEPTH) for part in ("hidden", "out")},
    "answer": (_WIDTH, 1),
}


def table_features(joint: Floats, n: Floats) -> Floats:
    """Describe joint distributions (tables, 16, 2), each estimated from ``n`` rows.

    The paper feeds in the 32 probabilities. Giving both factorisations of them as well lets a
    network a twentieth of the size do the same work.
    """
    floor = 0.5 / n[:, None, None]
    joint = joint + floor
    x, y = joint.sum(axis=2, keepdims=True), joint.sum(axis=1, keepdims=True)
    x_given_y, y_given_x = joint / y, joint / x
    log_lr = np.log(x_given_y[..., 1:] / x_given_y[..., :1])  # the log likelihood ratio of each bin
    error = np.sqrt((1 / joint).sum(axis=2, keepdims=True) / n[:, None, None])
    slopes = np.log(np.concat([x, x_given_y], axis=2))
    slopes = np.arcsinh(3 * np.diff(slopes, axis=1, prepend=0)) / 2
    log_lr = log_lr * (x > 3 * floor)
    per_bin = [np.log(x) / 5 + 1, 2 * np.sqrt(x_given_y), 4 * y_given_x[..., 1:] - 2, slopes]
    per_bin += [np.arcsinh(20 * log_lr) / 2, np.arcsinh(log_lr / error) / 4]
    rate = y[:, 0, 1]
    overall = [np.log(n) / 5 - 3, 4 * rate - 2, np.log(np.abs(rate - 0.5) + 1e-3) / 2 + 1]
    return np.column_stack([np.concat(per_bin, axis=2).reshape(len(joint), -1), *overall])


def forward(ops: Backend, weights: Weights, features: Any) -> Any:
    """Return the log-odds that the column causes the label, one a table."""
    state = dense(ops, weights, "read", features)
    for k in range(_DEPTH):
        hidden = ops.relu(dense(ops, weights, f"hidden{k}", ops.normalise(state)))
        state = state + dense(ops, weights, f"out{k}", hidden)
    return dense(ops, weights, "answer", ops.normalise(state))[..., 0]


def cause_probability(joint: Floats, n: Floats) -> Floats:
    """Score joint distributions, as the mean over both namings of the classes."""
    both = [table_features(table, n) for table in (joint, joint[..., ::-1])]
    return expit(forward(NUMPY, load_weights("pairwise"), np.stack(both))).mean(axis=0)


def _binned(counts: Floats) -> Floats:
    """Bin the distinct values by rank, which has no unit and leaves 0, 1, 2, ... as they are."""
    table = np.zeros((N_BINS, 2))
    np.add.at(table, log_bins(np.arange(len(counts)), N_BINS).astype(np.intp), counts)
    return table


def _score_counts(counts: Floats) -> Floats:
    n = counts.sum(axis=(1, 2))
    return cause_probability(counts / n[:, None, None], n.clip(1, EXACT))


@allow_underflow
def pairwise_scores(table: Table) -> tuple[Floats, Floats]:
    """Return each column's score, and its standard deviation from sampling noise."""
    counts = np.array([_binned(table.value_counts(j).counts) for j in range(table.n_columns)])
    scores, std = np.zeros((2, table.n_columns))
    varies = np.flatnonzero(counts.any(axis=2).sum(axis=1) > 1)
    # Every column gets the same draws, in both namings of the classes, so order is irrelevant.
    noise = np.random.default_rng(0).standard_normal((3, N_BINS, 2))
    noise = np.concat([noise, noise[..., ::-1]])
    for start in range(0, len(varies), 1024):
        block = varies[start : start + 1024]
        seen = counts[block]
        scores[block] = _score_counts(seen)
        # The root of a Poisson count has a standard deviation of about a half.
        redrawn = [_score_counts((np.sqrt(seen) + (seen > 0) * z / 2) ** 2) for z in noise]
        std[block] = np.sqrt(np.mean((redrawn - scores[block]) ** 2, axis=0))
    return scores, std
