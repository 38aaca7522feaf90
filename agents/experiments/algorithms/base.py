"""What a run needs of an algorithm."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass, fields
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

from agents.experiments.values import converted

if TYPE_CHECKING:
    from agents.experiments.recipe import EnvRecipe

PIECES = 200  # into which the default `learn` cuts a run


@dataclass(frozen=True)
class NoSettings:
    """For an algorithm that has none."""


@dataclass(eq=False)
class Algorithm(ABC):
    """An entry of the table of algorithms. An instance holds one run's agent.

    A subclass needs `build`, `save` and `load`. The defaults suit an agent with `num_timesteps`,
    `learn(steps)` and SB3's `predict`. `train --help` imports every entry, so import heavy libraries inside
    the methods.
    """

    settings_class: ClassVar[Any] = NoSettings
    """A dataclass. Each field is a flag and a key of sweep files, and its docstring is the help."""
    retired_settings: ClassVar[tuple[str, ...]] = ()
    """Settings that only old runs have. They tell those runs apart, and `build` is not given them."""

    name: str
    env: "EnvRecipe"
    settings: Any
    seed: int
    steps: int
    """How many steps the whole run takes."""
    device: str
    window: dict[str, Any]
    """`window_size` and `include_actions`, if `reads` names the first."""

    def __post_init__(self) -> None:
        self.exact = False  # whether `state_dict` holds all that the agent and its episodes need to go on
        self.agent = self.build()

    @classmethod
    def given_in(cls, name: str, options: Mapping[str, Any]) -> dict[str, Any]:
        """Its own settings among all the flags and the keys of a sweep file."""
        return converted(cls.settings_class, options)

    @classmethod
    def make_settings(cls, name: str, preset: str, given: Mapping[str, Any]) -> Any:
        """An instance of `settings_class`, with defaults for all that is not given."""
        return cls.settings_class(**given)

    @classmethod
    def upgrade_settings(cls, name: str, stored: dict[str, Any]) -> dict[str, Any]:
        """A stored run's settings in today's form. A missing one takes its field's `formerly` metadata."""
        newer = (each for each in fields(cls.settings_class) if "formerly" in each.metadata)
        return {each.name: each.metadata["formerly"] for each in newer} | stored

    @classmethod
    def reads(cls, name: str, settings: Mapping[str, Any]) -> set[str]:
        """The settings that can change the numbers. It may add "preset", "device" and the window's two."""
        return {field.name for field in fields(cls.settings_class)}

    @classmethod
    def imports(cls, name: str, settings: Mapping[str, Any]) -> list[str]:
        """Each `module:name` that `build` would import because the settings name it."""
        return []

    @abstractmethod
    def build(self) -> Any:
        """The untrained agent, on an env of its own. Raise ValueError for settings that cannot work."""

    @abstractmethod
    def save(self, folder: Path) -> None:
        """Write the trained agent."""

    @abstractmethod
    def load(self, folder: Path) -> None:
        """Read the trained agent's arrays into `self.agent`, and nothing that could run."""

    def view(self) -> dict[str, Any]:
        """What the agent sees, as keywords of `EnvRecipe.make`."""
        return {}

    def single_env(self, env: "EnvRecipe") -> Any:
        """One Gymnasium env, which shows the agent what it saw in training."""
        return env.make_for_evaluation(**self.view())

    def evaluation_env(self, env: "EnvRecipe") -> Any:
        """The same, or a `VecEnv` of it, for `evaluate`."""
        return self.single_env(env)

    def learn(self, pause: Callable[[], None]) -> None:
        """Train to the run's last step. Call `pause` often, wherever `state_dict` may be taken."""
        while (left := self.steps - self.agent.num_timesteps) > 0:
            pause()
            self.agent.learn(min(self.steps_between_pauses(), left))

    def steps_between_pauses(self) -> int:
        return -(-self.steps // PIECES)

    def state_dict(self) -> dict[str, Any] | None:
        """All that continuing needs, as arrays and JSON values. With None, a stopped run starts again."""
        return self.agent.state_dict() if hasattr(self.agent, "state_dict") else None

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.agent.load_state_dict(state)

    def metrics(self) -> dict[str, float]:
        """The latest training metrics, logged at about 100 points."""
        return {}

    def diagnose(self) -> dict[str, float]:
        """Costlier metrics, logged with each evaluation."""
        return self.agent.diagnose() if hasattr(self.agent, "diagnose") else {}

    def draw(self, folder: Path) -> None:  # noqa: B027
        """Write any figures of the trained agent, once it is saved and evaluated."""

    def describe(self) -> dict[str, Any]:
        """What summary.json says of the agent."""
        left_open = [name for name, value in vars(self.settings).items() if value is None]
        chosen = {name: getattr(self.agent, name, None) for name in left_open}
        return {
            "fitted_settings": {k: v for k, v in chosen.items() if isinstance(v, int | float)},
            "n_parameters": getattr(self.agent, "n_parameters", None),
            "privileged": bool(getattr(self.agent, "privileged", False))
            or self.env.is_privileged(**self.view()),
        }

    def close(self) -> None:
        if (env := getattr(self.agent, "env", None)) is not None:
            env.close()
