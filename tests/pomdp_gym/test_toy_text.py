import gymnasium as gym
import numpy as np
import pytest

from agents.planning import solve
from pomdp_gym import POMDPEnv, from_toy_text
from tests.fingerprints import mdp_return


def newest(name, **settings):
    return gym.make(max(env_id for env_id in gym.registry if env_id.startswith(f"{name}-v")), **settings)


def value_iteration(env, discount, sweeps):
    table, value = env.unwrapped.P, [0] * env.observation_space.n
    for _ in range(sweeps):
        value = [
            max(
                sum(p * (r + discount * value[s2] * (not end)) for p, s2, r, end in row)
                for row in table[s].values()
            )
            for s in range(len(value))
        ]
    return env.unwrapped.initial_state_distrib @ value


def returns(env, plan, episodes, discount):
    totals = np.zeros(episodes)
    env.reset(seed=300)
    for episode in range(episodes):
        (state, _), weight, ended = env.reset(), 1, False
        while not ended:
            state, reward, ended, _, _ = env.step(plan[state])
            totals[episode], weight = totals[episode] + weight * reward, weight * discount
    return totals


def test_a_plan_for_frozen_lake_has_the_value_of_value_iteration_in_both_envs():
    env = gym.make("FrozenLake-v1")
    model, value = from_toy_text(env, discount=0.95), value_iteration(env, 0.95, 400)
    plan = solve(model, iterations=200)
    assert plan.lower == pytest.approx(value, rel=1e-4) and plan.upper == pytest.approx(value, rel=1e-4)
    actions = plan.predict(np.eye(16))[0].tolist()
    for simulator in (env.unwrapped, POMDPEnv(model)):
        totals = returns(simulator, actions, 1000, 0.95)
        assert abs(totals.mean() - value) < 3 * totals.std() / 1000**0.5


@pytest.mark.parametrize(
    ("name", "settings"),
    [("Taxi", {}), ("Taxi", {"is_rainy": True}), ("CliffWalking", {"is_slippery": True})],
)
def test_other_envs_keep_their_values(name, settings):
    env = newest(name, **settings)
    assert mdp_return(from_toy_text(env), 20) == pytest.approx(value_iteration(env, 0.95, 20))


def test_a_function_shows_what_the_original_env_would_through_it():
    env, rng = gym.make("FrozenLake-v1"), np.random.default_rng(0)
    model = from_toy_text(env, observe=lambda state: state % 4)
    assert model.n_observations == 4 and POMDPEnv(model).reset(seed=0)[0] == 0
    state, seen = env.reset(seed=0)[0], set()
    for action in rng.integers(4, size=500).tolist():
        arrival, _, ended, cut, _ = env.step(action)
        belief = model.update_belief(np.eye(16)[state], action, arrival % 4, ended)
        assert belief[arrival] > 0
        seen.add(ended)
        state = env.reset()[0] if ended or cut else arrival
    assert seen == {False, True}
    # Down from the corner slides left (into the wall), down or right; the first two stay in column 0.
    assert model.update_belief(model.start, 1, 0)[[0, 4]] == pytest.approx([0.5, 0.5])


def test_labels_name_the_observations():
    env = gym.make("FrozenLake-v1")
    model = from_toy_text(env, lambda state: env.unwrapped.desc.flat[state].decode())
    assert model.observation_names == ("S", "F", "H", "G")
    assert from_toy_text(env, lambda state: np.int64(state) > 3).n_observations == 2


def test_a_matrix_is_a_noisy_sensor_that_may_depend_on_the_action():
    env, sensor = (
        gym.make("FrozenLake-v1", is_slippery=False),
        np.random.default_rng(0).dirichlet([1, 1], (4, 16)),
    )
    plain, by_action = from_toy_text(env, sensor[0]), from_toy_text(env, sensor)
    assert plain.predict_observation(plain.start, 2) == pytest.approx(sensor[0, 1])
    assert by_action.predict_observation(plain.start, 2) == pytest.approx(sensor[2, 1])
    assert plain.initial_observation == pytest.approx(sensor[0]) and by_action.initial_observation is None


def broken_lake():
    env = gym.make("FrozenLake-v1")
    env.unwrapped.P[3][1] = [(1.0, 16, 0, False)]
    return env


@pytest.mark.parametrize(
    ("make", "observe", "cause"),
    [
        (lambda: gym.make("CartPole-v1"), None, "a table P"),
        (lambda: "FrozenLake-v1", None, "gym.make"),
        (lambda: gym.wrappers.ClipReward(gym.make("FrozenLake-v1"), 0, 0.5), None, "nothing of ClipReward"),
        (lambda: newest("Taxi", fickle_passenger=True), None, "fickle"),
        (broken_lake, None, r"P\[3\]\[1\].*next state is 16"),
        (broken_lake, np.eye(4), r"shape \(16, O\)"),
        (broken_lake, np.ones((16, 2)), r"observe\[0\] sums to 2"),
        (broken_lake, lambda state: [0.5, 0.5], "give a matrix"),
        (broken_lake, lambda state: 10**30, "the limit"),
    ],
)
def test_what_has_no_model_is_refused_with_its_cause(make, observe, cause):
    with pytest.raises(ValueError, match=cause):
        from_toy_text(make(), observe)
