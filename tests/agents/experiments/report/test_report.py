import json
import math
import shutil
import sys
from dataclasses import replace
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest

from agents.experiments.report import figure
from agents.experiments.report.collect import collect
from agents.experiments.report.labels import run_labels
from agents.experiments.report.selection import select
from agents.experiments.runs.config import RunConfig
from agents.experiments.sweeps.plan import plan
from pomdp_gym import POMDP, register
from pomdp_gym.registration import DOMAINS
from tests.agents.experiments.make_fixtures import FIXTURES
from tests.agents.experiments.report.made_up import report, rows, table, unpadded, write_runs

BLIND = -(1 - 0.95**50) / 0.05  # on Shopping, walk into a wall; on Tiger, listen


def test_a_report_has_the_right_figures_and_is_redrawn_from_its_csv_files(tmp_path):
    returns = [-18.0, 30.0, 35.0, 37.0, 38.0, 39.0, 39.0, 40.0]
    write_runs(tmp_path / "runs", returns)
    assert report(tmp_path / "runs") == 0
    first = tmp_path / "runs" / "report"
    (row,) = table(first).values()
    expected = {
        "seeds": 8,
        "return_mean": 30,
        "return_stderr": np.std(returns, ddof=1) / 8**0.5,
        "iqm": (35 + 37 + 38 + 39) / 4,
        "solved": 5 / 8,  # 0.95 of the way from -18.461 to 39.3 is 36.4
        "seconds": 3,
        "random_return": -24.765,
        "blind_return": BLIND,
    }
    assert {name: float(row[name]) for name in expected} == pytest.approx(expected, abs=1e-3)
    assert float(row["planner_return"]) == pytest.approx(39.298, abs=0.3)
    assert "| Shopping | replay-a2c | 8 | 100 | 30.000 ± 6.949 | 37.250 [" in unpadded(
        (first / "table.md").read_text()
    )

    again = tmp_path / "again"
    again.mkdir()
    for name in ("runs.csv", "curves.csv"):
        shutil.copy(first / name, again)
    assert report(again) == 0
    for path in first.glob("[!.]*"):
        assert (again / path.name).read_bytes() == path.read_bytes(), path.name


def test_every_run_that_is_left_out_is_named(tmp_path, quick, capsys):
    folders = write_runs(tmp_path, [1.0, None, None, 5.0, 5.0, 5.0, 5.0])
    (folders[2] / "error.txt").write_text("training diverged\n\nTraceback")
    (folders[3] / "config.json").write_text('{"format": 2}')
    (folders[4] / "summary.json").write_text('{"format": 1}')
    (folders[5] / "progress.csv").unlink()
    (folders[6] / "config.json").unlink()
    shutil.copytree(folders[0], tmp_path / "backup")
    write_runs(tmp_path, [None], env=["Tiger"])
    assert report(tmp_path) == 0
    printed = unpadded(capsys.readouterr().out)
    reasons = [
        "unfinished",
        "failed: training diverged",
        "upgrade",
        "damaged",
        "progress.csv",
        "no config.json",
    ]
    for folder, reason in zip(folders[1:], reasons, strict=True):
        (line,) = [
            line for line in printed.splitlines() if line.startswith(f"- {folder.relative_to(tmp_path)}:")
        ]
        assert reason in line
    assert "- backup: a second copy" in printed
    assert "| Tiger | replay-a2c | 0 of 1 | – |" in printed
    assert table(tmp_path / "report")["Shopping", "replay-a2c"]["return_mean"] == "1"


def test_different_settings_are_never_averaged(tmp_path, quick):
    write_runs(tmp_path, [1.0], gamma=0.5)
    write_runs(tmp_path, [2.0], gamma=0.9)
    write_runs(tmp_path, [3.0], preset="paper")
    write_runs(tmp_path, [4.0], env_kwargs=["width=3"])
    write_runs(tmp_path, [5.0], env=["CartPole-v1"])
    assert report(tmp_path) == 0
    rows = table(tmp_path / "report")
    assert {key: (row["return_mean"], row["solved"]) for key, row in rows.items()} == {
        ("Shopping", "replay-a2c gamma=0.5"): ("1", "0"),
        ("Shopping", "replay-a2c gamma=0.9"): ("2", "0"),
        ("Shopping", "replay-a2c (paper)"): ("3", "0"),
        ("Shopping width=3", "replay-a2c"): ("4", "0"),
        ("CartPole-v1", "replay-a2c"): ("5", ""),
    }


