"""The exact belief along episodes, and how much of it can be read from an agent's state."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.optimize import minimize
from scipy.special import log_softmax, softmax

from agents.analysis.inspection.recording import Playthrough
from pomdp_gym.model import POMDP

MAX_STATES = 256  # that are decoded one by one; the rest count as one
MAX_FEATURES = 512  # those that vary most
WEIGHT_DECAY, ITERATIONS = 1e-5, 200


class Decoding(NamedTuple):
    """Errors are mean total variation distances from the exact belief, on episodes that fitted nothing."""

    beliefs: np.ndarray  # [T, S]: of the first episode, with 0 for states that were not decoded
    error: float
    memoryless_error: float  # from the latest action and observation alone


def exact_beliefs(model: POMDP, episode: Playthrough) -> Iterator[np.ndarray]:
    """The belief before each action."""
    yield (belief := model.initial_belief(episode.observations[0]))
    for action, observation in zip(episode.actions[:-1], episode.observations[1:], strict=False):
        yield (belief := model.update_belief(belief, action, observation))


def decode(
    model: POMDP, episodes: Sequence[Playthrough], memories: Sequence[np.ndarray], wanted: np.ndarray
) -> Decoding:
    """Fit on the last three quarters of the episodes, and test on the others. `wanted` states are decoded."""
    counts = np.bincount(
        [state or 0 for episode in episodes for state in episode.states], minlength=model.n_states
    )
    states = np.union1d(wanted, np.argsort(-counts, kind="stable")[:MAX_STATES])
    targets = np.array([belief[states] for episode in episodes for belief in exact_beliefs(model, episode)])
    targets = np.column_stack([targets, np.maximum(1 - targets.sum(axis=1), 0)])
    tested = sum(len(episode.actions) for episode in episodes[: max(1, len(episodes) // 4)])
    latest = [
        (action + 1) * (model.n_observations + 1) + observation
        for episode in episodes
        for action, observation in zip([-1, *episode.actions[:-1]], episode.observations, strict=False)
    ]
    decoded, memoryless = (
        _fit(inputs[tested:], targets[tested:])(inputs[:tested])
        for inputs in (_regressors(np.concatenate(memories)), np.array(latest))
    )
    first = np.zeros((len(episodes[0].actions), model.n_states))
    first[:, states] = decoded[: len(first), :-1]
    return Decoding(
        first, *(np.abs(guess - targets[:tested]).sum(axis=1).mean() / 2 for guess in (decoded, memoryless))
    )


def _regressors(memories: np.ndarray) -> np.ndarray:
    """A memory that is itself a distribution gains its logarithms, which a softmax needs to give it back."""
    if memories.ndim == 1:
        return memories
    is_distribution = (memories >= 0).all() and np.allclose(memories.sum(axis=1), 1, atol=1e-3)
    kept = memories[:, np.sort(np.argsort(-memories.std(axis=0), kind="stable")[:MAX_FEATURES])]
    return np.hstack([kept, np.log(kept + 1e-3)]) if is_distribution else kept


def _fit(inputs: np.ndarray, targets: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
    """The mean target of each whole number, or else a softmax regression on the standardized inputs."""
    if inputs.ndim == 1:
        table = pd.DataFrame(targets).groupby(inputs).mean()
        return lambda new: table.reindex(new).fillna(pd.Series(targets.mean(axis=0))).to_numpy()
    center, scale = inputs.mean(axis=0), inputs.std(axis=0) + 1e-3

    def features(given: np.ndarray) -> np.ndarray:
        return np.column_stack([(given - center) / scale, np.ones(len(given))]).astype(np.float32)

    x, y, shape = features(inputs), targets.astype(np.float32), (inputs.shape[1] + 1, targets.shape[1])

    def cross_entropy(flat: np.ndarray) -> tuple[float, np.ndarray]:
        log_p = log_softmax(x @ flat.reshape(shape).astype(np.float32), axis=1)
        loss = -(y * log_p).sum(dtype=float) / len(x) + WEIGHT_DECAY * flat @ flat / 2
        return loss, (x.T @ (np.exp(log_p) - y)).ravel() / len(x) + WEIGHT_DECAY * flat

    fitted = minimize(
        cross_entropy, np.zeros(shape).ravel(), jac=True, method="L-BFGS-B", options={"maxiter": ITERATIONS}
    )
    return lambda new: softmax(features(new) @ fitted.x.reshape(shape), axis=1)
