"""Which way a log's column of rewards points."""

from __future__ import annotations

import re

import numpy as np
import pandas as pd

from agents.core.tables import heading
from agents.latent.logs.options import Options
from agents.latent.logs.roles import Roles

_COST = re.compile(r"costs?|kosten|co[uû]ts?|loss(es)?|penalt(y|ies)|expenses?|regret|errors?|downtime")
_TURNED = re.compile(r"rewards?|profit|gain|net|neg(ative|ated)?|minus|sav(ed|ings?)|avoided")


def says_cost(name: str) -> bool:
    words = re.findall(r"[^\W\d_]+", heading(re.sub("(?<=[a-z])(?=[A-Z])", "_", name)))
    return any(map(_COST.fullmatch, words)) and not any(map(_TURNED.fullmatch, words))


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
