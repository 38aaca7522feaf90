"""The key=value words that configure an env on the command line."""

import json
from collections.abc import Iterable
from typing import Any

_WORDS = {"true": True, "false": False, "none": None}


def parse_env_kwargs(words: Iterable[str]) -> dict[str, Any]:
    """Read words such as `width=3 episodic=True`."""
    kwargs: dict[str, Any] = {}
    for word in words:
        key, equals, text = word.partition("=")
        key = key.replace("-", "_")
        if not equals or not key.isidentifier():
            raise ValueError(f"--env-kwargs takes key=value words, such as width=3; found {word!r}")
        if key in kwargs:
            raise ValueError(f"--env-kwargs gives {key} twice")
        kwargs[key] = parse_value(text)
    return kwargs


def parse_value(text: str) -> Any:
    """A number, true, false, none, a JSON value, or else the text itself."""
    if text.lower() in _WORDS:
        return _WORDS[text.lower()]
    for parse in (int, float, json.loads):
        try:
            return parse(text)
        except ValueError:
            continue
    return text
