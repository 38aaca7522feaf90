import importlib
import sys
from pathlib import Path

import gymnasium as gym
import pytest

from agents import PASQL
from agents.experiments.runs.training import Training
from pomdp_gym.registration import DOMAINS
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


@pytest.fixture
def lab(tmp_path, monkeypatch):
    """A user's module, `lab`. `lab(old, new)` edits it, and it is imported anew, as by a new command."""
    path = tmp_path / "code" / "lab.py"
    path.parent.mkdir()
    path.write_text(Path(__file__).with_name("lab.py").read_text())
    monkeypatch.syspath_prepend(path.parent)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)  # it is reused if an edit keeps the size and second
    registered = set(gym.registry)

    def edit(old="", new=""):
        assert old in path.read_text()
        path.write_text(path.read_text().replace(old, new))
        sys.modules.pop("lab", None)
        for env_id in [
            i for i in gym.registry if i not in registered and i.endswith(("One-v0", "E-v0", "Wrap-v0"))
        ]:
            del gym.registry[env_id]
            DOMAINS.pop(env_id, None)
        importlib.invalidate_caches()

    yield edit
    edit()
