"""One evaluation for every agent: seeded, discounted, and with a standard error."""

from __future__ import annotations

import random
import sys
import warnings
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from copy import copy
from dataclasses import dataclass
from typing import Any, Protocol

import gymnasium as gym
import numpy as np

from agents.core.acting import Acting
from agents.core.envs import COPIES, SideBySide, for_evaluation, made_for
from agents.core.lookup import find_any_model, find_time_limit, is_vec_env, layers
from agents.core.own_env import sparing_training
from pomdp_gym._checks import whole_number
from pomdp_gym.batch import batch_arguments, make_batch, model_arguments, single_env
from pomdp_gym.env import Model, has_masks
from pomdp_gym.generative import GenerativePOMDP, checked_start, checked_step
from pomdp_gym.model import POMDP
from pomdp_gym.trackers import batch_of

MAX_EPISODES = 10_000_000
MAX_BATCH = 1024
MAX_BELIEF_ENTRIES = 2**22  # the env or the agent may hold a belief for each episode of a batch
MAX_UNLIMITED_STEPS = 100_000
_STREAM = int.from_bytes(b"eval")  # keeps these episodes apart from those of a run with the same seed


class Agent(Protocol):
    """Anything with SB3's `predict`. It is given a batch of observations.

    An agent that reads rewards also has `with_reward(state, rewards)`, which returns the state to go on from.
    One whose `predict` takes `action_masks` is given the env's. One that knows names has `for_env(env)`,
    which returns the agent to play there. One that gains nothing from batches says so with `max_batch = 1`.
    """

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
    *,
    on_step: Callable[[], object] = lambda: None,
) -> Evaluation:
    """Run `agent` for whole episodes of `env`: a Gymnasium env, its id, or an SB3 `VecEnv`.

    `discount` is the model's by default, and 1 for an env without a model. `horizon` cuts episodes short.
    Our envs are simulated in batches and left untouched; any other env is seeded, reset and stepped,
    but the one that an SB3 agent trains in is copied first.
    An id or a `VecEnv` gives many episodes side by side, and another project's single env one at a time.
    The global generators, from which agents sample, are seeded and then restored.
    `on_step` is called before each step of a batch, and may raise to stop the evaluation.
    """
    if isinstance(env, str):
        with for_evaluation(lambda: made_for(agent, env)) as made:
            return evaluate(agent, made, episodes, seed, deterministic, discount, horizon, on_step=on_step)
    if not (isinstance(env, gym.Env) or is_vec_env(env)):
        raise ValueError(f"env is a {type(env).__name__}; it should be a Gymnasium env, an id or a VecEnv")
    episodes, model = whole_number("episodes", episodes), find_any_model(env)
    if episodes > MAX_EPISODES:
        raise ValueError(f"episodes is {episodes:,}; the limit is {MAX_EPISODES:,}")
    if discount is None:
        discount = 1.0 if model is None else model.discount
    if not 0 <= discount <= 1:
        raise ValueError(f"discount is {discount}; it should lie in [0, 1]")
    horizon = _horizon(env, model, horizon)
    sequence = np.random.SeedSequence(whole_number("seed", seed, least=0), spawn_key=(_STREAM,))
    env_seed, numpy_seed, torch_seed = sequence.generate_state(3).tolist()

    if hasattr(agent, "for_env"):
        agent = agent.for_env(env)
    with (
        nullcontext(env) if _own_arguments(env) else sparing_training(agent, env) as env,
        _seeded_generators(agent, numpy_seed, torch_seed),
        _frozen_normalization(env),
    ):
        envs = _as_batch(env, episodes, env_seed, getattr(agent, "max_batch", MAX_BATCH))
        acting = Acting(agent, deterministic, envs.action_masks if _offers_masks(env) else None)
        with acting.keeping_noise():
            rounds = [
                _play_round(acting, envs, min(envs.size, episodes - played), discount, horizon, on_step)
                for played in range(0, episodes, envs.size)
            ]
    returns, undiscounted_returns = np.concatenate(rounds, axis=1)
    return Evaluation(returns, undiscounted_returns, float(discount), horizon)


