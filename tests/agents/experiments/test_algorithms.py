"""Algorithms that are not ours: Stable-Baselines3 classes, and other packages' entries."""

import copy
import gc
import json
import subprocess
import sys
import textwrap
import weakref
import zipfile

import numpy as np
import pytest
import torch

from agents import evaluate
from agents.core.storage import read_arrays, write_arrays
from agents.experiments import load_run
from agents.experiments.algorithms.stable_baselines import StableBaselinesAlgorithm
from agents.experiments.algorithms.table import algorithms
from agents.experiments.algorithms.torch_agents import from_arrays, to_arrays
from agents.experiments.cli import main
from agents.experiments.runs.config import RunConfig
from tests.agents.experiments.helpers import MEASURED, ROOT, TIGER, TINY, numbers, run_folders, summary, train

DQN = "stable_baselines3:DQN --algo-kwargs buffer_size=1e2 learning_starts=8 exploration_final_eps=0.5"
LSTM = "n_steps=5 batch_size=10 n_epochs=1 policy_kwargs.lstm_hidden_size=4 policy_kwargs.net_arch=[4]"
RECURRENT = f"sb3_contrib:RecurrentPPO --n-envs 2 --algo-kwargs {LSTM}"
SAC = "stable_baselines3:SAC --algo-kwargs buffer_size=99 learning_starts=50 policy_kwargs.net_arch=[4]"
OURS = (
    "agents:PredictivePPO --observe belief --normalize-rewards --normalize-observations "
    "--algo-kwargs hidden_size=4 n_envs=2 n_steps=5 learning_rate=linear:0.01"
)
OFTEN = "--checkpoint-seconds 0"


@pytest.fixture(scope="module")
def outside(tmp_path_factory):
    """A finished run's folder for each of three classes."""
    commands = {
        "DQN": f"{TIGER} --algo {DQN} --observe window --window-size 2",
        "SAC": f"--env Pendulum-v1 --env-kwargs max_episode_steps=7 {MEASURED} --normalize-observations "
        f"--algo {SAC} action_noise=normal:0.1",
        "RecurrentPPO": f"{TIGER} --observe previous-action --normalize-rewards --algo {RECURRENT} "
        "learning_rate=linear:0.01 policy_kwargs.activation_fn=torch.nn:ReLU --device auto",
    }
    out = tmp_path_factory.mktemp("outside")
    for name, flags in commands.items():
        assert train(f"{flags} --steps 60", out / name) == 0
    return {name: run_folders(out / name)[0] for name in commands}


def test_a_fresh_process_repeats_each_return_without_the_pickles(outside):
    for folder in outside.values():
        assert zipfile.is_zipfile(folder / "agent.zip")
        (folder / "agent.zip").unlink()
    script = (
        "import sys; from agents.experiments.cli import main; [main(['evaluate', f]) for f in sys.argv[1:]]"
    )
    command = [sys.executable, "-c", script, *outside.values()]
    printed = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=True).stdout
    results = json.loads("[" + printed.replace("}\n{", "},{") + "]")
    assert [r["return_mean"] for r in results] == [summary(f)["return_mean"] for f in outside.values()]


def test_text_becomes_schedules_and_classes_and_the_model_gives_gamma(outside):
    agent, env = load_run(outside["RecurrentPPO"])
    assert [agent.lr_schedule(remaining) for remaining in (1, 0.5, 0)] == pytest.approx([0.01, 0.005, 0])
    assert agent.policy.activation_fn is torch.nn.ReLU
    assert agent.gamma == agent.get_vec_normalize_env().gamma == 0.95
    assert agent.get_vec_normalize_env().ret_rms.count == pytest.approx(60, abs=0.01)
    assert env.observation_space.shape == (4 + 4,)  # 3 actions and 3 symbols, each with "none"
    assert summary(outside["RecurrentPPO"])["return_mean"] < -6  # at best -1 a step, if nothing scales it


def test_plain_numbers_and_statistics_come_back(outside):
    assert load_run(outside["DQN"])[0].exploration_rate == 0.5
    assert summary(outside["DQN"])["n_parameters"] == (16 * 64 + 64) + (64 * 64 + 64) + (64 * 3 + 3)
    agent, single = load_run(outside["SAC"], single_env=True)
    statistics = agent.get_vec_normalize_env().obs_rms
    assert statistics.count > 60
    raw = single.unwrapped.reset(seed=0)[0]
    expected = np.clip((raw - statistics.mean) / np.sqrt(statistics.var + 1e-8), -10, 10)
    np.testing.assert_allclose(single.reset(seed=0)[0], expected, rtol=1e-5)


def test_each_episode_of_dqn_explores_by_itself(outside):
    """With one coin for the batch, all or none of these first steps would be greedy."""
    agent, env = load_run(outside["DQN"])
    with torch.no_grad():
        agent.q_net.q_net[-1].bias[0] = 1e6  # listen, which pays -1
    listened = np.mean(evaluate(agent, env, 1000, horizon=1).returns == -1)
    assert listened == pytest.approx(0.5 + 0.5 / 3, abs=0.05)


