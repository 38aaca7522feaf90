"""What A2C and PPO share: construction, the learning loop, and the losses of the policy and the critic."""

import math
from abc import abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import fields
from typing import Any, ClassVar, Self

import numpy as np
import torch
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.on_policy_algorithm import OnPolicyAlgorithm
from stable_baselines3.common.type_aliases import GymEnv, MaybeCallback
from stable_baselines3.common.utils import set_random_seed
from torch import Tensor

from agents.evaluation import find_model
from agents.predictive.diagnostics import diagnose
from agents.predictive.learner import PredictiveLearner
from agents.predictive.lookahead import action_values, planning_loss
from agents.predictive.settings import Settings, for_algorithm
from agents.predictive.trace import Trace, trace
from agents.recurrent import exploration
from agents.recurrent.collector import Position, collect, starting_position
from agents.recurrent.optimizer import ClippedAdam, current
from agents.recurrent.policy import MlpLstmPolicy, MlpPolicy
from agents.recurrent.rollout import Rollout, flatten
from agents.recurrent.storage import Storage, as_vec_env
from agents.recurrent.targets import Targets, targets_of

TARGETS = ("replay", "reference", None)
# sb3-contrib's names for two of our settings
POLICY_KWARGS = {"lstm_hidden_size": "hidden_size", "n_lstm_layers": "n_layers"}


