"""Counts of medical codes, drawn from a known causal graph."""

import itertools

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.optimize import brentq
from scipy.special import expit
from sklearn.utils import Bunch

from .._typing import Floats
from .._validation import check_number
from ._study import Seed

ROLES = ("cause", "effect", "confounded", "background")

# Conditions that are never recorded: how many, how common, and their log odds ratio for y.
N_HIDDEN, HIDDEN_SHARE, HIDDEN_WEIGHT = 3, 0.15, 1.0


def _log_uniform(rng: np.random.Generator, low: float, high: float, size: int) -> Floats:
    return low * (high / low) ** rng.random(size)


def _draw_causes(
    graph: np.random.Generator, rng: np.random.Generator, use: Floats, n_causes: int, n_joint: int
) -> NDArray[np.int64]:
    """Return counts, a row for each cause. The first `n_joint` are to act only together."""
    rate = _log_uniform(graph, 0.04, 0.3, n_causes)
    rate[:n_joint] = graph.uniform(0.3, 0.45, n_joint)  # common enough to meet
    counts = np.empty((n_causes, len(use)), dtype=np.int64)
    for j in range(n_causes):
        has_parent = j > n_joint and graph.random() < 0.3
        boost = 1 + 2 * (counts[graph.integers(n_joint, j)] > 0) if has_parent else 1
        counts[j] = rng.poisson(rate[j] * use * boost)
    return counts


def _risk(log_odds: Floats) -> Floats:
    """Average P(y = 1) over the hidden conditions, which are independent of the causes."""
    states = np.array(list(itertools.product([0, 1], repeat=N_HIDDEN)))
    probability = np.where(states, HIDDEN_SHARE, 1 - HIDDEN_SHARE).prod(axis=1)
    return expit(log_odds[:, None] + HIDDEN_WEIGHT * states.sum(axis=1)) @ probability


def _draw_background(rng: np.random.Generator, use: Floats, n_codes: int) -> sparse.csr_array:
    """Draw Poisson counts with Zipf rates event by event, at a cost that ignores the zeros."""
    n_events = rng.poisson(use.sum() * 5 / (np.arange(n_codes) + 10))
    codes = np.repeat(np.arange(n_codes, dtype=np.int32), n_events)
    rng.shuffle(codes)
    ends = np.r_[0, rng.multinomial(len(codes), use / use.sum()).cumsum()]
    ends = ends.astype(np.int32 if len(codes) < 2**31 else np.int64)
    return sparse.csr_array((np.ones(len(codes)), codes, ends), shape=(len(use), n_codes))


