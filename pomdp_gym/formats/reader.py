"""Read a .pomdp or .mdp file into a POMDP."""

import math
from pathlib import Path

import numpy as np

from pomdp_gym.formats.errors import fault
from pomdp_gym.formats.limits import MAX_ENTRIES, misses_one
from pomdp_gym.formats.parser import FIELDS, Parser
from pomdp_gym.formats.table import TooLargeError, WildcardTable
from pomdp_gym.formats.tokens import Tokens
from pomdp_gym.model import MAX_FIRST_OBSERVATIONS, POMDP, Outcomes


def read_text(file: Path) -> POMDP:
    """In a file named .mdp that has no observations, the agent sees the first state as it does the others."""
    try:
        # Comments come in any encoding. Elsewhere a replaced byte is part of no valid word, so it is refused.
        with file.open(encoding="utf-8-sig", errors="replace") as lines:
            return _model(Parser(Tokens(lines, str(file))), file.suffix.lower() == ".mdp")
    except TooLargeError as error:
        message = f"with wildcards expanded, the model passes the limit of {MAX_ENTRIES:,} entries"
        raise fault(str(file), error.line, message) from None


def _model(parsed: Parser, named_mdp: bool) -> POMDP:
    total = parsed.start.sum()
    if misses_one(total, int(np.count_nonzero(parsed.start))):
        raise parsed.tokens.fault(f"start sums to {total:.7g}; it should sum to 1", parsed.start_line)

    rows = np.indices(parsed.transition.shape[:2], dtype=np.int32).reshape(2, -1)
    row, arrival, probability, restart = _distributions(parsed, "T", parsed.transition, rows)
    steps = np.vstack([rows[:, row], arrival], dtype=np.int32)
    if parsed.is_mdp:
        step, seen, chance = np.arange(len(arrival)), arrival, np.ones(len(arrival))
    else:
        if not parsed.uses_oo:  # the format asks that unreachable rows are valid too
            _distributions(parsed, "O", parsed.observation, rows[[0, 1, 1]])
        step, seen, chance, _ = _distributions(parsed, "OO", parsed.observation, steps)
    cells = np.vstack([steps[:, step], seen], dtype=np.int32)
    reward, _ = parsed.reward.read(cells)
    action, state, next_state, observation = cells
    outcomes = Outcomes(
        state,
        action,
        next_state,
        observation,
        probability[step] * chance,
        0 - reward if parsed.costs else reward,
        restart[step],
        np.zeros(len(step), dtype=bool),
    )
    names = parsed.names
    return POMDP(
        outcomes,
        parsed.start / total,
        parsed.discount,
        names["states"],
        names["actions"],
        names["observations"],
        _first_state_shown(parsed) if named_mdp and parsed.is_mdp else None,
    )


def _first_state_shown(parsed: Parser) -> np.ndarray:
    if (n_states := len(parsed.start)) ** 2 > MAX_FIRST_OBSERVATIONS:
        raise parsed.tokens.fault(
            f"a .mdp file shows the first state, so it may have {math.isqrt(MAX_FIRST_OBSERVATIONS):,} "
            f"states; to read all {n_states:,} without that, name it .pomdp",
            parsed.start_line,
        )
    return np.eye(n_states)


def _distributions(
    parsed: Parser, letter: str, table: WildcardTable, rows: np.ndarray
) -> tuple[np.ndarray, ...]:
    """`table.nonzero(rows)`, with each row checked and rescaled to sum to 1."""
    row, column, value, mark = table.nonzero(rows)
    totals, counts = (np.bincount(row, weights, rows.shape[1]) for weights in (value, None))
    for wrong in np.flatnonzero(misses_one(totals, counts))[:1]:
        fields = rows[[0, 2], wrong] if letter == "O" else rows[:, wrong]
        names = (parsed.names[kind][index] for kind, index in zip(FIELDS[letter], fields, strict=False))
        header = f"'{letter}: {' : '.join(names)}'"
        if line := table.last_line(rows[:, wrong]):
            raise parsed.tokens.fault(
                f"the row {header} sums to {totals[wrong]:.7g}; it should sum to 1", line
            )
        raise parsed.tokens.fault(f"the file ends without giving the row {header}")
    return row, column, value / totals[row], mark
