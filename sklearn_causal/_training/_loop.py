"""The training loop, on skorch: schedule, weight averaging, early stopping and progress."""

import contextlib
import copy
import math
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

import numpy as np
import torch
from skorch import NeuralNet
from skorch.callbacks import Callback
from torch import Tensor, nn
from tqdm.auto import tqdm

from ._placement import as_float32

_Module = TypeVar("_Module", bound=nn.Module)

_WARM_UP = 20  # updates
_DECAY_SHARE = 0.7  # of all updates, at the end
_AVERAGED_SHARE = 0.05  # the weights returned average about this share of the updates so far


def seeded_generator(random_state: Any) -> np.random.Generator:
    """Return a generator of the fit's own; None takes fresh entropy, not NumPy's global state."""
    if isinstance(random_state, np.random.RandomState):
        random_state = random_state.randint(2**31)
    return np.random.default_rng(random_state)


class _Bar(tqdm):
    # tqdm's monitor thread starts even for a hidden bar, never ends, and makes a later fork unsafe.
    monitor_interval = 0


class _NoProgress(Exception):
    """Ends training. skorch's own signal is KeyboardInterrupt, which would hide a Ctrl-C."""


class _Batches(torch.utils.data.Dataset[Any]):
    """Whole batches made on demand: a DataLoader's fetching by rows costs more than a step."""

    def __init__(self, draw: Callable[[], Any], total: int, per_epoch: int) -> None:
        self.draw, self.left, self.per_epoch = draw, total, per_epoch

    def __iter__(self) -> Iterator[tuple[Tensor, Any]]:
        for _ in range(min(self.per_epoch, self.left)):
            self.left -= 1
            # skorch reads a length off the first item, and passes the second on untouched.
            yield as_float32([0]), self.draw()


class _Net(NeuralNet):
    """Trains on ``criterion(module, batch)``, which gives the loss of a whole batch."""

    def initialize_criterion(self) -> "_Net":
        self.criterion_ = self.criterion
        return self

    def train_step(self, batch: tuple[Tensor, Any], **fit_params: Any) -> dict[str, Any]:
        self.optimizer_.zero_grad()
        loss = self.criterion_(self.module_, batch[1])
        _check_finite(loss.item())
        loss.backward()
        size = torch.nn.utils.clip_grad_norm_(self.module_.parameters(), 1.0)
        _check_finite(size.item())
        self.optimizer_.step()
        return {"loss": loss}


def _check_finite(value: float) -> None:
    if not math.isfinite(value):
        raise FloatingPointError(
            "Training diverged: the loss or its gradient is no longer finite. Lower learning_rate, "
            "or look for extreme values in the data."
        )


class _Supervisor(Callback):
    """Sets the learning rate, averages the weights, and keeps the average that validates best."""

    def __init__(
        self, module: nn.Module, error: Callable[[Any], float], total: int, patience: int, bar: Any
    ) -> None:
        self.error, self.total, self.patience, self.bar = error, total, patience, bar
        self.average = copy.deepcopy(module).requires_grad_(False).eval()
        self.pairs = list(zip(self.average.parameters(), module.parameters(), strict=True))
        self.updates = self.best_update = 0
        self.best_error = math.inf

    def on_batch_begin(self, net: NeuralNet, **kwargs: Any) -> None:
        rise, fall = (self.updates + 1) / _WARM_UP, (1 - self.updates / self.total) / _DECAY_SHARE
        for group in net.optimizer_.param_groups:
            group["lr"] = net.lr * min(rise, 1, fall)

    def on_batch_end(self, net: NeuralNet, **kwargs: Any) -> None:
        self.updates += 1
        for average, weight in self.pairs:
            average.lerp_(weight.detach(), 1 / (1 + _AVERAGED_SHARE * self.updates))
        self.bar.update()

    def on_epoch_end(self, net: NeuralNet, **kwargs: Any) -> None:
        with torch.no_grad():
            error = self.error(self.average)
        _check_finite(error)
        self.bar.set_postfix(held_out_error=f"{error:.4g}", refresh=False)
        if error <= self.best_error:
            self.best_error, self.best_update = error, self.updates
            self.best = [average.clone() for average, _ in self.pairs]
        elif self.updates - self.best_update >= max(self.patience, self.best_update):
            raise _NoProgress


def train(
    module: _Module,
    *,
    draw_batch: Callable[[], Any],
    loss: Callable[[_Module, Any], Tensor],
    held_out_error: Callable[[_Module], float],
    optimizer: Callable[..., Any],
    learning_rate: float,
    max_updates: int,
    check_every: int,
    patience: int,
    device: Any,
    verbose: bool | int,
) -> int:
    """Train ``module`` in place, leave it with its best weights, and return the updates made.

    Make the module, and call this, under :func:`training_mode`.

    Parameters
    ----------
    module : torch.nn.Module
        Holds every learned parameter.
    draw_batch : callable
        Returns the next batch, on ``device``.
    loss : callable
        ``loss(module, batch)`` is minimised.
    held_out_error : callable
        Scores a running average of the module's weights; lower is better.
    optimizer : callable
        ``optimizer(parameter_groups, lr=...)`` builds the optimiser, as torch's classes do.
    learning_rate : float
        The peak rate, which falls to zero at ``max_updates``.
    max_updates, check_every : int
        The most updates, and the updates between calls of ``held_out_error``.
    patience : int
        Training stops once the best error is this many updates old, and no later than halfway.
    device : str or torch.device
        Where to train.
    verbose : bool
        Whether to show a progress bar.

    Raises
    ------
    FloatingPointError
        If training diverges.
    """
    module.to(device).train()
    with _Bar(total=max_updates, unit="update", disable=not verbose) as bar:
        supervisor = _Supervisor(module, held_out_error, max_updates, patience, bar)
        net = _Net(
            module,
            criterion=loss,
            optimizer=optimizer,
            lr=learning_rate,
            max_epochs=math.ceil(max_updates / check_every),
            iterator_train=lambda batches, batch_size: batches,
            train_split=None,
            callbacks="disable",
            device=device,
        ).initialize()
        net.callbacks_ = [("supervisor", supervisor)]
        # fit_loop, unlike fit, lets a Ctrl-C through.
        with contextlib.suppress(_NoProgress):
            net.fit_loop(_Batches(draw_batch, max_updates, check_every))
    for weight, best in zip(module.parameters(), supervisor.best, strict=True):
        weight.detach().copy_(best)
    module.eval()
    return supervisor.updates
