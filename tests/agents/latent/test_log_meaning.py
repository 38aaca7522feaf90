"""Logs that could be read in two ways get a question, and other tools' logs get their own reading."""

import bz2
import gzip
import io
import lzma

import gymnasium as gym
import numpy as np
import pandas as pd
import pytest

from agents.experiments.cli import main
from agents.latent import read_log

pytestmark = pytest.mark.filterwarnings("ignore:these columns were")


def table(text):
    return pd.read_csv(io.StringIO(text))


def steps(lengths, **columns):
    """Each step pays its number, so the rewards show the order in which the rows were read."""
    episode = np.repeat(range(len(lengths)), lengths)
    rewards = np.concatenate([np.arange(1, n + 1) for n in lengths])
    return pd.DataFrame({"episode": episode, "action": "a", "observation": "x", "reward": rewards, **columns})


@pytest.fixture
def written(tmp_path):
    def write(content):
        (path := tmp_path / "log.csv").write_bytes(
            content if isinstance(content, bytes) else content.encode()
        )
        return path

    return write


def test_rows_that_just_stop_get_a_question():
    log = steps([2, 4, 1, 4])
    for unexplained in (log, log.assign(truncated=log.reward == 4)):
        with pytest.raises(ValueError, match=r'2 of 4 episodes stop early.*"terminated".*"truncated"'):
            read_log(unexplained)
        assert read_log(unexplained, unmarked_end="terminated").terminated.tolist() == [1, 0, 1, 0]
    assert not read_log(log, unmarked_end="truncated").terminated.any()
    assert read_log(log, unmarked_end="terminated", time_limit=5).terminated.all()
    assert not read_log(steps([4, 4, 2])).terminated.any()  # the log itself stops


def test_a_final_status_may_stand_on_every_row():
    log = steps([2, 4, 3], died=[1, 1, 0, 0, 0, 0, 1, 1, 1])
    assert read_log(log, terminated="died").terminated.tolist() == [True, False, True]
    with pytest.raises(ValueError, match=r"independent=True.*independent=False"):
        read_log(log.assign(died=1), terminated="died")
    assert read_log(log.assign(died=1), terminated="died", independent=False).lengths.tolist() == [2, 4, 3]


def test_a_cost_is_a_negative_reward():
    log = steps([3]).rename(columns={"reward": "cost"})
    assert read_log(log).rewards.tolist() == [-1, -2, -3]
    assert read_log(log.rename(columns={"cost": "euros"}), cost="euros").rewards.tolist() == [-1, -2, -3]
    with pytest.raises(ValueError, match="cost=NAME"):
        read_log(log.rename(columns={"cost": "euros"}))
    with pytest.raises(ValueError, match="may be a cost or a reward"):
        read_log(log.assign(cost=-log.cost))


@pytest.mark.parametrize("name", ["cost", "Repair cost (EUR)", "totalLoss", "penalty"])
def test_a_reward_that_is_named_like_a_cost_gets_a_question(name):
    log = steps([2]).rename(columns={"reward": name})
    with pytest.raises(ValueError, match=r"give cost=.*maximize=True"):
        read_log(log, reward=name)
    assert read_log(log, reward=name, maximize=True).rewards.tolist() == [1, 2]


def test_independent_rows_are_episodes_of_one_decision():
    log = read_log(table("action,x,reward\na,0.5,1\nb,1.5,0\n"), independent=True)
    assert log.first_readings.tolist() == [[0.5], [1.5]] and log.terminated.tolist() == [True, True]


def test_an_rlds_log_has_its_observation_first_and_no_step_in_its_last_row():
    rows = "a,1,1,0,0,x,1\nb,1,0,0,0,y,2\na,0,0,1,1,z,0\nb,1,1,0,0,y,3\na,0,0,1,0,x,0\n"
    rlds = table("action,discount,is_first,is_last,is_terminal,observation,reward\n" + rows)
    log = read_log(rlds)
    assert (log.lengths.tolist(), log.terminated.tolist()) == ([2, 1], [True, False])
    assert (log.first_observations.tolist(), log.observations.tolist()) == ([0, 1], [1, 2, 0])
    assert (log.actions.tolist(), log.rewards.tolist()) == ([0, 1, 1], [1, 2, 3])
    with pytest.raises(ValueError, match="observed="):
        read_log(rlds.assign(reward=[0, 1, 2, 0, 3]))


