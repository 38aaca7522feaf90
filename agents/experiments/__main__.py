"""`python -m agents.experiments` is `pomdp-gym`."""

import sys

from agents.experiments.cli import main

if __name__ == "__main__":
    sys.exit(main())
