import itertools
import random
import re

import numpy as np
import pytest

from pomdp_gym import POMDP, load_pomdp, make_model
from pomdp_gym.formats import FormatError, table
from tests.fingerprints import assert_same_model, dense

TIGER = """\
# Écoutez: the tiger is behind one door.
discount: 0.95
values: reward
states: left right
actions: listen open-left open-right
observations: left right
start: 0.5 0.5

T: listen identity
T: open-left : * reset
T: open-right : * reset
O: * uniform
O: listen
0.85 0.15
0.15 0.85
R: * : * : * : * 10
R: listen : * : * : * -1
R: open-left : left : * : * -100
R: open-right : right : * : * -100
"""
THREE = "states: a b c actions: go observations: x y\n"
STILL = "\nT: * identity O: * uniform\n"


@pytest.fixture
def read(tmp_path):
    def read(text):
        path = tmp_path / "mine.pomdp"
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return load_pomdp(path)

    return read


@pytest.mark.parametrize(
    "text",
    [
        TIGER,
        TIGER.replace("\n", "\r\n"),
        TIGER.replace("\n", "\r"),
        TIGER.replace("\n", "  # note: 1 2\n\n"),
        TIGER.rstrip(),
        TIGER.encode("utf-8-sig"),
        TIGER.encode("cp1252"),
        TIGER.upper(),
        TIGER.lower(),
        TIGER.replace(" ", "\t"),
        TIGER.replace(" ", "\u00a0"),
        TIGER.replace(" : ", ":").replace(": ", ":").replace("* -", "*-"),
        TIGER.split("\n", 1)[1].replace("\n", " "),
        TIGER.replace("0.85", ".85").replace("0.15", "15E-2").replace(" 10", " +10.").replace("-1", "- 1"),
        TIGER.replace("values: reward", "values: rewards"),
        TIGER.replace("values: reward", "discount: 0.95").replace("0.95", "0.1", 1),
        TIGER.replace("reward", "cost")
        .replace("* 10", "* -10")
        .replace("* -1\n", "* 1\n")
        .replace("-100", "100"),
        TIGER.replace("R: open-left : left", "R: 1 : 0"),
        TIGER.replace("listen identity", "listen : left : left : 1.0 T: 0 : 1 : 1 : 1")
        .replace("O: listen\n0.85 0.15\n0.15 0.85", "O: 0:*:*: .15 O: 0:0:0: .85 O: 0:1:1: .85")
        .replace("* -1", "* : -1"),
        TIGER.replace("left", "OO"),
    ],
    ids=itertools.count(),
)
def test_a_file_reads_the_same_however_it_is_typed_or_saved(read, text):
    assert_same_model(read(text), make_model("Tiger"))


@pytest.mark.parametrize(
    ("statement", "weights"),
    [
        ("", [1, 1, 1]),
        ("start: uniform", [1, 1, 1]),
        ("start: 0 1 0", [0, 1, 0]),
        ("start: 0.333 0.333 0.333", [1, 1, 1]),
        ("start: c", [0, 0, 1]),
        ("start: 1", [0, 1, 0]),
        ("start: a c", [1, 0, 1]),
        ("start include: a 2 a", [1, 0, 1]),
        ("start include: *", [1, 1, 1]),
        ("Start Exclude: a", [0, 1, 1]),
    ],
)
def test_start(read, statement, weights):
    assert read(THREE + statement + STILL).start == pytest.approx(np.divide(weights, sum(weights)))


@pytest.mark.parametrize("number", ["0", "1", "1.0"])
def test_the_start_of_a_single_state_is_an_index_or_a_vector(read, number):
    assert read(f"states: 1 actions: 1 observations: 1 start: {number}" + STILL).start == [1]


def test_the_defaults_are_no_discount_and_no_reward(read):
    model = read(THREE + STILL)
    assert model.discount == 1
    assert not model.expected_reward.any()


