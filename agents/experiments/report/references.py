"""The returns of the random, blind and planner's policies. Those of the planner are kept between reports."""

import json
import os
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

from agents import informed, planning
from agents.core.lookup import find_any_model
from agents.experiments.errors import explain
from agents.experiments.recipe import EnvRecipe
from agents.experiments.report.results import REFERENCES
from agents.experiments.runs.config import digest
from agents.experiments.sources import source_digest
from agents.experiments.storage import read_json, write_json
from agents.planning.baselines import usual_simulations
from agents.planning.expanders import looks_ahead
from agents.planning.sampling import content
from pomdp_gym import domains
from pomdp_gym.batch import model_arguments
from pomdp_gym.env import Model
from pomdp_gym.model import POMDP


def exact_model(recipe: EnvRecipe) -> Model | None:
    """The env's model, or None if it has none. It is an error if a wrapper may change what the model says."""
    with recipe.make() as env:
        if (arguments := model_arguments(env)) is None and find_any_model(env) is not None:
            raise ValueError("its wrappers may change what its model says")
    return arguments["model"] if arguments else None


def reference_columns(
    env: str, model: Model, horizon: int | None, discount: float | None, iterations: int
) -> dict[str, Any]:
    """As many of the reference returns as this model has, under the names of their columns.

    With 0 `iterations`, nothing is planned.
    """
    found: dict[str, Any] = {}
    try:
        if isinstance(model, POMDP):
            found["random_return"] = planning.random_return(model, horizon, discount)
            found["blind_return"] = planning.blind_return(model, horizon, discount)
        found = _planned_columns(env, model, horizon, discount, iterations) | found
    except Exception as error:  # the user's simulator may raise anything, and the runs' own numbers stand
        print(f"{env} has no planner's return: {explain(error)}", file=sys.stderr)
    return found


def _planned_columns(
    env: str, model: Model, horizon: int | None, discount: float | None, iterations: int
) -> dict[str, Any]:
    discount = model.discount if discount is None else discount
    if not isinstance(model, POMDP) and model.known_returns(horizon, discount) is not None:
        return _columns(planning.reference_returns(model, horizon, discount))
    if not iterations:
        return {}
    key = json.dumps([model.digest, horizon, float(discount), iterations, _code_digests(type(model))])
    home = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    path = home / "pomdp-gym" / "planner" / f"{digest(key.encode() + _settings(model))}.json"
    with suppress(OSError, ValueError, KeyError, TypeError):  # whatever is wrong with it, plan again
        kept = read_json(path)
        return {name: float(kept[name]) for name in REFERENCES} | {"planner": str(kept["planner"])}
    print(f"Planning in {env}, for its reference line", file=sys.stderr)
    columns = _columns(_planned(model, horizon, discount, iterations))
    with suppress(OSError):
        path.parent.mkdir(parents=True, exist_ok=True)
        write_json(path, columns)
    return columns


def _planned(
    model: Model, horizon: int | None, discount: float, iterations: int
) -> planning.ReferenceReturns:
    """A plain simulator gets the better of a search and a learned policy, or the one that can take it."""
    if isinstance(model, POMDP) or looks_ahead(model):
        return planning.reference_returns(model, horizon, discount, iterations)
    from agents.informed.reference import learned_reference

    methods: list[Callable[..., planning.ReferenceReturns]] = [learned_reference]
    if model.n_actions <= usual_simulations(model, iterations):  # or the search cannot try each action once
        methods.append(planning.reference_returns)
    found, refusals = [], []
    for method in methods:
        try:
            found.append(method(model, horizon, discount, iterations))
        except ValueError as refusal:
            refusals.append(refusal)
    if not found:
        raise refusals[0]
    # The search plays few episodes, and should not win by luck.
    return max(found, key=lambda each: each.planner - 2 * each.planner_stderr)


def _columns(found: planning.ReferenceReturns) -> dict[str, Any]:
    values = found.random, found.blind, found.planner, found.planner_stderr
    return {**dict(zip(REFERENCES, values, strict=True)), "planner": found.planner_name}


def _settings(model: Model) -> bytes:
    """A simulator's digest is a sample, which may miss a setting that seldom matters."""
    return b"" if isinstance(model, POMDP) else content(model)


def _code_digests(kind: type) -> list[str | None]:
    """Another version of the planner, or of a simulator, may give another line."""
    if issubclass(kind, POMDP):
        return [_folder_digest(planning)]
    own = [source_digest(f"{base.__module__}:{base.__qualname__}") for base in kind.__mro__]
    return [*map(_folder_digest, (planning, informed, domains)), *own]


@cache
def _folder_digest(package: Any) -> str:
    return digest(b"".join(path.read_bytes() for path in sorted(Path(package.__file__).parent.rglob("*.py"))))
