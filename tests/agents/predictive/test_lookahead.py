import numpy as np
import pytest
import torch
from gymnasium import spaces

from agents import PredictiveA2C
from agents.memory import Memory
from agents.predictive.lookahead import action_values, planning_loss
from pomdp_gym import POMDP, Outcome, POMDPEnv
from tests.agents.toy_envs import Noise


def lookahead(agent, observation, n=8000):
    """The values of n independent lookaheads from the start of an episode, [n, A]."""
    policy, rng = agent.policy, np.random.default_rng(0)
    state = agent.tracker.start(np.array([observation] * n))
    i_states, memory = torch.tensor(state["i_state"].copy()), state["memory"].copy()
    every = np.tile(np.arange(policy.actions.n), (n, 1))
    return action_values(policy, i_states, memory, every, agent.gamma, rng)


def coin_then_prize():
    """Step 1 ends (o = 0) or goes on (o = 1) at even odds, and step 2 pays 1. Its value is 0.95 / 2."""
    first = [Outcome(0, 0, 0.5, terminal=True), Outcome(1, 1, 0.5)]
    steps = [first, [Outcome(0, 0, 1.0, reward=1.0, terminal=True)]]
    return POMDPEnv(
        POMDP.from_rules(lambda s, _: steps[s], states=2, actions=1, observations=2, start=[1, 0])
    )


class LastInput(Memory):
    def initial_state(self, n):
        return torch.zeros(n, 1)

    def step(self, x, state):
        return x, state


@pytest.mark.parametrize("seen", [0, 1])
def test_with_true_heads_lookahead_has_the_true_value_of_each_observation(seen):
    """So it is 0.475 at even odds. The critic's value after an ending is arbitrary, and must not count."""
    agent = PredictiveA2C("MlpLstmPolicy", coin_then_prize(), cell=LastInput, hidden_size=5)
    policy = agent.policy
    for parameter in policy.parameters():
        parameter.data.zero_()
    policy.o_model.net[-1].bias.data[seen] = 50
    policy.r_model.notice(terminated=np.ones(1, bool))
    policy.r_model.correction.weight.data[0, :2] = torch.tensor([50.0, -50.0])
    policy.value_net[1].weight.data[0, :2] = torch.tensor([7.0, 1.0])
    policy.value_net[-1].weight.data[0, 0] = 1
    assert lookahead(agent, 2, n=1).item() == pytest.approx(0.95 * seen, abs=1e-6)
    policy.o_model.net[-1].bias.data[:2] = 50
    assert lookahead(agent, 2).mean().item() == pytest.approx(0.475, abs=0.02)


def test_after_learning_lookahead_knows_that_the_observation_tells_the_ending():
    agent = PredictiveA2C("MlpLstmPolicy", coin_then_prize(), seed=0)
    assert lookahead(agent.learn(20_000), 2).mean().item() == pytest.approx(0.475, abs=0.08)


def test_imagined_observations_follow_the_o_model_symbol_by_symbol():
    env = Noise(spaces.MultiDiscrete([2, 3]))
    agent = PredictiveA2C("MlpLstmPolicy", env, hidden_size=8, seed=0)
    for parameter in [*agent.policy.value_net.parameters(), *agent.policy.auxiliaries.parameters()]:
        parameter.data *= 4
    first, expected = [1, 2], []
    now = agent.trace([first], [])
    for action in range(3):
        x, y = np.split(now.observation_probabilities[0, action], [2])
        future = sum(
            x[i] * y[j] * agent.trace([first, [i, j]], [action]).values[1] for i, j in np.ndindex(2, 3)
        )
        expected.append(now.rewards[0, action] + 0.99 * (1 - now.ending_probabilities[0, action]) * future)
    found = lookahead(agent, first)
    assert (abs(found.mean(0) - torch.tensor(expected)) < 4 * found.std(0) / 8000**0.5 + 1e-4).all()


def test_many_symbols_of_uneven_sizes_each_get_a_distribution():
    sizes = [3, 2, 5] * 4
    agent = PredictiveA2C("MlpLstmPolicy", Noise(spaces.MultiDiscrete(sizes)), hidden_size=8)
    i_states = torch.randn(4, 8)
    logits = agent.policy.o_model.net.at(i_states, None).split(sizes, dim=1)
    expected = torch.cat([part.log_softmax(1) for part in logits], dim=1)
    torch.testing.assert_close(agent.policy.o_model(i_states).log_probabilities, expected)


def gradient(logits, loss):
    logits = logits.clone().requires_grad_()
    return torch.autograd.grad(loss(logits.log_softmax(-1)).sum(), logits)[0]


def test_without_a_floor_planning_has_the_exact_policy_gradient():
    logits, q = torch.randn(2, 5, 4, generator=torch.Generator().manual_seed(0))
    exact = gradient(logits, lambda log: -(log.exp() * (q - 0.3 * log)))
    torch.testing.assert_close(gradient(logits, lambda log: planning_loss(log, q, 0.3, floor=0)), exact)


def test_the_floor_revives_a_dead_action_and_leaves_the_optimum_at_rest():
    dead, q = torch.tensor([[0.0, -30.0, -30.0]]), torch.tensor([[0.0, 3.0, -3.0]])
    pull = -gradient(dead, lambda log: planning_loss(log, q, 0.0, floor=0.5))
    torch.testing.assert_close(pull, torch.tensor([[-0.5, 0.5, 0.0]]))
    at_rest = gradient(q / 2, lambda log: planning_loss(log, q, 2.0, floor=0.5))
    torch.testing.assert_close(at_rest, torch.zeros(1, 3))
