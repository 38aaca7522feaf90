import itertools
import os
import random
import re

import numpy as np
import pytest

from pomdp_gym import POMDP, POMDPEnv, load_pomdp, make_model, save_pomdp
from pomdp_gym.formats import FormatError
from tests.factored_models import FactoredModel, tag
from tests.fingerprints import assert_same_model

TIGER = """\
<?xml version="1.0" encoding="ISO-8859-1"?>
<pomdpx version="1.0" xmlns:xsi="urn:x" xsi:noNamespaceSchemaLocation="pomdpx.xsd">
<Description>Écoutez</Description> <Discount>0.95</Discount>
<Variable>
<StateVar vnamePrev="was" vnameCurr="is" fullyObs="false"><ValueEnum>left right</ValueEnum></StateVar>
<ActionVar vname="do"><ValueEnum>listen open-left open-right</ValueEnum></ActionVar>
<ObsVar vname="hear"><NumValues>2</NumValues></ObsVar> <RewardVar vname="pay"/>
</Variable>
<InitialStateBelief><CondProb><Var>was</Var><Parent>null</Parent><Parameter type="TBL">
<Entry><Instance>-</Instance><ProbTable>uniform</ProbTable></Entry>
</Parameter></CondProb></InitialStateBelief>
<StateTransitionFunction><CondProb><Var>is</Var><Parent>do was</Parent><Parameter>
<Entry><Instance>* * *</Instance><ProbTable>0.5</ProbTable></Entry>
<Entry><Instance>listen - -</Instance><ProbTable>identity</ProbTable></Entry>
</Parameter></CondProb></StateTransitionFunction>
<ObsFunction><CondProb><Var>hear</Var><Parent>is do</Parent><Parameter>
<Entry><Instance>* * -</Instance><ProbTable>0.5 0.5</ProbTable></Entry>
<Entry><Instance>- listen -</Instance><ProbTable>0.85 0.15 0.15 0.85</ProbTable></Entry>
</Parameter></CondProb></ObsFunction>
<RewardFunction><Func><Var>pay</Var><Parent>do was</Parent><Parameter type="DD">
<DAG><Node var="do"><Edge val="listen"><Terminal>-1</Terminal></Edge>
<Edge val="open-right"><SubDAG type="template" idref="right"/></Edge>
<Edge val="open-left"><Node var="was">
<Edge val="left"><Terminal>-100</Terminal></Edge><Edge val="right"><Terminal>10</Terminal></Edge>
</Node></Edge></Node></DAG>
<SubDAGTemplate id="right"><Node var="was">
<Edge val="left"><Terminal>10</Terminal></Edge><Edge val="right"><Terminal>-100</Terminal></Edge>
</Node></SubDAGTemplate>
</Parameter></Func></RewardFunction>
</pomdpx>
"""


@pytest.fixture
def read(tmp_path):
    def read(text):
        path = tmp_path / "mine.pomdpx"
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return load_pomdp(path)

    return read


def without(section, text=TIGER):
    return re.sub(rf"(?s)<{section}\b.*</{section}>", "", text)


@pytest.mark.parametrize(
    "text",
    [
        TIGER,
        TIGER.replace("\n", "\r\n"),
        TIGER.replace("\n", "\r"),
        TIGER.replace("\n", "<!-- é -->\n\n"),
        TIGER.encode("utf-8-sig"),
        TIGER.encode("latin-1"),
        " \n\t" + TIGER,
        TIGER.split("\n", 1)[1],
        TIGER.replace("<pomdpx", "<!DOCTYPE pomdpx><pomdpx"),
        TIGER.replace("xmlns:xsi=", "xmlns:="),
        TIGER.replace(">", ">\t").replace(" ", "\n").replace('="was"', '=" was "'),
        re.sub("uniform|identity|null|false", lambda word: word[0].upper(), TIGER).replace("TBL", "tbl"),
        TIGER.replace("0.85", "+.85").replace("0.15", "15E-2").replace(">10<", "><![CDATA[10.]]><"),
        TIGER.replace("pay", "my pay").replace("left", "à-gauche"),
        TIGER.replace("0.5 0.5", "0.4999 0.4999"),
    ],
    ids=itertools.count(),
)
def test_a_file_reads_the_same_however_it_is_typed_or_saved(read, text):
    assert_same_model(read(text), make_model("Tiger"), restarts=False)


