"""A <Parameter> of type DD: a decision diagram, each of whose paths is one write to a table."""

from collections.abc import Iterator

from pomdp_gym.formats.errors import shortened, suggestion
from pomdp_gym.formats.pomdpx.elements import Element
from pomdp_gym.formats.pomdpx.variables import Role, Variable
from pomdp_gym.formats.table import ANY, WildcardTable

MAX_BRANCHES = 1_000_000  # with templates written out, which can double a diagram with each line
MAX_NESTED_TEMPLATES = 100
PARTS = ("Node", "SubDAG", "Terminal")

Pattern = tuple[int, ...]  # a value or ANY for each axis


def write_diagram(
    parameter: Element, table: WildcardTable, parents: list[Variable], own: list[Variable]
) -> None:
    """Fill the table of `own` given `parents`, which has an axis for each of them."""
    for pattern, value, line in _Diagram(parameter, parents + own).paths():
        table.write(pattern, value, line)


class _Diagram:
    def __init__(self, parameter: Element, axes: list[Variable]) -> None:
        self.axes, self.is_reward = axes, axes[-1].role is Role.REWARD
        self.templates: dict[str, Element] = {}
        for child in parameter.holding("DAG", "SubDAGTemplate"):
            if (
                child.tag == "SubDAGTemplate"
                and self.templates.setdefault(child.attribute("id"), child) is not child
            ):
                raise child.fault(f"two templates have the id {shortened(child.attribute('id'))}")
        self.root, self.branches = parameter.one("DAG"), 0

    def paths(self) -> Iterator[tuple[Pattern, float, int]]:
        """The cells, the number and the line of each path. No two paths share a cell."""
        # What is left to visit: an element that holds a part, the path to it, and the templates around it.
        waiting: list[tuple[Element, Pattern, tuple[str, ...]]] = [(self.root, (ANY,) * len(self.axes), ())]
        while waiting:
            holder, path, inside = waiting.pop()
            holder.holding(*PARTS)
            part = holder.one(*PARTS)
            if part.tag == "Terminal":
                yield path, part.numbers(1, not self.is_reward)[0], part.line
            elif part.tag == "Node":
                waiting += [(edge, longer, inside) for edge, longer in self._edges(part, path)]
            elif (
                kind := part.choice("type", ("deterministic", "persistent", "uniform", "template"))
            ) == "template":
                name = self._template_name(part, inside)
                waiting.append((self.templates[name], path, (*inside, name)))
            else:
                yield from ((cells, value, part.line) for cells, value in self._shorthand(part, kind, path))

    def _edges(self, node: Element, path: Pattern) -> Iterator[tuple[Element, Pattern]]:
        axis, seen = self._axis(node), set()
        self._count(len(node.children))
        for edge in node.holding("Edge"):
            if (value := self.axes[axis].index(edge.attribute("val"), edge)) in seen:
                raise edge.fault(
                    f"the node of {self.axes[axis]} has two edges for {shortened(edge.attribute('val'))}"
                )
            seen.add(value)
            if longer := _narrowed(path, value, axis):
                yield edge, longer

    def _template_name(self, use: Element, inside: tuple[str, ...]) -> str:
        use.holding()
        self._count(1)
        if (name := use.attribute("idref")) not in self.templates:
            raise use.fault(f"no template has the id {shortened(name)}{suggestion(name, self.templates)}")
        if name in inside:
            raise use.fault(f"the template {shortened(name)} contains itself")
        if len(inside) == MAX_NESTED_TEMPLATES:
            raise use.fault(f"templates lie more than {MAX_NESTED_TEMPLATES} deep, which is the limit")
        return name

    def _shorthand(self, part: Element, kind: str, path: Pattern) -> list[tuple[Pattern, float]]:
        part.holding()
        axis = self._axis(part)
        variable = self.axes[axis]
        if kind == "uniform":
            return [(path, 1 / variable.size)]
        if kind == "deterministic":
            certain = [_narrowed(path, variable.index(part.attribute("val"), part), axis)]
        else:
            pair = [i for i, other in enumerate(self.axes) if other.declaration is variable.declaration]
            if len(pair) != 2:
                raise part.fault(f"{variable} can persist only with its previous name in <Parent>")
            values = {path[i] for i in pair} - {ANY} or range(variable.size)
            self._count(len(values))
            certain = [_narrowed(path, value, *pair) for value in values]
        return [(cells, 1.0) for cells in certain if cells]

    def _axis(self, part: Element) -> int:
        name, names = part.attribute("var"), [variable.name for variable in self.axes]
        if name not in names:
            raise part.fault(f"{shortened(name)} is in neither <Var> nor <Parent>{suggestion(name, names)}")
        return names.index(name)

    def _count(self, branches: int) -> None:
        self.branches += branches
        if self.branches > MAX_BRANCHES:
            raise self.root.fault(
                f"with templates written out, the diagram passes the limit of {MAX_BRANCHES:,} branches"
            )


def _narrowed(path: Pattern, value: int, *axes: int) -> Pattern | None:
    """The path with this value on these axes, or None if it already has another there."""
    cells = list(path)
    for axis in axes:
        if cells[axis] not in (ANY, value):
            return None
        cells[axis] = value
    return tuple(cells)
