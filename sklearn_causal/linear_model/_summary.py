"""Tables that join the columns' names to what was found about them."""

from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

if TYPE_CHECKING:
    import pandas as pd

Floats = NDArray[np.float64]

# A verdict needs a score past one of these, and two of its standard deviations from 0.5. On real
# records low scores are the less reliable, so they must go further.
LIKELY, UNLIKELY = 0.7, 0.2


def score_table(scores: Floats, std: Floats) -> dict[str, NDArray[Any]]:
    """Return the table columns that report causal scores, with each one's verdict in words."""
    clear = abs(scores - 0.5) > 2 * std
    verdict = np.select(
        [np.isnan(scores), clear & (scores > LIKELY), clear & (scores < UNLIKELY)],
        ["not scored", "likely cause", "likely not a cause"],
        "undetermined",
    )
    return {"causal_score": scores, "causal_score_std": std, "verdict": verdict}


def as_frame(
    columns: dict[str, NDArray[Any]],
    names: NDArray[np.object_],
    classes: NDArray[Any],
    sort_by: list[str],
) -> "pd.DataFrame":
    """Lay out arrays of shape (n_features,) or (n_models, n_features), largest first."""
    import pandas as pd

    n_models = columns[sort_by[0]].size // len(names)
    labelled = {"class": np.repeat(classes, len(names))} if n_models > 1 else {}
    frame = pd.DataFrame(
        labelled | {name: values.ravel() for name, values in columns.items()},
        index=pd.Index(np.tile(names, n_models), name="feature"),
    )
    return frame.sort_values(sort_by, ascending=False, kind="stable")
