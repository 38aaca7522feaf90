"""One evaluation for every agent: seeded, discounted, and with a standard error."""

from __future__ import annotations

import sys
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import Any, Protocol

import gymnasium as gym
import numpy as np
from gymnasium.vector.utils import concatenate, create_empty_array

from pomdp_gym._checks import whole_number
from pomdp_gym.batch import EnvBatch, batch_arguments
from pomdp_gym.model import POMDP

__all__ = ["Evaluation", "evaluate", "find_model"]

MAX_BATCH = 1024
MAX_BELIEF_ENTRIES = 2**22  # the env or the agent may hold a belief for each episode of a batch
MAX_UNLIMITED_STEPS = 100_000
_STREAM = int.from_bytes(b"eval")  # keeps these episodes apart from those of a run with the same seed


class Agent(Protocol):
    """Anything with SB3's `predict`. It is given a batch of observations."""

    def predict(
        self, observation: Any, state: Any = None, episode_start: Any = None, deterministic: bool = False
    ) -> tuple[Any, Any]: ...


@dataclass(frozen=True, eq=False, repr=False)
class Evaluation:
    """The return of each episode, and the discount and the most steps (None: no limit) it was taken with."""

    returns: np.ndarray
    undiscounted_returns: np.ndarray
    discount: float
    horizon: int | None

    @property
    def mean(self) -> float:
        return float(self.returns.mean())

    @property
    def stderr(self) -> float:
        """The standard error of the mean; NaN for one episode."""
        n = len(self.returns)
        return float(self.returns.std(ddof=1) / np.sqrt(n)) if n > 1 else float("nan")

    def __repr__(self) -> str:
        how = f"{len(self.returns)} episodes, discount {self.discount:g}, horizon {self.horizon}"
        return f"Evaluation({self.mean:.5g} ± {self.stderr:.2g}, {how})"


def evaluate(
    agent: Agent,
    env: Any,
    episodes: int = 1000,
    seed: int = 0,
    deterministic: bool = False,
    discount: float | None = None,
    horizon: int | None = None,
) -> Evaluation:
    """Run `agent` for whole episodes of `env`: a Gymnasium env, its id, or an SB3 `VecEnv`.

    `discount` is the model's by default, and 1 for an env without a model. `horizon` cuts episodes short.
    Our envs are simulated in batches and left untouched; any other env is seeded, reset and stepped.
    The global numpy and torch generators, from which agents sample, are seeded and then restored.
    """
    if isinstance(env, str):
        with gym.make(env) as made:
            return evaluate(agent, made, episodes, seed, deterministic, discount, horizon)
    if not (isinstance(env, gym.Env) or _is_vec_env(env)):
        raise ValueError(f"env is a {type(env).__name__}; it should be a Gymnasium env, an id or a VecEnv")
    episodes, model = whole_number("episodes", episodes), find_model(env)
    if discount is None:
        discount = 1.0 if model is None else model.discount
    if not 0 <= discount <= 1:
        raise ValueError(f"discount is {discount}; it should lie in [0, 1]")
    horizon = _horizon(env, model, horizon)
    sequence = np.random.SeedSequence(whole_number("seed", seed, least=0), spawn_key=(_STREAM,))
    env_seed, numpy_seed, torch_seed = sequence.generate_state(3).tolist()
    envs = _as_batch(env, episodes, env_seed)
    with _seeded_globals(numpy_seed, torch_seed):
        rounds = [
            _play_round(agent, envs, min(envs.size, episodes - played), deterministic, discount, horizon)
            for played in range(0, episodes, envs.size)
        ]
    returns, undiscounted_returns = np.concatenate(rounds, axis=1)
    return Evaluation(returns, undiscounted_returns, float(discount), horizon)


def find_model(env: Any) -> POMDP | None:
    """The model behind an env, a vector env or a `VecEnv`, wrapped or not. None if it has none."""
    inner = env.unwrapped
    if isinstance(inner, gym.vector.SyncVectorEnv):
        return find_model(inner.envs[0])
    model = _attribute(inner, "model")
    return model if isinstance(model, POMDP) else None


def _play_round(
    agent: Agent, envs: _Envs, count: int, deterministic: bool, discount: float, horizon: int | None
) -> np.ndarray:
    """The discounted and plain returns, [2, count], of the first episode in each of `count` envs.

    Taking episodes as they finish would favor the short ones.
    """
    observations, state, starts = envs.reset(), None, np.ones(envs.size, bool)
    returns, running = np.zeros((2, envs.size)), np.arange(envs.size) < count
    for time in range(horizon or MAX_UNLIMITED_STEPS):
        actions, state = agent.predict(
            observations, state=state, episode_start=starts, deterministic=deterministic
        )
        observations, rewards, starts = envs.step(actions)
        rewards = np.where(running, np.asarray(rewards, float), 0.0)
        returns[0] += discount**time * rewards
        returns[1] += rewards
        running &= ~starts
        if not running.any():
            break
    if horizon is None and running.any():
        raise ValueError(f"an episode did not end within {MAX_UNLIMITED_STEPS:,} steps; give a horizon")
    return returns[:, :count]


