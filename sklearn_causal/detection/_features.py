"""What the network sees of a window: statistics of each column and of each ordered pair.

Entry [i, j] bears on the claim that i is an ancestor of j, and column 0 is the label. Tables see
any kind of dependence but need many rows; correlations see weak, monotone dependence.
"""

import numpy as np
from numpy.typing import NDArray
from scipy.special import xlogy

from .._typing import Array, Indices
from ._counts import Counts, merge_rows
from ._pool import Pool
from ._search import graph_votes

N_PAIR_FEATURES, N_COLUMN_FEATURES = 60, 28
# Features are clipped here, so that data beyond the prior cannot drive the network to extremes.
LIMIT = 3.0


def _soft(x: Array) -> Array:
    """Keep small statistics as they are, and large ones on a logarithmic scale."""
    return np.arcsinh(x / 2) / 2


def _normal_deviate(statistic: Array, df: Array) -> Array:
    """Put a chi-square on the normal scale (Wilson and Hilferty)."""
    variance = 2 / (9 * np.maximum(df, 1))
    return (np.cbrt(np.maximum(statistic, 0) * 4.5 * variance) - 1 + variance) / np.sqrt(variance)


def _triple_features(alone: Array, given: Array, z_alone: Array, z_given: Array) -> list[Array]:
    """Summarise how third columns change the dependence of pairs.

    ``alone[i, j]`` and ``given[i, j, k]`` are chi-squares less their expectation under chance.
    Conditioning on a mediator or a common cause closes a path; on a common effect it opens one.
    """
    apart = ~np.eye(len(alone), dtype=bool)
    distinct = apart[:, :, None] & apart[:, None] & apart
    change = np.log((given + 6) / (alone[..., None] + 6)) * distinct / 2
    weakest = np.minimum(np.where(distinct, z_given, np.inf).min(axis=2), z_alone)
    adjacent = (np.clip(weakest / 2.5 - 0.6, 0, 1) * apart).astype(np.float32)
    # Entry [i, j, k] is what conditioning on j does to i and a neighbour k of j.
    through = change.transpose(0, 2, 1) * adjacent
    unshielded = through * (1 - adjacent)[:, None]
    strangers = adjacent * (z_alone < 2)[:, None] * distinct
    return [
        _soft(weakest),
        change.min(axis=2),
        2 * change.max(axis=2),
        _soft(z_given[..., 0]),
        change[..., 0],
        2 * through.max(axis=2),
        through.min(axis=2),
        2 * unshielded.max(axis=2),
        unshielded.min(axis=2),
        _soft(8 * unshielded.clip(0).sum(axis=2)),
        _soft(8 * unshielded.clip(max=0).sum(axis=2)),
        _soft(4 * strangers.sum(axis=2)),
    ]


def _table_features(counts: Counts, triples: Array) -> list[Array]:
    p, n = counts.n_columns, counts.n
    node = np.arange(p)
    statistics, dfs = counts.dependence(np.arange(2 * p))
    excess, fine_excess = np.split((statistics - dfs).clip(0), 2)
    z = _normal_deviate(statistics[:p], dfs[:p])
    pairs = triples[:, node, node]
    singles = pairs[:, node, node]
    half, df = (triples - pairs[:, :, None] - pairs[:, None] + singles[:, None, None]).astype("f4")
    given = (2 * half - df.clip(0)).clip(0)
    entropy = np.log(n) - singles[0] / n
    return [
        _soft(z),
        2 * np.sqrt(excess / (2 * n)),
        2 * np.sqrt(excess / (2 * n) / (entropy + 1e-3)),
        np.log((fine_excess + 10) / (excess + 10)),
        *_triple_features(excess.astype("f4"), given, z, _normal_deviate(2 * half, df)),
    ]


def _conditional_features(counts: Counts) -> list[Array]:
    """Describe P(j | i): a mechanism is often a rule, or is quiet while its cause is absent."""
    tables, starts = counts.pair_tables(), counts.starts
    margin = np.diag(tables)
    usual = starts + counts.modes[: counts.n_columns]
    conditional = tables / margin.clip(1)[:, None]
    entropy = -np.add.reduceat(xlogy(conditional, conditional), starts, axis=1)
    seen = (margin > 4)[:, None]
    empty = (tables == 0) * np.outer(margin, margin) / counts.n
    empty = np.add.reduceat(np.add.reduceat(empty, starts), starts, axis=1)
    surest = tables / (margin + 4)[:, None]
    surest[:, usual] = 0
    both, n_i = tables[np.ix_(usual, usual)], margin[usual, None]
    return [
        np.minimum.reduceat(np.where(seen, entropy, LIMIT), starts),
        np.maximum.reduceat(entropy * seen, starts),
        entropy[usual],
        _soft(empty) / 2,
        2 * np.maximum.reduceat(np.maximum.reduceat(surest, starts), starts, axis=1),
        np.log((n_i - both + 0.5) / (both + 0.5)) / 4,
        np.log((counts.n - n_i - n_i.T + both + 0.5) / (n_i.T - both + 0.5)) / 4,
    ]


