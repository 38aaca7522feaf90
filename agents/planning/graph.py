"""From a plan's α-vectors to a controller with a node for each."""

from __future__ import annotations

import heapq
import itertools

import numpy as np

from agents.planning.controller import FiniteStateController
from agents.planning.lower_bound import best_vectors
from agents.planning.names import ModelNames
from agents.planning.plan import Plan
from agents.planning.transitions import Belief, Branches, first_branches, make_transitions


def policy_graph(plan: Plan) -> FiniteStateController:
    """The plan as a controller, whose node k stands for vector k.

    A node takes the likeliest belief at which its vector is met, and an observation leads to the vector that
    is best after that belief. Other beliefs share the node, so the graph may play a little unlike the plan.
    """
    if plan.horizon is not None:
        raise ValueError("a plan with a horizon has other vectors at each step, so it has no policy graph")
    model, transitions = plan.model, make_transitions(plan.model)
    # An observation that a node's belief rules out leads where it would from the uniform belief.
    uniform = Belief(np.arange(model.n_states, dtype=np.uint32), np.full(model.n_states, 1 / model.n_states))
    anywhere = transitions.expand(uniform).branches
    fallback = np.zeros((model.n_actions, model.n_observations), np.int64)
    fallback[anywhere.action, anywhere.observation] = _best(plan, anywhere)
    successors, start = fallback[plan.actions], np.zeros(model.n_observations + 1, np.int64)
    queue: list[tuple[float, int, int, Belief]] = []
    order, done = itertools.count(), set()

    def enqueue(branches: Branches, weight: float) -> np.ndarray:
        nodes = _best(plan, branches)
        for branch, node in enumerate(nodes.tolist()):
            if node not in done:
                entry = -weight * branches.probability[branch], next(order), node, branches.belief(branch)
                heapq.heappush(queue, entry)
        return nodes

    first = first_branches(model)
    start[first.observation] = enqueue(first, 1.0)
    enqueue(anywhere, 0.0)
    while queue:
        cost, _, node, belief = heapq.heappop(queue)
        if node not in done:
            done.add(node)
            branches = transitions.expand(belief).branches.of(plan.actions[node])
            successors[node, branches.observation] = enqueue(branches, -cost * model.discount)
    return FiniteStateController(plan.actions, successors, start, ModelNames.of(model))


def _best(plan: Plan, branches: Branches) -> np.ndarray:
    return best_vectors(plan.vectors, len(plan.actions), *branches[:3])[0]
