import io

import numpy as np
import pytest
import torch

from agents import PredictiveA2C, PredictivePPO, evaluate
from tests.agents.toy_envs import TINY

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")


@pytest.mark.parametrize("algorithm", [PredictiveA2C, PredictivePPO])
@pytest.mark.parametrize(
    ("env", "given"),
    [
        ("POMDP/Shopping-v0", {"lookahead_samples": 2}),
        ("POMDP/Shopping-v0", {"targets": "reference", "joint": True, "cell": "gru"}),
        ("POMDP/Shopping-v0", {"targets": None, "n_layers": 2}),
        ("CartPole-v1", {"replay": "queues"}),
    ],
)
def test_an_agent_trained_on_a_gpu_is_the_same_on_a_cpu(algorithm, env, given):
    agent = algorithm("MlpLstmPolicy", env, device="cuda", seed=0, **given, **TINY).learn(400)
    assert agent.policy.device.type == "cuda"
    assert np.isfinite([evaluate(agent, env, 4).mean, *agent.diagnose().values()]).all()
    agent.load_state_dict(agent.state_dict())
    agent.learn(80, reset_num_timesteps=False).save(file := io.BytesIO())
    history = [agent.observation_space.sample() for _ in range(3)], [0, 1]
    on_cpu = algorithm.load(file, env, device="cpu")
    np.testing.assert_allclose(on_cpu.trace(*history).i_states, agent.trace(*history).i_states, atol=5e-3)
    assert on_cpu.learn(80).num_timesteps == 80