def test_users_text_stays_text(tmp_path):
    write_runs(tmp_path / "=1+1", [1.0, None], env=["FrozenLake-v1"], env_kwargs=[r"is_slippery=$\no$|<b>"])
    assert report(tmp_path) == 0
    assert r"| FrozenLake-v1 is_slippery=\$\\no\$\|\<b\> |" in unpadded(
        (tmp_path / "report" / "table.md").read_text()
    )
    assert ",'=1+1/FrozenLake-v1" in (tmp_path / "report" / "runs.csv").read_text()


def test_real_runs_of_every_kind_are_reported(tmp_path, quick):
    for folder in FIXTURES.glob("*/finished"):
        assert report(folder, "--out", tmp_path) == 0
        assert sum(int(row["seeds"]) for row in table(tmp_path).values()) == len(
            list(folder.rglob("summary.json"))
        )


def test_a_folder_without_a_finished_run_is_refused(tmp_path, capsys):
    write_runs(tmp_path, [None])
    assert report(tmp_path) == 2
    assert "holds no finished run" in capsys.readouterr().err
    assert not (tmp_path / "report").exists()


def test_an_ablations_labels_name_only_what_was_switched_off(tmp_path, quick):
    for off in ({}, {"planning_coef": 0}, {"random_share": 0}, {"centering_rate": 0}):
        write_runs(tmp_path, [1.0], **off)
    assert report(tmp_path) == 0
    ends = ["", " planning_coef=0.0", " random_share=0.0", " centering_rate=0.0"]
    assert {method for _, method in table(tmp_path / "report")} == {"replay-a2c" + end for end in ends}


def test_a_module_that_is_not_installed_is_imported_only_when_named(tmp_path, quick, monkeypatch):
    (tmp_path / "my_tigers.py").touch()
    monkeypatch.syspath_prepend(tmp_path)
    write_runs(tmp_path / "runs", [1.0], env=[env := "my_tigers:POMDP/Tiger-v0"])
    monkeypatch.delitem(sys.modules, "my_tigers")
    for flags, planner in (([], ""), (["--env", env], "40")):
        assert report(tmp_path / "runs", *flags) == 0
        assert table(tmp_path / "runs/report")["Tiger", "replay-a2c"]["planner_return"] == planner


def test_the_figure_shows_each_seed_the_mean_the_range_and_the_references(tmp_path, quick):
    write_runs(tmp_path, [1.0, 2.0, 6.0])
    drawn = figure.draw(select(*collect(tmp_path, 1)), size=(5, 3))
    (axes,) = drawn.axes
    assert [line.get_ydata()[-1] for line in axes.lines] == pytest.approx([3, 40, BLIND, -24.765], abs=1e-3)
    seeds, band = axes.collections
    assert [segment[-1, 1] for segment in seeds.get_segments()] == [1, 2, 6]
    assert {y for x, y in band.get_paths()[0].vertices if x == 100} == {1, 6}
    assert axes.get_ylabel() == "Return (γ = 0.95)"
    assert drawn.legends[0].get_texts()[-1].get_text() == "range of the seeds"
    assert tuple(drawn.get_size_inches()) == (5, 3)


def test_seeds_that_were_evaluated_at_different_steps_all_count(tmp_path, quick):
    _, second = write_runs(tmp_path, [4.0, 8.0])
    (second / "progress.csv").write_text("steps,eval/return_mean\n0,0\n25,5\n100,8\n")
    (axes,) = figure.draw(select(*collect(tmp_path, 1))).axes
    assert axes.lines[0].get_xydata().tolist() == [[0, 0], [25, 3], [100, 6]]


def test_few_seeds_get_a_range_that_is_called_one(tmp_path, quick, capsys):
    write_runs(tmp_path, [1.0, 2.0, 3.0, 10.0])
    assert report(tmp_path) == 0
    printed = unpadded(capsys.readouterr().out)
    assert "IQM [range]" in printed and "2.500 [1.000, 10.000]" in printed and "95%" not in printed
    write_runs(tmp_path, [1.0, 2.0, 3.0, 4.0, 5.0], algo=["pasql"])
    assert report(tmp_path) == 0
    assert "2.500 [range 1.000, 10.000]" in unpadded(capsys.readouterr().out)


@pytest.mark.parametrize("value", [math.nan, math.inf])
def test_a_return_that_is_not_finite_fails_its_run(tmp_path, quick, capsys, value):
    first, *_ = write_runs(tmp_path, [1.0, 1.0, 2.0, 3.0])
    summary = json.loads((first / "summary.json").read_text())
    (first / "summary.json").write_text(json.dumps(summary | {"return_mean": value}))
    assert report(tmp_path) == 0
    printed = unpadded(capsys.readouterr().out)
    assert "| 3 of 4 | 100 | 2.000 ± " in printed
    assert f"/0: failed: its return_mean is {value}" in printed


