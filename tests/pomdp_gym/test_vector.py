import copy
import pickle

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils.env_checker import data_equivalence
from gymnasium.vector import AutoresetMode, SyncVectorEnv
from scipy import stats

from pomdp_gym import POMDP, POMDPEnv
from pomdp_gym.batch import batch_arguments, observing
from pomdp_gym.vector import POMDPVectorEnv
from pomdp_gym.wrappers import BeliefObservation, WindowObservation
from tests.small_models import enumerated_belief, fit_to_model, tangled_model


def random_actions(envs, steps):
    return np.random.default_rng(1).integers(envs.single_action_space.n, size=(steps, envs.num_envs))


def test_sampled_transitions_agree_with_the_model():
    model = tangled_model(episodic=True)
    envs = POMDPVectorEnv(model, 500, max_episode_steps=6)
    states, stepping, transitions = envs.reset(seed=0)[1]["state"], np.ones(500, bool), []
    for actions in random_actions(envs, 100):
        observations, rewards, terminated, truncated, info = envs.step(actions)
        columns = (states, actions, info["state"], observations, rewards, terminated)
        transitions += zip(*(column[stepping].tolist() for column in columns), strict=True)
        states, stepping = info["state"], ~(terminated | truncated)
    assert fit_to_model(model, transitions) > 0.001


def test_hallways_agree_with_gymnasiums_loop_over_single_envs():
    histograms = []
    for mode, n, rounds in [("sync", 8, 200), (None, 4000, 1)]:
        envs = gym.make_vec("POMDP/Hallway-v0", n, mode, episodic=True, max_episode_steps=4)
        seen = []
        for seed in range(rounds):
            envs.reset(seed=seed * n)
            seen += [envs.step(np.full(n, action))[0] for action in [1, 2, 1, 1, 0, 4, 1]][-1].tolist()
        histograms.append(np.bincount(seen, minlength=22) + 1)
    assert stats.chi2_contingency(histograms).pvalue > 0.001


@pytest.mark.parametrize("observed_start", [False, True])
def test_beliefs_and_windows_reset_on_the_step_after_an_ending_or_a_time_limit(observed_start):
    model, n = tangled_model(0, observed_start, episodic=True), 6
    views = [POMDPVectorEnv(model, n, 3, view, 2) for view in ("observation", "belief", "window", "state")]
    firsts = [envs.reset(seed=0)[0] for envs in views]
    histories = [[first] for first in firsts[0]]
    ended, endings = np.zeros(n, bool), set()
    for actions in random_actions(views[0], 25):
        (seen, rewards, terminated, truncated, info), *others = (envs.step(actions) for envs in views)
        beliefs, windows, states = (result[0] for result in others)
        assert not (rewards[ended].any() or terminated[ended].any() or truncated[ended].any())
        assert states.tolist() == info["state"].tolist()
        for i in range(n):
            histories[i] = [seen[i]] if ended[i] else [*histories[i], (actions[i], seen[i], terminated[i])]
            first, *steps = histories[i]
            pairs = [(2, 4 - observed_start), (2, first), *(step[:2] for step in steps)]
            assert truncated[i] == (len(steps) == 3)
            assert windows[i].tolist() == [*pairs[-2], *pairs[-1]]
            np.testing.assert_allclose(beliefs[i], enumerated_belief(model, first, steps), atol=1e-7)
            endings.add((terminated[i], truncated[i]))
        ended = terminated | truncated
    assert len(endings) == 4


