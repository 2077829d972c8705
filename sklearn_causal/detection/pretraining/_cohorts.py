"""A prior of cohort studies and trials.

Real tables differ from drawn graphs: people have stable hidden traits, quantities are measured
repeatedly and with error, nearly everything is a little dependent on everything else, and the
kind of a column (an age, an arm, a follow-up time) shows in its distribution.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from ..._typing import Array
from ._study import Effects, Study, cut, standardise


class Scale(NamedTuple):
    """A scale of measurement: ``write`` turns a standardised latent level into recorded values.

    If ``acts``, those values are what acts on other quantities; if not, the latent level does.
    With a ``sign`` of -1 the rare values lie at the low end of the level.
    """

    write: Callable[[Array], Array]
    acts: bool
    binary: bool
    sign: int


def _scaled(inputs: Effects, factor: float) -> Effects:
    """Multiply every effect."""
    return {i: factor * weight for i, weight in inputs.items()}


class Cohort(Study):
    """A study that knows what was fixed before it, what is hidden and what came earlier."""

    def __init__(self, rng: np.random.Generator, n: int) -> None:
        super().__init__(rng, n)
        # Bad things go together, so most effects are positive.
        self.share_positive, self.nonlinear = 1 - self.log_uniform(0.03, 0.45), rng.uniform(0, 0.5)
        self.strength, self.confounding = self.log_uniform(0.65, 1.8), self.log_uniform(0.2, 1.6)
        self.density, self.max_error = rng.uniform(0.55, 1.7), rng.uniform(0, 0.9)
        self.hindsight = rng.uniform(0.5, 1)
        self.kinds = self.dirichlet([2.0, 1.7, 0.7, 0.6])
        self.commonest = self.pick([0.15, 0.5, 0.6], [1, 2, 2])
        self.fixed: dict[int, tuple[float, float]] = {}  # how often and how strongly each acts
        self.arms: list[int] = []
        self.traits: list[int] = []  # hidden confounders
        self.past: list[int] = []  # measurements that may act on later ones
        self.influence: dict[int, float] = {}
        self.at_entry = True  # until the first visit
        self.calendar: tuple[int, Array] | None = None  # the date of entry: its node and values

    def effect(self, typical: float) -> float:
        """Most effects are near the typical size, and a few are several times larger."""
        return self.signed(min(typical * np.exp(0.75 * self.rng.normal()), 2.5))

    def effects(self, nodes: list[int], share: float, typical: float) -> Effects:
        """Give an effect to about this share of the nodes."""
        return {i: self.effect(typical) for i in nodes if self.chance(share)}

    def background(self, reach: float = 1.0) -> Effects:
        """Draw the effects of what was fixed before the study, recorded or not."""
        inputs = self.effects(self.traits, 0.6, 0.35 * self.confounding)
        for i, (share, typical) in self.fixed.items():
            inputs |= self.effects([i], share * reach, typical)
        return inputs

    def history(self, expected: float) -> Effects:
        """Draw the effects of about so many earlier measurements."""
        share = min(expected * self.density / max(len(self.past), 1), 0.85)
        inputs: Effects = {}
        for i in self.past:
            influence = self.influence.get(i, 1.0)
            typical = 0.19 * self.strength * influence**0.5
            inputs |= self.effects([i], min(share * influence, 0.95), typical)
        return inputs

    def signal(self, inputs: Effects) -> Array:
        """Sum the effects, some with a quadratic term or an interaction."""
        total = np.zeros(self.n)
        for i, weight in inputs.items():
            x = self.values[i]
            if abs(weight) < 1 and self.chance(self.nonlinear):
                partner = self.pick([x, self.values[self.pick(list(inputs))]])
                x = standardise(x * (1 + 0.35 * self.rng.normal() * partner))
            total += weight * x
        return total

    def scale(self, kind: str | None = None) -> Scale:
        """Draw a scale of measurement, of this kind or of any."""
        rng, sign = self.rng, self.pick([1, -1], [4, 1])
        # Covariates at entry are more often grades; outcomes are more often counts and costs.
        usual = [1.35, 1, 1.3, 0.6] if self.at_entry else [1.15, 1, 0.55, 1.5]
        kind = kind or self.pick(["real", "binary", "ordinal", "count"], self.kinds * usual)
        if kind == "binary":
            share = 1 - self.log_uniform(self.commonest / 12, self.commonest)
            share = rng.uniform(0.4, 0.8) if self.chance(self.commonest / 2) else share
            return Scale(lambda z: cut(z, [share]), self.chance(0.5), True, sign)
        if kind == "ordinal":
            n_grades = self.pick([3, 3, 4, 4, 5, 5, 7, 11, 17])
            shares = self.dirichlet(np.full(n_grades, 2.0)).cumsum()
            return Scale(lambda z: cut(z, shares[:-1]), self.chance(0.4), False, sign)
        if kind == "count":
            mean, spread = self.log_uniform(0.1, 8), rng.uniform(0.6, 1.5)
            return Scale(
                lambda z: rng.poisson(mean * np.exp(spread * z.clip(max=4))), False, False, sign
            )
        usual = [3.5, 5.2, 1, 0.5] if self.at_entry else [3.5, 4.6, 1.4, 1]
        form = self.pick(["symmetric", "skewed", "bounded", "cost"], usual)
        skew = self.log_uniform(0.1, 1) if form == "skewed" else 0.02
        shift, step = rng.normal(), self.log_uniform(0.02, 0.5) if self.chance(0.4) else 1e-5

        def write(z: Array) -> Array:
            if form == "bounded":
                return np.rint(4 * expit(1.5 * z + 1.5 * shift) / step)
            if form == "cost":
                return np.exp(z) * (z > 0.7 * shift - 0.3)
            return np.rint(np.expm1(skew * z) / skew / step)

        return Scale(write, self.chance(0.25), False, sign)

    def measure(self, inputs: Effects, scale: Scale, label_odds: float, noise: float = 1.0) -> int:
        """Add a quantity that has these causes, and its column."""
        level = standardise(self.signal(inputs) + noise * self.noise())
        error = self.max_error * self.rng.random() * (not scale.acts)
        blurred = (level + error * self.normal()) / np.hypot(1, error)
        column = scale.sign * scale.write(scale.sign * blurred)
        node = self.node(standardise(column) if scale.acts else level, inputs)
        self.influence[node] = self.log_uniform(0.5, 2.5) * (1.15 if self.at_entry else 1.9)
        # A quantity that other columns explain is more likely to be chosen as the label.
        explained = sum(w * w for i, w in inputs.items() if i in self.recorded)
        return self.record(node, column, label_odds * (0.15 + min(explained, 0.6)))


def _add_fixed(c: Cohort, size: int) -> None:
    """Add age, sex, origins, exposures and arms, none of which the study can change."""
    rng = c.rng
    # Who enters a study links even age and sex a little.
    entry, origin = c.node(c.normal()), c.node(c.normal())
    selection, strength = c.log_uniform(0.08, 0.85), c.strength * c.log_uniform(0.75, 1.7)

    def add(column: Array, share: float, typical: float, acting: Array | None = None) -> int:
        node = c.node(standardise(column if acting is None else acting), [entry, origin])
        c.fixed[c.record(node, column, 0.01)] = share, typical * strength
        return node

    def drawn() -> Array:
        return standardise(c.normal() + selection * rng.normal() * c.values[entry])

    if c.chance(0.85):  # age
        ages = np.sort(rng.beta(c.log_uniform(1.2, 14), c.log_uniform(1.5, 7), c.n))
        age = np.empty(c.n)
        age[drawn().argsort()] = np.rint(ages * c.pick([6, 15, 50, 85, 1e4], [1, 1.5, 4, 4, 1.5]))
        add(age, 0.9, c.log_uniform(0.1, 0.45))
    if c.chance(0.75):  # sex
        share = c.pick([rng.normal(0.5, 0.05), rng.uniform(0.55, 0.9)], [2, 1])
        add(cut(drawn(), [share]), 0.8, c.log_uniform(0.09, 0.3))
    family = c.pick([0.15, 0.7, 1.4])  # parents' schooling, income and place go together
    for _ in range(rng.poisson((0.4 + size / 9) * c.pick([0.65, 2.4], [3, 2]))):
        loading = c.signed(family * c.log_uniform(0.45, 1.6))
        level = standardise(drawn() + loading * c.values[origin])
        kind = c.pick(["trait", "site", "dummies"], [8, 1.5, 1])
        if kind == "trait":
            scale = c.scale(c.pick(["binary", "ordinal", "real"], [4, 3, 2.5]))
            sign = c.pick([1, -1])
            add(sign * scale.write(sign * level), 0.8, c.log_uniform(0.08, 0.35))
            continue
        n_groups = rng.integers(3, 5 if kind == "dummies" else 16)
        group = cut(level, c.dirichlet(np.full(n_groups, 3.0)).cumsum()[:-1])
        if kind == "site":
            add(group, 0.7, 0.15, rng.normal(size=n_groups)[group] + group * rng.random())
        else:
            for k in range(1, n_groups):
                add((group == k).astype(int), 0.6, 0.1)
    if c.chance(0.3):  # a minority
        level = drawn() + c.log_uniform(0.2, 1.2) * c.pick([1, -1]) * c.values[origin]
        add(cut(level, [1 - c.log_uniform(0.06, 0.4)]), 0.85, c.log_uniform(0.1, 0.35))
    if c.chance(0.17):  # the same thing about both parents
        scale, sign = c.scale(c.pick(["binary", "ordinal", "real"], [1, 3, 1])), c.pick([1, -1])
        loading, typical = c.log_uniform(0.8, 1.8), c.log_uniform(0.1, 0.3)
        for _ in range(2):
            level = standardise(drawn() + loading * c.values[origin])
            add(sign * scale.write(sign * level), 0.9, typical)
    if c.chance(0.2):  # the date of entry
        date = rng.beta(c.log_uniform(1, 3), c.log_uniform(1, 3), c.n)
        c.calendar = add(np.rint(date * c.pick([4, 10, 25])), 0.5, 0.08), date
    c.traits.append(origin)
    if c.chance(0.38):  # randomised arms
        for _ in range(1 + c.chance(0.15)):
            splits = [[0.5], [c.pick([0.67, 0.75])], np.arange(1, 3) / 3, np.arange(1, 5) / 5]
            arm = np.searchsorted(c.pick(splits, [7, 1.5, 1, 1]), rng.random(c.n))
            c.arms.append(c.record(c.node(standardise(arm)), arm, 0.005))
    for _ in range(rng.integers(1, 4)):  # hidden traits
        inputs = c.background(0.6)
        c.traits.append(c.node(standardise(c.signal(inputs) + c.noise()), inputs))


def _add_panel(c: Cohort, inputs: Effects, label_odds: float) -> None:
    """Add several measures of one hidden state; they resemble, but do not cause, each other."""
    state = c.node(standardise(c.signal(inputs) + c.noise()), inputs)
    shared, loading = c.scale(), c.log_uniform(0.6, 2.5)
    for _ in range(c.rng.integers(2, 5)):
        own = c.background(0.3) | {state: loading * c.log_uniform(0.6, 1.6)}
        node = c.measure(own, shared if c.chance(0.5) else c.scale(), label_odds)
        c.past += [node] * c.chance(0.8)
    c.past += [state] * c.chance(0.4)


def _add_single(c: Cohort, inputs: Effects, label_odds: float) -> None:
    """Add a measurement or event, a decision that follows a few columns, or a close consequence."""
    usual = [7, 1.3, 0.7 if c.at_entry else 2.6, 0.3]
    kind = c.pick(["plain", "decision", "consequence", "derived"], usual)
    sources = c.past[-6:] + list(c.fixed)[:2] * (kind != "consequence")
    if kind == "plain" or not sources:
        node = c.measure(inputs, c.scale(), label_odds)
    elif kind == "decision":
        inputs |= {i: c.effect(0.7) for i in c.some(sources, c.pick([1, 2, 3]))}
        node = c.measure(inputs, c.scale("binary")._replace(acts=True), 1.5 * label_odds)
    elif kind == "consequence":
        node = c.measure(inputs | {c.pick(sources): c.effect(1.0)}, c.scale(), label_odds)
    else:
        inputs = {i: c.effect(1.0) for i in c.some(sources, c.pick([2, 2, 3, 4]))}
        scale = c.scale(c.pick(["real", "ordinal"]))
        node = c.measure(inputs, scale, 0.5 * label_odds, noise=c.log_uniform(0.1, 0.7))
    c.past.append(node)


class _Series:
    """A quantity measured at each visit.

    Each person has a level and a trend of their own, and some of the last value carries over.
    Series of one study also follow the same hidden course, and share the state of the day.
    """

    def __init__(self, c: Cohort, sibling: "_Series | None") -> None:
        self.scale: Scale = sibling.scale if sibling and c.chance(0.35) else c.scale()
        self.inputs = c.background() | c.history(2)
        self.inputs[c.node(c.noise())] = c.log_uniform(0.25, 2)
        self.treatment = c.effects(c.arms, 0.9, 0.27)
        # Whatever sets the level tends to set the trend too, so gaps between people widen.
        widening = c.pick([0, 1, 2.5])
        causes = self.inputs | self.treatment
        slopes = {i: widening * size for i, size in causes.items() if i in c.recorded}
        self.trend = c.node(standardise(c.signal(slopes) + c.normal()), slopes if widening else ())
        self.slope = c.log_uniform(0.13, 1.2) * c.chance(0.65)
        self.carry_over = c.log_uniform(0.15, 2.6) * c.chance(0.9)
        self.course = c.log_uniform(0.1, 2)
        # A first event cannot happen again.
        self.once = self.scale.binary and c.chance(0.15)
        self.last: int | None = None

    def visit(self, c: Cohort, number: int, course: int, treated: bool) -> int:
        inputs = c.history(0.7) | self.inputs | {course: self.course}
        inputs |= self.treatment if treated else {}
        inputs |= {self.trend: self.slope * number} if self.slope * number else {}
        if self.last is not None and (self.carry_over or self.once):
            inputs = _scaled(inputs, 1 / (1 + 0.7 * self.carry_over))
            inputs[self.last] = -2.5 if self.once else self.carry_over * (0.75 + 0.15 * number)
        scale = self.scale._replace(acts=True, sign=1) if self.once else self.scale
        self.last = c.measure(inputs, scale, 1.3 if number else 1.0)
        return self.last


def _add_survival(c: Cohort) -> None:
    """Add one or two endpoints, each a status and a follow-up time that do not cause each other."""
    rng = c.rng
    inputs = c.background() | c.history(7) | c.effects(c.arms, 0.6, 0.12)
    inputs |= {i: c.log_uniform(0.2, 1.2) for i in list(c.fixed)[:1] if c.chance(0.6)}
    inputs |= c.effects(c.past, 0.5, 0.15) | inputs  # an effect that is already set stays
    risk = c.signal(inputs)
    risk *= min(1.3, 1.4 / (risk.std() + 1e-9))
    # The study closes on one day, so those who entered late are followed for less time.
    end = 1 - c.pick([0.98, 0.7, 0.4, 0.1, 0]) * (c.calendar[1] if c.calendar else rng.random(c.n))
    end = np.where(rng.random(c.n) < rng.uniform(0, 0.3), end * rng.random(c.n), end)
    time = (rng.exponential(size=c.n) * np.exp(-risk)) ** rng.uniform(0.6, 1.1)
    time *= end.mean() / np.quantile(time, rng.uniform(0.08, 0.85))
    if c.chance(0.2):  # only those who were still followed when the label was settled
        followed = np.minimum(time, end)
        c.included &= followed >= np.quantile(followed, rng.uniform(0.05, 0.3))
    parents, shown = list(inputs), c.pick([(0, 1), (0,)], [3, 1])
    parents += [c.calendar[0]] if c.calendar else []
    for _ in range(1 + c.chance(0.3)):
        columns = (time < end).astype(int), np.minimum(time, end)
        nodes = [c.record(c.node(columns[k], parents), columns[k], (0.4, 0.03)[k]) for k in shown]
        parents = parents + nodes
        time = time + rng.exponential(c.log_uniform(0.1, 0.6), c.n)


def simulate_cohort(rng: np.random.Generator, n: int, size: int) -> Study:
    """Simulate ``n`` people and at least ``size`` columns."""
    c = Cohort(rng, n)
    _add_fixed(c, size)
    n_visits = int(rng.integers(2, 6))
    n_series = (1 + rng.poisson(size / 14)) * c.chance(0.62)
    survival = c.chance(0.3 if n_series else 0.6)
    spare = max(size - len(c.columns) - 2 * survival - n_series * n_visits * 0.7, 2)
    at_entry = rng.uniform(0.3, 0.8)
    # What is recorded at entry is a broad description; what is recorded later follows from it.
    explained = c.log_uniform(0.35, 0.8), c.log_uniform(1.2, 2.3)

    def add_others(number: float, treated: bool) -> None:
        goal = len(c.columns) + number
        while len(c.columns) < goal:
            # A quantity may follow from who one is, from what went before, or from neither.
            inputs = _scaled(c.background(), c.log_uniform(0.35, 2))
            inputs |= _scaled(c.history(5 if treated else 2.5), c.log_uniform(0.45, 1.7))
            inputs |= c.effects(c.arms, 0.7 * treated, 0.18)
            inputs = _scaled(inputs, explained[treated])
            (_add_panel if c.chance(0.12) else _add_single)(c, inputs, 1.0 if treated else 0.6)

    add_others(rng.poisson(spare * at_entry), False)
    c.at_entry = False
    series: list[_Series] = []
    for _ in range(n_series):
        series.append(_Series(c, series[0] if series else None))
    baseline, persistence = c.chance(0.6), c.log_uniform(0.2, 2.5)
    course: Effects = c.background() if series else {}
    for visit in range(n_visits):
        treated = visit > 0 or not baseline
        course |= c.effects(c.arms, 0.5 * treated, 0.2)
        today = c.node(standardise(c.signal(course) + c.normal()), course)
        latest = [each.visit(c, visit, today, treated) for each in series]
        course = {today: persistence} | c.effects(latest, 0.4, 0.25)
        c.past += latest
        add_others(rng.poisson(spare * (1 - at_entry) / n_visits) * (visit > 0), True)
    add_others(size - 2 * survival - len(c.columns), True)
    if survival:
        _add_survival(c)
    if c.chance(0.29):  # entry criteria, or only those who stayed
        level = standardise(c.pick(c.columns)) + c.log_uniform(0.1, 1.5) * c.normal()
        c.included &= cut(level * c.pick([1, -1]), [rng.uniform(0.05, 0.45)]) > 0
    return c
