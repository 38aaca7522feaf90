from dataclasses import replace
from functools import partial

import gymnasium as gym
import numpy as np
import pytest
from PIL import Image

from agents import PASQL, LatentAgent, evaluate
from agents.analysis import inspect
from agents.analysis.inspection import (
    controller_figure,
    episode,
    episode_figure,
    imitation,
    refitting,
    subject,
)
from agents.analysis.inspection.decoding import decode, exact_beliefs
from agents.analysis.inspection.diagram import START, describe_belief, model_diagram
from agents.analysis.inspection.extraction import SymbolEpisode, agreement, extract
from agents.analysis.inspection.readout import forecasts, memories
from agents.analysis.inspection.recording import record
from agents.experiments.cli import main
from agents.planning import ExactBelief, FiniteStateController, solve
from pomdp_gym import make_model
from pomdp_gym.wrappers import BeliefObservation
from tests.agents.experiments.make_fixtures import FIXTURES
from tests.small_models import enumerated_belief

TIGER = FiniteStateController([0, 0, 0, 2, 1], [[1, 2], [3, 0], [0, 4], [0, 0], [0, 0]])
make_tiger = partial(gym.make, "POMDP/Tiger-v0", max_episode_steps=30)


@pytest.fixture(autouse=True)
def few_episodes(monkeypatch):
    monkeypatch.setattr(imitation, "IMITATED_STEPS", 2500)
    monkeypatch.setattr(episode, "DECODED_STEPS", 400)
    monkeypatch.setattr(subject, "EPISODES", 50)
    monkeypatch.setattr(subject, "MODEL_FREE_EPISODES", 4)
    for name, value in {"ROUNDS": 1, "ROUND_STEPS": 200, "UPDATES": 5}.items():
        monkeypatch.setattr(refitting, name, value)


@pytest.fixture
def drawn(monkeypatch):
    """What would be drawn, by name, without the time that drawing takes."""
    found = {}
    monkeypatch.setattr(controller_figure, "write", lambda out, diagram: found.update(diagram=diagram) or [])
    monkeypatch.setattr(
        episode_figure, "write", lambda out, title, panels, *_: found.update(panels=panels) or ""
    )
    monkeypatch.setattr(episode, "_write_gif", lambda *arguments: "")
    return found


def subject_of(agent, make):
    result = evaluate(agent, make(), 200)
    return subject.Subject("a test", agent, make, result, result, make(), 0)


def symbols(agent, episodes, seed):
    played = record(agent, make_tiger, episodes, 30, seed, True).inner
    return [SymbolEpisode(each.observations, each.actions, each.terminated) for each in played]


def test_a_recording_holds_the_agents_view_and_the_models_own_steps():
    model = make_model("Tiger")
    recording = record(solve(model, iterations=1), lambda: BeliefObservation(make_tiger()), 3, 6, 0, True)
    assert recording.is_faithful and len(recording.seen) == 3
    for seen, inner in zip(recording.seen, recording.inner, strict=True):
        steps = [(a, o, False) for a, o in zip(inner.actions, inner.observations[1:], strict=True)]
        expected = [enumerated_belief(model, None, steps[:t]) for t in range(6)]
        np.testing.assert_allclose(list(exact_beliefs(model, inner)), expected)
        np.testing.assert_allclose(seen.observations[:6], expected, atol=1e-6)


def test_a_controller_is_recovered_from_its_own_episodes():
    episodes = symbols(TIGER, 100, seed=0)
    found = extract(episodes, 2, 12, lambda controller: 1 - agreement(controller, episodes))
    assert len(found.actions) == 5
    assert agreement(found, symbols(TIGER, 25, seed=1)) == 1
    assert found.value(make_model("Tiger")) == pytest.approx(19.3714, abs=1e-4)
    assert len(extract(episodes, 2, 3, lambda controller: 0).actions) <= 3


def test_tmazes_controller_has_a_branch_for_each_cue(tmp_path, drawn):
    agent = subject_of(solve(make_model("TMaze"), iterations=10), partial(gym.make, "POMDP/TMaze-v0"))
    _, notes = imitation.write_controller(tmp_path, agent, 12)
    assert f"exact value: {4 * 0.9**7:.3f}" in notes[0]
    boxes, after = drawn["diagram"].boxes, {(a.source, a.label): a.target for a in drawn["diagram"].arrows}
    assert len(boxes) == 5
    for side in ("north", "south"):
        walking = after[after[START, ""], f"cue-{side}"]
        assert after[walking, "corridor"] == walking
        assert boxes[walking].lines[0] == f"cell-*-goal-{side} 100%"
        assert boxes[after[walking, "junction"]].heading == side


def test_the_decoder_tells_a_memory_that_holds_the_belief_from_one_that_does_not():
    model, episodes = make_model("Tiger"), record(TIGER, make_tiger, 50, 30, 0, True).inner
    odds = [np.log(list(exact_beliefs(model, each))) for each in episodes]
    noise = [np.random.default_rng(i).normal(size=(30, 2)) for i in range(50)]
    knowing, ignorant = (decode(model, episodes, held, np.arange(2)) for held in (odds, noise))
    assert knowing.error < 0.005 < knowing.memoryless_error < ignorant.error
    np.testing.assert_allclose(knowing.beliefs, np.exp(odds[0]), atol=0.01)


def test_a_memory_that_is_a_belief_is_decoded_as_itself():
    model, episodes = make_model("Tiger"), record(TIGER, make_tiger, 50, 30, 0, True).inner
    held = [memories(ExactBelief(model), make_tiger(), each) for each in episodes]
    assert decode(model, episodes, held, np.arange(2)).error < 0.001


