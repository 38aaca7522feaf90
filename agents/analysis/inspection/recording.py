"""Whole episodes of an agent: what it saw and did, and what happened in the model underneath."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import gymnasium as gym

from agents.core.envs import SideBySide
from agents.core.evaluation import evaluate
from agents.core.lookup import layers


@dataclass
class Playthrough:
    """One episode at one layer of an env. It has one more observation and state than it has actions."""

    observations: list[Any]
    states: list[int | None]
    actions: list[Any] = field(default_factory=list)
    rewards: list[float] = field(default_factory=list)
    terminated: bool = False


@dataclass(frozen=True)
class Recording:
    """The same episodes from outside the env's wrappers and from inside them."""

    seen: list[Playthrough]
    inner: list[Playthrough]

    @property
    def is_faithful(self) -> bool:
        """Whether the wrappers left the steps and rewards alone, so that a model describes these episodes."""
        return [episode.rewards for episode in self.seen] == [episode.rewards for episode in self.inner]


class _Recorder(gym.Wrapper):
    def __init__(self, env: gym.Env, episodes: list[Playthrough]) -> None:
        super().__init__(env)
        self._episodes = episodes

    def reset(self, *, seed: int | None = None, options: dict | None = None) -> tuple[Any, dict]:
        observation, info = self.env.reset(seed=seed, options=options)
        self._episodes.append(episode := Playthrough([_kept(observation)], [info.get("state")]))
        self._episode = episode
        return observation, info

    def step(self, action: Any) -> tuple:
        observation, reward, terminated, _, info = result = self.env.step(action)
        self._episode.observations.append(_kept(observation))
        self._episode.states.append(info.get("state"))
        self._episode.actions.append(_kept(action))
        self._episode.rewards.append(float(reward))
        self._episode.terminated = bool(terminated)
        return result


def record(
    agent: Any, make_env: Callable[[], gym.Env], episodes: int, horizon: int, seed: int, deterministic: bool
) -> Recording:
    """At least `episodes` episodes, each cut after `horizon` steps."""
    recording = Recording([], [])

    def make() -> gym.Env:
        *_, last_wrapper, inner = layers(env := _Recorder(make_env(), recording.seen))
        last_wrapper.env = _Recorder(inner, recording.inner)
        return env

    with SideBySide(make(), make) as env:
        copies = len(env.copies(episodes))  # whole rounds, so that no episode is left half played
        evaluate(agent, env, -(-episodes // copies) * copies, seed, deterministic, horizon=horizon)
    return recording


def _kept(value: Any) -> Any:
    """An env may fill the same array again at its next step."""
    return value.copy() if hasattr(value, "copy") else value
