"""The gradient steps that A2C or PPO takes on one rollout."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from statistics import fmean
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import mse_loss

from agents.recurrent.auxiliary import Batch, merged, weighted_losses
from agents.recurrent.buffer import split
from agents.recurrent.compiled.step import Pulls, can_step, step_gradients
from agents.recurrent.layers import masked
from agents.recurrent.learner import ReplayLearner
from agents.recurrent.optimizer import check_finite, descend, descend_arrays, gradients_of, parameters_of
from agents.recurrent.policy import RecurrentPolicy
from agents.recurrent.rollout import Rollout, flatten
from agents.recurrent.settings import RecurrentSettings

WeightedLosses = dict[str, tuple[float, Tensor]]
Metrics = dict[str, float]


class Minibatch(NamedTuple):
    """Some of a rollout's steps. Values and returns are in reward units."""

    steps: Tensor  # flat indices into the rollout
    i_states: Tensor
    parameters: Tensor  # of the present policy's action distributions
    log_probs: Tensor  # of the actions, under the present policy
    old_log_probs: Tensor
    advantages: Tensor  # 0 where the action was overridden
    returns: Tensor
    old_values: Tensor
    on_policy: Tensor  # 1 where the policy chose the action, and 0 where it was overridden
    batch: Batch | None  # if the i-states were recomputed


