"""Q-learning from replayed episodes, on any memory."""

import copy
from typing import Any

import numpy as np
import torch
from torch import Tensor

from agents.recurrent import exploration
from agents.recurrent.actions import MAX_ENUMERABLE, EnumerableActions
from agents.recurrent.algorithm import RecurrentAlgorithm
from agents.recurrent.auxiliary import Auxiliary, Batch, merged
from agents.recurrent.averaging import latest_weights
from agents.recurrent.layers import masked
from agents.recurrent.learner import ReplayLearner
from agents.recurrent.novelty import Novelty
from agents.recurrent.optimizer import set_learning_rate
from agents.recurrent.policy import RecurrentPolicy
from agents.recurrent.returns import discounted_sums
from agents.recurrent.rollout import Overrides, Rollout, flatten
from agents.recurrent.sequences import Sequences, joined
from agents.recurrent.settings import ReplaySettings
from agents.recurrent.shared_head import SharedHead


class QLoss(Auxiliary):
    """The squared error to double Q(λ) returns, whose values come from a frozen copy of the policy.

    The error also counts how far the gap to the best action has moved from the copy's. That is advantage
    learning (Baird, 1999), scaled so that the true Q is still its fixed point. It averages the gaps over many
    copies, and weighs them above the values, whose noise would otherwise decide between the actions.
    """

    source = "replay"
    gap_averaging = 0.6  # α of advantage learning
    trace_decay = novelty_coef = 0.0

    def __init__(self, policy: RecurrentPolicy, novelty: Novelty) -> None:
        super().__init__(policy.spec)
        self.policy, self.novelty = policy, novelty
        left_out = {id(policy.auxiliaries): torch.nn.ModuleDict()}
        self.target = copy.deepcopy(policy, left_out).requires_grad_(False).eval()

    @torch.no_grad()
    def renew_target(self) -> None:
        own = dict(self.policy.named_parameters()) | dict(self.policy.named_buffers())
        for name, tensor in (*self.target.named_parameters(), *self.target.named_buffers()):
            tensor.copy_(own[name])

    def losses(self, batch: Batch) -> dict[str, Tensor]:
        policy, sequences = self.policy, batch.sequences
        rows, masks, taken = sequences.later_rows(), sequences.masks, batch.held_actions
        with torch.no_grad():
            frozen = self.target.action_values(self.target.batch(sequences).outputs, masks)
        if self.spec.action_columns:
            # A shared head that is being trained does not score as it acts, and its target does.
            greedy = masked(frozen, masks).argmax(1)
            values, gaps = policy.values(batch.i_states), policy.gaps(batch.i_states, taken, greedy[rows - 1])
        else:
            current = policy.action_values(batch.outputs)
            greedy = masked(current.detach(), masks).argmax(1)
            values, gaps = _values_and_gaps(current[rows - 1], greedy[rows - 1], taken)
        _, frozen_gaps = _values_and_gaps(frozen[rows - 1], greedy[rows - 1], taken)
        next_values = _at(frozen[rows], greedy[rows])
        returns, known = self.returns(sequences, greedy[rows].cpu().numpy(), next_values.cpu().numpy())
        moved = self.gap_averaging / (1 - self.gap_averaging) * (gaps - frozen_gaps)
        errors = policy.tensor(known) * (values - gaps - moved - policy.tensor(returns)) / policy.value_gain
        return {"q_loss": errors.square()}

    def returns(
        self, sequences: Sequences, best: np.ndarray, next_values: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """G = r + γ ((1 − λ) Q' + λ G') in reward units, and whether each is known.

        Q' alone stands for G' where a random action that is not the `best` comes next. A time limit hides
        the masks that follow it, and so Q'.
        """
        rows, ended = sequences.later_rows(), sequences.at_last_steps(sequences.terminated)
        if self.spec.action_columns:
            # Counts tell the time, so the value after the last step is never trained, and would run away.
            ended |= sequences.at_last_steps(sequences.truncated)
        known = ended | sequences.masks[rows].any(axis=1)
        follows = np.roll(sequences.on_policy[rows], -1) | (np.roll(sequences.actions[rows], -1) == best)
        follows[sequences.lengths.cumsum() - 1] = False
        traces, discounts = self.trace_decay * (follows & np.roll(known, -1)), self.spec.gamma * ~ended
        rewards = sequences.rewards[rows] / self.policy.reward_unit
        if self.novelty_coef:
            rewards = rewards + self.novelty_coef * self.novelty.bonuses(sequences)
        one_step = rewards + discounts * (1 - traces) * next_values
        return discounted_sums(one_step, discounts * traces).astype(np.float32), known


def _at(table: Tensor, actions: Tensor) -> Tensor:
    return table.gather(1, actions[:, None])[:, 0]


def _values_and_gaps(q: Tensor, greedy: Tensor, taken: Tensor) -> tuple[Tensor, Tensor]:
    values = _at(q, greedy)
    return values, values - _at(q, taken)


class QLearner(ReplayLearner):
    """Shows each history to the bonus, once."""

    def __init__(self, policy: RecurrentPolicy, settings: ReplaySettings, q_loss: QLoss) -> None:
        super().__init__(policy, settings, [q_loss, *policy.auxiliaries_of()])
        self.novelty = q_loss.novelty

    def add(self, histories: list[Sequences]) -> None:
        self.novelty.notice(joined(histories))
        super().add(histories)


class QLearning(RecurrentAlgorithm):
    """One optimizer trains everything, on replayed episodes alone. The policy is greedy."""

    family = "q"
    learner: ReplayLearner

    def _policy_keywords(self) -> dict[str, Any]:
        return super()._policy_keywords() | {"greedy": True}

    def _build_learner(self) -> ReplayLearner:
        if not isinstance(self.policy.actions, EnumerableActions):
            needed = f"a Discrete or MultiDiscrete space of at most {MAX_ENUMERABLE:,} actions"
            raise ValueError(f"Q-learning needs {needed}, and not {self.action_space}; use replay-ppo")
        self._q_loss = QLoss(self.policy, self._novelty)
        self._leads: dict[str, Tensor] = {}
        return QLearner(self.policy, self.settings, self._q_loss)

    @property
    def averaging_rate(self) -> float:
        """How far an update moves the policy toward the trained weights, whose greedy actions flip."""
        return self.annealing**2 if self.settings.anneal else 1.0

    def override_actions(self, shape: tuple[int, int]) -> Overrides:
        """Hook: the actions that replace the greedy ones in the next rollout, [T, N]."""
        rates = exploration.epsilons(shape[1])
        return exploration.random_actions(
            rates, shape[0], self.settings.longest_repeat, self.policy.actions, self._rng
        )

    def _receive(self, rollout: Rollout, rollout_buffer: Any) -> None:
        self._rollout = rollout

    def train(self) -> None:
        """Add the last rollout to the replay, renew the target, and take `replay_batches` steps."""
        policy, settings = self.policy, self.settings
        rollout, rate = self._rollout, self.step_size(settings.learning_rate)
        set_learning_rate(policy.optimizer, rate)
        with torch.no_grad():
            values = policy.values(policy.tensor(flatten(rollout.i_states)))
        if isinstance(policy.action_net, SharedHead) and rate:
            self._weigh_terms(policy.action_net, values.view(rollout.done.shape))
        if settings.scale_rewards and rate:
            policy.notice_returns(float(values.square().mean().sqrt()))
        with latest_weights(policy, self._leads, self.averaging_rate if rate else 0):
            self._prepare(rollout)
            # A copy from before the i-states are standardized anew solves HeavenHell far less often.
            # The price is that values lag by a few percent until the steps anneal.
            self._q_loss.renew_target()
            self.learner.remember(rollout, settings)
            with self._training(rollout):
                metrics = self.learner.descend(policy.optimizer, settings.max_grad_norm, settings, self._rng)
        self._finish_update(merged(metrics, {"learning_rate": rate}))

    def _prepare(self, rollout: Rollout) -> None:
        """Before an update. A callback may have changed the settings."""
        settings, q_loss = self.settings, self._q_loss
        q_loss.weight, q_loss.trace_decay = settings.vf_coef, settings.gae_lambda
        q_loss.novelty_coef = settings.novelty_coef

    @torch.no_grad()
    def _weigh_terms(self, head: SharedHead, values: Tensor) -> None:
        """On the rollout's steps whose next value is at hand."""
        policy, rollout, tensor = self.policy, self._rollout, self.policy.tensor
        kept = rollout.done.copy()
        kept[:-1] = True
        if not kept.any():
            return
        rewards = tensor(rollout.rewards) / policy.reward_unit
        errors = rewards + policy.spec.gamma * tensor(~rollout.done) * values.roll(-1, 0) - values
        terms, allowed = head.terms(tensor(rollout.i_states[kept])), tensor(rollout.masks[kept])
        own = terms[:, range(len(allowed)), tensor(rollout.actions[kept]).long()]
        symbols = policy.encoder(tensor(rollout.next_codes[kept]))[:, : head.n_symbols]
        came = torch.cat([rewards[tensor(kept)][None], symbols.T])
        # What a random action's correction has above the mean is a surprise too.
        drawn = tensor(~rollout.on_policy[kept]) * (own[-1] - (terms[-1] * allowed).sum(1) / allowed.sum(1))
        head.term_weights.update(torch.cat([came - own[:-1], drawn[None]]), errors[tensor(kept)])

    def _excluded_save_params(self) -> list[str]:
        return [*super()._excluded_save_params(), "_q_loss", "_rollout", "_leads"]

    def set_parameters(self, load_path_or_dict: Any, exact_match: bool = True, device: Any = "auto") -> None:
        super().set_parameters(load_path_or_dict, exact_match, device)
        self._leads = {}

    def state_dict(self) -> dict[str, Any]:
        return super().state_dict() | {"leads": self._leads}

    def _restore_progress(self, state: dict[str, Any]) -> None:
        super()._restore_progress(state)
        self._leads = {name: self.policy.tensor(lead) for name, lead in state["leads"].items()}
