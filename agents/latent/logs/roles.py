"""Which column of a log plays which role."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from agents.core.tables import heading

Names = str | Sequence[str] | None

# Ours come first. The others are those of Gymnasium, SB3, D4RL, Minari and RLDS.
USUAL = {
    "episode": ("episode", "episode_id", "episodes", "episode_index", "ep", "trajectory", "trajectory_id"),
    "env": ("env_id", "env_index", "env_idx"),
    "time": ("t", "step", "timestep", "time_step", "step_id", "timestamp", "datetime", "time", "date"),
    "action": ("action", "actions", "act"),
    "reward": ("reward", "rewards", "rew"),
    "cost": ("cost", "costs"),
    "terminated": ("terminated", "termination", "terminations", "terminal", "terminals", "is_terminal"),
    "truncated": ("truncated", "truncation", "truncations", "timeout", "timeouts", "timelimit.truncated"),
    "done": ("done", "dones", "is_last"),
    "start": ("episode_start", "episode_starts", "is_first"),
}
FILE = "(file)"  # the column that a folder's table has for the name of each file
OBSERVATIONS = ("observation", "observations", "obs")
HEADINGS = {*OBSERVATIONS, *(name for names in USUAL.values() for name in names)}
_NO_SENSORS = HEADINGS - {*USUAL["cost"], *USUAL["env"]}
_HINDSIGHT = re.compile(
    r"(true|hidden|latent)_?state|returns?_to_go|(episode|total)_(return|reward)|pscore|propensity|action_prob"
)
_ROW_NUMBERS = re.compile(r"|index|unnamed:_\d+|\(file\)")


class Roles(NamedTuple):
    """The columns in each role. `done` does not say whether its episode terminated or was cut short.

    `env` tells apart the copies in a vector env, each of which has one episode after another.
    """

    episode: list[str]
    env: list[str]
    time: list[str]
    action: list[str]
    reward: list[str]
    cost: list[str]
    terminated: list[str]
    truncated: list[str]
    done: list[str]
    start: list[str]
    propensity: list[str]
    available: list[str]
    context: list[str]
    observation: list[str]
    next_observation: list[str]

    @property
    def payment(self) -> list[str]:
        return self.reward or self.cost

    @property
    def are_rlds(self) -> bool:
        marks = {heading(name) for name in self.done + self.start + self.terminated}
        return "is_last" in marks and bool(marks & {"is_first", "is_terminal"})

    @property
    def is_reward_read(self) -> bool:
        return bool({*self.payment} & {*self.observation, *self.next_observation})

    def as_context(self, sensors: list[str]) -> Roles:
        kept = [i for i, name in enumerate(self.observation) if name not in sensors]
        return self._replace(
            context=self.context + sensors,
            observation=[self.observation[i] for i in kept],
            next_observation=[self.next_observation[i] for i in kept if self.next_observation],
        )

    def has_observation_first(self, header: Iterable[str]) -> bool:
        if not (self.observation and self.action):
            return False
        return next(name for name in header if name in self.observation + self.action) in self.observation

    def unused(self, header: Sequence[str]) -> list[str]:
        used = {name for names in self for name in names}
        return [name for name in header if name not in used and not _ROW_NUMBERS.fullmatch(heading(name))]


def listed(names: Names) -> list[str]:
    return [] if names is None else [names] if isinstance(names, str) else [*map(str, names)]


def assign_roles(header: Sequence[str], given: Mapping[str, Names]) -> Roles:
    """A role that is not `given` goes to the column with its usual name."""
    roles = {role: find(header, names) for role, names in given.items() if names is not None}
    if roles.get("reward") and roles.get("cost"):
        raise ValueError("give reward= or cost=, and not both")
    if "terminated" in roles:
        roles["done"] = [name for name in _free(header, roles) if heading(name) == "is_last"]
    if roles.get("cost"):
        roles["reward"] = []
    for role, usual in USUAL.items():
        found = [name for wanted in usual for name in _free(header, roles) if heading(name) == wanted]
        is_needless = (role == "env" and roles["episode"]) or (
            role == "cost" and (roles["reward"] or given.get("reward") is not None)
        )
        roles.setdefault(role, [] if is_needless else found[:1])
    if not roles["action"] and given.get("action") is None:
        raise ValueError(_lacking("action", header, "or give action=[] if the log has none"))
    if not (roles["reward"] or roles["cost"]) and given.get("reward") is None:
        otherwise = "or with cost=NAME if less is better, or give reward=[] if the log has none"
        raise ValueError(_lacking("reward", header, otherwise))
    if FILE in header:
        roles["episode"] = [FILE, *(name for name in roles["episode"] + roles["env"] if name != FILE)]
        roles["env"] = []
    for role in ("propensity", "available", "context"):
        roles.setdefault(role, [])
    has_marks = any(roles[role] for role in ("start", "terminated", "truncated", "done"))
    if not (roles["episode"] or has_marks) and given.get("episode") is None:
        otherwise = "or give episode=[] if the log is one episode, or independent=True if each row is one"
        raise ValueError(_lacking("episode", header, otherwise))
    if "observation" not in roles:
        is_rlds = any(heading(name) == "is_last" for name in roles["done"])
        free = [name for name in _free(header, roles) if not (is_rlds and heading(name) == "discount")]
        roles["observation"] = _sensors(free)
        _check_not_hindsight(roles["observation"])
        if not (roles["observation"] or roles["context"]):
            raise ValueError(_lacking("observation", header, "or give observation=[] if the log has none"))
    roles["observation"] = [name for name in roles["observation"] if name not in roles["context"]]
    roles["next_observation"] = _followers(
        roles["observation"], _free(header, roles) + roles["reward"] + roles["cost"]
    )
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
    candidates = named or [name for name in free if heading(name) not in _NO_SENSORS]
    followers = {follower for name in candidates for follower in _followers([name], candidates)}
    return [name for name in candidates if name not in followers]


def _check_not_hindsight(sensors: list[str]) -> None:
    """A policy that reads the truth or the future would seem far better than it is."""
    for name in filter(lambda name: _HINDSIGHT.fullmatch(heading(name)), sensors):
        raise ValueError(
            f"{name} is named like something that a policy cannot see. "
            "List the columns that it will see in observation=NAMES"
        )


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
    """A sensor may also be the reward, or say what is allowed."""
    sensors, headings = roles["observation"] + roles["next_observation"], [*map(heading, header)]
    shared = {*roles["reward"], *roles["cost"]} & {*sensors}
    used = [name for role, names in roles.items() for name in names if role != "available"]
    for name in used:
        if headings.count(heading(name)) > 1:
            raise ValueError(f"the header has more than one column {heading(name)!r}")
        if used.count(name) > 1 + (name in shared):
            raise ValueError(f"the column {name!r} is given two roles")


def check_single_columns(roles: Roles) -> None:
    for role in ("time", "reward", "cost", "terminated", "truncated", "propensity"):
        if len(names := getattr(roles, role)) > 1:
            raise ValueError(f"{role} should be one column; found {', '.join(names)}")


def _lacking(role: str, header: Sequence[str], otherwise: str) -> str:
    columns = f"among {', '.join(header)}" if any(header) else "in its header"
    return f"it has no column {role!r} {columns}; name it with {role}=NAME, {otherwise}"
