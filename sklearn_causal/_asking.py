"""What every forecasting estimator does with a question: read it, size it, seed it, and warn."""

import math
import warnings
import zlib
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.utils.validation import check_is_fitted, validate_data

from ._tabular.frames import as_frame, check_one_or_each, check_times_order, text_labels, to_pandas
from ._tabular.matching import match_columns
from ._tabular.yes_no import with_history_recoded
from ._typing import Array, Floats, Mask
from .exceptions import OverlapWarning

MAX_RESULT = 1_000_000_000  # numbers, or 8 GB
UNSUPPORTED_SHARE = 0.05  # of the subjects, above which a lack of support is worth a warning
_OWN_SLACK = 0.1  # of the range: new subjects' own times and doses often pass it by a little


class Comparison(NamedTuple):
    """Some subjects under two treatments. Each field is shaped like a prediction."""

    effect: Floats
    std: Floats | None
    baseline: Floats  # the mean under the baseline
    supported: Mask  # (n,) if no times were asked for


def read_table(estimator: Any, X: Any, times: Any, treatments: tuple[Any, ...]) -> pd.DataFrame:
    """Return X with the columns seen in fit; refuse treatments or times that do not match it."""
    check_is_fitted(estimator)
    table, fitted = to_pandas(X), list(getattr(estimator, "feature_names_in_", []))
    names = text_labels(table) if fitted else None
    # The usual table needs none of these steps, which take as long as the forecast of one row.
    if not (isinstance(table, pd.DataFrame) and len(table) and names == fitted):
        seen = table if names else match_columns(table, estimator._column_labels_)
        table = as_frame(seen, "X", float)
        checked = seen if hasattr(seen, "columns") else table.to_numpy()
        validate_data(estimator, checked, reset=False, skip_check_array=True)
    for treatment in treatments:
        check_one_or_each(X, len(table), treatment, "treatment")
    check_times_order(X, times)
    return with_history_recoded(table, estimator.pos_labels_)


def warn_of_no_overlap(supported: Mask, stacklevel: int = 3) -> None:
    """Warn if many subjects lack support for one of the treatments."""
    unsupported = ~supported
    if unsupported.mean() > UNSUPPORTED_SHARE:
        warnings.warn(
            f"For {unsupported.sum()} of {unsupported.size} subjects, similar ones were hardly "
            "ever given one of the treatments compared, so their effects are extrapolations. "
            "predict_propensity shows which they are.",
            OverlapWarning,
            stacklevel=stacklevel,
        )


def shared_times(times: Floats) -> Floats:
    """Return (n, times) as one row if all rows are equal, so that work on them is done once."""
    return times[:1] if len(times) == 1 or (times == times[:1]).all() else times


def check_result_size(shape: tuple[int, ...]) -> None:
    """Refuse a result that would be too large to hold."""
    if math.prod(map(float, shape)) > MAX_RESULT:
        raise ValueError(
            f"The result would have the shape {shape}, and the limit is {MAX_RESULT:,} "
            "numbers. Ask for fewer subjects, times or draws at once."
        )


def row_generators(arrays: Iterable[Array], *seeds: int) -> Iterator[np.random.Generator]:
    """Seed each subject by their own values, so that the other rows do not change a draw."""
    repeats: Counter[int] = Counter()
    for row in zip(*arrays, strict=True):
        values = np.concatenate([np.ravel(part) for part in row])
        key = zlib.crc32(np.nan_to_num(values, nan=np.pi).tobytes())
        # Equal rows are different subjects, so each repeat takes the next stream.
        yield np.random.default_rng([*seeds, key + (repeats[key] << 32)])
        repeats[key] += 1


def read_times(times: ArrayLike, n: int) -> Floats:
    """Return the times asked for, as (n, times)."""
    asked = np.atleast_1d(times)
    if asked.dtype.kind not in "iuf" or not asked.size or not np.isfinite(asked).all():
        raise ValueError(f"times must be finite numbers, in the unit of fit's; got {times!r}.")
    if (asked < 0).any():
        raise ValueError(f"times count from the treatment decision; got {asked.min():g}.")
    if asked.ndim > 1 and asked.shape[:-1] != (n,):
        raise ValueError(f"times has shape {asked.shape}; give (n_times,) or ({n}, n_times).")
    return np.broadcast_to(asked.astype(float), (n, asked.shape[-1]))


def warn_outside(
    what: str, values: Floats, seen: Floats, own: bool, stacklevel: int, of: str | None = None
) -> None:
    """Warn of values beyond the range ``seen``; ``own`` ones are the table's, not asked for."""
    low, high = seen
    slack = (_OWN_SLACK if own else 1e-9) * max(high - low, abs(high) * (what == "time"))
    if (outside := (values < low - slack) | (values > high + slack)).any():
        warnings.warn(
            f"The {what} {values[outside][0]:g}{f' of {of!r}' if of else ''} is outside the range "
            f"seen in fit, {low:g} to {high:g}, so its prediction is an extrapolation.",
            stacklevel=stacklevel,
        )
