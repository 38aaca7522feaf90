"""The agents behave as SB3 users expect."""

import base64
import io
import json
import zipfile

import gymnasium as gym
import numpy as np
import pytest
import torch
from stable_baselines3 import A2C
from stable_baselines3.common.callbacks import BaseCallback, CheckpointCallback, EvalCallback
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.monitor import Monitor
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from agents import MlpLstmPolicy, PredictiveA2C, PredictivePPO, RecurrentA2C, evaluate
from tests.agents.toy_envs import TINY, Calls, Counter, weights

SHOPPING = "POMDP/Shopping-v0"
every = pytest.mark.parametrize("algorithm", [RecurrentA2C, PredictiveA2C, PredictivePPO])


@every
def test_a_loaded_agent_acts_the_same_and_learns_on(algorithm, tmp_path):
    agent = algorithm("MlpLstmPolicy", SHOPPING, seed=0, **TINY).learn(200)
    agent.save(tmp_path / "agent")
    generator = torch.get_rng_state()
    loaded = algorithm.load(tmp_path / "agent")
    assert torch.equal(generator, torch.get_rng_state())
    assert loaded.settings == agent.settings
    np.testing.assert_array_equal(*(evaluate(each, SHOPPING, 20).returns for each in (agent, loaded)))

    loaded.set_env(gym.make(SHOPPING))
    for continued in (loaded, algorithm.load(tmp_path / "agent.zip", gym.make(SHOPPING))):
        continued.learn(200, reset_num_timesteps=False)
        assert continued.num_timesteps == 400
        assert (weights(continued.policy.dynamics) != weights(agent.policy.dynamics)).any()


def test_a_saved_agent_is_small_and_names_no_module_of_ours():
    file = io.BytesIO()
    PredictiveA2C("MlpLstmPolicy", SHOPPING, targets="reference", **TINY).learn(200).save(file)
    data = json.loads(zipfile.ZipFile(file).read("data"))
    pickles = [
        base64.b64decode(v[":serialized:"]) for v in data.values() if isinstance(v, dict) and ":type:" in v
    ]
    assert pickles
    assert not any(b"agents" in pickled or b"pomdp_gym" in pickled for pickled in pickles)
    assert len(file.getvalue()) < 100_000


def test_load_refuses_other_algorithms_newer_formats_and_broken_files(tmp_path):
    PredictivePPO("MlpLstmPolicy", SHOPPING, **TINY).save(tmp_path / "ppo")
    A2C("MlpPolicy", "CartPole-v1", device="cpu").save(tmp_path / "stock")
    for name in ("ppo", "stock"):
        with pytest.raises(ValueError, match="does not hold an agent that PredictiveA2C can load"):
            PredictiveA2C.load(tmp_path / name)
    with zipfile.ZipFile(tmp_path / "new.zip", "w") as archive:
        archive.writestr("data", json.dumps({"family": "a2c", "format": 99}))
    with pytest.raises(ValueError, match="upgrade"):
        PredictiveA2C.load(tmp_path / "new")
    (tmp_path / "cut.zip").write_bytes((tmp_path / "ppo.zip").read_bytes()[:999])
    with pytest.raises(ValueError, match="not a whole saved agent"):
        PredictivePPO.load(tmp_path / "cut")


def test_load_checks_its_keywords_and_the_kind_of_agent(tmp_path):
    PredictiveA2C("MlpLstmPolicy", SHOPPING, **TINY).save(path := tmp_path / "agent")
    assert PredictiveA2C.load(path, device="cpu", verbose=0, planning_coef=0.5).settings.planning_coef == 0.5
    with pytest.raises(ValueError, match="did you mean planning_coef"):
        PredictiveA2C.load(path, planing_coef=0.5)
    with pytest.raises(ValueError, match=r"use PredictiveA2C\.load"):
        RecurrentA2C.load(path)


