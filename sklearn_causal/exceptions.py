"""Warnings that the library issues, for use with :mod:`warnings` filters."""

__all__ = ["OverlapWarning"]


class OverlapWarning(UserWarning):
    """The data cannot support a comparison of treatments.

    Subjects like these were hardly ever given one of the treatments compared, or were not
    measured near that time, so its outcome is an extrapolation that no observation checks.

    Examples
    --------
    >>> import warnings
    >>> from sklearn_causal.exceptions import OverlapWarning
    >>> with warnings.catch_warnings():
    ...     warnings.simplefilter("error", OverlapWarning)  # stop, rather than extrapolate
    """
