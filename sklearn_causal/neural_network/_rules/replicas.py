"""How far the log odds vary because another sample would give other rules.

It is a parametric bootstrap of the choice of rules. No rows are drawn: under the quadratic model of
the log likelihood a sample is one normal vector, so that a replica takes a few milliseconds.
"""

from typing import Any

import numpy as np
from scipy.special import expit

from ..._typing import Floats
from ...linear_model._solver.kernels import gram_sweeps
from .._rows import Sample
from .._screening import Screened
from .layer import Layer
from .search import Search, Term
from .stepwise import explained, select_terms, step_gains

# These two only trade precision for time.
_REPLICAS = 32
_CONTENDERS = 48
_WIDE = 1000  # standard deviations; a sigmoid of this width is a straight line


class _Replica(Search):
    """A search that chooses among a pool of terms, and knows its sample only by ``target``."""

    def __init__(self, search: Search, pool: list[Term], gram: Floats, target: Floats) -> None:
        vars(self).update(vars(search))
        self.place = {term: k for k, term in enumerate(pool)}
        self.chosen = [term for term in search.chosen if term in self.place]
        self.gram, self.target = gram, target

    def places(self, terms: list[Term]) -> list[int]:
        return [self.place[term] for term in terms]

    def quadratic(self, terms: list[Term]) -> tuple[Floats, Floats]:
        places = self.places(terms)
        return self.gram[places][:, places], self.target[places]

    def deviance(self, terms: list[Term]) -> float:
        return -explained(self.gram, self.target, self.places(terms))

    def starts(self) -> list[set[Term]]:
        """Start only from the real sample's model, which is near."""
        return [set(self.chosen)]

    def refit(self, terms: list[Term]) -> None:
        """Keep the one quadratic model."""

    def lasso(self, terms: list[Term], penalty: Floats) -> Floats:
        """Weigh some terms, and each column that they leave out, as the net does."""
        read = {j for term in terms for j in self.columns(term)}
        terms = terms + [t for j, t in enumerate(self.plain) if t in self.place and j not in read]
        (gram, target), places = self.quadratic(terms), self.places(terms)
        own, coef = np.zeros(len(terms)), np.zeros(len(self.place))
        gram_sweeps(gram.copy(), np.zeros(len(terms)), -target, penalty[places], own, 100, 1.0)
        coef[places] = own
        return coef


def _contenders(search: Search) -> list[Term]:
    """Return the rules that were chosen or came nearest to it, and all their parts."""
    terms = search.candidates()  # the chosen ones come first
    cost = np.array([search.cost(term) for term in terms])
    gain = step_gains(*search.quadratic(terms), cost, list(range(len(search.chosen))))
    order = np.argsort(-gain[:, :-1].max(axis=0), kind="stable")
    near = [terms[k] for k in order if terms[k] not in search.plain][:_CONTENDERS]
    pool = {term for term in near + search.chosen if term not in search.plain}
    for size in range(max(map(len, pool), default=0), 0, -1):
        for term in [term for term in pool if len(term) == size]:
            pool.update(search.singles(term), search.shorter(term) if size > 2 else [])
    return sorted(pool)


def _quadratic(search: Search, pool: list[Term]) -> tuple[Floats, Floats]:
    """Return the pool's quadratic model, with the other chosen terms profiled out."""
    k, others = len(pool), [term for term in search.chosen if term not in pool]
    gram, target = search.quadratic(pool + others)
    slopes = np.linalg.solve(gram[k:, k:], gram[k:, :k])
    return gram[:k, :k] - gram[:k, k:] @ slopes, target[:k] - target[k:] @ slopes


