"""The compiled loops and the batched passes equal plain torch."""

import numpy as np
import pytest
import torch
from gymnasium import spaces

from agents import PredictiveA2C
from agents.recurrent.lstm import run_lstm
from agents.recurrent.optimizer import ClippedAdam
from agents.recurrent.rollout import flatten
from agents.vec_env import make_vec_env
from tests.agents.toy_envs import Noise, rollouts


@pytest.mark.parametrize(("size", "layers", "batch", "gain"), [(4, 1, 1, 1), (60, 2, 19, 1), (64, 1, 16, 20)])
def test_compiled_lstm_has_torchs_outputs_and_gradients(size, layers, batch, gain):
    torch.manual_seed(0)
    lstm = torch.nn.LSTM(7, size, layers)
    inputs = (gain * torch.randn(11, batch, 7)).requires_grad_()
    rows = torch.randn(2 * layers, batch, size, requires_grad=True)
    pulls = torch.randn(11, batch, size), torch.randn_like(rows)
    outputs, last = lstm(inputs, rows.chunk(2))

    def with_gradients(results):
        return [*results, *torch.autograd.grad(results, [inputs, rows, *lstm.parameters()], pulls)]

    pairs = zip(
        with_gradients(run_lstm(lstm, inputs, rows)), with_gradients((outputs, torch.cat(last))), strict=True
    )
    for ours, torchs in pairs:
        assert (ours - torchs).abs().max() < 1e-4 * max(1, torchs.abs().max())


@pytest.mark.parametrize(
    "architecture", [{}, {"n_layers": 2}, {"cell": "gru", "n_layers": 2}, {"hidden_size": 6}], ids=str
)
def test_collection_and_one_call_recomputation_equal_stepping_torchs_rnn(architecture):
    env = make_vec_env("POMDP/Shopping-v0", 3, env_kwargs={"episodic": True, "max_episode_steps": 9})
    agent = PredictiveA2C("MlpLstmPolicy", env, seed=0, **architecture)
    policy, rnn = agent.policy, agent.policy.dynamics.rnn
    policy.dynamics.initial.data.normal_()
    first, second = rollouts(agent, 25, count=2)
    expected = np.zeros((50, 3, rnn.hidden_size), np.float32)
    for i in range(3):
        for t in range(50):
            rollout, step = (first, second)[t // 25], (t % 25, i)
            if rollout.fresh[step]:
                rows, previous = policy.dynamics.initial[:, None], 6
                state = rows.chunk(2) if isinstance(rnn, torch.nn.LSTM) else rows
            seen = torch.cat([torch.eye(5)[int(rollout.codes[step][0])], torch.eye(7)[previous]])
            output, state = rnn(seen[None, None], state)
            expected[t, i], previous = output.detach().numpy(), rollout.actions[step]
    np.testing.assert_allclose(np.concatenate([first.i_states, second.i_states]), expected, atol=1e-4)
    logits = policy.action_net(torch.tensor(expected[25:])).detach()
    np.testing.assert_allclose(second.logits, logits, atol=1e-5)

    assert len(set(second.sequences[:, 2])) > 1  # so there is padding
    steps, i_states = second.recompute(policy, second.sequences)
    assert sorted(steps) == list(range(75))
    np.testing.assert_allclose(i_states.detach(), flatten(expected[25:])[steps], atol=1e-4)


@pytest.mark.parametrize("epsilon", [0.0, 0.4])
def test_collected_actions_follow_the_policy_mixed_with_random_ones(epsilon):
    agent = PredictiveA2C("MlpLstmPolicy", Noise(spaces.Discrete(2)), hidden_size=4, seed=0)
    chances = np.array([0.7, 0.25, 0.05])
    agent.policy.action_net[-1].weight.data.zero_()
    agent.policy.action_net[-1].bias.data = torch.tensor(chances).log().float()
    (rollout,) = rollouts(agent, 4000, epsilon=epsilon)
    shares = np.bincount(rollout.actions.ravel()) / 4000
    np.testing.assert_allclose(shares, (1 - epsilon) * chances + epsilon / 3, atol=0.025)


def test_clipped_adam_equals_torchs_clip_and_adam():
    ours, plain = (torch.nn.Parameter(torch.tensor([3.0, -1.0])) for _ in range(2))
    clipped, adam = ClippedAdam([ours]), torch.optim.Adam([plain], lr=0.3, eps=1e-5)
    for _ in range(20):
        clipped.descend((ours**2).sum(), 0.3, max_norm=2.0)
        adam.zero_grad()
        (plain**2).sum().backward()
        torch.nn.utils.clip_grad_norm_([plain], 2.0)
        adam.step()
    torch.testing.assert_close(ours, plain)


def test_collection_without_memory_equals_the_torch_policy_on_the_beliefs():
    env = make_vec_env("POMDP/Hallway-v0", 3, observe="belief")
    agent = PredictiveA2C("MlpPolicy", env, targets=None, seed=0).learn(800)
    (rollout,) = rollouts(agent, 10)
    i_states, _ = agent.policy.dynamics(torch.tensor(rollout.codes), None)
    np.testing.assert_allclose(rollout.logits, agent.policy.action_net(i_states).detach(), atol=1e-5)
