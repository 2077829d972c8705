"""The posterior of a surface's coefficients, given its terms and its link.

It is normal but where the link or the response bends, so it is approximated around its mode,
which Gauss-Newton steps find.
"""

from typing import NamedTuple

import numpy as np
from scipy.linalg import cho_solve, cholesky, solve_triangular

from .._typing import Array, Floats, Mask
from .model import Link, Response, link

_MAX_STEPS = 5
_CLOSE = 2.0  # in deviance: a step that gains what the linear model foresaw is the last


class Problem(NamedTuple):
    """A weighted regression on fixed columns and terms, under normal priors."""

    columns: Floats  # (coefficients, n)
    inside: Mask  # the columns that make the index
    prior_std: Floats
    controls: Floats  # (n, n_controls)
    y: Floats
    weight: Floats  # 1 over the noise's standard deviation, and 0 for rows that are held out
    response: Response
    offset: Floats  # (2, n): what is known already, outside the index and inside it


class Laplace(NamedTuple):
    """The mode, and the linear regression that stands for the model around it."""

    coef: Floats
    fitted: Floats
    link: Link
    design: Floats  # (coefficients, n), weighted
    working: Floats  # the working response, weighted
    weights: Floats  # (2, n): of a column outside the index, and of one inside it
    root: Floats  # the upper Cholesky factor of the coefficients' precision
    deviance: float
    log_evidence: float

    def solve(self, right: Array) -> Floats:
        """Multiply by the coefficients' covariance."""
        return cho_solve((self.root, False), right, check_finite=False)

    def draw_error(self, rng: np.random.Generator) -> Floats:
        """Draw the coefficients' distance from their mode."""
        return solve_triangular(self.root, rng.standard_normal(len(self.coef)), check_finite=False)


def laplace(problem: Problem, link_coef: Floats, coef: Floats) -> Laplace:
    """Find the mode, starting from ``coef``."""
    columns, inside, prior_std, controls, y, weight, response, offset = problem

    def at(coef: Floats) -> tuple[Floats, Link, float]:
        outer, index = np.stack([coef * ~inside, coef * inside]) @ columns + offset
        bent = link(index, controls, link_coef)
        fitted = response.mean(outer + bent.value)
        return fitted, bent, np.sum(((y - fitted) * weight) ** 2) + np.sum((coef / prior_std) ** 2)

    fitted, bent, loss = at(coef)
    for _ in range(_MAX_STEPS):
        weights = weight * response.slope(fitted) * [np.ones(len(y)), bent.by_index]
        design = weights[1 * inside]
        design *= columns
        working, gram = (y - fitted) * weight + coef @ design, design @ design.T
        root = cholesky(gram + np.diag(prior_std**-2 + 1e-6 * np.diag(gram)), check_finite=False)
        step = cho_solve((root, False), design @ working, check_finite=False) - coef
        before, foreseen = loss, np.sum((root @ step) ** 2)
        for length in (1, 0.3, 0.05, 0):
            fitted, bent, loss = at(coef + length * step)
            if loss <= before:
                break
        coef = coef + length * step
        if length == 0 or abs(before - loss - foreseen) < _CLOSE:
            break
    deviance = np.sum(((y - fitted) * weight) ** 2)
    log_evidence = -loss / 2 - np.sum(np.log(np.diag(root) * prior_std))
    return Laplace(coef, fitted, bent, design, working, weights, root, deviance, log_evidence)


def move_link(
    problem: Problem, fit: Laplace, link_coef: Floats, link_std: Floats, rng: np.random.Generator
) -> tuple[Laplace, Floats]:
    """Make a Metropolis move of the link's coefficients, with all the others integrated out.

    The proposal comes from the model made linear in the link too. It is accepted as far as the
    evidence bears that model out.
    """
    by_treatment = np.vstack([fit.weights[0], problem.controls.T * fit.weights[0]])
    design = np.vstack([shape * by_treatment for shape in fit.link.by_shape])
    old, link_std = link_coef.ravel(), link_std.ravel()
    products = fit.design @ design.T
    slopes = fit.solve(products)
    root = cholesky(design @ design.T - products.T @ slopes + np.diag(link_std**-2))
    score = design @ ((problem.y - fit.fitted) * problem.weight) - old / link_std**2
    to_mode, share = solve_triangular(root, score, trans="T"), rng.choice([1, 0.5, 0.15])
    move = share * to_mode + np.sqrt(share * (2 - share)) * rng.standard_normal(len(score))
    new = link_coef + (step := solve_triangular(root, move)).reshape(link_coef.shape)
    trial = laplace(problem, new, fit.coef - slopes @ step)
    gain = trial.log_evidence - fit.log_evidence + (old**2 - new.ravel() ** 2) @ link_std**-2 / 2
    foreseen = move @ to_mode - move @ move / 2
    return (trial, new) if gain - min(foreseen, 0) > np.log(rng.random()) else (fit, link_coef)
