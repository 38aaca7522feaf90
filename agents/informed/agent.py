"""The agent: its budget, its checkpoints and its file."""

from __future__ import annotations

import math
import time
from collections.abc import Callable
from copy import deepcopy
from os import PathLike
from typing import Any, NamedTuple, Self

import numpy as np
import torch

from agents.core.agent import TrackerAgent
from agents.core.evaluation import Comparison
from agents.core.exporting.step import TracedStep
from agents.core.rules import RuleAgent, as_agent
from agents.core.settings import checked
from agents.core.storage import read_arrays, write_arrays
from agents.informed.filter import FilterTracker
from agents.informed.learner import Learner
from agents.informed.networks import Networks
from agents.informed.settings import InformedSettings
from agents.informed.task import Task
from agents.planning.limits import MAX_SECONDS

FORMAT = 1
FEWEST_ROUNDS, ROUND_STEPS = 30, (256, 16_384)
LEAST_EXPECTED = 60_000  # steps in a timed run; smaller rounds would spend their time on overhead
CHECKPOINTS, CHECKPOINT_EPISODES = 10, (30, 2000)


class Snapshot(NamedTuple):
    """A point of the learning curve."""

    steps: int
    seconds: float
    mean: float
    stderr: float
    episodes: int


class InformedQ(TrackerAgent):
    """Learns a policy from a simulator's true states, and from trying several actions in each.

    The policy acts on observations alone. `env` is a simulator or a table, its class, its id, or an env of it
    with a time limit. The keywords are those of `InformedSettings`.
    """

    privileged = True

    def __init__(self, env: Any, seed: int | None = None, **settings: Any) -> None:
        chosen, seed = InformedSettings.of(**settings), checked("seed", seed, int | None, least=0)
        self._rng = np.random.default_rng(
            np.random.SeedSequence(seed, spawn_key=(int.from_bytes(b"inform"),))
        )
        task = Task(env, self._rng)
        self._task: Task | None = task
        spaces, discount = (task.model.observation_space, task.model.action_space), float(task.model.discount)
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(self._new_seed())
            self._act_by(Networks(spaces, task.observed, task.hidden, discount, task.limit, chosen))
        self.needs_masks, self.num_timesteps = task.simulation.has_masks, 0
        self.curve: list[Snapshot] = []
        """Of the latest call of `learn`."""
        self.metrics: dict[str, float] = {}

    def learn(
        self,
        steps: int | None = None,
        *,
        seconds: float | None = None,
        rule: Any = None,
        progress: Callable[[float], object] = lambda share: None,
        clock: Callable[[], float] = time.monotonic,
    ) -> Self:
        """Learn until `steps` are played or `seconds` of the `clock` pass. Only the former is reproducible.

        Each step that is played comes with the trials of several actions. Early on, some episodes follow
        `rule`. `progress` is told the share that is done. The schedules span a call, so make one long one.
        """
        steps = checked("steps", steps, int | None, least=1)
        seconds = checked("seconds", seconds, float | None, above=0, most=MAX_SECONDS)
        if steps is None and seconds is None:
            raise ValueError("give learn a number of steps, or seconds=")
        if (task := self._task) is None:
            raise ValueError("this agent was loaded without an env; to learn, use load(path, env)")
        if rule is not None and not isinstance(rule := as_agent(rule, task.env), RuleAgent):
            raise ValueError(f"rule is a {type(rule).__name__}; it should have start and step, not predict")
        began, learner, seed = clock(), Learner(task, self.networks, self._rng), self._new_seed()
        self.curve, self.metrics, best = [], learner.metrics, self.networks
        played, share, marks = 0, 0.0, 0
        while share < 1:
            progress(share)
            expected = steps or max(played / share if share else 0, LEAST_EXPECTED)
            count = learner.round(share, int(np.clip(expected / FEWEST_ROUNDS, *ROUND_STEPS)), rule)
            played, self.num_timesteps = played + count, self.num_timesteps + count
            share = min(max(played / (steps or math.inf), (clock() - began) / (seconds or math.inf)), 1)
            if marks < (marks := int(share * CHECKPOINTS)):
                # The checkpoints together play about half as many steps as learning does.
                length = min(task.horizon, 4 * learner.mean_length)
                episodes = int(np.clip(played / share / CHECKPOINTS / 2 / length, *CHECKPOINT_EPISODES))
                result = task.evaluate(self.networks, episodes, seed)
                if result.mean >= max((point.mean for point in self.curve), default=-math.inf):
                    best = deepcopy(self.networks)
                point = self.num_timesteps, clock() - began, result.mean, result.stderr, episodes
                self.curve.append(Snapshot(*point))
        self._go_back_if_better(best, task)
        return self

    def _go_back_if_better(self, best: Networks, task: Task) -> None:
        """The best checkpoint is partly lucky, so it must clearly beat the last on fresh episodes."""
        last, seed = self.curve[-1], self._new_seed()
        if last.mean < max(point.mean for point in self.curve):
            pair = (task.evaluate(each, 2 * last.episodes, seed) for each in (best, self.networks))
            if Comparison(*pair).low > 0:
                self._act_by(best)

    @torch.no_grad()
    def preferences(self, beliefs: Any, times: np.ndarray, allowed: np.ndarray) -> np.ndarray:
        features = torch.from_numpy(self.tracker.features(beliefs))
        return self.networks.q.preferences(features, torch.tensor(times)).numpy()

    def traced_step(self) -> TracedStep:
        return self.networks.traced_step()

    @property
    def n_parameters(self) -> int:
        return sum(parameter.numel() for parameter in self.networks.parameters())

    def save(self, path: str | PathLike[str]) -> None:
        """Write the agent, but not its env, to exactly `path`."""
        about = {"needs_masks": self.needs_masks, "steps": self.num_timesteps, "curve": self.curve}
        write_arrays(path, {"informed_q": self.networks.content(), **about}, FORMAT, compress=True)

    @classmethod
    def load(cls, path: str | PathLike[str], env: Any = None, seed: int | None = None) -> Self:
        """Open a saved agent. Without `env` it can predict, but not learn."""
        content = read_arrays(path, FORMAT)
        if "informed_q" not in content:
            raise ValueError(f"{path} is not a saved InformedQ")
        networks = Networks.from_content(content["informed_q"])
        if env is None:
            agent = cls.__new__(cls)
            agent._task, agent.metrics, agent.needs_masks = None, {}, content["needs_masks"]
        else:
            agent = cls(env, seed)
            if (found := _described(agent.networks)) != _described(networks):
                raise ValueError(f"the agent was saved with {_described(networks)}; the env has {found}")
        agent._act_by(networks)
        agent.num_timesteps, agent.curve = content["steps"], [Snapshot(*each) for each in content["curve"]]
        return agent

    def _act_by(self, networks: Networks) -> None:
        self.networks, self.tracker = networks, FilterTracker(networks.filter, networks.observation_space)
        self.observation_space, self.action_space = networks.observation_space, networks.action_space

    def _new_seed(self) -> int:
        return int(self._rng.integers(2**62))


def _described(networks: Networks) -> str:
    return (
        f"{networks.observation_space} observations, {networks.action_space} actions, "
        f"states of {len(networks.filter.hidden.low)} numbers and the time limit {networks.limit}"
    )
