"""Where and how tensors are computed, whatever torch's global settings say.

The default dtype belongs to the whole process, so no fit may switch it. Instead, each tensor is
made from an array or from another tensor, and never takes the default dtype or device.
"""

import contextlib
import threading
from collections.abc import Iterator
from typing import Any

import torch
from numpy.typing import ArrayLike
from torch import Tensor

from .._typing import Array, Floats


def as_float32(values: ArrayLike, device: Any = "cpu") -> Tensor:
    """Copy values into a tensor of the precision that training uses."""
    return torch.tensor(values, dtype=torch.float32, device=device)


def tensor_like(array: Array, like: Tensor) -> Tensor:
    """Return an array as a tensor with the dtype and device of ``like``."""
    return torch.from_numpy(array).to(like)


def as_array(tensor: Tensor) -> Floats:
    """Return a tensor as float64, widened on the CPU because Apple's GPUs have no such type."""
    return tensor.detach().cpu().double().numpy()


def check_device(device: Any) -> None:
    """Refuse a device that torch cannot compute on and read from, before any work is done."""
    try:
        as_array(as_float32([1], torch.device(device)) + 1)
    except (AssertionError, ImportError, RuntimeError, TypeError) as error:
        raise ValueError(
            f"device={device!r} cannot be used on this machine. Pass device='cpu', or install a "
            f"build of torch for that device. torch said: {str(error).splitlines()[0]}"
        ) from error


class _ExactProducts:
    """Keep float32 products from being rounded to TF32 or bfloat16, if the caller allowed that.

    The setting belongs to the whole process, so it is restored when the last thread is done.
    """

    def __init__(self) -> None:
        self._lock, self._users, self._undo = threading.Lock(), 0, contextlib.ExitStack()

    def __enter__(self) -> None:
        with self._lock:
            if not self._users:
                self._pin()
            self._users += 1

    def __exit__(self, *error: object) -> None:
        with self._lock:
            self._users -= 1
            if not self._users:
                self._undo.close()

    def _pin(self) -> None:
        try:
            precision = torch.get_float32_matmul_precision()
        except RuntimeError:  # torch has no single answer once a backend's own precision is set
            backends: list[Any] = [torch.backends.cuda, torch.backends.mkldnn]
            for backend in backends:
                self._undo.callback(_restore, backend.matmul, backend.matmul.fp32_precision)
                backend.matmul.fp32_precision = "ieee"
            return
        if precision != "highest":
            self._undo.callback(torch.set_float32_matmul_precision, precision)
            torch.set_float32_matmul_precision("highest")


def _restore(matmul: Any, precision: str) -> None:
    # A precision that was inherited from torch.backends must go on following it.
    matmul.fp32_precision = "none"
    if matmul.fp32_precision != precision:
        matmul.fp32_precision = precision


_EXACT_PRODUCTS = _ExactProducts()


@contextlib.contextmanager
def training_mode() -> Iterator[None]:
    """Undo the caller's ``no_grad``, ``inference_mode``, ``autocast`` and rounding of products.

    It must enclose the making of the module and its inputs too, since a tensor made in inference
    mode can never be trained on. Prediction in float64 does without it: it takes no gradient,
    and autocast leaves float64 alone.
    """
    with torch.inference_mode(False), torch.enable_grad(), contextlib.ExitStack() as stack:
        stack.enter_context(_EXACT_PRODUCTS)
        for device_type in ("cpu", "cuda", "mps", "xpu"):
            stack.enter_context(torch.autocast(device_type, enabled=False))
        yield


@contextlib.contextmanager
def prediction_mode() -> Iterator[None]:
    """Take no gradient, and keep float32 from the caller's ``autocast`` and rounding."""
    is_cast = torch.is_autocast_enabled("cpu")
    uncast = torch.autocast("cpu", enabled=False) if is_cast else contextlib.nullcontext()
    with torch.inference_mode(), _EXACT_PRODUCTS, uncast:
        yield
