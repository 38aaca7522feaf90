"""Proximal policy optimization: several clipped steps a rollout."""

from statistics import fmean

import numpy as np
import torch
from sb3_contrib import RecurrentPPO
from torch import Tensor

from agents._moved import moved_to
from agents.recurrent.algorithm import Minibatch, RecurrentAlgorithm
from agents.recurrent.optimizer import current
from agents.recurrent.rollout import Rollout

__getattr__ = moved_to("agents.predictive.algorithms", "PredictivePPO")


class BasePPO(RecurrentAlgorithm, RecurrentPPO):
    family = "ppo"

    def _setup_model(self) -> None:
        for name in ("clip_range", "clip_range_vf"):
            if isinstance(value := getattr(self, name), int | float):
                setattr(self, name, _Constant(value))
        super()._setup_model()

    def _update(self, rollout: Rollout) -> dict[str, float]:
        settings = self.settings
        clip = current(settings.clip_range, self._current_progress_remaining)
        if settings.target_kl is None and settings.clip_range_vf is None and self._can_compile_steps():
            logs = list(self._compiled_steps(rollout, settings.batch_size, settings.n_epochs, clip))
        else:
            logs = self._steps(rollout, clip)
        return {name: fmean([log[name] for log in logs if name in log]) for name in logs[0]}

    def _steps(self, rollout: Rollout, clip: float) -> list[dict[str, float]]:
        """The policy loss is −mean(min(ρ A, clip(ρ, 1 − ε, 1 + ε) A)), with ρ = π / π_old."""
        settings = self.settings
        logs: list[dict[str, float]] = []
        for minibatch in self._minibatches(rollout, settings.batch_size, settings.n_epochs):
            # A random action can lie so far in the policy's tail that its ratio would overflow.
            log_ratio = minibatch.on_policy * (minibatch.log_probs - minibatch.old_log_probs)
            logged, n_own = log_ratio.detach().cpu().numpy(), max(1, int(minibatch.on_policy.sum()))
            moved = np.expm1(logged)
            kl = float(np.sum(moved - logged)) / n_own
            if logs and settings.target_kl is not None and kl > 1.5 * settings.target_kl:
                break
            ratio, advantages = log_ratio.exp(), minibatch.advantages
            gain = (ratio * advantages).minimum(ratio.clamp(1 - clip, 1 + clip) * advantages)
            log = self._descend(-gain.mean(), minibatch)
            logs.append(log | {"approx_kl": kl, "clip_fraction": int(np.sum(abs(moved) > clip)) / n_own})
        return logs

    def _value_loss(self, minibatch: Minibatch) -> Tensor:
        if self.clip_range_vf is None:
            return super()._value_loss(minibatch)
        most = current(self.clip_range_vf, self._current_progress_remaining) / self.policy.reward_unit
        moved = (self.policy.values(minibatch.i_states) - minibatch.old_values).clamp(-most, most)
        return torch.nn.functional.mse_loss(minibatch.old_values + moved, minibatch.returns)


class _Constant(float):
    """A number that can be called too, since code written for SB3 takes a clip range to be a schedule."""

    def __call__(self, remaining: float) -> float:
        return float(self)
