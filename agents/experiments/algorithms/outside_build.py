"""From a class's name and keywords, all plain values, to a Stable-Baselines3 agent."""

import inspect
import re
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.buffers import BaseBuffer
from stable_baselines3.common.noise import NormalActionNoise
from stable_baselines3.common.policies import BasePolicy
from stable_baselines3.common.preprocessing import is_image_space
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor
from stable_baselines3.common.utils import LinearSchedule
from stable_baselines3.common.vec_env import VecEnv, VecNormalize

from agents.core.lookup import find_any_model
from agents.core.settings import checked, unknown
from agents.experiments.imports import import_class, is_name
from agents.predictive.settings import Settings
from agents.predictive.upgrade import current_settings

MAX_ENVS = 4096
# A class in a keyword must extend one of these, so that a config cannot have just anything called.
_BASES: dict[str, tuple[type, ...]] = {
    "policy": (BasePolicy,),
    "activation_fn": (torch.nn.Module,),
    "features_extractor_class": (BaseFeaturesExtractor,),
    "optimizer_class": (torch.optim.Optimizer,),
}
_OTHER_BASES = (torch.nn.Module, torch.optim.Optimizer, BaseBuffer)
_IN_PLACE_OF = {
    "env": "--env",
    "seed": "--seed",
    "device": "--device",
    "tensorboard_log": "--out, since every run logs to its own folder",
    "_init_setup_model": "nothing",
}


def build_outside(
    name: str, make_env: Callable[[int], VecEnv], settings: Mapping[str, Any], seed: int, device: str
) -> BaseAlgorithm:
    kind, given = import_class(name, BaseAlgorithm), dict(settings["algo_kwargs"])
    ours = hasattr(kind, "forget_episodes")  # these check their keywords themselves
    given = current_settings(given) if ours else given  # an old run may have others
    n_envs = given.pop("n_envs", settings["n_envs"])
    parameters = _parameters(kind)
    for key, value in given.items():
        if key in _IN_PLACE_OF:
            raise ValueError(f"{key} cannot be among the algorithm's keywords; give {_IN_PLACE_OF[key]}")
        if key not in parameters and key != "policy" and not ours:
            raise unknown("keyword", key, sorted(parameters.keys() - _IN_PLACE_OF))
        if isinstance(value, float) and value.is_integer() and type(parameters.get(key)) is int:
            given[key] = int(value)  # as in buffer_size=1e5
    n_envs = (Settings.n_envs if ours else 1) if n_envs is None else n_envs
    env = make_env(checked("n_envs", n_envs, int, least=1, most=MAX_ENVS))
    kwargs = {key: _from_text(key, value, env) for key, value in given.items()}
    model = find_any_model(env)
    gamma = (model and model.discount) if settings["gamma"] is None else settings["gamma"]
    if gamma is not None and (ours or "gamma" in parameters):
        kwargs.setdefault("gamma", gamma)
    if settings["normalize_rewards"] and kwargs.get("previous_reward"):
        raise ValueError("with normalize_rewards, previous_reward would show other rewards in an evaluation")
    if settings["normalize_rewards"] or settings["normalize_observations"]:
        env = _normalized(env, settings["normalize_observations"], settings["normalize_rewards"])
    policy = kwargs.pop("policy", None) or _default_policy(kind, env.observation_space)
    try:
        agent = kind(policy, env, seed=seed, device=device, **kwargs)
    except AssertionError as error:  # how SB3 refuses a space or a value
        raise ValueError(str(error) or "the class refuses these settings") from error
    if isinstance(env, VecNormalize):
        env.gamma = getattr(agent, "gamma", env.gamma)
    return agent


def normalized_like(agent: BaseAlgorithm, env: VecEnv) -> VecEnv:
    """`env` with its observations standardized by the agent's statistics, which it never changes."""
    normalized: Any = _normalized(env, observations=True, rewards=False)
    normalized.obs_rms, normalized.training = agent.get_vec_normalize_env().obs_rms, False  # type: ignore[union-attr]
    return normalized


def _normalized(env: VecEnv, observations: bool, rewards: bool) -> VecNormalize:
    space, keys = env.observation_space, None
    if observations and isinstance(space, spaces.Dict):
        keys = [key for key, part in space.items() if isinstance(part, spaces.Box)]
    return VecNormalize(env, norm_obs=observations, norm_reward=rewards, norm_obs_keys=keys)


def _parameters(kind: type) -> dict[str, Any]:
    """The constructor's keywords and their defaults, with those that `**kwargs` passes up to a base class."""
    found: dict[str, Any] = {}
    for each in (base for base in kind.__mro__ if "__init__" in vars(base)):
        _, *own = inspect.signature(vars(each)["__init__"]).parameters.values()
        named = [p for p in own if p.kind not in (p.VAR_KEYWORD, p.VAR_POSITIONAL)]
        found = {p.name: p.default for p in named} | found
        if not any(p.kind is p.VAR_KEYWORD for p in own):
            break
    return found


def _from_text(key: str, value: Any, env: VecEnv) -> Any:
    """The object that a keyword's plain value stands for."""
    if key in ("cell", "critic", "auxiliaries"):  # our agents import these themselves
        return value
    if isinstance(value, dict):
        return {inner: _from_text(inner, item, env) for inner, item in value.items()}
    if key == "train_freq" and isinstance(value, list):
        return tuple(value)
    if is_name(value):
        return import_class(value, *_BASES.get(key, _OTHER_BASES))
    if not (isinstance(value, str) and (form := re.fullmatch(r"(linear|normal):(.*)", value))):
        return value
    try:
        numbers = [float(word) for word in form[2].split(":")]
    except ValueError:
        numbers = []
    if form[1] == "linear" and len(numbers) in (1, 2):
        return LinearSchedule(numbers[0], [*numbers, 0.0][1], end_fraction=1.0)
    if form[1] == "normal" and len(numbers) == 1:
        zeros = np.zeros(env.action_space.shape or ())
        return NormalActionNoise(zeros, zeros + numbers[0])
    raise ValueError(f"{key} is {value!r}; write linear:START, linear:START:END or normal:SPREAD")


def _default_policy(kind: Any, space: spaces.Space) -> str:
    start = "MultiInput" if isinstance(space, spaces.Dict) else "Cnn" if is_image_space(space) else "Mlp"
    for name in (f"{start}LstmPolicy", f"{start}Policy", "MlpLstmPolicy"):
        if name in kind.policy_aliases:
            return name
    raise ValueError(f"the class has no {start}Policy; name a policy with --algo-kwargs policy=NAME")
