"""A cautious plan that knows the group of its context, and which actions are allowed.

Those two are a *situation*. It is seen, so the planner's state is a situation together with a hidden state.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy.sparse.csgraph import connected_components

from agents.latent.advice.bootstrap import tried_actions
from agents.latent.advice.study import Study
from agents.latent.parameters import Factors, normalized
from agents.latent.scoring import Reader
from agents.latent.solution import HIGHEST_PLANNING_GAMMA, first_steps
from agents.planning.point_based import AlphaVectors, DenseModel, best_actions, plan_along

N_WALKS, FEWEST_WALKS, DEPTHS = 60, 20, (30, 300)
MOST_MASKS, MOST_SITUATIONS = 8, 16  # that are planned for together


class SituatedPlan(NamedTuple):
    masks: np.ndarray  # [mask, A]: the log's commonest sets of allowed actions
    plans: list[list[AlphaVectors]]  # by group and mask. If there are masks, each has every action.

    def actions(self, beliefs: np.ndarray, groups: np.ndarray, allowed: np.ndarray) -> np.ndarray:
        actions, masks = np.empty(len(beliefs), np.int64), mask_numbers(allowed)
        situations = masks * len(self.plans) + groups
        for situation in np.unique(situations):
            own = np.flatnonzero(situations == situation)
            mask = allowed[own[0]]
            vectors, choices = self.plans[groups[own[0]]][_nearest(self.masks, mask[None])[0]]
            usable = np.ascontiguousarray(vectors[:, mask[choices]])
            actions[own] = best_actions(beliefs[own], usable, choices[mask[choices]])
        return actions

    def actions_in(self, beliefs: np.ndarray, group: int) -> np.ndarray:
        """Where the most actions are allowed."""
        allowed = np.tile(self.masks[self.masks.sum(axis=1).argmax()], (len(beliefs), 1))
        return self.actions(beliefs, np.full(len(beliefs), group), allowed)


def mask_numbers(allowed: np.ndarray) -> np.ndarray:
    """From 0, the same for equal rows."""
    if allowed.all():
        return np.zeros(len(allowed), np.int64)
    return np.unique(allowed @ (1 << np.arange(allowed.shape[1], dtype=np.uint64)), return_inverse=True)[1]


def cautious_plan(study: Study) -> SituatedPlan:
    episodes, n_groups, rng = study.episodes, study.model.conditions.n_groups, study.rng("plan")
    _, examples, frequencies = np.unique(
        mask_numbers(episodes.allowed), return_index=True, return_counts=True
    )
    masks = episodes.allowed[examples[np.argsort(-frequencies, kind="stable")[:MOST_MASKS]]]
    groups, step_masks = study.corpus.step_conditions % n_groups, _nearest(masks, episodes.allowed)
    models = [*_models_by_group(study)]
    group_moves = _moves(study, groups, n_groups, 0 * episodes.actions, 1)[0]
    mask_moves = _moves(study, step_masks, len(masks), episodes.actions, study.corpus.n_actions)
    n_parts, parts = connected_components(group_moves > 0, directed=False)
    if np.bincount(parts).max() * len(masks) > MOST_SITUATIONS:  # plan as if each context stayed
        n_parts, parts, group_moves = n_groups, np.arange(n_groups), np.eye(n_groups)

    depth = int(min(np.clip(3 / (1 - models[0].discount), *DEPTHS), episodes.lengths.max()))
    plans: dict[int, list[AlphaVectors]] = {}
    for part in range(n_parts):
        members = np.flatnonzero(parts == part)
        moves = np.array([np.kron(group_moves[np.ix_(members, members)], each) for each in mask_moves])
        own = [models[group] for group in members for _ in masks]
        model = _joined(own, np.tile(masks, (len(members), 1)), moves)
        situations = members.searchsorted(groups).clip(max=len(members) - 1) * len(masks) + step_masks
        candidates = np.flatnonzero(np.isin(groups[episodes.begins], members))
        n_walks = max(int(N_WALKS / n_parts**0.5), FEWEST_WALKS)
        chosen = rng.choice(candidates if len(candidates) else len(episodes.lengths), n_walks)
        vectors, actions = plan_along(model, _walks(study, chosen, depth, situations, len(own)), depth, rng)
        for group, by_mask in zip(
            members, vectors.reshape(len(members), len(masks), -1, len(actions)), strict=True
        ):
            found = [AlphaVectors(each.copy(), actions) for each in by_mask]
            plans[int(group)] = (
                [_with_every_action(each, models[group]) for each in found] if episodes.masks else found
            )
    return SituatedPlan(masks, [plans[group] for group in range(n_groups)])


def _models_by_group(study: Study) -> Iterator[DenseModel]:
    """Each mixes its gap classes. An action that takes longer loses more of its future to the discount."""
    corpus, model, episodes = study.corpus, study.model, study.episodes
    n_gaps, n_groups, n_actions = model.conditions.n_gaps, model.conditions.n_groups, corpus.n_actions
    discount = min(study.discount, 1 - 1 / (3 * study.horizon), HIGHEST_PLANNING_GAMMA)
    pairs = corpus.step_conditions // n_groups * n_actions + episodes.actions
    each_step = discount**episodes.durations
    totals, sizes = (
        np.bincount(pairs, x, n_gaps * n_actions).reshape(n_gaps, n_actions, 1) for x in (each_step, None)
    )
    discounts = np.where(sizes > 0, totals / sizes.clip(min=1), each_step.mean())
    taken = study.counts.transition.sum(axis=2).reshape(n_gaps, n_groups, n_actions, -1).sum(axis=1)
    shares, usual = normalized(taken + normalized(sizes + 1e-9, 0), 0), normalized(sizes + 1e-9, 0)
    largest = max(float((usual * discounts).sum(axis=0).max()), 1e-9)
    tried = tried_actions(study.counts, corpus, model.n_states)
    for group in range(n_groups):
        cases = model.cases[group::n_groups]
        start, transition, emission, reward, sensors = map(
            np.array, zip(*(c.factors for c in cases), strict=True)
        )
        transition = ((shares * discounts / largest)[..., None] * transition).sum(axis=0)
        emission = (usual[..., None] * emission).sum(axis=0)
        reward = (shares[:, corpus.events.action] * reward).sum(axis=0)
        mixed = Factors._make(
            x.astype(np.float32) for x in (start[0], transition, emission, reward, sensors[0])
        )
        dense = model.average._replace(factors=mixed).dense(largest, study.reads_rewards)
        dense = dense._replace(reward=(shares * model.expected_rewards[group::n_groups]).sum(axis=0))
        yield study.unknown.cautious(dense, tried[group], discount)


def _moves(study: Study, values: np.ndarray, n: int, actions: np.ndarray, n_actions: int) -> np.ndarray:
    """[action, n, n]: the probability of each step's value, given the one before and its action."""
    counts, later = np.tile(1e-6 * np.eye(n), (n_actions, 1, 1)), np.flatnonzero(study.episodes.times > 0)
    np.add.at(counts, (actions[later - 1], values[later - 1], values[later]), 1)
    return normalized(counts)