def _play_round(
    acting: Acting, envs: _Envs, count: int, discount: float, horizon: int | None, on_step: Callable
) -> np.ndarray:
    """The discounted and plain returns, [2, count], of the first episode in each of `count` envs.

    Taking episodes as they finish would favor the short ones.
    """
    observations, starts = envs.reset(), np.ones(envs.size, bool)
    returns, running = np.zeros((2, envs.size)), np.arange(envs.size) < count
    paid = None
    for time in range(horizon or MAX_UNLIMITED_STEPS):
        on_step()
        observations, paid, starts = envs.step(acting.act(time, observations, starts, paid))
        rewards = np.where(running, np.asarray(paid, float), 0.0)
        returns[0] += discount**time * rewards
        returns[1] += rewards
        running &= ~starts
        if not running.any():
            break
    if horizon is None and running.any():
        raise ValueError(f"an episode did not end within {MAX_UNLIMITED_STEPS:,} steps; give a horizon")
    return returns[:, :count]


def _horizon(env: Any, model: Model | None, given: int | None) -> int | None:
    limit = find_time_limit(env)
    if given is None:
        if limit is None and isinstance(model, POMDP) and not model.outcomes.terminal.any():
            raise ValueError("this model never ends an episode and the env has no time limit; give a horizon")
        if limit is None and not isinstance(model, POMDP | None) and not _ever_ends(model):
            raise ValueError(
                f"{type(model).__name__} ended no episode in {MAX_UNLIMITED_STEPS:,} steps of random play, "
                "and the env has no time limit; give a horizon"
            )
        return limit
    given = whole_number("horizon", given)
    if limit is not None and limit < given:
        advice = f"make it with max_episode_steps={given}"
        warnings.warn(f"the env stops after {limit} steps, before the horizon; {advice}", stacklevel=3)
    return min(given, limit or given)


def _ever_ends(model: GenerativePOMDP) -> bool:
    """Random play finds out in a second what would take a planner hours."""
    rng = np.random.default_rng(0)
    state, _ = checked_start(model, rng)
    for action in rng.integers(model.n_actions, size=MAX_UNLIMITED_STEPS).tolist():
        state, _, _, terminated = checked_step(model, state, action, rng)
        if terminated:
            return True
    return False


def _offers_masks(env: Any) -> bool:
    """As sb3-contrib expects them: by a method `action_masks()`."""
    return env.has_attr("action_masks") if is_vec_env(env) else env.has_wrapper_attr("action_masks")


@contextmanager
def _seeded_generators(agent: Agent, numpy_seed: int, torch_seed: int) -> Iterator[None]:
    with ExitStack() as restore:
        restore.callback(np.random.set_state, np.random.get_state())  # noqa: NPY002
        np.random.seed(numpy_seed)  # noqa: NPY002
        restore.callback(random.setstate, random.getstate())
        random.seed(numpy_seed)
        if isinstance(space := getattr(agent, "action_space", None), gym.Space):
            restore.callback(setattr, space, "_np_random", space._np_random)
            space._np_random = np.random.default_rng(numpy_seed)
        if (torch := sys.modules.get("torch")) is not None:
            gpus = torch.cuda.default_generators if torch.cuda.is_initialized() else ()
            for generator in (torch.default_generator, *gpus):
                restore.callback(generator.set_state, generator.get_state())
                generator.manual_seed(torch_seed)
        yield


@contextmanager
def _frozen_normalization(env: Any) -> Iterator[None]:
    """A `VecNormalize` passes rewards on as they are, and keeps its statistics."""
    with ExitStack() as restore:
        for layer in layers(env):
            if hasattr(type(layer), "get_original_reward"):
                for switch in ("norm_reward", "training"):
                    restore.callback(setattr, layer, switch, getattr(layer, switch))
                    setattr(layer, switch, False)
        yield


