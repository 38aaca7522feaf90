"""Small systems with a hidden state, from which the benchmarks and the tests draw logs.

They are simulated here with plain numpy, so that their returns do not rest on the code under test.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np
import pandas as pd
from scipy.stats import norm

from agents.planning.point_based import DenseModel, plan_along


class Real(NamedTuple):
    name: str
    means: Any  # [S], or [A, S]
    spread: float
    gaps: float = 0.0


class Category(NamedTuple):
    name: str
    values: tuple[str, ...]
    chances: Any  # [S, value], or [A, S, value]


class Step(NamedTuple):
    """For a batch of episodes. The first has only readings."""

    going: np.ndarray  # which episodes took this step
    actions: np.ndarray | None
    readings: np.ndarray
    rewards: np.ndarray | None
    ended: np.ndarray
    context: np.ndarray  # an index into the system's `context`
    allowed: np.ndarray  # [n, A]


class Context(NamedTuple):
    """A column that is drawn for each episode, with what each of its values changes."""

    name: str
    values: tuple
    transition: Any  # [value, A, S, S']
    reward: Any  # [value, A, S]
    offsets: Any  # [value, sensor]


Actor = Callable[[Step], np.ndarray]


def draw(chances: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    return (chances.cumsum(axis=1) > rng.random((len(chances), 1))).argmax(axis=1)


@dataclass
class System:
    """The first readings are those that the first action would show of the first state."""

    actions: tuple[str, ...]
    start: Any
    transition: Any  # [A, S, S']
    reward: Any  # [A, S]
    sensors: tuple[Real | Category, ...]
    steps: int = 50
    discount: float = 0.95
    reward_noise: float = 0.0
    ending: int | None = None  # the state that ends an episode
    shows_first: bool = True
    context: Context | None = None  # then `transition` and `reward` are only what the operator believes
    availability: float = 1.0  # the probability that the last action is allowed at a step

    def __post_init__(self) -> None:
        self.start, self.transition, self.reward = map(np.array, (self.start, self.transition, self.reward))

    def read(self, actions: np.ndarray, states: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        readings = np.empty((len(states), len(self.sensors)))
        for i, sensor in enumerate(self.sensors):
            if isinstance(sensor, Real):
                values = rng.normal(self._by_action(sensor)[actions, states], sensor.spread).round(2)
                readings[:, i] = np.where(rng.random(len(states)) < sensor.gaps, np.nan, values)
            else:
                readings[:, i] = draw(self._by_action(sensor)[actions, states], rng)
        return readings

    def play(self, actor: Actor, n: int, rng: np.random.Generator) -> Iterator[Step]:
        states, going = draw(np.tile(self.start, (n, 1)), rng), np.ones(n, bool)
        cases = self.context or Context("", (0,), [self.transition], [self.reward], np.zeros((1, 1)))
        context = rng.integers(len(cases.values), size=n) if self.context else np.zeros(n, int)
        transition, reward, offsets = map(np.array, cases[2:])

        def seen(actions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            allowed = np.ones((n, len(self.actions)), bool)
            if self.availability < 1:
                allowed[:, -1] = rng.random(n) < self.availability
            return self.read(actions, states, rng) + offsets[context], allowed

        first, allowed = seen(np.zeros(n, int))
        yield (
            step := Step(
                going, None, first if self.shows_first else first * np.nan, None, ~going, context, allowed
            )
        )
        for _ in range(self.steps):
            actions = actor(step)
            actions = np.where(step.allowed[np.arange(n), actions], actions, 0)
            rewards = reward[context, actions, states] + rng.normal(0, self.reward_noise, n).round(2)
            states = draw(transition[context, actions, states], rng)
            (readings, allowed), ended = seen(actions), states == self.ending
            yield (step := Step(going, actions, readings, rewards, ended, context, allowed))
            going = going & ~ended

    def columns(self, step: Step) -> pd.DataFrame:
        """What the step shows, as a log has it."""
        columns: dict[str, Any] = {}
        for sensor, values in zip(self.sensors, step.readings.T, strict=True):
            is_real = isinstance(sensor, Real)
            columns[sensor.name] = (
                values.round(2) if is_real else pd.Series(values).map(dict(enumerate(sensor.values)))
            )
        if self.context:
            columns[self.context.name] = np.array(self.context.values)[step.context]
        if self.availability < 1:
            columns["allowed"] = step.allowed[:, -1]
        return pd.DataFrame(columns, range(len(step.going)))

    @property
    def keywords(self) -> dict[str, Any]:
        """For `read_log`."""
        available = {self.actions[-1]: "allowed"} if self.availability < 1 else None
        context = self.context.name if self.context else None
        return {
            "observation": [sensor.name for sensor in self.sensors],
            "context": context,
            "available": available,
            "action_names": self.actions,
        }

    def following(self, make_rule: Callable[[], Any]) -> Actor:
        """A rule or an exported policy, which meets each reading by its column's name."""
        rules: list = []

        def act(step: Step) -> np.ndarray:
            shown, actions = self.columns(step).astype(object), np.zeros(len(step.going), int)
            rows = shown.where(shown.notna(), None).to_numpy().tolist()
            if step.actions is None:
                rules[:] = [make_rule() for _ in rows]
            for i in np.flatnonzero(step.going & (~step.ended | (step.actions is None))).tolist():
                readings = dict(zip(shown.columns.tolist(), rows[i], strict=True))
                if step.actions is None:
                    answer = rules[i].start(readings)
                else:
                    answer = rules[i].step(self.actions[step.actions[i]], readings, step.rewards[i])
                actions[i] = self.actions.index(answer)
            return actions

        return act

    def returns(self, actor: Actor, n: int, rng: np.random.Generator) -> np.ndarray:
        _, *steps = self.play(actor, n, rng)
        return sum(self.discount**t * step.going * step.rewards for t, step in enumerate(steps))

    def log(self, actor: Actor, n: int, rng: np.random.Generator) -> pd.DataFrame:
        parts = []
        for t, step in enumerate(self.play(actor, n, rng)):
            rows: dict[str, Any] = {"episode": range(n), "action": None}
            if t:
                rows["action"] = np.array(self.actions)[step.actions]
            rows |= dict(self.columns(step))
            rows["reward"] = step.rewards if t else np.nan
            if self.ending is not None:
                rows["terminated"] = step.ended
            parts += [pd.DataFrame(rows)[step.going]] if t or self.shows_first else []
        return pd.concat(parts).sort_values("episode", kind="stable", ignore_index=True)

    def planner(self, forgetting: float = 0.0) -> Actor:
        """Acts on the exact belief, or on one that loses this share of what it knew at each step."""
        if not hasattr(self, "_plan"):
            self._plan = self._planned()
        beliefs = np.zeros(0)

        def act(step: Step) -> np.ndarray:
            nonlocal beliefs
            beliefs = self._updated(beliefs, step, forgetting)
            return self._plan.actions[(beliefs @ self._plan.vectors).argmax(axis=1)]

        return act

    def blind_return(self) -> float:
        """Of the best of the random policy and those that repeat one action."""
        best = -np.inf
        for mix in [*np.eye(len(self.actions)), np.full(len(self.actions), 1 / len(self.actions))]:
            values = np.zeros(len(self.start))
            for _ in range(self.steps):
                values = mix @ (self.reward + self.discount * self.transition @ (values * self._goes_on))
            best = max(best, self.start @ values)
        return best

    @property
    def _goes_on(self) -> np.ndarray:
        return np.arange(len(self.start)) != self.ending

    def _by_action(self, sensor: Real | Category) -> np.ndarray:
        if isinstance(sensor, Real):
            return np.broadcast_to(sensor.means, self.reward.shape)
        return np.broadcast_to(sensor.chances, (*self.reward.shape, len(sensor.values)))

    def _updated(self, beliefs: np.ndarray, step: Step, forgetting: float = 0.0) -> np.ndarray:
        if step.actions is None:
            actions, beliefs = np.zeros(len(step.going), int), np.tile(self.start * 1.0, (len(step.going), 1))
        else:
            actions, beliefs = step.actions, (1 - forgetting) * beliefs + forgetting * self.start
            if not (self.reward_noise or forgetting):
                beliefs = beliefs * (self.reward[actions] == step.rewards[:, None]) + 1e-12
            beliefs = np.einsum("ns,nst->nt", beliefs, self.transition[actions])
        for sensor, values in zip(self.sensors, step.readings.T, strict=True):
            table, known = self._by_action(sensor)[actions], np.nan_to_num(values)
            if isinstance(sensor, Real):
                likelihoods = np.exp(-(((known[:, None] - table) / sensor.spread) ** 2) / 2)
            else:
                likelihoods = table[np.arange(len(known)), :, known.astype(int)]
            beliefs = beliefs * np.where(np.isnan(values)[:, None], 1, likelihoods) + 1e-12
        return beliefs / beliefs.sum(axis=1, keepdims=True)

    def _planned(self) -> Any:
        """For planning, each real sensor is cut into five bins."""
        n_actions, n_states = self.reward.shape
        seen = np.tile(self._goes_on * 1.0, (n_actions, 1, 1))
        for sensor in self.sensors:
            table = self._by_action(sensor)
            if isinstance(sensor, Real):
                edges = np.array([-np.inf, *np.linspace(table.min(), table.max(), 4), np.inf])
                table = np.diff(norm.cdf(edges, table[:, :, None], sensor.spread))
            seen = (seen[:, :, None] * table.swapaxes(1, 2)[:, None]).reshape(n_actions, -1, n_states)
        evidence = np.ones((n_actions, 1, n_states))
        if not self.reward_noise:
            evidence = self.reward[:, None] == np.unique(self.reward)[:, None]
        tables = self.transition, np.tile(seen, (1, evidence.shape[1], 1)), self.reward, evidence
        *tables, evidence = (np.ascontiguousarray(table, np.float32) for table in tables)
        rng, beliefs = np.random.default_rng(0), [np.zeros(0)]
        for step in self.play(with_noise(lambda step: 0, 1.0, n_actions, rng), 100, rng):
            beliefs.append(self._updated(beliefs[-1], step))
        walks = np.stack(beliefs[1:], axis=1).astype(np.float32)
        return plan_along(DenseModel(*tables, self.discount, evidence), list(walks), self.steps, rng)


