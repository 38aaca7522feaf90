"""The settings of `train` that are not an agent's. Each field is a flag, and a key of a sweep file."""

from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any, Literal

from agents.predictive import settings as deep
from agents.tabular.settings import PASQLSettings

ALGORITHMS = (*deep.ALGORITHMS, "pasql")
MAX_RUNS = 100_000


@dataclass(frozen=True)
class Selection:
    """Which runs to make."""

    env: tuple[str, ...] = ()
    """One or more envs: a short name (see `pomdp-gym list`), any Gymnasium id (`module:id` too), or the
    path of a .pomdp file."""
    env_kwargs: tuple[str, ...] = ()
    """The env's parameters, such as `width=3 height=3`. `max_episode_steps=-1` lifts the time limit."""
    algo: tuple[str, ...] = ("replay-a2c",)
    """One or more algorithms: pasql, or one of belief, window, recurrent, replay and reference joined to
    -a2c or -ppo."""
    preset: Literal["default", "paper"] = "default"
    """Where a deep agent's settings start from: our defaults, or the poster's method without our additions.
    Flags override either."""
    seed: int = 0
    """The first seed."""
    n_seeds: int = 1
    """How many consecutive seeds to run."""

    def __post_init__(self) -> None:
        _at_least(self, seed=0, n_seeds=1)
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
    """The torch device of a deep agent."""

    def __post_init__(self) -> None:
        _at_least(self, steps=1, episodes=2, evaluations=0, evaluation_episodes=2, horizon=1)


@dataclass(frozen=True)
class Window:
    """What window-a2c and window-ppo see."""

    window_size: int = 4
    """How many recent steps the window holds. 1 with --no-include-actions gives a memoryless agent."""
    include_actions: bool = True
    """Whether the window holds the action before each observation too."""

    def __post_init__(self) -> None:
        _at_least(self, window_size=1)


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
        _at_least(self, jobs=1, checkpoint_seconds=0)
        if self.scheduler is not None and self.jobs > 1:
            raise ValueError("give --jobs or --scheduler, not both: a cluster trains one run on each worker")


def settings_class(algo: str) -> Any:
    return PASQLSettings if algo == "pasql" else deep.Settings


def setting_names(algo: str) -> set[str]:
    """The settings that belong to the algorithm, and not to every run."""
    names = {field.name for field in fields(settings_class(algo))}
    if algo.startswith("window"):
        names |= {field.name for field in fields(Window)}
    return names if algo == "pasql" else {*names, "preset"}


def _at_least(options: object, **floors: int) -> None:
    for name, floor in floors.items():
        if (value := getattr(options, name)) is not None and value < floor:
            raise ValueError(f"{name} is {value}; it should be at least {floor}")
