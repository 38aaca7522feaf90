"""One evaluation for every agent: seeded, discounted, and with a standard error."""

from __future__ import annotations

import random
import sys
import warnings
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import gymnasium as gym
import numpy as np
from scipy.special import stdtrit

from agents.core.acting import Acting
from agents.core.batches import InStep, as_batch, own_arguments
from agents.core.envs import for_evaluation, made_for
from agents.core.lookup import find_any_model, find_time_limit, is_vec_env, layers
from agents.core.own_env import sparing_training
from agents.core.rules import as_agent
from pomdp_gym._checks import whole_number
from pomdp_gym.actions import ActionList
from pomdp_gym.env import Model
from pomdp_gym.generative import GenerativePOMDP, checked_start, checked_step
from pomdp_gym.model import POMDP

MAX_EPISODES = 10_000_000
MAX_BATCH = 1024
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


@dataclass(frozen=True, eq=False, repr=False)
class Comparison:
    """Two evaluations on the same random numbers. From `low` to `high` is a 95% interval for `difference`."""

    first: Evaluation
    second: Evaluation

    @property
    def difference(self) -> float:
        """The first mean return less the second."""
        return self.first.mean - self.second.mean

    @property
    def low(self) -> float:
        return self.difference - self._margin

    @property
    def high(self) -> float:
        return self.difference + self._margin

    @property
    def _margin(self) -> float:
        """Of Student's t interval on the pairs of episodes."""
        differences = self.first.returns - self.second.returns
        n = len(differences)
        return float(stdtrit(n - 1, 0.975) * differences.std(ddof=1) / np.sqrt(n))

    def __repr__(self) -> str:
        means = f"{self.first.mean:.5g} against {self.second.mean:.5g}"
        return f"Comparison({means}: {self.difference:+.3g}, 95% interval {self.low:.3g} to {self.high:.3g})"


def evaluate(
    agent: Any,
    env: Any,
    episodes: int = 1000,
    seed: int = 0,
    deterministic: bool = False,
    discount: float | None = None,
    horizon: int | None = None,
    *,
    on_step: Callable[[], object] = lambda: None,
) -> Evaluation:
    """Run `agent`, or a rule, for whole episodes of `env`: a Gymnasium env, its id, or an SB3 `VecEnv`.

    `discount` is the model's by default, and 1 for an env without a model. `horizon` cuts episodes short.
    Our envs are simulated in batches and left untouched; any other env is seeded, reset and stepped,
    but the one that an SB3 agent trains in is copied first.
    An id or a `VecEnv` gives many episodes side by side, and another project's single env one at a time.
    The global generators, from which agents sample, are seeded and then restored.
    `on_step` is called before each step of a batch, and may raise to stop the evaluation.
    """
    return _evaluations([agent], env, episodes, seed, deterministic, discount, horizon, on_step)[0]


def compare(
    first: Any,
    second: Any,
    env: Any,
    episodes: int = 1000,
    seed: int = 0,
    deterministic: bool = False,
    discount: float | None = None,
    horizon: int | None = None,
    *,
    on_step: Callable[[], object] = lambda: None,
) -> Comparison:
    """Evaluate two agents or rules in pairs of episodes that meet the same random numbers.

    Luck that both episodes of a pair share drops out of their difference. The arguments are `evaluate`'s.
    """
    episodes, pair = whole_number("episodes", episodes, least=2), [first, second]
    return Comparison(*_evaluations(pair, env, episodes, seed, deterministic, discount, horizon, on_step))


def _evaluations(
    agents: list[Any],
    env: Any,
    episodes: int,
    seed: int,
    deterministic: bool,
    discount: float | None,
    horizon: int | None,
    on_step: Callable[[], object],
) -> list[Evaluation]:
    most = min(getattr(agent, "max_batch", MAX_BATCH) for agent in agents)
    with ExitStack() as stack:
        # Every argument is checked before any episode is played.
        envs = [stack.enter_context(_opened(agent, env)) for agent in agents]
        players = [as_agent(agent, own) for agent, own in zip(agents, envs, strict=True)]
        protocol = _protocol(envs[0], episodes, seed, deterministic, discount, horizon)
        return [
            _play(agent, own, protocol, most, len(agents) > 1, on_step)
            for agent, own in zip(players, envs, strict=True)
        ]


