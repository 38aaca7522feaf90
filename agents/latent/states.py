"""Changing the set of latent states: adding, splitting and merging, all on tables of counts."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from agents.latent.corpus import Corpus
from agents.latent.parameters import Factors, no_counts, normalized
from agents.latent.sensors.channels import Channel
from agents.latent.sensors.emission import tilted


def with_states_for_new_symbols(counts: Factors, corpus: Corpus, max_states: int) -> Factors:
    """Add a state for each symbol that no state has emitted yet, the most frequent first."""
    events, n = corpus.events, counts.n_states
    frequency = np.zeros((corpus.n_actions, corpus.n_symbols))
    np.add.at(frequency, (events.action, events.symbol), corpus.event_counts)
    unexplained = frequency.sum(axis=0)
    unexplained[np.flatnonzero(counts.emission.sum(axis=(0, 2)))] = 0
    new = np.argsort(-unexplained, kind="stable")[
        : min(np.count_nonzero(unexplained), max(max_states - n, 0))
    ]
    grown = no_counts(corpus, n + len(new))
    for table, old in zip(grown, counts, strict=True):
        table[tuple(map(slice, old.shape))] = old
    grown.emission[:, new, n + np.arange(len(new))] = frequency[:, new]
    shown_first = new < corpus.n_observations
    grown.start[new[shown_first], n + np.flatnonzero(shown_first)] = 1
    return grown


def split(
    counts: Factors,
    channels: Sequence[Channel],
    stay: float,
    noise: float,
    rng: np.random.Generator,
    alike: bool = False,
) -> Factors:
    """Give each state k a twin K + k. A share `stay` of the transitions keep to their side.

    Log-normal `noise` tells the twins apart; if they are `alike`, it spares their emissions.
    """

    def shaken(table: np.ndarray) -> np.ndarray:
        present = table > 1e-3
        table[present] *= rng.lognormal(-(noise**2) / 2, noise, np.count_nonzero(present))
        return table

    start, emission, reward = (
        np.tile(table / 2, 2) for table in (counts.start, counts.emission, counts.reward)
    )
    same, other = counts.transition * (stay / 2), counts.transition * ((1 - stay) / 2)
    transition = np.block([[same, other], [other, same]])
    start, transition = shaken(start), shaken(transition)
    if alike:
        return Factors(start, transition, emission, shaken(reward), np.tile(counts.sensors / 2, 2))
    return Factors(start, transition, shaken(emission), shaken(reward), tilted(counts.sensors, channels, rng))


def blurred(counts: Factors, share: float) -> Factors:
    """Spread a share of each state's emissions like the average. EM cannot leave a certainty by itself."""
    average = normalized(counts.emission.sum(axis=2, keepdims=True) + 1e-9, axis=1)
    spread = average * counts.emission.sum(axis=1, keepdims=True)
    return counts._replace(emission=(1 - share) * counts.emission + share * spread)


def cheapest_pairs(costs: np.ndarray, most_cost: float, at_least: int = 0) -> np.ndarray:
    """Disjoint pairs [n, 2], cheapest first: those under `most_cost`, and more to make `at_least`."""
    first, second = np.triu_indices(len(costs), 1)
    order = np.argsort(costs[first, second], kind="stable")
    free = [True] * len(costs)
    pairs: list[tuple[int, int]] = []
    for i, j in zip(first[order].tolist(), second[order].tolist(), strict=True):
        if len(pairs) >= at_least and costs[i, j] >= most_cost:
            break
        if free[i] and free[j]:
            free[i] = free[j] = False
            pairs.append((i, j))
    return np.array(pairs, np.int64).reshape(-1, 2)


def reordered(counts: Factors, order: np.ndarray) -> Factors:
    counts = counts._replace(transition=counts.transition[:, order])
    return Factors._make(np.ascontiguousarray(table[..., order]) for table in counts)


def merge(counts: Factors, pairs: np.ndarray) -> Factors:
    """Pool the counts of each pair of states."""
    kept, gone = pairs.T

    def joined(table: np.ndarray, axis: int = -1) -> np.ndarray:
        table = np.moveaxis(table, axis, 0).copy()
        table[kept] += table[gone]
        return np.ascontiguousarray(np.moveaxis(np.delete(table, gone, axis=0), 0, axis))

    merged = Factors(*map(joined, counts))
    return merged._replace(transition=joined(merged.transition, axis=1))
