"""Every setting of the deep agents. Each is a constructor argument and a flag of train.py."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, fields
from difflib import get_close_matches
from numbers import Integral, Real
from typing import Any, Literal, get_args, get_origin

ALGORITHMS = tuple(
    f"{state}-{update}"
    for update in ("a2c", "ppo")
    for state in ("belief", "window", "recurrent", "replay", "reference")
)


@dataclass(frozen=True)
class Settings:
    """How a deep agent is built and trained."""

    n_envs: int = 8
    """Copies of the env that are stepped together."""
    n_steps: int | None = None
    """Steps of each env between updates. None: 400 over all envs, and at least 50 each."""
    gamma: float | None = None
    """Discount for learning. None: the model's, or 0.99 where the env has no model."""
    gae_lambda: float = 0.8
    """λ of generalized advantage estimation."""
    normalize_advantage: bool = True
    """Standardize the advantages of each rollout."""
    scale_rewards: bool = True
    """Divide rewards by the largest size seen so far."""
    learning_rate: float = 0.01
    """Adam's step size for the policy and the critic. 0.005 for PPO."""
    anneal: bool = True
    """Lower the step sizes linearly to 0 over the run."""
    vf_coef: float = 0.5
    """Weight of the critic's loss."""
    max_grad_norm: float = 0.5
    """Gradient clip for the policy and the critic."""

    n_epochs: int = 2
    """PPO: passes over each rollout."""
    batch_size: int = 200
    """PPO: steps in a minibatch, rounded to whole sequences where the RL loss trains the i-dynamics."""
    clip_range: float = 0.2
    """PPO: how far the probability ratio may move from 1."""
    target_kl: float | None = None
    """PPO: stop an update once the policy has moved 1.5 times this far. None: never."""

    cell: Literal["lstm", "gru"] = "lstm"
    """The recurrent cell of the i-dynamics."""
    hidden_size: int | None = 64
    """Units in the i-state and in each head. None: as many as the model has states."""
    n_layers: int = 1
    """Recurrent layers."""
    strong_init: bool = True
    """Start with large input weights, so that one symbol moves the state, and with a near-uniform policy."""
    memory_init: int = 10
    """Start the cells' memory spans spread from 1 to this many steps. 0: torch's own biases."""

    ent_coef: float | None = None
    """A fixed entropy bonus. None: the bonus tunes itself to follow a falling target."""
    entropy_start: float = 0.6
    """The first entropy target, as a share of the uniform policy's entropy."""
    exploration_fraction: float = 0.75
    """The share of the run over which exploration fades."""
    random_share: float = 0.9
    """The share of random actions at the start, for the predictor to learn from. 0 without a predictor."""
    longest_repeat: int = 10
    """The most steps for which a random action is held. 1: each is drawn anew."""
    curiosity_coef: float = 0.07
    """Weight of a fading reward for observations that the o-model finds more uncertain than usual."""
    barrier_coef: float = 0.0
    """Weight of a fading penalty on −mean log π, which keeps actions alive. 0.5 without a predictor."""

    joint: bool = False
    """Let the RL gradient reach the i-dynamics too. The paper has False."""
    standardize_i_states: bool = True
    """Show the policy and the critic each unit of a predictive i-state at zero mean and unit spread."""
    observation_coef: float = 1.0
    """Weight of the o-model's loss."""
    reward_coef: float = 10.0
    """Weight of the r-model's loss."""
    ending_coef: float = 1.0
    """Weight of the loss for predicting that the episode ends, which planning needs."""
    predictor_learning_rate: float = 0.02
    """Adam's step size for the i-dynamics, the o-model and the r-model."""
    predictor_max_grad_norm: float = 1.0
    """Gradient clip for the same."""
    replay: Literal["prioritized", "queues"] = "prioritized"
    """Draw histories by priority, or keep the paper's two queues of the highest losses."""
    replay_size: int = 4096
    """Histories kept in the replay, or in each queue."""
    replay_batches: int = 1
    """Predictor updates after each rollout."""
    replay_batch_size: int = 800
    """Steps in each, rounded to whole histories."""
    priority_exponent: float = 1.0
    """A history is drawn in proportion to its loss to this power. 0: uniformly."""
    max_history: int = 200
    """Longer episodes are replayed in pieces of this many steps."""
    reference_megabytes: float = 128.0
    """Memory bound of the inferential reference."""
    count_weighted: bool = False
    """Reference: use equation 7 as written, where by default the counts are normalized."""
    bayesian_reward: bool = False
    """Reference: score the r-model by a Normal-Gamma posterior, not by the running mean."""

    planning_coef: float = 0.3
    """Weight of the policy loss from one step of lookahead in the learned model. 0: no planning."""
    planning_states: int = 200
    """I-states of each rollout from which to look ahead."""
    lookahead_samples: int = 0
    """Above 0, `predict` takes the best action by lookahead, with this many imagined observations each."""

    def __post_init__(self) -> None:
        for field in fields(self):
            _check(field.name, getattr(self, field.name), field.type)


