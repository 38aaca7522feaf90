import os
import re
import shutil
import subprocess
import sys
from dataclasses import fields
from importlib.metadata import distribution

import pytest

from agents.experiments.cli import main
from agents.experiments.env_spec import parse_env_kwargs
from agents.experiments.flags import parse_flags
from agents.experiments.options import Execution, Protocol, RunSelection, WindowSettings
from agents.experiments.sweeps.plan import plan
from agents.predictive.settings import Settings, for_algorithm
from agents.tabular.settings import PASQLSettings
from tests.agents.experiments.helpers import ROOT, train


def configs(flags, *words):
    return [run.config for run in plan(parse_flags([*flags.split(), *map(str, words)], "train"))[0]]


def from_toml(tmp_path, text, flags=""):
    (tmp_path / "sweep.toml").write_bytes(text.encode())
    return configs(flags, "--sweep", tmp_path / "sweep.toml")


def test_every_setting_is_a_documented_flag(capsys):
    with pytest.raises(SystemExit):
        main(["train", "--help-all"])
    text = " ".join(capsys.readouterr().out.replace("│", " ").split())
    for options in (RunSelection, Protocol, Execution, WindowSettings, Settings, PASQLSettings):
        for field in fields(options):
            assert f"--{field.name.replace('_', '-')}" in text
    assert "--n-seeds INT How many consecutive seeds to run. (default: 1)" in text


@pytest.mark.parametrize("args", [["--help"], ["-h"], ["--env", "Tiger", "--gamma", "0.9", "--help"]])
def test_the_help_shows_a_dozen_flags_and_the_way_to_the_rest(capsys, args):
    with pytest.raises(SystemExit, match="0"):
        main(["train", *args])
    text = capsys.readouterr().out
    shown = re.findall(r"^\W (--[\w-]+)", text, re.MULTILINE)
    assert len(shown) == 12
    assert {"--env", "--algo", "--steps", "--cell", "--out"} <= set(shown)
    assert "--help-all" in text


def test_help_loads_no_heavy_library():
    command = [sys.executable, "-X", "importtime", "train.py", "--help"]
    log = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=True).stderr
    loaded = {line.rpartition("|")[2].strip() for line in log.splitlines()}
    assert "tyro" in loaded
    assert not loaded & {"numpy", "pydantic", "torch", "numba", "pandas", "scipy", "gymnasium"}


def test_flags_override_the_preset_even_with_a_default_value():
    default, flags = Settings().reward_coef, "--env Shopping --algo replay-a2c --preset paper"
    (config,) = configs(f"{flags} --reward-coef {default} --ent-coef None")
    assert config.settings == vars(for_algorithm("replay-a2c", "paper", reward_coef=default, ent_coef=None))
    assert config.settings != configs(flags)[0].settings


def test_spelling_does_not_make_a_new_run():
    first = configs("--env Shopping --steps 250000 --vf-coef 1 --env-kwargs width=3 episodic=True")
    second = configs(
        "--env pomdp_gym:POMDP/Shopping-v0 shopping --algo REPLAY-Q --steps 2.5e5 --vf_coef=1.0 "
        "--env-kwargs episodic=true width=3 --jobs 2 --checkpoint-seconds 1"
    )
    assert [config.folder for config in first] == [config.folder for config in second]


def test_each_changed_setting_has_its_own_folder():
    changes = [
        "",
        "--steps 5",
        "--gamma 0.5",
        "--env-kwargs width=3",
        "--episodes 7",
        "--window-size 2",
        "--no-anneal",
    ]
    folders = {configs(f"--env Shopping --algo window-ppo {change}")[0].folder for change in changes}
    assert len(folders) == len(changes)


def test_a_mixed_sweep_gives_each_algorithm_its_own_settings():
    runs = configs(
        "--env Tiger Hallway --algo pasql replay-ppo --period 3 --gamma 0.5 --seed 100 --n-seeds 2"
    )
    assert [run.seed for run in runs] == [100] * 4 + [101] * 4
    assert {(run.algo, run.settings.get("period"), run.settings["gamma"]) for run in runs} == {
        ("pasql", 3, 0.5),
        ("replay-ppo", None, 0.5),
    }


