"""The policy's networks, and the way from an observation through the memory to the heads."""

import math
from dataclasses import replace
from functools import partial
from numbers import Real
from operator import attrgetter
from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from stable_baselines3.common.policies import BasePolicy
from torch import Tensor, nn

from agents.memory import CELLS, Memory
from agents.memory.check import check_causality
from agents.memory.counts import WithCounts
from agents.memory.overrides import is_plain, overrides
from agents.memory.states import StateLayout, tensors_of, where
from agents.recurrent.actions import ContinuousActions, EnumerableActions, actions_of
from agents.recurrent.architecture import Architecture
from agents.recurrent.auxiliary import Auxiliary, AuxiliarySpec, Batch
from agents.recurrent.cells import Feedforward, MemoryPair, build_cell, counts_for, find_class
from agents.recurrent.critic import Critic, StateCritic
from agents.recurrent.encoding import Encoder
from agents.recurrent.extractors import PictureFeatures, UserFeatures
from agents.recurrent.inputs import InputLayout, array_inputs
from agents.recurrent.layers import (
    LEAKY_RELU,
    Half,
    Standardizer,
    SymbolStandardizer,
    head,
    last_linear,
    masked,
    scale_gradient,
    scale_outputs,
)
from agents.recurrent.losses import AUXILIARIES
from agents.recurrent.sequences import Sequences, state_features
from agents.recurrent.shared_head import Forecasts, SharedHead

FEW_INPUTS = 16
GAIN_RATE = 0.05
SCORE_GAIN = 0.4  # of a shared head's scores in Q; at full size their noise costs return
NEEDS_STATES = "needs the true states of an env with a model, which gives them state_features"
CELL_SETTINGS = ("n_layers", "strong_init", "input_init", "memory_init")
# The methods whose work a fast path does without calling them
_BYPASSED = ("features", "scaled", "previous", "inputs", "action_outputs")