@pytest.mark.parametrize("kept", [0, 10, 34, 39, 45, 51])
def test_a_log_that_was_cut_short_is_damaged(tmp_path, quick, capsys, kept):
    first, *_ = write_runs(tmp_path, [0.0, 2.0, 4.0])
    (first / "progress.csv").write_text((first / "progress.csv").read_text()[:kept])
    assert report(tmp_path) == 0
    printed = unpadded(capsys.readouterr().out)
    assert "| 2 of 3 | 100 | 3.000 ± " in printed
    assert "/0: damaged: progress.csv" in printed


def test_links_are_followed_once_or_listed(tmp_path, quick, capsys):
    first, second, _ = write_runs(runs := tmp_path / "runs", [1.0, 2.0, 6.0])
    first.symlink_to(first.rename(tmp_path / "moved"))
    for name, target in (("twice", second), ("loop", runs), ("up", tmp_path), ("lost", tmp_path / "gone")):
        (runs / name).symlink_to(target)
    assert report(runs) == 0
    printed = unpadded(capsys.readouterr().out)
    assert "| 3 | 100 | 3.000 ± " in printed
    assert all(f"- {name}: " in printed for name in ("twice", "loop", "up", "lost"))


def test_there_is_no_share_solved_where_no_policy_is_better(tmp_path, no_figures, capsys):
    (tmp_path / "coin.pomdp").write_text(
        "discount: 0.95 values: reward states: 1 actions: 2 observations: 2\n"
        "T: * identity O: * uniform R: * : * : * : 0 1 R: * : * : * : 1 -1"
    )
    write_runs(tmp_path, [-0.1, 0.1], env=[str(tmp_path / "coin.pomdp")])
    assert report(tmp_path) == 0
    (row,) = rows(tmp_path / "report/table.csv")
    assert (row["solved"], float(row["planner_return"])) == ("", 0)
    assert "cannot be told from the blind baseline" in unpadded(capsys.readouterr().out)


def test_the_mark_starts_from_the_best_blind_policy(tmp_path, quick):
    write_runs(tmp_path, [BLIND, 30.0], env=["Tiger"])  # 30 is 98% of the way from the random policy's -560
    assert report(tmp_path) == 0
    (row,), (across,) = rows(tmp_path / "report/table.csv"), rows(tmp_path / "report/scores.csv")
    assert (row["solved"], float(row["solved_mark"])) == ("0", pytest.approx(40 - 0.05 * (40 - BLIND)))
    assert float(across["score_iqm_low"]) == pytest.approx(0, abs=1e-9)


def test_a_run_that_ends_unsolved_has_no_steps_to_solve(tmp_path, quick):
    (folder,) = write_runs(tmp_path, [20.0])
    (folder / "progress.csv").write_text("steps,eval/return_mean\n0,0\n50,39\n100,20\n")
    assert report(tmp_path) == 0
    (row,) = rows(tmp_path / "report/table.csv")
    assert (row["solved"], row["steps_to_solve"]) == ("0", "inf")


def test_signs_and_greek_letters_become_latex_commands(two_by_two):
    assert report(two_by_two, "--labels", "pasql=Δ≥λ×ℝé") == 0
    text = (two_by_two / "report/table.tex").read_text()
    assert all(part in text for part in (r"\Delta", r"\geq", r"\lambda", r"\texttimes", "amssymb", "é"))
    assert not set("Δ≥λ×ℝ") & set(text)


def test_small_returns_keep_their_digits(tmp_path, quick, capsys):
    write_runs(tmp_path, [1e-9, 3e-9])
    assert report(tmp_path) == 0
    assert "| 2.00e-09 ± 1.00e-09 | 2.00e-09 [1.00e-09, 3.00e-09] |" in unpadded(capsys.readouterr().out)


def test_a_second_report_plans_only_for_another_model_or_effort(tmp_path, quick):
    write_runs(tmp_path, [1.0])
    assert report(tmp_path) == report(tmp_path, "--out", tmp_path / "other") == 0
    write_runs(tmp_path, [1.0], env_kwargs=["width=2"])  # the default
    assert (report(tmp_path), len(quick)) == (0, 1)
    write_runs(tmp_path, [1.0], env_kwargs=["width=3"])
    assert (report(tmp_path), len(quick)) == (0, 2)
    assert (report(tmp_path, "--planner-iterations", 2), len(quick)) == (0, 4)


