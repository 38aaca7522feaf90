"""Planning in a fitted model for an env that forbids some actions at some steps."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from agents.latent.collector import unpacked
from agents.latent.episodes import Episodes
from agents.latent.fitted import FittedModel
from agents.latent.scoring import Reader
from agents.latent.solution import first_steps
from agents.planning.point_based import AlphaVectors, DenseModel

MOST_STEPS, WITNESSES = 50_000, 128  # that are read, and beliefs at which each action is backed up


class Availability(NamedTuple):
    """How often each action is allowed in each latent state. Without masks, it changes nothing."""

    shares: np.ndarray  # [A, K]
    witnesses: np.ndarray | None = None  # [n, K]: beliefs that occurred

    @classmethod
    def of(
        cls,
        fitted: FittedModel,
        episodes: Episodes,
        forbidden: np.ndarray,
        sees_rewards: bool,
        rng: np.random.Generator,
    ) -> Availability:
        """`forbidden` has the bits of each step's mask."""
        n_actions, n_states, _ = fitted.factors.transition.shape
        if not forbidden.any():
            return cls(np.ones((n_actions, n_states), np.float32))
        chosen = rng.permutation(len(episodes.lengths))
        chosen = chosen[episodes.lengths[chosen].cumsum() <= MOST_STEPS]
        pieces = first_steps(episodes, chosen, MOST_STEPS)
        reader = Reader(fitted, episodes, pieces, sees_rewards)
        beliefs, allowed = reader.beliefs_before(), unpacked(forbidden[pieces.steps], n_actions)
        shares = allowed.T.astype(np.float32) @ beliefs / np.maximum(beliefs.sum(axis=0), 1e-20)
        return cls(shares.clip(0, 1), beliefs[rng.integers(len(beliefs), size=WITNESSES)])

    def restricted(self, model: DenseModel) -> DenseModel:
        """A model in which a forbidden action wastes its step at the worst reward, so no plan needs one."""
        if self.witnesses is None:
            return model
        shares, staying = self.shares[:, :, None], np.eye(self.shares.shape[1], dtype=np.float32)
        return model._replace(
            transition=shares * model.transition + (1 - shares) * staying,
            reward=self.shares * model.reward + (1 - self.shares) * model.reward.min(initial=0),
        )

    def with_every_action(self, plan: AlphaVectors, model: DenseModel) -> AlphaVectors:
        """`plan`, and vectors for taking each action first and then following it.

        The mask of the present step is known, so these take that step in the model without restrictions.
        """
        if self.witnesses is None:
            return plan
        parts = [plan]
        for action in range(len(self.shares)):
            vectors = np.unique(_backed_up(model, action, self.witnesses, plan.vectors), axis=0)
            parts.append(AlphaVectors(vectors.T, np.full(len(vectors), action)))
        vectors, actions = zip(*parts, strict=True)
        return AlphaVectors(np.ascontiguousarray(np.hstack(vectors), np.float32), np.concatenate(actions))


def _backed_up(model: DenseModel, action: int, beliefs: np.ndarray, vectors: np.ndarray) -> np.ndarray:
    """The α-vector of a point-based backup of `action` at each belief, [n, K]."""
    transition, future = model.transition[action], np.zeros_like(beliefs)
    blocks = np.split(model.observation[action], model.evidence.shape[1])
    for evidence, block in zip(model.evidence[action], blocks, strict=True):
        ahead, following = (beliefs * evidence) @ transition, np.zeros_like(beliefs)
        for likelihood in block:
            following += likelihood * vectors.T[((ahead * likelihood) @ vectors).argmax(axis=1)]
        future += evidence * (following @ transition.T)
    return model.reward[action] + model.discount * future
