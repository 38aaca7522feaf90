"""The action spaces: how the agent holds an action, shows it to a network, and draws one.

Networks put out `n_outputs` numbers, which `parameters` turns into those of a distribution. The methods that
take tensors work on batches [N, ...]. Those that take arrays serve the collector.
"""

import math
from abc import ABC, abstractmethod
from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from stable_baselines3.common import distributions
from torch import Tensor
from torch.nn.functional import one_hot

from agents.recurrent.layers import by_symbol

MAX_ENUMERABLE = 4096  # more combinations than this are drawn part by part
MAX_OUTPUTS = 100_000


class Actions(ABC):
    size: int  # of an action's features
    n_outputs: int
    n_masks: int = 0  # a discrete space has one for each output
    max_entropy: float | None = None
    shape: tuple[int, ...]  # of one action, as the agent holds it
    dtype: Any = np.int64
    low: Any = 0
    high: Any

    def __init__(self, space: Any) -> None:
        self.space = space

    @abstractmethod
    def to_env(self, actions: np.ndarray) -> np.ndarray: ...

    @abstractmethod
    def from_env(self, actions: Any) -> np.ndarray: ...

    @abstractmethod
    def env_tensor(self, actions: Tensor) -> Tensor:
        """`to_env` for tensors. As in SB3, it does not clip."""

    def check(self, actions: np.ndarray) -> None:
        """Refuse what is no action in the agent's form."""
        if not ((actions >= self.low) & (actions <= self.high)).all():
            raise ValueError(f"an action lies outside {self.space}")

    def taken(self, actions: np.ndarray) -> np.ndarray:
        """The actions as the env gets them, but still in the agent's form."""
        return actions

    def blank(self, *shape: int) -> np.ndarray:
        """Placeholders, for where there was no action."""
        return np.zeros((*shape, *self.shape), self.dtype)

    def masks_from_env(self, masks: Any, n: int) -> np.ndarray:
        """[n, n_masks] from masks in sb3-contrib's form, which has a flag for each value of each symbol."""
        raise ValueError(f"action masks need discrete actions, and the action space is {self.space}")

    def allows(self, masks: np.ndarray, actions: np.ndarray) -> np.ndarray:
        """Whether each row's action is one that its masks allow."""
        return ~(self.features(torch.as_tensor(actions)).numpy().astype(bool) & ~masks).any(axis=1)

    @abstractmethod
    def features(self, actions: Tensor) -> Tensor: ...

    @abstractmethod
    def random(self, rng: np.random.Generator, shape: tuple[int, ...]) -> np.ndarray:
        """Uniform actions."""

    @abstractmethod
    def noise(self, rng: np.random.Generator, shape: tuple[int, ...]) -> np.ndarray:
        """What `draw` needs."""

    @abstractmethod
    def draw(self, outputs: np.ndarray, noise: np.ndarray) -> np.ndarray: ...

    @abstractmethod
    def parameters(self, outputs: Tensor) -> Tensor: ...

    @abstractmethod
    def choose(self, outputs: Tensor, deterministic: bool) -> Tensor:
        """The likeliest actions, or a sample from torch's global generator."""

    @abstractmethod
    def log_prob(self, parameters: Tensor, actions: Tensor) -> Tensor: ...

    @abstractmethod
    def entropy(self, parameters: Tensor) -> Tensor: ...

    def normalized_entropy(self, entropy: float) -> float:
        """0 for a deterministic policy, and 1 for a uniform one or a Gaussian with a spread of 1."""
        if self.max_entropy is None:
            return math.exp(min(0.0, entropy / self.size - 0.5 * math.log(2 * math.pi * math.e)))
        return min(1.0, entropy / self.max_entropy) if self.max_entropy else 0.0

    @abstractmethod
    def distribution(self, outputs: Tensor) -> distributions.Distribution:
        """SB3's distribution over the env's actions."""


