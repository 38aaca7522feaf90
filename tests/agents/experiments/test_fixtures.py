"""Runs written by earlier versions, from make_fixtures.py, still open."""

import json
import shutil

import numpy as np
import pytest
import torch

from agents import PASQL, PredictiveA2C, PredictivePPO
from agents.experiments import load_run
from agents.experiments.cli import main
from agents.experiments.runs.config import RunConfig
from agents.experiments.sweeps.lifeline import hold_lifeline
from agents.experiments.sweeps.worker import Assignment, RunState, execute
from tests.agents.experiments.helpers import FIRST_ALGORITHMS, summary
from tests.agents.experiments.make_fixtures import FIXTURES

FINISHED, UNFINISHED = (sorted(FIXTURES.glob(f"*/{kind}/*/*/*/*")) for kind in ("finished", "unfinished"))
GREEDY = json.loads((FIXTURES / "release-0.1" / "greedy.json").read_text())


def name(folder):
    return "/".join(folder.relative_to(FIXTURES).parts[:-2])


def test_every_algorithm_has_a_fixture():
    assert {RunConfig.read(folder).algo for folder in FINISHED} >= set(FIRST_ALGORITHMS)
    assert UNFINISHED


@pytest.mark.parametrize("folder", FINISHED, ids=name)
def test_an_old_run_repeats_its_return_and_its_agent_loads(folder, capsys):
    assert main(["evaluate", str(folder)]) == 0
    assert json.loads(capsys.readouterr().out)["return_mean"] == pytest.approx(summary(folder)["return_mean"])
    config, (agent, _) = RunConfig.read(folder), load_run(folder)
    if config.algo == "pasql":
        assert PASQL.load(folder / "agent.npz").q.tolist() == agent.q.tolist()
    else:
        saved = (PredictiveA2C if config.algo.endswith("a2c") else PredictivePPO).load(
            folder / "agent.zip", device="cpu"
        )
        torch.testing.assert_close(saved.policy.state_dict(), agent.policy.state_dict(), rtol=0, atol=0)


@pytest.mark.parametrize("path", GREEDY)
def test_an_old_agent_acts_and_predicts_as_it_did(path):
    (agent, _), then = load_run(FIXTURES / path), GREEDY[path]
    observations, state = np.array(then["observations"]), None
    for observation, actions in zip(observations, then["actions"], strict=True):
        chosen, state = agent.predict(observation, state, deterministic=True)
        assert chosen.tolist() == actions
    if "trace" in then:
        trace = agent.trace(list(observations[:, 0]), [actions[0] for actions in then["actions"][:-1]])
        for field, values in then["trace"].items():
            np.testing.assert_allclose(getattr(trace, field)[-1], values, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("folder", UNFINISHED, ids=name)
def test_an_old_checkpoint_continues(folder, tmp_path, no_plots):
    copy = shutil.copytree(folder, tmp_path / "run")
    with hold_lifeline(tmp_path) as (lifeline, _):
        assert execute(Assignment(0, copy, lifeline, checkpoint_seconds=10)) == RunState("finished")
    assert (summary(copy)["resumed_at"], summary(copy)["steps"]) == ([30], 60)
