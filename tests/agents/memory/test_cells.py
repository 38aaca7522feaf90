"""The built-in cells, the checker, and every cell in every part of an agent."""

import io
import pickle

import gymnasium as gym
import numpy as np
import pytest
import torch
from torch import nn

from agents import MlpLstmPolicy, PredictiveA2C, PredictivePPO, RecurrentA2C, evaluate
from agents.memory import CELLS, LRU, Memory, Transformer, check_memory
from agents.memory.states import StateLayout
from examples.gated_cell import GatedCell
from tests.agents.analysis.planted import LatePeeking
from tests.agents.toy_envs import TINY, Calls, Counter, rollouts, weights


class Awkward(Memory):
    """A nested state of several dtypes, with a learned start, and dropout."""

    def __init__(self, input_size, hidden_size, rate=0.5):
        super().__init__(input_size, hidden_size)
        self.layer, self.dropout = nn.Linear(input_size + hidden_size, hidden_size), nn.Dropout(rate)
        self.start = nn.Parameter(torch.zeros(hidden_size))

    def initial_state(self, n):
        clock = (torch.zeros(n, dtype=torch.bool), torch.full((n,), 2**40))
        return {"h": self.start.double().expand(n, -1), "clock": clock}

    def step(self, x, state):
        odd, count = state["clock"]
        h = self.dropout(self.layer(torch.cat([x, state["h"].float()], 1)).tanh()) + odd[:, None] / 2
        return h + (count % 3)[:, None], {"clock": (~odd, count + 1), "h": h.double()}


@pytest.mark.parametrize("cell", CELLS.values())
@pytest.mark.parametrize("n_layers", [1, 2])
def test_the_built_in_cells_pass_the_checker(cell, n_layers):
    check_memory(cell, n_layers=n_layers, **{"window": 4} if cell is Transformer else {})


def test_the_lrus_state_is_the_sum_of_its_inputs_under_powers_of_lambda():
    cell, xs = LRU(3, 4), torch.randn(9, 1, 3)
    (layer,), (_, last) = cell.layers, cell.unroll(xs, cell.initial_state(1))
    drives = layer.b(cell.embedding(xs[:, 0])).detach().numpy().view(np.complex64)
    decay = np.exp(-np.exp(layer.nu.detach().numpy()) + 1j * layer.theta.detach().numpy())
    assert ((abs(decay) > 0.3) & (abs(decay) < 0.99)).all()
    expected = np.sqrt(1 - abs(decay) ** 2) * sum(
        decay**age * drive for age, drive in enumerate(drives[::-1])
    )
    np.testing.assert_allclose(torch.view_as_complex(last)[0, 0].detach(), expected, atol=1e-5)


def test_the_transformer_reads_exactly_its_window_even_across_chunks():
    cell, xs = Transformer(3, 8, window=5), torch.randn(70, 1, 3, requires_grad=True)
    outputs, _ = cell.unroll(xs, cell.initial_state(1))
    (gradient,) = torch.autograd.grad(outputs[66, 0, 0], xs)
    assert gradient.abs().sum((1, 2)).nonzero()[:, 0].tolist() == [62, 63, 64, 65, 66]


def test_any_state_survives_packing():
    state = (torch.randn(3, 2, dtype=torch.complex64), {"a": torch.tensor([True, False, True])})
    state += (torch.randn(3, 2, 3).bfloat16().transpose(1, 2), torch.tensor([2**62, -1, 7]))
    layout = StateLayout(state)
    torch.testing.assert_close(layout.unpack(layout.pack(state), "cpu"), state, rtol=0, atol=0)


def faulty(**methods):
    return type("Faulty", (GatedCell,), methods)


def changed(change):
    """A step whose results pass through `change`."""
    return lambda self, x, state: change(*GatedCell.step(self, x, state))


