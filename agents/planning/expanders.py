"""The three ways to find what can follow a belief: from a table, from the model itself, or by sampling."""

from __future__ import annotations

from collections import defaultdict
from functools import partial
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from agents.planning.belief import ExactBelief, sparse_beliefs
from agents.planning.lower_bound import best_vectors
from agents.planning.particles import ParticleBelief, Particles
from agents.planning.sampling import Stepper, content, resample, weights_of
from agents.planning.stages import first_bounds
from agents.planning.transitions import Belief, Branches, make_transitions
from agents.planning.tree import Expander, Expansion
from pomdp_gym.compiling import njit
from pomdp_gym.generative import GenerativePOMDP, Lookahead, checked_mask
from pomdp_gym.model import POMDP

MAX_BOUND_ENTRIES = 2**23  # 128 MB for the two bounds
LEAST_PARTICLES, MOST_PARTICLES = 24, 2000  # stepped for one action
THINNING = 0.7  # of the particles and rollouts with each step down, where there are more beliefs
MAX_BRANCHES = 8  # distinct observations; with a likelihood, more are stood for by a sample
SAMPLED_BRANCHES = 3


def source_for(model: GenerativePOMDP, depth: int, simulations: int, particles: int) -> Any:
    """What has the model's `tracker`, and gives the expander and the `root` of a search from its belief."""
    if isinstance(model, POMDP):
        return TableExpander(model, depth)
    if model.tracker is not None and looks_ahead(model):
        return ModelExpander(model)
    return Sampler(model, simulations, particles)


def looks_ahead(model: Any) -> bool:
    """Whether the model has a `lookahead` that knows its rules: a subclass may have changed the steps."""
    for owner in (model, *type(model).__mro__):
        if "lookahead" in vars(owner):
            return model.offers("lookahead")
        if {"sample_step", "sample_steps"} & vars(owner).keys():
            break
    return False


class TableExpander:
    """Exact beliefs. A leaf lies between the best repeated action and the fast informed bound."""

    def __init__(self, model: POMDP, depth: int) -> None:
        self.tracker, self.transitions = ExactBelief(model), make_transitions(model)
        room = MAX_BOUND_ENTRIES // self.transitions.reward.size
        self.bounds: list[tuple[np.ndarray, np.ndarray]] = []  # by the steps left; the last serves for more
        for bounds in islice(first_bounds(self.transitions), depth):
            self.bounds[room:] = [bounds]

    def root(self, belief: np.ndarray, steps_left: int, rng: np.random.Generator) -> tuple[Expander, Belief]:
        return self, Belief(*sparse_beliefs(belief[None])[1:])

    def __call__(self, belief: Belief, steps_left: int, reach: float) -> Expansion:
        _, rewards, branches = self.transitions.expand(belief)
        lower, upper = (
            best_vectors(vectors, len(rewards), *branches[:3])[1] / branches.probability
            for vectors in self.bounds[min(steps_left, len(self.bounds)) - 1]
        )
        ahead = Lookahead(rewards, branches.action, branches.probability, _Each(branches), lower, upper)
        return Expansion(ahead, len(rewards), sum(array.nbytes + 100 for array in branches))


class _Each:
    def __init__(self, branches: Branches) -> None:
        self.branches = branches

    def __getitem__(self, branch: int) -> Belief:
        return self.branches.belief(branch)


class ModelExpander:
    """The model's own `lookahead`."""

    def __init__(self, model: GenerativePOMDP) -> None:
        self.model, self.tracker = model, model.tracker

    def root(self, belief: Any, steps_left: int, rng: np.random.Generator) -> tuple[Expander, Any]:
        return partial(self._expand, rng), belief

    def _expand(self, rng: np.random.Generator, belief: Any, steps_left: int, reach: float) -> Expansion:
        rewards, actions, probabilities, beliefs, lower, upper = self.model.lookahead(belief, rng)
        rewards, probabilities, lower, upper = (
            np.asarray(c, float) for c in (rewards, probabilities, lower, upper)
        )
        ahead = Lookahead(rewards, np.asarray(actions, np.int64), probabilities, beliefs, lower, upper)
        sizes = {len(column) for column in ahead[1:]}
        if len(ahead.rewards) != self.model.n_actions or len(sizes) > 1:  # compiled code checks no index
            raise self._wrong("a reward for each action, and one entry for each branch in the other fields")
        if not _is_sound(rewards, ahead.actions, probabilities, lower, upper):
            raise self._wrong("finite numbers, and its branches in the order of their actions")
        n_bytes = getattr(ahead.beliefs, "nbytes", None) or len(content(ahead.beliefs))
        return Expansion(ahead, int(np.count_nonzero(ahead.rewards > -np.inf)), n_bytes)

    def _wrong(self, wanted: str) -> ValueError:
        return ValueError(f"{type(self.model).__name__}.lookahead should return {wanted}")


