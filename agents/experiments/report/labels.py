"""The names of envs and methods. Two runs share both only if they differ in nothing but the seed."""

import json
from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import Any

from agents.experiments.runs.config import RunConfig, digest

MAX_LABEL_SETTINGS = 4
MAX_VALUE_LENGTH = 32


def run_labels(configs: Sequence[RunConfig]) -> list[tuple[str, str]]:
    """The env's and the method's label for each run. The same settings get the same label on every env."""
    hashes = [config.settings_hash for config in configs]
    distinct = dict(zip(hashes, configs, strict=True))
    envs = _env_labels(distinct)
    families: dict[tuple[str, str], dict[str, RunConfig]] = defaultdict(dict)
    for key, config in distinct.items():
        families[config.algo, config.preset][key] = config
    methods: dict[str, str] = {}
    for family in families.values():
        methods |= _method_labels(family, envs)
    labels = {key: (envs[key], methods[key]) for key in distinct}
    uses = Counter(labels.values())
    unique = {key: (e, m if uses[e, m] == 1 else f"{m} #{key}") for key, (e, m) in labels.items()}
    return [unique[key] for key in hashes]


def _env_labels(configs: dict[str, RunConfig]) -> dict[str, str]:
    """The env's name, parameters and wrappers. Different envs of one name get a digest too."""
    names, tags = {}, {}
    for key, config in configs.items():
        given = config.env_kwargs | ({"horizon": h} if (h := config.protocol.get("horizon")) else {})
        wrappers = (
            " ".join([f"+{name.rpartition(':')[2]}", *_words(own)]) for name, own in config.wrappers.items()
        )
        names[key], tags[key] = (
            " ".join([config.env_name, *_words(given), *wrappers]),
            config.env_identity[:6],
        )
    namesakes = Counter(name for name, _ in {(names[key], tags[key]) for key in configs})
    return {key: name if namesakes[name] == 1 else f"{name} #{tags[key]}" for key, name in names.items()}


def _method_labels(family: dict[str, RunConfig], envs: dict[str, str]) -> dict[str, str]:
    """The algorithm and its preset, then the settings that tell its runs apart."""
    first = next(iter(family.values()))
    title = first.algo if first.preset == "default" else f"{first.algo} ({first.preset})"
    settings = {key: config.all_settings() for key, config in family.items()}
    protocol = {name for config in family.values() for name in config.protocol}
    varied = []
    for name in {
        name for own in settings.values() for name in own if not name.startswith(("env.", "wrappers."))
    }:
        # Envs often get different budgets, which makes no new method unless one env has both.
        values = {
            (envs[key] if name in protocol else "", _text(own, name))
            for key, own in settings.items()
            if name not in family[key].unread_settings
        }
        if len(values) > len({env for env, _ in values}):
            varied.append(name)
    variants = {tuple(_text(own, name) for name in varied) for own in settings.values()}
    counts = {name: Counter(variant[i] for variant in variants) for i, name in enumerate(varied)}
    labels = {}
    for key, own in settings.items():
        shown = {name: own[name] for name in varied if name in own.keys() - family[key].unread_settings}
        if len(varied) > 2:  # in an ablation, what most runs share goes without saying
            shown = {k: v for k, v in shown.items() if 2 * counts[k][_text(own, k)] <= len(variants)}
        else:  # and so does a setting that was left open
            shown = {k: v for k, v in shown.items() if v is not None}
        labels[key] = " ".join([title, *_detail(shown, family[key].settings)])
    return labels


def _detail(shown: dict[str, Any], settings: dict[str, Any]) -> list[str]:
    """The words for the settings shown. However many they are, a memory and a loss keep their names."""
    losses = list(settings.get("auxiliaries", ())) if any(k.startswith("auxiliaries.") for k in shown) else []
    names = [f"+{loss.rpartition(':')[2]}" for loss in losses]
    named = {f"auxiliaries.{loss}" for loss in losses}
    rest = {k.removeprefix("auxiliaries."): v for k, v in shown.items() if k not in named}
    if names or ":" in str(rest.get("cell")):
        rest.pop("source", None)  # two versions of the same code still get a digest, as namesakes
    if len(rest) <= MAX_LABEL_SETTINGS:
        return [*names, *_words(rest)]
    return [*names, *_words({k: v for k, v in rest.items() if k == "cell"}), f"#{_tag(shown)}"]


def _text(settings: dict[str, Any], name: str) -> str:
    return json.dumps(settings[name], sort_keys=True) if name in settings else ""


def _words(settings: dict[str, Any]) -> list[str]:
    """key=value words. A long value, such as a map or a behavior, stands as its digest."""
    texts = {name: " ".join(str(value).split()) for name, value in sorted(settings.items())}
    texts = {k: v if len(v) <= MAX_VALUE_LENGTH else f"#{_tag(settings[k])}" for k, v in texts.items()}
    return [f"{name.removeprefix('algo_kwargs.')}={text}" for name, text in texts.items()]


def _tag(value: Any) -> str:
    return digest(json.dumps(value, sort_keys=True).encode())[:6]