@pytest.mark.parametrize(
    "columns",
    [["obs", "action", "next_obs"], ["obs", "action"], ["action", "next_obs"]],
    ids=["transitions", "before", "after"],
)
def test_a_vector_envs_resets_are_no_steps(columns):
    envs, rows = gym.make_vec("CartPole-v1", 2, "sync"), []
    seen, _ = envs.reset(seed=0)
    for t in range(60):
        actions = np.array([0, t % 5 > 0], int)
        following, rewards, terminated, truncated, _ = envs.step(actions)
        rows += zip(range(2), seen, actions, following, rewards, terminated, truncated, strict=True)
        seen = following
    marks = ["reward", "terminated", "truncated"]
    log = pd.DataFrame(rows, columns=["env_id", "obs", "action", "next_obs", *marks])[
        ["env_id", *columns, *marks]
    ]
    observed = "before" if "obs" in columns else "after"
    with pytest.raises(ValueError, match=r"autoreset=True.*autoreset=False"):
        read_log(log, observed=observed)
    episodes = read_log(log, observed=observed, autoreset=True)
    assert (episodes.rewards == 1).all() and episodes.n_steps == log.reward.sum()
    assert episodes.terminated.sum() == log.terminated.sum()
    assert np.nanmax(np.abs(episodes.first_readings)) < 0.05  # as CartPole starts
    assert (np.abs(episodes.readings[episodes.endings, 2]) > 0.2).all()  # the pole has fallen


@pytest.mark.parametrize(
    "cell", [np.array, list, lambda x: str(np.array(x)), lambda x: repr(np.float32(x)), str]
)
def test_an_array_in_a_cell_is_a_column_for_each_entry(cell, written):
    readings = [[0.5, -0.25], [1.5, 2.0], [-1.0, 0.125]]
    log = pd.DataFrame({"observations": [*map(cell, readings)], "actions": [cell([1])] * 3, "rewards": 1})
    for source in (log, written(log.to_csv(index=False))):
        episodes = read_log(source, episode=[])
        assert [*episodes.first_readings.tolist(), *episodes.readings[:2].tolist()] == readings
        assert episodes.action_names == ("1",)


@pytest.mark.parametrize(("cell", "message"), [("[1. 2. 3.]", "2 entries"), ("[1. ... 3.]", "cut short")])
def test_an_array_that_differs_is_refused(cell, message):
    with pytest.raises(ValueError, match=message):
        read_log(steps([2], observation=["[1. 2.]", cell]))


@pytest.mark.parametrize("delimiter", ";\t")
def test_a_point_among_whole_numbers_gets_a_question_where_it_may_set_off_thousands(delimiter, written):
    text = "episode,action,observation,reward\n1,a,x,1.200\n1,a,x,-300\n"
    assert read_log(written(text)).rewards.tolist() == [1.2, -300]
    path = written(text.replace(",", delimiter))
    with pytest.raises(ValueError, match=r"line 2 has '1\.200'.*decimal="):
        read_log(path)
    assert [read_log(path, decimal=mark).rewards[0] for mark in ".,"] == [1.2, 1200]


AUTUMN = [f"2024-10-27 {clock}" for clock in ("01:50", "02:40", "02:10", "03:00")]


@pytest.mark.parametrize(
    ("times", "message"),
    [
        (["22:00", "23:00", "00:00", "01:00"], "midnight"),
        ([22, 23, 0, 1], "midnight"),
        (AUTUMN, "clocks go back"),
        ([f"2024-10-27 0{hour}:00" for hour in (1, 2, 2, 3)], "twice"),
        ([3, 2, 1, 0], "countdown"),
    ],
)
def test_times_that_may_be_in_order_as_they_stand_are_not_sorted(times, message):
    with pytest.raises(ValueError, match=rf"{message}.*time=\[\]"):
        read_log(steps([4], timestamp=times), time="timestamp")
    assert read_log(steps([4], timestamp=times), time=[]).rewards.tolist() == [1, 2, 3, 4]


