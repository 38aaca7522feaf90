"""What a run needs of an algorithm, deep or tabular."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from pathlib import Path
from typing import Any

import gymnasium as gym

from agents.evaluation import Evaluation, evaluate, find_model
from agents.experiments.options import Protocol, settings_class
from agents.experiments.runs.config import RunConfig, restore

NEGLIGIBLE_DISCOUNT = 1e-6


class Learner(ABC):
    """A run's agent, with one env to train on and another to be evaluated on."""

    agent: Any
    evaluation_env: Any
    exact: bool
    """Whether `state_dict` holds the env's state too, so that a resumed run equals an unbroken one."""

    def __init__(self, config: RunConfig, env_kwargs: dict[str, Any]) -> None:
        self.config, self.env_kwargs = config, env_kwargs
        self.protocol = restore(Protocol, config.protocol)
        self.settings = restore(settings_class(config.algo), config.settings)

    @abstractmethod
    def make_env(self, env_id: str, env_kwargs: dict[str, Any]) -> Any:
        """An env to evaluate on, which shows the agent what it saw in training."""

    @abstractmethod
    def learn(self, pause: Callable[[], None]) -> None:
        """Train to the run's last step, and call `pause` wherever `state_dict` may be taken."""

    @abstractmethod
    def metrics(self) -> dict[str, float]:
        """The latest training metrics."""

    @abstractmethod
    def state_dict(self) -> dict[str, Any]:
        """All that continuing needs, as arrays and JSON values."""

    @abstractmethod
    def load_state_dict(self, state: dict[str, Any]) -> None: ...

    @abstractmethod
    def save(self, folder: Path) -> None:
        """Write the trained agent."""

    @abstractmethod
    def load(self, folder: Path) -> None:
        """Read the trained agent's arrays, and nothing that could run."""

    def fitted_settings(self) -> dict[str, Any]:
        """The values that the agent chose for the settings that were left as None."""
        left_open = [name for name, value in vars(self.settings).items() if value is None]
        chosen = {name: getattr(self.agent, name, None) for name in left_open}
        return {name: value for name, value in chosen.items() if isinstance(value, int | float)}

    def horizon(self) -> int | None:
        return self.protocol.horizon or default_horizon(self.evaluation_env)

    def evaluate(self, episodes: int, seed: int) -> Evaluation:
        return evaluate(self.agent, self.evaluation_env, episodes, seed, horizon=self.horizon())

    def close(self) -> None:
        self.agent.env.close()
        self.evaluation_env.close()


def make_learner(config: RunConfig, model_path: Path | None) -> Learner:
    """Build a run's envs and its untrained agent. Settings that cannot work together fail here."""
    env_kwargs = config.make_kwargs(model_path)
    check_env(config.env, env_kwargs)
    if config.algo == "pasql":
        from agents.experiments.algorithms.tabular import TabularLearner

        return TabularLearner(config, env_kwargs)
    from agents.experiments.algorithms.deep import DeepLearner  # loads torch

    return DeepLearner(config, env_kwargs)


def check_env(env_id: str, env_kwargs: dict[str, Any]) -> None:
    """Turn an env's refusal of its arguments into a ValueError."""
    import pomdp_gym  # noqa: F401  (registers the ids)

    try:
        gym.make(env_id, **env_kwargs).close()
    except (TypeError, AssertionError, gym.error.Error) as error:
        raise ValueError(f"cannot make {env_id}: {error}") from error


def default_horizon(env: Any) -> int | None:
    """Where to cut the episodes of a model that has no time limit. None for any other env."""
    model = find_model(env)
    limited = getattr(env, "spec", env)  # a VecEnv of ours holds the limit itself
    if model is None or limited.max_episode_steps is not None:
        return None
    if model.discount == 1:
        raise ValueError("this env has neither a time limit nor a discount below 1; give a horizon")
    return math.ceil(math.log(NEGLIGIBLE_DISCOUNT, max(model.discount, NEGLIGIBLE_DISCOUNT)))