# Where an algorithm's defaults differ from replay-a2c's.
PPO: dict[str, Any] = {"learning_rate": 0.005}
NO_PREDICTOR = {"random_share": 0.0, "barrier_coef": 0.5}  # random actions teach only a predictor

# The poster's architecture, queues and losses, with every addition of ours off.
PAPER: dict[str, Any] = {
    "hidden_size": None,
    "n_layers": 2,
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
    "curiosity_coef": 0.0,
    "barrier_coef": 0.0,
    "planning_coef": 0.0,
    # The paper gives no value for these.
    "ent_coef": 0.01,
    "learning_rate": 1e-3,
    "predictor_learning_rate": 5e-3,
    "replay_batches": 2,
}
PRESETS = {"default": {}, "paper": PAPER}

SCHEDULED = {"learning_rate", "predictor_learning_rate", "clip_range", "ent_coef"}
_SHARES = {"gamma", "gae_lambda", "entropy_start", "random_share", "priority_exponent"}
_MAY_BE_ZERO = _SHARES | {"memory_init", "lookahead_samples"}


def for_algorithm(algo: str, preset: str = "default", **given: Any) -> Settings:
    """The full settings of one of `ALGORITHMS`: those given, else the preset's, else its own defaults."""
    if algo not in ALGORITHMS:
        raise ValueError(f"algo is {algo!r}; it should be one of {', '.join(ALGORITHMS)}")
    if preset not in PRESETS:
        raise ValueError(f"preset is {preset!r}; it should be one of {', '.join(PRESETS)}")
    check_names(given.keys())
    state, update = algo.split("-")
    own: dict[str, Any] = {} if state in ("replay", "reference") else NO_PREDICTOR
    return Settings(**own | (PPO if update == "ppo" else {}) | PRESETS[preset] | given)


def check_names(names: Iterable[str]) -> None:
    known = [field.name for field in fields(Settings)]
    for name in sorted(set(names).difference(known)):
        nearest = ", ".join(get_close_matches(name, known, cutoff=0))
        raise ValueError(f"there is no setting {name!r}; the nearest are {nearest}")


def _check(name: str, value: Any, kind: Any) -> None:
    options = get_args(kind) or (kind,)
    if (value is None and type(None) in options) or (callable(value) and name in SCHEDULED):
        return
    if get_origin(kind) is Literal:
        valid, wanted = value in options, f"one of {', '.join(options)}"
    elif kind is bool:
        valid, wanted = isinstance(value, bool), "True or False"
    else:
        zero_allowed = name in _MAY_BE_ZERO or name.endswith("_coef")
        valid = (
            isinstance(value, Integral if int in options else Real)
            and not isinstance(value, bool)
            and math.isfinite(value)
            and (float(value) >= 0 if zero_allowed else float(value) > 0)
            and (name not in _SHARES or float(value) <= 1)
        )
        bounds = "from 0 to 1" if name in _SHARES else "of at least 0" if zero_allowed else "above 0"
        wanted = f"a {'whole ' if int in options else ''}number {bounds}"
    if not valid:
        raise ValueError(f"{name} is {value!r}; it should be {wanted}")


def settings_read_by(algo: str) -> set[str]:
    """The names of the settings that can change the numbers of one of `ALGORITHMS`."""
    state, update = algo.split("-")
    names = [field.name for field in fields(Settings)]
    unread = set() if update == "ppo" else {"n_epochs", "batch_size", "clip_range", "target_kl"}
    if state != "reference":
        unread |= {"reference_megabytes", "count_weighted", "bayesian_reward"}
    if state not in ("replay", "reference"):
        unread |= {"curiosity_coef", *names[names.index("joint") :]}
    if state in ("belief", "window"):
        unread |= {"cell", "n_layers", "memory_init"}
    return set(names) - unread
