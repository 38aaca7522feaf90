import copy
import pickle
from dataclasses import FrozenInstanceError, replace

import numpy as np
import pytest

from pomdp_gym import IllegalAction
from pomdp_gym.model import POMDP, Outcome
from tests.small_models import outcomes_from, tangled_model, tiger_model


def arrays():
    rng = np.random.default_rng(0)
    return {
        "transition": rng.dirichlet(np.ones(4), (2, 4)),
        "observation": rng.dirichlet(np.ones(3), (2, 4)),
        "reward": rng.normal(size=(4, 2)),
        "start": rng.dirichlet(np.ones(4)),
    }


def one_state(*outcomes, **changes):
    return POMDP.from_rules(lambda s, a: outcomes, **{"states": 1, "actions": 1, "observations": 2} | changes)


def test_from_arrays_gives_the_arrays_back():
    given = arrays()
    model = POMDP.from_arrays(**given)
    assert (model.n_states, model.n_actions, model.n_observations) == (4, 2, 3)
    np.testing.assert_allclose(model.expected_reward, given["reward"])
    for action in range(2):
        np.testing.assert_allclose(model.transition_matrix(action).toarray(), given["transition"][action])
        np.testing.assert_allclose(model.observation_matrix(action).toarray(), given["observation"][action])


def test_prediction_and_update_match_the_dense_formulas():
    given = arrays()
    model = POMDP.from_arrays(**given)
    joint = (given["start"] @ given["transition"][1])[:, None] * given["observation"][1]
    np.testing.assert_allclose(model.predict_observation(model.start, 1), joint.sum(axis=0))
    np.testing.assert_allclose(model.update_belief(model.start, 1, 2), joint[:, 2] / joint[:, 2].sum())


def test_two_growls_give_the_textbook_belief():
    model = tiger_model()
    belief = model.update_belief(model.update_belief(model.start, 0, 0), 0, 0)
    assert belief[0] == pytest.approx(0.85**2 / (0.85**2 + 0.15**2))


def test_a_belief_rounded_to_float32_is_accepted():
    model = POMDP.from_arrays(**arrays())
    rounded = model.update_belief(model.start.astype(np.float32), 0, 0)
    np.testing.assert_allclose(rounded, model.update_belief(model.start, 0, 0), atol=1e-6)


def test_not_terminating_is_evidence():
    model = POMDP.from_rules(
        lambda s, a: [Outcome(s, 0, 1.0, restart=s == 0)], states=2, actions=1, observations=1
    )
    assert model.update_belief(model.start, 0, 0).tolist() == [0.5, 0.5]
    assert model.episodic().update_belief(model.start, 0, 0).tolist() == [0, 1]
    assert model.episodic().update_belief(model.start, 0, 0, terminated=True).tolist() == [1, 0]


def test_continuation_leaves_out_the_endings():
    model = tangled_model(episodic=True)
    expected = np.zeros((4, 4))
    for state in range(4):
        for next_state, _, p, _, ends in outcomes_from(model, state, 1):
            expected[state, next_state] += p * (not ends)
    assert expected.sum() < 3.9
    np.testing.assert_allclose(model.continuation_matrix(1).toarray(), expected)


def test_an_observation_that_depends_on_the_previous_state_has_no_matrix():
    model = POMDP.from_rules(lambda s, a: [Outcome(0, s, 1.0)], states=2, actions=1, observations=2)
    with pytest.raises(ValueError, match="previous state"):
        model.observation_matrix(0)


@pytest.mark.parametrize("clone", [lambda m: m, copy.copy, lambda m: pickle.loads(pickle.dumps(m, 4))])
def test_a_model_and_its_copies_are_equal_and_read_only(clone):
    def every_array(m):
        derived = (m.expected_reward, m.offsets, *m.filter_table, *m.start_outcomes)
        return (*m.outcomes, m.start, m.initial_observation, *derived)

    model = tangled_model(observed_start=True)
    for original, copied in zip(every_array(model), every_array(clone(model)), strict=True):
        np.testing.assert_array_equal(copied, original)
        assert not copied.flags.writeable
    with pytest.raises(FrozenInstanceError):
        clone(model).discount = 0.5


