"""A message-passing network, with a hidden state for each column and each ordered pair."""

import functools
from typing import Any

import numpy as np

from ..._typing import Array, Floats
from ..._validation import AFTER, BEFORE
from .._layers import NUMPY, Backend, Weights, dense, load_weights
from .features import Features, stack

N_PAIR_FEATURES, N_COLUMN_FEATURES = 60, 28
_PAIR, _COLUMN, _MESSAGE, _PATHS, _DEPTH = 32, 64, 48, 8, 5
# Networks from different seeds agree on simulations, and differ on data that is unlike them.
N_MEMBERS = 4

_BLOCK = {
    "source": (_COLUMN, _MESSAGE),
    "target": (_COLUMN, _MESSAGE),
    "path": (_PAIR, 2 * _PATHS),
    "message": (2 * _PAIR + _PATHS, _MESSAGE),
    "pair": (_MESSAGE, _PAIR),
    "aggregate": (_COLUMN + 4 * _MESSAGE, 96),
    "column": (96, _COLUMN),
}
LAYERS = {
    "read_column": (N_COLUMN_FEATURES + 2, 128),
    "embed_column": (128, _COLUMN),
    "read_pair": (2 * N_PAIR_FEATURES, 2 * _PAIR),
    "embed_pair": (2 * _PAIR, _PAIR),
    **{f"{name}{k}": shape for k in range(_DEPTH) for name, shape in _BLOCK.items()},
    "head": (2 * _COLUMN + 2 * _PAIR, 128),
    "answer": (128, 3),
    "answer_pair": (_PAIR, 2),
}


def ancestor_log_odds(features: tuple[Features, Features], timing: Array, member: int) -> Floats:
    """Return the log odds that i is an ancestor of j in one window, from one shipped network."""
    saved = load_weights("multivariate")
    pairs, columns = map(stack, features, (saved["pair_features"], saved["column_features"]))
    inputs = pairs, columns, timing[:, None] == [BEFORE, AFTER]
    of_label, of_pairs = forward(NUMPY, _member(member), *(x[None].astype("f4") for x in inputs))
    # Ancestry of the label, which is column 0, has an output layer of its own.
    return np.column_stack([of_label[0, :, 0], of_pairs[0, :, 1:, 0]]).astype(np.float64)


@functools.cache
def _member(k: int) -> Weights:
    """Return one network's weights, in the single precision that it was trained in."""
    saved = load_weights("multivariate")
    return {name: each[k].astype("f4") for name, each in saved.items() if each.dtype.kind == "f"}


def forward(
    ops: Backend, weights: Weights, pairs: Any, columns: Any, timing: Any
) -> tuple[Any, Any]:
    """Return log-odds for a batch of windows, in which column 0 is the label.

    The first result (windows, p, 3) is for each column being an ancestor, a parent and a
    descendant of the label. The second (windows, p, p, 2) is for i being an ancestor and a parent
    of j. ``timing`` (windows, p, 2) marks the columns known to come before and after the label.
    """

    def layer(name: str, *parts: Any) -> Any:
        return dense(ops, weights, name, ops.concat(parts, -1) if len(parts) > 1 else parts[0])

    batch, p = columns.shape[:2]
    column = layer("embed_column", ops.relu(layer("read_column", columns, 2 * timing)))
    pair = layer("embed_pair", ops.relu(layer("read_pair", pairs, pairs.swapaxes(1, 2))))
    for k in range(_DEPTH):
        pair_in, column_in = ops.normalise(pair), ops.normalise(column)
        # Ancestry is transitive, so the pair (i, j) sums over every path of two edges, i to j.
        edges = layer(f"path{k}", pair_in).swapaxes(1, 3).reshape(-1)
        edges = ops.relu(edges).reshape(batch, 2, _PATHS, p, p)
        paths = ops.log1p(edges[:, 0] @ edges[:, 1]).swapaxes(1, 3)
        message = layer(f"message{k}", pair_in, pair_in.swapaxes(1, 2), paths)
        message = message + layer(f"source{k}", column_in)[:, :, None]
        message = ops.relu(message + layer(f"target{k}", column_in)[:, None])
        pair = pair + layer(f"pair{k}", message)
        received = [ops.log1p(message.sum(axis)) for axis in (1, 2)]
        received = layer(f"aggregate{k}", column_in, *received, message[:, 0], message[:, :, 0])
        column = column + layer(f"column{k}", ops.relu(received))
    pair_in, column_in = ops.normalise(pair), ops.normalise(column)
    hidden = layer("head", column_in, column_in[:, :1] - column_in, pair_in[:, 0], pair_in[:, :, 0])
    return layer("answer", ops.relu(hidden)), layer("answer_pair", pair_in)