@pytest.mark.parametrize(
    ("view", "wrapper"),
    [
        ({"observe": "belief"}, BeliefObservation),
        ({"observe": "window", "one_hot": True}, lambda env: WindowObservation(env, one_hot=True)),
    ],
)
def test_make_vec_gives_what_sync_mode_with_a_wrapper_gives(view, wrapper):
    fast = gym.make_vec("POMDP/Hallway-v0", 3, **view)
    slow = gym.make_vec("POMDP/Hallway-v0", 3, vectorization_mode="sync", wrappers=[wrapper])
    assert isinstance(fast, POMDPVectorEnv)
    assert fast.metadata["autoreset_mode"] == slow.metadata["autoreset_mode"] == AutoresetMode.NEXT_STEP
    assert (fast.observation_space, fast.action_space) == (slow.observation_space, slow.action_space)
    np.testing.assert_array_equal(fast.reset(seed=0)[0], slow.reset(seed=0)[0])
    for actions in random_actions(fast, 103):
        ours, theirs = fast.step(actions), slow.step(actions)
        assert [(x.shape, x.dtype) for x in ours[:4]] == [(x.shape, x.dtype) for x in theirs[:4]]
        assert ours[3].tolist() == theirs[3].tolist()
        assert ours[4].keys() == theirs[4].keys()


def test_gymnasiums_episode_statistics_see_the_time_limit():
    envs = gym.wrappers.vector.RecordEpisodeStatistics(gym.make_vec("POMDP/Tiger-v0", 2, max_episode_steps=3))
    envs.reset(seed=0)
    for _ in range(7):
        envs.step([0, 0])
    assert (list(envs.length_queue), list(envs.return_queue)) == ([3] * 4, [-3] * 4)


@pytest.mark.parametrize("observe", ["observation", "belief", "window", "state"])
@pytest.mark.parametrize("clone", [copy.deepcopy, lambda envs: pickle.loads(pickle.dumps(envs))])
def test_a_copy_goes_on_the_same_whatever_the_caller_does_to_results(observe, clone):
    envs = POMDPVectorEnv(tangled_model(episodic=True), 5, 4, observe)
    envs.reset(seed=np.int64(0))
    envs.step([0] * 5)
    twin = clone(envs)
    for actions in random_actions(envs, 20):
        result = envs.step(actions)
        assert data_equivalence(result, twin.step(actions), exact=True)
        for array in (*result[:4], *result[4].values()):
            array[:] = 0


def test_a_reset_mask_restarts_only_its_envs():
    envs = POMDPVectorEnv(tangled_model(), 2, max_episode_steps=2)
    envs.reset(seed=0)
    before = envs.step([0, 0])[0]
    assert envs.reset(options={"reset_mask": np.array([True, False])})[0].tolist() == [3, before[1]]
    assert envs.step([0, 0])[3].tolist() == [False, True]


@pytest.mark.parametrize("actions", [[0, 2], [-1, 0], [0.0, 1.0], [0], [[0], [1]], 0])
def test_bad_actions_are_refused_before_any_env_moves(actions):
    envs = POMDPVectorEnv(tangled_model(), 2, max_episode_steps=2)
    envs.reset(seed=0)
    with pytest.raises(ValueError, match="actions"):
        envs.step(actions)
    assert not envs.step([0, 0])[3].any()


@pytest.mark.parametrize(
    "bad",
    [
        {"num_envs": 0},
        {"max_episode_steps": 0},
        {"observe": "beliefs"},
        {"autoreset_mode": "Disabled"},
        {"num_envs": 10**7},
        {"num_envs": 10**6, "observe": "window", "window_size": 1000},
        {"max_episode_steps": 10**400},
        {"window_size": 10**9, "observe": "window"},
        {"one_hot": True},
        {"window_size": 0, "observe": "window"},
    ],
)
def test_bad_arguments_are_named(bad):
    with pytest.raises(ValueError, match=next(iter(bad))):
        POMDPVectorEnv(tangled_model(), **{"num_envs": 2} | bad)


def test_a_step_before_reset_is_refused():
    with pytest.raises(gym.error.ResetNeeded):
        POMDPVectorEnv(tangled_model(), 1).step([0])


