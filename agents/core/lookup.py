"""The one way to find an env's model, view and time limit, in any kind of env and behind any wrappers."""

import math
from collections.abc import Iterator
from typing import Any

import gymnasium as gym

from pomdp_gym.env import Model
from pomdp_gym.model import POMDP
from pomdp_gym.wrappers import BeliefObservation, StateObservation, WindowObservation

NEGLIGIBLE_DISCOUNT = 1e-6


def find_model(env: Any) -> POMDP | None:
    """The table behind an env, a vector env or a `VecEnv`, wrapped or not. None if it has none."""
    model = find_any_model(env)
    return model if isinstance(model, POMDP) else None


def find_any_model(env: Any) -> Model | None:
    """The `POMDP` or the `GenerativePOMDP` behind an env."""
    *_, inner = layers(env)
    model = _attribute(inner, "model")
    return model if isinstance(model, Model) else None


def find_time_limit(env: Any) -> int | None:
    """The most steps in an episode, as the shortest of the env's limits. None if it declares none."""
    *wrappers, inner = layers(env)
    limits = [layer._max_episode_steps for layer in wrappers if isinstance(layer, gym.wrappers.TimeLimit)]
    limits.append(_attribute(inner, "_max_episode_steps"))  # a TimeLimit in another process
    if find_any_model(inner) is not None:
        limits.append(_attribute(inner, "max_episode_steps"))  # our batched envs keep their own
    return min(filter(None, limits), default=None)


def find_view(env: Any) -> str:
    """Whether an env with a model shows its "observation", or our "belief", "state" or "window" instead."""
    views = {BeliefObservation: "belief", StateObservation: "state", WindowObservation: "window"}
    for layer in layers(env):
        for wrapper, view in views.items():
            if isinstance(layer, wrapper) or vars(layer).get("observe") == view:  # our batched envs have this
                return view
    return "observation"


def default_horizon(env: Any) -> int | None:
    """Where to cut the episodes of a model that has no time limit. None for any other env."""
    model = find_any_model(env)
    if model is None or find_time_limit(env) is not None:
        return None
    if model.discount == 1 and not isinstance(model, POMDP):  # its episodes should end by themselves
        return None
    if model.discount == 1:
        raise ValueError("this env has neither a time limit nor a discount below 1; give a horizon")
    return math.ceil(math.log(NEGLIGIBLE_DISCOUNT, max(model.discount, NEGLIGIBLE_DISCOUNT)))


def offers_masks(env: Any) -> bool:
    """As sb3-contrib expects them: by a method `action_masks()`."""
    return env.has_attr("action_masks") if is_vec_env(env) else env.has_wrapper_attr("action_masks")


def layers(env: Any) -> Iterator[Any]:
    """An env and all that it wraps, from the outside in. Of a vector env's copies, the first."""
    while env is not None:
        yield env
        own = vars(env)  # not getattr, which wrappers pass down
        if isinstance(env, gym.Wrapper | gym.vector.VectorWrapper):
            env = env.env
        elif isinstance(env, gym.Env):
            return
        else:
            env = own["venv"] if "venv" in own else own.get("envs", [None])[0]


def is_vec_env(env: Any) -> bool:
    """Whether this is an SB3 `VecEnv`. Importing that class would load torch."""
    return hasattr(env, "step_wait") and hasattr(env, "has_attr")


def _attribute(env: Any, name: str) -> Any:
    if is_vec_env(env):
        return env.get_attr(name, [0])[0] if env.has_attr(name) else None
    return getattr(env, name, None)