@dataclass
class Update:
    """A2C takes one step on the whole rollout. PPO gives the last five fields, and takes several."""

    policy: RecurrentPolicy
    learner: ReplayLearner | None
    settings: RecurrentSettings
    rng: np.random.Generator
    rollout: Rollout
    table: np.ndarray  # [5, T × N]: the fields of `Minibatch` from `old_log_probs` to `on_policy`
    trains_memory: bool
    entropy_bonus: float
    further_losses: Callable[[Minibatch], WeightedLosses]
    further_pulls: Callable[[np.ndarray, np.ndarray], Pulls] | None  # the same, for the compiled step

    n_epochs: int = 1
    batch_size: int | None = None
    clip: float | None = None
    value_clip: float | None = None  # in reward units
    target_kl: float | None = None

    def run(self) -> Metrics:
        """Take the steps, and return the mean of each metric."""
        logs = list(self._compiled_steps() if self._can_compile() else self._steps())
        return {name: fmean([log[name] for log in logs if name in log]) for name in logs[0]}

    @property
    def _value_weight(self) -> float:
        """The critic's error counts as a share of the values' size."""
        return self.settings.vf_coef / float(self.policy.value_gain) ** 2

    def _steps(self) -> Iterator[Metrics]:
        policy = self.policy
        recomputes = self.trains_memory or bool(policy.auxiliaries_of("rollout"))
        for index, part in enumerate(self._parts(by_sequence=recomputes)):
            minibatch = self._minibatch(part, recomputes)
            policy_loss, moved = self._policy_loss(minibatch)
            if index and self.target_kl is not None and moved["approx_kl"] > 1.5 * self.target_kl:
                return
            losses = {
                "policy_loss": (1.0, policy_loss),
                "value_loss": (self._value_weight, self._value_loss(minibatch)),
                "entropy": (-self.entropy_bonus, policy.actions.entropy(minibatch.parameters).mean()),
                **self.further_losses(minibatch),
            }
            for auxiliary in policy.auxiliaries_of("rollout"):
                assert minibatch.batch is not None
                found = weighted_losses(auxiliary, minibatch.batch).items()
                losses = merged(losses, {name: (weight, each.mean()) for name, (weight, each) in found})
            yield self._descend(losses, reaches_memory=recomputes) | moved

    def _parts(self, by_sequence: bool) -> Iterator[np.ndarray]:
        """For each epoch, a random split of the rollout's sequences or steps."""
        n_steps = self.rollout.done.size
        count = len(self.rollout.sequences.lengths) if by_sequence else n_steps
        for _ in range(self.n_epochs):
            yield from split(self.rng.permutation(count), n_steps, self.batch_size)

    def _minibatch(self, part: np.ndarray, recomputes: bool) -> Minibatch:
        policy, rollout, tensor = self.policy, self.rollout, self.policy.tensor
        if recomputes:
            steps, batch = rollout.steps_of(part), policy.batch(rollout.sequences.select(part))
            i_states = batch.i_states if self.trains_memory else batch.i_states.detach()
        else:  # the memory gets no gradient here, so the i-states from collection serve as they are
            steps, batch, i_states = part, None, tensor(flatten(rollout.i_states)[part])
        outputs = masked(policy.action_outputs(i_states), tensor(flatten(rollout.masks)[steps]))
        parameters = policy.actions.parameters(outputs)
        log_probs = policy.actions.log_prob(parameters, tensor(flatten(rollout.actions)[steps]))
        columns = tensor(self.table[:, steps])
        return Minibatch._make([tensor(steps), i_states, parameters, log_probs, *columns, batch])

    def _policy_loss(self, minibatch: Minibatch) -> tuple[Tensor, Metrics]:
        """A2C's is −mean(A log π). PPO's is −mean(min(ρ A, clip(ρ, 1 − ε, 1 + ε) A)), with ρ = π / π_old."""
        advantages, clip = minibatch.advantages, self.clip
        if clip is None:
            return -(advantages * minibatch.log_probs).mean(), {}
        # A random action can lie so far in the policy's tail that its ratio would overflow.
        log_ratio = minibatch.on_policy * (minibatch.log_probs - minibatch.old_log_probs)
        ratio = log_ratio.exp()
        gain = (ratio * advantages).minimum(ratio.clamp(1 - clip, 1 + clip) * advantages)
        logged, n_own = log_ratio.numpy(force=True), max(1, int(minibatch.on_policy.sum()))
        moved = np.expm1(logged)
        kl, clipped = float(np.sum(moved - logged)), int(np.sum(abs(moved) > clip))
        return -gain.mean(), {"approx_kl": kl / n_own, "clip_fraction": clipped / n_own}

    def _value_loss(self, minibatch: Minibatch) -> Tensor:
        values, old = self.policy.values(minibatch.i_states), minibatch.old_values
        if self.value_clip is not None:
            values = old + (values - old).clamp(-self.value_clip, self.value_clip)
        return mse_loss(values, minibatch.returns)

    def _descend(self, losses: WeightedLosses, reaches_memory: bool) -> Metrics:
        """One step on the weighted sum. A learner adds its loss, or else takes its parameters' gradient."""
        learner, optimizer = self.learner, self.policy.optimizer
        weights, values = zip(*losses.values(), strict=True)
        stacked = torch.stack(values)
        loss = stacked @ stacked.new_tensor(weights)
        metrics = dict(zip(losses, stacked.tolist(), strict=True))
        if learner and learner.mean_length and not learner.trained:
            replayed, logged = learner.loss(self.settings, self.rng)
            loss, metrics = loss + replayed, merged(metrics, logged)
        own, learners = parameters_of(optimizer), learner.trained if learner and reaches_memory else []
        gradients = gradients_of(loss, own + learners)
        descend(optimizer, gradients[: len(own)], self.settings.max_grad_norm)
        if learner and learners:
            learner.add_gradient(gradients[len(own) :])
        return metrics

    def _can_compile(self) -> bool:
        """Whether `_compiled_steps` would leave out nothing of `_steps`."""
        replay_is_apart = self.learner is None or (bool(self.learner.trained) and not self.trains_memory)
        is_usual = self.further_pulls is not None and self.value_clip is None and self.target_kl is None
        return is_usual and replay_is_apart and can_step(self.policy)

    def _compiled_steps(self) -> Iterator[Metrics]:
        assert self.further_pulls is not None
        coefs = -1.0 if self.clip is None else self.clip, self._value_weight, self.entropy_bonus
        for part in self._parts(by_sequence=self.trains_memory):
            gradients, metrics = step_gradients(
                self.policy, self.rollout, self.table, part, self.trains_memory, self.further_pulls, coefs
            )
            check_finite(sum(metrics.values()))
            descend_arrays(self.policy.optimizer, gradients, self.settings.max_grad_norm)
            yield metrics
