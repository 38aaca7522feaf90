"""Write the run folders that every later version must open.

    python -m tests.agents.experiments.make_fixtures

Once a format is released its folder never changes: a new format gets a new folder beside it.
"""

import io
import shutil
from contextlib import redirect_stderr
from pathlib import Path
from unittest.mock import patch

from agents.experiments.runs.training import Stopped, Training
from agents.experiments.storage import FORMAT
from tests.agents.experiments.helpers import DEEP, FIRST_ALGORITHMS, MEASURED, TIGER, TINY, train

FIXTURES = Path(__file__).with_name("fixtures")
MODEL = Path(__file__).with_name("coin.pomdp")


def main():
    out = FIXTURES / f"format-{FORMAT}"
    shutil.rmtree(out, ignore_errors=True)
    finished = [
        (f"{TINY} --algo", *(algo for algo in FIRST_ALGORITHMS if algo != "pasql")),
        (f"{TINY} --preset paper",),
        (f"{TIGER} --steps 2000 --algo pasql --period 2 --window 2",),
        (f"{TIGER} --steps 2000 --algo pasql --search --trial-steps 500",),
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
    main()
