"""The estimator's parameters, checked."""

import warnings
from dataclasses import dataclass
from typing import Any

from .._training import check_callbacks, check_device
from .._validation import check_number

MAX_STEPS = 200
MAX_MEMBERS = 64
MAX_WIDTH = 1024
ENCODERS = ("curves", "gru")
CORRECTIONS = (
    "augmentation",
    "balancing_score",
    "last_value",
    "gaussian_process",
    "linear",
    "surface",
    "informative_dropout",
    "weak_confounders",
)
# The paper's method, in a network that is small enough to train in a minute.
PUBLISHED: dict[str, Any] = {
    "family": "gaussian",
    "n_estimators": 1,
    "encoder": "gru",
    "corrections": (),
    "calibrate": False,
    "diffusion": 0.1,
    "kl_weight": 1.0,
    "output_scale": 0.05,
}


@dataclass(frozen=True)
class Settings:
    """The parameters of :class:`CFODERegressor` that shape a fit, as documented there."""

    n_estimators: int
    encoder: str
    corrections: Any
    calibrate: bool
    latent_size: Any
    hidden_size: Any
    n_steps: Any
    diffusion: float
    kl_weight: float
    output_scale: Any
    learning_rate: float
    max_iter: Any
    callbacks: Any
    device: Any
    verbose: bool

    def __post_init__(self) -> None:
        check_number("n_estimators", self.n_estimators, 1, MAX_MEMBERS, integer=True)
        for name in "latent_size", "hidden_size":
            if getattr(self, name) != "auto":
                check_number(name, getattr(self, name), 1, MAX_WIDTH, integer=True)
        check_number("diffusion", self.diffusion, 0)
        check_number("kl_weight", self.kl_weight, 0)
        check_number("learning_rate", self.learning_rate, 0, strict=True)
        if self.n_steps != "auto":
            check_number("n_steps", self.n_steps, 2, MAX_STEPS, integer=True)
        if self.output_scale != "learned":
            check_number("output_scale", self.output_scale, 0, strict=True)
        if self.max_iter != "auto":
            check_number("max_iter", self.max_iter, 1, integer=True)
        if self.encoder not in ENCODERS:
            raise ValueError(f"encoder must be one of {ENCODERS}, got {self.encoder!r}.")
        if self.calibrate not in (True, False):
            raise ValueError(f"calibrate must be True or False, got {self.calibrate!r}.")
        names = self.corrections
        if not isinstance(names, list | tuple | set) or any(n not in CORRECTIONS for n in names):
            raise ValueError(f"corrections must list any of {CORRECTIONS}, got {names!r}.")
        if not (self.calibrate or self.diffusion or self.n_estimators > 1):
            warnings.warn(
                "One network without diffusion or calibration has no measure of its own "
                "uncertainty, so effects will have a standard deviation of 0. Set calibrate=True.",
                stacklevel=5,
            )
        check_callbacks(self.callbacks)
        check_device(self.device)
