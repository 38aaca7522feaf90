"""The compiled loops and the batched passes equal plain torch."""

import copy
from functools import partial

import numpy as np
import pytest
import torch
from gymnasium import spaces

from agents import MlpLstmPolicy, PredictiveA2C, PredictivePPO
from agents.core.vec_env import POMDPVecEnv, make_vec_env
from agents.memory import CELLS, GRU, LSTM
from agents.memory.compiled import PackedRNN, Packing
from agents.memory.matmul import add_product
from agents.recurrent.actor import make_actor
from agents.recurrent.compiled.block_linear import BlockLinear
from agents.recurrent.compiled_collector import can_compile
from agents.recurrent.optimizer import descend, gradients_of, make_optimizer
from agents.recurrent.plain_ppo import PlainPPOUpdate
from agents.recurrent.rollout import flatten
from agents.recurrent.update import Update
from pomdp_gym import make_model
from tests.agents.toy_envs import TINY, Calls, Counter, Noise, in_torch, rollouts, weights


@pytest.mark.parametrize(("size", "layers", "batch", "gain"), [(4, 1, 1, 1), (60, 2, 19, 1), (64, 1, 16, 20)])
@pytest.mark.parametrize("kind", [LSTM, GRU])
def test_compiled_cells_have_torchs_outputs_and_gradients(kind, size, layers, batch, gain):
    torch.manual_seed(0)
    cell = kind(7, size, layers, strong_init=False)
    inputs = (gain * torch.randn(11, batch, 7)).requires_grad_()
    state = torch.randn_like(cell.initial_state(batch)).requires_grad_()
    above = torch.randn(11, batch, size), torch.randn_like(state)
    rows = state.transpose(0, 1).contiguous()
    outputs, last = cell.rnn(inputs, rows.chunk(2) if kind is LSTM else rows)

    def with_gradients(results):
        return [*results, *torch.autograd.grad(results, [inputs, state, *cell.rnn.parameters()], above)]

    assert cell.is_compiled()
    pairs = zip(
        with_gradients(cell.unroll(inputs, state)),
        with_gradients((outputs, (torch.cat(last) if kind is LSTM else last).transpose(0, 1))),
        strict=True,
    )
    for ours, torchs in pairs:
        assert (ours - torchs).abs().max() < 1e-4 * max(1, torchs.abs().max())


@pytest.mark.filterwarnings("ignore:Input #")  # the kernels are for float32
@pytest.mark.parametrize("kind", [LSTM, GRU])
@pytest.mark.parametrize("one_hot", [False, True])
def test_the_packed_rnn_passes_gradcheck(kind, one_hot):
    torch.manual_seed(0)
    cell, packing = kind(5, 2), Packing.of(np.array([1, 4, 2]), np.array([0, 1, 5]), 1)
    inputs = torch.eye(5)[torch.randint(5, (7,))] if one_hot else torch.randn(7, 5, requires_grad=True)
    given = inputs, torch.randn_like(cell.initial_state(3)).requires_grad_(), *cell.rnn.all_weights[0]
    assert torch.autograd.gradcheck(partial(PackedRNN.apply, packing), given, eps=1e-2, atol=1e-3)


def test_a_chosen_block_is_that_of_the_whole_layer_and_passes_gradcheck():
    torch.manual_seed(0)
    x, weight, bias = (torch.randn(shape).double().requires_grad_() for shape in ((4, 5), (3, 2, 5), (3, 2)))
    chosen = torch.tensor([2, 0, 2, 2])
    whole = torch.einsum("nh,aoh->nao", x, weight) + bias
    torch.testing.assert_close(BlockLinear.apply(x, weight, bias, chosen), whole[range(4), chosen])
    assert torch.autograd.gradcheck(BlockLinear.apply, (x, weight, bias, chosen))


@pytest.mark.parametrize("name", CELLS)
def test_ragged_sequences_give_what_each_gives_alone_step_by_step(name):
    torch.manual_seed(0)
    cell, lengths = CELLS[name](3, 8, n_layers=2), [2, 5, 1, 5]
    inputs, expected = torch.randn(13, 3), []
    for sequence in inputs.split(lengths):
        state = cell.initial_state(1)
        for x in sequence:
            output, state = cell.step(x[None], state)
            expected.append(output[0])
    found = cell.unroll_ragged(inputs, np.array(lengths), cell.initial_state(4))
    above, weights = torch.randn(13, 8), list(cell.parameters())
    ours, stepped = (
        [each, *torch.autograd.grad(each, weights, above, materialize_grads=True)]
        for each in (found, torch.stack(expected))
    )
    torch.testing.assert_close(ours, stepped, atol=1e-4, rtol=1e-3)


