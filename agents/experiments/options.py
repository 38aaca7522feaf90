"""The settings of `train` that are not an agent's. Each field is a flag, and a key of a sweep file."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from agents.core.settings import Checked, setting

MAX_RUNS = 100_000
# One thread a process: the count changes the rounding.
ONE_THREAD = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1", "MKL_NUM_THREADS": "1"}
MAX_EPISODES = 10_000_000


@dataclass(frozen=True)
class RunSelection(Checked):
    """Which runs to make."""

    env: tuple[str, ...] = ()
    """One or more envs: a short name (see `pomdp-gym list`), any Gymnasium id (`module:id` too), the
    path of a model's file, or `module:function` for a function that returns an env."""
    env_kwargs: dict[str, Any] = field(default_factory=dict)
    """The env's parameters, such as `width=3 height=3`. `max_episode_steps=-1` lifts the time limit."""
    wrappers: dict[str, dict[str, Any]] = field(default_factory=dict)
    """Gymnasium wrappers, the innermost first, each before its own keywords: `my_lab:Noise scale=0.1`."""
    algo: tuple[str, ...] = ("replay-q",)
    """One or more algorithms, of which module:Class is any Stable-Baselines3 algorithm."""
    preset: Literal["default", "paper"] = "default"
    """Where a deep agent's settings start from: our defaults, or the poster's method without our additions.
    Flags override either."""
    seed: int = setting(0, least=0, most=2**32 - 1)
    """The first seed."""
    n_seeds: int = setting(1, least=1, most=MAX_RUNS)
    """How many consecutive seeds to run."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.seed + self.n_seeds > 2**32:
            raise ValueError(f"the last seed is {self.seed + self.n_seeds - 1}; it should be below 2**32")
        if not (self.env and self.algo):
            raise ValueError("name an env and an algorithm, as in --env Shopping --algo replay-q")


@dataclass(frozen=True)
class Protocol(Checked):
    """How long a run trains, and how it is measured."""

    steps: int = setting(1_000_000, least=1, most=10**13)
    """Env steps of training. A deep agent finishes its last rollout, so it may take a few more."""
    episodes: int = setting(1000, least=2, most=MAX_EPISODES)
    """Fresh episodes in the final evaluation."""
    evaluations: int = setting(10, least=0, most=10_000)
    """Evenly spaced evaluations during training, for the learning curve."""
    evaluation_episodes: int = setting(100, least=2, most=MAX_EPISODES)
    """Fresh episodes in each evaluation during training."""
    horizon: int | None = setting(None, least=1, most=10_000_000)
    """Steps after which an evaluation's episode is cut. None: the env's time limit or, on a model without
    one, the step at which the discount falls to 1e-6."""
    device: str = "cpu"
    """The torch device of a deep agent, such as cuda. auto: a GPU if there is one."""


@dataclass(frozen=True)
class WindowSettings(Checked):
    """What window-a2c, window-ppo and --observe window see."""

    window_size: int = setting(4, least=1, most=10_000)
    """How many recent steps the window holds. 1 with --no-include-actions gives a memoryless agent."""
    include_actions: bool = True
    """Whether the window holds the action before each observation too."""


@dataclass(frozen=True)
class Execution(Checked):
    """Where the runs execute. None of this changes a result."""

    out: Path = Path("runs")
    """The folder for the runs."""
    jobs: int = setting(1, least=1, most=1024)
    """How many runs train at once, each in its own process with one thread."""
    scheduler: str | None = None
    """The address of a Dask scheduler, tcp://HOST:PORT, whose workers train the runs."""
    checkpoint_seconds: float = setting(10.0, least=0, most=10**9)
    """The time between a run's checkpoints."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.scheduler is not None and self.jobs > 1:
            raise ValueError("give --jobs or --scheduler, not both: a cluster trains one run on each worker")
