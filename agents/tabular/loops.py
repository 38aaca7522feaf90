"""The two loops that feed a table: one on the Gym API, one compiled. The same seed gives the same steps."""

from abc import ABC, abstractmethod
from typing import Any, NamedTuple

import numpy as np

from agents.core.player import Player
from agents.tabular.agent_state import StateUpdate
from agents.tabular.joint import model_state_update
from agents.tabular.modeled_env import ModeledEnv
from agents.tabular.policies import learned_policy
from agents.tabular.rule import Rule, choose, state_value, update
from pomdp_gym.compiling import njit_across_files
from pomdp_gym.simulator import Tables, draw_start, draw_step, make_tables

NEGLIGIBLE = 1e-100  # a discount weight is dropped here, before it becomes a slow subnormal number


class EpisodeProgress(NamedTuple):
    """Where an episode stands. At time 0 the next step begins with a reset."""

    time: int = 0
    z: int = 0
    state: int = 0
    episode_return: float = 0.0
    weight: float = 1.0


class Loop(ABC):
    """A stream of experience, which `run` continues from where it stopped."""

    def restart(self, seed: np.random.SeedSequence, horizon: int | None = None) -> None:
        """Begin a new stream, whose episodes last at most `horizon` steps."""
        env_seed, action_seed = seed.generate_state(2, np.uint64).tolist()
        self.rng, self.horizon = np.random.default_rng(action_seed), horizon
        self._begin(env_seed)

    @abstractmethod
    def run(
        self,
        q: np.ndarray,
        visits: np.ndarray,
        behavior: np.ndarray,
        rule: Rule,
        steps: int,
        learn: bool = True,
    ) -> tuple[float, int]:
        """Take `steps` steps. Returns the sum of the ended episodes' discounted returns, and their number.

        Without `learn`, `behavior` is the learned policy of `q`.
        """

    @abstractmethod
    def _begin(self, env_seed: int) -> None: ...

    def state_dict(self) -> dict[str, Any]:
        return {"rng": self.rng.bit_generator.state}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.rng.bit_generator.state = state["rng"]
        if "position" not in state or not self._resume(state):
            self._begin(int(self.rng.integers(2**63)))

    def _resume(self, state: dict[str, Any]) -> bool:
        """Go on in mid-episode, if that is possible."""
        return False


class GymLoop(Loop):
    def __init__(self, player: Player, memory: StateUpdate) -> None:
        self.player, self.memory = player, memory

    def _begin(self, env_seed: int) -> None:
        self.env_seed: int | None = env_seed
        self.position = EpisodeProgress()

    def run(
        self,
        q: np.ndarray,
        visits: np.ndarray,
        behavior: np.ndarray,
        rule: Rule,
        steps: int,
        learn: bool = True,
    ) -> tuple[float, int]:
        if self.env_seed is None and not self.player.resume():
            # Someone else has used the env, to evaluate perhaps, so our episode is gone.
            self._begin(int(self.rng.integers(2**63)))
        time, z, _, episode_return, weight = self.position
        total, episodes = 0.0, 0
        for _ in range(steps):
            if time == 0:
                z, episode_return, weight = self.memory.initial[self._reset()], 0.0, 1.0
            phase = time % len(q)
            action = self._choose(q, behavior, rule, phase, z, learn)
            observation, reward, terminated, truncated = self.player.step(action)
            next_z = self.memory.after(z, observation, action)
            if learn:
                value = 0.0 if terminated else self._value(q, rule, (phase + 1) % len(q), next_z, truncated)
                update(q, visits, rule, phase, z, action, reward, value, terminated)
            time, z = time + 1, next_z
            episode_return += weight * reward
            weight *= rule.gamma
            if terminated or truncated or time == self.horizon:
                time, total, episodes = 0, total + episode_return, episodes + 1
        self.position = EpisodeProgress(time, z, 0, episode_return, weight)
        self.player.pause()
        return total, episodes

    def _choose(
        self, q: np.ndarray, behavior: np.ndarray, rule: Rule, phase: int, z: int, learn: bool
    ) -> int:
        """Under a mask, the behavior is conditioned on the allowed actions, or uniform if it has none."""
        if (allowed := self.player.allowed()) is None:
            return choose(q, behavior, rule.epsilon, phase, z, self.rng.random())
        values = q[phase, z, allowed]
        weights = behavior[phase, z, allowed] if learn else learned_policy(values, rule.temperature)
        weights = weights / weights.sum() if weights.any() else np.full(len(values), 1 / len(values))
        choice = choose(values[None, None], weights[None, None], rule.epsilon, 0, 0, self.rng.random())
        return int(np.flatnonzero(allowed)[choice])

    def _value(self, q: np.ndarray, rule: Rule, phase: int, z: int, truncated: bool) -> float:
        if (allowed := self.player.allowed(truncated)) is None:
            return state_value(q, rule.temperature, phase, z)
        return state_value(q[phase, z, allowed][None, None], rule.temperature, 0, 0)

    def _reset(self) -> int:
        if self.env_seed is not None:
            # An env may pass its seed to `np.random.seed`, which takes 32 bits. Its own generator gets
            # all 64, as the compiled loop's does.
            self.player.reset(seed=self.env_seed % 2**32)
            self.player.env.unwrapped.np_random = np.random.default_rng(self.env_seed)
            self.env_seed = None
        return self.player.reset()


