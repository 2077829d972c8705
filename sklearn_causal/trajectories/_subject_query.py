"""The subjects and treatments of a question to a latent model, whatever its kind of outcome."""

import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from .._asking import warn_outside
from .._cohort.codes import with_codes_as_flags
from .._cohort.schema import Schema, covariate_names, read_cohort
from .._typing import Floats, Mask
from ._latent_model import LatentModel, Subjects


class SubjectQuery:
    """Checked subjects, and each of the treatments asked for. Warns of what fit never saw."""

    def __init__(
        self, latent: LatentModel, schema: Schema, X: pd.DataFrame, options: tuple[Any, ...]
    ) -> None:
        cohort, self.own_times = read_cohort(schema, X)
        cohort, treatment = with_codes_as_flags(cohort, latent.codes), latent.treatment
        own = X[X.columns[schema.layout.treatment]]
        given = [treatment.read(own, option) for option in options]
        self.latent, self.cohort, self.options = latent, cohort, given
        self._propensity_ratio = np.full((len(options), len(X)), np.nan)
        if treatment.dose_range is not None:
            for doses, option in zip(given, options, strict=True):
                warn_outside("dose", doses, treatment.dose_range, own=option is None, stacklevel=6)
        if (new := latent.support.new_values(cohort)).any():
            # The flags of codes have no names. They stand between the columns and the variables.
            names, place = covariate_names(schema, X), new.any(0).argmax()
            is_variable = place >= cohort.static_columns.shape[1]
            warnings.warn(
                f"{names[place - new.shape[1] * is_variable]!r} had one value throughout "
                "fit, so the model cannot know what another does. The uncertainty is raised "
                f"for the {new.any(1).sum()} subject(s) with such a value.",
                stacklevel=5,
            )

    def encoded(self, n_times: int) -> Iterator[tuple[slice, Subjects, list[Floats]]]:
        """Yield chunks of rows, their subjects, and each treatment for them."""
        for rows, subjects in self.latent.encode(self.cohort, n_times):
            given = [option[rows] for option in self.options]
            if len(given) > 1:
                self._propensity_ratio[:, rows] = [subjects.propensity_ratio(one) for one in given]
            yield rows, subjects, given

    def supported(self) -> Mask:
        """Tell for each subject whether similar ones were given both of the treatments compared.

        It reads what :meth:`encoded` noted, so that no subject is encoded twice.
        """
        pairs = zip(self.options, self._propensity_ratio, strict=True)
        return np.logical_and(*(self.latent.supported(self.cohort, *pair) for pair in pairs))