def with_noise(actor: Actor, share: float, n_actions: int, rng: np.random.Generator) -> Actor:
    """Takes a random action at this share of the steps."""

    def act(step: Step) -> np.ndarray:
        n = len(step.going)
        return np.where(rng.random(n) < share, rng.integers(n_actions, size=n), actor(step))

    return act


class SystemEnv(gym.Env):
    """A system with real sensors and no ending, as an env with `Box` observations. A gap is NaN."""

    def __init__(self, system: System) -> None:
        self.system, self.action_space = system, gym.spaces.Discrete(len(system.actions))
        self.observation_space = gym.spaces.Box(-np.inf, np.inf, (len(system.sensors),), np.float64)

    def reset(self, *, seed: int | None = None, options: dict | None = None) -> tuple[np.ndarray, dict]:
        super().reset(seed=seed)
        self._state, self._time = draw(self.system.start[None], self.np_random), 0
        return self.system.read(np.zeros(1, int), self._state, self.np_random)[0], {}

    def step(self, action: Any) -> tuple[np.ndarray, float, bool, bool, dict]:
        system, actions = self.system, np.array([action])
        reward = system.reward[actions, self._state].item()
        self._state, self._time = (
            draw(system.transition[actions, self._state], self.np_random),
            self._time + 1,
        )
        return (
            system.read(actions, self._state, self.np_random)[0],
            reward,
            False,
            self._time == system.steps,
            {},
        )


