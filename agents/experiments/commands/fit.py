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
from agents.experiments.imports import import_named
from agents.experiments.values import convert
from agents.latent.settings import DEFAULT_STATES, MAX_HORIZON, LatentSettings

if TYPE_CHECKING:
    from agents.latent import Episodes, Fit

SUFFIXES = {
    "out": (".pomdp", ".npz"),
    "save": (".npz",),
    "policy": (".py",),
    "picture": (".png", ".pdf", ".svg"),
    "report": (".html",),
}

Columns = tuple[str, ...] | None


def fit(
    log: Path,
    /,
    out: Path | None = None,
    policy: Path | None = None,
    picture: Path | None = None,
    report: Path | None = None,
    save: Path | None = None,
    against: str | None = None,
    discount: float = 0.95,
    horizon: int | None = None,
    sees_rewards: bool = True,
    max_states: int = DEFAULT_STATES,
    states: tuple[str, ...] = (),
    never: tuple[str, ...] = (),
    start_from: Path | None = None,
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
    context: Columns = None,
    propensity: Columns = None,
    available: tuple[str, ...] = (),
    time_step: str | None = None,
    reward_values: tuple[str, ...] = (),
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
        log: A CSV file with a row for each step, or a folder with such a file for each episode.
        out: The model file to write: .npz, which loses nothing, or .pomdp, which holds the nearest model.
        policy: The Python file to write the recommended policy to. It needs only numpy.
        picture: The .png, .pdf or .svg file to draw the states and the policy in.
        report: The .html page to write, with the states, the policy, the intervals and the assumptions.
        save: The .npz file to keep the whole fit in, for --start-from. It holds the log too.
        against: Your own rule, as module:Class, to evaluate and to measure the gain over.
        discount: The discount of the returns, and of the model file. It does not change the fit.
        horizon: The steps that a return covers. By default, those of the longest episode that still count.
        sees_rewards: Whether each reward is known before the next action, so that it is evidence.
        max_states: The most latent states. Held-out episodes choose how many of them are used.
        states: Their number, or their names from the one that pays most to the one that pays least.
        never: Transitions that never happen, each as ACTION:FROM:TO.
        start_from: A fit that --save wrote, whose states and their names this one keeps.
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
        context: Columns that are known at each step, and that neither the state nor the action changes.
        propensity: The column with the probability with which each row's own action was chosen.
        available: For actions that are not always allowed, ACTION=COLUMN, which is true where it is.
        time_step: The time that one discount stands for, as 30D for dates. With "row", gaps are ignored.
        reward_values: For rewards in words, WORD=NUMBER.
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
        real: Sensors or context to read as real numbers.
        categorical: Sensors or context to read as names.
        action_names: All the actions, in the order that the model should have them.
        observation_names: The same for an observation that is one column of names.
    """
    flags = dict(locals())
    checked("discount", discount, float, least=0, most=1)
    checked("horizon", horizon, int | None, least=1, most=MAX_HORIZON)
    LatentSettings(max_states=max_states)  # checks it
    files = {flag: _to_write(flag, flags[flag], overwrite) for flag in SUFFIXES if flags[flag] is not None}
    if len({path.resolve() for path in files.values()}) < len(files):
        raise ValueError("--out and --save need two different files")
    rule, known = _rule(against), _knowledge(states, never, start_from)
    flags["available"] = _pairs("available", available, "ACTION=COLUMN")
    words = _pairs("reward-values", reward_values, "WORD=NUMBER")
    flags["reward_values"] = {word: convert(f"the value of {word!r}", x, float) for word, x in words.items()}
    episodes = _read(log, flags)
    has_choices = len(episodes.action_names) > 1 and episodes.rewards.min() < episodes.rewards.max()
    if (policy or picture or report or against) and not has_choices:
        raise ValueError("advice needs a log with several actions, and rewards that differ")
    for path in files.values():
        path.parent.mkdir(parents=True, exist_ok=True)
    print(f"{log}: {episodes}\n{textwrap.indent(episodes.description, '  ')}", flush=True)

    _print_fit(result := _fit(episodes, discount=discount, seed=seed, max_states=max_states, **known))
    if "out" in files:
        _write_model(result, files.pop("out"))
    if "save" in files:
        result.save(files["save"])
        print(f"wrote {files.pop('save')}", flush=True)
    if has_choices:
        print(advice := result.recommend(horizon, sees_rewards, rule))
        for flag, path in files.items():
            {"policy": advice.export, "picture": advice.plot, "report": advice.report}[flag](path, overwrite)
            print(f"wrote {path}")


def _rule(name: str | None) -> Any:
    if name is None:
        return None
    from agents.latent.advice.rules import checked_rule

    checked_rule(make := import_named(name))
    return make


def _knowledge(states: tuple[str, ...], never: tuple[str, ...], start_from: Path | None) -> dict[str, Any]:
    """As keywords of `fit_pomdp`."""
    from agents.latent import Fit

    forbidden: dict[str, list] = {}
    for each in never:
        if each.count(":") < 2:
            raise ValueError(f"--never has {each!r}; write it as ACTION:FROM:TO")
        action, *pair = each.rsplit(":", 2)
        forbidden.setdefault(action, []).append(pair)
    return {
        "states": int(states[0]) if len(states) == 1 and states[0].isdecimal() else states or None,
        "never": forbidden or None,
        "start_from": start_from and Fit.load(start_from.expanduser()),
    }


def _pairs(flag: str, words: tuple[str, ...], form: str) -> dict[str, str]:
    for word in words:
        if "=" not in word:
            raise ValueError(f"--{flag} has {word!r}; write it as {form}")
    return {name: value for name, _, value in (word.rpartition("=") for word in words)}


def _print_fit(result: Fit) -> None:
    print(f"states: {result.counts.n_states}")
    if result.given_names:
        for state in range(result.counts.n_states):
            print(f"  {result.portraits.words(state)}")
    if names := [column.name for column in result.episodes.context_columns]:
        dropped = ", ".join(name for name in names if name not in result.context)
        print(
            f"context: {', '.join(result.context) or 'none'} kept{f'; {dropped} dropped' if dropped else ''}"
        )
    print(
        f"held-out log-likelihood: {result.log_likelihood:.3f} ± {result.standard_error:.3f} nats a step, "
        f"against {result.memoryless_log_likelihood:.3f} without memory"
    )
    for warning in result.warnings:
        print(f"warning: {warning}", file=sys.stderr)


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


def _fit(episodes: Episodes, **keywords: Any) -> Fit:
    from tqdm import tqdm

    from agents.latent import fit_pomdp

    with tqdm(desc="starting", bar_format="{elapsed} cycle {n}: {desc}", mininterval=0, leave=False) as bar:

        def show(n_states: int, log_likelihood: float) -> None:
            bar.set_description_str(f"{n_states} states, log-likelihood {log_likelihood:.4f}", refresh=False)
            bar.update()

        return fit_pomdp(episodes, progress=show, **keywords)


def _write_model(result: Fit, out: Path) -> None:
    from agents.core.storage import replacing
    from pomdp_gym import nearest_for_pomdp_format, save_pomdp

    is_exact = out.suffix.lower() == ".npz"
    model, changes = (result.model, []) if is_exact else nearest_for_pomdp_format(result.model)
    with replacing(out) as partial:
        save_pomdp(model, partial)
    print(f"wrote {out}: {model}", flush=True)
    if result.given_names:  # `solve` knows a fitted model only by our own names for its states
        print("A return in that model may be far above the one in the real system.")
    if result.context or result.episodes.masks:
        print("That model is the average over all contexts, and allows every action. The policy does not.")
    if changes:
        print("The .pomdp format cannot hold the whole fit, which .npz can:")
    for change in changes:
        print(textwrap.fill(change, 100, initial_indent="- ", subsequent_indent="  "))
