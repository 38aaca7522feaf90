import numpy as np
import pytest

from pomdp_gym.model import POMDP, Outcome
from pomdp_gym.simulator import draw_start, draw_step, make_tables


@pytest.mark.parametrize("seed", range(6))
def test_a_draw_inverts_the_cumulative_distribution(seed):
    rng = np.random.default_rng(seed)
    n = int(rng.integers(1, 40))
    # Equal probabilities put the thresholds on the edges of the guide table's slices.
    weights = np.full(n, 1 / n) if seed % 2 else rng.dirichlet(np.full(n, 0.2))
    outcomes = [Outcome(0, k, p) for k, p in enumerate(weights)]
    model = POMDP.from_rules(lambda s, a: outcomes, states=1, actions=1, observations=n)
    thresholds, tables = np.cumsum(model.outcomes.probability)[:-1], make_tables(model)
    edges = np.concatenate([thresholds, np.arange(n + 1) / n])
    uniforms = np.concatenate([edges, np.nextafter(edges, 0), rng.random(200)])
    for u in uniforms[uniforms < 1]:
        expected = model.outcomes.observation[np.searchsorted(thresholds, u, side="right")]
        assert draw_step(tables, 0, 0, u)[1] == expected


def test_a_state_with_no_start_probability_is_never_drawn():
    stay = lambda s, a: [Outcome(s, 0, 1.0)]  # noqa: E731
    tables = make_tables(POMDP.from_rules(stay, states=3, actions=1, observations=1, start=[0, 1, 0]))
    assert draw_start(tables, 0.0) == draw_start(tables, np.nextafter(1, 0)) == (1, 1)
