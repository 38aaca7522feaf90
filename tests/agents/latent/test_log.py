import gzip
import io

import numpy as np
import pandas as pd
import pytest

from agents.experiments.cli import main
from agents.latent import read_log
from agents.latent.logs import sources
from pomdp_gym import load_pomdp

HEADER = "episode,action,observation,reward,terminated\n"
CLEAN = HEADER + "a,,café,,\na,go left,10,0.5,0\na,wait,2,-1,1\nb,,2,,\nb,wait,café,0,0\n"
EXPECTED = {
    "actions": [0, 1, 1],
    "observations": [1, 0, 2],
    "rewards": [0.5, -1, 0],
    "lengths": [2, 1],
    "terminated": [True, False],
    "first_observations": [2, 0],
    "action_names": ("go left", "wait"),
    "observation_names": ("2", "10", "café"),
}
LINES = CLEAN.splitlines(keepends=True)
FORMS = {
    "clean": CLEAN,
    "byte-order mark and CRLF": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "semicolons and decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "tabs": CLEAN.replace(",", "\t"),
    "spaces": CLEAN.replace(",", " , "),
    "capitals": CLEAN.replace(HEADER, HEADER.title()).replace(",1\n", ",TRUE\n"),
    "title and empty rows": "My log\n\n" + CLEAN.replace("\n", "\n,,,,\n\n"),
    "extra columns": "".join(f'"x, y",{line[:-1]},z\n' for line in LINES),
    "whole numbers as reals": CLEAN.replace(",10,", ",10.0,"),
    "no-break spaces": CLEAN.replace("go left", "go\u00a0left"),
    "combining accents": CLEAN.replace("é", "e\u0301", 1),
    "interleaved episodes": "".join(LINES[i] for i in (0, 1, 4, 2, 5, 3)),
    "two files joined": "".join(LINES[i] for i in (0, 1, 2, 3, 0, 4, 5)),
    "done": CLEAN.replace("terminated", "done"),
    "from R": '"",'
    + HEADER
    + "1,a,NA,café,NA,NA\n2,a,go left,10,0.5,F\n3,a,wait,2,-1,T\n4,b,NA,2,NA,NA\n5,b,wait,café,0,F\n",
    "Python's None": CLEAN.replace(",,café,,", ",None,café,None,None").replace(",,2,,", ",nan,2,nan,"),
    "no labels": "".join(line.partition(",")[2] for line in LINES),
    "newest first": "t,"
    + HEADER
    + "".join(f"{t},{LINES[i]}" for t, i in [(2, 3), (1, 2), (0, 1), (1, 5), (0, 4)]),
    "dates, shuffled": "Timestamp,"
    + HEADER
    + "".join(f"2024-01-{day} 08:00,{LINES[i]}" for day, i in [(12, 2), (11, 1), (13, 3), (15, 5), (14, 4)]),
    "SB3's transitions": "obs,actions,rewards,next_obs,dones,timeouts\n"
    "café,go left,0.5,10,0,0\n10,wait,-1,2,1,0\n2,wait,0,café,1,1\n",
    "Minari's episodes": "episode_id,observations,actions,rewards,terminations,truncations\n"
    "a,café,go left,0.5,0,0\na,10,wait,-1,1,0\na,2,,,,\nb,2,wait,0,0,1\nb,café,,,,\n",
}


def assert_is_expected(episodes):
    np.testing.assert_equal({name: getattr(episodes, name) for name in EXPECTED}, EXPECTED)


@pytest.fixture
def written(tmp_path):
    def write(text, encoding="utf-8"):
        (path := tmp_path / "log.csv").write_bytes(text.encode(encoding))
        return path

    return write


@pytest.mark.filterwarnings("ignore:these columns were not used")
@pytest.mark.parametrize("form", FORMS)
def test_every_form_of_a_log_reads_the_same(form, written):
    assert_is_expected(read_log(written(FORMS[form])))


def test_utf_16_reads_the_same_and_a_code_page_is_asked_for(written):
    assert_is_expected(read_log(written(CLEAN, "utf-16")))
    for encoding, name in (("cp1252", "café"), ("cp1252", "5 € ±"), ("cp1251", "ждать")):
        path = written(CLEAN.replace("café", name), encoding)
        with pytest.raises(ValueError, match=r"line 2 is not text in UTF-8.*encoding="):
            read_log(path)
        assert name in read_log(path, encoding=encoding).observation_names


def test_gzip_and_a_dataframe_read_the_same(tmp_path):
    (path := tmp_path / "log.csv.gz").write_bytes(gzip.compress(CLEAN.encode()))
    assert_is_expected(read_log(path))
    assert_is_expected(read_log(pd.read_csv(io.StringIO(CLEAN))))
    assert_is_expected(read_log(pd.read_csv(io.StringIO(CLEAN), index_col="episode").convert_dtypes()))