def machine() -> System:
    """It wears out. A service often undoes one stage of wear, and a new machine is dear."""
    run = [[0.9, 0.1, 0, 0], [0, 0.85, 0.15, 0], [0, 0, 0.8, 0.2], [0, 0, 0, 1]]
    service = [[1, 0, 0, 0], [0.9, 0.1, 0, 0], [0.3, 0.5, 0.2, 0], [0, 0, 0, 1]]
    sensors = (
        Real("vibration", [1, 1.4, 1.9, 2.6], 0.6),
        Real("temperature", [60, 62, 65, 70], 4, gaps=0.1),
        Real("humidity", [45] * 4, 5),
    )
    reward = [[1, 0.8, 0.3, -3], [-1.5, -1.5, -1.5, -4], [-6, -6, -6, -10]]
    transition = [run, service, [[1, 0, 0, 0]] * 4]
    return System(("run", "service", "replace"), [1, 0, 0, 0], transition, reward, sensors, 100, 0.97)


def tiger() -> System:
    half = np.full((2, 2), 0.5)
    growl = Category("growl", ("left", "right"), [[[0.85, 0.15], [0.15, 0.85]], half, half])
    reward = [[-1, -1], [-100, 10], [10, -100]]
    actions = "listen", "open-left", "open-right"
    return System(actions, half[0], [np.eye(2), half, half], reward, (growl,), shows_first=False)


