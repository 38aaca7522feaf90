"""The step of `BehaviorSearch` from the best policy so far to the next behavior to try."""

import numpy as np

from agents.tabular.policies import greedy

SOFTNESS = (0.002, 0.05)  # the range of a behavior's share of uniform actions
MUTATIONS = 4  # cells given a random action, on average; the geometric tail escapes local optima


def propose_behavior(q: np.ndarray, visits: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """A mutated, softened copy of the greedy policy, as probabilities [L, Z, A]."""
    actions, n_actions = greedy(q), q.shape[-1]
    seen = np.flatnonzero(visits.sum(axis=-1))
    mutated = rng.choice(seen, rng.geometric(1 / (MUTATIONS + 1)) - 1)
    actions.flat[mutated] = rng.integers(n_actions, size=len(mutated))
    softness = np.exp(rng.uniform(*np.log(SOFTNESS)))
    return (1 - softness) * np.eye(n_actions)[actions] + softness / n_actions