@pytest.mark.parametrize("env", [make_tiger, make_tiger(), "POMDP/Tiger-v0"])
def test_an_agent_is_inspected_without_a_run(tmp_path, drawn, env):
    notes = " ".join(inspect(TIGER, env, tmp_path / "new", horizon=30, planner_iterations=0).notes)
    assert "from the exact belief is 0.0%" in notes  # each node of this controller has one belief
    assert f"exact value: {TIGER.value(make_model('Tiger'), 30):.3f}" in notes
    assert drawn["diagram"].title.startswith("Tiger, FiniteStateController")


def test_the_latent_agents_predictions_are_those_of_its_own_model():
    agent = LatentAgent(make_tiger(), seed=0, max_states=4).learn(1000)
    (played, *_) = record(TIGER, make_tiger, 1, 12, 0, True).seen  # not the agent's own actions
    model, readout = agent.model, forecasts(agent.tracker, make_tiger(), played)
    pairs = list(zip(exact_beliefs(model, played), played.actions, strict=True))
    np.testing.assert_allclose(
        readout.observations, [model.predict_observation(*pair) for pair in pairs], atol=1e-3
    )


def test_a_tables_rows_are_its_phase_and_agent_state():
    (played, *_) = record(TIGER, make_tiger, 1, 12, 0, True).seen
    rows = memories(PASQL(make_tiger(), period=2).tracker, make_tiger(), played)
    keys = [(t % 2, seen) for t, seen in enumerate(played.observations[:12])]
    assert len(set(zip(rows, keys, strict=True))) == len(set(rows)) == len(set(keys))


def test_a_wrapper_that_changes_rewards_rules_out_the_model(tmp_path, drawn):
    agent = subject_of(TIGER, lambda: gym.wrappers.TransformReward(make_tiger(), lambda reward: 0.0))
    assert "no exact value" in imitation.write_controller(tmp_path, agent, 12)[1][0]
    assert "no true state" in episode.write_episode(tmp_path, agent, 5)[1][0]
    assert len(drawn["diagram"].boxes) == 5


@pytest.mark.parametrize(
    ("belief", "lines"),
    [
        ([0.5, 0.5, 0, 0], ["a-1-b-* 100%"]),
        ([0, 0.05, 0.05, 0.9], ["a-2-b-2 90%"]),
        ([0.4, 0.1, 0.2, 0.3], ["a-1-b-1 40%", "a-2-b-2 30%, …"]),
        ([0.25] * 4, ["any of 4 states alike"]),
    ],
)
def test_a_belief_is_described_by_what_its_states_share(belief, lines):
    assert describe_belief(np.array(belief), ["a-1-b-1", "a-1-b-2", "a-2-b-1", "a-2-b-2"]) == lines


def test_a_large_graph_is_cut_says_so_and_no_two_texts_overlap():
    rng, model = np.random.default_rng(0), make_model("Hallway")
    graph = FiniteStateController(rng.integers(5, size=40), rng.integers(40, size=(40, 21)))
    diagram = model_diagram("Hallway", [], graph, model, 20, max_nodes=8)
    assert len(diagram.boxes) == 8 and "Cut to the 8 most visited of 40 nodes" in diagram.caption[0]
    extents = [
        text.get_window_extent().padded(-1)
        for text in controller_figure.draw(diagram).axes[0].texts
        if text.get_text()
    ]
    assert max(extent.count_overlaps(extents) for extent in extents) == 1


def test_a_node_that_lies_past_the_horizon_is_not_drawn():
    assert len(model_diagram("Tiger", [], TIGER, make_model("Tiger"), 2, 12).boxes) == 3


def test_names_stay_text(tmp_path):
    model = replace(make_model("Tiger"), action_names=('=$\\x$ "_%|', "&lt;", "c"))
    controller_figure.write(tmp_path, model_diagram("$\\y$", [], TIGER, model, 20, 12))
    dot = (tmp_path / "controller.dot").read_text("utf-8")
    assert r'label="=$\\x$ \"_%|\n' in dot and 'label="&amp;lt;' in dot


def test_the_command_draws_a_released_deep_run(tmp_path, capsys):
    (run,) = FIXTURES.glob("release-0.1/finished/TMaze/*/*/0")
    (mine := tmp_path / "episode.png").write_text("mine")
    assert main(["inspect", str(run), "--out", str(tmp_path)]) != 0
    assert mine.read_text() == "mine"
    assert main(["inspect", str(run), "--out", str(tmp_path), "--steps", "2", "--overwrite"]) == 0
    assert "exact value" in capsys.readouterr().out
    assert {path.name for path in tmp_path.glob("[!.]*")} == {
        "episode.png",
        "episode.gif",
        "controller.dot",
        "controller.png",
        "diagnosis.png",
        "diagnosis.json",
    }
    with Image.open(tmp_path / "episode.gif") as gif:
        assert (gif.n_frames, gif.size) == (3, (1280, 720))


@pytest.mark.parametrize(
    ("pattern", "n_panels", "note"),
    [
        ("format-1/finished/Tiger/pasql/14*/0", 5, "makes no predictions"),
        ("format-1/finished/Tiger/window-ppo/*/0", 5, "exact value"),
        ("release-0.1/finished/CartPole-v1/*/*/0", 3, "There is no controller"),
    ],
)
def test_the_command_notes_what_a_run_cannot_give(tmp_path, capsys, drawn, pattern, n_panels, note):
    (run,) = FIXTURES.glob(pattern)
    assert main(["inspect", str(run), "--out", str(tmp_path), "--planner-iterations", "1"]) == 0
    assert note in capsys.readouterr().out
    assert len(drawn["panels"]) == n_panels
