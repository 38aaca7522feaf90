"""What a tracker holds and predicts along an episode."""

from collections.abc import Iterator
from typing import Any

import gymnasium as gym
import numpy as np

from agents.analysis.inspection.recording import Playthrough
from pomdp_gym.trackers import Forecast, Tracker, batch_of


def memories(tracker: Tracker, env: gym.Env, episode: Playthrough) -> np.ndarray:
    """The features before each action, [T, size]. Of a finite tracker, a number for each state, [T]."""
    rows = (tracker.features(state)[0] for state, _ in _steps(tracker, env, episode))
    return np.array([hash(row.tobytes()) if tracker.is_finite else row for row in rows])


def forecasts(tracker: Tracker, env: gym.Env, episode: Playthrough) -> Forecast:
    """What the tracker expected to follow each action that was taken, with a row for each."""
    columns = zip(*(tracker.forecast(*step) for step in _steps(tracker, env, episode)), strict=True)
    return Forecast(*(None if column[0] is None else np.concatenate(column) for column in columns))


def _steps(tracker: Tracker, env: gym.Env, episode: Playthrough) -> Iterator[tuple[Any, Any]]:
    """Each action, after the state that it was taken from, as batches of one."""
    observations = [batch_of(env.observation_space, [each]) for each in episode.observations]
    actions = [batch_of(env.action_space, [each]) for each in episode.actions]
    state = tracker.start(observations[0])
    for t, action in enumerate(actions):
        if t > 0:
            state = tracker.update(state, actions[t - 1], observations[t], np.array([episode.rewards[t - 1]]))
        yield state, action
