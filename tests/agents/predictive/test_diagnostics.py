import gymnasium as gym
import numpy as np
import pytest
import torch

from agents import PredictiveA2C, RecurrentA2C
from agents.predictive.diagnostics import probe_score
from pomdp_gym import POMDP, POMDPEnv
from tests.agents.toy_envs import Counter


def test_the_distances_from_the_truth_have_their_closed_forms():
    coin = POMDP.from_arrays([[[1.0]]], [[[0.9, 0.1]]], [[3.0]])
    agent = PredictiveA2C("MlpLstmPolicy", gym.wrappers.TimeLimit(POMDPEnv(coin), 10), seed=0)
    for model, outputs in [
        (agent.policy.o_model.net, torch.tensor([0.5, 0.25, 0.25]).log()),
        (agent.policy.r_model.net, torch.ones(2)),
    ]:
        model[-1].weight.data.zero_()
        model[-1].bias.data = outputs
    agent.policy.reward_scale.fill_(2.5)
    metrics = agent.diagnose()
    assert metrics["diagnostics/observation_kl"] == pytest.approx(
        0.9 * np.log(0.9 / 0.5) + 0.1 * np.log(0.1 / 0.25)
    )
    assert metrics["diagnostics/reward_rmse"] == pytest.approx(0.5)


def test_the_probe_finds_a_linear_map_and_no_more():
    rng = np.random.default_rng(0)
    i_states, noise = rng.normal(size=(2, 50, 32, 8))
    assert probe_score(i_states, i_states @ rng.normal(size=(8, 3)) + 1) > 0.999
    assert probe_score(i_states, i_states + noise) == pytest.approx(0.5, abs=0.05)
    assert probe_score(i_states, noise) < 0.01


def test_diagnostics_need_a_model_and_the_predictions_a_predictor():
    assert PredictiveA2C("MlpLstmPolicy", Counter()).diagnose() == {}
    plain = RecurrentA2C("MlpLstmPolicy", "POMDP/Tiger-v0")
    assert list(plain.diagnose()) == ["diagnostics/belief_probe_r2", "diagnostics/untrained_probe_r2"]
    assert plain.trace([2], []).rewards is None
    with pytest.raises(ValueError, match="one observation more"):
        plain.trace([2], [0])


def test_the_probes_baseline_is_the_same_network_without_its_training():
    agent = RecurrentA2C("MlpLstmPolicy", "POMDP/Tiger-v0", hidden_size=8)
    agent.policy = agent.build_policy(seed=0)
    probe, baseline = agent.diagnose().values()
    assert probe == pytest.approx(baseline, abs=1e-3)
    agent.policy.dynamics.rnn.weight_ih_l0.data.zero_()
    blind, baseline = agent.diagnose().values()
    assert blind < 0.05 < 0.3 < baseline


def test_the_probe_on_many_states_keeps_few_columns_and_its_score(monkeypatch):
    agent = RecurrentA2C("MlpLstmPolicy", "POMDP/Hallway2-v0", seed=0)
    exact = agent.diagnose()
    monkeypatch.setattr("agents.predictive.diagnostics.MAX_COLUMNS", 40)
    assert agent.diagnose() == pytest.approx(exact, abs=0.03)
    assert agent.diagnose() != exact