def test_keywords_name_any_column_and_the_rest_are_reported(written):
    text = "Subject,Block,choice,seen,pay,end,notes\n" + "".join(f"s,{line[:-1]},x\n" for line in LINES[1:])
    names = {"action": "choice", "observation": "seen", "reward": "pay", "terminated": "end"}
    with pytest.warns(UserWarning, match="not used: notes"):
        episodes = read_log(written(text), episode=["subject", "block"], **names)
    assert_is_expected(episodes)
    assert "episode: Subject, Block" in episodes.description and "not used: notes" in episodes.description


def test_the_user_may_give_the_order_of_the_names(written):
    episodes = read_log(
        written(CLEAN), action_names=["wait", "fly", "go left"], observation_names=[10, "café", 2]
    )
    assert episodes.actions.tolist() == [2, 0, 0] and episodes.observations.tolist() == [0, 2, 1]
    with pytest.raises(ValueError, match="line 3 has 'go left' as action; it is not among"):
        read_log(written(CLEAN), action_names=["wait"])


def test_an_observation_before_its_action_goes_with_the_step_before(written):
    path = written(
        "episode,observation,action,reward,terminated\n1,x,a,1,0\n1,y,b,2,1\n2,y,a,3,0\n2,x,a,4,0\n"
    )
    with pytest.raises(ValueError, match=r'observed="before".*observed="after"'):
        read_log(path)
    with pytest.warns(UserWarning, match="the last action of 1 episodes is left out"):
        episodes = read_log(path, observed="before")
    assert [episodes.observation_names[i] for i in episodes.observations] == ["y", "(end)", "x"]
    assert episodes.rewards.tolist() == [1, 2, 3] and episodes.first_observations.tolist() == [0, 1]


def test_done_at_a_time_limit_is_not_taken_for_an_ending(written):
    rows = [f"{i},a,x,0,{int(t == n - 1)}\n" for i, n in enumerate([1, 3, 3, 3, 3]) for t in range(n)]
    path = written(HEADER.replace("terminated", "done") + "".join(rows))
    with pytest.raises(ValueError, match=r"time_limit=3.*terminated='done'"):
        read_log(path)
    assert read_log(path, time_limit=3).terminated.tolist() == [True, False, False, False, False]
    assert read_log(path, terminated="done").terminated.all()


def test_the_other_numbers_tell_what_a_point_marks(written):
    text = "episode;action;observation;reward\n1;a;x;1.200\n1;a;x;{}\n"
    assert read_log(written(text.format("0,5"))).rewards.tolist() == [1200, 0.5]
    assert read_log(written(text.format("0.5"))).rewards.tolist() == [1.2, 0.5]


def test_a_thousand_is_not_the_name_one(written):
    episodes = read_log(written("episode;action;observation;reward\n1;1;x;0\n1;1,000;x;0\n"))
    assert episodes.action_names == ("1", "1,000")


def test_a_clock_that_passes_midnight_is_not_sorted(written):
    with pytest.raises(ValueError, match="both rises and falls"):
        read_log(written("time," + HEADER + "".join(f"{(6 + t) % 24}:00,1,a,x,0,0\n" for t in range(24))))


def test_every_spelling_of_a_gap_is_one_gap_and_none_may_be_a_name(written):
    rows = "1,none,none,0,0\n1,a,NA,0,0\n1,a,NaN,0,0\n1,a,,0,0\n1,a,null,0,0\n"
    episodes = read_log(written(HEADER + rows))
    assert (episodes.action_names, episodes.observation_names) == (("a", "none"), ("none", "(missing)"))


