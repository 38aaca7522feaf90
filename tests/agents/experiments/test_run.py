import csv
import errno
import json
import os
import zipfile

import pytest
import torch
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from tensorboard.plugins.hparams.metadata import SESSION_START_INFO_TAG, parse_session_start_info_plugin_data

from agents import PredictiveA2C
from agents.core.vec_env import make_vec_env
from agents.experiments import load_run
from agents.experiments.algorithms import deep
from agents.experiments.runs import checkpoint
from agents.experiments.runs.training import Training
from agents.predictive.settings import Settings
from tests.agents.experiments.helpers import (
    DEEP,
    FIRST_ALGORITHMS,
    MEASURED,
    TIGER,
    TINY,
    contents,
    numbers,
    run_folders,
    summary,
    train,
)

OFTEN = "--checkpoint-seconds 0"


def logged(folder, tag):
    with (folder / "progress.csv").open() as file:
        return {int(row["steps"]): float(row[tag]) for row in csv.DictReader(file) if row[tag]}


def test_a_run_leaves_its_folder_and_is_not_repeated(tmp_path, capsys):
    flags = TINY.replace("--evaluations 1", "--evaluations 3") + " --seed 7"
    assert train(flags, tmp_path) == 0
    (folder,), printed = run_folders(tmp_path), capsys.readouterr().out
    assert folder.relative_to(tmp_path).match("Tiger/replay-q/*/7")
    assert [path.name for path in tmp_path.iterdir()] == ["Tiger"]
    config, result = json.loads((folder / "config.json").read_text()), summary(folder)
    assert config["settings"].keys() == vars(Settings()).keys()
    assert config["format"] == 1
    assert torch.__version__.startswith(config["versions"]["torch"])  # a CUDA build adds a suffix
    expected = {"env": "Tiger", "seed": 7, "steps": 60, "discount": 0.95, "horizon": 7, "episodes": 20}
    assert result.items() >= expected.items()
    assert result["fitted_settings"]["gamma"] == 0.95
    curve = logged(folder, "eval/return_mean")
    assert (list(curve), curve[60]) == ([0, 20, 40, 60], result["return_mean"])
    assert f"return {result['return_mean']:.3f}" in printed
    assert f"tensorboard --logdir {tmp_path}" in printed

    before = contents(tmp_path)
    assert train(flags, tmp_path) == 0
    assert (contents(tmp_path), capsys.readouterr().out) == (before, printed)


def test_every_line_names_the_cell(tmp_path, capsys):
    assert train(f"{TINY} --cell gru --n-seeds 2", tmp_path) == 0
    printed = capsys.readouterr()
    assert "replay-q cell=gru: return" in printed.out
    assert "replay-q cell=gru seed 1" in printed.err


def test_measuring_a_run_changes_nothing_that_it_learns(tmp_path):
    assert train(f"{TINY} {OFTEN} --algo replay-a2c", tmp_path) == 0
    (folder,) = run_folders(tmp_path)
    settings = json.loads((folder / "config.json").read_text())["settings"]
    env = make_vec_env("POMDP/Tiger-v0", 2, env_kwargs={"max_episode_steps": 7})
    plain = PredictiveA2C("MlpLstmPolicy", env, seed=0, device="cpu", **settings).learn(60)
    torch.testing.assert_close(
        load_run(folder)[0].policy.state_dict(), plain.policy.state_dict(), rtol=0, atol=0
    )


def test_tensorboard_shows_each_step_of_a_resumed_run_once_and_its_settings(tmp_path, crash_at):
    crash_at(30)
    assert [train(f"{TINY} {OFTEN}", tmp_path) for _ in range(2)] == [1, 0]
    (folder,) = run_folders(tmp_path)
    events = EventAccumulator(str(folder)).Reload()
    for tag in ("eval/return_mean", "rollout/ep_rew_mean", "train/q_loss", "train/observation_loss"):
        assert [event.step for event in events.Scalars(tag)] == list(logged(folder, tag))
        assert [event.value for event in events.Scalars(tag)] == pytest.approx(
            list(logged(folder, tag).values())
        )
    session = parse_session_start_info_plugin_data(
        events.PluginTagToContent("hparams")[SESSION_START_INFO_TAG]
    )
    assert session.group_name == folder.parent.relative_to(tmp_path).as_posix()
    assert (session.hparams["hidden_size"].number_value, session.hparams["env"].string_value) == (4, "Tiger")


