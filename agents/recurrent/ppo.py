"""Proximal policy optimization: several clipped steps a rollout."""

from statistics import fmean

import numpy as np
from sb3_contrib import RecurrentPPO

from agents.predictive.settings import Settings
from agents.recurrent.algorithm import RecurrentAlgorithm
from agents.recurrent.optimizer import current
from agents.recurrent.rollout import Rollout
from agents.recurrent.targets import Targets


class PredictivePPO(RecurrentAlgorithm, RecurrentPPO):
    """PPO on an i-state that is learned by predicting observations and rewards.

    `targets` is "replay", "reference", or None for plain recurrent PPO. Other keywords are fields of
    `agents.predictive.settings.Settings`.
    """

    family = "ppo"

    def _improve_policy(self, rollout: Rollout, targets: Targets, settings: Settings) -> dict[str, float]:
        """The policy loss is −mean(min(ρ A, clip(ρ, 1 − ε, 1 + ε) A)), with ρ = π / π_old."""
        clip = current(settings.clip_range, self._current_progress_remaining)
        count = max(1, round(len(targets.actions) / settings.batch_size))
        batches = (
            each for _ in range(settings.n_epochs) for each in self._minibatches(rollout, count, settings)
        )
        logs: list[dict[str, float]] = []
        for steps, i_states in batches:
            batch, log_policy = targets.at(steps), self.policy.action_net(i_states).log_softmax(-1)
            log_ratio = log_policy.gather(1, batch.actions[:, None])[:, 0] - batch.log_probabilities
            ratio = log_ratio.exp()
            logged = log_ratio.detach().cpu().numpy()
            moved = np.expm1(logged)
            kl = float(np.mean(moved - logged))
            if logs and settings.target_kl is not None and kl > 1.5 * settings.target_kl:
                break
            gain = (ratio * batch.advantages).minimum(ratio.clamp(1 - clip, 1 + clip) * batch.advantages)
            log = self._descend(-gain.mean(), log_policy, i_states, batch, settings)
            logs.append(
                log | {"train/approx_kl": kl, "train/clip_fraction": float(np.mean(abs(moved) > clip))}
            )
        for parameter in self.policy.dynamics.parameters():
            if parameter.grad is not None:  # the joint form leaves it for the predictor's step
                parameter.grad /= len(logs)
        return {name: fmean(log[name] for log in logs) for name in logs[0]}
