"""Read a .pomdp file into a POMDP."""

from pathlib import Path

import numpy as np

from pomdp_gym.formats.errors import fault
from pomdp_gym.formats.limits import MAX_ENTRIES
from pomdp_gym.formats.parser import FIELDS, Parser
from pomdp_gym.formats.table import TooLargeError, WildcardTable
from pomdp_gym.formats.tokens import Tokens
from pomdp_gym.model import POMDP, Outcomes

# A row may miss 1 by as much as rounding each entry to three decimals explains, up to a cap.
ROUNDING, MAX_MISS = 0.0005, 0.005


def read_text(file: Path) -> POMDP:
    try:
        # Comments come in any encoding. Elsewhere a replaced byte is part of no valid word, so it is refused.
        with file.open(encoding="utf-8-sig", errors="replace") as lines:
            return _model(Parser(Tokens(lines, str(file))))
    except TooLargeError as error:
        message = f"with wildcards expanded, the model passes the limit of {MAX_ENTRIES:,} entries"
        raise fault(str(file), error.line, message) from None


def _model(parsed: Parser) -> POMDP:
    total = parsed.start.sum()
    if _misses(total, int(np.count_nonzero(parsed.start))):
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
    )


def _distributions(
    parsed: Parser, letter: str, table: WildcardTable, rows: np.ndarray
) -> tuple[np.ndarray, ...]:
    """`table.nonzero(rows)`, with each row checked and rescaled to sum to 1."""
    row, column, value, mark = table.nonzero(rows)
    totals, counts = (np.bincount(row, weights, rows.shape[1]) for weights in (value, None))
    for wrong in np.flatnonzero(_misses(totals, counts))[:1]:
        fields = rows[[0, 2], wrong] if letter == "O" else rows[:, wrong]
        names = (parsed.names[kind][index] for kind, index in zip(FIELDS[letter], fields, strict=False))
        header = f"'{letter}: {' : '.join(names)}'"
        if line := table.last_line(rows[:, wrong]):
            raise parsed.tokens.fault(
                f"the row {header} sums to {totals[wrong]:.7g}; it should sum to 1", line
            )
        raise parsed.tokens.fault(f"the file ends without giving the row {header}")
    return row, column, value / totals[row], mark


def _misses(totals: np.ndarray, counts: np.ndarray | int) -> np.ndarray:
    return np.abs(totals - 1) > np.minimum(ROUNDING * counts, MAX_MISS) + 1e-12
