"""A traced torch program as straight numpy code, for inputs of the shapes that it was traced with."""

from __future__ import annotations

import math
from collections.abc import Callable
from itertools import pairwise
from operator import getitem
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.fx.node import map_aggregate


class Array:
    """A tensor's name in the code, and its value for the example inputs."""

    def __init__(self, name: str, value: Any, expression: str = "", operands: Any = ()) -> None:
        self.name, self.value, self.expression, self.operands = name, value, expression, operands
        self.unshaped = self  # what it is only another shape of

    def __repr__(self) -> str:
        return self.name


class NumpyCode(torch.fx.Interpreter):
    """Runs the program once. What does not depend on the inputs becomes a constant, and the rest a line."""

    def __init__(self, program: Any, examples: list[Tensor]) -> None:
        super().__init__(program.module(check_guards=False))
        self.extra_traceback = False
        self.constants: list[np.ndarray] = []
        self._lines: list[Array] = []
        inputs = [Array(f"x{i}", each) for i, each in enumerate(examples)]
        with torch.no_grad():
            outputs = [self._named(each) for each in self.run(*inputs, enable_io_processing=False)]
        needed, lines = set(outputs), [f"return {outputs}"]
        for line in reversed(self._lines):
            if line in needed:
                needed.update(line.operands)
                lines.append(f"{line} = {line.expression}")
        self.source = "\n    ".join([f"def _step(c, {', '.join(map(repr, inputs))}):", *lines[::-1]]) + "\n"

    def call_function(self, target: Any, args: tuple, kwargs: dict[str, Any]) -> Any:
        if target is getitem:
            return args[0][args[1]]
        values: Any = map_aggregate((args, kwargs), _value)
        result, name = target(*values[0], **values[1]), target.overloadpacket.__name__
        if result is None or name in _OF_SHAPE_ALONE or not _arrays((args, kwargs)):
            return result
        if name in _RESHAPES or (name in ("permute", "expand") and _keeps_order(name, result, *args)):
            return self._reshaped(args[0].unshaped, result)
        if name in ("select", "slice") and result.numel() == args[0].value.numel():
            return self._reshaped(args[0].unshaped, result)
        if name == "split_with_sizes":
            ends, axis = np.cumsum(args[1]).tolist(), (*args, 0)[2]
            pieces = [(args[0], axis, start, end) for start, end in pairwise([0, *ends])]
            return [self.call_function(torch.ops.aten.slice.Tensor, piece, {}) for piece in pieces]
        if isinstance(result, tuple):  # of a layer norm, whose statistics serve only its gradient
            return [self._computed(name, result[0], args, kwargs)]
        return self._computed(name, result, args, kwargs)

    def _reshaped(self, x: Array, result: Tensor) -> Array:
        if x.value.shape == result.shape:
            return x
        line = self._line(result, f"{x}.reshape({tuple(result.shape)})", [x])
        line.unshaped = x
        return line

    def _computed(self, name: str, result: Tensor, args: tuple, kwargs: dict[str, Any]) -> Array:
        named: Any = map_aggregate((args, kwargs), self._named)
        try:
            expression = _expression(name, result, *named)
        except (KeyError, TypeError) as error:
            raise ValueError(f"torch's {name}, as used here, has no numpy form; export to .onnx") from error
        operands, wanted = _arrays(named), _dtype(result)
        promoted = np.result_type(*(_dtype(each.value) for each in operands))
        if name in _CASTS or (wanted != promoted and wanted != "bool"):
            expression = f"({expression}).astype('{wanted}')"
        return self._line(result, expression, operands)

    def _line(self, value: Tensor, expression: str, operands: list[Array]) -> Array:
        self._lines.append(Array(f"v{len(self._lines)}", value, expression, operands))
        return self._lines[-1]

    def _named(self, value: Any) -> Any:
        """`value` in a form whose `repr` is its code."""
        if isinstance(value, float) and not math.isfinite(value):
            return Array(f"float('{value}')", torch.tensor(value))
        if not isinstance(value, Tensor):
            return value
        self.constants.append(value.detach().resolve_conj().contiguous().numpy())
        return Array(f"c[{len(self.constants) - 1}]", value)


