"""A round of learning: play episodes, try actions from their states, and train both networks."""

from __future__ import annotations

from copy import deepcopy

import numpy as np
import torch
from torch import Tensor, nn

from agents.core.rules import RuleAgent
from agents.informed.behavior import Exploration, Following
from agents.informed.columns import state_rows
from agents.informed.episodes import Played, play
from agents.informed.muon import Muon
from agents.informed.networks import Networks
from agents.informed.task import Task
from agents.informed.trials import Trials, try_actions

MAX_EPISODES = 2048  # of a round
TRIAL_BATCH, Q_BATCH, FILTER_BATCH = 1024, 256, 512  # steps
FEWEST_BATCHES = 4
Q_RATES, FILTER_RATES = (0.0015, 0.004), (0.005, 0.01)  # Muon's and Adam's
SETTLING = 1_000_000  # steps, beyond which the rates fall as 1 / √steps; Muon's never shrink by themselves
Q_AVERAGING, FILTER_AVERAGING, SCALE_AVERAGING = 0.1, 0.05, 0.05
ADVANTAGE_LEARNING, WIDEST_GAP = 0.75, 4.0  # the share by which a gap is widened, and up to how many margins
TINY = 1e-9

# Shares of the run:
EXPLORING = 0.6  # what is given below as a pair goes from the first value to the second in this time
DECAYING, LAST_RATE = 0.7, 0.03  # the learning rates fall in this last part, to that share

HINDSIGHT = 0.3, 0.0  # the weight, in a value's target, of the action that turned out best
WANDERERS = 0.5, 0.05  # the share of episodes that begin at random
FOLLOWERS = 0.25, 0.0  # and that follow the user's rule
LOWEST_HOLD_RATE, HIGHEST_HOLD_RATE = 0.03, (0.4, 0.2)  # an action that is never taken is soon misread
TEMPERATURE = 1.0, 0.5  # in margins


