"""What a picture of a controller says, whether Graphviz or matplotlib draws it."""

import textwrap
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from agents.planning import FiniteStateController
from pomdp_gym.model import POMDP

START = -1
RC: Any = {"text.parse_math": False, "text.usetex": False}  # so that names stay text
MAX_DRAWN_NODES = 100
EDGES_PER_NODE = 1.75
MAX_LABEL_NAMES = 3
MAX_NAME_LENGTH = 32
RARE = 1e-3  # of an episode: an edge that is taken less often is left out
MOSTLY = 0.8
FILLS = ("#CFE5F5", "#FBDCC4", "#CDEBDD", "#F2D9E8", "#FBEBC0", "#E0DDF2", "#E6E6E6", "#E5EBC4")


class Usage(NamedTuple):
    """How often an episode meets each first observation [O + 1], node [N] and edge [N, O], on average."""

    first: np.ndarray
    nodes: np.ndarray
    edges: np.ndarray


class Box(NamedTuple):
    heading: str
    lines: list[str]
    fill: str


class Arrow(NamedTuple):
    source: int
    target: int
    label: str
    share: float  # of the departures from its source


@dataclass(frozen=True)
class Diagram:
    title: str
    caption: list[str]
    boxes: dict[int, Box]
    arrows: list[Arrow]

    def dot(self) -> str:
        lines = [
            "digraph controller {",
            f"  graph [label={_quoted(self.title, *wrapped(self.caption, 90))}, fontname=Helvetica];",
            '  node [shape=box, style="rounded,filled", fontname=Helvetica];',
            "  edge [fontname=Helvetica];",
            '  start [shape=plaintext, style=""];',
        ]
        for node, box in self.boxes.items():
            lines.append(f'  {node} [label={_quoted(box.heading, *box.lines)}, fillcolor="{box.fill}"];')
        for source, target, label, _ in self.arrows:
            lines.append(f"  {'start' if source == START else source} -> {target} [label={_quoted(label)}];")
        return "\n".join([*lines, "}", ""])


def model_diagram(
    title: str,
    caption: list[str],
    controller: FiniteStateController,
    model: POMDP,
    horizon: int,
    max_nodes: int,
) -> Diagram:
    """The controller with its exact usage, and in each node what is then known of the true state."""
    visits, (_, seen, probability) = controller.visits(model, horizon, discount=1), model.start_outcomes
    usage = Usage(
        np.bincount(seen, probability, model.n_observations + 1), visits.states.sum(axis=1), visits.edges
    )
    names = model.action_names, model.observation_names
    diagram = make_diagram(title, caption, controller, usage, *names, max_nodes)
    for node, box in diagram.boxes.items():
        box.lines[:0] = describe_belief(
            visits.states[[node]].toarray()[0] / usage.nodes[node], model.state_names
        )
    diagram.caption.append("Under the action is how often each true state occurs in that box.")
    if any("*" in line for box in diagram.boxes.values() for line in box.lines):
        diagram.caption[-1] += " A * stands for any value."
    return diagram


def make_diagram(
    title: str,
    caption: list[str],
    controller: FiniteStateController,
    usage: Usage,
    action_names: Sequence[str],
    observation_names: Sequence[str],
    max_nodes: int,
) -> Diagram:
    links = _links(controller, usage)
    weights = {pair: float(sum(seen.values())) for pair, seen in links.items()}
    tree = _most_visited(weights, usage.nodes, max_nodes)
    inside = [(s, t) for s, t in weights if (s == START or s in tree) and t in tree and tree[t] != s]
    others = sorted((pair for pair in inside if weights[pair] >= RARE), key=lambda pair: -weights[pair])
    drawn = [(s, t) for t, s in tree.items()] + others[: max(int((EDGES_PER_NODE - 1) * len(tree)), 10)]

    boxes = {}
    for node in tree:
        action, lines = (
            controller.actions[node],
            [f"{_percent(usage.nodes[node] / usage.nodes.sum())} of steps"],
        )
        if (ending := 1 - usage.edges[node].sum() / usage.nodes[node]) > 1 - MOSTLY:
            lines.append("then the episode ends" if ending > 0.99 else "the episode may end")
        boxes[node] = Box(shortened(action_names[action]), lines, FILLS[action % len(FILLS)])
    arrows = []
    for source, target in drawn:
        leaving = usage.first if source == START else usage.edges[source]
        label = _label(links[source, target], int(np.count_nonzero(leaving)), [*observation_names, ""])
        arrows.append(Arrow(source, target, label, weights[source, target] / leaving.sum()))

    caption = [*caption]
    if len(tree) < (visited := np.count_nonzero(usage.nodes)):
        share = _percent(usage.nodes[list(tree)].sum() / usage.nodes.sum())
        caption.append(
            f"Cut to the {len(tree)} most visited of {visited:,} nodes, which take {share} of the steps."
        )
    if len(drawn) < len(weights):
        share = _percent(1 - sum(weights[pair] for pair in drawn) / sum(weights.values()))
        caption.append(f"The arrows that are left out make {share} of the moves.")
    caption.append(
        "A box takes the action in its first line, and the observation that follows picks an arrow. "
        "Thicker arrows are taken more often."
    )
    return Diagram(title, caption, boxes, arrows)


