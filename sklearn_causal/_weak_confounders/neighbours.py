"""The bias that the fine parts of an intricate confounder leave.

A regression fits a pattern in several columns only roughly, or misses it. The rest consists of many
waves, each too weak to find, so ``aligned_effect`` applies. Its K is here a kernel in the pattern's
columns: confounding is shared with a subject's neighbours, and the treatment's effect is not.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.linalg import orth
from scipy.sparse import block_diag
from scipy.spatial.distance import cdist

from .._typing import Floats, Indices, Mask
from .alignment import Spectrum
from .bias import Bias, WeakConfounders, independent_parts, thinned, unit_means

_BLOCK_WORK, _BLOCKS = 3e6, (200, 700)  # subjects times a block's; the limits on a block's size
# These were set on patterns like those of benchmarks/intricate_confounders.py.
_RATE = 2.0  # at which the kernel falls, over the typical distance of two subjects
_UNSURE = 0.4  # of a correction, as the pattern may be rougher or smoother than the kernel
_USUAL_BIAS = 3.0  # of a model, in standard errors
_GAINS = 0.5  # a pattern's modification of the effect, as a share of its confounding
_SHARE, _MOST_WHERE = 0.3, 6.0  # the h with which a pattern is drawn; the limit on a row's share


@dataclass(frozen=True)
class _FineParts(WeakConfounders):
    """Weak confounders of which a model may have missed any share, and not only shrunk them."""

    # In ``columns`` each block fits the fixed columns anew, which draws much of the pattern.
    overall: Floats  # (units, rank): their orthonormal basis, as one fit for all subjects
    treatments: Floats  # (units, parts): the parts, less that fit alone
    probability: float  # that the pattern is real

    def _rest(self, y: Floats) -> Floats:
        y = unit_means(y, self.units)
        return y - self.overall @ (self.overall.T @ y)

    def _effects(self, y: Floats) -> tuple[Floats, ...]:
        """Return ``effects``, those that ignore the pattern, and the variances by chance alone."""
        aligned, unaligned, doubt = (own[: len(self.back)] for own in self.effects(y))
        slopes = np.linalg.lstsq(self.treatments, self._rest(y))[0]
        rest = self.columns.rest(unit_means(y, self.units))
        noise = np.sum((rest - self.parts @ (rest @ self.parts)) ** 2) / max(self.columns.df, 1)
        return aligned, unaligned, doubt, slopes[:, None] * self.back, noise * self.back**2

    def bias(self, y: Floats) -> Bias:
        """Estimate the bias from the outcome y, out of which the model's effect has been taken."""
        aligned, unaligned, doubt, plain, noise = self._effects(y)
        # The model is taken to be no worse than a fit that ignores the pattern.
        found = np.median([0 * aligned, -aligned, plain - aligned], axis=0)
        variance = doubt**2 + (_UNSURE * (unaligned - aligned)) ** 2
        # If the two still disagree beyond chance, either may be wrong.
        variance += np.maximum((aligned + found) ** 2 - 2 * noise, 0)
        # A model that is already good must not give way to a vague estimate of its bias.
        prior = _USUAL_BIAS**2 * noise + np.maximum(found**2 - 4 * variance, 0)
        trust = prior / (prior + variance + 1e-300)
        mean = trust * found
        variance = np.maximum(trust * variance, (_UNSURE * mean) ** 2)
        # The search prefers columns in which noise looks like confounding, so the bias may be none.
        variance = self.probability * (variance + (1 - self.probability) * mean**2)
        deviations = np.copysign(np.sqrt(variance), self.back)
        missing = deviations.shape[1] - len(deviations)
        return Bias(self.probability * mean.sum(axis=0), np.pad(deviations, [(0, missing), (0, 0)]))

    def _drawn(self, x: Floats) -> Floats:
        """Return the pattern in x, from which the overall fit has been taken."""
        axes, values = self.columns.axes, _SHARE * self.columns.values[:-1]
        return x - self.columns.rest(x) + axes @ (x @ axes * values / (1 - _SHARE + values))

    def where(self, y: Floats) -> Floats:
        """Return each row's share of the bias, by the pattern in both y and the treatment."""
        both = np.abs(self._drawn(self._rest(y)) * self._drawn(self.treatments.sum(axis=1)))
        both = both.clip(max=_MOST_WHERE * both.mean()) + 1e-300
        both = np.append(both, both.mean())[self.units]  # the last is for the rows left out
        return both / both.mean()

    def selection_on_gains(self, treated: Mask, y: Floats) -> float:
        """Return how far the pattern may also modify the effect, in step with the treatment."""
        aligned, *_, plain, noise = self._effects(y)
        return float(np.minimum(_GAINS * abs(plain - aligned), _USUAL_BIAS * noise**0.5).sum())


def _blocks(places: Floats, rows: Indices, most: float) -> list[Indices]:
    """Halve the rows along their widest column, until each block of neighbours is small."""
    if len(rows) <= most:
        return [rows]
    rows = rows[np.argsort(places[rows, places[rows].std(0).round(3).argmax()], kind="stable")]
    return [block for half in np.array_split(rows, 2) for block in _blocks(places, half, most)]


def _kernel_spectrum(places: Floats, fixed: Floats) -> Spectrum:
    """Decompose the kernel. Blocks are taken to be independent, which makes the time linear."""
    places = places / (np.sqrt(2 * places.var(axis=0).sum()) or 1)
    blocks = _blocks(places, np.arange(len(places)), np.clip(_BLOCK_WORK / len(places), *_BLOCKS))
    bases, axes, values = [orth(fixed[rows], rcond=1e-7) for rows in blocks], [], []
    for rows, basis in zip(blocks, bases, strict=True):
        kernel = np.exp(-_RATE * cdist(places[rows], places[rows]))
        kernel -= basis @ (basis.T @ kernel)
        sizes, vectors = np.linalg.eigh(kernel - kernel @ basis @ basis.T)
        axes.append(vectors[:, sizes > 1e-6])
        values.append(sizes[sizes > 1e-6])
    back, sizes = np.argsort(np.concatenate(blocks)), np.concatenate(values)
    basis, vectors = (block_diag(each, "csr")[back] for each in (bases, axes))
    sizes *= (len(places) - basis.shape[1]) / (sizes.sum() or 1)
    return Spectrum(basis, vectors, np.append(sizes, 0))


class Pattern(NamedTuple):
    """Where an outcome or the treatment has a pattern that the regression did not settle."""

    places: Floats  # (n, its columns): ranks
    fixed: Floats  # (n, terms): what is adjusted for in full
    probability: float = 1.0  # that it is more than noise

    def confounders(
        self, controls: Floats, clusters: Indices | None, rows: Indices
    ) -> WeakConfounders:
        """Prepare some ``rows``, given the treatment's controls."""
        places, fixed, controls = self.places[rows], self.fixed[rows], controls[rows]
        kept = thinned(places, controls, None if clusters is None else clusters[rows])
        units = np.where(kept, kept.cumsum() - 1, -1)
        places, fixed, controls = (unit_means(table, units) for table in (places, fixed, controls))
        columns = _kernel_spectrum(places, fixed)
        (parts, back), overall = independent_parts(columns, controls), orth(fixed, rcond=1e-7)
        treatments = (controls - overall @ (overall.T @ controls)) @ back.T
        return _FineParts(columns, parts, back, units, overall, treatments, self.probability)
