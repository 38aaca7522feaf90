import pytest

from agents import PASQL
from agents.experiments.runs.training import Training
from tests.agents.experiments.helpers import SWEEP, numbers, train


@pytest.fixture(scope="session")
def unbroken(tmp_path_factory):
    """The numbers of SWEEP, from one process that nothing disturbed."""
    out = tmp_path_factory.mktemp("unbroken")
    assert train(SWEEP, out) == 0
    return numbers(out)


@pytest.fixture
def no_plots(monkeypatch):
    """Drawing PASQL's iterates takes longer than a tiny run."""
    monkeypatch.setattr(PASQL, "plot_iterates", lambda agent, path: path.touch())


@pytest.fixture
def crash_at(monkeypatch):
    """`crash_at(steps)` makes the next run that checkpoints at or past that step fail just afterwards."""

    def arrange(steps):
        checkpoint, crashed = Training.checkpoint, []

        def crash(training):
            checkpoint(training)
            if training.steps >= steps and not crashed:
                crashed.append(training.steps)
                raise RuntimeError("power cut")

        monkeypatch.setattr(Training, "checkpoint", crash)

    return arrange
