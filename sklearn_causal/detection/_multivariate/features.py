"""What the network sees of a window: 60 features of each ordered pair, and 28 of each column.

Entry [i, j] bears on the claim that i is an ancestor of j. Contingency tables see any kind of
dependence but need many rows; correlations see weak, monotone dependence. A "z" is a statistic on
the standard normal scale. Logarithms, arcsinh and constant factors only bring a feature near unit
scale. The saved network lists its features by name, so a changed feature needs a new name.
"""

from collections.abc import Iterable, Iterator

import numpy as np
from scipy.special import xlogy

from ..._typing import Array
from .binning import BinnedTable
from .contingency import Contingency
from .graph_search import graph_features

Features = dict[str, Array]

# Features are clipped here, so that data unlike the simulations cannot drive the network far.
LIMIT = 3.0


def window_features(window: BinnedTable, rng: np.random.Generator) -> tuple[Features, Features]:
    """Return the features of pairs (p, p) and of columns (p,); the weights must be integers."""
    return next(features_by_search(window, [rng]))


def features_by_search(
    window: BinnedTable, rngs: list[np.random.Generator]
) -> Iterator[tuple[Features, Features]]:
    """Yield `window_features` for each generator. Only the search over graphs is done anew."""
    window, p = window.merge_rows(), len(window.fine)
    coarse_and_fine = np.concat([window.look_up(window.to_coarse), window.fine])
    tables = Contingency(coarse_and_fine, window.weight, p)
    triples, n, is_label = tables.triples(), tables.n, np.arange(p) == 0
    linear, columns = _correlation_features(window.normal_scores(), window.weight)
    pairs = _table_features(tables, triples) | _conditional_features(tables) | linear
    pairs |= graph_features(tables, triples, rngs[0])
    twice_information, r_squared = pairs["mutual_information"] ** 2 / 2, pairs["r_squared"] / 2
    pairs["j_is_label"] = is_label
    pairs["nonlinearity"] = np.log((twice_information + 10 / n) / (r_squared + 10 / n))
    pairs["n_rows"] = np.log(n / 2000) / 2
    apart = 1 - np.eye(p)
    pairs = {name: values * apart for name, values in pairs.items()}
    pairs["i_is_j"] = np.eye(p)
    columns["is_label"], columns["n_levels"] = is_label, np.log(tables.levels[:p])
    columns["n_rows"] = np.full(p, np.log(n / 2000) / 2)
    columns["n_columns"] = np.full(p, np.log(p / 12))
    columns |= {name: np.array([m[name] for m in window.marginals]) for name in window.marginals[0]}
    yield pairs, columns
    for rng in rngs[1:]:
        found = graph_features(tables, triples, rng)
        yield pairs | {name: values * apart for name, values in found.items()}, columns


def stack(features: Features, names: Iterable[str]) -> Array:
    """Lay the named features along a last axis, as the network takes them."""
    return np.moveaxis(np.array([features[name] for name in names]).clip(-LIMIT, LIMIT), 0, -1)


def _squash(x: Array) -> Array:
    """Keep small statistics on a linear scale, and put large ones on a logarithmic one."""
    return np.arcsinh(x / 2) / 2


def _chi2_to_z(statistic: Array, df: Array) -> Array:
    """Put a chi-square on the normal scale (Wilson and Hilferty)."""
    variance = 2 / (9 * np.maximum(df, 1))
    return (np.cbrt(np.maximum(statistic, 0) * 4.5 * variance) - 1 + variance) / np.sqrt(variance)


