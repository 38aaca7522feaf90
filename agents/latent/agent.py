"""An agent that fits a POMDP to its own episodes, and plans in it."""

from __future__ import annotations

import copy
from functools import cached_property
from itertools import count
from pathlib import Path
from typing import Any, NamedTuple, Self

import gymnasium as gym
import numpy as np
from tqdm.auto import tqdm

from agents.core.lookup import find_model
from agents.core.spaces import NoEnv, Symbols, space_to_json
from agents.core.storage import read_arrays, write_arrays
from agents.latent.collector import Collector
from agents.latent.corpus import Corpus
from agents.latent.episodes import MAX_STEPS, Episodes, check_symbol_counts
from agents.latent.exploration import Explorer, Routes, find_routes, wander
from agents.latent.fitted import FittedModel
from agents.latent.memoryless import memoryless_log_likelihood
from agents.latent.search import StateSearch
from agents.latent.settings import DEFAULT_STATES, LatentSettings
from agents.planning.point_based import (
    AlphaVectors,
    DenseModel,
    Walk,
    best_actions,
    plan_along,
    update_beliefs,
)
from pomdp_gym._checks import whole_number
from pomdp_gym.model import POMDP

FORMAT = 1
DEFAULT_GAMMA, HIGHEST_PLANNING_GAMMA = 0.99, 0.999
FIT_AT = (1000, 1250, 1500, 2000, 2500, 3000, 4000, 5000, 6000, 8000)  # steps, and these times 10, 100...
MOST_CYCLES, WORTH_ANOTHER_CYCLE = 2, 0.005  # for each fit; nats for each held-out step
# From this step on, what is left to learn is mostly the model's errors along the plan's own path.
REFINING_FROM = 300_000
EXPLOITING_EPISODES = (0.25, 0.65)  # their share before that step, and after it
PROGRESS_EVERY = 5000


class LatentState(NamedTuple):
    """Each env's belief over the states of `agent.model`, [n, K], and the action taken from it, [n].

    After another action, pass `state._replace(actions=...)`.
    """

    beliefs: np.ndarray
    actions: np.ndarray


