"""Sampled returns for a model without a table: of the blind policies, and of a planner."""

from __future__ import annotations

from typing import Any

import numpy as np

from agents.core.agent import TrackerAgent
from agents.core.evaluation import MAX_UNLIMITED_STEPS, Evaluation, evaluate
from agents.core.trackers import NoTracker
from agents.planning.expanders import looks_ahead
from agents.planning.online import OnlinePlanner
from agents.planning.simulation import Simulation
from pomdp_gym.env import Model, POMDPEnv
from pomdp_gym.generative import GenerativePOMDP

EPISODES, TRIAL_EPISODES = 1000, 100
FINALISTS, FEWEST_TRIALS = 32, 4  # among the actions to repeat, and the episodes in which each is first tried
MAX_ENTRIES = 2**22  # of the masks of a batch
FEWEST_EPISODES = 30
# Without and with a `lookahead`, which is far cheaper:
SIMULATIONS = {False: 10, True: 40}  # for each iteration that an offline planner would get
SEARCHES = {False: 3000, True: 15_000}  # in all the episodes of one estimate


class BlindPolicy(TrackerAgent):
    """Repeats one action while it is allowed. Otherwise, or with None, it takes any allowed one."""

    tracker = NoTracker()

    def __init__(self, env: Any, repeated: int | None = None) -> None:
        self.observation_space, self.action_space = env.observation_space, env.action_space
        self.repeated = repeated

    def preferences(self, beliefs: Any, times: np.ndarray, allowed: np.ndarray) -> np.ndarray:
        draws = np.random.random(allowed.shape)  # noqa: NPY002, for evaluate seeds it
        if self.repeated is not None:
            draws[:, self.repeated] = 1
        return draws


def sampled_baselines(
    model: GenerativePOMDP, horizon: int | None, discount: float, seed: int
) -> tuple[Evaluation, Evaluation]:
    """The random policy's return, and the blind baseline's, which is chosen on other episodes."""
    env = POMDPEnv(model)

    def play(repeated: int | None, episodes: int, seed: int) -> Evaluation:
        return evaluate(BlindPolicy(env, repeated), env, episodes, seed, discount=discount, horizon=horizon)

    random = play(None, EPISODES, seed)
    best = play(_best_repeated(model, horizon, discount, seed), EPISODES, seed)
    return random, max(random, best, key=lambda result: result.mean)


def _best_repeated(model: GenerativePOMDP, horizon: int | None, discount: float, seed: int) -> int:
    """Every action is tried. Where there are many, the best quarter go on to more episodes, and so on."""
    simulation, actions = Simulation(model), np.arange(model.n_actions)
    rng = np.random.default_rng(np.random.SeedSequence(seed, spawn_key=(int.from_bytes(b"blind"),)))
    batch = max(1, MAX_ENTRIES // (model.n_actions if simulation.has_masks else 256))
    while len(actions) > 1:
        episodes = int(np.clip(FINALISTS * TRIAL_EPISODES // len(actions), FEWEST_TRIALS, TRIAL_EPISODES))
        parts = np.array_split(np.repeat(actions, episodes), -(-len(actions) * episodes // batch))
        returns = np.concatenate([_repeating(simulation, part, horizon, discount, rng) for part in parts])
        ranks = np.argsort(-returns.reshape(-1, episodes).mean(axis=1), kind="stable")
        actions = actions[ranks[: len(actions) // 4 if len(actions) > FINALISTS else 1]]
    return int(actions[0])


def _repeating(
    simulation: Simulation, repeated: np.ndarray, horizon: int | None, discount: float, rng: Any
) -> np.ndarray:
    """The return of one episode of `BlindPolicy` for each of the `repeated` actions."""
    states, _ = simulation.starts(len(repeated), rng)
    rows, returns = np.arange(len(repeated)), np.zeros(len(repeated))
    for time in range(horizon or MAX_UNLIMITED_STEPS):
        actions = repeated[rows]
        if simulation.has_masks:
            allowed = simulation.allowed(states)
            others = (allowed + rng.random(allowed.shape)).argmax(axis=1)
            actions = np.where(allowed[np.arange(len(rows)), actions], actions, others)
        states, _, rewards, terminated = simulation.steps(states, actions, rng)
        returns[rows] += discount**time * rewards
        rows, states = rows[~terminated], states[~terminated]
        if not len(rows):
            break
    return returns


def usual_simulations(model: Model, iterations: int = 25) -> int:
    return SIMULATIONS[looks_ahead(model)] * iterations


def affordable_episodes(planner: OnlinePlanner, horizon: int | None, seed: int) -> int:
    """How many episodes the planner can play in a minute or so, going by the length of three."""
    count = 0

    def count_step() -> None:
        nonlocal count
        count += 1

    evaluate(planner, POMDPEnv(planner.model), 3, seed + 1, horizon=horizon, on_step=count_step)
    return int(np.clip(3 * SEARCHES[looks_ahead(planner.model)] // count, FEWEST_EPISODES, EPISODES))
