"""Upgrades on reading what the deep agents once stored. Past this module, the code knows only today's form.

Format 1 kept the two models under `predictor`, and Adam's moments as one vector. Formats 1 and 2 could follow
the budget schedule, and could lack the head for the ending given the observation. Up to format 3, the
reference kept the rewards' spread, and the policy's normalized entropy had another name.
`train --help` imports this module, so it loads no torch, and numpy only for a checkpoint.
"""

import base64
import io
import pickle
import warnings
from collections.abc import Mapping
from typing import Any

# A setting that is missing from an old file takes this value, which gives the behavior from before it.
FORMERLY: dict[str, Any] = {
    "auxiliaries": {},
    "cell_kwargs": {},
    "centering_rate": 0.0,
    "clip_range_vf": None,
    "counts": False,
    "critic": None,
    "critic_gradient": 1.0,
    "critic_memory": "shared",
    "critic_state": False,
    "first_ent_coef": 0.02,
    "halving_updates": 1100,
    "input_init": 0.5,
    "novelty_coef": 0.0,
    "previous_reward": False,
    "replay_megabytes": None,
    "scale_inputs": False,
    "standardize_symbols": False,
}
# An agent that was stored with these goes on without them, and gains the head that it lacked.
_SCHEDULE = ("schedule", "entropy_start", "exploration_fraction", "ending_given_observation")
# These were off at 0 or None.
_HEURISTICS = (
    *("barrier_coef", "advantage_memory", "critic_error_limit", "curiosity_coef"),
    *("bayesian_reward", "lookahead_samples"),
)
# These are now constants, with the values that were their defaults.
_FIXED = {"extractor_learning_rate": 0.001, "predictor_max_grad_norm": 1.0}
RETIRED = (*_SCHEDULE, *_HEURISTICS, "barrier_updates", "priority_exponent", *_FIXED)
_SPREAD_COLUMN = 2
_ENDING_HEAD = ("correction.weight", "correction.bias", "has_seen_an_ending")
_MOVED_WEIGHTS = {
    "predictor.o_model.": "auxiliaries.ObservationModel.net.",
    "predictor.r_model.": "auxiliaries.RewardModel.net.",
    "predictor.": "auxiliaries.ObservationModel.",
}


def current_settings(stored: Mapping[str, Any]) -> dict[str, Any]:
    """The stored settings that an agent still takes."""
    return {name: value for name, value in stored.items() if name not in RETIRED} | _renamed_values(stored)


def warn_of_lookahead(stored: Mapping[str, Any]) -> None:
    if stored.get("lookahead_samples"):
        warnings.warn("this agent was stored with lookahead_samples; it now acts by its policy", stacklevel=2)


def _renamed_values(stored: Mapping[str, Any]) -> dict[str, Any]:
    return {"replay": "latest"} if stored.get("replay") == "prioritized" else {}


def run_settings(stored: Mapping[str, Any]) -> dict[str, Any]:
    """A run's settings. A retired one stays if it shaped the numbers, to set the run apart from today's."""
    today = FORMERLY | current_settings(stored)
    today |= {name: stored[name] for name in _HEURISTICS if stored.get(name)}
    today |= {name: stored[name] for name, value in _FIXED.items() if stored.get(name, value) != value}
    if stored.get("replay") == "prioritized" and stored.get("priority_exponent"):
        today["priority_exponent"] = stored["priority_exponent"]
    if "barrier_coef" in today:
        today["barrier_updates"] = stored.get("barrier_updates", 800)
    if "entropy_start" not in stored:  # written since it was retired
        return today
    scheduled = ("anneal", "random_share", "curiosity_coef", "planning_coef", "barrier_coef")
    follows_schedule = today.get("ent_coef") is None or any(map(today.get, scheduled))
    if follows_schedule and stored.get("schedule", "budget") == "budget":
        today["schedule"] = "budget"
        today |= {name: stored.get(name) for name in ("entropy_start", "exploration_fraction")}
    if today.get("ending_coef") and not stored.get("ending_given_observation"):
        today["ending_given_observation"] = False
    return today


def load_keywords(saved: Mapping[str, Any], given: Mapping[str, Any]) -> dict[str, Any]:
    """The keywords for SB3's `load` of a file whose JSON is `saved`."""
    keywords = {name: value for name, value in FORMERLY.items() if name not in saved}
    warn_of_lookahead(saved)
    keywords |= _renamed_values(saved) | dict(given)
    replaced = given.get("custom_objects") or {}
    if saved["format"] == 1 and isinstance(saved["policy_class"], dict) and "policy_class" not in replaced:
        pickled = io.BytesIO(base64.b64decode(saved["policy_class"][":serialized:"]))
        keywords["custom_objects"] = {"policy_class": _MovedPolicies(pickled).load(), **replaced}
    return keywords


def attributes(saved: Mapping[str, Any]) -> dict[str, Any]:
    """Those that such a file lacks, or has under another name."""
    if saved["format"] >= 4:
        return {}
    return {"normalized_entropy": saved.get("indecision", 1.0), "state_size": saved.get("n_states") or 0}


