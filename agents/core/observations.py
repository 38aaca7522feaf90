"""Other projects' observations, in a form that every algorithm can read."""

import sys
import warnings
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces
from gymnasium.wrappers import FilterObservation, TransformObservation

_USABLE = spaces.Box | spaces.Discrete | spaces.MultiDiscrete | spaces.MultiBinary


def readable(env: gym.Env) -> gym.Env:
    """`env` without the parts of its observation that no agent can use, and with MiniGrid's grid as symbols.

    An env that needs neither is returned as it is.
    """
    space = env.observation_space
    if isinstance(space, spaces.Dict):
        kept = [name for name, part in space.items() if _is_usable(part)]
        if 0 < len(kept) < len(space):
            left_out = [f"{name!r} ({type(space[name]).__name__})" for name in space if name not in kept]
            warnings.warn(
                f"the observation's {' and '.join(left_out)} cannot be used, and is left out; "
                "to keep it, add a wrapper that turns it into numbers",
                stacklevel=1,  # one place, so that many copies of an env warn once
            )
            env = FilterObservation(env, kept)
    if not _is_usable(env.observation_space):
        raise ValueError(
            f"the observation space {space} cannot be used; add a wrapper that turns it into Box, Discrete, "
            "MultiDiscrete or MultiBinary values"
        )
    return _with_grid_as_symbols(env)


def one_hot_encoded(env: gym.Env) -> gym.Env:
    """`env` with its `MultiDiscrete` and `Tuple` observations flat and one-hot, as RecurrentPPO needs."""
    parts = _parts(env)
    chosen = {name: p for name, p in parts.items() if isinstance(p, spaces.MultiDiscrete | spaces.Tuple)}
    boxes: dict[Any, Any] = {name: spaces.flatten_space(part) for name, part in chosen.items()}
    return _with_parts(
        env,
        {name: spaces.Box(b.low.astype(np.float32), b.high.astype(np.float32)) for name, b in boxes.items()},
        lambda name, value: np.asarray(spaces.flatten(chosen[name], value), np.float32),
    )


def _is_usable(space: spaces.Space) -> bool:
    if isinstance(space, spaces.Dict | spaces.Tuple):
        return all(map(_is_usable, space.values() if isinstance(space, spaces.Dict) else space))
    return isinstance(space, _USABLE)


def _with_grid_as_symbols(env: gym.Env) -> gym.Env:
    """MiniGrid declares its grid as a picture, but each cell holds an object, a color and a state."""
    minigrid: Any = sys.modules.get("minigrid")
    inner: Any = env.unwrapped
    if minigrid is None or not isinstance(inner, minigrid.minigrid_env.MiniGridEnv):
        return env
    constants, view = minigrid.core.constants, env.get_wrapper_attr("agent_view_size")
    # In a full view, the state of the agent's own cell is its direction.
    counts = [len(constants.OBJECT_TO_IDX), len(constants.COLOR_TO_IDX), len(constants.DIR_TO_VEC)]
    grids = {
        name: spaces.MultiDiscrete(np.tile(counts, part.shape[0] * part.shape[1]))
        for name, part in _parts(env).items()
        if part.dtype == np.uint8 and part.shape in ((view, view, 3), (inner.width, inner.height, 3))
    }
    return _with_parts(env, grids, lambda _, grid: grid.ravel().astype(np.int64))


def _parts(env: gym.Env) -> dict[Any, Any]:
    """The parts of a `Dict` observation by name, or else the whole one under None."""
    space = env.observation_space
    return dict(space) if isinstance(space, spaces.Dict) else {None: space}


def _with_parts(env: gym.Env, changed: dict[Any, Any], convert: Any) -> gym.Env:
    """`env` with new spaces for some of its `_parts`, whose values are `convert(name, value)`."""
    if not changed:
        return env
    if None in changed:
        return TransformObservation(env, lambda value: convert(None, value), changed[None])
    return TransformObservation(
        env,
        lambda values: {**values, **{name: convert(name, values[name]) for name in changed}},
        spaces.Dict(_parts(env) | changed),
    )
