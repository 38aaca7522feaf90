"""Whether the intervals of `Fit.recommend` hold, and whether its gains are real, on simulated logs.

It prints a CSV row for each log, and then a summary on stderr. `--summarize FILE` prints only that.
"""

import argparse
import sys
import time
import warnings
from collections.abc import Iterator
from itertools import product

import numpy as np
import pandas as pd
from rows import print_row
from rules import RULES
from systems import TUNING, UNTUNED, Actor, Category, Step, System, with_noise

from agents.latent import Advice, Episodes, fit_pomdp, read_log
from agents.latent.advice.recommending import recommend
from agents.latent.filtering import advance_each

SIZES = 20, 60, 150, 400
# How much each forgets at a step, and how often it acts at random. The expert leaves almost nothing to gain.
OPERATORS = {"random": (0, 1.0), "habitual": (0.4, 0.15), "rigid": (0.4, 0.02), "expert": (0, 0.02)}
N_PLAYED = 8000
KINDS = "policy", "rule", "operator", "gain", "gain_over_rule", "check", "check_of_rule", "check_of_gain"


def operator(system: System, name: str, rng: np.random.Generator) -> Actor:
    forgetting, noise = OPERATORS[name]
    return with_noise(system.planner(forgetting), noise, len(system.actions), rng)


def logged(system: System, actor: Actor, n: int, rng: np.random.Generator) -> Episodes:
    return read_log(system.log(actor, n, rng), **system.keywords)


def real_return(system: System, actor: Actor) -> float:
    """Every actor meets the same random numbers, so that the sign of a small gain is seldom wrong."""
    return system.returns(actor, N_PLAYED, np.random.default_rng(0)).mean()


def advised(advice: Advice, system: System, log: Episodes) -> Actor:
    """The exported policy, for a batch of episodes."""
    model, fitted, conditions = advice.study.model, advice.study.model.average, advice.study.model.conditions
    to_system = np.array([system.actions.index(name) for name in log.action_names])
    beliefs = taken = np.zeros(0)

    def numbered(values: tuple, names: tuple[str, ...], places: np.ndarray) -> np.ndarray:
        numbers = np.array([*(names.index(v) if v in names else np.nan for v in values), np.nan])
        return numbers[np.nan_to_num(places, nan=-1).astype(int)]

    def act(step: Step) -> np.ndarray:
        nonlocal beliefs, taken
        readings, symbols = step.readings.copy(), np.zeros(len(step.going), np.int64)
        for i, sensor in enumerate(system.sensors):
            if isinstance(sensor, Category):
                names = log.columns[i].categories if log.columns else log.observation_names
                readings[:, i] = numbered(sensor.values, names, readings[:, i])
        if system.sensors and not log.columns:
            symbols = np.nan_to_num(readings[:, 0], nan=-1).astype(np.int64)
        context = np.zeros((len(symbols), 0))
        if system.context:
            context = numbered(system.context.values, log.context_columns[0].categories, step.context)[
                :, None
            ]
        groups, readings = (
            conditions.groups(context),
            readings - conditions.offsets(context, readings.shape[1]),
        )
        if step.actions is None:
            openings = np.where(system.shows_first & (symbols >= 0), symbols, fitted.n_observations)
            beliefs = model.first_beliefs(openings, fitted.cells(readings), groups)
        else:
            evidence = fitted.evidence(taken, symbols, readings, step.rewards)
            advance_each(model.tables, beliefs, model.placed(evidence, groups))
        taken = advice.plan.actions(beliefs, groups, step.allowed[:, to_system])
        return to_system[taken]

    return act


