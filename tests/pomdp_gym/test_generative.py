import pickle
from dataclasses import dataclass

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

from agents import evaluate
from agents.core.vec_env import POMDPVecEnv, make_vec_env
from agents.planning import ExactBelief, random_return
from pomdp_gym import POMDPEnv, make_model, save_pomdp
from pomdp_gym.batch import batch_arguments, single_env
from pomdp_gym.registration import DOMAINS, registered
from pomdp_gym.vector import POMDPVectorEnv
from pomdp_gym.wrappers import BeliefObservation, StateObservation
from tests.simulators import Parity, ToldParity, Walk


@pytest.fixture(autouse=True)
def forget_new_ids():
    before = set(DOMAINS)
    yield
    for env_id in set(DOMAINS) - before:
        del DOMAINS[env_id], gym.registry[env_id]


class FirstAllowed:
    def predict(self, observation, state=None, episode_start=None, deterministic=False, action_masks=None):
        return action_masks.argmax(axis=1), None


class Likeliest:
    def predict(self, observation, state=None, episode_start=None, deterministic=False):
        return observation.argmax(axis=1), None


@pytest.mark.parametrize("simulator", [Walk, Parity])
def test_a_simulator_is_a_gymnasium_env(simulator):
    env = gym.make(registered(simulator), discount=0.25).unwrapped
    check_env(env)
    assert (env.model.discount, env.has_wrapper_attr("action_masks")) == (0.25, simulator is Walk)
    assert simulator.discount != 0.25
    copy = pickle.loads(pickle.dumps(env))
    assert np.array_equal(copy.step(1)[0], env.step(1)[0])
    envs = gym.make_vec(registered(simulator), 3)
    assert isinstance(envs, POMDPVectorEnv) == (simulator is Parity)
    assert envs.reset(seed=0)[0] in envs.observation_space


def test_evaluation_uses_the_discount_the_masks_and_the_exact_belief():
    class Right:
        def predict(self, observation, **_):
            return np.ones(len(observation), int), None

    assert evaluate(Right(), POMDPEnv(Walk()), 30).mean == 0.5**2
    assert evaluate(FirstAllowed(), POMDPEnv(ToldParity()), 30).mean == 6
    assert evaluate(Likeliest(), BeliefObservation(POMDPEnv(Parity())), 30).mean == 6
    assert evaluate(Likeliest(), gym.Wrapper(BeliefObservation(POMDPEnv(Parity()))), 30).mean == 6


@pytest.mark.parametrize("observe", ["observation", "belief", "window"])
def test_a_batch_of_one_is_the_single_env(observe):
    single, batch = single_env(Parity(), 4, observe=observe), POMDPVectorEnv(Parity(), 1, 4, observe)
    assert np.array_equal(single.reset(seed=3)[0], batch.reset(seed=3)[0][0])
    for action in (0, 1, 1, 0):
        for one, many in zip(single.step(action)[:4], batch.step([action])[:4], strict=True):
            assert np.array_equal(one, many[0])


def test_a_vec_env_gives_masks_and_goes_on_from_its_stored_state():
    envs, other = (make_vec_env(ToldParity, 4, seed, observe="belief") for seed in (0, 1))
    assert isinstance(envs, POMDPVecEnv) and not make_vec_env(Parity, 2).has_attr("action_masks")
    assert np.array_equal(envs.reset(), envs.env_method("action_masks"))
    other.load_state_dict(envs.state_dict())
    for _ in range(9):
        assert np.array_equal(envs.step(np.ones(4, int))[0], other.step(np.ones(4, int))[0])


def test_a_replaced_single_step_is_never_skipped():
    class Free(Parity):
        def sample_step(self, state, action, rng):
            return state, 0, 7.0, True

    assert batch_arguments(POMDPEnv(Free())) is None
    assert evaluate(Likeliest(), BeliefObservation(POMDPEnv(Free())), 3).mean == 7


