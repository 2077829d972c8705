"""A probability too small for a float is zero, even for a caller who set ``np.seterr``."""

import numpy as np

# Use it as a decorator: only then may several threads share it.
allow_underflow = np.errstate(under="ignore")
