"""One run: train, evaluate, checkpoint and finish, in a folder that already holds its config."""

import time
from collections.abc import Callable
from contextlib import ExitStack, closing
from dataclasses import replace
from pathlib import Path
from typing import Any

from agents.core.evaluation import Evaluation, evaluate
from agents.core.lookup import default_horizon
from agents.core.storage import PARTIAL
from agents.experiments.options import Protocol
from agents.experiments.runs.checkpoint import FROM_THE_START, Checkpoint, this_platform
from agents.experiments.runs.config import CHECKPOINT, ERROR, SUMMARY, RunConfig, restore
from agents.experiments.runs.journal import EVENTS, Journal, checked_metrics
from agents.experiments.runs.results import evaluation_metrics, evaluation_seed, summarize
from agents.experiments.storage import write_json

LOG_POINTS = 100
CHECKPOINT_SHARE = 0.05  # of the time, at most, however large a replay buffer is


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

        self.state = state = Checkpoint.read(folder)
        if state.trained:
            algorithm.load(folder)
        elif state.learner is not None:
            state.resume(algorithm, config)
        elif any(folder.glob(EVENTS)):
            state.continued = FROM_THE_START
        state.learner, state.platform = None, this_platform(algorithm)
        self.first_step = self.steps
        (folder / ERROR).unlink(missing_ok=True)
        for partial in folder.glob(f"{PARTIAL}*-{CHECKPOINT}"):  # left by a kill in mid-write
            partial.unlink()
        self.journal = cleanup.enter_context(closing(Journal(folder, config, state.rows)))
        self.next_checkpoint = time.monotonic() + checkpoint_seconds
        self.started = time.monotonic() - state.seconds

    @property
    def steps(self) -> int:
        return self.state.trained["steps"] if self.state.trained else int(self.algorithm.agent.num_timesteps)

    @property
    def seconds(self) -> float:
        return round(time.monotonic() - self.started, 3)

    def run(self) -> None:
        if not self.state.trained:
            self.learn_and_save()
        result = self.evaluate(self.protocol.episodes)
        self.algorithm.draw(self.folder)
        self.journal.flush()
        summary = summarize(self.config, self.steps, self.seconds, result) | self.algorithm.describe()
        how = {name: getattr(self.state, name) for name in ("continued", "resumed_at", "episodes_restarted")}
        write_json(self.folder / SUMMARY, summary | how)
        (self.folder / CHECKPOINT).unlink(missing_ok=True)

    def learn_and_save(self) -> None:
        """From here on a failure or a stop costs only the evaluation."""
        try:
            self.algorithm.learn(self.pause)
            self.state.metrics = self.metrics()
            self.algorithm.save(self.folder)
        except FloatingPointError as error:
            raise FloatingPointError(f"training diverged at step {self.steps:,}: {error}") from error
        self.state.trained = {"steps": self.steps}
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
        self.state.last_pause = self.steps
        stop = self.should_stop(self.steps)
        if stop or time.monotonic() >= self.next_checkpoint:
            self.checkpoint()
        if stop:
            raise Stopped

    def passed_a_mark(self, marks: int) -> bool:
        """Whether one of `marks` evenly spaced steps, from 0 on, lies between the last pause and this one."""
        total = self.protocol.steps
        return self.steps * marks // total > self.state.last_pause * marks // total

    def evaluate(self, episodes: int) -> Evaluation:
        def stop_if_asked() -> None:
            if self.should_stop(self.steps):
                raise Stopped

        seed, agent = evaluation_seed(self.config.seed, self.steps), self.algorithm.agent
        horizon = self.protocol.horizon or default_horizon(self.env)
        result = evaluate(agent, self.env, episodes, seed, horizon=horizon, on_step=stop_if_asked)
        self.log(evaluation_metrics(result) | self.algorithm.diagnose())
        return result

    def metrics(self) -> dict[str, float]:
        """The latest of training. A restored agent has none until its next update."""
        if self.state.trained:
            return self.state.metrics
        stored = self.state.metrics if self.steps == self.first_step else {}
        return stored | checked_metrics(self.algorithm.metrics())

    def log(self, measured: dict[str, Any]) -> None:
        self.journal.add(self.steps, self.seconds, self.metrics() | measured)

    def checkpoint(self) -> None:
        began = time.monotonic()
        learner = self.algorithm.state_dict() if self.steps and not self.state.trained else None
        if self.state.trained or learner is not None:
            replace(self.state, learner=learner, metrics=self.metrics(), seconds=self.seconds).write(
                self.folder
            )
            self.journal.flush()
        affordable = self.checkpoint_seconds and (time.monotonic() - began) / CHECKPOINT_SHARE
        self.next_checkpoint = time.monotonic() + max(self.checkpoint_seconds, affordable)