def test_the_callers_arrays_are_neither_shared_nor_frozen():
    given = arrays()
    model = POMDP.from_arrays(**given)
    for array in given.values():
        array[:] = 0
    assert model.start.sum() == pytest.approx(1)
    np.testing.assert_allclose(model.expected_reward, arrays()["reward"])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"transition": np.eye(4)}, "3 axes"),
        ({"transition": np.full((2, 4, 4), 0.3)}, r"transition\[0, 0\] sums to 1.2"),
        ({"transition": np.full((2, 4, 4), np.nan)}, "transition holds nan"),
        ({"observation": np.ones((2, 3, 1))}, "observation has shape"),
        ({"reward": np.zeros((2, 4))}, r"should be \(4, 2\)"),
        ({"reward": np.full((4, 2), np.inf)}, "finite"),
        ({"start": [1.5, -0.5, 0, 0]}, "start holds -0.5"),
        ({"discount": 1.1}, "discount is 1.1"),
        ({"discount": np.nan}, "discount is nan"),
        ({"discount": "0.9"}, "discount is '0.9'"),
        ({"initial_observation": np.ones((4, 3))}, "initial_observation"),
    ],
)
def test_bad_arrays_are_refused(change, message):
    with pytest.raises(ValueError, match=message):
        POMDP.from_arrays(**arrays() | change)


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: one_state(), "sum to 0"),
        (lambda: one_state(Outcome(0, 0, 0.5)), "action '0' in state '0' sum to 0.5"),
        (lambda: one_state(Outcome(1, 0, 1.0)), "next_state 1"),
        (lambda: one_state(Outcome(0, 0.5, 1.0)), "observation 0.5"),
        (lambda: one_state(Outcome(0, 0, 1.5), Outcome(0, 1, -0.5)), "at least 0"),
        (lambda: one_state(Outcome(0, 0, 1.0), observations=["a", "a"]), "no name twice"),
        (lambda: one_state(Outcome(0, 0, 1.0), actions="go"), "a list of names"),
        (lambda: one_state(Outcome(0, 0, 1.0), states=0), "at least one"),
        (lambda: one_state((0, 0)), "Outcome"),
        (lambda: replace(tiger_model(), start=[1.0]), "start has shape"),
    ],
)
def test_bad_rules_are_refused(build, message):
    with pytest.raises(ValueError, match=message):
        build()


def test_plain_tuples_are_read_as_outcomes():
    model = one_state((0, 0, 0.25, 4.0), (0, 1, 0.75))
    assert model.expected_reward.tolist() == [[1.0]]
    assert model.predict_observation([1], 0).tolist() == [0.25, 0.75]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (([1], 0, 1), "impossible"),
        (([1], 0, 2), "observation is 2"),
        (([1], -1, 0), "action is -1"),
        (([1], 0.5, 0), "action is 0.5"),
        (([1], "go", 0), "action is go"),
        (([0.5], 0, 0), "belief sums to 0.5"),
    ],
)
def test_bad_belief_updates_are_refused(arguments, message):
    with pytest.raises(ValueError, match=message):
        one_state(Outcome(0, 0, 1.0)).update_belief(*arguments)


def test_the_digest_changes_with_all_that_can_change_a_number():
    model = tangled_model(observed_start=True)
    of = model.outcomes
    others = [
        replace(model, discount=0.9 + 1e-15),
        replace(model, start=model.start[::-1]),
        replace(model, initial_observation=None),
        replace(model, initial_observation=model.initial_observation[::-1]),
        replace(model, initial_observation=None, observation_names=tuple("abcd")),
        replace(model, outcomes=type(of)(*(column[::-1] for column in of))),
        *(
            replace(model, outcomes=of._replace(**{field: column}))
            for field, column in {
                "next_state": 3 - of.next_state,
                "observation": 2 - of.observation,
                "probability": of.probability * (1 + 1e-9 * of.observation),
                "reward": of.reward * (1 + 1e-15),
                "restart": ~of.restart,
                "terminal": ~of.terminal,
            }.items()
        ),
    ]
    assert len({m.digest for m in [model, *others]}) == 1 + len(others)


def test_the_digest_ignores_names_and_last_bits_and_never_changes():
    model = tangled_model(observed_start=True)
    nudged = model.outcomes._replace(probability=np.nextafter(model.outcomes.probability, 0))
    assert replace(model, outcomes=nudged, state_names=tuple("abcd")).digest == model.digest
    # Run folders are named after it, so another value here would orphan them.
    assert tiger_model().digest.startswith("e10c025fa06ab029")


@pytest.mark.parametrize("kind", ["states", "actions", "observations"])
def test_a_huge_count_is_refused_before_its_names_are_made(kind):
    with pytest.raises(ValueError, match=r"× actions is .* the limit is"):
        POMDP.from_rules(None, **{"states": 1, "actions": 1, "observations": 1, kind: 10**30})


def corridor(**options):
    """Action 0 goes left, which cell 0 does not allow."""

    def rules(state, action):
        if state or action:
            return [Outcome(action, action, 1, 5)]

    return POMDP.from_rules(rules, states=2, actions=["left", "right"], observations=2, **options)


def test_an_action_without_an_outcome_is_refused_with_the_way_to_allow_it():
    with pytest.raises(ValueError, match=r"'left' no outcome in state '0'.*illegal_action=IllegalAction"):
        corridor()
    with pytest.raises(ValueError, match="should be an IllegalAction"):
        corridor(illegal_action=-1)


def test_an_illegal_action_keeps_the_state_and_does_what_the_user_says():
    model = corridor(illegal_action=IllegalAction(-3), initial_observation=np.eye(2))
    assert model.observation_names == ("0", "1", "illegal")
    assert outcomes_from(model, 0, 0) == [(0, 2, 1, -3, False)]
    assert outcomes_from(model, 1, 0) == [(0, 0, 1, 5, False)]
    assert model.initial_belief(1).tolist() == [0, 1]
    ending = corridor(illegal_action=IllegalAction(observation=1, terminal=True))
    assert ending.n_observations == 2 and outcomes_from(ending, 0, 0) == [(0, 1, 1, 0, True)]
