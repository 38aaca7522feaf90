"""The wheel holds the whole product, and works without the checkout."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[1]


def test_the_wheel_installs_and_runs(tmp_path):
    source, site = tmp_path / "source", tmp_path / "site"
    for package in ("pomdp_gym", "agents"):
        shutil.copytree(ROOT / package, source / package, ignore=shutil.ignore_patterns("__pycache__"))
    shipped = {path.relative_to(source) for path in source.rglob("*") if path.is_file()}
    for file in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / file, source)
    pip = [sys.executable, "-m", "pip", "install", "--quiet", "--no-deps", "--no-index", "--no-compile"]
    subprocess.run([sys.executable, "-m", "build", "--wheel", "--no-isolation", source], check=True)
    subprocess.run([*pip, "--target", site, *source.glob("dist/*.whl")], check=True)
    assert {Path("pomdp_gym/py.typed"), Path("agents/py.typed")} <= shipped
    assert [path for path in shipped if not (site / path).exists()] == []

    outside = {"cwd": tmp_path, "env": os.environ | {"PYTHONPATH": str(site)}, "check": True, "text": True}
    make = (
        "import gymnasium, sys; gymnasium.make('pomdp_gym:POMDP/Hallway-v0'); print(sys.modules['pomdp_gym'])"
    )
    assert str(site) in subprocess.run([sys.executable, "-c", make], stdout=subprocess.PIPE, **outside).stdout
    train = ["train", "--env", "Tiger", "--algo", "pasql", "--steps", "1000", "--episodes", "10"]
    subprocess.run([site / "bin" / "pomdp-gym", *train], **outside)
    assert len(list(tmp_path.glob("runs/**/summary.json"))) == 1
