"""A report replaces only what it wrote and nobody changed."""

import shutil

import pandas as pd
import pytest

from tests.agents.experiments.helpers import contents
from tests.agents.experiments.make_fixtures import FIXTURES
from tests.agents.experiments.report.made_up import report, rows, write_runs

pytestmark = pytest.mark.usefixtures("quick")


@pytest.mark.parametrize("name", ["table.tex", "runs.csv", "curves.pdf"])
def test_a_file_of_the_user_s_is_refused_before_any_work(name, tmp_path, quick, capsys):
    write_runs(tmp_path / "runs", [1.0])
    (paper := tmp_path / "paper").mkdir()
    (paper / name).write_text("mine")
    assert report(tmp_path / "runs", "--out", paper) == 2
    assert f"holds {name}, which" in capsys.readouterr().err
    assert (contents(paper), quick) == ({paper / name: b"mine"}, [])
    assert report(tmp_path / "runs", "--out", paper, "--overwrite") == 0
    assert rows(paper / "runs.csv")[0]["return_mean"] == "1.0"


def test_edits_survive_a_redraw_and_the_next_report(tmp_path):
    write_runs(tmp_path, [1.0])
    assert report(tmp_path) == 0
    path = tmp_path / "report/runs.csv"
    pd.read_csv(path).assign(notes="mine").to_csv(path, index=False)
    assert (report(tmp_path), report(path.parent), report(tmp_path)) == (2, 0, 2)
    assert rows(path)[0]["notes"] == "mine"


def test_an_edited_style_is_carried_into_the_next_report(tmp_path):
    write_runs(tmp_path, [1.0])
    assert report(tmp_path) == 0
    path = tmp_path / "report/runs.csv"
    pd.read_csv(path, dtype=str).assign(style=5).to_csv(path, index=False, lineterminator="\r\n")
    write_runs(tmp_path, [1.0, 2.0])
    assert report(tmp_path) == 0
    assert [row["style"] for row in rows(path)] == ["5", "5"]


def test_a_comparison_that_is_out_of_date_is_named(tmp_path, capsys):
    write_runs(tmp_path, [1.0])
    write_runs(tmp_path, [2.0], algo=["pasql"])
    assert report(tmp_path, "--baseline", "pasql") == report(tmp_path) == 0
    assert "no part of this report: comparison.csv, comparison.tex" in capsys.readouterr().err


@pytest.mark.parametrize("release", ["release-0.1", "commit-54eabf9"])
def test_a_released_report_is_kept_beside_the_new_one(release, tmp_path):
    old = FIXTURES / release / "report"
    out = shutil.copytree(old, tmp_path / "report")
    write_runs(tmp_path, [1.0])
    assert report(tmp_path) == report(tmp_path) == 0
    (kept,) = out.glob("earlier-*")
    for path in old.iterdir():
        assert path.read_bytes() in [
            p.read_bytes() for p in (kept / path.name, out / path.name) if p.exists()
        ]
    assert len(rows(out / "runs.csv")) == 1
