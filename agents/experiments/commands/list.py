"""The `list` command."""

import inspect
from collections.abc import Sequence

from rich.table import Table

from agents.experiments.text import console, first_line


def list_envs() -> None:
    """List the environments, with their sizes at the default settings."""
    import gymnasium as gym

    from pomdp_gym.model import POMDP
    from pomdp_gym.registration import DOMAINS, FILE_ID, make_model, short_name

    table = Table("env", "states", "actions", "obs.", "discount", "steps", "task", box=None, pad_edge=False)
    for column in table.columns[:-1]:
        column.no_wrap = True
    for env_id, domain in DOMAINS.items():
        sizes: Sequence[object] = [""] * 4
        if all(p.default is not p.empty for p in inspect.signature(domain).parameters.values()):
            model = make_model(env_id)
            if isinstance(model, POMDP):
                sizes = (f"{model.n_states:,}", model.n_actions, model.n_observations, model.discount)
            else:
                sizes = (
                    "no table",
                    model.n_actions,
                    getattr(model.observation_space, "n", ""),
                    model.discount,
                )
        name = "PATH.pomdp" if env_id == FILE_ID else short_name(env_id)
        table.add_row(
            name, *map(str, sizes), str(gym.spec(env_id).max_episode_steps or ""), first_line(domain)
        )
    console().print(table)
