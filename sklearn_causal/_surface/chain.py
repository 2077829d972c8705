"""One Markov chain over surfaces.

A round moves the diffuse part and the link, records a draw, moves the terms, and then draws the
noise and the priors' scales anew. The outcome is taken to have a variance of about 1.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.stats import rankdata

from .._typing import Array, Floats, Indices, Mask
from .diffuse import draw_diffuse, draw_directions
from .laplace import Laplace, Problem, laplace, move_link
from .model import BEND, N_SHAPES, SLOPE, Response, Surface, diffuse_sums, features
from .moves import Posterior, Terms, move_terms
from .terms import COLUMN, FACTORS, Table, set_line, term_values

_MAX_TERMS, _FIRST_LINES = 100, 30
_LOG_ODDS = -0.25  # of each further term; set on seed 0 of benchmarks/response_surfaces.py
_SMALLEST = 0.05  # of the noise: the least prior scale of a term's coefficient, up to 1
_N_SCALES = 6
_LINK_SCALES, _WAVE_SCALES = 0.01 * 3.0 ** np.arange(6), 0.005 * 2.0 ** np.arange(7)
_FORCED_STD = 0.3
_WILD = 4.0  # standard deviations
_MISLED = 10.0  # in deviance: by how much moves may fall short of what they promised

_FREE, _HELD = 10.0, 1e-3  # prior standard deviations
_MIN_NOISE, _VARIANCE_FLOOR = 1e-4, 0.1
_NOISE_PENALTY, _MOST_UNEVEN = 20.0, 1.5  # on the scale of the logarithm of its variance


class Data(NamedTuple):
    """What all chains learn from."""

    table: Table
    columns: Indices  # of the table, among the inputs and the controls
    ranges: Array  # (2, columns)
    axes: Floats  # the inputs' principal ones
    controls: Floats
    fixed: Floats  # (columns, n): ones, the controls, and the forced columns
    y: Floats
    response: Response
    copies: float  # how many rows count as one subject


def _draw_scales(coef: Floats, grid: Floats, shares: Floats, rng: np.random.Generator) -> Indices:
    """Draw, for each row of coefficients, the place in ``grid`` of their prior's scale."""
    squares = np.sum(coef**2, axis=1, keepdims=True)
    log_density = np.log(shares) - coef.shape[1] * np.log(grid) - squares / grid**2 / 2
    return np.argmax(log_density + rng.gumbel(size=log_density.shape), axis=1)


def _draw_link_std(coef: Floats, rng: np.random.Generator) -> Floats:
    """Draw a scale for each shape of the link, and another for its change with the treatment."""
    std, waves = np.empty(coef.shape), slice(BEND + 1, None)
    for shapes, grid in ((SLOPE, _LINK_SCALES), (BEND, _LINK_SCALES), (waves, _WAVE_SCALES)):
        for by in (0, slice(1, None)):
            place = _draw_scales(coef[shapes, by].reshape(1, -1), grid, np.ones(1), rng)[0]
            std[shapes, by] = grid[place]
    std[SLOPE, 0] = _HELD  # the inner terms' own coefficients set the index's scale
    return std


def _noise_variance(squares: Floats, fitted: Floats, controls: Floats, used: Mask) -> Floats:
    """Regress squared errors on the treatment and on the mean's rank, through a logarithm."""
    rank, squares = 2 * rankdata(fitted.round(6)) / len(fitted) - 1, squares[used] + _MIN_NOISE
    design = np.column_stack([np.ones(len(rank)), controls, rank, rank**2 - 1 / 3, rank**3])
    x, coef, shape = design[used], np.zeros(design.shape[1]), np.ones(len(rank))
    gram = x.T @ x + _NOISE_PENALTY * np.eye(len(coef))
    for _ in range(3):
        score = x.T @ (squares / squares.mean() / shape[used] - 1) - _NOISE_PENALTY * coef
        coef += np.linalg.solve(gram, score).clip(-1, 1)
        shape = np.exp(np.clip(design @ coef, -_MOST_UNEVEN, _MOST_UNEVEN))
    return shape * np.mean(squares / shape[used])


