"""The return of whoever acted in the log. It needs no model."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np
from scipy.special import stdtrit

from agents.latent.corpus import Pieces, cut
from agents.latent.episodes import Episodes
from agents.latent.solution import first_steps

FEW_EPISODES = 10


class LoggedReturn(NamedTuple):
    mean: float
    margin: float  # half the width of a 90% interval
    influence: np.ndarray  # for each piece, what a second copy of it would add to the mean


def stretches(episodes: Episodes, horizon: int) -> Pieces:
    """The first steps of each episode. A few long ones show no typical start, so all their parts count."""
    if len(episodes.lengths) < FEW_EPISODES and episodes.lengths.max() >= 2 * horizon:
        return cut(episodes, horizon)
    return first_steps(episodes, np.arange(len(episodes.lengths)), horizon)


def logged_return(episodes: Episodes, pieces: Pieces, discount: float, horizon: int) -> LoggedReturn:
    """A piece that was cut short goes on as the others did from that time (Kaplan and Meier).

    So a time that few pieces reach weighs as much as any, and the interval rests on those few.
    Past the longest, rewards and endings are taken to go on as in its later half.
    """
    lengths, steps = pieces.end - pieces.begin, pieces.steps
    owners = np.repeat(np.arange(len(lengths)), lengths)
    times, rewards, ended = steps - pieces.begin[owners], episodes.rewards[steps], episodes.endings[steps]
    at_risk, late = np.bincount(times, minlength=horizon), times >= lengths.max() // 2

    def by_time(values: np.ndarray) -> np.ndarray:
        means = np.bincount(times, values, horizon) / at_risk.clip(min=1)
        return np.where(at_risk > 0, means, values[late].mean())

    paid, ending, to_go = by_time(rewards), by_time(ended), np.zeros(horizon + 1)
    for t in reversed(range(horizon)):
        to_go[t] = paid[t] + discount * (1 - ending[t]) * to_go[t + 1]
    weights = np.cumprod(np.append(1, discount * (1 - ending[:-1])))
    surprises = rewards + discount * ~ended * to_go[times + 1] - to_go[times]
    parts = weights[times] * surprises / at_risk[times]
    influence = np.bincount(owners, parts)
    if len(lengths) == 1:
        return LoggedReturn(float(to_go[0]), math.inf, influence)

    others = (at_risk - 1).clip(min=1)
    parts *= np.sqrt(at_risk / others)[times]
    variance = (np.bincount(owners, parts) ** 2).sum()
    # A piece that is alone at some time shows no spread, and a time that none reaches may be like any other.
    variance += weights[at_risk == 1].sum() ** 2 * (np.bincount(owners, surprises) / lengths).var()
    variance += weights[at_risk == 0].sum() ** 2 * paid[at_risk > 0].var()
    shares = np.bincount(times, parts**2, horizon) + 1e-100
    freedom = min(shares.sum() ** 2 / (shares**2 / others).sum(), len(lengths) - 1)  # Satterthwaite
    return LoggedReturn(float(to_go[0]), float(stdtrit(freedom, 0.95) * variance**0.5), influence)
