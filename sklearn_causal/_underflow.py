"""Let tiny probabilities round to zero, even if the caller made ``np.seterr`` raise for it."""

import numpy as np

# Use it only as a decorator. As a context manager, one instance is not safe in several threads.
allow_underflow = np.errstate(under="ignore")
