"""What may follow an action that the log hardly tried, and the most and the least that any policy can earn.

A plan seeks out what the log never tried, and no resampling of the log can show what happens there. So an
action that was seldom tried in a state is taken to lead somewhere unknown, now and then. From there, every
step pays the log's worst reward for the plan and for a lower end, and its best for an upper end.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from agents.latent.episodes import Episodes
from agents.planning.point_based import DenseModel

DOUBT = 0.5  # a plan takes an action that was tried n times to be unknown with the chance DOUBT / (DOUBT + n)


class Unknown(NamedTuple):
    """The rewards are pairs of the worst and the best."""

    on_the_way: np.ndarray  # of a step after which the episode goes on
    at_the_end: np.ndarray  # of an episode's last step, which may pay as any step did
    going_on: float  # the probability that a step is not the last
    can_end: bool

    @classmethod
    def of(cls, episodes: Episodes, horizon: int) -> Unknown:
        """If only last steps ever pay, as for survival, then an episode is paid once, whatever its mark."""
        rewards, is_last = episodes.rewards, episodes.endings
        if not rewards[episodes.times + 1 < np.repeat(episodes.lengths, episodes.lengths)].any():
            is_last = is_last | (rewards != 0) & (horizon <= episodes.lengths.max())
        on_the_way = _extremes(rewards if is_last.all() else rewards[~is_last])
        return cls(on_the_way, _extremes(rewards), going_on=1 - is_last.mean(), can_end=bool(is_last.any()))

    @property
    def rewards(self) -> np.ndarray:
        """Of a step in the unknown, where episodes end at the log's own rate."""
        return self.going_on * self.on_the_way + (1 - self.going_on) * self.at_the_end

    def bounds(self, discount: float, horizon: int) -> tuple[float, float]:
        """The least and the most that an episode of the log's rewards can return."""
        if self.going_on == 0:
            return self.at_the_end[0], self.at_the_end[1]
        weights = discount ** np.arange(horizon)
        before = np.outer(np.append(0, weights.cumsum()), self.on_the_way)
        ended = before[:-1] + np.outer(weights, self.at_the_end)
        returns = np.vstack([before[-1:], ended if self.can_end else before[-1:]])
        return returns.min(), returns.max()

    def cautious(self, model: DenseModel, tried: np.ndarray) -> DenseModel:
        worst = min(self.at_the_end[0], 0 if self.can_end else np.inf)
        # Without endings, a constant changes no choice, and a large one would drown the rest in float32.
        offset = 0.0 if self.can_end else worst
        doubt, value = DOUBT / (DOUBT + tried), (worst - offset) / (1 - model.discount * self.going_on)
        return model._replace(
            transition=(model.transition * (1 - doubt[:, :, None])).astype(np.float32),
            reward=((1 - doubt) * (model.reward - offset) + doubt * value).astype(np.float32),
        )

    def returns(self, rewards: np.ndarray, doubts: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """The mean return if the unknown pays the worst, if there is none, and if it pays the best.

        `rewards` and `doubts`, the probabilities of stepping into the unknown, are [steps, episodes].
        """
        known = np.cumprod(1 - doubts, axis=0)
        entering = np.diff(1 - known.mean(axis=1), prepend=0)
        lost = weights @ np.convolve(entering, self.going_on ** np.arange(len(weights)))[: len(weights)]
        worst, best = weights @ (known * rewards).mean(axis=1) + lost * self.rewards
        plain = weights @ rewards.mean(axis=1)
        return np.array([min(worst, plain), plain, max(best, plain)])


def _extremes(rewards: np.ndarray) -> np.ndarray:
    return np.array([rewards.min(), rewards.max()])
