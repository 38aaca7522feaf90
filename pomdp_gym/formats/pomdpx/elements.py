"""An XML document as a tree of elements, each with its line."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from xml.parsers import expat

from pomdp_gym.formats.errors import shortened, suggestion
from pomdp_gym.formats.tokens import NUMBER

MAX_ELEMENTS = 6_000_000  # an entry of a table takes three


class LineError(Exception):
    """A fault at a line of the document."""

    def __init__(self, line: int, message: str) -> None:
        self.line, self.message = line, message


@contextmanager
def about(subject: str) -> Iterator[None]:
    """Begin the message of any fault inside with its subject."""
    try:
        yield
    except LineError as error:
        raise LineError(error.line, f"in {subject}, {error.message}") from None


@dataclass(slots=True, eq=False)
class Element:
    """Its methods refuse whatever the caller does not name, so that nothing misspelt is skipped."""

    tag: str
    attributes: dict[str, str]
    line: int
    pieces: list[str] = field(default_factory=list)  # of its text
    children: list[Element] = field(default_factory=list)

    def fault(self, message: str) -> LineError:
        return LineError(self.line, message)

    def holding(self, *tags: str) -> list[Element]:
        """The children, which may have only these tags."""
        for child in self.children:
            if child.tag not in tags:
                allowed = " or ".join(f"<{tag}>" for tag in tags) or "nothing"
                hint = suggestion(child.tag, tags)
                raise child.fault(f"<{self.tag}> holds {allowed}; found {shortened(child.tag)}{hint}")
        if stray := "".join(self.pieces).strip():
            raise self.fault(f"<{self.tag}> takes no text; found {shortened(stray)}")
        return self.children

    def optional(self, *tags: str) -> Element | None:
        """The one child with any of these tags, if there is one."""
        found = [child for child in self.children if child.tag in tags]
        if len(found) > 1:
            raise found[1].fault(f"<{self.tag}> already has a <{found[0].tag}>, on line {found[0].line}")
        return found[0] if found else None

    def one(self, *tags: str) -> Element:
        if (child := self.optional(*tags)) is None:
            raise self.fault(f"<{self.tag}> lacks {' or '.join(f'<{tag}>' for tag in tags)}")
        return child

    def allow_attributes(self, *names: str) -> None:
        for name in self.attributes:
            if name not in names:
                raise self.fault(f"<{self.tag}> has no attribute {shortened(name)}{suggestion(name, names)}")

    def attribute(self, name: str, default: str | None = None) -> str:
        if not (value := " ".join(self._decoded(self.attributes.get(name, default or "")).split())):
            raise self.fault(f"<{self.tag}> needs a value for the attribute {name!r}")
        return value

    def choice(self, name: str, choices: Sequence[str], default: str | None = None) -> str:
        """An attribute that is one of `choices`, in any letter case."""
        value = self.attribute(name, default)
        for choice in choices:
            if value.lower() == choice.lower():
                return choice
        raise self.fault(f"{name} is {shortened(value)}; it should be {' or '.join(choices)}")

    def words(self) -> list[str]:
        for child in self.children:
            raise child.fault(f"<{self.tag}> holds only text; found the element {shortened(child.tag)}")
        return self._decoded("".join(self.pieces)).split()

    def numbers(self, count: int, probabilities: bool) -> list[float]:
        words = self.words()
        for word in words:
            if not NUMBER.fullmatch(word, word[0] in "+-") or math.isinf(float(word)):
                hint = suggestion(word, ("identity", "uniform")) if self.tag == "ProbTable" else ""
                raise self.fault(
                    f"<{self.tag}> takes finite numbers such as 0.25; found {shortened(word)}{hint}"
                )
            # Exporters that subtract or add up probabilities miss the range by a rounding error.
            if probabilities and not -1e-9 <= float(word) <= 1 + 1e-9:
                raise self.fault(f"<{self.tag}> has {word}; it should lie in [0, 1]")
        if len(words) != count:
            raise self.fault(
                f"<{self.tag}> takes {count:,} number{'s' * (count > 1)} here; found {len(words):,}"
            )
        return [min(max(float(word), 0.0), 1.0) if probabilities else float(word) for word in words]

    def _decoded(self, text: str) -> str:
        if "\ufffd" in text:
            raise self.fault(f"<{self.tag}> has a character that is not UTF-8; save the file as UTF-8")
        return text


def parse(text: str) -> Element:
    """The root. Namespaces are not resolved: POMDPs.jl writes a prefix that it does not declare."""
    if "\0" in text[:100]:
        raise LineError(1, "this is not UTF-8 text; save the file as UTF-8")
    document = text.lstrip()  # XML allows nothing before its declaration, but files have spaces there
    skipped_lines = text.count("\n", 0, len(text) - len(document))
    parser = expat.ParserCreate()
    open_elements, count = [Element("", {}, 0)], 0

    def start(tag: str, attributes: dict[str, str]) -> None:
        nonlocal count
        element = Element(tag, attributes, skipped_lines + parser.CurrentLineNumber)
        if (count := count + 1) > MAX_ELEMENTS:
            raise element.fault(f"there are more than {MAX_ELEMENTS:,} elements, which is the limit")
        open_elements[-1].children.append(element)
        open_elements.append(element)

    def add_text(piece: str) -> None:
        if (pieces := open_elements[-1].pieces) or not piece.isspace():
            pieces.append(piece)

    def doctype(name: str, system_id: str | None, public_id: str | None, has_subset: bool) -> None:
        if system_id is not None or has_subset:
            message = "remove the <!DOCTYPE>: entities are not expanded, and no other file is opened"
            raise LineError(skipped_lines + parser.CurrentLineNumber, message)

    parser.buffer_text = True
    parser.StartElementHandler, parser.EndElementHandler = start, lambda tag: open_elements.pop()
    parser.CharacterDataHandler, parser.StartDoctypeDeclHandler = add_text, doctype
    try:
        parser.Parse(document, True)
    except expat.ExpatError as error:
        last = open_elements[-1]
        inside = f", inside {shortened(last.tag)} from line {last.line}" if last.tag else ""
        cause = expat.ErrorString(error.code).replace("no element found", "the file ends too early")
        raise LineError(skipped_lines + error.lineno, f"the XML is broken: {cause}{inside}") from None
    return open_elements[0].children.pop()  # popped, or the parser's handlers would keep the tree alive
