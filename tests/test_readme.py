"""The front page's four paths run, at a small size, and it has no figure that results/ does not give."""

import re
from pathlib import Path

import pytest

from agents.experiments.cli import main

ROOT = Path(__file__).parents[1]
README = (ROOT / "README.md").read_text(encoding="utf-8")


@pytest.fixture(autouse=True)
def empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)


def block(heading, language):
    section = README.partition(f"\n## {heading}\n")[2].partition("\n## ")[0]
    return section.partition(f"```{language}\n")[2].partition("```")[0]


def run(script):
    for line in script.replace("--jobs 2", "").splitlines():
        program, *args = line.removeprefix("PYTHONPATH=. ").split()
        assert program == "pomdp-gym"
        assert main(args) == 0


def test_ranking_a_memory():
    # Another name than the page's, which other tests import in this process too.
    Path("front_page.py").write_text(block("Rank your own memory", "python"))
    script = block("Rank your own memory", "sh").replace("my_lab", "front_page")
    run(script.replace("bench", "bench --updates 3 --n-seeds 1 --learning-rates 0.01"))
    assert Path("bench/profile.png").exists()
    assert "Elman" in Path("bench/table.md").read_text(encoding="utf-8")


def test_comparing_agents():
    script = block("Train and compare agents", "sh").replace("Hallway", "Tiger")
    run(script.replace("500000", "400 --episodes 10 --evaluations 1"))
    assert "replay-ppo" in Path("study/report/comparison.tex").read_text(encoding="utf-8")


def test_getting_a_policy():
    Path("examples").mkdir()
    rows = (ROOT / "examples" / "machine.csv").read_text().splitlines(keepends=True)
    Path("examples/machine.csv").write_text("".join(rows[:400]))
    script = block("Get a policy from your log or your model", "sh")
    run(script.replace("--policy", "--max-states 4 --policy").replace("--out", "--iterations 2 --out"))
    assert "class Policy" in Path("policy.py").read_text(encoding="utf-8")
    assert Path("plan/policy.alpha").exists()


def test_learning_from_a_simulator(capsys):
    Path("front_fleet.py").write_text((ROOT / "examples" / "fleet.py").read_text(encoding="utf-8"), "utf-8")
    script = block("From a simulator and a rule to a better policy", "sh").replace("fleet:", "front_fleet:")
    run(script.replace("--seconds 300", "--seconds 1 --episodes 20"))
    assert "Threshold" in capsys.readouterr().out


def test_every_figure_is_in_a_table_that_is_filled_from_the_results():
    prose = re.sub(r"```.*?```|<!-- \w+ -->.*?<!-- end -->|Python 3\.\d+", "", README, flags=re.DOTALL)
    assert re.findall(r"\b\d[\w.,]*", prose) == []
