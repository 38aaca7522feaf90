"""The gradient steps that A2C or PPO takes on one rollout."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from statistics import fmean
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import mse_loss

from agents.recurrent.actions import ContinuousActions
from agents.recurrent.auxiliary import Batch, merged, weighted_losses
from agents.recurrent.buffer import split
from agents.recurrent.layers import masked
from agents.recurrent.learner import ReplayLearner
from agents.recurrent.optimizer import descend, gradients_of, parameters_of
from agents.recurrent.policy import RecurrentPolicy
from agents.recurrent.rollout import Rollout, flatten
from agents.recurrent.settings import RecurrentSettings

BOUND_COEF = 0.003  # enough where no other gradient is left; more holds back bang-bang control

WeightedLosses = dict[str, tuple[float, Tensor]]
Metrics = dict[str, float]


class Targets(NamedTuple):
    """The fields of a `Minibatch` that an update never changes, as arrays for all the rollout's steps."""

    old_log_probs: np.ndarray
    advantages: np.ndarray
    returns: np.ndarray
    old_values: np.ndarray
    on_policy: np.ndarray


class Minibatch(NamedTuple):
    """Some of a rollout's steps, with a row for each. Values and returns are in reward units."""

    steps: Tensor
    """Their flat indices in the rollout: step t of env i has t × n_envs + i."""
    i_states: Tensor
    """They carry gradient to the memory if the RL loss trains it."""
    parameters: Tensor
    """Of the present policy: the log-probabilities of discrete actions, or the means and log deviations."""
    log_probs: Tensor
    """Of the actions that were taken, under the present policy."""
    old_log_probs: Tensor
    """The same under the policy that collected the rollout."""
    advantages: Tensor
    """Standardized if `normalize_advantage` is set, and 0 where the action was overridden."""
    returns: Tensor
    """The λ-returns, which are the critic's targets."""
    old_values: Tensor
    """The critic's values when the rollout was collected."""
    on_policy: Tensor
    """1 where the policy chose the action, and 0 where it was overridden."""
    batch: Batch | None
    """The same steps as an auxiliary sees them. None if no loss of this step trains the memory."""