def test_a_method_has_one_label_on_every_env(tmp_path, quick):
    write_runs(tmp_path, [1.0], gamma=0.5)
    write_runs(tmp_path, [1.0], gamma=0.9)
    write_runs(tmp_path, [1.0], gamma=0.9, env=["Tiger"], steps=200)
    assert report(tmp_path) == 0
    assert ("Tiger", "replay-a2c gamma=0.9") in table(tmp_path / "report")


def test_a_method_keeps_its_color_when_others_are_added(tmp_path, quick):
    styles = {}
    for flags in [{"gamma": 0.9}, {"gamma": 0.5}, {"algo": ["belief-a2c"]}, {"gamma": 0.1}]:
        write_runs(tmp_path, [1.0], **flags)
        assert report(tmp_path) == 0
        now = {row["folder"]: row["style"] for row in rows(tmp_path / "report/runs.csv")}
        assert styles.items() < now.items() and len(set(now.values())) == len(now)
        styles = now


def test_parameters_and_privilege_are_shown_where_runs_have_them(tmp_path, quick, capsys):
    write_runs(tmp_path, [1.0], {"n_parameters": 12345, "privileged": True})
    write_runs(tmp_path, [1.0], algo=["pasql"])
    assert report(tmp_path) == 0
    printed = unpadded(capsys.readouterr().out)
    assert "| replay-a2c † |" in printed and "| 12,345 |" in printed and "| pasql |" in printed


def test_returns_that_were_measured_differently_are_never_averaged(tmp_path, quick):
    first, _ = write_runs(tmp_path, [1.0, 2.0])
    summary = json.loads((first / "summary.json").read_text())
    (first / "summary.json").write_text(json.dumps(summary | {"discount": 1}))
    assert report(tmp_path) == 0
    assert {env for env, _ in table(tmp_path / "report")} == {"Shopping discount=1", "Shopping discount=0.95"}


@pytest.fixture
def two_by_two(tmp_path, quick):
    """Runs whose scores are known, since both envs have the same blind and planner's returns."""
    scores = {
        ("Shopping", "replay-a2c"): [0.5, 1.0],
        ("Tiger", "replay-a2c"): [0.7, 0.96],
        ("Shopping", "pasql"): [0.0, 0.5],
        ("Tiger", "pasql"): [0.1, 0.8],
    }
    for (env, algo), own in scores.items():
        write_runs(tmp_path, [BLIND + s * (40 - BLIND) for s in own], env=[env], algo=[algo])
    return tmp_path


def test_scores_and_comparisons_are_those_worked_out_by_hand(two_by_two):
    assert report(two_by_two, "--baseline", "pasql") == 0
    across = table(two_by_two / "report", "scores.csv")
    numbers = ("score_iqm", "score_iqm_low", "score_iqm_high", "solved", "steps_to_solve")
    assert [float(across[None, "replay-a2c"][n]) for n in numbers] == pytest.approx(
        [0.83, 0.6, 0.98, 0.5, math.inf]
    )
    compared = table(two_by_two / "report", "comparison.csv")
    shopping, everywhere = compared["Shopping", "replay-a2c"], compared["all envs (score)", "replay-a2c"]
    gains = [float(shopping[f"difference{end}"]) / (40 - BLIND) for end in ("", "_low", "_high")]
    assert gains == pytest.approx([0.5, 0, 1])
    assert float(shopping["improvement"]) == 3.5 / 4
    assert float(everywhere["difference"]) == pytest.approx(0.83 - 0.3)
    assert float(everywhere["improvement"]) == (3.5 / 4 + 3 / 4) / 2
    assert report(two_by_two, "--solved", 0.4) == 0
    assert table(two_by_two / "report")["Tiger", "replay-a2c"]["steps_to_solve"] == "100"


def test_options_choose_envs_methods_labels_and_metric(two_by_two, capsys):
    words = ["--envs", "t*", "--methods", "Ours", "pasql", "--labels", "replay-a2c=Ours", "Tiger=T=1"]
    assert report(two_by_two, *words, "--metric", "train/loss") == 0
    chosen = table(two_by_two / "report")
    assert list(chosen) == [("T=1", "Ours"), ("T=1", "pasql")]
    assert {(row["return_mean"], row["planner_return"]) for row in chosen.values()} == {("3", "")}
    assert "Not chosen: Shopping." in unpadded(capsys.readouterr().out)
    assert len(rows(two_by_two / "report/runs.csv")) == 8


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("--methods ppo", "there is no method 'ppo'"),
        ("--labels pasql=replay-a2c", "would average them"),
        ("--labels ppo=x", "OLD=NEW"),
        ("--metric loss", "logs 'loss'"),
        ("--metric seed", "a logged metric"),
        ("--baseline *", "one method"),
        ("--size 1000 3", "inches"),
        ("--planner-iterations 1000000000", "the limit"),
    ],
)
def test_a_bad_option_is_refused_with_nothing_written(two_by_two, capsys, words, message):
    assert report(two_by_two, *words.split()) == 2
    assert message in capsys.readouterr().err
    assert not (two_by_two / "report").exists()