def test_a_name_may_be_a_keyword_in_another_case(read):
    model = read("states: Start Uniform actions: t r observations: o start: Uniform" + STILL + "R: r:*:*:o 3")
    assert model.start.tolist() == [0, 1]
    assert model.expected_reward.tolist() == [[0, 3], [0, 3]]


def test_rows_are_rescaled_one_by_one(read):
    model = read(THREE + "T: go : * 0.333 0.333 0.333 O: * : * 0.5 0.5 O: go : a 0.5 0.499")
    assert model.transition_matrix(0).toarray() == pytest.approx(np.full((3, 3), 1 / 3), abs=1e-15)


def test_a_later_row_takes_back_a_reset(read):
    model = read(THREE + STILL + "T: go : * reset  T: go : b uniform").episodic()
    assert set(model.outcomes.state[model.outcomes.terminal]) == {0, 2}


def test_one_reward_may_stand_for_every_observation(read):
    assert read(THREE + STILL + "R: go : b : b 7").expected_reward.ravel().tolist() == [0, 7, 0]


def test_observations_may_be_the_identity(read):
    model = read("states: 2 actions: 1 observations: 2 T: 0 uniform O: 0 identity")
    assert (model.outcomes.observation == model.outcomes.next_state).all()


def test_a_file_without_observations_is_an_mdp(read):
    model = read("states: a b actions: 2 T: * uniform R: 0 1 2 3 4 R: 1 : a 6 8 R: 1 : b : a 2")
    assert model.observation_names == ("a", "b")
    assert (model.outcomes.observation == model.outcomes.next_state).all()
    assert model.expected_reward.tolist() == [[1.5, 7], [3.5, 1]]


MDP = "discount: 0.5 states: 2 actions: 2 {} T: * identity R: 0 : 0 : 0 {} R: 1 : 1 : 1 {}"


@pytest.mark.parametrize("declared", ["", "observations: 0", "observations:"])
@pytest.mark.parametrize("field", ["", ":", ": *", ": * :"])
def test_an_mdp_in_other_tools_dialects(read, declared, field):
    model = read(MDP.format(declared, f"{field} -1.0", f"{field} 3"))
    assert model.expected_reward.tolist() == [[-1, 0], [0, 3]]


@pytest.mark.parametrize("rest", [": 0 -1", ": 1 2", ": 0 : 2", ": seen 2"])
def test_an_mdp_cannot_name_an_observation(read, rest):
    with pytest.raises(FormatError, match="the preamble has no 'observations:'"):
        read(MDP.format("", rest, 3))


def test_only_a_file_named_mdp_shows_the_first_state(read, tmp_path):
    text = MDP.format("", 1, 1)
    assert read(text).initial_observation is None
    (path := tmp_path / "grid.MDP").write_text(text)
    assert make_model(str(path)).initial_belief(1).tolist() == [0, 1]
    path.write_text(text.replace("states: 2", "states: 10001"))
    with pytest.raises(FormatError, match=r"10,000 states.*name it \.pomdp"):
        load_pomdp(path)