def describe_belief(belief: np.ndarray, names: Sequence[str]) -> list[str]:
    """The likeliest states, or what they share if their names have parts: "cell-*-goal-north 100%"."""
    order = np.argsort(-belief, kind="stable")[: np.count_nonzero(belief)]
    parts = {state: names[state].split("-") for state in order}
    pattern, fitting = [], [state for state in order if len(parts[state]) == len(parts[order[0]])]
    for place in range(len(parts[order[0]])):
        mass: Counter = Counter()
        for state in fitting:
            mass[parts[state][place]] += belief[state]
        ((part, share),) = mass.most_common(1)
        pattern.append(part if share >= MOSTLY else "*")
        fitting = [state for state in fitting if pattern[-1] in ("*", parts[state][place])]
    peers = (own for name in names if len(own := name.split("-")) == len(pattern))
    if any(part not in ("*", other) for own in peers for part, other in zip(pattern, own, strict=True)):
        return [f"{shortened('-'.join(pattern))} {_percent(belief[fitting].sum())}"]
    if len(order) > 2 and belief[order[-1]] > 0.99 * belief[order[0]]:
        return [f"any of {len(order):,} states alike"]
    lines = [f"{shortened(names[state])} {_percent(belief[state])}" for state in order[:2]]
    return lines if belief[order[:2]].sum() > MOSTLY else [lines[0], f"{lines[1]}, …"]


def shortened(name: str) -> str:
    name = " ".join(name.split())
    half = MAX_NAME_LENGTH // 2
    return name if len(name) <= MAX_NAME_LENGTH else f"{name[: half - 1]}…{name[-half:]}"


def wrapped(paragraphs: Sequence[str], width: int) -> list[str]:
    return [line for paragraph in paragraphs for line in textwrap.wrap(paragraph, width)]


def _links(controller: FiniteStateController, usage: Usage) -> dict[tuple[int, int], Counter]:
    """For each pair of nodes, how often each observation leads from one to the other."""
    links: dict[tuple[int, int], Counter] = defaultdict(Counter)
    for seen in np.flatnonzero(usage.first).tolist():
        links[START, int(controller.start[seen])][seen] = usage.first[seen]
    for node, seen in np.argwhere(usage.edges).tolist():
        target = int(controller.successors[node, seen])
        if usage.nodes[target] > 0:  # an episode's last step may lead where none has time to act
            links[node, target][seen] = usage.edges[node, seen]
    return links


def _most_visited(weights: dict[tuple[int, int], float], visits: np.ndarray, count: int) -> dict[int, int]:
    """The most visited nodes that hang together from the start, each with the node that most leads to it."""
    tree: dict[int, int] = {}
    while len(tree) < count:
        frontier = [(s, t) for s, t in weights if (s == START or s in tree) and t not in tree]
        if not frontier:
            break
        source, target = max(frontier, key=lambda pair: (visits[pair[1]], weights[pair]))
        tree[target] = source
    return tree


def _label(seen: Counter, n_possible: int, names: Sequence[str]) -> str:
    if len(seen) == n_possible > 1:
        return "anything"
    shown = len(seen) if len(seen) <= MAX_LABEL_NAMES else MAX_LABEL_NAMES - 1
    lines = [shortened(names[observation]) for observation, _ in seen.most_common(shown)]
    return "\n".join(lines + ([f"or {len(seen) - shown} others"] if shown < len(seen) else []))


def _percent(share: float) -> str:
    return "<1%" if share < 0.005 else f"{share:.0%}"


def _quoted(*lines: str) -> str:
    text = "\n".join(lines).replace("\\", "\\\\").replace('"', '\\"').replace("&", "&amp;")
    return '"' + text.replace("\n", "\\n") + '"'
