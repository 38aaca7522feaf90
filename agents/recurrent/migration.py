"""Reading the optimizers and checkpoints of format 1."""

from typing import Any

import numpy as np
import torch

from agents.recurrent.optimizer import parameters_of
from agents.recurrent.rollout import Cursor
from agents.recurrent.sequences import Sequences


def optimizer_state(stored: dict[str, Any], optimizer: torch.optim.Optimizer) -> dict[str, Any]:
    """Format 1 kept Adam's moments as one vector. Parameters that it lacked come last."""
    if "extracts" in stored["param_groups"][0]:
        return stored
    state, first = {}, 0
    for flat in stored["state"].values():
        for index, parameter in enumerate(parameters_of(optimizer)):
            if first + parameter.numel() > len(flat["exp_avg"]):
                break
            part, first = slice(first, first + parameter.numel()), first + parameter.numel()
            moments = {
                name: flat[name][part].view_as(parameter).clone() for name in ("exp_avg", "exp_avg_sq")
            }
            state[index] = {"step": flat["step"].clone(), **moments}
    return {"state": state, "param_groups": optimizer.state_dict()["param_groups"]}


def checkpoint(state: dict[str, Any]) -> dict[str, Any]:
    """The arrays of a checkpoint of format 1, in today's form."""
    cursor, learner = None, state["learner"]
    if state["position"] is not None:
        first, codes, actions, memory = state["position"]
        zeros = np.zeros(len(first), np.float32)
        cursor = Cursor(first, codes, np.where(first, 0, actions), zeros, memory, zeros.astype(np.int32))
    if learner is not None:
        store = learner["store"]
        if "queues" in store:
            store = store | {"queues": [_histories(queue) for queue in store["queues"]]}
        else:
            store = store | {"histories": _histories(store["histories"])}
        learner = learner | {"store": store, "unfinished": _histories(learner["unfinished"])}
    return state | {"cursor": cursor, "learner": learner}


def _histories(old: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    if not old:
        return old
    lengths, first, actions = old["lengths"], old["fresh"], old["actions"].copy()
    begins = np.cumsum(lengths) - lengths
    actions[(begins + np.arange(len(lengths)))[first]] = 0
    rows = old["codes"], actions, np.insert(old["rewards"], begins, 0)
    unknown = np.ones(len(actions), bool), np.zeros(len(actions), np.int32)
    endings = old["terminated"], np.zeros(len(lengths), bool)
    return Sequences(*rows, *unknown, lengths, first, *endings, old["memory"][~first])._asdict()
