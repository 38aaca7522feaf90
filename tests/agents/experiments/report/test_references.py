import pytest

from agents import planning
from agents.experiments.report.references import reference_columns
from agents.informed import reference
from pomdp_gym import make_model
from tests.simulators import Walk


@pytest.fixture(autouse=True)
def small(monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setattr(reference, "STEPS", 500)
    monkeypatch.setattr(reference, "EPISODES", 4)


def test_a_simulator_that_the_search_refuses_gets_a_learned_line_which_is_kept(capsys):
    columns = reference_columns("Walk", Walk(), 4, None, 1)
    assert (columns["planner"], columns["planner_return"]) == ("informed-q", 0.5**2)
    assert "Planning in Walk" in capsys.readouterr().err
    assert reference_columns("Walk", Walk(), 4, None, 1) == columns
    assert not capsys.readouterr().err


@pytest.mark.parametrize(("stderr", "winner"), [(0.1, "online"), (1.0, "informed-q")])
def test_a_search_gives_the_line_only_if_it_is_clearly_better(monkeypatch, stderr, winner):
    monkeypatch.setattr(
        planning, "reference_returns", lambda *_: planning.ReferenceReturns(0, 2, stderr, 0, "online")
    )
    monkeypatch.setattr(
        reference, "learned_reference", lambda *_: planning.ReferenceReturns(0, 1, 0, 0, "informed-q")
    )
    assert reference_columns("Walk", Walk(), 4, None, 1)["planner"] == winner


def test_no_iterations_leave_only_what_is_exact():
    assert reference_columns("Walk", Walk(), 4, None, 0) == {}
    assert set(reference_columns("Tiger", make_model("Tiger"), 4, None, 0)) == {
        "random_return",
        "blind_return",
    }
