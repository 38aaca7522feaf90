"""`--algo module:Class`: any Stable-Baselines3 algorithm, or a subclass of ours."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from agents.core.settings import Checked, setting
from agents.experiments.algorithms.stable_baselines import StableBaselinesAlgorithm
from agents.experiments.imports import import_class, names_in
from agents.experiments.values import converted
from agents.predictive.settings import Settings, settings_of_family
from agents.predictive.upgrade import RETIRED

if TYPE_CHECKING:
    from agents.experiments.recipe import EnvRecipe

NUMBERS, FORMAT = "agent.npz", 1


@dataclass(frozen=True)
class OutsideSettings(Checked):
    """For --algo module:Class."""

    algo_kwargs: dict[str, Any] = field(default_factory=dict)
    """The class's keywords, such as `n_steps=50 policy_kwargs.net_arch=[64]`. Write a falling schedule as
    `learning_rate=linear:0.005`, and a class as `policy_kwargs.activation_fn=torch.nn:ReLU`."""
    observe: Literal["observation", "previous-action", "window", "belief", "state"] = "observation"
    """What the agent sees. previous-action adds the last action to the observation."""
    one_hot: bool = True
    """Give a window, or any other observation of several symbols, as a one-hot Box."""
    normalize_rewards: bool = False
    """Scale the rewards of training by the spread of the return, with SB3's VecNormalize."""
    normalize_observations: bool = False
    """Standardize Box observations, with the same."""
    n_envs: int | None = None
    """Copies of the env. None: 1, as SB3's defaults assume, or 8 for a subclass of ours."""
    gamma: float | None = setting(None, least=0, most=1)
    """Discount for learning. None: the model's, or the class's own where the env has no model."""


class OutsideAlgorithm(StableBaselinesAlgorithm):
    """An agent continues from its last save. One whose replay buffer cannot be stored starts again."""

    settings_class = OutsideSettings

    @classmethod
    def given_in(cls, name: str, options: Mapping[str, Any]) -> dict[str, Any]:
        """A subclass of ours takes the deep agents' flags too. Its `algo_kwargs` come first."""
        given = super().given_in(name, options)
        flags = {key: value for key, value in converted(Settings, options).items() if key not in given}
        flags |= {"preset": options["preset"]} if "preset" in options else {}
        if flags and hasattr(kind := import_class(name, object), "forget_episodes"):
            read = {*settings_of_family(kind.family), "preset"}
            own = {key: value for key, value in flags.items() if key in read}
            given["algo_kwargs"] = own | given.get("algo_kwargs", {})
        return given

    @classmethod
    def make_settings(cls, name: str, preset: str, given: Mapping[str, Any]) -> OutsideSettings:
        settings = super().make_settings(name, preset, given)
        retired = settings.algo_kwargs.keys() & RETIRED  # `build` passes over these, so that old runs open
        if retired and hasattr(import_class(name, object), "forget_episodes"):
            Settings.check_names(retired)
        return settings

    @classmethod
    def reads(cls, name: str, settings: Mapping[str, Any]) -> set[str]:
        names = {*super().reads(name, settings), "device", *settings["algo_kwargs"]}
        names -= {"n_envs", "gamma"} & set(settings["algo_kwargs"])
        return names | {"window_size", "include_actions"} if settings["observe"] == "window" else names

    @classmethod
    def imports(cls, name: str, settings: Mapping[str, Any]) -> list[str]:
        return [name, *names_in(settings.get("algo_kwargs"))]

    def view(self) -> dict[str, Any]:
        view = {"observe": self.settings.observe, "one_hot": self.settings.one_hot, **self.window}
        return (
            view | {"observe": "window", "window_size": 1} if view["observe"] == "previous-action" else view
        )

    def build(self) -> Any:
        from agents.experiments.algorithms.outside_build import build_outside

        def make_env(n_envs: int) -> Any:
            return self.env.make_vec(n_envs, self.seed, **self.view())

        return build_outside(self.name, make_env, vars(self.settings), self.seed, self.device)

    def single_env(self, env: "EnvRecipe") -> Any:
        from gymnasium.wrappers import TransformObservation

        made, scaling = super().single_env(env), self.agent.get_vec_normalize_env()
        if not self.settings.normalize_observations:
            return made
        return TransformObservation(made, scaling.normalize_obs, scaling.observation_space)

    def evaluation_env(self, env: "EnvRecipe") -> Any:
        from agents.experiments.algorithms.outside_build import normalized_like

        made = super().evaluation_env(env)
        return normalized_like(self.agent, made) if self.settings.normalize_observations else made

    def state_dict(self) -> dict[str, Any] | None:
        from stable_baselines3.common.on_policy_algorithm import OnPolicyAlgorithm

        from agents.experiments.algorithms.outside_state import plain_state, replay_state, torch_state

        if self._resumes_itself():
            return {**(super().state_dict() or {}), **plain_state(self.agent)}
        if (replay := replay_state(self.agent)) or isinstance(self.agent, OnPolicyAlgorithm):
            return {**torch_state(self.agent, optimizers=True), **plain_state(self.agent), "replay": replay}
        return None

    def load_state_dict(self, state: dict[str, Any]) -> None:
        from agents.experiments.algorithms import outside_state

        outside_state.load_plain_state(self.agent, state)
        if self._resumes_itself():
            super().load_state_dict(state)
            return
        outside_state.load_torch_state(self.agent, state)
        if replay := state.get("replay"):
            outside_state.load_replay_state(self.agent.replay_buffer, replay)
        outside_state.reseed(self.agent, self.seed)

    def save(self, folder: Path) -> None:
        from agents.core.storage import write_arrays
        from agents.experiments.algorithms.outside_state import plain_state, torch_state

        state = {**torch_state(self.agent, optimizers=False), **plain_state(self.agent)}
        write_arrays(folder / NUMBERS, state, FORMAT)
        super().save(folder)  # for the class's own `load`; we never read it

    def load(self, folder: Path) -> None:
        from agents.core.storage import read_arrays
        from agents.experiments.algorithms.outside_state import load_plain_state, load_torch_state

        state = read_arrays(folder / NUMBERS, FORMAT)
        try:
            load_torch_state(self.agent, state)
            load_plain_state(self.agent, state)
        except (KeyError, RuntimeError) as error:
            raise ValueError(f"{folder / NUMBERS} holds other than this run's weights: {error}") from error
