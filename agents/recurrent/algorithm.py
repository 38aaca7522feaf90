"""What all deep agents share: building the agent, the learning loop, collecting, and saving."""

import copy
from abc import abstractmethod
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial
from inspect import signature
from operator import is_not
from typing import Any, ClassVar, Literal, Self

import numpy as np
import torch
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.on_policy_algorithm import OnPolicyAlgorithm
from stable_baselines3.common.type_aliases import GymEnv, MaybeCallback
from stable_baselines3.common.utils import set_random_seed
from stable_baselines3.common.vec_env import VecEnv

from agents.core.lookup import find_any_model
from agents.memory.rnn import GatedRNN
from agents.recurrent import storage
from agents.recurrent.actor import make_actor
from agents.recurrent.architecture import in_our_names
from agents.recurrent.callbacks import check_evaluations, needs_steps, step_locals
from agents.recurrent.collector import CollectedStep, collect, fingerprints, reset_marks, starting_cursor
from agents.recurrent.compiled_collector import can_compile, collect_compiled
from agents.recurrent.construction import as_vec_env, checked_policy, fitted_to, with_rollout_length
from agents.recurrent.learner import ReplayLearner
from agents.recurrent.network import NEEDS_STATES
from agents.recurrent.novelty import Novelty
from agents.recurrent.optimizer import current, make_optimizer
from agents.recurrent.policy import RecurrentPolicy
from agents.recurrent.rollout import Cursor, Overrides, Rollout, flatten
from agents.recurrent.settings import MemorySettings, RecurrentSettings, Schedule

LEAST_STEP = 0.16  # of its setting


