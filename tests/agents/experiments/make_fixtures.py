"""Write the run folders that every later version must open.

    python -m tests.agents.experiments.make_fixtures release-0.2

A folder never changes once it is written: each release gets a new one.
"""

import io
import sys
from contextlib import redirect_stderr
from pathlib import Path
from unittest.mock import patch

from agents.experiments.runs.training import Stopped, Training
from tests.agents.experiments.helpers import DEEP, FIRST_ALGORITHMS, MEASURED, TIGER, TINY, train

FIXTURES = Path(__file__).with_name("fixtures")
MODEL = Path(__file__).with_name("coin.pomdp")


def main(name):
    out = FIXTURES / name
    out.mkdir()
    finished = [
        (f"{TINY} --algo", *(algo for algo in FIRST_ALGORITHMS if algo != "pasql")),
        (f"{TINY} --preset paper",),
        (f"{TIGER} --steps 2000 --algo pasql --period 2 --window 2",),
        (f"{TIGER} --steps 2000 --algo pasql --search --trial-steps 500",),
        (f"{TIGER} --steps 60 --algo stable_baselines3:A2C --normalize-rewards",),
        (f"{MEASURED} {DEEP} --steps 60 --cell gru --env", MODEL),
    ]
    for flags, *words in finished:
        assert train(flags, out / "finished", *words) == 0

    checkpoint = Training.checkpoint

    def stop_midway(training):
        if training.steps >= 30:
            checkpoint(training)
            raise Stopped

    with patch.object(Training, "checkpoint", stop_midway), redirect_stderr(io.StringIO()):
        train(f"{TINY} --algo replay-a2c reference-ppo pasql --checkpoint-seconds 0", out / "unfinished")
    for pattern in ("events.*", "*.png", ".lock"):
        for path in out.rglob(pattern):
            path.unlink()


if __name__ == "__main__":
    main(sys.argv[1])
