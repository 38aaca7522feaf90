"""How large a model file may be, and how roughly rounded."""

import numpy as np

MAX_BYTES = 10**9
MAX_COUNT = 500_000  # of states, actions or observations; it also keeps a cell's key within 64 bits
MAX_ENTRIES = 10_000_000  # of one table, or of outcomes
# A row may miss 1 by as much as rounding each entry to three decimals explains, up to a cap.
ROUNDING, MAX_MISS = 0.0005, 0.005


def misses_one(totals: np.ndarray, counts: np.ndarray | int) -> np.ndarray:
    """Whether rows with these sums and these numbers of nonzero entries are too far from summing to 1."""
    return np.abs(totals - 1) > np.minimum(ROUNDING * counts, MAX_MISS) + 1e-12
