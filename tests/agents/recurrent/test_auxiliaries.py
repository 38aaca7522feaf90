"""Users' losses, and the two that can be asked for by name."""

import io

import gymnasium as gym
import numpy as np
import pytest
import torch
from scipy.special import log_softmax

from agents import Auxiliary, PredictiveA2C, PredictivePPO, RecurrentA2C
from examples.self_prediction import SelfPrediction
from tests.agents.toy_envs import TINY, Counter, Noise, rollouts, weights

MAZE = {"id": "POMDP/TMaze-v0", "length": 1, "max_episode_steps": 6, "episodic": True}


def noisy():
    return gym.wrappers.TimeLimit(Noise(gym.spaces.Discrete(3), ending=0.2), 5)


class Replayed(SelfPrediction):
    source = "replay"


class Spy(Auxiliary):
    def __init__(self, spec, read=lambda batch: batch.i_states.sum(1)):
        super().__init__(spec)
        self.read, self.updates = read, 0

    def losses(self, batch):
        self.batch = batch
        return {"spied": self.read(batch)}

    def after_update(self):
        self.updates += 1


@pytest.mark.parametrize("algorithm", [PredictiveA2C, PredictivePPO])
@pytest.mark.parametrize("targets", ["replay", None])
@pytest.mark.parametrize("kind", [SelfPrediction, Replayed])
def test_a_loss_is_trained_logged_saved_and_weighted(algorithm, targets, kind):
    def build(weight):
        chosen = {kind: {"weight": weight, "width": 5}}
        return algorithm(
            "MlpLstmPolicy", gym.make(**MAZE), targets=targets, auxiliaries=chosen, seed=0, **TINY
        )

    agent, ignored, untrained = build(2).learn(80, log_interval=None), build(0).learn(80), build(2)
    assert agent.logger.name_to_value["train/self_prediction_loss"] > 0
    agent.save(file := io.BytesIO())
    own, loaded, unweighted, fresh = (
        weights(each.policy.auxiliaries[kind.__name__])
        for each in (agent, algorithm.load(file), ignored, untrained)
    )
    assert (own == loaded).all() and (own != fresh).any() and (unweighted == fresh).all()
    assert (weights(agent.policy.dynamics) != weights(ignored.policy.dynamics)).any()


def test_a_loss_reaches_the_memory_without_bringing_the_rl_gradient_along():
    def memory(weight):
        agent = PredictivePPO(
            "MlpLstmPolicy", Counter(), auxiliaries={Spy: {"weight": weight}}, seed=0, **TINY
        )
        agent.observation_coef = agent.reward_coef = agent.ending_coef = 0
        before = weights(agent.policy.dynamics)
        return weights(agent.learn(40).policy.dynamics) - before

    assert memory(1).any() and not memory(0).any()


def test_a_batch_holds_whole_sequences_end_to_end():
    agent = RecurrentA2C("MlpLstmPolicy", Counter(3), auxiliaries=[Spy], learning_rate=0, n_steps=4, seed=0)
    spy = agent.learn(8).policy.auxiliaries["Spy"]
    batch = spy.batch
    # The second rollout has the last two steps of one episode, and the first two of the next.
    fields = "observations next_observations rewards first last truncated terminated on_policy"
    rows = sorted(zip(*(getattr(batch, name).tolist() for name in fields.split()), strict=True))
    assert rows == [
        (0, 1, 1, 1, 0, 0, 0, 1),
        (1, 2, 2, 0, 0, 0, 0, 1),
        (1, 2, 2, 0, 1, 0, 0, 1),
        (2, 3, 3, 0, 1, 1, 0, 1),
    ]
    start = int(batch.first.nonzero())
    trace = agent.trace([0, 1, 2], batch.actions[start : start + 2].tolist())
    np.testing.assert_allclose(batch.i_states[start : start + 2].detach(), trace.i_states[:2], atol=1e-5)
    np.testing.assert_allclose(batch.next_i_states[start : start + 2].detach(), trace.i_states[1:], atol=1e-5)
    assert spy.updates == 2


def test_a_replayed_loss_ranks_its_queue():
    class ByReward(Spy):
        source = "replay"

    chosen = {ByReward: {"weight": 2, "read": lambda batch: batch.rewards.abs()}}
    agent = RecurrentA2C("MlpLstmPolicy", noisy(), auxiliaries=chosen, seed=0, replay="queues", n_steps=9)
    store = agent.learn(72).learner.store
    np.testing.assert_allclose(
        store.losses[0], [2 * abs(each.rewards[1:]).mean() for each in store.queues[0]], 1e-5
    )


