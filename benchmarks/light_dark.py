"""What a planner that knows LightDark's rules earns, as a CSV row.

Value iteration runs on beliefs that are taken to be normal. The policy looks one move ahead in those values,
from a Bayes filter on a fine grid. So the return is one that can be earned, and not an upper bound.
"""

import numpy as np
from rows import print_row
from scipy.ndimage import map_coordinates
from scipy.stats import norm

from pomdp_gym.domains.light_dark import DOWN, PRIZE, STOP, UP, LightDark

MODEL, START = LightDark(), norm(2, 3)
PER_MOVE = 4  # means of the table
MEANS, DEVIATIONS = np.arange(-10, 18.01, 1 / PER_MOVE), np.geomspace(0.03, 5, 28)
CELLS, CELL_WIDTH = np.linspace(-10, 14, 481, retstep=True)  # of the filter, where an episode began
EPISODES, HORIZON, READINGS = 20_000, 100, 240


def looked_up(table: np.ndarray, means: np.ndarray, deviations: np.ndarray) -> np.ndarray:
    pairs = (means, MEANS), (deviations, DEVIATIONS)
    return map_coordinates(table, [np.interp(x, grid, range(len(grid))) for x, grid in pairs], order=1)


def posterior(prior: np.ndarray, positions: np.ndarray, readings: np.ndarray) -> np.ndarray:
    """Over the last axis. No reading is sharper than a cell is wide."""
    noise = abs(positions - MODEL.light) + CELL_WIDTH / 2
    weights = prior * np.exp(-0.5 * ((readings[..., None] - positions) / noise) ** 2) / noise + 1e-200
    return weights / weights.sum(-1, keepdims=True)


def moments(beliefs: np.ndarray, positions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    means = (beliefs * positions).sum(-1)
    return means, (beliefs * (positions - means[..., None]) ** 2).sum(-1) ** 0.5


def quantiles(n: int) -> np.ndarray:
    points = norm.ppf((np.arange(n) + 0.5) / n)
    return points / points.std()


def arrival_values(rng: np.random.Generator) -> np.ndarray:
    """The discounted value of each normal belief after a move, and before its reading."""
    after = []
    for mean in MEANS:
        positions = mean + DEVIATIONS[:, None, None] * quantiles(61)
        truths = mean + DEVIATIONS[:, None] * rng.permutation(quantiles(READINGS))
        readings = truths + abs(truths - MODEL.light) * quantiles(READINGS)
        means, deviations = moments(posterior(np.ones(1), positions, readings), positions)
        after.append((means - means.mean(1, keepdims=True) + mean, deviations))
    belief = norm(MEANS[:, None], DEVIATIONS)
    stopping = PRIZE * (2 * (belief.cdf(1) - belief.cdf(-1)) - 1)
    values, next_moments = stopping.clip(0), np.stack(after, axis=1)
    for _ in range(HORIZON):
        arriving = MODEL.discount * looked_up(values, *next_moments).mean(2)
        padded = np.pad(arriving, [(PER_MOVE, PER_MOVE), (0, 0)])
        values = np.max([stopping, padded[: -2 * PER_MOVE], padded[2 * PER_MOVE :]], axis=0)
    return arriving


def play(arriving: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Each episode's discounted return."""
    states, _ = MODEL.sample_starts(EPISODES, rng)
    positions = np.tile(CELLS, (EPISODES, 1))
    beliefs, returns = START.pdf(positions) / START.pdf(CELLS).sum(), []
    for time in range(HORIZON):
        means, deviations = moments(beliefs, positions)
        q = np.zeros((3, len(states)))
        q[STOP] = PRIZE * (2 * (beliefs * (abs(positions) <= 1)).sum(1) - 1)
        q[DOWN], q[UP] = (looked_up(arriving, means + move, deviations) for move in (-1, 1))
        actions = q.argmax(0)
        states, readings, rewards, stopped = MODEL.sample_steps(states, actions, rng)
        returns.append(MODEL.discount**time * rewards[stopped])
        states, positions = states[~stopped], (positions + actions[:, None] - STOP)[~stopped]
        beliefs = posterior(beliefs[~stopped], positions, readings[~stopped, 0])
    return np.concatenate([*returns, np.zeros(len(states))])


if __name__ == "__main__":
    rng = np.random.default_rng(100)
    returns = play(arrival_values(rng), rng)
    stderr = returns.std() / EPISODES**0.5
    print_row({"episodes": EPISODES, "return": round(returns.mean(), 3), "stderr": round(stderr, 3)}, True)
