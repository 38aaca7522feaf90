import gymnasium as gym
import numpy as np
import pytest
from matplotlib.figure import Figure

from pomdp_gym.frames import LabeledFrames


@pytest.mark.parametrize(("name", "action"), [("Tiger", "listen"), ("Shopping", "query")])
def test_a_frame_names_the_step_action_observation_and_reward(monkeypatch, name, action):
    env = LabeledFrames(gym.make(f"POMDP/{name}-v0", render_mode="rgb_array"), title=r"$\x$")
    env.reset(seed=0)
    observation, reward, *_ = env.step(0)
    written, write = [], Figure.text
    monkeypatch.setattr(
        Figure, "text", lambda *given, **font: written.append(given[3]) or write(*given, **font)
    )
    frame = env.render()
    assert (frame.shape, frame.dtype) == ((720, 1280, 3), np.uint8)
    seen = env.unwrapped.model.observation_names[observation]
    assert written[1:9] == ["step", "1", "last action", action, "observation", seen, "reward", f"{reward:g}"]


@pytest.mark.parametrize(("env_id", "mode"), [("POMDP/Tiger-v0", None), ("FrozenLake-v1", "rgb_array")])
def test_an_env_without_our_pictures_is_refused(env_id, mode):
    with pytest.raises(ValueError, match="render_mode='rgb_array'"):
        LabeledFrames(gym.make(env_id, render_mode=mode))
