"""How the library's kernels are compiled."""

from collections.abc import Callable
from typing import Any

from numba import njit


def compiler(*fastmath: str) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """Return a decorator that compiles with these liberties, without the GIL, and caches.

    Not all of fastmath is ever asked for, since it would assume that no value is infinite.
    """
    options: dict[str, Any] = {"fastmath": set(fastmath), "error_model": "numpy", "nogil": True}

    def compiled(function: Callable[..., Any]) -> Callable[..., Any]:
        try:
            return njit(cache=True, **options)(function)
        except RuntimeError:  # numba can write neither beside the package nor in the user's home
            return njit(**options)(function)

    return compiled