def _triple_features(kind: str, alone: Array, given: Array, z: Array, z_given: Array) -> Features:
    """Summarise how conditioning on a third column changes the dependence of a pair.

    ``alone[i, j]`` and ``given[i, j, k]`` are chi-squares less their expectation under chance.
    Conditioning on a mediator or a common cause closes a path; on a common effect it opens one.
    """
    apart = ~np.eye(len(alone), dtype=bool)
    distinct = apart[:, :, None] & apart[:, None] & apart
    change = np.log((given + 6) / (alone[..., None] + 6)) * distinct / 2
    least_z = np.minimum(np.where(distinct, z_given, np.inf).min(axis=2), z)
    # From 0 to 1: whether a pair stays dependent given any one column, as the PC algorithm asks.
    adjacent = (np.clip(least_z / 2.5 - 0.6, 0, 1) * apart).astype(np.float32)
    # Entry [i, j, k] is what conditioning on j does to i and a neighbour k of j.
    through_j = change.transpose(0, 2, 1) * adjacent
    unshielded = through_j * (1 - adjacent)[:, None]  # i and k are not adjacent themselves
    independent_of_i = adjacent * (z < 2)[:, None] * distinct
    return {
        f"{kind}_least_z_given_one": _squash(least_z),
        f"{kind}_largest_fall_given_one": change.min(axis=2),
        f"{kind}_largest_rise_given_one": 2 * change.max(axis=2),
        f"{kind}_z_given_label": _squash(z_given[..., 0]),
        f"{kind}_change_given_label": change[..., 0],
        f"{kind}_j_opens_path": 2 * through_j.max(axis=2),
        f"{kind}_j_closes_path": through_j.min(axis=2),
        f"{kind}_j_opens_unshielded_path": 2 * unshielded.max(axis=2),
        f"{kind}_j_closes_unshielded_path": unshielded.min(axis=2),
        f"{kind}_j_opens_in_total": _squash(8 * unshielded.clip(0).sum(axis=2)),
        f"{kind}_j_closes_in_total": _squash(8 * unshielded.clip(max=0).sum(axis=2)),
        f"{kind}_neighbours_of_j_independent_of_i": _squash(4 * independent_of_i.sum(axis=2)),
    }


def _table_features(tables: Contingency, triples: Array) -> Features:
    """Describe the G tests of pairs, alone and given each third column."""
    p, n, node = tables.n_columns, tables.n, np.arange(tables.n_columns)
    statistics, dfs = tables.g_tests()
    excess, fine_excess = np.split((statistics - dfs).clip(0), 2)
    z, pairs = _chi2_to_z(statistics[:p], dfs[:p]), triples[:, node, node]
    singles = pairs[:, node, node]
    conditional = triples - pairs[:, :, None] - pairs[:, None] + singles[:, None, None]
    half_g, df = conditional.astype("f4")
    given, entropy = (2 * half_g - df.clip(0)).clip(0), np.log(n) - singles[0] / n
    return {
        "table_z": _squash(z),
        "mutual_information": 2 * np.sqrt(excess / (2 * n)),
        "share_of_entropy_of_j": 2 * np.sqrt(excess / (2 * n) / (entropy + 1e-3)),
        "gain_from_fine_levels_of_i": np.log((fine_excess + 10) / (excess + 10)),
        **_triple_features("table", excess.astype("f4"), given, z, _chi2_to_z(2 * half_g, df)),
    }


def _conditional_features(tables: Contingency) -> Features:
    """Describe P(j | i): an effect is often nearly fixed by its cause, or rare in its absence."""
    # Rows and columns run over every level of every column; reduceat goes from levels to columns.
    counts, starts = tables.pair_counts.astype(np.float64), tables.starts
    margin, modes = np.diag(counts), starts + tables.modes[: tables.n_columns]
    conditional, common = counts / margin.clip(1)[:, None], (margin > 4)[:, None]
    entropy = -np.add.reduceat(xlogy(conditional, conditional), starts, axis=1)
    expected = (counts == 0) * np.outer(margin, margin) / tables.n
    expected = np.add.reduceat(np.add.reduceat(expected, starts), starts, axis=1)
    off_mode = counts / (margin + 4)[:, None]
    off_mode[:, modes] = 0
    off_mode = np.maximum.reduceat(np.maximum.reduceat(off_mode, starts), starts, axis=1)
    both, n_i = counts[np.ix_(modes, modes)], margin[modes, None]
    neither = tables.n - n_i - n_i.T + both
    return {
        "least_conditional_entropy": np.minimum.reduceat(np.where(common, entropy, LIMIT), starts),
        "largest_conditional_entropy": np.maximum.reduceat(entropy * common, starts),
        "entropy_given_mode_of_i": entropy[modes],
        "rows_expected_in_empty_cells": _squash(expected) / 2,
        "largest_probability_off_mode": 2 * off_mode,
        "odds_j_off_mode_if_i_at_mode": np.log((n_i - both + 0.5) / (both + 0.5)) / 4,
        "odds_j_off_mode_if_i_off_mode": np.log((neither + 0.5) / (n_i.T - both + 0.5)) / 4,
    }


