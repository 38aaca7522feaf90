"""The forward-backward pass, compiled. It drops unlikely states, so its cost follows a belief's support."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from agents.latent.corpus import Corpus, Pieces
from agents.latent.events import Events
from agents.latent.filtering import sense
from agents.latent.parameters import Factors
from agents.planning.point_based import mix_rows
from pomdp_gym.compiling import njit_across_files

BEAM = 1e-5  # a filtered state is dropped below this probability, and a smoothed one below 10 times it
PLAUSIBLE = 0.01  # a merge is charged only at the steps where one of its states is this probable

compiled = njit_across_files(fastmath=True, error_model="numpy")


class Trellis(NamedTuple):
    """The forward messages of one piece. Row t holds `size[t]` states, those kept before step t."""

    size: np.ndarray
    states: np.ndarray
    weights: np.ndarray  # the belief, times the probability of the step's reward
    predicted: np.ndarray  # what the previous row's weights gave the state, before its symbol was seen


class CorpusArrays(NamedTuple):
    """What compiled code reads of a corpus."""

    events: Events
    event: np.ndarray
    cells: np.ndarray


def log_likelihoods(model: Factors, corpus: Corpus, pieces: Pieces, beam: float = BEAM) -> np.ndarray:
    """Of each piece's symbols, cells and classes of reward, given its opening and its actions."""
    return _log_likelihoods(model, _steps(corpus), _placed(corpus, pieces), _trellis(model, pieces), beam)


def add_counts(
    model: Factors, corpus: Corpus, pieces: Pieces, counts: Factors, weight: float = 1.0, beam: float = BEAM
) -> None:
    """EM's E-step: add `weight` times the pieces' expected counts to `counts`."""
    _add_counts(model, _steps(corpus), _placed(corpus, pieces), _trellis(model, pieces), beam, counts, weight)


def drawn_states(
    model: Factors, corpus: Corpus, rng: np.random.Generator, pieces: Pieces | None = None
) -> np.ndarray:
    """The state at each row of `all_readings`, along paths that are drawn from the posterior."""
    pieces, uniforms = pieces or corpus.pieces, rng.random(len(corpus.cells))
    return _drawn_states(model, _steps(corpus), _placed(corpus, pieces), _trellis(model, pieces), uniforms)


def merge_costs(model: Factors, corpus: Corpus, pieces: Pieces, counts: Factors) -> np.ndarray:
    """For each pair of states, an estimate of the log-likelihood that merging them loses, [K, K].

    It sums, over the steps, the exact loss from merging them at that step alone. `counts` give their shares.
    """
    shares = [
        (np.vstack([table, counts.visits]) + 1e-3).astype(np.float32)
        for table in (counts.emission.sum(axis=1), counts.transition.sum(axis=2))
    ]
    reverse = np.ascontiguousarray(model.transition.transpose(0, 2, 1))
    trellis = _trellis(model, pieces)
    costs = _merge_costs(
        model, _steps(corpus), _placed(corpus, pieces), trellis, reverse, shares[0], shares[1]
    )
    return costs + costs.T


def _steps(corpus: Corpus) -> CorpusArrays:
    return CorpusArrays(corpus.stacked_events, corpus.stacked_steps, corpus.cells)


def _placed(corpus: Corpus, pieces: Pieces) -> Pieces:
    """With their openings as rows of a stacked table of starts."""
    return pieces._replace(
        opening=pieces.opening + (corpus.n_observations + 2) * corpus.step_conditions[pieces.begin]
    )


def _trellis(model: Factors, pieces: Pieces) -> Trellis:
    shape = (pieces.end - pieces.begin).max() + 1, model.n_states + 1
    numbers = (np.empty(shape, dtype) for dtype in (np.uint32, np.float32, np.float32))
    return Trellis(np.empty(shape[0], np.int64), *numbers)


@compiled
def _first_sensors(model: Factors, opening: int) -> int:
    """The row of `sensors` for a first reading, in the condition of that opening."""
    n_conditions = len(model.sensors) - len(model.transition)
    return len(model.transition) + opening // (len(model.start) // n_conditions)


