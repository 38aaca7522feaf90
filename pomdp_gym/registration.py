"""The Gymnasium ids, and the way from an id and its keywords to a model or an env."""

from __future__ import annotations

import difflib
import importlib
import inspect
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import gymnasium as gym
from gymnasium.envs.registration import parse_env_id

from pomdp_gym._checks import time_limit
from pomdp_gym.domains.battleship import battleship
from pomdp_gym.domains.cheese_maze import cheese_maze
from pomdp_gym.domains.grid import Layout
from pomdp_gym.domains.hallway import hallway, hallway2
from pomdp_gym.domains.heaven_hell import heaven_hell
from pomdp_gym.domains.light_dark import LightDark
from pomdp_gym.domains.load_unload import load_unload
from pomdp_gym.domains.maintenance import maintenance
from pomdp_gym.domains.memory import TASKS
from pomdp_gym.domains.parameters import check_fraction
from pomdp_gym.domains.pasql import pasql, pasql_chain
from pomdp_gym.domains.rock_sample import rock_sample
from pomdp_gym.domains.shopping import shopping
from pomdp_gym.domains.tiger import tiger
from pomdp_gym.domains.tmaze import tmaze
from pomdp_gym.env import Model, POMDPEnv
from pomdp_gym.formats import MODEL_SUFFIXES, is_model_path, load_pomdp
from pomdp_gym.generative import GenerativePOMDP, check_declarations, with_discount
from pomdp_gym.model import POMDP

Domain = Callable[..., Model | tuple[POMDP, Layout]]

FILE_ID = "POMDP/File-v0"
VECTOR_KEYWORDS = ("observe", "window_size", "include_actions", "one_hot", "autoreset_mode")
# Specs hold only the key to this table, so that they stay plain JSON and name no code to run.
DOMAINS: dict[str, Domain] = {}


def register(env_id: str, domain: Domain, max_episode_steps: int | None = 100) -> None:
    """Register a function from keywords to a model, for `gym.make`, `gym.make_vec` and the command line.

    The model is a `POMDP` or a `GenerativePOMDP`, whose class is such a function.
    """
    if not callable(domain):
        raise ValueError(f"domain is {domain!r}; it should be a function that returns a POMDP")
    gym.register(
        env_id,
        entry_point=f"{__name__}:make_env",
        vector_entry_point=f"{__name__}:make_vector_env",
        max_episode_steps=time_limit(max_episode_steps),
        # POMDPEnv makes these checks itself, faster than the two wrappers would.
        order_enforce=False,
        disable_env_checker=True,
        kwargs={"domain": env_id},
    )
    DOMAINS[env_id] = domain


def registered(simulator: type[GenerativePOMDP]) -> str:
    """The id of a simulator's class. One that has none is registered now, with the default time limit."""
    for env_id, domain in DOMAINS.items():
        if domain is simulator:
            return env_id
    register(env_id := f"{simulator.__module__.replace('.', '-')}/{simulator.__name__}-v0", simulator)
    return env_id


def make_model(env_id: str, /, **env_kwargs: Any) -> Any:
    """The model of `gym.make(env_id, **env_kwargs)`. Takes any name that `resolve` does."""
    env_id, implied = resolve(env_id)
    time_limit(env_kwargs.pop("max_episode_steps", None))
    for keyword in ("render_mode", "disable_env_checker"):  # these too are the env's, not the model's
        env_kwargs.pop(keyword, None)
    return build(env_id.rpartition(":")[2], **(implied | env_kwargs))[0]


def make_env(domain: str, render_mode: str | None = None, **kwargs: Any) -> POMDPEnv:
    """The entry point of `gym.make`."""
    model, layout = build(domain, **kwargs)
    return POMDPEnv(model, render_mode, layout)


# gym.make reads this to offer "human" and "rgb_array_list" too.
make_env.metadata = POMDPEnv.metadata  # type: ignore[attr-defined]


def make_vector_env(
    domain: str, num_envs: int, max_episode_steps: int | None = None, **kwargs: Any
) -> gym.vector.VectorEnv:
    """The entry point of `gym.make_vec`."""
    from pomdp_gym.vector import vector_env  # loads numba

    own = {keyword: kwargs.pop(keyword) for keyword in VECTOR_KEYWORDS if keyword in kwargs}
    kwargs.pop("disable_env_checker", None)
    if kwargs.pop("render_mode", None) is not None:
        raise ValueError("the batched env does not render; pass vectorization_mode='sync' to make_vec")
    if max_episode_steps is None and domain in gym.registry:  # as in gym.make, None means the id's own limit
        max_episode_steps = gym.spec(domain).max_episode_steps
    limit = time_limit(max_episode_steps)
    return vector_env(build(domain, **kwargs)[0], num_envs, limit, **own)


