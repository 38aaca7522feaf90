"""The benchmark's defaults. This module loads nothing, so that `--help` is quick."""

N_SEEDS = 3
UPDATES = 600
PARAMETERS = 20_000
LEARNING_RATES = (0.003, 0.01, 0.03)
