"""The agents without networks, on envs whose forbidden actions would pay."""

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.wrappers import TimeLimit

from agents import PASQL, LatentAgent, evaluate
from agents.core.player import Player
from agents.planning import FiniteStateController, solve
from agents.tabular import BehaviorSearch
from pomdp_gym import GenerativePOMDP, POMDPEnv
from tests.small_models import tiger_model


class Vault(gym.Env):
    """From the hall, action 0 leads to a shop and 1 to a vault. A second step ends the episode.

    Action 2 pays 10, and is allowed in the shop with probability `luck`, and never in the vault, where the
    other actions cost 4. In the shop they cost 2. Nothing but the mask shows the luck.
    """

    observation_space, action_space = gym.spaces.Discrete(3), gym.spaces.Discrete(3)

    def __init__(self, luck):
        self.luck = luck

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.room, self.lucky = 0, self.np_random.random() < self.luck
        return 0, {}

    def action_masks(self):
        return np.array([True, True, self.room == 1 and self.lucky])

    def step(self, action):
        assert self.action_masks()[action]
        if self.room == 0:
            self.room = 1 + action
            return self.room, float(action), False, False, {}
        return 0, 10.0 if action == 2 else -2.0 * self.room, True, False, {}


LEARNERS = {
    "pasql": lambda env: PASQL(env, seed=0, gamma=1).learn(3000),
    "greedy pasql": lambda env: PASQL(env, seed=0, gamma=1, epsilon=0.3, temperature=0.01).learn(3000),
    "search": lambda env: BehaviorSearch(env, seed=0, gamma=1, trial_steps=500).learn(2000),
    "latent": lambda env: LatentAgent(env, seed=0).learn(1300),
}


@pytest.mark.parametrize("luck", [0, 0.2, 1])
@pytest.mark.parametrize("learner", LEARNERS)
def test_an_agent_never_takes_or_counts_on_a_forbidden_action(learner, luck):
    # The vault's door pays 1, so it is the better way only for one who counts on action 2 there.
    result = evaluate(LEARNERS[learner](Vault(luck)), Vault(luck), 200)
    assert set(result.returns) <= {-2, 10}
    assert result.mean == pytest.approx(12 * luck - 2, abs=3 * result.stderr)


def test_pasql_bootstraps_from_the_allowed_actions_alone():
    agent = LEARNERS["pasql"](Vault(0))
    np.testing.assert_allclose(agent.q[0, 0, :2], [-2, 1 - 4], atol=0.05)
    assert not agent.policy[0, :, 2].any()


@pytest.mark.parametrize("kind", [PASQL, LatentAgent])
def test_masks_are_asked_for_and_survive_saving(kind, tmp_path):
    kind(Vault(0.5), seed=0).learn(151).save(tmp_path / "agent.npz")
    with pytest.raises(ValueError, match="action_masks="):
        kind.load(tmp_path / "agent.npz").predict(0)
    assert kind.load(tmp_path / "agent.npz").predict(1, action_masks=[0, 1, 0])[0] == 1
    kind.load(tmp_path / "agent.npz", Vault(0.5)).learn(100)


def test_a_masked_latent_agent_learns_the_same_in_pieces():
    whole, pieces = LatentAgent(Vault(0.5), seed=0).learn(1100), LatentAgent(Vault(0.5), seed=0).learn(1051)
    pieces.env.reset()
    np.testing.assert_array_equal(whole.episodes.actions, pieces.learn(49).episodes.actions)


def test_a_plan_takes_its_best_allowed_action_and_a_controller_has_no_other():
    plan, sure_of_left = solve(tiger_model(), iterations=10), np.array([0.99, 0.01])
    assert plan.predict(sure_of_left)[0] == 2
    assert plan.predict(sure_of_left, action_masks=[1, 1, 0])[0] == 0
    assert plan.predict(sure_of_left[::-1], action_masks=[0, 1, 1])[0] == 1
    with pytest.raises(ValueError, match="no action"):
        FiniteStateController([1], [[0, 0]]).predict(2, action_masks=[1, 0])


class Corridor(GenerativePOMDP):
    n_actions, observation_space = 1, gym.spaces.Discrete(4)

    def sample_start(self, rng):
        return 0, 0

    def sample_step(self, state, action, rng):
        return state + 1, state + 1, 0.0, state == 2


@pytest.mark.parametrize("wrap", [lambda env: env, lambda env: TimeLimit(env, 9)])
def test_a_reset_that_draws_no_random_number_is_noticed(wrap):
    player = Player(wrap(POMDPEnv(Corridor())))
    player.reset(seed=0)
    player.step(0)
    player.pause()
    player.env.unwrapped.reset()
    assert not player.resume()
