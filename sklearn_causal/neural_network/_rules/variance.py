"""How far the log odds of one label's hypotheses would move in another sample."""

from typing import Any

import numpy as np

from ..._typing import Floats
from ...linear_model._uncertainty import logit_std
from .._uncertainty import tangent_variance
from .hypotheses import Hypotheses
from .layer import Layer
from .replicas import choice_variance


def logit_variance(X: Any, model: dict[str, Any]) -> Floats:
    """Add up the variance of the weights, of the thresholds, and of the choice of hypotheses."""
    hypotheses = Hypotheses.of_model(model)
    variance = logit_std(hypotheses.features(X), model["curvature"]) ** 2
    tangents = hypotheses.layer.tangents(X, hypotheses.split(model["coef"])[0], model["spreads"])
    variance += tangent_variance(*tangents, model["errors"]) + choice_variance(X, model["replicas"])
    if model["members"]:
        logits = [Layer(**own).activations(X) @ w[:-1] + w[-1] for own, w in model["members"]]
        variance += np.var(logits, axis=0, ddof=1)
    return variance
