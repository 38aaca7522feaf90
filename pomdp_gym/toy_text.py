"""A POMDP from an env that lists its transitions in `P`, as Gymnasium's toy text envs do."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator
from numbers import Integral
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import wrappers
from numpy.typing import ArrayLike

from pomdp_gym._checks import whole_number
from pomdp_gym.model import MAX_FIRST_OBSERVATIONS, POMDP, Outcome, distributions

# What `gym.make` adds. None of them changes a transition, a reward or an observation.
NEUTRAL_WRAPPERS = (
    wrappers.TimeLimit,
    wrappers.OrderEnforcing,
    wrappers.PassiveEnvChecker,
    wrappers.HumanRendering,
    wrappers.RenderCollection,
)


def from_toy_text(
    env: gym.Env,
    observe: Callable[[int], Hashable] | ArrayLike | None = None,
    discount: float = 0.95,
    start: ArrayLike | None = None,
) -> POMDP:
    """The model of FrozenLake, Taxi, CliffWalking or another env with a table `P`, seen through `observe`.

    Args:
        env: `P[state][action]` lists (probability, next state, reward, terminated). Its time limit is no
            part of the model.
        observe: What a state shows, at reset too: a function to a number from 0 or to any other label, or
            a matrix [S, O] of probabilities. By default it shows itself. With an array [A, S', O] the
            observation depends on the action, and reset shows nothing.
        discount: The model's discount.
        start: The first state's distribution, [S]; by default the env's `initial_state_distrib`.
    """
    inner = _unwrapped(env)
    n_states, n_actions = int(inner.observation_space.n), int(inner.action_space.n)
    if start is None and (start := getattr(inner, "initial_state_distrib", None)) is None:
        raise ValueError(f"{inner} has no initial_state_distrib; give start, a probability for each state")
    if observe is None or callable(observe):
        seen, observations = _labels_to_matrix([observe(s) if observe else s for s in range(n_states)])
    else:
        seen = _checked_matrix(observe, n_states, n_actions)
        observations = [str(i) for i in range(seen.shape[-1])]
    seen_after = np.broadcast_to(seen, (n_actions, *seen.shape[-2:]))

    def rules(state: int, action: int) -> Iterator[Outcome]:
        for probability, arrival, reward, terminated in _transitions(inner, state, action, n_states):
            row = seen_after[action, arrival]
            for o in row.nonzero()[0].tolist():
                yield Outcome(arrival, o, probability * row[o], reward, terminal=bool(terminated))

    return POMDP.from_rules(
        rules,
        states=n_states,
        actions=n_actions,
        observations=observations,
        start=start,
        discount=discount,
        initial_observation=seen if seen.ndim == 2 else None,
    )


def _unwrapped(env: Any) -> Any:
    while type(env) in NEUTRAL_WRAPPERS:
        env = env.env
    if isinstance(env, gym.Wrapper):
        raise ValueError(
            f"the table P knows nothing of {type(env).__name__}; to do without it, pass env.unwrapped"
        )
    spaces = [getattr(env, name, None) for name in ("observation_space", "action_space")]
    if not (hasattr(env, "P") and all(isinstance(s, gym.spaces.Discrete) and s.start == 0 for s in spaces)):
        raise ValueError(
            f"env is {env}; it should have a table P and Discrete spaces that start at 0, "
            "as gym.make('FrozenLake-v1') does"
        )
    if getattr(env, "fickle_passenger", False):
        raise ValueError(
            "Taxi's table P leaves out the fickle passenger; make it with fickle_passenger=False"
        )
    return env


def _transitions(env: Any, state: int, action: int, n_states: int) -> list[tuple]:
    try:
        return [
            (float(p), whole_number("a next state", arrival, 0, n_states - 1), float(reward), terminated)
            for p, arrival, reward, terminated in env.P[state][action]
        ]
    except (LookupError, TypeError, ValueError) as error:
        wanted = "(probability, next state, reward, terminated)"
        raise ValueError(f"P[{state}][{action}] should list {wanted}: {error!r}") from error


def _labels_to_matrix(labels: list) -> tuple[np.ndarray, list[str]]:
    """Numbers from 0 stay the observations' numbers. Other labels are numbered as they first occur."""
    for state, label in enumerate(labels):
        if label is None or not isinstance(label, Hashable):
            raise ValueError(
                f"observe({state}) is {label!r}; it should be a label, such as a number or a tuple. "
                "For random observations, give a matrix [S, O]"
            )
    numbered = all(isinstance(label, Integral | np.bool_) and int(label) >= 0 for label in labels)
    count = int(max(labels)) + 1 if numbered else len(set(labels))
    whole_number("states × observations", len(labels) * count, most=MAX_FIRST_OBSERVATIONS)
    distinct = range(count) if numbered else list(dict.fromkeys(labels))
    number = {label: i for i, label in enumerate(distinct)}
    matrix = np.zeros((len(labels), len(distinct)))
    matrix[np.arange(len(labels)), [number[label] for label in labels]] = 1
    return matrix, [str(label) for label in distinct]


def _checked_matrix(given: ArrayLike, n_states: int, n_actions: int) -> np.ndarray:
    shape = np.shape(given)
    if shape[:-1] not in ((n_states,), (n_actions, n_states)):
        raise ValueError(
            f"observe has shape {shape}; it should be a function of the state, "
            f"or probabilities of shape ({n_states}, O) or ({n_actions}, {n_states}, O)"
        )
    return distributions("observe", given, shape)
