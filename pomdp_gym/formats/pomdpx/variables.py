"""The variables of a factored model, and their places in the flat one."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from enum import Enum
from functools import cached_property
from itertools import product

from pomdp_gym.formats.errors import shortened, suggestion
from pomdp_gym.formats.limits import MAX_COUNT, MAX_ENTRIES
from pomdp_gym.formats.pomdpx.elements import Element, about
from pomdp_gym.formats.tokens import INDEX

MAX_NAMES = 60  # of variables, where a state variable has two; a table tells its axes apart by bits


class Role(Enum):
    ACTION = "an action"
    PREVIOUS = "a state before the step"
    CURRENT = "a state after the step"
    OBSERVATION = "an observation"
    REWARD = "a reward"


# For each declaring tag, the attributes that name the variable, and the role under each name.
DECLARATIONS = {
    "StateVar": {"vnamePrev": Role.PREVIOUS, "vnameCurr": Role.CURRENT},
    "ActionVar": {"vname": Role.ACTION},
    "ObsVar": {"vname": Role.OBSERVATION},
    "RewardVar": {"vname": Role.REWARD},
}


@dataclass(frozen=True, eq=False)
class Variable:
    """In the flat index i of its role, its value is `i // stride % size`: the first declared is slowest."""

    name: str
    role: Role
    values: tuple[str, ...]
    stride: int
    observable: bool
    declaration: Element

    def __str__(self) -> str:
        return shortened(self.name)

    @property
    def size(self) -> int:
        return len(self.values)

    def index(self, value: str, where: Element) -> int:
        if value not in self._indices:
            raise where.fault(f"{shortened(value)} is no value of {self}{suggestion(value, self.values)}")
        return self._indices[value]

    @cached_property
    def _indices(self) -> dict[str, int]:
        return {value: i for i, value in enumerate(self.values)}


class Variables:
    """What the <Variable> element declares."""

    def __init__(self, section: Element) -> None:
        self.section = section
        self._named: dict[str, Variable] = {}
        section.holding(*DECLARATIONS)
        for tag in DECLARATIONS:
            self._declare([child for child in section.children if child.tag == tag])
            if tag != "ObsVar" and not any(child.tag == tag for child in section.children):
                raise section.fault(f"<Variable> lacks <{tag}>")
        if (pairs := self.count(Role.PREVIOUS) * self.count(Role.ACTION)) > MAX_ENTRIES:
            raise section.fault(f"states × actions is {pairs:,}; the limit is {MAX_ENTRIES:,}")

    def of(self, role: Role) -> list[Variable]:
        return [variable for variable in self._named.values() if variable.role is role]

    def count(self, role: Role) -> int:
        """The number of flat values."""
        return math.prod(variable.size for variable in self.of(role))

    def named(self, name: str, where: Element) -> Variable:
        if name not in self._named:
            raise where.fault(f"no variable is named {shortened(name)}{suggestion(name, self._named)}")
        return self._named[name]

    def listed(self, where: Element) -> list[Variable]:
        """The variables that a <Var> or a <Parent> lists."""
        words = where.words()
        if (whole := " ".join(words)) in self._named:  # a lone name may hold spaces
            return [self._named[whole]]
        found = [] if whole.lower() == "null" else [self.named(word, where) for word in words]
        if len(set(found)) < len(found):
            raise where.fault(f"<{where.tag}> lists {max(found, key=found.count)} twice")
        return found

    def _declare(self, declarations: list[Element]) -> None:
        """Add all the variables of one tag, which make one product."""
        declared, count = [], 1
        for element in declarations:
            roles = DECLARATIONS[element.tag]
            element.allow_attributes(*roles, *(["fullyObs"] if element.tag == "StateVar" else []))
            with about(f"the declaration of {shortened(element.attribute(next(iter(roles))))}"):
                values = _values(element)
                if (count := count * len(values)) > MAX_COUNT:
                    raise element.fault(
                        f"the product of the sizes reaches {count:,}; the limit is {MAX_COUNT:,}"
                    )
                observable = element.choice("fullyObs", ("true", "false", "1", "0"), "false") in ("true", "1")
            declared.append((element, values, observable))
        for element, values, observable in declared:
            count //= len(values)
            for attribute, role in DECLARATIONS[element.tag].items():
                self._add(Variable(element.attribute(attribute), role, values, count, observable, element))

    def _add(self, variable: Variable) -> None:
        if variable.name in self._named or variable.name.lower() == "null":
            raise variable.declaration.fault(f"the name {variable} is already taken")
        if len(self._named) == MAX_NAMES:
            raise variable.declaration.fault(
                f"the variables have more than {MAX_NAMES} names, which is the limit"
            )
        self._named[variable.name] = variable


def combinations(variables: Iterable[Variable]) -> list[tuple[str, ...]]:
    """The values of the variables, for each flat index."""
    return list(product(*(variable.values for variable in variables)))


def joined(parts: Sequence[tuple[str, ...]]) -> tuple[str, ...]:
    """Flat names. Where hyphens inside values would make two alike, spaces join them: no value has one."""
    names = tuple(map("-".join, parts))
    return names if len(set(names)) == len(names) else tuple(map(" ".join, parts))


def _values(declaration: Element) -> tuple[str, ...]:
    if declaration.tag == "RewardVar":
        declaration.holding()
        return ("",)
    declaration.holding("ValueEnum", "NumValues")
    element = declaration.one("ValueEnum", "NumValues")
    words = element.words()
    if element.tag == "NumValues":
        if not (INDEX.fullmatch(count := " ".join(words)) and 1 <= int(count) <= MAX_COUNT):
            raise element.fault(f"<NumValues> is {shortened(count)}; it should be 1 to {MAX_COUNT:,}")
        return tuple(f"{declaration.tag[0].lower()}{i}" for i in range(int(count)))
    if not words:
        raise element.fault("<ValueEnum> lists no value")
    taken = {"*", "-"}
    for word in words:
        if word in taken:
            raise element.fault(f"the value {shortened(word)} is listed twice, or is a wildcard")
        taken.add(word)
    return tuple(words)
