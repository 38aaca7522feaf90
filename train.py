"""The same as `pomdp-gym train`. See `python train.py --help`."""

import sys

from agents.experiments.cli import main

if __name__ == "__main__":
    sys.exit(main(["train", *sys.argv[1:]], prog="train.py"))
