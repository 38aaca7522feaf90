"""A policy's memory as a `Tracker`."""

import copy
from typing import Any, Self

import numpy as np

from agents.recurrent.actor import make_actor
from agents.recurrent.policy import RecurrentPolicy
from pomdp_gym.trackers import Tracker


class NetworkTracker(Tracker):
    """Its features are the i-state. A row of its state has the fields `i_state` and `memory`.

    It is good until the policy's next update, unless it was made by `frozen`.
    """

    def __init__(self, policy: RecurrentPolicy) -> None:
        policy.set_training_mode(False)
        self.policy, self.size = policy, policy.dynamics.hidden_size
        self._actor = make_actor(policy)
        memory = self._actor.initial
        self._row = np.dtype(
            [("i_state", np.float32, (self.size,)), ("memory", memory.dtype, memory.shape[1:])]
        )

    @classmethod
    def frozen(cls, policy: RecurrentPolicy) -> Self:
        """On a copy of the policy, without what only training needs."""
        left_out = {id(part): None for part in policy.training_state()}
        return cls(copy.deepcopy(policy, left_out))

    def __reduce__(self) -> tuple:
        return type(self), (self.policy,)  # the actor holds closures, so it is made anew

    def start(self, observations: Any) -> np.ndarray:
        n = self.policy.encoder.batch_size(observations)
        if n is None:
            raise ValueError("a tracker takes a batch of observations; for one, give a batch of one")
        memory = self._actor.initial.repeat(n, axis=0)
        return self._advance(memory, observations, self.policy.actions.blank(n), np.zeros(n), first=True)

    def update(self, state: np.ndarray, actions: Any, observations: Any, rewards: Any = None) -> np.ndarray:
        if rewards is None and self.policy.architecture.previous_reward:
            raise ValueError(
                "give rewards, one for each action; an agent with previous_reward=True reads them"
            )
        rewards = np.zeros(len(state)) if rewards is None else np.reshape(rewards, len(state))
        held = self._held(actions, len(state))
        return self._advance(state["memory"].copy(), observations, held, rewards, first=False)

    def features(self, state: np.ndarray) -> np.ndarray:
        return state["i_state"].copy()

    def _held(self, actions: Any, n: int) -> np.ndarray:
        held = self.policy.actions.from_env(actions)
        if len(held) != n:
            raise ValueError(f"found {len(held)} actions for a state of {n} episodes")
        return held

    def _advance(
        self, memory: np.ndarray, observations: Any, actions: np.ndarray, rewards: np.ndarray, first: bool
    ) -> np.ndarray:
        n, encoder = len(memory), self.policy.encoder
        codes = encoder.codes(observations, n)
        encoder.check(codes)
        state = np.empty(n, self._row)
        state["i_state"], state["memory"] = self._actor.advance(
            memory, codes, actions, rewards.astype(np.float32), np.full(n, first)
        )
        return state
