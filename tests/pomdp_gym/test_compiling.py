"""numba's cache changes no number, and never runs code that has since been edited."""

import importlib
import pkgutil
import runpy
import subprocess
import sys
import tempfile

import numpy as np
import pytest
from numba.extending import is_jitted

import agents
import pomdp_gym.simulator

CALLER = """
from pomdp_gym.compiling import njit_across_files
from middle import passed_on

@njit_across_files()
def outer():
    return passed_on()
"""
MIDDLE = "from numba import njit\nfrom inner import value\n@njit\ndef passed_on():\n    return value()"

UNROLL = """
import torch
from agents.memory import CELLS

torch.manual_seed(0)
for cell in (CELLS["lstm"](5, 20), CELLS["gru"](5, 20)):
    outputs, _ = cell.unroll(torch.randn(9, 3, 5), cell.initial_state(3))
    print([each.tolist() for each in torch.autograd.grad(outputs.sum(), list(cell.parameters()))])
"""


def test_the_run_that_compiles_has_the_same_bits_as_the_run_that_reads_its_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path))
    first, second = (subprocess.check_output([sys.executable, "-c", UNROLL]) for _ in range(2))
    assert any(tmp_path.rglob("*layer_backward*.nbc"))
    assert first == second


def test_an_edit_two_files_away_is_noticed_and_no_edit_keeps_the_cache(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    (tmp_path / "caller.py").write_text(CALLER)
    (tmp_path / "middle.py").write_text(MIDDLE)
    seen = []
    for number in (1, 1, 0):
        (tmp_path / "inner.py").write_text(
            f"from numba import njit\n@njit\ndef value():\n    return {number}"
        )
        outer = importlib.import_module("caller").outer
        seen.append((outer(), bool(outer.stats.cache_hits)))
        for name in ("caller", "middle", "inner"):
            del sys.modules[name]
    assert seen == [(1, False), (1, True), (0, False)]


def files_called(function, seen):
    """The modules of all the compiled functions that this one reaches."""
    names, scope = function.py_func.__code__.co_names, function.py_func.__globals__
    values = [scope.get(name) for name in names]
    values += [
        getattr(v, name, None)
        for v in values
        if isinstance(v, type(sys)) and "agents" in v.__name__
        for name in names
    ]
    called = {value for value in values if is_jitted(value)} - seen
    return {function.__module__}.union(*(files_called(each, seen | called) for each in called))


def test_every_cached_function_that_calls_into_another_file_says_so():
    found = [m.name for p in (agents, pomdp_gym) for m in pkgutil.walk_packages(p.__path__, f"{p.__name__}.")]
    modules = [importlib.import_module(name) for name in found if ".experiments." not in name]
    cached = {v for m in modules for v in vars(m).values() if is_jitted(v) and v._cache.cache_path}
    crossing = [each.py_func for each in cached if len(files_called(each, {each})) > 1]
    assert "_run" in {each.__name__ for each in crossing}
    assert [f"{f.__module__}.{f.__name__}" for f in crossing if f.__qualname__ == f.__name__] == []


def test_the_simulator_compiles_and_runs_where_no_folder_can_hold_the_cache(monkeypatch):
    def refuse(*_, **__):
        raise PermissionError("read-only file system")

    monkeypatch.setattr(tempfile, "TemporaryFile", refuse)  # how numba tries each folder
    with pytest.warns(UserWarning, match="NUMBA_CACHE_DIR"):
        simulator = runpy.run_path(pomdp_gym.simulator.__file__, run_name="pomdp_gym.simulator")
    tables, now = simulator["make_tables"](pomdp_gym.make_model("Tiger")), np.zeros((3, 2), np.int64)
    simulator["start_batch"](tables, np.arange(2), np.array([0.1, 0.9]), now)
    assert now[0].tolist() == [0, 1]
