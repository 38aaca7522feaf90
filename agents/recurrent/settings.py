"""The settings of each part of a recurrent agent. Each is a constructor argument and a flag of train.py."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, fields
from difflib import get_close_matches
from numbers import Integral, Real
from typing import Any, Literal, Self, get_args, get_origin

from agents._moved import moved_to

__getattr__ = moved_to("agents.predictive.settings", "Settings", "ALGORITHMS", "for_algorithm")

MAX_ROLLOUT_STEPS = 10_000_000
MAX_HIDDEN_UNITS = 8192  # over all layers


def setting(default: Any, **rules: Any) -> Any:
    """A field with rules. A number should be above 0 and finite, unless `least` or `most` say otherwise.

    `scheduled` allows an SB3 schedule. `formerly` is the value for files from before the setting existed.
    """
    return field(default=default, metadata=rules)


@dataclass(frozen=True)
class Checked:
    """Settings that check their own values."""

    def __post_init__(self) -> None:
        for each in fields(self):
            _check(each.name, getattr(self, each.name), each.type, each.metadata)

    @classmethod
    def names(cls) -> list[str]:
        return [each.name for each in fields(cls)]

    @classmethod
    def check_names(cls, names: Iterable[str]) -> None:
        for name in sorted(set(names).difference(cls.names())):
            nearest = ", ".join(get_close_matches(name, cls.names(), cutoff=0))
            raise ValueError(f"there is no setting {name!r}; the nearest are {nearest}")

    @classmethod
    def of(cls, **given: Any) -> Self:
        cls.check_names(given)
        return cls(**given)


@dataclass(frozen=True)
class UpdateSettings(Checked):
    """How rollouts are collected, and how the policy and the critic learn from them."""

    n_envs: int = setting(8, most=65_536)
    """Copies of the env that are stepped together."""
    n_steps: int | None = setting(None, most=MAX_ROLLOUT_STEPS)
    """Steps of each env between updates. None: 400 over all envs, and at least 50 each."""
    gamma: float | None = setting(None, least=0, most=1)
    """Discount for learning. None: the model's, or 0.99 where the env has no model."""
    gae_lambda: float = setting(0.8, least=0, most=1)
    """λ of generalized advantage estimation."""
    normalize_advantage: bool = True
    """Standardize the advantages of each rollout."""
    advantage_memory: float = setting(0.0, least=0, most=1, formerly=0.0)
    """Divide advantages by at least this share of the last rollout's divisor. 0.99 without a predictor."""
    scale_rewards: bool = True
    """Divide rewards by the largest size seen so far."""
    learning_rate: float = setting(0.01, least=0, scheduled=True)
    """The step size for the policy and the critic. 0.005 for PPO."""
    extractor_learning_rate: float = setting(0.001, formerly=0.001)
    """The largest step size for a features extractor, such as the CNN that reads pictures."""
    anneal: bool = True
    """Lower the step sizes as `schedule` says. An SB3 schedule given as a step size is followed as it is."""
    centering_rate: float = setting(0.1, least=0, most=1, formerly=0.0)
    """The share of the critic's constant error that each update takes off. 0 without a predictor."""
    vf_coef: float = setting(0.5, least=0)
    """Weight of the critic's loss."""
    critic_error_limit: float | None = setting(0.015, formerly=None)
    """Past this mean squared error, the critic's gradient on a shared memory shrinks. None: never."""
    max_grad_norm: float = setting(0.5, most=math.inf)
    """Gradient clip for the policy and the critic."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if (steps := self.n_envs * (self.n_steps or 50)) > MAX_ROLLOUT_STEPS:
            raise ValueError(f"n_envs × n_steps is {steps:,}; the limit is {MAX_ROLLOUT_STEPS:,}")


@dataclass(frozen=True)
class PPOSettings(Checked):
    """What only PPO reads."""

    n_epochs: int = setting(2, most=10_000)
    """PPO: passes over each rollout."""
    batch_size: int | None = setting(200, most=10**12)
    """PPO: steps in a minibatch, rounded to whole sequences where it trains the memory. None: all."""
    clip_range: float = setting(0.2, least=0, scheduled=True)
    """PPO: how far the probability ratio may move from 1."""
    clip_range_vf: float | None = setting(None, scheduled=True, formerly=None)
    """PPO: how far a value may move in one update, in the env's units. None: any distance."""
    target_kl: float | None = None
    """PPO: stop an update once the policy has moved 1.5 times this far. None: never."""


@dataclass(frozen=True)
class HeadSettings(Checked):
    """The networks that every policy has."""

    hidden_size: int | None = setting(64, most=MAX_HIDDEN_UNITS)
    """Units in the i-state and in each head. None: as many as the model has states."""
    strong_init: bool = True
    """Start with large input weights, so that one symbol moves the state, and with a near-uniform policy."""
    scale_inputs: bool = setting(True, formerly=False)
    """Shrink an observation of more than 16 values, so that together they do not saturate the network."""


