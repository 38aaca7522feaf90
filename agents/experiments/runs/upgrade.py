"""Bringing the files of an earlier release's run to today's form. No other module knows what they held."""

from typing import Any

import numpy as np

from agents.core.envs import SideBySide
from agents.experiments.algorithms.table import entry_for
from pomdp_gym.domains.rock_sample import is_small, scattered_rocks


def upgraded_config(config: dict[str, Any]) -> dict[str, Any]:
    """Each algorithm knows what its own settings used to be."""
    config = _with_rock_sample_table(config)
    if config.get("recorded") or (entry := entry_for(config["algo"])) is None:
        return config
    return config | {"settings": entry.upgrade_settings(config["algo"], config["settings"])}


def _with_rock_sample_table(config: dict[str, Any]) -> dict[str, Any]:
    """Every RockSample was a table, and size 11 with 11 rocks had a layout of ours.

    A run on today's simulator has a digest of its env, in place of that of a table.
    """
    kwargs = config["env_kwargs"]
    on_simulator = "env" in config.get("digests", {}) and not config.get("built_in_model")
    if config["env"] != "POMDP/RockSample-v0" or on_simulator or "table" in kwargs:
        return config
    size, rocks = kwargs.get("size", 7), kwargs.get("rocks", 8)
    if not (isinstance(size, int) and isinstance(rocks, int | list)):
        return config
    if is_small(size, rocks if isinstance(rocks, int) else len(rocks)):
        return config
    layout = {"rocks": list(map(list, scattered_rocks(11, 11)))} if size == rocks == 11 else {}
    return config | {"env_kwargs": kwargs | layout | {"table": True}}


def upgraded_checkpoint(state: dict[str, Any]) -> dict[str, Any]:
    if "trained" not in state:  # format 1, which held a deep agent as the bytes of `torch.save`
        last_logged = max((row["steps"] for row in state["rows"]), default=-1)
        state |= {"trained": None, "continued": None, "last_pause": last_logged}
        if "agent" in (learner := state["learner"]):
            from agents.experiments.algorithms.torch_agents import read_tensors, to_arrays

            learner["agent"] = to_arrays(read_tensors(learner["agent"]))
    if "platform" not in state:  # format 2
        restarted = state["continued"] == "from its last save"
        metrics = (state["trained"] or {}).pop("metrics", {})
        state |= {"platform": None, "episodes_restarted": restarted, "metrics": metrics}
    return state


def as_evaluated(env: Any, summary: dict[str, Any]) -> Any:
    """The env as this summary's evaluation played it, so that the run repeats its return.

    Before there were schemes, another project's env had seeds of 64 bits, and PASQL had one copy of it.
    """
    if "evaluation_scheme" in summary:
        return env
    if isinstance(env, SideBySide):
        return env.env
    if hasattr(env, "seed_type"):
        env.seed_type = np.uint64
    return env
