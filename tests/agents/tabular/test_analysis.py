import itertools

import numpy as np
import pytest
from scipy.special import logsumexp

from agents.tabular import (
    Controller,
    UnvisitedWarning,
    best_periodic_policy,
    greedy,
    induced_mdp,
    joint,
    pasql_limit,
    policy_value,
)
from pomdp_gym.model import POMDP
from pomdp_gym.registration import make_model

SIX_STATES = make_model("POMDP/PASQL-v0")
CHAIN = make_model("POMDP/PASQLChain-v0")
UNIFORM = np.full((1, 2, 2), 0.5)


@pytest.mark.parametrize(
    ("period", "published"),
    list(enumerate([4.022, 4.022, 7.479, 6.184, 8.810, 7.479, 9.340, 8.488, 9.607, 8.810], start=1)),
)
def test_table_of_periods(period, published):
    assert best_periodic_policy(CHAIN, period).value == pytest.approx(published, abs=1e-3)


@pytest.mark.parametrize(
    ("period", "published"), [(2, [6.793, 6.793, 1.064, 0.532]), (1, [2.633, 0.0, 1.064, 2.633])]
)
def test_six_state_tables(slides_behavior, period, published):
    limits = [pasql_limit(SIX_STATES, slides_behavior(period, p)) for p in (0.2, 0.5, 0.8)]
    values = [policy_value(SIX_STATES, greedy(q)) for q in limits]
    assert [best_periodic_policy(SIX_STATES, period).value, *values] == pytest.approx(published, abs=1e-3)


def test_a_time_limit_moves_the_limit(slides_behavior):
    q = pasql_limit(SIX_STATES, slides_behavior(2, 0.8), horizon=100)
    assert policy_value(SIX_STATES, greedy(q)) == pytest.approx(4.441, abs=1e-3)


def dense_chain(model, controller, policy):
    """The obvious way: the start, the moves and the reward on every (phase, state, agent state)."""
    shape = (len(policy), model.n_states, policy.shape[1])
    start, moves, reward = np.zeros(shape), np.zeros(shape * 2), np.zeros(shape)
    for (s, y), p in np.ndenumerate(model.initial_observation):
        start[0, s, controller.initial[y]] += model.start[s] * p
    for phase, z in np.ndindex(policy.shape[:2]):
        for s, a, s2, y, p, r, _, ends in zip(*model.outcomes, strict=True):
            weight = p * policy[phase, z, a]
            reward[phase, s, z] += weight * r
            moves[phase, s, z, (phase + 1) % len(policy), s2, controller.update[z, y, a]] += weight * (
                not ends
            )
    return start.ravel(), moves.reshape(start.size, -1), reward.ravel()


def random_agent(seed, period):
    rng = np.random.default_rng(seed)
    update = rng.permutation(np.arange(12) % 3).reshape(3, 2, 2)
    return Controller(update, [2, 0]), rng.dirichlet([2, 2], (period, 3))


@pytest.mark.parametrize("ending", [0, 0.1])
@pytest.mark.parametrize("period", [1, 3])
def test_policy_value_equals_dense_algebra(random_model, period, ending):
    model, (controller, policy) = random_model(period, ending), random_agent(1, period)
    start, moves, reward = dense_chain(model, controller, policy)
    terms = [start @ np.linalg.matrix_power(model.discount * moves, t) @ reward for t in range(200)]
    assert policy_value(model, policy, controller) == pytest.approx(sum(terms))
    assert policy_value(model, policy, controller, horizon=4) == pytest.approx(sum(terms[:4]))


@pytest.mark.parametrize(
    ("ending", "horizon", "temperature"), [(0, None, 0), (0.1, None, 0), (0, 7, 0), (0.1, 7, 0.5)]
)
def test_the_limit_satisfies_the_theorem(random_model, ending, horizon, temperature):
    model, (controller, mu) = random_model(2, ending), random_agent(1, 2)
    start, moves, _ = dense_chain(model, controller, mu)
    if horizon is None:
        restarting = moves + np.outer(1 - moves.sum(axis=1), start)
        visits = start @ np.linalg.matrix_power((restarting + np.eye(len(start))) / 2, 4096)
    else:
        visits = sum(start @ np.linalg.matrix_power(moves, t) for t in range(horizon))
    zeta = visits.reshape(2, 3, 3) / visits.reshape(2, -1).sum(axis=1)[:, None, None]
    given_z = zeta / zeta.sum(axis=1, keepdims=True)
    reward, transition = np.zeros((2, 3, 2)), np.zeros((2, 3, 2, 3))
    for z, (s, a, _, y, p, r, _, ends) in itertools.product(range(3), zip(*model.outcomes, strict=True)):
        reward[:, z, a] += given_z[:, s, z] * p * r
        transition[:, z, a, controller.update[z, y, a]] += given_z[:, s, z] * p * (not ends)

    mdp = induced_mdp(model, mu, controller, horizon, temperature)
    assert np.allclose([z.toarray() for z in mdp.zeta], zeta)
    assert np.allclose(mdp.reward, reward)
    assert np.allclose([p.toarray().reshape(3, 2, 3) for p in mdp.transition], transition)
    value = temperature * logsumexp(mdp.q / temperature, axis=-1) if temperature else mdp.q.max(axis=-1)
    assert np.allclose(mdp.q, reward + model.discount * np.einsum("lzay,ly->lza", transition, value[::-1]))