def actions_of(space: spaces.Space) -> Actions:
    if isinstance(space, spaces.Box):
        actions: Actions = ContinuousActions(space)
    elif isinstance(space, spaces.Discrete | spaces.MultiDiscrete | spaces.MultiBinary):
        combinations = math.prod(symbol_ranges(space)[0].tolist())
        is_small = combinations <= MAX_ENUMERABLE and not isinstance(space, spaces.MultiBinary)
        actions = EnumerableActions(space) if is_small else FactoredActions(space)
    else:
        raise ValueError(
            f"the action space is {space}; use a gymnasium.ActionWrapper to make it "
            "Discrete, MultiDiscrete, MultiBinary or Box"
        )
    if actions.n_outputs > MAX_OUTPUTS:
        raise ValueError(f"{space} takes {actions.n_outputs:,} outputs; the limit is {MAX_OUTPUTS:,}")
    return actions


def symbol_ranges(space: Any) -> tuple[np.ndarray, np.ndarray]:
    """The size and the first value of each of a discrete space's symbols."""
    if isinstance(space, spaces.MultiBinary):
        return np.full(space.shape, 2).ravel(), np.zeros(space.shape, int).ravel()
    return np.ravel(space.n if isinstance(space, spaces.Discrete) else space.nvec), np.ravel(space.start)


class FactoredActions(Actions):
    """Several symbols, each drawn by itself and counted from 0. The parameters are [N, symbols, values]."""

    def __init__(self, space: Any) -> None:
        super().__init__(space)
        sizes, self.start = symbol_ranges(space)
        self.sizes: list[int] = sizes.tolist()
        self.high = sizes - 1
        self.size = self.n_outputs = self.n_masks = sum(self.sizes)
        self.shape, self.max_entropy = (len(sizes),), float(np.log(sizes).sum())

    def to_env(self, actions: np.ndarray) -> np.ndarray:
        return (actions + self.start).reshape(-1, *self.space.shape).astype(self.space.dtype)

    def from_env(self, actions: Any) -> np.ndarray:
        symbols = np.reshape(actions, (-1, len(self.sizes))).astype(np.int64) - self.start
        self.check(symbols)
        return symbols

    def env_tensor(self, actions: Tensor) -> Tensor:
        return (actions + actions.new_tensor(self.start)).reshape(-1, *self.space.shape)

    def masks_from_env(self, masks: Any, n: int) -> np.ndarray:
        flags = np.asarray(masks)
        if flags.size != n * self.size or not (flags.dtype == bool or np.isin(flags, (0, 1)).all()):
            raise ValueError(f"an action mask of {self.space} should hold {self.size} booleans for each env")
        flags = flags.reshape(n, self.size).astype(bool)
        if not np.logical_or.reduceat(flags, np.cumsum([0, *self.sizes[:-1]]), axis=1).all():
            raise ValueError("an action mask allows no action")
        return flags

    def features(self, actions: Tensor) -> Tensor:
        columns = actions + actions.new_tensor([0, *self.sizes[:-1]]).cumsum(0)
        return torch.zeros(len(actions), self.size, device=actions.device).scatter(1, columns, 1.0)

    def random(self, rng: np.random.Generator, shape: tuple[int, ...]) -> np.ndarray:
        return rng.integers(self.sizes, size=(*shape, len(self.sizes)))

    def noise(self, rng: np.random.Generator, shape: tuple[int, ...]) -> np.ndarray:
        return rng.gumbel(size=(*shape, self.size))  # the largest of logits plus this is a sample

    def draw(self, outputs: np.ndarray, noise: np.ndarray) -> np.ndarray:
        return self.choose(torch.from_numpy(outputs + noise), deterministic=True).numpy()

    def parameters(self, outputs: Tensor) -> Tensor:
        return by_symbol(outputs, self.sizes).log_softmax(-1)

    def choose(self, outputs: Tensor, deterministic: bool) -> Tensor:
        noise = 0 if deterministic else -torch.empty_like(outputs).exponential_().log()
        return by_symbol(outputs + noise, self.sizes).argmax(-1)

    def log_prob(self, parameters: Tensor, actions: Tensor) -> Tensor:
        return parameters.gather(2, actions[..., None]).sum((1, 2))

    def entropy(self, parameters: Tensor) -> Tensor:
        return -(parameters.exp() * parameters).sum((1, 2))

    def distribution(self, outputs: Tensor) -> distributions.Distribution:
        if isinstance(self.space, spaces.MultiBinary):
            bits = distributions.BernoulliDistribution(len(self.sizes))
            return bits.proba_distribution(outputs[:, 1::2] - outputs[:, ::2])
        return _OverEnvActions(self, outputs)


