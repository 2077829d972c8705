"""The skorch callbacks that every network trains with."""

import copy
import math
from collections.abc import Callable
from typing import Any

import torch
from skorch import NeuralNet
from skorch.callbacks import Callback, EarlyStopping, LRScheduler
from torch import Tensor, nn
from tqdm.auto import tqdm

_WARM_UP = 20  # updates
_DECAY_SHARE = 0.7  # of all updates, at the end
_AVERAGED_SHARE = 0.05  # the moving average spans about this share of the updates so far


def _check_finite(value: float) -> None:
    if not math.isfinite(value):
        raise FloatingPointError(
            "Training diverged: the loss is no longer finite. Lower learning_rate, "
            "or look for extreme values in the data."
        )


def warm_up_and_decay(max_updates: int) -> LRScheduler:
    """Raise the learning rate linearly, hold it, and lower it to zero at ``max_updates``."""
    return LRScheduler(
        torch.optim.lr_scheduler.LambdaLR,
        lr_lambda=lambda k: min((k + 1) / _WARM_UP, 1, (1 - k / max_updates) / _DECAY_SHARE),
        step_every="batch",
    )


class AverageWeights(Callback):
    """Validates a moving average of the weights, and keeps the best such average.

    The average is far less noisy than the latest weights. Its error is recorded as ``valid_loss``.
    A later average counts as the best unless it is worse than the best by over ``tolerance``.
    """

    def __init__(self, held_out_error: Callable[[Any], float], tolerance: float = 0) -> None:
        self.held_out_error, self.tolerance = held_out_error, tolerance

    def on_train_begin(self, net: NeuralNet, **kwargs: Any) -> None:
        self.average_: nn.Module = copy.deepcopy(net.module_).requires_grad_(False).eval()
        self.pairs_ = list(zip(self.average_.parameters(), net.module_.parameters(), strict=True))
        self.updates_, self.best_error_ = 0, math.inf

    def on_batch_end(self, net: NeuralNet, **kwargs: Any) -> None:
        _check_finite(kwargs["loss"].item())
        self.updates_ += 1
        for average, weight in self.pairs_:
            average.lerp_(weight.detach(), 1 / (1 + _AVERAGED_SHARE * self.updates_))

    def on_epoch_end(self, net: NeuralNet, **kwargs: Any) -> None:
        with torch.no_grad():
            error = self.held_out_error(self.average_)
        _check_finite(error)
        net.history.record("updates", self.updates_)
        net.history.record("valid_loss", error)
        net.history.record("valid_loss_best", error <= self.best_error_)
        if error <= self.best_error_ + self.tolerance:
            self.best_error_ = min(error, self.best_error_)
            self.best_: list[Tensor] = [average.clone() for average, _ in self.pairs_]

    def load_best(self) -> None:
        """Put the best average into the module."""
        for (_, weight), best in zip(self.pairs_, self.best_, strict=True):
            weight.detach().copy_(best)


class PatientStopping(EarlyStopping):
    """Early stopping that also waits for as many epochs as it took to reach the best one."""

    patience: int

    def on_epoch_begin(self, net: NeuralNet, **kwargs: Any) -> None:
        self.patience = max(self.patience, self.best_epoch_)


class _Bar(tqdm):
    # tqdm's monitor thread never ends, and would make a later fork unsafe.
    monitor_interval = 0


class Progress(Callback):
    """Shows one bar for the whole fit, where skorch's own draws one for each epoch."""

    def __init__(self, max_updates: int) -> None:
        self.max_updates = max_updates

    def on_train_begin(self, net: NeuralNet, **kwargs: Any) -> None:
        self.bar_ = _Bar(total=self.max_updates, unit="update")

    def on_batch_end(self, net: NeuralNet, **kwargs: Any) -> None:
        self.bar_.update()

    def on_epoch_end(self, net: NeuralNet, **kwargs: Any) -> None:
        self.bar_.set_postfix(held_out_error=f"{net.history[-1, 'valid_loss']:.4g}", refresh=False)

    def on_train_end(self, net: NeuralNet, **kwargs: Any) -> None:
        self.bar_.close()