@pytest.mark.parametrize(
    "flags",
    [
        *(f"{TINY} --algo {algo}" for algo in FIRST_ALGORITHMS if algo != "pasql"),
        f"{TINY} --preset paper",
        f"{TINY} --preset paper --algo replay-a2c",
        f"{TIGER} --steps 600 --algo pasql --period 2 --window 2",
        f"{TIGER} --steps 600 --algo latent",
        f"{TIGER} --steps 600 --algo pasql --search --trial-steps 100",
    ],
    ids=lambda flags: flags.rpartition("--steps ")[2],
)
def test_a_resumed_run_equals_an_unbroken_one(flags, tmp_path, crash_at, no_plots):
    assert train(flags, tmp_path / "whole") == 0
    crash_at(30)
    assert [train(flags, tmp_path / "broken", *extra) for extra in (OFTEN.split(), [])] == [1, 0]
    (folder,) = run_folders(tmp_path / "broken")
    assert (summary(folder)["resumed_at"], summary(folder)["continued"]) == ([30], "exactly")
    assert numbers(tmp_path / "broken") == numbers(tmp_path / "whole")
    assert not {"checkpoint.npz", "error.txt"} & {path.name for path in folder.iterdir()}


@pytest.mark.parametrize(
    "flags", [f"--env popgym:popgym-RepeatPreviousEasy-v0 {DEEP}", "--env FrozenLake-v1 --algo pasql"]
)
def test_a_resumed_run_on_another_project_s_env_records_the_restart(flags, tmp_path, crash_at, no_plots):
    crash_at(30)
    assert [train(f"{flags} {MEASURED} --steps 60 {OFTEN}", tmp_path) for _ in range(2)] == [1, 0]
    (folder,) = run_folders(tmp_path)
    result = summary(folder)
    assert (result["resumed_at"], result["episodes_restarted"], result["steps"]) == ([30], True, 60)
    assert (result["discount"], result["return_mean"]) == (1, result["undiscounted_return_mean"])


@pytest.mark.parametrize("algo", [f"{DEEP} --algo replay-a2c", "--algo pasql"])
def test_a_stop_in_an_evaluation_loses_no_metric(algo, tmp_path, monkeypatch, no_plots):
    flags = f"{TIGER.replace('--evaluations 1', '--evaluations 2')} --steps 60 {algo}"
    assert train(flags, tmp_path / "whole") == 0
    evaluate = Training.evaluate
    with monkeypatch.context() as patch:
        patch.setattr(Training, "evaluate", lambda run, n: evaluate(run, n) if run.steps < 30 else 1 / 0)
        assert train(flags, tmp_path / "broken") == 1
    assert train(flags, tmp_path / "broken") == 0
    assert numbers(tmp_path / "broken") == numbers(tmp_path / "whole")


@pytest.mark.parametrize("name", ["versions", "get_host_cpu_name"])
def test_a_run_that_once_went_on_elsewhere_is_never_called_exact(name, tmp_path, crash_at, monkeypatch):
    crash_at(20)
    assert train(f"{TINY} {OFTEN}", tmp_path) == 1
    monkeypatch.setattr(checkpoint, name, lambda: {"torch": "another"})
    crash_at(40)
    assert [train(f"{TINY} {OFTEN}", tmp_path) for _ in range(2)] == [1, 0]
    result = summary(*run_folders(tmp_path))
    assert (result["resumed_at"], result["continued"]) == ([20, 40], "from its last save")
    assert not result["episodes_restarted"]


def test_a_run_whose_loss_has_a_generator_is_not_called_exact(lab, tmp_path, crash_at):
    flags = f"{TINY} {OFTEN} --auxiliaries lab:NoisyLoss"
    assert train(flags, tmp_path / "whole") == 0
    crash_at(30)
    assert [train(flags, tmp_path / "broken") for _ in range(2)] == [1, 0]
    assert numbers(tmp_path / "broken") != numbers(tmp_path / "whole")
    assert summary(*run_folders(tmp_path / "broken"))["continued"] == "from its last save"


def test_an_algorithm_cannot_call_a_run_exact_under_a_user_s_wrapper(lab, tmp_path, crash_at, monkeypatch):
    monkeypatch.setattr(deep.DeepAlgorithm, "exact", property(lambda _: True, lambda *_: None), raising=False)
    crash_at(30)
    assert [train(f"{TINY} {OFTEN} --wrappers lab:Double", tmp_path) for _ in range(2)] == [1, 0]
    assert summary(*run_folders(tmp_path))["continued"] == "from its last save"


