"""An update that never calls torch equals the one that does."""

import functools
import types
from unittest import mock

import numpy as np
import pytest
import torch
from gymnasium import spaces

from agents import MlpLstmPolicy, PredictiveA2C, PredictivePPO, PredictiveQ
from agents.core.vec_env import make_vec_env
from agents.memory.matmul import add_product
from agents.predictive.policy import MlpPolicy
from tests.agents.toy_envs import Noise, in_torch, weights

# Short rollouts and histories, so that sequences are padded and begin in mid-episode.
SMALL = {"hidden_size": 20, "n_steps": 7, "replay_batch_size": 40, "max_history": 5, "planning_states": 15}


class TorchAdam(torch.optim.Adam):
    pass


def maze(observe="observation"):
    keywords = {"length": 1, "episodic": True, "max_episode_steps": 9}
    return make_vec_env("POMDP/TMaze-v0", 4, env_kwargs=keywords, observe=observe)


def mixed():
    return Noise(spaces.Tuple([spaces.MultiDiscrete([3, 2]), spaces.Box(-9, 9, (2,))]))


@pytest.fixture
def autograd_calls(monkeypatch):
    calls, grad = [], torch.autograd.grad
    monkeypatch.setattr(torch.autograd, "grad", lambda *a, **k: calls.append(1) or grad(*a, **k))
    return calls


@pytest.mark.parametrize("shape", [(1, 1, 1), (5, 3, 15), (4, 64, 16), (7, 130, 17), (9, 65, 60), (0, 4, 32)])
def test_the_matrix_product_equals_numpys(shape):
    n, depth, width = shape
    rng = np.random.default_rng(0)
    a, b, out = (rng.standard_normal(s, np.float32) for s in ((n, depth), (depth, width), (n, width)))
    expected = out + 2 * a.astype(float) @ b
    add_product(a, b, out)
    add_product(np.asfortranarray(a), b, out)
    np.testing.assert_allclose(out, expected, atol=1e-4)


@pytest.mark.parametrize("cell", ["lstm", "gru"])
@pytest.mark.parametrize(
    ("algorithm", "env", "given"),
    [
        (PredictiveA2C, maze, {}),
        (PredictiveA2C, mixed, {}),
        (PredictiveQ, maze, {"replay_batches": 2}),
        (PredictiveQ, mixed, {"replay_batches": 2, "targets": None}),
        (PredictiveA2C, maze, {"replay": "queues", "replay_batches": 2, "max_grad_norm": 0.01}),
        (PredictivePPO, maze, {"batch_size": 10, "clip_range": 0.0002}),
        (PredictiveA2C, mixed, {"targets": None}),
        (
            PredictivePPO,
            maze,
            {"targets": None, "batch_size": 10, "clip_range": 0.0002, "critic_gradient": 0.3},
        ),
        (PredictivePPO, lambda: maze("belief"), {"targets": None}),
    ],
)
def test_weights_gradients_and_logs_are_torchs(algorithm, env, given, cell, autograd_calls):
    memoryless = getattr(env(), "observe", None) == "belief"
    base = MlpPolicy if memoryless else MlpLstmPolicy
    found = []
    for policy, adam in zip((base, in_torch(base)), (torch.optim.Adam, TorchAdam), strict=True):
        # With a tiny eps, Adam would blow the rounding of a zero gradient up to a whole step.
        keywords = {"optimizer_class": adam, "optimizer_kwargs": {"eps": 1e-3}}
        keywords |= {} if memoryless else {"cell": cell}
        agent = algorithm(policy, env(), seed=0, policy_kwargs=keywords, **SMALL, **given)
        start = weights(agent.policy)
        agent.learn(6 * 7 * agent.n_envs, log_interval=None)
        gradients = {name: each.grad for name, each in agent.policy.named_parameters()}
        found.append((weights(agent.policy) - start, gradients, dict(agent.logger.name_to_value)))
        assert bool(autograd_calls) == (adam is TorchAdam)
    (moved, gradients, log), (torch_moved, torch_gradients, torch_log) = found
    assert np.abs(moved).max() > 0.005
    np.testing.assert_allclose(moved, torch_moved, atol=2e-4)
    torch.testing.assert_close(gradients, torch_gradients, atol=2e-4, rtol=0.01)
    assert log == pytest.approx(torch_log, abs=2e-3, rel=0.01)
    assert "clip_range" not in given or log["train/clip_fraction"] > 0


