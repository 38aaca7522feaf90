"""Slow, obvious figures of a model, for comparing it with published ones or with another model."""

import json

import numpy as np


def random_return(model, horizon):
    chain = sum(model.continuation_matrix(a) for a in range(model.n_actions)) / model.n_actions
    value = np.zeros(model.n_states)
    for _ in range(horizon):
        value = model.expected_reward.mean(axis=1) + model.discount * (chain @ value)
    return model.start @ value


def mdp_return(model, horizon):
    chains = [model.continuation_matrix(a) for a in range(model.n_actions)]
    value = np.zeros(model.n_states)
    for _ in range(horizon):
        value = np.max(
            model.expected_reward.T + [model.discount * (chain @ value) for chain in chains], axis=0
        )
    return model.start @ value


def third_observation(model):
    chain = sum(model.transition_matrix(a) for a in range(model.n_actions)) / model.n_actions
    belief = model.start @ chain @ chain
    return np.mean([model.predict_observation(belief, a) for a in range(model.n_actions)], axis=0)


def published(folder):
    return json.loads((folder / "expected.json").read_text())


def assert_has_figures(model, expected, tolerance):
    sizes = ("n_states", "n_actions", "n_observations")
    assert [getattr(model, size) for size in sizes] == [expected[size] for size in sizes]
    assert model.discount == (1 if expected["discount"] is None else expected["discount"])
    found = np.array([random_return(model, 20), mdp_return(model, 20), *third_observation(model)])
    wanted = np.array([expected["uniform_return_20"], expected["mdp_return_20"], *expected["obs_after_3"]])
    assert np.max(abs(found - wanted) / np.maximum(abs(wanted), 1)) < tolerance


def dense(model):
    """Pr(s', o | a, s), and the reward and restart flag of each such outcome: [3, A, S, S', O]."""
    of = model.outcomes
    cells = (of.action, of.state, of.next_state, of.observation)
    tables = np.zeros((3, model.n_actions, model.n_states, model.n_states, model.n_observations))
    np.add.at(tables[0], cells, of.probability)
    tables[1][cells], tables[2][cells] = of.reward, of.restart
    return tables


def assert_same_model(one, other, tolerance=1e-14, restarts=True):
    assert one.discount == other.discount
    np.testing.assert_allclose(one.start, other.start, rtol=0, atol=tolerance)
    np.testing.assert_allclose(
        dense(one)[: 2 + restarts], dense(other)[: 2 + restarts], rtol=0, atol=tolerance
    )
