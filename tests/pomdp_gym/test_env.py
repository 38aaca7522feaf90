import copy
import pickle
import subprocess
import sys
import warnings
from functools import partial

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env, data_equivalence
from scipy import stats

from pomdp_gym.env import POMDPEnv
from pomdp_gym.model import POMDP
from pomdp_gym.wrappers import BeliefObservation, StateObservation, WindowObservation
from tests.small_models import fit_to_model, tangled_model

IDS = [name for name, spec in gym.registry.items() if spec.namespace == "POMDP"]
WRAPPERS = {
    "bare": lambda env: env,
    "belief": BeliefObservation,
    "state": StateObservation,
    "window": WindowObservation,
    "one_hot": partial(WindowObservation, size=1, include_actions=False, one_hot=True),
}
COIN = "discount: 0.9\nvalues: reward\nstates: 2\nactions: 2\nobservations: 2\nT: *\nuniform\nO: *\nuniform\n"


@pytest.fixture(scope="module", params=IDS)
def registered(request, tmp_path_factory):
    path = tmp_path_factory.mktemp("files") / "coin.pomdp"
    path.write_text(COIN)
    return gym.make(request.param, **({"path": str(path)} if "File" in request.param else {}))


def play(env, steps):
    history = []
    for time in range(steps):
        history.append(env.step(time % env.action_space.n))
        if any(history[-1][2:4]):
            history.append(env.reset())
    return history


def wrapped(env, wrapper):
    if wrapper == "state" and not isinstance(env.unwrapped.model, POMDP):
        pytest.skip("a model without a table has no numbered states")
    if wrapper == "belief" and env.unwrapped.model.tracker is None:
        pytest.skip("this simulator has no exact belief")
    return WRAPPERS[wrapper](env)


@pytest.mark.parametrize("wrapper", WRAPPERS)
def test_checkers_pass_with_no_warning_of_our_making(registered, wrapper):
    from stable_baselines3.common.env_checker import check_env as sb3_check_env

    env = wrapped(registered, wrapper)
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        warnings.filterwarnings("ignore", message=".*is different from the unwrapped version")
        if wrapper == "belief" and not isinstance(env.unwrapped.model, POMDP):
            warnings.filterwarnings("ignore", message=".*infinity")  # a tracker's features have no bounds
        # Both rebuild the env from its spec, which is slow for a large model: once an id is enough.
        check_env(env, skip_render_check=wrapper != "bare", skip_close_check=wrapper != "bare")
        sb3_check_env(env)


@pytest.mark.parametrize("wrapper", WRAPPERS)
@pytest.mark.parametrize("clone", [copy.deepcopy, lambda env: pickle.loads(pickle.dumps(env))])
def test_a_copy_made_in_mid_episode_goes_on_the_same(registered, wrapper, clone):
    env = wrapped(registered, wrapper)
    env.reset(seed=1)
    play(env, 7)
    twin = clone(env)
    assert data_equivalence(play(twin, 60), play(env, 60), exact=True)


@pytest.mark.parametrize("episodic", [False, True])
def test_sampled_transitions_agree_with_the_model(episodic):
    model = tangled_model(episodic=episodic)
    env = POMDPEnv(model)
    state, transitions = env.reset(seed=0)[1]["state"], []
    for action in np.random.default_rng(1).integers(2, size=30_000).tolist():
        observation, reward, terminated, _, info = env.step(action)
        transitions.append((state, action, info["state"], observation, reward, terminated))
        state = env.reset()[1]["state"] if terminated else info["state"]
    assert any(t[-1] for t in transitions) == episodic
    assert fit_to_model(model, transitions) > 0.001


def test_resets_agree_with_the_start_and_the_initial_observation():
    model = tangled_model(observed_start=True)
    env, counts = POMDPEnv(model), np.zeros((4, 3))
    env.reset(seed=0)
    for _ in range(10_000):
        observation, info = env.reset()
        counts[info["state"], observation] += 1
    expected = 10_000 * model.start[:, None] * model.initial_observation
    assert env.observation_space.n == 3
    assert stats.chisquare(counts[:3].ravel(), expected[:3].ravel()).pvalue > 0.001


def test_reset_shows_a_reserved_symbol_when_the_model_defines_none():
    env = POMDPEnv(tangled_model())
    assert (env.reset()[0], env.observation_space.n) == (3, 4)


def test_numpy_seeds_and_actions_are_the_same_as_python_ones():
    env, results = POMDPEnv(tangled_model()), []
    for convert in (int, np.int64, np.uint8):
        results.append([env.reset(seed=convert(1)), env.step(convert(1)), env.step(np.array(convert(0)))])
    assert results[0] == results[1] == results[2]


@pytest.mark.parametrize("action", [-1, 2, 1.0, "0", None, [0], np.array([0, 1])])
def test_a_bad_action_is_refused_even_after_good_ones(action):
    env = POMDPEnv(tangled_model())
    env.reset(seed=0)
    play(env, 100)
    with pytest.raises(ValueError, match="integer from 0 to 1"):
        env.step(action)


def test_misuse_is_named():
    with pytest.raises(gym.error.ResetNeeded):
        POMDPEnv(tangled_model()).step(0)
    with pytest.raises(ValueError, match="should be a POMDP"):
        POMDPEnv("Tiger")
    with pytest.raises(ValueError, match="render_mode is 'ascii'"):
        POMDPEnv(tangled_model(), render_mode="ascii")


def test_importing_loads_only_what_is_needed():
    code = """
import sys, gymnasium, pomdp_gym.wrappers
pomdp_gym.wrappers.BeliefObservation(gymnasium.make("pomdp_gym:POMDP/Hallway-v0")).reset()
assert not {"numba", "torch", "agents"} & set(sys.modules)
import pomdp_gym.vector, agents.core.evaluation, agents.planning
assert not {"torch", "stable_baselines3"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", code], check=True)
