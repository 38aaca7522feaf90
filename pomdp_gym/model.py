"""The POMDP: one immutable, validated, sparse model."""

from __future__ import annotations

import hashlib
from collections.abc import Callable, Iterable, Sequence
from dataclasses import InitVar, dataclass, field, fields, replace
from functools import cached_property
from itertools import chain
from numbers import Real
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from pomdp_gym._checks import whole_number
from pomdp_gym.belief import TableBelief
from pomdp_gym.generative import BatchedPOMDP, GenerativePOMDP, overrides
from pomdp_gym.trackers import Tracker

TOLERANCE = 1e-6  # how far from 1 a distribution may sum; it is then rescaled
MAX_PAIRS = 50_000_000  # of an action with a state or an observation; a model keeps an index of each
MAX_FIRST_OBSERVATIONS = 10**8  # states × observations, where we build a dense `initial_observation`


class Outcome(NamedTuple):
    """One thing that can follow an action. A `restart` ends the episode only in the episodic form."""

    next_state: int
    observation: int
    probability: float
    reward: float = 0.0
    restart: bool = False
    terminal: bool = False


class IllegalAction(NamedTuple):
    """What an action does where the rules give it no outcome. The state stays as it is.

    Without an `observation`, the model gains a last one, named "illegal".
    """

    reward: float = 0.0
    observation: int | None = None
    terminal: bool = False


class Outcomes(NamedTuple):
    """All of a model's outcomes, as parallel arrays. A model keeps them sorted by action, then state."""

    state: np.ndarray
    action: np.ndarray
    next_state: np.ndarray
    observation: np.ndarray
    probability: np.ndarray
    reward: np.ndarray
    restart: np.ndarray
    terminal: np.ndarray


class FilterTable(NamedTuple):
    """The outcomes grouped by what the agent sees: group `2 * (action * O + observation) + terminal`."""

    offsets: np.ndarray
    state: np.ndarray
    next_state: np.ndarray
    probability: np.ndarray