def test_env_kwargs_are_typed():
    words = ["a=1", "b=-0.5", "c=False", "d=none", "e=[1, 2]", "f=x=y", "max-episode-steps=-1"]
    expected = {"a": 1, "b": -0.5, "c": False, "d": None, "e": [1, 2], "f": "x=y", "max_episode_steps": -1}
    assert parse_env_kwargs(words) == expected


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("", "name an env"),
        ("--env Shoping", "did you mean Shopping"),
        ("--env Tiger --algo replay-a3c", "did you mean replay-a2c"),
        ("--env Tiger --stesp 5", "did you mean --steps"),
        ("--env Tiger --steps 1.5", "a whole number"),
        ("--env Tiger --steps 0", "at least 1"),
        ("--env Tiger --steps 1 2", "belongs to no flag"),
        ("--env Tiger --learning-rate nan", "a number"),
        ("--env Tiger --cell rnn", "one of lstm, gru"),
        ("--env Tiger --env Hallway", "given 2 times"),
        ("--env Tiger --n-seeds 1e9", "the limit is 100,000"),
        ("--env Tiger --env-kwargs width", "key=value"),
        ("--env Tiger --jobs 2 --scheduler tcp://127.0.0.1:1", "not both"),
        ("--env Tiger --device gpu", "device 'gpu'"),
        ("--env Tiger Shopping --env-kwargs width=3", "Tiger-v0: got an unexpected keyword"),
        ("--env Tiger --env-kwargs discount=1 max_episode_steps=-1", "give a horizon"),
        ("--env Tiger --algo pasql --behavior [[[0.5,0.5]]]", "behavior"),
        ("--env FrozenLake-v1 --env-kwargs slippery=1", "cannot make FrozenLake-v1"),
        ("--env CartPole-v1 --algo replay-a2c reference-a2c", "reference-a2c on CartPole-v1"),
        ("--env Tiger --steps 1e308 --n-seeds 2", "the limit is"),
        (f"--env Tiger --hidden-size {'9' * 401}", "the limit is"),
        ("--env Tiger --steps 1e14", "the limit is"),
        ("--env Tiger --episodes 1e9", "the limit is"),
        ("--env Tiger --evaluations 1e9", "the limit is"),
        ("--env Tiger --horizon 1e9", "the limit is"),
        ("--env Tiger --jobs 1e9", "the limit is"),
        ("--env Tiger --algo window-a2c --window-size 1e9", "window_size is 1,000,000,000; the limit is"),
        ("--env Tiger --algo pasql --period 1e9", "the limit is 10,000"),
        ("--env CartPole-v1 --n-envs 5000", "n_envs"),
        ("--env Tiger --wrappers size=3", "each before its key=value words"),
        ("--env Tiger --wrappers Noise", "module:name"),
        ("--env Tiger --wrappers gymnasium.wrappers:ClipReward low=1", "unexpected keyword argument 'low'"),
        ("--env missing.pomdp", "no file"),
    ],
)
def test_bad_input_gets_one_line_before_any_work(flags, message, tmp_path, capsys):
    assert train(flags, tmp_path / "runs") == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line
    assert not (tmp_path / "runs").exists()


GRID = """
env = "Shopping"
n-seeds = 2
steps = 1e3

[grid]
learning_rate = [0.1, 0.2]

[[group]]
algo = ["replay-a2c", "window-ppo"]
grid.env_kwargs = [{width = 3}, {width = 4}]

[[group]]
env = "Tiger"
learning_rate = 0.3
ent_coef = "none"
"""


def test_a_sweep_file_equals_its_command_lines(tmp_path):
    lines = [
        f"--env Shopping --algo replay-a2c window-ppo --learning-rate {rate} --env-kwargs width={width}"
        for rate in (0.1, 0.2)
        for width in (3, 4)
    ] + ["--env Tiger --learning-rate 0.3 --ent-coef None"]
    expected = sorted(c.folder for line in lines for c in configs(f"{line} --steps 1000 --n-seeds 2"))
    assert sorted(config.folder for config in from_toml(tmp_path, GRID)) == expected
    from_windows = from_toml(tmp_path, "\ufeff" + GRID.replace("\n", "\r\n"))
    assert sorted(config.folder for config in from_windows) == expected


def test_a_grid_varies_single_keywords_and_a_table_names_wrappers(tmp_path):
    text = """
        env = "Tiger"
        algo = "stable_baselines3:PPO"
        wrappers."gymnasium.wrappers:ClipReward" = {min_reward = -1, max_reward = "none"}
        algo_kwargs = {n_steps = 8, ent_coef = 0.5}
        grid.algo_kwargs.ent_coef = [0.1, 0.2]
    """
    flags = "--env Tiger --algo stable_baselines3:PPO --wrappers gymnasium.wrappers:ClipReward min_reward=-1"
    lines = [f"{flags} max_reward=none --algo-kwargs n_steps=8 ent_coef={each}" for each in (0.1, 0.2)]
    assert from_toml(tmp_path, text) == [config for line in lines for config in configs(line)]


