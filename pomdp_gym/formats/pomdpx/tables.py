"""A <Parameter> of type TBL: entries that overwrite each other."""

import math
from collections.abc import Sequence

import numpy as np

from pomdp_gym.formats.pomdpx.elements import Element
from pomdp_gym.formats.pomdpx.variables import Role, Variable
from pomdp_gym.formats.table import ANY, WildcardTable


def write_entries(
    parameter: Element, table: WildcardTable, parents: list[Variable], own: list[Variable]
) -> None:
    """Fill the table of `own` given `parents`, which has an axis for each of them."""
    is_reward = own[0].role is Role.REWARD
    axes, tag = (parents, "ValueTable") if is_reward else (parents + own, "ProbTable")
    for entry in parameter.holding("Entry"):
        entry.holding("Instance", tag)
        pattern, dashes = _instance(entry.one("Instance"), axes)
        pattern += [ANY] * is_reward  # a reward variable has one value, and no word in <Instance>
        data, shape = entry.one(tag), [axes[axis].size for axis in dashes]
        keyword = "" if is_reward else " ".join(data.words()[:2]).lower()
        if keyword == "uniform":
            table.write(pattern, 1 / math.prod(variable.size for variable in own), data.line)
        elif keyword == "identity":
            if not (len(dashes) == 2 and dashes[0] < len(parents) <= dashes[1] and shape[0] == shape[1]):
                raise data.fault("'identity' needs two '-' of equal size: one for a parent, one for <Var>")
            _write_block(table, pattern, dashes, [np.arange(shape[0])] * 2, np.ones(shape[0]), data.line)
        elif dashes:
            block = np.reshape(data.numbers(math.prod(shape), not is_reward), shape)
            _write_block(table, pattern, dashes, np.nonzero(block), block[block != 0], data.line)
        else:
            table.write(pattern, data.numbers(1, not is_reward)[0], data.line)


def _instance(instance: Element, axes: list[Variable]) -> tuple[list[int], list[int]]:
    """The cells that it covers, and the axes that have a dash."""
    words = instance.words()
    if len(words) != len(axes):
        names = ", ".join(map(str, axes)) or "none"
        raise instance.fault(f"<Instance> takes a word for each variable ({names}); found {len(words):,}")
    pattern = [
        ANY if word in ("*", "-") else v.index(word, instance) for word, v in zip(words, axes, strict=True)
    ]
    return pattern, [axis for axis, word in enumerate(words) if word == "-"]


def _write_block(
    table: WildcardTable,
    pattern: list[int],
    dashes: list[int],
    indices: Sequence[np.ndarray],
    values: np.ndarray,
    line: int,
) -> None:
    """Zero all that the pattern covers, then write the values at their indices along the dashes."""
    table.write(pattern, 0.0, line)
    along = dict(zip(dashes, indices, strict=True))
    table.write_many([along.get(axis, index) for axis, index in enumerate(pattern)], values, line, mark=False)
