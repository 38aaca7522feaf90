"""The files that earlier versions wrote, with make_fixtures.py, still open."""

import json
import shutil
from contextlib import ExitStack

import numpy as np
import pandas as pd
import pytest
import torch

from agents import PASQL, LatentAgent, PredictiveA2C, PredictivePPO, PredictiveQ, evaluate
from agents.experiments import load_run
from agents.experiments.cli import main
from agents.experiments.runs.config import RunConfig
from agents.experiments.runs.training import Training
from agents.planning import load_policy
from pomdp_gym import POMDPEnv, load_pomdp, make_model
from tests.agents.experiments.helpers import DEEP_ALGORITHMS, FIRST_ALGORITHMS, summary
from tests.agents.experiments.make_fixtures import FIXTURES

FINISHED, UNFINISHED = (sorted(FIXTURES.glob(f"*/{kind}/*/*/*/*")) for kind in ("finished", "unfinished"))
GREEDY = {
    root / path: then
    for file, root in [
        (FIXTURES / "release-0.1/greedy.json", FIXTURES),
        *((file, file.parent) for file in sorted(FIXTURES.glob("commit-*/greedy.json"))),
    ]
    for path, then in json.loads(file.read_text()).items()
}
SAVED = {"pasql.npz": PASQL, "latent.npz": LatentAgent, "deep.zip": PredictivePPO, "q.zip": PredictiveQ}
FAMILIES = {"a2c": PredictiveA2C, "ppo": PredictivePPO, "q": PredictiveQ}


@pytest.fixture(params=["commit-54eabf9", "commit-fbd6dda"])
def release(request):
    return FIXTURES / request.param


def name(path):
    return "/".join(path.relative_to(FIXTURES).parts[:5])


def acted_by_lookahead(path):
    return path.is_dir() and "lookahead_samples" in RunConfig.read(path).settings


def test_every_released_algorithm_has_a_fixture():
    released = {*FIRST_ALGORITHMS, "latent"}
    assert {RunConfig.read(folder).algo for folder in FINISHED} >= released
    assert UNFINISHED


@pytest.mark.parametrize("folder", FINISHED, ids=name)
def test_an_old_run_repeats_its_return_and_its_agent_loads(folder, capsys):
    assert main(["evaluate", str(folder)]) == 0
    if not acted_by_lookahead(folder):
        found = json.loads(capsys.readouterr().out)["return_mean"]
        assert found == pytest.approx(summary(folder)["return_mean"])
    algo, (agent, _) = RunConfig.read(folder).algo, load_run(folder)
    if algo == "pasql":
        assert PASQL.load(folder / "agent.npz").q.tolist() == agent.q.tolist()
    elif algo == "latent":
        assert load_pomdp(folder / "fitted.npz").digest == agent.model.digest
    elif algo in DEEP_ALGORITHMS:
        saved = FAMILIES[algo.split("-")[1]].load(folder / "agent.zip", device="cpu")
        torch.testing.assert_close(saved.policy.state_dict(), agent.policy.state_dict(), rtol=0, atol=0)


def test_an_old_agent_that_acted_by_lookahead_says_that_it_acts_by_its_policy():
    (folder,) = filter(acted_by_lookahead, FINISHED)
    for load in (lambda: load_run(folder), lambda: PredictiveA2C.load(folder / "agent.zip")):
        with pytest.warns(UserWarning, match="now acts by its policy"):
            load()