def test_a_label_stays_text_in_every_format(two_by_two):
    label = '=a_ %$"\\|'
    assert report(two_by_two, "--labels", f"pasql={label}", "replay-a2c=_$x$") == 0
    out = two_by_two / "report"
    assert ("Tiger", f"'{label}") in table(out)
    assert r'| =a\_ %\$"\\\| |' in unpadded((out / "table.md").read_text())
    latex = r"& =a\_ \%\$\texttt{\char34}\textbackslash{}\textbar{} &"
    assert all(part in (out / "table.tex").read_text() for part in (latex, r"\toprule", r"\bottomrule"))
    drawn = figure.draw(select(*collect(two_by_two, 25), labels=["replay-a2c=_x"]))
    assert "_x" in [text.get_text() for text in drawn.legends[0].get_texts()]


def test_runs_of_an_edited_model_get_their_own_panel_and_no_line_from_todays(tmp_path, quick):
    reward = [1.0]
    register("Edited-v0", lambda: POMDP.from_arrays([[[1]]], [[[1]]], [reward]))
    try:
        for reward[0] in (1.0, 2.0):
            write_runs(tmp_path, [reward[0]], env=["Edited-v0"])
        assert report(tmp_path) == 0
    finally:
        del gym.registry["Edited-v0"], DOMAINS["Edited-v0"]
    found = rows(tmp_path / "report/table.csv")
    assert {(row["return_mean"], row["planner_return"]) for row in found} == {("1", ""), ("2", "40")}
    assert len({row["env"] for row in found}) == 2


def test_a_wrapped_env_is_named_so_and_has_no_lines_from_its_model(tmp_path, quick):
    write_runs(tmp_path, [1.0], wrappers={"gymnasium.wrappers:ClipReward": {"max_reward": 1}})
    assert report(tmp_path) == 0
    (row,) = rows(tmp_path / "report/table.csv")
    assert (row["env"], row["random_return"]) == ("Shopping +ClipReward max_reward=1", "")


def test_a_users_cell_and_loss_keep_their_names_in_a_label():
    plain = RunConfig.read(next(Path(__file__).parents[1].glob("fixtures/format-1/finished/coin/*/*/0")))
    losses = {"lab:Successor": {"weight": 0.5, "tau": 0.1, "depth": 2}}
    own = {"cell": "lab:Traces", "cell_kwargs": {"width": 8}, "auxiliaries": losses}
    changes = [{}, own, {"auxiliaries": {"state-prediction": {}}}]
    labels = [
        method for _, method in run_labels([replace(plain, settings=plain.settings | c) for c in changes])
    ]
    assert labels[0::2] == ["replay-a2c", "replay-a2c +state-prediction"]
    assert labels[1].startswith("replay-a2c +Successor cell=lab:Traces #")


def test_a_label_leaves_out_the_settings_that_its_run_does_not_read():
    def labels(*changes):
        runs = [plan({"env": "Tiger", "algo": "recurrent-ppo", **change})[0][0] for change in changes]
        return [method for _, method in run_labels([run.config for run in runs])]

    loss = {"auxiliaries": ["lambda-discrepancy"]}
    assert labels({}, loss) == ["recurrent-ppo", "recurrent-ppo +lambda-discrepancy"]
    plain, _, small = labels({}, loss, loss | {"replay_megabytes": 10})
    assert (plain, small) == ("recurrent-ppo", "recurrent-ppo +lambda-discrepancy replay_megabytes=10.0")


def test_rounding_prints_as_zero_and_a_few_solved_seeds_are_not_called_none(tmp_path):
    write_runs(tmp_path / "blind", [BLIND * (1 + 2e-16 * k) for k in (1, 2, 3)])
    write_runs(tmp_path / "mixed", [BLIND, BLIND, 39.3])
    texts = {}
    for name in ("blind", "mixed"):
        assert report(tmp_path / name) == 0
        texts[name] = unpadded((tmp_path / name / "report" / "table.md").read_text())
    assert "| 0.000 [0.000, 0.000] | 0% | not reached |" in texts["blind"]
    assert "| 33% | too few solved |" in texts["mixed"]
