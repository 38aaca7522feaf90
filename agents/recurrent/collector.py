"""Runs the policy in a VecEnv, for every deep agent."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from stable_baselines3.common.vec_env import VecEnv

from agents.core.lookup import find_any_model
from agents.core.player import fingerprint
from agents.recurrent.actions import Actions
from agents.recurrent.actor import Actor
from agents.recurrent.layers import IMPOSSIBLE
from agents.recurrent.network import PolicyNetwork
from agents.recurrent.policy import RecurrentPolicy
from agents.recurrent.rollout import Cursor, Overrides, Rollout, slots_of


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
        _true_states(policy, env, env.unwrapped.reset_infos),
    )


def reset_marks(env: VecEnv) -> list[Any]:
    """Objects that are replaced when the `VecEnv` is reset, or when an env inside it is seeded."""
    base = env.unwrapped
    return [*base.reset_infos, *(each.unwrapped._np_random for each in getattr(base, "envs", ()))]


def fingerprints(env: VecEnv) -> list[Any]:
    """They change at any reset or step of an env inside it, but cost too much to take at each rollout."""
    return [fingerprint(each) for each in getattr(env.unwrapped, "envs", ())]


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
    noise = policy.noise(rng, keep.shape)
    has_masks = env.has_attr("action_masks")
    masks = np.ones((len(keep) + 1, n, space.n_masks), bool)
    keep = keep.copy()
    keep[-1] = True
    start = cursor = cursor._replace(memory=actor.restarted(cursor.memory, cursor.first))
    rows: list[dict[str, np.ndarray]] = []
    memories = []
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

        rewards = rewards.astype(np.float32)
        next_codes = encoder.codes(observations, n)
        terminated = done.copy()
        next_states = _true_states(policy, env, infos) if privileged else states
        cursor = Cursor(done, next_codes, taken, rewards, memory, next_states)
        if len(ended := done.nonzero()[0]):
            next_codes = next_codes.copy()
            keep[t, ended] = True
            for i in ended:
                next_codes[i] = encoder.codes(infos[i]["terminal_observation"], 1)[0]
                terminated[i] = not infos[i].get("TimeLimit.truncated", False)
            cursor = cursor._replace(memory=actor.restarted(memory, done))
            if privileged:
                restarted = _true_states(policy, env, env.unwrapped.reset_infos)
                cursor = cursor._replace(states=np.where(done, restarted.T, next_states.T).T)
        if not go_on:
            return None, cursor
        memories.append(memory[keep[t]])
        rows.append(
            {
                "first": first,
                "codes": codes,
                "true_states": states,
                "i_states": i_states,
                "action_outputs": outputs,
                "actions": actions,
                "taken": taken,
                "rewards": rewards,
                "next_codes": next_codes,
                "next_true_states": next_states,
                "terminated": terminated,
                "done": done,
            }
        )
    rollout = Rollout(
        **{name: np.array([row[name] for row in rows]) for name in rows[0]},
        on_policy=~overrides.mask,
        masks=masks[:-1],
        next_masks=masks[1:],
        state_size=policy.spec.state_size if privileged else 0,
        start=start,
        memories=np.concatenate(memories),
        slots=slots_of(keep),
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


def _true_states(policy: PolicyNetwork, env: VecEnv, infos: list[dict[str, Any]]) -> np.ndarray:
    """As `Sequences` holds them."""
    if not policy.privileged:
        return np.zeros(len(infos), np.int32)
    states = [info["state"] for info in infos]
    model: Any = find_any_model(env)
    return np.array(states, np.int32) if policy.spec.n_states else model.state_features(states)