def _partial_given_all(correlation: Array) -> tuple[Array, Array]:
    precision = np.linalg.inv(correlation)
    scale = np.sqrt(np.diag(precision))
    return -precision / np.outer(scale, scale), 1 - 1 / scale**2


def _correlation_features(scores: Array, weight: Array) -> tuple[list[Array], list[Array]]:
    """Return features of pairs and of columns from normal scores (columns, rows)."""
    p, n = len(scores), weight.sum()
    share, root_n, apart = weight / n, np.sqrt(n), 1 - np.eye(p)
    scores = scores - (scores @ share)[:, None]
    scores /= np.sqrt(scores**2 @ share + 1e-12)[:, None]
    weighted, squares = scores * share, scores**2
    r = 0.998 * (weighted @ scores.T) * apart + np.eye(p)
    skew = (squares * weighted).sum(axis=1)
    coskew = squares @ weighted.T - r * skew[:, None]
    residual = scores - r[0, :, None] * scores[0]
    interaction = (residual * weighted[0]) @ residual.T

    rest = np.sqrt(1.001 - r**2)
    given = (r[..., None] - r[:, None] * r) / (rest[:, None] * rest)
    given_all, explained = _partial_given_all(r)
    without_label = np.pad(_partial_given_all(r[1:, 1:])[0], (1, 0))
    # Turning every column to rise with the label makes signs comparable between pairs.
    turn = np.tanh(root_n * r[0] / 2)
    turn = np.outer(turn, turn)
    values, vectors = np.linalg.eigh(r)
    emphasis = np.exp(12 * (values / values[-1] - 1))  # the leading factor, smoothly at a tie
    factor = (vectors * values * emphasis) @ vectors.T / emphasis.sum()
    links = r * apart
    # If j mediates all that i does, the other correlations of i are r[i, j] times those of j.
    slope = (links @ links) / ((links**2).sum(axis=1) - links**2 + 4 / n)
    z, z_given = (root_n * r).astype("f4"), (root_n * given).astype("f4")
    pair = [
        np.arcsinh(8 * r) / 1.5,
        2 * r**2,
        _soft(z),
        _soft(z * turn),
        _soft(root_n * given[..., 0] * turn),
        _soft(root_n * np.outer(r[0], r[0]) * turn),
        _soft(root_n * given_all * np.tanh(z / 2)),
        _soft(root_n * given_all * turn),
        _soft(root_n * without_label * turn),
        np.arcsinh(8 * given_all) / 1.5,
        np.arcsinh(8 * (r - factor) * turn),
        np.arcsinh(slope * r / (r**2 + 4 / n)),
        _soft(
            root_n
            * np.where(apart[:, None] * apart, given * np.tanh(z / 2)[..., None], 1).min(axis=2)
        ),
        _soft(root_n * coskew * np.tanh(z / 2)),
        np.arcsinh(4 * coskew) / 2,
        _soft(root_n * interaction * turn),
        *_triple_features((z**2 - 1).clip(0), (z_given**2 - 1).clip(0), abs(z), abs(z_given)),
    ]
    others = apart * (np.arange(p) > 0)
    n_others = others.sum(axis=1).clip(1)
    column = [2 * explained, 2 * np.sqrt(np.diag(factor) + 1e-4)]
    for m in (r, given[..., 0]):
        column += [
            np.arcsinh(8 * abs(m * others).max(axis=1)),
            2 * (others * np.exp(-n * m**2 / 6)).sum(axis=1) / n_others,
            np.arcsinh(100 * (others * (m**2 - 1 / n)).sum(axis=1) / n_others) / 1.5,
        ]
    return pair, column


def window_features(
    pool: Pool, window: Indices, copies: NDArray[np.int64], rng: np.random.Generator
) -> tuple[Array, Array]:
    """Return the features of pairs (p, p, 60) and columns (p, 28), with so many copies a row."""
    p = len(window)
    fine, weight = merge_rows(pool.codes[window].compress(copies > 0, axis=1), copies[copies > 0])
    coarse, scores = (
        np.array([table[j].take(row) for j, row in zip(window, fine, strict=True)])
        for table in (pool.coarse, pool.normal)
    )
    counts = Counts(np.concat([coarse, fine]), weight, p)
    triples = counts.triples()
    linear, column = _correlation_features(scores, weight)
    tabular = _table_features(counts, triples)
    pair = [*tabular, *_conditional_features(counts), *linear, *graph_votes(counts, triples, rng)]
    pair += [np.broadcast_to(np.arange(p) == 0, (p, p))]
    pair += [np.log((tabular[1] ** 2 / 2 + 10 / counts.n) / (linear[1] / 2 + 10 / counts.n))]
    pair += [np.broadcast_to(np.log(counts.n / 2000) / 2, (p, p))]
    pairs = np.stack([*(f * (1 - np.eye(p)) for f in pair), np.eye(p)], axis=2)
    whole = [np.log(counts.n / 2000) / 2, np.log(p / 12)]
    column += [np.arange(p) == 0, np.log(counts.levels[:p]), *(np.full(p, f) for f in whole)]
    columns = np.column_stack([*column, pool.shapes[window]])
    return pairs.clip(-LIMIT, LIMIT), columns.clip(-LIMIT, LIMIT)
