import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.envs.registration import EnvSpec

from pomdp_gym.env import POMDPEnv
from pomdp_gym.wrappers import BeliefObservation, StateObservation, WindowObservation
from tests.small_models import enumerated_belief, tangled_model


class Sampler(gym.Env):
    """Another project's env: it shows samples of any space, in `info` too."""

    def __init__(self, observation_space, action_space):
        self.observation_space, self.action_space = observation_space, action_space

    def reset(self, *, seed=None, options=None):
        self.observation_space.seed(seed)
        return self.step(None)[::4]

    def step(self, action):
        observation = self.observation_space.sample()
        return observation, 0.0, False, False, {"seen": observation}


@pytest.mark.parametrize("observed_start", [False, True])
@pytest.mark.parametrize("episodic", [False, True])
def test_beliefs_agree_with_enumeration_of_histories(observed_start, episodic):
    endings = 0
    for seed in range(25):
        model = tangled_model(seed, observed_start, episodic)
        plain, env = POMDPEnv(model), BeliefObservation(POMDPEnv(model))
        first, steps = plain.reset(seed=seed)[0], []
        np.testing.assert_allclose(env.reset(seed=seed)[0], enumerated_belief(model, first, []), atol=1e-7)
        for action in np.random.default_rng(seed).integers(2, size=5):
            observation, _, terminated, _, _ = plain.step(action)
            steps.append((action, observation, terminated))
            np.testing.assert_allclose(env.step(action)[0], enumerated_belief(model, first, steps), atol=1e-7)
            if terminated:
                endings += 1
                break
    assert (endings > 0) == episodic


def test_a_failed_purchase_rules_out_this_cell():
    env = BeliefObservation(gym.make("POMDP/Shopping-v0", episodic=True))
    buy = env.unwrapped.model.action_names.index("buy")
    supports = set()
    for seed in range(20):
        env.reset(seed=seed)
        belief, _, terminated, _, _ = env.step(buy)
        if not terminated:
            supports.add(np.count_nonzero(belief))
    assert supports == {3}


def test_the_state_wrapper_shows_the_true_state():
    env = StateObservation(POMDPEnv(tangled_model()))
    results = [env.reset(seed=0), *(env.step(time % 2) for time in range(30))]
    assert [r[0] for r in results] == [r[-1]["state"] for r in results]
    assert env.observation_space == spaces.Discrete(4)


@pytest.mark.parametrize("size", [1, 2, 5])
@pytest.mark.parametrize("include_actions", [False, True])
def test_the_window_is_the_end_of_the_padded_history(size, include_actions):
    model = tangled_model()
    plain = POMDPEnv(model)
    symbols, codes = (WindowObservation(POMDPEnv(model), size, include_actions, hot) for hot in (False, True))
    no_action, padding = 2, 4  # 3 is "nothing yet"
    for seed in range(2):
        history = [(no_action, padding)] * size + [(no_action, plain.reset(seed=seed)[0])]
        window, code = symbols.reset(seed=seed)[0], codes.reset(seed=seed)[0]
        for action in [0, 1, 1, 0, 1, 0, 0]:
            expected = [x for pair in history[-size:] for x in pair[not include_actions :]]
            assert window.tolist() == expected
            assert code.tolist() == spaces.flatten(symbols.observation_space, window).tolist()
            assert window in symbols.observation_space
            assert code in codes.observation_space
            window[:], code[:] = 0, 0  # a caller's edits must not reach the next window
            history.append((action, plain.step(action)[0]))
            window, code = symbols.step(action)[0], codes.step(action)[0]


