"""The settings of each part of a recurrent agent. Each is a constructor argument and a flag of train.py."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from agents.core.settings import Checked, setting

MAX_ROLLOUT_STEPS = 10_000_000
MAX_HIDDEN_UNITS = 8192  # over all layers

Schedule = Callable[[float], float]  # as in SB3, of the share that is left of one call of `learn`


@dataclass(frozen=True)
class UpdateSettings(Checked):
    """How rollouts are collected, and how the policy and the critic learn from them."""

    n_envs: int = setting(8, least=1, most=65_536)
    """Copies of the env that are stepped together."""
    n_steps: int | None = setting(None, least=1, most=MAX_ROLLOUT_STEPS)
    """Steps of each env between updates. None: 400 over all, and at least 50 each; twice with counts."""
    gamma: float | None = setting(None, least=0, most=1)
    """Discount for learning. None: the model's, or 0.99 where the env has no model."""
    gae_lambda: float = setting(0.8, least=0, most=1)
    """λ of generalized advantage estimation, and of Q-learning's returns."""
    normalize_advantage: bool = True
    """Standardize the advantages of each rollout."""
    scale_rewards: bool = True
    """Divide rewards by the largest size seen so far, and the critic's errors by the returns' recent size."""
    learning_rate: float | Schedule = setting(0.01, least=0)
    """The step size for the policy and the critic. A features extractor takes at most 0.001."""
    anneal: bool = True
    """Lower the step sizes as the updates add up. An SB3 schedule is followed as it is."""
    halving_updates: int = setting(1100, least=1, most=10**12)
    """Updates after which annealing has halved the step sizes."""
    centering_rate: float = setting(0.1, least=0, most=1)
    """The share of the critic's constant error that each update takes off. 0 without a predictor."""
    vf_coef: float = setting(0.5, least=0)
    """Weight of the critic's loss, or of the Q loss."""
    max_grad_norm: float = setting(0.5, above=0, most=math.inf)
    """Gradient clip for the policy and the critic."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if (steps := self.n_envs * (self.n_steps or 50)) > MAX_ROLLOUT_STEPS:
            raise ValueError(f"n_envs × n_steps is {steps:,}; the limit is {MAX_ROLLOUT_STEPS:,}")


@dataclass(frozen=True)
class PPOSettings(Checked):
    """What only PPO reads."""

    n_epochs: int = setting(2, least=1, most=10_000)
    """PPO: passes over each rollout."""
    batch_size: int | None = setting(200, least=1, most=10**12)
    """PPO: steps in a minibatch, rounded to whole sequences where it trains the memory. None: all."""
    clip_range: float | Schedule = setting(0.2, least=0)
    """PPO: how far the probability ratio may move from 1."""
    clip_range_vf: float | Schedule | None = setting(None, above=0)
    """PPO: how far a value may move in one update, in the env's units. None: any distance."""
    target_kl: float | None = setting(None, above=0)
    """PPO: stop an update once the policy has moved 1.5 times this far. None: never."""


@dataclass(frozen=True)
class HeadSettings(Checked):
    """The networks that every policy has."""

    hidden_size: int | None = setting(64, least=1, most=MAX_HIDDEN_UNITS)
    """Units in the i-state and in each head. None: as many as the model has states."""
    strong_init: bool = True
    """Start with large input weights, so that one symbol moves the state, and with a near-uniform policy."""
    scale_inputs: bool = True
    """Shrink an observation of more than 16 values, so that together they do not saturate the network."""
    standardize_symbols: bool = True
    """In an observation of more than 16 symbols, show each one-hot input at zero mean and unit spread."""
    critic: str | type | None = None
    """A2C and PPO: your own Critic, as module:Class."""
    critic_state: bool = False
    """A2C and PPO: the critic reads the true state beside the i-state, and the run is privileged."""


