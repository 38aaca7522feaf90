"""An agent that fits a POMDP to its own episodes, and plans in it."""

from __future__ import annotations

import copy
from itertools import count
from typing import Any, Self

import gymnasium as gym
import numpy as np
from tqdm.auto import tqdm

from agents.core.shell import DiscreteAgent
from agents.latent import upgrade
from agents.latent.collector import Behavior, Collector
from agents.latent.corpus import FEWEST_PIECES, Corpus
from agents.latent.episodes import MAX_STEPS, Episodes, check_symbol_counts
from agents.latent.exploration import Explorer, Routes, find_routes, wander
from agents.latent.fitted import FittedModel
from agents.latent.masks import Availability
from agents.latent.memoryless import Memoryless
from agents.latent.search import StateSearch
from agents.latent.settings import DEFAULT_STATES, LatentSettings
from agents.latent.solution import Solution, plan_along_episodes
from agents.latent.spaces import coder_for
from agents.latent.tracker import FittedBelief
from agents.planning.plan import best_allowed
from agents.planning.point_based import best_actions
from pomdp_gym._checks import whole_number
from pomdp_gym.model import POMDP

FIT_AT = (1000, 1250, 1500, 2000, 2500, 3000, 4000, 5000, 6000, 8000)  # steps, and these times 10, 100...
MOST_CYCLES, WORTH_ANOTHER_CYCLE = 2, 0.005  # for each fit; nats for each held-out step
# From this step on, what is left to learn is mostly the model's errors along the plan's own path.
REFINING_FROM = 300_000
EXPLOITING_EPISODES = (0.25, 0.65)  # their share before that step, and after it
PROGRESS_EVERY = 5000