@dataclass(frozen=True, eq=False, repr=False)
class POMDP(BatchedPOMDP):
    """A finite POMDP: a simulator that also lists its outcomes. Build one with `from_arrays` or `from_rules`.

    Each (state, action) has a sparse list of outcomes, which covers O(o | s, a, s') and R(s, a, s', o).
    """

    outcomes: Outcomes
    start: np.ndarray
    discount: float = field()  # without a simulator's default
    state_names: tuple[str, ...]
    action_names: tuple[str, ...]
    observation_names: tuple[str, ...]
    initial_observation: np.ndarray | None = None
    # False for numbers that a model gave: rescaling again can change their last bit.
    rescale: InitVar[bool] = True

    @classmethod
    def from_rules(
        cls,
        rules: Callable[[int, int], Iterable[Outcome] | None],
        *,
        states: int | Sequence[str],
        actions: int | Sequence[str],
        observations: int | Sequence[str],
        start: ArrayLike | None = None,
        discount: float = 0.95,
        initial_observation: ArrayLike | None = None,
        illegal_action: IllegalAction | None = None,
    ) -> POMDP:
        """Build a model from `rules(state, action)`, which lists the outcomes. Give counts or names.

        Where the rules list none, `illegal_action` says what happens.
        """
        declared = [_declared(given) for given in (states, actions, observations)]
        _check_sizes(*(given if isinstance(given, int) else len(given) for given in declared))
        state_names, action_names, observation_names = map(_names, declared)
        first = None if initial_observation is None else np.asarray(initial_observation)
        if not isinstance(illegal_action, IllegalAction | None):
            raise ValueError(f"illegal_action is {illegal_action!r}; it should be an IllegalAction")
        if illegal_action is not None and illegal_action.observation is None:
            if "illegal" in observation_names:
                raise ValueError("an observation is already named 'illegal'; give IllegalAction its number")
            if first is not None:
                first = distributions(
                    "initial_observation", first, (len(state_names), len(observation_names))
                )
                first = np.pad(first, ((0, 0), (0, 1)))
            illegal_action = illegal_action._replace(observation=len(observation_names))
            observation_names += ("illegal",)

        def outcomes(state: int, action: int) -> list:
            given = rules(state, action)
            if listed := [] if given is None else list(given):
                return listed
            if illegal_action is None:
                raise ValueError(
                    f"the rules give action {action_names[action]!r} no outcome in state "
                    f"{state_names[state]!r}, so its probabilities sum to 0; if the state does not allow it, "
                    "say what it does there, as with illegal_action=IllegalAction(reward=-1)"
                )
            reward, observation, terminal = illegal_action
            return [(state, observation, 1, reward, False, terminal)]

        rows = [
            (state, action, *_outcome(outcome))
            for action in range(len(action_names))
            for state in range(len(state_names))
            for outcome in outcomes(state, action)
        ]
        return cls(
            Outcomes(*np.array(rows, dtype=float).reshape(-1, len(Outcomes._fields)).T),
            _start(start, len(state_names)),
            discount,
            state_names,
            action_names,
            observation_names,
            first,
        )

    @classmethod
    def from_arrays(
        cls,
        transition: ArrayLike,
        observation: ArrayLike,
        reward: ArrayLike,
        start: ArrayLike | None = None,
        discount: float = 0.95,
        initial_observation: ArrayLike | None = None,
    ) -> POMDP:
        """Build a model from T [A, S, S'], O [A, S', O] and R [S, A]. The start is uniform by default."""
        t, z, r = (np.asarray(array, dtype=float) for array in (transition, observation, reward))
        if t.ndim != 3 or z.ndim != 3:
            raise ValueError(f"transition and observation need 3 axes; found shapes {t.shape} and {z.shape}")
        n_actions, n_states, n_observations = *t.shape[:2], z.shape[2]
        t = distributions("transition", t, (n_actions, n_states, n_states))
        z = distributions("observation", z, (n_actions, n_states, n_observations))
        if r.shape != (n_states, n_actions):
            raise ValueError(f"reward has shape {r.shape}; it should be {(n_states, n_actions)}")
        a, s, s2 = np.nonzero(t)
        seen = sparse.csr_array(z.reshape(-1, n_observations))[a * n_states + s2].tocoo()
        a, s, s2 = a[seen.row], s[seen.row], s2[seen.row]
        never = np.zeros(len(a), dtype=bool)
        return cls(
            Outcomes(s, a, s2, seen.col, t[a, s, s2] * seen.data, r[s, a], never, never),
            _start(start, n_states),
            discount,
            _names(n_states),
            _names(n_actions),
            _names(n_observations),
            None if initial_observation is None else np.asarray(initial_observation),
        )

    def __post_init__(self, rescale: bool) -> None:
        for kind in ("state_names", "action_names", "observation_names"):
            names = tuple(getattr(self, kind))
            if not names or len(set(names)) < len(names):
                raise ValueError(f"{kind} needs at least one name, and no name twice")
            object.__setattr__(self, kind, names)
        _check_sizes(self.n_states, self.n_actions, self.n_observations)
        if not (isinstance(self.discount, Real) and 0 <= float(self.discount) <= 1):
            raise ValueError(f"discount is {self.discount!r}; it should lie in [0, 1]")
        object.__setattr__(self, "discount", float(self.discount))
        object.__setattr__(self, "start", distributions("start", self.start, (self.n_states,), rescale))
        if self.initial_observation is not None:
            shape = (self.n_states, self.n_observations)
            table = distributions("initial_observation", self.initial_observation, shape, rescale)
            object.__setattr__(self, "initial_observation", table)
        object.__setattr__(self, "outcomes", self._checked_outcomes(rescale))

    def _checked_outcomes(self, rescale: bool) -> Outcomes:
        given = Outcomes(*(np.asarray(column) for column in self.outcomes))
        counts = (self.n_states, self.n_actions, self.n_states, self.n_observations)
        for name, column, count in zip(Outcomes._fields, given, counts, strict=False):
            if (bad := (column < 0) | (column >= count) | (column % 1 != 0)).any():
                raise ValueError(f"an outcome has {name} {column[bad][0]:g}; it should be 0 to {count - 1}")
        if not (np.isfinite(given.reward).all() and (given.probability >= 0).all()):
            raise ValueError("rewards should be finite, and probabilities at least 0")
        row = given.action.astype(np.int64) * self.n_states + given.state.astype(np.int64)
        totals = np.bincount(row, given.probability, self.n_actions * self.n_states)
        for wrong in np.flatnonzero(np.abs(totals - 1) > TOLERANCE)[:1]:
            action, state = divmod(wrong, self.n_states)
            raise ValueError(
                f"the outcomes of action {self.action_names[action]!r} in state {self.state_names[state]!r} "
                f"sum to {totals[wrong]:.7g}; they should sum to 1"
            )
        order = np.argsort(row, kind="stable")
        order = order[given.probability[order] > 0]
        if rescale:
            given = given._replace(probability=given.probability / totals[row])
        dtypes = (np.int32,) * 4 + (float, float, bool, bool)
        return Outcomes(
            *(_frozen(c[order].astype(t, copy=False)) for c, t in zip(given, dtypes, strict=True))
        )

    def __repr__(self) -> str:
        sizes = f"{self.n_states} states, {self.n_actions} actions, {self.n_observations} observations"
        return f"POMDP({sizes}, discount {self.discount})"

    def __deepcopy__(self, memo: dict) -> POMDP:
        return self

    def __getstate__(self) -> dict:
        return {each.name: getattr(self, each.name) for each in fields(self)}

    def __setstate__(self, state: dict) -> None:
        # Not through __init__: rescaling again could change the last bit of a probability.
        self.__dict__.update(state)
        for array in (*self.outcomes, self.start, self.initial_observation):
            if array is not None:
                _frozen(array)

    @property
    def n_states(self) -> int:
        return len(self.state_names)

    @property
    def n_actions(self) -> int:
        return len(self.action_names)

    @property
    def n_observations(self) -> int:
        return len(self.observation_names)

    @cached_property
    def observation_space(self) -> gym.Space:  # type: ignore[override]
        """Without an `initial_observation`, it has a last symbol that only a reset shows."""
        return gym.spaces.Discrete(self.n_observations + (self.initial_observation is None))

    @cached_property
    def tracker(self) -> Tracker:  # type: ignore[override]
        """The exact belief, for a batch of episodes."""
        return TableBelief(self, is_compiled=not overrides(self, POMDP, "update_belief"))

    @cached_property
    def sampling_tables(self) -> Any:
        from pomdp_gym.simulator import make_tables  # loads numba

        return make_tables(self)

    def sample_starts(self, n: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        states, observations, probabilities = self.start_outcomes
        drawn = rng.choice(len(states), n, p=probabilities)
        return states[drawn], observations[drawn]

    def sample_steps(self, states: np.ndarray, actions: np.ndarray, rng: np.random.Generator) -> tuple:
        from pomdp_gym.simulator import draw_steps

        tables, pairs = self.sampling_tables, np.array([states, actions], np.int64)
        drawn = draw_steps(tables, *pairs, rng.random(len(states)))
        columns = tables.next_state, tables.observation, tables.reward, tables.terminal
        return tuple(column[drawn] for column in columns)

    def state_features(self, states: Any) -> np.ndarray:
        """Each state one-hot, [n, S]."""
        return np.equal.outer(states, np.arange(self.n_states)).astype(np.float32)

    @cached_property
    def digest(self) -> str:
        """A SHA-256, in hexadecimal, of all that can change a number. Names are left out.

        The order of the outcomes counts, since it decides what a seed draws. Probabilities count to about
        11 digits, since their last bits depend on the processor that computed them.
        """
        of, first = self.outcomes, self.initial_observation
        sizes = [self.n_states, self.n_actions, self.n_observations, len(of.state), self.discount]
        columns = of._replace(probability=_rounded(of.probability))
        pieces = [] if first is None else np.array_split(first, 1 + first.size // 10**6)  # to spare memory
        content = hashlib.sha256()
        for part in chain([sizes, *columns], map(_rounded, [self.start, *pieces])):
            content.update((np.asarray(part, float) + 0.0).astype("<f8").tobytes())  # -0.0 + 0.0 is 0.0
        return content.hexdigest()

    @cached_property
    def offsets(self) -> np.ndarray:
        """The outcomes of (s, a) lie between `offsets[a * n_states + s]` and the next offset."""
        row = self.outcomes.action.astype(np.int64) * self.n_states + self.outcomes.state
        return _frozen(np.searchsorted(row, np.arange(self.n_actions * self.n_states + 1)))

    @cached_property
    def expected_reward(self) -> np.ndarray:
        """r(s, a), [S, A]."""
        totals = np.add.reduceat(self.outcomes.probability * self.outcomes.reward, self.offsets[:-1])
        return _frozen(totals.reshape(self.n_actions, self.n_states).T.copy())

    @cached_property
    def start_outcomes(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """What a reset can give: states, observations (`n_observations` if none) and probabilities."""
        if self.initial_observation is None:
            state = np.flatnonzero(self.start)
            observation, probability = np.full(len(state), self.n_observations), self.start[state]
        else:
            state, observation = np.nonzero(self.initial_observation)
            probability = self.start[state] * self.initial_observation[state, observation]
            state, observation, probability = (c[probability > 0] for c in (state, observation, probability))
        return _frozen(state), _frozen(observation), _frozen(probability)

    @cached_property
    def filter_table(self) -> FilterTable:
        """The index with which a belief update reads only the outcomes that fit the evidence."""
        of = self.outcomes
        group = 2 * (of.action.astype(np.int64) * self.n_observations + of.observation) + of.terminal
        order = np.argsort(group, kind="stable")
        offsets = np.searchsorted(group[order], np.arange(2 * self.n_actions * self.n_observations + 1))
        columns = (offsets, of.state[order], of.next_state[order], of.probability[order])
        return FilterTable(*map(_frozen, columns))

    def outcomes_of(self, action: int) -> Outcomes:
        """The outcomes of one action, from every state."""
        action = _index("action", action, self.n_actions)
        first, last = self.offsets[[action * self.n_states, (action + 1) * self.n_states]]
        return Outcomes(*(column[first:last] for column in self.outcomes))

    def transition_matrix(self, action: int) -> sparse.csr_array:
        """T(s' | s, a), [S, S']. Rows sum to 1."""
        of = self.outcomes_of(action)
        return sparse.csr_array((of.probability, (of.state, of.next_state)), (self.n_states,) * 2)

    def continuation_matrix(self, action: int) -> sparse.csr_array:
        """Pr(s', and the episode goes on | s, a), [S, S']. Values are computed with this one."""
        of = self.outcomes_of(action)
        going_on = of.probability * ~of.terminal
        return sparse.csr_array((going_on, (of.state, of.next_state)), (self.n_states,) * 2)

    def observation_matrix(self, action: int) -> sparse.csr_array:
        """O(o | a, s'), [S', O]. The row of a state that the action never reaches is empty."""
        of = self.outcomes_of(action)
        pairs, pair = np.unique(
            of.next_state.astype(np.int64) * self.n_states + of.state, return_inverse=True
        )
        given_pair = sparse.csr_array(
            (of.probability / np.bincount(pair, of.probability)[pair], (pair, of.observation)),
            (len(pairs), self.n_observations),
        )
        arrivals = pairs // self.n_states
        reached, first = np.unique(arrivals, return_index=True)
        pick = sparse.csr_array((np.ones(len(first)), (reached, first)), (self.n_states, len(pairs)))
        matrix = pick @ given_pair
        if abs(matrix[arrivals] - given_pair).max() > TOLERANCE:
            raise ValueError(
                f"after action {self.action_names[action]!r} the observation depends on the previous state "
                "too, so there is no [S', O] matrix; read model.outcomes instead"
            )
        return matrix

    def initial_belief(self, observation: int | None = None) -> np.ndarray:
        """The belief after a reset that showed `observation`, [S]."""
        if self.initial_observation is None or observation is None:
            return self.start.copy()
        observation = _index("observation", observation, self.n_observations)
        return _posterior(self.start * self.initial_observation[:, observation], observation)

    def predict_observation(self, belief: ArrayLike, action: int) -> np.ndarray:
        """Pr(o | b, a), [O], whether or not the episode ends."""
        of, b = self.outcomes_of(action), distributions("belief", belief, (self.n_states,))
        return np.bincount(of.observation, b[of.state] * of.probability, self.n_observations)

    def update_belief(
        self, belief: ArrayLike, action: int, observation: int, terminated: bool = False
    ) -> np.ndarray:
        """Bayes' rule, [S]. Whether the episode ended is evidence too."""
        table, b = self.filter_table, distributions("belief", belief, (self.n_states,))
        action = _index("action", action, self.n_actions)
        observation = _index("observation", observation, self.n_observations)
        group = 2 * (action * self.n_observations + observation) + bool(terminated)
        fits = slice(table.offsets[group], table.offsets[group + 1])
        weights = b[table.state[fits]] * table.probability[fits]
        return _posterior(np.bincount(table.next_state[fits], weights, self.n_states), observation)

    def episodic(self) -> POMDP:
        """The model in which a restart of the task ends the episode."""
        ending = self.outcomes.terminal | self.outcomes.restart
        return replace(self, outcomes=self.outcomes._replace(terminal=ending))


def need_table(model: object, user: str) -> POMDP:
    """`model`, if it is a table. `user` names what needs one."""
    if isinstance(model, POMDP):
        return model
    name = type(model).__name__
    if isinstance(model, GenerativePOMDP):
        raise ValueError(f"{user} needs a model with a table, a POMDP; {name} only samples steps")
    raise ValueError(f"model is a {name}; it should be a POMDP: env.unwrapped.model")


def _frozen(array: np.ndarray) -> np.ndarray:
    array.flags.writeable = False
    return array


def _rounded(probabilities: np.ndarray) -> np.ndarray:
    mantissa, exponent = np.frexp(probabilities)
    return np.ldexp(np.rint(np.ldexp(mantissa, 36)), exponent - 36)


def _index(name: str, given: int, count: int) -> int:
    value = np.asarray(given)
    if not (value.ndim == 0 and value.dtype.kind in "iub" and 0 <= int(value) < count):
        raise ValueError(f"{name} is {given}; it should be 0 to {count - 1}")
    return int(given)


def _outcome(given: tuple) -> Outcome:
    try:
        return given if type(given) is Outcome else Outcome(*given)
    except TypeError:
        raise ValueError(f"the rules gave {given!r}; they should give a list of Outcome") from None


def _declared(given: int | Sequence[str]) -> int | tuple[str, ...]:
    if isinstance(given, str) or not isinstance(given, int | np.integer | Iterable):
        raise ValueError(f"found {given!r} where a count or a list of names should be")
    return int(given) if isinstance(given, int | np.integer) else tuple(given)


def _names(given: int | Sequence[str]) -> tuple[str, ...]:
    return tuple(map(str, range(given) if isinstance(given, int) else given))


def _check_sizes(n_states: int, n_actions: int, n_observations: int) -> None:
    for kind, count in (("states", n_states), ("observations", n_observations)):
        whole_number(f"{kind} × actions", max(count, 1) * max(n_actions, 1), most=MAX_PAIRS)


def _start(start: ArrayLike | None, n_states: int) -> np.ndarray:
    return np.ones(n_states) / n_states if start is None else np.asarray(start)


def distributions(name: str, given: ArrayLike, shape: tuple[int, ...], rescale: bool = True) -> np.ndarray:
    """A read-only copy whose last axis sums to 1."""
    array = np.asarray(given, dtype=float)
    if array.shape != shape:
        raise ValueError(f"{name} has shape {array.shape}; it should be {shape}")
    if not (array >= 0).all():
        raise ValueError(f"{name} holds {array[~(array >= 0)][0]}; probabilities should be at least 0")
    totals = array.sum(axis=-1, keepdims=True)
    if (wrong := np.abs(totals - 1) > TOLERANCE).any():
        index = np.argwhere(wrong)[0]
        row = index[:-1].tolist() or ""
        raise ValueError(f"{name}{row} sums to {totals[tuple(index)]:.7g}; it should sum to 1")
    return _frozen(array / totals if rescale else array.copy())


def _posterior(joint: np.ndarray, observation: int) -> np.ndarray:
    if not joint.any():
        raise ValueError(f"observation {observation} is impossible from this belief")
    return joint / joint.sum()
