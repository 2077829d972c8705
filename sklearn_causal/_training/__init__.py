"""What the torch estimators share: tensor placement, ensemble layers, optimiser and loop."""

from ._layers import EnsembleLinear, load_weights, saved_weights
from ._loop import History, check_callbacks, seeded_generator, train
from ._placement import (
    as_array,
    as_float32,
    check_device,
    prediction_mode,
    tensor_like,
    training_mode,
)

__all__ = [
    "EnsembleLinear",
    "History",
    "as_array",
    "as_float32",
    "check_callbacks",
    "check_device",
    "load_weights",
    "prediction_mode",
    "saved_weights",
    "seeded_generator",
    "tensor_like",
    "train",
    "training_mode",
]
