"""The return of a person's own rule, the gain over it, and the check without a model."""

from dataclasses import replace
from html.parser import HTMLParser

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from agents.experiments.cli import main
from agents.latent import Episodes, fit_pomdp, read_log
from agents.latent.advice.doubly_robust import DoublyRobust
from agents.latent.advice.interval import Interval
from agents.latent.advice.logged import logged_return, stretches
from agents.latent.advice.recommending import interval
from agents.latent.advice.rules import RuleActor
from benchmarks.rules import RULES
from benchmarks.systems import clinic, fork, pump, with_noise
from benchmarks.trial import trial_log

pytestmark = [pytest.mark.filterwarnings("ignore:these columns were"), pytest.mark.usefixtures("few_models")]


def always(choice):
    class Always:
        def start(self, readings):
            return choice

        def step(self, action, readings, reward):
            return choice

    return Always


Surgeon = always("surgery")


@pytest.fixture(scope="module")
def clinic_log():
    system, rng = clinic(), np.random.default_rng(0)
    system.steps = 10
    return system, system.log(with_noise(lambda step: 0, 0.5, 3, rng), 400, rng)


@pytest.fixture(scope="module")
def clinic_fit(clinic_log):
    return fit_pomdp(read_log(clinic_log[1]), states=3)


@pytest.fixture(scope="module")
def contest(clinic_fit):
    return clinic_fit.recommend(against=RULES["clinic"])


def test_the_intervals_hold_a_rules_return_and_the_gain_over_it(clinic_log, clinic_fit, contest):
    system, rng = clinic_log[0], np.random.default_rng(1)
    rule = system.returns(system.following(RULES["clinic"]), 3000, rng).mean()
    policy = system.returns(system.following(contest.policy), 400, rng).mean()
    verdict = clinic_fit.evaluate(RULES["clinic"])
    assert verdict.low < rule < verdict.high < verdict.low + 1.5
    assert verdict.doubly_robust.low < rule < verdict.doubly_robust.high
    assert verdict.interval == contest.against.interval
    assert contest.gain_low < policy - rule < contest.gain_high
    # Paired, it is narrower than the interval of two independent estimates.
    assert contest.gain_high - contest.gain_low < np.hypot(
        contest.high - contest.low, verdict.high - verdict.low
    )


def test_a_policy_is_no_gain_over_itself_and_is_one_over_a_poor_rule(clinic_fit):
    assert clinic_fit.recommend(against=Surgeon).is_gain
    fit = fit_pomdp(read_log(trial_log(np.random.default_rng(0)), cost="symptoms", observation="symptoms"), 1)
    same = fit.recommend(against=always("drug"))
    assert [same.gain_low, same.gain_high] == pytest.approx([0, 0], abs=0.02) and not same.is_gain


def test_a_verdict_says_where_the_rule_leaves_the_log(clinic_log):
    log = read_log(clinic_log[1].query("episode < 40"), action_names=["drug", "surgery", "wait", "pray"])
    verdict = fit_pomdp(log, max_states=2).evaluate(always("pray"))
    assert verdict.uncovered_share == 1 and verdict.uncovered[0][::2] == ("pray", 0)
    assert "hardly tried" in str(verdict) and verdict.high - verdict.low > 8


def test_a_rule_meets_each_column_as_pandas_would_read_it():
    rng, met = np.random.default_rng(0), []
    columns = {
        "gear": rng.integers(3, size=40),
        "lamp": rng.random(40) < 0.5,
        "heat": rng.choice([0.5, None], 40),
    }
    table = pd.DataFrame(
        {"episode": 0, "action": rng.integers(2, size=40), **columns, "reward": rng.random(40)}
    )

    class Spy(always(1)):
        def step(self, action, readings, reward):
            met.append((action, *readings.values(), reward))
            return 1

    fit_pomdp(read_log(table)).evaluate(Spy, horizon=2)
    assert {tuple(map(type, row)) for row in met} == {
        (int, int, bool, kind, float) for kind in (float, type(None))
    }
    assert {row[-1] for row in met} <= {*table.reward}


class ReadsHumidity(Surgeon):
    def start(self, readings):
        return readings["humidity"]


@pytest.mark.parametrize(
    ("rule", "message"),
    [
        (always("fly"), "returned the action 'fly'; the log has drug, surgery, wait"),
        (ReadsHumidity, "reads 'humidity', but the fit has only marker, pressure, age"),
        (Surgeon(), "give the class"),
        (dict, "is no rule"),
    ],
)
def test_a_faulty_rule_is_named(clinic_fit, rule, message):
    with pytest.raises(ValueError, match=message):
        clinic_fit.evaluate(rule)


def test_a_small_randomized_trial_shows_its_gain():
    log = read_log(trial_log(np.random.default_rng(0)), cost="symptoms", observation="symptoms")
    assert (advice := fit_pomdp(log, 1).recommend()).is_gain and advice.policy().start(
        {"symptoms": 5}
    ) == "drug"


def confounded_table():
    """Action 1 pays x, whose mean is 0, and the operator takes it mostly where x is high."""
    rng = np.random.default_rng(0)
    x = rng.normal(size=3000)
    probability = 1 / (1 + np.exp(-x))
    action = rng.random(3000) < probability
    own = np.where(action, probability, 1 - probability)
    return pd.DataFrame({"x": x, "action": action * 1, "p": own, "reward": action * x})