def _partial_given_all(correlation: Array) -> tuple[Array, Array]:
    """Return partial correlations given all other columns, and each column's R squared on them."""
    precision = np.linalg.inv(correlation)
    scale = np.sqrt(np.diag(precision))
    return -precision / np.outer(scale, scale), 1 - 1 / scale**2


def _correlation_features(scores: Array, weight: Array) -> tuple[Features, Features]:
    """Return features of pairs and of columns from standardised normal scores (columns, rows).

    "Aligned" statistics have the sign that they would if every column rose with the label.
    "Signed" ones are positive where they agree with the pair's plain correlation.
    """
    p, n = len(scores), weight.sum()
    root_n, apart, weighted = np.sqrt(n), 1 - np.eye(p), scores * (weight / n).astype(scores.dtype)
    r = 0.998 * (weighted @ scores.T) * apart + np.eye(p)  # shrunk, so that it has an inverse
    coskewness = (scores * scores) @ weighted.T
    coskewness = coskewness - r * coskewness.diagonal()[:, None]
    # The mean product of the label and two columns' residuals from it.
    to_residual = np.eye(p) - np.outer(r[0], np.arange(p) == 0)
    interaction = to_residual @ ((weighted * scores[0]) @ scores.T) @ to_residual.T
    residual_std = np.sqrt(1.001 - r**2)
    given = (r[..., None] - r[:, None] * r) / (residual_std[:, None] * residual_std)
    given_all, r_squared = _partial_given_all(r)
    given_others = np.pad(_partial_given_all(r[1:, 1:])[0], (1, 0))
    values, vectors = np.linalg.eigh(r)
    leading = np.exp(12 * (values / values[-1] - 1))  # picks the first factor, smoothly at a tie
    factor = (vectors * values * leading) @ vectors.T / leading.sum()
    # If j mediates all that i does, the other correlations of i are r[i, j] times those of j.
    links = r * apart
    slope = (links @ links) / ((links**2).sum(axis=1) - links**2 + 4 / n)
    z, z_given = (root_n * r).astype("f4"), (root_n * given).astype("f4")
    sign, align = np.tanh(z / 2), np.outer(np.tanh(root_n * r[0] / 2), np.tanh(root_n * r[0] / 2))
    signed_given = np.where(apart[:, None] * apart, given * sign[..., None], 1)
    excess, excess_given = (z**2 - 1).clip(0), (z_given**2 - 1).clip(0)
    pairs = {
        "r": np.arcsinh(8 * r) / 1.5,
        "r_squared": 2 * r**2,
        "r_z": _squash(z),
        "aligned_z": _squash(z * align),
        "aligned_z_given_label": _squash(root_n * given[..., 0] * align),
        "aligned_z_through_label": _squash(root_n * np.outer(r[0], r[0]) * align),
        "signed_z_given_all": _squash(root_n * given_all * sign),
        "aligned_z_given_all": _squash(root_n * given_all * align),
        "aligned_z_given_all_but_label": _squash(root_n * given_others * align),
        "r_given_all": np.arcsinh(8 * given_all) / 1.5,
        "aligned_r_beyond_first_factor": np.arcsinh(8 * (r - factor) * align),
        "mediation_ratio": np.arcsinh(slope * r / (r**2 + 4 / n)),
        "least_signed_z_given_one": _squash(root_n * signed_given.min(axis=2)),
        "signed_coskewness_z": _squash(root_n * coskewness * sign),
        "coskewness": np.arcsinh(4 * coskewness) / 2,
        "aligned_interaction_z": _squash(root_n * interaction * align),
        **_triple_features("r", excess, excess_given, abs(z), abs(z_given)),
    }
    loading, others = np.sqrt(np.diag(factor) + 1e-4), apart * (np.arange(p) > 0)
    columns = {"r_squared_on_others": 2 * r_squared, "first_factor_loading": 2 * loading}
    share = others / others.sum(axis=1, keepdims=True).clip(1)
    for name, m in {"r": r, "r_given_label": given[..., 0]}.items():
        columns[f"largest_{name}"] = np.arcsinh(8 * abs(m * others).max(axis=1))
        columns[f"share_of_null_{name}"] = 2 * (share * np.exp(-n * m**2 / 6)).sum(axis=1)
        columns[f"mean_square_{name}"] = np.arcsinh(100 * (share * (m**2 - 1 / n)).sum(1)) / 1.5
    return pairs, columns
