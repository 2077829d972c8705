"""Fit a surface by several chains, each of which first forecasts some rows without seeing them."""

import numpy as np

from .._cohort.order import sum_by_group
from .._typing import Floats, Indices
from .chain import Chain, Data
from .diffuse import principal_axes
from .model import Response, Surface, as_values
from .terms import Table

_CHAINS = 4
_TERMS_ALONE, _BURN_IN, _HELD_OUT_DRAWS, _DRAWS = 4, 20, 10, 16  # rounds of each chain
_MOVES = 1500  # in a round; 600 did worse on seed 0 of benchmarks/response_surfaces.py


def _design_effect(y: Floats, patient: Indices) -> float:
    """Return how many rows count as one subject, by how alike a patient's outcomes are."""
    centred = y - y.mean()
    return max(float(np.sum(sum_by_group(centred, patient) ** 2) / (centred @ centred + 1e-300)), 1)


def fit_surface(
    inputs: Floats,
    controls: Floats,
    forced: Floats,
    y: Floats,
    *,
    response: Response,
    groups: Indices | None,
    asked: Indices,
    rng: np.random.Generator,
) -> tuple[Surface, Floats, Floats]:
    """Draw from the posterior of the outcome's mean.

    Parameters
    ----------
    inputs : ndarray of shape (n, d)
        On a scale of about 1, without gaps. At least one must vary among the measured rows.
    controls : ndarray of shape (n, n_controls)
        The treatment.
    forced : ndarray of shape (n, k)
        Columns that are in every draw, such as a balancing score.
    y : ndarray of shape (n,)
        With a mean of 0 and a variance of about 1. Rows with NaN are left out.
    response : Response
        How y follows the predictor.
    groups : ndarray of shape (n,) or None
        The patient of each row, numbered from 0.
    asked : ndarray
        The rows to forecast without their patients' outcomes.
    rng : Generator
        Of the draws.

    Returns
    -------
    surface : Surface
        Fitted to all rows.
    mean, deviations : ndarray
        What :meth:`Surface.predict` gives for the rows ``asked``, from one chain each.
    """
    seen, patient = ~np.isnan(y), np.arange(len(y)) if groups is None else groups
    values = as_values(inputs[seen], controls[seen])
    columns = np.flatnonzero(np.ptp(values, axis=1) > 0)
    data = Data(
        table=Table.of(values[columns], int(np.sum(columns >= inputs.shape[1]))),
        columns=columns,
        ranges=np.stack([values.min(1), values.max(1)])[:, columns],
        axes=principal_axes(values[columns[columns < inputs.shape[1]]]),
        controls=controls[seen],
        fixed=np.vstack([np.ones(len(y)), controls.T, forced.T])[:, seen],
        y=y[seen],
        response=response,
        copies=_design_effect(y[seen], patient[seen]),
    )
    mean, deviations = np.empty(len(asked)), np.empty((1 + _HELD_OUT_DRAWS, len(asked)))
    draws = []
    for k, own_rng in enumerate(rng.spawn(_CHAINS)):
        fold = patient[asked] % _CHAINS == k
        rows = asked[fold]
        chain = Chain(data, ~np.isin(patient[seen], patient[rows]), own_rng)
        chain.draw(_TERMS_ALONE, _MOVES)
        chain.add_diffuse_part()
        chain.draw(_BURN_IN, _MOVES)
        blind = chain.draw(_HELD_OUT_DRAWS, _MOVES)
        mean[fold], deviations[:, fold] = blind.predict(
            inputs[rows], controls[rows], forced[rows], response
        )
        chain.used = np.ones(len(data.y), dtype=bool)
        chain.round(_MOVES)
        draws.append(chain.draw(_DRAWS, _MOVES))
    return Surface.joined(draws), mean, deviations
