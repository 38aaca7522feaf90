"""What goes wrong in a user's env or machine gives no wrong number, and costs no trained agent."""

import errno
import fcntl
import io
import os
import socket
import sys

import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from tensorboard.plugins.hparams.metadata import SESSION_START_INFO_TAG, parse_session_start_info_plugin_data

from agents import PASQL
from agents.experiments import RunRecorder, load_run
from agents.experiments.cli import main
from agents.experiments.runs.journal import Journal
from agents.experiments.sweeps.plan import plan
from tests.agents.experiments.helpers import DEEP, TIGER, numbers, run_folders, summary, train

pytestmark = pytest.mark.usefixtures("no_plots")
SHORT = "--steps 60 --episodes 2 --evaluations 0"
E = f"--env lab:E-v0 {SHORT}"
QUICK = f"{TIGER} --algo pasql --steps 60"


@pytest.mark.parametrize("algo", ["pasql", f"replay-a2c {DEEP}"], ids=["pasql", "deep"])
def test_an_env_may_seed_numpy_and_is_evaluated_side_by_side(algo, lab, tmp_path):
    assert train(f"{E} --algo {algo}".replace("episodes 2", "episodes 30"), tmp_path) == 0
    assert summary(run_folders(tmp_path)[0])["return_mean"] == 150
    assert sys.modules["lab"].E.built > 25


def test_a_model_behind_a_foreign_wrapper_trains_under_its_inner_time_limit(lab, tmp_path):
    assert train(f"--env lab:Wrap-v0 {SHORT} {DEEP}", tmp_path) == 0
    assert summary(run_folders(tmp_path)[0])["horizon"] == 100


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--algo pasql --env-kwargs fault=undefined", "the evaluation's return_mean is nan"),
        ("--algo pasql --env-kwargs fault=exit", "sys.exit(0) was called"),
        (
            "--algo stable_baselines3:DQN --env-kwargs fault=undefined --algo-kwargs buffer_size=9",
            "the reward nan",
        ),
    ],
)
def test_a_fault_in_the_env_fails_the_run(flags, message, lab, tmp_path, capsys):
    assert train(f"{E} {flags}", tmp_path) == 1
    (folder,) = run_folders(tmp_path)
    assert message in capsys.readouterr().err
    assert not (folder / "summary.json").exists()
    assert "Traceback" in (folder / "error.txt").read_text()


def test_the_seeds_that_failed_are_counted(tmp_path, crash_at, capsys):
    crash_at(30)
    assert train(f"{QUICK} --n-seeds 4 --checkpoint-seconds 0", tmp_path) == 1
    assert "over 3 of 4 seeds" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("edit", "command", "message"),
    [
        ((), "train --env lab:E-v0 --env-kwargs fault=init", "RuntimeError: no license"),
        (("REWARDS = [[1, 1]]", "REWARDS = 1 / 0"), "train --env lab:One-v0", "ZeroDivisionError"),
        (("REWARDS = [[1, 1]]", "REWARDS = ("), "train --env Tiger --wrappers lab:Double", "SyntaxError"),
        (("REWARDS = [[1, 1]]", "sys.exit(0)"), "info lab:One-v0", "sys.exit(0)"),
    ],
)
def test_an_error_in_the_user_s_module_is_one_line(
    edit, command, message, lab, tmp_path, monkeypatch, capsys
):
    lab(*edit)
    monkeypatch.chdir(tmp_path)
    assert main(command.split()) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line and "lab.py" in line
    assert not (tmp_path / "runs").exists()


@pytest.mark.parametrize(("fault", "status"), [("late", 1), ("interrupt max_episode_steps=-1", 130)])
def test_the_agent_outlives_its_evaluation(fault, status, lab, tmp_path):
    assert train(f"{E} --algo pasql --env-kwargs fault={fault}", tmp_path) == status
    assert load_run(run_folders(tmp_path)[0])[0].visits.sum() == 60


