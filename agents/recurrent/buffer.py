"""A rollout's values, advantages and returns, under the names of sb3-contrib's rollout buffer."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np
import torch
from sb3_contrib.common.recurrent.type_aliases import RecurrentRolloutBufferSamples, RNNStates
from torch import Tensor

from agents.core.spaces import mapped
from agents.recurrent.actor import make_actor
from agents.recurrent.policy import RecurrentPolicy
from agents.recurrent.returns import discounted_sums
from agents.recurrent.rollout import Rollout, flatten

LEAST_SLOPE = 0.01  # with γ = 1 and no endings, no constant would do


class RolloutBuffer:
    """Arrays [T, N, ...] in the env's units. `train` reads `advantages`, `returns`, `values` and `log_probs`.

    A callback may change those, or change `rewards` and call `compute_returns_and_advantage`. Unlike in
    sb3-contrib, no value is added to a reward at a time limit, and the arrays are filled when a rollout ends.
    """

    rollout: Rollout

    def __init__(
        self, policy: RecurrentPolicy, n_steps: int, n_envs: int, gamma: float, gae_lambda: float
    ) -> None:
        self.policy, self.buffer_size, self.n_envs = policy, n_steps, n_envs
        self.gamma, self.gae_lambda = gamma, gae_lambda
        self.reset()

    def reset(self) -> None:
        for name in ("rollout", "observations", "actions", "_states"):
            vars(self).pop(name, None)
        self.full, self.pos = False, 0
        blank = np.zeros((6, self.buffer_size, self.n_envs), np.float32)
        self.rewards, self.values, self.log_probs, self.advantages, self.returns, self.episode_starts = blank

    def size(self) -> int:
        return self.pos

    @torch.no_grad()
    def fill(self, rollout: Rollout, bonus: np.ndarray | float, expected: np.ndarray | None) -> None:
        """`bonus` and `expected` are in reward units: see the algorithm's hooks of the same purpose."""
        policy, shape, unit = self.policy, rollout.first.shape, self.policy.reward_unit
        self.rollout, self.full = rollout, True
        self.pos = self.buffer_size = shape[0]
        self.rewards, self.episode_starts = rollout.rewards.copy(), rollout.first.astype(np.float32)
        parameters = policy.actions.parameters(policy.tensor(flatten(rollout.action_outputs)))
        log_probs = policy.actions.log_prob(parameters, policy.tensor(flatten(rollout.actions)))
        self.log_probs = log_probs.cpu().numpy().reshape(shape)
        self.values, self._next_values = (unit * each for each in _values(policy, rollout))
        self._bonus, self._expected = unit * bonus, None if expected is None else unit * expected
        self.compute_returns_and_advantage()

    def compute_returns_and_advantage(self, last_values: Tensor | None = None, dones: Any = None) -> None:
        """GAE. An overridden action says nothing of the policy, so the λ-return is cut there.

        The arguments are SB3's. The rollout knows the last values and the endings itself.
        """
        rollout, own = self.rollout, self.rollout.on_policy
        targets = self.rewards + self._bonus + self.gamma * ~rollout.terminated * self._next_values
        errors = own * (targets - self.values)
        if self._expected is not None:
            errors = np.where(own | np.isnan(self._expected), errors, self._expected - self.values)
        decay = self.gamma * self.gae_lambda * (own & ~rollout.done)
        self.advantages = discounted_sums(errors, decay).astype(np.float32)
        self.returns, self._errors = self.values + self.advantages, errors

    def constant_error(self) -> float:
        """What must be added to all values, in reward units, to make the mean one-step error 0.

        Adding c lowers an error by only (1 − γ) c, so gradient steps alone are slow to find it.
        """
        known = (
            self.rollout.on_policy
            if self._expected is None
            else self.rollout.on_policy | ~np.isnan(self._expected)
        )
        slope = max(LEAST_SLOPE, 1 - self.gamma * (1 - self.rollout.terminated.mean()))
        return float(self._errors.sum() / max(1, known.sum()) / slope / self.policy.reward_unit)

    @cached_property
    def observations(self) -> Any:
        flat = self.policy.encoder.arrays(flatten(self.rollout.codes))
        return mapped(lambda part: part.reshape(*self.rewards.shape, *(part.shape[1:] or (1,))), flat)

    @cached_property
    def actions(self) -> np.ndarray:
        drawn = self.policy.actions.env_tensor(torch.as_tensor(flatten(self.rollout.actions)))
        return drawn.numpy().reshape(*self.rewards.shape, -1)

    @property
    def hidden_states_pi(self) -> np.ndarray:
        """An LSTM's or a GRU's h before each step, [T, layers, N, H]."""
        return self._states[0]

    @property
    def cell_states_pi(self) -> np.ndarray:
        return self._states[1]

    hidden_states_vf, cell_states_vf = hidden_states_pi, cell_states_pi

    @cached_property
    def _states(self) -> list[np.ndarray]:
        rollout, policy = self.rollout, self.policy
        if (rollout.slots < 0).any():
            raise AttributeError("the buffer has a state for each step only with an LSTM or a GRU")
        before = policy.unpacked(np.concatenate([rollout.start.memory, rollout.memories[: -self.n_envs]]))
        state = policy.restarted(before, policy.tensor(rollout.first.ravel()))
        parts = policy.states_of(state, torch.empty(0))[:-1]
        return [
            p.detach().cpu().unflatten(1, self.rewards.shape).transpose(0, 1).numpy()
            for p in (parts[0], parts[-1])
        ]

    def get(self, batch_size: int | None = None) -> Iterator[RecurrentRolloutBufferSamples]:
        """Padded minibatches of whole sequences, for `policy.evaluate_actions` in a `train` of your own."""
        if not self.rollout.masks.all():
            raise ValueError("these samples have no place for action masks; read rollout_buffer.rollout")
        order = torch.randperm(len(self.rollout.sequences.lengths)).numpy()
        for chosen in split(order, self.rewards.size, batch_size):
            yield self._samples(chosen)

    @torch.no_grad()
    def _samples(self, chosen: np.ndarray) -> RecurrentRolloutBufferSamples:
        rollout, policy, tensor = self.rollout, self.policy, self.policy.tensor
        sequences, (env, begin, lengths) = (
            rollout.sequences,
            (column[chosen, None] for column in rollout.bounds),
        )
        time = np.minimum(np.arange(lengths.max()), lengths - 1)
        steps, rows = (
            ((begin + time) * self.n_envs + env).ravel(),
            (sequences.starts[chosen, None] + time).ravel(),
        )
        real = (np.arange(lengths.max()) < lengths).ravel()
        first = tensor(rollout.first.ravel()[steps] & real)
        previous = policy.previous(tensor(sequences.actions[rows]), tensor(sequences.rewards[rows]), first)
        state = policy.unpacked(rollout.start.memory[env[:, 0]])
        states = policy.states_of(state, previous.unflatten(0, time.shape).transpose(0, 1))
        columns: Any = (self.values, self.log_probs, self.advantages, self.returns)
        fields = (
            policy.encoder.observations(tensor(flatten(rollout.codes)[steps])),
            tensor(flatten(self.actions)[steps]).float(),
            *(tensor(column.ravel()[steps] * real) for column in columns),
            RNNStates(states, states),
            first.float(),
            tensor(real).float(),
        )
        return RecurrentRolloutBufferSamples._make(fields)


