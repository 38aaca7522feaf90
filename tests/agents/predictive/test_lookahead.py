import numpy as np
import pytest
import torch
from gymnasium import spaces

from agents import PredictiveA2C
from agents.predictive.lookahead import Curiosity, action_values, planning_loss
from agents.predictive.predictor import Prediction
from tests.agents.toy_envs import Noise


def test_lookahead_is_the_sum_over_every_next_observation():
    env = Noise(spaces.MultiDiscrete([2, 3]))
    agent = PredictiveA2C("MlpLstmPolicy", env, hidden_size=8, seed=0, lookahead_samples=500)
    for parameter in [*agent.policy.value_net.parameters(), *agent.policy.predictor.parameters()]:
        parameter.data *= 4
    first, expected = [1, 2], []
    now = agent.trace([first], [])
    for action in range(3):
        x, y = np.split(now.observation_probabilities[0, action], [2])
        future = sum(
            x[i] * y[j] * agent.trace([first, [i, j]], [action]).values[1] for i, j in np.ndindex(2, 3)
        )
        expected.append(now.rewards[0, action] + 0.99 * (1 - now.ending_probabilities[0, action]) * future)
    i_states, memory = agent.policy.perceive(np.tile(first, (4000, 1)), None, None)
    found = action_values(agent.policy, i_states, memory, 0.99, np.random.default_rng(0), samples=2)
    assert (abs(found.mean(0) - torch.tensor(expected)) < 4 * found.std(0) / 4000**0.5 + 1e-4).all()
    assert agent.predict(first)[0] == np.argmax(expected)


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


def test_curiosity_pays_for_a_rare_cue_and_not_for_noise_everywhere():
    def rewards(probabilities):
        prediction = Prediction(torch.tensor(probabilities).log(), None, None, None, None)
        return Curiosity(1.0, prediction.entropy().mean().item()).reward(prediction)

    cue = rewards([[0.5, 0.5]] + [[1.0, 1e-9]] * 9)
    assert cue[0] == pytest.approx(0.8 * np.log(2) / (0.1 * np.log(2) + 0.02), 1e-4)
    assert rewards([[0.5, 0.5], [0.8, 0.2]] * 5).abs().max() == 0
