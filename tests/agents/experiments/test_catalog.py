import pytest

from agents.experiments.commands.info import info
from agents.experiments.commands.list import list_envs
from pomdp_gym import make_model, save_pomdp


def printed(capsys):
    return " ".join(capsys.readouterr().out.split())


def test_list_shows_sizes_and_the_way_to_files(capsys):
    list_envs()
    text = printed(capsys)
    assert "Hallway2 92 5 17 0.95 50" in text
    assert "PATH.pomdp" in text


def test_info_follows_the_settings(capsys):
    info("shopping", ("width=3", "height=1", "max_episode_steps=1"))
    text = printed(capsys)
    assert "width=3 height=1 episodic=False" in text
    assert "##### #...# #####" in text
    assert "random return -1 " in text  # (query -2, four moves -1 each, buy 10/3 - 5 × 2/3) / 6


def test_info_shows_a_path_as_it_is(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    save_pomdp(make_model("Tiger"), "[bold]tiger.pomdp")
    info("[bold]tiger.pomdp", ("max_episode_steps=-1",))
    text = printed(capsys)
    assert "path=[bold]tiger.pomdp" in text
    assert "3: listen open-left open-right" in text
    assert "time limit none" in text


def test_info_refuses_a_bad_time_limit():
    with pytest.raises(ValueError, match="max_episode_steps is 0"):
        info("Tiger", ("max_episode_steps=0",))
