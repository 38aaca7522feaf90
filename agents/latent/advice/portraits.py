"""What the log shows in each state of a fit, in the log's own terms."""

from __future__ import annotations

import numpy as np
import pandas as pd

from agents.latent.conditional import ConditionalModel
from agents.latent.corpus import Corpus
from agents.latent.messages import drawn_states
from agents.latent.scoring import as_columns


class Portraits:
    """`readings` has each step's, indexed by a state that is drawn for it. Telling columns come first."""

    def __init__(self, model: ConditionalModel, corpus: Corpus, names: tuple[str, ...]) -> None:
        columns, values = as_columns(corpus.episodes)
        is_read = ~np.isnan(values).all(axis=1)
        states = drawn_states(model.tables, corpus, np.random.default_rng(0))
        readings = pd.DataFrame(values[is_read], states[:-1][is_read], [column.name for column in columns])
        self.names, self.categories = names, dict(columns)
        self.shares = np.bincount(
            before := states[corpus.episodes.rows_before], minlength=model.n_states
        ) / len(before)
        ranks = readings.rank()
        telling = ranks.groupby(level=0).transform("mean").var() / ranks.var()
        self.readings = readings[telling.dropna().sort_values(ascending=False, kind="stable").index]

    def typical(self, state: int, most: int = 2) -> list[str]:
        """Of the columns that tell the most."""
        parts = []
        for name, column in self.readings.iloc[self.readings.index == state, :most].items():
            if column.isna().all():
                continue
            if (categories := self.categories[name]) is None:
                parts.append(f"{name} near {float(f'{column.median():.3g}'):,g}")
            else:
                parts.append(f"{name} most often {categories[int(column.mode()[0])]!r}")
        return parts

    def words(self, state: int) -> str:
        """Its name, and its typical readings."""
        parts = *self.typical(state), f"{self.shares[state]:.0%} of the steps"
        return f"{self.names[state]} ({', '.join(parts)})"