def certain_model(rng):
    """Nothing in it is random, so any two simulators must give the same values."""
    steps = [
        [[(rng.integers(5), rng.integers(3), 1, rng.normal(), False, rng.random() < 0.2)] for _ in range(2)]
        for _ in range(5)
    ]
    first = np.eye(3)[rng.integers(3, size=5)] if rng.random() < 0.5 else None
    return POMDP.from_rules(
        lambda s, a: steps[s][a],
        states=5,
        actions=2,
        observations=3,
        start=np.eye(5)[2],
        initial_observation=first,
    )


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("observe", ["observation", "belief", "window", "state"])
@pytest.mark.parametrize("mode", [AutoresetMode.NEXT_STEP, AutoresetMode.SAME_STEP])
def test_any_sequence_of_calls_returns_what_sync_vector_env_returns(mode, observe, seed):
    rng = np.random.default_rng(seed)
    model, n, limit = certain_model(rng), 1 + seed, int(rng.integers(1, 6))
    view = (observe, 2, seed < 2, observe == "window" and seed % 2 == 0)
    ours = POMDPVectorEnv(model, n, limit, *view, autoreset_mode=mode)
    single = [lambda: observing(gym.wrappers.TimeLimit(POMDPEnv(model), limit), *view)] * n
    theirs = SyncVectorEnv(single, autoreset_mode=mode)
    assert ours.metadata["autoreset_mode"] is mode
    assert data_equivalence(ours.reset(seed=[seed] * n), theirs.reset(seed=[seed] * n), exact=True)
    ignored = np.zeros(n, bool)
    for _ in range(60):
        if rng.random() < 0.2 and (mask := rng.random(n) < 0.5).any():
            results = [envs.reset(options={"reset_mask": mask}) for envs in (ours, theirs)]
            ignored &= ~mask
        else:
            actions = np.where(ignored, -1, rng.integers(2, size=n))
            results = [envs.step(actions) for envs in (ours, theirs)]
            assert (actions[ignored] == -1).all()
            ignored = (results[1][2] | results[1][3]) & (mode is AutoresetMode.NEXT_STEP)
        assert data_equivalence(*results, exact=True)


def test_make_vec_takes_the_autoreset_mode():
    envs = gym.make_vec("POMDP/Tiger-v0", 2, max_episode_steps=1, autoreset_mode="SameStep")
    envs.reset(seed=0)
    observations, *_, info = envs.step([0, 0])
    assert observations.tolist() == [2, 2] and set(info["final_obs"]) <= {0, 1}


def test_a_list_of_seeds_fixes_the_shared_generator():
    envs = POMDPVectorEnv(tangled_model(), 2)

    def draw(seed):
        envs.reset(seed=seed)
        return envs.np_random.random()

    assert draw([1, 2]) == draw(np.array([1, 2]))
    seeds = [1, [1, 2], [2, 1], [1, 0], [1, None], [None, None], [None, None]]
    assert len(set(map(draw, seeds))) == len(seeds)
    for wrong in ([1], [1, -2], [1, 2.5]):
        with pytest.raises(ValueError, match="seed"):
            envs.reset(seed=wrong)


def test_a_models_own_filter_is_not_skipped():
    class Forgetful(POMDP):
        def initial_belief(self, observation=None):
            return np.eye(4)[3]

        def update_belief(self, belief, action, observation, terminated=False):
            return np.roll(belief, 1)

    envs = POMDPVectorEnv(Forgetful(**tangled_model().__getstate__()), 2, observe="belief")
    assert envs.reset(seed=0)[0].tolist() == [[0, 0, 0, 1]] * 2
    assert envs.step([0, 1])[0].tolist() == [[1, 0, 0, 0]] * 2


@pytest.mark.parametrize("method", ["step", "reset"])
@pytest.mark.parametrize("layer", [lambda env: env, lambda env: env.unwrapped])
def test_an_env_with_a_replaced_method_is_not_batched(layer, method):
    env = gym.make("POMDP/Tiger-v0")
    assert batch_arguments(env) is not None
    setattr(layer(env), method, print)
    assert batch_arguments(env) is None