class RecurrentAlgorithm(Storage, OnPolicyAlgorithm):
    """Takes any field of `Settings` as a keyword, and keeps each as an attribute, as SB3 does."""

    policy_aliases: ClassVar[dict[str, Any]] = {"MlpLstmPolicy": MlpLstmPolicy, "MlpPolicy": MlpPolicy}
    policy: MlpLstmPolicy  # type: ignore[assignment]

    def __init__(
        self,
        policy: str | type[MlpLstmPolicy],
        env: GymEnv | str | None,
        *,
        targets: str | None = "replay",
        preset: str = "default",
        policy_kwargs: dict[str, Any] | None = None,
        stats_window_size: int = 100,
        tensorboard_log: str | None = None,
        verbose: int = 0,
        seed: int | None = None,
        device: torch.device | str = "auto",
        _init_setup_model: bool = True,
        **given: Any,
    ) -> None:
        if targets not in TARGETS:
            raise ValueError(f"targets is {targets!r}; it should be one of {TARGETS}")
        given |= {POLICY_KWARGS.get(name, name): value for name, value in (policy_kwargs or {}).items()}
        settings = for_algorithm(f"{targets or 'recurrent'}-{self.family}", preset, **given)
        # The classes in between only store settings, and would each need twenty of them forwarded.
        BaseAlgorithm.__init__(
            self,
            self._get_policy_from_name(policy) if isinstance(policy, str) else policy,
            None if env is None else as_vec_env(env, settings.n_envs),
            settings.learning_rate,
            stats_window_size=stats_window_size,
            tensorboard_log=tensorboard_log,
            verbose=verbose,
            device=device,
            support_multi_env=True,
            seed=seed,
        )
        vars(self).update(vars(settings) | ({} if self.env is None else self._fitted_to_env(settings)))
        self.targets, self._settings = targets, settings
        self.entropy_bonus = exploration.FIRST_BONUS
        if _init_setup_model:
            self._setup_model()
            if seed is not None:
                set_random_seed(seed % 2**32)  # `predict` samples from the global generators

    def _fitted_to_env(self, settings: Settings) -> dict[str, Any]:
        """The settings that were left for the env to decide."""
        model = find_model(self.env)
        if settings.hidden_size is None and model is None:
            raise ValueError("this env has no model to take the hidden size from; give hidden_size")
        return {
            "n_envs": self.n_envs,
            "n_steps": settings.n_steps or max(50, 400 // self.n_envs),
            "gamma": (model.discount if model else 0.99) if settings.gamma is None else settings.gamma,
            "hidden_size": settings.hidden_size or (model and model.n_states),
        }

    @property
    def settings(self) -> Settings:
        # Checked only after a change, since they are read at every update.
        values = {field.name: getattr(self, field.name) for field in fields(Settings)}
        if vars(self._settings) != values:
            self._settings = Settings(**values)
        return self._settings

    def _setup_model(self) -> None:
        settings = self.settings
        if isinstance(self.policy_class, str):  # as `save` stores it
            self.policy_class = self._get_policy_from_name(self.policy_class)
        if self.targets and issubclass(self.policy_class, MlpPolicy):
            raise ValueError("MlpPolicy has no i-dynamics to train by prediction; pass targets=None")
        if settings.lookahead_samples and not self.targets:
            raise ValueError("lookahead_samples needs a predictor: use replay or reference targets")
        if (
            self.targets
            and not settings.ending_coef
            and (settings.planning_coef or settings.lookahead_samples)
        ):
            raise ValueError("planning and lookahead must know when an episode ends; set ending_coef above 0")
        self._setup_lr_schedule()
        weights_seed = self._seed_streams(self.seed)
        architecture = ("cell", "hidden_size", "n_layers", "strong_init", "memory_init")
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(weights_seed)
            self.policy = self.policy_class(  # type: ignore[assignment]
                self.observation_space,
                self.action_space,
                predictive=bool(self.targets),
                **{name: getattr(settings, name) for name in architecture},
            ).to(self.device)
        policy = self.policy
        trained = [*policy.action_net.parameters(), *policy.value_net.parameters()]
        self.learner = None
        if self.targets and policy.predictor:
            self.learner = PredictiveLearner(policy, policy.predictor, self.targets, settings)
        else:
            trained += policy.dynamics.parameters()
        self._optimizer = policy.optimizer = ClippedAdam(trained)
        self._position: Position | None = None

    def _seed_streams(self, seed: int | None) -> int:
        """Seeds the agent and its env, and returns a seed for weights. A loaded agent gets new streams."""
        own, others = np.random.SeedSequence(seed, spawn_key=(self.num_timesteps,)).spawn(2)
        self._rng = np.random.default_rng(own)
        env_seed, weights_seed = (others.generate_state(2) >> 1).tolist()
        if self.env is not None and seed is not None:
            self.env.seed(env_seed)
        return weights_seed

    def set_random_seed(self, seed: int | None = None) -> None:
        if seed is not None:
            self._seed_streams(seed)
            set_random_seed(seed % 2**32)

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
        if (env := self.env) is None:
            raise ValueError("this agent has no env; give one to load() or set_env()")
        restart = reset_num_timesteps or self._last_obs is None
        total_timesteps, hooks = self._setup_learn(
            total_timesteps, callback, reset_num_timesteps, tb_log_name or type(self).__name__, progress_bar
        )
        if restart or self._position is None:
            self._position = starting_position(self.policy, self._last_obs, self.n_envs)
            if self.learner:
                self.learner.unfinished.clear()

        def on_step(step: dict[str, Any]) -> bool:
            self.num_timesteps += self.n_envs
            if step["dones"].any():
                self._update_info_buffer(step["infos"], step["dones"])
            hooks.update_locals(step)
            return hooks.on_step()

        # Freeing one large block makes glibc keep freed memory. Else each update faults in its buffers anew.
        np.empty(30_000_000, np.uint8)
        hooks.on_training_start(locals(), globals())
        while self.num_timesteps < total_timesteps:
            hooks.on_rollout_start()
            self._update_current_progress_remaining(self.num_timesteps, total_timesteps)
            shape, remaining = (self.n_steps, self.n_envs), self._current_progress_remaining
            forced = exploration.random_actions(
                self.settings, shape, self.policy.actions.n, remaining, self._rng
            )
            rollout, self._position = collect(self.policy, env, self._position, forced, self._rng, on_step)
            if rollout is None:
                if self.learner:
                    self.learner.unfinished.clear()  # they would have a gap
                break
            hooks.on_rollout_end()
            self._update(rollout)
            if log_interval and (
                self._n_updates % log_interval == 0 or self.num_timesteps >= total_timesteps
            ):
                self.dump_logs(self._n_updates)
        hooks.on_training_end()
        return self

    def _update(self, rollout: Rollout) -> None:
        policy, settings, remaining = self.policy, self.settings, self._current_progress_remaining
        if settings.scale_rewards:
            policy.reward_scale.clamp_(min=float(np.abs(rollout.rewards).max()))
        if settings.ent_coef is not None:
            self.entropy_bonus = current(settings.ent_coef, remaining)
        curiosity = settings.curiosity_coef * exploration.lasting(settings, remaining)
        targets = targets_of(policy, rollout, settings, self.gamma, curiosity, self._rng)
        if settings.joint:
            policy.dynamics.zero_grad()  # the predictor takes no step until a first episode has ended
        metrics = self._improve_policy(rollout, targets, settings) | {"train/ent_coef": self.entropy_bonus}
        if settings.ent_coef is None:
            share = metrics["train/entropy"] / math.log(max(2, policy.actions.n))
            self.entropy_bonus = exploration.tuned_bonus(self.entropy_bonus, share, settings, remaining)
        policy.encoder.update_moments(flatten(rollout.codes))
        if self.learner:
            if settings.standardize_i_states:
                policy.standardizer.update(policy.tensor(flatten(rollout.i_states)))
            self.learner.remember(rollout, settings)
            metrics |= self.learner.train(settings, remaining, self._rng)
        self._n_updates += 1
        for name, value in metrics.items():
            self.logger.record(name, value)

    @abstractmethod
    def _improve_policy(self, rollout: Rollout, targets: Targets, settings: Settings) -> dict[str, float]:
        """Train the policy and the critic on one rollout, and return what to log."""

    def _minibatches(
        self, rollout: Rollout, count: int, settings: Settings
    ) -> Iterator[tuple[Tensor, Tensor]]:
        """A random split of the rollout's steps, each part with its i-states."""
        policy = self.policy
        if isinstance(policy, MlpPolicy) or (self.targets and not settings.joint):
            # φ gets no gradient here, so the i-states from collection serve as they are.
            i_states = flatten(rollout.i_states)
            for steps in np.array_split(self._rng.permutation(len(i_states)), count):
                yield policy.tensor(steps), policy.tensor(i_states[steps])
        else:
            shuffled = self._rng.permutation(rollout.sequences)
            for sequences in np.array_split(shuffled, min(count, len(shuffled))):
                steps, recomputed = rollout.recompute(policy, sequences)
                yield policy.tensor(steps), recomputed

    def _descend(
        self, policy_loss: Tensor, log_policy: Tensor, i_states: Tensor, targets: Targets, settings: Settings
    ) -> dict[str, float]:
        """Add the losses that both algorithms have to `policy_loss`, and take a step."""
        remaining = self._current_progress_remaining
        entropy = -(log_policy.exp() * log_policy).sum(-1).mean()
        value_loss = torch.nn.functional.mse_loss(self.policy.value_net(i_states)[:, 0], targets.returns)
        parts = {"policy_loss": policy_loss, "value_loss": value_loss, "entropy": entropy}
        loss = policy_loss + settings.vf_coef * value_loss - self.entropy_bonus * entropy
        if settings.barrier_coef:
            parts["barrier_loss"] = -log_policy.mean()
            loss = (
                loss + settings.barrier_coef * exploration.fading(settings, remaining) * parts["barrier_loss"]
            )
        if self.targets and settings.planning_coef:
            floor = exploration.lasting(settings, remaining)
            losses = planning_loss(log_policy, targets.planned, self.entropy_bonus, floor)
            parts["planning_loss"] = (targets.planned_weight * losses).mean()
            loss = loss + settings.planning_coef * parts["planning_loss"]
        rate = current(settings.learning_rate, remaining, settings.anneal)
        self._optimizer.descend(loss, rate, settings.max_grad_norm)
        return {f"train/{name}": part.item() for name, part in parts.items()} | {"train/learning_rate": rate}

    def predict(
        self, observation: Any, state: Any = None, episode_start: Any = None, deterministic: bool = False
    ) -> tuple[np.ndarray, Any]:
        """As in SB3. With `lookahead_samples` the action is the best by lookahead."""
        samples = vars(self)["lookahead_samples"]
        if not samples:
            return self.policy.predict(observation, state, episode_start, deterministic)
        i_states, memory = self.policy.perceive(observation, state, episode_start)
        rng = np.random.default_rng(0 if deterministic else int(torch.randint(2**62, ())))
        values = action_values(self.policy, i_states, memory, self.gamma, rng, samples)
        return self.policy.answer(observation, values.argmax(-1), memory)

    def diagnose(self) -> dict[str, float]:
        """How near the predictor and the i-states are to the truth. Empty without a known model."""
        return diagnose(self.policy, self.env)

    def trace(self, observations: Sequence[Any], actions: Sequence[Any]) -> Trace:
        """The i-states and predictions along a history that begins with the observation from `reset`."""
        return trace(self.policy, observations, actions)