@pytest.mark.parametrize("notation", ["TBL", "DD"])
@pytest.mark.parametrize("seed", range(40))
def test_a_random_factored_model_reads_as_its_obvious_product(read, seed, notation):
    factored = FactoredModel(seed)
    model, (start, steps) = read(factored.document(notation)), factored.flat()
    assert model.state_names == tuple(start)
    np.testing.assert_allclose(model.start, list(start.values()), atol=1e-15)
    kinds = (model.state_names, model.action_names, model.state_names, model.observation_names)
    found = {
        tuple(names[i] for names, i in zip(kinds, row, strict=False)): row[4:6]
        for row in zip(*model.outcomes, strict=True)
    }
    assert found.keys() == steps.keys() and len(found) == len(model.outcomes.state)
    np.testing.assert_allclose([found[key] for key in steps], list(steps.values()), atol=1e-12)

    # Reset tells the agent the observable variables, and nothing else.
    shown = [factored.words(factored.shown, state) for state in factored.assignments(factored.current)]
    for state, observation, _ in zip(*model.start_outcomes, strict=True):
        alike = model.start * [words == shown[state] for words in shown]
        np.testing.assert_allclose(model.initial_belief(observation), alike / alike.sum())


def test_the_random_documents_use_every_notation():
    text = "".join(FactoredModel(seed).document(notation) for seed in range(40) for notation in ("TBL", "DD"))
    for word in (
        ">identity",
        ">uniform",
        '"uniform',
        "persistent",
        "deterministic",
        "idref",
        r"<Var>p. p",
        r"<Var>c. c",
    ):
        assert re.search(word, text)


def test_the_first_observation_is_no_sensor_reading(read):
    model = read(TIGER.replace("false", "true"))
    assert model.observation_names == (
        "left-o0",
        "left-o1",
        "right-o0",
        "right-o1",
        "left-start",
        "right-start",
    )
    for seed in range(8):
        observation, info = POMDPEnv(model).reset(seed=seed)
        assert observation == 4 + info["state"]


def test_only_a_fully_observable_model_may_leave_out_its_start(read):
    assert read(without("InitialStateBelief").replace("false", "true")).start.tolist() == [0.5, 0.5]
    with pytest.raises(FormatError, match="line 5: 'was' has no function in <InitialStateBelief>"):
        read(without("InitialStateBelief"))


def with_actions(*declarations):
    return TIGER.replace("</Variable>", "".join(declarations) + "</Variable>")


def test_flat_names_stay_distinct(read):
    more = (tag("ActionVar", tag("ValueEnum", values), vname=values[0]) for values in ("a a-b", "c b-c"))
    assert read(with_actions(*more)).action_names[:2] == ("listen a c", "listen a b-c")


