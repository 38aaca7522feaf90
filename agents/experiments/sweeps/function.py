"""`train` as a Python function."""

import sys
import warnings
from contextlib import ExitStack
from typing import Any

import pandas as pd

from agents.experiments.runs.config import SUMMARY
from agents.experiments.storage import read_json
from agents.experiments.sweeps.plan import plan
from agents.experiments.sweeps.sweep import run_sweep, stop_on_signals
from agents.experiments.values import plain

_FIRST_COLUMNS = ["env", "algo", "seed", "status", "return_mean", "return_stderr", "steps", "seconds"]


def train(env: Any = None, algo: Any = None, **settings: Any) -> pd.DataFrame:
    """Do what `pomdp-gym train` does, and return a row for each run. Every flag is a keyword.

    A class or a function stands for its `module:name`, so `env` may be a function that returns an env.
    A row holds the run's summary, its `folder`, and then its settings. A run that failed gets a warning,
    NaN as its return, and the reason as its `error`. Bad input raises ValueError before any run starts.
    """
    named = {name: value for name, value in {"env": env, "algo": algo}.items() if value is not None}
    runs, execution = plan(plain(named | settings))
    with ExitStack() as stack:
        if torch := sys.modules.get("torch"):  # a run takes one thread
            stack.callback(torch.set_num_threads, torch.get_num_threads())
        stop, signals = stack.enter_context(stop_on_signals())
        states = run_sweep(runs, execution, stop)
    if signals:
        raise KeyboardInterrupt("the runs are stopped; the same call continues them")
    rows = []
    for run in runs:
        config, state = run.config, states[run.folder]
        row = {"env": config.env_name, "algo": config.algo, "seed": config.seed, "status": state.status}
        row |= dict.fromkeys(_FIRST_COLUMNS[len(row) :], float("nan"))
        if state.status == "finished":
            row |= read_json(run.folder / SUMMARY)
        else:
            warnings.warn(f"{run.folder} is not finished: {state.reason}", stacklevel=2)
        row |= {"error": state.reason or None, "folder": run.folder}
        rows.append(row | {name: value for name, value in config.all_settings().items() if name not in row})
    return pd.DataFrame(rows)