@dataclass(frozen=True)
class MemorySettings(HeadSettings):
    """The memory."""

    cell: str = setting("lstm", accepts=type)
    """The memory: lstm, gru, lru, transformer, or your own subclass of Memory as module:Class."""
    cell_kwargs: dict[str, Any] = field(default_factory=dict, metadata={"formerly": {}})
    """Keywords for the cell, such as window=64."""
    n_layers: int = setting(1, most=64)
    """Layers of the cell."""
    memory_init: int = setting(10, least=0, most=10**9)
    """Start the gates' memory spans spread from 1 to this many steps. 0: torch's own biases."""
    previous_reward: bool = setting(False, formerly=False)
    """Show the cell the last reward, beside the observation and the last action."""
    critic_memory: Literal["shared", "own", "none"] = setting("shared", formerly="shared")
    """The critic reads the policy's memory, has one of its own, or has none."""
    critic_gradient: float = setting(1.0, least=0, most=1, formerly=1.0)
    """The share of the critic's gradient that reaches a memory which it shares with the policy."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if (units := (self.hidden_size or 1) * self.n_layers) > MAX_HIDDEN_UNITS:
            raise ValueError(f"hidden_size × n_layers is {units:,}; the limit is {MAX_HIDDEN_UNITS:,}")


@dataclass(frozen=True)
class ExplorationSettings(Checked):
    """What keeps the policy from settling too early."""

    schedule: Literal["adaptive", "budget"] = setting("adaptive", formerly="budget")
    """adaptive: explore while the policy is undecided, whatever the budget. budget: fade over one `learn`."""
    ent_coef: float | None = setting(None, least=0, scheduled=True)
    """A fixed entropy bonus. None: it follows the schedule."""
    first_ent_coef: float = setting(0.02, least=0, formerly=0.02)
    """The adaptive schedule's first entropy bonus. 0.06 without a predictor."""
    entropy_start: float = setting(0.6, least=0, most=1)
    """The first entropy target, as a share of the uniform policy's entropy. It selects schedule=budget."""
    exploration_fraction: float = 0.75
    """The share of the run over which exploration fades. It selects schedule=budget."""
    random_share: float = setting(0.0, least=0, most=1)
    """Scales the share of random actions. They teach auxiliary losses, but not the policy."""
    longest_repeat: int = setting(10, most=10_000)
    """The most steps for which a random action is held. 1: each is drawn anew."""
    barrier_coef: float = setting(0.5, least=0)
    """Weight of a fading penalty on −mean log π, which keeps actions alive."""
    barrier_updates: int = setting(800, most=10**12, formerly=800)
    """Updates after which the adaptive schedule has halved the barrier. 300 for PPO."""


@dataclass(frozen=True)
class AuxiliarySettings(Checked):
    """Further losses."""

    auxiliaries: dict[str, dict[str, Any]] = field(default_factory=dict, metadata={"formerly": {}})
    """Further losses: lambda-discrepancy, state-prediction, or your own Auxiliary as module:Class."""

    def __post_init__(self) -> None:
        object.__setattr__(self, "auxiliaries", with_options(self.auxiliaries))
        super().__post_init__()


@dataclass(frozen=True)
class ReplaySettings(Checked):
    """The store of old histories, for the losses that ask for it."""

    replay: Literal["prioritized", "queues"] = "prioritized"
    """Draw histories by priority, or keep a queue of the highest losses for each auxiliary."""
    replay_size: int = setting(4096, most=10**8)
    """Histories kept in the replay, or in each queue."""
    replay_megabytes: float | None = setting(500.0, most=10**6, formerly=None)
    """The most memory for the replay's histories. Pictures reach it long before replay_size. None: any."""
    replay_batch_size: int = setting(800, most=1_000_000)
    """Steps in a replayed batch, rounded to whole histories."""
    priority_exponent: float = setting(1.0, least=0, most=1)
    """A history is drawn in proportion to its loss to this power. 0: uniformly."""
    max_history: int = setting(200, most=10**9)
    """Longer episodes are replayed in pieces of this many steps."""


@dataclass(frozen=True)
class RecurrentSettings(
    ReplaySettings, AuxiliarySettings, ExplorationSettings, MemorySettings, PPOSettings, UpdateSettings
):
    """The settings of all the parts, side by side."""


# The first release's defaults, where today's differ. They go with the schedule that they were tuned for.
BUDGET: dict[str, Any] = {
    "schedule": "budget",
    "centering_rate": 0.0,
    "critic_error_limit": None,
    "barrier_updates": 800,
    "first_ent_coef": 0.02,
    "advantage_memory": 0.0,
}


def selects_budget(given: Mapping[str, Any]) -> bool:
    """Whether these settings name the budget schedule, or one of its own settings and no schedule."""
    implied = given.keys() & {"exploration_fraction", "entropy_start"}
    return given.get("schedule", "budget" if implied else None) == "budget"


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


def _check(name: str, value: Any, kind: Any, rules: Mapping[str, Any]) -> None:
    options = get_args(kind) or (kind,)
    if (value is None and type(None) in options) or (callable(value) and rules.get("scheduled")):
        return
    if get_origin(kind) is Literal:
        valid, wanted = value in options, f"one of {', '.join(options)}"
    elif get_origin(kind) is dict:
        valid, wanted = isinstance(value, dict), "a dict"
    elif kind is bool:
        valid, wanted = isinstance(value, bool), "True or False"
    elif kind is str:
        valid, wanted = isinstance(value, str | rules.get("accepts", str)), "a name or a class"
    else:
        least, most = rules.get("least"), rules.get("most")
        valid = isinstance(value, Integral if int in options else Real) and not isinstance(value, bool)
        valid = valid and (value > 0 if least is None else value >= least)
        valid = valid and (value < math.inf if most is None else value <= most)
        wanted = f"a {'whole ' if int in options else ''}number " + _bounds(least, most)
    if not valid:
        raise ValueError(f"{name} is {value!r}; it should be {wanted}")


def _bounds(least: float | None, most: float | None) -> str:
    if most in (None, math.inf):
        return "above 0" if least is None else f"of at least {least}"
    return f"above 0, up to the limit of {most:,}" if least is None else f"from {least} to {most:,}"