@pytest.mark.parametrize("path", [path for path in GREEDY if not acted_by_lookahead(path)], ids=name)
def test_an_old_agent_acts_and_predicts_as_it_did(path):
    agent, then = load_run(path)[0] if path.is_dir() else SAVED[path.name].load(path), GREEDY[path]
    observations, state = np.array(then["observations"]), None
    for observation, actions in zip(observations, then["actions"], strict=True):
        # They were recorded with every action allowed.
        has_masks = getattr(agent, "needs_masks", False)
        masks = {"action_masks": np.ones((len(observation), agent.action_space.n))} if has_masks else {}
        chosen, state = agent.predict(observation, state, deterministic=True, **masks)
        assert chosen.tolist() == actions
        if hasattr(agent, "with_reward"):
            state = agent.with_reward(state, np.ones(len(observation)))
    if "trace" in then:
        trace = agent.trace(list(observations[:, 0]), [actions[0] for actions in then["actions"][:-1]])
        for field, values in then["trace"].items():
            np.testing.assert_allclose(getattr(trace, field)[-1], values, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("folder", UNFINISHED, ids=name)
def test_an_old_checkpoint_continues_with_what_it_has_learned(folder, tmp_path, no_plots):
    copy, config = shutil.copytree(folder, tmp_path / "run"), RunConfig.read(folder)
    with ExitStack() as cleanup:
        training = Training(copy, 10, lambda steps: False, cleanup)
        agent, stopped_at = training.algorithm.agent, training.steps
        if config.algo == "latent":
            assert agent.model.n_states > 1
        elif config.algo == "pasql":
            assert agent.q.tobytes() in stored_bytes(folder)
        else:
            stored = stored_bytes(folder)
            assert all(each.detach().numpy().tobytes() in stored for each in agent.policy.parameters())
        training.run()
    steps = config.protocol["steps"]
    assert steps / 2 <= stopped_at < steps
    assert (summary(copy)["resumed_at"], summary(copy)["steps"]) == ([stopped_at], steps)


def stored_bytes(folder):
    with np.load(folder / "checkpoint.npz") as arrays:
        return b"".join(array.tobytes() for array in arrays.values())


def test_an_old_agent_that_awaits_its_evaluation_is_not_trained_again(release, tmp_path):
    (old,) = release.glob("unevaluated/*/*/*/0")
    copy = shutil.copytree(old, tmp_path / "run")
    assert main(["train", "--resume", str(copy)]) == 0
    assert summary(copy)["steps"] == 60
    assert (copy / "agent.zip").read_bytes() == (old / "agent.zip").read_bytes()


def test_a_q_agent_from_before_advantage_learning_has_the_values_that_its_own_code_gave():
    trace = PredictiveQ.load(FIXTURES / "commit-fbd6dda/saved/q.zip").trace([0], [])
    np.testing.assert_allclose(
        trace.action_values[0], [-3.2016539573669434, -14.566750526428223, -3.3966569900512695], atol=1e-5
    )


def test_an_old_policy_loads(release):
    policy = PredictivePPO.load(release / "saved/deep.zip", device="cpu").policy
    saved = type(policy).load(release / "saved/policy.pth", device="cpu")
    torch.testing.assert_close(saved.state_dict(), policy.state_dict(), rtol=0, atol=0)


def test_old_models_load(release):
    assert load_pomdp(release / "saved/model.npz").digest == make_model("TMaze", length=2).digest
    assert load_pomdp(release / "saved/model.pomdp").digest == make_model("Tiger").digest


@pytest.mark.parametrize("file", ["policy.alpha", "policy.pg"])
def test_an_old_plan_plays_tiger_at_its_known_value(release, file):
    tiger = make_model("Tiger")
    result = evaluate(load_policy(release / "plan" / file, tiger), POMDPEnv(tiger), 2000, seed=0, horizon=200)
    assert result.mean == pytest.approx(19.37, abs=4 * result.stderr)


def test_an_old_report_is_redrawn_with_its_numbers(release, tmp_path):
    assert main(["report", str(release / "report"), "--out", str(tmp_path), "--baseline", "latent"]) == 0
    # Scores across envs are written only where the methods share their envs.
    for file in ["table.csv", "comparison.csv", *(each.name for each in release.glob("report/scores.csv"))]:
        then = pd.read_csv(release / "report" / file)
        pd.testing.assert_frame_equal(pd.read_csv(tmp_path / file)[then.columns], then)


def test_an_old_recorded_run_is_reported(release, tmp_path):
    (folder,) = release.glob("recorded/*/*/*/0")
    assert main(["report", str(folder), "--out", str(tmp_path), "--planner-iterations", "1"]) == 0
    assert pd.read_csv(tmp_path / "table.csv").return_mean[0] == pytest.approx(summary(folder)["return_mean"])