class EnumerableActions(Actions):
    """A discrete space whose `n` actions are numbered from 0. The parameters are log-probabilities [N, n]."""

    shape = ()

    def __init__(self, space: Any) -> None:
        super().__init__(space)
        self._parts = parts = FactoredActions(space)
        self.n = self.size = self.n_outputs = self.n_masks = math.prod(parts.sizes)
        self.high, self.max_entropy = self.n - 1, math.log(max(2, self.n))
        symbols = np.indices(parts.sizes).reshape(len(parts.sizes), -1).T
        self._env_actions = parts.to_env(symbols)
        self._mask_columns = symbols + np.cumsum([0, *parts.sizes[:-1]])

    def to_env(self, actions: np.ndarray) -> np.ndarray:
        return self._env_actions[actions]

    def from_env(self, actions: Any) -> np.ndarray:
        return np.ravel_multi_index(tuple(self._parts.from_env(actions).T), self._parts.sizes)

    def env_tensor(self, actions: Tensor) -> Tensor:
        return actions.new_tensor(self._env_actions)[actions]

    def masks_from_env(self, masks: Any, n: int) -> np.ndarray:
        return self._parts.masks_from_env(masks, n)[:, self._mask_columns].min(axis=2)

    def allows(self, masks: np.ndarray, actions: np.ndarray) -> np.ndarray:
        return np.take_along_axis(masks, actions[:, None], axis=1)[:, 0]

    def features(self, actions: Tensor) -> Tensor:
        return one_hot(actions, self.n).float()

    def random(self, rng: np.random.Generator, shape: tuple[int, ...]) -> np.ndarray:
        return rng.integers(self.n, size=shape)

    def noise(self, rng: np.random.Generator, shape: tuple[int, ...]) -> np.ndarray:
        return rng.gumbel(size=(*shape, self.n))

    def draw(self, outputs: np.ndarray, noise: np.ndarray) -> np.ndarray:
        return (outputs + noise).argmax(axis=1)

    def parameters(self, outputs: Tensor) -> Tensor:
        return outputs.log_softmax(-1)

    def choose(self, outputs: Tensor, deterministic: bool) -> Tensor:
        return outputs.argmax(-1) if deterministic else torch.multinomial(outputs.softmax(-1), 1)[:, 0]

    def log_prob(self, parameters: Tensor, actions: Tensor) -> Tensor:
        return parameters.gather(1, actions[:, None])[:, 0]

    def entropy(self, parameters: Tensor) -> Tensor:
        return -(parameters.exp() * parameters).sum(-1)

    def distribution(self, outputs: Tensor) -> distributions.Distribution:
        if isinstance(self.space, spaces.Discrete) and self.space.start == 0:
            return distributions.CategoricalDistribution(self.n).proba_distribution(outputs)
        return _OverEnvActions(self, outputs)