@compiled
def _forward(
    model: Factors, data: CorpusArrays, pieces: Pieces, p: int, trellis: Trellis, beam: float
) -> float:
    start, transition, emission, reward, sensors = model
    size, states, weights, predicted = trellis
    events, all_steps, cells = data
    begin, has_sensors = pieces.begin[p], cells.shape[1] > 0
    steps, n_states, log_likelihood = all_steps[begin : pieces.end[p]], start.shape[1], 0.0
    ahead, joint, total = start[pieces.opening[p]].copy(), start[pieces.opening[p]].copy(), np.float32(1)
    if has_sensors:
        sense(sensors[_first_sensors(model, pieces.opening[p])], cells[pieces.opening_row[p]], joint)
        for k in range(n_states):
            joint[k] *= ahead[k]
        total = joint.sum()
    for t in range(len(steps) + 1):
        n, least = np.uint64(0), np.float32(beam * total)
        for k in range(n_states):  # no branch, which could not be predicted
            states[t, n] = k
            n += np.uint64(joint[k] > least)
        size[t] = n
        for i in range(n):
            weights[t, i], predicted[t, i] = joint[states[t, i]] / total, ahead[states[t, i]]
        if t == len(steps):
            break
        event = steps[t]
        action, symbol = events.action[event], events.symbol[event]
        for i in range(n):
            weights[t, i] *= reward[event, states[t, i]]
        mix_rows(transition[action], states[t], weights[t], size[t], ahead)
        if has_sensors:
            log_likelihood += sense(sensors[action], cells[begin + t], joint)
            for k in range(n_states):
                joint[k] *= ahead[k] * emission[action, symbol, k]
        else:
            for k in range(n_states):
                joint[k] = ahead[k] * emission[action, symbol, k]
        # A loop that also stores is vectorized only if its arrays lie far enough apart in memory, so the
        # order of a sum inside it, and hence the fit, would depend on their addresses.
        total = np.float32(0)
        for k in range(n_states):
            total += joint[k]
        log_likelihood += math.log(total)
    return log_likelihood


@compiled
def _log_likelihoods(
    model: Factors, data: CorpusArrays, pieces: Pieces, trellis: Trellis, beam: float
) -> np.ndarray:
    result = np.empty(len(pieces.begin))
    for p in range(len(result)):
        result[p] = _forward(model, data, pieces, p, trellis, beam)
    return result


@compiled
def _drawn_states(
    model: Factors, data: CorpusArrays, pieces: Pieces, trellis: Trellis, uniforms: np.ndarray
) -> np.ndarray:
    size, states, weights, _ = trellis
    drawn = np.zeros(len(uniforms), np.int64)
    for p in range(len(pieces.begin)):
        _forward(model, data, pieces, p, trellis, BEAM)
        for step in range(pieces.end[p] - 1, pieces.begin[p] - 2, -1):
            t, total = step + 1 - pieces.begin[p], 0.0
            row = step if t else pieces.opening_row[p]
            for i in range(size[t]):
                if step + 1 < pieces.end[p]:
                    action = data.events.action[data.event[step + 1]]
                    weights[t, i] *= model.transition[action, states[t, i], drawn[step + 1]]
                total += weights[t, i]
            left = uniforms[row] * total
            for i in range(size[t]):
                if left >= 0:
                    drawn[row] = states[t, i]
                left -= weights[t, i]
    return drawn


@compiled
def _add_counts(
    model: Factors,
    data: CorpusArrays,
    pieces: Pieces,
    trellis: Trellis,
    beam: float,
    counts: Factors,
    weight: float,
) -> None:
    events, all_steps, cells = data
    size, states, weights, predicted = trellis
    transition, n_states = model.transition, model.start.shape[1]
    start_counts, transition_counts, emission_counts, reward_counts, sensor_counts = counts
    posterior, ratios = np.empty(n_states, np.float32), np.zeros(n_states, np.float32)
    later, least = np.empty(n_states, np.uint32), np.float32(10 * beam)
    for p in range(len(pieces.begin)):
        steps = all_steps[pieces.begin[p] : pieces.end[p]]
        _forward(model, data, pieces, p, trellis, beam)
        for i in range(size[len(steps)]):
            posterior[i] = weights[len(steps), i]
        for t in range(len(steps) - 1, -1, -1):
            event = steps[t]
            action, symbol = events.action[event], events.symbol[event]
            n, total = 0, np.float32(0)
            for i in range(size[t + 1]):
                total += posterior[i] * (posterior[i] > least)
            for i in range(size[t + 1]):
                if posterior[i] > least:
                    k = later[n] = states[t + 1, i]
                    ratios[k] = posterior[i] / (total * predicted[t + 1, i])
                    emission_counts[action, symbol, k] += weight * posterior[i] / total
                    for c in range(cells.shape[1]):
                        sensor_counts[action, cells[pieces.begin[p] + t, c], k] += (
                            weight * posterior[i] / total
                        )
                    n += 1
            for i in range(size[t]):
                state, future = states[t, i], np.float32(0)
                if 8 * n > n_states:  # a whole row in vector instructions is then the quicker
                    for k in range(n_states):
                        future += transition[action, state, k] * ratios[k]
                else:
                    for j in range(n):
                        future += transition[action, state, later[j]] * ratios[later[j]]
                posterior[i] = weights[t, i] * future
                if posterior[i] > least:
                    reward_counts[event, state] += weight * posterior[i]
                    scale = np.float32(weight) * weights[t, i]
                    if 4 * n > n_states:
                        for k in range(n_states):
                            transition_counts[action, state, k] += (
                                scale * transition[action, state, k] * ratios[k]
                            )
                    else:
                        for j in range(n):
                            to = later[j]
                            transition_counts[action, state, to] += (
                                scale * transition[action, state, to] * ratios[to]
                            )
            for j in range(n):
                ratios[later[j]] = 0
        first = _first_sensors(model, pieces.opening[p])
        for i in range(size[0]):
            start_counts[pieces.opening[p], states[0, i]] += weight * posterior[i]
            for c in range(cells.shape[1]):
                sensor_counts[first, cells[pieces.opening_row[p], c], states[0, i]] += weight * posterior[i]


