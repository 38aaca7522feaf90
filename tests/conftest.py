import gc
import os
from pathlib import Path

import pytest

# One thread a process: the tests run in parallel, and small networks are faster so.
os.environ.setdefault("OMP_NUM_THREADS", "1")


def pytest_collection_finish():
    """Spare each full collection a walk over all that the imports have made."""
    gc.freeze()


@pytest.fixture(autouse=True)
def own_cache(tmp_path_factory, monkeypatch):
    """Reports keep the planner's returns in the user's cache, which tests must neither read nor fill."""
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.getbasetemp() / "cache"))


@pytest.fixture(scope="session")
def pomdp_files():
    """The folder of public .pomdp files, with their figures in expected.json."""
    if "POMDP_FILES" not in os.environ:
        pytest.skip("set POMDP_FILES to the folder of public .pomdp files")
    return Path(os.environ["POMDP_FILES"])


@pytest.fixture(scope="session")
def pomdpx_files():
    """The folder of public .pomdpx files, with their figures in expected.json."""
    if "POMDPX_FILES" not in os.environ:
        pytest.skip("set POMDPX_FILES to the folder of public .pomdpx files")
    return Path(os.environ["POMDPX_FILES"])
