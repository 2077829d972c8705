"""Tables that join the columns' names to what was found about them."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from .._typing import Array, Floats

# A verdict needs a score past one of these, and two of its standard deviations from 0.5. On real
# records low scores are the less reliable, so they must go further.
LIKELY, UNLIKELY = 0.7, 0.2


def score_table(scores: Floats, std: Floats) -> dict[str, Array]:
    """Return the table columns that report causal scores, with each one's verdict in words."""
    clear = abs(scores - 0.5) > 2 * std
    verdict = np.select(
        [np.isnan(scores), clear & (scores > LIKELY), clear & (scores < UNLIKELY)],
        ["not scored", "likely cause", "likely not a cause"],
        "undetermined",
    )
    return {"causal_score": scores, "causal_score_std": std, "verdict": verdict}


def summary_table(
    columns: dict[str, Array], names: NDArray[np.object_], sort_by: list[str]
) -> pd.DataFrame:
    """Lay out arrays of shape (n_features,) or (n_models, n_features), largest first."""
    n_models = columns[sort_by[0]].size // len(names)
    frame = pd.DataFrame(
        {name: values.ravel() for name, values in columns.items()},
        index=pd.Index(np.tile(names, n_models), name="feature"),
    )
    return frame.sort_values(sort_by, ascending=False, kind="stable")
