"""The error that every reader raises, and the parts of its messages."""

import difflib
from collections.abc import Iterable
from itertools import islice


class FormatError(ValueError):
    """A fault in a model file. The message names the file and, in a text file, the line."""


def fault(source: str, line: int, message: str) -> FormatError:
    return FormatError(f"{source}, line {line}: {message}")


def shortened(word: str) -> str:
    """A word of the file in quotes, cut to a length that suits a message."""
    return repr(word if len(word) <= 40 else word[:40] + "...")


def suggestion(word: str, known: Iterable[str], cutoff: float = 0.6) -> str:
    """The end of a message that offers the known word nearest to `word`, or "" if none is near."""
    spellings = {name.lower(): name for name in known}
    word = word.lower()
    nearest = (
        [word]
        if word in spellings
        else difflib.get_close_matches(word[:40], islice(spellings, 1000), 1, cutoff)
    )
    return f"; did you mean {shortened(spellings[nearest[0]])}?" if nearest else ""
