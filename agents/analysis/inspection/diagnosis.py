"""Whether an agent's loss lies in its memory or in its policy."""

import json
import math
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from gymnasium.spaces import Discrete

from agents.analysis.inspection import diagnosis_figure
from agents.analysis.inspection.subject import Subject
from agents.core.agent import TrackerAgent
from agents.core.digits import number
from agents.core.evaluation import evaluate
from agents.core.storage import replacing
from agents.planning import blind_return
from agents.planning.limits import MAX_HORIZON
from agents.planning.reference import SOLVED, played_steps, reference_plan
from pomdp_gym.batch import batch_arguments, single_env
from pomdp_gym.domains.memory_task import MemoryTask
from pomdp_gym.model import POMDP

FORMAT = 1
NOTABLE = 0.15  # of the way from the blind return to the planner's
CHOOSING_EPISODES = 400
_STREAM = int.from_bytes(b"fit")


class Return(NamedTuple):
    mean: float
    stderr: float = 0.0


class Returns(NamedTuple):
    blind: Return
    agent: Return
    memory: Return  # of the best policy that was found on the agent's tracker
    planner: Return


def write_diagnosis(out: Path, subject: Subject, iterations: int) -> tuple[list[str], list[str]]:
    """Write diagnosis.json and diagnosis.png, or else say why not."""
    arguments = batch_arguments(subject.env)
    if arguments is None or not isinstance(arguments["model"], POMDP | MemoryTask):
        return [], ["There is no diagnosis: that needs an env with a planner, and no wrappers but our views."]
    if subject.tracker is None:
        return [], ["There is no diagnosis: that needs the agent's tracker."]
    try:
        expert = _expert(arguments["model"], subject, iterations)
    except ValueError as error:
        return [], [f"There is no diagnosis: {error}."]
    returns = _measure(subject, expert, arguments)
    blamed, sentence = verdict(returns)
    means, errors = ({name: each[i] for name, each in returns._asdict().items()} for i in (0, 1))
    content = {"format": FORMAT, **means, "stderr": errors, "blamed": blamed, "verdict": sentence}
    with replacing(out / "diagnosis.json") as path:
        path.write_text(json.dumps(content, indent=2) + "\n", encoding="utf-8")
    listed = ", ".join(f"{name} {number(value)}" for name, value in means.items())
    picture = diagnosis_figure.write(out, f"{subject.title}: where the return is lost", means, sentence)
    return [picture, "diagnosis.json"], [f"Returns: {listed}.", sentence]


def verdict(returns: Returns) -> tuple[list[str], str]:
    """What is to blame, of "memory" and "policy", and the sentence that says so."""
    blind, agent, memory, planner = returns
    best = max(planner, memory)  # on a hard model, another policy may beat the planner
    span, loss = max(best.mean - blind.mean, 0), best.mean - agent.mean
    if loss <= (1 - SOLVED) * span + _rounding(best):
        return [], "There is little loss to explain: the agent's return is about the planner's, or above it."
    if not _clear_gap(agent, best):
        return [], "The returns are too noisy for a verdict: the agent's is lower, but within their errors."
    gaps = {"memory": _clear_gap(memory, planner), "policy": _clear_gap(agent, memory)}
    larger = "policy" if memory.mean - agent.mean > planner.mean - memory.mean else "memory"
    blamed = [part for part, gap in gaps.items() if gap > NOTABLE * span] or [larger]
    share = f"{np.clip((memory.mean - agent.mean) / loss, 0, 1):.0%}"
    found = f"the best policy found on the same memory wins back {share} of the gap to the planner"
    bound = "That is a lower bound on what the memory allows."
    if blamed == ["policy"]:
        return blamed, f"The loss lies in the policy: {found}. {bound}"
    also = " The policy is at fault too, for the part that was won back." if "policy" in blamed else ""
    return blamed, f"The loss seems to lie in the memory: {found}, and no more. {bound}{also}"


def _clear_gap(low: Return, high: Return) -> float:
    """The difference, or 0 if noise or rounding could explain it."""
    noise = 2 * math.hypot(low.stderr, high.stderr) + _rounding(high)
    return gap if (gap := high.mean - low.mean) > noise else 0.0


def _rounding(value: Return) -> float:
    return 1e-9 * abs(value.mean)


def _measure(subject: Subject, expert: Any, arguments: dict[str, Any]) -> Returns:
    from agents.analysis.inspection.refitting import refitted_policies  # loads torch

    model, tracker, episodes = arguments["model"], subject.tracker, len(subject.result.returns)
    assert tracker is not None
    horizon = subject.result.horizon
    rng = np.random.default_rng(np.random.SeedSequence(subject.seed, spawn_key=(_STREAM,)))

    def sampled(agent: Any, deterministic: bool, count: int, env: Any = subject.env) -> Return:
        result = evaluate(agent, env, count, int(rng.integers(2**63)), deterministic, horizon=steps)
        return Return(result.mean, result.stderr)

    if isinstance(model, MemoryTask):
        steps = min(horizon or model.length, model.length)
        _, blind, planner = map(Return, model.known_returns(horizon, model.discount))
    else:
        steps = min(played_steps(horizon, model.discount), _longest(model.discount))
        blind = Return(blind_return(model, horizon))
        planner = sampled(expert, True, episodes, single_env(model, arguments["max_episode_steps"]))
    policies = refitted_policies(tracker, expert, arguments, steps, rng)
    candidates = [(policy, deterministic) for policy in policies for deterministic in (True, False)]
    # The winner is played again, so that the luck which chose it does not count.
    winner = max(
        candidates, key=lambda each: sampled(each[0], each[1], min(CHOOSING_EPISODES, episodes)).mean
    )
    agent, greedy = (Return(each.mean, each.stderr) for each in (subject.result, subject.greedy))
    found = [agent, greedy, sampled(*winner, episodes)]
    if isinstance(model, POMDP):  # there the blind baseline reads nothing, so any memory allows it
        found.append(blind)
    return Returns(blind, agent, max(found), planner)


def _longest(discount: float) -> int:
    """The steps that can matter to a return."""
    return played_steps(None, discount) if discount < 1 else MAX_HORIZON


def _expert(model: POMDP | MemoryTask, subject: Subject, iterations: int) -> Any:
    """For a table, the plan that a report would take for the same time limit."""
    if isinstance(model, MemoryTask):
        return _BestAnswer(model)
    result = subject.result
    return reference_plan(
        model, result.horizon, model.discount, iterations, len(result.returns), subject.seed
    )[0]


class _BestAnswer(TrackerAgent):
    """The best policy of a memory task."""

    def __init__(self, task: Any) -> None:
        self.task, self.tracker = task, task.tracker
        self.observation_space, self.action_space = task.observation_space, Discrete(task.n_actions)

    def preferences(self, beliefs: Any, times: np.ndarray, allowed: np.ndarray) -> np.ndarray:
        return self.task.posterior(beliefs)
