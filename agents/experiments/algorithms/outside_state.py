"""The state of any Stable-Baselines3 agent, as arrays and JSON values. SB3's own file holds pickles."""

from typing import Any

import numpy as np
import torch
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.buffers import DictReplayBuffer, ReplayBuffer
from stable_baselines3.common.save_util import recursive_getattr

from agents.experiments.algorithms.torch_agents import check_finite, from_arrays, to_arrays

# These describe one call of `learn`, or episodes that a continued run cannot go on with.
_OF_ONE_SITTING = ("_last_", "_num_timesteps_at_start", "start_time")


def torch_state(agent: BaseAlgorithm, optimizers: bool) -> dict[str, Any]:
    """What the class lists for saving: its networks, its lone tensors and, if asked, its optimizers."""
    check_finite(agent.policy)
    holders, tensors = _torch_parts(agent)
    kept = {k: part for k, part in holders.items() if optimizers or isinstance(part, torch.nn.Module)}
    return {"torch": to_arrays({name: part.state_dict() for name, part in kept.items()} | tensors)}


def load_torch_state(agent: BaseAlgorithm, state: dict[str, Any]) -> None:
    stored, (holders, tensors) = from_arrays(state["torch"]), _torch_parts(agent)
    for name, part in holders.items():
        if name in stored or isinstance(part, torch.nn.Module):
            part.load_state_dict(stored[name])
    for name, tensor in tensors.items():
        tensor.data.copy_(stored[name])


def plain_state(agent: BaseAlgorithm) -> dict[str, Any]:
    """The attributes that are numbers or arrays, such as DQN's exploration rate, and `VecNormalize`'s."""
    attributes = vars(agent) | _settings(agent)
    numbers = {name: value for name, value in attributes.items() if _is_kept(name, value)}
    normalization = {
        name: {"mean": np.array(each.mean), "var": np.array(each.var), "count": each.count}
        for name, each in _statistics(agent).items()
    }
    scaling = agent.get_vec_normalize_env()
    return {"numbers": numbers, "normalization": normalization, "returns": scaling and scaling.returns}


def load_plain_state(agent: BaseAlgorithm, state: dict[str, Any]) -> None:
    for name, value in state["numbers"].items():
        present = getattr(agent, name, None)
        if not (_is_kept(name, value) and (present is None or _is_kept(name, present))):
            continue
        if name in _settings(agent):
            setattr(agent, name, value)
        else:
            vars(agent)[name] = value
    for name, each in _statistics(agent).items():
        stored = state["normalization"][name]
        each.mean, each.var, each.count = stored["mean"], stored["var"], stored["count"]
    if scaling := agent.get_vec_normalize_env():
        scaling.returns = state["returns"]


def replay_state(agent: BaseAlgorithm) -> dict[str, Any] | None:
    """The filled part of the replay buffer. None unless it is a plain one, whose steps each stand alone."""
    buffer: Any = getattr(agent, "replay_buffer", None)
    if type(buffer) not in (ReplayBuffer, DictReplayBuffer) or buffer.optimize_memory_usage:
        return None
    return {"pos": buffer.pos, "full": buffer.full, "arrays": [a[: buffer.size()] for a in _arrays(buffer)]}


def load_replay_state(buffer: ReplayBuffer, state: dict[str, Any]) -> None:
    buffer.pos, buffer.full = state["pos"], state["full"]
    for array, stored in zip(_arrays(buffer), state["arrays"], strict=True):
        array[: len(stored)] = stored


def reseed(agent: BaseAlgorithm, seed: int) -> None:
    """New random streams for a continued run, which would otherwise play its first episodes again."""
    sequence = np.random.SeedSequence(seed, spawn_key=(agent.num_timesteps, 1))
    agent.set_random_seed(int(sequence.generate_state(1)[0]))


def _arrays(buffer: ReplayBuffer) -> list[np.ndarray]:
    arrays = [buffer.actions, buffer.rewards, buffer.dones, buffer.timeouts]
    for observed in (buffer.observations, buffer.next_observations):
        arrays += observed.values() if isinstance(observed, dict) else [observed]
    return arrays


def _torch_parts(agent: BaseAlgorithm) -> tuple[dict[str, Any], dict[str, torch.Tensor]]:
    holders, tensors = ({k: recursive_getattr(agent, k) for k in ks} for ks in agent._get_torch_save_params())
    return holders, {name: tensor for name, tensor in tensors.items() if tensor is not None}


def _settings(agent: Any) -> dict[str, Any]:
    """A subclass of one of ours may change these as it learns."""
    return vars(agent.settings) if hasattr(agent, "forget_episodes") else {}


def _is_kept(name: str, value: Any) -> bool:
    is_array = isinstance(value, np.ndarray | np.generic) and value.dtype.kind in "biuf"
    return (is_array or isinstance(value, int | float)) and not name.startswith(_OF_ONE_SITTING)


def _statistics(agent: BaseAlgorithm) -> dict[str, Any]:
    if (scaling := agent.get_vec_normalize_env()) is None:
        return {}
    observed = scaling.obs_rms if scaling.norm_obs else {}
    parts = observed if isinstance(observed, dict) else {"": observed}
    return {"return": scaling.ret_rms, **{f"observation {name}": each for name, each in parts.items()}}
