"""The `info` command."""

from __future__ import annotations

import inspect
from collections.abc import Sequence
from typing import TYPE_CHECKING

from rich.table import Table

from agents.experiments.env_spec import parse_env_kwargs
from agents.experiments.text import console, first_line

if TYPE_CHECKING:
    from pomdp_gym import POMDP, GenerativePOMDP

NAMES_SHOWN = 12


def info(env: str, /, env_kwargs: tuple[str, ...] = ()) -> None:
    """Describe one environment: its sizes, names, settings, map and the return of random actions.

    Args:
        env: A short name, a Gymnasium id or the path of a .pomdp file.
        env_kwargs: The environment's settings as key=value words, such as width=3 episodic=True.
    """
    import gymnasium as gym

    from pomdp_gym._checks import time_limit
    from pomdp_gym.domains.drawing import draw_map
    from pomdp_gym.model import POMDP
    from pomdp_gym.registration import DOMAINS, FILE_ID, build, resolve

    env_id, implied = resolve(env)
    env_id, given = env_id.rpartition(":")[2], implied | parse_env_kwargs(env_kwargs)
    limit = given.pop("max_episode_steps", None)
    limit = time_limit(gym.spec(env_id).max_episode_steps if limit is None else limit)
    model, layout = build(env_id, **given)
    parameters = inspect.signature(DOMAINS[env_id]).parameters.values()
    settings = (
        {p.name: p.default for p in parameters if p.default is not p.empty} | {"episodic": False} | given
    )

    facts = {
        "id": env_id,
        "task": None if env_id == FILE_ID else first_line(DOMAINS[env_id]),
        "settings": " ".join(f"{key}={value}" for key, value in settings.items() if key != "map") or None,
        **(_table_facts(model, limit) if isinstance(model, POMDP) else _simulator_facts(model, limit)),
        "discount": f"{model.discount:g}",
        "time limit": f"{limit:,} steps" if limit else "none",
        "map": layout and "\n".join(draw_map(layout)),
    }
    table = Table.grid(padding=(0, 2))
    table.add_column(style="bold", no_wrap=True)
    table.add_column(overflow="fold")
    for name, fact in facts.items():
        if fact:
            table.add_row(name, fact)
    console().print(table)


def _table_facts(model: POMDP, limit: int | None) -> dict[str, str | None]:
    from agents.planning import random_return

    outcomes = model.outcomes
    return {
        "states": _listed(model.state_names),
        "actions": _listed(model.action_names),
        "observations": _listed(model.observation_names),
        "at reset": "nothing is observed" if model.initial_observation is None else "an observation",
        "rewards": f"{outcomes.reward.min():g} to {outcomes.reward.max():g}",
        "ending": _ending(bool(outcomes.terminal.any()), bool(outcomes.restart.any())),
        "random return": f"{random_return(model, limit):.6g} (exact, discounted)" if limit else None,
    }


def _simulator_facts(model: GenerativePOMDP, limit: int | None) -> dict[str, str | None]:
    known = model.known_returns(limit, model.discount)
    return {
        "states": "no table; the model samples its steps",
        "actions": f"{model.n_actions:,}{', with masks' if model.offers('action_mask') else ''}",
        "observations": str(model.observation_space),
        "exact belief": f"{model.tracker.size:,} numbers" if model.tracker else None,
        "exact returns": known
        and ", ".join(f"{name} {value:.6g}" for name, value in known._asdict().items()),
    }


def _listed(names: Sequence[str]) -> str:
    if all(name == str(i) for i, name in enumerate(names)):
        return f"{len(names):,}"
    return f"{len(names):,}: {' '.join(names[:NAMES_SHOWN])}{' ...' if len(names) > NAMES_SHOWN else ''}"


def _ending(ends: bool, restarts: bool) -> str:
    if ends:
        return "the task can end the episode"
    return "none; with episodic=True, a restart of the task ends the episode" if restarts else "none"
