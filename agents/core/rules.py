"""A person's own policy as an agent."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from copy import deepcopy
from functools import partial
from typing import Any

import numpy as np
from gymnasium.vector.utils import batch_space, iterate

from agents.core.agent import TrackedState
from pomdp_gym.trackers import batch_of

_PROTOCOL = "a rule has start(observation) and step(action, observation, reward), and each returns an action"


def as_agent(policy: Any, env: Any) -> Any:
    """An agent or a rule, as the agent to play on `env`."""
    if isinstance(policy, type) or not hasattr(policy, "predict"):
        return RuleAgent(policy if callable(policy) else partial(deepcopy, policy), env)
    return policy.for_env(env) if hasattr(policy, "for_env") else policy


class RuleAgent:
    """Plays a batch of episodes, each with a new rule. The rules change, so a state serves only once."""

    def __init__(self, make: Callable[[], Any], env: Any) -> None:
        try:
            rule = make()
        except TypeError as error:
            raise ValueError(f"a rule is made without arguments, but {error}; {_PROTOCOL}") from error
        self.name = type(rule).__name__
        if not (hasattr(rule, "start") and hasattr(rule, "step")):
            raise ValueError(f"{self.name} is no rule, and no instance of an agent with predict; {_PROTOCOL}")
        self._make, self._observations, self._actions = make, env.observation_space, env.action_space
        signatures = map(inspect.signature, (rule.start, rule.step))
        self._takes_masks = all("action_masks" in signature.parameters for signature in signatures)
        self._batched = batch_space(self._observations)

    def predict(
        self,
        observation: Any,
        state: TrackedState | None = None,
        episode_start: Any = None,
        deterministic: bool = False,
        action_masks: Any = None,
    ) -> tuple[Any, TrackedState]:
        observations = list(iterate(self._batched, deepcopy(observation)))  # a rule may keep or change them
        starts = np.full(len(observations), state is None) | np.asarray(episode_start, bool)
        rules, actions = [], []
        for i, seen in enumerate(observations):
            masks = (
                {"action_masks": action_masks[i]} if self._takes_masks and action_masks is not None else {}
            )
            if state is None or starts[i]:
                rule = self._make()
                action = rule.start(seen, **masks)
            else:
                rule, reward = state.beliefs[i], None if state.rewards is None else state.rewards[i]
                action = rule.step(state.actions[i].copy(), seen, reward, **masks)
            rules.append(rule)
            actions.append(self._checked(action))
        times = np.where(starts, 0, 0 if state is None else state.times + 1)
        taken = batch_of(self._actions, actions)
        return taken.copy(), TrackedState(rules, taken, times)

    def with_reward(self, state: TrackedState, reward: Any) -> TrackedState:
        return state._replace(rewards=np.array(reward, float).ravel())

    def _checked(self, action: Any) -> np.ndarray:
        array, space = np.asarray(action), self._actions
        if array.dtype.kind in "biuf" and array.shape == space.shape:
            cast = array.astype(space.dtype)
            if cast in space and (space.dtype.kind == "f" or (cast == array).all()):
                return cast
        raise ValueError(f"{self.name} returned the action {action!r}; it should lie in {space}")