def test_newest_first_is_sorted_where_something_else_says_so():
    log = steps([3, 3, 3])
    log = log.assign(t=log.reward)
    assert read_log(log[::-1]).rewards.tolist() == [1, 2, 3] * 3
    assert read_log(log[2::-1], sort=True).rewards.tolist() == [1, 2, 3]
    assert read_log(log.assign(terminated=log.t == 3)[2::-1]).rewards.tolist() == [1, 2, 3]


@pytest.mark.filterwarnings("ignore:date is uneven")
def test_a_column_of_dates_has_one_format():
    dates = ["01/03/2024", "02/02/2024", "03/01/2024"]
    with pytest.raises(ValueError, match="day_first=True"):
        read_log(steps([3], date=dates))
    assert read_log(steps([3], date=dates), day_first=True).rewards.tolist() == [3, 2, 1]
    assert read_log(steps([3], date=dates), day_first=False).rewards.tolist() == [1, 2, 3]
    for dates in (["01/03/24", "02/02/24 9:30 PM", "13/01/24"], ["1 Mar 2024", "2 Feb 2024", "13 Jan 2024"]):
        assert read_log(steps([3], date=dates)).rewards.tolist() == [3, 2, 1]
    with pytest.raises(ValueError, match="the same format"):
        read_log(steps([2], date=["13/01/2024", "01/14/2024"]))


def test_rows_with_the_same_date_are_not_merged():
    log = steps([2], date=["2024-01-01", "2024-01-02"]).loc[[0, 0, 1, 1]]
    with pytest.raises(ValueError, match="exported twice"):
        read_log(log)
    with pytest.raises(ValueError, match="two episodes share a label"):
        read_log(log.assign(reward=range(4)))


def test_uneven_dates_get_a_warning_and_a_question_if_the_action_sets_them():
    rng = np.random.default_rng(0)
    is_long = rng.random(40) < 0.5
    dates = pd.Timestamp("2024") + pd.to_timedelta(np.where(is_long, 30, 1).cumsum(), "D")
    with pytest.warns(UserWarning, match="uneven, with gaps from 1 day to 30 days"):
        read_log(steps([40], date=dates, action=rng.choice(["patch", "overhaul"], 40)))
    for shift in (0, -1):
        with pytest.raises(ValueError, match="1 day for 'patch', and 30 days for 'overhaul'"):
            read_log(steps([40], date=dates, action=np.where(np.roll(is_long, shift), "overhaul", "patch")))


@pytest.mark.parametrize(("cell", "name"), [("temp, C, in", "temp, C, in"), ('"temp\r\nC"', "temp C")])
def test_a_heading_may_hold_a_comma_or_a_line_break(cell, name, written):
    text = f"Pumps\nepisode;action;{cell};reward\n1;a;0,5;1\n1;a;1,5;2\n"
    assert read_log(written(text)).columns == ((name, None),)
    with pytest.raises(ValueError, match=f"line {text.count(chr(10)) + 1} has 'x' as reward"):
        read_log(written(text + "1;a;0;x\n"))


@pytest.mark.parametrize("packer", [gzip, bz2, lzma])
def test_a_damaged_archive_is_called_so(packer, written):
    packed = packer.compress(steps([500]).to_csv().encode())
    assert read_log(written(packed)).n_steps == 500
    for damaged in (packed[:-30], packed[:30] + bytes(40) + packed[70:]):
        with pytest.raises(ValueError, match="damaged or cut short"):
            read_log(written(damaged))


def test_the_command_asks_in_its_own_flags(written, capsys):
    path = str(written(steps([8, 9, 2, 9]).rename(columns={"reward": "loss"}).to_csv()))
    assert main(["fit", path, "--reward", "loss"]) == 2
    assert "give --reward 'loss' and --maximize" in capsys.readouterr().err
    assert main(["fit", path, "--cost", "loss"]) == 2
    assert 'give --unmarked-end "terminated". ' in capsys.readouterr().err
    assert main(["fit", path, "--cost", "loss", "--unmarked-end", "terminated"]) == 0
    assert "2 terminated, 2 cut short" in capsys.readouterr().out
