"""The compiled passes against sums over every path of latent states."""

from itertools import product

import numpy as np
import pytest

from agents.latent import Column, Episodes
from agents.latent.corpus import Corpus
from agents.latent.messages import add_counts, drawn_states, log_likelihoods, merge_costs
from agents.latent.parameters import Factors, Sharing, estimate, no_counts
from agents.latent.states import cheapest_pairs, merge, split


def small_corpus(rng, n_sensors=0):
    lengths = np.tile([1, 2, 3, 4], 3)
    steps = (rng.integers(2, size=lengths.sum()) for _ in range(3))
    columns = tuple(Column(str(i), ("p", "q", "r")) for i in range(n_sensors))
    readings = (rng.choice([0, 1, 2, np.nan], (n, n_sensors)) for n in (lengths.sum(), 12))
    ends = rng.random(12) < 0.5, rng.integers(-1, 2, 12)
    return Corpus(Episodes(*steps, lengths, *ends, ("a", "b"), ("x", "y"), columns, *readings), 0)


def random_counts(corpus, n_states, rng):
    return Factors(*(rng.exponential(5, table.shape) for table in no_counts(corpus, n_states)))


def paths(model, corpus, begin, end, opening, opening_row):
    """Each path, its probability, and the entry of each table that it uses, as (table, index)."""
    for path in product(range(model.n_states), repeat=end - begin + 1):
        used = [(0, (opening, path[0])), *((4, (-1, cell, path[0])) for cell in corpus.cells[opening_row])]
        for step, state, following in zip(range(begin, end), path, path[1:], strict=False):
            event = corpus.steps[step]
            action, symbol = corpus.events.action[event], corpus.events.symbol[event]
            used += [(1, (action, state, following)), (2, (action, symbol, following)), (3, (event, state))]
            used += [(4, (action, cell, following)) for cell in corpus.cells[step]]
        chances = [*model[:4], np.exp(model.sensors)]
        yield path, np.prod([float(chances[table][index]) for table, index in used]), used


def random_model(corpus, n_states, rng):
    model = estimate(random_counts(corpus, n_states, rng), corpus.events, Sharing())
    return model._replace(sensors=-rng.random(model.sensors.shape, np.float32))


@pytest.mark.parametrize(("n_states", "n_sensors"), [(1, 0), (3, 2), (5, 0)])
def test_forward_backward_equals_the_sum_over_paths(n_states, n_sensors):
    rng = np.random.default_rng(n_states)
    corpus = small_corpus(rng, n_sensors)
    model, expected, given_the_opening = random_model(corpus, n_states, rng), no_counts(corpus, n_states), []
    for begin, end, *opening in zip(*corpus.pieces, strict=True):
        every = list(paths(model, corpus, begin, end, *opening))
        total = sum(chance for _, chance, _ in every)
        given_the_opening.append(total / sum(c for _, c, _ in paths(model, corpus, begin, begin, *opening)))
        for _, chance, used in every:
            for table, index in used:
                expected[table][index] += chance / total
    found = log_likelihoods(model, corpus, corpus.pieces, beam=0.0)
    np.testing.assert_allclose(found, np.log(given_the_opening), atol=1e-5)
    counts = no_counts(corpus, n_states)
    add_counts(model, corpus, corpus.pieces, counts, beam=0.0)
    for found, wanted in zip(counts, expected, strict=True):
        np.testing.assert_allclose(found, wanted, atol=1e-5)


def test_states_are_drawn_as_often_as_their_paths_are_probable():
    rng = np.random.default_rng(0)
    corpus = small_corpus(rng, n_sensors=1)
    model, piece = random_model(corpus, 2, rng), [column[1] for column in corpus.pieces]
    wanted = np.zeros((2, 2))
    for path, chance, _ in paths(model, corpus, *piece):
        wanted[path[1:]] += chance
    drawn = np.array([drawn_states(model, corpus, rng)[piece[0] : piece[1]] for _ in range(3000)])
    np.testing.assert_allclose(np.bincount(drawn @ [2, 1]) / 3000, wanted.ravel() / wanted.sum(), atol=0.03)


def test_the_beam_changes_little_where_it_drops_most_states(random_play):
    corpus, rng = Corpus(random_play("CheeseMaze", 1000), 0), np.random.default_rng(0)
    counts = random_counts(corpus, 40, rng)
    counts.emission[:] *= 1e4 * (np.arange(40) % corpus.n_symbols == np.arange(corpus.n_symbols)[:, None])
    model, exact, pruned = (
        estimate(counts, corpus.events, Sharing()),
        no_counts(corpus, 40),
        no_counts(corpus, 40),
    )
    add_counts(model, corpus, corpus.pieces, exact, beam=0.0)
    add_counts(model, corpus, corpus.pieces, pruned)
    assert (pruned.transition == 0).mean() > (exact.transition == 0).mean() + 0.2
    for found, wanted in zip(pruned, exact, strict=True):
        np.testing.assert_allclose(found, wanted, atol=0.02)


def test_full_batch_em_never_lowers_the_likelihood(random_play):
    corpus = Corpus(random_play("TMaze", 2000, length=1), 0)
    counts, history = random_counts(corpus, 6, np.random.default_rng(0)), []
    for _ in range(40):
        model, counts = estimate(counts, corpus.events, Sharing(), smoothing=1e-4), no_counts(corpus, 6)
        history.append(log_likelihoods(model, corpus, corpus.pieces, beam=0.0).sum())
        add_counts(model, corpus, corpus.pieces, counts, beam=0.0)
    assert np.diff(history).min() > -1e-2  # the rounding of float32
    assert history[-1] > history[0] + 1000


def test_exact_twins_merge_for_nothing_and_give_the_model_back():
    rng = np.random.default_rng(0)
    corpus = small_corpus(rng)
    counts = no_counts(corpus, 3)
    add_counts(
        estimate(random_counts(corpus, 3, rng), corpus.events, Sharing()), corpus, corpus.pieces, counts
    )
    twins = split(counts, (), 0.5, 0.0, rng)
    costs = merge_costs(estimate(twins, corpus.events, Sharing()), corpus, corpus.pieces, twins)
    pairs = np.array([(0, 3), (1, 4), (2, 5)])
    np.testing.assert_allclose(costs[tuple(pairs.T)], 0, atol=1e-4)
    assert costs[0, 1] > 0.01
    for found, wanted in zip(merge(twins, pairs), counts, strict=True):
        np.testing.assert_allclose(found, wanted)


def test_pairs_are_disjoint_and_cheapest_first():
    costs = np.array([[0, 1, 0.5, 9], [1, 0, 0.1, 9], [0.5, 0.1, 0, 9], [9, 9, 9, 0]])
    assert cheapest_pairs(costs, 2).tolist() == [[1, 2]]
    assert cheapest_pairs(costs, 2, at_least=2).tolist() == [[1, 2], [0, 3]]
