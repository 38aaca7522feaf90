"""What an agent holds and predicts at each step of an episode, for the kinds of agent that show it."""

from typing import Any, NamedTuple

import numpy as np

from agents.experiments.inspection.recording import Playthrough
from agents.latent import LatentAgent
from agents.tabular import PASQL


class Readout(NamedTuple):
    """A row for each action. Predictions are of what follows the action that was taken."""

    memory: np.ndarray  # [T, H] numbers, or [T] whole numbers for a table's rows
    observations: np.ndarray | None = None  # [T, O]
    rewards: np.ndarray | None = None  # [T]


def read_out(agent: Any, episode: Playthrough) -> Readout | None:
    """None for an agent whose state is its own secret."""
    if isinstance(agent, LatentAgent):
        return _latent(agent, episode)
    if isinstance(agent, PASQL):
        return _tabular(agent, episode)
    return _traced(agent, episode) if hasattr(agent, "trace") else None


def _traced(agent: Any, episode: Playthrough) -> Readout:
    rewards = {"rewards": episode.rewards} if hasattr(agent, "with_reward") else {}
    trace, steps = agent.trace(episode.observations, episode.actions, **rewards), len(episode.actions)
    if not hasattr(agent.action_space, "n"):
        return Readout(trace.i_states[:steps])
    taken = np.arange(steps), np.subtract(episode.actions, agent.action_space.start)
    predictions = (trace.observation_probabilities, trace.rewards)
    return Readout(trace.i_states[:steps], *(None if p is None else p[taken] for p in predictions))


def _latent(agent: LatentAgent, episode: Playthrough) -> Readout:
    model, state, rows = agent.model, None, []
    for observation, action in zip(episode.observations, episode.actions, strict=False):
        state = agent.predict(observation, state)[1]._replace(actions=np.array([action]))
        belief, number = state.beliefs[0], action - agent.env.action_space.start  # type: ignore[attr-defined]
        memory = np.append(belief, np.log(belief + 1e-3))  # a softmax needs logarithms to give it back
        rows.append(
            (memory, model.predict_observation(belief, number), belief @ model.expected_reward[:, number])
        )
    return Readout(*map(np.array, zip(*rows, strict=True)))


def _tabular(agent: PASQL, episode: Playthrough) -> Readout:
    state, rows = None, []
    for observation, action in zip(episode.observations, episode.actions, strict=False):
        phase, agent_state, _ = agent.predict(observation, state, deterministic=True)[1]
        state = phase, agent_state, np.asarray(action)
        rows.append(agent_state * agent.period + phase)
    return Readout(np.array(rows, np.int64))
