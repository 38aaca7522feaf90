"""From an agent's keywords to its settings, its policy and its optimizer."""

import inspect
import warnings
from functools import partial
from typing import Any, ClassVar

import numpy as np
import torch
from sb3_contrib.common.recurrent import policies as contrib
from stable_baselines3.common.on_policy_algorithm import OnPolicyAlgorithm
from stable_baselines3.common.type_aliases import GymEnv
from stable_baselines3.common.utils import set_random_seed

from agents.core.lookup import find_model
from agents.recurrent import exploration
from agents.recurrent.architecture import Architecture, in_our_names
from agents.recurrent.buffer import RolloutBuffer
from agents.recurrent.learner import ReplayLearner
from agents.recurrent.optimizer import current, make_optimizer
from agents.recurrent.policy import MemorylessPolicy, RecurrentPolicy
from agents.recurrent.settings import BUDGET, MemorySettings, RecurrentSettings, selects_budget
from agents.recurrent.storage import Storage, as_vec_env

# The space decides whether there is a CNN, so sb3-contrib's three names stand for one policy.
LSTM_NAMES = ("MlpLstmPolicy", "CnnLstmPolicy", "MultiInputLstmPolicy")
MEMORYLESS_NAMES = ("MlpPolicy", "CnnPolicy", "MultiInputPolicy")
_CONTRIB = (
    contrib.RecurrentActorCriticPolicy,
    contrib.RecurrentActorCriticCnnPolicy,
    contrib.RecurrentMultiInputActorCriticPolicy,
)
_SB3_SETTINGS = ("learning_rate", "n_steps", "gamma", "gae_lambda", "ent_coef", "vf_coef", "max_grad_norm")
_NOT_CALLED = ("forward", "evaluate_actions", "predict_values", "get_distribution")


