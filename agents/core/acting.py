"""Asking an agent for a batch of actions, with all that its own training loop would give it."""

import inspect
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import gymnasium as gym
import numpy as np

from agents.core.envs import missing_normalization
from agents.core.lookup import offers_masks


class Acting:
    """Calls `agent.predict` through rounds of episodes, which all begin together.

    SB3 leaves part of its exploration to its training loop, and ties the episodes of a batch to each other.
    Here each episode explores as in training, and by itself, so that a standard error is valid.
    """

    def __init__(self, agent: Any, deterministic: bool, env: Any, masks: Callable[[], np.ndarray]) -> None:
        self.agent, self.deterministic = agent, deterministic
        self._space, self._scaling = env.action_space, missing_normalization(agent, env)
        self._masks, self._takes_masks = masks if offers_masks(env) else None, _takes_masks(agent)
        self._state: Any = None
        self._sde = None if deterministic else _state_dependent_noise(agent)
        self._noise: Any = None

    def act(self, time: int, observations: Any, starts: np.ndarray, rewards: Any, scored: np.ndarray) -> Any:
        """The actions at step `time` of a round. `rewards` followed the last ones.

        In the episodes that are `scored`, an action that the env forbids is an error.
        """
        if self._scaling is not None:
            observations = self._scaling.normalize_obs(observations)
        if self._masks is None:
            return self._proposed(time, observations, starts, rewards)
        masks = self._masks()
        given = {"action_masks": masks.copy()} if self._takes_masks else {}
        actions = self._proposed(time, observations, starts, rewards, **given)
        if (forbidden := scored & ~_is_allowed(self._space, actions, masks)).any():
            raise ValueError(
                f"the env's action_masks() forbid the action {actions[forbidden.argmax()]}, which "
                f"{getattr(self.agent, 'name', type(self.agent).__name__)} took after {time} steps; an agent "
                "gets the masks if its predict takes action_masks=, as MaskablePPO's does, and a rule if "
                "its start and step do; to allow every action, wrap the env in agents.envs.Unmasked"
            )
        return actions

    def _proposed(self, time: int, observations: Any, starts: np.ndarray, rewards: Any, **masks: Any) -> Any:
        agent, state = self.agent, self._state if time else None
        if time and hasattr(agent, "with_reward"):
            state = agent.with_reward(state, rewards)
        if _explores_as_one(agent) and not self.deterministic:
            return _epsilon_greedy(agent, observations, len(starts))
        if self._sde is not None and _draws_noise(agent, time):
            self._sde.reset_noise(len(starts))
        actions, self._state = agent.predict(
            observations, state=state, episode_start=starts, deterministic=self.deterministic, **masks
        )
        return actions if self.deterministic else self._with_action_noise(time, actions)

    @contextmanager
    def keeping_noise(self) -> Iterator[None]:
        """Put back gSDE's matrices, so that an evaluation does not change the training around it."""
        held = {} if self._sde is None else vars(self._sde.action_dist)
        before = dict(held)
        try:
            yield
        finally:
            held.update(before)

    def _with_action_noise(self, time: int, actions: Any) -> Any:
        """What TD3 and its kin add to the actions, on the scale from -1 to 1."""
        noise, policy = getattr(self.agent, "action_noise", None), getattr(self.agent, "policy", None)
        if noise is None or not hasattr(policy, "scale_action"):
            return actions
        if not isinstance(self.agent.action_space, gym.spaces.Box):
            return actions
        if time == 0:
            from stable_baselines3.common.noise import VectorizedActionNoise

            self._noise = VectorizedActionNoise(getattr(noise, "base_noise", noise), len(actions))
        scaled = np.clip(self.agent.policy.scale_action(actions) + self._noise(), -1, 1)
        return self.agent.policy.unscale_action(scaled).astype(actions.dtype)


def _is_allowed(space: Any, actions: Any, masks: np.ndarray) -> np.ndarray:
    """[n]. As in sb3-contrib, a mask holds the parts of an action side by side."""
    if isinstance(space, gym.spaces.MultiBinary):
        space = gym.spaces.MultiDiscrete(np.full(space.shape, 2))
    if not isinstance(space, gym.spaces.Discrete | gym.spaces.MultiDiscrete):
        return np.ones(len(masks), bool)
    sizes = np.ravel(space.nvec if isinstance(space, gym.spaces.MultiDiscrete) else space.n)
    if masks[0].size != sizes.sum():
        raise ValueError(f"the env's action_masks() has {masks[0].size} entries, which does not fit {space}")
    digits = np.reshape(actions, (len(masks), -1)).astype(np.int64) - np.ravel(space.start)
    places = digits.clip(0, sizes - 1) + sizes.cumsum() - sizes  # the env refuses what is out of range
    return np.take_along_axis(masks.reshape(len(masks), -1), places, axis=1).min(axis=1) > 0


def _takes_masks(agent: Any) -> bool:
    """A subclass of MaskablePPO may pass its keywords on without naming them."""
    methods = [
        agent.predict,
        *(vars(cls)["predict"] for cls in type(agent).__mro__ if "predict" in vars(cls)),
    ]
    own, *inherited = (inspect.signature(method).parameters for method in methods if callable(method))
    passes_on = any(parameter.kind is parameter.VAR_KEYWORD for parameter in own.values())
    return "action_masks" in own or (passes_on and any("action_masks" in each for each in inherited))


def _state_dependent_noise(agent: Any) -> Any:
    """The network that holds gSDE's noise matrices, or None."""
    policy = getattr(agent, "policy", agent)
    network = getattr(policy, "actor", policy)
    return network if getattr(network, "use_sde", False) else None


def _draws_noise(agent: Any, time: int) -> bool:
    """Training draws gSDE's matrices at the start of a rollout, and every `sde_sample_freq` steps of it."""
    if (collected := getattr(agent, "train_freq", None)) is None:
        time %= getattr(agent, "n_steps", time + 1)
    elif collected.unit.value == "step":
        time %= collected.frequency
    every = getattr(agent, "sde_sample_freq", -1)
    return time == 0 or (every > 0 and time % every == 0)


def _explores_as_one(agent: Any) -> bool:
    """SB3's DQN and QRDQN toss one coin for a whole batch."""
    library = getattr(agent.predict, "__module__", "").partition(".")[0]
    return library in ("stable_baselines3", "sb3_contrib") and hasattr(agent, "exploration_rate")


def _epsilon_greedy(agent: Any, observations: Any, size: int) -> np.ndarray:
    actions, _ = agent.predict(observations, deterministic=True)
    for row in np.flatnonzero(np.random.random(size) < agent.exploration_rate):  # noqa: NPY002
        actions[row] = agent.action_space.sample()
    return actions
