"""The key=value words that configure an env, a wrapper or an algorithm on the command line."""

import json
from collections.abc import Iterable
from typing import Any

_WORDS = {"true": True, "false": False, "none": None}


def parse_env_kwargs(words: Iterable[str]) -> dict[str, Any]:
    """Read words such as `width=3 episodic=True`."""
    return parse_keywords(words, "--env-kwargs")


def parse_keywords(words: Iterable[str], flag: str) -> dict[str, Any]:
    """Read key=value words. `outer.inner=value` sets a key of a dict."""
    kwargs: dict[str, Any] = {}
    for word in words:
        path, equals, text = word.partition("=")
        *outer, key = keys = path.replace("-", "_").split(".")
        if not equals or not all(map(str.isidentifier, keys)):
            raise ValueError(f"{flag} takes key=value words, such as width=3; found {word!r}")
        table = kwargs
        for name in outer:
            table = table.setdefault(name, {})
            if not isinstance(table, dict):
                raise ValueError(f"{flag} gives {name} twice")
        if key in table:
            raise ValueError(f"{flag} gives {key} twice")
        table[key] = parse_value(text)
    return kwargs


def parse_named(words: Iterable[str], flag: str) -> dict[str, dict[str, Any]]:
    """Read names, each followed by its own key=value words: `lab:Noise scale=0.1 lab:Delay`."""
    named: dict[str, list[str]] = {}
    for word in words:
        if "=" in word and named:
            next(reversed(named.values())).append(word)
        elif "=" in word or word in named:
            raise ValueError(f"{flag} takes different names, each before its key=value words; found {word!r}")
        else:
            named[word] = []
    return {name: parse_keywords(own, flag) for name, own in named.items()}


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
