"""From the witnesses to the probability that a column which goes with the label is its cause.

With ``l`` for the network's log odds, and ``trust`` for how much of them a table has earned::

    without timing:  probability = max(expit(base + trust * l), floor)
    earlier column:  probability = direct + (1 - direct) * indirect

The floor is 0 only where the table backs a rejection.
``direct`` is the probability that the column matters given the other earlier ones, times the
probability that no hidden confounder is the reason. The second rises with ``l``, with the size of
the effect, with the share of the association that the adjustment left, and where the column
explains its correlates away. ``indirect`` is the credit for a cause of a cause.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import expit, logit, ndtri

from .._typing import Floats
from ._conditional import Conditional
from ._multivariate.aggregation import Reading

# Where fewer pairs of columns than this are unrelated, as among close correlates or in a table of
# one column, the network is at chance.
_LEAST_SEPARATION = 0.17
# A cause of a cause and a by-stander both lose their association given the direct causes. Unless
# the network can be trusted to tell them apart, neither may be rejected, so this is not fitted.
_INDIRECT = 0.25
# The network misses a drug that its indication masks, and causes that act only together. So that
# the regression alone can just call such a column, its starting point is not fitted either.
_UNCONFOUNDED = 0.75
# On the real tasks of benchmarks/detector_calibration.py, this share of the columns that only the
# network spoke against were causes. A lower score needs its firm doubt, in log odds, and also a
# test's backing or a table of many discrete columns. Each counts in part between its two values.
_UNBACKED, _FIRM, _GRAPHICAL = 0.25, (2, 3), (0.3, 0.5)
# Without timing, the network calls many a later event a cause. So it may give a column only this,
# which is too little for a verdict, unless a test by itself gives more.
_UNTESTED = 0.75
_WEAK = 0.4  # in log odds; a smaller effect needs little confounding to explain it
_LEANING = 2.0  # the network gives log odds up to this to many an earlier by-stander


class Coefficients(NamedTuple):
    """The calibration. Each array multiplies the terms that are listed where it is used."""

    base: Floats
    in_favour: Floats
    against: Floats
    matters: Floats
    unconfounded: Floats
    indirect: Floats


# Fitted by benchmarks/detector_calibration.py.
FITTED = Coefficients(
    base=np.array([-0.14]),
    in_favour=np.array([0.58, 0.32, 0.44]),
    against=np.array([0.78, 0.6, 0.1, 0.47]),
    matters=np.array([-1.67, 1.18, 0.73]),
    unconfounded=np.array([1.76, 1.06, 1.31, 0.43, 0.39, 0.91]),
    indirect=np.array([0.62, 0.76, 1.62]),
)


class Network(NamedTuple):
    """A `Reading` laid out by the table's own columns, with zeros for one that was not read.

    ``descent`` is the network's probability that a direct cause is the column's ancestor.
    """

    log_odds: Floats
    std: Floats
    separation: Floats
    table_separation: Floats
    backing: Floats
    graphical: Floats
    descent: Floats

    @classmethod
    def of(cls, reading: Reading, direct: Conditional) -> "Network":
        """Look each column up by its position."""
        ones, matters = np.ones(len(reading.std)), np.zeros(len(reading.std))
        np.fmax.at(matters, reading.position.clip(0), direct.probability)
        descent = np.fmax.reduce(matters[:, None] * reading.linked * expit(reading.log_odds))
        whole = reading.separation[1:].mean() * ones, reading.backing, reading.graphical * ones
        fields = np.array(
            [reading.log_odds[:, 0], reading.std, reading.separation, *whole, descent]
        )
        return cls(*np.nan_to_num(fields[:, reading.position]) * (reading.position > 0))

    @classmethod
    def silent(cls, n_columns: int) -> "Network":
        """Stand in for a reading of earlier columns, with the log odds that say nothing of them."""
        return cls(np.full(n_columns, _LEANING), *np.zeros((len(cls._fields) - 1, n_columns)))


def trust(network: Network, fitted: Coefficients = FITTED) -> Floats:
    """Return the factor by which the network's log odds are tempered."""
    log_odds, std, own, table, backing, graphical, _ = network
    earned, ones = 1 - np.exp(-((table / _LEAST_SEPARATION) ** 2)), np.ones(len(own))
    in_favour = fitted.in_favour @ [ones, table, own]
    against = fitted.against @ [ones, table, graphical, backing]
    # The last factor turns mean log odds into about those of the networks' mean probability.
    return earned * np.where(log_odds > 0, in_favour, against) / np.sqrt(1 + np.pi * std**2 / 8)


def without_timing(network: Network, fitted: Coefficients = FITTED) -> Floats:
    """Return the probability of being a cause, for a column whose timing is unknown."""
    backing = np.maximum(network.backing, np.interp(network.graphical, _GRAPHICAL, [0, 1]))
    backing *= np.interp(-network.log_odds, _FIRM, [0, 1])
    probability = expit(fitted.base + trust(network, fitted) * network.log_odds)
    return np.maximum(probability, _UNBACKED * (1 - backing))


def ceiling(reading: Reading) -> Floats:
    """Return the highest probability that the tests allow each column, if its timing is unknown."""
    allowed = np.minimum(expit(reading.not_effect), 1 - reading.backing)
    # In a table of many discrete columns the network follows longer paths than the tests do, but
    # only from a column that has ties to others.
    followed = np.interp(reading.graphical, _GRAPHICAL, [0, 1]) * reading.tied
    allowed = np.maximum(allowed, followed)
    return np.asarray(allowed.clip(_UNTESTED)[reading.position], float)


def with_timing(network: Network, given: Conditional, fitted: Coefficients = FITTED) -> Floats:
    """Return the probability of being a cause, for a column that came before the label."""
    raw, ones = network.log_odds, np.ones(len(network.log_odds))
    # The z-score weighs the column alone, and the posterior odds allow for how many were tried.
    z, odds = -ndtri(given.p_value.clip(1e-9, 0.99) / 2), logit(given.probability.clip(1e-3, 0.999))
    matters = expit(fitted.matters @ [ones, z, odds])
    # The network's doubt counts only as far as the association has shrunk, and more if trusted.
    retained, doubt = given.retained.clip(-0.5, 1.2), raw.clip(max=0)
    doubt = doubt * (1 - retained.clip(0, 1))
    trusted_doubt = trust(network, fitted) * doubt
    weakness = np.log((given.size / _WEAK).clip(0.25, 1))
    # Its favour counts only so far, since it is just as sure of a stand-in for a hidden cause.
    favour = raw.clip(0, _LEANING)
    terms = [weakness, retained - 1, -given.company, favour, trusted_doubt, doubt]
    direct = matters * expit(logit(_UNCONFOUNDED) + fitted.unconfounded @ terms)
    # A column that follows from a direct cause is no cause of it, however sure the network is.
    sure = (raw - _LEANING).clip(0) * (1 - network.descent)
    terms = [network.graphical * raw, sure, trusted_doubt]
    indirect = expit(logit(_INDIRECT) + fitted.indirect @ terms)
    # Whatever the network says, a column that plainly matters is not rejected.
    return np.maximum(direct + (1 - direct) * indirect, _INDIRECT * given.probability)