class LatentAgent(DiscreteAgent):
    """Collects episodes, fits a POMDP to all of them, plans in it, and goes round again.

    `env` is a Gymnasium env or its id, with discrete actions. The agent explores by the fit that it made at
    the last of fixed steps. What it shows and predicts is brought up to its latest step.
    """

    FORMAT, KIND, ARGUMENTS = upgrade.FORMAT, "LatentAgent", "latent"

    def __init__(
        self,
        env: gym.Env | str,
        seed: int | None = None,
        *,
        gamma: float | None = None,
        max_states: int = DEFAULT_STATES,
        previous_reward: bool = False,
    ) -> None:
        settings = LatentSettings(gamma, max_states, previous_reward)
        super().__init__(env, seed, gamma, coder_for)
        self.max_states = settings.max_states
        self.previous_reward = settings.previous_reward
        counts = self._player.n_actions, self._player.symbols.count
        check_symbol_counts(*counts)
        self._collector = Collector(self._player, np.random.default_rng(self._stream("collect")))
        self._search = StateSearch(self.max_states)
        self._routes: Routes | None = None
        self._model: POMDP | None = None
        self._scheduled = Solution.ignorant(*counts)
        self._show(self._scheduled)

    @property
    def num_timesteps(self) -> int:
        return self._collector.n_steps

    @property
    def episodes(self) -> Episodes:
        """Every step that the agent has taken."""
        return self._collector.episodes()

    @property
    def model(self) -> POMDP:
        """The fit to every step so far. Under 12 steps, it has one state and no rewards."""
        fitted, collector = self._latest().fitted, self._collector
        if self._model is None:
            self._model = fitted.pomdp(self.gamma, collector.action_names, collector.observation_names)
        return self._model

    @property
    def tracker(self) -> FittedBelief:
        self._latest()
        return self._tracker

    @property
    def exploring_metrics(self) -> dict[str, float]:
        """Those of `diagnose`, for the fit that the agent explores by. They cost nothing."""
        return dict(self._scheduled.metrics)

    def learn(self, total_timesteps: int, progress_bar: bool = False) -> Self:
        """Take this many more steps. Learning in pieces gives the same result as learning at once."""
        end = self.num_timesteps + whole_number("total_timesteps", total_timesteps, least=0)
        if end > MAX_STEPS:
            raise ValueError(f"that makes {end:,} steps; the agent keeps them all, up to {MAX_STEPS:,}")
        with tqdm(total=total_timesteps, unit="step", unit_scale=True, disable=not progress_bar) as bar:
            while True:
                now, due = self.num_timesteps, next_fit(self._scheduled.steps)
                if now == due:
                    self._fit_on_schedule()
                    bar.set_postfix(states=self._scheduled.fitted.factors.n_states)
                elif now < end:
                    self._collector.collect(self._behavior(), min(end, due, now + PROGRESS_EVERY), cut=due)
                    bar.update(self.num_timesteps - now)
                else:
                    return self

    def preferences(self, beliefs: np.ndarray, times: np.ndarray, allowed: np.ndarray) -> np.ndarray:
        plan = self._latest().plan
        actions = best_allowed(best_actions(beliefs.astype(np.float32), *plan), allowed, beliefs, *plan)
        return actions[:, None] == np.arange(self._player.n_actions)

    def traced_step(self) -> Any:
        """Its step in torch, for `export`."""
        from agents.latent.traced import traced_latent

        return traced_latent(self, *self._latest()[:2], has_symbols=self._player.symbols.count > 1)

    def diagnose(self) -> dict[str, float]:
        """Metrics of `model` and its plan."""
        return dict(self._latest().metrics)

    def state_dict(self) -> dict[str, Any]:
        return {
            "collector": self._collector.state_dict(),
            "search": self._search.state_dict(),
            "routes": self._routes,
            "solution": self._scheduled,
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Go on from `state`: exactly, if a seed and the actions decide the env's episode."""
        state = upgrade.upgraded(state)
        self._scheduled = self._restored(state["solution"])
        self._collector.load_state_dict(state["collector"])
        self._search.load_state_dict(state["search"])
        self._routes = state["routes"] and Routes(*state["routes"])
        self._show(self._scheduled)

    def _content(self) -> dict[str, Any]:
        arguments = {"seed": self.seed, "gamma": self.gamma, "max_states": self.max_states}
        arguments["previous_reward"] = self.previous_reward
        latest = self._latest()
        return {"latent": arguments, "latest": None if latest.fitted is self._scheduled.fitted else latest}

    @classmethod
    def _from_content(cls, env: gym.Env, content: dict[str, Any]) -> Self:
        agent = cls(env, **content["latent"])
        agent.load_state_dict(content["state"])
        latest = agent._restored(content["latest"]) if content.get("latest") else agent._scheduled
        agent._show(latest._replace(steps=agent.num_timesteps))  # it acts as it did when it was saved
        return agent

    def _restored(self, stored: list) -> Solution:
        return Solution.restore(stored, self._player.n_actions, self._player.symbols.count)

    def _behavior(self) -> Behavior:
        if self._routes is None:
            return lambda _, rng: wander(self._player.n_actions, rng)
        fitted, plan, _, steps = self._scheduled
        exploiting = EXPLOITING_EPISODES[steps >= REFINING_FROM]
        return Explorer(self._tracker_of(fitted), self._player.n_actions, plan, self._routes, exploiting).act

    def _tracker_of(self, fitted: FittedModel) -> FittedBelief:
        return FittedBelief(fitted, self._player.symbols, self._player.first_action, self.previous_reward)

    def _fit_on_schedule(self) -> None:
        rng = np.random.default_rng(self._stream("fit", self.num_timesteps))
        search, solution, tried, availability = self._fit(MOST_CYCLES, rng)
        model = availability.restricted(solution.fitted.dense(self.gamma))
        routes = find_routes(model, tried, availability.shares, rng)
        self._search, self._scheduled, self._routes = search, solution, routes
        self._show(solution)

    def _latest(self) -> Solution:
        """The fit to every step. It is made when it is needed, and later learning does not build on it."""
        if self.num_timesteps > max(self._shown.steps, FEWEST_PIECES - 1):
            rng = np.random.default_rng(self._stream("fit", self.num_timesteps))
            # A fit on schedule has seen three quarters of the steps, so its states need no new search.
            self._show(self._fit(0 if self._scheduled.steps else MOST_CYCLES, rng)[1])
        return self._shown

    def _fit(
        self, cycles: int, rng: np.random.Generator
    ) -> tuple[StateSearch, Solution, np.ndarray, Availability]:
        """The search after the new steps, its solution, and how often each action was tried and allowed."""
        episodes, search = self.episodes, copy.copy(self._search)  # an interruption changes nothing
        search.read(Corpus(episodes, self.seed, search.channels))
        if episodes.columns:
            search.choose_channels(rng)
        for cycle in range(cycles):
            before = search.log_likelihood
            search.cycle(rng, faint=episodes.n_steps >= REFINING_FROM and cycle == 0)
            if search.log_likelihood - before < WORTH_ANOTHER_CYCLE:
                break
        fitted, counts = search.finish(rng)
        model = fitted.dense(self.gamma, self.previous_reward)
        forbidden = self._collector.forbidden()
        availability = Availability.of(fitted, episodes, forbidden, self.previous_reward, rng)
        plan = plan_along_episodes(availability.restricted(model), fitted, episodes, rng, seeks_prizes=True)
        plan = availability.with_every_action(plan, model)
        recent = episodes.lengths.cumsum() > self._scheduled.steps
        first_beliefs = fitted.first_beliefs(
            episodes.first_observations[recent], fitted.cells(episodes.first_readings[recent])
        )
        metrics = {
            "rollout/return_mean": float(episodes.returns(self.gamma)[recent].mean()),
            "latent/states": counts.n_states,
            "latent/log_likelihood": search.log_likelihood,
            "latent/memoryless_log_likelihood": Memoryless(search.trainer.corpus).log_likelihood,
            "latent/planned_value": float((first_beliefs @ plan.vectors).max(axis=1).mean()),
        }
        solution = Solution(fitted, plan, metrics, episodes.n_steps)
        return search, solution, counts.transition.sum(axis=2), availability

    def _show(self, solution: Solution) -> None:
        self._tracker = self._tracker_of(solution.fitted)
        self._shown = solution
        self._model = None


def next_fit(steps: int) -> int:
    """The first step after `steps` at which the agent fits. Each is about a quarter past the last."""
    return next(due for power in count() for base in FIT_AT if (due := base * 10**power) > steps)
