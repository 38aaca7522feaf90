"""Making an env as the agents see it, without loading torch."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.wrappers import TransformObservation

from agents.core.lookup import layers
from agents.core.observations import one_hot_encoded, readable
from pomdp_gym.batch import model_arguments, observing
from pomdp_gym.generative import GenerativePOMDP
from pomdp_gym.registration import registered

EnvSource = str | Callable[..., gym.Env]  # a Gymnasium id, or a function that returns an env
Wrappers = Iterable[Callable[[gym.Env], gym.Env]]

COPIES = 25  # of another project's env, in an evaluation
# By name, since importing those of SB3 would load torch.
_KEEP_OBSERVATIONS = {"TimeLimit", "OrderEnforcing", "PassiveEnvChecker", "RecordEpisodeStatistics"}
_KEEP_OBSERVATIONS |= {"Monitor", "VecMonitor", "DummyVecEnv", "SideBySide"}
# The packages that register ids with these beginnings, when they are imported.
_PACKAGES = {"minigrid-": "minigrid", "babyai-": "minigrid", "popgym-": "popgym"}


def make_env(
    env: EnvSource,
    env_kwargs: Mapping[str, Any] | None = None,
    wrappers: Wrappers = (),
    observe: str = "observation",
    window_size: int = 4,
    include_actions: bool = True,
    one_hot: bool = False,
) -> gym.Env:
    """An env inside `wrappers`, the first innermost, and then inside the view that `observe` names.

    With `one_hot`, a window or any other observation of several symbols becomes a one-hot `Box`.
    """
    kwargs = env_kwargs or {}
    if isinstance(env, type) and issubclass(env, GenerativePOMDP):
        env = registered(env)
    made = gym.make(with_package(env), **kwargs) if isinstance(env, str) else env(**kwargs)
    if not isinstance(made, gym.Env):
        raise ValueError(f"the env's function returned {type(made).__name__}; it should return a gym.Env")
    for wrap in wrappers:
        made = wrap(made)
    made = observing(readable(made), observe, window_size, include_actions, one_hot and observe == "window")
    return one_hot_encoded(made) if one_hot else made


def made_for(agent: Any, env_id: str) -> gym.Env:
    """The env as it is registered, unless the agent was built for `make_env`'s form or normalized values."""
    env = gym.make(with_package(env_id))
    space = getattr(agent, "observation_space", env.observation_space)
    env = env if space == env.observation_space else readable(env)
    return normalized(env, normalization(agent))


def normalized(env: gym.Env, scaling: Any) -> gym.Env:
    """`env` as a `VecNormalize` would show it. With None, as it is."""
    if scaling is None:
        return env
    return TransformObservation(env, scaling.normalize_obs, scaling.observation_space)


def normalization(agent: Any) -> Any:
    """The `VecNormalize` through which an SB3 agent saw its observations, or None."""
    scaling = agent.get_vec_normalize_env() if hasattr(agent, "get_vec_normalize_env") else None
    return scaling if scaling is not None and scaling.norm_obs else None


def missing_normalization(agent: Any, env: Any) -> Any:
    """The agent's `normalization`, unless `env` has a wrapper of its own that may do the same."""
    if (scaling := normalization(agent)) is None:
        return None
    *wrappers, _ = layers(env)
    extra = Counter(map(type, wrappers)) - Counter(map(type, layers(scaling.venv)))
    return scaling if all(kind.__name__ in _KEEP_OBSERVATIONS for kind in extra) else None


def with_package(env_id: str) -> str:
    """`package:id` for an id of MiniGrid or POPGym, so that nobody has to import those first."""
    known = (package for start, package in _PACKAGES.items() if env_id.lower().startswith(start))
    package = None if ":" in env_id or env_id.lower().endswith(".pomdp") else next(known, None)
    return f"{package}:{env_id}" if package else env_id


class Unmasked(gym.Wrapper):
    """Allows every action, to train and score an agent that cannot read the env's masks."""

    def action_masks(self) -> np.ndarray:
        return np.ones_like(self.env.get_wrapper_attr("action_masks")())


class SideBySide(gym.Wrapper):
    """An env that can make more of its kind, so that `evaluate` plays many of its episodes at once."""

    def __init__(self, env: gym.Env, make: Callable[[], gym.Env]) -> None:
        super().__init__(env)
        self._make, self._copies = make, [env]

    def copies(self, wanted: int) -> list[gym.Env]:
        count = min(wanted, COPIES)
        self._copies += [self._make() for _ in range(count - len(self._copies))]
        return self._copies[:count]

    def close(self) -> None:
        for env in self._copies:
            env.close()


def for_evaluation(make: Callable[[], gym.Env]) -> gym.Env:
    """`make()`, in a form that `evaluate` runs in batches. Our own envs need no help."""
    env = make()
    return SideBySide(env, make) if model_arguments(env) is None else env
