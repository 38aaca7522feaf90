import pytest

from agents import planning
from agents.experiments.report import figure


@pytest.fixture
def no_figures(monkeypatch):
    monkeypatch.setattr(figure, "write", lambda *arguments: [])


@pytest.fixture
def quick(monkeypatch, tmp_path_factory, no_figures):
    """No drawing, and a planner that gets 40 everywhere. Returns the models that it was asked about."""
    planned = []

    def reference_returns(model, *arguments):
        planned.append(model)
        return planning.ReferenceReturns(0.0, 40.0, 0.0)

    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))
    monkeypatch.setattr(planning, "reference_returns", reference_returns)
    return planned