@compiled
def _merge_costs(
    model: Factors,
    data: CorpusArrays,
    pieces: Pieces,
    trellis: Trellis,
    reverse: np.ndarray,
    arrivals: np.ndarray,
    departures: np.ndarray,
) -> np.ndarray:
    """At one step, a state's share of the likelihood is `ahead * seen * after`: past, symbol and future."""
    start, transition, emission, reward, sensors = model
    size, states, weights, _ = trellis
    events, all_steps, cells = data
    n_states, no_action, one = start.shape[1], len(transition), np.float32(1)
    costs, products = np.zeros((n_states, n_states)), np.ones((n_states, n_states))
    pending = np.zeros(n_states, np.int64)
    ahead, after, share = (
        np.empty(n_states, np.float32),
        np.empty(n_states, np.float32),
        np.empty(n_states, np.float32),
    )
    kept, kept_weights = np.empty(n_states + 1, np.uint32), np.empty(n_states + 1, np.float32)
    certain, plausible = np.ones(n_states, np.float32), np.empty(n_states, np.bool_)
    sensed = np.empty(n_states, np.float32)
    for p in range(len(pieces.begin)):
        steps = all_steps[pieces.begin[p] : pieces.end[p]]
        _forward(model, data, pieces, p, trellis, BEAM)
        after[:] = 1
        leaving = departures[no_action]
        for t in range(len(steps) - 1, -2, -1):
            if t >= 0:
                action = events.action[steps[t]]
                mix_rows(transition[action], states[t], weights[t], size[t], ahead)
                seen, entering = emission[action, events.symbol[steps[t]]], arrivals[action]
            else:
                ahead[:] = start[pieces.opening[p]]
                action, seen, entering = (
                    _first_sensors(model, pieces.opening[p]),
                    certain,
                    arrivals[no_action],
                )
            if cells.shape[1]:
                sense(
                    sensors[action], cells[pieces.begin[p] + t if t >= 0 else pieces.opening_row[p]], sensed
                )
                for k in range(n_states):
                    sensed[k] *= seen[k]
                seen = sensed
            total, mass = np.float32(1e-30), np.float32(0)
            for k in range(n_states):
                total += ahead[k] * seen[k] * after[k]
                mass += ahead[k]
            for k in range(n_states):
                after[k] = min(after[k] / total, np.float32(1e12))
                share[k] = ahead[k] * seen[k] * after[k]
                plausible[k] = max(share[k], ahead[k] / mass) > PLAUSIBLE
            for i in range(n_states):
                if plausible[i]:
                    past, rest, n_in, n_out = ahead[i], one - share[i], entering[i], leaving[i]
                    symbol, future = n_in * seen[i], n_out * after[i]
                    for j in range(n_states):
                        merged = (
                            (past + ahead[j])
                            * (symbol + entering[j] * seen[j])
                            * (future + leaving[j] * after[j])
                            / ((n_in + entering[j]) * (n_out + leaving[j]))
                        )
                        factor = min(max(rest - share[j] + merged, np.float32(1e-4)), np.float32(1e4))
                        products[i, j] *= one if plausible[j] & (j <= i) else factor
                    pending[i] += 1
                    if pending[i] == 64:  # one logarithm for as many factors as cannot overflow
                        for j in range(n_states):
                            costs[i, j] -= math.log(products[i, j])
                            products[i, j] = 1
                        pending[i] = 0
            if t >= 0:
                n = 0
                for k in range(n_states):
                    kept[n], kept_weights[n] = k, seen[k] * after[k] * mass
                    n += kept_weights[n] > 1e-3
                mix_rows(reverse[action], kept, kept_weights, n, after)
                for k in range(n_states):
                    after[k] *= reward[steps[t], k]
                leaving = departures[action]
    return costs - np.log(products)
