import numpy as np
import pytest

from agents.experiments.cli import main
from agents.latent import log, read_log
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
}


@pytest.fixture
def written(tmp_path):
    def write(text, encoding="utf-8"):
        (path := tmp_path / "log.csv").write_bytes(text.encode(encoding))
        return path

    return write


@pytest.mark.parametrize("form", FORMS)
def test_every_form_of_a_log_reads_the_same(form, written):
    np.testing.assert_equal(vars(read_log(written(FORMS[form]))), EXPECTED)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "no column 'episode'"),
        ("episode,action,observation\n1,a,b\n", "row 1: the header has no column 'reward'"),
        ("episode,action,observation,reward,Reward\n", "more than one column 'reward'"),
        (HEADER, "no row with an action"),
        (HEADER + "\n1,a,b,,0\n", "row 3: the reward is missing"),
        (HEADER + "1,a,b,high,0\n", "row 2: the reward is 'high'"),
        (HEADER + "1,a,b,nan,0\n", "row 2: the reward is 'nan'"),
        (HEADER + '1,a,b,"1,000",0\n', "row 2: the reward 1,000 is ambiguous"),
        (HEADER + "1,a,b,0,5,0\n", "row 2: it has 6 cells"),
        (HEADER + "1,a,0.37,0,0\n", "row 2: the observation 0.37 is a real number"),
        (HEADER + "1,a,,0,0\n", "row 2: the observation is missing"),
        (HEADER + ",a,b,0,0\n", "row 2: the episode is missing"),
        (HEADER + "1,a,b,0,maybe\n", "row 2: terminated is 'maybe'"),
        (HEADER + "1,a,b,0,1\n1,a,b,0,0\n", "row 3: episode 1 has already ended"),
        (HEADER + "1,a,b,0,0\n1,,b,0,0\n", "row 3: the action is missing"),
        (HEADER + "".join(f"1,a,{i},0,0\n" for i in range(1100)), "row 1026: there are more than 1,024"),
    ],
    ids=lambda value: value[-25:],
)
def test_a_fault_is_named_with_its_row(text, message, written):
    with pytest.raises(ValueError, match=message):
        read_log(written(text))


def test_another_encoding_or_too_many_rows_are_refused(written, monkeypatch):
    with pytest.raises(ValueError, match="not UTF-8"):
        read_log(written(CLEAN, "cp1252"))
    monkeypatch.setattr(log, "MAX_STEPS", 4)
    with pytest.raises(ValueError, match="5 rows; the limit is 4"):
        read_log(written(CLEAN))


def test_names_that_differ_only_in_case_get_a_warning(written):
    with pytest.warns(UserWarning, match="'Wait' and 'wait'"):
        read_log(written(CLEAN.replace("wait", "Wait", 1)))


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