@pytest.mark.parametrize("failing_at", [30, 60])
def test_a_failed_diagnostic_costs_no_training(failing_at, tmp_path, monkeypatch):
    flags, diagnose = QUICK.replace("--evaluations 1", "--evaluations 2"), PASQL.diagnose
    assert train(flags, tmp_path / "whole") == 0
    with monkeypatch.context() as patch:
        patch.setattr(PASQL, "diagnose", lambda a: diagnose(a) if a.num_timesteps < failing_at else 1 / 0)
        assert train(flags, tmp_path / "broken") == 1
    learn, steps = PASQL.learn, []
    monkeypatch.setattr(PASQL, "learn", lambda agent, count: steps.append(count) or learn(agent, count))
    assert train(flags, tmp_path / "broken") == 0
    assert sum(steps) == 60 - failing_at
    assert numbers(tmp_path / "broken") == numbers(tmp_path / "whole")


def test_small_returns_keep_their_digits(lab, tmp_path, capsys):
    lab("[[1, 1]]", "[[1e-9, 1e-9]]")
    assert train(f"--env lab:One-v0 --algo pasql {SHORT}", tmp_path) == 0
    assert "return 8.03e-09" in capsys.readouterr().out


def test_each_hparams_column_has_one_type(tmp_path):
    (tmp_path / "sweep.toml").write_text(
        'env = "Tiger"\nalgo = ["replay-a2c", "stable_baselines3:PPO"]\n[grid]\nent_coef = [0.01, "none"]\n'
        'algo_kwargs.learning_rate = [0.1, "linear:0.1"]'
    )
    configs = [run.config for run in plan({"sweep": tmp_path / "sweep.toml"})[0]]
    configs.append(RunRecorder(tmp_path, "Tiger", "mine", settings={"ent_coef": "auto"}).config)
    types = {}
    for index, config in enumerate(configs):
        Journal(folder := tmp_path / str(index), config, []).close()
        content = EventAccumulator(str(folder)).Reload().PluginTagToContent("hparams")[SESSION_START_INFO_TAG]
        for name, value in parse_session_start_info_plugin_data(content).hparams.items():
            types.setdefault(name, set()).add(value.WhichOneof("kind"))
    assert types["ent_coef"] == types["algo_kwargs.learning_rate"] == {"number_value"}
    assert {len(kinds) for kinds in types.values()} == {1}


def test_the_help_is_whole_in_any_encoding(monkeypatch):
    monkeypatch.setattr(sys, "stdout", out := io.TextIOWrapper(io.BytesIO(), encoding="cp1252"))
    with pytest.raises(SystemExit, match="0"):
        main(["train", "--help-all"])
    out.seek(0)
    assert "--normalize-rewards" in out.read()


@pytest.mark.filterwarnings("ignore:flock")
@pytest.mark.parametrize(("host", "status"), [("elsewhere", 2), (socket.gethostname(), 0)])
def test_without_flock_only_the_same_host_takes_a_run_over(
    host, status, tmp_path, crash_at, monkeypatch, capsys
):
    def unsupported(*_):
        raise OSError(errno.ENOSYS, os.strerror(errno.ENOSYS))

    monkeypatch.setattr(fcntl, "flock", unsupported)
    crash_at(30)
    assert train(f"{QUICK} --checkpoint-seconds 0", tmp_path) == 1
    (run_folders(tmp_path)[0] / ".lock").write_text(f"{2**22 + 1}\n{host}\n")  # a process id past the last
    assert train(QUICK, tmp_path) == status
    assert ("names the host elsewhere, and this file system has no flock" in capsys.readouterr().err) == bool(
        status
    )


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("train --env Tiger --sed 1", "unknown flag '--sed'; did you mean --seed"),
        ("solve Tiger --sed 1", "unknown flag '--sed'; did you mean --seed"),
        ("solve Tiger --seed 1 --seed 2", "--seed is given 2 times"),
        ("solve Tiger --seed x", "it should be a whole number"),
        ("solve Tiger Hallway", "'Hallway' belongs to no flag"),
        ("train --env Tiger --seed", "--seed"),
        ("info", "STR"),
    ],
)
def test_every_command_reports_a_bad_flag(command, message, capsys):
    assert main(command.split()) == 2
    printed = " ".join(capsys.readouterr().err.replace("│", " ").split())
    assert message in printed
