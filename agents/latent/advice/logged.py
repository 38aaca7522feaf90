"""The return of whoever acted in the log. It needs no model."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np
from scipy.special import stdtrit

from agents.latent.advice.interval import Interval
from agents.latent.corpus import Pieces, cut
from agents.latent.episodes import Episodes
from agents.latent.solution import first_steps

FEW_EPISODES = 10
TOLERANCE = 1e-6  # of a sum of durations


class LoggedReturn(NamedTuple):
    mean: float
    margin: float  # half the width of a 90% interval
    influence: np.ndarray  # for each piece, what a second copy of it would add to the mean

    @property
    def interval(self) -> Interval:
        return Interval(self.mean - self.margin, self.mean, self.mean + self.margin)


def stretches(episodes: Episodes, horizon: int) -> Pieces:
    """The first steps of each episode. A few long ones show no typical start, so all their parts count."""
    n_steps = math.ceil(horizon / episodes.durations.mean())
    if len(episodes.lengths) < FEW_EPISODES and episodes.lengths.max() >= 2 * n_steps:
        pieces = cut(episodes, n_steps)
    else:
        pieces = first_steps(episodes, np.arange(len(episodes.lengths)), episodes.n_steps)
    in_time = np.bincount(pieces.owners, piece_times(episodes, pieces) + TOLERANCE < horizon)
    return pieces._replace(end=pieces.begin + in_time.astype(np.int64))


def piece_times(episodes: Episodes, pieces: Pieces) -> np.ndarray:
    """For each of the pieces' steps, the time from the start of its piece to its own."""
    elapsed = episodes.durations.cumsum() - episodes.durations
    return elapsed[pieces.steps] - elapsed[pieces.begin[pieces.owners]]


def logged_return(episodes: Episodes, pieces: Pieces, discount: float, horizon: int) -> LoggedReturn:
    """A piece that was cut short goes on as the others did from that time (Kaplan and Meier).

    So a time that few pieces reach weighs as much as any, and the interval rests on those few.
    Past the longest, rewards and endings are taken to go on as in its later half.
    """
    owners, times, rewards, ended = _by_unit(episodes, pieces, discount, horizon)
    lengths = np.bincount(owners)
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


def _by_unit(episodes: Episodes, pieces: Pieces, discount: float, horizon: int) -> tuple[np.ndarray, ...]:
    """For each unit of time that a piece has seen whole: the piece, the time, its reward, and if it ended."""
    times, lasts = piece_times(episodes, pieces), pieces.end - 1
    units, has_ended = (times + TOLERANCE).astype(np.int64), episodes.endings[lasts]
    last_places = (pieces.end - pieces.begin).cumsum() - 1
    seen = (times[last_places] + episodes.durations[lasts] + TOLERANCE).astype(np.int64)
    lengths = np.where(has_ended, units[last_places] + 1, seen).clip(1, horizon)
    owners, firsts = np.repeat(np.arange(len(lengths)), lengths), lengths.cumsum() - lengths
    paid = episodes.rewards[pieces.steps] * discount ** (times - units).clip(min=0)
    counted = units < lengths[pieces.owners]
    rewards = np.bincount((firsts[pieces.owners] + units)[counted], paid[counted], len(owners))
    ended = np.zeros(len(owners), bool)
    ended[firsts + lengths - 1] = has_ended
    return owners, np.arange(len(owners)) - firsts[owners], rewards, ended
