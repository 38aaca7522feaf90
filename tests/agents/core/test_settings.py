import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

import numpy as np
import pytest

from agents.core.settings import Checked, setting


@dataclass(frozen=True)
class Example(Checked):
    period: int = setting(1, least=1, most=10_000)
    step_size: float | None = setting(None, above=0, most=1)
    rate: float | Callable[[float], float] = setting(0.01, least=0)
    clip: float = setting(0.5, above=0, most=math.inf)
    replay: Literal["queues", "prioritized"] = "queues"
    search: bool = False


def test_values_are_held_as_annotated():
    made = Example(period=1e3, step_size=1, rate=np.float32(0.5), clip=math.inf, search=np.True_)
    assert repr(list(vars(made).values())) == "[1000, 1.0, 0.5, inf, 'queues', True]"
    assert Example(rate=abs).rate is abs


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"period": 0}, "period is 0; it should be a whole number, at least 1 and at most 10,000"),
        ({"period": 10**6}, "period is 1,000,000; the limit is 10,000"),
        ({"period": 1.5}, "a whole number"),
        ({"period": True}, "a whole number"),
        ({"period": "3"}, "a whole number"),
        ({"step_size": 0}, "a number, above 0 and at most 1, or None"),
        ({"rate": math.inf}, "a number, at least 0, or a function"),
        ({"clip": math.nan}, "clip is nan"),
        ({"replay": "queue"}, "one of queues, prioritized"),
        ({"search": 1}, "True or False"),
        ({"peroid": 2}, "unknown setting 'peroid'; did you mean period"),
    ],
)
def test_a_bad_value_is_named_with_what_it_should_be(given, message):
    with pytest.raises(ValueError, match=message):
        Example.of(**given)
