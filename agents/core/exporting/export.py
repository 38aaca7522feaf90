"""The entry point: an agent in, and one file out."""

from __future__ import annotations

import base64
import inspect
import io
import json
import runpy
import warnings
from copy import deepcopy
from importlib.util import find_spec
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import torch
from gymnasium import spaces

from agents.core.exporting import runtime
from agents.core.exporting.numpy_code import NumpyCode
from agents.core.exporting.step import WholeStep, bounds, example
from agents.core.storage import free_path, replacing

CHECKED_STEPS = 4


def export(agent: Any, path: str | PathLike[str], overwrite: bool = False) -> None:
    """Write an agent or a plan as a file that acts without this library.

    A `.py` file needs only numpy, and holds a rule, `Policy`. An `.onnx` file holds one step.
    """
    path = checked_path(path, overwrite)
    if not hasattr(agent, "traced_step"):
        raise ValueError(f"{type(agent).__name__} cannot be exported, since it has no method traced_step")
    needs_masks = getattr(agent, "needs_masks", False)
    step = WholeStep(agent, takes_masks=needs_masks or path.suffix == ".py").eval()
    with warnings.catch_warnings(action="ignore"):  # torch's, about its own internals
        content = _python(step, agent, needs_masks) if path.suffix == ".py" else _onnx(step)
    path.parent.mkdir(parents=True, exist_ok=True)
    with replacing(path) as partial:
        partial.write_bytes(content)
        if path.suffix == ".py":
            _check(runpy.run_path(str(partial)), step)


def checked_path(path: str | PathLike[str], overwrite: bool, keyword: str = "overwrite=True") -> Path:
    """The path, if `export` can write there."""
    if Path(path).suffix not in (".py", ".onnx"):
        raise ValueError(f"the path is {path}; it should end in .py or .onnx")
    path = free_path(path, overwrite, keyword)
    if path.is_dir():
        raise IsADirectoryError(f"{path} is a folder; give the path of a file")
    if path.suffix == ".onnx" and find_spec("onnxscript") is None:
        raise ValueError("an .onnx file needs more packages: pip install 'pomdp-gym[onnx]'")
    return path


def _check(written: dict[str, Any], step: WholeStep) -> None:
    """A user's cell may use an operation in a way that its numpy form does not follow."""
    inputs, (_, constants, _) = dict(step.examples), written["_stored"]()
    for seed in range(CHECKED_STEPS):
        for name, space in zip(inputs, map(deepcopy, step.parts.values()), strict=False):
            space.seed(seed)
            inputs[name] = torch.tensor(np.array([space.sample()]), dtype=inputs[name].dtype)
        with torch.no_grad(), np.errstate(all="ignore"):
            action, *expected = step(*inputs.values())
            _, *found = written["_step"](constants, *(each.numpy() for each in inputs.values()))
        if not all(
            np.allclose(*pair, 1e-3, 1e-3, equal_nan=True) for pair in zip(found, expected, strict=True)
        ):
            raise ValueError("the agent's step gives other numbers in numpy than in torch; export to .onnx")
        inputs |= {f"memory_{i}": each for i, each in enumerate(expected[1:])}
        inputs |= {"action": action, "reward": torch.ones(1), "first": torch.tensor([False])}


def _traced(step: WholeStep) -> Any:
    # Without mkldnn, an LSTM is recorded as its arithmetic.
    with torch.no_grad(), torch.backends.mkldnn.flags(enabled=False):
        try:
            return torch.export.export(step, tuple(step.examples.values())).run_decompositions()
        except Exception as error:
            cause = f"{type(error).__name__}: {str(error).partition(chr(10))[0]}"
            raise ValueError(
                f"the agent's step cannot be traced ({cause}); it should stay in torch, and use torch.where "
                "in place of an `if` on a tensor"
            ) from error


def _onnx(step: WholeStep) -> bytes:
    names = {"input_names": list(step.examples), "output_names": step.outputs}
    program: Any = torch.onnx.export(_traced(step), dynamo=True, verbose=False, **names)  # type: ignore[arg-type]
    return program.model_proto.SerializeToString()


def _python(step: WholeStep, agent: Any, needs_masks: bool) -> bytes:
    """The names in the env's spaces are stored as data, so none of them can become code."""
    code, examples = NumpyCode(_traced(step), list(step.examples.values())), step.examples
    about = {
        "observation": [_described(part, path) for path, part in step.parts.items()],
        "action": _described(agent.action_space, ()) | {"dtype": str(step.blank.numpy().dtype)},
        "blank": step.blank[0].tolist(),
        "needs_masks": needs_masks,
        "mask_size": examples["action_masks"].numel() if "action_masks" in examples else 0,
        "noise_size": examples["noise"].numel() if "noise" in examples else 0,
        "memories": len(step.initial),
    }
    arrays = io.BytesIO()
    initial = [each.numpy() for each in step.initial]
    np.savez_compressed(arrays, *initial, *code.constants, about=json.dumps(about))
    source = inspect.getsource(runtime).replace(inspect.getsource(runtime._step), code.source)
    encoded = base64.b64encode(arrays.getvalue()).decode()
    return source.replace('ARRAYS = ""', f'ARRAYS = "{encoded}"', 1).encode()


def _described(space: Any, path: tuple) -> dict[str, Any]:
    ends = () if isinstance(space, spaces.Box) else bounds(space)
    return {
        "path": path,
        "shape": space.shape,
        "dtype": str(example(space).numpy().dtype),
        "bounds": [end.ravel().tolist() for end in ends],
        "space": str(space),
    }
