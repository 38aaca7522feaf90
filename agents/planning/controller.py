"""Finite-state controllers: agents whose whole memory is the node that they are in."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from agents.planning.names import UNKNOWN, ModelNames, NamedAgent, Numbering
from agents.planning.returns import ROUNDING, counted_steps
from pomdp_gym.env import POMDPEnv
from pomdp_gym.model import POMDP
from pomdp_gym.trackers import Tracker

MAX_PAIRS = 2**26  # nodes × states
MAX_CHAIN_ENTRIES = 2**25  # about 1 GB while the chain is built


class Visits(NamedTuple):
    """Expected discounted counts in one episode."""

    states: sparse.csr_array  # [N, S]: of each node in each true state
    edges: np.ndarray  # [N, O]: of leaving each node by each observation, with the episode going on


@dataclass(frozen=True, eq=False)
class FiniteStateController(NamedAgent):
    """A policy graph. Each node takes one action, and the observation that follows picks the next node.

    `start` is the first node, or one for each observation that a reset can show. It is stored as the latter,
    [O + 1], whose last entry serves the symbol that means "nothing yet". A controller that was made for a
    model has that model's `names`, and is matched by them with any other model or env.
    """

    actions: np.ndarray  # [N]
    successors: np.ndarray = field(repr=False)  # [N, O]
    start: Any = field(default=0, repr=False)
    names: ModelNames | None = field(default=None, repr=False)

    def __post_init__(self) -> None:
        actions, successors, start = (
            np.array(given) for given in (self.actions, self.successors, self.start)
        )
        if not (actions.ndim == 1 and successors.ndim == 2 and 0 < len(actions) == len(successors)):
            found = f"{actions.shape} and {successors.shape}"
            raise ValueError(f"actions and successors have shapes {found}; they should be (N,) and (N, O)")
        if start.shape not in ((), (successors.shape[1] + 1,)):
            raise ValueError(f"start has shape {start.shape}; it should be one node, or O + 1 of them")
        start = np.resize(start, successors.shape[1] + 1)
        if actions.dtype.kind not in "iu" or actions.min() < 0:
            raise ValueError("actions should be whole numbers from 0")
        for name, nodes in (("successors", successors), ("start", start)):
            if nodes.dtype.kind not in "iu" or nodes.min() < 0 or nodes.max() >= len(actions):
                raise ValueError(f"{name} should hold nodes, from 0 to {len(actions) - 1}")
        for name, array in (("actions", actions), ("successors", successors), ("start", start)):
            object.__setattr__(self, name, array.astype(np.int64))

    @cached_property
    def tracker(self) -> ControllerTracker:
        n_actions = len(self.names.actions) if self.names else int(self.actions.max()) + 1
        return ControllerTracker(self, Numbering.identity(n_actions, len(self.start) - 1))

    def preferences(self, beliefs: np.ndarray, times: Any, allowed: Any) -> np.ndarray:
        """A node has no second choice."""
        return np.where(self.actions[beliefs, None] == np.arange(len(self.action_list.values)), 0.0, -np.inf)

    def traced_step(self) -> Any:
        """Its step in torch, for `export`."""
        from agents.planning.traced import traced_controller

        return traced_controller(self)

    def value(self, model: POMDP, horizon: int | None = None) -> float:
        """The exact discounted return over `horizon` steps, or without a limit if None."""
        graph = self._numbered_as(model)
        chain, visits = graph._occupancy(model, horizon, model.discount)
        return float(visits @ model.expected_reward[chain.states, graph.actions[chain.nodes]])

    def visits(self, model: POMDP, horizon: int | None = None, discount: float | None = None) -> Visits:
        """Where an episode spends its steps, exactly. The discount is the model's by default."""
        graph = self._numbered_as(model)
        chain, visits = graph._occupancy(model, horizon, model.discount if discount is None else discount)
        states = sparse.csr_array((visits, (chain.nodes, chain.states)), (len(self.actions), model.n_states))
        edges = np.zeros(graph.successors.shape)
        for action in np.unique(graph.actions):
            of, taking = model.outcomes_of(action), np.flatnonzero(graph.actions == action)
            shape = model.n_states, model.n_observations
            seen = sparse.csr_array((of.probability * ~of.terminal, (of.state, of.observation)), shape)
            edges[taking] = (states[taking] @ seen).toarray()
        return Visits(states, edges)

    def started_at_best(self, model: POMDP) -> FiniteStateController:
        """The same graph, entered at the node with the highest exact value for the first belief."""
        states, seen, probability = model.start_outcomes
        every_node = np.arange(len(self.actions))[:, None]
        graph = self._numbered_as(model)
        chain = _Chain(graph, model, every_node, states)
        reward = model.expected_reward[chain.states, graph.actions[chain.nodes]]
        values = np.zeros_like(reward)
        for _ in range(counted_steps(None, model.discount)):
            values, previous = reward + model.discount * (chain.step @ values), values
            if np.allclose(values, previous, rtol=1e-12, atol=0):
                break
        first = sparse.csr_array((probability, (seen, range(len(seen)))), (len(graph.start), len(seen)))
        best = (first @ values[chain.index(every_node, states)].T).argmax(axis=1)
        return FiniteStateController(graph.actions, graph.successors, best, ModelNames.of(model))

    def _occupancy(self, model: POMDP, horizon: int | None, discount: float) -> tuple[_Chain, np.ndarray]:
        states, seen, probability = model.start_outcomes
        steps = counted_steps(horizon, discount)
        chain = _Chain(self, model, self.start[seen], states)
        now = np.bincount(chain.index(self.start[seen], states), probability, len(chain.nodes))
        visits, forward = np.zeros_like(now), discount * chain.step.T
        for _ in range(steps):
            visits += now
            if (now := forward @ now).sum() < ROUNDING:
                break
        return chain, visits

    def _numbered_as(self, model: POMDP) -> FiniteStateController:
        """The same graph, with the actions and observations in the order of `model`."""
        if self.names is None or self.names == ModelNames.of(model):
            if self.successors.shape[1] != model.n_observations or self.actions.max() >= model.n_actions:
                found = f"{self.successors.shape[1]} observations and actions up to {self.actions.max()}"
                raise ValueError(f"the controller has {found}, which does not fit {model}")
            return self
        numbering, of = Numbering.matching(self.names, POMDPEnv(model)), model.outcomes
        columns, openings = numbering.observations[: model.n_observations], model.start_outcomes[1]
        if (unknown := np.intersect1d(of.observation[~of.terminal], np.flatnonzero(columns == UNKNOWN))).size:
            raise ValueError(f"the controller lacks the observation {model.observation_names[unknown[0]]!r}")
        start = np.zeros(model.n_observations + 1, np.int64)
        start[openings] = self.start[numbering.own_observations(openings, True)]
        return FiniteStateController(numbering.env_actions[self.actions], self.successors[:, columns], start)


