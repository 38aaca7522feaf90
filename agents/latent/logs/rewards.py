"""A log's rewards: their words, and which way they point."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from agents.core.settings import checked
from agents.core.tables import MISSING_NUMBER, heading, is_number, refuse
from agents.latent.logs.cells import name_of
from agents.latent.logs.options import Options
from agents.latent.logs.roles import Roles

_COST = re.compile(r"costs?|kosten|co[uû]ts?|loss(es)?|penalt(y|ies)|expenses?|regret|errors?|downtime")
_TURNED = re.compile(r"rewards?|profit|gain|net|neg(ative|ated)?|minus|sav(ed|ings?)|avoided")


def says_cost(name: str) -> bool:
    words = re.findall(r"[^\W\d_]+", heading(re.sub("(?<=[a-z])(?=[A-Z])", "_", name)))
    return any(map(_COST.fullmatch, words)) and not any(map(_TURNED.fullmatch, words))


def worded(column: pd.Series, reward_values: Mapping[Any, float]) -> pd.Series:
    """The number for each word, or NaN where the cell is missing. The word "" stands for a missing cell."""
    meanings = {
        name_of(word).casefold(): checked(f"the value of {word!r}", x, float)
        for word, x in reward_values.items()
    }
    values = {}
    for line, cell in column.astype(str).fillna("").drop_duplicates().items():
        word = name_of(cell).casefold()
        if word not in meanings and word not in MISSING_NUMBER:
            refuse(column, line, f"reward_values has only {', '.join(map(repr, meanings))}")
        values[cell] = meanings.get(word, meanings.get("", np.nan))
    return column.astype(str).fillna("").map(values).astype(float)


def check_not_words(column: pd.Series) -> None:
    cells = [
        name for cell in column.iloc[:1000].unique() if (name := name_of(cell)).lower() not in MISSING_NUMBER
    ]
    if cells and pd.api.types.is_string_dtype(column.dropna()) and not any(map(is_number, cells)):
        line = (column.map(name_of) == cells[0]).idxmax()
        refuse(column, line, "it should be a number, or give the number for each word in reward_values=")


def read_rewards(measured: pd.DataFrame, roles: Roles, options: Options, cost_is_given: bool) -> np.ndarray:
    """Each row's reward. A cost counts with the other sign."""
    if not roles.payment:
        return np.zeros(len(measured))
    name = roles.payment[0]
    values = measured[name].to_numpy()
    is_negated = roles.cost and not cost_is_given and not (values > 0).any() and (values < 0).any()
    if is_negated or (roles.reward and says_cost(name) and not options.maximize):
        raise ValueError(
            f"{name} may be a cost or a reward. If less of it is better, give cost={name!r}. "
            f"If more is better, give reward={name!r} and maximize=True"
        )
    return 0.0 - values if roles.cost else values