@pytest.mark.parametrize(
    ("shared", "group", "expected"),
    [
        ("", "grid.algo_kwargs.gamma = [0.9]", ["n_steps=8 ent_coef=0.5 gamma=0.9"]),
        ("", "grid.algo_kwargs.n_steps = [4, 2]", ["n_steps=4 ent_coef=0.5", "n_steps=2 ent_coef=0.5"]),
        (
            "grid.algo_kwargs.n_steps = [4, 2]",
            "grid.algo_kwargs.ent_coef = [0.1]",
            ["n_steps=4 ent_coef=0.1", "n_steps=2 ent_coef=0.1"],
        ),
        ("grid.algo_kwargs.n_steps = [4, 2]", "grid.algo_kwargs.n_steps = [16]", ["n_steps=16 ent_coef=0.5"]),
        (
            "",
            "algo_kwargs = {n_steps = 4}\ngrid.algo_kwargs.gamma = [0.9]",
            ["n_steps=4 ent_coef=0.5 gamma=0.9"],
        ),
        ("", "algo_kwargs.n_steps = 4", ["n_steps=4 ent_coef=0.5"]),
        ("", "grid.algo_kwargs = [{n_steps = 4}, {}]", ["n_steps=4 ent_coef=0.5", ""]),
        ("", "algo_kwargs = {}\ngrid.algo_kwargs.gamma = [0.9]", ["gamma=0.9"]),
        ("", "algo_kwargs = ['gamma=0.9']", ["gamma=0.9"]),
        (
            "grid.algo_kwargs.policy_kwargs.net_arch = [[4]]",
            "algo_kwargs.policy_kwargs.ortho_init = false",
            ["n_steps=8 ent_coef=0.5 policy_kwargs.net_arch=[4] policy_kwargs.ortho_init=false"],
        ),
    ],
)
def test_a_group_keeps_the_other_keys_of_a_shared_table(tmp_path, shared, group, expected):
    text = f"""
        env = "Tiger"
        algo = "stable_baselines3:PPO"
        algo_kwargs = {{n_steps = 8, ent_coef = 0.5}}
        {shared}
        [[group]]
        {group}
    """
    flags = "--env Tiger --algo stable_baselines3:PPO --algo-kwargs"
    assert from_toml(tmp_path, text) == [config for each in expected for config in configs(f"{flags} {each}")]


def test_a_sweep_file_s_tilde_is_the_home_folder_and_utf_16_is_named(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    (path := tmp_path / "sweep.toml").write_text('env = "Tiger"\nout = "~/runs"')
    assert plan({"sweep": "~/sweep.toml"})[1].out == tmp_path / "runs"
    path.write_text(path.read_text(), encoding="utf-16")
    with pytest.raises(ValueError, match=r"sweep\.toml is not UTF-8 text; save as UTF-8"):
        plan({"sweep": path})


def test_flags_override_a_sweep_file(tmp_path):
    runs = from_toml(tmp_path, GRID, "--learning-rate 0.5 --n-seeds 1")
    assert [run.settings["learning_rate"] for run in runs] == [0.5] * 5


def test_a_flag_adds_to_a_sweep_file_s_table(tmp_path):
    clip = "gymnasium.wrappers:ClipReward"
    text = f'env = "TMaze"\nenv_kwargs.length = 3\nwrappers."{clip}".min_reward = 0'
    (config,) = from_toml(tmp_path, text, f"--env-kwargs discount=0.5 --wrappers {clip} max_reward=1")
    assert config.env_kwargs == {"length": 3, "discount": 0.5}
    assert config.wrappers == {clip: {"min_reward": 0, "max_reward": 1}}
    assert from_toml(tmp_path, text, "--env-kwargs --wrappers") == configs("--env TMaze")


def test_help_works_after_pip_install_target(tmp_path):
    """There, the libraries lie in a folder that is not called site-packages."""
    installed = distribution("tyro")
    for top in {file.parts[0] for file in installed.files}:
        shutil.copytree(installed.locate_file(top), tmp_path / top)
    command, env = [sys.executable, "train.py", "--help"], os.environ | {"PYTHONPATH": str(tmp_path)}
    assert subprocess.run(command, cwd=ROOT, env=env, capture_output=True).returncode == 0


def test_a_sweep_file_takes_a_behavior_and_a_model_beside_it(tmp_path):
    (tmp_path / "my model.pomdp").write_text("# only its name matters here")
    (config,) = from_toml(tmp_path, 'env = "my model.pomdp"\nalgo = "pasql"\nbehavior = [[[1, 0]]]')
    assert config.folder.parts[0] == "my_model"
    assert config.settings["behavior"] == "[[[1.0, 0.0]]]"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("lerning_rate = 0.1", "sweep.toml: unknown key 'lerning_rate'; did you mean learning_rate"),
        ("[grid]\nhiden_size = [1]", "did you mean hidden_size"),
        ("[[group]]\nstep = 1", "did you mean steps"),
        ("[grid]\nsteps = 5", "a list of the values"),
        ("[grid]\njobs = [1, 2]", "the whole sweep"),
        ("steps = 5\n[grid]\nsteps = [1]", "both alone and in the grid"),
        ("n_seeds = 1\nn-seeds = 2", "given twice"),
        ("steps = [1, 2]", r"\[grid\]"),
        ("steps = true", "a whole number"),
        ("[group]\nsteps = 1", "double brackets"),
        ("steps = ", "line 2"),
        (f"[grid]\nsteps = {list(range(1000))}\nseed = {list(range(1000))}", "the limit"),
    ],
    ids=lambda text: text[:20],
)
def test_a_faulty_sweep_file_is_explained(text, message, tmp_path):
    with pytest.raises(ValueError, match=message):
        from_toml(tmp_path, f'env = "Tiger"\n{text}\n')
