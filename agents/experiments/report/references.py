"""The returns of the random, blind and planner's policies. Those of the planner are kept between reports."""

import json
import os
import sys
from contextlib import suppress
from functools import cache
from pathlib import Path

from agents import planning
from agents.core.lookup import find_any_model
from agents.experiments.errors import explain
from agents.experiments.recipe import EnvRecipe
from agents.experiments.runs.config import digest
from agents.experiments.storage import read_json, write_json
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
) -> dict[str, float]:
    """As many of the reference returns as this model has, under the names of their columns."""
    found = {}
    try:
        if not isinstance(model, POMDP):
            known = model.known_returns(horizon, model.discount if discount is None else discount)
            if known is None:
                raise ValueError("its model has no table, and no known returns")
            columns = ("random_return", "blind_return", "planner_return", "planner_stderr")
            return dict(zip(columns, map(float, (*known, 0)), strict=True))
        found["random_return"] = planning.random_return(model, horizon, discount)
        found["blind_return"] = planning.blind_return(model, horizon, discount)
        found |= _planner_columns(env, model, horizon, discount, iterations)
    except ValueError as error:
        print(f"{env} has no planner's return: {explain(error)}", file=sys.stderr)
    return found


def _planner_columns(
    env: str, model: POMDP, horizon: int | None, discount: float | None, iterations: int
) -> dict[str, float]:
    discount = model.discount if discount is None else discount
    key = json.dumps([model.digest, horizon, float(discount), iterations, _planner_digest()])
    home = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    path = home / "pomdp-gym" / "planner" / f"{digest(key.encode())}.json"
    with suppress(OSError, ValueError, KeyError, TypeError):  # whatever is wrong with it, plan again
        kept = read_json(path)
        return {name: float(kept[name]) for name in ("planner_return", "planner_stderr")}
    print(f"Planning in {env}, for its reference line", file=sys.stderr)
    reference = planning.reference_returns(model, horizon, discount, iterations)
    columns = {"planner_return": reference.planner, "planner_stderr": reference.planner_stderr}
    with suppress(OSError):
        path.parent.mkdir(parents=True, exist_ok=True)
        write_json(path, columns)
    return columns


@cache
def _planner_digest() -> str:
    """Another version of the planner may give another line."""
    return digest(b"".join(path.read_bytes() for path in sorted(Path(planning.__file__).parent.glob("*.py"))))
