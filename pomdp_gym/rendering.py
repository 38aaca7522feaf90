"""Text and pictures of an episode: the true state beside the exact belief."""

from collections import defaultdict
from typing import Any

import numpy as np
from PIL import Image, ImageDraw

from pomdp_gym.domains.drawing import BELIEF, FLOOR, INK, draw_map, framed, grid_picture
from pomdp_gym.domains.grid import Cell, Layout
from pomdp_gym.generative import GenerativePOMDP
from pomdp_gym.model import POMDP
from pomdp_gym.trackers import EpisodeTracker

MAX_PENDING_STEPS = 1000
LIKELIEST = 4  # states listed in text
MAX_BARS = 256


def make_renderer(model: POMDP | GenerativePOMDP, layout: Layout | None, render_mode: str) -> Any:
    if isinstance(model, POMDP):
        return Renderer(model, layout, render_mode)
    return GenerativeRenderer(model, render_mode)


class GenerativeRenderer:
    """Follows an episode of a model that draws itself."""

    def __init__(self, model: GenerativePOMDP, render_mode: str) -> None:
        self.model, self.render_mode = model, render_mode

    def reset(self, state: Any, observation: Any) -> None:
        self.state, self.steps, self.event = state, 0, f"observation {observation}"
        self._belief = self.model.tracker and EpisodeTracker(self.model.tracker, self.model)
        if self._belief:
            self._belief.start(observation)

    def step(self, action: Any, state: Any, observation: Any, reward: float, terminated: bool) -> None:
        self.state, self.steps = state, self.steps + 1
        self.event = f"action {action}, observation {observation}, reward {reward:g}"
        if terminated:
            self.event += ", ended"
        elif self._belief:
            self._belief.update(action, observation, reward)

    def frame(self) -> str | np.ndarray:
        text = f"step {self.steps}: {self.event}\n{self.model.describe(self.state)}\n"
        if self.render_mode == "ansi":
            return text
        if not self.model.offers("picture"):
            image = Image.new("RGB", (480, 240), FLOOR)
            ImageDraw.Draw(image).multiline_text((8, 8), text, INK, font_size=14)
            return np.array(image)
        return self.model.picture(self.state, self._belief and self._belief.state[0])


class Renderer:
    """Follows an episode and draws its latest step. The belief is computed only when a frame is wanted."""

    def __init__(self, model: POMDP, layout: Layout | None, render_mode: str) -> None:
        self.model, self.layout, self.render_mode = model, layout, render_mode

    def reset(self, state: int, observation: int) -> None:
        shown = observation < self.model.n_observations
        self.state, self.steps = state, 0
        self._belief = self.model.initial_belief(observation if shown else None)
        self._pending: list[tuple[int, int, bool]] = []
        self.event = {"observation": self.model.observation_names[observation] if shown else "(nothing yet)"}
        self.ended = False

    def step(self, action: int, state: int, observation: int, reward: float, terminated: bool) -> None:
        self.state, self.steps = state, self.steps + 1
        self._pending.append((action, observation, terminated))
        if len(self._pending) >= MAX_PENDING_STEPS:
            self._catch_up()
        did, saw = self.model.action_names[action], self.model.observation_names[observation]
        self.event, self.ended = {"action": did, "observation": saw, "reward": f"{reward:g}"}, terminated

    @property
    def belief(self) -> np.ndarray:
        self._catch_up()
        return self._belief

    def frame(self) -> str | np.ndarray:
        self._catch_up()
        if self.render_mode == "ansi":
            return self._text()
        if self.layout is None:
            return _bars(self._belief, self.state)
        return _picture(self.layout, self._belief, self.state)

    def _catch_up(self) -> None:
        for step in self._pending:
            self._belief = self.model.update_belief(self._belief, *step)
        self._pending.clear()

    def _text(self) -> str:
        names, belief = self.model.state_names, self._belief
        possible = np.count_nonzero(belief)
        likeliest = np.argsort(-belief, kind="stable")[: min(possible, LIKELIEST)]
        listed = ", ".join(f"{names[state]} {belief[state]:.3g}" for state in likeliest)
        rest = f" and {possible - LIKELIEST:,} more" if possible > LIKELIEST else ""
        event = ", ".join(f"{kind} {name}" for kind, name in self.event.items())
        lines = [
            f"step {self.steps}: {event}{', ended' if self.ended else ''}",
            f"state {names[self.state]}",
            f"belief {listed}{rest}",
        ]
        if self.layout is not None:
            lines += draw_map(self.layout, self.state)
        return "\n".join(lines) + "\n"


def _picture(layout: Layout, belief: np.ndarray, state: int) -> np.ndarray:
    here: dict[Cell | None, float] = defaultdict(float)
    pays: dict[Cell, float] = defaultdict(float)
    for possible in np.flatnonzero(belief).tolist():
        here[layout.agent[possible]] += belief[possible]
        for cell in layout.prizes[possible]:
            pays[cell] += belief[possible]
    return grid_picture(layout, state, here, pays)


def _bars(belief: np.ndarray, state: int) -> np.ndarray:
    """A bar for each state, or each run of states in a large model, with a black mark under the true one."""
    n_bars, height = min(len(belief), MAX_BARS), 96
    bar_of = np.arange(len(belief)) * n_bars // len(belief)
    width = 2 * min(MAX_BARS // n_bars, 24)
    filled = np.arange(height)[::-1, None] < np.ceil(np.bincount(bar_of, belief) * height - 1e-9)
    image = np.full((height + 12, n_bars, width, 3), FLOOR, dtype=np.uint8)
    image[:height, :, : width - 1][filled] = BELIEF
    image[height + 4 :, bar_of[state]] = INK
    return framed(image.reshape(height + 12, -1, 3))
