"""From an agent's arguments to its env, its settings and its policy's class."""

import warnings
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import gymnasium as gym
from sb3_contrib.common.recurrent import policies as contrib
from stable_baselines3.common.type_aliases import GymEnv
from stable_baselines3.common.vec_env import VecEnv

from agents.core.lookup import find_any_model
from agents.core.observations import readable
from agents.core.vec_env import batched, make_vec_env
from agents.recurrent.policy import RecurrentPolicy
from agents.recurrent.settings import RecurrentSettings

# The space decides whether there is a CNN, so sb3-contrib's three names stand for one policy.
LSTM_NAMES = ("MlpLstmPolicy", "CnnLstmPolicy", "MultiInputLstmPolicy")
MEMORYLESS_NAMES = ("MlpPolicy", "CnnPolicy", "MultiInputPolicy")
_CONTRIB = (
    contrib.RecurrentActorCriticPolicy,
    contrib.RecurrentActorCriticCnnPolicy,
    contrib.RecurrentMultiInputActorCriticPolicy,
)
_NOT_CALLED = ("forward", "evaluate_actions", "predict_values", "get_distribution")


def with_settings(settings_class: type[RecurrentSettings]) -> Callable[[Any], Any]:
    """Lets `agent.gamma` read and set `agent.settings.gamma`, and so on, as code written for SB3 expects."""

    def decorate(agent_class: Any) -> Any:
        agent_class.settings_class = settings_class
        for name in settings_class.names():
            setattr(agent_class, name, _view_of(name))
        return agent_class

    return decorate


def _view_of(name: str) -> property:
    def read(agent: Any) -> Any:
        value = getattr(agent.settings, name)
        return _Constant(value) if name.startswith("clip_range") and isinstance(value, float) else value

    def write(agent: Any, value: Any) -> None:
        agent.settings = replace(agent.settings, **{name: value})

    return property(read, write)


class _Constant(float):
    """A number that can be called too, since code written for SB3 takes a clip range to be a schedule."""

    def __call__(self, remaining: float) -> float:
        return float(self)


def as_vec_env(env: GymEnv | str, n_envs: int) -> GymEnv:
    """`n_envs` copies of an id or of one of our envs. Any other env is used as it is."""
    if isinstance(env, str):
        return make_vec_env(env, n_envs)
    if isinstance(env, gym.vector.VectorEnv):
        raise ValueError(
            "SB3's agents cannot use a Gymnasium vector env, as from gym.make_vec; "
            "pass the env's id with n_envs=, or use agents.core.vec_env.make_vec_env(id, n_envs)"
        )
    return batched(env, n_envs) or readable(env) if isinstance(env, gym.Env) else env


def fitted_to(env: VecEnv, settings: RecurrentSettings) -> RecurrentSettings:
    """With the settings that were left for the env to decide."""
    model = find_any_model(env)
    if settings.hidden_size is None and not hasattr(model, "n_states"):
        raise ValueError("this env has no model with a table to take the hidden size from; give hidden_size")
    discount = model.discount if model else 0.99
    return replace(
        settings,
        n_envs=env.num_envs,
        gamma=discount if settings.gamma is None else settings.gamma,
        hidden_size=settings.hidden_size or getattr(model, "n_states", None),
    )


def with_rollout_length(settings: RecurrentSettings, has_counts: bool) -> RecurrentSettings:
    """A step with counts costs more to learn from, and their forecasts need less replay."""
    usual = max(50, 400 // settings.n_envs)
    return replace(settings, n_steps=settings.n_steps or (2 * usual if has_counts else usual))


def checked_policy(policy: Any) -> Any:
    """A name, or a class of policy that these agents can train."""
    if isinstance(policy, str):
        return policy
    if policy in _CONTRIB:
        return LSTM_NAMES[0]
    if not (isinstance(policy, type) and issubclass(policy, RecurrentPolicy)):
        raise ValueError(f"policy is {policy!r}; it should be a name or a subclass of agents.MlpLstmPolicy")
    for name in _NOT_CALLED:
        if getattr(policy, name) is not getattr(RecurrentPolicy, name):
            advice = "override features, action_outputs or values to change what is learned"
            warnings.warn(f"learning does not call {policy.__name__}.{name}; {advice}", stacklevel=4)
    return policy
