"""What every estimator shares: a versioned saved form, and a fit that is all or nothing."""

import functools
import zlib
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numpy as np
from sklearn.base import BaseEstimator

FORMAT_VERSION = 1

_Fit = TypeVar("_Fit", bound=Callable[..., Any])


def _is_fitted_name(name: str) -> bool:
    return name.endswith("_") and not name.startswith("__")


def _checksum(value: Any, crc: int = 0) -> int:
    """Sum up plain data, the same on every platform and after any way of pickling it."""
    if isinstance(value, np.ndarray | np.generic):
        array = np.asarray(value)
        crc = _checksum(array.shape, crc)
        if array.dtype.kind in "OU":
            return _checksum(array.ravel().tolist(), crc)
        return zlib.crc32(array.astype(array.dtype.newbyteorder("<")).tobytes(), crc)
    if isinstance(value, dict):
        return _checksum(list(value.items()), crc)
    if isinstance(value, list | tuple):
        return functools.reduce(lambda total, item: _checksum(item, total), value, crc)
    # Anything else is a user's own label, such as a date, whose spelling may change.
    plain = isinstance(value, str | int | float | None)
    return zlib.crc32(str(value).encode(errors="surrogatepass"), crc) if plain else crc


def _fitted_checksum(attributes: dict[str, Any]) -> int:
    return _checksum(
        {name: attributes[name] for name in sorted(attributes) if _is_fitted_name(name)}
    )


class CausalEstimator(BaseEstimator):
    """Base of the public estimators.

    Fitted attributes end in an underscore, private ones too, and hold only arrays, numbers,
    strings, and lists, tuples or dicts of them. They are the saved format: a change to their
    names or meaning raises ``FORMAT_VERSION`` and needs a migration in ``__setstate__``.
    """

    def __getstate__(self) -> dict[str, Any]:
        attributes = dict(vars(self))
        return {
            "format_version": FORMAT_VERSION,
            "checksum": _fitted_checksum(attributes),
            "attributes": attributes,
        }

    def __setstate__(self, state: dict[str, Any]) -> None:
        name, version = type(self).__name__, state.get("format_version")
        if isinstance(version, int) and version > FORMAT_VERSION:
            raise ValueError(
                f"This {name} was saved in format {version}, but this release of sklearn_causal "
                f"reads formats up to {FORMAT_VERSION}. Upgrade sklearn_causal to open it."
            )
        attributes = state.get("attributes")
        if (
            version != FORMAT_VERSION
            or not isinstance(attributes, dict)
            or state.get("checksum") != _fitted_checksum(attributes)
        ):
            raise ValueError(
                f"This saved {name} is damaged: its contents do not match their checksum and "
                "format. Restore the file from a copy, or fit the model again."
            )
        self.__dict__ = dict(attributes)


def public(home: str) -> Callable[[type[Any]], Any]:
    """Name a class by its public package, so that a pickle survives the moving of modules."""

    def rename(cls: type[Any]) -> type[Any]:
        cls.__module__ = home
        return cls

    return rename


def atomic(fit: _Fit) -> _Fit:
    """Run ``fit`` on an unfitted copy, and adopt its state only if it returns.

    A fit that fails or is interrupted thus leaves the estimator as it was.
    """

    @functools.wraps(fit)
    def fit_or_keep(self: Any, *args: Any, **kwargs: Any) -> Any:
        draft = object.__new__(type(self))
        draft.__dict__ = {k: v for k, v in vars(self).items() if not _is_fitted_name(k)}
        fit(draft, *args, **kwargs)
        self.__dict__ = vars(draft)
        return self

    return cast(_Fit, fit_or_keep)