@dataclass
class Update:
    """A2C takes one step on the whole rollout. PPO gives the last five fields, and takes several."""

    policy: RecurrentPolicy
    learner: ReplayLearner | None
    settings: RecurrentSettings
    rng: np.random.Generator
    rollout: Rollout
    targets: Targets
    trains_memory: bool
    entropy_bonus: float
    further_losses: Callable[[Minibatch], WeightedLosses]

    n_epochs: int = 1
    batch_size: int | None = None
    clip: float | None = None
    value_clip: float | None = None  # in reward units
    target_kl: float | None = None

    def run(self) -> Metrics:
        """Take the steps, and return the mean of each metric."""
        logs = list(self._steps())
        return {name: fmean([log[name] for log in logs if name in log]) for name in logs[0]}

    @property
    def recomputes(self) -> bool:
        """Whether a loss needs i-states that carry gradient to the memory."""
        return self.trains_memory or bool(self.policy.auxiliaries_of("rollout"))

    def _steps(self) -> Iterator[Metrics]:
        for index, part in enumerate(self._parts()):
            losses, moved = self.losses(part)
            if index and self.has_moved_too_far(moved):
                return
            yield self._descend(losses) | moved

    def _parts(self) -> Iterator[np.ndarray]:
        """For each epoch, a random split of the rollout's sequences or steps."""
        n_steps = self.rollout.done.size
        count = len(self.rollout.sequences.lengths) if self.recomputes else n_steps
        for _ in range(self.n_epochs):
            yield from split(self.rng.permutation(count), n_steps, self.batch_size)

    def losses(self, part: np.ndarray) -> tuple[WeightedLosses, Metrics]:
        """Those of one gradient step, and how far the policy has moved."""
        policy, minibatch = self.policy, self._minibatch(part)
        policy_loss, moved = self._policy_loss(minibatch)
        entropy = policy.actions.entropy(minibatch.parameters).mean()
        losses = {
            "policy_loss": (1.0, policy_loss),
            **{name: (self.value_weight, loss) for name, loss in self._value_losses(minibatch).items()},
            "entropy": (-self.entropy_bonus, entropy),
            **self.further_losses(minibatch),
        }
        if isinstance(policy.actions, ContinuousActions):
            losses["bound_loss"] = BOUND_COEF, policy.actions.bound_loss(minibatch.parameters).mean()
        for auxiliary in policy.auxiliaries_of("rollout"):
            assert minibatch.batch is not None
            found = weighted_losses(auxiliary, minibatch.batch).items()
            losses = merged(losses, {name: (weight, each.mean()) for name, (weight, each) in found})
        return losses, moved

    @property
    def value_weight(self) -> float:
        """The critic's error counts as a share of the values' size."""
        return self.settings.vf_coef / float(self.policy.value_gain) ** 2

    def has_moved_too_far(self, moved: Metrics) -> bool:
        return self.target_kl is not None and moved["approx_kl"] > 1.5 * self.target_kl

    def movement(self, log_ratio: np.ndarray, on_policy: np.ndarray) -> Metrics:
        moved, n_own = np.expm1(log_ratio), max(1, int(on_policy.sum()))
        kl, clipped = float(np.sum(moved - log_ratio)), int(np.sum(abs(moved) > self.clip))
        return {"approx_kl": kl / n_own, "clip_fraction": clipped / n_own}

    def _minibatch(self, part: np.ndarray) -> Minibatch:
        policy, rollout, tensor = self.policy, self.rollout, self.policy.tensor
        if self.recomputes:
            steps, batch = rollout.steps_of(part), policy.batch(rollout.sequences.select(part))
            i_states = batch.i_states if self.trains_memory else batch.i_states.detach()
        else:  # the memory gets no gradient here, so the i-states from collection serve as they are
            steps, batch, i_states = part, None, tensor(flatten(rollout.i_states)[part])
        parameters = policy.actions.parameters(
            masked(policy.action_outputs(i_states), flatten(rollout.masks)[steps])
        )
        log_probs = policy.actions.log_prob(parameters, tensor(flatten(rollout.actions)[steps]))
        targets = (tensor(column[steps]) for column in self.targets)
        return Minibatch._make([tensor(steps), i_states, parameters, log_probs, *targets, batch])

    def _policy_loss(self, minibatch: Minibatch) -> tuple[Tensor, Metrics]:
        """A2C's is −mean(A log π). PPO's is −mean(min(ρ A, clip(ρ, 1 − ε, 1 + ε) A)), with ρ = π / π_old."""
        advantages, clip = minibatch.advantages, self.clip
        if clip is None:
            return -(advantages * minibatch.log_probs).mean(), {}
        # A random action can lie so far in the policy's tail that its ratio would overflow.
        log_ratio = minibatch.on_policy * (minibatch.log_probs - minibatch.old_log_probs)
        ratio = log_ratio.exp()
        gain = (ratio * advantages).minimum(ratio.clamp(1 - clip, 1 + clip) * advantages)
        return -gain.mean(), self.movement(log_ratio.numpy(force=True), minibatch.on_policy.numpy(force=True))

    def _value_losses(self, minibatch: Minibatch) -> dict[str, Tensor]:
        """Beside another critic, `values` still learns, for lookahead and `predict_values`."""
        policy, i_states = self.policy, minibatch.i_states
        if policy.critic is None:
            return {"value_loss": self._value_loss(policy.values(i_states), minibatch)}
        states = flatten(self.rollout.true_states)[minibatch.steps.numpy(force=True)]
        return {
            "value_loss": self._value_loss(policy.critic_values(i_states, states), minibatch),
            "history_value_loss": mse_loss(policy.values(i_states.detach()), minibatch.returns),
        }

    def _value_loss(self, values: Tensor, minibatch: Minibatch) -> Tensor:
        old = minibatch.old_values
        if self.value_clip is not None:
            values = old + (values - old).clamp(-self.value_clip, self.value_clip)
        return mse_loss(values, minibatch.returns)

    def _descend(self, losses: WeightedLosses) -> Metrics:
        """One step on the weighted sum. A learner adds its loss, or else takes its parameters' gradient."""
        learner, optimizer = self.learner, self.policy.optimizer
        weights, values = zip(*losses.values(), strict=True)
        stacked = torch.stack(values)
        loss = stacked @ stacked.new_tensor(weights)
        metrics = dict(zip(losses, stacked.tolist(), strict=True))
        if learner and learner.mean_length and not learner.trained:
            replayed, logged = learner.loss(self.settings, self.rng)
            loss, metrics = loss + replayed, merged(metrics, logged)
        own = parameters_of(optimizer)
        learners = learner.trained if learner and self.recomputes else []
        gradients = gradients_of(loss, own + learners)
        descend(optimizer, gradients[: len(own)], self.settings.max_grad_norm)
        if learner and learners:
            learner.add_gradient(gradients[len(own) :])
        return metrics
