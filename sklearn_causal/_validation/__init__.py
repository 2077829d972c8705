"""Checks of the input that several estimators share. Start at ``training.py``."""

from .arguments import (
    check_benefit,
    check_number,
    check_sample_weight,
    is_mapping,
)
from .codes import far_codes, is_usual_code
from .columns import by_column, column_names, table_columns
from .counts import evidence_weights, independent_counts, row_patterns
from .encoding import Encoding
from .labels import one_against_rest
from .new_rows import as_seen_in_fit, check_new_rows, check_new_variables
from .outcome import as_varying_row, is_measurement, read_measurement
from .timing import AFTER, BEFORE, UNKNOWN, resolve_timing, timing_in_words
from .training import TrainingData, check_labelled_rows, check_training_data
from .variables import Variables, dense_columns

__all__ = [
    "AFTER",
    "BEFORE",
    "UNKNOWN",
    "Encoding",
    "TrainingData",
    "Variables",
    "as_seen_in_fit",
    "as_varying_row",
    "by_column",
    "check_benefit",
    "check_labelled_rows",
    "check_new_rows",
    "check_new_variables",
    "check_number",
    "check_sample_weight",
    "check_training_data",
    "column_names",
    "dense_columns",
    "evidence_weights",
    "far_codes",
    "independent_counts",
    "is_mapping",
    "is_measurement",
    "is_usual_code",
    "one_against_rest",
    "read_measurement",
    "resolve_timing",
    "row_patterns",
    "table_columns",
    "timing_in_words",
]
