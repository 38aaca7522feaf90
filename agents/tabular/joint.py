"""The pair (state, agent state) is Markov. All of the exact analysis works on it."""

from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import gmres, spsolve

from agents.tabular.agent_state import AgentState, StateUpdate, count_symbols, make_state_update
from pomdp_gym.model import POMDP

MAX_TRANSITIONS = 10_000_000  # over all phases
MAX_DIRECT_SOLVE = 3_000  # unknowns; past this, LU factors can fill the memory


class OutOfReachError(ValueError):
    """The question is well formed, but has no exact answer within the analysis's limits."""


class Joint(NamedTuple):
    """The MDP on the N pairs (state, agent state) that some policy reaches."""

    state: np.ndarray  # [N]
    agent_state: np.ndarray  # [N]
    start: np.ndarray  # [N]
    reward: np.ndarray  # [N, A]
    ending: np.ndarray  # [N, A], the probability that the episode ends
    transition: sparse.csr_array  # [N × A, N], where the episode goes on

    def chain(self, policy: np.ndarray) -> sparse.csr_array:
        """The Markov chain on (phase, pair) under `policy` [L, Z, A], as [L × N, L × N]."""
        n, n_actions = self.reward.shape
        pair = np.repeat(np.arange(n), n_actions)
        blocks = [
            sparse.csr_array((rule[self.agent_state].ravel(), (pair, np.arange(len(pair))))) @ self.transition
            for rule in policy
        ]
        stacked = sparse.vstack(blocks, format="coo")
        following = (stacked.row // n + 1) % len(policy) * n + stacked.col
        chain = sparse.csr_array((stacked.data, (stacked.row, following)), (len(policy) * n,) * 2)
        chain.eliminate_zeros()
        return chain

    def mean(self, quantity: np.ndarray, policy: np.ndarray) -> np.ndarray:
        """The mean of `quantity` [N, A] over the policy's actions, [L × N]."""
        return (policy[:, self.agent_state] * quantity).sum(axis=-1).ravel()


def model_state_update(model: POMDP, agent_state: AgentState) -> StateUpdate:
    return make_state_update(agent_state, count_symbols(model), model.n_actions)


def make_joint(model: POMDP, memory: StateUpdate, period: int) -> Joint:
    """Pair the model with the memory. A pair's key is z × S + s."""
    n_states, n_actions, outcomes = model.n_states, model.n_actions, model.outcomes
    sizes = np.diff(model.offsets).reshape(n_actions, n_states).T

    def expand(keys: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """For each outcome of these pairs: its row pair × A + action, its index and its next key."""
        z, state = np.divmod(keys, n_states)
        counts = sizes[state].ravel()
        row = np.repeat(np.arange(len(counts)), counts)
        firsts = model.offsets[np.arange(n_actions) * n_states + state[:, None]].ravel()
        k = np.arange(len(row)) + (firsts - counts.cumsum() + counts)[row]
        next_z = memory.after(z[row // n_actions], outcomes.observation[k], outcomes.action[k])
        return row, k, next_z * n_states + outcomes.next_state[k]

    start_states, start_observations, start_probabilities = model.start_outcomes
    start_keys = memory.initial[start_observations] * n_states + start_states
    frontier = np.unique(start_keys)
    # A set, so that a round costs only its frontier: a long chain has as many rounds as states.
    found, transitions = set(frontier.tolist()), 0
    while len(frontier):
        transitions += sizes[frontier % n_states].sum()
        if transitions > MAX_TRANSITIONS / period:
            raise OutOfReachError(
                f"the chain on (phase, state, agent state) has over {MAX_TRANSITIONS:,} transitions, too "
                "many for the exact analysis; use a shorter window or period"
            )
        _, k, reached = expand(frontier)
        fresh = set(reached[~outcomes.terminal[k]].tolist()) - found
        found |= fresh
        frontier = np.fromiter(fresh, np.int64, len(fresh))
    keys = np.sort(np.fromiter(found, np.int64, len(found)))

    row, k, reached = expand(keys)
    n, probability, on = len(keys), outcomes.probability[k], ~outcomes.terminal[k]
    agent_state, state = np.divmod(keys, n_states)
    return Joint(
        state,
        agent_state,
        np.bincount(keys.searchsorted(start_keys), start_probabilities, n),
        model.expected_reward[state],
        np.bincount(row, probability * ~on).reshape(n, n_actions),
        sparse.csr_array((probability[on], (row[on], keys.searchsorted(reached[on]))), (n * n_actions, n)),
    )


def fixed_point(matrix: sparse.sparray, offset: np.ndarray) -> np.ndarray:
    """The x with x = offset + matrix @ x."""
    system = sparse.eye_array(len(offset), format="csr") - matrix
    if len(offset) > MAX_DIRECT_SOLVE:
        x, failed = gmres(system, offset, rtol=1e-11, restart=50, maxiter=20)
        if not failed:
            return x
    # Also where GMRES stalls: on long, thin chains, whose LU factors stay sparse.
    return spsolve(system.tocsc(), offset)


def check_discount(model: POMDP) -> None:
    if model.discount == 1:
        raise OutOfReachError("the discount is 1; values over an infinite horizon need a discount below 1")