@njit(cache=True)
def _is_sound(
    rewards: np.ndarray, actions: np.ndarray, probabilities: np.ndarray, lower: np.ndarray, upper: np.ndarray
) -> bool:
    sound = True
    for reward in rewards:
        sound &= reward < np.inf
    for i in range(len(actions)):
        sound &= np.isfinite(probabilities[i] + lower[i] + upper[i]) and actions[max(i - 1, 0)] <= actions[i]
    return sound


class Weighted(NamedTuple):
    states: list[Any]
    weights: np.ndarray


class Sampler:
    """States drawn from the model's exact belief if it has one, and otherwise particles."""

    def __init__(self, model: GenerativePOMDP, simulations: int, particles: int) -> None:
        self.model, self.simulations, self.particles = model, simulations, particles
        self.tracker: Any
        if model.tracker is not None and model.offers("sample_belief"):
            self.tracker, self.stepper = model.tracker, Stepper(model)
        else:
            self.tracker = ParticleBelief(model, particles)
            self.stepper = self.tracker.stepper

    def root(self, belief: Any, steps_left: int, rng: np.random.Generator) -> tuple[Expander, Weighted]:
        if isinstance(belief, Particles):
            states = belief.cloud.states
        else:
            states = [self.model.sample_belief(belief, rng) for _ in range(self.particles)]
        # With equal states side by side, a systematic sample of them keeps their shares.
        root = Weighted(sorted(states, key=content), np.ones(len(states)))
        return ParticleExpander(self.stepper, root, steps_left, self.simulations, rng), root


