"""What the agent sees in the flat model: the fully observable states, then the observation variables."""

import math

import numpy as np

from pomdp_gym.formats.limits import MAX_COUNT, MAX_ENTRIES
from pomdp_gym.formats.pomdpx.variables import Role, Variables, combinations, joined
from pomdp_gym.model import MAX_FIRST_OBSERVATIONS


class FlatObservations:
    """At reset only the observable states are seen, so each of their possible starts has a symbol of its own.

    Those symbols come last. They are not needed where the observation variables have a single value.
    """

    def __init__(self, variables: Variables, start: np.ndarray) -> None:
        observable = [variable for variable in variables.of(Role.CURRENT) if variable.observable]
        sensors, self._n_readings = variables.of(Role.OBSERVATION), variables.count(Role.OBSERVATION)
        states = np.arange(len(start))
        self._shown = np.zeros_like(states)  # by each state, as a flat index over the observable variables
        for variable in observable:
            self._shown = self._shown * variable.size + states // variable.stride % variable.size
        n_later = math.prod(variable.size for variable in observable) * self._n_readings
        starts = np.unique(self._shown[start > 0]) if observable and self._n_readings > 1 else states[:0]
        count = n_later + len(starts)
        for what, size, limit in (
            ("the number of observations", count, MAX_COUNT),
            ("observations × actions", count * variables.count(Role.ACTION), MAX_ENTRIES),
            ("states × observations", count * len(start) * bool(observable), MAX_FIRST_OBSERVATIONS),
        ):
            if size > limit:
                raise variables.section.fault(
                    f"counting fullyObs states, {what} is {size:,}; the limit is {limit:,}"
                )

        marker, shown_parts = "start", combinations(observable)
        while any(marker in variable.values for variable in sensors):
            marker += "_"
        parts = combinations(observable + sensors) + [(*shown_parts[i], marker) for i in starts]
        self.names = joined(parts) if observable or sensors else ("none",)

        self.at_reset: np.ndarray | None = None
        if observable:
            first = self.index(states, np.zeros_like(states))
            if len(starts):
                first[start > 0] = n_later + np.searchsorted(starts, self._shown[start > 0])
            self.at_reset = np.zeros((len(start), count))
            self.at_reset[states, first] = 1

    def index(self, state: np.ndarray, reading: np.ndarray) -> np.ndarray:
        """The observation on arriving in `state`, where `reading` is the flat index of the variables."""
        return self._shown[state] * self._n_readings + reading