def test_an_on_policy_class_continues_from_its_last_save(lab, tmp_path, crash_at):
    crash_at(30)
    flags = f"{TIGER} --steps 60 --algo lab:Counting --algo-kwargs stride=3 n_steps=10 {OFTEN}"
    assert [train(flags, tmp_path) for _ in range(2)] == [1, 0]
    (folder,) = run_folders(tmp_path)
    assert (summary(folder)["continued"], summary(folder)["resumed_at"]) == ("from its last save", [30])
    assert load_run(folder)[0].updates == [6 * 3]
    lab()
    with pytest.raises(ValueError, match="give --allow-import lab"):
        load_run(folder)
    assert load_run(folder, allow_import=["lab"])[0].stride == 3


@pytest.mark.parametrize("size", [20, 100])
def test_an_off_policy_class_continues_with_its_replay(size, tmp_path, crash_at, monkeypatch):
    replays, learn = [], StableBaselinesAlgorithm.learn

    def watched(algorithm, pause):
        replays.append(copy.deepcopy(algorithm.agent.replay_buffer))
        try:
            learn(algorithm, pause)
        finally:
            replays.append(algorithm.agent.replay_buffer)

    monkeypatch.setattr(StableBaselinesAlgorithm, "learn", watched)
    crash_at(30)
    flags = f"{TIGER} --steps 60 --algo {DQN.replace('1e2', str(size))} {OFTEN}"
    assert [train(flags, tmp_path) for _ in range(2)] == [1, 0]
    result, (_, stopped, restored, _) = summary(*run_folders(tmp_path)), replays
    assert (result["continued"], result["resumed_at"], result["steps"]) == ("from its last save", [32], 60)
    assert restored.size() == min(size, 32)
    np.testing.assert_equal(vars(restored), vars(stopped))


@pytest.mark.parametrize(
    ("algo", "continued"),
    [
        (f"{DQN} n_steps=2", "from the start"),
        ("lab:MyPPO --algo-kwargs hidden_size=4 n_envs=2 n_steps=5", "from its last save"),
        (OURS, "exactly"),
    ],
    ids=["n-step replay", "own", "normalized"],
)
def test_any_other_class_ends_as_if_it_had_never_stopped(algo, continued, lab, tmp_path, crash_at):
    flags = f"{TIGER} --steps 60 --algo {algo} {OFTEN}"
    assert train(flags, tmp_path / "whole") == 0
    crash_at(30)
    assert [train(flags, tmp_path / "broken") for _ in range(2)] == [1, 0]
    assert summary(run_folders(tmp_path / "broken")[0])["continued"] == continued
    assert numbers(tmp_path / "broken") == numbers(tmp_path / "whole")


@pytest.mark.parametrize("algo", [DQN, "replay-a2c --n-steps 5"], ids=["outside", "ours"])
def test_a_finished_run_s_agent_is_freed_without_a_collection(algo, tmp_path, monkeypatch, request):
    agents, learn = [], StableBaselinesAlgorithm.learn

    def watched(algorithm, pause):
        agents.append(weakref.ref(algorithm.agent))
        learn(algorithm, pause)

    monkeypatch.setattr(StableBaselinesAlgorithm, "learn", watched)
    request.addfinalizer(gc.enable)
    gc.disable()
    assert train(f"{TIGER} --steps 20 --n-seeds 2 --algo {algo}", tmp_path) == 0
    assert agents[1]() is None


def test_a_user_s_cell_and_loss_are_flags_and_are_imported_only_with_leave(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "examples")
    cell, loss = "gated_cell:GatedCell", "self_prediction:SelfPrediction"
    own = (
        f"--cell {cell} --cell-kwargs keep_bias=2 --auxiliaries {loss} width=3 weight=0.5 lambda-discrepancy"
    )
    assert train(f"{TINY} --algo recurrent-a2c {own} --previous-reward", tmp_path) == 0
    (folder,) = run_folders(tmp_path)
    config = RunConfig.read(folder)
    assert config.settings["auxiliaries"] == {loss: {"width": 3, "weight": 0.5}, "lambda-discrepancy": {}}
    assert (config.settings["cell_kwargs"], set(config.digests)) == ({"keep_bias": 2}, {cell, loss})
    for module in ("gated_cell", "self_prediction"):
        del sys.modules[module]
    with pytest.raises(ValueError, match="give --allow-import self_prediction"):
        load_run(folder, allow_import=["gated_cell"])
    agent, env = load_run(folder, allow_import=["gated_cell", "self_prediction"])
    result = summary(folder)
    assert evaluate(agent, env, 20, result["evaluation_seed"]).mean == result["return_mean"]
    assert (result["n_parameters"], result["privileged"]) == (agent.n_parameters, False)