@pytest.mark.parametrize("cell", ["lru", "mingru"])
def test_compiled_heads_on_other_cells_move_the_weights_as_torch_does(cell):
    moved = []
    for policy in (MlpLstmPolicy, in_torch(MlpLstmPolicy)):
        keywords = {"cell": cell, "optimizer_kwargs": {"eps": 1e-3}}
        agent = PredictivePPO(policy, maze(), targets=None, seed=0, policy_kwargs=keywords, **SMALL)
        start = weights(agent.policy.dynamics)
        moved.append(weights(agent.learn(4 * 7 * agent.n_envs).policy.dynamics) - start)
    assert np.abs(moved[0]).max() > 0.005
    np.testing.assert_allclose(*moved, atol=2e-4)


def test_a_frozen_parameter_stays_and_hooks_are_called():
    agent, calls = PredictiveA2C("MlpLstmPolicy", maze(), seed=0, **SMALL).learn(100), set()
    frozen = agent.policy.dynamics.rnn.weight_hh_l0.requires_grad_(False)
    before = frozen.clone()
    agent.learn(60)
    agent.policy.value_net[-1].weight.register_hook(lambda _: calls.add("gradient"))
    agent.policy.o_model.net.register_forward_hook(lambda *_: calls.add("forward"))
    agent.policy.optimizer.register_step_post_hook(lambda *_: calls.add("step"))
    agent.learn(60)
    assert calls == {"gradient", "forward", "step"}
    assert torch.equal(frozen, before)


def with_a_further_loss(base):
    @functools.wraps(base.policy_losses)  # so it has the module and the name of our own
    def policy_losses(self, minibatch):
        return base.policy_losses(self, minibatch) | {"mine": (1.0, minibatch.log_probs.mean())}

    return policy_losses


@pytest.mark.parametrize("algorithm", [PredictiveA2C, PredictivePPO])
@pytest.mark.parametrize("place", ["subclass", "instance"])
def test_an_override_of_policy_losses_is_called_whatever_its_module(algorithm, place):
    method = with_a_further_loss(algorithm)
    assert method.__module__.startswith("agents.")
    kind = type("Mine", (algorithm,), {"policy_losses": method} if place == "subclass" else {})
    agent = kind("MlpLstmPolicy", maze(), seed=0, **SMALL)
    if place == "instance":
        agent.policy_losses = types.MethodType(method, agent)
    assert agent.learn(28, log_interval=None).logger.name_to_value["train/mine"] < 0


@pytest.mark.parametrize(
    "path",
    [
        *("features", "previous", "inputs", "unroll", "batch", "action_outputs", "values"),
        *("actions.features", "actions.draw", "actions.entropy", "encoder.forward", "dynamics.unroll"),
        *("o_model.losses", "o_model.draw", "o_model.net.at", "r_model.ending_given_observation"),
    ],
)
def test_a_method_that_is_replaced_on_any_part_is_called(path):
    agent, (*owners, name) = PredictiveA2C("MlpLstmPolicy", maze(), seed=0, **SMALL), path.split(".")
    part = functools.reduce(getattr, owners, agent.policy)
    with mock.patch.object(part, name, wraps=getattr(part, name)) as spy:
        agent.learn(56)
    assert spy.called


def test_a_hook_on_all_modules_is_called():
    agent, called = PredictiveA2C("MlpLstmPolicy", maze(), seed=0, **SMALL), set()
    with torch.nn.modules.module.register_module_forward_hook(lambda module, *_: called.add(module)):
        agent.learn(56)
    assert {agent.policy.action_net, agent.policy.o_model.net, agent.policy.dynamics.rnn} <= called


def test_a_subclass_that_shares_a_layer_between_its_heads_stays_fast_and_right(autograd_calls):
    class Shared(MlpLstmPolicy):
        def __init__(self, *spaces, **architecture):
            super().__init__(*spaces, **architecture)
            self.value_net[-3] = self.action_net[-3]

    gradients = []
    for policy in (Shared, in_torch(Shared)):
        agent = PredictiveA2C(policy, maze(), seed=0, **SMALL).learn(28)
        gradients.append(agent.policy.action_net[-3].weight.grad)
        assert bool(autograd_calls) == (policy is not Shared)
    torch.testing.assert_close(*gradients, atol=1e-5, rtol=0.01)
