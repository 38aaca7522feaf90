"""Random factored models: as dense arrays, as POMDPX in either notation, and as an obvious flat model."""

import math
from itertools import product
from typing import NamedTuple

import numpy as np


class Function(NamedTuple):
    own: list[str]
    parents: list[str]
    array: np.ndarray  # an axis for each parent, then for each variable of its own unless that is a reward


def tag(name, *content, **attributes):
    written = "".join(f' {key}="{value}"' for key, value in attributes.items())
    return f"<{name}{written}>{' '.join(map(str, content))}</{name}>\n"


class FactoredModel:
    """State variables are p0, p1, ... before a step and c0, c1, ... after it."""

    def __init__(self, seed):
        self.rng = rng = np.random.default_rng(seed)
        self.previous, self.actions, self.sensors, self.rewards = (
            [f"{letter}{i}" for i in range(rng.integers(least, most + 1))]
            for letter, least, most in [("p", 1, 3), ("a", 1, 2), ("o", 0, 2), ("r", 1, 2)]
        )
        self.current = [f"c{name[1:]}" for name in self.previous]
        self.values = {}
        for name in self.previous + self.actions + self.sensors:
            letter = name[0].replace("p", "s") if rng.random() < 0.5 else "v"
            self.values[name] = [f"{letter}{i}" for i in range(rng.choice([1, 2, 2, 2, 3]))]
        self.values |= {c: self.values[p] for p, c in zip(self.previous, self.current, strict=True)}
        self.shown = [c for c in self.current if rng.random() < 0.4]
        self.sections = {
            "InitialStateBelief": self._state_functions(self.previous, []),
            "StateTransitionFunction": self._state_functions(self.current, self.actions + self.previous),
            "ObsFunction": [self._function([o], self.actions + self.current) for o in self.sensors],
            "RewardFunction": [self._function([r], list(self.values)) for r in self.rewards],
        }

    def _state_functions(self, names, parents):
        shown = [name for name in names if f"c{name[1:]}" in self.shown]
        hidden = self._shuffled([name for name in names if name not in shown])
        groups = [hidden] if hidden and self.rng.random() < 0.25 else [[name] for name in hidden]
        return [self._function([n], parents) for n in shown] + [
            self._function(g, parents + shown) for g in groups
        ]

    def _function(self, own, allowed):
        rng = self.rng
        parents = self._shuffled([name for name in allowed if rng.random() < 0.6])
        sizes = [len(self.values[name]) for name in parents]
        if own[0] in self.rewards:
            return Function(own, parents, rng.choice([0, 0, -1.5, 2, 1e-5], sizes))
        shape = [len(self.values[name]) for name in own]
        n = math.prod(shape)
        array = np.zeros((*sizes, n))
        for row in np.ndindex(*sizes):
            kept = dict(zip(parents, row, strict=True)).get(f"p{own[0][1:]}", 0) % n
            array[row] = rng.choice(
                [np.eye(n)[kept]] * 3 + [np.eye(n)[-1], np.ones(n) / n, rng.dirichlet([1] * n)]
            )
        return Function(own, parents, array.reshape(sizes + shape))

    def _shuffled(self, items):
        return [items[i] for i in self.rng.permutation(len(items))]

    def assignments(self, names):
        indices = product(*(range(len(self.values[name])) for name in names))
        return [dict(zip(names, index, strict=True)) for index in indices]

    def words(self, names, assignment):
        return [self.values[name][assignment[name]] for name in names]

    def numbers(self, section, assignment):
        functions = self.sections[section]
        return [
            f.array[tuple(assignment[n] for n in f.parents + f.own if n in self.values)] for f in functions
        ]

    def flat(self):
        """The start, by state, and (probability, reward), by state, action, next state and observation."""
        start, steps = {}, {}
        for s in self.assignments(self.previous):
            start["-".join(self.words(self.previous, s))] = math.prod(self.numbers("InitialStateBelief", s))
        for step in self.assignments(list(self.values)):
            if p := math.prod(
                self.numbers("StateTransitionFunction", step) + self.numbers("ObsFunction", step)
            ):
                kinds = (self.previous, self.actions, self.current, self.shown + self.sensors)
                names = tuple("-".join(self.words(kind, step)) or "none" for kind in kinds)
                steps[names] = (p, sum(self.numbers("RewardFunction", step)))
        return start, steps

    def document(self, notation):
        declarations = [
            tag(
                "StateVar", self._declared(p), vnamePrev=p, vnameCurr=c, fullyObs=str(c in self.shown).lower()
            )
            for p, c in zip(self.previous, self.current, strict=True)
        ]
        declarations += [tag("ObsVar", self._declared(name), vname=name) for name in self.sensors]
        declarations += [tag("ActionVar", self._declared(name), vname=name) for name in self.actions]
        parts = [
            tag("Discount", 0.9),
            tag("Variable", *declarations, *(tag("RewardVar", vname=r) for r in self.rewards)),
        ]
        for section, functions in self.sections.items():
            written = [
                tag(
                    "Func" if section == "RewardFunction" else "CondProb",
                    tag("Var", *f.own),
                    tag("Parent", *f.parents or ["null"]),
                    tag(
                        "Parameter",
                        *(self._entries(f) if notation == "TBL" else self._diagram(f)),
                        type=notation,
                    ),
                )
                for f in self._shuffled(functions)
            ]
            parts += [tag(section, *written)] * bool(written)
        return tag("pomdpx", *self._shuffled(parts), version="1.0")

    def _declared(self, name):
        values = self.values[name]
        return tag("ValueEnum", *values) if values[0] == "v0" else tag("NumValues", len(values))

    def _entries(self, function):
        """Random entries, applied to a dense copy, and then entries that mend the copy until it is right."""
        rng, wanted = self.rng, function.array
        axes = [name for name in function.parents + function.own if name in self.values]
        table, so_far = (
            "ValueTable" if function.own[0] in self.rewards else "ProbTable",
            np.zeros(wanted.shape),
        )

        def entry(picks, block, keyword=None):
            cells = tuple(slice(None) if pick in ("*", "-") else slice(pick, pick + 1) for pick in picks)
            so_far[cells] = np.reshape(
                block, [n if pick == "-" else 1 for n, pick in zip(wanted.shape, picks, strict=True)]
            )
            words = [
                pick if pick in ("*", "-") else self.values[n][pick]
                for n, pick in zip(axes, picks, strict=True)
            ]
            return tag(
                "Entry",
                tag("Instance", *words),
                tag(table, *([keyword] if keyword else np.ravel(block).tolist())),
            )

        for _ in range(3):
            picks = [["*", "-", rng.integers(n)][rng.integers(3)] for n in wanted.shape]
            shape = [n for n, pick in zip(wanted.shape, picks, strict=True) if pick == "-"]
            if table == "ProbTable" and rng.random() < 0.3:
                yield entry(
                    picks, np.full(shape, 1 / math.prod(wanted.shape[len(function.parents) :])), "uniform"
                )
            else:
                yield entry(picks, rng.choice([0, 0.5, 1], shape))
        if function.own[0] in self.current and (before := f"p{function.own[0][1:]}") in axes:
            picks = ["-" if name in (before, function.own[0]) else "*" for name in axes]
            yield entry(picks, np.eye(len(self.values[before])), "identity")
        for cell in np.ndindex(wanted.shape):
            if so_far[cell] != wanted[cell]:
                picks = ["-" if rng.random() < 0.3 else i for i in cell]
                yield entry(picks, wanted[tuple(slice(None) if pick == "-" else pick for pick in picks)])

    def _diagram(self, function):
        rng, templates = self.rng, {}
        axes, own = [n for n in function.parents + function.own if n in self.values], function.own[0]
        before = f"p{own[1:]}" if own in self.current else None

        def part(fixed):
            free = [name for name in axes if name not in fixed]
            block = function.array[tuple(fixed.get(name, slice(None)) for name in axes)]
            if np.ptp(block) == 0:
                if own in free and block.flat[0] == 1 / len(self.values[own]):
                    return tag("SubDAG", type="uniform", var=own)
                return tag("Terminal", block.flat[0])
            if free == [before, own] and np.array_equal(block, np.eye(len(block))):
                return tag("SubDAG", type="persistent", var=own)
            if free == [own] and sorted(block)[-2:] == [0, 1]:
                if fixed.get(before) == block.argmax():
                    return tag("SubDAG", type="persistent", var=own)
                return tag("SubDAG", type="deterministic", var=own, val=self.values[own][block.argmax()])
            name = min(free, key=lambda name: rng.random() + 0.7 * (name in (own, before)))
            edges = [
                tag("Edge", part(fixed | {name: i}), val=value) for i, value in enumerate(self.values[name])
            ]
            node = tag("Node", *self._shuffled(edges), var=name)
            if rng.random() < 0.3:
                return tag("SubDAG", type="template", idref=templates.setdefault(node, f"t{len(templates)}"))
            return node

        root = tag("DAG", part({}))
        return [root, *(tag("SubDAGTemplate", node, id=name) for node, name in templates.items())]
