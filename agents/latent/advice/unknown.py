"""What may follow an action that the log hardly tried, and the most and the least that any policy can earn.

A plan seeks out what the log never tried, and no resampling of the log can show what happens there. So an
action that was seldom tried in a state is taken to lead somewhere unknown, now and then. From there, every
step pays the log's worst reward for the plan and for a lower end, and its best for an upper end.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from scipy.signal import lfilter

from agents.latent.episodes import Episodes
from agents.planning.point_based import DenseModel

DOUBT = 0.5  # a plan takes an action that was tried n times to be unknown with the chance DOUBT / (DOUBT + n)
WELL_TRIED = 30  # from about this many tries, resampling shows the risk, and an interval's doubt falls faster


class Unknown(NamedTuple):
    """There, episodes end at the log's own rate. The arrays are pairs of the worst and the best."""

    rewards: np.ndarray  # for each unit of time, on average
    worst: float  # of any one unit
    going_on: float  # the probability that a unit of time is not the last
    is_timed: bool
    bounds: np.ndarray  # of a return

    @classmethod
    def of(cls, episodes: Episodes, discount: float, horizon: int) -> Unknown:
        """If only last steps ever pay, as for survival, then an episode is paid once, whatever its mark."""
        rewards, is_last, durations = episodes.rewards, episodes.endings, episodes.durations
        if pays_once := not rewards[:-1][episodes.times[1:] > 0].any():
            is_last = is_last | (rewards != 0) & (
                horizon <= np.add.reduceat(durations, episodes.begins).max()
            )
        rates = rewards * ((1 - discount) / (1 - discount**durations) if discount < 1 else 1 / durations)
        # A last step may pay as any step did.
        on_the_way, at_the_end = _extremes(rates if is_last.all() else rates[~is_last]), _extremes(rewards)
        ending = min(is_last.sum() / durations.sum(), 1)
        bounds = (
            at_the_end if is_last.all() else _bounds(on_the_way, at_the_end, discount, horizon, ending > 0)
        )
        if episodes.clock and not pays_once:  # the last step may reach past the horizon
            bounds = bounds + np.array([min(at_the_end[0], 0), max(at_the_end[1], 0)])
        worst = min(rates.min(), 0) if ending else rates.min()
        return cls(
            (1 - ending) * on_the_way + ending * at_the_end, worst, 1 - ending, bool(episodes.clock), bounds
        )

    def cautious(self, model: DenseModel, tried: np.ndarray, discount: float) -> DenseModel:
        """`discount` is that of one unit of time."""
        # If all steps count alike, a constant changes no choice, and a large one would drown the rest.
        offset = self.worst if self.going_on == 1 and not self.is_timed else 0.0
        doubt, value = DOUBT / (DOUBT + tried), (self.worst - offset) / (1 - discount * self.going_on)
        return model._replace(
            transition=(model.transition * (1 - doubt[:, :, None])).astype(np.float32),
            reward=((1 - doubt) * (model.reward - offset) + doubt * value).astype(np.float32),
        )

    def stakes(self, weights: np.ndarray) -> np.ndarray:
        """For each unit of time, the sum of the `weights` that an episode in the unknown lives to see."""
        return lfilter([1], [1, -self.going_on], weights[::-1])[::-1]

    def changes(
        self, rewards: np.ndarray, tried: np.ndarray, stakes: np.ndarray, choices: np.ndarray, n_choices: int
    ) -> np.ndarray:
        """[choice, 2]: what each adds to the mean return, if its unknown pays the worst, and if the best.

        The arrays are those of a `Playout`.
        """
        known = np.cumprod(1 - 1 / (1 + tried + tried**2 / WELL_TRIED), axis=0)
        lost, to_go = -np.diff(known, axis=0, prepend=1), rewards[::-1].cumsum(axis=0)[::-1]
        at_stake, forgone = (
            np.bincount(choices.ravel(), (lost * x).ravel(), n_choices) for x in (stakes, to_go)
        )
        return (np.outer(at_stake, self.rewards) - forgone[:, None]) / rewards.shape[1]


def _bounds(
    on_the_way: np.ndarray, at_the_end: np.ndarray, discount: float, horizon: int, can_end: bool
) -> np.ndarray:
    weights = discount ** np.arange(horizon)
    before = np.outer(np.append(0, weights.cumsum()), on_the_way)
    ended = before[:-1] + np.outer(weights, at_the_end)
    return _extremes(np.vstack([before[-1:], ended]) if can_end else before[-1])


def _extremes(values: np.ndarray) -> np.ndarray:
    return np.array([values.min(), values.max()])
