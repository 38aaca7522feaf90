"""Which runs are the same run."""

import json
import shutil
import sys
from dataclasses import dataclass, field, replace

import pytest

from agents.experiments import RunRecorder, load_run
from agents.experiments.algorithms.pasql import PASQLAlgorithm
from agents.experiments.cli import main
from agents.experiments.flags import parse_flags
from agents.experiments.runs.config import RunConfig
from agents.experiments.sources import source_digest
from agents.experiments.sweeps.plan import plan
from agents.tabular.settings import PASQLSettings
from pomdp_gym import make_model
from pomdp_gym.registration import DOMAINS
from tests.agents.experiments.helpers import MEASURED, TIGER, TINY, contents, run_folders, summary, train
from tests.agents.experiments.make_fixtures import FIXTURES

pytestmark = pytest.mark.usefixtures("no_plots")
PASQL = f"{MEASURED} --algo pasql --steps 60"
TEN_STEPS = sum(0.95**t for t in range(10))
UNFINISHED = FIXTURES / "release-0.1" / "unfinished"


def planned(**flags):
    (run,) = plan({"env": "Tiger", **flags})[0]
    return run


def test_an_edited_model_is_a_new_run_and_is_not_averaged_with_the_old(lab, tmp_path, capsys):
    assert train(f"--env lab:One-v0 {PASQL}", tmp_path) == 0
    (old,) = run_folders(tmp_path)
    lab("REWARDS = [[1, 1]]", "REWARDS = [[2, 2]]")
    assert train(f"--env lab:One-v0 {PASQL} --n-seeds 2", tmp_path) == 0
    assert f"return {2 * TEN_STEPS:.3f} ± 0.000 over 2 seeds" in capsys.readouterr().out
    new = [RunConfig.read(folder) for folder in run_folders(tmp_path) if folder != old]
    assert len(new) == 2
    assert RunConfig.read(old).env_identity != new[0].env_identity == new[1].env_identity
    with pytest.warns(UserWarning, match="lab:One-v0 changed after"):
        load_run(old)


def test_an_edit_that_leaves_a_model_as_it_was_is_no_new_run(lab):
    before = planned(env="lab:One-v0").folder
    lab("return 2 * reward", "return 3 * reward")
    assert planned(env="lab:One-v0").folder == before
    lab("REWARDS), 10)", "REWARDS), 11)")  # its time limit
    assert planned(env="lab:One-v0").folder != before


@pytest.mark.parametrize(
    "flags",
    [
        {"env": "lab:E-v0"},
        {"env": "lab:short_lake"},
        {"wrappers": ["lab:Double"]},
        {"algo": "lab:Counting"},
        {"algo": "stable_baselines3:PPO", "algo_kwargs": ["policy_kwargs.activation_fn=lab:Mine"]},
    ],
    ids=str,
)
def test_edited_code_is_a_new_run_but_a_comment_is_not(lab, flags):
    before = planned(**flags).folder
    lab("import sys\n", "import sys  # for exit\n\n")
    assert planned(**flags).folder == before
    lab("return 2 * reward", "return 3 * reward")
    assert planned(**flags).folder != before


