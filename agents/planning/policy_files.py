"""pomdp-solve's policy files: α-vectors in `.alpha`, and a policy graph in `.pg`."""

from __future__ import annotations

import json
import math
import re
from contextlib import suppress
from os import PathLike
from pathlib import Path

import numpy as np

from agents.core.storage import replacing, without_format
from agents.planning.belief import ExactBelief
from agents.planning.controller import FiniteStateController
from agents.planning.graph import policy_graph
from agents.planning.lower_bound import best_vectors
from agents.planning.plan import Plan
from agents.planning.search import solve
from agents.planning.transitions import first_branches
from pomdp_gym.model import POMDP, need_table

MAX_BYTES = 2**30  # the most vectors that a plan holds take about 700 MB as text
IMPOSSIBLE = ("x", "-")  # in place of the node after an observation that cannot follow
NAMES_FORMAT = 1
SOLVER_LINE = re.compile(r"\d+ \d+  (\S+ )+")  # pomdp-solve puts a space after each next node, and we do not
RIVAL_ITERATIONS, RIVAL_MARGIN = 10, 1e-3
UNCONVERGED = (
    "If pomdp-solve stopped before it converged, as with -horizon, the next nodes are those of the epoch "
    "before. Load the .alpha file instead; policy_graph makes a controller of it"
)
Line = tuple[int, list[str]]  # its number, and its words


def save_policy(policy: Plan | FiniteStateController, path: str | PathLike[str]) -> None:
    """Write a plan to an `.alpha` file, or a controller to a `.pg` file, which does not hold its start.

    These formats hold only numbers, so the names go beside the file, in `path` + ".json".
    """
    path = Path(path).expanduser()
    suffix, names = path.suffix.lower(), {}
    if isinstance(policy, Plan) and suffix == ".alpha":
        if policy.horizon is not None:
            raise ValueError(f"cannot write {path}: an .alpha file holds only a plan without a horizon")
        names = _names(policy.model, suffix)
        pairs = zip(policy.actions, policy.vectors.T, strict=True)
        lines = (f"{action}\n{' '.join(map(repr, vector.tolist()))}\n\n" for action, vector in pairs)
    elif isinstance(policy, FiniteStateController) and suffix == ".pg":
        if policy.names is not None:
            names = {"actions": list(policy.names.actions), "observations": list(policy.names.observations)}
        nodes = enumerate(zip(policy.actions, policy.successors, strict=True))
        lines = (f"{node} {action}  {' '.join(map(str, after))}\n" for node, (action, after) in nodes)
    else:
        raise ValueError(
            f"cannot write {path}: a plan goes in an .alpha file, and a controller in a .pg file"
        )
    with replacing(path) as partial, partial.open("w", encoding="utf-8", newline="\n") as file:
        file.writelines(lines)
    with replacing(_names_path(path)) as partial:
        partial.write_text(json.dumps({"format": NAMES_FORMAT, **names}) + "\n", "utf-8")


def load_policy(path: str | PathLike[str], model: POMDP) -> Plan | FiniteStateController:
    """An agent for `model`: a plan from an `.alpha` file, or a controller from a `.pg` file.

    A plan's `lower` is what its vectors claim for the start, and its `upper` is infinite. A controller starts
    at the node whose exact value is best at the start.
    """
    path = Path(path).expanduser()
    need_table(model, "a policy file")
    if (suffix := path.suffix.lower()) not in (".alpha", ".pg"):
        raise ValueError(f"{path} should be an .alpha or a .pg file")
    if path.stat().st_size > MAX_BYTES:
        raise ValueError(f"{path} is larger than the limit of {MAX_BYTES:,} bytes")
    try:
        text = path.read_text("utf-8-sig")
        lines = [(n, words) for n, line in enumerate(text.splitlines(), 1) if (words := line.split())]
        if not lines:
            raise ValueError("the file is empty")
        if _names_path(path).exists():
            _check_names(_names_path(path), _names(model, suffix))
        if suffix == ".alpha":
            return _read_vectors(lines, model)
        graph = _read_graph(lines, model)
        if not _names_path(path).exists():
            _check_converged(graph, model, path, all(map(SOLVER_LINE.fullmatch, text.splitlines())))
        return graph
    except UnicodeDecodeError:
        raise ValueError(f"{path} is not UTF-8 text; save it as UTF-8") from None
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from None


