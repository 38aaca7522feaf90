"""A table's exact belief, as a `Tracker`."""

from __future__ import annotations

from typing import Any

import numpy as np

from pomdp_gym.trackers import Tracker


class TableBelief(Tracker):
    """`POMDP.update_belief` for a batch. The state and the features are the beliefs, [n, S]."""

    def __init__(self, model: Any, is_compiled: bool) -> None:
        self.model, self.size, self._is_compiled = model, model.n_states, is_compiled

    def start(self, observations: Any) -> np.ndarray:
        distinct, rows = np.unique(observations, return_inverse=True)
        if self.model.initial_observation is None and (distinct != self.model.n_observations).any():
            raise ValueError(f"observation {distinct[0]} is impossible at a reset")
        beliefs = [self.model.initial_belief(observation) for observation in distinct.tolist()]
        return np.reshape(beliefs, (-1, self.size))[rows]

    def update(self, state: Any, actions: Any, observations: Any, rewards: Any = None) -> np.ndarray:
        return self.follow(state, actions, observations, rewards, np.zeros(len(state), bool))

    def follow(self, state: Any, actions: Any, observations: Any, rewards: Any, terminated: Any) -> Any:
        model = self.model
        actions, observations = np.asarray(actions, np.int64), np.asarray(observations, np.int64)
        if np.shape(state) != (len(actions), self.size) or actions.shape != observations.shape:
            raise ValueError(f"the state should be one that was returned for {len(actions)} observations")
        if self._is_compiled and len(state) > 1:
            from pomdp_gym.simulator import filter_batch  # loads numba

            table = model.filter_table
            return filter_batch(table, model.n_observations, state, actions, observations, terminated)
        steps = zip(state.copy(), actions.tolist(), observations.tolist(), terminated.tolist(), strict=True)
        return np.reshape([model.update_belief(*step) for step in steps], state.shape)

    def features(self, state: Any) -> np.ndarray:
        return state.astype(np.float32)
