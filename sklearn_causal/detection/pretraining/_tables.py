"""The prior of the pairwise detector: Algorithm 1 and Appendix A of Bahadori et al. (2017)."""

import numpy as np
from numpy.typing import NDArray
from scipy.special import gammaln

from ..._typing import Floats, Mask
from .._pairwise import N_BINS

# Each structure is its factorisation: "xhy" is P(y | x, h), and h is hidden.
CAUSAL = {
    "x -> y": ("x", "xy"),
    "x -> y, confounded": ("h", "hx", "hxy"),
    "x -> h -> y": ("x", "xh", "hy"),
    "x -> y, and through h": ("x", "xh", "hxy"),
}
NOT_CAUSAL = {
    "independent": ("x", "y"),
    "confounded": ("h", "hx", "hy"),
    "y -> x": ("y", "yx"),
    "y -> x, confounded": ("h", "hy", "hyx"),
    "y -> h -> x": ("y", "yh", "hx"),
    "y -> x, and through h": ("y", "yh", "hyx"),
}


def _flat_dirichlet(rng: np.random.Generator, shape: tuple[int, ...]) -> NDArray[np.float32]:
    draws = rng.standard_exponential(shape, dtype=np.float32) + 1e-12
    return draws / draws.sum(axis=-1, keepdims=True)


def count_distributions(rng: np.random.Generator, shape: tuple[int, ...]) -> NDArray[np.float32]:
    """Draw from the mixture of Zipf, Poisson and flat Dirichlet laws on 2, 3 and 16 values."""
    law = rng.integers(5, size=shape[:-1])
    k = np.arange(N_BINS, dtype=np.float32)
    mass = _flat_dirichlet(rng, shape)
    zipf, poisson = (rng.chisquare(1, ((law == i).sum(), 1)).astype(np.float32) for i in (0, 1))
    mass[law == 0] = np.exp(-zipf * np.log1p(k))
    mass[law == 1] = np.exp(k * np.log(poisson + 1e-9) - gammaln(k + 1))
    mass[law == 2, 2:] = 0
    mass[law == 3, 3:] = 0
    return mass / mass.sum(axis=-1, keepdims=True)


def _joint(rng: np.random.Generator, factors: tuple[str, ...], size: int) -> Floats:
    states = {"x": N_BINS, "y": 2, "h": int(rng.integers(2, 101))}
    tables = [
        (count_distributions if factor[-1] == "x" else _flat_dirichlet)(
            rng, (size, *(states[name] for name in factor))
        )
        for factor in factors
    ]
    joint = np.einsum(",".join(f"t{factor}" for factor in factors) + "->txy", *tables)
    return joint / joint.sum(axis=(1, 2), keepdims=True, dtype=np.float64)


def simulate_tables(rng: np.random.Generator, size: int) -> tuple[Floats, Mask]:
    """Draw ``size`` (a multiple of 250) exact joint distributions, and whether x causes y."""
    structures = list((CAUSAL | NOT_CAUSAL).items()) * (size // 250)
    joint = np.concat([_joint(rng, factors, 25) for _, factors in structures])
    return joint, np.repeat([name in CAUSAL for name, _ in structures], 25)
