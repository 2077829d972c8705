"""The network: a latent SDE that moves under the dose in force, and is corrected at each visit.

Beside the latent state it tracks each variable's *level*, its value without measurement error.
A dose is an input only to what comes after it. That is what keeps the fit free of time-varying
confounding: no later dose can give away the measurements that prompted it.
"""

from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor, nn
from torch.nn.functional import hardtanh, pad, silu, softplus

from .._parts import part
from .._training import EnsembleLinear
from ..trajectories._latent.sde import solve
from ._units import N_TIME_FEATURES, N_TRAITS, N_WAVES, Units

_STATIC_FEATURES = 8
_RATES = 0.05, 3.0  # the slowest and fastest decay that the latent state starts with, for each gap
# Of the prior on each kind of weight; set on the clinics of benchmarks/schedules.py. The noise's
# scale overfits first, and would stop training before the weaker signals in the means are learned.
_PRECISIONS = {
    "means": 2.0,
    "loadings": 1.5,
    "exposure": 100.0,
    "static": 5.0,
    "scales": 400.0,
    "gains": 15.0,
}
_SPARSITY = 10.0  # of a group lasso on each input's weights, as few inputs matter; set likewise
_LINGER = 0.5  # the share of a treatment that counts as still acting, one visit later
_LEAST_SCALE = 0.003  # of a typical change
_MOST_SURPRISE = _MOST_LATENT = 20.0
_LEAST_SHARE = 0.1  # of a measurement, for the level of a variable that changes by ratios
_MARGIN = 1e-4  # how near a probability may come to 0 or 1
_FAR = 2  # times the highest level seen; a forecast beyond that is marked as an extrapolation
_MOST_LEVEL = 1e7  # a path that runs away stops here, short of overflow


@part
class FilterShape:
    """The sizes of the network."""

    members: int
    latent: int  # the last N_TRAITS of these are the traits
    width: int
    n_static: int
    n_controls: int  # the features of the doses and of time
    n_steps: int  # of the solver, between two visits
    diffusion: float


class State(NamedTuple):
    """What is known of a subject just after a visit. Each part is (members, ..., rows)."""

    latent: Tensor
    level: Tensor
    unseen: Tensor  # 1 for a variable that has not been measured yet
    acting: Tensor  # for each latent dimension, how fast its clock runs, from 0 to 1


class Forecast(NamedTuple):
    """The next visit, before its measurements are seen."""

    latent: Tensor
    mean: Tensor
    unit: Tensor  # a typical change from this level
    scale: Tensor  # the standard deviation, in such units
    gains: Tensor  # how far a surprise will move the levels and the latent state, before squashing
    acting: Tensor  # as in State


class Filter(nn.Module):
    """An ensemble of filters, all run in one product."""

    def __init__(self, shape: FilterShape, units: Units, rng: np.random.Generator | None = None):
        super().__init__()
        self.shape, self.units, members, latent = shape, units, shape.members, shape.latent
        v, static = len(units.size), min(shape.n_static, _STATIC_FEATURES)
        shown = 2 * (v + int(units.relative.sum()))
        n_in = latent + shown + v + static + shape.n_controls - N_WAVES
        self.outputs = [latent, v, v, 2 * v + latent]
        self.embed = EnsembleLinear(members, shape.n_static, static, rng, gain=0.5)
        self.prior = EnsembleLinear(members, static, v, rng, gain=0.1)
        self.first = EnsembleLinear(members, static + shown + v, latent, rng, gain=0.03)
        self.hidden = EnsembleLinear(members, n_in, shape.width, rng)
        self.exposure = EnsembleLinear(
            members, shape.n_controls - N_TIME_FEATURES, latent + shown, rng, 0.5
        )
        n_features = n_in + shape.width + latent + shown
        self.drift = EnsembleLinear(members, n_features, sum(self.outputs), rng, gain=0.1)
        self.readout = EnsembleLinear(members, latent, v, rng, gain=0.5)
        self.update = EnsembleLinear(members, 4 * v, latent, rng, gain=0.5)
        self.crossing = EnsembleLinear(members, v - 1, v, None)  # a row for each variable
        self.period = EnsembleLinear(members, N_WAVES - 1, v, None)  # a row for each wave
        self.decay = EnsembleLinear(members, 0, latent, None)

    def penalty(self) -> Tensor:
        """Return minus the log of the weights' prior, for the average member."""
        sizes = [sum(self.outputs[:2]), *self.outputs[2:]]
        means, scales, gains = self.drift.parts()[0].split(sizes, dim=2)
        by_input = [means, self.first.parts()[0], self.hidden.parts()[0]]
        matrices: dict[str, list[Tensor]] = {
            "means": [*by_input, self.update.parts()[0]],
            "loadings": [x.weight for x in (self.readout, self.decay, self.period, self.crossing)],
            "exposure": [self.exposure.weight],
            "static": [self.embed.weight, self.prior.parts()[0]],
            "scales": [scales],
            "gains": [gains],
        }
        terms = [_PRECISIONS[k] * w.square().sum() for k, group in matrices.items() for w in group]
        terms += [_SPARSITY * (w.square().sum(2) + 1e-4).sqrt().sum() for w in by_input]
        return torch.stack(terms).sum() / (2 * self.shape.members)

    @property
    def like(self) -> Tensor:
        """A tensor with the module's dtype and device."""
        return self.drift.weight