@pytest.mark.parametrize(
    ("result", "message"),
    [
        ((0, [0.0], float("nan"), False), "the reward nan"),
        ((0, [float("nan")], 0, False), r"the observation \[nan\]"),
        ((0, [21], 0, False), "one in Box"),
        ((0, [0.0], 0), "a state, an observation, a reward and terminated"),
        ((0, [0.0], 0, "no"), "True or False"),
    ],
)
def test_a_wrong_step_is_refused(result, message):
    model = Walk()
    model.sample_step = lambda *_: result
    (env := POMDPEnv(model)).reset()
    with pytest.raises(ValueError, match=f"Walk.sample_step returned .*{message}"):
        env.step(0)


def test_what_needs_a_table_says_so(tmp_path):
    users = (ExactBelief, lambda m: save_pomdp(m, tmp_path / "m.npz"), lambda m: random_return(m, 5))
    for use in (*users, lambda m: StateObservation(POMDPEnv(m))):
        with pytest.raises(ValueError, match="needs a model with a table, a POMDP; Walk only samples"):
            use(Walk())
    with pytest.raises(ValueError, match="a table or an exact tracker"):
        BeliefObservation(POMDPEnv(Walk()))


def test_a_belief_refuses_a_wrapper_that_changes_what_is_seen():
    env = POMDPEnv(Parity())
    with pytest.raises(ValueError, match="hides the model's own steps"):
        BeliefObservation(gym.wrappers.TransformObservation(env, lambda bit: 1 - bit, None)).reset()


def test_the_digest_follows_the_settings():
    digests = [make_model("tests.simulators:Parity", length=length).digest for length in (3, 3, 4)]
    assert digests[0] == digests[1] != digests[2]


def test_a_table_samples_its_outcomes_and_tracks_its_belief():
    tiger, rng = make_model("Tiger"), np.random.default_rng(0)
    listen = tiger.action_names.index("listen")
    states, first = tiger.sample_starts(20_000, rng)
    following, heard, rewards, terminated = tiger.sample_steps(states, np.full(len(states), listen), rng)
    assert (following == states).all() and (rewards == -1).all() and not terminated.any()
    assert (states.mean(), (heard == states).mean()) == pytest.approx((0.5, 0.85), abs=0.01)
    beliefs = tiger.tracker.update(tiger.tracker.start(first[:2]), [listen] * 2, [0, 1])
    assert beliefs == pytest.approx(np.array([[0.85, 0.15], [0.15, 0.85]]))
    assert tiger.sample_step(1, listen, rng)[::2] == (1, -1)


@pytest.mark.parametrize("name", ["Tiger", "Battleship", "tests.simulators:Walk"])
def test_envs_and_batches_give_the_features_of_their_true_states(name):
    model = make_model(name)
    (env := POMDPEnv(model)).reset(seed=0)
    state = env.step(1)[-1]["state"]
    if name == "Battleship":
        expected = [*(state % 2), *(np.arange(100) == 1)]
    else:
        expected = np.eye(2)[state].tolist() if name == "Tiger" else [1]
    assert env.state_features().tolist() == expected and model.n_state_features == len(expected)
    if batch_arguments(env):
        (envs := POMDPVectorEnv(model, 1)).reset(seed=0)
        envs.step([1])
        assert envs.state_features().tolist() == [expected]


def test_the_default_features_are_all_the_numbers_of_a_state():
    @dataclass
    class Part:
        wear: float
        broken: bool

    states = [{"b": (1, np.array([[2, 3]])), "a": Part(0.5, True)}, {"a": Part(0, False), "b": (4, [5, 6])}]
    assert Walk().state_features(states).tolist() == [[0.5, 1, 1, 2, 3], [0, 0, 4, 5, 6]]
    for wrong in ([("worn", 1)], [[1], [1, 2]]):
        with pytest.raises(ValueError, match="give it a method state_features"):
            Walk().state_features(wrong)
