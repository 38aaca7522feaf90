"""A small controller that imitates an agent, found from its episodes alone.

This is state merging, as in learning an automaton. The episodes form a tree of histories. Going from the most
frequent history on, each joins a node after which the agent acted alike, or else becomes a node itself.
"""

from collections import Counter
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from agents.planning import FiniteStateController

TOLERANCES = (0.0, 0.02, 0.05, 0.1, 0.2, 0.3, 0.45, 0.6)
DECAY = 0.95  # of the weight of a disagreement, for each step until it shows


class SymbolEpisode(NamedTuple):
    """Observations and actions as numbers from 0."""

    observations: list[int]
    actions: list[int]
    terminated: bool


class _History:
    """What the agent did after one history, or after all those that were merged into it."""

    __slots__ = ("action", "count", "endings", "following", "node")

    def __init__(self, action: int) -> None:
        self.action, self.count, self.endings = action, 0, 0
        self.following: dict[int, _History] = {}
        self.node: int | None = None


def extract(
    episodes: Sequence[SymbolEpisode],
    n_observations: int,
    max_nodes: int,
    error: Callable[[FiniteStateController], float],
) -> FiniteStateController:
    """The smallest of several controllers whose `error` is within 0.01 of the least."""
    candidates = [_merge(_tree(episodes), n_observations, max_nodes, tolerance) for tolerance in TOLERANCES]
    errors = [error(candidate) for candidate in candidates]
    good = [
        (len(c.actions), e, i)
        for i, (c, e) in enumerate(zip(candidates, errors, strict=True))
        if e <= min(errors) + 0.01
    ]
    return candidates[min(good)[2]]


def follow(controller: FiniteStateController, episode: SymbolEpisode) -> list[int]:
    """The controller's node at each step of another's episode."""
    nodes = [int(controller.start[episode.observations[0]])]
    for observation in episode.observations[1 : len(episode.actions)]:
        nodes.append(int(controller.successors[nodes[-1], observation]))
    return nodes


def agreement(controller: FiniteStateController, episodes: Sequence[SymbolEpisode]) -> float:
    """The share of the episodes' steps at which the controller, given the same observations, acts alike."""
    return float(
        np.concatenate([controller.actions[follow(controller, e)] == e.actions for e in episodes]).mean()
    )


def _tree(episodes: Sequence[SymbolEpisode]) -> _History:
    root = _History(-1)  # before the first observation
    for episode in episodes:
        history = root
        for observation, action in zip(episode.observations, episode.actions, strict=False):
            if observation not in history.following:
                history.following[observation] = _History(action)
            history = history.following[observation]
            if history.action != action:  # an agent that tosses a coin even when asked not to
                break
            history.count += 1
        else:
            history.endings += episode.terminated
    return root


def _merge(root: _History, n_observations: int, max_nodes: int, tolerance: float) -> FiniteStateController:
    nodes: list[_History] = []
    while waiting := [(p, o, h) for p in (root, *nodes) for o, h in p.following.items() if h.node is None]:
        parent, observation, history = max(waiting, key=lambda entry: entry[2].count)
        compared = [(node, *_compare(history, node)) for node in nodes if _may_merge(history, node)]
        alike = [entry for entry in compared if entry[2] <= tolerance * history.count]
        if not alike and len(nodes) < max_nodes:
            history.node = len(nodes)
            nodes.append(history)
            continue
        # With no room for another node, and none with this action, the most visited node has to do.
        choices = alike or compared or [(node, node.count, 0.0) for node in nodes]
        parent.following[observation] = target = max(choices, key=lambda entry: entry[1] - entry[2])[0]
        _fold(history, target)
    return _controller(root, nodes, n_observations)


def _may_merge(history: _History, node: _History) -> bool:
    """A last step could join any node with its action, but the picture would then hide the ending."""
    shares = {history.endings / history.count, node.endings / node.count}
    return history.action == node.action and shares != {0, 1}


def _compare(history: _History, node: _History) -> tuple[float, float]:
    """How often the same observations lead on from both to the same action, and to the first that differs."""
    same = different = 0.0
    pending = [(history, node, 1.0)]
    while pending:
        ours, theirs, weight = pending.pop()
        if ours.action != theirs.action:
            different += weight * ours.count
            continue
        same += weight * ours.count
        for observation, after in ours.following.items():
            if observation in theirs.following:
                pending.append((after, theirs.following[observation], weight * DECAY))
    return same, different


def _fold(history: _History, node: _History) -> None:
    """Add what followed `history` to what follows `node`. Where they disagree, the more frequent stays."""
    pending = [(history, node)]
    while pending:
        ours, theirs = pending.pop()
        if ours.action != theirs.action:
            if theirs.node is None and ours.count > theirs.count:
                theirs.action, theirs.following = ours.action, ours.following
                theirs.count, theirs.endings = ours.count, ours.endings
            continue
        theirs.count, theirs.endings = theirs.count + ours.count, theirs.endings + ours.endings
        for observation, after in ours.following.items():
            if theirs.following.setdefault(observation, after) is not after:
                pending.append((after, theirs.following[observation]))


def _controller(root: _History, nodes: list[_History], n_observations: int) -> FiniteStateController:
    """An observation that a node never met leads where it most often does from the others."""
    usual: list[Counter] = [Counter() for _ in range(n_observations + 1)]
    for node in nodes:
        for observation, after in node.following.items():
            usual[observation][after.node] += node.count

    def row(history: _History) -> list:
        fallback = (max(seen, key=seen.__getitem__, default=history.node or 0) for seen in usual)
        return [history.following[o].node if o in history.following else n for o, n in enumerate(fallback)]

    successors = np.array([row(node)[:-1] for node in nodes])
    return FiniteStateController(np.array([node.action for node in nodes]), successors, np.array(row(root)))
