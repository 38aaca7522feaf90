"""The settings of `train` that are not an agent's. Each field is a flag, and a key of a sweep file."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

MAX_RUNS = 100_000
# One thread a process: the count changes the rounding.
ONE_THREAD = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1", "MKL_NUM_THREADS": "1"}
# The least and the most of each count.
LIMITS = {
    "seed": (0, 2**32 - 1),
    "n_seeds": (1, MAX_RUNS),
    "steps": (1, 10**13),
    "episodes": (2, 10_000_000),
    "evaluations": (0, 10_000),
    "evaluation_episodes": (2, 10_000_000),
    "horizon": (1, 10_000_000),
    "window_size": (1, 10_000),
    "jobs": (1, 1024),
    "checkpoint_seconds": (0, 10**9),
}


@dataclass(frozen=True)
class RunSelection:
    """Which runs to make."""

    env: tuple[str, ...] = ()
    """One or more envs: a short name (see `pomdp-gym list`), any Gymnasium id (`module:id` too), the
    path of a model's file, or `module:function` for a function that returns an env."""
    env_kwargs: dict[str, Any] = field(default_factory=dict)
    """The env's parameters, such as `width=3 height=3`. `max_episode_steps=-1` lifts the time limit."""
    wrappers: dict[str, dict[str, Any]] = field(default_factory=dict)
    """Gymnasium wrappers, the innermost first, each before its own keywords: `my_lab:Noise scale=0.1`."""
    algo: tuple[str, ...] = ("replay-a2c",)
    """One or more algorithms, of which module:Class is any Stable-Baselines3 algorithm."""
    preset: Literal["default", "paper"] = "default"
    """Where a deep agent's settings start from: our defaults, or the poster's method without our additions.
    Flags override either."""
    seed: int = 0
    """The first seed."""
    n_seeds: int = 1
    """How many consecutive seeds to run."""

    def __post_init__(self) -> None:
        _check_limits(self)
        if self.seed + self.n_seeds > 2**32:
            raise ValueError(f"the last seed is {self.seed + self.n_seeds - 1}; it should be below 2**32")
        if not (self.env and self.algo):
            raise ValueError("name an env and an algorithm, as in --env Shopping --algo replay-a2c")


@dataclass(frozen=True)
class Protocol:
    """How long a run trains, and how it is measured."""

    steps: int = 1_000_000
    """Env steps of training. A deep agent finishes its last rollout, so it may take a few more."""
    episodes: int = 1000
    """Fresh episodes in the final evaluation."""
    evaluations: int = 10
    """Evenly spaced evaluations during training, for the learning curve."""
    evaluation_episodes: int = 100
    """Fresh episodes in each evaluation during training."""
    horizon: int | None = None
    """Steps after which an evaluation's episode is cut. None: the env's time limit or, on a model without
    one, the step at which the discount falls to 1e-6."""
    device: str = "cpu"
    """The torch device of a deep agent, such as cuda. auto: a GPU if there is one."""

    def __post_init__(self) -> None:
        _check_limits(self)


@dataclass(frozen=True)
class WindowSettings:
    """What window-a2c, window-ppo and --observe window see."""

    window_size: int = 4
    """How many recent steps the window holds. 1 with --no-include-actions gives a memoryless agent."""
    include_actions: bool = True
    """Whether the window holds the action before each observation too."""

    def __post_init__(self) -> None:
        _check_limits(self)


@dataclass(frozen=True)
class Execution:
    """Where the runs execute. None of this changes a result."""

    out: Path = Path("runs")
    """The folder for the runs."""
    jobs: int = 1
    """How many runs train at once, each in its own process with one thread."""
    scheduler: str | None = None
    """The address of a Dask scheduler, tcp://HOST:PORT, whose workers train the runs."""
    checkpoint_seconds: float = 10.0
    """The time between a run's checkpoints."""

    def __post_init__(self) -> None:
        _check_limits(self)
        if self.scheduler is not None and self.jobs > 1:
            raise ValueError("give --jobs or --scheduler, not both: a cluster trains one run on each worker")


def _check_limits(options: object) -> None:
    for name, (least, most) in LIMITS.items():
        value = getattr(options, name, None)
        if value is not None and value < least:
            raise ValueError(f"{name} is {value}; it should be at least {least}")
        if value is not None and value > most:
            raise ValueError(f"{name} is {value:,}; the limit is {most:,}")