class Run:
    """A filter applied to some rows, whose static columns are read once.

    Every tensor has the rows on its last axis. The other axes are short, and torch is faster
    along a long one. ``hardtanh`` clips as ``clamp`` does, and its gradient is cheaper.
    """

    def __init__(self, module: Filter, static: Tensor) -> None:
        self.module, units, members = module, module.units, module.shape.members

        def column(values: ArrayLike) -> Tensor:
            return module.like.new_tensor(values)[..., None]

        self.relative, self.binary = column(units.relative) > 0, column(units.binary) > 0
        self.logged = self.relative[:, 0].nonzero()[:, 0]
        self.step, self.skipped = column(units.step), column(units.skipped)
        self.centre, self.spread = column(np.hstack([units.shown, units.logs[:, units.relative]]))
        self.lower, self.upper = column(units.bounds.clip(-_MOST_LEVEL, _MOST_LEVEL))
        self.floored, self.capped = map(np.any, np.isfinite(units.bounds[:, ~units.binary]))
        self.least, self.most = column(units.seen)
        self.most_gain = column(np.where(units.lumpy, 0.8, 1))
        free = np.geomspace(*_RATES, module.shape.latent - N_TRAITS)
        rates = column(np.log(np.pad(free, (0, N_TRAITS), constant_values=_RATES[0])))
        self.rates = (rates + module.decay.weight.mT).exp()
        self.readout = module.readout.parts()[0].mT
        self.hidden, self.drift, self.update, self.period = (
            layer.weight.mT.contiguous()
            for layer in (module.hidden, module.drift, module.update, module.period)
        )
        self.crossing = module.crossing.weight.mT * module.like.new_tensor(
            1 - np.eye(len(units.size))
        )
        # A ratio or an odds that others pushed to its bound could not come back, so none is moved.
        self.crossing = self.crossing * ~(self.relative | self.binary)
        self.exposure, self.no_exposure = (part.mT for part in module.exposure.parts())
        # The last row of a layer's weight is its bias, so its inputs end with a row of ones.
        self.ones = static.new_ones(members, 1, static.shape[1])
        self.static = torch.cat([module.embed(static.T).mT, self.ones], dim=1)

    def _shown(self, level: Tensor) -> Tensor:
        """Return the levels and the logs of the relative ones, standardised, and a U-curve of each.

        They are held to the range seen in fit, beyond which a learned drift could be anything. The
        hidden layer alone learns a curve poorly, and a dose then gets the blame for what it misses.
        """
        level, relative = level.clamp(self.least, self.most), self.module.units.relative
        if relative.any():
            own = level if relative.all() else level.index_select(1, self.logged)
            level = torch.cat([level, own.log()], dim=1)
        z = hardtanh((level - self.centre) / self.spread, -8, 8)
        return torch.cat([z, 1.5 * (z * z).log1p() - 0.75], dim=1)

    def _changed(self, level: Tensor, unseen: Tensor, change: Tensor) -> tuple[Tensor, Tensor]:
        """Return the level after a change, kept within its bounds, and the change's unit."""
        units = self.module.units
        unit = self.step.lerp(self.ones, unseen)
        if units.relative.any():
            unit = torch.where(self.relative, unit * level, unit)
        mean, knee = torch.addcmul(level, unit, change), unit.detach() / 10
        if units.relative.any() and not self.module.training:  # training never gets that far
            # Far above all that fit saw, growth goes on by amounts. Nothing there shows what would
            # slow it, and at a steady ratio one fast path would swamp the mean of all the others.
            most = torch.where(self.relative, self.step * _FAR * self.most, unit)
            mean = mean.minimum(torch.addcmul(level, unit.minimum(most), change))
        if self.floored:
            mean = mean.addcmul(knee, softplus((self.lower - mean) / knee))
        if self.capped:
            mean = mean.addcmul(knee, softplus((mean - self.upper) / knee), value=-1)
        if units.binary.any():
            odds = level.logit(_MARGIN).add(change, alpha=2)
            mean = torch.where(self.binary, hardtanh(odds, -9, 9).sigmoid(), mean)
        return mean.clamp(self.lower, self.upper), unit

    def begin(self, levels: Tensor) -> State:
        """Return the state after the first visit, whose levels are (variables, rows)."""
        module, missing = self.module, levels.isnan()
        unseen = missing.to(levels).expand(len(self.static), -1, -1)
        typical = unseen.new_tensor(module.units.relative + module.units.binary / 2)[:, None]
        change = module.prior.weight.mT @ self.static
        prior = self._changed(typical, torch.ones_like(unseen), change)[0]
        level = prior + (1 - unseen) * self.most_gain * (levels.nan_to_num() - prior)
        level = torch.where(missing | (self.most_gain < 1), level, levels.nan_to_num())
        inputs = torch.cat([self._shown(level), unseen, self.static], dim=1)
        latent = module.first.weight.mT @ inputs
        return State(latent, level, unseen, torch.zeros_like(latent))

    def move(self, state: State, controls: Tensor, noise: Tensor) -> Forecast:
        """Carry the state to the next visit.

        ``controls`` is (members, 1 + n_controls, rows), and begins with the interval's length.
        After those rows come ``N_TRAITS`` more, which say whose treatment is in use.
        ``noise`` is standard normal, of shape (n_steps, members, latent, rows).
        """
        module, shape = self.module, self.module.shape
        gap, waves, others, in_use = controls.tensor_split([1, 1 + N_WAVES, -N_TRAITS], dim=1)
        # A trait stands still while its treatment is not acting, so no pause can wear it away.
        in_use = pad(in_use, (0, 0, shape.latent - N_TRAITS, 0), value=1)
        acting, dt = in_use.maximum(_LINGER * state.acting), gap / shape.n_steps
        elapsed = dt * acting
        fixed = [self._shown(state.level), state.unseen, others, self.static]
        # The state relaxes towards a target. Solving that part exactly keeps a long gap stable.
        closed = -torch.expm1(self.rates * -elapsed)
        doses = controls[:, 1 + N_TIME_FEATURES : -N_TRAITS]
        exposure = hardtanh(torch.baddbmm(self.no_exposure, self.exposure, doses), -8, 8)
        outputs: dict[int, tuple[Tensor, ...]] = {}

        def drift(step: int, latent: Tensor) -> Tensor:
            if step not in outputs:  # torchsde makes its first call twice, to check the shapes
                inputs = torch.cat([latent, *fixed], dim=1)
                hidden = silu(torch.bmm(self.hidden, inputs))
                # The product lets a dose's effect vary with the levels, and between subjects.
                both = torch.cat([hidden, exposure * inputs[:, : exposure.shape[1]], inputs], dim=1)
                target, *rest = torch.bmm(self.drift, both).split(module.outputs, dim=1)
                target = hardtanh(target, -_MOST_LATENT, _MOST_LATENT)
                outputs[step] = closed * (target - latent), *rest
            return outputs[step][0]

        steps = np.ones(shape.n_steps)
        latent = solve(drift, state.latent, steps, noise * elapsed.sqrt(), shape.diffusion)[-1]
        _, trend, scale, gains = outputs[shape.n_steps - 1]
        trend = sum((outputs[step][1] for step in range(shape.n_steps - 1)), trend)
        # Time itself only adds a trend. As an input to the drift, it would let a dose act anyhow at
        # a visit where nobody had it.
        trend = torch.baddbmm(trend, self.period, waves, alpha=shape.n_steps)
        change = torch.baddbmm(dt * trend, self.readout, latent - state.latent)
        mean, unit = self._changed(state.level, state.unseen, change)
        return Forecast(latent, mean, unit, softplus(scale) + _LEAST_SCALE, gains, acting)

    def correct(self, state: State, forecast: Forecast, levels: Tensor) -> State:
        """Take in a visit's levels, NaN where not measured, as a Kalman filter would."""
        missing, mean = levels.isnan(), forecast.mean
        levels, missing = torch.where(missing, mean, levels), missing.to(mean).expand_as(mean)
        unit = forecast.unit
        if self.module.units.relative.any():  # a ratio can spike upwards only, so damp that side
            unit = unit + self.relative * self.step / 2 * (levels - 2 * mean).relu()
        surprise = hardtanh((levels - mean) / unit, -_MOST_SURPRISE, _MOST_SURPRISE)
        z = torch.tanh(surprise / (3 * forecast.scale.detach())) * 2
        inputs = torch.cat([surprise, z, z * z / 5, missing * self.skipped, self.ones], dim=1)
        own, gates = forecast.gains.tensor_split([mean.shape[1]], dim=1)
        across, gate = (hardtanh(gates, -3, 3) + 0.5).tensor_split([mean.shape[1]], dim=1)
        # The gain can reach 1 exactly, as a measurement without error needs.
        gain = hardtanh(state.unseen.add(own.sigmoid(), alpha=1.3), 0, 1) * self.most_gain
        level = torch.lerp(mean, levels, gain)
        if self.module.units.relative.any():
            # Changes by ratios cannot lift a level that has collapsed, so a measurement must.
            level = torch.where(self.relative, level.maximum(_LEAST_SHARE * levels), level)
        if mean.shape[1] > 1:
            # A pressure that was higher than forecast has already done harm, which a noisy or
            # missed measurement does not show. Unless it is counted now, the next dose is blamed.
            std = (forecast.unit * forecast.scale).detach()
            implied = torch.bmm(self.crossing, z) * across * std
            level = level.addcmul(implied, 1 - gain * (1 - missing)).clamp(self.lower, self.upper)
        latent = forecast.latent.addcmul(gate * forecast.acting, torch.bmm(self.update, inputs))
        # Left unbounded, a run of surprises takes the state where it causes more of them.
        latent = hardtanh(latent, -_MOST_LATENT, _MOST_LATENT)
        return State(latent, level, state.unseen * missing, forecast.acting)