class ParticleExpander:
    """Beliefs as weighted states. A leaf lies between its rollouts' return and the best reward at each step.

    All the actions at a belief meet the same states and the same random numbers, so that they compare well.
    """

    def __init__(
        self, stepper: Stepper, root: Weighted, steps_left: int, simulations: int, rng: np.random.Generator
    ) -> None:
        self.stepper, self.model, self.rng = stepper, stepper.model, rng
        self.best_reward = stepper.best_reward
        self.particles = min(simulations // 2, MOST_PARTICLES)
        self.samples = min(simulations / (8 * self.model.n_actions), self.particles)  # rollouts, at the root
        self.weights = np.cumsum(np.append(0, self.model.discount ** np.arange(steps_left)))
        self.rollouts = Rollouts(stepper, steps_left, max(2, simulations // 100), rng)
        self.rollouts.choose_policy(resample(*root, max(2, round(self.samples / 4)), rng))
        self._counted = 0

    def __call__(self, belief: Weighted, steps_left: int, reach: float) -> Expansion:
        reach *= THINNING ** (self.rollouts.depth - steps_left)
        states = resample(*belief, max(LEAST_PARTICLES, round(self.particles * reach)), self.rng)
        rewards, seed = np.full(self.model.n_actions, -np.inf), int(self.rng.integers(2**63))
        actions, probabilities, beliefs, values = [], [], [], []
        allowed = np.flatnonzero(
            self.stepper.actions.allowed(checked_mask(self.model, states[0]), 1)
        ).tolist()
        for action in allowed:
            rng, taken = np.random.default_rng(seed), self.stepper.actions[action]
            following, seen, rewards[action] = self.stepper.steps(states, taken, rng)
            if following and steps_left > 1:
                shares, children = self._branches(taken, following, seen, rng)
                actions += [action] * len(children)
                probabilities += [share * len(following) / len(states) for share in shares]
                beliefs += children
                for share, child in zip(shares, children, strict=True):
                    count = max(1, round(self.samples * reach * share))
                    values.append(self.rollouts.value(child, count, steps_left - 1, rng))
        self.best_reward = max(self.best_reward, rewards.max())
        lower, weight = np.array(values, float), self.weights[steps_left - 1]
        # An episode may end at once, which is the best that can happen where every reward is a cost.
        upper = np.maximum(lower + 1e-9 * weight, max(self.best_reward * weight, self.best_reward))
        ahead = Lookahead(
            rewards, np.array(actions, np.int64), np.array(probabilities, float), beliefs, lower, upper
        )
        rolled, self._counted = self.rollouts.count - self._counted, self.rollouts.count
        state_bytes, rollout_bytes = 2 * len(content(states[0])) + 200, self.weights.nbytes
        held = len(allowed) * len(states) * state_bytes + rolled * rollout_bytes
        return Expansion(ahead, len(allowed) + rolled, held)

    def _branches(
        self, action: Any, states: list[Any], seen: list[Any], rng: np.random.Generator
    ) -> tuple[list[float], list[Weighted]]:
        """The probability of each observation, and the belief after it."""
        groups = defaultdict(list)
        for i, key in enumerate(map(self.stepper.key, seen)):
            groups[key].append(i)
        shares = [len(group) / len(states) for group in groups.values()]
        if not self.stepper.has_likelihood or len(groups) == 1:
            return shares, [Weighted([states[i] for i in g], np.ones(len(g))) for g in groups.values()]
        examples = [seen[group[0]] for group in groups.values()]
        if len(groups) > MAX_BRANCHES:
            examples = resample(seen, np.ones(len(seen)), SAMPLED_BRANCHES, rng)
            shares = [1 / SAMPLED_BRANCHES] * SAMPLED_BRANCHES
        logs = [self.stepper.log_likelihoods(action, states, example) for example in examples]
        if any(each.max() == -np.inf for each in logs):
            raise self.stepper.zero_likelihood(action)
        return shares, [Weighted(states, weights_of(each)) for each in logs]


class Rollouts:
    """Returns of the model's rollout policy, or else of the best of random actions and each repeated action.

    A state that keeps coming back is rolled out only `most` times, which is what makes small problems cheap.
    """

    def __init__(self, stepper: Stepper, depth: int, most: int, rng: np.random.Generator) -> None:
        self.stepper, self.model, self.depth, self.most, self.rng = stepper, stepper.model, depth, most, rng
        self.has_policy = self.model.offers("rollout_action")
        self.has_masks = self.model.offers("action_mask")
        self.discounts = self.model.discount ** np.arange(depth)
        self.repeated: int | None = None
        self.count = 0
        self._known: dict[bytes, tuple[int, np.ndarray]] = {}  # rollouts, and their total after each step

    def choose_policy(self, states: list[Any]) -> None:
        if not self.has_policy:
            seed, actions = int(self.rng.integers(2**63)), self.rng.permutation(self.model.n_actions)[:16]

            def total(repeated: int | None) -> float:
                rng = np.random.default_rng(seed)
                return sum(self._returns(state, repeated, rng)[-1] for state in states)

            self.repeated = max([None, *actions.tolist()], key=total)

    def value(self, belief: Weighted, count: int, steps: int, rng: np.random.Generator) -> float:
        total = 0.0
        for state in resample(*belief, count, rng):
            key = content(state)
            n, returns = self._known.get(key, (0, np.zeros(1)))
            if n < self.most:
                n, returns = self._known[key] = n + 1, returns + self._returns(state, self.repeated, rng)
            total += returns[steps - 1] / n
        return total / count

    def _returns(self, state: Any, repeated: int | None, rng: np.random.Generator) -> np.ndarray:
        """The discounted return after each step of one rollout."""
        self.count += 1
        rewards, sample = np.zeros(self.depth), self.model.sample_step
        for time in range(self.depth):
            state, _, rewards[time], terminated = sample(state, self._action(state, repeated, rng), rng)
            if terminated:
                break
        returns = np.cumsum(rewards * self.discounts)
        self.stepper.finite(returns[-1])
        return returns

    def _action(self, state: Any, repeated: int | None, rng: np.random.Generator) -> Any:
        actions = self.stepper.actions
        if self.has_policy:
            action = self.model.rollout_action(state, rng)
            is_number = isinstance(action, int | np.integer) and actions.values.ndim == 1
            if not (0 <= action < self.model.n_actions if is_number else action in self.model.action_space):
                name = type(self.model).__name__
                raise ValueError(f"{name}.rollout_action returned {action!r}, which is no action")
            return int(action) if is_number else np.asarray(action)
        if not self.has_masks:
            return actions[int(rng.random() * self.model.n_actions) if repeated is None else repeated]
        mask = actions.allowed(self.model.action_mask(state), 1)[0]
        if repeated is not None and mask[repeated]:
            return actions[repeated]
        allowed = np.flatnonzero(mask)
        return actions[allowed[int(rng.random() * len(allowed))] if len(allowed) else 0]
