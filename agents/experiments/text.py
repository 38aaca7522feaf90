"""Text for the terminal."""

import inspect

from rich.console import Console


def console() -> Console:
    # Names and paths are the user's text, never markup.
    return Console(markup=False, emoji=False, highlight=False)


def first_line(documented: object) -> str:
    return (inspect.getdoc(documented) or "").partition("\n")[0]
