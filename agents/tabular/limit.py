"""Where PASQL converges: the theorem of Sinha, Geist and Mahajan (2024), computed."""

import warnings
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from scipy.sparse.csgraph import breadth_first_order, connected_components

from agents.core.settings import checked
from agents.tabular.agent_state import AgentState
from agents.tabular.checks import periodic_policy
from agents.tabular.joint import (
    Joint,
    OutOfReachError,
    check_discount,
    fixed_point,
    make_joint,
    model_state_update,
)
from pomdp_gym._checks import whole_number
from pomdp_gym.model import POMDP

PRECISION = 1e-13  # of Q, relative to its largest entry


class UnvisitedWarning(UserWarning):
    """The theorem says nothing of an entry that the behavior does not keep visiting."""


@dataclass(frozen=True, eq=False)
class InducedMDP:
    """The periodic MDP on agent states that a behavior induces. Its optimal Q is PASQL's limit."""

    zeta: list[sparse.csr_array]
    """ζ^ℓ(s, z): for each phase, the long-run distribution [S, Z]."""
    reward: np.ndarray
    """r^ℓ(z, a), [L, Z, A]; 0 for an agent state that is not visited."""
    transition: list[sparse.csr_array]
    """P^ℓ(z' | z, a): for each phase, [Z × A, Z']. A row lacks the probability that the episode ends."""
    q: np.ndarray
    """Q^ℓ(z, a), [L, Z, A]; NaN for an entry that is not visited."""


def pasql_limit(
    model: POMDP,
    mu: ArrayLike,
    agent_state: AgentState = None,
    horizon: int | None = None,
    temperature: float = 0.0,
) -> np.ndarray:
    """The Q [L, Z, A] that PASQL converges to under the behavior `mu` [L, Z, A].

    `horizon` is the env's time limit; None is an unbroken trajectory. An entry that the behavior does
    not keep visiting is NaN, with an `UnvisitedWarning`.
    """
    q = induced_mdp(model, mu, agent_state, horizon, temperature).q
    if len(unvisited := np.argwhere(np.isnan(q))):
        message = (
            f"{len(unvisited):,} of {q.size:,} entries are not visited in the long run, so their limit is "
            f"NaN; the first is (phase, agent state, action) = {tuple(unvisited[0].tolist())}"
        )
        warnings.warn(message, UnvisitedWarning, stacklevel=2)
    return q


def induced_mdp(
    model: POMDP,
    mu: ArrayLike,
    agent_state: AgentState = None,
    horizon: int | None = None,
    temperature: float = 0.0,
) -> InducedMDP:
    """The theorem's ζ, r, P and Q. The arguments are those of `pasql_limit`."""
    memory = model_state_update(model, agent_state)
    behavior = periodic_policy("the behavior", mu, (None, memory.size, model.n_actions))
    checked("temperature", temperature, float, least=0)
    check_discount(model)
    if horizon is not None:
        whole_number("horizon", horizon)
    joint = make_joint(model, memory, len(behavior))
    visits = _long_run_visits(joint, behavior) if horizon is None else _visits(joint, behavior, horizon)

    n, z = len(joint.state), joint.agent_state
    to_agent_state = sparse.csr_array((np.ones(n), (np.arange(n), z)), (n, memory.size))
    zeta, transition = [], []
    reward, visited = np.zeros_like(behavior), behavior > 0
    for phase, weights in enumerate(visits.reshape(len(behavior), n)):
        totals = np.bincount(z, weights, memory.size)
        seen = np.flatnonzero(weights)
        shares = weights[seen] / totals.sum()
        zeta.append(sparse.csr_array((shares, (joint.state[seen], z[seen])), (model.n_states, memory.size)))
        given_z = sparse.csr_array((weights[seen] / totals[z[seen]], (z[seen], seen)), (memory.size, n))
        reward[phase] = given_z @ joint.reward
        for_each_action = sparse.kron(given_z, sparse.eye_array(model.n_actions), format="csr")
        transition.append(for_each_action @ joint.transition @ to_agent_state)
        visited[phase, totals == 0] = False
    q = _optimal_q(reward, transition, visited, model.discount, temperature)
    return InducedMDP(zeta, reward, transition, q)


def _visits(joint: Joint, behavior: np.ndarray, horizon: int) -> np.ndarray:
    """Expected visits to each (phase, pair) in an episode of at most `horizon` steps."""
    forward = joint.chain(behavior).T.tocsr()
    now = np.pad(joint.start, (0, forward.shape[0] - len(joint.start)))
    total = np.zeros_like(now)
    for _ in range(horizon):
        total += now
        now = forward @ now
    return total


def _long_run_visits(joint: Joint, behavior: np.ndarray) -> np.ndarray:
    """A multiple of the stationary distribution of (phase, pair), where an ending leads to a reset."""
    chain = joint.chain(behavior)
    reset = chain.shape[0]  # one more node, so that each ending needs one edge, not one for each start
    start = sparse.csr_array(np.pad(joint.start, (0, reset - len(joint.start)))[None])
    ending = sparse.csr_array(joint.mean(joint.ending, behavior)[:, None])
    chain = sparse.block_array([[chain, ending], [start, None]], format="csr")

    # With one node's visits fixed at 1, the others' solve a regular linear system.
    nodes = _recurrent_class(chain, reset)
    first, others = nodes[:1], nodes[1:]
    visits = np.zeros(reset + 1)
    visits[first] = 1
    if len(others):
        solution = fixed_point(chain[others][:, others].T, chain[first][:, others].toarray()[0])
        visits[others] = solution.clip(min=np.finfo(float).tiny)
    return visits[:reset]


def _recurrent_class(chain: sparse.csr_array, origin: int) -> np.ndarray:
    """The nodes that a trajectory from `origin` visits forever, nearest first."""
    _, label = connected_components(chain, connection="strong")
    source, target = (label[nodes] for nodes in chain.nonzero())
    reached = breadth_first_order(chain, origin, return_predecessors=False)
    closed = np.setdiff1d(label[reached], source[source != target])
    if len(closed) > 1:
        raise OutOfReachError(
            f"an unbroken trajectory is trapped in one of {len(closed)} sets of states by chance, so PASQL "
            "has no single limit; give a time limit"
        )
    return reached[label[reached] == closed[0]]


def _optimal_q(
    reward: np.ndarray,
    transition: list[sparse.csr_array],
    visited: np.ndarray,
    gamma: float,
    temperature: float,
) -> np.ndarray:
    """Value iteration. An entry that is not visited stays at 0 in the targets, as a learner's does."""
    period, _, n_actions = reward.shape
    # Most of a window's numbers never occur, so iterate on the agent states that do.
    used = np.union1d(visited.nonzero()[1], np.concatenate([p.indices for p in transition]))
    rows = (used[:, None] * n_actions + np.arange(n_actions)).ravel()
    moves, paid, learned = [p[rows][:, used] for p in transition], reward[:, used], visited[:, used]
    q = np.zeros_like(paid)
    change = np.inf
    while change > PRECISION * np.abs(q).max():
        previous = q.copy()
        for phase in reversed(range(period)):
            following = q[(phase + 1) % period]
            if temperature:
                value = temperature * np.logaddexp.reduce(following / temperature, axis=-1)
            else:
                value = following.max(axis=-1)
            q[phase] = (paid[phase] + gamma * (moves[phase] @ value).reshape(-1, n_actions)) * learned[phase]
        change = np.abs(q - previous).max()
    limit = np.full_like(reward, np.nan)
    limit[:, used] = np.where(learned, q, np.nan)
    return limit
