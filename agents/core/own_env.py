"""Evaluating an SB3 agent in the very env that it trains in, without disturbing its training."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from copy import deepcopy
from typing import Any

import gymnasium as gym
import numpy as np

from agents.core.lookup import is_vec_env, layers


@contextmanager
def sparing_training(agent: Any, env: Any) -> Iterator[Any]:
    """`env`, or a copy if `agent` trains in it: SB3 would go on from an observation that no longer holds."""
    training = getattr(agent, "env", None)
    if not (hasattr(agent, "_last_obs") and is_vec_env(training) and _parts(training).keys() & _parts(env)):
        yield env
    elif (copy := _copied(env)) is not None:
        yield copy
    else:
        warnings.warn(
            "this is the env that the agent trains in, and it cannot be copied, so the episodes of its "
            "training start again; give evaluate an env of its own",
            stacklevel=6,
        )
        try:
            yield env
        finally:
            _restart(agent)


def _parts(env: Any) -> dict[int, Any]:
    """Every layer of `env`, and of each env inside it, by its id."""
    copies = [each for layer in layers(env) for each in vars(layer).get("envs", ())]
    return {id(layer): layer for each in (env, *copies) for layer in layers(each)}


def _copied(env: Any) -> Any:
    """None for an env in another process, or one that holds a window or a connection."""
    *_, inner = layers(env)
    if not isinstance(inner, gym.Env) and not hasattr(inner, "state_dict"):
        return None
    parts = _parts(env).values()
    # A Monitor's file must not get these episodes, and VecNormalize's own copy would lose its envs.
    memo: dict[int, Any] = {
        id(writer): None for part in parts if (writer := vars(part).get("results_writer"))
    }
    vec_envs = list(filter(is_vec_env, layers(env)))
    memo |= {id(layer): object.__new__(type(layer)) for layer in vec_envs}
    with suppress(Exception):  # the user's env may raise anything
        for layer in vec_envs:
            own = {name: value for name, value in vars(layer).items() if name != "class_attributes"}
            vars(memo[id(layer)]).update(vars(layer) | deepcopy(own, memo))
        return deepcopy(env, memo)
    return None


def _restart(agent: Any) -> None:
    if agent._last_obs is not None:
        agent._last_obs = agent.env.reset()
        agent._last_episode_starts = np.ones(agent.env.num_envs, bool)
        if (scaling := agent.get_vec_normalize_env()) is not None:
            agent._last_original_obs = scaling.get_original_obs()
