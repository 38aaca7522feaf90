"""Four returns on one bar."""

from pathlib import Path

import matplotlib as mpl
from matplotlib.figure import Figure

from agents.analysis.inspection.diagram import RC, wrapped
from agents.core.digits import number
from agents.core.storage import replacing

WIDTH, BAR = 6.5, 0.17
# Each pair's labels face away from each other, so they cannot overlap.
PAIRS = {-1: ("blind", "planner"), 1: ("agent", "memory")}
NAMES = {"memory": "best found on\nits memory"}


def write(out: Path, title: str, returns: dict[str, float], sentence: str) -> str:
    with mpl.rc_context(RC | {"font.size": 8}), replacing(out / "diagnosis.png") as path:
        draw(title, returns, sentence).savefig(path, dpi=170)
    return "diagnosis.png"


def draw(title: str, returns: dict[str, float], sentence: str) -> Figure:
    heading, caption = wrapped([title], int(10.5 * WIDTH)), wrapped([sentence], int(16 * WIDTH))
    header, footer, body = 0.15 + 0.18 * len(heading), 0.4 + 0.135 * len(caption), 1.35
    height = header + body + footer
    figure = Figure((WIDTH, height))
    axes = figure.add_axes((0.17, footer / height, 0.66, body / height))
    low, high = min(returns.values()), max(returns.values())
    place = {name: (value - low) / (high - low or 1) for name, value in returns.items()}
    stretches = {
        "earned by the agent": ("blind", "agent", "#009E73"),
        "lost by its policy": ("agent", "memory", "#E69F00"),
        "not won back on its memory": ("memory", "planner", "#0072B2"),
    }
    axes.barh(0, 1, 2 * BAR, color="0.9")
    for label, (start, end, color) in stretches.items():
        axes.barh(0, max(place[end] - place[start], 0), 2 * BAR, place[start], color=color, label=label)
    for side, pair in PAIRS.items():
        for name, facing in zip(sorted(pair, key=place.__getitem__), (-1, 1), strict=True):
            axes.plot(
                [place[name]] * 2, [-side * BAR, side * 0.6], color="black", linewidth=0.8, clip_on=False
            )
            label = f"{NAMES.get(name, name)}\n{number(returns[name])}"
            ha = "left" if facing > 0 else "right"
            axes.text(
                place[name] + 0.012 * facing, side * 0.3, label, ha=ha, va="bottom" if side > 0 else "top"
            )
    axes.set(xlim=(0, 1), ylim=(-0.8, 1))
    axes.set_axis_off()
    figure.text(0.1 / WIDTH, 1 - 0.1 / height, "\n".join(heading), va="top", fontsize=11, fontweight="bold")
    figure.legend(loc="upper center", bbox_to_anchor=(0.5, (footer + 0.03) / height), ncols=3, frameon=False)
    figure.text(0.1 / WIDTH, 0.08 / height, "\n".join(caption), va="bottom")
    return figure