def test_sensors_are_read_by_kind_and_the_user_may_overrule(written):
    path = written(
        "episode,action,obs_heat,obs_gear,obs_lamp,reward\n1,,0.5,1,on,\n1,a,NA,2,off,1\n1,a,-2,,on,0\n"
    )
    episodes = read_log(path)
    assert episodes.columns == (("obs_heat", None), ("obs_gear", ("1", "2")), ("obs_lamp", ("off", "on")))
    np.testing.assert_equal(episodes.first_readings, [[0.5, 0, 1]])
    np.testing.assert_equal(episodes.readings, [[np.nan, 1, 0], [-2, np.nan, 1]])
    assert "obs_heat (real, 1 missing), obs_gear (2 categories, 1 missing)" in episodes.description
    swapped = read_log(path, real="obs_gear", categorical="obs_heat")
    assert swapped.columns[:2] == (("obs_heat", ("-2", "0.5")), ("obs_gear", None))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "no column 'action'"),
        ("episode,action,observation\n1,a,b\n", r"no column 'reward'.*reward=\[\]"),
        ("subject,action,observation,reward\n1,a,b,0\n", r"no column 'episode'.*episode=\[\]"),
        ("episode,action,observation,reward,Reward\n", "more than one column 'reward'"),
        (HEADER, "no row with an action"),
        (HEADER + "\n1,a,b,,0\n", "line 3: the reward is missing"),
        (HEADER + "1,a,b,high,0\n", "line 2 has 'high' as reward"),
        (HEADER + "1,a,b,nan,0\n", "line 2: the reward is missing"),
        (HEADER + "1,a,b,inf,0\n", "line 2 has 'inf' as reward"),
        (
            HEADER + '1,a,b,"1,000",0\n',
            "line 2 has '1,000' as reward; its mark may set off decimals or thousands",
        ),
        (HEADER + "1,a,b,0,5,0\n", "line 2 has 6 cells"),
        (HEADER + "1,a,0.37,0,0\n1,a,ERR,0,0\n", "line 3 has 'ERR' as observation"),
        (HEADER + ",a,b,0,0\n", "line 2 has '' as episode"),
        (HEADER + "1,a,b,0,maybe\n", "line 2 has 'maybe' as terminated"),
        (HEADER + "1,a,b,0,1\n1,a,b,0,0\n", "line 3: its episode has already ended"),
        (HEADER + "1,,b,,\n1,a,b,0,0\n1,NA,b,1,0\n", "line 4: only an episode's first row"),
        (
            HEADER + "".join(f"1,a,x{i},0,0\n" for i in range(1100)),
            "1,100 different values; the limit is 1,024",
        ),
        ("t," + HEADER + "1,w,a,b,0,0\n2,w,a,b,0,0\n1,w,a,b,0,0\n", "episode w has the time t = 1 twice"),
        ("time," + HEADER + "0.4,1,a,b,0,0\n0.9,1,a,b,0,0\n0.5,1,a,b,0,0\n", r"time='time'.*time=\[\]"),
        (
            "date," + HEADER + "".join(f"{d}/2024,1,a,b,0,0\n" for d in ("02/01", "01/03", "01/02")),
            "day or the month",
        ),
        (
            "episode,obs,action,reward,next_obs\n1,x,a,0,y\n1,x,a,0,y\n",
            "line 3 has 'x' as obs; it should be the next_obs",
        ),
    ],
    ids=lambda value: value[-25:],
)
def test_a_fault_is_named_with_its_line(text, message, written):
    with pytest.raises(ValueError, match=message):
        read_log(written(text))


def test_too_many_rows_are_refused(written, monkeypatch):
    monkeypatch.setattr(sources, "MAX_STEPS", 4)
    with pytest.raises(ValueError, match="5 rows; the limit is 4"):
        read_log(written(CLEAN))


def test_a_word_in_another_case_is_the_same_name_and_a_short_code_is_not(written):
    text = HEADER + "1,wait,Aa,0,0\n1,Wait,aa,0,0\n1,WAIT.,aa,0,0\n1,wait,aa,0,0\n"
    with pytest.warns(UserWarning, match="'wait' are read as one|'aa' are read as two"):
        episodes = read_log(written(text))
    assert (episodes.action_names, episodes.observation_names) == (("wait",), ("Aa", "aa"))


def test_the_command_writes_either_format_and_overwrites_nothing(written, tmp_path, capsys):
    rows = (f"{i},,café,,\n{i},go left,hall,0,0\n{i},go left,exit,1,1\n" for i in range(60))
    path = str(written(HEADER + "".join(rows) + "last,wait,hall,0,0\n"))
    exact, nearest = tmp_path / "model.npz", tmp_path / "new" / "model.pomdp"
    assert main(["fit", path, "--out", str(exact), "--discount", "0.5"]) == 0
    said = capsys.readouterr()
    assert "without memory" in said.out and "warning: Action 'wait'" in said.err
    model = load_pomdp(exact)
    assert (model.action_names, model.observation_names) == (("go left", "wait"), ("café", "exit", "hall"))
    assert model.discount == 0.5 and model.outcomes.terminal.any()

    assert main(["fit", path, "--out", str(nearest)]) == 0
    assert "absorbing state" in capsys.readouterr().out
    assert load_pomdp(nearest).n_states == model.n_states + 1

    for out, message in ((exact, "exists"), (tmp_path / "model.txt", "should end in")):
        assert main(["fit", path, "--out", str(out)]) == 2
        assert message in capsys.readouterr().err
    assert load_pomdp(exact).digest == model.digest