def _names_path(path: Path) -> Path:
    return path.with_name(f"{path.name}.json")


def _names(model: POMDP, suffix: str) -> dict[str, list[str]]:
    """The names of what a file with this suffix numbers."""
    kind, names = (
        ("states", model.state_names) if suffix == ".alpha" else ("observations", model.observation_names)
    )
    return {"actions": list(model.action_names), kind: list(names)}


def _check_names(path: Path, names: dict[str, list[str]]) -> None:
    saved = without_format(json.loads(path.read_bytes()), path, NAMES_FORMAT)
    for kind in names:
        if saved.get(kind, names[kind]) != names[kind]:
            raise ValueError(
                f"it was saved for a model with other {kind}, or with another order of them. Load it with "
                "that model, and evaluate will match it with an env by name. To go by the numbers alone, "
                f"remove {path.name}"
            )


def _check_converged(graph: FiniteStateController, model: POMDP, path: Path, is_solvers: bool) -> None:
    """Until pomdp-solve converges, its next nodes number the vectors of the epoch before, which are lost.

    A converged graph is optimal, so a rival that beats it shows that the links are wrong.
    """
    alpha = path.with_suffix(".alpha")
    plan = None
    with suppress(OSError, ValueError):
        plan = load_policy(alpha, model)
    if not (isinstance(plan, Plan) and np.array_equal(plan.actions, graph.actions)):
        if not is_solvers:
            return
        plan = solve(model, iterations=RIVAL_ITERATIONS)
    value, rival = graph.value(model), policy_graph(plan).value(model)
    if value < rival - RIVAL_MARGIN * abs(rival) - 1e-9:
        raise ValueError(f"this graph is worth {value:.4g}, where {rival:.4g} can be had. {UNCONVERGED}")


def _read_vectors(lines: list[Line], model: POMDP) -> Plan:
    actions, columns = [], []
    for (n, head), (m, words) in zip(lines[::2], lines[1::2], strict=False):
        if len(head) != 1:
            raise ValueError(f"line {n} should hold an action's number alone")
        if len(words) != model.n_states:
            raise ValueError(f"line {m} has {len(words)} values, but the model has {model.n_states} states")
        actions.append(_index(n, "an action", head[0], model.n_actions))
        try:
            columns.append(np.array(words, float))
        except ValueError as error:
            raise ValueError(f"line {m}: {error}") from None
        if not np.isfinite(columns[-1]).all():
            raise ValueError(f"line {m} has a value that is not finite")
    if len(lines) % 2:
        raise ValueError(f"no vector follows line {lines[-1][0]}")
    vectors, first = np.stack(columns, axis=1), first_branches(model)
    lower = float(best_vectors(vectors, len(actions), *first[:3])[1].sum())
    return Plan(ExactBelief(model), lower, math.inf, 0, vectors, np.array(actions))


def _read_graph(lines: list[Line], model: POMDP) -> FiniteStateController:
    actions, successors = np.full(len(lines), -1), np.zeros((len(lines), model.n_observations), np.int64)
    for n, words in lines:
        if len(words) != 2 + model.n_observations:
            expected = f"a node, an action and a next node for each of {model.n_observations} observations"
            raise ValueError(f"line {n} has {len(words)} words; it should have {expected}")
        node = _index(n, "a node", words[0], len(lines))
        if actions[node] >= 0:
            raise ValueError(f"line {n} gives node {node} a second time")
        actions[node] = _index(n, "an action", words[1], model.n_actions)
        if any(word.isdecimal() and int(word) >= len(lines) for word in words[2:]):
            raise ValueError(f"line {n} leads past the last node, {len(lines) - 1}. {UNCONVERGED}")
        successors[node] = [
            node if word.lower() in IMPOSSIBLE else _index(n, "a node", word, len(lines))
            for word in words[2:]
        ]
    if model.discount == 1:
        raise ValueError("the discount is 1; finding the best first node needs a discount below 1")
    return FiniteStateController(actions, successors).started_at_best(model)


def _index(line: int, kind: str, word: str, count: int) -> int:
    if not (word.isdecimal() and int(word) < count):
        raise ValueError(f"line {line} has {word!r} where {kind} from 0 to {count - 1} should be")
    return int(word)