def test_the_check_is_right_where_its_values_are_wrong():
    fit = fit_pomdp(read_log(confounded_table(), independent=True, observation="x"), states=1)
    check = DoublyRobust(study := fit.study(None)).estimate(RuleActor(study, always(1)))
    assert check.low < 0 < check.high < 0.15 and fit.model.expected_reward.max() > 0.35


def test_the_check_is_wide_where_no_logged_episode_follows_the_rule():
    # The operator always turns as the cue said, so half of the rule's turns are in no episode.
    system, rng = fork(), np.random.default_rng(0)
    study = fit_pomdp(read_log(system.log(system.planner(), 300, rng))).study(None)
    check = DoublyRobust(study).estimate(RuleActor(study, RULES["fork"]))
    assert check.estimate > 3.5 and check.high - check.low > 1.5  # though every logged turn paid the same


def test_a_fit_that_merges_the_sick_with_the_well_claims_no_gain():
    # The operator treats the sick, so in one state for all, waiting seems to pay the most.
    system, rng = clinic(), np.random.default_rng(0)
    log = read_log(system.log(with_noise(system.planner(0.4), 0.15, 3, rng), 20, rng))
    advice = fit_pomdp(log, max_states=1).recommend()
    assert advice.policy().start() == "wait" and advice.gain > 0 > advice.gain_low


def test_an_operator_who_repairs_in_time_gives_no_gain_to_never_repairing():
    # Such a log hides the worn state, so running on seems free. It earns 11.1, and the operator 13.3.
    system, rng = pump(), np.random.default_rng([500, 9, 20, *b"expert"])
    log = read_log(system.log(with_noise(system.planner(0), 0.02, 2, rng), 20, rng), **system.keywords)
    advice = fit_pomdp(log, system.discount, 500).recommend(system.steps)
    assert advice.gain > 0 and not advice.is_gain and "what the operator prevented" in str(advice)
    assert advice.low < 11.1 < advice.high and advice.gain_low < 11.1 - 13.3 < advice.gain_high


def test_propensities_expose_a_gain_that_is_only_the_operators_hidden_knowledge():
    log = read_log(confounded_table(), independent=True, observation=[], propensity="p")
    advice = fit_pomdp(log).recommend()
    assert advice.gain_low > 0.1 and advice.doubly_robust.low < 0 < advice.doubly_robust.high
    assert not advice.is_gain and "the doubly robust check disagrees" in str(advice)


def test_the_probability_of_one_action_is_not_taken_for_the_propensity():
    table = pd.DataFrame({"x": 0.5, "action": np.arange(500) % 5 == 0, "p": 0.2, "reward": 0})
    with pytest.raises(ValueError, match="probability of the row's own action"):
        read_log(table, independent=True, propensity="p")


def test_the_margins_are_students():
    returns, none = np.array([1.0, 4, 2, 8]), np.zeros(4, int)
    log = Episodes(none, none, returns, none + 1, none, none - 1, ("wait",), ("nothing",))
    mean, margin, _ = logged_return(log, stretches(log, 1), 1, 1)
    assert (mean - margin, mean + margin) == pytest.approx(
        stats.ttest_1samp(returns, 0).confidence_interval(0.9)
    )
    # A bootstrap model is one more draw like these, so their interval is one of prediction.
    draws = np.random.default_rng(0).normal(size=(4000, 5))
    nothing_unknown = np.zeros((1, 2, 2, 4))
    found = [interval(np.array([row[1:], np.full(4, row[1:].mean())]), nothing_unknown) for row in draws]
    held = [low < row[0] < high for (low, _, high), row in zip(found, draws, strict=True)]
    assert np.mean(held) == pytest.approx(0.9, abs=0.015)


class Tags(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.tags, self.links, self.text = set(), [], ""
        self.feed(text)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.links += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.text += data


def test_the_command_writes_a_page_in_which_names_stay_text(clinic_log, tmp_path, capsys):
    odd = "<script>alert(1)</script>"
    table = (
        clinic_log[1]
        .query("episode < 40")
        .rename(columns={"marker": f"<b>{odd}"})
        .replace("drug", "<i>&amp;")
    )
    table.to_csv(log := tmp_path / "log.csv", index=False)
    (tmp_path / "own_rule.py").write_text("class Rule:\n    start = step = lambda *_: 'wait'\n")
    flags = ["--states", odd, "worn", "--never", f"wait:worn:{odd}", "--report", str(tmp_path / "a.html")]
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(tmp_path)
        assert (
            main(["fit", str(log), *flags, "--against", "own_rule:Rule", "--save", str(tmp_path / "f.npz")])
            == 0
        )
    assert "gain over Rule" in capsys.readouterr().out
    page = Tags((tmp_path / "a.html").read_text("utf-8"))
    assert not page.tags & {"script", "b", "i", "link"} and [link[:5] for link in page.links] == ["data:"]
    for words in (f"sure of {odd}", "<i>&amp;", f"<b>{odd}", "root mean square", "knew no more than the log"):
        assert words in page.text
    assert main(["fit", str(log), "--start-from", str(tmp_path / "f.npz"), "--horizon", "2"]) == 0
    assert f"{odd} (" in capsys.readouterr().out


def test_no_gain_is_called_where_the_check_lies_below(contest):
    assert replace(contest, gain_low=1, doubly_robust_gain=Interval(-5, 0, 2)).is_gain
    assert not replace(contest, gain_low=1, doubly_robust_gain=Interval(-5, 0, 0.9)).is_gain
