"""Find the columns in which a pattern may still confound, beside a regression's terms."""

from collections.abc import Iterable
from itertools import chain, compress
from typing import NamedTuple

import numpy as np
from scipy.special import expit
from scipy.stats import rankdata
from sklearn.linear_model import RidgeCV

from .._baseline import Baseline
from .._cohort.order import renumbered
from .._regression import Term, columns_in, evaluate
from .._typing import Floats, Indices, Mask
from .bias import thinned
from .columns import baseline_inputs, plain_columns
from .likeness import MOST_COLUMNS, alike_in, by_promise
from .neighbours import Pattern

_MIN_SUBJECTS, _MOST_SCREENED, _PASSES = 100, 100, 3
# These were set on patterns like those of benchmarks/intricate_confounders.py.
_LOG_ODDS = 4.5  # from which the search goes on
# Most studies have no pattern, and the search favours noise that looks like one. So a pattern is as
# likely as not only at the first of these log odds, and the second divides the distance from there.
_EVEN, _OVERSTATED = 9.5, 2.0
_UNLIKELY = 0.15  # a probability below which allowing for a pattern costs more than it gains
_FEW = 2  # strong joint terms, which any of the models finds
_FAINT = 100.0  # a Wald statistic


class Record(NamedTuple):
    """What is searched for a pattern."""

    inputs: Floats  # (n, columns): what the terms read
    n_recorded: int  # the inputs beyond these are made from them
    plain: Indices  # the inputs that stand for a column of the user's
    categories: Indices
    clusters: Indices | None


def record_of(baseline: Baseline) -> Record:
    """Describe a cohort at time zero."""
    inputs, n_recorded = baseline_inputs(baseline), baseline.covariates.table.shape[1]
    return Record(
        inputs, n_recorded, plain_columns(baseline), baseline.categories, baseline.clusters
    )


def _rest(values: Floats, fixed: Floats) -> Floats:
    fixed = np.column_stack([np.ones(len(fixed)), fixed])
    return values - fixed @ np.linalg.lstsq(fixed, values, rcond=1e-7)[0]


def _residuals(fixed: Floats, controls: Floats, y: Floats) -> Floats:
    """Return what is left of the treatment's main control, and of y given the treatment."""
    treatment = np.linalg.svd(_rest(controls, fixed), full_matrices=False)[0][:, 0]
    outcome = _rest(y, np.hstack([fixed, controls]))
    return np.column_stack(
        [treatment * np.sqrt(len(y)), outcome / (outcome.std() + 1e-6 * y.std())]
    )


def _are_faint(values: Floats, beside: Floats, targets: Floats) -> Mask:
    """Mark the columns of ``values`` that add little to the fit of every target."""
    values, targets = _rest(values, beside), _rest(targets, beside)
    inverse = np.linalg.pinv(values.T @ values, 1e-12, hermitian=True)
    coef = inverse @ (values.T @ targets)
    variances = np.outer(np.diag(inverse), np.var(targets - values @ coef, axis=0))
    return np.all(coef**2 <= _FAINT * variances, axis=1)


def _are_joint(terms: list[Term]) -> Mask:
    return np.array([len(set(columns_in(term))) > 1 for term in terms], dtype=bool)


def _are_rough(terms: list[Term], values: Floats, controls: Floats, y: Floats) -> Mask:
    """Mark the joint terms that only stand for a finer shape.

    A few strong and simple ones may be the whole truth. Faint ones are not, nor is a term that is
    pieced together from many curves of the same columns.
    """
    joint, uses = _are_joint(terms), [columns_in(term) for term in terms]
    rough = joint & np.array([len(used) > 2 * len(set(used)) for used in uses], dtype=bool)
    own, beside = values[:, joint], values[:, ~joint]
    for_outcome = _are_faint(own, np.hstack([beside, controls]), y[:, None])
    rough[joint] |= for_outcome & _are_faint(own, beside, controls)
    return rough