def test_the_digest_follows_the_user_s_imports_and_runs_none(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    (package := tmp_path / "mine").mkdir()
    (package / "__init__.py").write_text("raise SystemExit")
    (package / "cell.py").write_text("import numpy\nfrom . import sizes\ndef f():\n    import beside")
    digests = set()
    for size, rate in ((1, 1), (2, 1), (2, 2)):
        (package / "sizes.py").write_text(f"SIZE = {size}")
        (tmp_path / "beside.py").write_text(f"RATE = {rate}")
        digests.add(source_digest("mine.cell:Cell"))
    assert len(digests) == 3
    assert source_digest("sb3_contrib:RecurrentPPO") is None


def test_a_loaded_module_keeps_the_digest_of_the_code_that_runs(lab):
    import lab as module

    before = source_digest("lab:Double")
    lab("return 2 * reward", "return 3 * reward")
    sys.modules["lab"] = module  # as in a notebook that did not reload it
    assert source_digest("lab:Double") == before


def test_an_edited_built_in_domain_is_a_new_run(tmp_path, monkeypatch):
    assert train(f"--env Tiger {PASQL}", tmp_path) == 0

    def edited():
        return replace(model, discount=0.5)

    model, edited.__module__ = make_model("Tiger"), "pomdp_gym.domains.tiger"
    monkeypatch.setitem(DOMAINS, "POMDP/Tiger-v0", edited)
    assert [train(f"--env Tiger {PASQL}", tmp_path) for _ in range(2)] == [0, 0]
    assert sorted(summary(folder)["discount"] for folder in run_folders(tmp_path)) == [0.5, 0.95]


@pytest.mark.parametrize(
    ("algo", "name", "value"),
    [
        ("replay-a2c", "clip_range", 0.3),
        ("replay-a2c", "period", 2),
        ("recurrent-ppo", "reference_megabytes", 1),
        ("pasql", "preset", "paper"),
        ("pasql", "device", "cuda"),
        ("pasql", "trial_steps", 77),
        ("stable_baselines3:DQN", "window_size", 2),
        ("stable_baselines3:DQN", "learning_rate", 0.1),
    ],
)
def test_a_setting_that_nothing_reads_is_named_and_makes_no_new_run(algo, name, value):
    with pytest.warns(UserWarning, match=f"{name} is not read by {algo}"):
        assert planned(algo=algo, **{name: value}) == planned(algo=algo)


def test_training_opens_no_window():
    with pytest.warns(UserWarning, match="render_mode=human is ignored"):
        assert planned(env_kwargs=["render_mode=human"]) == planned()


def test_a_setting_that_is_newer_than_a_run_takes_its_former_value(tmp_path, monkeypatch):
    @dataclass(frozen=True)
    class Later(PASQLSettings):
        new: bool = field(default=True, metadata={"formerly": False})

    old = planned(algo="pasql", out=tmp_path)
    old.config.create(old.folder, None)
    monkeypatch.setattr(PASQLAlgorithm, "settings_class", Later)
    assert RunConfig.read(old.folder).settings["new"] is False
    assert planned(algo="pasql", out=tmp_path, new=False).folder == old.folder
    assert planned(algo="pasql", out=tmp_path).folder != old.folder


def test_a_recorder_finds_its_released_run():
    out = FIXTURES / "commit-54eabf9" / "recorded"
    assert RunRecorder(out, "Tiger", "listener", settings={"steps": 10}, episodes=2).finished


def test_the_order_of_wrappers_counts_and_they_are_applied_again(lab, tmp_path):
    for words in ("lab:Bonus amount=2 lab:Double", "lab:Double lab:Bonus amount=2"):
        assert train(f"--env lab:One-v0 {PASQL} --wrappers {words}", tmp_path) == 0
    folders = sorted(run_folders(tmp_path), key=lambda folder: summary(folder)["return_mean"])
    assert [summary(f)["return_mean"] for f in folders] == pytest.approx([4 * TEN_STEPS, 6 * TEN_STEPS])
    _, env = load_run(folders[0])
    env.reset()
    assert env.step(0)[1] == 4


def test_the_same_settings_find_a_released_folder():
    folders = list(UNFINISHED.glob("Tiger/pasql/*/0"))
    assert folders
    for folder in folders:
        config = RunConfig.read(folder)
        given = {**config.settings, **config.protocol, **(config.window or {})}
        given = {name: value for name, value in given.items() if name not in config.unread_settings}
        given |= {"env": config.env, "env_kwargs": config.env_kwargs, "algo": config.algo}
        assert planned(out=UNFINISHED, **given).folder == folder


@pytest.mark.filterwarnings("ignore:replay_batch_size is not read")
@pytest.mark.parametrize("algo", ["replay-a2c", "window-ppo", "recurrent-ppo", "belief-a2c"])
def test_a_released_run_with_a_deleted_heuristic_is_not_taken_for_todays(algo):
    flags, out = parse_flags(f"{TINY} --algo {algo}".split(), "train"), FIXTURES / "commit-54eabf9/unfinished"
    assert list(out.glob(f"Tiger/{algo}/*/0/checkpoint.npz"))
    assert not planned(**flags, out=out).folder.exists()


def test_a_released_command_continues_its_run_and_adds_seeds_beside_it(tmp_path):
    old = shutil.copytree(UNFINISHED / "Tiger/pasql/7becbfc205", tmp_path / "Tiger/pasql/renamed")
    assert train(f"{TIGER} --algo pasql --steps 60 --n-seeds 2", tmp_path) == 0
    assert [summary(folder)["resumed_at"] for folder in (old / "0", old / "1")] == [[30], []]


def test_resume_continues_released_runs_with_their_stored_settings(tmp_path, capsys):
    for place in ("Tiger/pasql", "coin"):
        shutil.copytree(UNFINISHED / place, tmp_path / "any depth" / place)
    configs = {folder: (folder / "config.json").read_bytes() for folder in run_folders(tmp_path)}
    assert main(["train", "--resume", str(tmp_path), "--steps", "100"]) == 2
    assert "leave out steps" in capsys.readouterr().err
    assert main(["train", "--resume", str(tmp_path)]) == 0
    assert {folder: (folder / "config.json").read_bytes() for folder in run_folders(tmp_path)} == configs
    assert {(summary(f)["steps"], *summary(f)["resumed_at"], summary(f)["continued"]) for f in configs} == {
        (60, 30, "from its last save")
    }
    before = contents(tmp_path)
    assert main(["train", "--resume", str(tmp_path)]) == 0
    assert contents(tmp_path) == before


def test_resume_imports_only_what_is_allowed_and_unchanged(lab, tmp_path, crash_at, capsys):
    crash_at(30)
    assert train(f"--env Tiger {PASQL} --wrappers lab:Double --checkpoint-seconds 0", tmp_path) == 1
    resume = ["train", "--resume", str(tmp_path)]
    lab()
    assert main(resume) == 2
    assert "give --allow-import lab" in capsys.readouterr().err
    assert "lab" not in sys.modules
    lab("2 * reward", "3 * reward")
    assert main([*resume, "--allow-import", "lab"]) == 1
    assert "lab:Double changed after this run was planned" in capsys.readouterr().err
    lab("3 * reward", "2 * reward")
    assert main([*resume, "--allow-import", "lab"]) == 0


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda mark: {"env": "os:mkdir", "env_kwargs": {"path": mark}}, "give --allow-import os"),
        (lambda mark: {"wrappers": {"os:mkdir": {"path": mark}}}, "not a subclass of Wrapper"),
        (lambda mark: {"wrappers": 3}, "damaged: its wrappers is 3"),
    ],
)
def test_a_config_cannot_have_an_installed_function_called(change, message, tmp_path):
    folder = shutil.copytree(next(FIXTURES.glob("format-1/finished/Tiger/pasql/*/0")), tmp_path / "run")
    path, mark = folder / "config.json", tmp_path / "called"
    path.write_text(json.dumps(json.loads(path.read_text()) | change(str(mark))))
    with pytest.raises(ValueError, match=message):
        load_run(folder)
    assert not mark.exists()
