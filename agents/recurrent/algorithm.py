"""What A2C and PPO share: the learning loop, its hooks, and the losses beside the policy's own."""

from abc import abstractmethod
from collections.abc import Iterator
from typing import Any, NamedTuple, Self

import numpy as np
import torch
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.type_aliases import MaybeCallback
from stable_baselines3.common.utils import explained_variance
from stable_baselines3.common.vec_env import VecEnv
from torch import Tensor

from agents.memory.rnn import GatedRNN
from agents.recurrent import exploration
from agents.recurrent.actor import make_actor
from agents.recurrent.auxiliary import Batch, merged, weighted_losses
from agents.recurrent.buffer import split
from agents.recurrent.callbacks import needs_steps, step_locals
from agents.recurrent.collector import CollectedStep, collect, starting_cursor
from agents.recurrent.compiled.rollout import can_compile, collect_compiled
from agents.recurrent.compiled.step import Pulls, can_step, step_gradients
from agents.recurrent.construction import Construction
from agents.recurrent.optimizer import (
    check_finite,
    current,
    descend,
    descend_arrays,
    gradients_of,
    parameters_of,
    set_learning_rate,
)
from agents.recurrent.rollout import Overrides, Rollout, flatten

WeightedLosses = dict[str, tuple[float, Tensor]]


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


