"""The words of a .pomdp file, each with its line."""

import re
from collections.abc import Iterable, Iterator

from pomdp_gym.formats.errors import FormatError, fault, shortened

RESERVED = frozenset(
    {"discount", "values", "states", "actions", "observations", "start", "include", "exclude"}
    | {"T", "O", "OO", "R", "uniform", "identity", "reset", "reward", "cost"}
)
NAME_CHARACTER = r"[\w-]"
NAME = re.compile(rf"[^\W\d_]{NAME_CHARACTER}*+")
NUMBER = re.compile(r"(?:[0-9]++\.?+[0-9]*+|\.[0-9]++)(?:[eE][+-]?[0-9]++)?+")
INDEX = re.compile(r"[0-9]{1,18}")
# A name or number must end cleanly. Anything else, such as "0,5" or "1/3", stays whole for the error message.
_WORD = re.compile(rf"[:*+-]|(?:{NAME.pattern}|{NUMBER.pattern})(?![^\s:*+-])|[^\s:]+")
END = ""


def quote(word: str) -> str:
    return "the end of the file" if word == END else shortened(word)


class Tokens:
    """A stream that shows the current `word`, its `line`, and the word `after` it."""

    def __init__(self, lines: Iterable[str], source: str) -> None:
        self.source = source
        self._words = _words(lines)
        self.word, self.line = next(self._words, (END, 1))
        self.after, self._after_line = next(self._words, (END, self.line))

    def take(self) -> str:
        word, self.word, self.line = self.word, self.after, self._after_line
        self.after, self._after_line = next(self._words, (END, self.line))
        return word

    def skip(self, word: str) -> bool:
        """Take the current word if it is `word`, in any letter case."""
        if found := self.word.lower() == word:
            self.take()
        return found

    def fault(self, message: str, line: int | None = None) -> FormatError:
        return fault(self.source, line or self.line, message)

    def expected(self, what: str) -> FormatError:
        return self.fault(f"expected {what}, found {quote(self.word)}")


def _words(lines: Iterable[str]) -> Iterator[tuple[str, int]]:
    for number, line in enumerate(lines, start=1):
        for word in _WORD.findall(line.partition("#")[0]):
            yield word, number
