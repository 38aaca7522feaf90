"""The recurrent policy as users call it: `predict`, and the state that it hands back."""

from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from agents.memory.states import tensors_of
from agents.recurrent.actor import Actor
from agents.recurrent.contrib import NEEDS_REWARD, ContribPolicy
from agents.recurrent.layers import masked


class RecurrentState(NamedTuple):
    """What `predict` hands back, with a row for each env. None stands for what is not known."""

    memory: np.ndarray
    previous_action: np.ndarray | None = None
    previous_reward: np.ndarray | None = None


class RecurrentPolicy(ContribPolicy):
    """Takes the fields of `Architecture` as keywords."""

    def initial_state(self, n: int) -> RecurrentState:
        return RecurrentState(self.initial_memory(n))

    @torch.no_grad()
    def predict(  # type: ignore[override]
        self,
        observation: Any,
        state: Any = None,
        episode_start: Any = None,
        deterministic: bool = False,
        action_masks: Any = None,
    ) -> tuple[np.ndarray, RecurrentState]:
        i_states, memory = self._perceive(observation, state, episode_start)
        outputs = self.action_outputs(i_states)
        if action_masks is not None:
            outputs = masked(outputs, self.actions.masks_from_env(action_masks, len(outputs)))
        chosen = self.actions.taken(self.choose(outputs, deterministic).cpu().numpy())
        for_env, batched = self.actions.to_env(chosen), self.encoder.batch_size(observation) is not None
        return for_env if batched else for_env.squeeze(0), RecurrentState(memory, chosen)

    def _perceive(self, observation: Any, state: Any, episode_start: Any) -> tuple[Tensor, np.ndarray]:
        """The i-states [N, H] and the packed memory after one more observation."""
        if isinstance(observation, tuple) and len(observation) == 2 and isinstance(observation[1], dict):
            raise ValueError("predict was given (observation, info); unpack what env.reset() returns")
        self.set_training_mode(False)
        codes = self.encoder.codes(observation, n := self.encoder.batch_size(observation) or 1)
        self.encoder.check(codes)
        first = np.broadcast_to(False if episode_start is None else episode_start, n).astype(bool)
        memory, actions, rewards = self._checked(state, n)
        no_previous = first | (actions is None)
        if self.architecture.previous_reward and rewards is None and not no_previous.all():
            raise ValueError(NEEDS_REWARD)
        actions = self.actions.blank(n) if actions is None else actions
        rewards = np.zeros(n, np.float32) if rewards is None else rewards
        actor = Actor(self)
        i_states, memory = actor.advance(actor.restarted(memory, first), codes, actions, rewards, no_previous)
        return self.tensor(i_states), memory

    def with_action(self, state: Any, action: Any) -> Any:
        """The state to pass on when the env was given `action` in place of the proposed one."""
        if isinstance(state[0], Tensor):
            return *state[:-1], self._after(self._held(action))[None]
        return RecurrentState(*state)._replace(previous_action=self.actions.from_env(action))

    def with_reward(self, state: Any, reward: Any) -> Any:
        """The state to pass on after a step that paid `reward`. Only `previous_reward=True` needs it."""
        rewards = np.array(reward, np.float32).ravel()
        if not isinstance(state[0], Tensor):
            return RecurrentState(*state)._replace(previous_reward=rewards)
        previous = state[-1].clone()
        if self.architecture.previous_reward:
            previous[..., -1] = self.reward_feature(self.tensor(rewards))
        return *state[:-1], previous

    def _checked(self, state: Any, n: int) -> RecurrentState:
        """Takes sb3-contrib's (h, c) too."""
        initial = self.initial_state(n)
        if state is None:
            return initial
        try:
            parts = [None if part is None else np.asarray(part) for part in state]
            if self._is_lstm() and len(parts) == 2 and np.ndim(parts[1]) == 3:  # type: ignore[arg-type]
                memory = tensors_of(self.memory_of(tuple(map(self.tensor, parts)))[0])  # type: ignore[arg-type]
                parts = [self.layout.pack(memory[0])]
            packed, actions, rewards = RecurrentState(*parts)  # type: ignore[arg-type]
            if actions is not None:
                actions = actions.astype(self.actions.dtype).reshape(n, *self.actions.shape)
                self.actions.check(actions)
            rewards = None if rewards is None else rewards.astype(np.float32).reshape(n)
            if packed.shape != initial.memory.shape:
                raise ValueError(f"its memory has shape {packed.shape}, and not {initial.memory.shape}")
        except (AttributeError, TypeError, ValueError) as error:
            raise ValueError(
                f"the state should be None, one that predict returned for {n} observations, or "
                f"policy.initial_state({n}): {error}"
            ) from error
        return RecurrentState(packed.astype(initial.memory.dtype, copy=False), actions, rewards)
