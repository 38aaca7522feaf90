"""The batched simulator as a Gymnasium `VectorEnv`."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
from gymnasium.vector import AutoresetMode, SyncVectorEnv, VectorEnv
from gymnasium.vector.utils import batch_space
from numpy.typing import ArrayLike

from pomdp_gym._checks import MAX_ENVS, whole_number
from pomdp_gym.batch import batch_arguments, make_batch, single_env
from pomdp_gym.env import Model, if_masked

Seeds = Sequence[int | None]
Step = tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, dict]
AUTORESET_MODES = (AutoresetMode.NEXT_STEP, AutoresetMode.SAME_STEP)


class POMDPVectorEnv(VectorEnv):
    """`num_envs` copies of a model, stepped in one compiled call. `gym.make_vec` builds it for our ids.

    `observe` is "observation", "belief", "window" or "state", each as its wrapper shows it. The three
    arguments after it describe the window. By default the step after an episode's end resets that env and
    ignores its action. With `AutoresetMode.SAME_STEP` the step that ends the episode resets the env, and
    `info` holds `final_obs` and `final_info`.
    """

    def __init__(
        self,
        model: Model,
        num_envs: int,
        max_episode_steps: int | None = None,
        observe: str = "observation",
        window_size: int = 4,
        include_actions: bool = True,
        one_hot: bool = False,
        autoreset_mode: AutoresetMode | str = AutoresetMode.NEXT_STEP,
    ) -> None:
        if not any(autoreset_mode in (mode, mode.value) for mode in AUTORESET_MODES):
            raise ValueError(f"autoreset_mode is {autoreset_mode!r}; it should be 'NextStep' or 'SameStep'")
        view = {"window_size": window_size, "include_actions": include_actions, "one_hot": one_hot}
        batch = make_batch(model, num_envs, max_episode_steps, observe=observe, **view)
        self.metadata = {"autoreset_mode": AutoresetMode(autoreset_mode), "render_modes": []}
        self.model, self.num_envs, self.max_episode_steps = model, batch.num_envs, batch.max_episode_steps
        self.single_observation_space, self.single_action_space = batch.observation_space, batch.action_space
        self.observation_space = batch_space(batch.observation_space, self.num_envs)
        self.action_space = batch_space(batch.action_space, self.num_envs)
        self._batch = batch
        self._ended = np.zeros(self.num_envs, bool)

    def reset(
        self, *, seed: int | Seeds | None = None, options: dict | None = None
    ) -> tuple[np.ndarray, dict]:
        """A seed, or a list with one for each env, seeds the one generator that all the envs share.

        `options={"reset_mask": mask}` resets only some of the envs.
        """
        given = (options or {}).get("reset_mask")
        mask = np.ones(self.num_envs, bool) if given is None else np.array(given)
        if mask.shape != (self.num_envs,) or mask.dtype != bool:
            raise ValueError(f"reset_mask is {given!r}; it should be {self.num_envs} booleans")
        super().reset(seed=_shared_seed(seed, self.num_envs))
        self._batch.rng = self.np_random
        if mask.all():
            self._batch.reset()
        else:
            self._batch.restart(np.flatnonzero(mask))
        self._ended[mask] = False
        return self._batch.observations(), self._info(mask)

    def step(self, actions: ArrayLike) -> Step:
        if self.metadata["autoreset_mode"] is AutoresetMode.SAME_STEP:
            return self._step_then_reset(actions)
        return self._step_or_reset(actions)

    @property
    def action_masks(self) -> Callable[[], np.ndarray]:
        """A method that gives the allowed actions, [N, A]. Only a model with masks has it."""
        return if_masked(self.model, self._batch.action_masks)

    def state_features(self) -> np.ndarray:
        """The model's features of each env's true state, [N, F]."""
        return self._batch.state_features()

    def _step_or_reset(self, actions: ArrayLike) -> Step:
        ended = self._ended.nonzero()[0]
        if len(ended) and np.shape(actions)[:1] == self._ended.shape:
            actions = np.array(actions)
            actions[ended] = 0  # ignored, so it need not be valid
        rewards, terminated, truncated = self._batch.step(actions)
        if len(ended):
            self._batch.restart(ended)
            rewards[ended] = terminated[ended] = truncated[ended] = 0
        self._ended = terminated | truncated
        return self._batch.observations(), rewards, terminated, truncated, self._info()

    def _step_then_reset(self, actions: ArrayLike) -> Step:
        rewards, terminated, truncated = self._batch.step(actions)
        ended = terminated | truncated
        final: dict[str, Any] = {}
        if ended.any():
            which, last = np.flatnonzero(ended), np.full(self.num_envs, None, object)
            seen = self._batch.observations()[which]
            for i, observation in zip(which, seen.tolist() if seen.ndim == 1 else seen, strict=True):
                last[i] = observation
            final = {"final_obs": last, "_final_obs": ended.copy()}
            final |= {"final_info": self._info(ended.copy()), "_final_info": ended}
            self._batch.restart(which)
        return self._batch.observations(), rewards, terminated, truncated, final | self._info()

    def _info(self, mask: np.ndarray | None = None) -> dict:
        if mask is None:
            return {"state": self._batch.states.copy(), "_state": np.ones(self.num_envs, bool)}
        return {"state": (self._batch.states.T * mask).T, "_state": mask}


def vector_env(
    model: Model,
    num_envs: int,
    max_episode_steps: int | None,
    autoreset_mode: AutoresetMode | str = AutoresetMode.NEXT_STEP,
    **view: Any,
) -> VectorEnv:
    """A `POMDPVectorEnv`, or Gymnasium's own vector env for a model that samples one step at a time."""
    make = partial(single_env, model, max_episode_steps, **view)
    if batch_arguments(make()) is not None:
        return POMDPVectorEnv(model, num_envs, max_episode_steps, autoreset_mode=autoreset_mode, **view)
    return SyncVectorEnv(
        [make] * whole_number("num_envs", num_envs, most=MAX_ENVS), autoreset_mode=autoreset_mode
    )


def _shared_seed(seed: Any, num_envs: int) -> int | None:
    if np.ndim(seed) == 0:
        return None if seed is None else whole_number("seed", seed, least=0)
    if len(seed) != num_envs:
        raise ValueError(f"seed lists {len(seed)} seeds; it should be one seed, or a list of {num_envs}")
    if all(one is None for one in seed):
        return None
    entropy = [0 if one is None else 1 + whole_number("seed", one, least=0) for one in seed]
    return int(np.random.SeedSequence(entropy).generate_state(1, np.uint64)[0])
