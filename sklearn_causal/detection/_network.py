"""The multivariate network: a state for each column and each ordered pair, refined in turn."""

from typing import Any

from ._features import N_COLUMN_FEATURES, N_PAIR_FEATURES
from ._layers import Backend, Weights, dense

_PAIR, _COLUMN, _MESSAGE, _PATHS, _DEPTH = 32, 64, 48, 8, 5
# Networks from different seeds agree on simulations, and differ where real data leaves them.
N_MEMBERS = 4

_BLOCK = {
    "source": (_COLUMN, _MESSAGE),
    "target": (_COLUMN, _MESSAGE),
    "legs": (_PAIR, 2 * _PATHS),
    "message": (2 * _PAIR + _PATHS, _MESSAGE),
    "pair": (_MESSAGE, _PAIR),
    "gather": (_COLUMN + 4 * _MESSAGE, 96),
    "column": (96, _COLUMN),
}
LAYERS = {
    "read_column": (N_COLUMN_FEATURES + 2, 128),
    "embed_column": (128, _COLUMN),
    "read_pair": (2 * N_PAIR_FEATURES, 2 * _PAIR),
    "embed_pair": (2 * _PAIR, _PAIR),
    **{f"{name}{k}": shape for k in range(_DEPTH) for name, shape in _BLOCK.items()},
    "judge": (2 * _COLUMN + 2 * _PAIR, 128),
    "answer": (128, 3),
    "answer_pair": (_PAIR, 2),
}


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
        state, own = ops.normalise(pair), ops.normalise(column)
        # Ancestry is transitive, so the pair (i, j) hears from every path i, k, j.
        legs = layer(f"legs{k}", state).swapaxes(1, 3).reshape(-1)
        legs = ops.relu(legs).reshape(batch, 2, _PATHS, p, p)
        paths = ops.log1p(legs[:, 0] @ legs[:, 1]).swapaxes(1, 3)
        message = layer(f"message{k}", state, state.swapaxes(1, 2), paths)
        message = message + layer(f"source{k}", own)[:, :, None]
        message = ops.relu(message + layer(f"target{k}", own)[:, None])
        pair = pair + layer(f"pair{k}", message)
        heard = [ops.log1p(message.sum(axis)) for axis in (1, 2)]
        heard = layer(f"gather{k}", own, *heard, message[:, 0], message[:, :, 0])
        column = column + layer(f"column{k}", ops.relu(heard))
    state, own = ops.normalise(pair), ops.normalise(column)
    judged = layer("judge", own, own[:, :1] - own, state[:, 0], state[:, :, 0])
    return layer("answer", ops.relu(judged)), layer("answer_pair", state)
