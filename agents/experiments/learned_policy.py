"""What `solve` shows of a policy: its learning, and how it does beside the user's rule."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy.special import stdtrit
from tqdm import tqdm

from agents.core.evaluation import Comparison, Evaluation

if TYPE_CHECKING:
    from agents.informed.agent import InformedQ

AGENT, CURVE = FILES = "agent.npz", "curve.png"


def learn_with_bar(agent: InformedQ, seconds: float, rule: Any) -> None:
    def show(share: float) -> None:
        latest = f", return {agent.curve[-1].mean:.4g}" if agent.curve else ""
        bar.set_description_str(f"{agent.num_timesteps:,} steps{latest}", refresh=False)
        bar.update(int(100 * share) - bar.n)

    shape = "{percentage:3.0f}%|{bar:20}| {elapsed} {desc}"
    with tqdm(total=100, desc="learning", bar_format=shape, miniters=0, mininterval=0.5) as bar:
        agent.learn(seconds=seconds, rule=rule, progress=show)
        show(1)


def with_interval(result: Evaluation) -> str:
    margin = _margin(result.stderr, len(result.returns))
    interval = f"{result.mean - margin:.5g} to {result.mean + margin:.5g}"
    return f"{result.mean:.5g} (95% interval {interval}, {len(result.returns):,} episodes)"


def verdict(comparison: Comparison, name: str) -> str:
    gain = f"{comparison.difference:+.3g} (95% interval {comparison.low:.3g} to {comparison.high:.3g})"
    if comparison.low > 0:
        advice = f"In this model, the policy is better than {name}."
    else:
        advice = f"Keep {name}: the policy is {'worse' if comparison.high < 0 else 'not clearly better'}."
    return f"gain over the rule: {gain}\n{advice}"


def draw_curve(path: Path, title: str, agent: InformedQ, result: Evaluation, lines: dict[str, float]) -> None:
    """The whole curve, and beside it the end, where a small gain can be seen. `lines` are other returns."""
    import matplotlib as mpl
    from matplotlib.figure import Figure

    from agents.experiments.report.style import COLORS, RC

    _, seconds, means, stderrs, episodes = np.array(agent.curve).T
    margins, final = _margin(stderrs, episodes), _margin(result.stderr, len(result.returns))
    with mpl.rc_context(RC):
        figure = Figure((8, 3.2), layout="constrained")
        whole, end = figure.subplots(1, 2)
        for axes, shown in ((whole, slice(None)), (end, slice(len(means) // 2, None))):
            x, y, margin = seconds[shown], means[shown], margins[shown]
            axes.plot(x, y, "o-", color=COLORS[0], markersize=3, label="checkpoints, with a 95% interval")
            axes.fill_between(x, y - margin, y + margin, color=COLORS[0], alpha=0.2, linewidth=0)
            label = "the policy, on fresh episodes"
            axes.errorbar(1.04 * x[-1], result.mean, final, fmt="D", color="black", markersize=4, label=label)
            low, high = axes.get_ylim()
            for (name, value), color in zip(lines.items(), COLORS[1:], strict=False):
                if axes is whole or abs(value - np.clip(value, low, high)) < high - low:
                    axes.axhline(value, color=color, linestyle="--", linewidth=1, label=name)
            axes.set_xlabel("seconds of learning")
        whole.set(title=title, ylabel="discounted return")
        end.set(title="The second half")
        figure.legend(*whole.get_legend_handles_labels(), loc="outside lower center", ncols=4)
        figure.savefig(path, dpi=150)


def _margin(stderr: Any, episodes: Any) -> Any:
    return stdtrit(episodes - 1, 0.975) * stderr
