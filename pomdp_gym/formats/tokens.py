"""The words of a .pomdp file, each with its line."""

import re
import unicodedata
from collections.abc import Iterable, Iterator

from pomdp_gym.formats.errors import FormatError, fault, shortened, suggestion

RESERVED = frozenset(
    {"discount", "values", "states", "actions", "observations", "start", "include", "exclude"}
    | {"T", "O", "R", "uniform", "identity", "reset", "reward", "cost"}
)
_PLAIN_NAME = re.compile(r"[^\W\d_][\w-]*+")
NUMBER = re.compile(r"(?:[0-9]++\.?+[0-9]*+|\.[0-9]++)(?:[eE][+-]?[0-9]++)?+")
INDEX = re.compile(r"[0-9]{1,18}")
# A name or number must end cleanly. Anything else, such as "0,5" or "1/3", stays whole for the error message.
_WORD = re.compile(rf"[:*+-]|(?:{_PLAIN_NAME.pattern}|{NUMBER.pattern})(?![^\s:*+-])|[^\s:]+")
END = ""


def is_name(word: str) -> bool:
    """Whether the word can name a state, an action or an observation."""
    if word in RESERVED or not word or word[0] in "_-" or word[0].isdecimal():
        return False
    return _PLAIN_NAME.fullmatch(word) is not None or all(map(is_name_character, word))


def is_name_character(character: str) -> bool:
    """A letter, a digit, '_' or '-'. Beyond ASCII also a mark, such as an accent, or a symbol."""
    if character.isascii():
        return character.isalnum() or character in "_-"
    return unicodedata.category(character)[0] in "LMNS" and character != "\ufffd"  # a byte that was not UTF-8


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

    def expected(self, what: str, keywords: Iterable[str] = ()) -> FormatError:
        return self.fault(f"expected {what}, found {quote(self.word)}{suggestion(self.word, keywords)}")


def _words(lines: Iterable[str]) -> Iterator[tuple[str, int]]:
    for number, line in enumerate(lines, start=1):
        for word in _WORD.findall(line.partition("#")[0]):
            yield word, number
