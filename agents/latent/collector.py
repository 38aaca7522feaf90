"""Playing episodes through the Gym API, and keeping all of them."""

from __future__ import annotations

from array import array
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from agents.core.player import Player
from agents.latent.episodes import READING, Episodes
from agents.latent.spaces import Readings

LONGEST_EPISODE = 1000  # an env that never ends one is reset, so that the start is learned too
COLUMNS = {"actions": "B", "observations": "H", "rewards": "d"}  # with their type codes
COLUMNS |= {"lengths": "I", "terminated": "B", "first_observations": "H"}
COLUMNS |= {"readings": "d", "first_readings": "d"}  # row after row
COLUMNS |= {"forbidden": "Q"}  # a bit for each action, before each step


class OpenEpisode(NamedTuple):
    """It has one more observation and mask than it has steps.

    An observation is a symbol, or a list of readings. A mask has a bit for each action that is forbidden.
    """

    actions: list[int]
    observations: list[Any]
    rewards: list[float]
    forbidden: list[int]

    @classmethod
    def empty(cls) -> OpenEpisode:
        return cls([], [], [], [])

    def columns(self, terminated: bool = False) -> dict[str, list]:
        """What the episode adds to each of COLUMNS."""
        if not self.actions:
            return {name: [] for name in COLUMNS}
        (first, *later), readings, first_readings = self.observations, [], []
        if isinstance(first, list):
            readings, first_readings = [value for row in later for value in row], first
            first, later = 0, [0] * len(later)
        return {
            "actions": self.actions,
            "observations": later,
            "rewards": self.rewards,
            "lengths": [len(later)],
            "terminated": [terminated],
            "first_observations": [first],
            "readings": readings,
            "first_readings": first_readings,
            "forbidden": self.forbidden[:-1],
        }


def unpacked(forbidden: Any, n_actions: int) -> np.ndarray:
    """Which actions are allowed, [..., A], from bits that mark those that are not."""
    return (np.asarray(forbidden, np.uint64)[..., None] >> np.arange(n_actions, dtype=np.uint64)) % 2 == 0


Behavior = Callable[[OpenEpisode, np.random.Generator], Iterator[int]]
"""Gives the actions of an episode, which grows after each. A random one replaces one that is forbidden."""


class Collector:
    """Each episode seeds the env anew, so that an episode which the env has lost can be played again."""

    def __init__(self, player: Player, rng: np.random.Generator) -> None:
        self._player, self._rng = player, rng
        self.action_names = tuple(str(player.first_action + action) for action in range(player.n_actions))
        coder = player.symbols
        self._sensors = coder.columns if isinstance(coder, Readings) else ()
        self.observation_names = READING if self._sensors else tuple(map(str, range(coder.count)))
        self._columns = {name: array(code) for name, code in COLUMNS.items()}
        self._rng_at_reset = rng.bit_generator.state
        self._open = OpenEpisode.empty()
        self._actions: Iterator[int] | None = None  # the behavior's, while the env is in the open episode
        self._unrecorded = 0  # steps of an open episode that were counted, but not stored

    @property
    def n_steps(self) -> int:
        return len(self._columns["actions"]) + len(self._open.actions) + self._unrecorded

    def collect(self, behavior: Behavior, until: int, cut: int) -> None:
        """Play until there are `until` steps. The episode that is open at step `cut` ends there."""
        if not self._player.resume() or self._actions is None:
            self._return_to_open_episode(behavior)
        for _ in range(until - self.n_steps):
            if self._actions is None:
                self._open, self._actions = self._begin(behavior)
            terminated, truncated = self._step(self._open, self._actions)
            if terminated or truncated or len(self._open.actions) == LONGEST_EPISODE or self.n_steps == cut:
                self._close(terminated)
        self._player.pause()

    def episodes(self) -> Episodes:
        """Every step so far. The open episode counts as cut short."""
        columns: dict[str, Any] = {name: self._column(name) for name in COLUMNS if name != "forbidden"}
        for name in ("readings", "first_readings"):
            columns[name] = columns[name].reshape(-1, len(self._sensors) or 1)
        return Episodes(
            **columns,
            action_names=self.action_names,
            observation_names=self.observation_names,
            columns=self._sensors,
        )

    def forbidden(self) -> np.ndarray:
        """The mask before each step of `episodes`, as bits."""
        return self._column("forbidden")

    def state_dict(self) -> dict[str, Any]:
        return {
            "columns": {name: np.array(column) for name, column in self._columns.items()},
            "rng": self._rng_at_reset,
            "open": [list(values) for values in self._open],
            "unrecorded": self._unrecorded,
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        for name, code in COLUMNS.items():
            self._columns[name] = array(code, state["columns"][name].astype(code).tobytes())
        self._rng_at_reset, self._unrecorded = state["rng"], state["unrecorded"]
        self._open, self._actions = OpenEpisode(*map(list, state["open"])), None

    def _column(self, name: str) -> np.ndarray:
        return np.array(self._columns[name] + array(COLUMNS[name], self._open.columns()[name]))

    def _mask(self) -> int:
        if (allowed := self._player.allowed()) is None:
            return 0
        return sum(1 << action for action in np.flatnonzero(~allowed).tolist())

    def _begin(self, behavior: Behavior) -> tuple[OpenEpisode, Iterator[int]]:
        observation = self._player.reset(seed=int(self._rng.integers(2**31)))
        episode = OpenEpisode([], [observation], [], [self._mask()])
        return episode, behavior(episode, self._rng)

    def _step(self, episode: OpenEpisode, actions: Iterator[int]) -> tuple[bool, bool]:
        action = next(actions)
        if episode.forbidden[-1] >> int(action) & 1:
            allowed = unpacked(episode.forbidden[-1], self._player.n_actions)
            action = int(self._rng.choice(np.flatnonzero(allowed)))
        observation, reward, terminated, truncated = self._player.step(action)
        episode.forbidden.append(0 if terminated or truncated else self._mask())
        episode.actions.append(action)
        episode.observations.append(observation)
        episode.rewards.append(reward)
        return terminated, truncated

    def _close(self, terminated: bool) -> None:
        for name, values in self._open.columns(terminated).items():
            self._columns[name].extend(values)
        self._open, self._actions = OpenEpisode.empty(), None
        self._rng_at_reset = self._rng.bit_generator.state

    def _return_to_open_episode(self, behavior: Behavior) -> None:
        """Play it again from its seed. If the env answers otherwise, it stays as it was, and is cut short."""
        self._rng.bit_generator.state, self._actions, self._unrecorded = self._rng_at_reset, None, 0
        if not self._open.actions:
            return
        again, actions = self._begin(behavior)
        for seen in self._open.observations[1:]:
            if any(self._step(again, actions)) or _differ(again.observations[-1], seen):
                break
        else:
            if not _differ(again, self._open):
                self._open, self._actions = again, actions
                return
        self._close(terminated=False)


def _differ(first: Any, second: Any) -> bool:
    """Of lists of numbers, in which NaN equals NaN."""
    return repr(first) != repr(second)
