"""The four sections of functions: each variable's distribution, or reward, given its parents."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from pomdp_gym.formats.limits import MAX_ENTRIES
from pomdp_gym.formats.pomdpx.diagrams import write_diagram
from pomdp_gym.formats.pomdpx.elements import Element, LineError, about
from pomdp_gym.formats.pomdpx.tables import write_entries
from pomdp_gym.formats.pomdpx.variables import Role, Variable, Variables
from pomdp_gym.formats.table import TooLargeError, WildcardTable


class Section(NamedTuple):
    tag: str
    subject: str  # what a message calls one of its functions
    role: Role  # of the variables that it defines
    parents: tuple[Role, ...]  # besides these, a hidden state may depend on observable ones of its own role


START = Section("InitialStateBelief", "the start", Role.PREVIOUS, ())
TRANSITION = Section("StateTransitionFunction", "the transition", Role.CURRENT, (Role.ACTION, Role.PREVIOUS))
OBSERVATION = Section("ObsFunction", "the function", Role.OBSERVATION, (Role.ACTION, Role.CURRENT))
REWARD = Section(
    "RewardFunction",
    "the function",
    Role.REWARD,
    (Role.ACTION, Role.PREVIOUS, Role.CURRENT, Role.OBSERVATION),
)
SECTIONS = (START, TRANSITION, OBSERVATION, REWARD)


class Factor:
    """One <CondProb> or <Func>. Its table has an axis for each parent, then for each variable of its own."""

    def __init__(self, element: Element, section: Section, variables: Variables) -> None:
        element.holding("Var", "Parent", "Parameter")
        self.element, self.section = element, section
        self.own = variables.listed(element.one("Var"))
        if not self.own or (section is REWARD and len(self.own) > 1):
            raise element.one("Var").fault(f"<Var> should name one variable; found {len(self.own)}")
        with self.blamed():
            self.parents = variables.listed(element.one("Parent"))
            self._check_roles()
            self.table = WildcardTable(*(variable.size for variable in self.parents + self.own))
            parameter = element.one("Parameter")
            parameter.allow_attributes("type")
            write = (
                write_entries if parameter.choice("type", ("TBL", "DD"), "TBL") == "TBL" else write_diagram
            )
            write(parameter, self.table, self.parents, self.own)

    @property
    def observable(self) -> bool:
        return any(variable.observable for variable in self.own)

    @contextmanager
    def blamed(self) -> Iterator[None]:
        """Name this factor's variables in any fault inside."""
        with about(f"{self.section.subject} of {' and '.join(map(str, self.own))}"):
            try:
                yield
            except TooLargeError as error:
                raise LineError(
                    error.line, f"the model passes the limit of {MAX_ENTRIES:,} entries"
                ) from None

    def _check_roles(self) -> None:
        section = self.section
        for variable in self.own:
            if variable.role is not section.role:
                raise self.element.one("Var").fault(
                    f"{variable} is {variable.role.value}, but <{section.tag}> defines {section.role.value}"
                )
        for parent in self.parents:
            if cause := self._objection_to(parent):
                raise self.element.one("Parent").fault(f"{parent} cannot be a parent: {cause}")

    def _objection_to(self, parent: Variable) -> str | None:
        if parent in self.own:
            return "it would depend on itself"
        if parent.role in self.section.parents:
            return None
        if parent.role is self.section.role and self.section in (START, TRANSITION):
            allowed = parent.observable and not self.observable
            return (
                None
                if allowed
                else "at one time, only a hidden state may depend on another, which must be fullyObs"
            )
        return f"it is {parent.role.value}"


def read_section(root: Element, section: Section, variables: Variables) -> list[Factor]:
    """A section's factors, with parents before the variables that depend on them."""
    element = root.optional(section.tag)
    children = element.holding("Func" if section is REWARD else "CondProb") if element else []
    factors: list[Factor] = []
    undefined = variables.of(section.role)
    for child in children:
        factors.append(Factor(child, section, variables))
        for variable in factors[-1].own:
            if variable not in undefined:
                raise child.fault(f"<{section.tag}> defines {variable} twice")
            undefined.remove(variable)
    if undefined:
        where = element or undefined[0].declaration
        raise where.fault(f"{undefined[0]} has no function in <{section.tag}>")
    return sorted(factors, key=lambda factor: not factor.observable)
