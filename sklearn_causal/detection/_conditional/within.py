"""The contrast of a patient's own rows, in which all that is fixed for the patient cancels."""

import numpy as np
from scipy import sparse

from ..._typing import Floats
from .curves import Design

_LEAST_PATIENTS = 20  # fewer do not show how far a patient's rows repeat each other


def by_patient(design: Design, values: Floats) -> Floats:
    """Return the weighted sums of each patient's rows."""
    assert design.patient is not None
    return sparse.csr_array((design.weight, (design.patient, np.arange(len(values))))) @ values


def changes(design: Design, values: Floats) -> Floats:
    """Subtract from each row of a matrix the mean of its patient's rows."""
    means = by_patient(design, values) / by_patient(design, np.ones((len(values), 1)))
    found = values - means[design.patient]
    return found * (abs(found) > 1e-9)  # or a fixed column would leave its rounding error


def within_patients(design: Design) -> Design | None:
    """Make the outcome each patient's changes, and weigh rows by the evidence that they hold.

    Return None if too few patients' outcomes change.
    """
    assert design.patient is not None
    y = changes(design, design.y[:, None])[:, 0]
    changing = by_patient(design, y**2) > 0
    if changing.sum() < _LEAST_PATIENTS:
        return None
    # As in a conditional logistic regression, a patient whose outcome never changes says nothing.
    kept = changing[design.patient]
    patient, y = np.unique(design.patient[kept], return_inverse=True)[1], y[kept]
    design = design._replace(terms=design.terms[kept], weight=design.weight[kept], patient=patient)
    y *= 2 / np.sqrt(np.average(y**2, weights=design.weight))  # the scale of any other amount
    # Values that drift together from visit to visit hold less evidence than their rows suggest.
    # The largest ratio of a cluster-robust variance to the usual one says how much less.
    trends = changes(design, design.terms[:, design.trend_terms])
    gram = (trends.T * design.weight) @ trends
    residual = y - trends @ np.linalg.solve(gram + np.eye(len(gram)), design.weight * y @ trends)
    robust = np.sum(by_patient(design, trends * residual[:, None]) ** 2, axis=0)
    usual = gram.diagonal() * np.average(residual**2, weights=design.weight) + 1e-12
    return design._replace(y=y, weight=design.weight / max(np.max(robust / usual), 1))


def feedback_bounds(design: Design) -> Floats:
    """Return the correlation within patients that each block could have with no effect at all.

    A treatment given because the last outcome was high goes with a fall to the patient's mean
    (Nickell's bias). This shrinks with more visits, and is 0 if every patient has the same mean of
    the column, as in a cross-over trial.
    """
    assert design.patient is not None
    sizes, within = by_patient(design, np.ones(len(design.y))), changes(design, design.terms)
    rows = np.bincount(design.patient)
    visits = np.average(rows, weights=sizes * (rows > 1))
    means = design.terms - within
    means -= np.average(means, axis=0, weights=design.weight)
    starts = design.sizes.cumsum() - design.sizes
    between, own = (np.add.reduceat(design.weight @ part**2, starts) for part in (means, within))
    return np.sqrt(np.minimum(between / (own + 1e-12), 1 / visits) / visits)
