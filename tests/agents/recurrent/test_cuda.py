import io

import numpy as np
import pytest
import torch
from gymnasium import spaces

from agents import PredictiveA2C, PredictivePPO, PredictiveQ, evaluate
from agents.analysis import inspect
from agents.experiments import load_run
from agents.experiments.cli import main
from agents.memory import CELLS
from tests.agents.recurrent.test_masks import three
from tests.agents.toy_envs import TINY, Noise, weights

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")

AGENTS = [PredictiveA2C, PredictivePPO, PredictiveQ]
SHOPPING = "POMDP/Shopping-v0"
FOR_ALL = [
    *((SHOPPING, {"cell": cell}) for cell in CELLS),
    (SHOPPING, {"targets": None, "n_layers": 2, "critic_memory": "own"}),
    (SHOPPING, {"auxiliaries": ["lambda-discrepancy", "state-prediction"], "max_history": 7}),
    ("CartPole-v1", {"replay": "queues"}),
]
FOR_ACTOR_CRITICS = [
    (SHOPPING, {"critic_state": True}),
    (SHOPPING, {"targets": "reference", "joint": True}),
]


@pytest.mark.parametrize(
    ("algorithm", "env", "given"),
    [(algorithm, *case) for algorithm in AGENTS for case in FOR_ALL]
    + [(algorithm, *case) for algorithm in AGENTS[:2] for case in FOR_ACTOR_CRITICS],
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
    starts = [each.tracker.features(each.tracker.start(np.array(history[0]))) for each in (agent, on_cpu)]
    np.testing.assert_allclose(*starts, atol=5e-3)
    assert on_cpu.learn(80).num_timesteps == 80


ENVS = {
    "masks": three,
    "pictures": lambda: Noise(spaces.Box(0, 255, (6, 6, 3), np.uint8), spaces.Discrete(3)),
    "many symbols": lambda: Noise(spaces.MultiDiscrete(range(2, 14)), spaces.MultiDiscrete([2, 3])),
    "continuous": lambda: Noise(spaces.Box(-2, 2, (3,)), spaces.Box(-1, 1, (2,))),
}


@pytest.mark.parametrize(
    ("algorithm", "name"),
    [(each, name) for each in AGENTS for name in ENVS if (each, name) != (PredictiveQ, "continuous")],
)
def test_a_gpu_learns_what_a_cpu_learns(algorithm, name):
    sgd = {"optimizer_class": torch.optim.SGD}  # Adam would blow the rounding errors up to whole steps
    given = TINY | {"seed": 0, "previous_reward": True, "policy_kwargs": sgd}
    gpu, cpu = (algorithm("MlpLstmPolicy", ENVS[name](), device=each, **given) for each in ("cuda", "cpu"))
    before = weights(cpu.policy)
    moved = [weights(agent.learn(60).policy) - before for agent in (gpu, cpu)]
    assert np.linalg.norm(moved[0] - moved[1]) < 0.02 * np.linalg.norm(moved[1])


@pytest.mark.parametrize("algorithm", [PredictivePPO, PredictiveQ])
def test_dropout_on_a_gpu_follows_the_agents_own_seed(algorithm):
    given = TINY | {"seed": 0, "device": "cuda", "n_layers": 2, "cell_kwargs": {"dropout": 0.5}}
    twins = [algorithm("MlpLstmPolicy", SHOPPING, **given) for _ in range(2)]
    np.testing.assert_allclose(*(weights(twin.learn(200).policy) for twin in twins), atol=1e-4, rtol=0)


@pytest.mark.parametrize("algo", ["replay-a2c", "replay-q", "belief-ppo", "sb3_contrib:RecurrentPPO"])
def test_a_run_from_a_gpu_opens_on_a_cpu(algo, tmp_path):
    flags = f"train --env Tiger --algo {algo} --steps 800 --episodes 20 --evaluations 2 --device cuda"
    assert not main([*flags.split(), "--out", str(tmp_path)])
    agent, env = load_run(next(tmp_path.rglob("summary.json")).parent)
    assert agent.device.type == "cpu"
    assert np.isfinite(evaluate(agent, env, 4).mean)


def test_inspect_reads_an_agent_on_a_gpu(tmp_path):
    agent = PredictiveA2C("MlpLstmPolicy", "POMDP/Tiger-v0", device="cuda", seed=0, **TINY).learn(400)
    files, _ = inspect(agent, "POMDP/Tiger-v0", tmp_path, steps=2, horizon=10, planner_iterations=0)
    assert (tmp_path / "diagnosis.json") in files