class PolicyNetwork(BasePolicy):
    """The memory reads the observation's features and the previous action, so the env needs no wrapper.

    A subclass may override `features`, `action_outputs` and `values`: acting and learning both call them.
    """

    reward_scale: Tensor
    value_gain: Tensor
    _longest_checked = 0

    def __init__(
        self, observation_space: spaces.Space, action_space: spaces.Space, **architecture: Any
    ) -> None:
        self.architecture = built = Architecture.of(**architecture)
        super().__init__(
            observation_space,
            action_space,
            normalize_images=built.normalize_images,
            optimizer_class=built.optimizer_class,
            optimizer_kwargs=built.optimizer_kwargs,
        )
        self.encoder = Encoder(observation_space, built.normalize_images)
        self.actions = actions_of(action_space)
        self._build_features()
        self.dynamics = self._build_memory()
        self.layout = StateLayout(self.dynamics.initial_state(1))
        self.spec = AuxiliarySpec(
            self.dynamics.hidden_size,
            observation_space,
            action_space,
            built.gamma,
            self.encoder,
            self.actions,
            self.learned_size,
            built.n_states,
            built.state_size,
            self.dynamics.columns if isinstance(self.dynamics, WithCounts) else None,
        )
        self._build_heads()
        self.critic = self._build_critic()
        self.auxiliaries = nn.ModuleDict()
        for kind, options in built.auxiliaries.items():
            self.add_auxiliary(kind, **options)
        if isinstance(self.action_net, SharedHead):
            self.add_auxiliary(Forecasts, shared=self.action_net)
        # The critic works in units of this many rewards. 0 until a reward is seen.
        self.register_buffer("reward_scale", torch.zeros((), dtype=torch.float64))
        self.register_buffer("value_gain", torch.ones(()))  # reward units in one unit of the critic's output

    def _build_features(self) -> None:
        built, encoder = self.architecture, self.encoder
        kind, options = built.features_extractor_class, built.features_extractor_kwargs or {}
        self.extractors: Any = nn.ModuleList()
        for _ in range(1 if built.share_features_extractor else 2):
            if kind:
                self.extractors.append(UserFeatures(kind(self.observation_space, **options)))
            elif encoder.picture_shapes:
                self.extractors.append(PictureFeatures(encoder, options))
        self.learned_size: int = sum(map(attrgetter("size"), self.extractors))
        self.encoded_size = 0 if kind else encoder.size
        self.encoded_gain, self.learned_gain = (
            2 / math.sqrt(count) if built.scale_inputs and count > FEW_INPUTS else 1.0
            for count in (encoder.n_symbols + len(encoder.standardized), self.learned_size)
        )
        is_wide = built.standardize_symbols and self.encoded_size and encoder.n_symbols > FEW_INPUTS
        self.symbols = SymbolStandardizer(encoder.one_hot_size) if is_wide else None
        self.previous_size = self.actions.size + 1 + built.previous_reward

    def _build_memory(self) -> Memory:
        built = self.architecture
        private = 0 if built.share_features_extractor else self.learned_size // 2
        inputs = self.learned_size - private + self.encoded_size + self.previous_size
        settings = {name: getattr(built, name) for name in CELL_SETTINGS}
        build = partial(
            build_cell, built.cell, inputs, int(built.hidden_size or 0), built.cell_kwargs, settings
        )
        cell = build()
        if built.critic_memory == "shared":
            read = (self.encoder.symbol_sizes, self.encoder.n_reals) if self.encoded_size else ([], 0)
            counts = built.counts and counts_for(inputs, self.learned_size, *read, self.actions)
            return WithCounts(cell, counts) if counts else cell
        return MemoryPair(
            cell, build() if built.critic_memory == "own" else Feedforward(inputs, cell.hidden_size), private
        )

    def _build_heads(self) -> None:
        built, size, columns = self.architecture, self.spec.dense_size, self.spec.action_columns
        paired = isinstance(self.dynamics, MemoryPair)
        self.standardizer = Standardizer(size)

        def build(part: str, half: int, outputs: int) -> nn.Sequential:
            readers: list[nn.Module] = [self.standardizer] if built.standardize or columns else []
            if paired:
                readers.append(Half(half))
            inputs = size // 2 if paired else size
            return nn.Sequential(
                *readers, *head(inputs, built.layers(part), outputs, built.activation_fn or LEAKY_RELU)
            )

        self.action_net: Any = (
            SharedHead(self.standardizer, self.spec, built)
            if columns
            else build("pi", 0, self.actions.n_outputs)
        )
        self.value_net = build("vf", 1, 1)
        dense: list[Any] = [self.value_net] if columns else [self.action_net, self.value_net]
        if built.ortho_init:
            for part in (self.extractors, *dense):
                part.apply(partial(self.init_weights, gain=math.sqrt(2)))
            for net in dense:
                self.init_weights(net[-1], gain=1 if net is self.value_net else 0.01)
        elif built.strong_init:
            for net in dense:
                if built.greedy or net is self.action_net:
                    scale_outputs(net, 0.01)  # a random Q would drown a rare reward
        if isinstance(self.actions, ContinuousActions):
            self.log_std = nn.Parameter(torch.full((self.actions.size,), float(built.log_std_init)))

    def _build_critic(self) -> Critic | None:
        built = self.architecture
        if not (kind := StateCritic if built.critic_state else built.critic):
            return None
        found, size = find_class(kind, Critic, {}, "critic"), self.spec.dense_size
        size = size // 2 if isinstance(self.dynamics, MemoryPair) else size
        return found(replace(self._spec_for(found), i_state_size=size, action_columns=None))

    def _spec_for(self, kind: type[Auxiliary | Critic]) -> AuxiliarySpec:
        if not kind.privileged:
            return replace(self.spec, n_states=None, state_size=0)
        if not self.spec.state_size:
            raise ValueError(f"{kind.__name__} is privileged, and {NEEDS_STATES}")
        return self.spec

    def add_auxiliary(
        self, kind: str | type[Auxiliary], /, weight: float | None = None, **options: Any
    ) -> None:
        """Build an auxiliary, and keep it in `auxiliaries` under its class's name."""
        found = find_class(kind, Auxiliary, AUXILIARIES, "auxiliary")
        name, spec = found.__name__, self._spec_for(found)
        if weight is not None and not (isinstance(weight, Real) and 0 <= float(weight) < math.inf):
            raise ValueError(f"the weight of {name} is {weight!r}; it should be a number of at least 0")
        if name in self.auxiliaries:
            raise ValueError(f"two auxiliaries are named {name}")
        try:
            auxiliary = found(spec, **options)
        except TypeError as error:
            raise ValueError(f"cannot build the auxiliary {name} with {options}: {error}") from error
        if auxiliary.source not in ("rollout", "replay"):
            raise ValueError(f"the source of {name} is {auxiliary.source!r}; it should be rollout or replay")
        if auxiliary.privileged != found.privileged:
            raise ValueError(f"set privileged on the class {name}, and not in its constructor")
        if weight is not None:
            auxiliary.weight = float(weight)
        self.auxiliaries[name] = auxiliary

    def auxiliaries_of(self, source: str | None = None) -> list[Auxiliary]:
        """Those with this source, or all."""
        found = (each for each in self.auxiliaries.values() if isinstance(each, Auxiliary))
        return [each for each in found if source in (None, each.source)]

    def memory_parameters(self) -> list[nn.Parameter]:
        """All the parameters that an i-state depends on."""
        return [*self.dynamics.parameters(), *self.extractors.parameters()]

    def training_state(self) -> list[Any]:
        """What it holds for training alone, and a frozen copy can leave out."""
        return [getattr(self, "optimizer", None)]

    @property
    def allows_fast_paths(self) -> bool:
        """Whether fast paths may stand in for its methods, since none was overridden or replaced."""
        return self.reward_scale.is_cpu and not overrides(self, PolicyNetwork, _BYPASSED)

    @property
    def privileged(self) -> bool:
        """Whether learning reads the true states."""
        parts = self.architecture, self.critic, *self.auxiliaries.values()
        return any(part is not None and part.privileged for part in parts)

    @property
    def reward_unit(self) -> float:
        return float(self.reward_scale) or 1.0

    def set_training_mode(self, mode: bool) -> None:
        _set_mode(self, mode)

    def tensor(self, array: np.ndarray) -> Tensor:
        return torch.as_tensor(array, device=self._buffers["reward_scale"].device)  # type: ignore[union-attr]

    def features(self, codes: Tensor) -> Tensor:
        """What the memory reads of observations: the learned features, then the encoded symbols and reals."""
        parts = [self.learned_gain * extractor(self.encoder, codes) for extractor in self.extractors]
        if self.encoded_size:
            parts.append(self.scaled(self.encoder(codes)))
        return parts[0] if len(parts) == 1 else torch.cat(parts, dim=1)

    def scaled(self, encoded: Tensor) -> Tensor:
        """The encoder's output as the memory reads it."""
        encoded = encoded if self.symbols is None else self.symbols(encoded)
        return encoded if self.encoded_gain == 1 else self.encoded_gain * encoded

    def notice_observations(self, codes: np.ndarray) -> None:
        """Fold codes [N, K] into the statistics by which observations are standardized."""
        self.encoder.update_moments(codes)
        if self.symbols is not None:
            self.symbols.update(self.encoder.hot_columns(self.tensor(codes)))

    def previous(self, actions: Tensor, rewards: Tensor, first: Tensor) -> Tensor:
        """What the memory reads of the step before: its action, a flag if there was none, and its reward."""
        parts = [where(first, rewards.new_zeros(()), self.actions.features(actions)), first[:, None]]
        if self.architecture.previous_reward:
            parts.append(torch.where(first, 0.0, self.reward_feature(rewards))[:, None])
        return torch.cat(parts, dim=1)

    def reward_feature(self, rewards: Tensor) -> Tensor:
        """Near the scaled reward for small ones, and its logarithm for large ones."""
        return (rewards / torch.where(self.reward_scale > 0, self.reward_scale, 1.0)).asinh()

    def inputs(
        self, codes: np.ndarray, actions: np.ndarray, rewards: np.ndarray, first: np.ndarray
    ) -> Tensor:
        """The memory's input [N, D], from observations and the steps that led to them."""
        if layout := self.input_layout():
            return self.tensor(array_inputs(layout, codes, actions, first))
        previous = self.previous(*map(self.tensor, (actions, rewards, first)))
        return torch.cat([self.features(self.tensor(codes)), previous], dim=1)

    def input_layout(self) -> InputLayout | None:
        """What the compiled form of `inputs` needs, or None where it would leave something out."""
        encoder, space = self.encoder, self.actions
        reads_more = self.learned_size or self.architecture.previous_reward
        is_usual = is_plain(space, EnumerableActions) and is_plain(encoder, Encoder)
        if reads_more or not (is_usual and self.allows_fast_paths):
            return None
        mean = encoder.mean.numpy()
        deviation = encoder.deviation().numpy() if len(mean) else mean
        levels = np.zeros((2, 0), np.float32)
        if self.symbols is not None:
            levels = self.scaled(torch.tensor([[0.0], [1.0]]).expand(-1, encoder.one_hot_size)).numpy()
        return InputLayout(
            encoder.offsets, encoder.one_hot_size, levels, mean, deviation, self.encoded_gain, space.size
        )

    def restarted(self, state: Any, first: Tensor) -> Any:
        """The memory's state, with the initial one in the rows that begin an episode."""
        pairs = zip(tensors_of(self.dynamics.initial_state(len(first))), tensors_of(state), strict=True)
        return self.layout.state([where(first, initial, tensor) for initial, tensor in pairs])

    def initial_memory(self, n: int) -> np.ndarray:
        """The packed state of n episodes before their first observation."""
        return self.layout.pack(self.dynamics.initial_state(n)).copy()

    def unpacked(self, memory: np.ndarray) -> Any:
        return self.layout.unpack(memory, self.reward_scale.device)

    def action_outputs(self, i_states: Tensor) -> Tensor:
        """The logits or, for continuous actions, the means and then the log standard deviations."""
        outputs = self.action_net(i_states)
        if isinstance(self.actions, ContinuousActions):
            return torch.cat([outputs, self.log_std.expand_as(outputs)], dim=1)
        return outputs

    def values(self, i_states: Tensor) -> Tensor:
        """The critic's values [N], in reward units."""
        return self.value_gain * self.value_net(self._for_critic(i_states))[:, 0]

    def critic_values(self, i_states: Tensor, states: np.ndarray) -> Tensor:
        """Those of `critic`, in the same units. `states` are the true ones, as a rollout holds them."""
        assert self.critic is not None
        i_states = self._for_critic(i_states)
        if self.architecture.standardize or self.spec.action_columns:
            i_states = self.standardizer(i_states)
        if isinstance(self.dynamics, MemoryPair):
            i_states = Half(1)(i_states)
        features = state_features(states, self.spec.state_size)[:, : self.critic.spec.state_size]
        values = self.critic(i_states, self.tensor(features))
        if values.numel() != len(i_states):
            raise ValueError(f"the critic gave the shape {tuple(values.shape)} for {len(i_states)} i-states")
        return self.value_gain * values.flatten()

    def _for_critic(self, i_states: Tensor) -> Tensor:
        is_shared = i_states.requires_grad and self.architecture.critic_memory == "shared"
        return scale_gradient(i_states, self.architecture.critic_gradient) if is_shared else i_states

    def action_values(self, i_states: Tensor, masks: np.ndarray | None = None) -> Tensor:
        """A greedy policy's Q, [N, actions], in reward units: V + A − mean A.

        With counts it is V + A − max A over what the masks allow, so one Q needs the scores of two actions.
        """
        outputs, values = self.action_outputs(i_states), self.values(i_states)[:, None]
        if self.spec.action_columns:
            allowed = outputs if masks is None else masked(outputs, masks | ~masks.any(1, keepdims=True))
            return values + SCORE_GAIN * (outputs - allowed.amax(1, keepdim=True))
        advantages = self.value_gain * outputs
        return values + advantages - advantages.mean(1, keepdim=True)

    def gaps(self, i_states: Tensor, actions: Tensor, greedy: Tensor) -> Tensor:
        """With counts, how far the Q of `actions` trails that of `greedy`, without scoring the others."""
        rows, gaps = (actions != greedy).nonzero()[:, 0], i_states.new_zeros(len(actions))
        if not len(rows):
            return gaps
        both, read = torch.cat([greedy[rows], actions[rows]]), i_states[rows.repeat(2)]
        if is_plain(self.action_net, SharedHead) and self.allows_fast_paths:
            scores = self.action_net(read, both)
        else:
            scores = self.action_outputs(read).gather(1, both[:, None])[:, 0]
        return SCORE_GAIN * gaps.index_add(0, rows, scores[: len(rows)] - scores[len(rows) :])

    def choose(self, outputs: Tensor, deterministic: bool) -> Tensor:
        """Actions from `action_outputs`. A greedy policy never samples."""
        return self.actions.choose(outputs, deterministic or self.architecture.greedy)

    def noise(self, rng: np.random.Generator, shape: tuple[int, ...]) -> np.ndarray:
        """What `actions.draw` needs in order to act as this policy does."""
        return self.actions.noise(rng, shape) * (not self.architecture.greedy)

    def notice_reward(self, size: float) -> None:
        """Make the largest reward the unit. What was learned in the old unit keeps its meaning."""
        if 0 < (old := float(self.reward_scale)) < size:
            self._scale_values(old / size)
            for auxiliary in self.auxiliaries_of():
                auxiliary.rescale(old / size)
        self.reward_scale.clamp_(min=size)

    def notice_returns(self, size: float, keeps_values: bool = True) -> None:
        """Move the critic's gain toward this size, in reward units.

        Unless it `keeps_values`, their differences grow with the gain, as the returns' do.
        """
        old = float(self.value_gain)
        self.value_gain.fill_(max(1.0, old + GAIN_RATE * (size - old)))
        factor = old / float(self.value_gain)
        if not keeps_values:
            for bias in self._critic_biases():
                bias.data.mul_(factor)
        elif self.architecture.greedy and self.spec.action_columns:  # a shared head's scores have no gain
            scale_outputs(self.value_net, factor)
        else:
            self._scale_values(factor)

    def _critics(self) -> list[nn.Module]:
        return [self.value_net] if self.critic is None else [self.value_net, self.critic]

    def _scale_values(self, factor: float) -> None:
        for net in [self.value_net, self.action_net] if self.architecture.greedy else self._critics():
            scale_outputs(net, factor)

    def shift_values(self, amount: float) -> None:
        """Add to all a critic's values, if its last layer has a bias that is trained."""
        for bias in self._critic_biases():
            bias.data.add_(amount / self.value_gain)

    def _critic_biases(self) -> list[nn.Parameter]:
        biases = (getattr(last_linear(net), "bias", None) for net in self._critics())
        return [bias for bias in biases if bias is not None and bias.requires_grad]

    def opening(self, sequences: Sequences) -> tuple[Tensor, Any]:
        """The memory's input for each row of the sequences, and its state before each sequence."""
        inputs = self.inputs(sequences.codes, sequences.actions, sequences.rewards, sequences.openings())
        if not len(sequences.memory):
            return inputs, self.dynamics.initial_state(len(sequences.lengths))
        slots = ((~sequences.first).cumsum() - 1).clip(0)
        return inputs, self.restarted(self.unpacked(sequences.memory[slots]), self.tensor(sequences.first))

    def batch(self, sequences: Sequences) -> Batch:
        inputs, state = self.opening(sequences)
        self._check_causality(int(sequences.lengths.max()) + 1)
        outputs = self.dynamics.unroll_ragged(inputs, sequences.lengths + 1, state)
        return Batch(self.spec, sequences, outputs, inputs, self.reward_unit)

    def _check_causality(self, length: int) -> None:
        """Of a user's cell, at each length that is longer than all before. Nobody knows those in advance."""
        if length > self._longest_checked and self.architecture.cell not in (*CELLS, *CELLS.values()):
            noise = torch.randn(length, 3, self.dynamics.input_size, generator=torch.Generator())
            training, self._longest_checked = self.dynamics.training, length
            check_causality(self.dynamics.eval(), noise.to(self.reward_scale.device))
            self.dynamics.train(training)

    def _get_constructor_parameters(self) -> dict[str, Any]:
        spaces = {"observation_space": self.observation_space, "action_space": self.action_space}
        return spaces | vars(self.architecture)

    def _predict(self, observation: Any, deterministic: bool = False) -> Tensor:
        """Actions from i-states, which are what a recurrent policy's head observes."""
        return self.choose(self.action_outputs(observation), deterministic)


def _set_mode(module: nn.Module, mode: bool) -> None:
    """`module.train(mode)`, without torch's slow `__setattr__`. It is called three times an update."""
    if type(module).train is not nn.Module.train:
        module.train(mode)
        return
    vars(module)["training"] = mode
    for child in module._modules.values():
        if child is not None:
            _set_mode(child, mode)
