"""An agent as a small controller, with the figures that say how far to trust it."""

from collections.abc import Callable
from pathlib import Path

import gymnasium as gym
import numpy as np

from agents.analysis.inspection import controller_figure
from agents.analysis.inspection.diagram import Usage, make_diagram, model_diagram
from agents.analysis.inspection.extraction import SymbolEpisode, agreement, extract, follow
from agents.analysis.inspection.recording import Playthrough
from agents.analysis.inspection.subject import Subject
from agents.core.digits import number, with_error
from agents.core.evaluation import Evaluation
from agents.core.spaces import Symbols
from agents.planning import FiniteStateController, blind_return
from pomdp_gym.model import POMDP

LONGEST_EPISODE = 2000  # steps that are recorded
IMITATED_STEPS = 100_000
MAX_SYMBOLS = 10_000
NO_CONTROLLER = (
    f"There is no controller: that needs discrete observations and actions, up to {MAX_SYMBOLS:,}."
)


def write_controller(out: Path, subject: Subject, max_nodes: int) -> tuple[list[str], list[str]]:
    """Write controller.dot and controller.png, of the agent when it takes its likeliest actions."""
    model, greedy, horizon = subject.model, subject.greedy, subject.result.horizon or LONGEST_EPISODE
    if model is None and _symbols(subject) is None:
        return [], [NO_CONTROLLER]
    fitted = subject.record(IMITATED_STEPS, LONGEST_EPISODE, True, stream=1)
    tested = subject.record(IMITATED_STEPS // 5, LONGEST_EPISODE, True, stream=2)
    agents = f"The agent's return: {with_error(subject.result.mean, subject.result.stderr)}"
    if not np.array_equal(greedy.returns, subject.result.returns):
        agents += f", or {with_error(greedy.mean, greedy.stderr)} with its likeliest actions"
    title = f"{subject.title}: the agent as a controller"
    if model is not None and fitted.is_faithful:
        fit, test = (
            [SymbolEpisode(e.observations, e.actions, e.terminated) for e in r.inner]
            for r in (fitted, tested)
        )
        controller = extract(fit, model.n_observations, max_nodes, _error(model, horizon, greedy, fit))
        value = f"The controller's exact value: {number(controller.value(model, horizon))}"
        notes = [
            f"{value} (γ = {model.discount:g}, {horizon:,} steps). {agents}.",
            _agreement(controller, test),
        ]
        return controller_figure.write(
            out, model_diagram(title, notes, controller, model, horizon, max_nodes)
        ), notes
    if (symbols := _symbols(subject)) is None:
        return [], [NO_CONTROLLER]
    fit, test = ([_numbered(episode, *symbols) for episode in r.seen] for r in (fitted, tested))
    controller = extract(fit, symbols[0].count, max_nodes, lambda c: 1 - agreement(c, fit))
    notes = [
        f"{subject.why_no_model}, so the controller has no exact value. {agents}.",
        _agreement(controller, test),
    ]
    names = [_names(each) for each in reversed(symbols)]
    diagram = make_diagram(title, notes, controller, _usage(controller, fit), names[0], names[1], max_nodes)
    return controller_figure.write(out, diagram), notes


def _error(
    model: POMDP, horizon: int, agent: Evaluation, episodes: list[SymbolEpisode]
) -> Callable[[FiniteStateController], float]:
    """How far a controller's value is from the agent's return, beyond its noise. Agreement breaks ties."""
    scale = max(abs(agent.mean - blind_return(model, horizon)), abs(agent.mean)) or 1.0

    def error(controller: FiniteStateController) -> float:
        gap = max(abs(controller.value(model, horizon) - agent.mean) - 2 * agent.stderr, 0)
        return gap / scale + 0.05 * (1 - agreement(controller, episodes))

    return error


def _agreement(controller: FiniteStateController, episodes: list[SymbolEpisode]) -> str:
    share = agreement(controller, episodes)
    return (
        f"Along fresh episodes the controller takes the agent's likeliest action at {share:.1%} of the steps."
    )


def _symbols(subject: Subject) -> tuple[Symbols, Symbols] | None:
    try:
        symbols = Symbols(subject.env.observation_space), Symbols(subject.env.action_space)
    except ValueError:
        return None
    return symbols if max(each.count for each in symbols) <= MAX_SYMBOLS else None


def _numbered(episode: Playthrough, observations: Symbols, actions: Symbols) -> SymbolEpisode:
    numbers = list(map(observations.number, episode.observations)), list(map(actions.number, episode.actions))
    return SymbolEpisode(*numbers, episode.terminated)


def _names(symbols: Symbols) -> list[str]:
    space = symbols.space
    if isinstance(space, gym.spaces.Discrete):
        return [str(space.start + i) for i in range(space.n)]
    sizes, starts = (
        np.transpose([(part.n, part.start) for part in space])
        if isinstance(space, gym.spaces.Tuple)
        else (space.nvec.ravel(), space.start.ravel())
    )
    return [" ".join(map(str, digits + starts)) for digits in np.ndindex(*sizes)]


def _usage(controller: FiniteStateController, episodes: list[SymbolEpisode]) -> Usage:
    """As counted along the agent's episodes."""
    usage = Usage(
        np.zeros(len(controller.start)),
        np.zeros(len(controller.actions)),
        np.zeros(controller.successors.shape),
    )
    for episode in episodes:
        nodes, share = follow(controller, episode), 1 / len(episodes)
        usage.first[episode.observations[0]] += share
        np.add.at(usage.nodes, nodes, share)
        np.add.at(usage.edges, (nodes[:-1], episode.observations[1 : len(nodes)]), share)
    return usage