class CompiledLoop(Loop):
    """Simulates the env's model, and leaves the env untouched."""

    def __init__(self, modeled: ModeledEnv) -> None:
        memory = model_state_update(modeled.model, modeled.agent_state)
        self.memory = memory._replace(table=memory.table.copy())
        self.tables, self.time_limit = make_tables(modeled.model), modeled.time_limit

    def _begin(self, env_seed: int) -> None:
        self.env_rng, self.position = np.random.default_rng(env_seed), EpisodeProgress()

    def run(
        self,
        q: np.ndarray,
        visits: np.ndarray,
        behavior: np.ndarray,
        rule: Rule,
        steps: int,
        learn: bool = True,
    ) -> tuple[float, int]:
        limit = min(filter(None, (self.time_limit, self.horizon)), default=0)
        world = (self.tables, self.memory, limit, self.env_rng, self.rng, self.position)
        position, total, episodes = _run(*world, q, visits, behavior, rule, steps, learn)
        self.position = EpisodeProgress(*position)
        return total, episodes

    def state_dict(self) -> dict[str, Any]:
        env_rng = self.env_rng.bit_generator.state
        return {**super().state_dict(), "env_rng": env_rng, "position": list(self.position)}

    def _resume(self, state: dict[str, Any]) -> bool:
        self.env_rng.bit_generator.state = state["env_rng"]
        self.position = EpisodeProgress(*state["position"])
        return 0 <= self.position.state < self.tables.n_states and 0 <= self.position.z < self.memory.size


# The loop allocates nothing, and counting references to its arrays would take over half of its time.
@njit_across_files(error_model="numpy", _nrt=False)
def _run(
    tables: Tables,
    memory: StateUpdate,
    time_limit: int,
    env_rng: np.random.Generator,
    rng: np.random.Generator,
    position: EpisodeProgress,
    q: np.ndarray,
    visits: np.ndarray,
    behavior: np.ndarray,
    rule: Rule,
    steps: int,
    learn: bool,
) -> tuple[tuple[int, int, int, float, float], float, int]:
    time, z, state, episode_return, weight = position
    phase, total, episodes = time % len(q), 0.0, 0
    for _ in range(steps):
        if time == 0:
            state, observation = draw_start(tables, env_rng.random())
            phase, z, episode_return, weight = 0, memory.initial[observation], 0.0, 1.0
        action = choose(q, behavior, rule.epsilon, phase, z, rng.random())
        state, observation, reward, terminated = draw_step(tables, state, action, env_rng.random())
        # StateUpdate.after, without the divisions that it does not need.
        next_z = memory.table[z if len(memory.table) > 1 else 0, observation, action]
        if memory.shift:
            next_z += z * memory.shift % memory.size
        next_phase = phase + 1 if phase + 1 < len(q) else 0
        if learn:
            value = state_value(q, rule.temperature, next_phase, next_z)
            update(q, visits, rule, phase, z, action, reward, value, terminated)
        time, phase, z = time + 1, next_phase, next_z
        episode_return += weight * reward
        weight = weight * rule.gamma if weight > NEGLIGIBLE else 0.0
        if terminated or 0 < time_limit <= time:
            time, total, episodes = 0, total + episode_return, episodes + 1
    return (time, z, state, episode_return, weight), total, episodes
