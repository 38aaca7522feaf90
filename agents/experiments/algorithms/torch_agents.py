"""The parts of the deep entries that need torch."""

import io
import pickle
import zipfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.logger import Logger
from stable_baselines3.common.save_util import recursive_getattr


class PauseCallback(BaseCallback):
    needs_steps = False

    def __init__(self, pause: Callable[[], None]) -> None:
        super().__init__()
        self.pause = pause

    def _on_rollout_start(self) -> None:
        self.pause()

    def _on_step(self) -> bool:
        return True


def prepare(device: str) -> None:
    """Use one thread, and refuse a device from which SB3 would fall back to the CPU in silence."""
    # The networks are too small to gain from threads, and the thread count changes the rounding.
    torch.set_num_threads(1)
    try:
        torch.zeros(1, device="cpu" if device == "auto" else device).item()
    except (RuntimeError, AssertionError, ImportError) as error:
        raise ValueError(f"device {device!r} cannot be used: {str(error).splitlines()[0]}") from error


class _LatestValues(Logger):
    """Keeps each metric for the run to read, also where the algorithm dumps its log."""

    def dump(self, step: int = 0) -> None:
        pass


def silence(agent: BaseAlgorithm) -> None:
    agent.set_logger(_LatestValues(None, []))


def check_finite(module: torch.nn.Module) -> None:
    for name, parameter in module.named_parameters():
        if not parameter.isfinite().all():
            raise FloatingPointError(f"the weights of {name} are not finite")


def count_parameters(agent: BaseAlgorithm) -> int:
    """Those that an optimizer trains, which leaves out target networks. Without optimizers, the policy's."""
    parts = [recursive_getattr(agent, name) for name in agent._get_torch_save_params()[0]]
    groups = [group for part in parts for group in getattr(part, "param_groups", ())]
    trained = {parameter for group in groups for parameter in group["params"]}
    return sum(parameter.numel() for parameter in trained or agent.policy.parameters())


def to_arrays(tree: Any) -> Any:
    """A torch state as arrays and JSON values. The arrays share the memory of tensors on the CPU."""
    if isinstance(tree, torch.Tensor):
        array = (tree.float() if tree.dtype == torch.bfloat16 else tree).numpy(force=True)  # numpy lacks that
        return {"tensor": array, "dtype": str(tree.dtype).removeprefix("torch.")}
    if isinstance(tree, dict):  # JSON would turn an optimizer's integer keys into text
        return {"items": [[key, to_arrays(value)] for key, value in tree.items()]}
    if isinstance(tree, tuple):
        return {"tuple": [to_arrays(value) for value in tree]}
    return [to_arrays(value) for value in tree] if isinstance(tree, list) else tree


def from_arrays(tree: Any) -> Any:
    if not isinstance(tree, dict):
        return [from_arrays(value) for value in tree] if isinstance(tree, list) else tree
    if "tensor" in tree:
        return torch.from_numpy(tree["tensor"]).to(getattr(torch, tree["dtype"]))
    if "tuple" in tree:
        return tuple(from_arrays(tree["tuple"]))
    return {key: from_arrays(value) for key, value in tree["items"]}


def read_tensors(content: Any) -> Any:
    """What `torch.save` wrote, if it is only tensors and plain values."""
    return torch.load(io.BytesIO(content), map_location="cpu", weights_only=True)


def load_policy(policy: torch.nn.Module, path: Path) -> None:
    try:
        with zipfile.ZipFile(path) as archive:
            policy.load_state_dict(read_tensors(archive.read("policy.pth")))
    except (zipfile.BadZipFile, KeyError, RuntimeError, pickle.UnpicklingError) as error:
        raise ValueError(f"{path} is damaged, or holds other than this run's weights") from error