def test_a_schedule_need_not_be_hashable():
    schedule = np.polynomial.Polynomial([0.001, 0.002])
    agent = PredictiveA2C("MlpLstmPolicy", SHOPPING, learning_rate=schedule, **TINY).learn(
        40, log_interval=None
    )
    assert agent.logger.name_to_value["train/learning_rate"] == pytest.approx(0.003)


def test_a_policy_of_any_size_saves_and_loads_alone(tmp_path):
    agent = PredictivePPO(
        "MlpLstmPolicy", SHOPPING, policy_kwargs={"lstm_hidden_size": 12, "n_lstm_layers": 3}
    )
    agent.policy.save(tmp_path / "policy")
    loaded = MlpLstmPolicy.load(tmp_path / "policy", "cpu")
    assert (loaded.dynamics.rnn.hidden_size, loaded.dynamics.rnn.num_layers) == (12, 3)
    np.testing.assert_array_equal(weights(loaded), weights(agent.policy))


@pytest.mark.parametrize(
    ("algorithm", "given"),
    [
        (RecurrentA2C, {}),
        (PredictiveA2C, {"replay": "queues"}),
        (PredictivePPO, {"targets": "reference", "joint": True}),
    ],
)
def test_a_checkpoint_continues_exactly(algorithm, given):
    file, env_state = io.BytesIO(), {}

    class Checkpoint(BaseCallback):
        def _on_step(self):
            return True

        def _on_rollout_start(self):
            if self.model.num_timesteps == 160:
                torch.save(self.model.state_dict(), file)
                env_state.update(self.training_env.state_dict())

    unbroken = algorithm("MlpLstmPolicy", SHOPPING, seed=0, **given, **TINY).learn(400, Checkpoint())
    resumed = algorithm("MlpLstmPolicy", SHOPPING, seed=1, **given, **TINY)
    resumed.env.load_state_dict(env_state)
    resumed.load_state_dict(torch.load(io.BytesIO(file.getvalue()), weights_only=True))
    resumed.learn(240, reset_num_timesteps=False)
    np.testing.assert_array_equal(weights(resumed.policy), weights(unbroken.policy))


@pytest.mark.parametrize("algorithm", [PredictiveA2C, PredictivePPO])
def test_callbacks_schedules_and_a_log_that_includes_the_last_update(algorithm, tmp_path):
    env = Monitor(gym.make(SHOPPING))
    paths = {"best_model_save_path": tmp_path, "log_path": tmp_path}
    evaluation = EvalCallback(env, n_eval_episodes=1, eval_freq=30, verbose=0, **paths)
    agent = algorithm(
        "MlpLstmPolicy", SHOPPING, learning_rate=lambda left: left / 8, tensorboard_log=str(tmp_path), **TINY
    )
    agent.learn(160, [evaluation, CheckpointCallback(40, tmp_path)], progress_bar=True)
    assert algorithm.load(tmp_path / "rl_model_80_steps").num_timesteps == 80
    best, played = algorithm.load(tmp_path / "best_model"), []
    assert best.num_timesteps == 60 * (1 + np.argmax(evaluation.evaluations_results))
    evaluate_policy(best, env, n_eval_episodes=1, callback=lambda step, _: played.append(step))
    assert played[-1]["states"].previous_action == played[-1]["actions"]
    log = EventAccumulator(str(tmp_path / f"{algorithm.__name__}_1")).Reload()
    last = log.Scalars("train/learning_rate")[-1]
    assert (last.step, last.value) == (160, 0.25 / 8)
    losses = {f"train/{name}_loss" for name in ("policy", "value", "observation", "reward")}
    assert losses | {"train/explained_variance", "time/fps", "rollout/ep_rew_mean"} <= set(
        log.Tags()["scalars"]
    )


def test_a_callback_can_stop_learning():
    agent = PredictiveA2C("MlpLstmPolicy", SHOPPING, **TINY)
    assert agent.learn(400, lambda *_: agent.num_timesteps < 50).num_timesteps == 50