def _joined(models: list[DenseModel], masks: np.ndarray, moves: np.ndarray) -> DenseModel:
    """From the model and the mask of each situation. A forbidden action ends the episode, worse than any."""
    if len(models) == 1 and masks.all():
        return models[0]
    transition, observation, reward, discounts, evidence = (
        np.array(each) for each in zip(*models, strict=True)
    )
    n, n_actions, n_states = reward.shape
    ruin = min(reward.min(), 0) / (1 - discounts[0]) - np.ptp(reward)
    tables = (
        np.einsum("xakj,axy,xa->axkyj", transition, moves, masks).reshape(n_actions, n * n_states, -1),
        np.einsum("xaoj,xy->aoxyj", observation, np.eye(n)).reshape(n_actions, -1, n * n_states),
        np.concatenate(np.where(masks[:, :, None], reward, ruin), axis=-1),
        np.concatenate(evidence, axis=-1),
    )
    transition, observation, reward, evidence = (np.ascontiguousarray(x, np.float32) for x in tables)
    return DenseModel(transition, observation, reward, models[0].discount, evidence)


def _walks(study: Study, chosen: np.ndarray, depth: int, situations: np.ndarray, n: int) -> list[np.ndarray]:
    """The beliefs along some logged episodes, each placed in its situation."""
    pieces = first_steps(study.episodes, chosen, depth)
    beliefs = Reader(study.model, study.episodes, pieces, study.reads_rewards).beliefs_before()
    placed = np.eye(n, dtype=np.float32)[situations[pieces.steps], :, None] * beliefs[:, None]
    return np.split(placed.reshape(len(beliefs), -1), (pieces.end - pieces.begin).cumsum()[:-1])


def _with_every_action(plan: AlphaVectors, model: DenseModel) -> AlphaVectors:
    """A last resort for a mask that the plan did not foresee: the best reward now."""
    last_resort = model.reward.T - model.reward.max() + plan.vectors.min() - 1
    actions = np.append(plan.actions, np.arange(len(model.reward)))
    return AlphaVectors(np.hstack([plan.vectors, last_resort]).astype(np.float32), actions)


def _nearest(masks: np.ndarray, allowed: np.ndarray) -> np.ndarray:
    return np.argmin([(allowed != mask).sum(axis=1) for mask in masks], axis=0)
