"""Whatever a user replaces or hooks is called, and so no fast path skips it."""

import functools
import types
from unittest import mock

import pytest
import torch

from agents import PredictiveA2C, PredictivePPO
from agents.core.vec_env import make_vec_env

# Short rollouts and histories, so that sequences are padded and begin in mid-episode.
SMALL = {"hidden_size": 20, "n_steps": 7, "replay_batch_size": 40, "max_history": 5, "planning_states": 15}


def maze():
    keywords = {"length": 1, "episodic": True, "max_episode_steps": 9}
    return make_vec_env("POMDP/TMaze-v0", 4, env_kwargs=keywords)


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
        *("features", "previous", "inputs", "batch", "action_outputs", "values"),
        *("actions.features", "actions.draw", "actions.entropy", "encoder.forward", "dynamics.unroll_ragged"),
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
