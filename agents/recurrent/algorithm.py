"""A2C and PPO on any memory: building the agent, its hooks, the learning loop, and saving."""

import copy
from collections import deque
from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from inspect import signature
from operator import is_not
from typing import Any, ClassVar, Literal, Self

import numpy as np
import torch
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.on_policy_algorithm import OnPolicyAlgorithm
from stable_baselines3.common.type_aliases import GymEnv, MaybeCallback
from stable_baselines3.common.utils import explained_variance, set_random_seed
from stable_baselines3.common.vec_env import VecEnv

from agents.core.lookup import find_model
from agents.memory.rnn import GatedRNN
from agents.recurrent import exploration, storage
from agents.recurrent.actor import make_actor
from agents.recurrent.architecture import in_our_names
from agents.recurrent.auxiliary import merged
from agents.recurrent.buffer import RolloutBuffer
from agents.recurrent.callbacks import needs_steps, step_locals
from agents.recurrent.collector import CollectedStep, collect, reset_marks, starting_cursor
from agents.recurrent.compiled.rollout import can_compile, collect_compiled
from agents.recurrent.compiled.step import Pulls
from agents.recurrent.compiled.unroll import can_unroll
from agents.recurrent.construction import as_vec_env, checked_policy, fitted_to
from agents.recurrent.learner import ReplayLearner
from agents.recurrent.optimizer import current, make_optimizer, set_learning_rate
from agents.recurrent.policy import RecurrentPolicy
from agents.recurrent.rollout import Cursor, Overrides, Rollout, flatten
from agents.recurrent.settings import MemorySettings, RecurrentSettings, Schedule
from agents.recurrent.update import Minibatch, Update, WeightedLosses

_SB3_SETTINGS = ("learning_rate", "n_steps", "gamma", "gae_lambda", "ent_coef", "vf_coef", "max_grad_norm")


