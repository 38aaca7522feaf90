"""A report that is redrawn from its two CSV files, as the first release wrote them or as people save them."""

import shutil

import pytest

from tests.agents.experiments.helpers import ROOT, contents
from tests.agents.experiments.make_fixtures import FIXTURES
from tests.agents.experiments.report.made_up import report, rows, table

RUNS = """env,method,seed,steps,return_mean,random_return,planner_return,status
E,m,0,4000,1.5,-1,2.5,finished
E,m,1,4000,2.5,-1,2.5,finished
"""
CURVES = "env,method,seed,steps,return_mean\nE,m,0,1200,0.5\nE,m,0,4000,1.5\nE,m,1,1200,2.5\nE,m,1,4000,2.5\n"

pytestmark = pytest.mark.usefixtures("no_figures")


def redraw(folder, runs=RUNS, curves=CURVES):
    folder.mkdir()
    (folder / "runs.csv").write_bytes(runs.encode())
    (folder / "curves.csv").write_bytes(curves.encode())
    return report(folder, "--out", folder / "out")


def test_the_first_releases_files_give_its_table_with_the_old_mark(tmp_path, capsys):
    released = FIXTURES / "release-0.1" / "report"
    assert report(released, "--out", tmp_path) == 0
    for old, new in zip(rows(released / "table.csv"), rows(tmp_path / "table.csv"), strict=True):
        assert old.items() <= new.items()
    assert "no blind return for Tiger max_episode_steps=7, so the old mark is used" in capsys.readouterr().out
    assert report(tmp_path) == 0
    assert "the old mark" in capsys.readouterr().out


def test_the_committed_results_can_be_drawn_again(tmp_path):
    assert report(ROOT / "results" / "paper_tuned", "--out", tmp_path) == 0
    solved = {method: float(row["solved"]) for (_, method), row in table(tmp_path).items()}
    assert solved == {"recurrent-a2c (paper)": 0, "reference-a2c (paper)": 1, "replay-a2c (paper)": 0.8}


def test_the_input_is_never_written(tmp_path):
    shutil.copytree(FIXTURES / "release-0.1" / "report", folder := tmp_path / "report")
    (folder / "runs.csv").write_text((folder / "runs.csv").read_text().replace("\n", ",notes\n"))
    (tmp_path / "link").symlink_to(folder)
    before = {path: text for path, text in contents(folder).items() if path.stem != "table"}
    assert report(folder) == report(folder, "--out", tmp_path / "link") == 0
    assert before.items() <= contents(folder).items()


@pytest.mark.parametrize(
    "resave",
    [
        lambda text: text.replace("1200", '"1,200"').replace("4000", '"4,000"'),
        lambda text: text.replace(",", ";"),
        lambda text: text.replace(",", ";").replace(".", ",").replace("1200", "1.200"),
        lambda text: text.replace(",", "\t").replace("-1", "−1"),
        lambda text: text.replace("env,method", "Env, Method ").replace("finished", "Finished"),
        lambda text: text + ",,,,\n",
        lambda text: "\ufeffMy results\r\n\r\n" + text.replace("\n", "\r\n"),
    ],
)
def test_a_resaved_file_gives_the_same_report(tmp_path, resave):
    assert redraw(tmp_path / "clean") == redraw(tmp_path / "resaved", resave(RUNS), resave(CURVES)) == 0
    for path in (tmp_path / "clean/out").iterdir():
        assert (tmp_path / "resaved/out" / path.name).read_bytes() == path.read_bytes()


@pytest.mark.parametrize(
    ("runs", "curves", "message"),
    [
        (RUNS, CURVES.replace("1200", "1,200"), "curves.csv: line 2 has 6 cells"),
        (RUNS + "Total,,,12000,,,,\n", CURVES, "runs.csv: line 4 has no status"),
        (RUNS, CURVES + "Total,,,12000,\n", "curves.csv: line 6 has no method or seed"),
        (RUNS.replace("4000", "4.000"), CURVES, "runs.csv: line 2 has '4.000' as steps"),
        (RUNS.replace("1.5", "high"), CURVES, "line 2 has 'high' as return_mean"),
        (RUNS.replace("2.5", "2").replace("1.5", '"1,500"'), CURVES, "decimals or thousands"),
        (RUNS.replace("m,1", "m,0"), CURVES, "line 3 repeats"),
        (RUNS.replace("seed", "sede"), CURVES, "no column seed"),
        (RUNS.replace("status", "status,format").replace("ed\n", "ed,3\n"), CURVES, "upgrade"),
        ("", CURVES, "no column"),
    ],
)
def test_what_cannot_be_read_for_certain_is_named(tmp_path, capsys, runs, curves, message):
    assert redraw(tmp_path / "in", runs, curves) == 2
    assert message in capsys.readouterr().err
    assert not (tmp_path / "in/out").exists()


def test_na_is_a_missing_value(tmp_path, capsys):
    assert redraw(tmp_path / "in", RUNS.replace("2.5,fin", "NA,fin"), CURVES.replace("0.5", "NA")) == 0
    (row,) = rows(tmp_path / "in/out/table.csv")
    assert (row["return_mean"], row["planner_return"], row["solved"]) == ("2", "", "")
    assert "missing point, which is skipped: E, m, seed 0" in capsys.readouterr().out


def test_a_run_that_one_file_lacks_is_named(tmp_path, capsys):
    assert redraw(tmp_path / "in", RUNS.replace("m,1", "m,2")) == 0
    printed = capsys.readouterr().out
    assert "lacks their run: E, m, seed 1" in printed and "have no curve: E, m, seed 2" in printed