def _first_terms(table: Table, y: Floats, used: Mask) -> Terms:
    """Start with an index of the columns that are most correlated with the outcome."""
    factors = np.full((len(table.values) - table.n_controls, FACTORS, 4), -1.0)
    for column, term in enumerate(factors):
        set_line(term[0], column, table)
    strength = np.abs(term_values(factors, table.values)[0] @ (y * used)).round(2)
    count = min(_FIRST_LINES, used.sum() // 10, np.count_nonzero(strength))
    first = np.argsort(-strength, kind="stable")[:count]
    return Terms(factors[first], np.ones(count, dtype=bool), np.full(count, _FORCED_STD))


class Chain:
    """The state of a chain, which learns from the rows ``used``. They may change between rounds."""

    def __init__(self, data: Data, used: Mask, rng: np.random.Generator) -> None:
        self.data, self.used, self.rng = data, used, rng
        self.terms, free = _first_terms(data.table, data.y, used), 1 + data.controls.shape[1]
        self.fixed_std = np.where(np.arange(len(data.fixed)) < free, _FREE, _FORCED_STD)
        self.coef = np.zeros(len(data.fixed) + len(self.terms.inside))
        self.link_coef, self.link_std = np.zeros((N_SHAPES, free)), np.full((N_SHAPES, free), 0.03)
        self.link_std[[SLOPE, BEND]], self.link_std[SLOPE, 0] = 0.5, _HELD
        self.noise, self.offset = np.ones(len(data.y)), np.zeros((2, len(data.y)))
        self.y = self._trimmed(np.zeros(len(data.y)))
        self.shares = np.full(_N_SCALES, 1 / _N_SCALES)  # of the terms that have each prior scale
        # There is no diffuse part until the terms have shown which columns matter.
        self.directions, self.diffuse_coef = np.empty((0, 0)), np.empty((free, 0))
        self.diffuse_scales, self.n_rounds = np.zeros(4), 0

    def add_diffuse_part(self) -> None:
        """Draw its features, in which each column counts by the size of its terms."""
        table, size = self.data.table, np.abs(self.coef[len(self.fixed_std) :, None])
        relevance = np.zeros(len(table.values) + 1)  # unused factors add to the last place
        np.add.at(relevance, self.terms.factors[..., COLUMN].astype(int), size)
        relevance = relevance[: -1 - table.n_controls]
        self.directions = draw_directions(
            self.data.axes, relevance, len(self.diffuse_coef) - 1, self.rng
        )
        self.diffuse_coef = np.zeros((len(self.diffuse_coef), len(self.directions)))

    def _trimmed(self, fitted: Floats) -> Floats:
        """Return the outcomes with wild errors cut short, which terms would otherwise be fitted to.

        What is cut off is shared out within the treatment, so a skewed outcome keeps its mean.
        """
        data, std = self.data, np.sqrt(self.noise)
        if not data.response.has_tails:
            return data.y
        excess = data.y - np.clip(data.y, fitted - _WILD * std, fitted + _WILD * std)
        arms = data.fixed[: 1 + data.controls.shape[1]]
        shares = np.linalg.lstsq((arms * std * self.used) @ arms.T, arms @ (excess * self.used))[0]
        return data.y - excess + std * (shares @ arms)

    def _problem(self, terms: Terms) -> tuple[Problem, Floats]:
        """Return the regression on these terms, and how each was standardised."""
        data, (values, scale) = self.data, term_values(terms.factors, self.data.table.values)
        return Problem(
            columns=np.vstack([data.fixed, values]),
            inside=np.pad(terms.inside, (len(data.fixed), 0)),
            prior_std=np.append(self.fixed_std, terms.prior_std),
            controls=data.controls,
            y=self.y,
            weight=self.used / np.sqrt(self.noise * data.copies),
            response=data.response,
            offset=self.offset,
        ), scale

    def _as_surface(self, problem: Problem, scale: Floats, fit: Laplace) -> Surface:
        terms, (centre, factor), n_fixed = self.terms, scale, len(self.fixed_std)
        fixed, own = np.hsplit(np.stack([fit.coef, fit.draw_error(self.rng)]), [n_fixed])
        own, values = own * factor, problem.columns[n_fixed:]
        fixed[:, 0] -= own @ (centre * ~terms.inside)
        return Surface(
            columns=self.data.columns,
            ranges=self.data.ranges,
            factors=terms.factors,
            limits=(centre + np.stack([values.min(1), values.max(1)]) / factor).T,
            inside=terms.inside,
            counts=np.array([len(terms.inside)]),
            term_coef=own.T,
            index_origin=(own @ (centre * terms.inside))[None],
            link_coef=self.link_coef[None],
            fixed_coef=fixed[None],
            directions=self.directions[None],
            diffuse_coef=self.diffuse_coef[None],
        )

    def _move_diffuse(self, problem: Problem, fit: Laplace) -> tuple[Problem, Laplace]:
        """Draw the diffuse part in the linear model, and keep it unless that model misled."""
        controls, own = self.data.controls, features(self.directions, self.data.table.values)
        working, noise = fit.working + np.sum(self.offset * fit.weights, 0), self.noise.mean()
        scales, coef, others = draw_diffuse(
            fit, working, own, controls, self.diffuse_scales, np.sqrt(noise), self.rng
        )
        moved = problem._replace(offset=diffuse_sums(coef, own, controls))
        promised = np.sum(
            (working - others @ fit.design - np.sum(moved.offset * fit.weights, 0)) ** 2
        )
        trial = laplace(moved, self.link_coef, others)
        if not trial.deviance < max(promised, fit.deviance) + _MISLED:
            return problem, fit
        self.diffuse_scales, self.diffuse_coef, self.offset = scales, coef, moved.offset
        return moved, trial

    def _move_terms(self, fit: Laplace, grid: Floats, n_moves: int) -> Laplace:
        """Move the terms in the linear model, and keep the result unless that model misled."""
        room, n_fixed = _MAX_TERMS + 1 - len(self.terms.inside), len(self.fixed_std)

        def with_room(part: Array) -> Array:
            return np.concatenate([part, np.zeros((room, *part.shape[1:]), part.dtype)])

        design, working, weights = (
            part.astype(np.float32) for part in (fit.design, fit.working, fit.weights)
        )
        mean = with_room(fit.solve(fit.design @ fit.working))
        covariance = np.ascontiguousarray(np.pad(fit.solve(np.eye(len(fit.coef))), (0, room)))
        linear = Posterior(with_room(design), working, weights, mean, covariance, n_fixed)
        terms, stds = Terms(*map(with_room, self.terms)), self.rng.choice(grid, 64, p=self.shares)
        count = move_terms(
            linear,
            terms,
            len(self.terms.inside),
            self.data.table,
            stds,
            n_moves,
            _LOG_ODDS,
            self.rng,
        )
        terms, coef = Terms._make(part[:count].copy() for part in terms), mean[: n_fixed + count]
        promised = np.sum((working - coef.astype(np.float32) @ linear.design[: len(coef)]) ** 2)
        trial = laplace(self._problem(terms)[0], self.link_coef, coef)
        if not trial.deviance < max(promised, fit.deviance) + _MISLED:
            return fit
        self.terms = terms
        return trial

    def round(self, n_moves: int) -> Surface:
        """Take one round, and return its draw."""
        data, rng, (problem, scale) = self.data, self.rng, self._problem(self.terms)
        fit = laplace(problem, self.link_coef, self.coef)
        self.n_rounds += 1
        if self.directions.size and self.n_rounds % 2:  # it costs as much as the rest of a round
            problem, fit = self._move_diffuse(problem, fit)
        fit, self.link_coef = move_link(problem, fit, self.link_coef, self.link_std, rng)
        draw = self._as_surface(problem, scale, fit)
        grid = np.geomspace(_SMALLEST * np.sqrt(self.noise.mean()), 1, _N_SCALES)
        fit = self._move_terms(fit, grid, n_moves)

        self.coef, error = fit.coef, fit.draw_error(rng)
        residual = data.y - fit.fitted - error @ fit.design * np.sqrt(self.noise * data.copies)
        # The floor keeps a subject whose mean is next to a bound from outweighing all others.
        usual = data.response.variance(fit.fitted) + _VARIANCE_FLOOR
        self.noise = usual * _noise_variance(
            residual**2 / usual, fit.fitted, data.controls, self.used
        )
        self.y = self._trimmed(fit.fitted)
        self.link_std = _draw_link_std(self.link_coef, rng)
        places = _draw_scales((fit.coef + error)[len(data.fixed) :, None], grid, self.shares, rng)
        self.shares = rng.dirichlet(np.bincount(places, minlength=_N_SCALES) + 1)
        self.terms = self.terms._replace(prior_std=grid[places])
        return draw

    def draw(self, n_rounds: int, n_moves: int) -> Surface:
        """Take some rounds, and pool their draws."""
        pooled = Surface.joined([self.round(n_moves) for _ in range(n_rounds)])
        return replace(pooled, directions=self.directions[None])
