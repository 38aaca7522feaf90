"""The `pomdp-gym` command."""

import os
import sys
import warnings
from collections.abc import Sequence
from functools import partial
from importlib import import_module
from typing import Any

from agents.core.settings import unknown
from agents.experiments.errors import explain, place_in_users_code
from agents.experiments.options import ONE_THREAD

# Each command's function and summary. Its file, commands/NAME.py, is loaded only when it is asked for.
COMMANDS = {
    "train": ("train", "Train agents: one run, or a sweep that can be stopped and continued"),
    "evaluate": ("evaluate", "Evaluate a run's agent, on its own env or on another"),
    "report": ("report", "Write the learning curves and the table of a folder of runs"),
    "inspect": ("inspect", "Draw what a run's agent remembers"),
    "bench": ("bench", "Rank memories by what they learn to predict"),
    "solve": ("solve", "Plan or learn a policy for an env's model"),
    "fit": ("fit", "Fit a POMDP to a log of steps"),
    "info": ("info", "Describe an env"),
    "list": ("list_envs", "List the envs"),
}


def main(args: Sequence[str] | None = None, prog: str | None = None) -> int:
    """Run a command, and return its exit status."""
    command, *rest = (sys.argv[1:] if args is None else args) or ["--help"]
    if command in ("-h", "--help"):
        print("usage: pomdp-gym COMMAND [--help]\n")
        print("\n".join(f"  {name:10}{about}" for name, (_, about) in COMMANDS.items()))
        return 0
    os.environ.update(ONE_THREAD)
    if reconfigure := getattr(sys.stdout, "reconfigure", None):
        reconfigure(errors="replace")  # the help has Greek letters, which some terminals lack
    try:
        with warnings.catch_warnings():
            warnings.showwarning = partial(_show_warning, set())
            return _dispatch(command, rest, prog or f"pomdp-gym {command}")
    except (Exception, SystemExit) as error:
        if isinstance(error, SystemExit) and error.code == 2 and not place_in_users_code(error):
            return 2  # tyro has said what is wrong
        if not (isinstance(error, ValueError | OSError | FloatingPointError) or place_in_users_code(error)):
            raise
        print(f"error: {explain(error)}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        return 130


def _dispatch(command: str, args: list[str], prog: str) -> int:
    if command not in COMMANDS:
        raise unknown("command", command, COMMANDS)
    name, _ = COMMANDS[command]
    function = getattr(import_module(f"agents.experiments.commands.{command}"), name)
    if command == "train":
        return function(args, prog)
    from agents.experiments.arguments import call_with_arguments

    return call_with_arguments(function, args, prog) or 0


def _show_warning(shown: set[str], message: Warning | str, *_: Any, **__: Any) -> None:
    """As one line, and once. Python forgets what it has shown whenever a library changes a filter."""
    if (line := " ".join(str(message).split())) not in shown:
        shown.add(line)
        print(f"warning: {line}", file=sys.stderr)
