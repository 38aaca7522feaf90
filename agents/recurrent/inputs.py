"""The memory's input for symbols, reals and enumerable actions, in one compiled call."""

from typing import NamedTuple

import numpy as np

from agents.recurrent.encoding import CLIP
from pomdp_gym.compiling import njit


class InputLayout(NamedTuple):
    offsets: np.ndarray  # of each symbol's columns
    one_hot_size: int
    levels: np.ndarray  # [2, one_hot_size]: each column when it is clear and when set. Empty: 0 and `gain`.
    mean: np.ndarray
    deviation: np.ndarray
    gain: float
    n_actions: int
    clip: float = CLIP


@njit(cache=True, boundscheck=True)
def array_inputs(
    layout: InputLayout, codes: np.ndarray, actions: np.ndarray, first: np.ndarray
) -> np.ndarray:
    offsets, one_hot_size, levels, mean, deviation, gain, n_actions, clip = layout
    size = one_hot_size + len(mean)
    inputs = np.zeros((len(codes), size + n_actions + 1), np.float32)
    for row in range(len(codes)):
        for column in range(levels.shape[1]):
            inputs[row, column] = levels[0, column]
        for k in range(len(offsets)):
            column = offsets[k] + int(codes[row, k])
            inputs[row, column] = levels[1, column] if levels.size else gain
        for k in range(len(mean)):
            real = (codes[row, len(offsets) + k] - mean[k]) / deviation[k]
            inputs[row, one_hot_size + k] = gain * min(max(real, -clip), clip)
        inputs[row, size + (n_actions if first[row] else actions[row])] = 1
    return inputs