class RecurrentAlgorithm(OnPolicyAlgorithm):
    """An actor-critic on any memory. A subclass changes what it learns through the hooks.

    It takes any field of its settings as a keyword. `with_settings` gives a subclass the class of those.
    """

    family: ClassVar[Literal["a2c", "ppo"]]
    settings_class: ClassVar[type[RecurrentSettings]]
    policy: RecurrentPolicy  # type: ignore[assignment]
    rollout_buffer: RolloutBuffer  # type: ignore[assignment]

    def __init__(
        self,
        policy: str | type[RecurrentPolicy],
        env: GymEnv | str | None,
        *,
        use_sde: bool = False,
        sde_sample_freq: int = -1,
        policy_kwargs: dict[str, Any] | None = None,
        stats_window_size: int = 100,
        tensorboard_log: str | None = None,
        verbose: int = 0,
        seed: int | None = None,
        device: torch.device | str = "auto",
        _init_setup_model: bool = True,
        **given: Any,
    ) -> None:
        if use_sde:
            raise ValueError("these agents have no gSDE; leave use_sde off")
        names = self.settings_class.names()
        given |= {name: value for name, value in in_our_names(policy_kwargs or {}).items() if name in names}
        self.settings = settings = self.settings_class.of(**given)
        known = checked_policy(policy)
        policy_class: Any = self._get_policy_from_name(known) if isinstance(known, str) else known
        super().__init__(
            policy_class,
            None if env is None else as_vec_env(env, settings.n_envs),  # type: ignore[arg-type]
            **{name: getattr(settings, name) for name in _SB3_SETTINGS},
            use_sde=False,
            sde_sample_freq=sde_sample_freq,
            policy_kwargs=policy_kwargs,
            stats_window_size=stats_window_size,
            tensorboard_log=tensorboard_log,
            verbose=verbose,
            seed=seed,
            device=device,
            _init_setup_model=False,
        )
        # Set again, since RecurrentPPO's constructor has written its own defaults.
        self.settings = settings if self.env is None else fitted_to(self.env, settings)
        self.n_states = getattr(self.env and find_model(self.env), "n_states", None)  # for privileged losses
        self.indecision = 1.0  # the policy's recent entropy, as a share of the uniform policy's
        self.advantage_spread = 0.0  # what the last rollout's advantages were divided by
        if _init_setup_model:
            self._setup_model()
            if seed is not None:
                set_random_seed(seed % 2**32)  # `predict` samples from the global generators

    def _setup_model(self) -> None:
        # SB3's `load` writes a file's attributes straight into the instance, and then calls this.
        loaded = {name: vars(self).pop(name) for name in self.settings.names() if name in vars(self)}
        self.settings = replace(self.settings, **loaded)
        if isinstance(self.policy_class, str):  # as `save` stores it
            self.policy_class = self._get_policy_from_name(self.policy_class)
        self.policy = policy = self.build_policy(self._seed_streams(self.seed))
        self.learner = self._build_learner()
        elsewhere = set(self.learner.trained if self.learner else ())
        parts = policy.action_net, policy.value_net, policy.dynamics, policy  # in the order of stored moments
        trained = (each for part in parts for each in part.parameters() if each not in elsewhere)
        policy.optimizer = make_optimizer(policy, trained)
        policy.optimizer.param_groups[0]["lr"] = self.lr_schedule(1)
        self.rollout_buffer = RolloutBuffer(policy, self.n_steps, self.n_envs, self.gamma, self.gae_lambda)
        self._cursor: Cursor | None = None
        self._cursor_observations: Any = None  # the object that `_last_obs` was when the cursor last moved
        self._reset_marks: list[Any] = []  # the env's, at the same time

    def build_policy(self, seed: int) -> RecurrentPolicy:
        """An untrained policy for this agent."""
        policy_class: Any = self.policy_class
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(seed)
            policy = policy_class(self.observation_space, self.action_space, **self._policy_keywords())
        return policy.to(self.device)

    def _policy_keywords(self) -> dict[str, Any]:
        names = *MemorySettings.names(), "auxiliaries", "gamma"
        others = {k: v for k, v in in_our_names(self.policy_kwargs).items() if k not in self.settings.names()}
        return {name: getattr(self.settings, name) for name in names} | others | {"n_states": self.n_states}

    def _build_learner(self) -> ReplayLearner | None:
        return ReplayLearner(self.policy, self.settings) if self.policy.auxiliaries_of("replay") else None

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

    def set_env(self, env: GymEnv, force_reset: bool = True) -> None:
        """As in SB3. From a callback, the new env gets the steps of the next rollout."""
        vec_env = as_vec_env(env, self.n_envs)
        super().set_env(vec_env, force_reset or vec_env is not env)  # copies have not been reset
        self._reset_marks = []

    @property
    def n_parameters(self) -> int:
        """All that training changes: the memory, the heads and the auxiliaries."""
        return sum(parameter.numel() for parameter in self.policy.parameters() if parameter.requires_grad)

    @property
    def privileged(self) -> bool:
        """Whether an auxiliary reads the true state."""
        return self.policy.privileged

    def with_reward(self, state: Any, reward: Any) -> Any:
        """The state to pass to `predict` after a step that paid `reward`, for `previous_reward=True`."""
        return self.policy.with_reward(state, reward)

    # The schedule

    @property
    def pace(self) -> exploration.Pace:
        """How much the agent explores now, and how large its steps are."""
        return exploration.pace_after(self.settings, self._n_updates, self.indecision)

    def step_size(self, setting: float | Schedule) -> float:
        """The present value of a step size. An SB3 schedule is followed as it is."""
        anneals = self.settings.anneal and not callable(setting)
        return current(setting, self._current_progress_remaining) * (self.pace.step if anneals else 1.0)

    @property
    def entropy_bonus(self) -> float:
        settings = self.settings
        if settings.ent_coef is not None or self.policy.actions.max_entropy is None:
            return current(settings.ent_coef or 0.0, self._current_progress_remaining)
        return exploration.LASTING_BONUS + settings.first_ent_coef * self.pace.step

    @property
    def lr_schedule(self) -> Schedule:
        """`learning_rate` in the form that code written for SB3 calls, or replaces."""
        return partial(current, self.learning_rate)

    @lr_schedule.setter
    def lr_schedule(self, schedule: Schedule) -> None:
        self.learning_rate = schedule

    def _setup_lr_schedule(self) -> None:
        """`lr_schedule` follows `learning_rate` by itself."""

    # The hooks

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
        if not (coef := self.settings.barrier_coef):
            return {}
        return {"barrier_loss": (coef * self.pace.fading, self.policy.actions.barrier(minibatch.parameters))}

    def _pulls(self, steps: np.ndarray, log_policy: np.ndarray) -> Pulls:
        """`policy_losses` for the compiled step, which is not taken if a class overrides only that."""
        if not (coef := self.settings.barrier_coef):
            return {}
        return {"barrier_loss": (coef * self.pace.fading, np.full_like(log_policy, 1 / log_policy.shape[1]))}

    # Learning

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
        self._notice_other_users(self.env)
        tb_log_name, iteration = tb_log_name or type(self).__name__, 0
        total, hooks = self._setup_learn(
            total_timesteps, callback, reset_num_timesteps, tb_log_name, progress_bar
        )
        # Not locals(), which holds the callback: that cycle would keep the agent's memory from being freed.
        shown = {
            "self": self,
            "total_timesteps": total,
            "log_interval": log_interval,
            "tb_log_name": tb_log_name,
            "reset_num_timesteps": reset_num_timesteps,
            "iteration": iteration,
        }
        hooks.on_training_start(shown, globals())
        while self.num_timesteps < total:
            self._update_current_progress_remaining(self.num_timesteps, total)
            if not self.collect_rollouts(self.env, hooks, self.rollout_buffer, self.n_steps):
                break
            self.train()
            iteration += 1
            hooks.update_locals({"iteration": iteration})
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
        self._follow(env)
        policy.set_training_mode(False)
        shape = n_rollout_steps, env.num_envs
        overrides, keep = self.override_actions(shape), self.states_to_keep(shape)
        policy.actions.check(policy.actions.taken(overrides.actions[overrides.mask]))
        if not needs_steps(callback) and can_compile(policy, env):
            rollout: Rollout | None = self._collect_compiled(env, overrides, keep)
        else:
            rollout = self._collect(env, overrides, keep, callback)
        self._reset_marks = reset_marks(env)
        if rollout is None:
            if self.learner:
                self.learner.unfinished.clear()  # they would have a gap
            return False
        if not np.isfinite(largest := float(np.abs(rollout.rewards).max())):
            raise FloatingPointError("the env gave a reward that is NaN or infinite")
        with torch.no_grad():
            if self.settings.scale_rewards:
                policy.reward_scale.clamp_(min=largest)
            rollout_buffer.gamma, rollout_buffer.gae_lambda = self.gamma, self.gae_lambda
            rollout_buffer.fill(rollout, self.reward_bonus(rollout), self.expected_values(rollout))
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

    def _collect_compiled(self, env: VecEnv, overrides: Overrides, keep: np.ndarray) -> Rollout:
        assert self._cursor is not None
        step = None if can_unroll(self.policy) else make_actor(self.policy).step
        rollout, cursor, infos = collect_compiled(
            self.policy, step, env, self._cursor, overrides, keep, self._rng
        )
        self.num_timesteps += rollout.done.size
        self._update_info_buffer(infos)
        self._stand_at(cursor, cursor.codes[:, 0].astype(np.int64))
        return rollout

    def _follow(self, env: VecEnv) -> None:
        """Begin new episodes if the env was reset or replaced since the cursor last moved."""
        self._notice_other_users(env)
        if self._last_obs is None or self._last_obs is not self._cursor_observations:
            observations = env.reset() if self._last_obs is None else self._last_obs
            self._stand_at(starting_cursor(self.policy, env, observations), observations)
            if self.learner:
                self.learner.unfinished.clear()
        self._reset_marks = reset_marks(env)

    def _notice_other_users(self, env: VecEnv) -> None:
        """After an evaluation in the training env, say, the agent's episodes cannot go on."""
        was_reset = any(map(is_not, self._reset_marks, reset_marks(env)))
        if was_reset and self._last_obs is self._cursor_observations:
            self.forget_episodes()

    def forget_episodes(self) -> None:
        """Begin new episodes, with a new seed, for an env that is not as the agent left it."""
        self._last_obs = None
        if self.env is not None:
            self.env.seed(int(self._rng.integers(2**31)))

    def _stand_at(self, cursor: Cursor, observations: Any) -> None:
        self._cursor, self._last_episode_starts = cursor, cursor.first
        self._last_obs = self._cursor_observations = observations

    def train(self) -> None:
        """One update from the rollout in the buffer."""
        policy, settings, buffer, learner = self.policy, self.settings, self.rollout_buffer, self.learner
        rollout, rate = buffer.rollout, self.step_size(settings.learning_rate)
        set_learning_rate(policy.optimizer, rate, settings.extractor_learning_rate)
        if (limit := settings.critic_error_limit) and self.rl_trains_memory:
            # Advantages are normalized and values are not, so large errors would swamp the policy's gradient.
            error = float(np.square(buffer.advantages).mean()) / policy.reward_unit**2
            policy.critic_share = limit / max(error, limit)
        if learner:
            learner.remember(rollout, settings)

        policy.set_training_mode(True)
        with torch.random.fork_rng(devices=[]):  # dropout draws from the agent's own stream
            torch.default_generator.manual_seed(int(self._rng.integers(2**63)))
            metrics = self._update().run()
            if learner:
                metrics = merged(metrics, learner.train(rollout, settings, self.step_size, self._rng))
        policy.set_training_mode(False)

        policy.encoder.update_moments(flatten(rollout.codes))
        with torch.no_grad():
            for auxiliary in (*policy.auxiliaries_of("rollout"), *policy.auxiliaries_of("replay")):
                auxiliary.after_update()
        if settings.centering_rate and rate:
            policy.shift_values(settings.centering_rate * self.pace.step * buffer.constant_error())
        share = policy.actions.entropy_share(metrics["entropy"])
        self.indecision += exploration.INDECISION_RATE * (share - self.indecision)

        paced = {"ent_coef": self.entropy_bonus, "learning_rate": rate, "exploration": self.pace.exploration}
        for name, value in merged(metrics, paced).items():
            self.logger.record(f"train/{name}", value)
        explained = explained_variance(buffer.values.ravel(), buffer.returns.ravel())
        if np.isfinite(explained):  # constant returns have no variance to explain
            self.logger.record("train/explained_variance", explained)
        self._n_updates += 1

    def _update(self) -> Update:
        policy, settings, remaining = self.policy, self.settings, self._current_progress_remaining
        owners = (vars(each) for each in (self, *type(self).__mro__))
        has_pulls = all("_pulls" in own for own in owners if "policy_losses" in own)
        update = Update(
            policy,
            self.learner,
            settings,
            self._rng,
            self.rollout_buffer.rollout,
            self._table(),
            trains_memory=self.rl_trains_memory and bool(policy.memory_parameters()),
            entropy_bonus=self.entropy_bonus,
            further_losses=self.policy_losses,
            further_pulls=self._pulls if has_pulls else None,
        )
        if self.family == "ppo":
            update.n_epochs, update.batch_size = settings.n_epochs, settings.batch_size
            update.clip, update.target_kl = current(settings.clip_range, remaining), settings.target_kl
            if settings.clip_range_vf is not None:
                update.value_clip = current(settings.clip_range_vf, remaining) / policy.reward_unit
        return update

    def _table(self) -> np.ndarray:
        """Each step's old log-probability, advantage, return, value and `on_policy`, [5, T × N]."""
        buffer, unit = self.rollout_buffer, self.policy.reward_unit
        gains, own = buffer.advantages / unit, buffer.rollout.on_policy
        if self.settings.normalize_advantage and own.any():
            # A rollout without a reward has only the critic's noise, which its own spread would blow up.
            least = self.settings.advantage_memory * self.advantage_spread
            self.advantage_spread = max(float(gains[own].std()), least)
            gains = (gains - gains[own].mean()) / (self.advantage_spread + 1e-8)
        columns = buffer.log_probs, own * gains, buffer.returns / unit, buffer.values / unit, own
        return np.array(columns, np.float32).reshape(len(columns), -1)

    # Saving

    def save(
        self, path: Any, exclude: Iterable[str] | None = None, include: Iterable[str] | None = None
    ) -> None:
        """Weights, optimizers and settings. `state_dict` has all else that training depends on."""
        # Our classes are stored by their public names and the settings one by one, so that files can move.
        aliases = {known: name for name, known in reversed(self.policy_aliases.items())}
        flat = copy.copy(self)
        vars(flat).update(
            vars(self.settings),
            format=storage.FORMAT,
            family=self.family,
            policy_class=aliases.get(self.policy_class, self.policy_class),
            auxiliaries=list(self.settings.auxiliaries.items()),  # SB3 stores no class as a key
        )
        super(RecurrentAlgorithm, flat).save(path, exclude, include)

    def _excluded_save_params(self) -> list[str]:
        place = ["_cursor", "_cursor_observations", "_reset_marks", "_last_obs", "_last_episode_starts"]
        return [*super()._excluded_save_params(), "settings", "learner", "_rng", *place]

    def _get_torch_save_params(self) -> tuple[list[str], list[str]]:
        return ["policy", "policy.optimizer"], []

    @classmethod
    def load(cls, path: Any, env: GymEnv | str | None = None, *args: Any, **kwargs: Any) -> Self:
        """As in SB3, whose files hold pickles: load only those that you trust."""
        with storage.opened(path) as (file, saved):
            if saved.get("family") != cls.family:
                raise ValueError(f"{path} does not hold an agent that {cls.__name__} can load")
            storage.check_format(saved["format"], path)
            kwargs = cls._load_keywords(saved, kwargs)
            if env is not None:
                env = as_vec_env(env, n_envs := kwargs.get("n_envs", saved["n_envs"]))
                if kwargs.pop("n_envs", None) not in (None, found := getattr(env, "num_envs", 1)):
                    advice = "give its id, or no n_envs"
                    raise ValueError(f"n_envs is {n_envs}, but the env has {found}; {advice}")
            return super().load(file, env, *args, **kwargs)

    @classmethod
    def _load_keywords(cls, saved: dict[str, Any], given: dict[str, Any]) -> dict[str, Any]:
        own = signature(OnPolicyAlgorithm.load).parameters
        cls.settings_class.check_names(given.keys() - saved.keys() - own.keys())
        if "policy_kwargs" in given and not saved["policy_kwargs"]:
            # The file has them as settings only. SB3 itself compares those that were stored as given.
            for name, value in in_our_names(given.pop("policy_kwargs") or {}).items():
                if (stored := saved.get(name, given.get(name))) != value:
                    raise ValueError(f"policy_kwargs gives {name}={value}, but the agent has {stored}")
        return given

    def state_dict(self) -> dict[str, Any]:
        """All but the env that is needed to go on exactly from the start of a rollout.

        It holds only tensors and plain values, which `torch.load(weights_only=True)` reads. As with a torch
        module, the tensors are not copies: save them before learning goes on.
        """
        progress = {
            "num_timesteps": self.num_timesteps,
            "n_updates": self._n_updates,
            "indecision": self.indecision,
            "advantage_spread": self.advantage_spread,
            "rng": self._rng.bit_generator.state,
            "cursor": self._cursor,
            "episodes": [[float(info["r"]), int(info["l"])] for info in self.ep_info_buffer or ()],
            "learner": self.learner.state_dict() if self.learner else None,
        }
        tensors = storage.converted(progress, np.ndarray, torch.as_tensor)
        return {"format": storage.FORMAT, "parameters": self.get_parameters(), **tensors}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        storage.check_format(state["format"], "the checkpoint")
        self.set_parameters(state["parameters"])
        progress = state | {"parameters": None}
        self._restore_progress(storage.converted(progress, torch.Tensor, lambda each: each.cpu().numpy()))

    def _restore_progress(self, state: dict[str, Any]) -> None:
        self.num_timesteps, self._n_updates = state["num_timesteps"], state["n_updates"]
        self.indecision, self.advantage_spread = state["indecision"], state["advantage_spread"]
        self._rng.bit_generator.state = state["rng"]
        self._cursor, self._last_obs, self._reset_marks = None, None, []
        if state["cursor"] is not None:
            cursor = Cursor(*(column.copy() for column in state["cursor"]))
            self._stand_at(cursor, self.policy.encoder.arrays(cursor.codes))
        self.ep_info_buffer = deque(({"r": r, "l": n} for r, n in state["episodes"]), self._stats_window_size)
        self.ep_success_buffer = deque(maxlen=self._stats_window_size)
        if self.learner:
            self.learner.load_state_dict(state["learner"])