def _draw_targets(gram: Floats, target: Floats, cost: Floats) -> Floats:
    """Simulate samples from the model of those terms that are worth their cost.

    Taking every term at face value would count the noise of the one real sample twice.
    """
    true, _ = select_terms(gram, target, cost, np.flatnonzero(cost == 0).tolist())
    mean = gram[:, true] @ np.linalg.solve(gram[true][:, true], target[true])
    variances, axes = np.linalg.eigh(gram)
    # The draws only stand in for an integral, so they are always the same, and in opposite pairs.
    noise = np.random.default_rng(0).normal(size=(_REPLICAS // 2, len(target)))
    noise = noise @ (axes * np.sqrt(variances.clip(0))) @ axes.T
    return np.vstack([mean + noise, mean - noise])


def _as_found(search: Search, term: Term, found: list[Term]) -> Term:
    """Take a rule for one that was found if its thresholds are next to them, as tuning would."""
    alike = (t for t in found if search.columns(t) == search.columns(term) and len(t) == len(term))
    for other in alike:
        sharp = max(i % search.half for i in term + other) < search.n_sharp
        if sharp and np.abs(np.subtract(term, other)).max() <= 1:
            return other
    return term


def _penalties(search: Search, pool: list[Term], sample: Sample, weights: Floats) -> Floats:
    """Return each term's L1 penalty, given those of the columns.

    The search sums over rows and has no class weights, so they are carried over in standard errors.
    """
    residual = sample.weight * (sample.y - sample.weight @ sample.y)
    ratio = np.sqrt(sample.counts.sum() * search.y.var() / (residual**2 @ (1 / sample.counts)))
    own = np.array([weights[list(search.columns(term))].max() for term in pool])
    return np.asarray(ratio * own * search.values(pool).std(axis=0))


def _saved(search: Search, pool: list[Term], screened: Screened, coef: Floats) -> dict[str, Any]:
    """Write as a layer the terms that have a weight in ``coef``, of shape (terms, 2, replicas)."""
    used, std = np.flatnonzero(coef.any(axis=(1, 2))), screened.block.std(axis=0)
    terms = [pool[k] for k in used]
    rules = [
        tuple(c._replace(width=_WIDE * std[c.column]) if np.isinf(c.width) else c for c in rule)
        for rule in search.rules(terms)
    ]
    layer = Layer.from_rules(rules, np.arange(len(std)))
    active, risk = layer.activations(screened.block), expit(search.logits)
    return {
        "layer": layer._replace(columns=screened.columns[layer.columns])._asdict(),
        "centre": np.average(active, axis=0, weights=search.counts * risk * (1 - risk) + 1e-12),
        "coef": coef[used] * (search.values(terms).std(axis=0) / active.std(axis=0))[:, None, None],
    }


def replicate(
    search: Search, found: list[Term], sample: Sample, screened: Screened, alpha: float
) -> dict[str, Any] | None:
    """Weigh, in each replica, its own rules and those ``found``. None if there is no choice."""
    if not (contenders := _contenders(search)):
        return None
    pool, k = contenders + search.bands(contenders), len(contenders)
    (gram, target), found = _quadratic(search, pool), [term for term in found if term in pool]
    # A weak column stays in the simulated truth, as it does in the lasso.
    cost = [0 if term in search.plain else search.cost(term) for term in contenders]
    penalty, coef = _penalties(search, pool, sample, alpha * screened.weights), []
    for draw in _draw_targets(gram, target, np.append(cost, np.full(len(pool) - k, np.inf))):
        replica = _Replica(search, pool, gram, draw)
        replica.choose(contenders)
        own = [_as_found(search, term, found) for term in replica.conclude()]
        coef.append([replica.lasso(terms, penalty) for terms in (own, found)])
    return _saved(search, pool, screened, np.transpose(coef))


def choice_variance(X: Any, replicas: dict[str, Any] | None) -> Floats:
    """Return how much more each row's log odds vary if the replicas choose their own rules."""
    if replicas is None:
        return np.zeros(X.shape[0])
    active = Layer(**replicas["layer"]).activations(X) - replicas["centre"]
    own, found = np.tensordot(active, replicas["coef"], 1).var(axis=2).T
    return np.maximum(own - found, 0)
