"""All the hypotheses of one label: the layer's, and then the lines."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from ..._typing import Floats, Indices, Mask
from .layer import Layer
from .lines import Lines


class Hypotheses(NamedTuple):
    """A layer of sigmoid conditions, and lines for the lasso's other columns."""

    layer: Layer
    lines: Lines

    @classmethod
    def of_model(cls, model: dict[str, Any]) -> "Hypotheses":
        """Read them from a fitted model's plain data."""
        return cls(Layer(**model["layer"]), Lines(**model["lines"]))

    def split(self, values: Any) -> list[Any]:
        """Cut an array with an entry for each hypothesis into the layer's part and the lines'."""
        return np.split(values, [self.layer.membership.shape[1]])

    def only(self, kept: Mask) -> "Hypotheses":
        """Keep some hypotheses."""
        in_layer, in_lines = self.split(kept)
        return Hypotheses(self.layer.only(in_layer), self.lines.only(in_lines))

    def columns(self) -> list[Indices]:
        """Return the columns of each hypothesis."""
        return [*self.layer.hypotheses(), *self.lines.columns[:, None]]

    def features(self, X: Any) -> Any:
        """Return the activations less `offsets`, which is sparse if X is."""
        parts = self.layer.activations(X), self.lines.from_zero(X)
        if sparse.issparse(X):
            return sparse.hstack([sparse.csr_array(part) for part in parts], format="csr")
        return np.hstack(parts)

    def offsets(self) -> Floats:
        """Return what turns the features into activations."""
        return np.append(np.zeros(self.layer.membership.shape[1]), self.lines.at_zero())

    def activations(self, X: Any) -> Floats:
        """Return how far each row meets each hypothesis, as a dense array."""
        features = self.features(X)
        return ((features.toarray() if sparse.issparse(X) else features) + self.offsets()).clip(
            0, 1
        )

    def support(self, X: Any) -> Floats:
        """Return the share of rows in which each hypothesis holds."""
        in_layer = (self.layer.activations(X) > 0.5).mean(axis=0)
        return np.append(in_layer, self.lines.share(X, lambda active: active > 0.5))

    def describe(self, names: NDArray[np.object_], spreads: dict[int, float]) -> list[str]:
        """Put each hypothesis into words."""
        return self.layer.describe(names, spreads) + self.lines.describe(names)
