"""The batched simulator as a Gymnasium `VectorEnv`."""

from __future__ import annotations

import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space
from numpy.typing import ArrayLike

from pomdp_gym._checks import whole_number
from pomdp_gym.batch import EnvBatch
from pomdp_gym.model import POMDP


class POMDPVectorEnv(VectorEnv):
    """`num_envs` copies of a model, stepped in one compiled call. `gym.make_vec` builds it for our ids.

    `observe` is "observation", "belief", "window" or "state", each as its wrapper shows it. The last three
    arguments describe the window. The step after an episode's end resets that env and ignores its action.
    """

    def __init__(
        self,
        model: POMDP,
        num_envs: int,
        max_episode_steps: int | None = None,
        observe: str = "observation",
        window_size: int = 4,
        include_actions: bool = True,
        one_hot: bool = False,
    ) -> None:
        batch = EnvBatch(model, num_envs, max_episode_steps, observe, window_size, include_actions, one_hot)
        self.metadata = {"autoreset_mode": AutoresetMode.NEXT_STEP, "render_modes": []}
        self.model, self.num_envs, self.max_episode_steps = model, batch.num_envs, batch.max_episode_steps
        self.single_observation_space, self.single_action_space = batch.observation_space, batch.action_space
        self.observation_space = batch_space(batch.observation_space, self.num_envs)
        self.action_space = batch_space(batch.action_space, self.num_envs)
        self._batch = batch
        self._ended = np.zeros(self.num_envs, bool)

    def reset(self, *, seed: int | None = None, options: dict | None = None) -> tuple[np.ndarray, dict]:
        """One seed serves all the envs. `options={"reset_mask": mask}` resets only some of them."""
        mask = (options or {}).get("reset_mask")
        if mask is not None and (np.shape(mask) != (self.num_envs,) or np.asarray(mask).dtype != bool):
            raise ValueError(f"reset_mask is {mask!r}; it should be {self.num_envs} booleans")
        super().reset(seed=None if seed is None else whole_number("seed", seed, least=0))
        self._batch.rng = self.np_random
        if mask is None or np.all(mask):
            self._batch.reset()
        else:
            self._batch.restart(np.flatnonzero(mask))
        self._ended[slice(None) if mask is None else mask] = False
        return self._batch.observations(), self._info()

    def step(self, actions: ArrayLike) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, dict]:
        rewards, terminated, truncated = self._batch.step(actions)
        ended = self._ended.nonzero()[0]
        if len(ended):
            self._batch.restart(ended)
            rewards[ended] = terminated[ended] = truncated[ended] = 0
        self._ended = terminated | truncated
        return self._batch.observations(), rewards, terminated, truncated, self._info()

    def _info(self) -> dict:
        return {"state": self._batch.states.copy(), "_state": np.ones(self.num_envs, bool)}