class LatentAgent:
    """Collects episodes, fits a POMDP to all of them, plans in it, and goes round again.

    `env` is a Gymnasium env or its id, with discrete observations and actions. Of the env's own model, if it
    has one, the agent reads only the discount, as the default of `gamma`.
    """

    def __init__(
        self,
        env: gym.Env | str,
        seed: int | None = None,
        *,
        gamma: float | None = None,
        max_states: int = DEFAULT_STATES,
    ) -> None:
        LatentSettings(gamma, max_states)  # checks them
        self.env = env = gym.make(env) if isinstance(env, str) else env
        if not isinstance(env, gym.Env):
            raise ValueError(f"env is a {type(env).__name__}; it should be one Gymnasium env, or its id")
        if not isinstance(env.action_space, gym.spaces.Discrete):
            raise ValueError(f"this agent needs Discrete actions; found {env.action_space}")
        self._symbols, self._first_action = Symbols(env.observation_space), int(env.action_space.start)
        check_symbol_counts(n_actions := int(env.action_space.n), self._symbols.count)
        if gamma is None:
            gamma = DEFAULT_GAMMA if (model := find_model(env)) is None else model.discount
        self.gamma, self.max_states = float(gamma), int(max_states)
        self.seed: Any = (
            np.random.SeedSequence().entropy if seed is None else whole_number("seed", seed, least=0)
        )

        self._collector = Collector(env, self._generator("collect"))
        self._search = StateSearch(self.max_states)
        self._adopt(FittedModel.ignorant(n_actions, self._symbols.count))
        self._plan = AlphaVectors(np.zeros((1, 1), np.float32), np.zeros(1, np.int64))
        self._routes: Routes | None = None
        self._fitted_steps = 0
        self._metrics: dict[str, float] = {}

    @property
    def num_timesteps(self) -> int:
        return self._collector.n_steps

    @property
    def episodes(self) -> Episodes:
        """Every episode that the agent has finished."""
        return self._collector.episodes()

    @cached_property
    def model(self) -> POMDP:
        """The latest fit. Before the first, it has one state and no rewards."""
        return self._fitted.pomdp(self.gamma, self._collector.action_names, self._collector.observation_names)

    def learn(self, total_timesteps: int, progress_bar: bool = False) -> Self:
        """Take this many more steps. Learning in pieces gives the same result as learning at once."""
        end = self.num_timesteps + whole_number("total_timesteps", total_timesteps, least=0)
        if end > MAX_STEPS:
            raise ValueError(f"that makes {end:,} steps; the agent keeps them all, up to {MAX_STEPS:,}")
        with tqdm(total=total_timesteps, unit="step", unit_scale=True, disable=not progress_bar) as bar:
            while True:
                now, due = self.num_timesteps, next_fit(self._fitted_steps)
                if now == due:
                    self._fit_and_plan()
                    bar.set_postfix(states=self._fitted.factors.n_states)
                elif now < end:
                    self._collector.collect(self._behavior(), min(end, due, now + PROGRESS_EVERY), cut=due)
                    bar.update(self.num_timesteps - now)
                else:
                    return self

    def predict(
        self, observation: Any, state: Any = None, episode_start: Any = None, deterministic: bool = False
    ) -> tuple[Any, LatentState]:
        """The action for one observation, or those for a batch, and the state to pass back.

        The policy is always deterministic.
        """
        symbols = self._symbols.numbers(observation)
        seen = symbols.ravel()
        beliefs = self._fitted.factors.start[seen]
        if state is not None:
            going_on = np.flatnonzero(~(np.zeros(len(seen), bool) | np.asarray(episode_start, bool)))
            before, taken = np.asarray(state[0], np.float32), np.ravel(state[1]) - self._first_action
            in_range = ((taken >= 0) & (taken < len(self._dense.reward))).all()
            if before.shape != beliefs.shape or taken.shape != seen.shape or not in_range:
                raise ValueError(
                    f"the state should be one that this agent returned for {len(seen)} observations, "
                    "since it last learned"
                )
            beliefs[going_on] = update_beliefs(
                self._dense, before[going_on], taken[going_on].astype(np.int64), seen[going_on]
            )
        actions = best_actions(beliefs, *self._plan) + self._first_action
        exact = beliefs / beliefs.sum(axis=1, keepdims=True, dtype=float)
        return actions.reshape(symbols.shape).copy()[()], LatentState(exact, actions)

    def diagnose(self) -> dict[str, float]:
        """Metrics of the latest fit and its plan. There are none before the first."""
        return dict(self._metrics)

    def state_dict(self) -> dict[str, Any]:
        """All that learning changes, as arrays and JSON values."""
        return {
            "collector": self._collector.state_dict(),
            "search": self._search.state_dict(),
            "fitted": self._fitted,
            "plan": self._plan,
            "routes": self._routes,
            "fitted_steps": self._fitted_steps,
            "metrics": self.diagnose(),
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Go on from `state`: exactly, if a seed and the actions decide the env's episode."""
        fitted, plan = FittedModel.restore(*state["fitted"]), AlphaVectors(*state["plan"])
        n_actions, n_states = len(self._collector.action_names), fitted.factors.n_states
        # Compiled code does not check its indices.
        if (
            (fitted.n_observations, len(fitted.factors.transition)) != (self._symbols.count, n_actions)
            or plan.vectors.shape != (n_states, len(plan.actions))
            or not np.isin(plan.actions, range(n_actions)).all()
        ):
            raise ValueError("the state was saved with other observations or actions, or is damaged")
        self._collector.load_state_dict(state["collector"])
        self._search.load_state_dict(state["search"])
        self._adopt(fitted)
        self._plan, self._routes = plan, state["routes"] and Routes(*state["routes"])
        self._fitted_steps, self._metrics = state["fitted_steps"], dict(state["metrics"])

    def save(self, path: str | Path) -> None:
        """Write the agent and its episodes, but not its env, to exactly `path`."""
        arguments = {"seed": self.seed, "gamma": self.gamma, "max_states": self.max_states}
        content = {"latent": arguments, "spaces": _spaces(self.env), "state": self.state_dict()}
        write_arrays(path, content, FORMAT, compress=True)

    @classmethod
    def load(cls, path: str | Path, env: gym.Env | str | None = None) -> Self:
        """Open a saved agent. Without `env` it can predict, but not learn."""
        content = read_arrays(path, FORMAT)
        if "latent" not in content:
            raise ValueError(f"{path} is not a saved LatentAgent")
        saved = NoEnv(content["spaces"])
        agent = cls(saved if env is None else env, **content["latent"])
        if _spaces(agent.env) != content["spaces"]:
            raise ValueError(
                f"the agent was saved with {saved.observation_space} observations and {saved.action_space} "
                f"actions; the env has {agent.env.observation_space} and {agent.env.action_space}"
            )
        agent.load_state_dict(content["state"])
        return agent

    def _behavior(self) -> Any:
        if self._routes is None:
            return lambda _, rng: wander(len(self._dense.reward), rng)
        exploiting = EXPLOITING_EPISODES[self._fitted_steps >= REFINING_FROM]
        return Explorer(self._dense, self._fitted.factors.start, self._plan, self._routes, exploiting)

    def _fit_and_plan(self) -> None:
        episodes, rng = self.episodes, self._generator("fit", self.num_timesteps)
        corpus, search = Corpus(episodes), copy.copy(self._search)  # an interruption changes nothing
        search.read(corpus)
        for cycle in range(MOST_CYCLES):
            before = search.log_likelihood
            search.cycle(rng, faint=episodes.n_steps >= REFINING_FROM and cycle == 0)
            if search.log_likelihood - before < WORTH_ANOTHER_CYCLE:
                break
        fitted, counts = search.finish()
        dense, start = fitted.dense(min(self.gamma, HIGHEST_PLANNING_GAMMA)), fitted.factors.start
        plan = _plan_along_episodes(dense, start, episodes, rng)
        routes = find_routes(dense, counts.transition.sum(axis=2), rng)
        recent = episodes.lengths.cumsum() > self._fitted_steps
        self._metrics = {
            "rollout/return_mean": float(episodes.returns(self.gamma)[recent].mean()),
            "latent/states": counts.n_states,
            "latent/log_likelihood": search.log_likelihood,
            "latent/memoryless_log_likelihood": memoryless_log_likelihood(corpus),
            "latent/planned_value": float(
                (start[episodes.first_observations[recent]] @ plan.vectors).max(axis=1).mean()
            ),
        }
        self._adopt(fitted)
        self._search, self._plan, self._routes, self._fitted_steps = search, plan, routes, episodes.n_steps

    def _adopt(self, fitted: FittedModel) -> None:
        self._fitted, self._dense = fitted, fitted.dense(min(self.gamma, HIGHEST_PLANNING_GAMMA))
        vars(self).pop("model", None)

    def _generator(self, purpose: str, index: int = 0) -> np.random.Generator:
        return np.random.default_rng(np.random.SeedSequence(self.seed, spawn_key=(index, *purpose.encode())))


def next_fit(steps: int) -> int:
    """The first step after `steps` at which the agent fits. Each is about a quarter past the last."""
    return next(due for power in count() for base in FIT_AT if (due := base * 10**power) > steps)


def _plan_along_episodes(
    model: DenseModel, start: np.ndarray, episodes: Episodes, rng: np.random.Generator
) -> AlphaVectors:
    """A model from more steps deserves a better plan, so the backups grow with them, up to a limit."""
    depth = int(min(max(3 / (1 - model.discount), 30), episodes.lengths.max(), 300))
    n_walks = int(np.clip(8 * episodes.n_steps**0.5 / depth, 10, 80))
    ends, walks = episodes.lengths.cumsum(), []
    for i in rng.integers(len(ends), size=n_walks):
        steps = slice(ends[i] - episodes.lengths[i], ends[i])
        belief = start[episodes.first_observations[i]]
        walks.append(Walk(belief, episodes.actions[steps][:depth], episodes.observations[steps][:depth]))
    return plan_along(model, walks, depth, rng)


def _spaces(env: gym.Env) -> list:
    return [space_to_json(env.observation_space), space_to_json(env.action_space)]
