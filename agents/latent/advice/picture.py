"""One picture of a fit and its policy."""

from __future__ import annotations

import io
import textwrap
from pathlib import Path

import matplotlib
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure, SubFigure

from agents.core.storage import replacing
from agents.latent.advice.planning import SituatedPlan
from agents.latent.advice.study import Study
from agents.latent.scoring import Reader
from agents.latent.solution import first_steps

MOST_STATES, MOST_PANELS, MOST_CATEGORIES, MOST_STEPS = 12, 5, 8, 150
INK = "#1f5f99"


def draw(path: Path, study: Study, plan: SituatedPlan) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with replacing(path) as partial:
        partial.write_bytes(picture(study, plan, path.suffix[1:] or "png"))


def picture(study: Study, plan: SituatedPlan, format: str) -> bytes:
    states = shown_states(study, plan)
    with matplotlib.rc_context({"text.parse_math": False, "font.size": 9, "axes.titlesize": 10}):
        figure = Figure(figsize=(11, 4.5 + 0.8 * len(states)), layout="constrained")
        top, middle, bottom = figure.subfigures(3, 1, squeeze=False, hspace=0.04)[:, 0]
        _readings(top, study, plan, states)
        _transitions(middle, study, states)
        _episode(bottom, study, plan, states)
        figure.savefig(content := io.BytesIO(), dpi=130, format=format)
    return content.getvalue()


def shown_states(study: Study, plan: SituatedPlan) -> np.ndarray:
    """The most visited, from the one that is worth the most to the one that is worth the least."""
    states = np.argsort(-study.portraits.shares, kind="stable")[:MOST_STATES]
    return states[np.argsort(-plan.plans[0][0].vectors[states].max(axis=1), kind="stable")]


def _readings(part: SubFigure, study: Study, plan: SituatedPlan, states: np.ndarray) -> None:
    portraits, episodes = study.portraits, study.episodes
    names, n_states = portraits.readings.columns[:MOST_PANELS], len(portraits.shares)
    shown = f"The {len(states)} most visited of {n_states} states" if len(states) < n_states else "Each state"
    part.suptitle(f"{shown}: its readings, and what the policy does when it is sure of that state")
    *panels, last = part.subplots(1, len(names) + 1, sharey=True, squeeze=False)[0]
    for axes, name in zip(panels, names, strict=True):
        axes.set_title(_short(name))
        if (categories := portraits.categories[name]) is None:
            _ranges(axes, portraits.readings[name], states)
        else:
            column = portraits.readings[name].dropna().astype(int)
            common = column.value_counts().index[:MOST_CATEGORIES].sort_values()
            shares = pd.crosstab(column.index, column.to_numpy(), normalize="index").reindex(
                states, fill_value=0
            )
            _heatmap(axes, shares[common].to_numpy(), [_short(categories[i]) for i in common])
    sure = np.eye(n_states, dtype=np.float32)[states]
    by_group = [plan.actions_in(sure, group) for group in range(len(plan.plans))]
    for row, actions in enumerate(np.transpose(by_group)):
        text = "\nor ".join(_short(episodes.action_names[action]) for action in np.unique(actions)[:3])
        last.text(0.5, row, text, ha="center", va="center", weight="bold")
    last.set(title="action", xticks=[], ylim=(len(states) - 0.5, -0.5))
    last.set_yticks(
        range(len(states)), [f"{_short(study.state_names[k])} ({portraits.shares[k]:.0%})" for k in states]
    )


def _ranges(axes: Axes, column: pd.Series, states: np.ndarray) -> None:
    levels = (
        column.groupby(level=0).quantile(np.array([0.05, 0.25, 0.5, 0.75, 0.95])).unstack().reindex(states)
    )
    rows = np.arange(len(states))
    axes.hlines(rows, levels[0.05], levels[0.95], INK, linewidth=1)
    axes.hlines(rows, levels[0.25], levels[0.75], INK, linewidth=7)
    axes.plot(levels[0.5], rows, "|", color="white", markersize=7)
    axes.set_xlabel("middle 50% and 90%")


def _transitions(part: SubFigure, study: Study, states: np.ndarray) -> None:
    episodes = study.episodes
    frequency = np.bincount(episodes.actions, minlength=len(episodes.action_names))
    actions = np.sort(np.argsort(-frequency, kind="stable")[:MOST_PANELS])
    part.suptitle("The probability of each next state, after each action")
    for axes, action in zip(
        part.subplots(1, len(actions), sharey=True, squeeze=False)[0], actions, strict=True
    ):
        _heatmap(
            axes,
            study.model.average.factors.transition[action][np.ix_(states, states)],
            [_short(study.state_names[k].removeprefix("state-")) for k in states],
        )
        axes.set(title=_short(episodes.action_names[action]), xlabel="next state")
        axes.set_yticks(range(len(states)), [_short(study.state_names[k]) for k in states])


def _episode(part: SubFigure, study: Study, plan: SituatedPlan, states: np.ndarray) -> None:
    episodes = study.episodes
    longest = np.array([episodes.lengths.clip(max=MOST_STEPS).argmax()])
    piece = first_steps(episodes, longest, MOST_STEPS)
    beliefs = Reader(study.model, episodes, piece, study.reads_rewards).beliefs_before()
    part.suptitle("The belief before each action, along one episode of the log")
    above, below = part.subplots(2, 1, sharex=True, height_ratios=[3, 2])
    above.imshow(beliefs[:, states].T, "Blues", vmin=0, vmax=1, aspect="auto", interpolation="nearest")
    above.set_yticks(range(len(states)), [_short(study.state_names[k]) for k in states])
    groups = study.corpus.step_conditions[piece.steps] % len(plan.plans)
    logged, advised = (
        episodes.actions[piece.steps],
        plan.actions(beliefs, groups, episodes.allowed[piece.steps]),
    )
    taken = np.union1d(logged, advised)
    below.plot(taken.searchsorted(logged), "o", color="0.45", fillstyle="none", label="logged")
    below.plot(taken.searchsorted(advised), ".", color=INK, label="recommended")
    below.set_yticks(range(len(taken)), [_short(episodes.action_names[action]) for action in taken])
    below.set(xlabel="step", ylim=(len(taken) - 0.5, -0.5))
    below.legend(loc="center left", bbox_to_anchor=(1, 0.5), frameon=False)


def _heatmap(axes: Axes, probabilities: np.ndarray, labels: list[str]) -> None:
    axes.imshow(probabilities, "Blues", vmin=0, vmax=1, aspect="auto")
    axes.set_xticks(range(len(labels)), labels, rotation=30 * (max(map(len, labels)) > 6))
    for row, column in np.argwhere(probabilities >= 0.02):
        color = "white" if probabilities[row, column] > 0.6 else "black"
        text = f"{probabilities[row, column]:.2f}".removeprefix("0")
        axes.text(column, row, text, ha="center", va="center", color=color, size=8 if len(labels) < 9 else 6)


def _short(name: str) -> str:
    return textwrap.shorten(name, 24, placeholder="…") if " " in name[:23] else name[:24]