class Learner:
    """Trains copies of the networks. `averaged` follows them, and is what plays and gives the targets."""

    def __init__(self, task: Task, averaged: Networks, rng: np.random.Generator) -> None:
        self.task, self.averaged, self.rng = task, averaged, rng
        self.trained = deepcopy(averaged)
        self.filter_optimizer = Muon(self.trained.filter, *FILTER_RATES)
        self.q_optimizer = Muon(self.trained.q, *Q_RATES)
        self.metrics: dict[str, float] = {}
        self.mean_length = task.random_length
        self._margin = 0.0  # by how much the returns of two good actions tend to differ
        self._scales: np.ndarray | None = None
        self._tried, self._survived = np.ones((2, task.model.n_actions))
        self._progress, self._played = 0.0, 0

    def round(self, progress: float, steps: int, rule: RuleAgent | None) -> int:
        """Learn from about `steps` steps, when that share of the run is done. Returns their number."""
        self._progress, rng = progress, self.rng
        visits = self._play(int(np.clip(steps / self.mean_length, 2, MAX_EPISODES)), rule)
        count, tried = len(visits.times), self.averaged.settings.tried_actions
        for rows in np.array_split(rng.permutation(count), _batches(count, TRIAL_BATCH)):
            batch = visits.rows(rows)
            trials = try_actions(self.task.simulation, batch, self.averaged, tried, rng)
            self._take_note(trials)
            self._train_q(batch, trials)
        self._train_filter(visits)
        self._played += count
        return count

    def _play(self, n: int, rule: RuleAgent | None) -> Played:
        task, rng = self.task, self.rng
        followers = 0 if rule is None else round(n * self._scheduled(FOLLOWERS))
        own = n - followers
        wanders = rng.random(own) < self._scheduled(WANDERERS)
        exploration = Exploration(
            task.simulation.actions,
            wandering=wanders * rng.geometric(max(1 - task.model.discount, 1 / self.mean_length), own),
            hold_rates=np.geomspace(LOWEST_HOLD_RATE, self._scheduled(HIGHEST_HOLD_RATE), own),
            temperature=self._margin * self._scheduled(TEMPERATURE),
            survival=self._survived / self._tried,
            rng=rng,
        )
        parts = [play(task.simulation, task.lengths(own, rng), exploration, rng, self.averaged)]
        if rule is not None and followers:
            following = Following(rule, task.simulation)
            parts.append(play(task.simulation, task.lengths(followers, rng), following, rng, self.averaged))
        visits = Played.joined(parts)
        self.mean_length = len(visits.times) / n
        return visits

    def _take_note(self, trials: Trials) -> None:
        """At first the margin is that between all the actions, since the best two may do nothing alike."""
        actions, size = trials.actions.numpy(), len(self._tried)
        self._tried += np.bincount(actions.ravel(), minlength=size)
        self._survived += np.bincount(actions[~trials.terminated.numpy()], minlength=size)
        differences = (trials.returns[:, 1:] - trials.returns[:, :1]).abs()
        of_all = float(differences.mean()) + TINY
        share = max(float(differences[:, 0].mean()) / of_all, 0.03)
        margin = of_all * share ** self._scheduled((0, 1))
        self._margin += (margin - self._margin) * (SCALE_AVERAGING if self._margin else 1)

    def _train_q(self, visits: Played, trials: Trials) -> None:
        """Targets: V = the best action's return, and A(a) = a's return − α (max A − A(a)).

        The second is advantage learning, which keeps small errors from changing the best action. Early on,
        hindsight makes the values optimistic, or the policy would settle for the first safe thing it finds.
        """
        actions, gaps, returns, _ = trials
        weights = nn.functional.normalize(gaps.isfinite().float(), p=1)
        values = returns[:, 0].lerp(returns.amax(dim=1), self._scheduled(HINDSIGHT))
        advantages = returns - ADVANTAGE_LEARNING * gaps.clamp(max=WIDEST_GAP * self._margin)
        self._rescale(values, visits.times, _variance(advantages, weights).sqrt())

        q, columns = self.trained.q, (visits.beliefs, visits.times, actions, weights, values, advantages)
        batches = zip(*(each.tensor_split(_batches(len(values), Q_BATCH)) for each in columns), strict=True)
        for beliefs, times, actions, weights, values, advantages in batches:
            hidden = q(beliefs, times)
            value_error = (q.values(hidden, times) - values).square().mean()
            advantage_error = _variance(q.advantages(hidden, actions) - advantages, weights)
            # Each error counts against its own size, but values that are nearly exact do not take over.
            size = advantage_error.detach() + (self._margin / 100) ** 2
            loss = advantage_error / size + value_error / (value_error.detach() + size)
            self.q_optimizer.descend(loss, self._rate_share)
            _follow(self.averaged.q, q, Q_AVERAGING)
        self.metrics["train/value_error"] = value_error.item() ** 0.5
        self.metrics["train/advantage_error"] = advantage_error.item() ** 0.5

    def _rescale(self, values: Tensor, times: Tensor, advantage_spread: Tensor) -> None:
        shares = self.trained.q.shares_left(times)
        center = values.sum() / shares.sum()
        value_spread = (values - center * shares).std(correction=0)
        scales = np.array([center, value_spread + self._margin, advantage_spread + self._margin / 10], float)
        self._scales = (
            scales if self._scales is None else self._scales + SCALE_AVERAGING * (scales - self._scales)
        )
        for networks in (self.trained, self.averaged):
            networks.q.rescale(*self._scales)

    def _train_filter(self, visits: Played) -> None:
        """One pass over the episodes. A symbol beyond the range that was found counts as its end."""
        filter, losses = self.trained.filter, []
        states = state_rows(self.task.model, visits.states).clip(filter.hidden.low, filter.hidden.high)
        columns = visits.previous, visits.observations, torch.tensor(states, dtype=torch.float32)
        starts = np.flatnonzero(visits.times == 0)
        lengths, order = np.diff(starts, append=len(states)), self.rng.permutation(len(starts))
        for episodes in np.array_split(order, min(_batches(len(states), FILTER_BATCH), len(order))):
            rows = torch.from_numpy(np.concatenate([starts[i] + np.arange(lengths[i]) for i in episodes]))
            actions, observations, truths = (each.index_select(0, rows) for each in columns)
            loss = filter.loss(actions, observations, truths, lengths[episodes]).mean()
            self.filter_optimizer.descend(loss, self._rate_share)
            _follow(self.averaged.filter, filter, FILTER_AVERAGING)
            losses.append(loss.item())
        self.metrics["train/state_loss"] = float(np.mean(losses))

    def _scheduled(self, ends: tuple[float, float]) -> float:
        return float(np.interp(self._progress, (0, EXPLORING), ends))

    @property
    def _rate_share(self) -> float:
        decay = min(max((1 - self._progress) / DECAYING, LAST_RATE), 1)
        return decay / (1 + self._played / SETTLING) ** 0.5


def _variance(numbers: Tensor, weights: Tensor) -> Tensor:
    """Within a row, on average."""
    deviations = numbers - (weights * numbers).sum(dim=1, keepdim=True)
    return (weights * deviations.square()).sum(dim=1).mean()


def _batches(count: int, size: int) -> int:
    """A small round has smaller batches, so that a short run still makes enough updates."""
    return min(max(round(count / size), FEWEST_BATCHES), count)


@torch.no_grad()
def _follow(averaged: nn.Module, trained: nn.Module, rate: float) -> None:
    torch._foreach_lerp_(list(averaged.parameters()), list(trained.parameters()), rate)
