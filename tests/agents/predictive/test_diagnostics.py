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
    predictor = agent.policy.predictor
    for model, outputs in [
        (predictor.o_model, torch.tensor([0.5, 0.25, 0.25]).log()),
        (predictor.r_model, torch.ones(2)),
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
    assert list(plain.diagnose()) == ["diagnostics/belief_probe_r2"]
    assert plain.trace([2], []).rewards is None
    with pytest.raises(ValueError, match="one observation more"):
        plain.trace([2], [0])
