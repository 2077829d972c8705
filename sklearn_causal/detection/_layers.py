"""What lets one forward pass run on NumPy for inference and on torch for pretraining."""

import functools
from collections.abc import Callable, Mapping
from importlib.resources import files
from typing import Any, NamedTuple

import numpy as np

from .._typing import Array

Weights = Mapping[str, Any]


class Backend(NamedTuple):
    """The operations that NumPy and torch spell differently."""

    affine: Callable[..., Any]
    normalise: Callable[..., Any]
    relu: Callable[..., Any]
    concat: Callable[..., Any]
    log1p: Callable[..., Any]


def _affine(x: Array, weight: Array, bias: Array) -> Array:
    out = x.reshape(-1, x.shape[-1]) @ weight.T
    out += bias
    return out.reshape(*x.shape[:-1], -1)


def _normalise(x: Array) -> Array:
    # A product with a vector is several times quicker than a mean along a short axis.
    rows, average = x.reshape(-1, x.shape[-1]), np.full((x.shape[-1], 1), 1 / x.shape[-1], x.dtype)
    rows = rows - rows @ average
    rows /= np.sqrt((rows * rows) @ average + 1e-5)
    return rows.reshape(x.shape)


NUMPY = Backend(_affine, _normalise, lambda x: np.maximum(x, 0), np.concat, np.log1p)


def dense(ops: Backend, weights: Weights, name: str, x: Any) -> Any:
    """Apply the affine layer of that name to the last axis."""
    return ops.affine(x, weights[f"{name}.weight"], weights[f"{name}.bias"])


@functools.cache
def load_weights(name: str) -> dict[str, Array]:
    """Read a network that ships with the package: its weights, and any names of its features."""
    with (files(__package__) / "weights" / f"{name}.npz").open("rb") as file:
        return {k: a if a.dtype.kind == "U" else a.astype(float) for k, a in np.load(file).items()}
