import gymnasium as gym
import numpy as np
import pytest

from pomdp_gym import rendering
from pomdp_gym.domains import drawing
from pomdp_gym.registration import DOMAINS, FILE_ID


def started(name, mode, **kwargs):
    env = gym.make(f"POMDP/{name}-v0", render_mode=mode, **kwargs)
    return env, env.reset(seed=0)[1]["state"]


def share(image, color):
    return (image == color).all(axis=-1).mean()


def test_text_shows_the_step_the_state_and_the_belief():
    env, state = started("Tiger", "ansi")
    assert env.render().startswith("step 0: observation (nothing yet)\n")
    heard = env.step(0)[0]
    sides = ("left", "right")
    assert env.render() == (
        f"step 1: action listen, observation hear-{sides[heard]}, reward -1\n"
        f"state tiger-{sides[state]}\n"
        f"belief tiger-{sides[heard]} 0.85, tiger-{sides[1 - heard]} 0.15\n"
    )


def test_text_shows_the_map():
    env, state = started("TMaze", "ansi", length=1)
    env.step(2)
    north, south = "$." if state == 0 else ".$"
    assert env.render().splitlines()[3:] == ["#####", f"###{north}#", "#.@.#", f"###{south}#", "#####"]


def test_the_belief_does_not_depend_on_when_frames_are_drawn(monkeypatch):
    monkeypatch.setattr(rendering, "MAX_PENDING_STEPS", 7)
    (often, _), (once, _) = started("Hallway", "ansi"), started("Hallway", "ansi")
    for step in range(20):
        often.step(step % 5), once.step(step % 5), often.render()
    assert often.render() == once.render()


def test_the_picture_shades_the_item_once_it_is_known():
    env, item = started("Shopping", "rgb_array", width=3, height=1)
    assert share(env.render(), drawing.PRIZE) == 0
    env.step(0)
    thirds = np.array_split(env.render(), 3, axis=1)
    assert [share(third, drawing.PRIZE) > 0 for third in thirds] == [cell == item for cell in range(3)]
    assert [share(third, drawing.BELIEF) > 0 for third in thirds] == [True, False, False]


def test_bars_are_as_tall_as_the_belief():
    env, _ = started("Tiger", "rgb_array")
    heard = env.step(0)[0]
    bars = [share(half, drawing.BELIEF) for half in np.split(env.render(), 2, axis=1)]
    assert bars[heard] / sum(bars) == pytest.approx(0.85, abs=0.01)


@pytest.mark.parametrize("env_id", [i for i in DOMAINS if i.startswith("POMDP/") and i != FILE_ID])
def test_frames_keep_one_even_size_to_the_end_of_an_episode(env_id):
    kwargs = {"size": 2, "rocks": 2} if "RockSample" in env_id else {}
    env = gym.make(env_id, render_mode="rgb_array_list", episodic=True, max_episode_steps=30, **kwargs)
    env.reset(seed=0)
    env.action_space.seed(0)
    while not any(env.step(env.action_space.sample())[2:4]):
        pass
    ((height, width, colors),) = {frame.shape for frame in env.render()}
    assert (height % 2, width % 2, colors) == (0, 0, 3)


def test_record_video(tmp_path):
    moviepy = pytest.importorskip("moviepy")
    env = gym.make("POMDP/Hallway-v0", render_mode="rgb_array", max_episode_steps=7)
    with gym.wrappers.RecordVideo(env, str(tmp_path / "videos")) as env:
        env.reset(seed=0)
        for _ in range(7):
            env.step(1)
    (video,) = tmp_path.glob("videos/*.mp4")
    with moviepy.VideoFileClip(video) as clip:
        assert clip.n_frames == 8