def _search(
    ranks: Floats, residuals: Floats, groups: Indices | None, n_first: int
) -> tuple[Indices, float]:
    """Return a pattern's columns, and the probability that it is real.

    The search starts with the first columns and the most promising, and tries to add the next.
    """
    order = np.arange(ranks.shape[1])
    if len(order) > MOST_COLUMNS:
        promising = by_promise(ranks, residuals)
        order = np.append(order[:n_first], promising[promising >= n_first])
    # The most promising pair is the best of all pairs, so noise goes further among many columns.
    even = _EVEN + 2 * np.log(max(len(order) / MOST_COLUMNS, 1))
    found, probability = order[:0], 0.0
    for _ in range(_PASSES):
        new, order = np.split(order, [MOST_COLUMNS - len(found)])
        tried = np.append(found, new)
        places, log_odds = alike_in(ranks[:, tried], residuals, groups)
        if log_odds > _LOG_ODDS:
            found, probability = tried[places], float(expit((log_odds - even) / _OVERSTATED))
        if not (0 < len(found) < MOST_COLUMNS and order.size):
            break
    return found, probability


def _columns_among(terms: Iterable[Term], usable: list[int]) -> list[int]:
    """List the usable columns of some terms, in the order in which they first appear."""
    each = (sorted(set(columns_in(term)).intersection(usable)) for term in terms)
    return list(dict.fromkeys(chain.from_iterable(each)))


def _are_within(terms: list[Term], together: list[int], n_recorded: int) -> Mask:
    """Mark the terms that a kernel in the columns ``together`` can stand in for.

    The inputs beyond the first ``n_recorded`` are made from those, and do not count.
    """
    others = set(range(n_recorded)).difference(together)
    within = [len(together) > 1 and others.isdisjoint(columns_in(term)) for term in terms]
    return np.array(within, dtype=bool)


def find_pattern(
    record: Record, terms: list[Term], controls: Floats, y: Floats, *, in_model: bool
) -> Pattern | None:
    """Look for one beside the ``terms`` that predict y or the treatment. y may have gaps.

    Unless they are ``in_model``, the model that is judged may have missed even strong terms.
    """
    rows, (inputs, n_recorded, plain, categories, clusters) = np.flatnonzero(~np.isnan(y)), record
    usable = np.setdiff1d(plain, np.flatnonzero(categories)).tolist()
    if len(rows) < _MIN_SUBJECTS or len(usable) < 2 or not np.ptp(y[rows]):
        return None
    controls, y, clusters = controls[rows], y[rows], renumbered(clusters, rows)
    once = np.flatnonzero(thinned(inputs[rows][:, usable], controls, clusters))
    if len(once) < _MIN_SUBJECTS:
        return None

    # Rough terms have fitted the noise that would show a finer shape, so the kernel replaces them.
    values, joint = evaluate(terms, inputs), _are_joint(terms)
    together = _columns_among(compress(terms, joint), usable)[:MOST_COLUMNS]
    trusted = in_model or joint.sum() <= _FEW
    rough = _are_rough(terms, values[rows], controls, y) if trusted else joint
    rough = rough & _are_within(terms, together, n_recorded)

    likeliest_first = dict.fromkeys(together + _columns_among(terms, usable) + usable)
    columns = np.array(list(likeliest_first)[:_MOST_SCREENED])
    ranks = rankdata(inputs[:, columns].round(9), axis=0) / len(inputs)
    residuals = _residuals(values[rows][:, ~rough], controls, y)
    groups = renumbered(clusters, once)
    found, probability = _search(ranks[rows[once]], residuals[once], groups, len(together))
    if probability < _UNLIKELY and not rough.any():
        return None
    found = np.union1d(found, np.arange(len(together)))
    # The confounding by weak columns must not be taken for the pattern's.
    ridge = RidgeCV(len(rows) * np.logspace(-3, 2, 6), alpha_per_target=True)
    weak = ridge.fit(inputs[rows][:, plain], residuals).predict(inputs[:, plain])
    fixed = [np.ones(len(inputs)), values[:, ~rough], inputs[:, columns[found]], weak]
    return Pattern(ranks[:, found], np.column_stack(fixed), 1.0 if rough.any() else probability)
