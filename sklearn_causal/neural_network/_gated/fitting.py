"""From the causal lasso of one label to its trained gating network."""

from typing import Any

import numpy as np
from scipy.special import ndtr
from torch import nn

from ..._training import History, saved_weights, training_mode
from ..._typing import Floats
from .._rows import Sample
from .._screening import Screened, Start
from .._squash import fit_squash
from .._training import PenalisedLogLoss, train_members
from .._uncertainty import tangent_errors
from .module import Gate, gate_inputs, member_logits, tangents
from .penalties import InfluencePenalty, LocalPenalty

_COMPONENTS = 32
# The penalty weight of each link of a hidden unit: interactions seldom involve many columns.
_LINK_WEIGHT = 0.04


def _co_occurrence_embedding(squashed: Floats) -> Floats:
    """Return the leading singular vectors of the columns' co-occurrence, a row for each column."""
    vectors = np.linalg.svd(squashed.T @ squashed, hermitian=True)[0][:, :_COMPONENTS]
    # Rounding decides a singular vector's sign, and must not decide the model.
    return vectors * np.sign(vectors[np.abs(vectors).argmax(axis=0), np.arange(vectors.shape[1])])


@training_mode()
def fit_gate(
    start: Start,
    sample: Sample,
    screened: Screened,
    embedding: Floats | None,
    *,
    penalty: str,
    squash: bool,
    dropout: float,
    screen: bool,
    max_updates: int | None,
    rng: np.random.Generator,
    **options: Any,
) -> tuple[dict[str, Any], bool, History]:
    """Return the network as plain arrays, whether to use it, and its history.

    With screening, it is used only if it beats the lasso on held-out rows. Its ``chance`` is that
    of doing so in another sample.
    """
    columns, curve = screened.columns, fit_squash(screened.block, bounded=squash)
    # A high-penalty column keeps one coefficient for all rows, and takes no part in the others'.
    curve["height"][screened.high_penalty] = 0
    inputs = gate_inputs(screened.block, curve)
    squashed = inputs[:, len(columns) :]
    if embedding is None:
        vectors = _co_occurrence_embedding(squashed)
    else:
        vectors = embedding[columns]
        vectors = vectors * np.sqrt(min(vectors.shape)) / (np.linalg.norm(vectors) or 1)
    gate = Gate(vectors, squashed.mean(axis=0), rng, dropout)
    coef, n = start.coef[columns] * curve["scale"], len(start.y)
    module: nn.Module
    if penalty == "local":
        module, weights = LocalPenalty(gate, inputs, coef), screened.weights
    else:
        module = InfluencePenalty(gate, inputs, coef, sample.weight, rng)
        weights = np.append(screened.weights, _LINK_WEIGHT)
    history, gain = train_members(
        module,
        PenalisedLogLoss(start.alpha, weights),
        inputs,
        sample,
        offset=start.logits[sample.rows],
        rng=rng,
        # Without screening most inputs are noise, which long steps would fit at once.
        learning_rate=0.04 if screen else 0.003,
        batch_size=int(np.clip(n / 14, 256, 1024)),
        max_updates=max_updates or (int(np.clip(2 * np.sqrt(n), 150, 1000)) if screen else 600),
        **options,
    )
    saved = {"columns": np.arange(len(columns)), "curve": curve, "weights": saved_weights(gate)}
    logits = start.logits[sample.rows] + member_logits(screened.block, saved).mean(axis=0)
    errors = tangent_errors(*tangents(screened.block, saved), sample, logits)
    chance = float(ndtr(gain)) if screen else 1.0
    own = {"columns": columns, "errors": errors, "chance": chance}
    return saved | own, gain > 0 or not screen, history
