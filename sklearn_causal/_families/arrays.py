"""Lets a formula be written once, for both NumPy arrays and torch tensors."""

import sys
from typing import Any

import numpy as np
from scipy import special


def namespaces(array: Any) -> tuple[Any, Any]:
    """Return the modules that hold the ordinary and the special functions for this array."""
    torch = sys.modules.get("torch")
    return (torch, torch.special) if torch and torch.is_tensor(array) else (np, special)


def like(array: Any, values: Any) -> Any:
    """Return NumPy ``values`` as a tensor beside ``array``, if that is one."""
    return values if namespaces(array)[0] is np else array.new_tensor(values)