def test_the_state_carries_the_previous_action_which_a_caller_can_override():
    agent = PredictiveA2C("MlpLstmPolicy", SHOPPING, seed=0)
    proposed, state = agent.predict(4)
    for taken, given in [
        (proposed, state),
        ((proposed + 1) % 6, agent.policy.with_action(state, (proposed + 1) % 6)),
    ]:
        _, after = agent.predict(2, given)
        np.testing.assert_allclose(after.memory[0, 0], agent.trace([4, 2], [taken]).i_states[1], atol=1e-6)
    _, restarted = agent.predict(4, after, episode_start=np.array([True]))
    np.testing.assert_array_equal(restarted.memory, state.memory)


@pytest.mark.parametrize(("observation", "message"), [(5, "outside"), (-1, "outside"), ((4, {}), "unpack")])
def test_predict_refuses_what_is_no_observation(observation, message):
    with pytest.raises(ValueError, match=message):
        PredictiveA2C("MlpLstmPolicy", SHOPPING).predict(observation)


@pytest.mark.parametrize(
    "state", [(1, 2), np.zeros(3), (np.zeros((2, 2, 8)), [0]), (np.zeros((1, 2, 8)), [6])]
)
def test_a_state_that_is_none_of_ours_gets_a_message(state):
    with pytest.raises(ValueError, match="the state should be"):
        PredictiveA2C("MlpLstmPolicy", SHOPPING, **TINY).predict(0, state)


def test_a_gymnasium_vector_env_is_refused_with_the_fix():
    with pytest.raises(ValueError, match="pass the env's id with n_envs"):
        PredictivePPO("MlpLstmPolicy", gym.make_vec(SHOPPING, 2))


def test_names_stand_for_numbers_in_a_trace():
    agent = PredictiveA2C("MlpLstmPolicy", "POMDP/Tiger-v0", **TINY)
    model = agent.env.model
    named = agent.trace([None, model.observation_names[1]], [model.action_names[2]])
    np.testing.assert_array_equal(named.i_states, agent.trace([2, 1], [2]).i_states)
    with pytest.raises(ValueError, match="there is no action 'roar'"):
        agent.trace([None, 0], ["roar"])


def test_a_setting_is_one_value_under_two_names_and_is_checked_when_it_is_set(tmp_path):
    agent = PredictivePPO("MlpLstmPolicy", SHOPPING, n_epochs=3, **TINY)
    agent.ent_coef, agent.planning_coef = 0.25, 0
    assert (agent.n_epochs, agent.settings.ent_coef, agent.settings.planning_coef) == (3, 0.25, 0)
    assert agent.learn(40, log_interval=None).logger.name_to_value["train/ent_coef"] == 0.25
    with pytest.raises(ValueError, match=r"gamma is 1\.5"):
        agent.gamma = 1.5
    agent.save(tmp_path / "agent")
    assert PredictivePPO.load(tmp_path / "agent").settings == agent.settings


@pytest.mark.parametrize("use", ["evaluate its env", "evaluate its VecEnv", "reset", "raw reset", "callback"])
def test_no_episode_goes_on_in_an_env_that_someone_else_has_used(use):
    env = Counter(length=5, terminates=True)
    agent = PredictiveA2C("MlpLstmPolicy", env, seed=0, **TINY | {"n_steps": 3}).learn(3)
    if use == "reset":
        agent.env.reset()
    elif use == "raw reset":
        env.reset()
    elif use != "callback":
        evaluate(agent, agent.env if "VecEnv" in use else env, episodes=1, horizon=1)
    once = Calls(start=lambda _: agent.num_timesteps == 3 and agent.env.reset())
    agent.learn(12, once if use == "callback" else None, reset_num_timesteps=False)
    n_whole = 3 if "evaluate" in use else 2  # evaluate plays a copy, so the open episode is not lost
    histories = [each.codes[:, 0].tolist() for each in agent.learner.store.histories]
    assert histories == [[0, 1, 2, 3, 4, 5]] * n_whole
