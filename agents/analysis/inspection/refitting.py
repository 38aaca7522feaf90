"""A new policy on a frozen tracker, fitted to an expert's actions by DAgger (Ross et al., 2011)."""

from collections.abc import Iterator
from copy import deepcopy
from typing import Any

import numpy as np
import torch
from torch import nn

from agents.core.agent import TrackerAgent
from pomdp_gym.batch import make_batch, single_env
from pomdp_gym.trackers import Tracker

ROUNDS, ROUND_STEPS = 5, 20_000
MAX_ENTRIES = 5_000_000  # features that one round keeps
HIDDEN_SIZE, UPDATES, BATCH_SIZE, LEARNING_RATE = 128, 400, 256, 0.01


class RefittedPolicy(TrackerAgent):
    """A small network on a tracker's standardized features."""

    temperature = 1.0

    def __init__(self, tracker: Tracker, env: Any, sample: np.ndarray, rng: np.random.Generator) -> None:
        self.observation_space, self.action_space = env.observation_space, env.action_space
        self.tracker, self._rng = tracker, rng
        spread, n_actions = sample.std(axis=0), env.action_space.n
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
            loss = nn.functional.cross_entropy(self._logits(features[rows]), torch.from_numpy(actions[rows]))
            loss.backward()
            optimizer.step()

    def preferences(self, beliefs: Any, times: Any = None, allowed: Any = None) -> np.ndarray:
        return self._logits(self.tracker.features(beliefs)).detach().numpy()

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
            policy = RefittedPolicy(tracker, single_env(**arguments), features, rng)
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
    held = known = actions = rewards = None
    starts, steps = np.ones(n, bool), []
    for _ in range(horizon):
        held = tracker.advance(held, actions, viewed.observations(), rewards, starts)
        actions, known = expert.predict(plain.observations(), known, starts)
        steps.append((tracker.features(held), actions))
        if policy is not None:
            logits = policy.preferences(held)
            actions = (logits + rng.gumbel(size=logits.shape)).argmax(axis=1)
        known = known._replace(actions=actions)
        for batch in (viewed, plain):
            rewards, terminated, truncated = batch.step(actions)
            batch.restart(np.flatnonzero(starts := terminated | truncated))
    features, advice = map(np.concatenate, zip(*steps, strict=True))
    return features, advice
