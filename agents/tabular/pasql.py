"""Periodic agent-state based Q-learning (Sinha, Geist and Mahajan, 2024), and a search over its behaviors."""

from __future__ import annotations

import copy
import math
from contextlib import ExitStack, closing
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import gymnasium as gym
import numpy as np
from numpy.typing import ArrayLike
from tqdm.auto import tqdm

from agents.core.lookup import find_time_limit
from agents.core.shell import DiscreteAgent
from agents.tabular.agent_state import AgentState, Controller, Window, make_state_update
from agents.tabular.checks import check_table_size, periodic_policy
from agents.tabular.diagnostics import Diagnostics
from agents.tabular.limit import pasql_limit
from agents.tabular.loops import CompiledLoop, GymLoop, Loop
from agents.tabular.modeled_env import find_modeled_env
from agents.tabular.policies import learned_policy, with_exact_ties
from agents.tabular.q_table import QTable
from agents.tabular.rule import Rule
from agents.tabular.search import propose_behavior
from agents.tabular.settings import PASQLSettings
from agents.tabular.tracker import TableTracker
from pomdp_gym._checks import whole_number

if TYPE_CHECKING:
    from matplotlib.figure import Figure

TAIL = 1e-4  # a rollout stops where the discount has fallen to this
UNDISCOUNTED_HORIZON = 1000
REPORTS = 50  # to the progress bar and TensorBoard, in one call of `learn`
LONGEST_PIECE = 10_000_000  # Ctrl-C cannot stop compiled code


