"""Runs the policy in a VecEnv, for every deep agent."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from stable_baselines3.common.vec_env import VecEnv

from agents.recurrent.actions import Actions
from agents.recurrent.actor import Actor
from agents.recurrent.layers import IMPOSSIBLE
from agents.recurrent.policy import RecurrentPolicy
from agents.recurrent.rollout import Cursor, Overrides, Rollout


class CollectedStep(NamedTuple):
    """One step of N envs, just after the env has taken it."""

    before: Cursor
    i_states: np.ndarray
    action_outputs: np.ndarray
    actions: np.ndarray
    env_actions: np.ndarray
    observations: Any
    rewards: np.ndarray
    dones: np.ndarray
    infos: list[dict[str, Any]]


def starting_cursor(policy: RecurrentPolicy, env: VecEnv, observations: Any) -> Cursor:
    """After a reset that showed `observations`."""
    n = env.num_envs
    return Cursor(
        np.ones(n, bool),
        policy.encoder.codes(observations, n),
        policy.actions.blank(n),
        np.zeros(n, np.float32),
        policy.initial_state(n).memory,
        _true_states(env.unwrapped.reset_infos) if policy.privileged else np.zeros(n, np.int32),
    )


def reset_marks(env: VecEnv) -> list[Any]:
    """Objects that are replaced when the `VecEnv` is reset, or when an env inside it is seeded."""
    base = env.unwrapped
    return [*base.reset_infos, *(each.unwrapped._np_random for each in getattr(base, "envs", ()))]


def collect(
    actor: Actor,
    env: VecEnv,
    cursor: Cursor,
    overrides: Overrides,
    keep: np.ndarray,
    rng: np.random.Generator,
    on_step: Callable[[CollectedStep], bool],
) -> tuple[Rollout | None, Cursor]:
    """A step for each row of `keep`, which marks the steps whose memory is wanted afterwards.

    The memory after each sequence's last step is always kept. There is no rollout if `on_step` says stop.
    """
    policy, n = actor.policy, env.num_envs
    encoder, space, privileged = policy.encoder, policy.actions, policy.privileged
    noise, keep = policy.noise(rng, keep.shape), keep.copy()
    has_masks, masks = env.has_attr("action_masks"), np.ones((len(keep) + 1, n, space.n_masks), bool)
    keep[-1] = True
    start = cursor = cursor._replace(memory=actor.restarted(cursor.memory, cursor.first))
    rows, memories = [], []
    for t in range(len(keep)):
        first, codes, previous, paid, memory, states = before = cursor
        i_states, memory = actor.advance(memory, codes, previous, paid, first)
        outputs = actor.action_outputs(i_states)
        forced = overrides.actions[t]
        if has_masks:
            masks[t] = _masks(space, env)
            outputs, forced = np.where(masks[t], outputs, IMPOSSIBLE), _allowed(space, forced, masks[t], rng)
        actions = space.draw(outputs, noise[t])
        np.copyto(actions.T, forced.T, where=overrides.mask[t])
        taken = space.taken(actions)
        observations, rewards, done, infos = env.step(env_actions := space.to_env(taken))
        # A callback may change these in place, so they are read only afterwards.
        go_on = on_step(
            CollectedStep(before, i_states, outputs, actions, env_actions, observations, rewards, done, infos)
        )

        rewards, next_codes, terminated = rewards.astype(np.float32), encoder.codes(observations, n), done
        next_states = _true_states(infos) if privileged else states
        cursor = Cursor(done, next_codes, taken, rewards, memory, next_states)
        if len(ended := done.nonzero()[0]):
            next_codes, terminated, keep[t, ended] = next_codes.copy(), done.copy(), True
            for i in ended:
                next_codes[i] = encoder.codes(infos[i]["terminal_observation"], 1)[0]
                terminated[i] = not infos[i].get("TimeLimit.truncated", False)
            cursor = cursor._replace(memory=actor.restarted(memory, done))
            if privileged:
                cursor = cursor._replace(
                    states=np.where(done, _true_states(env.unwrapped.reset_infos), next_states)
                )
        if not go_on:
            return None, cursor
        memories.append(memory[keep[t]])
        seen = first, codes, states, i_states, outputs, actions, taken
        rows.append((*seen, rewards, next_codes, next_states, terminated, done))
    slots = np.where(keep, keep.cumsum().reshape(keep.shape) - 1, -1)
    columns = (np.array(column) for column in zip(*rows, strict=True))
    rollout = Rollout(
        start, ~overrides.mask, np.concatenate(memories), slots, masks[:-1], masks[1:], *columns
    )
    if has_masks:
        masks[-1] = _masks(space, env)
        rollout.next_masks = masks[1:] & ~rollout.done[..., None]
    encoder.check(rollout.codes)
    encoder.check(rollout.next_codes)
    return rollout, cursor


def _masks(space: Actions, env: VecEnv) -> np.ndarray:
    return space.masks_from_env(env.env_method("action_masks"), env.num_envs)


def _allowed(space: Actions, actions: np.ndarray, masks: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """The actions, with a uniform draw from those allowed in the place of each that is forbidden."""
    drawn = space.draw(np.where(masks, 0, IMPOSSIBLE), space.noise(rng, (len(masks),)))
    return np.where(space.allows(masks, actions), actions.T, drawn.T).T


def _true_states(infos: list[dict[str, Any]]) -> np.ndarray:
    return np.array([info["state"] for info in infos], np.int32)