def _value(given: Any) -> Any:
    """Contiguous, since a copy that the program made for a later view has no line here."""
    return given.value.contiguous() if isinstance(given, Array) else given


def _arrays(nested: Any) -> list[Array]:
    found: list[Any] = []
    map_aggregate(nested, found.append)
    return [each for each in found if isinstance(each, Array)]


def _expression(name: str, result: Tensor, args: tuple, kwargs: dict[str, Any]) -> str:
    """Raises KeyError for an unknown operation, and TypeError for an unknown argument."""
    if name == "expand":
        return f"np.broadcast_to({args[0]}, {tuple(result.shape)})"
    if name == "_to_copy":
        return f"{args[0]}"
    if name in _UFUNCS and not kwargs:
        return f"np.{_UFUNCS[name]}({', '.join(map(repr, args))})"
    if name in _REDUCTIONS:
        return _reduction(_REDUCTIONS[name], *args, **kwargs)
    return _FORMS[name](*args, **kwargs)


def _keeps_order(name: str, result: Tensor, x: Array, sizes_or_axes: list[int]) -> bool:
    """Whether only axes of size 1 move or appear."""
    if name == "expand":
        return x.value.numel() == result.numel()
    moved = [axis % result.ndim for axis in sizes_or_axes if x.value.shape[axis] != 1]
    return moved == sorted(moved)


def _dtype(tensor: Tensor) -> str:
    return tensor.new_empty(0).numpy().dtype.name


def _reduction(method: str, x: Array, dim: Any = None, keepdim: bool = False) -> str:
    axes = tuple(dim) or None if isinstance(dim, list) else dim
    return f"{x}.{method}(axis={axes}, keepdims={keepdim})"


def _before(x: Array, axis: int) -> str:
    """The start of an index that passes over the axes before this one."""
    return ":, " * (axis % x.value.ndim)


def _slice(x: Array, dim: int = 0, start: Any = None, end: Any = None, step: int = 1) -> str:
    kept = range(x.value.shape[dim])[start:end:step]
    return f"{x}[{_before(x, dim)}{kept.start}:{kept.stop}:{step}]"


def _layer_norm(x: Array, shape: list[int], weight: Any, bias: Any, eps: float) -> str:
    scaled = f"_layer_norm({x}, {len(shape)}, {eps})" + (f" * {weight}" if weight else "")
    return scaled + (f" + {bias}" if bias else "")


def _norm(x: Array, order: float = 2, dim: Any = None, keepdim: bool = False) -> str:
    if not 0 < order < math.inf:
        raise TypeError("only a norm that is a sum has a numpy form")
    powers = Array(f"(abs({x}) ** {order})", x.value)
    return f"{_reduction('sum', powers, dim, keepdim)} ** {1 / order}"


def _clamp(x: Array, min: Any = None, max: Any = None) -> str:
    raised = f"{x}" if min is None else f"np.maximum({x}, {min})"
    return raised if max is None else f"np.minimum({raised}, {max})"


def _gelu(x: Array, approximate: str = "none") -> str:
    if approximate == "tanh":
        return f"0.5 * {x} * (1 + np.tanh({math.sqrt(2 / math.pi)} * ({x} + 0.044715 * {x}**3)))"
    return f"0.5 * {x} * _erfc({x} * {-math.sqrt(0.5)})"


def _convolution(x: Array, weight: Any, bias: Any, stride: list, padding: list, *others: Any) -> str:
    dilation, transposed, _, groups = others
    if x.value.ndim != 4 or set(dilation) != {1} or transposed or groups != 1:
        raise TypeError("only a plain convolution of pictures has a numpy form")
    convolved = f"_convolved({x}, {weight}, {list(stride)}, {list(padding)})"
    return convolved + (f" + {bias}[:, None, None]" if bias else "")


