"""The methods of sb3-contrib's recurrent policy, on tensors."""

from typing import Any

import torch
from sb3_contrib.common.recurrent.type_aliases import RNNStates
from stable_baselines3.common.distributions import Distribution
from torch import Tensor

from agents.memory import LSTM
from agents.memory.states import tensors_of, where
from agents.recurrent.actions import ContinuousActions
from agents.recurrent.network import PolicyNetwork

States = tuple[Tensor, ...]
NEEDS_REWARD = (
    "this agent reads the previous reward, which predict is not given; after each step pass on "
    "agent.with_reward(state, reward), as agents.evaluate does"
)


class ContribPolicy(PolicyNetwork):
    """As there, observations are n sequences of equal length, end to end, and states have n on axis 1.

    States are the memory's tensors, which are (h, c) for an LSTM, and then one more, [steps, n, P], with what
    the memory reads of the previous step. Without that last one, there was no previous step.
    """

    @property
    def lstm_hidden_state_shape(self) -> tuple[int, ...]:
        return tuple(self.initial_states(1)[0].shape)

    def initial_states(self, n: int) -> States:
        """The states of n episodes before their first observation."""
        return self.states_of(self.dynamics.initial_state(n), self._nothing(n)[None])

    def states_of(self, state: Any, previous: Tensor) -> States:
        """From the memory's own state."""
        tensors = [t.transpose(0, 1) if t.ndim > 2 else t[None] for t in tensors_of(state)]
        return *(tensors[0].chunk(2) if self._is_lstm() else tensors), previous

    def memory_of(self, states: States) -> tuple[Any, Tensor]:
        """The inverse of `states_of`."""
        n = states[0].shape[1] if states and states[0].ndim > 1 else 1
        *wanted, nothing = self.initial_states(n)
        given, previous = states[: len(wanted)], states[len(wanted) :]
        if [each.shape for each in given] != [each.shape for each in wanted] or len(previous) > 1:
            raise ValueError(
                f"the states have the shapes {[tuple(each.shape) for each in states]}, and should begin "
                f"with {[tuple(each.shape) for each in wanted]}, as from policy.initial_states({n})"
            )
        tensors = [each.to(like.dtype) for each, like in zip(given, wanted, strict=True)]
        pairs = zip([torch.cat(tensors)] if self._is_lstm() else tensors, self.layout.shapes, strict=True)
        state = self.layout.state([t.transpose(0, 1) if len(shape) > 1 else t[0] for t, shape in pairs])
        return state, previous[0] if previous else nothing

    def forward(
        self, obs: Any, lstm_states: RNNStates, episode_starts: Tensor, deterministic: bool = False
    ) -> tuple[Tensor, Tensor, Tensor, RNNStates]:
        """Actions, values, log-probabilities and the next states. `torch.export` can take it."""
        i_states, state = self._i_states(obs, lstm_states.pi, episode_starts)
        outputs = self.action_outputs(i_states)
        chosen = self.choose(outputs, deterministic)
        log_prob = self.actions.log_prob(self.actions.parameters(outputs), chosen)
        states = self.states_of(state, self._after(chosen)[None])
        return (
            self.actions.env_tensor(chosen),
            self._env_values(i_states),
            log_prob,
            RNNStates(states, states),
        )

    def evaluate_actions(
        self, obs: Any, actions: Tensor, lstm_states: RNNStates, episode_starts: Tensor
    ) -> tuple[Tensor, Tensor, Tensor]:
        """Values, the log-probabilities of `actions`, and entropies."""
        held = self._held(actions)
        i_states, _ = self._i_states(obs, lstm_states.pi, episode_starts, held)
        parameters = self.actions.parameters(self.action_outputs(i_states))
        return (
            self._env_values(i_states),
            self.actions.log_prob(parameters, held),
            self.actions.entropy(parameters),
        )

    def predict_values(self, obs: Any, lstm_states: States, episode_starts: Tensor) -> Tensor:
        """Values [N, 1], in the env's units."""
        return self._env_values(self._i_states(obs, lstm_states, episode_starts)[0])

    def get_distribution(
        self, obs: Any, lstm_states: States, episode_starts: Tensor
    ) -> tuple[Distribution, States]:
        """The next states assume the likeliest action. After another, pass them through `with_action`."""
        i_states, state = self._i_states(obs, lstm_states, episode_starts)
        outputs, n = self.action_outputs(i_states), len(tensors_of(state)[0])
        likeliest = self.actions.choose(outputs.unflatten(0, (n, -1))[:, -1].detach(), deterministic=True)
        return self.actions.distribution(outputs), self.states_of(state, self._after(likeliest)[None])

    def _i_states(
        self, obs: Any, states: States, starts: Tensor, actions: Tensor | None = None
    ) -> tuple[Tensor, Any]:
        state, previous = self.memory_of(states)
        n, features = previous.shape[1], self.features(self.encoder.codes_of_tensors(obs))
        features, starts = (
            each.unflatten(0, (n, -1)).transpose(0, 1) for each in (features, starts.flatten() > 0)
        )
        if len(previous) < len(features):
            if actions is None:
                raise ValueError(
                    "the memory reads the previous action, so a sequence needs its actions: "
                    "use evaluate_actions, or the states of rollout_buffer.get()"
                )
            previous = torch.cat([previous, self._after(actions).unflatten(0, (n, -1)).transpose(0, 1)[:-1]])
        outputs = []
        for seen, before, first in zip(features, previous, starts, strict=True):
            before = where(first, self._nothing(n), before)
            if self.architecture.previous_reward and before.isnan().any():
                raise ValueError(NEEDS_REWARD)
            output, state = self.dynamics.step(torch.cat([seen, before], dim=1), self.restarted(state, first))
            outputs.append(output)
        return torch.stack(outputs, dim=1).flatten(0, 1), state

    def _after(self, actions: Tensor, rewards: Tensor | None = None) -> Tensor:
        """The reward is NaN until it is given."""
        unknown = torch.full((len(actions),), torch.nan, device=actions.device)
        return self.previous(actions, unknown if rewards is None else rewards, ~unknown.isnan())

    def _nothing(self, n: int) -> Tensor:
        columns = torch.arange(self.previous_size, device=self.reward_scale.device)
        return (columns == self.actions.size).float().expand(n, -1)

    def _held(self, actions: Any) -> Tensor:
        if isinstance(self.actions, ContinuousActions) and isinstance(actions, Tensor):
            return actions.reshape(-1, self.actions.size).float()
        return self.tensor(self.actions.from_env(torch.as_tensor(actions).cpu().numpy()))

    def _env_values(self, i_states: Tensor) -> Tensor:
        return self.values(i_states)[:, None] * torch.where(self.reward_scale > 0, self.reward_scale, 1.0)

    def _is_lstm(self) -> bool:
        return isinstance(self.dynamics, LSTM) and len(self.layout.shapes) == 1
