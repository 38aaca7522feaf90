"""The settings of prediction, each algorithm's defaults, and the presets. This module loads no torch."""

import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from agents.core.settings import Checked, setting
from agents.recurrent.settings import (
    HeadSettings,
    MemorySettings,
    PPOSettings,
    RecurrentSettings,
    ReplaySettings,
    Schedule,
)

_STATES = ("belief", "window", "recurrent", "replay", "reference")
_ACTOR_CRITICS = (f"{state}-{update}" for update in ("a2c", "ppo") for state in _STATES)
ALGORITHMS = (*_ACTOR_CRITICS, "recurrent-q", "replay-q")


@dataclass(frozen=True)
class PredictorSettings(Checked):
    """How the memory learns from the o-model and the r-model."""

    joint: bool = False
    """Let the RL gradient reach the memory too. The paper has False."""
    standardize_i_states: bool = True
    """Show the policy and the critic each unit of a predictive i-state at zero mean and unit spread."""
    observation_coef: float = setting(1.0, least=0)
    """Weight of the o-model's loss."""
    reward_coef: float = setting(10.0, least=0)
    """Weight of the r-model's loss."""
    ending_coef: float = setting(1.0, least=0)
    """Weight of the loss for predicting that the episode ends, which planning needs."""
    predictor_learning_rate: float | Schedule = setting(0.015, least=0)
    """The step size for the memory, the o-model and the r-model."""


@dataclass(frozen=True)
class ReferenceSettings(Checked):
    """The inferential reference."""

    reference_megabytes: float = setting(128.0, above=0, most=64_000)
    """Memory bound of the inferential reference."""
    count_weighted: bool = False
    """Reference: use equation 7 as written, where by default the counts are normalized."""


@dataclass(frozen=True)
class PlanningSettings(Checked):
    """What the agent does with its predictions."""

    planning_coef: float = setting(0.2, least=0)
    """Weight of the policy loss from one step of lookahead in the learned model. 0: no planning."""
    planning_states: int = setting(200, least=1, most=10**12)
    """I-states of each rollout from which to look ahead."""


@dataclass(frozen=True)
class Settings(PlanningSettings, ReferenceSettings, PredictorSettings, RecurrentSettings):
    """The settings of all the parts of a deep agent, side by side, with replay-a2c's defaults."""

    gae_lambda: float = setting(0.95, least=0, most=1)
    """λ of generalized advantage estimation, and of Q-learning's returns."""
    random_share: float = setting(0.9, least=0, most=1)
    """Scales the share of random actions, which the predictor learns from. 0 without a predictor."""


# Where an algorithm's defaults differ from replay-a2c's. docs/agents.md gives the reasons.
_PLAIN = {"random_share": 0.0, "centering_rate": 0.0, "gae_lambda": 0.8, "memory_init": 0}
A2C: dict[str, Any] = _PLAIN | {"first_ent_coef": 0.1, "gae_lambda": 0.9}
PPO: dict[str, Any] = _PLAIN | {
    "learning_rate": 0.008,
    "ent_coef": 0.02,
    "n_envs": 16,
    "n_epochs": 4,
    "batch_size": 800,
    "critic_gradient": 0.0,
    "halving_updates": 400,
}
PREDICTIVE_PPO: dict[str, Any] = {"learning_rate": 0.005, "gae_lambda": 0.8, "planning_coef": 1.0}
Q: dict[str, Any] = {
    "learning_rate": 0.007,
    "halving_updates": 275,
    "input_init": 1.2,
    "gae_lambda": 0.8,
    "novelty_coef": 1.5,
    "vf_coef": 10.0,
    "max_grad_norm": 1.0,
    "replay_size": 800,
    "replay_batches": 6,
    "replay_batch_size": 512,
}
_NOT_FOR_Q = (
    *("normalize_advantage", "centering_rate", "ent_coef", "first_ent_coef", "random_share"),
    *("critic", "critic_state", "joint", "predictor_learning_rate"),
)

