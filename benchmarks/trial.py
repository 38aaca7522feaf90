"""How often a small randomized trial shows its gain, beside a t-test on the same patients.

Each of 111 patients keeps one arm for four visits. A hidden severity drifts, and the drug tilts it. The
reading is a symptom score, which is also the cost. The optional arguments are the first seed and the draws.
"""

import sys
import warnings

import numpy as np
import pandas as pd
from scipy.stats import ttest_ind

from agents.latent import fit_pomdp, read_log

MEANS, SPREAD, N_VISITS = np.array([2.0, 5.0, 8.0]), 1.3, 4
START = np.array([0.2, 0.45, 0.35])
PLACEBO = np.array([[0.8, 0.2, 0], [0.12, 0.73, 0.15], [0, 0.15, 0.85]])
DRUG = np.array([[0.9, 0.1, 0], [0.32, 0.6, 0.08], [0.03, 0.3, 0.67]])


def trial_log(rng: np.random.Generator, n: int = 111, drug: np.ndarray = DRUG) -> pd.DataFrame:
    is_treated, states, visits = rng.permutation(n) % 2, rng.choice(3, n, p=START), []
    for visit in range(N_VISITS + 1):
        if visit:
            probabilities = np.array([PLACEBO, drug])[is_treated, states]
            states = (probabilities.cumsum(axis=1) > rng.random((n, 1))).argmax(axis=1)
        arms = np.where(is_treated, "drug", "placebo") if visit else None
        symptoms = rng.normal(MEANS[states], SPREAD).round(1)
        visits.append(pd.DataFrame({"episode": range(n), "t": visit, "action": arms, "symptoms": symptoms}))
    return pd.concat(visits, ignore_index=True)


if __name__ == "__main__":
    from rows import print_row

    warnings.simplefilter("ignore", UserWarning)
    first, n_draws = map(int, sys.argv[1:] or (500, 20))
    for works in (True, False):
        for seed in range(first, first + n_draws):
            table = trial_log(np.random.default_rng([seed, works]), drug=DRUG if works else PLACEBO)
            totals = table.query("t > 0").groupby(["action", "episode"]).symptoms.sum()
            z = ttest_ind(totals["placebo"], totals["drug"]).statistic
            advice = fit_pomdp(read_log(table, cost="symptoms", observation="symptoms"), 1, seed).recommend()
            figures = {
                "z": z,
                "gain_low": advice.gain_low,
                "gain": advice.gain,
                "gain_high": advice.gain_high,
            }
            row = {"drug_works": works, "seed": seed, **{name: round(x, 3) for name, x in figures.items()}}
            print_row(row | {"is_gain": advice.is_gain}, header=works and seed == first)
