"""Training with skorch."""

import itertools
import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import torch
from skorch import NeuralNet
from skorch.callbacks import (
    Callback,
    EarlyStopping,
    GradientNormClipping,
    LRScheduler,
    PassthroughScoring,
)
from torch import Tensor, nn

from ._callbacks import AverageWeights, PatientStopping, Progress, warm_up_and_decay
from ._soap import Soap

History = list[dict[str, Any]]


def seeded_generator(random_state: Any) -> np.random.Generator:
    """Return a generator of the fit's own; None takes fresh entropy, not NumPy's global state."""
    if isinstance(random_state, np.random.RandomState):
        random_state = random_state.randint(2**31)
    return np.random.default_rng(random_state)


def check_callbacks(callbacks: Any) -> None:
    """Refuse anything but None or a list of skorch callbacks, which may be (name, callback)."""
    if callbacks is not None and not (
        isinstance(callbacks, list | tuple)
        and all(isinstance(c[-1] if isinstance(c, tuple) else c, Callback) for c in callbacks)
    ):
        raise ValueError(
            "callbacks must be a list of skorch callbacks, such as "
            f"[skorch.callbacks.EarlyStopping(patience=3)]; got {callbacks!r}."
        )


class _Epochs(torch.utils.data.Dataset[Any]):
    """Cuts a stream of batches into epochs. A DataLoader would take longer than the update."""

    def __init__(self, batches: Iterator[Any], size: int) -> None:
        self.batches, self.size = batches, size

    def __iter__(self) -> Iterator[Any]:
        return itertools.islice(self.batches, self.size)

    def __len__(self) -> int:
        return self.size


class _Net(NeuralNet):
    """A net whose batches are named tuples of tensors, already on its device."""

    def get_default_callbacks(self) -> list[tuple[str, Callback]]:
        return [("train_loss", PassthroughScoring("train_loss", on_train=True))]

    def get_iterator(self, dataset: _Epochs, training: bool = False) -> _Epochs:
        return dataset

    def infer(self, x: Any, **fit_params: Any) -> Any:
        return self.module_(x)

    def get_loss(self, y_pred: Any, y_true: Any, X: Any = None, training: bool = False) -> Tensor:
        return self.criterion_(y_pred, y_true)

    def fit(self, X: _Epochs, y: None = None, **fit_params: Any) -> "_Net":
        self.initialize().notify("on_train_begin", X=X, y=y)
        try:
            self.fit_loop(X)
        except KeyboardInterrupt:
            # EarlyStopping ends training by this exception, so skorch would swallow a Ctrl-C too.
            stoppers = [c for _, c in self.callbacks_ if isinstance(c, EarlyStopping)]
            if not any(stopper.misses_ >= stopper.patience for stopper in stoppers):
                raise
        self.notify("on_train_end", X=X, y=y)
        return self


def train(
    module: nn.Module,
    criterion: nn.Module,
    batches: Iterator[tuple[Any, Any]],
    held_out_error: Callable[[Any], float],
    *,
    learning_rate: float,
    weight_decay: float = 0,
    rotate: bool = True,
    max_updates: int,
    epoch_size: int,
    patience: int,
    tolerance: float = 0,
    callbacks: Any = None,
    device: Any = "cpu",
    verbose: bool | int = False,
) -> History:
    """Minimise ``criterion(module(inputs), targets)``, and leave the best weights in ``module``.

    Make the module, and call this, under :func:`training_mode`.

    Parameters
    ----------
    module, criterion : torch.nn.Module
        The module holds every learned parameter, each of shape (members, rows, columns).
    batches : iterator of (inputs, targets)
        Endless, and on ``device``. ``len(inputs)`` is the size of the batch.
    held_out_error : callable
        Scores a module that holds a moving average of the weights; lower is better.
    learning_rate : float
        The peak rate, which falls to zero at ``max_updates``.
    weight_decay : float, default=0
    rotate : bool, default=True
        Whether the optimiser is SOAP, or else plain AdamW.
    max_updates, epoch_size, patience : int
        In updates: the most to make, those between two validations, and the fewest to wait for
        a better validation before stopping.
    tolerance : float, default=0
        How much worse than the best a later validation may be, and its weights still be kept.
    callbacks : list, default=None
        The user's skorch callbacks. A scheduler, a clipping or an early stopping replaces ours.
    device : str or torch.device, default="cpu"
    verbose : bool, default=False
        Whether to show a progress bar.

    Returns
    -------
    history : list of dict
        For each epoch: its number, the ``updates`` so far, ``train_loss``, ``valid_loss``, and
        any number or text that a callback recorded.

    Raises
    ------
    FloatingPointError
        If training diverges.
    """
    users = [c[-1] if isinstance(c, tuple) else c for c in callbacks or []]
    built_in = {
        LRScheduler: warm_up_and_decay(max_updates),
        GradientNormClipping: GradientNormClipping(1.0),
        # Last, so that every other callback still sees the epoch that ends training.
        EarlyStopping: PatientStopping(patience=math.ceil(patience / epoch_size), threshold=0),
    }
    net = _Net(
        module,
        criterion,
        optimizer=Soap,
        optimizer__weight_decay=weight_decay,
        optimizer__rotate=rotate,
        lr=learning_rate,
        max_epochs=math.ceil(max_updates / epoch_size),
        train_split=None,
        callbacks=[
            ("average_weights", average := AverageWeights(held_out_error, tolerance)),
            *([("progress", Progress(max_updates))] if verbose else []),
            *(callbacks or []),
            *(own for kind, own in built_in.items() if not any(isinstance(c, kind) for c in users)),
        ],
        device=device,
        verbose=verbose,
    )
    net.fit(_Epochs(itertools.islice(batches, max_updates), epoch_size))
    average.load_best()
    module.eval()
    for scheduler in (c for c in users if isinstance(c, LRScheduler)):
        scheduler.initialize()  # or else it would take the optimiser into every saved model
    return [
        {name: np.asarray(value).item() for name, value in epoch.items() if np.isscalar(value)}
        for epoch in net.history
    ]
