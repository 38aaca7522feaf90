"""Fits to real sensors: with awkward columns, beside hmmlearn, and in the latent agent.

The optional arguments name the parts to run. The part `hmmlearn` needs that package.
"""

import sys
import time
import warnings
from collections.abc import Callable

import numpy as np
import pandas as pd
from recommend import advised, operator
from rows import header, row
from systems import SystemEnv, draw, machine

from agents import LatentAgent, evaluate
from agents.latent import fit_pomdp, read_log

SEEDS = (500,)

Change = Callable[[pd.DataFrame, np.random.Generator], dict]
CHANGES: dict[str, Change] = {
    "as it is": lambda log, rng: {},
    "a constant": lambda log, rng: {"extra": 7.5},
    "uniform noise": lambda log, rng: {"extra": rng.random(len(log))},
    "two-peaked noise": lambda log, rng: {"extra": rng.normal(rng.choice([0, 8], len(log)))},
    "Cauchy noise": lambda log, rng: {"extra": rng.standard_cauchy(len(log))},
    "a random category": lambda log, rng: {"extra": rng.choice([*"abcde"], len(log))},
    "40 columns of noise": lambda log, rng: {f"extra{i}": rng.normal(size=len(log)) for i in range(40)},
    "a copy in other units": lambda log, rng: {"extra": (log.temperature * 1.8 + 32).round(1)},
    "a noisy copy": lambda log, rng: {"extra": rng.normal(log.vibration, 0.15)},
    "an alarm on a sensor": lambda log, rng: {"extra": np.where(log.vibration > 2, "on", "off")},
    "heavy tails": lambda log, rng: {"vibration": log.vibration + 0.2 * rng.standard_t(1.5, len(log))},
    "a skewed sensor": lambda log, rng: {"vibration": np.exp(log.vibration)},
    "spikes of 9999": lambda log, rng: {
        "temperature": log.temperature.mask(rng.random(len(log)) < 0.02, 9999)
    },
    "a sensor that is clipped": lambda log, rng: {"vibration": log.vibration.clip(lower=0.8)},
    "noisy rewards": lambda log, rng: {"reward": rng.normal(log.reward, 0.2)},
}


def awkward() -> None:
    system = machine()
    for name, change in CHANGES.items():
        for seed in SEEDS:
            rng = np.random.default_rng(seed)
            log = system.log(operator(system, "habitual", rng), 100, rng)
            fit = fit_pomdp(read_log(log.assign(**change(log, rng))), system.discount, seed)
            row(f"machine with {name}, seed {seed}", fit.counts.n_states, "states", "the system", 4)


def gaussian_chain(
    n_states: int, n_sensors: int, apart: float, shared: float, rng: np.random.Generator
) -> Callable:
    """Draws logs with one action. `shared` is the correlation of the sensors' noise."""
    transition = 0.85 * np.eye(n_states) + 0.15 * rng.dirichlet(np.ones(n_states), n_states)
    means, spreads = rng.normal(0, apart, (n_states, n_sensors)), rng.uniform(0.7, 1.3, (n_states, n_sensors))

    def log(n_episodes: int, n_steps: int = 100) -> pd.DataFrame:
        path = [rng.integers(n_states, size=n_episodes)]
        while len(path) < n_steps:
            path.append(draw(transition[path[-1]], rng))
        states = np.ravel(path, order="F")
        noise = rng.normal(size=(len(states), n_sensors + 1))
        noise = (1 - shared) ** 0.5 * noise[:, 1:] + shared**0.5 * noise[:, :1]
        table = pd.DataFrame(means[states] + spreads[states] * noise).add_prefix("obs_")
        return table.assign(episode=np.repeat(range(n_episodes), n_steps))

    return log


def hmmlearn() -> None:
    """Its search tries 1 to 8 states. Its best size is chosen on the later log itself, which favors it."""
    from hmmlearn.hmm import GaussianHMM

    chains = {"3 states, 1 sensor": (3, 1, 2, 0), "4 states, 3 sensors": (4, 3, 1, 0)}
    chains |= {
        "6 states, 4 sensors, far apart": (6, 4, 4, 0),
        "4 states, 3 correlated sensors": (4, 3, 1, 0.6),
    }
    for name, chain in chains.items():
        for seed in SEEDS:
            draw_log = gaussian_chain(*chain, np.random.default_rng(seed))
            logs = draw_log(200), draw_log(200)
            began = time.process_time()
            first, later = (read_log(log, action=[], reward=[]) for log in logs)
            fit = fit_pomdp(first, seed=seed)
            seconds, began, scores = time.process_time() - began, time.process_time(), []
            for size in range(1, 9):
                peer = GaussianHMM(
                    size,
                    "full" if chain[-1] else "diag",
                    n_iter=100,
                    random_state=seed,
                    implementation="scaling",
                )
                scores.append(peer.fit(first.readings, first.lengths).score(later.readings, later.lengths))
            label, best = f"{name}, seed {seed}", max(scores) / later.n_steps
            row(label, seconds, "CPU seconds", "GaussianHMM", time.process_time() - began)
            row(label, fit.score(later), "nats a step", "GaussianHMM", best)
            row(label, fit.counts.n_states, "states", "GaussianHMM", 1 + np.argmax(scores))


def machine_returns() -> None:
    """From a log of 100 episodes, and by the agent in 20,000 steps."""
    system = machine()
    planner = system.returns(system.planner(), 20_000, np.random.default_rng(0)).mean()
    for seed in SEEDS:
        rng = np.random.default_rng(seed)
        log = read_log(system.log(operator(system, "habitual", rng), 100, rng))
        advice = fit_pomdp(log, system.discount, seed).recommend()
        real = system.returns(advised(advice, system, log), 4000, rng).mean()
        row(f"recommended policy, seed {seed}", real, "return", "planner that sees rewards", planner)
        for previous_reward in (False, True):
            agent = LatentAgent(
                SystemEnv(system), seed, gamma=system.discount, previous_reward=previous_reward
            )
            real = evaluate(agent.learn(20_000), SystemEnv(system), 200, discount=system.discount).mean
            label = f"latent agent, previous_reward={previous_reward}, seed {seed}"
            row(label, real, "return", "planner that sees rewards", planner)


if __name__ == "__main__":
    warnings.simplefilter("ignore", UserWarning)
    parts = {"awkward": awkward, "hmmlearn": hmmlearn, "machine": machine_returns}
    header()
    for part in sys.argv[1:] or parts:
        parts[part]()