@pytest.mark.parametrize(
    ("cell", "cause"),
    [
        (faulty(step=changed(lambda y, state: (y[:, 1:], state))), r"output has shape \(3, 15\)"),
        (faulty(step=changed(lambda y, state: (y, state[:, None]))), "changed the state's shapes"),
        (faulty(step=changed(lambda y, state: y)), "should return a pair"),
        (faulty(step=changed(lambda y, state: (y - y.mean(0), state))), "rows leak"),
        (faulty(step=changed(lambda y, state: (y + torch.rand(()), state))), "the second time"),
        (faulty(step=lambda self, x, state: GatedCell.step(self, x, state.add_(1))), "in place"),
        (faulty(initial_state=lambda self, n: torch.zeros(1, n, 16)), "should have 3 rows"),
        (faulty(initial_state=lambda self, n: np.zeros((n, 16))), "holds a ndarray"),
        (
            faulty(unroll=lambda self, xs, state: Memory.unroll(self, 2 * xs, state)),
            "differs from step in its outputs",
        ),
        (faulty(unroll=lambda self, xs, state: Memory.unroll(self, xs, 0 * state)), "after 3 steps"),
        (
            faulty(unroll=lambda self, xs, state: (Memory.unroll(self, xs, state)[0], state)),
            "in its last state",
        ),
        (faulty(unroll=lambda self, xs, state: Memory.unroll(self, xs.flip(0), state)), "reads the future"),
        (faulty(step=lambda self, x, state: x @ state), "raised RuntimeError"),
        (faulty(step=changed(lambda y, state: (y.detach(), state))), "carry no gradient"),
        (nn.Linear, "not a subclass of"),
    ],
)
def test_a_wrong_cell_is_refused_with_the_cause_by_the_checker_and_by_an_agent(cell, cause):
    with pytest.raises(ValueError, match=cause):
        check_memory(cell)
    with pytest.raises(ValueError, match=cause):
        PredictiveA2C("MlpLstmPolicy", Counter(), cell=cell, hidden_size=16)


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"cell": "no_such_lab:Cell"}, "cannot import the cell no_such_lab:Cell.*PYTHONPATH"),
        ({"cell": "lab.py:Cell"}, "without .py"),
        ({"cell": "os:system"}, "not a subclass of Memory"),
        ({"cell": "lru", "cell_kwargs": {"rank": 4}}, "unexpected keyword argument 'rank'"),
        ({"cell": "transformer", "cell_kwargs": {"window": 10**9}}, "window should be"),
    ],
)
def test_a_cell_that_cannot_be_built_is_refused(given, message):
    with pytest.raises(ValueError, match=message):
        PredictiveA2C("MlpLstmPolicy", Counter(), **given)


def test_a_setting_that_the_cell_does_not_read_gets_a_warning():
    with pytest.warns(UserWarning, match="GatedCell does not read n_layers"):
        agent = RecurrentA2C("MlpLstmPolicy", Counter(), cell="examples.gated_cell:GatedCell", n_layers=2)
    heads = 2 * (64 * 64 + 64) + (64 + 1) * (2 + 1)
    assert agent.n_parameters == (4 + 2 + 1 + 1) * 128 + 64 * 128 + 64 + heads


@pytest.mark.parametrize("algorithm", [PredictiveA2C, PredictivePPO])
@pytest.mark.parametrize("targets", ["replay", "reference", None])
@pytest.mark.parametrize("cell", [*CELLS, GatedCell, Awkward])
def test_every_cell_learns_looks_ahead_saves_and_resumes(algorithm, targets, cell):
    def build(seed):
        env = gym.make("POMDP/TMaze-v0", length=1, max_episode_steps=7)
        small = TINY | {"n_steps": 5, "max_history": 3, "replay_batch_size": 9, "planning_states": 3}
        small |= {"previous_reward": algorithm is PredictivePPO}
        return algorithm("MlpLstmPolicy", env, targets=targets, cell=cell, seed=seed, **small)

    unbroken, resumed, checkpoint, saved = build(0), build(1), io.BytesIO(), io.BytesIO()
    before = weights(unbroken.policy.dynamics)

    def stop_over(_):
        if unbroken.num_timesteps == 20:
            torch.save(unbroken.state_dict(), checkpoint)
            resumed.env.load_state_dict(unbroken.env.state_dict())

    unbroken.learn(40, Calls(start=stop_over)).save(saved)
    assert (weights(unbroken.policy.dynamics) != before).mean() > 0.3
    resumed.load_state_dict(torch.load(io.BytesIO(checkpoint.getvalue()), weights_only=True))
    resumed.learn(20, reset_num_timesteps=False)
    np.testing.assert_array_equal(weights(resumed.policy), weights(unbroken.policy))

    copies = unbroken, algorithm.load(saved), pickle.loads(pickle.dumps(unbroken))
    assert len({evaluate(each, unbroken.env, 6).returns.tobytes() for each in copies}) == 1
    (rollout,) = rollouts(unbroken, 9)
    replayed = unbroken.policy.batch(rollout.sequences).i_states.detach()
    np.testing.assert_allclose(replayed, np.concatenate(rollout.i_states.swapaxes(0, 1)), atol=1e-4)