class ContinuousActions(Actions):
    """A diagonal Gaussian, as in SB3: the env gets the sample clipped to its bounds.

    The policy appends its log standard deviations to the means, so outputs and parameters are [N, 2 × size].
    """

    dtype = np.float32

    def __init__(self, space: spaces.Box) -> None:
        super().__init__(space)
        if not (space.is_bounded() and np.issubdtype(space.dtype, np.floating)):
            raise ValueError(f"the action space is {space}; a Box of actions needs floats and finite bounds")
        self.low, self.high = space.low.ravel().astype(np.float32), space.high.ravel().astype(np.float32)
        self.size = self.n_outputs = len(self.low)
        self.shape = (self.size,)

    def to_env(self, actions: np.ndarray) -> np.ndarray:
        space = self.space
        return actions.reshape(-1, *space.shape).astype(space.dtype).clip(space.low, space.high)

    def from_env(self, actions: Any) -> np.ndarray:
        return self.taken(np.reshape(actions, (-1, self.size)).astype(np.float32))

    def env_tensor(self, actions: Tensor) -> Tensor:
        return actions.reshape(-1, *self.space.shape)

    def taken(self, actions: np.ndarray) -> np.ndarray:
        return actions.clip(self.low, self.high)

    def features(self, actions: Tensor) -> Tensor:
        """What the env gets, mapped to [−1, 1]."""
        low, high = actions.new_tensor(self.low), actions.new_tensor(self.high)
        return (2 * actions.clamp(low, high) - low - high) / (high - low).clamp(min=1e-12)

    def random(self, rng: np.random.Generator, shape: tuple[int, ...]) -> np.ndarray:
        return rng.uniform(self.low, self.high, (*shape, self.size)).astype(np.float32)

    def noise(self, rng: np.random.Generator, shape: tuple[int, ...]) -> np.ndarray:
        return rng.standard_normal((*shape, self.size), np.float32)

    def draw(self, outputs: np.ndarray, noise: np.ndarray) -> np.ndarray:
        return outputs[:, : self.size] + np.exp(outputs[:, self.size :]) * noise

    def parameters(self, outputs: Tensor) -> Tensor:
        return outputs

    def choose(self, outputs: Tensor, deterministic: bool) -> Tensor:
        mean, log_std = outputs.chunk(2, dim=1)
        return mean if deterministic else mean + log_std.exp() * torch.randn_like(mean)

    def log_prob(self, parameters: Tensor, actions: Tensor) -> Tensor:
        mean, log_std = parameters.chunk(2, dim=1)
        return -(0.5 * ((actions - mean) / log_std.exp()) ** 2 + log_std + 0.5 * math.log(math.tau)).sum(1)

    def entropy(self, parameters: Tensor) -> Tensor:
        return (parameters[:, self.size :] + 0.5 * math.log(math.tau * math.e)).sum(1)

    def bound_loss(self, parameters: Tensor) -> Tensor:
        """The square of how far each mean lies past one deviation outside the bounds, in deviations, [N].

        Far outside, every sample is clipped to the same action, and no gradient leads back.
        """
        mean, log_std = parameters.chunk(2, dim=1)
        outside = mean - mean.clamp(mean.new_tensor(self.low), mean.new_tensor(self.high))
        return (outside.abs() / log_std.detach().exp() - 1).relu().square().sum(1)

    def distribution(self, outputs: Tensor) -> distributions.Distribution:
        return distributions.DiagGaussianDistribution(self.size).proba_distribution(*outputs.chunk(2, dim=1))


class _OverEnvActions(distributions.MultiCategoricalDistribution):
    """For discrete spaces whose actions the agent numbers otherwise than the env does."""

    def __init__(self, actions: Actions, outputs: Tensor) -> None:
        super().__init__(getattr(actions, "sizes", [actions.n_outputs]))
        self.proba_distribution(outputs)
        self._actions = actions

    def log_prob(self, actions: Tensor) -> Tensor:
        own = torch.as_tensor(self._actions.from_env(actions.cpu().numpy()), device=actions.device)
        return super().log_prob(own.view(len(own), -1))

    def sample(self) -> Tensor:
        return self._for_env(super().sample())

    def mode(self) -> Tensor:
        return self._for_env(super().mode())

    def _for_env(self, own: Tensor) -> Tensor:
        return self._actions.env_tensor(own.view(-1, *self._actions.shape))