def measured(system: System, log: Episodes, rule: type, seed: int, truths: dict) -> dict:
    """Each kind of interval, beside the real value. A check is the doubly robust interval."""
    began, fit = time.process_time(), fit_pomdp(log, system.discount, seed)
    # The same as two calls of fit.recommend, in half the time.
    advice, contest = recommend(fit.study(system.steps), None, rule)
    row = {"states": fit.counts.n_states, "cpu_seconds": time.process_time() - began}
    row |= {"gain_called": advice.is_gain, "gain_over_rule_called": contest.is_gain}
    real, margin = real_return(system, advised(advice, system, log)), advice.logged_margin
    intervals = {
        "policy": (advice.interval, real),
        "rule": (contest.against.interval, truths["rule"]),
        "operator": (advice.logged + np.array([-margin, 0, margin]), truths["operator"]),
        "gain": ((advice.gain_low, advice.gain, advice.gain_high), real - truths["operator"]),
        "gain_over_rule": ((contest.gain_low, contest.gain, contest.gain_high), real - truths["rule"]),
        "check": (advice.doubly_robust, real),
        "check_of_rule": (contest.against.doubly_robust, truths["rule"]),
        "check_of_gain": (advice.doubly_robust_gain, real - truths["operator"]),
    }
    for kind, ((low, _, high), truth) in intervals.items():
        row |= {f"{kind}_low": low, f"{kind}_high": high, f"{kind}_real": truth}
    return row


def rows(makers: list, seeds: list[int], sizes: list[int]) -> Iterator[dict]:
    for make in makers:
        system, number, rule = make(), [*TUNING, *UNTUNED].index(make), RULES[make.__name__]
        scale = real_return(system, system.planner()) - system.blind_return()
        truths = {"rule": real_return(system, system.following(rule))}
        for name in OPERATORS:
            truths["operator"] = real_return(system, operator(system, name, np.random.default_rng(1)))
            for seed, size in product(seeds, sizes):
                rng = np.random.default_rng([seed, number, size, *name.encode()])
                log = logged(system, operator(system, name, rng), size, rng)
                row = {"system": make.__name__, "tuned": make in TUNING, "operator": name, "episodes": size}
                row |= {"seed": seed, "scale": scale} | measured(system, log, rule, seed, truths)
                yield {key: round(float(x), 4) if isinstance(x, float) else x for key, x in row.items()}


def summary(table: pd.DataFrame) -> pd.DataFrame:
    def column(rows: pd.DataFrame) -> dict:
        found: dict = {"logs": len(rows)}
        for kind in KINDS:
            low, high, real = (rows[f"{kind}_{end}"] for end in ("low", "high", "real"))
            found[f"{kind}: held"] = f"{real.between(low, high).mean():.1%}"
            found[f"{kind}: median width"] = f"{((high - low) / rows.scale).median():.2f}"
        for kind in ("gain", "gain_over_rule"):
            called, is_real = rows[f"{kind}_called"], rows[f"{kind}_real"] > 0
            found[f"{kind}: real ones called"] = f"{(called & is_real).sum()} of {is_real.sum()}"
            found[f"{kind}: called and false"] = f"{(called & ~is_real).sum()} of {called.sum()}"
        is_apart, is_real = rows.policy_low > rows.operator_high, rows.gain_real > 0
        found["gain: real ones with intervals apart"] = f"{(is_apart & is_real).sum()} of {is_real.sum()}"
        return found

    parts = {"all": table, "tuned on": table[table.tuned], "not tuned on": table[~table.tuned]}
    parts |= dict(iter(table.groupby("operator", sort=False))) | dict(iter(table.groupby("episodes")))
    return pd.DataFrame({name: column(rows) for name, rows in parts.items()})


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, nargs="+", default=[502])
    parser.add_argument("--sizes", type=int, nargs="+", default=SIZES, help="episodes in a log")
    parser.add_argument("--systems", nargs="+", help="by default, all")
    parser.add_argument("--summarize", metavar="FILE")
    options = parser.parse_args()
    warnings.simplefilter("ignore", UserWarning)
    makers = [make for make in (*TUNING, *UNTUNED) if not options.systems or make.__name__ in options.systems]
    done = []
    for row in () if options.summarize else rows(makers, options.seeds, options.sizes):
        done.append(row)
        print_row(row, header=len(done) == 1)
    table = pd.read_csv(options.summarize) if options.summarize else pd.DataFrame(done)
    print(summary(table).to_string(), file=sys.stderr)