def test_the_slides_command_reaches_their_value(tmp_path):
    behavior = "[[[0.2,0.8],[0.8,0.2]],[[0.8,0.2],[0.2,0.8]]]"
    flags = f"--env PASQL --env-kwargs max_episode_steps=-1 --algo pasql --period 2 --behavior {behavior}"
    assert train(f"{flags} --evaluations 1", tmp_path) == 0
    (folder,) = run_folders(tmp_path)
    result = summary(folder)
    assert result["episodes"] == 1000
    assert 0.9 ** result["horizon"] < 1e-6 < 0.9 ** (result["horizon"] - 1)
    assert result["return_mean"] == pytest.approx(6.793, abs=4 * result["return_stderr"])
    assert (folder / "iterates.png").read_bytes().startswith(b"\x89PNG")


def test_a_diverging_run_is_named_and_the_others_finish(tmp_path, monkeypatch, capsys):
    learn = deep.DeepAlgorithm.learn

    def poisoned(learner, pause):
        def spoil():
            pause()
            if learner.seed == 0 and learner.agent.num_timesteps == 20:
                next(learner.agent.policy.value_net.parameters()).data.fill_(float("nan"))

        learn(learner, spoil)

    monkeypatch.setattr(deep.DeepAlgorithm, "learn", poisoned)
    assert train(f"{TINY} --n-seeds 2", tmp_path) == 1
    diverged, healthy = run_folders(tmp_path)
    assert f"failed: {diverged}: training diverged at step 30" in capsys.readouterr().err
    assert not (diverged / "summary.json").exists()
    assert summary(healthy)["steps"] == 60


def test_a_full_disk_keeps_the_last_checkpoint(tmp_path, crash_at, monkeypatch, capsys):
    crash_at(30)
    assert train(f"{TINY} {OFTEN}", tmp_path) == 1
    (folder,) = run_folders(tmp_path)
    before = (folder / "checkpoint.npz").read_bytes()

    def full(descriptor):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", full)
        assert train(f"{TINY} {OFTEN}", tmp_path) == 1
    assert "No space left on device" in capsys.readouterr().err
    assert (folder / "checkpoint.npz").read_bytes() == before
    assert not list(folder.glob(".partial*"))
    assert train(TINY, tmp_path) == 0
    assert summary(folder)["resumed_at"] == [30]


def test_an_unwritable_folder_is_named(tmp_path, capsys):
    (tmp_path / "file").write_text("precious")  # permissions would not stop root
    assert train(TINY, tmp_path / "file" / "runs") == 2
    assert capsys.readouterr().err == f"error: cannot write in {tmp_path}/file/runs: Not a directory\n"
    assert (tmp_path / "file").read_text() == "precious"


def test_a_damaged_checkpoint_is_named_and_kept(tmp_path, crash_at, capsys):
    crash_at(30)
    assert train(f"{TINY} {OFTEN}", tmp_path) == 1
    (folder,) = run_folders(tmp_path)
    path, log = folder / "checkpoint.npz", (folder / "progress.csv").read_bytes()
    whole = path.read_bytes()
    with zipfile.ZipFile(path) as archive:
        largest = max(archive.infolist(), key=lambda member: member.compress_size)
    middle = largest.header_offset + largest.compress_size  # in its data, since a header has unused bytes
    for damaged in (b"", whole[:3], whole[:middle], whole[:middle] + b"\xff" * 8 + whole[middle + 8 :]):
        path.write_bytes(damaged)
        capsys.readouterr()
        assert train(TINY, tmp_path) == 1
        assert "checkpoint.npz is damaged or cut short" in capsys.readouterr().err
        assert (path.read_bytes(), (folder / "progress.csv").read_bytes()) == (damaged, log)


@pytest.mark.parametrize(
    ("change", "message"), [({"format": 2}, "upgrade pomdp-gym"), ({"algo": "window-ppo"}, "other settings")]
)
def test_a_folder_that_is_not_this_run_is_left_alone(change, message, tmp_path, crash_at, capsys):
    crash_at(10)
    assert train(f"{TINY} {OFTEN}", tmp_path) == 1
    path = run_folders(tmp_path)[0] / "config.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | change))
    before = contents(tmp_path)
    assert train(TINY, tmp_path) == 2
    assert message in capsys.readouterr().err
    assert contents(tmp_path) == before
