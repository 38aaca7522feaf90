"""Runs the policy in a VecEnv, for A2C and PPO alike."""

from collections.abc import Callable
from typing import Any

import numpy as np
from stable_baselines3.common.vec_env import VecEnv

from agents.recurrent.actor import Actor
from agents.recurrent.policy import MlpLstmPolicy
from agents.recurrent.rollout import Rollout

# Where each env stands between rollouts: fresh, codes, previous actions and memory.
Position = tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]


def starting_position(policy: MlpLstmPolicy, observations: Any, n: int) -> Position:
    state = policy.initial_state(n)
    return np.ones(n, bool), policy.encoder.codes(observations, n), state.previous_action, state.memory


def collect(
    policy: MlpLstmPolicy,
    env: VecEnv,
    position: Position,
    forced: np.ndarray,
    rng: np.random.Generator,
    on_step: Callable[[dict[str, Any]], bool],
) -> tuple[Rollout | None, Position]:
    """A step for each row of `forced`, whose actions override the policy's unless they are −1.

    There is no rollout if `on_step` says stop.
    """
    actor, encoder, n, n_actions = Actor(policy), policy.encoder, env.num_envs, policy.actions.n
    noise = rng.gumbel(size=(*forced.shape, n_actions))  # the largest of logits plus this is a sample
    noise[forced[..., None] == np.arange(n_actions)] = np.inf
    fresh, codes, previous, before = position
    before = np.where(fresh[:, None, None], actor.initial, before)
    rows = []
    for t in range(len(forced)):
        inputs = encoder.inputs(codes, previous, n_actions)
        i_states, memory = actor.advance(inputs, before)
        logits = actor.logits(i_states)
        actions = (logits + noise[t]).argmax(axis=1)
        env_actions = policy.actions.to_env[actions]
        observations, rewards, done, infos = env.step(env_actions)
        seen = (fresh, codes, previous, inputs, before, memory, i_states, logits, actions, rewards)
        fresh, codes, previous, before = done, encoder.codes(observations, n), actions, memory
        next_codes, terminated = codes, done
        if done.any():
            next_codes, terminated = codes.copy(), done.copy()
            for i in np.flatnonzero(done):
                next_codes[i] = encoder.codes(infos[i]["terminal_observation"], 1)[0]
                terminated[i] = not infos[i].get("TimeLimit.truncated", False)
            previous = np.where(done, n_actions, actions)
            before = np.where(done[:, None, None], actor.initial, memory)
        rows.append((*seen, next_codes, terminated, done))
        step = {
            "new_obs": observations,
            "actions": env_actions,
            "rewards": rewards,
            "dones": done,
            "infos": infos,
        }
        if not on_step(step):
            return None, (fresh, codes, previous, before)
    rollout = Rollout(forced < 0, *(np.array(column) for column in zip(*rows, strict=True)))
    encoder.check(rollout.next_codes)
    return rollout, (fresh, codes, previous, before)
