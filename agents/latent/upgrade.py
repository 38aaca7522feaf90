"""Bringing a stored latent agent or fit to today's form."""

from typing import Any

import numpy as np

from agents.latent.conditions import Conditions
from agents.latent.fitted import FittedModel

FORMAT, FIT_FORMAT = 3, 2


def upgraded(state: dict[str, Any]) -> dict[str, Any]:
    return _with_masks(_with_sensors(state))


def upgraded_fit(content: dict[str, Any]) -> dict[str, Any]:
    """Format 1 had no context, masks or clock, and knew nothing of its states."""
    if "conditions" in content:
        return content
    return content | {
        "fit": content["fit"] | {"given_names": [], "predictions": []},
        "episodes": content["episodes"] | {"context_columns": [], "masks": None, "clock": None},
        "conditions": Conditions(),
        "weights": None,
        "possible": None,
    }


def _with_masks(state: dict[str, Any]) -> dict[str, Any]:
    """Format 2 ignored masks, so nothing was forbidden."""
    old = state["collector"]
    if "forbidden" in old["columns"]:
        return state
    columns = {**old["columns"], "forbidden": np.zeros(len(old["columns"]["actions"]), np.uint64)}
    _, observations, _ = old["open"]
    return {
        **state,
        "collector": {**old, "columns": columns, "open": [*old["open"], [0] * len(observations)]},
    }


def _with_sensors(state: dict[str, Any]) -> dict[str, Any]:
    """Format 1 had no sensors, only counted the steps of its open episode, and kept its fit at the top."""
    if "solution" in state:
        return state
    old, search, fitted = state["collector"], state["search"], FittedModel.without_sensors(*state["fitted"])
    columns = {**old["columns"], "readings": np.zeros(0), "first_readings": np.zeros(0)}
    no_sensors = np.zeros((0, 0, search["counts"][0].shape[1]))
    search = {**search, "counts": [*search["counts"], no_sensors], "sharing": [search["sharing"], 0.0]}
    return {
        "collector": {**old, "columns": columns, "open": [[], [], []], "unrecorded": old["open_steps"]},
        "search": {**search, "channels": [], "smoothings": []},
        "routes": state["routes"],
        "solution": [fitted, state["plan"], state["metrics"], state["fitted_steps"]],
    }
