import gymnasium as gym
import numpy as np
import pytest

from agents.tabular import PASQL, BehaviorSearch, Controller, Window
from pomdp_gym.wrappers import WindowObservation

ENV = "POMDP/PASQL-v0"
AGENTS = [
    lambda env: PASQL(env, 3, agent_state=Window(2), seed=0, epsilon=0.5),
    lambda env: PASQL(
        env, 2, agent_state=Controller(np.arange(8).reshape(2, 2, 2) % 2), seed=0, temperature=1
    ),
    lambda env: BehaviorSearch(env, 2, seed=0, trial_steps=1500),
]


@pytest.mark.parametrize("wrap", [lambda env: env, gym.Wrapper])
@pytest.mark.parametrize("make", AGENTS)
def test_learning_in_pieces_equals_learning_at_once(make, wrap):
    pieces = make(wrap(gym.make(ENV)))
    for steps in (1, 999, 0, 333, 167, 1, 3499):
        pieces.learn(steps)
    np.testing.assert_equal(pieces.state_dict(), make(wrap(gym.make(ENV))).learn(5000).state_dict())


@pytest.mark.parametrize("stop", [0, 700, 1300, 3100])
@pytest.mark.parametrize("make", AGENTS)
def test_a_loaded_agent_goes_on_exactly(tmp_path, make, stop):
    make(ENV).learn(stop).save(tmp_path / "agent")
    loaded = PASQL.load(tmp_path / "agent", ENV).learn(5000 - stop)
    np.testing.assert_equal(loaded.state_dict(), make(ENV).learn(5000).state_dict())


@pytest.mark.parametrize(
    "make_env",
    [lambda: gym.make(ENV), lambda: gym.make("Blackjack-v1"), lambda: WindowObservation(gym.make(ENV), 2)],
)
def test_an_agent_acts_without_its_env_and_learns_with_one(tmp_path, make_env):
    agent, path = (
        PASQL(make_env(), seed=np.int64(0), gamma=np.float32(0.5)).learn(500),
        tmp_path / "agent.npz",
    )
    agent.save(path)
    loaded = PASQL.load(path)
    for seed in range(20):
        observation, _ = agent.env.reset(seed=seed)
        np.testing.assert_equal(loaded.predict(observation), agent.predict(observation))
    with pytest.raises(ValueError, match="without an env"):
        loaded.learn(1)
    assert PASQL.load(path, make_env()).learn(100).visits.sum() == 600


def test_bad_files_are_named(tmp_path, monkeypatch):
    path = tmp_path / "agent.npz"
    PASQL(ENV).save(path)
    with pytest.raises(ValueError, match=r"saved with Discrete\(2\) observations"):
        PASQL.load(path, "FrozenLake-v1")
    monkeypatch.setattr(PASQL, "FORMAT", 0)
    with pytest.raises(ValueError, match="has format 2"):
        PASQL.load(path)
    path.write_bytes(path.read_bytes()[:-30])
    with pytest.raises(ValueError, match="damaged"):
        PASQL.load(path)
    np.savez(path, pasql=np.array({}, dtype=object))
    with pytest.raises(ValueError, match="allow_pickle=False"):
        PASQL.load(path)