# The poster's architecture, queues and losses, with every addition of ours off.
PAPER: dict[str, Any] = {
    "hidden_size": None,
    "n_layers": 2,
    "counts": False,
    "replay": "queues",
    "replay_size": 512,
    "count_weighted": True,
    "reward_coef": 1.0,
    "ending_coef": 0.0,
    "gae_lambda": 1.0,
    "normalize_advantage": False,
    "scale_rewards": False,
    "anneal": False,
    "standardize_i_states": False,
    "strong_init": False,
    "memory_init": 0,
    "random_share": 0.0,
    "novelty_coef": 0.0,
    "planning_coef": 0.0,
    "scale_inputs": False,
    "standardize_symbols": False,
    "centering_rate": 0.0,
    # The paper gives no value for these.
    "ent_coef": 0.01,
    "learning_rate": 1e-3,
    "predictor_learning_rate": 5e-3,
    "replay_batches": 2,
    "n_envs": 8,
    "n_epochs": 2,
    "batch_size": 200,
    "critic_gradient": 1.0,
}
PRESETS = {"default": {}, "paper": PAPER}


def for_algorithm(algo: str, preset: str = "default", **given: Any) -> Settings:
    """The full settings of one of `ALGORITHMS`: those given, else the preset's, else its own defaults."""
    return Settings.of(**defaults_of(algo, preset) | given)


def defaults_of(algo: str, preset: str) -> dict[str, Any]:
    """Those that differ from the defaults of `Settings`."""
    if algo not in ALGORITHMS:
        raise ValueError(f"algo is {algo!r}; it should be one of {', '.join(ALGORITHMS)}")
    if preset not in PRESETS:
        raise ValueError(f"preset is {preset!r}; it should be one of {', '.join(PRESETS)}")
    state, update = algo.split("-")
    if update == "q":
        return Q | {"counts": state == "replay"} | PRESETS[preset]
    if state in ("replay", "reference"):
        return (PREDICTIVE_PPO if update == "ppo" else {}) | PRESETS[preset]
    return (PPO if update == "ppo" else A2C) | PRESETS[preset]


def settings_read_by(algo: str, has_auxiliaries: bool = False) -> set[str]:
    """The names of the settings that can change the numbers of one of `ALGORITHMS`."""
    state, update = algo.split("-")
    unread = [] if update == "ppo" else PPOSettings.names()
    if state != "reference":
        unread += ReferenceSettings.names()
    if update == "q":
        unread += [*PlanningSettings.names(), *_NOT_FOR_Q]
        unread += [] if state == "replay" else ["observation_coef", "reward_coef", "ending_coef"]
    elif state not in ("replay", "reference"):
        unread += [*PredictorSettings.names(), *PlanningSettings.names()]
        unread += [] if has_auxiliaries else ReplaySettings.names()  # one may be trained from the replay
    if state in ("belief", "window"):
        unread += set(MemorySettings.names()).difference(HeadSettings.names())
    return set(Settings.names()).difference(unread)


def settings_of_family(update: str) -> set[str]:
    """Those that any agent with this update rule reads: "a2c", "ppo" or "q"."""
    return set().union(*(settings_read_by(algo) for algo in ALGORITHMS if algo.endswith(update)))


def check_read(algo: str, preset: str, given: Mapping[str, Any]) -> None:
    """Refuse a change to a setting that belongs to another update rule, and warn of one that is idle here."""
    defaults = for_algorithm(algo, preset)
    chosen = for_algorithm(algo, preset, **given)
    changed = {name for name in given if getattr(chosen, name) != getattr(defaults, name)}
    update = algo.split("-")[1]
    for name in sorted(changed - settings_of_family(update) - set(ReferenceSettings.names())):
        hint = "; its batches have replay_batch_size steps" if (update, name) == ("q", "batch_size") else ""
        raise ValueError(f"{algo} does not read {name}, so {name}={given[name]} would do nothing{hint}")
    for name in sorted(changed - settings_read_by(algo, bool(given.get("auxiliaries")))):
        warnings.warn(f"{algo} does not read {name}, so {name}={given[name]} does nothing", stacklevel=3)
