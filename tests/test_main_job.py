"""Real training, with default flags, as the README's first command does it."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from agents import PredictiveA2C

TRAIN = Path(__file__).parents[1] / "train.py"


def test_the_first_command_solves_shopping(tmp_path):
    flags = ["--env", "Shopping", "--algo", "replay-a2c", "--steps", "250000", "--out", tmp_path]
    subprocess.run([sys.executable, TRAIN, *flags], check=True)
    (summary,) = tmp_path.rglob("summary.json")
    assert json.loads(summary.read_text())["return_mean"] >= 0.95 * 39.298

    # Having queried, it knows where the item is: buying in the first cell pays only if the item is there.
    agent, nothing_yet, query, buy = PredictiveA2C.load(summary.with_name("agent.zip")), 4, 0, 5
    predicted = [agent.trace([nothing_yet, item], [query]).rewards[-1, buy] for item in range(4)]
    assert predicted == pytest.approx([10, -5, -5, -5], abs=2)