@pytest.mark.parametrize("one_hot", [False, True])
@pytest.mark.parametrize("action_space", [spaces.Discrete(2, start=-1), spaces.Box(1, 2, (2,))], ids=str)
@pytest.mark.parametrize(
    "space",
    [
        spaces.Discrete(3, start=5),
        spaces.MultiDiscrete([[2, 3], [4, 1]]),
        spaces.MultiBinary(2),
        spaces.Tuple([spaces.Discrete(2), spaces.Discrete(3, start=1)]),
        spaces.Box(-2, -1, (2, 2), np.float64),
        spaces.Box(0, 255, (3,), np.uint8),
        spaces.Dict(a=spaces.Discrete(2), b=spaces.Box(0, 1)),
    ],
    ids=str,
)
def test_the_window_on_other_spaces_tells_every_value_apart(space, action_space, one_hot):
    env = WindowObservation(Sampler(space, action_space), size=2, include_actions=False, one_hot=one_hot)
    padding, _ = np.split(env.reset(seed=0)[0], 2)
    meanings = {padding.tobytes(): "padding"}
    for _ in range(40):
        window, *_, info = env.step(None)
        assert meanings.setdefault(np.split(window, 2)[1].tobytes(), str(info)) == str(info)
    env = WindowObservation(Sampler(space, action_space), size=3, one_hot=one_hot)
    assert env.reset(seed=0)[0] in env.observation_space
    assert all(env.step(action_space.sample())[0] in env.observation_space for _ in range(5))


def test_the_window_on_cart_pole_holds_the_numbers_and_a_flag():
    first = gym.make("CartPole-v1").reset(seed=0)[0]
    window = WindowObservation(gym.make("CartPole-v1"), size=2).reset(seed=0)[0]
    assert window.tolist() == [0, 0, 1, 0, 0, 0, 0, 0, 0, 0, 1, *first, 1]


@pytest.mark.parametrize(
    "wrap", [BeliefObservation, StateObservation, lambda e: WindowObservation(e, 2, False)]
)
def test_a_wrapped_env_is_rebuilt_from_its_spec(wrap):
    env = wrap(gym.make("POMDP/Hallway-v0"))
    rebuilt = gym.make(EnvSpec.from_json(env.spec.to_json()))
    assert rebuilt.observation_space == env.observation_space
    np.testing.assert_array_equal(rebuilt.reset(seed=0)[0], env.reset(seed=0)[0])


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: BeliefObservation(gym.make("FrozenLake-v1")), "needs an env with a model"),
        (lambda: StateObservation(gym.make("FrozenLake-v1")), "needs an env with a model"),
        (lambda: BeliefObservation(StateObservation(POMDPEnv(tangled_model()))), "before any wrapper"),
        (lambda: WindowObservation(POMDPEnv(tangled_model()), size=0), "size is 0"),
        (lambda: WindowObservation(POMDPEnv(tangled_model()), size=2.5), "size is 2.5"),
        (lambda: WindowObservation(Sampler(spaces.Sequence(spaces.Box(0, 1)), spaces.Discrete(2))), "fixed"),
    ],
)
def test_bad_wrapping_is_refused(build, message):
    with pytest.raises(ValueError, match=message):
        build()


@pytest.mark.parametrize("size", [10_000, 10**9])
def test_a_window_past_the_limits_is_refused(size):
    with pytest.raises(ValueError, match=r"size.* the limit is"):
        WindowObservation(gym.make("POMDP/HeavenHell-v0", size=300), size, one_hot=True)


def relabeled(env, observations=lambda seen: seen, actions=lambda action: action):
    return gym.wrappers.TransformAction(
        gym.wrappers.TransformObservation(env, observations, None), actions, None
    )


def test_the_belief_is_right_behind_wrappers_that_relabel():
    plain = BeliefObservation(gym.make("POMDP/Tiger-v0"))
    swapped = BeliefObservation(relabeled(gym.make("POMDP/Tiger-v0"), [1, 0, 2].__getitem__, lambda a: 2 - a))
    np.testing.assert_array_equal(swapped.reset(seed=0)[0], plain.reset(seed=0)[0])
    for action in [0, 0, 1, 0, 0, 0, 2, 0]:
        np.testing.assert_array_equal(swapped.step(2 - action)[0], plain.step(action)[0])


class Twice(gym.Wrapper):
    def step(self, action):
        self.env.step(action)
        return self.env.step(action)


@pytest.mark.parametrize("hide", [Twice, lambda env: relabeled(env, lambda seen: 0)])
def test_the_belief_is_refused_behind_wrappers_that_hide_steps(hide):
    env = BeliefObservation(hide(gym.make("POMDP/Tiger-v0")))
    env.reset(seed=0)
    with pytest.raises(ValueError, match="hides the model's own steps"):
        for _ in range(50):
            env.step(0)