def fork() -> System:
    """A cue, a hall, and a turn that must match the cue. A state is a place with a cue, or the end."""
    onward, turn = np.eye(7)[[2, 3, 4, 5, 4, 5, 6]], np.eye(7)[[0, 1, 2, 3, 6, 6, 6]]
    place = Category(
        "place", ("cue-north", "cue-south", "hall", "fork", "end"), np.eye(5)[[0, 1, 2, 2, 3, 3, 4]]
    )
    reward = [[0] * 7, [0, 0, 0, 0, 4, -2, 0], [0, 0, 0, 0, -2, 4, 0]]
    start = [0.5, 0.5, 0, 0, 0, 0, 0]
    return System(("east", "north", "south"), start, [onward, turn, turn], reward, (place,), 12, ending=6)


def patient() -> System:
    """Well, mildly ill or very ill. A drug costs a little and works slowly; surgery is a gamble."""
    wait = [[0.92, 0.08, 0], [0.05, 0.8, 0.15], [0, 0.02, 0.98]]
    drug = [[0.95, 0.05, 0], [0.4, 0.57, 0.03], [0, 0.1, 0.9]]
    surgery = [[0.7, 0.3, 0], [0.6, 0.2, 0.2], [0.6, 0.1, 0.3]]
    pain = Category(
        "pain", ("none", "some", "much"), [[0.8, 0.17, 0.03], [0.35, 0.5, 0.15], [0.1, 0.35, 0.55]]
    )
    reward = np.array([1, 0, -2]) - np.array([[0], [0.5], [4]])
    sensors = pain, Real("marker", [5, 6.5, 8], 1.2, gaps=0.4)
    actions = "wait", "drug", "surgery"
    return System(actions, [0.5, 0.4, 0.1], [wait, drug, surgery], reward, sensors, reward_noise=1.0)


def fishery() -> System:
    """A stock that grows if it is spared, and that hardly recovers once it has collapsed."""
    rest = [[0.97, 0.03, 0, 0], [0, 0.6, 0.4, 0], [0, 0, 0.6, 0.4], [0, 0, 0, 1]]
    light = [[1, 0, 0, 0], [0.1, 0.8, 0.1, 0], [0, 0.1, 0.75, 0.15], [0, 0, 0.1, 0.9]]
    heavy = [[1, 0, 0, 0], [0.6, 0.4, 0, 0], [0.05, 0.55, 0.4, 0], [0, 0.05, 0.5, 0.45]]
    reward = [[0, 0, 0, 0], [-0.3, 0.3, 0.8, 1.2], [-1, 1, 2.5, 4.5]]
    sensors = (Real("survey", [10, 30, 55, 80], 14),)
    start = [0, 0.3, 0.4, 0.3]
    return System(("rest", "light", "heavy"), start, [rest, light, heavy], reward, sensors, reward_noise=0.4)


