"""A time zero for subjects who have no event to date them by."""

import numpy as np

from .._typing import Floats


def match_controls(cases: Floats, first: Floats, last: Floats, rng: np.random.Generator) -> Floats:
    """Share the controls evenly among the cases' times, each at a time when they were observed.

    If every control drew a time from their own follow-up, controls would be dated earlier than
    cases, and a shorter history would predict the label. So each time draws a control,
    starting with the latest, which has the fewest to draw from. A control left over gets NaN.
    """
    cases = np.sort(cases)
    eligible = np.flatnonzero(np.searchsorted(cases, last, "right") > np.searchsorted(cases, first))
    waiting = eligible[np.argsort(last[eligible], kind="stable")].tolist()
    quantiles = (np.arange(len(waiting)) + 0.5) / max(len(waiting), 1)
    times = cases[(quantiles * len(cases)).astype(np.intp)]
    matched = np.full(len(last), np.nan)
    pool: list[int] = []
    for time in times[::-1].tolist():
        while waiting and last[waiting[-1]] >= time:
            pool.append(waiting.pop())
        while pool:
            j = int(rng.random() * len(pool))
            pool[j], pool[-1] = pool[-1], pool[j]
            # One who entered after this time is too late for all the remaining times as well.
            if first[control := pool.pop()] <= time:
                matched[control] = time
                break
    return matched
