"""The detector's verdicts where every column is a cause, and all of them are correlated.

Run ``python benchmarks/detector_correlated.py``.
"""

import numpy as np
import pandas as pd
from lasso_speed import measurements

from sklearn_causal import CausalityDetector

if __name__ == "__main__":
    for timing in None, "before":
        studies = [measurements(np.random.default_rng(seed), 2000, 30) for seed in range(5)]
        tables = [CausalityDetector(timing=timing).fit(X, y).summary() for X, y in studies]
        shares = pd.concat(tables)["verdict"].value_counts(normalize=True)
        print(f"timing={timing!r}:", shares.round(2).to_dict())