def radio() -> System:
    """A channel that is bad, fair or good. Nothing shows it but whether a message got through."""
    drift = [[0.9, 0.1, 0], [0.08, 0.84, 0.08], [0, 0.1, 0.9]]
    reward = [[0, 0, 0], [-1.5, 1, 1], [-3, -3, 3]]
    return System(("idle", "slow", "fast"), [1 / 3] * 3, [drift] * 3, reward, (), shows_first=False)


def courier() -> System:
    """Four stops in a line, seen with errors. It is paid at the last for a parcel from the first."""
    places, loaded = np.arange(8) % 4, np.arange(8) // 4
    transition, reward = np.zeros((2, 8, 8)), np.zeros((2, 8))
    for action, move in enumerate((-1, 1)):
        after = (places + move).clip(0, 3)
        transition[action] = np.eye(8)[after + 4 * np.where(after == 0, 1, loaded * (after < 3))]
        reward[action] = 5.0 * loaded * (after == 3) - 0.2
    stop = Category("stop", ("depot", "road", "door"), 0.88 * np.eye(3)[[0, 1, 1, 2] * 2] + 0.04)
    return System(("back", "on"), np.eye(8)[[1, 2, 4]].mean(axis=0), transition, reward, (stop,))


def tangle() -> System:
    """Five states with random tables, seen through two real sensors."""
    rng = np.random.default_rng(7)
    transition = 0.5 * np.eye(5) + 0.5 * rng.dirichlet([0.3] * 5, (3, 5))
    sensors = Real("x", rng.normal(size=5), 0.7), Real("y", rng.normal(size=5), 0.7, gaps=0.2)
    reward = rng.normal(size=(3, 5)).round(1)
    return System(("a", "b", "c"), [0.2] * 5, transition, reward, sensors, reward_noise=0.5)


def clinic() -> System:
    """Three stages that never improve untreated. The old worsen sooner, and bear surgery less well."""

    def transition(rate: float) -> list:
        wait = [[1 - rate, rate, 0], [0, 1 - 1.5 * rate, 1.5 * rate], [0, 0, 1]]
        drug = [[1 - rate / 2, rate / 2, 0], [0.25, 0.7, 0.05], [0, 0.15, 0.85]]
        return [wait, drug, [[0.9, 0.1, 0], [0.8, 0.2, 0], [0.7, 0.2, 0.1]]]

    def reward(surgery: float) -> np.ndarray:
        return np.array([1, 0.3, -1]) - np.array([[0], [0.4], [surgery]])

    rates, costs = (0.04, 0.07, 0.12), (1.5, 2, 3.5)
    offsets = [[0, -5], [0, 0], [0, 5]]
    age = Context(
        "age", ("young", "middle", "old"), [*map(transition, rates)], [*map(reward, costs)], offsets
    )
    sensors = Real("marker", [1, 2, 3.2], 0.8), Real("pressure", [125, 133, 143], 10, gaps=0.2)
    tables = transition(0.07), reward(2)
    return System(
        ("wait", "drug", "surgery"), [0.7, 0.25, 0.05], *tables, sensors, 25, 0.95, 0.5, context=age
    )


def pump() -> System:
    """It runs until it breaks, which ends the episode. Salt water wears it faster."""

    def transition(wear: float) -> list:
        run = [[1 - wear, wear, 0, 0], [0, 1 - wear, wear, 0], [0, 0, 0.7, 0.3], [0, 0, 0, 1]]
        return [run, [[1, 0, 0, 0], [0.9, 0.1, 0, 0], [0.7, 0.2, 0.1, 0], [0, 0, 0, 1]]]

    reward = [[1, 1, 1, 0], [-1, -1, -1, 0]]
    water = Context(
        "water", ("fresh", "salt"), [transition(0.07), transition(0.2)], [reward] * 2, [[0], [0.4]]
    )
    sensors = (Real("noise", [0, 1, 2.2, 2.2], 0.7),)
    return System(
        ("run", "repair"), [0.8, 0.2, 0, 0], transition(0.13), reward, sensors, 40, ending=3, context=water
    )