class RecurrentAlgorithm(Construction):
    """An actor-critic on any memory. A subclass changes what it learns through the hooks below."""

    @property
    def rl_trains_memory(self) -> bool:
        """Hook: whether the gradient of the RL loss reaches the memory."""
        return True

    def override_actions(self, shape: tuple[int, int]) -> Overrides:
        """Hook: the actions that replace the policy's in the next rollout, [T, N]. They get no advantage."""
        level = self.pace.exploration
        return exploration.random_actions(self.settings, shape, self.policy.actions, level, self._rng)

    def states_to_keep(self, shape: tuple[int, int]) -> np.ndarray:
        """Hook: the steps of the next rollout for which `rollout.memory_after` will be called, as a mask."""
        return np.full(shape, isinstance(self.policy.dynamics, GatedRNN))  # their states are small

    def reward_bonus(self, rollout: Rollout) -> np.ndarray | float:
        """Hook: what is added to the rewards [T, N] for the policy and the critic, in reward units."""
        return 0.0

    def expected_values(self, rollout: Rollout) -> np.ndarray | None:
        """Hook: the critic's targets [T, N] where an action was overridden, in reward units. NaN: none."""
        return None

    def policy_losses(self, minibatch: Minibatch) -> WeightedLosses:
        """Hook: further losses of an RL step, each by its name as (weight, scalar)."""
        if not self.settings.barrier_coef:
            return {}
        return {"barrier_loss": (self._barrier_weight, self.policy.actions.barrier(minibatch.parameters))}

    def learn(
        self,
        total_timesteps: int,
        callback: MaybeCallback = None,
        log_interval: int | None = 10,
        tb_log_name: str | None = None,
        reset_num_timesteps: bool = True,
        progress_bar: bool = False,
    ) -> Self:
        """As in SB3, but the log is written after an update, so that the last one is logged too."""
        if self.env is None:
            raise ValueError("this agent has no env; give one to load() or set_env()")
        tb_log_name, iteration = tb_log_name or type(self).__name__, 0
        total, hooks = self._setup_learn(
            total_timesteps, callback, reset_num_timesteps, tb_log_name, progress_bar
        )
        # Freeing one large block makes glibc keep freed memory. Else each update faults in its buffers anew.
        np.empty(30_000_000, np.uint8)
        # Not locals(), which holds the callback: that cycle would keep the agent's memory from being freed.
        shown = {
            "self": self,
            "total_timesteps": total,
            "log_interval": log_interval,
            "tb_log_name": tb_log_name,
        }
        hooks.on_training_start(
            shown | {"reset_num_timesteps": reset_num_timesteps, "iteration": 0}, globals()
        )
        while self.num_timesteps < total:
            self._update_current_progress_remaining(self.num_timesteps, total)
            if not self.collect_rollouts(self.env, hooks, self.rollout_buffer, self.n_steps):
                break
            self.train()
            hooks.update_locals({"iteration": (iteration := iteration + 1)})
            if log_interval and (self._n_updates % log_interval == 0 or self.num_timesteps >= total):
                self.dump_logs(self._n_updates)
        hooks.on_training_end()
        return self

    def collect_rollouts(
        self, env: VecEnv, callback: BaseCallback, rollout_buffer: Any, n_rollout_steps: int
    ) -> bool:
        """Fill the buffer. False if the callback stopped the rollout."""
        own_env, policy = self.env, self.policy
        rollout_buffer.reset()
        callback.update_locals(
            {"env": env, "rollout_buffer": rollout_buffer, "n_rollout_steps": n_rollout_steps}
        )
        self._follow(env)  # now too, since the callback may take a checkpoint
        callback.on_rollout_start()
        env = env if self.env is own_env or self.env is None else self.env
        policy.set_training_mode(False)
        self._follow(env)
        shape = n_rollout_steps, env.num_envs
        overrides, keep = self.override_actions(shape), self.states_to_keep(shape)
        policy.actions.check(policy.actions.taken(overrides.actions[overrides.mask]))
        if not needs_steps(callback) and can_compile(policy, env):
            rollout: Rollout | None = self._collect_compiled(env, overrides)
        else:
            rollout = self._collect(env, overrides, keep, callback)
        if rollout is None:
            if self.learner:
                self.learner.unfinished.clear()  # they would have a gap
            return False
        self._fill(rollout_buffer, rollout)
        callback.on_rollout_end()
        return True

    def _collect(
        self, env: VecEnv, overrides: Overrides, keep: np.ndarray, callback: BaseCallback
    ) -> Rollout | None:
        assert self._cursor is not None
        actor, listening, first_step = make_actor(self.policy), needs_steps(callback), self.num_timesteps

        def on_step(step: CollectedStep) -> bool:
            self.num_timesteps += env.num_envs
            go_on, seen = True, self._cursor_observations
            if listening:
                n_steps = (self.num_timesteps - first_step) // env.num_envs - 1
                callback.update_locals(step_locals(actor, seen, step) | {"n_steps": n_steps})
                go_on = callback.on_step()
            if step.dones.any():
                self._update_info_buffer(step.infos, step.dones)
            if self._last_obs is seen:  # unless the callback has reset or replaced the env
                self._last_obs, self._last_episode_starts = step.observations, step.dones
            self._cursor_observations = step.observations
            return go_on

        rollout, self._cursor = collect(actor, env, self._cursor, overrides, keep, self._rng, on_step)
        return rollout

    def _collect_compiled(self, env: VecEnv, overrides: Overrides) -> Rollout:
        assert self._cursor is not None
        rollout, self._cursor, infos = collect_compiled(self.policy, env, self._cursor, overrides, self._rng)
        self.num_timesteps += rollout.done.size
        self._update_info_buffer(infos)
        self._last_obs = self._cursor_observations = self._cursor.codes[:, 0].astype(np.int64)
        self._last_episode_starts = self._cursor.first
        return rollout

    def _follow(self, env: VecEnv) -> None:
        """Begin new episodes if the env was reset or replaced since the cursor last moved."""
        if self._last_obs is not None and self._last_obs is self._cursor_observations:
            return
        if self._last_obs is None:
            self._last_obs = env.reset()  # type: ignore[assignment]
        self._cursor, self._cursor_observations = (
            starting_cursor(self.policy, env, self._last_obs),
            self._last_obs,
        )
        self._last_episode_starts = self._cursor.first
        if self.learner:
            self.learner.unfinished.clear()

    @torch.no_grad()
    def _fill(self, buffer: Any, rollout: Rollout) -> None:
        settings = self.settings
        if not np.isfinite(largest := float(np.abs(rollout.rewards).max())):
            raise FloatingPointError("the env gave a reward that is NaN or infinite")
        if settings.scale_rewards:
            self.policy.reward_scale.clamp_(min=largest)
        buffer.gamma, buffer.gae_lambda = settings.gamma, settings.gae_lambda
        buffer.fill(rollout, self.reward_bonus(rollout), self.expected_values(rollout))

    def train(self) -> None:
        """One update from the rollout in the buffer."""
        policy, settings, buffer = self.policy, self.settings, self.rollout_buffer
        remaining, rollout = self._current_progress_remaining, buffer.rollout
        set_learning_rate(policy.optimizer, rate := self._learning_rate(), settings.extractor_learning_rate)
        most_entropy = policy.actions.max_entropy
        if settings.ent_coef is not None or most_entropy is None:
            self.entropy_bonus = current(settings.ent_coef or 0.0, remaining)
        elif settings.schedule == "adaptive":
            self.entropy_bonus = exploration.LASTING_BONUS + settings.first_ent_coef * self.pace.step
        if self.learner:
            self.learner.remember(rollout, settings)
        if (limit := settings.critic_error_limit) and self.rl_trains_memory:
            # Advantages are normalized and values are not, so large errors would swamp the policy's gradient.
            error = float(np.square(buffer.advantages).mean()) / policy.reward_unit**2
            policy.critic_share = limit / max(error, limit)
        policy.set_training_mode(True)
        with torch.random.fork_rng(devices=[]):  # dropout draws from the agent's own stream
            torch.default_generator.manual_seed(int(self._rng.integers(2**63)))
            metrics = merged(self._update(rollout), {"ent_coef": self.entropy_bonus, "learning_rate": rate})
        policy.set_training_mode(False)
        policy.encoder.update_moments(flatten(rollout.codes))
        for auxiliary in (*policy.auxiliaries_of("rollout"), *policy.auxiliaries_of("replay")):
            with torch.no_grad():
                auxiliary.after_update()
        if settings.centering_rate and rate:
            policy.shift_values(settings.centering_rate * self.pace.step * buffer.constant_error())
        share = policy.actions.entropy_share(metrics["entropy"])
        self.indecision += exploration.INDECISION_RATE * (share - self.indecision)
        if settings.ent_coef is None and most_entropy and settings.schedule == "budget":
            target = settings.entropy_start * self.pace.fading
            self.entropy_bonus = exploration.tuned_bonus(self.entropy_bonus, share, target)
        metrics["exploration"] = self.pace.exploration
        self._n_updates += 1
        metrics["explained_variance"] = explained_variance(buffer.values.ravel(), buffer.returns.ravel())
        for name, value in metrics.items():
            if name != "explained_variance" or np.isfinite(value):  # constant returns have none to explain
                self.logger.record(f"train/{name}", value)

    @abstractmethod
    def _update(self, rollout: Rollout) -> dict[str, float]:
        """Take the gradient steps of one update, and return what to log."""

    def _table(self, rollout: Rollout) -> np.ndarray:
        """Each step's old log-probability, advantage, return, value and `on_policy`, [5, T × N]."""
        buffer, own, unit = self.rollout_buffer, rollout.on_policy, self.policy.reward_unit
        gains = buffer.advantages / unit
        if self.settings.normalize_advantage and own.any():
            # A rollout without a reward has only the critic's noise, which its own spread would blow up.
            least = self.settings.advantage_memory * self.advantage_spread
            self.advantage_spread = max(float(gains[own].std()), least)
            gains = (gains - gains[own].mean()) / (self.advantage_spread + 1e-8)
        columns = buffer.log_probs, own * gains, buffer.returns / unit, buffer.values / unit, own
        return np.array(columns, np.float32).reshape(len(columns), -1)

    def _parts(
        self, rollout: Rollout, batch_size: int | None, epochs: int, by_sequence: bool
    ) -> Iterator[np.ndarray]:
        """For each epoch, a random split of the rollout's sequences or steps."""
        for _ in range(epochs):
            order = self._rng.permutation(
                len(rollout.sequences.lengths) if by_sequence else rollout.done.size
            )
            yield from split(order, rollout.done.size, batch_size)

    @property
    def _trains_memory(self) -> bool:
        return self.rl_trains_memory and bool(self.policy.memory_parameters())

    def _minibatches(self, rollout: Rollout, batch_size: int | None, epochs: int = 1) -> Iterator[Minibatch]:
        policy, tensor, trains_memory = self.policy, self.policy.tensor, self._trains_memory
        table, actions = self._table(rollout), flatten(rollout.actions)
        recomputes = trains_memory or bool(policy.auxiliaries_of("rollout"))
        for part in self._parts(rollout, batch_size, epochs, by_sequence=recomputes):
            if recomputes:
                steps, batch = rollout.steps_of(part), policy.batch(rollout.sequences.select(part))
                i_states = batch.i_states if trains_memory else batch.i_states.detach()
            else:  # the memory gets no gradient here, so the i-states from collection serve as they are
                steps, batch, i_states = part, None, tensor(flatten(rollout.i_states)[part])
            parameters = policy.actions.parameters(policy.action_outputs(i_states))
            log_probs = policy.actions.log_prob(parameters, tensor(actions[steps]))
            old, advantages, returns, values, own = tensor(table[:, steps])
            yield Minibatch(
                tensor(steps), i_states, parameters, log_probs, old, advantages, returns, values, own, batch
            )

    def _can_compile_steps(self) -> bool:
        """Whether `_compiled_steps` would leave nothing out."""
        is_ours = self.policy_losses.__module__.startswith("agents.")
        replay_is_apart = self.learner is None or (bool(self.learner.trained) and not self._trains_memory)
        return is_ours and replay_is_apart and can_step(self.policy, self._trains_memory)

    def _compiled_steps(
        self, rollout: Rollout, batch_size: int | None = None, epochs: int = 1, clip: float = -1.0
    ) -> Iterator[dict[str, float]]:
        """`_descend` on each of `_minibatches`, with A2C's policy loss or, given `clip`, PPO's."""
        policy, settings, trains_memory = self.policy, self.settings, self._trains_memory
        table, coefs = self._table(rollout), (clip, float(settings.vf_coef), float(self.entropy_bonus))
        for part in self._parts(rollout, batch_size, epochs, by_sequence=trains_memory):
            gradients, metrics = step_gradients(
                policy, rollout, table, part, trains_memory, self._pulls, coefs
            )
            check_finite(sum(metrics.values()))
            descend_arrays(policy.optimizer, gradients, settings.max_grad_norm)
            yield metrics

    def _pulls(self, steps: np.ndarray, log_policy: np.ndarray) -> Pulls:
        """`policy_losses` for the compiled steps."""
        if not self.settings.barrier_coef:
            return {}
        return {"barrier_loss": (self._barrier_weight, np.full_like(log_policy, 1 / log_policy.shape[1]))}

    @property
    def _barrier_weight(self) -> float:
        return self.settings.barrier_coef * self.pace.fading

    def _value_loss(self, minibatch: Minibatch) -> Tensor:
        return torch.nn.functional.mse_loss(self.policy.values(minibatch.i_states), minibatch.returns)

    def _descend(self, policy_loss: Tensor, minibatch: Minibatch) -> dict[str, float]:
        """Add the losses that both algorithms have to `policy_loss`, and take a step."""
        policy, settings, learner = self.policy, self.settings, self.learner
        parts = {
            "policy_loss": (1.0, policy_loss),
            "value_loss": (settings.vf_coef, self._value_loss(minibatch)),
            "entropy": (-self.entropy_bonus, policy.actions.entropy(minibatch.parameters).mean()),
            **self.policy_losses(minibatch),
        }
        for auxiliary in policy.auxiliaries_of("rollout"):
            assert minibatch.batch is not None
            found = weighted_losses(auxiliary, minibatch.batch).items()
            parts = merged(parts, {name: (weight, losses.mean()) for name, (weight, losses) in found})
        weights, values = zip(*parts.values(), strict=True)
        stacked = torch.stack(values)
        loss, metrics = stacked @ stacked.new_tensor(weights), dict(zip(parts, stacked.tolist(), strict=True))
        if learner and learner.mean_length and not learner.trained:
            replayed, logged = learner.loss(settings, self._rng)
            loss, metrics = loss + replayed, merged(metrics, logged)
        own = parameters_of(policy.optimizer)
        gradients = gradients_of(
            loss, own + (learner.trained if learner and minibatch.batch is not None else [])
        )
        descend(policy.optimizer, gradients[: len(own)], settings.max_grad_norm)
        if learner and gradients[len(own) :]:
            learner.add_gradient(gradients[len(own) :])
        return metrics

    def with_reward(self, state: Any, reward: Any) -> Any:
        """The state to pass to `predict` after a step that paid `reward`, for `previous_reward=True`."""
        return self.policy.with_reward(state, reward)
