"""One run: train, evaluate, checkpoint and finish, in a folder that already holds its config."""

import time
import traceback
from contextlib import closing, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
from filelock import FileLock, Timeout

from agents.experiments import storage
from agents.experiments.errors import explain
from agents.experiments.runs.config import CHECKPOINT, ERROR, MODEL, SUMMARY, RunConfig
from agents.experiments.sweeps.lifeline import Lifeline
from agents.storage import PARTIAL, read_arrays, write_arrays

if TYPE_CHECKING:
    from agents.evaluation import Evaluation
    from agents.experiments.algorithms.learner import Learner

LOG_POINTS = 100
POLL_SECONDS = 0.25


@dataclass(frozen=True)
class Task:
    """What a worker is told. The settings come from the folder."""

    index: int
    folder: Path
    lifeline: Lifeline
    checkpoint_seconds: float


@dataclass(frozen=True)
class Outcome:
    status: Literal["finished", "failed", "stopped", "busy"]
    reason: str = ""


class _Stop(Exception):
    """The command has ended, and the checkpoint is written."""


def execute(task: Task) -> Outcome:
    """Train the run unless it is finished or another process has it. A failure is returned, not raised."""
    try:
        if (task.folder / SUMMARY).exists():
            return Outcome("finished")
        if not task.lifeline.is_held():
            return Outcome("stopped")
        with FileLock(task.folder / ".lock", blocking=False):
            if not (task.folder / SUMMARY).exists():
                _train(task)
        return Outcome("finished")
    except Timeout:
        return Outcome("busy")
    except _Stop:
        return Outcome("stopped")
    except Exception as error:
        with suppress(OSError):  # the disk may be what failed
            storage.write_text(task.folder / ERROR, f"{explain(error)}\n\n{traceback.format_exc()}")
        return Outcome("failed", explain(error))


def check(config: RunConfig, model_path: Path | None) -> str | None:
    """Why this run cannot work, if building its agent shows a reason."""
    from agents.experiments.algorithms.learner import make_learner

    try:
        with closing(make_learner(config, model_path)) as learner:
            learner.horizon()
    except (ValueError, OSError) as error:
        return explain(error)
    return None


def _train(task: Task) -> None:
    from agents.experiments.algorithms.learner import make_learner

    try:
        task.lifeline.post(task.index, 0)
        with closing(make_learner(RunConfig.read(task.folder), task.folder / MODEL)) as learner:
            _Training(task, learner).run()
    finally:
        task.lifeline.withdraw(task.index)


class _Training:
    """Logs, evaluations and checkpoints fall in the learner's pauses, and change none of its numbers."""

    def __init__(self, task: Task, learner: "Learner") -> None:
        from agents.experiments.runs.journal import Journal

        self.task, self.folder, self.learner = task, task.folder, learner
        self.resumed_at: list[int] = []
        rows, seconds = [], 0.0
        if (self.folder / CHECKPOINT).exists():
            state = read_arrays(self.folder / CHECKPOINT, 1)
            learner.load_state_dict(state["learner"])
            rows, seconds = state["rows"], state["seconds"]
            self.resumed_at = [*state["resumed_at"], self.steps]
        (self.folder / ERROR).unlink(missing_ok=True)
        for partial in self.folder.glob(f"{PARTIAL}*-{CHECKPOINT}"):  # left by a kill in mid-write
            partial.unlink()
        self.journal = Journal(self.folder, learner.config, rows)
        self.last_poll = self.last_checkpoint = time.monotonic()
        self.started = time.monotonic() - seconds
        self.last_pause = self.steps if rows else -1

    @property
    def steps(self) -> int:
        return self.learner.agent.num_timesteps

    @property
    def seconds(self) -> float:
        return round(time.monotonic() - self.started, 3)

    def run(self) -> None:
        try:
            self.learner.learn(self.pause)
        except FloatingPointError as error:
            self.journal.flush()
            raise FloatingPointError(f"training diverged at step {self.steps:,}: {error}") from error
        result = self.evaluate(self.learner.protocol.episodes)
        self.journal.flush()
        self.learner.save(self.folder)
        storage.write_json(self.folder / SUMMARY, self.summary(result))
        (self.folder / CHECKPOINT).unlink(missing_ok=True)

    def pause(self) -> None:
        protocol = self.learner.protocol
        if self.passed_a_mark(protocol.evaluations):
            self.evaluate(protocol.evaluation_episodes)
        elif self.passed_a_mark(LOG_POINTS):
            self.log({})
        self.last_pause = self.steps
        now, stop = time.monotonic(), False
        if now - self.last_poll >= POLL_SECONDS:
            self.last_poll, stop = now, not self.task.lifeline.is_held()
            if not stop:
                self.task.lifeline.post(self.task.index, self.steps)
        if self.steps and (stop or now - self.last_checkpoint >= self.task.checkpoint_seconds):
            self.checkpoint()
        if stop:
            raise _Stop

    def passed_a_mark(self, marks: int) -> bool:
        """Whether one of `marks` evenly spaced steps, from 0 on, lies between the last pause and this one."""
        total = self.learner.protocol.steps
        return self.steps * marks // total > self.last_pause * marks // total

    def evaluate(self, episodes: int) -> "Evaluation":
        result = self.learner.evaluate(episodes, evaluation_seed(self.learner.config.seed, self.steps))
        self.log(
            {f"eval/{name}": value for name, value in _returns(result).items()}
            | self.learner.agent.diagnose()
        )
        return result

    def log(self, measured: dict[str, float]) -> None:
        metrics = {name: float(value) for name, value in (self.learner.metrics() | measured).items()}
        self.journal.add({"steps": self.steps, "seconds": self.seconds, **metrics})

    def checkpoint(self) -> None:
        state = {"rows": self.journal.rows, "seconds": self.seconds, "resumed_at": self.resumed_at}
        write_arrays(self.folder / CHECKPOINT, {**state, "learner": self.learner.state_dict()}, 1)
        self.journal.flush()
        self.last_checkpoint = time.monotonic()

    def summary(self, result: "Evaluation") -> dict[str, Any]:
        config = self.learner.config
        return {
            "env": config.env_name,
            "algo": config.algo,
            "seed": config.seed,
            "steps": self.steps,
            "seconds": self.seconds,
            **describe_result(result),
            "evaluation_seed": evaluation_seed(config.seed, self.steps),
            "fitted_settings": self.learner.fitted_settings(),
            "resumed_at": self.resumed_at,
            "episodes_restarted": bool(self.resumed_at) and not self.learner.exact,
        }


def evaluation_seed(seed: int, steps: int) -> int:
    """Each evaluation of each run has episodes of its own."""
    return int(np.random.SeedSequence(seed, spawn_key=(steps,)).generate_state(1, np.uint64)[0] >> 11)


def describe_result(result: "Evaluation") -> dict[str, Any]:
    how = {"discount": result.discount, "horizon": result.horizon, "episodes": len(result.returns)}
    return {**_returns(result), **how}


def _returns(result: "Evaluation") -> dict[str, float]:
    return {
        "return_mean": result.mean,
        "return_stderr": result.stderr,
        "undiscounted_return_mean": float(result.undiscounted_returns.mean()),
    }