@pytest.mark.parametrize("seed", range(40))
def test_random_statements_agree_with_assignments_to_dense_arrays(read, seed):
    rng = np.random.default_rng(seed)
    shape = tuple(rng.integers(1, 4, size=4)[[0, 1, 1, 2]])
    t, z, r = np.zeros(shape[:3]), np.zeros(shape), np.zeros(shape)
    views = {"T": t, "OO": z, "O": z.transpose(0, 2, 3, 1), "R": r}
    lines = [f"actions: {shape[0]} states: {shape[1]} observations: {shape[3]}"]

    def assign(letter, fields, values):
        index = tuple(slice(None) if field == "*" else field for field in fields)
        views[letter][index] = values[..., None] if letter == "O" else values
        lines.append(
            f"{letter}: {' : '.join(map(str, fields))} {' '.join(map(repr, values.ravel().tolist()))}"
        )

    for letter in rng.choice(list(views), size=30):
        sizes = views[letter].shape[: 3 if letter == "O" else 4]
        n_fields = len(sizes) - rng.integers(3)
        fields = ["*" if rng.random() < 0.3 else rng.integers(size) for size in sizes[:n_fields]]
        assign(letter, fields, np.asarray(rng.choice([0, 0, 0.125, 0.25], size=sizes[n_fields:])))
    for letter in ("T", "OO"):  # one more entry in each row makes it sum to 1
        for row in np.ndindex(views[letter].shape[:-1]):
            column = rng.integers(views[letter].shape[-1])
            assign(
                letter, [*row, column], np.array(1 - views[letter][row].sum() + views[letter][row][column])
            )

    probability, reward, _ = dense(read("\n".join(lines)))
    np.testing.assert_array_equal(probability, t[..., None] * z)
    np.testing.assert_array_equal(reward, r * (probability > 0))


@pytest.mark.parametrize(
    ("old", "new", "line", "message"),
    [
        ("0.95", "1.5", 2, "the discount is 1.5"),
        ("0.95", "0,95", 2, "found '0,95'"),
        ("values: reward", "values: profit", 3, "found 'profit'"),
        ("values: reward", "states: 2", 4, "'states' is given twice"),
        ("states: left right", "states: left left", 4, "'left' is listed twice"),
        ("states: left right", "states: left, right", 4, "found 'left,'"),
        ("states: left right", "states: 0 1", 4, "one count, or names"),
        ("states: left right", "states: 0", 4, "there are 0 states"),
        ("states: left right", "", 7, "expected 'states:'"),
        ("actions: listen", "actions: reset", 5, "'reset' is a reserved word"),
        ("observations: left right", "", 12, "O needs 'observations:'"),
        ("0.5 0.5", "0.5 0.4", 7, "start sums to 0.9"),
        ("0.5 0.5", "1/2 1/2", 7, "found '1/2'"),
        ("start: 0.5 0.5", "start exclude: left right", 7, "leaves no state"),
        ("T: listen identity", "T: listen : identity", 9, "found 'identity'"),
        ("T: listen identity", "T listen identity", 9, "expected ':' after 'T'"),
        ("T: listen identity", "T: Listen identity", 9, "found 'Listen'; did you mean 'listen'?"),
        ("T: listen identity", "T: 3 identity", 9, "0 to 2 or '*'), found '3'"),
        ("T: listen identity", "T: listen : * : * : * 0.5", 9, "which has all its fields, found '*'"),
        ("T: listen identity", "T: listen : * : * : 0 0.5", 9, "but more follow"),
        ("observations:", "obersvations:", 6, "did you mean 'observations'?"),
        ("discount:", "dicsount:", 2, "did you mean 'discount'?"),
        ("values: reward", "values: rewrd", 3, "did you mean 'reward'?"),
        ("start:", "strat:", 7, "did you mean 'start'?"),
        ("0.5 0.5", "unifrom", 7, "did you mean 'uniform'?"),
        ("listen identity", "listen identiy", 9, "did you mean 'identity'?"),
        ("T: listen identity", "T: listen : * : left 0.999", 9, "the row 'T: listen : left' sums to 0.999"),
        ("T: listen identity", "", 19, "ends without giving the row 'T: listen : left'"),
        ("O: * uniform", "discount: 0.9", 12, "'discount' is out of place"),
        ("O: * uniform", "Pi_phi: 1 0", 12, "found 'Pi_phi'"),
        ("0.85 0.15", "0.85 0.25", 14, "the row 'O: listen : left' sums to 1.1"),
        ("0.85 0.15", "1.15 -0.15", 14, "the probability 1.15"),
        ("0.85 0.15", "0.850.15", 14, "found 0, then '0.850.15'"),
        ("0.15 0.85", "0.15", 15, "'O: listen' takes 4 numbers; found 3"),
        ("0.15 0.85", "0.15 0.85 0", 15, "'O: listen' takes 4 numbers, but more follow"),
        ("* 10", "* 1e999", 16, "found '1e999'"),
        ("* 10", "* nan", 16, "then 'nan'"),
        ("R: * : * : * : * 10", "R: * 1 2 3 4", 16, "needs a state too"),
        ("R: * : * : * : * 10", "OO: listen : left : left 1 1", 16, "'OO: listen : left : left' sums to 2"),
    ],
)
def test_a_fault_names_the_file_the_line_and_the_cause(read, old, new, line, message):
    with pytest.raises(FormatError, match=rf"mine.pomdp, line {line}: .*{re.escape(message)}"):
        read(TIGER.replace(old, new, 1))


