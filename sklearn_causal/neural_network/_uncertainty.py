"""The sampling error of a network's shape, which the lasso's covariance leaves out.

It is the delta method. A *tangent* is the change in the log odds with one parameter of the shape,
such as a threshold, in units of that parameter's plausible range.
"""

import numpy as np
from scipy.special import expit

from .._typing import Floats
from ._rows import Sample


def tangent_errors(linear: Floats, tangents: Floats, sample: Sample, logits: Floats) -> Floats:
    """Return a root of the parameters' sandwich covariance, for `tangent_variance`.

    What the ``linear`` terms can imitate is taken out, since their error is counted already. Each
    parameter has a standard normal prior, so one that the data cannot fix stays in its range.
    """
    risk, weight = expit(logits), sample.weight * sample.counts.sum()
    root = np.sqrt(weight * risk * (1 - risk))[:, None]
    linear = np.column_stack([linear, np.ones(len(risk))])
    slopes = np.linalg.lstsq(root * linear, root * tangents, rcond=1e-8)[0]
    own, identity = tangents - linear @ slopes, np.eye(tangents.shape[1])
    scores = own * (weight * (sample.y - risk) / np.sqrt(sample.counts))[:, None]
    information = (root * own).T @ (root * own) + identity
    variances, axes = np.linalg.eigh(scores.T @ scores)
    errors = np.linalg.solve(information, axes * np.sqrt(variances.clip(0)))
    return np.vstack([-slopes, identity]) @ errors


def tangent_variance(linear: Floats, tangents: Floats, errors: Floats) -> Floats:
    """Return the variance that the parameters add to each row's log odds."""
    terms = np.column_stack([linear, np.ones(len(linear)), tangents])
    return np.square(terms @ errors).sum(axis=1)
