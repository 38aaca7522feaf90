"""Histories: whole episodes put together from rollouts, and batches of them."""

from typing import NamedTuple

import numpy as np

from agents.recurrent.rollout import Rollout


class History(NamedTuple):
    """L steps. Step t reads `codes[t]` and `actions[t]`, takes `actions[t + 1]`, and meets `codes[t + 1]`."""

    codes: np.ndarray  # [L + 1, K]
    actions: np.ndarray  # [L + 1]
    rewards: np.ndarray  # [L]
    terminated: bool
    fresh: bool  # False for a later piece of a long episode, which goes on from `memory`
    memory: np.ndarray


class Batch(NamedTuple):
    """B histories: φ's inputs padded to [T, B], and their M real steps, one history after another."""

    codes: np.ndarray
    previous_actions: np.ndarray
    fresh: np.ndarray
    memory: np.ndarray
    lengths: np.ndarray
    steps: np.ndarray  # [M], where each step lies in the flattened [T, B]
    actions: np.ndarray
    rewards: np.ndarray
    next_codes: np.ndarray
    terminated: np.ndarray


def batch_of(histories: list[History]) -> Batch:
    codes, actions, rewards, terminated, fresh, memory = zip(*histories, strict=True)
    lengths = np.array([len(each) for each in rewards])
    all_codes, all_actions, n = np.concatenate(codes), np.concatenate(actions), len(histories)
    first = np.cumsum(lengths + 1) - lengths - 1
    padded = first + np.minimum(np.arange(lengths.max())[:, None], lengths)
    history, time = np.nonzero(np.arange(lengths.max()) < lengths[:, None])
    following = first[history] + time + 1
    return Batch(
        all_codes[padded],
        all_actions[padded],
        np.array(fresh),
        np.array(memory),
        lengths,
        time * n + history,
        all_actions[following],
        np.concatenate(rewards),
        all_codes[following],
        np.array(terminated)[history] & (time == lengths[history] - 1),
    )


def finished_histories(rollout: Rollout, unfinished: dict[int, History], limit: int) -> list[History]:
    """The histories that end, or reach `limit` steps, in this rollout. Others wait in `unfinished`."""
    finished = []
    for env, t, length in rollout.sequences.tolist():
        end = t + length
        while t < end:
            so_far = unfinished.pop(env, None) or History(
                rollout.codes[t, env][None],
                rollout.previous_actions[t, env][None],
                np.zeros(0, np.float32),
                False,
                bool(rollout.fresh[t, env]),
                rollout.memory_before[t, env].copy(),
            )
            stop = min(end, t + max(1, limit - len(so_far.rewards)))
            history = so_far._replace(
                codes=np.concatenate([so_far.codes, rollout.next_codes[t:stop, env]]),
                actions=np.concatenate([so_far.actions, rollout.actions[t:stop, env]]),
                rewards=np.concatenate([so_far.rewards, rollout.rewards[t:stop, env]], dtype=np.float32),
                terminated=bool(rollout.terminated[stop - 1, env]),
            )
            if rollout.done[stop - 1, env] or len(history.rewards) >= limit:
                finished.append(history)
            else:
                unfinished[env] = history
            t = stop
    return finished


def pack(histories: list[History]) -> dict[str, np.ndarray]:
    """Histories as a few arrays, for a checkpoint."""
    if not histories:
        return {}
    columns = dict(zip(History._fields, zip(*histories, strict=True), strict=True))
    joined = {name: np.concatenate(columns.pop(name)) for name in ("codes", "actions", "rewards")}
    lengths = np.array([len(history.rewards) for history in histories])
    return joined | {name: np.array(column) for name, column in columns.items()} | {"lengths": lengths}


def unpack(arrays: dict[str, np.ndarray]) -> list[History]:
    if not arrays:
        return []
    lengths = arrays["lengths"]
    columns = (
        np.split(arrays["codes"], np.cumsum(lengths + 1)[:-1]),
        np.split(arrays["actions"], np.cumsum(lengths + 1)[:-1]),
        np.split(arrays["rewards"], np.cumsum(lengths)[:-1]),
        arrays["terminated"].tolist(),
        arrays["fresh"].tolist(),
        arrays["memory"],
    )
    return [History(*fields) for fields in zip(*columns, strict=True)]
