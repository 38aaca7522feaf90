"""An exception as one line for the user."""

import sysconfig
import traceback
from functools import cache
from pathlib import Path

_ROOT = Path(__file__).resolve().parents[2]
_NOT_THE_USERS = (_ROOT / "agents", _ROOT / "pomdp_gym", Path(sysconfig.get_path("stdlib")).resolve())


def explain(error: BaseException) -> str:
    """The message, and the line of the user's own code that it came through, if any."""
    if isinstance(error, OSError) and error.strerror:
        text = f"{error.filename}: {error.strerror}" if error.filename else error.strerror
    elif isinstance(error, SystemExit):
        text = f"sys.exit({error.code!r}) was called"
    elif isinstance(error, ValueError | FloatingPointError):
        text = str(error)
    else:
        text = f"{type(error).__name__}: {error}".removesuffix(": ")
    place = place_in_users_code(error)
    return " ".join(f"{text} ({place})".split() if place else text.split())


def place_in_users_code(error: BaseException) -> str | None:
    if isinstance(error, SyntaxError):
        return error.filename
    frames = [f for f in traceback.extract_tb(error.__traceback__) if is_users_file(f.filename)]
    return f"{frames[-1].filename}, line {frames[-1].lineno}, in {frames[-1].name}" if frames else None


def is_users_file(name: str) -> bool:
    """Whether a file is neither ours, nor Python's, nor that of a package which pip copied into place."""
    path = Path(name).resolve()
    if not path.is_file() or any(map(path.is_relative_to, _NOT_THE_USERS)):
        return False
    if {"site-packages", "dist-packages"} & set(path.parts):
        return False
    return not any(path.relative_to(folder).as_posix() in _installed_in(folder) for folder in path.parents)


@cache
def _installed_in(folder: Path) -> set[str]:
    """The files that `pip install --target` put there. The user's own may lie beside them."""
    records = folder.glob("*.dist-info/RECORD")
    return {line.partition(",")[0] for record in records for line in record.read_text("utf-8").splitlines()}