@dataclass(frozen=True)
class MemorySettings(HeadSettings):
    """The memory."""

    cell: str | type = "lstm"
    """The memory: lstm, gru, lru, transformer, mingru, delta, or your own Memory as module:Class."""
    cell_kwargs: dict[str, Any] = field(default_factory=dict)
    """Keywords for the cell, such as window=64."""
    n_layers: int = setting(1, least=1, most=64)
    """Layers of the cell."""
    input_init: float = setting(0.5, above=0, most=1000)
    """The spread of an LSTM's or a GRU's first input weights, under strong_init."""
    memory_init: int = setting(10, least=0, most=10**9)
    """Start the gates' memory spans spread from 1 to this many steps. 0: torch's own biases."""
    counts: bool = False
    """With 10 or more actions, count what followed each, and score them all with one shared head."""
    previous_reward: bool = False
    """Show the cell the last reward, beside the observation and the last action."""
    critic_memory: Literal["shared", "own", "none"] = "shared"
    """The critic reads the policy's memory, has one of its own, or has none."""
    critic_gradient: float = setting(1.0, least=0, most=1)
    """The share of the critic's gradient that reaches a memory which it shares with the policy."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if (units := (self.hidden_size or 1) * self.n_layers) > MAX_HIDDEN_UNITS:
            raise ValueError(f"hidden_size × n_layers is {units:,}; the limit is {MAX_HIDDEN_UNITS:,}")


@dataclass(frozen=True)
class ExplorationSettings(Checked):
    """What keeps the policy from settling too early."""

    ent_coef: float | Schedule | None = setting(None, least=0)
    """A fixed entropy bonus. None: one that fades from first_ent_coef."""
    first_ent_coef: float = setting(0.02, least=0)
    """The entropy bonus at the first update."""
    random_share: float = setting(0.0, least=0, most=1)
    """Scales the share of random actions. They teach auxiliary losses, but not the policy."""
    longest_repeat: int = setting(10, least=1, most=10_000)
    """The most steps for which a random action is held. 1: each is drawn anew."""
    novelty_coef: float = setting(0.0, least=0)
    """The bonus for a symbol that was never seen, in units of the largest reward. It fades."""


@dataclass(frozen=True)
class AuxiliarySettings(Checked):
    """Further losses."""

    auxiliaries: dict[str | type, dict[str, Any]] = field(default_factory=dict)
    """Further losses: lambda-discrepancy, state-prediction, or your own Auxiliary as module:Class."""

    def __post_init__(self) -> None:
        object.__setattr__(self, "auxiliaries", with_options(self.auxiliaries))
        super().__post_init__()


@dataclass(frozen=True)
class ReplaySettings(Checked):
    """The store of old histories, for the losses that ask for it."""

    replay: Literal["latest", "queues"] = "latest"
    """Keep the latest histories, or a queue of the highest losses for each auxiliary."""
    replay_size: int = setting(4096, least=1, most=10**8)
    """Histories kept in the replay, or in each queue."""
    replay_megabytes: float | None = setting(500.0, above=0, most=10**6)
    """The most memory for the replay's histories. Pictures reach it long before replay_size. None: any."""
    replay_batch_size: int = setting(800, least=1, most=1_000_000)
    """Steps in a replayed batch, rounded to whole histories."""
    replay_batches: int = setting(1, least=1, most=10_000)
    """Gradient steps of a predictor, or of Q-learning, after each rollout."""
    max_history: int = setting(200, least=1, most=10**9)
    """Longer episodes are replayed in pieces of this many steps."""


@dataclass(frozen=True)
class RecurrentSettings(
    ReplaySettings, AuxiliarySettings, ExplorationSettings, MemorySettings, PPOSettings, UpdateSettings
):
    """The settings of all the parts, side by side."""


def with_options(auxiliaries: Any) -> dict[Any, dict[str, Any]]:
    """Each auxiliary with its options, from one name or class, a list of them or of pairs, or such a dict."""
    if isinstance(auxiliaries, Mapping):
        listed: Any = list(auxiliaries.items())
    else:
        listed = auxiliaries if isinstance(auxiliaries, list | tuple) else [auxiliaries] * bool(auxiliaries)
    found = {}
    for each in listed:
        kind, options = each if isinstance(each, list | tuple) and len(each) == 2 else (each, {})
        if not (isinstance(kind, str | type) and isinstance(options, Mapping)) or kind in found:
            raise ValueError(
                f"auxiliaries holds {each!r}; it should list names or classes, each once, "
                "or map each to a dict of its options"
            )
        found[kind] = dict(options)
    return found