def split(items: np.ndarray, steps: int, batch_size: int | None) -> list[np.ndarray]:
    """`items`, which hold `steps` steps in all, as minibatches of about `batch_size` steps."""
    return np.array_split(items, min(max(1, round(steps / (batch_size or steps))), len(items)))


def _values(policy: RecurrentPolicy, rollout: Rollout) -> tuple[np.ndarray, np.ndarray]:
    """V at each step and after it, [T, N]. After an episode's last step it follows the last observation."""
    last = rollout.done.copy()
    last[-1] = True
    after = rollout.next_codes[last], rollout.taken[last], rollout.rewards[last]
    memory = rollout.memory_after(np.flatnonzero(last))
    beyond, _ = make_actor(policy).advance(memory, *after, np.zeros(len(memory), bool))
    i_states = policy.tensor(np.concatenate([flatten(rollout.i_states), beyond]))
    if policy.critic is None:
        both = policy.values(i_states).cpu().numpy()
    else:
        states = np.concatenate([flatten(rollout.true_states), rollout.next_true_states[last]])
        both = policy.critic_values(i_states, states).cpu().numpy()
    values = both[: last.size].reshape(last.shape)
    next_values = np.roll(values, -1, axis=0)
    next_values[last] = both[last.size :]
    return values, next_values