@pytest.mark.parametrize(
    ("old", "new", "line", "message"),
    [
        ("0.95", "1.5", 3, "<Discount> has 1.5"),
        ("0.95", "0,95", 3, "found '0,95'"),
        ("<Discount>0.95</Discount>", "", 2, "<pomdpx> lacks <Discount>"),
        ("</Discount>", "</Discount>\n<Discount>1</Discount>", 4, "already has a <Discount>, on line 5"),
        ("</Discount>", "</discount>", 3, "mismatched tag, inside 'Discount' from line 5"),
        ("</pomdpx>\n", "", 30, "the file ends too early"),
        ("pomdpx", "html", 2, "it should be <pomdpx>"),
        ("fullyObs", "fullyobs", 5, "did you mean 'fullyObs'?"),
        ('"false"', '"no"', 5, "'was', fullyObs is 'no'"),
        ("left right<", "left left<", 5, "'was', the value 'left' is listed twice"),
        ("left right<", "left *<", 5, "is a wildcard"),
        ('vnameCurr="is"', "", 5, "the attribute 'vnameCurr'"),
        ('vname="hear"', 'vname="do"', 7, "'do' is already taken"),
        ("NumValues", "NumValue", 7, "'hear', <ObsVar> holds <ValueEnum> or <NumValues>; found 'NumValue'"),
        (">2<", ">0<", 7, "'hear', <NumValues> is '0'"),
        ('<RewardVar vname="pay"/>', "", 4, "lacks <RewardVar>"),
        ("</Variable>", '<RewardVar vname="tip"/></Variable>', 20, "'tip' has no function"),
        (">uniform<", ">0.5 0.4<", 10, "start of 'was', the probabilities sum to 0.9"),
        (">uniform<", ">unifrom<", 10, "did you mean 'uniform'?"),
        ("<Var>is<", "<Var>was<", 12, "'was' is a state before the step, but"),
        ("do was</Parent><Parameter>", "do is</Parent><Parameter>", 12, "would depend on itself"),
        ("do was</Parent><Parameter>", "do wass</Parent><Parameter>", 12, "did you mean 'was'?"),
        ("do was</Parent><Parameter>", "do do</Parent><Parameter>", 12, "lists 'do' twice"),
        (">0.5<", ">0<", 13, "'is', the probabilities for do = open-left, was = left sum to 0"),
        ("* * *", "* *", 13, "a word for each variable ('do', 'was', 'is'); found 2"),
        ("listen - -", "Listen - -", 14, "'Listen' is no value of 'do'; did you mean 'listen'?"),
        ("listen - -", "- * -", 14, "'identity' needs two '-' of equal size"),
        ("listen - -", "listen <b/> -", 14, "holds only text"),
        (">is do<", ">was do<", 16, "'hear', 'was' cannot be a parent"),
        ("0.5 0.5", "0.5", 17, "takes 2 numbers here; found 1"),
        ("0.85 0.15 ", "1.15 -0.15 ", 18, "'hear', <ProbTable> has 1.15"),
        ("0.85 0.15 ", "0.85 0.25 ", 18, "for is = left, do = listen sum to 1.1"),
        ("</Entry>\n</Parameter></CondProb></Obs", "</Entry>1</Parameter></CondProb></Obs", 16, "no text"),
        (">-1<", ">nan<", 21, "'pay', <Terminal> takes finite numbers"),
        ('var="do"', 'var="is"', 21, "'is' is in neither <Var> nor <Parent>"),
        ('"open-right"', '"listen"', 22, "two edges for 'listen'"),
        ('idref="right"', 'idref="rihgt"', 22, "no template has the id 'rihgt'"),
        ('"template"', '"persistent" var="was"', 22, "can persist only with"),
        ('"left"><Terminal>10</Terminal>', '"left"><SubDAG type="template" idref="right"/>', 27, "itself"),
    ],
)
def test_a_fault_names_the_file_the_line_the_variable_and_the_cause(read, old, new, line, message):
    with pytest.raises(FormatError, match=rf"mine.pomdpx, line {line + 2}: .*{re.escape(message)}"):
        read("\n\n" + TIGER.replace(old, new))  # blank lines before the declaration count too


@pytest.mark.parametrize(
    "text", [TIGER.encode("utf-16"), TIGER.replace("left", "é").encode("latin-1")], ids=range(2)
)
def test_other_encodings_are_refused_where_they_matter(read, text):
    with pytest.raises(FormatError, match="save the file as UTF-8"):
        read(text)


@pytest.mark.parametrize(
    "doctype", ['[<!ENTITY d "0.95">]', '[<!ENTITY d SYSTEM "d.txt">]', 'SYSTEM "d.txt"']
)
def test_entities_are_not_expanded(read, doctype, tmp_path):
    (tmp_path / "d.txt").write_text("0.95")
    with pytest.raises(FormatError, match="line 2: remove the <!DOCTYPE>"):
        read(TIGER.replace("<pomdpx", f"<!DOCTYPE pomdpx {doctype}><pomdpx").replace("0.95", "&d;"))


