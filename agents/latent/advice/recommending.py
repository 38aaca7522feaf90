"""Intervals for the return of a policy or a rule, and for the gain of one over the other."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri, stdtrit

from agents.latent.advice.actors import BatchActor, PlanActor
from agents.latent.advice.advice import Advice
from agents.latent.advice.bootstrap import bootstrap_model, tried_actions
from agents.latent.advice.doubly_robust import DoublyRobust
from agents.latent.advice.interval import Interval
from agents.latent.advice.planning import SituatedPlan, cautious_plan
from agents.latent.advice.rules import MakeRule, RuleActor
from agents.latent.advice.study import Study
from agents.latent.advice.trial import ModelTrial
from agents.latent.advice.verdict import FEW_TRIALS, Experiment, Verdict
from agents.latent.parameters import normalized

N_MODELS = 10  # of each of two kinds
N_EXPERIMENTS = 3
MOST_DOUBTFUL_STATES, MOST_DOUBTFUL_STEPS = 2, 10_000


class BootstrapTrials(NamedTuple):
    """`returns`, `changes` and `logged` end in the axes [2, model]. The 2 is whether it reads actions."""

    returns: np.ndarray  # by actor, if nothing is unknown
    changes: (
        np.ndarray
    )  # by actor, choice, and whether the unknown after that choice pays the worst or the best
    logged: np.ndarray  # the operator's return in the resampled log
    choices: np.ndarray  # [actor, A, K]: the share of the steps that take each action in each state
    uncovered: np.ndarray  # [actor, A, K]: the part of that share that the log hardly tried


def evaluate_rule(study: Study, make: MakeRule) -> Verdict:
    rule, check = RuleActor(study, make), DoublyRobust(study)
    checked = check.estimate(rule)  # first, since a rule that fails does so here at once
    return _verdict(study, rule.name, run_trials(study, [rule]), 0, checked, _is_in_doubt(study, check))


def recommend(study: Study, *baselines: MakeRule | None) -> list[Advice]:
    """The same policy against each of some rules, or against the operator for None."""
    rules = {make: RuleActor(study, make) for make in baselines if make is not None}
    check = DoublyRobust(study)
    checks = [*map(check.estimate, rules.values())]
    policy = PlanActor(study, plan := cautious_plan(study))
    trials, in_doubt = run_trials(study, [policy, *rules.values()]), _is_in_doubt(study, check)
    own, advice = _verdict(study, "recommended policy", trials, 0, check.estimate(policy), in_doubt), []
    for make in baselines:
        if make is None:
            advice.append(_advice(own, plan, gain_over_operator(study, trials), None))
        else:
            i = [*rules].index(make)
            other = _verdict(study, rules[make].name, trials, 1 + i, checks[i], in_doubt)
            advice.append(_advice(own, plan, gain_over_rule(trials, 1 + i), other))
    return advice


def _is_in_doubt(study: Study, check: DoublyRobust) -> bool:
    is_small = study.model.n_states <= MOST_DOUBTFUL_STATES and study.episodes.n_steps <= MOST_DOUBTFUL_STEPS
    return is_small and check.operator_reacts


def _advice(own: Verdict, plan: SituatedPlan, gain: Interval, other: Verdict | None) -> Advice:
    study, logged = own.study, own.study.logged
    checked = _difference(own.doubly_robust, other.doubly_robust if other else logged.interval)
    if own.in_doubt:
        gain = gain._replace(low=min(gain.low, checked.low))
    # The gain can be no more extreme than the two returns allow.
    (least, most), baseline = study.unknown.bounds, other.interval if other else logged.interval
    limits = least - min(baseline.high, most), most - max(baseline.low, least)
    low, estimate, high = np.clip(gain, *limits).tolist()
    return Advice(
        **vars(own),
        logged=logged.mean,
        logged_margin=logged.margin,
        against=other,
        gain_low=low,
        gain=estimate,
        gain_high=high,
        doubly_robust_gain=checked,
        plan=plan,
    )


def run_trials(study: Study, actors: Sequence[BatchActor]) -> BootstrapTrials:
    """Every actor plays in the same bootstrap models, on the same random numbers."""
    n_choices = study.corpus.n_actions * study.model.n_states
    returns, logged = np.empty((len(actors), 2, N_MODELS)), np.empty((2, N_MODELS))
    changes = np.empty((len(actors), n_choices, 2, 2, N_MODELS))
    choices, uncovered = np.zeros((2, len(actors), n_choices))
    for kind, number in np.ndindex(2, N_MODELS):
        rng = study.rng("bootstrap", kind, number)
        bootstrap = bootstrap_model(study, bool(kind), rng)
        trial = ModelTrial(study, bootstrap, int(rng.integers(2**63)))
        logged[kind, number] = study.logged.mean + bootstrap.copies @ study.logged.influence
        for i, actor in enumerate(actors):
            playout = trial.play(actor)
            returns[i, kind, number] = playout.rewards.sum(axis=0).mean()
            changes[i, ..., kind, number] = study.unknown.changes(*playout, n_choices)
            choices[i] += np.bincount(playout.choices[np.isfinite(playout.tried)], minlength=n_choices)
            uncovered[i] += np.bincount(playout.choices[playout.tried < FEW_TRIALS], minlength=n_choices)
    shares = np.array([choices, uncovered]) / choices.sum(axis=1, keepdims=True)
    shares = shares.reshape(2, len(actors), study.corpus.n_actions, -1)
    return BootstrapTrials(returns, changes, logged, *shares)


def interval(returns: np.ndarray, changes: np.ndarray, extra_margin: float = 0.0) -> Interval:
    """From one actor's part of `BootstrapTrials`, or from the difference between two."""
    worst = returns + changes.min(axis=1).sum(axis=0).clip(max=0)
    best = returns + changes.max(axis=1).sum(axis=0).clip(min=0)

    def upper_end(plain: np.ndarray, wary: np.ndarray) -> float:
        margin = stdtrit(len(plain) - 1, 0.95) * plain.std(ddof=1) * (1 + 1 / len(plain)) ** 0.5
        # One model may see a habit in chance, so two of those that read actions must agree.
        return max(plain.mean() + math.hypot(margin, extra_margin), np.sort(wary)[-2])

    return Interval(-upper_end(*-worst), returns[0].mean(), upper_end(*best))


