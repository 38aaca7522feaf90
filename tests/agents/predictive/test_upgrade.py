"""What earlier versions stored reaches today's agents. test_fixtures.py opens and continues each old run."""

import base64
import io
import json
import zipfile

import cloudpickle
import gymnasium as gym
import numpy as np
import pytest
import torch

from agents import MlpLstmPolicy, PredictiveA2C, PredictivePPO
from agents.experiments import load_run
from agents.experiments.cli import main
from agents.predictive import upgrade
from agents.predictive.settings import for_algorithm
from agents.recurrent.losses import LambdaDiscrepancy
from tests.agents.experiments.make_fixtures import FIXTURES
from tests.agents.toy_envs import TINY, weights

RELEASE = FIXTURES / "release-0.1"


def test_an_old_policy_file_opens():
    (file,) = (RELEASE / "finished" / "TMaze").rglob("agent.zip")
    agent = PredictiveA2C.load(file, policy_kwargs={"lstm_hidden_size": 4})
    np.testing.assert_array_equal(
        weights(MlpLstmPolicy.load(RELEASE / "policy.pth", "cpu")), weights(agent.policy)
    )
    with pytest.raises(ValueError, match="but the agent has 4"):
        PredictiveA2C.load(file, policy_kwargs={"lstm_hidden_size": 8})


def test_an_old_optimizers_moments_reach_their_own_parameters():
    (file,) = (RELEASE / "finished" / "CartPole-v1").rglob("agent.zip")
    agent, archive = PredictivePPO.load(file, device="cpu"), zipfile.ZipFile(file)
    for name in ("policy", "learner"):
        (flat,) = torch.load(io.BytesIO(archive.read(f"{name}.optimizer.pth")))["state"].values()
        optimizer = getattr(agent, name).optimizer
        trained = (each for each in optimizer.param_groups[0]["params"] if each in optimizer.state)
        moments = [optimizer.state[each]["exp_avg"].ravel() for each in trained]
        torch.testing.assert_close(torch.cat(moments), flat["exp_avg"])


def test_an_agent_without_the_head_for_the_ending_gains_it_and_keeps_all_its_moments():
    """With ending_coef=0 an agent has the weights that ending_given_observation=False gave it."""

    def build(**given):
        further = [Replayed]  # its parameters follow the head's
        return PredictiveA2C("MlpLstmPolicy", episodic, auxiliaries=further, planning_coef=0, **given, **TINY)

    episodic = gym.make("POMDP/TMaze-v0", length=1, episodic=True)
    old, new = build(ending_coef=0, seed=0).learn(200), build(seed=1)
    new.set_parameters(old.get_parameters())
    parameters = dict(new.policy.named_parameters())
    for name, then in old.policy.named_parameters():
        assert torch.equal(parameters[name], then)
        torch.testing.assert_close(
            *(a.learner.optimizer.state[p] for a, p in [(new, parameters[name]), (old, then)])
        )
    assert not new.policy.r_model.corrects
    assert new.learn(200).policy.r_model.correction.weight.any()


class Replayed(LambdaDiscrepancy):
    source = "replay"


def test_a_policy_subclass_that_names_its_base_by_the_old_module_opens(tmp_path):
    class Mine(MlpLstmPolicy):
        pass

    # Protocol 2 writes a module's name as a line of text.
    pickled = cloudpickle.dumps(Mine, 2).replace(b"agents.predictive.policy\n", b"agents.recurrent.policy\n")
    assert b"agents.recurrent.policy" in pickled
    (file,) = (RELEASE / "finished" / "TMaze").rglob("agent.zip")
    with zipfile.ZipFile(file) as old, zipfile.ZipFile(tmp_path / "agent.zip", "w") as new:
        data = json.loads(old.read("data"))
        data["policy_class"] = {":type:": "", ":serialized:": base64.b64encode(pickled).decode()}
        for name in old.namelist():
            new.writestr(name, json.dumps(data) if name == "data" else old.read(name))
    policy = PredictiveA2C.load(tmp_path / "agent.zip").policy
    assert type(policy).__name__ == "Mine"
    np.testing.assert_array_equal(weights(policy), weights(PredictiveA2C.load(file).policy))


@pytest.mark.parametrize(
    ("preset", "then", "kept"),
    [
        ("default", {}, []),
        ("default", {"schedule": "budget"}, ["entropy_start", "exploration_fraction", "schedule"]),
        ("default", {"ending_given_observation": False}, ["ending_given_observation"]),
        ("default", {"barrier_coef": 0.5}, ["barrier_coef", "barrier_updates"]),
        ("default", {"curiosity_coef": 0.07}, ["curiosity_coef"]),
        ("default", {"replay": "prioritized"}, ["priority_exponent"]),
        ("default", {"replay": "prioritized", "priority_exponent": 0.0}, []),
        ("default", {"lookahead_samples": 4}, ["lookahead_samples"]),
        ("default", {"predictor_max_grad_norm": 5.0}, ["predictor_max_grad_norm"]),
        ("paper", {"schedule": "budget"}, []),
    ],
)
def test_a_retired_setting_sets_a_run_apart_only_if_it_shaped_the_numbers(preset, then, kept):
    today = vars(for_algorithm("replay-a2c", preset))
    values = "adaptive", 0.6, 0.75, True, 0.0, 0.0, None, 0.0, False, 0, 800, 1.0, 0.001, 1.0
    usual = dict(zip(upgrade.RETIRED, values, strict=True))
    stored = today | usual | then
    assert upgrade.run_settings(stored) == today | {name: stored[name] for name in kept}


def test_a_retired_setting_is_refused_for_an_old_agent_too():
    with pytest.raises(ValueError, match="unknown setting 'schedule'"):
        PredictivePPO.load(FIXTURES / "commit-54eabf9/saved/deep.zip", schedule="budget")


class Fading(PredictivePPO):
    def train(self):
        self.vf_coef /= 2
        super().train()


def test_a_subclasss_run_keeps_a_setting_that_it_changed_and_opens_with_a_retired_one(tmp_path, capsys):
    command = f"train --env Tiger --algo {__name__}:Fading --steps 80 --episodes 2 --out {tmp_path}"
    command += " --algo-kwargs n_steps=5 hidden_size=4"
    assert main(f"{command} schedule=budget".split()) == 2
    assert "unknown setting 'schedule'" in capsys.readouterr().err
    assert main(command.split()) == 0
    (path,) = tmp_path.rglob("config.json")
    config = json.loads(path.read_text())
    config["settings"]["algo_kwargs"]["schedule"] = "budget"
    path.write_text(json.dumps(config))
    assert load_run(path.parent)[0].settings.vf_coef == 0.5 / 4