class ControllerTracker(Tracker):
    """The state is a controller's node, [n], and the features are its one-hot code."""

    is_finite = True

    def __init__(self, controller: FiniteStateController, numbering: Numbering) -> None:
        self._controller, self.numbering, self.size = controller, numbering, len(controller.actions)

    def for_env(self, env: Any) -> ControllerTracker:
        names = self._controller.names
        if names is None:
            numbering = Numbering.identity(env.action_space.n, len(self._controller.start) - 1)
        else:
            numbering = Numbering.matching(names, env)
        return ControllerTracker(self._controller, numbering)

    def start(self, observations: Any) -> np.ndarray:
        return self.advance(None, None, observations, None, True)

    def update(self, state: Any, actions: Any, observations: Any, rewards: Any = None) -> np.ndarray:
        return self.advance(state, actions, observations, rewards, False)

    def advance(self, state: Any, actions: Any, observations: Any, rewards: Any, episode_start: Any) -> Any:
        start, successors = self._controller.start, self._controller.successors
        starts = (state is None) | np.asarray(episode_start, bool).ravel()
        seen, nothing_yet = self.numbering.own_observations(observations, starts), successors.shape[1]
        if state is None:
            return start[seen]
        following = successors[np.ravel(state), np.minimum(seen, nothing_yet - 1)]
        return np.where(starts | (seen == nothing_yet), start[seen], following)

    def features(self, state: np.ndarray) -> np.ndarray:
        return (state[:, None] == np.arange(self.size)).astype(np.float32)


class _Chain:
    """The Markov chain on the pairs of a node and a state that can follow from the given ones."""

    def __init__(
        self, controller: FiniteStateController, model: POMDP, nodes: np.ndarray, states: np.ndarray
    ) -> None:
        self._n_states, of = model.n_states, model.outcomes
        too_large = ValueError(f"{len(controller.actions):,} nodes are too many to evaluate in {model}")
        if len(controller.actions) * model.n_states > MAX_PAIRS:
            raise too_large
        reached = np.zeros(len(controller.actions) * model.n_states, bool)
        frontier, entries, pieces = np.unique(nodes * model.n_states + states), 0, []
        while len(frontier):
            reached[frontier] = True
            node, state = np.divmod(frontier, model.n_states)
            rows = controller.actions[node] * model.n_states + state
            first, sizes = model.offsets[rows], model.offsets[rows + 1] - model.offsets[rows]
            if (entries := entries + sizes.sum()) > MAX_CHAIN_ENTRIES:
                raise too_large
            source = np.repeat(np.arange(len(rows)), sizes)
            outcome = np.arange(len(source)) + (first - np.cumsum(sizes) + sizes)[source]
            source, outcome = source[going_on := ~of.terminal[outcome]], outcome[going_on]
            following = controller.successors[node[source], of.observation[outcome]]
            target = following * model.n_states + of.next_state[outcome]
            pieces.append((frontier[source], target, of.probability[outcome]))
            frontier = np.unique(target[~reached[target]])
        self._pairs = np.flatnonzero(reached)
        self.nodes, self.states = np.divmod(self._pairs, model.n_states)
        source, target, probability = map(np.concatenate, zip(*pieces, strict=True))
        places = self._pairs.searchsorted(source), self._pairs.searchsorted(target)
        self.step = sparse.csr_array((probability, places), (len(self._pairs),) * 2)

    def index(self, nodes: np.ndarray, states: np.ndarray) -> np.ndarray:
        return self._pairs.searchsorted(nodes * self._n_states + states)