def _opened(agent: Any, env: Any) -> Any:
    """A context that gives the env."""
    if isinstance(env, str):
        return for_evaluation(lambda: made_for(agent, env))
    if not (isinstance(env, gym.Env) or is_vec_env(env)):
        raise ValueError(f"env is a {type(env).__name__}; it should be a Gymnasium env, an id or a VecEnv")
    return nullcontext(env)


class _Protocol(NamedTuple):
    episodes: int
    seeds: list[int]  # of the env, of numpy and of torch
    deterministic: bool
    discount: float
    horizon: int | None


def _protocol(
    env: Any, episodes: int, seed: int, deterministic: bool, discount: float | None, horizon: int | None
) -> _Protocol:
    episodes, model = whole_number("episodes", episodes), find_any_model(env)
    if episodes > MAX_EPISODES:
        raise ValueError(f"episodes is {episodes:,}; the limit is {MAX_EPISODES:,}")
    if discount is None:
        discount = 1.0 if model is None else model.discount
    if not 0 <= discount <= 1:
        raise ValueError(f"discount is {discount}; it should lie in [0, 1]")
    horizon = _horizon(env, model, horizon)
    sequence = np.random.SeedSequence(whole_number("seed", seed, least=0), spawn_key=(_STREAM,))
    return _Protocol(episodes, sequence.generate_state(3).tolist(), deterministic, float(discount), horizon)


def _play(
    agent: Agent, env: Any, protocol: _Protocol, most: int, paired: bool, on_step: Callable
) -> Evaluation:
    episodes, (env_seed, *agent_seeds), deterministic, discount, horizon = protocol
    with (
        nullcontext(env) if own_arguments(env) else sparing_training(agent, env) as env,
        _seeded_generators(agent, *agent_seeds),
        _frozen_normalization(env),
    ):
        batch = as_batch(env, episodes, most)
        envs = InStep(batch) if paired else batch
        envs.seed(env_seed)
        acting = Acting(agent, deterministic, env, envs.action_masks)
        with acting.keeping_noise():
            rounds = [
                _play_round(acting, envs, min(envs.size, episodes - played), discount, horizon, on_step)
                for played in range(0, episodes, envs.size)
            ]
    returns, undiscounted_returns = np.concatenate(rounds, axis=1)
    return Evaluation(returns, undiscounted_returns, discount, horizon)


def _play_round(
    acting: Acting, envs: Any, count: int, discount: float, horizon: int | None, on_step: Callable
) -> np.ndarray:
    """The discounted and plain returns, [2, count], of the first episode in each of `count` envs.

    Taking episodes as they finish would favor the short ones.
    """
    observations, starts = envs.reset(), np.ones(envs.size, bool)
    returns, running = np.zeros((2, envs.size)), np.arange(envs.size) < count
    paid = None
    for time in range(horizon or MAX_UNLIMITED_STEPS):
        on_step()
        observations, paid, starts = envs.step(acting.act(time, observations, starts, paid, running))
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
        warnings.warn(f"the env stops after {limit} steps, before the horizon; {advice}", stacklevel=5)
    return min(given, limit or given)


def _ever_ends(model: GenerativePOMDP) -> bool:
    """Random play finds out in a second what would take a planner hours."""
    rng = np.random.default_rng(0)
    state, _ = checked_start(model, rng)
    actions = ActionList(model.action_space)
    for _ in range(MAX_UNLIMITED_STEPS):
        allowed = actions.values[actions.allowed(model.action_mask(state), 1)[0]]
        action = allowed[rng.integers(len(allowed))].tolist()
        state, _, _, terminated = checked_step(model, state, action, rng)
        if terminated:
            return True
    return False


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
