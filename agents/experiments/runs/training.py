"""One run: train, evaluate, checkpoint and finish, in a folder that already holds its config."""

import time
from collections.abc import Callable
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any

from agents.core.evaluation import Evaluation, evaluate
from agents.core.lookup import default_horizon
from agents.core.storage import PARTIAL, read_arrays, write_arrays
from agents.experiments.options import Protocol
from agents.experiments.runs.config import CHECKPOINT, ERROR, SUMMARY, RunConfig, restore
from agents.experiments.runs.journal import EVENTS, Journal, checked_metrics
from agents.experiments.runs.results import evaluation_metrics, evaluation_seed, summarize
from agents.experiments.storage import write_json

CHECKPOINT_FORMAT = 2  # 1 held a deep agent as the bytes of `torch.save`, and never a trained one
LOG_POINTS = 100


class Stopped(Exception):
    """The command has ended, and the run's work is kept."""


def check_run(config: RunConfig, model_path: Path | None) -> None:
    """Build the run's agent and its envs, so as to raise whatever that would raise."""
    with (
        closing(config.build(model_path)) as algorithm,
        closing(algorithm.evaluation_env(algorithm.env)) as env,
    ):
        if config.protocol["horizon"] is None:
            default_horizon(env)
    _check_sources(config, model_path)


def train_run(folder: Path, checkpoint_seconds: float, should_stop: Callable[[int], bool]) -> None:
    """Take the run to its end, or raise `Stopped` once `should_stop(steps)` says so."""
    with ExitStack() as cleanup:
        Training(folder, checkpoint_seconds, should_stop, cleanup).run()


def read_checkpoint(folder: Path) -> dict[str, Any]:
    remedy = ", and was left as it is; restore it from a copy, or delete it to train this run from the start"
    return (
        read_arrays(folder / CHECKPOINT, CHECKPOINT_FORMAT, remedy) if (folder / CHECKPOINT).exists() else {}
    )


def _check_sources(config: RunConfig, model_path: Path | None) -> None:
    if changed := config.changed_sources(model_path):
        raise ValueError(
            f"{' and '.join(changed)} changed after this run was planned; "
            "undo the edit to continue it, or run its train command to start a new one"
        )


class Training:
    """Logs, evaluations and checkpoints fall in the algorithm's pauses, and change none of its numbers."""

    def __init__(
        self, folder: Path, checkpoint_seconds: float, should_stop: Callable[[int], bool], cleanup: ExitStack
    ) -> None:
        self.folder, self.checkpoint_seconds, self.should_stop = folder, checkpoint_seconds, should_stop
        self.config = config = RunConfig.read(folder)
        self.protocol = restore(Protocol, config.protocol)
        self.algorithm = algorithm = cleanup.enter_context(closing(config.build(config.model_path(folder))))
        self.env = cleanup.enter_context(closing(algorithm.evaluation_env(algorithm.env)))
        _check_sources(config, config.model_path(folder))

        state = read_checkpoint(folder)
        self.trained: dict[str, Any] | None = state.get("trained")  # the steps and metrics of the saved agent
        self.resumed_at: list[int] = state.get("resumed_at", [])
        self.continued: str | None = state.get("continued")
        if self.trained:
            algorithm.load(folder)
        elif state:
            algorithm.load_state_dict(state["learner"])
            self.resumed_at.append(self.steps)
            self.continued = "exactly" if algorithm.exact else "from its last save"
        elif any(folder.glob(EVENTS)):
            self.continued = "from the start"
        (folder / ERROR).unlink(missing_ok=True)
        for partial in folder.glob(f"{PARTIAL}*-{CHECKPOINT}"):  # left by a kill in mid-write
            partial.unlink()
        self.journal = cleanup.enter_context(closing(Journal(folder, config, state.get("rows", []))))
        self.last_checkpoint = time.monotonic()
        self.started = time.monotonic() - state.get("seconds", 0.0)
        self.last_pause = state.get("last_pause", self.steps if state else -1)

    @property
    def steps(self) -> int:
        return self.trained["steps"] if self.trained else int(self.algorithm.agent.num_timesteps)

    @property
    def seconds(self) -> float:
        return round(time.monotonic() - self.started, 3)

    def run(self) -> None:
        if not self.trained:
            self.learn_and_save()
        result = self.evaluate(self.protocol.episodes)
        self.algorithm.draw(self.folder)
        self.journal.flush()
        summary = summarize(self.config, self.steps, self.seconds, result) | self.algorithm.describe()
        restarted = self.continued == "from its last save"
        how = {"continued": self.continued, "resumed_at": self.resumed_at, "episodes_restarted": restarted}
        write_json(self.folder / SUMMARY, summary | how)
        (self.folder / CHECKPOINT).unlink(missing_ok=True)

    def learn_and_save(self) -> None:
        """From here on a failure or a stop costs only the evaluation."""
        try:
            self.algorithm.learn(self.pause)
            metrics = checked_metrics(self.algorithm.metrics())
            self.algorithm.save(self.folder)
        except FloatingPointError as error:
            raise FloatingPointError(f"training diverged at step {self.steps:,}: {error}") from error
        self.trained = {"steps": self.steps, "metrics": metrics}
        self.checkpoint()

    def pause(self) -> None:
        if self.passed_a_mark(self.protocol.evaluations):
            try:
                self.evaluate(self.protocol.evaluation_episodes)
            except FloatingPointError:
                raise  # the last checkpoint may still be sound
            except BaseException:
                self.checkpoint()
                raise
        elif self.passed_a_mark(LOG_POINTS):
            self.log({})
        self.last_pause = self.steps
        stop = self.should_stop(self.steps)
        if stop or time.monotonic() - self.last_checkpoint >= self.checkpoint_seconds:
            self.checkpoint()
        if stop:
            raise Stopped

    def passed_a_mark(self, marks: int) -> bool:
        """Whether one of `marks` evenly spaced steps, from 0 on, lies between the last pause and this one."""
        total = self.protocol.steps
        return self.steps * marks // total > self.last_pause * marks // total

    def evaluate(self, episodes: int) -> Evaluation:
        def stop_if_asked() -> None:
            if self.should_stop(self.steps):
                raise Stopped

        seed, agent = evaluation_seed(self.config.seed, self.steps), self.algorithm.agent
        horizon = self.protocol.horizon or default_horizon(self.env)
        result = evaluate(agent, self.env, episodes, seed, horizon=horizon, on_step=stop_if_asked)
        self.log(evaluation_metrics(result) | self.algorithm.diagnose())
        return result

    def log(self, measured: dict[str, Any]) -> None:
        latest = self.trained["metrics"] if self.trained else self.algorithm.metrics()
        self.journal.add(self.steps, self.seconds, latest | measured)

    def checkpoint(self) -> None:
        learner = self.algorithm.state_dict() if self.steps and not self.trained else None
        if self.trained or learner is not None:
            state = {
                name: getattr(self, name) for name in ("seconds", "resumed_at", "continued", "last_pause")
            }
            state |= {"rows": self.journal.rows, "trained": self.trained, "learner": learner}
            write_arrays(self.folder / CHECKPOINT, state, CHECKPOINT_FORMAT)
            self.journal.flush()
        self.last_checkpoint = time.monotonic()