def independent(sizes, transition, observable=False, actions=1):
    """State variables that start uniformly and move on their own."""

    def function(own, parent, instance, data):
        entry = tag("Entry", tag("Instance", instance), tag("ProbTable", data))
        return tag("CondProb", tag("Var", own), tag("Parent", parent), tag("Parameter", entry))

    indices = range(len(sizes))
    states = (
        tag("StateVar", tag("NumValues", n), vnamePrev=f"p{i}", vnameCurr=f"c{i}", fullyObs=observable)
        for i, n in enumerate(sizes)
    )
    return tag(
        "pomdpx",
        tag("Discount", 1),
        tag(
            "Variable",
            *states,
            tag("ActionVar", tag("NumValues", actions), vname="a"),
            tag("RewardVar", vname="r"),
        ),
        tag("InitialStateBelief", *(function(f"p{i}", "null", "-", "uniform") for i in indices)),
        tag("StateTransitionFunction", *(function(f"c{i}", f"p{i}", "- -", transition) for i in indices)),
        tag("RewardFunction", tag("Func", tag("Var", "r"), tag("Parent", "null"), tag("Parameter"))),
    )


@pytest.mark.parametrize("sizes", [[50_000], [2] * 14])
def test_a_large_sparse_model_needs_no_dense_table(read, sizes):
    model = read(independent(sizes, "identity"))
    assert model.outcomes.next_state.tolist() == list(range(model.n_states))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (independent([10**12], "identity"), "it should be 1 to 500,000"),
        (independent([2] * 64, "identity"), "'p18', the product of the sizes reaches 524,288"),
        (independent([1] * 64, "identity"), "more than 60 names"),
        (independent([5000], "identity", actions=5000), "states × actions is 25,000,000"),
        (independent([200, 200], "identity", observable=True), "states × observations is 1,600,000,000"),
        (independent([5000], "uniform"), "'c0', the model passes the limit"),
        (independent([300, 300], "uniform"), "'c0', the model passes the limit"),
    ],
    ids=itertools.count(),
)
def test_a_model_past_the_limits_is_refused(read, text, message):
    with pytest.raises(FormatError, match=message):
        read(text)


@pytest.mark.parametrize(
    "limit", ["elements.MAX_ELEMENTS", "diagrams.MAX_BRANCHES", "diagrams.MAX_NESTED_TEMPLATES"]
)
def test_a_document_past_the_limits_is_refused(read, limit, monkeypatch):
    monkeypatch.setattr(f"pomdp_gym.formats.pomdpx.{limit}", 0)
    with pytest.raises(FormatError, match="limit"):
        read(TIGER)


def test_pomdpx_is_not_written(tmp_path):
    with pytest.raises(ValueError, match="only read"):
        save_pomdp(make_model("Tiger"), tmp_path / "m.pomdpx")


def mutated(text, rng):
    """Most changes keep the XML whole, so that they reach the checks behind the XML parser."""
    strange = [
        "",
        "*",
        "-",
        "null",
        "0",
        "1",
        "-1",
        "1e308",
        "9" * 5000,
        "٣",
        "nan",
        "true",
        "uniform",
        "identity",
    ]
    patterns = [r"(?<=[>\s\"])[\w.*-]+(?=[<\s\"])", r"(?s)<(\w+)[^>/]*>.*?</\1>", r' \w+="[^"]*"', r"(?s)."]
    for pattern in rng.choices(patterns, [8, 5, 1, 1], k=rng.choice([1, 1, 2, 3])):
        # From a random place, so that inner elements are found too.
        old, new = (re.compile(pattern).search(text, rng.randrange(len(text) + 1)) for _ in range(2))
        if old and new:
            other = rng.choice(
                [new[0], new[0], old[0] * 2, "", rng.choice(strange), rng.choice('<>&\0"')][
                    : rng.randint(4, 6)
                ]
            )
            text = text[: old.start()] + other + text[old.end() :]
    return text


def test_a_mutated_file_gives_a_model_or_our_own_error(read):
    """Set MUTATIONS for a longer search."""
    documents = [FactoredModel(seed).document(notation) for seed in range(25) for notation in ("TBL", "DD")]
    documents = [TIGER, *(text for text in documents if len(text) < 6000)]
    rng, results = random.Random(0), set()
    for _ in range(int(os.environ.get("MUTATIONS", "1000"))):
        try:
            results.add(type(read(mutated(rng.choice(documents), rng))))
        except FormatError as error:
            assert re.search(r"mine.pomdpx, line [1-9]\d*: ", str(error))
            results.add(FormatError)
    assert results == {POMDP, FormatError}