def _horizon(env: Any, model: POMDP | None, given: int | None) -> int | None:
    limit = _attribute(env, "_max_episode_steps")  # where TimeLimit keeps it
    if limit is None and model is not None:
        limit = _attribute(env, "max_episode_steps")
    if given is None:
        if limit is None and model is not None and not model.outcomes.terminal.any():
            raise ValueError("this model never ends an episode and the env has no time limit; give a horizon")
        return limit
    given = whole_number("horizon", given)
    if limit is not None and limit < given:
        advice = f"make it with max_episode_steps={given}"
        warnings.warn(f"the env stops after {limit} steps, before the horizon; {advice}", stacklevel=3)
    return min(given, limit or given)


def _is_vec_env(env: Any) -> bool:
    return hasattr(env, "step_wait") and hasattr(env, "has_attr")  # importing VecEnv would load torch


def _attribute(env: Any, name: str) -> Any:
    if _is_vec_env(env):
        return env.get_attr(name, [0])[0] if env.has_attr(name) else None
    if isinstance(env, gym.Env) and env.has_wrapper_attr(name):
        return env.get_wrapper_attr(name)
    return getattr(env, name, None)


@contextmanager
def _seeded_globals(numpy_seed: int, torch_seed: int) -> Iterator[None]:
    with ExitStack() as restore:
        restore.callback(np.random.set_state, np.random.get_state())  # noqa: NPY002
        np.random.seed(numpy_seed)  # noqa: NPY002
        if (torch := sys.modules.get("torch")) is not None:
            gpus = torch.cuda.default_generators if torch.cuda.is_initialized() else ()
            for generator in (torch.default_generator, *gpus):
                restore.callback(generator.set_state, generator.get_state())
                generator.manual_seed(torch_seed)
        yield


class _Envs(Protocol):
    """`size` envs. `step` returns observations, rewards, and which episodes ended."""

    size: int

    def reset(self) -> Any: ...

    def step(self, actions: Any) -> tuple[Any, Any, np.ndarray]: ...


def _as_batch(env: Any, episodes: int, seed: int) -> _Envs:
    own = vars(env).get("_batch")  # not getattr, which a VecEnvWrapper would pass down
    arguments = own.arguments if isinstance(own, EnvBatch) else batch_arguments(env)
    if arguments is not None:
        return _Simulated(arguments, episodes, seed)
    return _Vectorized(env, seed) if _is_vec_env(env) else _Single(env, seed)


class _Simulated:
    def __init__(self, arguments: dict[str, Any], episodes: int, seed: int) -> None:
        most = max(1, min(MAX_BATCH, MAX_BELIEF_ENTRIES // arguments["model"].n_states))
        rounds = -(-episodes // most)
        self.size = -(-episodes // rounds)
        self.batch = EnvBatch(num_envs=self.size, **arguments)
        self.batch.rng = np.random.default_rng(seed)

    def reset(self) -> np.ndarray:
        self.batch.reset()
        return self.batch.observations()

    def step(self, actions: Any) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        rewards, terminated, truncated = self.batch.step(actions)
        ended = terminated | truncated
        self.batch.restart(np.flatnonzero(ended))
        return self.batch.observations(), rewards, ended


class _Vectorized:
    def __init__(self, envs: Any, seed: int) -> None:
        self.envs, self.size = envs, envs.num_envs
        self.normalized = hasattr(envs, "get_original_reward")
        envs.seed(seed)

    def reset(self) -> Any:
        return self.envs.reset()

    def step(self, actions: Any) -> tuple[Any, np.ndarray, np.ndarray]:
        observations, rewards, ended, _ = self.envs.step(actions)
        return observations, self.envs.get_original_reward() if self.normalized else rewards, ended


class _Single:
    size = 1

    def __init__(self, env: gym.Env, seed: int) -> None:
        self.env = env
        self.seed: int | None = seed

    def reset(self) -> Any:
        observation, _ = self.env.reset(seed=self.seed)
        self.seed = None
        return self._batch_of(observation)

    def step(self, actions: Any) -> tuple[Any, list, np.ndarray]:
        observation, reward, terminated, truncated, _ = self.env.step(actions[0])
        return self._batch_of(observation), [reward], np.array([terminated or truncated], bool)

    def _batch_of(self, observation: Any) -> Any:
        space = self.env.observation_space
        batch: Any = create_empty_array(space, 1)
        return concatenate(space, [observation], batch)
