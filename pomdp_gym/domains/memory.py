"""Six tasks, each of which isolates one thing that a memory must do."""

from itertools import combinations

import numpy as np
from gymnasium.spaces import Discrete, MultiDiscrete
from numpy.random import Generator

from pomdp_gym.domains.memory_task import MAX_STEPS, MemoryTask
from pomdp_gym.domains.parameters import check_count

MAX_SLOTS = 256  # symbols that a task may ask to keep
STREAM_DISCOUNT = 0.95  # without one, a critic's work would be to count the steps that are left
CERTAIN, UNIFORM = np.eye(4), np.full(4, 1 / 4)
Pair = tuple[np.ndarray, np.ndarray]


class Delay(MemoryTask):
    """One of 4 cues comes among distractors. Name it after `level` more of them.

    The observations 0 to 3 are the cues, and 4 to 7 the distractors.
    """

    CUE_STEP = 3
    prior = UNIFORM

    def __init__(self, level: int = 8) -> None:
        check_count("level", level, 1, MAX_STEPS)
        self.observation_space = Discrete(8)
        super().__init__(level, self.CUE_STEP + level + 1, self.CUE_STEP + level)

    def begin(self, n: int, rng: Generator) -> np.ndarray:
        return rng.integers(4, size=(n, 1))

    def advance(self, hidden: np.ndarray, t: np.ndarray, rng: Generator) -> Pair:
        return hidden, np.where(t == self.CUE_STEP, hidden[:, 0], rng.integers(4, 8, len(t)))

    def condition(self, beliefs: np.ndarray, observations: np.ndarray) -> np.ndarray:
        return np.where(observations[:, None] < 4, CERTAIN[observations % 4], beliefs)


class NBack(MemoryTask):
    """Symbols of 4 kinds arrive. At each step, name the one from `level` steps ago."""

    discount = STREAM_DISCOUNT

    def __init__(self, level: int = 2, length: int = 64) -> None:
        check_count("level", level, 1, MAX_SLOTS)
        check_count("length", length, level + 1, MAX_STEPS)
        self.observation_space, self.prior = Discrete(4), np.tile(UNIFORM, level + 1)
        super().__init__(level, length, first_question=level)

    def begin(self, n: int, rng: Generator) -> np.ndarray:
        return rng.integers(4, size=(n, self.level + 1))  # the latest symbols, the oldest first

    def advance(self, hidden: np.ndarray, t: np.ndarray, rng: Generator) -> Pair:
        symbols = rng.integers(4, size=len(t))
        return np.concatenate([hidden[:, 1:], symbols[:, None]], axis=1), symbols

    def condition(self, beliefs: np.ndarray, observations: np.ndarray) -> np.ndarray:
        return np.concatenate([beliefs[:, 4:], CERTAIN[observations]], axis=1)


class KeyRecall(MemoryTask):
    """Each step writes one of 4 values under one of `level` keys, and then asks for some key's value.

    An observation is the written key, its value, and the asked key. Each key starts with an unseen value.
    """

    discount = STREAM_DISCOUNT

    def __init__(self, level: int = 3, length: int = 64) -> None:
        check_count("level", level, 2, MAX_SLOTS)
        check_count("length", length, 1, MAX_STEPS)
        self.observation_space, self.prior = MultiDiscrete([level, 4, level]), np.tile(UNIFORM, level + 1)
        super().__init__(level, length, first_question=0)

    def begin(self, n: int, rng: Generator) -> np.ndarray:
        return rng.integers(4, size=(n, self.level + 1))  # the answer, then each key's value

    def advance(self, hidden: np.ndarray, t: np.ndarray, rng: Generator) -> Pair:
        observations = rng.integers([self.level, 4, self.level], size=(len(t), 3))
        return self._write_and_read(hidden, observations, observations[:, 1]), observations

    def condition(self, beliefs: np.ndarray, observations: np.ndarray) -> np.ndarray:
        slots = beliefs.reshape(len(beliefs), -1, 4)
        return self._write_and_read(slots, observations, CERTAIN[observations[:, 1]]).reshape(beliefs.shape)

    @staticmethod
    def _write_and_read(slots: np.ndarray, observations: np.ndarray, values: np.ndarray) -> np.ndarray:
        slots, rows = slots.copy(), np.arange(len(slots))
        slots[rows, 1 + observations[:, 0]] = values
        slots[:, 0] = slots[rows, 1 + observations[:, 2]]
        return slots

    def guess(self, observations: np.ndarray) -> np.ndarray:
        written, values, asked = observations.T
        return np.where((written == asked)[:, None], CERTAIN[values], UNIFORM)

    def blind_accuracy(self) -> float:
        return float(self.best_accuracies()[0])

    def best_accuracies(self) -> np.ndarray:
        unwritten = (1 - 1 / self.level) ** np.arange(1, self.length + 1)
        return 1 - unwritten * 3 / 4


