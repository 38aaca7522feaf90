"""The actions of a discrete space as one list, in which a policy picks a position."""

from typing import Any

import numpy as np
from gymnasium import spaces


class ActionList:
    """All actions of a Discrete or MultiDiscrete space, the last part varying fastest, or some in `order`."""

    def __init__(self, space: Any, order: Any = slice(None)) -> None:
        sizes = np.ravel(space.n if isinstance(space, spaces.Discrete) else space.nvec)
        self.space, self.sizes = space, sizes
        digits = np.indices(sizes.tolist()).reshape(len(sizes), -1).T[order]
        self.values = digits.reshape(-1, *space.shape) + space.start  # as the env takes them
        # As in sb3-contrib, a mask holds the parts of an action side by side.
        self.places, self.mask_size = digits + sizes.cumsum() - sizes, int(sizes.sum())

    def __getitem__(self, position: int) -> Any:
        """One action, as a simulator takes it: an int, or an array with a number for each part."""
        return int(self.values[position]) if self.values.ndim == 1 else self.values[position]

    def allowed(self, masks: Any, n: int) -> np.ndarray:
        """[n, A], from the masks of n envs. None allows everything."""
        if masks is None:
            return np.ones((n, len(self.values)), bool)
        if np.size(masks) != n * self.mask_size:
            raise ValueError(f"action_masks has shape {np.shape(masks)}; it should be {n, self.mask_size}")
        return np.logical_and.reduce(np.asarray(masks, bool).reshape(n, -1)[:, self.places], axis=2)