@pytest.mark.parametrize("shape", [(1, 1, 1), (5, 3, 15), (4, 64, 16), (7, 130, 17), (9, 65, 60), (0, 4, 32)])
def test_the_matrix_product_equals_numpys(shape):
    n, depth, width = shape
    rng = np.random.default_rng(0)
    a, b, out = (rng.standard_normal(s, np.float32) for s in ((n, depth), (depth, width), (n, width)))
    expected = out + 2 * a.astype(float) @ b
    add_product(a, b, out)
    add_product(np.asfortranarray(a), b, out)
    np.testing.assert_allclose(out, expected, atol=1e-4)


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
            if rollout.first[step]:
                rows, previous = policy.dynamics.initial[:, None], 6
                state = rows.chunk(2) if isinstance(rnn, torch.nn.LSTM) else rows
            seen = torch.cat([torch.eye(5)[int(rollout.codes[step][0])], torch.eye(7)[previous]])
            output, state = rnn(seen[None, None], state)
            expected[t, i], previous = output.detach().numpy(), rollout.actions[step]
    np.testing.assert_allclose(np.concatenate([first.i_states, second.i_states]), expected, atol=1e-4)
    logits = policy.action_net(torch.tensor(expected[25:])).detach()
    np.testing.assert_allclose(second.action_outputs, logits, atol=1e-5)

    assert len(set(second.sequences.lengths)) > 1  # so there is padding
    order = np.random.default_rng(0).permutation(len(second.sequences.lengths))
    steps, i_states = second.steps_of(order), policy.batch(second.sequences.select(order)).i_states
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


@pytest.mark.parametrize(
    ("env", "policy", "given"),
    [
        (lambda: make_vec_env("POMDP/Hallway-v0", 3, observe="belief"), "MlpPolicy", {"targets": None}),
        (
            lambda: Noise(spaces.Tuple([spaces.MultiDiscrete([3] * 20), spaces.Box(-9, 9, (2,))])),
            "MlpLstmPolicy",
            {},
        ),
        (lambda: "POMDP/TMaze-v0", "MlpLstmPolicy", {"cell": "gru", "n_layers": 2}),
        (lambda: "POMDP/TMaze-v0", "MlpLstmPolicy", {"cell": "lru"}),
        (lambda: "POMDP/TMaze-v0", "MlpLstmPolicy", {"critic_memory": "own"}),
    ],
)
def test_the_compiled_actor_equals_the_torch_one(env, policy, given):
    agent = PredictiveA2C(policy, env(), seed=0, **given, **TINY).learn(100)
    subclassed = copy.deepcopy(agent.policy)
    subclassed.__class__ = in_torch(type(subclassed))
    compiled, plain = make_actor(agent.policy), make_actor(subclassed)
    assert vars(plain).keys() == {"policy"}
    assert subclassed.input_layout() is None
    assert {"inputs", "step", "action_outputs"} <= vars(compiled).keys()
    found = []
    for actor in (compiled, plain):
        agent.env.seed(0)
        (rollout,) = rollouts(agent, 30, make_actor=lambda _, actor=actor: actor)
        found.append([rollout.i_states, rollout.action_outputs, actor.values(rollout.i_states[-1])])
    for ours, torchs in zip(*found, strict=True):
        np.testing.assert_allclose(ours, torchs, atol=2e-4)


class HalvedLSTM(LSTM):
    def step(self, x, state):
        output, state = super().step(x, state)
        return output / 2, state


class Lopsided(MlpLstmPolicy):
    def action_outputs(self, i_states):
        return super().action_outputs(i_states) + 30 * torch.eye(3)[2]


class LopsidedLayer(torch.nn.Linear):
    def forward(self, x):
        return super().forward(x) + 30 * torch.eye(3)[2]


def test_a_subclass_of_a_cell_acts_and_learns_through_its_own_step():
    agents = [PredictiveA2C("MlpLstmPolicy", Counter(), cell=cell, seed=0) for cell in (LSTM, HalvedLSTM)]
    whole, halved = (rollouts(agent, 9, epsilon=1)[0] for agent in agents)
    np.testing.assert_allclose(halved.i_states, whole.i_states / 2, atol=1e-5)
    replayed = agents[1].policy.batch(halved.sequences).i_states.detach()
    np.testing.assert_allclose(replayed, halved.i_states[:, 0], atol=1e-6)


