import json

import gymnasium as gym
import numpy as np
import pytest

from agents import RecurrentA2C
from agents.analysis.inspection import diagnosis_figure, refitting, subject
from agents.analysis.inspection.diagnosis import Return, Returns, verdict, write_diagnosis
from agents.core.envs import make_env
from agents.planning import FiniteStateController
from pomdp_gym import POMDP, Outcome, POMDPEnv


@pytest.fixture
def diagnosed(monkeypatch, tmp_path):
    monkeypatch.setattr(subject, "EPISODES", 400)
    monkeypatch.setattr(subject, "MODEL_FREE_EPISODES", 400)
    for name, value in {"ROUNDS": 2, "ROUND_STEPS": 2000, "UPDATES": 120}.items():
        monkeypatch.setattr(refitting, name, value)
    monkeypatch.setattr(diagnosis_figure, "write", lambda *_: "")

    def diagnosed(agent, env):
        files, notes = write_diagnosis(tmp_path, subject.Subject.evaluated(agent, env, 0, 20, None), 10)
        return json.loads((tmp_path / "diagnosis.json").read_text()) if files else notes[0]

    return diagnosed


def test_a_controller_that_forgets_the_cue_has_its_memory_blamed(diagnosed):
    model = (env := gym.make("POMDP/TMaze-v0")).unwrapped.model
    east, north = (model.action_names.index(name) for name in ("east", "north"))
    at_junction = [int(name == "junction") for name in model.observation_names]
    found = diagnosed(FiniteStateController([east, north], [at_junction] * 2), env)
    assert found["blamed"] == ["memory"] and "lower bound" in found["verdict"]
    assert found["planner"] == pytest.approx(4 * 0.9**7)
    assert found["memory"] == pytest.approx((4 - 0.1) / 2 * 0.9**6, abs=0.15)  # it skips the cue


@pytest.mark.parametrize(("name", "best"), [("TMaze", 4 * 0.9**7), ("Shells", 1)])
def test_an_untrained_policy_on_the_belief_is_blamed(diagnosed, name, best):
    env = make_env(f"POMDP/{name}-v0", observe="belief")
    found = diagnosed(RecurrentA2C("MlpPolicy", env, seed=0), env)
    assert found["blamed"] == ["policy"]
    assert found["memory"] == pytest.approx(best) == found["planner"]
    assert found["agent"] < best / 2


def test_an_untrained_policy_on_one_step_has_both_blamed(diagnosed):
    env = make_env("POMDP/TMaze-v0", observe="window", window_size=1, one_hot=True)
    assert diagnosed(RecurrentA2C("MlpPolicy", env, seed=0), env)["blamed"] == ["memory", "policy"]


def test_an_env_whose_wrappers_may_change_it_has_no_diagnosis(diagnosed):
    env = gym.wrappers.ClipReward(gym.make("POMDP/Tiger-v0"), -1, 1)
    assert "no diagnosis" in diagnosed(FiniteStateController([0], [[0, 0]]), env)


@pytest.mark.parametrize(
    ("agent", "memory", "blamed"),
    [
        (0.97, 0.97, []),
        (1.2, 1.2, []),
        (0.9, 0.98, ["policy"]),
        (0.9, 0.91, ["memory"]),
        (-50, 0.3, ["memory", "policy"]),
    ],
)
def test_the_verdict_follows_the_gaps(agent, memory, blamed):
    assert verdict(Returns(*map(Return, (0, agent, memory, 1))))[0] == blamed


def test_noise_is_not_blamed_on_anything():
    blamed, sentence = verdict(Returns(Return(0), Return(0, 0.6), Return(0.8, 0.1), Return(1, 0.1)))
    assert blamed == [] and "too noisy" in sentence


def test_a_weak_planner_does_not_excuse_the_agent():
    assert verdict(Returns(*map(Return, (0, -1, 1, -1))))[0] == ["policy"]


@pytest.mark.parametrize("discount", [0.95, 1])
def test_the_planner_knows_the_time_limit(diagnosed, discount):
    def rules(state, action):  # take 1 at each step, or walk for five steps to where each step pays 10
        return [Outcome(min(state + 1, 5) if action else 0, 0, 1, 10 * (state == 5) if action else 1)]

    model = POMDP.from_rules(
        rules, states=6, actions=2, observations=1, start=np.eye(6)[0], discount=discount
    )
    with pytest.warns(UserWarning, match="stops after 3 steps"):
        found = diagnosed(FiniteStateController([1], [[0]]), gym.wrappers.TimeLimit(POMDPEnv(model), 3))
    assert (found["agent"], found["planner"]) == pytest.approx((0, 1 + discount + discount**2))
    assert found["blamed"] == ["policy"]


@pytest.mark.parametrize("values", [(0, 0, 0, 0), (-20, -600, 19, 19), (0, 1, 1, 0.99)])
def test_the_labels_neither_overlap_nor_leave_the_picture(values):
    figure = diagnosis_figure.draw("A title", dict(zip(Returns._fields, values, strict=True)), "A sentence.")
    extents = [text.get_window_extent() for text in figure.axes[0].texts]
    assert [extent.count_overlaps(extents) for extent in extents] == [1] * 4
    assert np.all([figure.bbox.contains(*corner) for extent in extents for corner in extent.corners()])
