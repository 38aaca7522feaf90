from collections import Counter
from itertools import product

import gymnasium as gym
import numpy as np
import pytest

from agents import evaluate
from agents.planning.baselines import BlindPolicy
from pomdp_gym import POMDP, make_model
from pomdp_gym.domains.battleship_simulator import HIT, MISS, UNTRIED

SMALL = {"size": 3, "rocks": 3, "half_efficiency_distance": 2}


@pytest.mark.parametrize("rules", [{}, {"illegal_cost": 100, "illegal_ends": True}])
def test_rock_sample_steps_as_its_table_says(rules):
    table, simulator = (make_model("RockSample", **SMALL, **rules, table=form) for form in (True, False))
    assert table.action_names == simulator.action_names
    rng, n = np.random.default_rng(0), 400

    def number(states):
        return (states[:, 0] * 3 + states[:, 1]) * 8 + states[:, 2:] @ [1, 2, 4]

    starts, seen = simulator.sample_starts(n, rng)
    assert set(number(starts)) == set(np.flatnonzero(table.start)) and set(seen) == {table.n_observations}
    for *state, action in product(range(3), range(3), *[range(2)] * 3, range(table.n_actions)):
        states, of = np.tile(np.int8(state), (n, 1)), table.outcomes_of(action)
        after, seen, rewards, ended = simulator.sample_steps(states, np.full(n, action), rng)
        drawn = Counter(zip(np.where(ended, 72, number(after)), seen, rewards, ended, strict=True))
        for k in np.flatnonzero(of.state == number(states)[0]):
            count = drawn.pop((of.next_state[k], of.observation[k], of.reward[k], of.terminal[k]), 0)
            assert count / n == pytest.approx(of.probability[k], abs=0.1)
        assert not drawn


def test_rock_sample_s_belief_and_lookahead_are_those_of_its_table():
    env = gym.make("POMDP/RockSample-v0", **SMALL)
    table, simulator = env.unwrapped.model, make_model("RockSample", **SMALL, table=False)
    rng, ended = np.random.default_rng(0), True
    goods = (np.arange(72)[:, None] >> np.arange(3)) & 1
    for step in range(300):
        if ended:
            belief, row = table.start, simulator.tracker.start([env.reset(seed=step)[0]])
        ahead, action = simulator.lookahead(row[0], rng), int(rng.integers(8))
        if ahead.rewards[action] > -np.inf:
            assert ahead.rewards[action] == pytest.approx(belief @ table.expected_reward[:, action])
            if action > 4:
                chances = table.predict_observation(belief, action)[1:]
                assert ahead.probabilities[ahead.actions == action] == pytest.approx(chances)
        seen, _, ended, *_ = env.step(action)
        if not ended:
            belief, row = (
                table.update_belief(belief, action, seen),
                simulator.tracker.update(row, [action], [seen]),
            )
            assert row[0] == pytest.approx([*divmod(belief.argmax() // 8, 3), *belief[:72] @ goods])
            if ahead.rewards[action] > -np.inf:
                assert ahead.beliefs[ahead.actions == action][max(seen - 1, 0), :5] == pytest.approx(row[0])


def test_only_small_sizes_of_rock_sample_are_tables():
    eleven, twenty = (make_model("RockSample", size=n, rocks=n) for n in (11, 20))
    assert isinstance(make_model("RockSample", size=4, rocks=4), POMDP) and twenty.n_actions == 25
    assert eleven.sites[[0, 5, 10]].tolist() == [[0, 3], [3, 8], [9, 9]]
    env = gym.make("POMDP/RockSample-v0", size=11, rocks=11, render_mode="rgb_array")
    assert env.reset(seed=0)[1]["state"][:2].tolist() == [0, 5]
    before = env.render()
    env.step(5)
    assert before.shape == env.render().shape and (before != env.render()).any()


def fleets(size, ships, taken=frozenset()):
    """Every fleet's cells with its probability, straight from the rules."""
    if not ships:
        yield taken, 1.0
        return
    for down, right in ((0, 1), (1, 0)):
        lines = ([(r + i * down, c + i * right) for i in range(ships[0])] for r, c in np.ndindex(size, size))
        free = [line for line in lines if max(line[-1]) < size and taken.isdisjoint(line)]
        for line in free:
            for cells, probability in fleets(size, ships[1:], taken | set(line)):
                yield cells, probability / 2 / len(free)


@pytest.mark.parametrize(("hits", "misses"), [([], []), ([5, 6], [0, 9]), ([0, 5, 15], [1])])
def test_battleship_s_chances_of_a_hit_are_those_of_enumeration(hits, misses):
    model, rng = make_model("Battleship", size=4, ships=[3, 2, 2]), np.random.default_rng(0)
    board, exact = np.full(16, UNTRIED, np.int8), np.zeros(16)
    board[hits], board[misses] = HIT, MISS
    for cells, probability in fleets(4, [3, 2, 2]):
        covered = {4 * r + c for r, c in cells}
        exact[list(covered)] += probability * (covered >= set(hits) and covered.isdisjoint(misses))
    exact *= 7 / exact.sum()
    assert model.hit_probabilities(board, rng, 200_000) == pytest.approx(exact, abs=0.006)
    if not hits:
        assert model.sample_starts(200_000, rng)[0].mean(axis=0) == pytest.approx(exact, abs=0.006)


def test_random_fire_earns_what_its_order_statistic_says():
    result = evaluate(BlindPolicy(gym.make("POMDP/Battleship-v0")), "POMDP/Battleship-v0", 2000)
    assert result.mean == pytest.approx(101 - 14 * 101 / 15, abs=4 * result.stderr)


def test_battleship_masks_and_shows_the_cells_that_were_fired_at():
    envs = gym.make_vec("POMDP/Battleship-v0", 50, observe="belief")
    ships = envs.reset(seed=0)[1]["state"]
    boards, rewards, *_ = envs.step(np.full(50, 44))
    assert (boards[:, 44] == ships[:, 44]).all() and (boards[:, 144] == 1 - ships[:, 44]).all()
    assert boards.sum() == 50 == -rewards.sum()
    assert (envs.action_masks() == (np.arange(100) != 44)).all()


@pytest.mark.parametrize("bad", [{"size": 21}, {"ships": []}, {"ships": [11]}, {"size": 3, "ships": [3, 3]}])
def test_battleship_refuses_ships_that_may_not_fit(bad):
    with pytest.raises(ValueError, match=r"size|ship"):
        make_model("Battleship", **bad)
