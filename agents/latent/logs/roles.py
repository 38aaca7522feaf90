"""Which column of a log plays which role."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from agents.core.tables import heading

Names = str | Sequence[str] | None

# Ours come first. The others are those of Gymnasium, SB3, D4RL, Minari and RLDS.
USUAL = {
    "episode": ("episode", "episode_id", "episodes", "episode_index", "ep", "trajectory", "trajectory_id"),
    "time": ("t", "step", "timestep", "time_step", "step_id", "timestamp", "datetime", "time", "date"),
    "action": ("action", "actions", "act"),
    "reward": ("reward", "rewards", "rew"),
    "terminated": ("terminated", "termination", "terminations", "terminal", "terminals", "is_terminal"),
    "truncated": ("truncated", "truncation", "truncations", "timeout", "timeouts", "timelimit.truncated"),
    "done": ("done", "dones", "is_last"),
    "start": ("episode_start", "episode_starts", "is_first"),
}
OBSERVATIONS = ("observation", "observations", "obs")
HEADINGS = {*OBSERVATIONS, *(name for names in USUAL.values() for name in names)}
_ROW_NUMBERS = re.compile(r"|index|unnamed:_\d+")


class Roles(NamedTuple):
    """The columns in each role. `done` does not say whether its episode terminated or was cut short."""

    episode: list[str]
    time: list[str]
    action: list[str]
    reward: list[str]
    terminated: list[str]
    truncated: list[str]
    done: list[str]
    start: list[str]
    observation: list[str]
    next_observation: list[str]

    def unused(self, header: Sequence[str]) -> list[str]:
        used = {name for names in self for name in names}
        return [name for name in header if name not in used and not _ROW_NUMBERS.fullmatch(heading(name))]


def listed(names: Names) -> list[str]:
    return [] if names is None else [names] if isinstance(names, str) else [*map(str, names)]


def assign_roles(header: Sequence[str], given: Mapping[str, Names]) -> Roles:
    """A role that is not `given` goes to the column with its usual name."""
    roles = {role: find(header, names) for role, names in given.items() if names is not None}
    if "terminated" in roles:
        roles["done"] = []
    for role, usual in USUAL.items():
        free = _free(header, roles)
        roles.setdefault(role, [name for wanted in usual for name in free if heading(name) == wanted][:1])
    for role in ("action", "reward"):
        if not roles[role] and given.get(role) is None:
            raise ValueError(_lacking(role, header, f"or give {role}=[] if the log has none"))
    has_marks = any(roles[role] for role in ("start", "terminated", "truncated", "done"))
    if not (roles["episode"] or has_marks) and given.get("episode") is None:
        raise ValueError(_lacking("episode", header, "or give episode=[] if the log is one episode"))
    if "observation" not in roles:
        roles["observation"] = _sensors(_free(header, roles))
        if not roles["observation"]:
            raise ValueError(_lacking("observation", header, "or give observation=[] if the log has none"))
    roles["next_observation"] = _followers(roles["observation"], _free(header, roles))
    _check(header, roles)
    return Roles(**roles)


def find(header: Sequence[str], names: Names) -> list[str]:
    """The header's own spelling of each name."""
    spellings = {heading(name): name for name in header}
    if lacking := [name for name in listed(names) if heading(name) not in spellings]:
        raise ValueError(f"it has no column {lacking[0]!r}; its columns are {', '.join(header)}")
    return [name if name in header else spellings[heading(name)] for name in listed(names)]


def is_named_as_observation(name: str) -> bool:
    return bool(re.fullmatch(r"(observations?|obs)([_./\[\d].*)?", heading(name)))


def _free(header: Sequence[str], roles: dict[str, list[str]]) -> list[str]:
    taken = {name for names in roles.values() for name in names}
    return [name for name in header if name not in taken and not _ROW_NUMBERS.fullmatch(heading(name))]


def _sensors(free: list[str]) -> list[str]:
    """The columns that are named as observations. If there are none, all that have no other role."""
    named = [name for name in free if is_named_as_observation(name)]
    candidates = named or [name for name in free if heading(name) not in HEADINGS]
    followers = {follower for name in candidates for follower in _followers([name], candidates)}
    return [name for name in candidates if name not in followers]


def _followers(sensors: list[str], free: list[str]) -> list[str]:
    """The column with each sensor's next reading, if the log has such columns."""
    found = {}
    for sensor in sensors:
        stems = OBSERVATIONS if heading(sensor) in OBSERVATIONS else [heading(sensor)]
        spellings = {
            form.format(stem) for stem in stems for form in ("next_{}", "{}_next", "new_{}", "next{}")
        }
        if matches := [name for name in free if heading(name) in spellings]:
            found[sensor] = matches[0]
    if found and (lacking := [sensor for sensor in sensors if sensor not in found]):
        raise ValueError(f"it has {', '.join(found.values())}, but no column next_{lacking[0]}")
    return [*found.values()]


def _check(header: Sequence[str], roles: dict[str, list[str]]) -> None:
    used, headings = [name for names in roles.values() for name in names], [*map(heading, header)]
    for name in used:
        if headings.count(heading(name)) > 1:
            raise ValueError(f"the header has more than one column {heading(name)!r}")
        if used.count(name) > 1:
            raise ValueError(f"the column {name!r} is given two roles")
    for role in ("time", "reward", "terminated", "truncated"):
        if len(roles[role]) > 1:
            raise ValueError(f"{role} should be one column; found {', '.join(roles[role])}")


def _lacking(role: str, header: Sequence[str], otherwise: str) -> str:
    columns = f"among {', '.join(header)}" if any(header) else "in its header"
    return f"it has no column {role!r} {columns}; name it with {role}=NAME, {otherwise}"
