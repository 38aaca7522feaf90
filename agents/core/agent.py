"""The one agent that is made of a tracker and a policy."""

from __future__ import annotations

from abc import ABC, abstractmethod
from copy import copy
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from agents.core.lookup import offers_masks
from agents.core.spaces import batch_size, with_batch_axis
from pomdp_gym.actions import ActionList


class TrackedState(NamedTuple):
    """What `predict` hands back, with a row for each env. After another action, `_replace(actions=...)`."""

    beliefs: Any  # the tracker's state
    actions: np.ndarray
    times: np.ndarray  # the steps before those actions
    rewards: np.ndarray | None = None  # that followed them; see `with_reward`


class TrackerAgent(ABC):
    """Its `tracker` folds the history into a state, and its policy, `preferences`, rates each action there.

    A subclass gives those two, and the env's `observation_space` and `action_space`.
    """

    tracker: Any
    observation_space: Any
    action_space: Any
    temperature: float = 0.0
    """Above 0, `predict` samples the softmax of preferences / temperature, unless `deterministic`."""
    needs_masks: bool = False
    """Whether it learned under masks, without which `predict` might choose a forbidden action."""

    @abstractmethod
    def preferences(self, beliefs: Any, times: np.ndarray, allowed: np.ndarray) -> np.ndarray:
        """[n, A], for the tracker's state after `times` steps. An action with -inf is never taken.

        `predict` takes the best of the actions that are `allowed`, so a policy may ignore that argument.
        """

    def predict(
        self,
        observation: Any,
        state: TrackedState | None = None,
        episode_start: Any = None,
        deterministic: bool = False,
        action_masks: Any = None,
    ) -> tuple[Any, TrackedState]:
        """SB3's `predict`, on one observation or a batch. Pass the state back: it holds the memory."""
        if self.needs_masks and action_masks is None:
            raise ValueError("this agent's env has masks, so give predict action_masks=env.action_masks()")
        space, listed = self._space_of(observation), self.action_list
        is_one = (size := batch_size(space, observation)) is None
        observations, n = (with_batch_axis(space, observation), 1) if size is None else (observation, size)
        starts = np.full(n, state is None) | np.asarray(episode_start, bool).ravel()
        if state is None or starts.all():
            beliefs, times = self.tracker.start(observations), np.zeros(n, np.int64)
        elif not isinstance(state, TrackedState) or len(state.times) != n:
            raise ValueError(f"the state should be one that this agent returned for {n} observations")
        else:
            taken = np.reshape(state.actions, (n, *listed.values.shape[1:]))
            beliefs = self.tracker.advance(state.beliefs, taken, observations, state.rewards, starts)
            times = np.where(starts, 0, state.times + 1)
        allowed = listed.allowed(action_masks, n)
        preferences = np.where(allowed, self.preferences(beliefs, times, allowed), -np.inf)
        if not (preferences.max(axis=1) > -np.inf).all():
            raise ValueError(f"{type(self).__name__} has no action for this step that action_masks allows")
        if self.temperature and not deterministic:
            # Gumbel noise turns the argmax into a draw from the softmax. Like SB3, use the global generator.
            preferences = preferences + np.random.gumbel(0, self.temperature, preferences.shape)  # noqa: NPY002
        actions = listed.values[preferences.argmax(axis=1)]
        return (actions[0] if is_one else actions).copy(), TrackedState(beliefs, actions, times)

    def with_reward(self, state: TrackedState, reward: Any) -> TrackedState:
        """The state to pass to `predict` after a step that paid `reward`, for a tracker that reads it."""
        return state._replace(rewards=np.array(reward, float).ravel())

    def for_env(self, env: Any) -> Self:
        """The agent to play on `env`. If its tracker knows names, it takes and gives that env's numbers."""
        agent = copy(self)
        needs_masks = self.needs_masks and offers_masks(env)
        vars(agent).update(tracker=self.tracker.for_env(env), needs_masks=needs_masks)
        return agent

    @cached_property
    def action_list(self) -> ActionList:
        """What the columns of `preferences` stand for."""
        return ActionList(self.action_space)

    def _space_of(self, observation: Any) -> Any:
        return self.observation_space