class RecurrentAlgorithm(BaseAlgorithm):
    """An agent on any memory. A subclass says how it explores, and what it learns from a rollout.

    It takes any field of its settings as a keyword. `with_settings` gives a subclass the class of those.
    """

    family: ClassVar[Literal["a2c", "ppo", "q"]]
    settings_class: ClassVar[type[RecurrentSettings]]
    policy: RecurrentPolicy
    rollout_buffer: Any = None
    privileged = False
    """Whether learning reads the true state. A subclass whose hooks do sets this."""
    needs_masks = False
    """Whether it was built on an env with action masks, and so cannot act without them."""
    n_states: int | None = None
    state_size = 0
    symbol_counts: np.ndarray  # saved with the agent, or it would explore anew

    dump_logs: Any = OnPolicyAlgorithm.dump_logs  # it reads nothing that is on-policy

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
            None if env is None else as_vec_env(env, settings.n_envs),
            **self._sb3_keywords(),
            use_sde=False,
            sde_sample_freq=sde_sample_freq,
            policy_kwargs=policy_kwargs,
            stats_window_size=stats_window_size,
            tensorboard_log=tensorboard_log,
            verbose=verbose,
            seed=seed,
            device=device,
        )
        # Set again, since RecurrentPPO's constructor has written its own defaults.
        self.settings = settings if self.env is None else fitted_to(self.env, settings)
        if _init_setup_model:
            self._setup_model()
            if seed is not None:
                set_random_seed(seed % 2**32)  # `predict` samples from the global generators

    def _sb3_keywords(self) -> dict[str, Any]:
        """What the constructor of SB3's own class needs besides."""
        return {"learning_rate": self.settings.learning_rate, "support_multi_env": True}

    def _setup_model(self) -> None:
        # SB3's `load` writes a file's attributes straight into the instance, and then calls this.
        loaded = {name: vars(self).pop(name) for name in self.settings.names() if name in vars(self)}
        self.settings = replace(self.settings, **loaded)
        if isinstance(self.policy_class, str):  # as `save` stores it
            self.policy_class = self._get_policy_from_name(self.policy_class)
        if self.env is not None:
            self.needs_masks = self.env.has_attr("action_masks")
            if model := find_any_model(self.env):
                self.n_states = getattr(model, "n_states", None)
                with suppress(ValueError):  # only a privileged part needs states that have features
                    self.state_size = model.n_state_features
        if self.privileged and not self.state_size:
            raise ValueError(f"this agent is privileged, and {NEEDS_STATES}")
        self.policy = policy = self.build_policy(self._seed_streams(self.seed))
        self.privileged = policy.privileged
        self.settings = with_rollout_length(self.settings, has_counts=bool(policy.spec.action_columns))
        counts = vars(self).setdefault("symbol_counts", np.ones(policy.encoder.one_hot_size))
        self._novelty = Novelty(policy.encoder, counts)
        self.learner = self._build_learner()
        elsewhere = set(self.learner.trained if self.learner else ())
        parts = policy.action_net, policy.value_net, policy.dynamics, policy  # in the order of stored moments
        trained = (each for part in parts for each in part.parameters() if each not in elsewhere)
        policy.optimizer = make_optimizer(policy, trained)
        policy.optimizer.param_groups[0]["lr"] = self.lr_schedule(1)
        self._cursor: Cursor | None = None
        self._cursor_observations: Any = None  # the object that `_last_obs` was when the cursor last moved
        self._reset_marks: list[Any] = []  # the env's, at the same time
        self._left_at: list[Any] = []  # the env's fingerprints, between two calls of `learn`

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
        states = {"n_states": self.n_states, "state_size": self.state_size, "privileged": self.privileged}
        return {name: getattr(self.settings, name) for name in names} | others | states

    def _build_learner(self) -> ReplayLearner | None:
        replayed = self.policy.auxiliaries_of("replay")
        return ReplayLearner(self.policy, self.settings, replayed) if replayed else None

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
        self._reset_marks, self._left_at = [], []
        self.needs_masks = self.get_env().has_attr("action_masks")  # type: ignore[union-attr]

    @property
    def n_parameters(self) -> int:
        """All that training changes: the memory, the heads and the auxiliaries."""
        return sum(parameter.numel() for parameter in self.policy.parameters() if parameter.requires_grad)

    def predict(
        self,
        observation: Any,
        state: Any = None,
        episode_start: Any = None,
        deterministic: bool = False,
        action_masks: Any = None,
    ) -> tuple[np.ndarray, Any]:
        """As in SB3. `action_masks` is what the env's method of that name returned."""
        if action_masks is None and self.needs_masks:
            raise ValueError(
                "this agent's env has action masks, so give predict action_masks=env.action_masks(). "
                "agents.evaluate and sb3-contrib's MaskableEvalCallback do so; SB3's own evaluation does not"
            )
        masks = {} if action_masks is None else {"action_masks": action_masks}
        return self.policy.predict(observation, state, episode_start, deterministic, **masks)

    def with_reward(self, state: Any, reward: Any) -> Any:
        """The state to pass to `predict` after a step that paid `reward`, for `previous_reward=True`."""
        return self.policy.with_reward(state, reward)

    def traced_step(self) -> Any:
        """Its step in torch, for `export`."""
        from agents.recurrent.traced import traced_network

        return traced_network(self)

    # The schedule

    @property
    def annealing(self) -> float:
        """The factor on the step sizes. It never reads the budget."""
        return max(LEAST_STEP, 1 / (1 + (self._n_updates / self.settings.halving_updates) ** 3))

    def step_size(self, setting: float | Schedule) -> float:
        """The present value of a step size. An SB3 schedule is followed as it is."""
        anneals = self.settings.anneal and not callable(setting)
        return current(setting, self._current_progress_remaining) * (self.annealing if anneals else 1.0)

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

    @abstractmethod
    def override_actions(self, shape: tuple[int, int]) -> Overrides:
        """Hook: the actions that replace the policy's in the next rollout, [T, N]."""

    def states_to_keep(self, shape: tuple[int, int]) -> np.ndarray:
        """Hook: the steps of the next rollout for which `rollout.memory_after` will be called, as a mask."""
        return np.full(shape, isinstance(self.policy.dynamics, GatedRNN))  # their states are small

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
        check_evaluations(callback)
        self._notice_other_users(self.env)
        tb_log_name = tb_log_name or type(self).__name__
        iteration = 0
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
            if not self.collect_rollouts(self.env, hooks, self.rollout_buffer, self.settings.n_steps or 0):
                break
            self.train()
            iteration += 1
            hooks.update_locals({"iteration": iteration})
            if log_interval and (self._n_updates % log_interval == 0 or self.num_timesteps >= total):
                self.dump_logs(self._n_updates)
        self._left_at = fingerprints(self.env)
        hooks.on_training_end()
        return self

    def collect_rollouts(
        self, env: VecEnv, callback: BaseCallback, rollout_buffer: Any, n_rollout_steps: int
    ) -> bool:
        """Collect the steps for one `train`. False if the callback stopped the rollout."""
        own_env, policy = self.env, self.policy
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
        if self.settings.scale_rewards:
            policy.notice_reward(largest)
        self._receive(rollout, rollout_buffer)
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
        rollout, cursor, infos = collect_compiled(self.policy, env, self._cursor, overrides, keep, self._rng)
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
        left_at, self._left_at = self._left_at, []
        was_used = bool(left_at) and left_at != fingerprints(env)
        if (was_reset or was_used) and self._last_obs is self._cursor_observations:
            self.forget_episodes()

    def forget_episodes(self) -> None:
        """Begin new episodes, with a new seed, for an env that is not as the agent left it."""
        self._last_obs = None
        if self.env is not None:
            self.env.seed(int(self._rng.integers(2**31)))

    def _stand_at(self, cursor: Cursor, observations: Any) -> None:
        self._cursor, self._last_episode_starts = cursor, cursor.first
        self._last_obs = self._cursor_observations = observations

    @abstractmethod
    def _receive(self, rollout: Rollout, rollout_buffer: Any) -> None:
        """Keep a finished rollout for `train`."""

    @abstractmethod
    def train(self) -> None:
        """One update, after a rollout."""

    @contextmanager
    def _training(self, rollout: Rollout) -> Iterator[None]:
        """Surrounds the gradient steps of one update."""
        policy = self.policy
        policy.set_training_mode(True)
        seed, gpus = int(self._rng.integers(2**63)), [policy.device.index] * (policy.device.type == "cuda")
        with torch.random.fork_rng(devices=gpus):  # dropout draws from the agent's own stream
            for generator in (torch.default_generator, *(torch.cuda.default_generators[i] for i in gpus)):
                generator.manual_seed(seed)
            yield
        policy.set_training_mode(False)
        policy.notice_observations(flatten(rollout.codes))
        with torch.no_grad():
            for auxiliary in policy.auxiliaries_of():
                auxiliary.after_update()

    def _finish_update(self, metrics: dict[str, float]) -> None:
        for name, value in metrics.items():
            self.logger.record(f"train/{name}", value)
        self._n_updates += 1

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
        place = ["_cursor", "_cursor_observations", "_last_obs", "_last_episode_starts"]
        place += ["_reset_marks", "_left_at"]
        return [*super()._excluded_save_params(), "settings", "learner", "_novelty", "_rng", *place]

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
        own = signature(BaseAlgorithm.load).parameters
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
            "rng": self._rng.bit_generator.state,
            "cursor": self._cursor,
            "symbol_counts": self.symbol_counts,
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
        self._rng.bit_generator.state = state["rng"]
        self.symbol_counts[:] = state["symbol_counts"]
        self._cursor = self._last_obs = None
        self._reset_marks, self._left_at = [], []
        if state["cursor"] is not None:
            cursor = Cursor(*(column.copy() for column in state["cursor"]))
            self._stand_at(cursor, self.policy.encoder.arrays(cursor.codes))
        self.ep_info_buffer = deque(({"r": r, "l": n} for r, n in state["episodes"]), self._stats_window_size)
        self.ep_success_buffer = deque(maxlen=self._stats_window_size)
        if self.learner:
            self.learner.load_state_dict(state["learner"])
