"""Whether the interval of `Fit.recommend` holds the real return, over logs from eight simulated systems.

It prints a CSV row for each log, and then a summary on stderr.
"""

import argparse
import sys
import time
import warnings
from collections.abc import Iterator

import numpy as np
import pandas as pd
from rows import print_row
from systems import TUNING, UNTUNED, Actor, Category, Step, System, with_noise

from agents.latent import Advice, Episodes, fit_pomdp, read_log
from agents.latent.filtering import advance_each
from agents.planning.point_based import best_actions

SIZES = 10, 15, 30, 50, 100, 300, 1000
# How much each forgets at a step, and how often it acts at random. The expert leaves almost nothing to gain.
OPERATORS = {"random": (0, 1.0), "habitual": (0.4, 0.15), "rigid": (0.4, 0.02), "expert": (0, 0.02)}
N_PLAYED = 4000


def operator(system: System, name: str, rng: np.random.Generator) -> Actor:
    forgetting, noise = OPERATORS[name]
    return with_noise(system.planner(forgetting), noise, len(system.actions), rng)


def logged(system: System, actor: Actor, n: int, rng: np.random.Generator) -> Episodes:
    return read_log(system.log(actor, n, rng), observation=[sensor.name for sensor in system.sensors])


def advised(advice: Advice, system: System, log: Episodes) -> Actor:
    """The exported policy, for a batch of episodes."""
    fitted, plan, *_ = advice.candidate
    to_system = np.array([system.actions.index(name) for name in log.action_names])
    beliefs = taken = np.zeros(0)

    def numbered(sensor: Category, names: tuple[str, ...], values: np.ndarray) -> np.ndarray:
        numbers = np.array([*(names.index(v) if v in names else np.nan for v in sensor.values), np.nan])
        return numbers[np.nan_to_num(values, nan=-1).astype(int)]

    def act(step: Step) -> np.ndarray:
        nonlocal beliefs, taken
        readings, symbols = step.readings.copy(), np.zeros(len(step.going), np.int64)
        for i, sensor in enumerate(system.sensors):
            if isinstance(sensor, Category):
                names = log.columns[i].categories if log.columns else log.observation_names
                readings[:, i] = numbered(sensor, names, readings[:, i])
        if system.sensors and not log.columns:
            symbols = np.nan_to_num(readings[:, 0], nan=-1).astype(np.int64)
        if step.actions is None:
            openings = np.where(system.shows_first & (symbols >= 0), symbols, fitted.n_observations)
            beliefs = fitted.first_beliefs(openings, fitted.cells(readings))
        else:
            advance_each(fitted.factors, beliefs, fitted.evidence(taken, symbols, readings, step.rewards))
        taken = best_actions(beliefs, *plan)
        return to_system[taken]

    return act


def rows(makers: list, seeds: list[int]) -> Iterator[dict]:
    for make in makers:
        system, number = make(), [*TUNING, *UNTUNED].index(make)
        rng = np.random.default_rng(number)
        facts = {
            "blind": system.blind_return(),
            "planner": system.returns(system.planner(), 20_000, rng).mean(),
        }
        for name in OPERATORS:
            own = system.returns(operator(system, name, rng), 20_000, rng).mean()
            for seed, size in ((seed, size) for seed in seeds for size in SIZES):
                rng = np.random.default_rng([seed, number, size, *name.encode()])
                log, began = logged(system, operator(system, name, rng), size, rng), time.process_time()
                row = {"system": make.__name__, "tuned": make in TUNING, "operator": name, "episodes": size}
                row |= {"seed": seed, **facts, "operators_return": own}
                fit = fit_pomdp(log, system.discount, seed)
                if np.ptp(log.rewards) == 0:
                    print(f"no advice, since all rewards are equal: {row}", file=sys.stderr)
                    continue
                advice = fit.recommend(system.steps)
                row |= {"states": fit.counts.n_states, "cpu_seconds": time.process_time() - began}
                row |= {key: getattr(advice, key) for key in ("logged", "low", "estimate", "high", "is_gain")}
                row["real"] = system.returns(advised(advice, system, log), N_PLAYED, rng).mean()
                yield {key: round(float(x), 3) if isinstance(x, float) else x for key, x in row.items()}


def summary(table: pd.DataFrame) -> pd.DataFrame:
    is_mixed = (table.episodes == 1000) & (table.operator == "random")
    width = (table.high - table.low) / (table.planner - table.blind)
    columns = {
        "logs": table.real.notna().groupby(table.tuned).sum(),
        "covered": table.real.between(table.low, table.high).groupby(table.tuned).mean(),
        "called a gain": table.is_gain.groupby(table.tuned).sum(),
        "of those, worse": (table.is_gain & (table.real < table.operators_return)).groupby(table.tuned).sum(),
        "median width, 1,000 random episodes": width[is_mixed].groupby(table.tuned).median(),
    }
    return pd.DataFrame(columns)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, nargs="+", default=[303])
    parser.add_argument("--tuning", action="store_true", help="only the systems that may be tuned on")
    options = parser.parse_args()
    warnings.simplefilter("ignore", UserWarning)
    done = []
    for row in rows([*TUNING] if options.tuning else [*TUNING, *UNTUNED], options.seeds):
        done.append(row)
        print_row(row, header=len(done) == 1)
    print(summary(pd.DataFrame(done)).to_string(), file=sys.stderr)
