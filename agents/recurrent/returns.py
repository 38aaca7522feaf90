"""The recursion behind GAE and every λ-return."""

import numpy as np

from pomdp_gym.compiling import njit


@njit(cache=True)
def discounted_sums(terms: np.ndarray, decay: np.ndarray) -> np.ndarray:
    """S_t = term_t + decay_t S_{t+1}, along the first axis. The decay is γλ, or 0 where the sum is cut."""
    result = terms.copy()
    for t in range(len(terms) - 2, -1, -1):
        result[t] += decay[t] * result[t + 1]
    return result
