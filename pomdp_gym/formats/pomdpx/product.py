"""The product of factors, built one factor at a time from nonzero entries alone."""

from __future__ import annotations

import math
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from pomdp_gym.formats.limits import MAX_ENTRIES, misses_one
from pomdp_gym.formats.pomdpx.elements import LineError
from pomdp_gym.formats.pomdpx.factors import Factor
from pomdp_gym.formats.pomdpx.variables import Role, Variable
from pomdp_gym.formats.table import TooLargeError


class Cases(NamedTuple):
    """What can happen so far, as parallel arrays. An undrawn variable adds 0 to its flat index."""

    flat: dict[Role, np.ndarray]
    probability: np.ndarray

    def values(self, variable: Variable) -> np.ndarray:
        return self.flat[variable.role] // variable.stride % variable.size


def multiplied(cases: Cases, factors: Iterable[Factor]) -> Cases:
    """Split each case by the values that the factors can draw in it."""
    for factor in factors:
        with factor.blamed():
            rows, row_of_case = _parent_rows(cases, factor)
            row, drawn, chance = _distributions(factor, rows)
            lengths = np.bincount(row)
            counts = lengths[row_of_case]
            if counts.sum() > MAX_ENTRIES:
                raise TooLargeError(factor.element.line)
        case = np.repeat(np.arange(len(counts)), counts)
        first_entry, first_case = np.cumsum(lengths) - lengths, np.cumsum(counts) - counts
        entry = np.arange(len(case)) + (first_entry[row_of_case] - first_case)[case]
        flat = {role: indices[case] for role, indices in cases.flat.items()}
        flat[factor.section.role] += drawn[entry]
        cases = Cases(flat, cases.probability[case] * chance[entry])
    return cases


def total_reward(cases: Cases, factors: Iterable[Factor]) -> np.ndarray:
    total = np.zeros(len(cases.probability))
    for factor in factors:
        rows, row_of_case = _parent_rows(cases, factor)
        with np.errstate(over="ignore"):
            total += factor.table.read(np.pad(rows, ((0, 1), (0, 0))))[0][row_of_case]
        if not np.isfinite(total).all():
            raise factor.element.fault(
                f"with {factor.own[0]}, the sum of the rewards is too large for a float"
            )
    return total


def _parent_rows(cases: Cases, factor: Factor) -> tuple[np.ndarray, np.ndarray]:
    """The parents' values that occur, [parents, rows], and the row of each case."""
    keys = np.zeros(len(cases.probability), np.int64)
    for parent in factor.parents:
        keys = keys * parent.size + cases.values(parent)
    keys, row_of_case = np.unique(keys, return_inverse=True)
    return _digits(keys, factor.parents), row_of_case


def _digits(keys: np.ndarray, variables: list[Variable]) -> np.ndarray:
    """The values, [variables, keys], that the keys count through with the last variable fastest."""
    digits = np.empty((len(variables), len(keys)), np.int32)
    for axis in reversed(range(len(variables))):
        keys, digits[axis] = np.divmod(keys, variables[axis].size)
    return digits


def _distributions(factor: Factor, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The nonzero entries of these rows: the row, what it adds to the flat index, and the probability."""
    # The table is sparse along its last axis. The other variables of a joint distribution are listed.
    *others, last = factor.own
    n_rows, n_others = rows.shape[1], math.prod(variable.size for variable in others)
    if n_rows * n_others > MAX_ENTRIES:
        raise TooLargeError(factor.element.line)
    other_values = _digits(np.arange(n_others), others)
    longer = np.vstack([np.repeat(rows, n_others, axis=1), np.tile(other_values, n_rows)])
    position, column, chance, _ = factor.table.nonzero(longer)
    row, other = np.divmod(position, n_others)
    totals, counts = (np.bincount(row, weights, n_rows) for weights in (chance, None))
    for wrong in np.flatnonzero(misses_one(totals, counts))[:1]:
        given = ", ".join(
            f"{p.name} = {p.values[i]}" for p, i in zip(factor.parents, rows[:, wrong], strict=True)
        )
        which = f"the probabilities for {given}" if given else "the probabilities"
        raise LineError(
            factor.table.last_line(rows[:, wrong]) or factor.element.line,
            f"{which} sum to {totals[wrong]:.7g}; they should sum to 1",
        )
    other_index = np.array([variable.stride for variable in others], np.int64) @ other_values
    return row, (other_index[other] + column * last.stride).astype(np.int32), chance / totals[row]