@pytest.mark.parametrize(
    ("auxiliaries", "message"),
    [
        ({Spy: {"read": lambda batch: batch.i_states.mean()}}, r"a value for each step, of shape \(20,\)"),
        ({Spy: {"read": lambda batch: batch.states}}, "privileged = True"),
        ({Spy: {"weight": -1}}, "at least 0"),
        ({Spy: {"depth": 1}}, "unexpected keyword argument 'depth'"),
        ([Spy, Spy], "each once"),
        ([Spy, type("Other", (Spy,), {})], "two losses are named 'spied'"),
        (["state-prediction"], "needs the true states"),
        (["lambda"], "one of lambda-discrepancy"),
        (["os:system"], "not a subclass of Auxiliary"),
    ],
)
def test_a_wrong_loss_gets_its_cause(auxiliaries, message):
    with pytest.raises(ValueError, match=message):
        RecurrentA2C("MlpLstmPolicy", Counter(), auxiliaries=auxiliaries, **TINY).learn(20)


def test_the_lambda_discrepancy_equals_the_mixture_of_n_step_returns():
    agent = RecurrentA2C("MlpLstmPolicy", noisy(), auxiliaries=["lambda-discrepancy"], seed=0, **TINY)
    loss, gamma = agent.policy.auxiliaries["LambdaDiscrepancy"], agent.gamma
    batch = agent.policy.batch(rollouts(agent, 30, epsilon=0.2)[0].sequences)
    assert batch.terminated.any() and batch.truncated.any() and not batch.on_policy.all()
    with torch.no_grad():
        values, following, found = (
            loss.critics(batch.i_states),
            loss.critics(batch.next_i_states),
            loss.losses(batch),
        )
    for t in range(len(batch)):
        end = next(k for k in range(t, len(batch)) if batch.last[k] or not batch.on_policy[k + 1])
        errors = []
        for head, mix in enumerate((0.95, 0.5)):
            n_step = [
                sum(gamma**i * batch.rewards[t + i] for i in range(n))
                + gamma**n * following[t + n - 1, head] * ~batch.terminated[t + n - 1]
                for n in range(1, end - t + 2)
            ]
            shares = [(1 - mix) * mix**i for i in range(len(n_step) - 1)] + [mix ** (len(n_step) - 1)]
            errors.append((values[t, head].item() - np.dot(shares, n_step)) ** 2)
        assert found["lambda_value_loss"][t] == pytest.approx(
            np.mean(errors) * batch.on_policy[t].item(), abs=1e-4
        )
    np.testing.assert_allclose(found["lambda_discrepancy"], np.diff(values)[:, 0] ** 2, atol=1e-6)


@pytest.mark.parametrize("batched", [True, False])
def test_state_prediction_is_the_cross_entropy_to_the_true_state_and_labels_the_agent(batched):
    from pomdp_gym.wrappers import StateObservation

    env = StateObservation(gym.make(**MAZE))  # so the true state can be checked against the observation
    agent = RecurrentA2C(
        "MlpLstmPolicy", env if batched else gym.Wrapper(env), auxiliaries=["state-prediction"], **TINY
    )
    loss, batch = (
        agent.policy.auxiliaries["StatePrediction"],
        agent.policy.batch(rollouts(agent, 20)[0].sequences),
    )
    batch.privileged = True
    assert torch.equal(batch.states, batch.observations) and torch.equal(
        batch.next_states, batch.next_observations
    )
    log_belief = log_softmax(loss.logits(batch.i_states).detach(), axis=1)
    expected = -log_belief[np.arange(len(batch)), batch.observations]
    np.testing.assert_allclose(loss.losses(batch)["state_loss"].detach(), expected, atol=1e-5)
    assert agent.privileged and not RecurrentA2C("MlpLstmPolicy", env).privileged


@pytest.mark.parametrize("targets", ["replay", None])
def test_a_replayed_loss_cannot_take_the_name_of_the_critics(targets):
    class Namesake(Replayed):
        def losses(self, batch):
            return {"value_loss": batch.i_states.sum(1)}

    with pytest.raises(ValueError, match="two losses are named 'value_loss'"):
        PredictiveA2C("MlpLstmPolicy", Counter(), targets=targets, auxiliaries=[Namesake], **TINY).learn(20)


def test_a_loss_that_reads_without_gradient_takes_none_from_the_next():
    seen = []

    class Later(Auxiliary):
        def losses(self, batch):
            seen.append(batch.next_i_states.requires_grad)
            return {"later": batch.next_i_states.sum(1)}

    chosen = ["lambda-discrepancy", Later]
    RecurrentA2C("MlpLstmPolicy", "POMDP/Tiger-v0", auxiliaries=chosen, **TINY).learn(40)
    assert seen == [True]
