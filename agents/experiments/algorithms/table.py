"""The one table of what `--algo` can name."""

import warnings
from functools import cache
from importlib.metadata import entry_points

from agents.core.settings import unknown
from agents.experiments.algorithms.base import Algorithm
from agents.experiments.algorithms.deep import DeepAlgorithm
from agents.experiments.algorithms.informed import InformedAlgorithm
from agents.experiments.algorithms.latent import LatentAlgorithm
from agents.experiments.algorithms.outside import OutsideAlgorithm
from agents.experiments.algorithms.pasql import PASQLAlgorithm
from agents.experiments.errors import explain
from agents.predictive.settings import ALGORITHMS as DEEP_ALGORITHMS

ENTRY_POINTS = "pomdp_gym.algorithms"
ANY_CLASS = "module:Class"

BUILT_IN: dict[str, type[Algorithm]] = {
    **dict.fromkeys(DEEP_ALGORITHMS, DeepAlgorithm),
    "informed-q": InformedAlgorithm,
    "latent": LatentAlgorithm,
    "pasql": PASQLAlgorithm,
    ANY_CLASS: OutsideAlgorithm,
}


@cache
def algorithms() -> dict[str, type[Algorithm]]:
    """Our entries, then those of other installed packages. A broken package costs only its own."""
    table = dict(BUILT_IN)
    for point in entry_points(group=ENTRY_POINTS):
        try:
            entry = point.load()
            if not (isinstance(entry, type) and issubclass(entry, Algorithm)):
                raise ValueError("it is not a subclass of agents.experiments.Algorithm")
            if table.setdefault(point.name.lower(), entry) is not entry:
                raise ValueError("the name is taken")
        except Exception as error:
            problem = f"the algorithm {point.name} ({point.value}) is left out: {explain(error)}"
            warnings.warn(problem, stacklevel=1)
    return table


def entry_for(name: str) -> type[Algorithm] | None:
    return algorithms().get(ANY_CLASS if ":" in name else name)


def find_algorithm(name: str) -> type[Algorithm]:
    if (entry := entry_for(name)) is None:
        raise unknown("algorithm", name, algorithms())
    return entry
