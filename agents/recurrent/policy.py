"""The SB3 policy: i-dynamics, a policy head, a critic and, optionally, the predictor."""

from typing import Any, NamedTuple

import numpy as np
import torch
from gymnasium import spaces
from stable_baselines3.common.policies import BasePolicy
from torch import Tensor, nn

from agents.predictive.predictor import Predictor
from agents.recurrent.encoding import Actions, Encoder
from agents.recurrent.networks import Dynamics, NoDynamics, Standardizer, head


class RecurrentState(NamedTuple):
    """What `predict` hands back, with a row for each env."""

    memory: np.ndarray
    previous_action: np.ndarray


class MlpLstmPolicy(BasePolicy):
    """Reads the observation and its own previous action, so the env needs no wrapper."""

    reward_scale: Tensor

    def __init__(
        self,
        observation_space: spaces.Space,
        action_space: spaces.Space,
        cell: str = "lstm",
        hidden_size: int = 64,
        n_layers: int = 1,
        strong_init: bool = True,
        memory_init: int = 0,
        predictive: bool = False,
    ) -> None:
        super().__init__(observation_space, action_space)
        self.architecture: dict[str, Any] = {
            "cell": cell,
            "hidden_size": hidden_size,
            "n_layers": n_layers,
            "strong_init": strong_init,
            "memory_init": memory_init,
            "predictive": predictive,
        }
        self.encoder, self.actions = Encoder(observation_space), Actions(action_space)
        self.dynamics = self._build_dynamics()
        self.standardizer = Standardizer(self.dynamics.size)
        self.action_net, self.value_net = (
            nn.Sequential(*[self.standardizer] * predictive, *head(self.dynamics.size, hidden_size, outputs))
            for outputs in (self.actions.n, 1)
        )
        self.predictor = Predictor(self.dynamics.size, self.actions.n, self.encoder) if predictive else None
        # The critic and the r-model work in units of this many rewards. 0 until a reward is seen.
        self.register_buffer("reward_scale", torch.zeros((), dtype=torch.float64))
        if strong_init:
            for parameter in self.action_net[-1].parameters():
                parameter.data *= 0.01

    def _build_dynamics(self) -> Dynamics | NoDynamics:
        shape = (
            self.architecture[k] for k in ("cell", "hidden_size", "n_layers", "strong_init", "memory_init")
        )
        return Dynamics(self.encoder.size + self.actions.n + 1, *shape)

    def _get_constructor_parameters(self) -> dict[str, Any]:
        return {
            "observation_space": self.observation_space,
            "action_space": self.action_space,
        } | self.architecture

    @property
    def reward_unit(self) -> float:
        return float(self.reward_scale) or 1.0

    def tensor(self, array: np.ndarray) -> Tensor:
        return torch.as_tensor(array, device=self.reward_scale.device)

    def inputs(self, codes: np.ndarray, previous_actions: np.ndarray) -> np.ndarray:
        return self.encoder.inputs(codes, previous_actions, self.actions.n)

    def initial_state(self, n: int) -> RecurrentState:
        memory = self.dynamics.initial.detach().cpu().numpy()
        return RecurrentState(np.repeat(memory[None], n, axis=0), np.full(n, self.actions.n))

    @torch.no_grad()
    def perceive(self, observation: Any, state: Any, episode_start: Any) -> tuple[Tensor, Tensor]:
        """The i-states [N, H] and the memory after one more observation."""
        if isinstance(observation, tuple) and len(observation) == 2 and isinstance(observation[1], dict):
            raise ValueError("predict was given (observation, info); unpack what env.reset() returns")
        codes = self.encoder.codes(observation, self.encoder.batch_size(observation) or 1)
        self.encoder.check(codes)
        memory, previous = self.initial_state(len(codes)) if state is None else state
        fresh = np.broadcast_to(False if episode_start is None else episode_start, len(codes)).astype(bool)
        inputs = self.inputs(codes, np.where(fresh, self.actions.n, previous))
        i_states, last = self.dynamics(self.tensor(inputs)[None], self.tensor(memory), self.tensor(fresh))
        return i_states[0], last

    def answer(self, observation: Any, actions: Tensor, memory: Tensor) -> tuple[np.ndarray, RecurrentState]:
        """What `predict` returns once `actions` are chosen."""
        chosen = actions.cpu().numpy()
        for_env = self.actions.to_env[chosen]
        batched = self.encoder.batch_size(observation) is not None
        return for_env if batched else for_env.squeeze(0), RecurrentState(memory.cpu().numpy(), chosen)

    @torch.no_grad()
    def predict(
        self, observation: Any, state: Any = None, episode_start: Any = None, deterministic: bool = False
    ) -> tuple[np.ndarray, RecurrentState]:
        i_states, memory = self.perceive(observation, state, episode_start)
        return self.answer(observation, self._predict(i_states, deterministic), memory)

    def _predict(self, observation: Any, deterministic: bool = False) -> Tensor:
        """Actions from i-states, which are what a recurrent policy's head observes."""
        logits = self.action_net(observation)
        return logits.argmax(-1) if deterministic else torch.multinomial(logits.softmax(-1), 1)[:, 0]

    def with_action(self, state: RecurrentState, action: Any) -> RecurrentState:
        """The state to pass on when the env was given `action` in place of the proposed one."""
        return RecurrentState(state[0], self.actions.from_env(action))


class MlpPolicy(MlpLstmPolicy):
    """The same policy without memory, for beliefs and windows."""

    def _build_dynamics(self) -> NoDynamics:
        return NoDynamics(self.encoder.size, gain=3.0 if self.architecture["strong_init"] else 1.0)
