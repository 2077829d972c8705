"""What every estimator shares: a versioned saved form, and a fit that is all or nothing."""

import functools
import inspect
import zlib
from collections.abc import Callable
from typing import Any, SupportsIndex, TypeVar, cast

import numpy as np
from sklearn import config_context
from sklearn.base import BaseEstimator

from ._migrations import FORMAT_VERSION, migrate
from ._parts import from_plain, to_plain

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


def _map_fitted(convert: Callable[[Any], Any], attributes: dict[str, Any]) -> dict[str, Any]:
    return {k: convert(v) if _is_fitted_name(k) else v for k, v in attributes.items()}


class CausalEstimator(BaseEstimator):
    """Base of the public estimators.

    Fitted attributes end in an underscore, private ones too, and hold only arrays, numbers,
    strings, and lists, tuples, dicts or parts (see ``_parts.py``) of them. They are the saved
    format: a change to their names or meaning needs a new step in ``_migrations``.
    """

    def __reduce_ex__(self, protocol: SupportsIndex) -> Any:
        # A user's own subclass inherits this method, but must be saved under its own name.
        if blank := vars(type(self)).get("_blank"):
            return blank.__func__, (), self.__getstate__()
        return super().__reduce_ex__(protocol)

    def __getstate__(self) -> dict[str, Any]:
        attributes = _map_fitted(to_plain, self.__dict__)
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
            version not in range(1, FORMAT_VERSION + 1)
            or not isinstance(attributes, dict)
            or state.get("checksum") != _fitted_checksum(attributes)
        ):
            raise ValueError(
                f"This saved {name} is damaged: its contents do not match their checksum and "
                "format. Restore the file from a copy, or fit the model again."
            )
        attributes = dict(attributes)
        migrate(attributes, state["format_version"])
        # A parameter that is newer than the file takes its default, unless a migration set it.
        parameters = inspect.signature(type(self)).parameters.values()
        defaults = {p.name: p.default for p in parameters if p.default is not p.empty}
        self.__dict__ = defaults | _map_fitted(from_plain, attributes)


def public(home: str) -> Callable[[type[Any]], Any]:
    """Have pickles find a class through its public package, so that its module is free to move.

    A pickle names the function that makes the empty instance. Changing the ``__module__`` of the
    class itself would also do, but would hide its source from :func:`inspect.getsource`.
    """

    def register(cls: type[Any]) -> type[Any]:
        def blank() -> Any:
            return object.__new__(cls)

        blank.__module__, blank.__qualname__ = home, f"{cls.__name__}._blank"
        cls._blank = staticmethod(blank)
        return cls

    return register


def atomic(fit: _Fit) -> _Fit:
    """Run ``fit`` on an unfitted copy, and adopt its state only if it returns.

    A fit that fails or is interrupted thus leaves the estimator as it was.
    """

    @functools.wraps(fit)
    def fit_or_keep(self: Any, *args: Any, **kwargs: Any) -> Any:
        draft = object.__new__(type(self))
        draft.__dict__ = {k: v for k, v in vars(self).items() if not _is_fitted_name(k)}
        # A caller's settings must neither make an underflow an error nor let a NaN in unchecked.
        with np.errstate(under="ignore"), config_context(assume_finite=False):
            fit(draft, *args, **kwargs)
        self.__dict__ = vars(draft)
        return self

    return cast(_Fit, fit_or_keep)