@pytest.mark.parametrize("cell", ["lru", "transformer", Awkward])
def test_every_cell_has_diagnostics(cell):
    metrics = PredictiveA2C("MlpLstmPolicy", "POMDP/Tiger-v0", cell=cell, seed=0, **TINY).diagnose()
    assert metrics["diagnostics/observation_kl"] > 0.1  # a third of the o-model's mass is on "nothing yet"


def test_a_large_state_is_kept_only_where_it_is_needed():
    agent = RecurrentA2C("MlpLstmPolicy", Counter(8), cell="transformer", **TINY).learn(20)
    assert np.flatnonzero(agent.rollout_buffer.rollout.slots >= 0).tolist() == [7, 15, 19]


def test_dropout_is_on_in_learning_and_off_in_acting():
    class Dropping(MlpLstmPolicy):
        def __init__(self, *args, **kwargs):
            super().__init__(*args, **kwargs)
            self.action_net.append(nn.Dropout(0.5))

    agent, modes = RecurrentA2C(Dropping, "POMDP/Tiger-v0", seed=0, **TINY), []
    assert len(set(agent.predict(np.full(100, 2), deterministic=True)[0])) == 1
    agent.policy.action_net[-1].register_forward_hook(lambda layer, *_: modes.append(layer.training))
    agent.learn(40)
    assert modes == [False] * 20 + [True]


def test_the_previous_reward_reaches_the_memory_and_cannot_be_left_out():
    agent = PredictiveA2C("MlpLstmPolicy", Counter(), previous_reward=True, seed=0, **TINY).learn(20)
    (rollout,) = rollouts(agent, 3)
    actions = rollout.actions[:2, 0]
    np.testing.assert_allclose(
        agent.trace([0, 1, 2], actions, [1, 2]).i_states, rollout.i_states[:, 0], atol=1e-5
    )
    assert abs(agent.trace([0, 1, 2], actions, [1, 0]).i_states[2] - rollout.i_states[2, 0]).max() > 0.01
    _, state = agent.predict(0)
    with pytest.raises(ValueError, match="with_reward"):
        agent.predict(1, state)
    _, state = agent.predict(1, agent.with_reward(agent.policy.with_action(state, actions[0]), 1.0))
    np.testing.assert_allclose(state.memory[0, 0], rollout.i_states[1, 0], atol=1e-5)


def test_a_policy_without_memory_says_that_it_reads_no_cell():
    with pytest.warns(UserWarning, match="does not read cell"):
        RecurrentA2C("MlpPolicy", Counter(), cell="gru")


def test_an_agent_refuses_a_cell_that_reads_the_future_only_in_its_long_episodes():
    settings = TINY | {"n_steps": 80, "cell": LatePeeking, "cell_kwargs": {"since": 50}}
    RecurrentA2C("MlpLstmPolicy", Counter(length=30), **settings).learn(80)
    with pytest.raises(ValueError, match="reads the future"):
        RecurrentA2C("MlpLstmPolicy", Counter(length=70), **settings).learn(80)
