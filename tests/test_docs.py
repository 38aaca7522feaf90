"""The manual's examples run, and its links lead somewhere."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from agents.experiments.cli import main
from benchmarks import results_page

ROOT = Path(__file__).parents[1]
PAGES = [
    ROOT / "README.md",
    ROOT / "CHANGELOG.md",
    *sorted((ROOT / "results").rglob("README.md")),
    *sorted((ROOT / "docs").glob("*.md")),
]


def name(page):
    return str(page.relative_to(ROOT))


def examples(page):
    return re.findall(r"^```python\n(.*?)^```", page.read_text(encoding="utf-8"), re.DOTALL | re.MULTILINE)


@pytest.mark.parametrize("page", [page for page in PAGES if examples(page)], ids=name)
def test_the_examples_run(page, tmp_path):
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    (tmp_path / "page.py").write_text("\n".join(examples(page)), encoding="utf-8")
    subprocess.run([sys.executable, "page.py"], cwd=tmp_path, check=True)


@pytest.mark.parametrize("page", PAGES, ids=name)
def test_the_links_lead_to_files_and_headings(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#\s]*)#?([^)\s]*)\)", page.read_text(encoding="utf-8")):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(encoding="utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings]


def test_the_results_pages_show_the_committed_numbers():
    page = "".join(path.read_text(encoding="utf-8") for path in results_page.PAGES)
    assert set(re.findall(r"<!-- (\w+) -->", page)) == {*results_page.TABLES, "end"}
    assert page == results_page.rebuilt(page), "run `make page`"


def tutorial_part(heading):
    """Its text, and its blocks by language."""
    page = (ROOT / "docs" / "tutorial.md").read_text(encoding="utf-8")
    text = page.partition(f"\n## {heading}\n")[2].partition("\n## ")[0]
    return text, dict(re.findall(r"^```(\w+)\n(.*?)^```", text, re.DOTALL | re.MULTILINE))


def test_the_tutorials_cell_reaches_its_figure_at_a_small_size(tmp_path, monkeypatch):
    text, blocks = tutorial_part("A new memory")
    (tmp_path / "my_cell.py").write_text(blocks["python"])
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    words = blocks["sh"].partition("pomdp-gym ")[2].split()
    assert main([*words, "--tasks", "Shells", "--updates", "3"]) == 0
    figure, table = re.findall(r"`(cells/\S+)`", text)
    assert (tmp_path / figure).exists()
    assert "MinGRU" in (tmp_path / table).read_text(encoding="utf-8")


def test_the_tutorials_loss_reaches_its_report_at_a_small_size(tmp_path):
    page, blocks = tutorial_part("A new loss")
    (tmp_path / "my_loss.py").write_text(blocks["python"])
    small = blocks["toml"].replace("250_000", "400").replace("n_seeds = 5", "n_seeds = 2\nepisodes = 10")
    (tmp_path / "study.toml").write_text(small)
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    script = blocks["sh"].replace("--jobs 2", "")
    subprocess.run(["sh", "-ec", script], cwd=tmp_path, env=os.environ | {"PATH": path}, check=True)
    assert "NextReward" in (tmp_path / "loss" / "report" / "table.tex").read_text(encoding="utf-8")
    for name in re.findall(r"`(\w+\.(?:pdf|png|tex|md|csv))`", page):
        assert (tmp_path / "loss" / "report" / name).exists()
