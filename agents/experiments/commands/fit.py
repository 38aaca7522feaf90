"""The `fit` command."""

from __future__ import annotations

import inspect
import re
import sys
import textwrap
import warnings
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from agents.core.settings import checked
from agents.latent.settings import DEFAULT_STATES, MAX_HORIZON, LatentSettings

if TYPE_CHECKING:
    from agents.latent import Episodes, Fit

SUFFIXES = {"out": (".pomdp", ".npz"), "policy": (".py",), "picture": (".png", ".pdf", ".svg")}

Columns = tuple[str, ...] | None


def fit(
    log: Path,
    /,
    out: Path | None = None,
    policy: Path | None = None,
    picture: Path | None = None,
    discount: float = 0.95,
    horizon: int | None = None,
    sees_rewards: bool = True,
    max_states: int = DEFAULT_STATES,
    seed: int = 0,
    overwrite: bool = False,
    episode: Columns = None,
    time: Columns = None,
    action: Columns = None,
    observation: Columns = None,
    reward: Columns = None,
    cost: Columns = None,
    terminated: Columns = None,
    truncated: Columns = None,
    observed: Literal["before", "after"] | None = None,
    unmarked_end: Literal["terminated", "truncated"] | None = None,
    time_limit: int | None = None,
    independent: bool | None = None,
    autoreset: bool | None = None,
    maximize: bool = False,
    sort: bool = False,
    day_first: bool | None = None,
    decimal: Literal[".", ","] | None = None,
    encoding: str | None = None,
    real: Columns = None,
    categorical: Columns = None,
    action_names: Columns = None,
    observation_names: Columns = None,
) -> None:
    """Fit a POMDP to a log of steps, and recommend a policy.

    A column with a usual name needs no flag. A column's flag with no name says that the log has none.

    Args:
        log: A CSV file with a row for each step.
        out: The model file to write: .npz, which loses nothing, or .pomdp, which holds the nearest model.
        policy: The Python file to write the recommended policy to. It needs only numpy.
        picture: The .png, .pdf or .svg file to draw the states and the policy in.
        discount: The discount of the returns, and of the model file. It does not change the fit.
        horizon: The steps that a return covers. By default, those of the longest episode that still count.
        sees_rewards: Whether each reward is known before the next action, so that it is evidence.
        max_states: The most latent states. Held-out episodes choose how many of them are used.
        seed: Seeds the fit.
        overwrite: Replace the files if they exist.
        episode: The columns that together tell the episodes apart.
        time: The column that orders an episode's rows.
        action: The column of actions.
        observation: The columns of the observation.
        reward: The column of rewards.
        cost: In its place, a column of which less is better.
        terminated: The column that is true where the task ended.
        truncated: The column that is true where an episode was cut short.
        observed: Whether a row's observation came before or after its action.
        unmarked_end: Why an episode's rows stop early with no mark: the task ended, or only the record.
        time_limit: An episode with this many steps was cut short, even if it is marked as done.
        independent: Each row is an episode of its own, as in a contextual bandit's log.
        autoreset: The row after each ending is a vector env's reset, and not a step.
        maximize: More reward is better, though its column is named like a cost.
        sort: Put the lowest time first, though the times look like a countdown or a clock that wraps.
        day_first: Whether 01/02/2024 is the first of February.
        decimal: The mark before a number's decimals.
        encoding: That of a file which is neither UTF-8 nor UTF-16, such as cp1252.
        real: Columns of the observation to read as real numbers.
        categorical: Columns of the observation to read as names.
        action_names: All the actions, in the order that the model should have them.
        observation_names: The same for an observation that is one column of names.
    """
    flags = dict(locals())
    checked("discount", discount, float, least=0, most=1)
    checked("horizon", horizon, int | None, least=1, most=MAX_HORIZON)
    LatentSettings(max_states=max_states)  # checks it
    given = {"out": out, "policy": policy, "picture": picture}
    files = {flag: _to_write(flag, path, overwrite) for flag, path in given.items() if path is not None}
    episodes = _read(log, flags)
    has_choices = len(episodes.action_names) > 1 and episodes.rewards.min() < episodes.rewards.max()
    if (policy or picture) and not has_choices:
        raise ValueError("a policy and its picture need a log with several actions, and rewards that differ")
    for path in files.values():
        path.parent.mkdir(parents=True, exist_ok=True)
    print(f"{log}: {episodes}\n{textwrap.indent(episodes.description, '  ')}", flush=True)

    result = _fit(episodes, discount, seed, max_states)
    print(f"states: {result.counts.n_states}")
    print(
        f"held-out log-likelihood: {result.log_likelihood:.3f} ± {result.standard_error:.3f} nats a step, "
        f"against {result.memoryless_log_likelihood:.3f} without memory"
    )
    for warning in result.warnings:
        print(f"warning: {warning}", file=sys.stderr)
    if "out" in files:
        _write_model(result, files.pop("out"))
    if has_choices:
        print(advice := result.recommend(horizon, sees_rewards))
        for flag, path in files.items():
            (advice.export if flag == "policy" else advice.plot)(path, overwrite)
            print(f"wrote {path}")


def _to_write(flag: str, path: Path, overwrite: bool) -> Path:
    path = path.expanduser()
    if path.suffix.lower() not in SUFFIXES[flag]:
        raise ValueError(f"--{flag} is {path}; it should end in {' or '.join(SUFFIXES[flag])}")
    if path.exists() and not overwrite:
        raise ValueError(f"{path} exists; give another --{flag}, or --overwrite")
    return path


def _read(log: Path, flags: dict[str, Any]) -> Episodes:
    """`read_log`, each of whose keywords is a flag, with messages that speak of flags."""
    from agents.latent import read_log

    _, *keywords = inspect.signature(read_log).parameters

    def as_flag(found: re.Match[str]) -> str:
        name, value = found[1].replace("_", "-"), found[2]
        if isinstance(flags[found[1]], bool):
            return f"--{name}"
        return f"--{name} {'with no name' if value == '[]' else value}".strip()

    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "these columns were taken")  # the description says so
            return read_log(log, **{name: flags[name] for name in keywords})
    except ValueError as error:
        pattern = rf"""(?<= )({"|".join(keywords)})=(\[\]|"[^"]*"|'[^']*'|\w*)"""
        raise ValueError(re.sub(pattern, as_flag, str(error))) from None


def _fit(episodes: Episodes, discount: float, seed: int, max_states: int) -> Fit:
    from tqdm import tqdm

    from agents.latent import fit_pomdp

    with tqdm(desc="starting", bar_format="{elapsed} cycle {n}: {desc}", mininterval=0, leave=False) as bar:

        def show(n_states: int, log_likelihood: float) -> None:
            bar.set_description_str(f"{n_states} states, log-likelihood {log_likelihood:.4f}", refresh=False)
            bar.update()

        return fit_pomdp(episodes, discount, seed, max_states, show)


def _write_model(result: Fit, out: Path) -> None:
    from agents.core.storage import replacing
    from pomdp_gym import nearest_for_pomdp_format, save_pomdp

    is_exact = out.suffix.lower() == ".npz"
    model, changes = (result.model, []) if is_exact else nearest_for_pomdp_format(result.model)
    with replacing(out) as partial:
        save_pomdp(model, partial)
    print(f"wrote {out}: {model}", flush=True)
    if changes:
        print("The .pomdp format cannot hold the whole fit, which .npz can:")
    for change in changes:
        print(textwrap.fill(change, 100, initial_indent="- ", subsequent_indent="  "))
