"""Each column's causal score, with the evidence that it rests on."""

from typing import NamedTuple

import numpy as np
from scipy.special import expit

from .._typing import Floats
from ._calibration import Network, ceiling, trust, with_timing, without_timing
from ._multivariate.aggregation import Reading
from ._screen import dependence_probability
from ._witnesses import Witnesses

_IDLE = 0.05  # a p-value
_PLAIN = 0.7  # a probability


class Evidence(NamedTuple):
    """Arrays with an entry for each column, or a row of them for each label; NaN if not found.

    Attributes
    ----------
    score, std : ndarray
        The probability of being a cause, and its standard deviation.
    p_value, adjusted_p_value : ndarray
        Of the association with the label: alone, and given the other earlier columns.
    network, trust : ndarray
        The network's own probability, and the factor on its log odds.
    backing : ndarray
        From 0 to 1: whether a test of independence shows the column to be no cause.
    direct : ndarray
        The probability that an earlier column matters given the other earlier ones.
    through : ndarray
        The number of the direct cause that accounts for most of the column's association.
    numbered : ndarray
        1 if the column only numbers the rows or the patients, and else 0.
    """

    score: Floats
    std: Floats
    p_value: Floats
    adjusted_p_value: Floats
    network: Floats
    trust: Floats
    backing: Floats
    direct: Floats
    through: Floats
    numbered: Floats

    @classmethod
    def of_scores(cls, score: Floats, std: Floats) -> "Evidence":
        """Wrap scores that come with no evidence."""
        return cls(score, std, *np.full((len(cls._fields) - 2, *score.shape), np.nan))


class _Weighed(NamedTuple):
    """The fields of `Evidence` that depend on a reading of the network."""

    score: Floats
    std: Floats
    network: Floats
    trust: Floats
    backing: Floats
    through: Floats
    remote: Floats  # the probability of acting on a cause


def weigh(witnesses: Witnesses) -> Evidence:
    """Combine the witnesses on one label."""
    screened, readings, direct, total, possible, numbered = witnesses
    # The screen's own probability is generous, since it only chooses what to read. For a score,
    # however many columns depend on the label, the next one must bring evidence of its own.
    dependence = dependence_probability(screened.log_bayes_factor, most=0)
    dependence = np.fmax.reduce([dependence, direct.probability, total.probability])
    by_reading = [_weigh_reading(reading, witnesses, dependence) for reading in readings]
    by_reading = by_reading or [_Weighed(*np.full((len(_Weighed._fields), len(possible)), np.nan))]
    mean = _Weighed(*np.mean(by_reading, axis=0))

    # A column that the network does not read is, if dependent, as likely a cause as not.
    unread = np.isnan(mean.score) | ~possible
    score, std = np.where(unread, dependence / 2, [mean.score, mean.std])
    # But an earlier one that shows only within patients has a test that needs no network.
    if (tested := screened.only_within & ~numbered & ~np.isnan(direct.probability)).any():
        own = _probability(Network.silent(len(possible)), witnesses)
        score, std = np.where(tested, dependence * own, score), std * ~tested
    # Finding no dependence says little where there were too few rows to find it.
    std = np.minimum(std + (1 - dependence) * screened.lack_of_power / 2, 0.5)
    # A column with no association passes 0.5 only by more than that doubt, or by acting on
    # a plain cause.
    idle = np.fmin.reduce([screened.p_value, direct.p_value, total.p_value]) > _IDLE
    score = np.where(
        idle & (score - std < 0.5) & ~(mean.remote > _PLAIN), np.minimum(score, 0.5), score
    )
    p_values, said = (screened.p_value, direct.p_value), (mean.network, mean.trust, mean.backing)
    through, is_number = by_reading[0].through, numbered.astype(np.float64)
    return Evidence(score, std, *p_values, *said, direct.probability, through, is_number)


def _probability(network: Network, witnesses: Witnesses, shift: int = 0) -> Floats:
    """Return the calibrated probability, with the network's log odds moved by ``shift`` std."""
    network = network._replace(log_odds=network.log_odds + shift * network.std)
    if np.isnan(witnesses.direct.probability).all() and witnesses.total is witnesses.direct:
        return without_timing(network)
    timed = with_timing(network, witnesses.direct)
    if witnesses.total is not witnesses.direct:
        timed = np.fmax(timed, with_timing(network, witnesses.total))
    return np.where(np.isnan(timed), without_timing(network), timed)


def _weigh_reading(reading: Reading, witnesses: Witnesses, dependence: Floats) -> _Weighed:
    """Score the columns that the network read; the rest get NaN.

    With ``P`` for the calibrated probability, ``r`` for that of being related to the label, and
    ``A[i, j]`` for the tempered probability that i is an ancestor of a column j that it goes with::

        score[i] = r[i] * P[i] + (1 - r[i]) * max over j of A[i, j] * dependence[j] * P[j]

    The second term is there because a cause of a cause needs no association of its own.
    """
    network, position = Network.of(reading, witnesses.direct), reading.position
    read = (position > 0) & ~np.isnan(reading.log_odds[position, 0])
    read &= ~witnesses.screened.only_within  # the network saw one row of each patient

    low, own, high = (_probability(network, witnesses, shift) for shift in (-1, 0, 1))
    untimed = np.isnan(witnesses.direct.probability) & np.isnan(witnesses.total.probability)
    own = np.where(untimed, np.minimum(own, ceiling(reading)), own)
    earned, columns = trust(network), np.flatnonzero(read)
    pairs = np.ix_(position[columns], position[columns])
    linked, ancestry = reading.linked[pairs], np.nan_to_num(reading.log_odds[pairs])
    # Paths can cancel, so a column that goes with a dependent one may be related all the same.
    cancelled = witnesses.screened.share * np.max(linked * dependence[columns], axis=1, initial=0)
    related = dependence[columns] + (1 - dependence[columns]) * cancelled
    acts_on = linked * expit(earned[columns, None] * ancestry) * witnesses.possible[columns]
    remote = np.max(acts_on * (dependence * own)[columns], axis=1, initial=0)

    found = _Weighed(*np.full((len(_Weighed._fields), len(position)), np.nan))
    found.score[columns] = related * own[columns] + (1 - related) * remote
    found.std[columns] = related * abs(high - low)[columns] / 2
    found.network[columns], found.trust[columns] = expit(network.log_odds[columns]), earned[columns]
    found.remote[columns] = remote
    found.backing[columns] = network.backing[columns]
    # The part of a column's correlation with the label that runs through each direct cause.
    correlation = reading.correlation[position[columns], 0]
    paths = (
        (linked > 0.5) * reading.correlation[pairs] * np.outer(np.sign(correlation), correlation)
    )
    paths *= witnesses.direct.probability[columns] > 0.5
    explained = paths.max(axis=1, initial=0) > 0
    found.through[columns[explained]] = [columns[row.argmax()] for row in paths[explained]]
    return found


def pool_classes(evidence: Evidence) -> Evidence:
    """Give every class the same scores, since a cause of one class is a cause of the label.

    Some class misleads for most columns, as the middle one of three grades does, so the highest
    score would be biased. Each class counts by the strength of its evidence instead.
    """
    weights = np.log(np.fmin(evidence.p_value, evidence.adjusted_p_value).clip(1e-300)) ** 2 + 1e-9
    score = np.average(evidence.score, axis=0, weights=weights)
    variance = np.average(evidence.std**2 + (evidence.score - score) ** 2, axis=0, weights=weights)
    std, ones = np.sqrt(variance).clip(0, 0.5), np.ones((len(weights), 1))
    return evidence._replace(score=score * ones, std=std * ones)
