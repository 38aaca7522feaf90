"""What a stopped run leaves behind, and whether it can go on exactly."""

import platform
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from llvmlite.binding import get_host_cpu_name

from agents.core.storage import read_arrays, write_arrays
from agents.experiments.algorithms.base import Algorithm
from agents.experiments.runs.config import CHECKPOINT, RunConfig, versions
from agents.experiments.runs.upgrade import upgraded_checkpoint
from pomdp_gym.batch import batch_arguments

FORMAT = 3
EXACTLY, FROM_LAST_SAVE, FROM_THE_START = "exactly", "from its last save", "from the start"


@dataclass
class Checkpoint:
    learner: dict[str, Any] | None = None
    """The algorithm's `state_dict`, until it has saved its trained agent."""
    trained: dict[str, Any] | None = None
    """From then on, the `steps` that the agent took."""
    rows: list[dict[str, float]] = field(default_factory=list)
    metrics: dict[str, float] = field(default_factory=dict)
    seconds: float = 0.0
    last_pause: int = -1
    platform: dict[str, str] | None = None
    continued: str | None = None
    resumed_at: list[int] = field(default_factory=list)
    episodes_restarted: bool = False

    @classmethod
    def read(cls, folder: Path) -> "Checkpoint":
        """The run's checkpoint, or an empty one."""
        if not (folder / CHECKPOINT).exists():
            return cls()
        remedy = (
            ", and was left as it is; restore it from a copy, or delete it to train this run from the start"
        )
        return cls(**upgraded_checkpoint(read_arrays(folder / CHECKPOINT, FORMAT, remedy)))

    def write(self, folder: Path) -> None:
        write_arrays(folder / CHECKPOINT, vars(self), FORMAT)

    def resume(self, algorithm: Algorithm, config: RunConfig) -> None:
        """Restore the learner, and note how well. One inexact continuation makes the whole run so."""
        assert self.learner is not None
        algorithm.load_state_dict(self.learner)
        self.resumed_at.append(int(algorithm.agent.num_timesteps))
        self.episodes_restarted |= not algorithm.exact
        exact = self.platform == this_platform(algorithm) and _is_all_stored(algorithm, config)
        self.continued = EXACTLY if exact and self.continued != FROM_LAST_SAVE else FROM_LAST_SAVE


def this_platform(algorithm: Algorithm) -> dict[str, str]:
    """What decides the rounding."""
    device = str(getattr(algorithm.agent, "device", "cpu"))
    return {**versions(), "processor": f"{platform.machine()} {get_host_cpu_name()}", "device": device}


def _is_all_stored(algorithm: Algorithm, config: RunConfig) -> bool:
    """A wrapper, a cell or a class of the user's may keep a generator or a counter where nothing finds it."""
    with algorithm.env.make(**algorithm.view()) as env:
        is_our_env = batch_arguments(env) is not None
    has_own_code = any(name in config.digests for name in config.imports())
    is_repeatable = this_platform(algorithm)["device"] == "cpu"  # a GPU may sum in any order
    return algorithm.exact and is_our_env and is_repeatable and not has_own_code
