"""Run folders from a training loop that is not ours."""

import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager
from dataclasses import asdict
from os import PathLike
from pathlib import Path
from types import TracebackType
from typing import Any, Self

import gymnasium as gym

from agents.core.evaluation import Agent, Evaluation, evaluate
from agents.core.lookup import default_horizon
from agents.core.settings import checked
from agents.experiments.options import Protocol, RunSelection, WindowSettings
from agents.experiments.recipe import EnvRecipe
from agents.experiments.runs.checkpoint import FROM_THE_START
from agents.experiments.runs.config import ERROR, SUMMARY, RunConfig
from agents.experiments.runs.journal import EVENTS, Journal
from agents.experiments.runs.locks import try_lock
from agents.experiments.runs.results import evaluation_metrics, evaluation_seed, summarize, write_error
from agents.experiments.storage import write_json
from agents.experiments.values import build, plain


class RunRecorder:
    """Writes one run of the user's own training loop, as a folder that `report` reads. Use it in `with`.

    `env`, `env_kwargs`, `wrappers` and `horizon` are as in `train`, and `observe`, `window_size`,
    `include_actions` and `one_hot` as in `make_vec_env`. Runs are averaged if they differ only in `seed`, so
    `settings` should hold all that can change the result, the number of steps included. The source of the
    classes and functions in `sources` counts too. Entering raises FileExistsError if the run is finished.
    """

    def __init__(
        self,
        out: str | PathLike[str],
        env: Any,
        algo: str,
        seed: int = 0,
        settings: Mapping[str, Any] | None = None,
        *,
        env_kwargs: Mapping[str, Any] | None = None,
        wrappers: Any = (),
        observe: str = "observation",
        window_size: int = WindowSettings.window_size,
        include_actions: bool = True,
        one_hot: bool = False,
        episodes: int = Protocol.episodes,
        horizon: int | None = None,
        sources: Iterable[Any] = (),
    ) -> None:
        given = {
            "env": [env],
            "algo": [algo],
            "seed": seed,
            "env_kwargs": env_kwargs or {},
            "wrappers": wrappers,
        }
        chosen = build(RunSelection, plain(given))
        self._protocol = build(Protocol, plain({"episodes": episodes, "horizon": horizon}))
        self._recipe = EnvRecipe.named(chosen.env[0], chosen.env_kwargs, chosen.wrappers)
        window = asdict(WindowSettings(window_size, include_actions)) if observe == "window" else None
        view = {"observe": observe, "one_hot": one_hot}
        self._view = view | (window or {})
        self.config = RunConfig.on(
            self._recipe,
            algo=algo,
            preset="default",
            protocol={"episodes": self._protocol.episodes, "horizon": self._protocol.horizon},
            settings=plain({**(settings or {}), **view}),
            window=window,
            seed=chosen.seed,
            recorded=True,
        ).with_sources(plain(list(sources)))
        self.folder = Path(out).expanduser() / self.config.folder
        self._journal: Journal | None = None
        self._summary: dict[str, Any] | None = None
        self._failure: Exception | None = None

    @property
    def finished(self) -> bool:
        """Whether the folder holds this run's result already, so that a script can skip the seed."""
        return (self.folder / SUMMARY).exists()

    def make_env(self) -> gym.Env:
        """A new env to train on, which shows what the evaluations show."""
        return self._recipe.make(**self._view)

    def __enter__(self) -> Self:
        with ExitStack() as cleanup:
            self._env = cleanup.enter_context(self._recipe.make_for_evaluation(**self._view))
            self._horizon = self._protocol.horizon or default_horizon(self._env)
            self.config.create(self.folder, self._recipe.path)
            if (lock := try_lock(self.folder)) is None:
                raise FileExistsError(f"another process is writing {self.folder}")
            cleanup.callback(lock.release)
            if self.finished:
                raise FileExistsError(f"{self.folder} holds this run, finished; delete it to train it again")
            self._continued = FROM_THE_START if any(self.folder.glob(EVENTS)) else None
            (self.folder / ERROR).unlink(missing_ok=True)
            self._journal = cleanup.enter_context(closing(Journal(self.folder, self.config, [])))
            self._cleanup, self._started = cleanup.pop_all(), time.monotonic()
        self._summary, self._failure = None, None
        return self

    def log(self, metrics: Mapping[str, Any], steps: int) -> None:
        """Add to progress.csv and TensorBoard. A loss or a return that is not finite fails the run."""
        if reserved := [name for name in metrics if name in ("steps", "seconds", "eval/return_mean")]:
            raise ValueError(f"the recorder logs {reserved[0]} itself; choose another name")
        journal, steps = self._open_at(steps)
        with self._remembering_failure():
            journal.add(steps, self._seconds(), metrics)

    def evaluate(self, agent: Agent, steps: int, episodes: int | None = None) -> Evaluation:
        """Add a point to the learning curve, from anything with SB3's `predict`. The last is the result."""
        journal, steps = self._open_at(steps)
        episodes = checked("episodes", episodes, int | None, least=2) or self._protocol.episodes
        seed = evaluation_seed(self.config.seed, steps)
        result = evaluate(agent, self._env, episodes, seed, horizon=self._horizon)
        with self._remembering_failure():
            if self._summary and self._summary["steps"] == steps:  # the curve has one point for a step
                journal.rows[:] = [
                    r for r in journal.rows if r["steps"] < steps or "eval/return_mean" not in r
                ]
            journal.add(steps, self._seconds(), evaluation_metrics(result))
        self._summary = summarize(self.config, steps, self._seconds(), result) | {
            "n_parameters": plain(getattr(agent, "n_parameters", None)),
            "privileged": bool(getattr(agent, "privileged", False))
            or self._recipe.is_privileged(**self._view),
            "continued": self._continued,
        }
        return result

    def __exit__(
        self, kind: type | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        journal, self._journal = self._journal, None
        with self._cleanup:
            if error is not None:
                write_error(self.folder, error)
            elif self._failure or self._summary is None or journal is None:
                failure = self._failure or ValueError("the run has no result; call evaluate(agent, steps)")
                write_error(self.folder, failure)
                raise failure
            else:
                journal.flush()
                write_json(self.folder / SUMMARY, self._summary)

    def _open_at(self, steps: int) -> tuple[Journal, int]:
        if self._journal is None:
            raise ValueError("use the recorder inside `with RunRecorder(...) as run:`")
        rows = self._journal.rows
        return self._journal, checked("steps", steps, int, least=int(rows[-1]["steps"]) if rows else 0)

    @contextmanager
    def _remembering_failure(self) -> Iterator[None]:
        """A number that is not finite fails the run, even if the loop catches the error."""
        try:
            yield
        except FloatingPointError as error:
            self._failure = error
            raise

    def _seconds(self) -> float:
        return round(time.monotonic() - self._started, 3)