def make_health_records(
    n_samples: int = 10_000,
    n_features: int = 200,
    *,
    n_causes: int = 15,
    n_effects: int = 15,
    n_confounded: int = 15,
    n_conjunctions: int = 0,
    conjunction_size: int = 2,
    prevalence: float = 0.12,
    shift: float = 0.0,
    random_state: Seed = None,
) -> Bunch:
    """Simulate sparse counts of medical codes, and a disease that some of them cause.

    Every count is Poisson, at a rate proportional to the patient's hidden use of health care,
    so every code is somewhat associated with the disease. Each code has one role:

    - ``"cause"``: having it, however often, changes the log odds of the disease. Some causes
      also make another cause more frequent.
    - ``"effect"``: the disease makes it more frequent.
    - ``"confounded"``: a cause, or a hidden condition that causes the disease, makes it more
      frequent.
    - ``"background"``: it depends on the use of health care alone.

    Parameters
    ----------
    n_samples : int, default=10000
        The number of patients.
    n_features : int, default=200
        The number of codes. Those without another role are background, and mostly rare.
    n_causes, n_effects, n_confounded : int, default=15
        The number of codes in each role.
    n_conjunctions : int, default=0
        The number of disjoint groups of causes that act only when all are present.
    conjunction_size : int, default=2
        The number of causes in each group, counted within `n_causes`.
    prevalence : float, default=0.12
        The expected share of patients with the disease.
    shift : float, default=0.0
        From 0 to 1, how far the effects' mechanisms move towards those of another hospital,
        where the disease makes about half of them rarer. With the same seed, the graph, the
        patients, y and all other columns stay the same.
    random_state : int, Generator or None, default=None
        The seed. It gives the same graph for any `n_samples`.

    Returns
    -------
    data : Bunch
        X : sparse CSR array of shape (n_samples, n_features)
            The counts, with the columns in random order.
        y : ndarray of shape (n_samples,)
            1 for the disease, else 0.
        feature_names, role, is_cause : ndarray of shape (n_features,)
            Each code's name, its role, and whether that is ``"cause"``.
        conjunctions : list of tuple of int
            The columns of each group, ascending.
        probability : ndarray of shape (n_samples,)
            The true probability of the disease given the causes: the best that a model of the
            causes alone can do.

    Examples
    --------
    >>> from sklearn_causal.datasets import make_health_records
    >>> data = make_health_records(500, n_conjunctions=2, random_state=0)
    >>> data.X.shape, int(data.is_cause.sum()), len(data.conjunctions)
    ((500, 200), 15, 2)
    """
    check_number("n_samples", n_samples, 1, integer=True)
    check_number("n_causes", n_causes, 1, integer=True)
    check_number("n_effects", n_effects, 0, integer=True)
    check_number("n_confounded", n_confounded, 0, integer=True)
    check_number("n_features", n_features, 1, integer=True)
    check_number("n_conjunctions", n_conjunctions, 0, integer=True)
    check_number("conjunction_size", conjunction_size, 2, integer=True)
    check_number("prevalence", prevalence, 0, 1, strict=True)
    check_number("shift", shift, 0, 1)
    sizes = [n_causes, n_effects, n_confounded]
    n_joint, n_background = n_conjunctions * conjunction_size, n_features - sum(sizes)
    if n_background < 0:
        raise ValueError(
            f"n_features={n_features} is less than n_causes + n_effects + n_confounded, "
            f"which is {sum(sizes)}."
        )
    if n_joint > n_causes:
        raise ValueError(
            f"{n_conjunctions} conjunctions of {conjunction_size} need {n_joint} causes, but "
            f"n_causes={n_causes}."
        )
    # The graph and the effects have their own streams, so n_samples and shift alter nothing else.
    graph, rng, effect_rng = np.random.default_rng(random_state).spawn(3)
    use = rng.gamma(4, 1 / 4, n_samples)
    hidden = rng.random((N_HIDDEN, n_samples)) < HIDDEN_SHARE
    causes = _draw_causes(graph, rng, use, n_causes, n_joint)
    present = causes > 0

    weight = graph.uniform(0.5, 1.3, n_causes) * graph.choice([1, -1], n_causes, p=[0.85, 0.15])
    weight[:n_joint] = 0
    groups = np.arange(n_joint).reshape(n_conjunctions, conjunction_size)
    log_odds = weight @ present + graph.uniform(2.5, 3.5, n_conjunctions) @ present[groups].all(1)
    reach = np.abs(log_odds).max() + 50
    log_odds += brentq(lambda b: _risk(log_odds + b).mean() - prevalence, -reach, reach, xtol=1e-6)
    y = rng.random(n_samples) < expit(log_odds + HIDDEN_WEIGHT * hidden.sum(axis=0))

    here, there = _log_uniform(graph, 3, 10, n_effects), _log_uniform(graph, 3, 10, n_effects)
    ratio = here ** (1 - shift) * there ** (shift * graph.choice([1, -1], n_effects))
    rate = _log_uniform(graph, 0.02, 0.15, n_effects)
    effects = effect_rng.poisson(rate[:, None] * use * ratio[:, None] ** y)

    parents = np.where(
        (np.arange(n_confounded) % 2 == 0)[:, None],
        present[graph.integers(n_causes, size=n_confounded)],
        hidden[graph.integers(N_HIDDEN, size=n_confounded)],
    )
    rate = _log_uniform(graph, 0.02, 0.15, n_confounded)
    ratio = _log_uniform(graph, 5, 15, n_confounded)
    confounded = rng.poisson(rate[:, None] * use * ratio[:, None] ** parents)

    blocks = [sparse.csr_array(part.T, dtype=np.float64) for part in (causes, effects, confounded)]
    X = sparse.hstack([*blocks, _draw_background(rng, use, n_background)], format="csr")
    place = graph.permutation(n_features).astype(X.indices.dtype)
    X = sparse.csr_array((X.data, place[X.indices], X.indptr), shape=X.shape)
    X.sum_duplicates()
    role = np.repeat(ROLES, [*sizes, n_background])[np.argsort(place)]
    return Bunch(
        X=X,
        y=y.astype(np.int64),
        feature_names=np.array([f"code_{j}" for j in range(n_features)], dtype=object),
        role=role,
        is_cause=role == "cause",
        conjunctions=[tuple(sorted(group)) for group in place[groups].tolist()],
        probability=_risk(log_odds),
    )
