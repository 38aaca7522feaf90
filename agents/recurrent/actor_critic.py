"""A2C and PPO on any memory, with the hooks that change what they learn."""

from typing import Any

import numpy as np
import torch
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.on_policy_algorithm import OnPolicyAlgorithm
from stable_baselines3.common.utils import explained_variance
from stable_baselines3.common.vec_env import VecEnv

from agents.recurrent import exploration
from agents.recurrent.algorithm import RecurrentAlgorithm
from agents.recurrent.auxiliary import merged
from agents.recurrent.buffer import RolloutBuffer
from agents.recurrent.optimizer import current, set_learning_rate
from agents.recurrent.rollout import Overrides, Rollout
from agents.recurrent.update import Minibatch, Targets, Update, WeightedLosses

_SB3_SETTINGS = ("learning_rate", "n_steps", "gamma", "gae_lambda", "ent_coef", "vf_coef", "max_grad_norm")


class ActorCritic(RecurrentAlgorithm, OnPolicyAlgorithm):  # type: ignore[misc]
    """Learns from each rollout once, as A2C or as PPO."""

    rollout_buffer: RolloutBuffer  # type: ignore[assignment]
    normalized_entropy = 1.0  # the policy's recent entropy, as a share of the uniform policy's

    def _sb3_keywords(self) -> dict[str, Any]:
        return {name: getattr(self.settings, name) for name in _SB3_SETTINGS} | {"_init_setup_model": False}

    def _setup_model(self) -> None:
        super()._setup_model()
        self.rollout_buffer = RolloutBuffer(
            self.policy, self.n_steps, self.n_envs, self.gamma, self.gae_lambda
        )

    # The schedule

    @property
    def exploration_level(self) -> float:
        """The factor on `random_share`."""
        return exploration.level(self.normalized_entropy)

    @property
    def entropy_bonus(self) -> float:
        settings = self.settings
        if settings.ent_coef is not None or self.policy.actions.max_entropy is None:
            return current(settings.ent_coef or 0.0, self._current_progress_remaining)
        return exploration.LASTING_BONUS + settings.first_ent_coef * self.annealing

    # The hooks

    @property
    def rl_trains_memory(self) -> bool:
        """Hook: whether the gradient of the RL loss reaches the memory."""
        return True

    def override_actions(self, shape: tuple[int, int]) -> Overrides:
        """Hook: the actions that replace the policy's in the next rollout, [T, N]. They get no advantage."""
        rates = exploration.spread_rates(self.settings.random_share * self.exploration_level, shape[1])
        return exploration.random_actions(
            rates, shape[0], self.settings.longest_repeat, self.policy.actions, self._rng
        )

    def reward_bonus(self, rollout: Rollout) -> np.ndarray | float:
        """Hook: what is added to the rewards [T, N] for the policy and the critic, in reward units."""
        return 0.0

    def expected_values(self, rollout: Rollout) -> np.ndarray | None:
        """Hook: the critic's targets [T, N] where an action was overridden, in reward units. NaN: none."""
        return None

    def policy_losses(self, minibatch: Minibatch) -> WeightedLosses:
        """Hook: further losses of an RL step, each by its name as (weight, scalar)."""
        return {}

    # Learning

    def collect_rollouts(
        self, env: VecEnv, callback: BaseCallback, rollout_buffer: Any, n_rollout_steps: int
    ) -> bool:
        rollout_buffer.reset()
        return super().collect_rollouts(env, callback, rollout_buffer, n_rollout_steps)

    @torch.no_grad()
    def _receive(self, rollout: Rollout, rollout_buffer: Any) -> None:
        rollout_buffer.gamma, rollout_buffer.gae_lambda = self.gamma, self.gae_lambda
        bonus = self.reward_bonus(rollout) + self._novelty_bonus(rollout)
        rollout_buffer.fill(rollout, bonus, self.expected_values(rollout))

    def _novelty_bonus(self, rollout: Rollout) -> np.ndarray | float:
        """The part of an episode that lies in one rollout counts as a history."""
        if not self.settings.novelty_coef:
            return 0.0
        self._novelty.notice(rollout.sequences)
        by_env = self._novelty.bonuses(rollout.sequences).reshape(self.n_envs, -1)
        return self.settings.novelty_coef * by_env.T

    def train(self) -> None:
        """One update from the rollout in the buffer."""
        policy, settings, buffer, learner = self.policy, self.settings, self.rollout_buffer, self.learner
        rollout, rate = buffer.rollout, self.step_size(settings.learning_rate)
        set_learning_rate(policy.optimizer, rate)
        if settings.scale_rewards and rate:
            size = float(np.sqrt(np.square(buffer.returns).mean())) / policy.reward_unit
            # PPO's critic learns faster if its weights are not shrunk. A2C's, or a centered one, overshoots.
            policy.notice_returns(size, keeps_values=self.family == "a2c" or settings.centering_rate > 0)
        if learner:
            learner.remember(rollout, settings)

        with self._training(rollout):
            metrics = self._update().run()
            if learner:
                metrics = merged(metrics, learner.train(rollout, settings, self.step_size, self._rng))

        if settings.centering_rate and rate:
            policy.shift_values(settings.centering_rate * self.annealing * buffer.constant_error())
        latest = policy.actions.normalized_entropy(metrics["entropy"])
        self.normalized_entropy += exploration.ENTROPY_RATE * (latest - self.normalized_entropy)

        paced = {"ent_coef": self.entropy_bonus, "learning_rate": rate, "exploration": self.exploration_level}
        explained = explained_variance(buffer.values.ravel(), buffer.returns.ravel())
        if np.isfinite(explained):  # constant returns have no variance to explain
            paced["explained_variance"] = explained
        self._finish_update(merged(metrics, paced))

    def _update(self) -> Update:
        policy, settings, remaining = self.policy, self.settings, self._current_progress_remaining
        update = Update(
            policy,
            self.learner,
            settings,
            self._rng,
            self.rollout_buffer.rollout,
            self._targets(),
            trains_memory=self.rl_trains_memory and bool(policy.memory_parameters()),
            entropy_bonus=self.entropy_bonus,
            further_losses=self.policy_losses,
        )
        if self.family == "ppo":
            update.n_epochs, update.batch_size = settings.n_epochs, settings.batch_size
            update.clip, update.target_kl = current(settings.clip_range, remaining), settings.target_kl
            if settings.clip_range_vf is not None:
                update.value_clip = current(settings.clip_range_vf, remaining) / policy.reward_unit
        return update

    def _targets(self) -> Targets:
        buffer, unit = self.rollout_buffer, self.policy.reward_unit
        advantages, on_policy = buffer.advantages / unit, buffer.rollout.on_policy
        if self.settings.normalize_advantage and on_policy.any():
            own = advantages[on_policy]
            advantages = (advantages - own.mean()) / (own.std() + 1e-8)
        targets = Targets(
            old_log_probs=buffer.log_probs,
            advantages=on_policy * advantages,
            returns=buffer.returns / unit,
            old_values=buffer.values / unit,
            on_policy=on_policy,
        )
        return Targets._make(np.array(column, np.float32).ravel() for column in targets)

    # Saving

    def state_dict(self) -> dict[str, Any]:
        return super().state_dict() | {"normalized_entropy": self.normalized_entropy}

    def _restore_progress(self, state: dict[str, Any]) -> None:
        super()._restore_progress(state)
        self.normalized_entropy = state["normalized_entropy"]
