"""A planner that searches from its belief before each action, and so needs no table."""

from __future__ import annotations

from copy import copy
from typing import Any, NamedTuple

import numpy as np
from gymnasium.vector.utils import batch_space, iterate

from agents.core.lookup import find_time_limit, find_view
from agents.planning.belief import ExactBelief, sparse_beliefs
from agents.planning.expanders import ModelExpander, ParticleExpander, TableExpander, Weighted
from agents.planning.limits import MAX_HORIZON, MAX_SIMULATIONS
from agents.planning.particles import ParticleBelief
from agents.planning.returns import effective_horizon
from agents.planning.sampling import Stepper, content
from agents.planning.transitions import Belief
from agents.planning.tree import Expander, search
from pomdp_gym._checks import whole_number
from pomdp_gym.env import Model, POMDPEnv
from pomdp_gym.model import POMDP
from pomdp_gym.trackers import Tracker, batch_of

DEFAULT_SIMULATIONS = 2000
LEFT_OUT = 0.05  # the share of the discount's weight that lies beyond the default depth
DEFAULT_DEPTH, MAX_DEPTH = 100, 10_000  # without a discount, and at most


class OnlineState(NamedTuple):
    """For each env: the tracker's state for it alone, its last action and reward, and its steps so far."""

    beliefs: list[Any]
    actions: np.ndarray
    rewards: np.ndarray | None
    times: np.ndarray


