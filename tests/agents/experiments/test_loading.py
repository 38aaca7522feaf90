import io
import json
import shutil
import zipfile

import pytest
import torch

from agents.experiments import load_run
from agents.experiments.cli import main
from agents.experiments.recipe import EnvRecipe
from agents.experiments.runs.config import RunConfig
from pomdp_gym import load_pomdp, make_model, save_pomdp
from tests.agents.experiments.helpers import DEEP, MEASURED, run_folders, summary, train
from tests.agents.experiments.make_fixtures import MODEL


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    """A run on a .pomdp file that has since been deleted."""
    out = tmp_path_factory.mktemp("runs")
    model = shutil.copy(MODEL, out / "mine.pomdp")
    assert train(f"{MEASURED} {DEEP} --steps 60 --env-kwargs max_episode_steps=7", out, "--env", model) == 0
    model.unlink()
    return run_folders(out)[0]


@pytest.fixture
def folder(original, tmp_path):
    return shutil.copytree(original, tmp_path / "moved")


def evaluated(capsys, folder, flags=""):
    capsys.readouterr()
    assert main(["evaluate", str(folder), *flags.split()]) == 0
    return json.loads(capsys.readouterr().out)


def edit_config(folder, **changes):
    path = folder / "config.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


def test_a_moved_run_repeats_its_result_from_its_own_copy_of_the_model(folder, capsys):
    assert evaluated(capsys, folder).items() <= summary(folder).items()
    assert evaluated(capsys, folder, "--seed 1")["return_mean"] != summary(folder)["return_mean"]


def test_a_run_is_evaluated_on_other_env_settings(folder, capsys):
    result = evaluated(capsys, folder, "--env-kwargs max_episode_steps=1 discount=0.5 --episodes 2000")
    assert (result["horizon"], result["discount"]) == (1, 0.5)
    assert result["return_mean"] == pytest.approx(0.5, abs=0.05)  # the first guess is blind
    assert evaluated(capsys, folder, "--env-kwargs discount=0.5")["horizon"] == 7
    with pytest.raises(ValueError, match=r"observation_space is Discrete\(3\), but"):
        load_run(folder, "Hallway")


@pytest.mark.parametrize("swapped", ["stay move", "dark light"])
def test_an_env_with_the_same_names_in_another_order_is_refused(tmp_path, swapped):
    text = (
        "discount: 0.9\nvalues: reward\nstates: 2\nactions: stay move\nobservations: dark light\n"
        "T: * uniform\nO: * uniform\nR: stay : * : * : * 1\n"
    )
    (tmp_path / "own.pomdp").write_text(text)
    (tmp_path / "renamed.pomdp").write_text(text.replace(swapped, "stay night"))
    (tmp_path / "swapped.pomdp").write_text(text.replace(swapped, " ".join(reversed(swapped.split()))))
    assert train(f"{MEASURED} {DEEP} --steps 60", tmp_path / "runs", "--env", tmp_path / "own.pomdp") == 0
    (run,) = run_folders(tmp_path / "runs")
    load_run(run, str(tmp_path / "renamed.pomdp"))
    with pytest.raises(
        ValueError, match="another order: its .* 0 is '{1}', .* '{0}'".format(*swapped.split())
    ):
        load_run(run, str(tmp_path / "swapped.pomdp"))


class Touch:
    """Unpickling this creates a file."""

    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return open, (str(self.path), "w")


def test_only_tensors_are_read_from_the_saved_agent(folder, tmp_path):
    with zipfile.ZipFile(folder / "agent.zip") as archive:
        weights = archive.read("policy.pth")
    with zipfile.ZipFile(folder / "agent.zip", "w") as archive:
        archive.writestr("policy.pth", weights)
    assert load_run(folder)[0].policy.state_dict().keys() == torch.load(io.BytesIO(weights)).keys()

    with zipfile.ZipFile(folder / "agent.zip", "w") as archive, archive.open("policy.pth", "w") as file:
        torch.save(Touch(tmp_path / "ran"), file)
    with pytest.raises(ValueError, match=r"agent\.zip is damaged"):
        load_run(folder)
    assert not (tmp_path / "ran").exists()


def test_a_module_that_came_with_the_run_is_not_imported(folder, monkeypatch):
    (folder / "stowaway.py").write_text("raise SystemExit('imported')")
    monkeypatch.syspath_prepend(folder)
    edit_config(folder, env="stowaway:Maze-v0")
    with pytest.raises(ValueError, match="not an installed package"):
        load_run(folder)


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda folder: edit_config(folder, format=2), "upgrade pomdp-gym"),
        (lambda folder: edit_config(folder, settings={}), "does not give these settings"),
        (lambda folder: edit_config(folder, settings={"warp": 9}), "this version lacks: warp"),
        (lambda folder: (folder / "config.json").write_text("{"), "config.json is damaged"),
        (lambda folder: (folder / "config.json").unlink(), "has no config.json"),
        (lambda folder: (folder / "summary.json").unlink(), "not finished"),
        (lambda folder: (folder / "agent.zip").write_bytes(b"PK"), "agent.zip is damaged"),
        (lambda folder: (folder / "model.pomdp").write_text("states: 1"), "has changed"),
    ],
)
def test_a_run_that_cannot_be_opened_is_explained(spoil, message, folder, capsys):
    spoil(folder)
    assert main(["evaluate", str(folder)]) == 2
    assert message in capsys.readouterr().err


@pytest.mark.parametrize("name", ["mine.mdp", "mine.NPZ"])
def test_a_run_trains_on_the_model_that_its_file_holds(name, tmp_path):
    path = tmp_path / name
    if name.endswith(".mdp"):
        path.write_text("discount: 0.9\nvalues: reward\nstates: 2\nactions: 1\nT: 0 identity\nR: 0: 1: * 1\n")
    else:
        save_pomdp(make_model("TMaze", episodic=True), path)
    assert train(f"--env {path} {MEASURED} {DEEP} --steps 20", tmp_path / "runs") == 0
    digest = load_pomdp(path).digest
    path.unlink()
    assert load_run(run_folders(tmp_path / "runs")[0])[1].unwrapped.model.digest == digest


def test_a_run_on_rock_sample_11_keeps_its_table_and_its_rocks(folder):
    def stored_as(**changes):
        config = json.loads((folder / "config.json").read_text())
        changes |= {"env": "POMDP/RockSample-v0", "env_kwargs": {"size": 11, "rocks": 11}, "model_file": None}
        (folder / "config.json").write_text(json.dumps(config | changes))
        return RunConfig.read(folder).env_kwargs

    old = stored_as(digests={})
    assert (old["table"], old["rocks"][:2]) == (True, [[4, 4], [8, 6]])
    digests, _ = EnvRecipe("POMDP/RockSample-v0", {"size": 11, "rocks": 11}).digests()
    assert stored_as(digests=digests) == {"size": 11, "rocks": 11}
