"""The return of whoever acted in the log. It needs no model."""

from __future__ import annotations

import numpy as np

from agents.latent.corpus import Pieces, cut
from agents.latent.episodes import Episodes
from agents.latent.solution import first_steps

FEW_EPISODES = 10


def stretches(episodes: Episodes, horizon: int) -> Pieces:
    """The first steps of each episode. A few long ones show no typical start, so all their parts count."""
    if len(episodes.lengths) < FEW_EPISODES and episodes.lengths.max() >= 2 * horizon:
        return cut(episodes, horizon)
    return first_steps(episodes, np.arange(len(episodes.lengths)), horizon)


def logged_returns(episodes: Episodes, pieces: Pieces, discount: float, horizon: int) -> np.ndarray:
    """For each piece. One that was cut short goes on as the others did from that time (Kaplan and Meier).

    Past the longest, rewards and endings are taken to go on as in its later half.
    """
    steps, lengths = pieces.steps, pieces.end - pieces.begin
    times, rewards = steps - np.repeat(pieces.begin, lengths), episodes.rewards[steps]
    ended = episodes.symbols[steps] >= len(episodes.observation_names)
    late = times >= lengths.max() // 2

    def by_time(values: np.ndarray) -> np.ndarray:
        means = np.bincount(times, values) / np.bincount(times)
        return np.append(means, np.full(horizon - len(means), values[late].mean()))

    paid, ending, to_go = by_time(rewards), by_time(ended), np.zeros(horizon + 1)
    for t in reversed(range(horizon)):
        to_go[t] = paid[t] + discount * (1 - ending[t]) * to_go[t + 1]
    lasts = lengths.cumsum() - 1
    seen = np.add.reduceat(rewards * discount**times, lasts + 1 - lengths)
    return seen + ~ended[lasts] * discount**lengths * to_go[lengths]
