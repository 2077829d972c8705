"""What may still confound an outcome after a model's fit: a pattern, many columns, or gaps."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from .._baseline import Baseline
from .._regression import Term, evaluate
from .._typing import Floats, Indices
from .bias import Bias, WeakConfounders, weak_confounders
from .columns import baseline_terms, has_many_columns, weak_columns
from .gaps import GappyColumns, Gaps, find_gaps, incomplete
from .patterns import find_pattern, record_of

Confounders = WeakConfounders | Gaps


class Suspects(NamedTuple):
    """Each kind is prepared for the rows that have an outcome."""

    strong: Floats  # (n, terms)
    kinds: list[Callable[[Indices], Confounders]]
    gaps: GappyColumns | None

    def among(self, rows: Indices) -> list[Confounders]:
        """Prepare every kind for some rows."""
        return [prepare(rows) for prepare in self.kinds]


def find_suspects(
    baseline: Baseline,
    controls: Floats,
    y: Floats,
    raw: Floats,
    fitted: list[Term] | None = None,
    survey: Floats | None = None,
) -> Suspects:
    """Find them for y, which may have gaps, and out of which the model's effect has been taken.

    ``raw`` is y with that effect. ``fitted`` holds the model's terms, if it has such.
    """
    terms = baseline_terms(baseline, controls, y) if fitted is None else fitted
    strong = evaluate(terms, (record := record_of(baseline)).inputs)
    kinds: list[Callable[[Indices], Confounders]] = []
    # The pattern comes first, since its fit shrinks the weak columns just as the model does.
    if pattern := find_pattern(record, terms, controls, y, in_model=fitted is not None):
        kinds.append(partial(pattern.confounders, controls, baseline.clusters))
    if baseline.propensity and has_many_columns(baseline):
        weak = weak_columns(baseline)
        kinds.append(partial(weak_confounders, weak, strong, controls, baseline.clusters))
    survey = np.ones(len(y)) if survey is None else survey
    columns = incomplete(baseline) if baseline.propensity else None
    if gaps := find_gaps(columns, strong, controls, raw, raw - y, survey) if columns else None:
        kinds.append(gaps.confounders)
    return Suspects(strong, kinds, gaps)


def total_bias(kinds: list[Confounders], controls: Floats, y: Floats) -> Bias:
    """Add up the biases. Each is estimated once those before it have been corrected."""
    mean, deviations = np.zeros(controls.shape[1]), np.zeros((controls.shape[1],) * 2)
    for kind in kinds:
        bias = kind.bias(y + controls @ mean)
        mean = mean + bias.mean
        deviations = np.linalg.qr(np.vstack([deviations, bias.deviations])).R
    return Bias(mean, deviations)


def uneven_bias(kinds: list[Confounders], controls: Floats, y: Floats) -> Floats:
    """Return ``Gaps.uneven``, which is zero if no kind is of gaps."""
    found = [kind.uneven(y) for kind in kinds if isinstance(kind, Gaps)]
    return sum(found, np.zeros((2, controls.shape[1])))