def test_an_unreachable_row_must_be_valid_too(read):
    with pytest.raises(FormatError, match="the row 'O: go : b'"):
        read(THREE + "T: go : * : a 1  O: go : a : x 1")


@pytest.mark.parametrize("text", [b"", TIGER.encode("utf-16"), bytes(range(256))])
def test_what_is_not_a_model_in_utf8_is_refused(read, text):
    with pytest.raises(FormatError, match="in UTF-8 text"):
        read(text)


def test_a_path_that_cannot_be_read_is_a_value_error(tmp_path):
    for path in (tmp_path / "absent.pomdp", tmp_path, 3):
        with pytest.raises(ValueError, match=r"cannot read|should name"):
            load_pomdp(path)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("states: 99999999999 actions: 1", "line 1: there are 99999999999 states"),
        ("states: 10000 actions: 10000", "states × actions is 100,000,000"),
        ("states: 1 actions: 10000 observations: 10000", "observations × actions is 100,000,000"),
        ("states: 50000 actions: 2 observations: 2\nT: * uniform", "line 2: with wildcards expanded"),
        ("states: 50000 actions: 1 observations: 9\n\nT: * : * reset", "line 3: with wildcards expanded"),
        ("states: 5000 actions: 1 observations: 5000" + STILL, "line 2: with wildcards expanded"),
        ("states: 50000 actions: 1 observations: 1 T: 0 1 0", "takes 2,500,000,000 numbers; found 2"),
    ],
)
def test_a_model_past_the_limits_is_refused(read, text, message):
    with pytest.raises(FormatError, match=message):
        read(text)


def test_a_file_past_the_limits_is_refused(read, monkeypatch):
    monkeypatch.setattr(table, "MAX_ENTRIES", 100)
    with pytest.raises(FormatError, match="passes the limit"):
        read(THREE + STILL * 30)
    monkeypatch.setattr("pomdp_gym.formats.files.MAX_BYTES", 100)
    with pytest.raises(FormatError, match="bytes; the limit is 100"):
        read(TIGER)


def test_wildcards_of_zeros_and_rewards_cost_nothing(read):
    text = "states: 20000 actions: 1 observations: 20000 T: *:*:* 0 T: * identity O: * identity R: *:*:*:* 2"
    assert read(text).outcomes.reward.tolist() == [2] * 20000


def test_mutated_text_gives_a_model_or_our_own_error(read):
    rng, words = random.Random(0), re.findall(r"\S+|\s", TIGER)
    strange = ["OO", "include", "exclude", "-", "1e400", "9" * 5000, "٣", "²", "\0", "#", ":", "0", "1", "2"]
    results = set()
    for _ in range(1500):
        mutant = list(words)
        for _ in range(rng.randint(1, 3)):
            at = rng.randrange(len(mutant))
            mutant[at : at + rng.choice([0, 1, 1, 8])] = rng.choices(words + 5 * strange, k=rng.randrange(3))
        try:
            results.add(type(read("".join(mutant))))
        except FormatError as error:
            assert re.search(r"mine.pomdp, line [1-9]\d*: ", str(error))
            results.add(FormatError)
    assert results == {POMDP, FormatError}