def _scatter_add(x: Array, dim: int, index: Array, values: Array) -> str:
    if x.value.ndim != 1 or index.value.shape != values.value.shape:
        raise TypeError("only a sum into a vector has a numpy form")
    return f"{x} + np.bincount({index}, {values}, {len(x.value)})"


def _gather(x: Array, dim: int, index: Array) -> str:
    kept = ", ".join(
        ":" if axis == dim % x.value.ndim else f":{n}" for axis, n in enumerate(index.value.shape)
    )
    return f"np.take_along_axis({x}[{kept}], {index}, {dim})"


_OF_SHAPE_ALONE = {"full_like", "empty_like"}
_CASTS = {"_to_copy", "scatter_add"}
_RESHAPES = {"view", "squeeze", "unsqueeze", "clone", "alias", "detach"}
_REDUCTIONS = {"sum": "sum", "mean": "mean", "amax": "max", "amin": "min", "argmax": "argmax", "any": "any"}
_SAME_NAMES = "abs add cos exp expm1 isnan log log1p maximum minimum sign sin sqrt tanh where floor remainder"
_UFUNCS = {
    **{name: name for name in [*_SAME_NAMES.split(), "logical_and", "logical_not", "logical_or"]},
    **{"sub": "subtract", "mul": "multiply", "div": "divide", "neg": "negative", "pow": "power"},
    **{"eq": "equal", "ne": "not_equal", "lt": "less", "le": "less_equal", "gt": "greater"},
    **{"ge": "greater_equal", "mm": "dot", "bmm": "matmul", "asinh": "arcsinh", "reciprocal": "reciprocal"},
    **{"bitwise_and": "bitwise_and", "bitwise_or": "bitwise_or", "bitwise_not": "invert"},
}
_FORMS: dict[str, Callable[..., str]] = {
    "addmm": lambda bias, x, weight: f"np.dot({x}, {weight}) + {bias}",
    "cat": lambda parts, dim=0: f"{parts[0]}" if len(parts) == 1 else f"np.concatenate({parts}, {dim})",
    "permute": lambda x, axes: f"{x}.transpose({axes})",
    "select": lambda x, dim, index: f"{x}[{_before(x, dim)}{index}, ...]",
    "index": lambda x, indices: f"{x}[{', '.join(':' if each is None else repr(each) for each in indices)}]",
    "index_select": lambda x, dim, index: f"{x}.take({index}, {dim})",
    "scatter": lambda x, dim, index, values: f"_scattered({x}, {dim}, {index}, {values})",
    "cumsum": lambda x, dim: f"{x}.cumsum({dim})",
    "sigmoid": lambda x: f"1 / (1 + np.exp(-{x}))",
    "relu": lambda x: f"np.maximum({x}, 0)",
    "leaky_relu": lambda x, slope=0.01: f"np.{'maximum' if slope <= 1 else 'minimum'}({x}, {slope} * {x})",
    "elu": lambda x, alpha=1.0: f"np.where({x} > 0, {x}, {alpha} * np.expm1({x}))",
    "rsqrt": lambda x: f"1 / np.sqrt({x})",
    "_softmax": lambda x, dim, _: f"np.exp(_log_softmax({x}, {dim}))",
    "_log_softmax": lambda x, dim, _: f"_log_softmax({x}, {dim})",
    "view_as_complex": lambda x: f"np.ascontiguousarray({x}).view(np.result_type({x}, 1j))[..., 0]",
    "view_as_real": lambda x: f"{x}[..., None].view({x}.real.dtype)",
    "linalg_vector_norm": _norm,
    "clamp": _clamp,
    "convolution": _convolution,
    "gather": _gather,
    "gelu": _gelu,
    "native_layer_norm": _layer_norm,
    "scatter_add": _scatter_add,
    "slice": _slice,
}