@pytest.mark.parametrize(
    ("flags", "privileged"),
    [
        ("--algo belief-a2c", True),
        ("--algo window-a2c", False),
        ("--algo pasql --wrappers pomdp_gym.wrappers:StateObservation", True),
        ("--algo stable_baselines3:A2C --observe belief", True),
        ("--algo stable_baselines3:A2C --observe previous-action", False),
    ],
)
def test_a_run_that_sees_the_state_or_the_belief_is_privileged(flags, privileged, tmp_path):
    short = f"train --env Tiger --steps 400 --episodes 5 --evaluations 0 {flags}"
    assert main([*short.split(), "--out", str(tmp_path)]) == 0
    assert summary(*run_folders(tmp_path))["privileged"] is privileged


def test_minigrid_needs_no_code(tmp_path, capsys):
    pytest.importorskip("minigrid")
    flags = (
        f"--env MiniGrid-MemoryS7-v0 --steps 10 --episodes 2 --evaluations 0 --horizon 2 --algo {RECURRENT}"
    )
    assert train(flags, tmp_path) == 0
    assert capsys.readouterr().err.count("warning: the observation's 'mission' (MissionSpace) cannot") == 1


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("nowhere:PPO", "needs the module 'nowhere'"),
        ("stable_baselines3:PPPO", "has no PPPO"),
        ("torch.nn:Linear", "not a subclass of BaseAlgorithm"),
        ("stable_baselines3:PPO --algo-kwargs n_step=5", "did you mean n_steps"),
        ("stable_baselines3:PPO --algo-kwargs policy_kwargs.width=5", "unexpected keyword argument 'width'"),
        ("stable_baselines3:PPO --algo-kwargs seed=5", "give --seed"),
        ("stable_baselines3:PPO --algo-kwargs learning_rate=linear:", "write linear:START"),
        (
            "stable_baselines3:PPO --algo-kwargs policy_kwargs.activation_fn=os:system",
            "not a subclass of Module",
        ),
        ("stable_baselines3:PPO --n-envs 1e7", "n_envs"),
        ("stable_baselines3:SAC", "as action spaces but Discrete(3) was provided"),
        ("agents:PredictivePPO --normalize-rewards --algo-kwargs previous_reward=true", "other rewards"),
        ("agents:PredictivePPO --algo-kwargs hiden_size=4", "hidden_size"),
    ],
)
def test_a_class_that_cannot_work_is_refused_before_any_run(flags, message, tmp_path, capsys):
    assert train(f"--env Tiger --algo pasql {flags}", tmp_path / "runs") == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line
    assert not (tmp_path / "runs").exists()


def test_a_torch_state_survives_as_arrays(tmp_path):
    state = {0: (torch.tensor(2.0), torch.ones(2, 0)), "half": [torch.ones(3, dtype=torch.bfloat16)], "n": 3}
    write_arrays(tmp_path / "state.npz", {"state": to_arrays(state)}, 1)
    restored = from_arrays(read_arrays(tmp_path / "state.npz", 1)["state"])
    torch.testing.assert_close(restored, state, rtol=0, atol=0)
    assert isinstance(restored[0], tuple)


def test_another_package_adds_the_manual_s_algorithm(tmp_path, monkeypatch, request, capsys):
    (info := tmp_path / "my_lab-1.dist-info").mkdir()
    (info / "METADATA").write_text("Name: my_lab\nVersion: 1")
    (info / "entry_points.txt").write_text(
        textwrap.dedent("""
            [pomdp_gym.algorithms]
            best-action = own_algorithm:BestAction
            broken = nowhere:Broken
        """)
    )
    for folder in (tmp_path, ROOT / "examples"):
        monkeypatch.syspath_prepend(folder)
    algorithms.cache_clear()
    request.addfinalizer(algorithms.cache_clear)
    assert train(f"{TIGER} --algo best-action --steps 600 --forgetting 0.02", tmp_path / "runs") == 0
    assert "warning: the algorithm broken (nowhere:Broken) is left out" in capsys.readouterr().err
    (folder,) = run_folders(tmp_path / "runs")
    assert list(RunConfig.read(folder).digests) == ["own_algorithm:BestAction"]
    assert main(["evaluate", str(folder)]) == 0
    always_listening = -sum(0.95**t for t in range(7))
    assert json.loads(capsys.readouterr().out)["return_mean"] == pytest.approx(always_listening)


@pytest.mark.filterwarnings("error:.*is not read")
def test_the_deep_agents_flags_reach_a_subclass_of_ours_unless_its_keywords_differ(tmp_path, lab):
    flags = f"{TIGER} --steps 10 --algo lab:MyPPO --learning-rate 0.123 --hidden-size 4 --n-steps 9"
    assert train(f"{flags} --algo-kwargs n_steps=5", tmp_path) == 0
    settings = load_run(run_folders(tmp_path)[0], allow_import=["lab"])[0].settings
    assert (settings.learning_rate, settings.hidden_size, settings.n_steps) == (0.123, 4, 5)