class _MovedPolicies(pickle.Unpickler):
    """A user's subclass of a policy was stored with the module that its base class was in."""

    def find_class(self, module: str, name: str) -> Any:
        moved = module == "agents.recurrent.policy" and name in ("MlpLstmPolicy", "MlpPolicy")
        return super().find_class("agents.predictive.policy" if moved else module, name)


def policy_keywords(stored: Mapping[str, Any]) -> dict[str, Any]:
    """The constructor's keywords in a file from `policy.save`."""
    keywords = {"scale_inputs": False, "standardize_symbols": False, **stored}
    keywords.setdefault("state_size", stored.get("n_states") or 0)
    if keywords.pop("predictive", False):
        models = [f"agents.predictive.models:{name}" for name in ("ObservationModel", "RewardModel")]
        keywords |= {"auxiliaries": models, "standardize": True}
    return keywords


def weights(policy: Any, stored: dict[str, Any], prefix: str, *_: Any) -> None:
    """A hook before `load_state_dict`. A new head is all zeros, and so changes no prediction."""
    for old, new in _MOVED_WEIGHTS.items():
        for key in [key for key in stored if key.startswith(prefix + old)]:
            stored[prefix + new + key.removeprefix(prefix + old)] = stored.pop(key)
    stored.setdefault(f"{prefix}value_gain", policy.value_gain.new_ones(()))
    r_model = f"{prefix}auxiliaries.RewardModel."
    if policy.predictive and f"{r_model}net.0.weight" in stored:
        for name, tensor in policy.r_model.state_dict().items():
            if name in _ENDING_HEAD:
                stored.setdefault(r_model + name, tensor.new_zeros(tensor.shape))


def optimizer_state(stored: dict[str, Any], optimizer: Any, policy: Any) -> dict[str, Any]:
    """The stored moments, numbered as the optimizer numbers its parameters. A new head has none."""
    parameters = [parameter for group in optimizer.param_groups for parameter in group["params"]]
    head = policy.r_model.correction if policy.predictive else None
    new = set() if head is None else set(head.parameters())
    old = {index: parameter for index, parameter in enumerate(parameters) if parameter not in new}
    groups = optimizer.state_dict()["param_groups"]
    count = sum(len(group["params"]) for group in stored["param_groups"])
    if "extracts" not in stored["param_groups"][0]:
        return {"state": _split_moments(stored["state"], old), "param_groups": groups}
    if count == len(old) < len(parameters):
        state = {index: stored["state"][then] for then, index in enumerate(old) if then in stored["state"]}
        return {"state": state, "param_groups": groups}
    return stored


def _split_moments(stored: dict[int, Any], parameters: dict[int, Any]) -> dict[int, Any]:
    state, first = {}, 0
    for flat in stored.values():
        for index, parameter in parameters.items():
            if (last := first + parameter.numel()) > len(flat["exp_avg"]):
                break
            state[index] = {"step": flat["step"].clone()}
            for name in ("exp_avg", "exp_avg_sq"):
                state[index][name] = flat[name][first:last].view_as(parameter).clone()
            first = last
    return state


def checkpoint(state: dict[str, Any], n_masks: int) -> dict[str, Any]:
    """The arrays of a checkpoint, without its parameters."""
    state = _from_format_1(state) if state["format"] == 1 else state
    state = _with_masks(state, n_masks) if state["format"] < 3 else state
    return _from_format_3(state) if state["format"] < 4 else state


def _from_format_3(state: dict[str, Any]) -> dict[str, Any]:
    import numpy as np

    if reference := (state["learner"] or {}).get("reference"):
        reference = reference | {"rows": np.delete(reference["rows"], _SPREAD_COLUMN, axis=1)}
        state = state | {"learner": state["learner"] | {"reference": reference}}
    return state | {"normalized_entropy": state.get("indecision", 1.0), "symbol_counts": 1, "leads": {}}


def _with_masks(tree: Any, n_masks: int) -> Any:
    """Every stored history allowed all actions."""
    import numpy as np

    if isinstance(tree, list):
        return [_with_masks(each, n_masks) for each in tree]
    if not isinstance(tree, dict):
        return tree
    if "on_policy" in tree:
        return tree | {"masks": np.ones((len(tree["on_policy"]), n_masks), bool)}
    return {key: _with_masks(each, n_masks) for key, each in tree.items()}


def _from_format_1(state: dict[str, Any]) -> dict[str, Any]:
    import numpy as np

    from agents.recurrent.rollout import Cursor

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


def _histories(old: dict[str, Any]) -> dict[str, Any]:
    import numpy as np

    from agents.recurrent.sequences import Sequences

    if not old:
        return old
    lengths, first, actions = old["lengths"], old["fresh"], old["actions"].copy()
    begins = np.cumsum(lengths) - lengths
    actions[(begins + np.arange(len(lengths)))[first]] = 0
    rows = old["codes"], actions, np.insert(old["rewards"], begins, 0)
    unknown = np.ones(len(actions), bool), np.zeros(len(actions), np.int32), np.zeros(0)
    endings = old["terminated"], np.zeros(len(lengths), bool)
    return Sequences(*rows, *unknown, lengths, first, *endings, old["memory"][~first])._asdict()