class Count(MemoryTask):
    """Steps of −1, 0 and 1 arrive, shown as 0, 1 and 2. After `level` of them, name their sum.

    The answers 0 to 6 stand for the sums −3 to 3, and the two ends also for any sum beyond them.
    """

    REACH = 3
    n_actions, prior = 2 * REACH + 1, np.zeros(1)  # the belief is the sum itself

    def __init__(self, level: int = 6) -> None:
        check_count("level", level, 2, MAX_STEPS)
        self.observation_space = Discrete(3)
        super().__init__(level, level, first_question=level - 1)

    def begin(self, n: int, rng: Generator) -> np.ndarray:
        return np.zeros((n, 1), int)

    def advance(self, hidden: np.ndarray, t: np.ndarray, rng: Generator) -> Pair:
        observations = rng.integers(3, size=len(t))
        return self.condition(hidden, observations), observations

    def answers(self, hidden: np.ndarray) -> np.ndarray:
        return hidden[:, 0].clip(-self.REACH, self.REACH).astype(int) + self.REACH

    def condition(self, beliefs: np.ndarray, observations: np.ndarray) -> np.ndarray:
        return beliefs + observations[:, None] - 1

    def posterior(self, beliefs: np.ndarray) -> np.ndarray:
        return np.eye(self.n_actions)[self.answers(beliefs)]

    def guess(self, observations: np.ndarray) -> np.ndarray:
        chances = np.ones(1)
        for _ in range(self.level - 1):
            chances = np.convolve(chances, np.full(3, 1 / 3))
        earlier_sums = np.arange(1 - self.level, self.level)[:, None]
        return np.array([chances @ self.posterior(earlier_sums + last) for last in (-1, 0, 1)])[observations]

    def blind_accuracy(self) -> float:
        return float(self.guess(np.arange(3)).max(axis=1).mean())


class Shells(MemoryTask):
    """A ball is shown under one of 4 cups. Name its cup after `level` swaps of two cups.

    The observations 0 to 3 show the ball, and 4 to 9 are the swaps 01, 02, 03, 12, 13 and 23.
    """

    # For each observation, where the ball goes from each cup
    MOVES = np.array(
        [[shown] * 4 for shown in range(4)]
        + [[{i: j, j: i}.get(cup, cup) for cup in range(4)] for i, j in combinations(range(4), 2)]
    )
    prior = UNIFORM

    def __init__(self, level: int = 3) -> None:
        check_count("level", level, 1, MAX_STEPS)
        self.observation_space = Discrete(len(self.MOVES))
        super().__init__(level, level + 1, first_question=level)

    def begin(self, n: int, rng: Generator) -> np.ndarray:
        return rng.integers(4, size=(n, 1))

    def advance(self, hidden: np.ndarray, t: np.ndarray, rng: Generator) -> Pair:
        observations = np.where(t == 0, hidden[:, 0], rng.integers(4, len(self.MOVES), len(t)))
        return self.MOVES[observations[:, None], hidden], observations

    def condition(self, beliefs: np.ndarray, observations: np.ndarray) -> np.ndarray:
        return np.einsum("nc,ncd->nd", beliefs, CERTAIN[self.MOVES][observations])


class Evidence(MemoryTask):
    """A hidden state, of 4, jumps to another once in `level` steps on average. At each step, name it.

    The observation is that state half of the time, and otherwise one of the other three.
    """

    ACCURACY, SAMPLED_STEPS = 0.5, 2_000_000
    SENSOR = np.where(CERTAIN, ACCURACY, (1 - ACCURACY) / 3)
    prior, discount = UNIFORM, STREAM_DISCOUNT

    def __init__(self, level: int = 16, length: int = 64) -> None:
        check_count("level", level, 2, MAX_STEPS)
        check_count("length", length, 1, MAX_STEPS)
        self.observation_space = Discrete(4)
        self._jumps = np.where(CERTAIN, 1 - 1 / level, 1 / level / 3)
        super().__init__(level, length, first_question=0)

    def begin(self, n: int, rng: Generator) -> np.ndarray:
        return rng.integers(4, size=(n, 1))

    def advance(self, hidden: np.ndarray, t: np.ndarray, rng: Generator) -> Pair:
        states = self._changed(hidden[:, 0], 1 / self.level, rng)
        return states[:, None], self._changed(states, 1 - self.ACCURACY, rng)

    @staticmethod
    def _changed(symbols: np.ndarray, chance: float, rng: Generator) -> np.ndarray:
        others = (symbols + rng.integers(1, 4, len(symbols))) % 4
        return np.where(rng.random(len(symbols)) < chance, others, symbols)

    def condition(self, beliefs: np.ndarray, observations: np.ndarray) -> np.ndarray:
        joint = (beliefs @ self._jumps) * self.SENSOR[observations]
        return joint / joint.sum(axis=1, keepdims=True)

    def guess(self, observations: np.ndarray) -> np.ndarray:
        return self.SENSOR[observations]

    def blind_accuracy(self) -> float:
        return self.ACCURACY

    def best_accuracies(self) -> np.ndarray:
        """It has no closed form, so it is a mean over a fixed sample of episodes."""
        episodes = self.episodes(self.SAMPLED_STEPS // self.length, np.random.default_rng(0))
        return self.posteriors(episodes).max(axis=2).mean(axis=1)


TASKS: tuple[type[MemoryTask], ...] = (Delay, NBack, KeyRecall, Count, Shells, Evidence)