@pytest.mark.parametrize("change", ["policy", "layer", "appended", "hook"])
def test_collection_never_skips_a_change_to_the_policy_or_its_head(change):
    agent = PredictiveA2C(
        Lopsided if change == "policy" else "MlpLstmPolicy", Noise(spaces.Discrete(2)), **TINY
    )
    net = agent.policy.action_net
    if change == "layer":
        net[-1] = LopsidedLayer(8, 3)
    elif change == "appended":
        net.append(LopsidedLayer(3, 3))
    elif change == "hook":
        net[-1].register_forward_hook(lambda _, __, output: output + 30 * torch.eye(3)[2])
    assert (rollouts(agent, 30)[0].actions == 2).all()


class MaskedNoise(Noise):
    def action_masks(self):
        return np.arange(3) != self.np_random.integers(4)


@pytest.mark.parametrize(("cell", "critic_gradient"), [("lstm", 0), ("gru", 0.5)])
def test_plain_ppos_gradient_by_hand_equals_autograds(cell, critic_gradient):
    given = {"hidden_size": 20, "n_steps": 80, "random_share": 0.3, "critic_gradient": critic_gradient}
    env = MaskedNoise(spaces.Discrete(4))
    agent = PredictivePPO("MlpLstmPolicy", env, targets=None, cell=cell, seed=0, **given)
    policy = agent.learn(160).policy
    policy.value_gain.fill_(3)
    policy.action_net[-1].weight.data.normal_()  # so that some ratios are clipped
    update, first = agent._update(), agent.rollout_buffer.rollout.sequences.first
    assert type(update) is PlainPPOUpdate and first.any() and not first.all()

    part = np.arange(len(first))[::-1]
    gradients, metrics = update.gradients(part)
    losses, moved = Update.losses(update, part)
    assert 0 < moved["clip_fraction"] < 1
    assert metrics == pytest.approx(
        {name: loss.item() for name, (_, loss) in losses.items()} | moved, abs=1e-4
    )
    parameters = list(policy.parameters())
    expected = torch.autograd.grad(sum(weight * loss for weight, loss in losses.values()), parameters)
    torch.testing.assert_close([gradients[each] for each in parameters], expected, atol=1e-5, rtol=1e-3)


def test_a_gradient_step_equals_torchs_clip_and_adam():
    agent = PredictiveA2C("MlpLstmPolicy", Counter(), **TINY)
    ours, plain = (torch.nn.Parameter(torch.tensor([3.0, -1.0])) for _ in range(2))
    optimizer, adam = make_optimizer(agent.policy, [ours]), torch.optim.Adam([plain], eps=1e-5)
    for _ in range(20):
        descend(optimizer, gradients_of((ours**2).sum(), [ours]), max_norm=2.0)
        adam.zero_grad()
        (plain**2).sum().backward()
        torch.nn.utils.clip_grad_norm_([plain], 2.0)
        adam.step()
    torch.testing.assert_close(ours, plain)
    torch.testing.assert_close(optimizer.state[ours], adam.state[plain])


@pytest.mark.parametrize(
    "given",
    [{}, {"cell": "gru", "targets": None, "auxiliaries": ["state-prediction"]}, {"cell": "transformer"}],
)
def test_a_rollout_in_one_compiled_call_trains_the_same_agent_as_stepping_the_env(given):
    """A callback that wants each step gets the plain loop."""

    def trained(callback):
        env = make_vec_env(
            "POMDP/TMaze-v0", 3, env_kwargs={"length": 1, "episodic": True, "max_episode_steps": 6}
        )
        agent = PredictiveA2C("MlpLstmPolicy", env, seed=0, **given, **TINY)
        assert can_compile(agent.policy, env)
        return agent.learn(300, callback)

    compiled, plain = trained(None), trained(Calls())
    np.testing.assert_allclose(weights(compiled.policy), weights(plain.policy), atol=1e-5)
    np.testing.assert_array_equal(compiled._last_obs, plain._last_obs)
    assert compiled.state_dict()["episodes"] == plain.state_dict()["episodes"] != []
    np.testing.assert_equal(compiled.env.state_dict(), plain.env.state_dict())


def test_a_subclass_of_our_vector_env_is_stepped():
    class Unpaid(POMDPVecEnv):
        def step_wait(self):
            observations, rewards, dones, infos = super().step_wait()
            return observations, 0 * rewards, dones, infos

    agent = PredictiveA2C("MlpLstmPolicy", Unpaid(make_model("Tiger"), 2, 10), **TINY).learn(40)
    assert not agent.rollout_buffer.rewards.any()
