"""A policy written by pomdp-gym. It needs only numpy.

    policy = Policy()
    action = policy.start(observation)
    action = policy.step(action, observation, reward)

Observations and actions are the env's own. If the env has masks, give `action_masks=` to both methods.
"""

from __future__ import annotations

import base64
import io
import json
import math
from functools import cache
from typing import Any

import numpy as np

ARRAYS = ""  # an .npz file


class Policy:
    """Unless it is `deterministic`, it samples as the agent does: from `seed` or numpy's global generator."""

    def __init__(self, deterministic: bool = False, seed: int | None = None) -> None:
        self._about, self._constants, self._initial = _stored()
        self._rng: Any = np.random if seed is None else np.random.default_rng(seed)
        self.deterministic = deterministic
        self.memory: list[np.ndarray] | None = None

    def start(self, observation: Any, action_masks: Any = None) -> Any:
        """Begin an episode, and return its first action."""
        return self._act(self._initial, observation, self._about["blank"], 0.0, True, action_masks)

    def step(self, action: Any, observation: Any, reward: Any = None, action_masks: Any = None) -> Any:
        """The next action. `action` is the one that was really taken, and the others followed it."""
        if self.memory is None:
            raise ValueError("call start() first")
        return self._act(self.memory, observation, action, reward, False, action_masks)

    def _act(self, memory: list, observation: Any, action: Any, reward: Any, first: bool, masks: Any) -> Any:
        about = self._about
        inputs = [_checked("observation", observation, part) for part in about["observation"]]
        inputs.append(_checked("action", action, about["action"]))
        inputs += [np.array([np.nan if reward is None else reward], np.float32), np.array([first])]
        if about["mask_size"]:
            inputs.append(self._masks(masks))
        if about["noise_size"]:
            inputs.append(self._noise())
        with np.errstate(all="ignore"):
            chosen, preferences, *memory = _step(self._constants, *inputs, *memory)
        if not preferences.max() > -np.inf:  # NaN fails too
            raise ValueError(
                "no action follows: the observation is NaN or impossible in the agent's model, the agent "
                "reads rewards and got none, or the masks allow none of its actions"
            )
        self.memory = memory
        return chosen[0].copy() if chosen.ndim > 1 else chosen.item()

    def _masks(self, masks: Any) -> np.ndarray:
        size = self._about["mask_size"]
        if masks is None and not self._about["needs_masks"]:
            return np.ones((1, size), bool)
        if masks is None or np.size(masks) != size:
            raise ValueError(f"action_masks is {masks}; give the env's {size} flags")
        return np.asarray(masks, bool).reshape(1, size)

    def _noise(self) -> np.ndarray:
        shape = 1, self._about["noise_size"]
        if self.deterministic:
            return np.zeros(shape, np.float32)
        draw = self._rng.gumbel if self._about["mask_size"] else self._rng.normal
        return draw(size=shape).astype(np.float32)


@cache
def _stored() -> tuple[dict[str, Any], list[np.ndarray], list[np.ndarray]]:
    with np.load(io.BytesIO(base64.b64decode(ARRAYS)), allow_pickle=False) as file:
        about, arrays = json.loads(str(file["about"])), [file[f"arr_{i}"] for i in range(len(file.files) - 1)]
    return about, arrays[about["memories"] :], arrays[: about["memories"]]


def _checked(name: str, value: Any, part: dict[str, Any]) -> np.ndarray:
    """One part of a value, as a batch of one."""
    try:
        for key in part["path"]:
            value = value[key]
    except (KeyError, IndexError, TypeError):
        raise ValueError(f"the {name} lacks the part {part['path']}") from None
    array, shape = np.asarray(value), tuple(part["shape"])
    if array.ndim == 3 and array.shape != shape:  # a picture, whose channels the agent keeps first
        array = array.transpose(2, 0, 1)
    fits = array.shape == shape and array.dtype.kind in "biuf"
    if fits and part["bounds"]:
        entries = zip(array.ravel().tolist(), *part["bounds"], strict=True)
        fits = all(low <= entry <= high and entry % 1 == 0 for entry, low, high in entries)
    if not fits:
        raise ValueError(f"the {name} {value!r} is not in {part['space']}")
    return array.astype(part["dtype"])[None]


def _layer_norm(x: np.ndarray, n_axes: int, epsilon: float) -> np.ndarray:
    axes, count = tuple(range(-n_axes, 0)), math.prod(x.shape[-n_axes:])
    if count == x.size:  # the usual case, and twice as fast
        x = x - float(x.sum()) / count
        return x * (float(np.vdot(x, x)) / count + epsilon) ** -0.5
    x = x - x.sum(axes, keepdims=True) / count
    return x / np.sqrt((x * x).sum(axes, keepdims=True) / count + epsilon)


def _log_softmax(x: np.ndarray, axis: int) -> np.ndarray:
    x = x - x.max(axis, keepdims=True)
    return x - np.log(np.exp(x).sum(axis, keepdims=True))


def _erfc(x: np.ndarray) -> np.ndarray:
    return np.fromiter(map(math.erfc, x.ravel().tolist()), x.dtype).reshape(x.shape)


def _scattered(x: np.ndarray, axis: int, index: np.ndarray, values: Any) -> np.ndarray:
    x = x.copy()
    if x.size == x.shape[axis] and np.isscalar(values):  # a one-hot row, and many times faster
        x.put(index, values)
    else:
        np.put_along_axis(x, index, values, axis)
    return x


def _convolved(x: np.ndarray, weight: np.ndarray, stride: list[int], padding: list[int]) -> np.ndarray:
    x = np.pad(x, [(0, 0), (0, 0), *zip(padding, padding, strict=True)])
    windows = np.lib.stride_tricks.sliding_window_view(x, weight.shape[2:], (2, 3))
    windows = windows[:, :, :: stride[0], :: stride[1]]
    return np.tensordot(windows, weight, ((1, 4, 5), (1, 2, 3))).transpose(0, 3, 1, 2)


def _step(c: list[np.ndarray], *inputs: np.ndarray) -> list[np.ndarray]:
    raise NotImplementedError("export writes this function")