def test_the_iterative_solver_agrees_with_the_direct_one(random_model, monkeypatch):
    model, (controller, mu) = random_model(0, states=8), random_agent(1, 3)
    direct = pasql_limit(model, mu, controller), policy_value(model, mu, controller)
    monkeypatch.setattr(joint, "MAX_DIRECT_SOLVE", 0)
    assert np.allclose(pasql_limit(model, mu, controller), direct[0], rtol=1e-8)
    assert policy_value(model, mu, controller) == pytest.approx(direct[1])


@pytest.mark.parametrize("seed", range(8))
def test_pruning_finds_what_enumeration_does(random_model, seed):
    model = random_model(seed, ending=0.1 * (seed % 2), states=4, discount=0.9)
    period, (controller, _) = 2, random_agent(seed, 2)
    values = []
    for actions in itertools.product(range(2), repeat=period * 3):
        start, moves, reward = dense_chain(model, controller, np.eye(2)[np.reshape(actions, (period, 3))])
        values.append(start @ np.linalg.solve(np.eye(len(start)) - model.discount * moves, reward))
    best = best_periodic_policy(model, period, controller)
    assert best.value == pytest.approx(max(values))
    assert policy_value(model, best.actions, controller) == pytest.approx(best.value)


def test_a_counter_of_growls_reaches_the_optimum_of_tiger():
    update = np.full((5, 3, 3), 2)  # opening a door brings the count back to the middle
    update[:, :2, 0] = np.clip(np.arange(5)[:, None] + [-1, 1], 0, 4)
    best = best_periodic_policy(make_model("POMDP/Tiger-v0"), agent_state=Controller(update, initial=2))
    assert best.value == pytest.approx(19.371, abs=1e-3)  # SARSOP's value


def test_what_is_out_of_reach_is_refused():
    hallway = make_model("POMDP/Hallway-v0")
    with pytest.raises(ValueError, match=r"out of reach in 0.05 s: its value lies between"):
        best_periodic_policy(hallway, 3, seconds=0.05)
    with pytest.raises(ValueError, match="too many for the exact analysis"):
        best_periodic_policy(hallway, 10_000)


def test_unvisited_entries_are_named():
    with pytest.warns(UnvisitedWarning, match=r"1 of 4 entries .* \(0, 1, 1\)"):
        q = pasql_limit(SIX_STATES, [[[0.5, 0.5], [1, 0]]])
    assert np.isnan(q).tolist() == [[[False, False], [False, True]]]


def test_the_symbol_shown_at_reset_has_a_limit_only_if_episodes_restart(random_model):
    model, mu = random_model(0, shows_start=False), np.full((1, 3, 2), 0.5)
    assert np.isfinite(pasql_limit(model, mu, horizon=5)).all()
    with pytest.warns(UnvisitedWarning):
        assert np.isnan(pasql_limit(model, mu)).any(axis=-1).tolist() == [[False, False, True]]


def test_a_limit_left_to_chance_is_refused():
    stuck = POMDP.from_arrays(
        [np.eye(2)], np.ones((1, 2, 1)), [[0], [1]], initial_observation=np.ones((2, 1))
    )
    with pytest.raises(ValueError, match="no single limit"):
        pasql_limit(stuck, [[[1]]])
    assert pasql_limit(stuck, [[[1]]], horizon=3) == pytest.approx(0.5 / (1 - stuck.discount))


def test_greedy_breaks_ties_toward_the_first_action():
    assert greedy([[2.5, 2.5 + 1e-12], [2.5, 2.5 + 1e-6], [-1, np.nan], [0, 0]]).tolist() == [0, 1, 1, 0]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: pasql_limit(SIX_STATES, UNIFORM[0]), r"should be \(L, 2, 2\)"),
        (lambda: pasql_limit(SIX_STATES, UNIFORM, horizon=0), "horizon"),
        (lambda: pasql_limit(SIX_STATES, UNIFORM, temperature=-1), "temperature"),
        (lambda: policy_value(SIX_STATES, [[0, 2]]), "holds 2"),
        (lambda: policy_value(SIX_STATES, [[0.5, 0.5]]), "holds 0.5"),
        (lambda: policy_value(SIX_STATES, [[0, 1, 0]]), r"should be \(L, 2\)"),
        (lambda: policy_value(SIX_STATES, [[0]], Controller(np.ones((1, 2, 2)))), "update holds 1"),
        (lambda: policy_value(SIX_STATES, [[0]], Controller(np.zeros((1, 3, 2)))), r"\(Z, 2, 2\)"),
        (lambda: best_periodic_policy(SIX_STATES, 0), "period"),
        (lambda: best_periodic_policy(SIX_STATES, agent_state=4), "None, a Window or a Controller"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises(ValueError, match=message):
        call()


def test_an_infinite_horizon_needs_a_discount(random_model):
    model = random_model(0, discount=1)
    for call in (lambda: pasql_limit(model, UNIFORM), lambda: policy_value(model, UNIFORM)):
        with pytest.raises(ValueError, match="discount is 1"):
            call()