def resolve(text: str) -> tuple[str, dict[str, Any]]:
    """The id and keywords for a short name in any case, an id, `module:id`, `module:Class` or a file."""
    if is_model_path(text):
        if not (path := Path(text).expanduser()).is_file():
            raise ValueError(f"there is no file {text!r}")
        return FILE_ID, {"path": str(path)}
    module, colon, name = text.rpartition(":")
    if colon:
        try:
            found = getattr(importlib.import_module(module), name, None)
        except (ImportError, TypeError, ValueError) as error:
            hint = "install its package, or put its folder in PYTHONPATH"
            raise ValueError(f"env {text!r} needs the module {module!r}: {error}; {hint}") from error
        if isinstance(found, type) and issubclass(found, GenerativePOMDP):
            name = registered(found)
    spellings = _spellings()
    if env_id := name if name in gym.registry else spellings.get(name.lower()):
        return module + colon + env_id, {}
    nearest = dict.fromkeys(spellings[s] for s in difflib.get_close_matches(name.lower(), spellings))
    if nearest:
        names = (module + colon + short_name(env_id) for env_id in nearest)
        raise ValueError(f"unknown env {text!r}; did you mean {' or '.join(names)}?")
    suffixes = ", ".join(MODEL_SUFFIXES)
    ours = ", ".join(short_name(env_id) for env_id in DOMAINS if env_id != FILE_ID)
    raise ValueError(f"unknown env {text!r}; give a Gymnasium id, a model file ({suffixes}) or one of {ours}")


def short_name(env_id: str) -> str:
    """Hallway for POMDP/Hallway-v0. Other projects' ids stay whole."""
    namespace, name, _ = parse_env_id(env_id)
    return name if namespace == "POMDP" else env_id


def _spellings() -> dict[str, str]:
    """Each lower-case way to name an id. A shared one goes to our ids first, then to the latest version."""
    spellings: dict[str, str] = {}
    for spec in sorted(gym.registry.values(), key=lambda s: (s.namespace == "POMDP", s.version or 0)):
        unversioned = spec.id.removesuffix(f"-v{spec.version}")
        short = (spec.name, spec.id.rpartition("/")[2]) if spec.id in DOMAINS else ()
        spellings |= {spelling.lower(): spec.id for spelling in (spec.id, unversioned, *short)}
    return spellings


def build(
    env_id: str, /, episodic: bool = False, discount: float | None = None, **kwargs: Any
) -> tuple[Model, Layout | None]:
    """The model of a registered id, and its layout if it lies on a grid."""
    if not isinstance(env_id, str) or env_id not in DOMAINS:
        raise ValueError(f"{env_id} has no POMDP model; give one of ours, or a model file")
    if episodic not in (True, False):
        raise ValueError(f"episodic is {episodic!r}; it should be True or False")
    if discount is not None:
        check_fraction("discount", discount)
    signature = inspect.signature(DOMAINS[env_id])
    try:
        signature.bind(**kwargs)
    except TypeError as error:
        known = ", ".join([*signature.parameters, "episodic", "discount", "max_episode_steps"])
        raise ValueError(f"{env_id}: {error}; it takes {known}") from None
    built = DOMAINS[env_id](**kwargs)
    model, layout = built if isinstance(built, tuple) else (built, None)
    if not isinstance(model, Model):
        raise ValueError(
            f"the function of {env_id} returned {type(model).__name__}; "
            "it should return a POMDP or a GenerativePOMDP"
        )
    if not isinstance(model, POMDP):  # it has no restarts, so it is its own episodic form
        check_declarations(model)
        return model if discount is None else with_discount(model, discount), None
    if discount is not None:
        model = replace(model, discount=discount)
    return model.episodic() if episodic else model, layout


register("POMDP/Hallway-v0", hallway, max_episode_steps=50)
register("POMDP/Hallway2-v0", hallway2, max_episode_steps=50)
register("POMDP/Shopping-v0", shopping, max_episode_steps=50)
register("POMDP/PASQL-v0", pasql, max_episode_steps=1000)
register("POMDP/PASQLChain-v0", pasql_chain, max_episode_steps=200)
register("POMDP/Tiger-v0", tiger)
register("POMDP/HeavenHell-v0", heaven_hell)
register("POMDP/TMaze-v0", tmaze)
register("POMDP/LoadUnload-v0", load_unload)
register("POMDP/CheeseMaze-v0", cheese_maze)
register("POMDP/RockSample-v0", rock_sample)
register("POMDP/Maintenance-v0", maintenance, max_episode_steps=20)
register("POMDP/LightDark-v0", LightDark)
for _task in TASKS:  # their episodes end by themselves
    register(f"POMDP/{_task.__name__}-v0", _task, max_episode_steps=None)
register("POMDP/Battleship-v0", battleship, max_episode_steps=1000)
register(FILE_ID, load_pomdp)
