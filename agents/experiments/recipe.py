"""How to make a run's env, from plain values."""

import hashlib
import json
import re
from contextlib import closing
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

import gymnasium as gym

from agents.core.envs import EnvSource, for_evaluation, make_env, with_package
from agents.core.lookup import find_any_model, find_model, find_time_limit, layers
from agents.experiments.errors import explain
from agents.experiments.imports import import_class, import_named, is_name
from agents.experiments.sources import is_users_module, source_digest
from pomdp_gym.batch import batch_arguments
from pomdp_gym.registration import DOMAINS, FILE_ID, resolve
from pomdp_gym.wrappers import BeliefObservation, StateObservation


@dataclass(frozen=True)
class EnvRecipe:
    """An env's id or the `module:name` of its function, its keywords, and its wrappers with theirs."""

    name: str
    kwargs: dict[str, Any] = field(default_factory=dict)
    wrappers: dict[str, dict[str, Any]] = field(default_factory=dict)

    @classmethod
    def named(cls, text: str, kwargs: dict[str, Any], wrappers: dict[str, dict[str, Any]]) -> "EnvRecipe":
        """From anything that `--env` takes. This imports the module that the text names."""
        if callable(_source(text)):
            return cls(text, kwargs, wrappers)
        env_id, implied = resolve(with_package(text))
        return cls(env_id.removeprefix("pomdp_gym:"), implied | kwargs, wrappers)

    @property
    def source(self) -> EnvSource:
        return _source(self.name)

    @property
    def path(self) -> Path | None:
        """The model's file, if the env is one."""
        has_file = self.name == FILE_ID and "path" in self.kwargs
        return Path(str(self.kwargs["path"])).expanduser().absolute() if has_file else None

    def make(self, **view: Any) -> gym.Env:
        """One env. The keywords are `observe`, `window_size`, `include_actions` and `one_hot`."""
        try:
            return make_env(self.source, self.kwargs, self._wrappers(), **view)
        except (TypeError, AssertionError, gym.error.Error) as error:  # how envs refuse their arguments
            raise ValueError(f"cannot make {self.name}: {explain(error)}") from error

    def make_for_evaluation(self, **view: Any) -> gym.Env:
        """One env, whose episodes `evaluate` can play side by side."""
        return for_evaluation(partial(self.make, **view))

    def make_vec(self, n_envs: int, seed: int | None = None, **view: Any) -> Any:
        """An SB3 `VecEnv`. This loads torch."""
        from agents.core.vec_env import make_vec_env

        return make_vec_env(partial(self.make, **view), n_envs, seed)

    def is_privileged(self, **view: Any) -> bool:
        """Whether an agent with this view sees the true state, or a belief that the true model gives."""
        with closing(self.make(**view)) as env:
            return any(isinstance(layer, BeliefObservation | StateObservation) for layer in layers(env))

    def digests(self) -> tuple[dict[str, str], str | None]:
        """Digests of what the user's files put into the env, and that of a built-in domain's model."""
        sources = {name: source_digest(name) for name in self.wrappers}
        found = {name: digest for name, digest in sources.items() if digest}
        if self.path is not None:  # the run has a digest of the file
            return found, None
        with closing(replace(self, wrappers={}).make()) as env:
            model, domain = find_model(env), DOMAINS.get(self.name.rpartition(":")[2])
            if model is not None and getattr(domain, "__module__", "").startswith("pomdp_gym."):
                return found, model.digest
            return found | self._own_digests(env), None

    def _own_digests(self, env: gym.Env) -> dict[str, str]:
        spec, model, arguments = env.unwrapped.spec, find_model(env), batch_arguments(env)
        if arguments and model:  # the table says it all, whatever code made it
            return {"env": _hashed(arguments | {"model": arguments["model"].digest})}
        parts = [*layers(env), *([] if model else filter(None, [find_any_model(env)]))]
        names = {f"{type(part).__module__}:{type(part).__qualname__}" for part in parts}
        if ":" in self.name:
            names.add(self.name if callable(self.source) else self.name.rpartition(":")[0])
        own = [name for name in sorted(names) if is_users_module(name.partition(":")[0])]
        if not own and find_any_model(env) is None:
            return {}
        facts = [model and model.digest, find_time_limit(env), spec and spec.kwargs]
        return {"env": _hashed([*facts, *map(source_digest, own)])}

    def _wrappers(self) -> list[Any]:
        return [partial(import_class(name, gym.Wrapper), **given) for name, given in self.wrappers.items()]


def _source(name: str) -> EnvSource:
    """The function or class that `module:name` stands for, or else the text, as an id."""
    if not is_name(name):
        return name
    try:
        found = import_named(name)
    except ValueError:
        return name  # `resolve` and `gym.make` say what is missing
    return found if callable(found) and name.rpartition(":")[2] not in gym.registry else name


def _hashed(facts: Any) -> str:
    text = json.dumps(
        facts, sort_keys=True, default=lambda v: v.tolist() if hasattr(v, "tolist") else repr(v)
    )
    return hashlib.sha256(re.sub(r" at 0x\w+", "", text).encode()).hexdigest()