class Construction(Storage, OnPolicyAlgorithm):
    """Takes any field of `settings_class` as a keyword, and keeps each as an attribute, as SB3 does."""

    settings_class: ClassVar[type[RecurrentSettings]] = RecurrentSettings
    policy_aliases: ClassVar[dict[str, Any]] = {
        **dict.fromkeys(LSTM_NAMES, RecurrentPolicy),
        **dict.fromkeys(MEMORYLESS_NAMES, MemorylessPolicy),
    }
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
        settings = self._settings_from(given)
        super().__init__(
            self._policy_class_of(policy),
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
        vars(self).update(vars(settings) | ({} if self.env is None else self._fitted_to_env(settings)))
        self._settings, self.entropy_bonus = settings, exploration.FIRST_BONUS
        self.n_states = getattr(self.env and find_model(self.env), "n_states", None)  # for privileged losses
        if _init_setup_model:
            self._setup_model()
            if seed is not None:
                set_random_seed(seed % 2**32)  # `predict` samples from the global generators

    def _settings_from(self, given: dict[str, Any]) -> RecurrentSettings:
        return self.settings_class.of(**(BUDGET if selects_budget(given) else {}) | given)

    def _policy_class_of(self, policy: Any) -> Any:
        if isinstance(policy, str) or policy in _CONTRIB:
            return self._get_policy_from_name(policy if isinstance(policy, str) else LSTM_NAMES[0])
        if not (isinstance(policy, type) and issubclass(policy, RecurrentPolicy)):
            raise ValueError(
                f"policy is {policy!r}; it should be a name or a subclass of agents.MlpLstmPolicy"
            )
        for name in _NOT_CALLED:
            if getattr(policy, name) is not getattr(RecurrentPolicy, name):
                advice = "override features, action_outputs or values to change what is learned"
                warnings.warn(f"learning does not call {policy.__name__}.{name}; {advice}", stacklevel=4)
        return policy

    def _fitted_to_env(self, settings: RecurrentSettings) -> dict[str, Any]:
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
    def settings(self) -> Any:
        # Checked only after a change, since they are read at every update.
        if not vars(self._settings).items() <= vars(self).items():
            self._settings = self.settings_class(**{name: vars(self)[name] for name in vars(self._settings)})
            vars(self).update(vars(self._settings))
        return self._settings

    @property
    def n_parameters(self) -> int:
        """All that training changes: the memory, the heads and the auxiliaries."""
        return sum(parameter.numel() for parameter in self.policy.parameters() if parameter.requires_grad)

    @property
    def privileged(self) -> bool:
        """Whether an auxiliary reads the true state."""
        return self.policy.privileged

    def _setup_model(self) -> None:
        settings = self.settings
        if isinstance(self.policy_class, str):  # as `save` stores it
            self.policy_class = self._get_policy_from_name(self.policy_class)
        self._setup_lr_schedule()
        self.policy = policy = self.build_policy(self._seed_streams(self.seed))
        self.learner = self._build_learner()
        elsewhere = set(self.learner.trained if self.learner else ())
        ordered = [
            *policy.action_net.parameters(),
            *policy.value_net.parameters(),
            *policy.dynamics.parameters(),
        ]
        policy.optimizer = make_optimizer(
            policy, (p for p in [*ordered, *policy.parameters()] if p not in elsewhere)
        )
        policy.optimizer.param_groups[0]["lr"] = self.lr_schedule(1)
        self.rollout_buffer = RolloutBuffer(
            policy, self.n_steps, self.n_envs, self.gamma, settings.gae_lambda
        )
        self._cursor = self._cursor_observations = None

    def build_policy(self, seed: int) -> RecurrentPolicy:
        """An untrained policy for this agent."""
        policy_class: Any = self.policy_class
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(seed)
            return policy_class(self.observation_space, self.action_space, **self._policy_keywords()).to(
                self.device
            )

    def _policy_keywords(self) -> dict[str, Any]:
        settings, names = self.settings, self.settings_class.names()
        keywords = {
            name: getattr(settings, name) for name in (*MemorySettings.names(), "auxiliaries", "gamma")
        }
        keywords |= {k: v for k, v in in_our_names(self.policy_kwargs).items() if k not in names}
        keywords["n_states"] = self.n_states
        # A subclass whose constructor lists only some keywords is not given the others at their defaults.
        taken = inspect.signature(self.policy_class).parameters
        if all(parameter.kind is not parameter.VAR_KEYWORD for parameter in taken.values()):
            plain = vars(Architecture()) | {
                name: keywords[name] for name in ("gamma", "n_states", "scale_inputs")
            }
            return {k: v for k, v in keywords.items() if k in taken or v != plain.get(k, ...)}
        return keywords

    def _build_learner(self) -> ReplayLearner | None:
        return ReplayLearner(self.policy, self.settings) if self.policy.auxiliaries_of("replay") else None

    def _setup_lr_schedule(self) -> None:
        settings = self.settings
        by_budget = settings.anneal and settings.schedule == "budget"
        self.lr_schedule = partial(current, self.learning_rate, anneal=by_budget)
        self._scheduled = self.learning_rate, settings.anneal, settings.schedule, self.lr_schedule

    def _learning_rate(self) -> float:
        """It follows `learning_rate`, unless a callback has replaced `lr_schedule`."""
        if self._scheduled[:3] != (self.learning_rate, self.settings.anneal, self.settings.schedule):
            self._setup_lr_schedule()
        return self.step_size(
            self.learning_rate if self.lr_schedule is self._scheduled[3] else self.lr_schedule
        )

    @property
    def pace(self) -> exploration.Pace:
        """How much the agent explores now, and how large its steps are."""
        if self.settings.schedule == "budget":
            return exploration.budget_pace(self.settings, self._current_progress_remaining)
        return exploration.adaptive_pace(self.settings, self._n_updates, self.indecision)

    def step_size(self, setting: Any) -> float:
        """The present value of a step size. An SB3 schedule is followed as it is."""
        if callable(setting):
            return float(setting(self._current_progress_remaining))
        return setting * (self.pace.step if self.settings.anneal else 1.0)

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