class OnlinePlanner:
    """Best-first search in a tree of beliefs, for a `POMDP` or a `GenerativePOMDP`.

    A simulation tries one action at one belief, or is one rollout. `horizon` is the length of an episode, by
    default the time limit of the env that `evaluate` plays. The search looks at most `depth` steps ahead.
    `particles` is the size of the belief, where the model has no exact one.
    """

    max_batch = 1  # a batch of episodes would save nothing, and go on planning for those that have ended

    def __init__(
        self,
        model: Model,
        simulations: int = DEFAULT_SIMULATIONS,
        seed: int = 0,
        *,
        horizon: int | None = None,
        depth: int | None = None,
        particles: int = 1000,
    ) -> None:
        env = POMDPEnv(model)
        self.model: Any = model
        self.observation_space, self._action_space = env.observation_space, env.action_space
        self.simulations = whole_number("simulations", simulations, most=MAX_SIMULATIONS)
        self.seed = whole_number("seed", seed, least=0)
        self.horizon = None if horizon is None else whole_number("horizon", horizon, most=MAX_HORIZON)
        if depth is None:
            discounted = model.discount < 1
            depth = min(effective_horizon(model.discount, LEFT_OUT) if discounted else DEFAULT_DEPTH, 1000)
        self.depth = whole_number("depth", depth, most=MAX_DEPTH)
        self.simulations_run = 0
        self._rng = self._new_generator()
        self._table: TableExpander | None = None
        self._stepper: Stepper | None = None
        self._particles = whole_number("particles", particles)
        self.tracker: Tracker
        if isinstance(model, POMDP):
            self.tracker, self._table = ExactBelief(model), TableExpander(model, self.depth)
        elif model.tracker is not None and looks_ahead(model):
            self.tracker = model.tracker
        elif model.tracker is not None and model.offers("sample_belief"):
            self.tracker, self._stepper = model.tracker, Stepper(model)
        else:
            self.tracker = ParticleBelief(model, particles, seed)
            self._stepper = self.tracker.stepper

    def for_env(self, env: Any) -> OnlinePlanner:
        """A planner for `env` and its time limit, whose random numbers start again from the seed."""
        planner = copy(self)
        planner.tracker, planner._rng = self.tracker.for_env(env), self._new_generator()
        planner.horizon = min(filter(None, (self.horizon, find_time_limit(env))), default=None)
        if self._table is None:
            if (view := find_view(env)) != "observation":
                raise ValueError(f"this env shows the {view}; the online planner needs its own observations")
            if (env.observation_space, env.action_space) != (self.observation_space, self._action_space):
                raise ValueError(f"this env's spaces differ from those of the planner's model, {self.model}")
        return planner

    def with_reward(self, state: OnlineState, rewards: Any) -> OnlineState:
        return state._replace(rewards=np.array(rewards, float, ndmin=1))

    def predict(
        self,
        observation: Any,
        state: OnlineState | None = None,
        episode_start: Any = None,
        deterministic: bool = True,
        action_masks: Any = None,
    ) -> tuple[np.ndarray, OnlineState]:
        """SB3's `predict`, on one observation or a batch. Pass the state back: it holds the belief."""
        observations, shape = self._each(observation)
        n = len(observations)
        if state is not None and len(state.beliefs) != n:
            raise ValueError(f"the state should be one that was returned for {n} observations")
        starts = np.full(n, state is None) | np.asarray(episode_start, bool).ravel()
        masks = [None] * n if action_masks is None else np.asarray(action_masks, bool).reshape(n, -1)
        times = np.zeros(n, np.int64) if state is None else np.where(starts, 0, state.times + 1)
        beliefs = [
            self._start(seen) if state is None or starts[i] else self._update(state, i, seen)
            for i, seen in enumerate(observations)
        ]
        actions = np.array(list(map(self._act, beliefs, times.tolist(), masks)))
        return actions.reshape(shape).copy(), OnlineState(beliefs, actions, None, times)

    def _new_generator(self) -> np.random.Generator:
        # The key keeps this stream apart from that of an env with the same seed.
        return np.random.default_rng(np.random.SeedSequence(self.seed, spawn_key=(int.from_bytes(b"plan"),)))

    def _each(self, given: Any) -> tuple[list[Any], tuple[int, ...]]:
        """A batch of one for each observation, and the shape of the actions."""
        space = self.observation_space
        if self._table is not None:  # its tracker also takes beliefs
            array = np.asarray(given)
            own = array.shape[-1:] if array.dtype.kind == "f" else ()
            return list(array.reshape(-1, 1, *own)), array.shape[: array.ndim - len(own)]
        if _is_one(space, given):
            return [batch_of(space, [given])], ()
        each = [batch_of(space, [seen]) for seen in iterate(batch_space(space), given)]
        return each, (len(each),)

    def _start(self, observation: Any) -> Any:
        if isinstance(self.tracker, ParticleBelief):  # each episode gets particles of its own
            return self.tracker.reseeded(int(self._rng.integers(2**63))).start(observation)
        return self.tracker.start(observation)

    def _update(self, state: OnlineState, i: int, observation: Any) -> Any:
        actions, rewards = np.ravel(state.actions)[[i]], None if state.rewards is None else state.rewards[[i]]
        return self.tracker.update(state.beliefs[i], actions, observation, rewards)

    def _act(self, tracked: Any, time: int, mask: np.ndarray | None) -> int:
        steps_left = min(self.depth, max(self.horizon - time, 1)) if self.horizon else self.depth
        actions = np.arange(self.model.n_actions)
        if isinstance(self.tracker, ExactBelief):
            actions = self.tracker.numbering.env_actions
        allowed = np.ones(len(actions), bool) if mask is None else mask[actions]
        if not allowed.any():
            raise ValueError("action_masks allows no action")
        expand, belief = self._root(tracked, steps_left)
        action, done = search(expand, belief, allowed, self.model.discount, steps_left, self.simulations)
        self.simulations_run += done
        return int(actions[action])

    def _root(self, tracked: Any, steps_left: int) -> tuple[Expander, Any]:
        if self._table is not None:
            return self._table, Belief(*sparse_beliefs(tracked)[1:])
        if self._stepper is None:
            return ModelExpander(self.model, self._rng), tracked[0]
        if isinstance(self.tracker, ParticleBelief):
            states = tracked[0].states
        else:
            states = [self.model.sample_belief(tracked[0], self._rng) for _ in range(self._particles)]
        # With equal states side by side, a systematic sample of them keeps their shares.
        root = Weighted(sorted(states, key=content), np.ones(len(states)))
        return ParticleExpander(self._stepper, root, steps_left, self.simulations, self._rng), root


def looks_ahead(model: Any) -> bool:
    """Whether the model has a `lookahead` that knows its rules: a subclass may have changed the steps."""
    for owner in (model, *type(model).__mro__):
        if "lookahead" in vars(owner):
            return model.offers("lookahead")
        if {"sample_step", "sample_steps"} & vars(owner).keys():
            break
    return False


def _is_one(space: Any, given: Any) -> bool:
    """Whether this is one observation, and not a batch."""
    while space.shape is None:  # a Dict or a Tuple
        key = next(iter(space.spaces)) if isinstance(space.spaces, dict) else 0
        space, given = space[key], given[key]
    return np.ndim(given) == len(space.shape)