def gain_over_rule(trials: BootstrapTrials, rule: int) -> Interval:
    """The unknown after a choice is the same for both, so only a difference in its use counts."""
    return interval(trials.returns[0] - trials.returns[rule], trials.changes[0] - trials.changes[rule])


def gain_over_operator(study: Study, trials: BootstrapTrials) -> Interval:
    """Resampling shows most of the operator's margin, and pairs it with the policy's. The rest is added."""
    logged = study.logged
    shown = ndtri(0.95) ** 2 * (logged.influence**2).sum()
    centered = trials.logged - trials.logged.mean(axis=1, keepdims=True) + logged.mean
    rest = math.sqrt(max(logged.margin**2 - shown, 0))
    return interval(trials.returns[0] - centered, trials.changes[0], rest)


def _verdict(
    study: Study, name: str, trials: BootstrapTrials, actor: int, check: Interval, in_doubt: bool
) -> Verdict:
    low, estimate, high = np.clip(
        interval(trials.returns[actor], trials.changes[actor]), *study.unknown.bounds
    ).tolist()
    tried = tried_actions(study.counts, study.corpus, study.model.n_states).max(axis=0)
    visits = normalized(tried.sum(axis=0)) + trials.choices[actor].sum(axis=0)

    def most(worth: np.ndarray) -> tuple[Experiment, ...]:
        places = [
            place for place in np.argsort(-worth.ravel(), kind="stable").tolist() if worth.flat[place] > 0
        ]
        pairs = (divmod(place, tried.shape[1]) for place in places[:N_EXPERIMENTS])
        return tuple(Experiment(study.episodes.action_names[a], k, round(tried[a, k])) for a, k in pairs)

    return Verdict(
        name=name,
        low=min(low, check.low) if in_doubt else low,
        estimate=estimate,
        high=high,
        horizon=study.horizon,
        doubly_robust=check,
        in_doubt=in_doubt,
        uncovered_share=float(trials.uncovered[actor].sum()),
        uncovered=most(trials.uncovered[actor] * (trials.uncovered[actor] > 1e-3)),
        experiments=most(visits / (1 + tried)),
        study=study,
    )


def _difference(first: Interval, second: Interval) -> Interval:
    """As if they were independent. Estimates from one log err together, so this is on the wide side."""
    gain = first.estimate - second.estimate
    below = math.hypot(first.estimate - first.low, second.high - second.estimate)
    return Interval(
        gain - below, gain, gain + math.hypot(first.high - first.estimate, second.estimate - second.low)
    )