def subscriber() -> System:
    """Keen, bored or about to leave. A mail annoys the keen, and a gift is in stock only at times."""
    wait = [[0.85, 0.15, 0, 0], [0.03, 0.77, 0.2, 0], [0, 0.05, 0.7, 0.25], [0, 0, 0, 1]]
    mail = [[0.7, 0.3, 0, 0], [0.35, 0.55, 0.1, 0], [0, 0.1, 0.6, 0.3], [0, 0, 0, 1]]
    gift = [[0.95, 0.05, 0, 0], [0.5, 0.5, 0, 0], [0.4, 0.4, 0.15, 0.05], [0, 0, 0, 1]]
    shares = [[0.1, 0.3, 0.6], [0.3, 0.5, 0.2], [0.75, 0.2, 0.05], [1, 0, 0]]
    sensors = Category("visits", ("no", "few", "many"), shares), Real("minutes", [30, 20, 10, 10], 9)
    reward = np.array([2, 1.5, 1, 0]) - np.array([[0], [0.1], [3]])
    actions, start = ("wait", "mail", "gift"), [0.5, 0.4, 0.1, 0]
    return System(actions, start, [wait, mail, gift], reward, sensors, 24, 0.97, 0.6, 3, availability=0.5)


def pupil() -> System:
    """A short course. A lesson may teach the next skill, and only a quiz shows what was learned."""
    lesson, quiz = [[0.6, 0.4, 0], [0, 0.7, 0.3], [0, 0, 1]], [[0.95, 0.05, 0], [0, 0.9, 0.1], [0, 0, 1]]
    project = [[1, 0, 0], [0.1, 0.9, 0], [0, 0.1, 0.9]]
    silent, marks = [[0, 0, 1]] * 3, [[0.85, 0.15, 0], [0.5, 0.5, 0], [0.1, 0.9, 0]]
    mark = Category("mark", ("fail", "pass", "untested"), [silent, marks, silent])
    reward = [[-0.5] * 3, [-0.1] * 3, [-2, 0, 2]]
    actions, tables = ("lesson", "quiz", "project"), ([lesson, quiz, project], reward)
    return System(actions, [0.5, 0.3, 0.2], *tables, (mark,), 12, 0.98, reward_noise=1.5)


def orchard() -> System:
    """Soil that is dry, moist or sodden, under a probe that drifts in the shade. Sun dries it faster."""

    def transition(drying: float) -> list:
        leave = [[1, 0, 0], [drying, 1 - drying, 0], [0, 2 * drying, 1 - 2 * drying]]
        return [leave, [[0.3, 0.7, 0], [0, 0.55, 0.45], [0, 0, 1]], [[1, 0, 0], [0.5, 0.5, 0], [0, 0.8, 0.2]]]

    reward = np.array([-0.5, 1.5, -1]) - np.array([[0], [0.3], [0.6]])
    plot = Context("plot", ("shade", "sun"), [transition(0.1), transition(0.3)], [reward] * 2, [[4], [0]])
    sensors = (Real("probe", [18, 30, 42], 7, gaps=0.1),)
    actions, start = ("leave", "water", "drain"), [0.3, 0.5, 0.2]
    return System(actions, start, transition(0.2), reward, sensors, 20, 0.96, 0.5, context=plot)


def queue() -> System:
    """Demand that is slack, steady or surging. A helper costs a wage, and an advert may raise demand."""
    drift = [[0.85, 0.15, 0], [0.15, 0.7, 0.15], [0, 0.3, 0.7]]
    advert = [[0.4, 0.5, 0.1], [0.05, 0.6, 0.35], [0, 0.15, 0.85]]
    reward = [[0.2, 1.5, -1], [-1, 0.7, 3], [-0.6, 0.7, -1.8]]
    phone = Category("phone", ("quiet", "busy"), [[0.85, 0.15], [0.55, 0.45], [0.2, 0.8]])
    sensors = Real("waiting", [2, 5, 9], 2.2), phone
    actions, start = ("alone", "helper", "advert"), [0.4, 0.4, 0.2]
    return System(actions, start, [drift, drift, advert], reward, sensors, 30, reward_noise=0.8)


TUNING = machine, tiger, fork, patient, courier, clinic, pump
UNTUNED = fishery, radio, tangle, subscriber, pupil, orchard, queue
