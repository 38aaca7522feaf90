"""Recognizing an env that its model describes completely."""

from dataclasses import replace
from typing import NamedTuple

import gymnasium as gym
import numpy as np

from agents.tabular.agent_state import AgentState, Window
from pomdp_gym.batch import batch_arguments
from pomdp_gym.model import POMDP

MAX_OBSERVED_STATES = 2048  # showing the state at reset takes a dense [S, S] table


class ModeledEnv(NamedTuple):
    """What the compiled loop and the analysis use in place of an env."""

    model: POMDP
    agent_state: AgentState
    time_limit: int | None


def find_modeled_env(env: gym.Env, agent_state: AgentState) -> ModeledEnv | None:
    """None if the env has no table, or a wrapper that might change its dynamics, rewards or observations."""
    found = batch_arguments(env)
    if found is None or not isinstance(found["model"], POMDP):
        return None
    model, time_limit, observe = found["model"], found["max_episode_steps"], found.get("observe")
    if observe is None:
        return ModeledEnv(model, agent_state, time_limit)
    if observe == "window" and agent_state is None:
        return ModeledEnv(model, Window(found["window_size"], found["include_actions"]), time_limit)
    if observe == "state" and model.n_states <= MAX_OBSERVED_STATES:
        fully_observed = replace(
            model,
            outcomes=model.outcomes._replace(observation=model.outcomes.next_state),
            observation_names=model.state_names,
            initial_observation=np.eye(model.n_states),
        )
        return ModeledEnv(fully_observed, agent_state, time_limit)
    return None
