"""Terms that an additive regression lacks: products, differences, and a bend in its link.

Left out, they hide causes that act only jointly, and give a by-stander that follows them an
association that the causes cannot explain.
"""

import numpy as np

from ..._typing import Floats, Mask
from .curves import Design

_MAX_TERMS = 8
_CLOSE = 0.9  # two columns so correlated may matter by their difference alone
_MARGIN = 6.0  # on a chi-square, beyond what the best of so many tries reaches by chance

# A term, and the blocks that take the credit for it.
Joint = tuple[Floats, list[int]]


def joint_terms(
    design: Design, predictor: Floats, residual: Floats, associated: Mask
) -> list[Joint]:
    """Return the few terms that go clearly with the residual of the additive fit."""
    share = design.weight / design.weight.sum()
    ordered = np.flatnonzero(~design.unordered[: len(design.original)])
    trends = design.terms[:, (design.sizes.cumsum() - design.sizes)[ordered]]
    residual = residual - share @ residual
    # The mean keeps one event in a rare combination from looking decisive.
    pulls, variance = design.weight * residual, design.weight * (residual**2 + share @ residual**2)
    first, second = np.triu_indices(len(ordered), 1)
    products = ((trends.T * pulls) @ trends) ** 2 / ((trends.T**2 * variance) @ trends**2 + 1e-12)
    best = np.argsort(-products[first, second].round(6), kind="stable")[:_MAX_TERMS]
    # A product credits only a column with no association of its own. Any other could be a
    # by-stander that stands in for a cause there.
    found = [
        (trends[:, i] * trends[:, j], [k for k in (i, j) if not associated[ordered[k]]])
        for i, j in zip(first[best], second[best], strict=True)
    ]

    scaled = trends / np.sqrt(share @ trends**2 + 1e-12)
    correlation = (scaled.T * share) @ scaled
    closeness = abs(correlation[first, second]).round(6)
    for k in np.argsort(-closeness, kind="stable")[: min(_MAX_TERMS, np.sum(closeness > _CLOSE))]:
        i, j = first[k], second[k]
        found.append((scaled[:, i] - correlation[i, j] * scaled[:, j], [i, j]))

    index = predictor - share @ predictor
    index = np.clip(index / np.sqrt(share @ index**2 + 1e-12), -3, 3)
    for bend in index**2, index**3:
        found.append((bend - index * (share @ (bend * index)), []))

    kept = []
    for values, members in found:
        centred = values - share @ values
        statistic = 2 * (pulls @ centred) ** 2 / (variance @ centred**2 + 1e-12)
        if statistic > 2 * np.log(len(first) + 2) + _MARGIN:
            kept.append((centred / np.sqrt(share @ centred**2), ordered[members].tolist()))
    return kept
