"""A bonus that leads Q-learning to what it has seldom seen."""

import numpy as np

from agents.recurrent.encoding import Encoder
from agents.recurrent.sequences import Sequences

KNOWN = 1000  # histories


class Novelty:
    """Pays 1 / √N for a symbol's first showing in a history, where N noticed histories have shown it.

    That is the bonus of MBIE-EB (Strehl and Littman, 2008), but once in a history: it pays more for a tour
    than for a stay, and a tour puts a cue and the reward that it foretells into the same history.
    As in R-max, a symbol is at last `KNOWN` and pays nothing, so the bonus leaves no bias in the policy.
    An observation of several symbols gets the mean over them. Reals and pictures get nothing.
    """

    def __init__(self, encoder: Encoder, counts: np.ndarray) -> None:
        """`counts` has N for each one-hot column, from 1, and is changed in place."""
        self.encoder, self.counts = encoder, counts

    def notice(self, sequences: Sequences) -> None:
        np.add.at(self.counts, self._first_showings(sequences)[1], 1)

    def bonuses(self, sequences: Sequences) -> np.ndarray:
        """For each step, by the counts as they are now, so that a replayed bonus is never stale."""
        rows, columns = self._first_showings(sequences)
        counts = self.counts[columns]
        totals = np.bincount(rows, (counts < KNOWN) * counts**-0.5, len(sequences.codes))
        return totals[sequences.later_rows()] / max(self.encoder.n_symbols, 1)

    def _first_showings(self, sequences: Sequences) -> tuple[np.ndarray, np.ndarray]:
        """Their rows, and their one-hot columns."""
        columns = sequences.codes[:, : self.encoder.n_symbols].astype(np.int64) + self.encoder.offsets
        owners = np.arange(len(sequences.lengths)).repeat(sequences.lengths + 1)
        _, firsts = np.unique(owners[:, None] * len(self.counts) + columns, return_index=True)
        rows, parts = np.divmod(firsts, max(columns.shape[1], 1))
        return rows, columns[rows, parts]