class PASQL(DiscreteAgent):
    """Q-learning with one table for each phase t mod `period`, indexed by an agent state.

    `env` is a Gymnasium env or its id. `behavior` holds probabilities [L, Z, A], and `agent_state` is None
    (the last observation), a `Window` or a `Controller`. `PASQLSettings` explains the other numbers.
    """

    FORMAT, KIND, ARGUMENTS = 2, "PASQL agent", "arguments"

    def __init__(
        self,
        env: gym.Env | str,
        period: int = 1,
        behavior: ArrayLike | None = None,
        agent_state: AgentState = None,
        seed: int | None = None,
        *,
        epsilon: float = 1.0,
        gamma: float | None = None,
        step_size: float | None = None,
        step_exponent: float = 1.0,
        temperature: float = 0.0,
        tensorboard_log: str | Path | None = None,
    ) -> None:
        self._numbers: dict[str, Any] = {"epsilon": epsilon, "temperature": temperature}
        self._numbers |= {"step_size": step_size, "step_exponent": step_exponent}
        PASQLSettings(period, gamma=gamma, **self._numbers)  # checks them
        super().__init__(env, seed, gamma)
        self._numbers["gamma"] = self.gamma
        self._rule = Rule(**{name: float(value or 0) for name, value in self._numbers.items()})
        self.period, self.temperature = int(period), self._rule.temperature
        self.agent_state, self.tensorboard_log = agent_state, tensorboard_log

        player, n_actions = self._player, self._player.n_actions
        self._memory = make_state_update(agent_state, player.symbols.count, n_actions)
        self.tracker = TableTracker(self._memory, self.period, player.symbols, player.first_action)
        check_table_size(*(shape := (self.period, self._memory.size, n_actions)))
        self._table = QTable(
            np.full(shape, 1 / n_actions)
            if behavior is None
            else periodic_policy("behavior", behavior, shape)
        )
        modeled = find_modeled_env(self.env, agent_state)
        self.compiled = modeled is not None
        self._diagnostics = None if modeled is None else Diagnostics(modeled, self.period, self._rule)
        self._loop: Loop = GymLoop(player, self._memory) if modeled is None else CompiledLoop(modeled)
        self._loop.restart(self._stream("learn"))
        self.num_timesteps = 0
        self.training_return: float | None = None

    @property
    def q(self) -> np.ndarray:
        """The action values, [L, Z, A]."""
        return self._table.q

    @property
    def visits(self) -> np.ndarray:
        """How often each entry of `q` was updated."""
        return self._table.visits

    @property
    def behavior(self) -> np.ndarray:
        return self._table.behavior

    @property
    def policy(self) -> np.ndarray:
        """The learned policy as probabilities [L, Z, A]: greedy, or the softmax if there is a temperature."""
        return learned_policy(self._candidate_q(), self.temperature)

    @property
    def horizon(self) -> int:
        """The steps of an episode that matter to its discounted return."""
        time_limit = find_time_limit(self.env)
        if self.gamma == 1:
            return time_limit or UNDISCOUNTED_HORIZON
        steps = math.ceil(math.log(TAIL) / math.log(max(self.gamma, TAIL)))
        return min(steps, time_limit or steps)

    def learn(self, total_timesteps: int, progress_bar: bool = False) -> Self:
        """Take this many more steps. Learning in pieces gives the same result as learning at once."""
        left = whole_number("total_timesteps", total_timesteps, least=0)
        reporting = progress_bar or self.tensorboard_log is not None
        piece = min(-(-left // REPORTS) if reporting else left, LONGEST_PIECE)
        total, episodes = 0.0, 0
        with ExitStack() as stack:
            bar = stack.enter_context(
                tqdm(total=left, unit="step", unit_scale=True, disable=not progress_bar)
            )
            if self.tensorboard_log is not None:
                from tensorboard.summary import Writer

                writer = stack.enter_context(closing(Writer(str(self.tensorboard_log))))
                # A copy, so that logging does not disturb the episode being learned from.
                spare_loop = copy.copy(self._loop) if self.compiled else copy.deepcopy(self._loop)
            while steps := min(piece, left):
                returns, ended = self._advance(steps)
                total, episodes, left = total + returns, episodes + ended, left - steps
                self.num_timesteps += steps
                bar.update(steps)
                if self.tensorboard_log is not None:
                    score = self._rollouts(spare_loop, self._table, max(piece // 5, self.horizon))
                    for tag, value in {"eval/return_mean": score, **self.diagnose()}.items():
                        writer.add_scalar(tag, value, self.num_timesteps)
        self.training_return = total / episodes if episodes else None
        return self

    def preferences(self, beliefs: np.ndarray, times: np.ndarray, allowed: np.ndarray) -> np.ndarray:
        phase, z = beliefs.T
        return with_exact_ties(self.q[phase, z])

    def traced_step(self) -> Any:
        """Its step in torch, for `export`."""
        from agents.tabular.traced import traced_table

        return traced_table(self, self._memory)

    def limit(self) -> np.ndarray:
        """`pasql_limit` for this agent: its model, behavior, agent state, time limit, γ and temperature."""
        if self._diagnostics is None:
            raise ValueError(
                "the limit needs an env that a model describes: a POMDPEnv without foreign wrappers"
            )
        if self._rule.epsilon < 1:
            raise ValueError(f"the limit needs a fixed behavior, so epsilon=1; found {self._rule.epsilon}")
        return pasql_limit(*self._diagnostics.arguments(self.behavior))

    def diagnose(self) -> dict[str, float]:
        """Metrics of the table, and on a known model its distance to the limit and its exact return."""
        exact = {} if self._diagnostics is None else self._diagnostics.metrics(self._table)
        return {"pasql/visited_share": float(np.count_nonzero(self.visits) / self.visits.size), **exact}

    def plot_iterates(self, path: str | Path | None = None) -> Figure:
        """Q against steps, with the limit where there is one. The figure is saved if `path` is given."""
        from agents.tabular.plot import iterates_figure

        limit = None if self._diagnostics is None else self._diagnostics.limit(self.behavior)
        figure = iterates_figure(self._table, limit)
        if path is not None:
            figure.savefig(path)
        return figure

    def state_dict(self) -> dict[str, Any]:
        """Copies of all that learning changes, as arrays and JSON values."""
        return {
            "steps": self.num_timesteps,
            "table": self._table.state_dict(),
            "loop": self._loop.state_dict(),
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Go on from `state`: exactly in the compiled loop, and otherwise with a new episode."""
        self._table, self.num_timesteps = QTable.restore(state["table"], self.q.shape), int(state["steps"])
        self._loop.load_state_dict(state["loop"])

    def _content(self) -> dict[str, Any]:
        content: dict[str, Any] = {"arguments": self._arguments()}
        if isinstance(self.agent_state, Window):
            content["window"] = vars(self.agent_state)
        elif isinstance(self.agent_state, Controller):
            content["controller"] = {name: np.asarray(t, int) for name, t in vars(self.agent_state).items()}
        return content

    @classmethod
    def _from_content(cls, env: gym.Env, content: dict[str, Any]) -> PASQL:
        arguments = content["arguments"]
        for name, kind in (("window", Window), ("controller", Controller)):
            if name in content:
                arguments["agent_state"] = kind(**content[name])
        agent = (BehaviorSearch if "trial_steps" in arguments else PASQL)(env, **arguments)
        agent.load_state_dict(content["state"])
        return agent

    def _arguments(self) -> dict[str, Any]:
        return {"period": self.period, "seed": self.seed, **self._numbers}

    def _candidate_q(self) -> np.ndarray:
        """`q`. Under masks, an action that was never taken in a visited agent state counts as forbidden."""
        if not self.needs_masks:
            return self.q
        return np.where((self.visits == 0) & self.visits.any(axis=-1, keepdims=True), -np.inf, self.q)

    def _advance(self, steps: int) -> tuple[float, int]:
        return self._table.learn(self._loop, self._rule, steps)

    def _rollouts(self, loop: Loop, table: QTable, steps: int) -> float:
        """The mean return of the table's policy in `steps` steps. Every call has the same random numbers."""
        loop.restart(self._stream("rollouts"), min(self.horizon, steps))
        policy, rule = learned_policy(table.q, self.temperature), self._rule._replace(epsilon=1.0)
        total, episodes = loop.run(table.q, table.visits, policy, rule, steps, learn=False)
        return total / episodes


class BehaviorSearch(PASQL):
    """Runs PASQL afresh under one behavior after another, and keeps the policy that does best in rollouts.

    Each behavior after the first is a mutated, softened copy of the best greedy policy so far. `q`,
    `behavior` and `predict` are those of the best trial. The arguments are PASQL's, and `trial_steps`.
    """

    def __init__(self, *args: Any, trial_steps: int = PASQLSettings.trial_steps, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.trial_steps = whole_number("trial_steps", trial_steps, least=5)
        self.scores: list[float] = []  # each finished trial's mean return in rollouts
        self.best_score = -np.inf
        self._trial = self._table

    def diagnose(self) -> dict[str, float]:
        metrics = super().diagnose()
        if self.scores:
            metrics |= {"search/best_return": self.best_score, "search/trials": len(self.scores)}
        return metrics

    def state_dict(self) -> dict[str, Any]:
        return {**super().state_dict(), "scores": np.array(self.scores), "trial": self._trial.state_dict()}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        super().load_state_dict(state)
        self.scores = np.asarray(state["scores"]).tolist()
        self.best_score = max(self.scores, default=-np.inf)
        self._trial = QTable.restore(state["trial"], self.q.shape) if self.scores else self._table

    def _arguments(self) -> dict[str, Any]:
        return {**super()._arguments(), "trial_steps": self.trial_steps}

    def _advance(self, steps: int) -> tuple[float, int]:
        """A trial's rollouts are taken all at once, when the count of steps reaches the trial's end."""
        total, episodes, end = 0.0, 0, self.num_timesteps + steps
        rollout_steps = self.trial_steps // 5
        while True:
            spent = end - len(self.scores) * self.trial_steps
            due = min(spent, self.trial_steps - rollout_steps) - self._trial.steps
            returns, ended = self._trial.learn(self._loop, self._rule, due)
            total, episodes = total + returns, episodes + ended
            if spent < self.trial_steps:
                return total, episodes
            score = self._rollouts(self._loop, self._trial, rollout_steps)
            # A tie moves too, so that the search can drift across a plateau.
            if score >= self.best_score:
                self._table, self.best_score = self._trial, score
            self.scores.append(score)
            rng = np.random.default_rng(self._stream("propose", len(self.scores)))
            self._trial = QTable(propose_behavior(self._candidate_q(), self.visits, rng))
            self._loop.restart(self._stream("learn", len(self.scores)))
