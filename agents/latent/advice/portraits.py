"""What the log shows in each state of a fit, in the log's own terms."""

from __future__ import annotations

import numpy as np
import pandas as pd

from agents.latent.corpus import Corpus
from agents.latent.fitted import FittedModel
from agents.latent.messages import drawn_states
from agents.latent.scoring import as_columns


class Portraits:
    """`readings` has each step's, indexed by a state that is drawn for it. Telling columns come first."""

    def __init__(self, fitted: FittedModel, corpus: Corpus) -> None:
        columns, values = as_columns(corpus.episodes)
        is_read = ~np.isnan(values).all(axis=1)
        states = drawn_states(fitted.factors, corpus, np.random.default_rng(0))[:-1][is_read]
        readings = pd.DataFrame(values[is_read], states, [column.name for column in columns])
        self.categories = dict(columns)
        self.shares = np.bincount(states, minlength=fitted.factors.n_states) / len(states)
        ranks = readings.rank()
        telling = ranks.groupby(level=0).transform("mean").var() / ranks.var()
        self.readings = readings[telling.dropna().sort_values(ascending=False, kind="stable").index]

    def words(self, state: int) -> str:
        """Its name, and its typical readings."""
        parts = []
        for name, column in self.readings.iloc[self.readings.index == state, :2].items():
            if column.notna().any():
                categories = self.categories[name]
                typical = (
                    f"near {column.median():.3g}"
                    if categories is None
                    else f"most often {categories[int(column.mode()[0])]!r}"
                )
                parts.append(f"{name} {typical}")
        return f"state-{state} ({', '.join([*parts, f'{self.shares[state]:.0%} of the steps'])})"
