"""The fitted parts of a model: frozen dataclasses in memory, and plain dicts in a file."""

from dataclasses import dataclass, fields
from typing import Any, TypeVar, dataclass_transform

_Part = TypeVar("_Part")
_KIND = "__kind__"
_CLASSES: dict[str, Any] = {}


@dataclass_transform(frozen_default=True, kw_only_default=True, eq_default=False)
def part(cls: type[_Part]) -> type[_Part]:
    """Make a class a frozen dataclass that can be saved.

    Its name and its fields are the saved format. Its module is not, and is free to move.
    """
    if (other := _CLASSES.get(cls.__name__, cls).__module__) != cls.__module__:
        raise TypeError(
            f"{other} has a part named {cls.__name__} too; a file could not tell which."
        )
    _CLASSES[cls.__name__] = dataclass(frozen=True, kw_only=True, eq=False)(cls)
    return cls


def saved_part(kind: str, **values: Any) -> dict[str, Any]:
    """Return a part as it stands in a file."""
    return {_KIND: kind} | values


def to_plain(value: Any) -> Any:
    """Replace every part, however deep, by a dict that names its class."""
    if _CLASSES.get(kind := type(value).__name__) is type(value):
        value = saved_part(kind, **{f.name: getattr(value, f.name) for f in fields(value)})
    if type(value) is dict:
        return {name: to_plain(item) for name, item in value.items()}
    return [to_plain(item) for item in value] if type(value) is list else value


def from_plain(value: Any) -> Any:
    """Undo :func:`to_plain`."""
    if type(value) is dict:
        items = {name: from_plain(item) for name, item in value.items()}
        return _CLASSES[items.pop(_KIND)](**items) if _KIND in items else items
    return [from_plain(item) for item in value] if type(value) is list else value