class _Envs(Protocol):
    """`size` envs. `step` returns observations, rewards, and which episodes ended."""

    size: int

    def reset(self) -> Any: ...

    def step(self, actions: Any) -> tuple[Any, Any, np.ndarray]: ...

    def action_masks(self) -> np.ndarray: ...


def _own_arguments(env: Any) -> dict[str, Any] | None:
    """From which to make more of `env`, if its model says all that it does."""
    # Only the exact class: a subclass or a wrapper may do anything in its step.
    own = vars(type(env)).get("_batch_arguments")
    arguments = own(env) if own else model_arguments(env)
    return arguments if arguments and _offers_masks(env) == has_masks(arguments["model"]) else None


def _as_batch(env: Any, episodes: int, seed: int, most: int) -> _Envs:
    if (arguments := _own_arguments(env)) is not None:
        if is_vec_env(env) or batch_arguments(env):
            return _Simulated(arguments, episodes, seed, most)
        return _Stepped([single_env(**arguments) for _ in range(min(episodes, most, COPIES))], seed)
    if is_vec_env(env):
        return _Vectorized(env, seed)
    return _Stepped(env.copies(min(episodes, most)) if type(env) is SideBySide else [env], seed)


class _Simulated:
    def __init__(self, arguments: dict[str, Any], episodes: int, seed: int, most: int) -> None:
        most = max(1, min(most, MAX_BELIEF_ENTRIES // getattr(arguments["model"], "n_states", 1)))
        rounds = -(-episodes // most)
        self.size = -(-episodes // rounds)
        self.batch = make_batch(num_envs=self.size, **arguments)
        self.batch.rng = np.random.default_rng(seed)

    def reset(self) -> np.ndarray:
        self.batch.reset()
        return self.batch.observations()

    def step(self, actions: Any) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        rewards, terminated, truncated = self.batch.step(actions)
        ended = terminated | truncated
        self.batch.restart(np.flatnonzero(ended))
        return self.batch.observations(), rewards, ended

    def action_masks(self) -> np.ndarray:
        return self.batch.action_masks()


class _Vectorized:
    def __init__(self, envs: Any, seed: int) -> None:
        self.envs, self.size = envs, envs.num_envs
        envs.seed(seed)

    def reset(self) -> Any:
        return self.envs.reset()

    def step(self, actions: Any) -> tuple[Any, np.ndarray, np.ndarray]:
        observations, rewards, ended, _ = self.envs.step(actions)
        return observations, rewards, ended

    def action_masks(self) -> np.ndarray:
        return np.stack(self.envs.env_method("action_masks"))


class _Stepped:
    """Gymnasium envs. One whose episode has ended waits for the others, and shows its first observation."""

    def __init__(self, envs: list[gym.Env], seed: int) -> None:
        self.envs, self.size = envs, len(envs)
        self.seeds: list[Any] = [seed, *np.random.SeedSequence(seed).generate_state(self.size - 1).tolist()]

    def reset(self) -> Any:
        self.first = [copy(env.reset(seed=seed)[0]) for env, seed in zip(self.envs, self.seeds, strict=True)]
        self.seeds, self.ended = [None] * self.size, np.zeros(self.size, bool)
        self.masks: list[Any] = [None] * self.size
        return batch_of(self.envs[0].observation_space, self.first)

    def step(self, actions: Any) -> tuple[Any, np.ndarray, np.ndarray]:
        observations, rewards = list(self.first), np.zeros(self.size)
        for i in np.flatnonzero(~self.ended):
            observation, rewards[i], terminated, truncated, _ = self.envs[i].step(actions[i])
            self.ended[i] = terminated or truncated
            if not self.ended[i]:
                observations[i] = observation
        return batch_of(self.envs[0].observation_space, observations), rewards, self.ended.copy()

    def action_masks(self) -> np.ndarray:
        for i in np.flatnonzero(~self.ended):  # an ended episode may allow no action
            self.masks[i] = np.array(self.envs[i].get_wrapper_attr("action_masks")())
        return np.stack(self.masks)
