"""A new policy on a frozen tracker, fitted to an expert's actions by DAgger (Ross et al., 2011)."""

from collections.abc import Iterator
from copy import deepcopy
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import nn

from pomdp_gym.batch import make_batch
from pomdp_gym.trackers import Tracker

ROUNDS, ROUND_STEPS = 5, 20_000
MAX_ENTRIES = 5_000_000  # features that one round keeps
HIDDEN_SIZE, UPDATES, BATCH_SIZE, LEARNING_RATE = 128, 400, 256, 0.01


class _State(NamedTuple):
    held: Any = None
    actions: Any = None
    rewards: Any = None


class RefittedPolicy:
    """An agent for `evaluate`: a small network on a tracker's standardized features."""

    def __init__(
        self, tracker: Tracker, sample: np.ndarray, n_actions: int, rng: np.random.Generator
    ) -> None:
        spread = sample.std(axis=0)
        self.tracker, self._rng = tracker, rng
        self._center, self._scale = sample.mean(axis=0), spread + 0.1 * spread.max() + 1e-6
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(int(rng.integers(2**63)))
            self.net = nn.Sequential(
                nn.Linear(tracker.size, HIDDEN_SIZE), nn.LeakyReLU(), nn.Linear(HIDDEN_SIZE, n_actions)
            )

    def fit(self, features: np.ndarray, actions: np.ndarray) -> None:
        optimizer = torch.optim.Adam(self.net.parameters(), LEARNING_RATE, fused=True)
        for update in range(UPDATES):
            optimizer.param_groups[0]["lr"] = LEARNING_RATE * (1 - update / UPDATES)
            rows = self._rng.integers(len(actions), size=BATCH_SIZE)
            optimizer.zero_grad()
            nn.functional.cross_entropy(
                self._logits(features[rows]), torch.from_numpy(actions[rows])
            ).backward()
            optimizer.step()

    def act(self, features: np.ndarray, deterministic: bool) -> np.ndarray:
        logits = self._logits(features).detach().numpy()
        return (logits if deterministic else logits + self._rng.gumbel(size=logits.shape)).argmax(axis=1)

    def predict(
        self, observation: Any, state: Any = None, episode_start: Any = None, deterministic: bool = False
    ) -> tuple[np.ndarray, _State]:
        held, actions, rewards = state or _State()
        held = self.tracker.advance(held, actions, observation, rewards, episode_start)
        actions = self.act(self.tracker.features(held), deterministic)
        return actions, _State(held, actions)

    def with_reward(self, state: _State, rewards: np.ndarray) -> _State:
        return state._replace(rewards=rewards)

    def _logits(self, features: np.ndarray) -> torch.Tensor:
        return self.net(torch.from_numpy((features - self._center) / self._scale))


def refitted_policies(
    tracker: Tracker, expert: Any, arguments: dict[str, Any], horizon: int, rng: np.random.Generator
) -> Iterator[RefittedPolicy]:
    """The policy after each round. The expert plays the first round, and then only says what it would do.

    `arguments` are those of `make_batch`. The expert sees the env's own observations, whatever their view.
    """
    policy, rounds = None, []
    for _ in range(ROUNDS):
        rounds.append(_labeled_steps(tracker, expert, policy, arguments, horizon, rng))
        features, actions = map(np.concatenate, zip(*rounds, strict=True))
        if policy is None:
            policy = RefittedPolicy(tracker, features, arguments["model"].n_actions, rng)
        else:
            policy = deepcopy(policy, {id(tracker): tracker, id(rng): rng})
        policy.fit(features, actions)
        yield policy


def _labeled_steps(
    tracker: Tracker,
    expert: Any,
    policy: RefittedPolicy | None,
    arguments: dict[str, Any],
    horizon: int,
    rng: np.random.Generator,
) -> tuple[np.ndarray, np.ndarray]:
    """The tracker's features and the expert's action, at each step that the policy takes."""
    n = max(2, min(ROUND_STEPS, MAX_ENTRIES // tracker.size) // horizon)
    # With the same random numbers, the two batches play the same episodes.
    viewed = make_batch(num_envs=n, **arguments)
    plain = make_batch(arguments["model"], n, arguments["max_episode_steps"])
    seed = int(rng.integers(2**63))
    for batch in (viewed, plain):
        batch.rng = np.random.default_rng(seed)
        batch.reset()
    held, known, actions, rewards, starts, steps = None, None, None, None, np.ones(n, bool), []
    for _ in range(horizon):
        held = tracker.advance(held, actions, viewed.observations(), rewards, starts)
        advice, known = expert.predict(plain.observations(), known, starts)
        steps.append((features := tracker.features(held), advice.astype(np.int64)))
        actions = advice if policy is None else policy.act(features, deterministic=False)
        known = known._replace(actions=actions)
        for batch in (viewed, plain):
            rewards, terminated, truncated = batch.step(actions)
            batch.restart(np.flatnonzero(starts := terminated | truncated))
    features, advice = map(np.concatenate, zip(*steps, strict=True))
    return features, advice
