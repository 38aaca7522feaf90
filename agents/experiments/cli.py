"""The `pomdp-gym` command."""

import os
import sys
from collections.abc import Sequence
from importlib import import_module

from agents.experiments.errors import explain
from agents.experiments.values import unknown

# Each command's function and summary. Its file, commands/NAME.py, is loaded only when it is asked for.
COMMANDS = {
    "train": ("train", "Train agents: one run, or a sweep that can be stopped and continued"),
    "evaluate": ("evaluate", "Evaluate a run's agent, on its own env or on another"),
    "report": ("report", "Write the learning curves and the table of a folder of runs"),
    "solve": ("solve", "Plan in an env's model, and bound its value"),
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
    # One thread a process, here and in the workers, which inherit this: the count changes the rounding.
    os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1", MKL_NUM_THREADS="1")
    try:
        return _dispatch(command, rest, prog or f"pomdp-gym {command}")
    except (ValueError, OSError) as error:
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
    import tyro

    tyro.cli(function, args=args, prog=prog)
    return 0
