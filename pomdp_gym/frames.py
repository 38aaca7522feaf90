"""Frames for a talk: the picture of a step, with its action, observation, reward and belief in words."""

from typing import Any

import gymnasium as gym
import matplotlib as mpl
import numpy as np
from gymnasium.utils import RecordConstructorArgs
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure

from pomdp_gym.rendering import BELIEF, Renderer

__all__ = ["LabeledFrames"]

WIDTH, HEIGHT = 1280, 720
LISTED_STATES = 6
_RC: Any = {"font.size": 17, "text.parse_math": False, "text.usetex": False}


class LabeledFrames(gym.Wrapper, RecordConstructorArgs):
    """Makes `render` return labeled frames of 1280 × 720. The env needs `render_mode="rgb_array"`."""

    def __init__(self, env: gym.Env, title: str = "") -> None:
        RecordConstructorArgs.__init__(self, title=title)
        gym.Wrapper.__init__(self, env)
        renderer = getattr(env.unwrapped, "_renderer", None)
        if env.render_mode != "rgb_array" or not isinstance(renderer, Renderer):
            raise ValueError("LabeledFrames needs an env with a table, made with render_mode='rgb_array'")
        self._renderer, self.title = renderer, title

    def render(self) -> Any:
        self.env.render()  # refuses an env that was never reset
        return labeled_frame(self._renderer, self.title)


def labeled_frame(renderer: Renderer, title: str = "") -> np.ndarray:
    """The renderer's latest step, [720, 1280, 3]."""
    with mpl.rc_context(_RC):
        figure = Figure((WIDTH / 100, HEIGHT / 100), dpi=100, facecolor="white")
        figure.text(0.04, 0.92, title, fontsize=20, color="0.3")
        fields = {"step": f"{renderer.steps}{', the last' if renderer.ended else ''}", **renderer.event}
        for x, kind in ((0.04, "step"), (0.24, "action"), (0.52, "observation"), (0.82, "reward")):
            figure.text(x, 0.835, "last action" if kind == "action" else kind, color="0.4")
            figure.text(x, 0.765, _cut(fields.get(kind, "–"), 17), fontsize=24, fontweight="bold")
        if renderer.layout is None:
            _draw_belief(figure.add_axes((0.2, 0.06, 0.6, 0.58)), renderer)
        else:
            picture = figure.add_axes((0.04, 0.11, 0.52, 0.58))
            picture.imshow(renderer.frame(), interpolation="nearest")
            picture.set_axis_off()
            key = "Black: the truth. Blue: where the agent may be. Amber: what may pay."
            figure.text(0.04, 0.045, key, fontsize=13, color="0.3")
            _draw_belief(figure.add_axes((0.62, 0.06, 0.34, 0.58)), renderer)
        (canvas := FigureCanvasAgg(figure)).draw()
    return np.asarray(canvas.buffer_rgba())[..., :3].copy()


def _draw_belief(axes: Axes, renderer: Renderer) -> None:
    """The true state and the likeliest others, in the model's order, so that bars keep their places."""
    belief, names = renderer.belief, renderer.model.state_names
    order = np.argsort(-(belief + (np.arange(len(belief)) == renderer.state)), kind="stable")[:LISTED_STATES]
    listed = np.sort(order if len(belief) <= LISTED_STATES else order[belief[order] > 0])
    axes.barh(range(len(listed)), 1, 0.3, color="0.92")
    axes.barh(range(len(listed)), belief[listed], 0.3, color=np.divide(BELIEF, 255))
    for row, state in enumerate(listed):
        true = state == renderer.state
        label = _cut(names[state], 24) + (" (true)" if true else "")
        axes.text(0, row - 0.24, label, fontsize=14, fontweight="bold" if true else "normal")
        axes.text(1, row - 0.24, f"{belief[state]:.0%}", fontsize=14, ha="right")
    axes.set(xlim=(0, 1), ylim=(LISTED_STATES - 0.7, -0.7))
    axes.set_title("exact belief about the state", loc="left", fontsize=17, color="0.4")
    axes.set_axis_off()


def _cut(name: str, length: int) -> str:
    return name if len(name) <= length else f"{name[: length - 1]}…"
