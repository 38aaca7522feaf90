"""What commit fbd6dda stored, beside what it computed then. These fixtures are never made again."""

import json
import runpy
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from agents.latent import Fit, read_log

STORED = Path(__file__).parent / "fixtures" / "commit-fbd6dda"
EXPECTED = json.loads((STORED / "expected.json").read_text())

pytestmark = [
    pytest.mark.parametrize("kind", EXPECTED),
    pytest.mark.filterwarnings("ignore:these columns were taken"),
]


def actions_along(policy, path):
    return [
        policy.start(row) if pd.isna(row["action"]) else policy.step(row["action"], row, row["reward"])
        for row in pd.read_csv(path).to_dict("records")
    ]


def test_a_stored_fit_opens_whole_and_can_be_stored_again(kind, tmp_path):
    then, later = EXPECTED[kind], read_log(STORED / f"{kind}-later.csv")
    (stored := Fit.load(STORED / f"{kind}-fit.npz")).save(tmp_path / "again.npz")
    for fit in (stored, Fit.load(tmp_path / "again.npz")):
        for name in ("log_likelihood", "memoryless_log_likelihood", "standard_error", "discount", "seed"):
            assert getattr(fit, name) == then[name]
        log = fit.episodes
        assert ([*fit.warnings], log.description) == (then["warnings"], then["description"])
        assert (log.n_steps, log.rewards.sum()) == (then["n_steps"], pytest.approx(then["total_reward"]))
        assert fit.score(later) == pytest.approx(then["score"], abs=1e-5)
        assert [*fit.beliefs(later)] == then["states"]
        np.testing.assert_allclose(fit.beliefs(later), then["beliefs"], atol=1e-5)
        np.testing.assert_allclose(fit.model.expected_reward, then["expected_reward"], atol=1e-5)


def test_a_stored_fit_still_advises(kind, few_models):
    advice = Fit.load(STORED / f"{kind}-fit.npz").recommend()
    assert advice.logged == pytest.approx(EXPECTED[kind]["logged"])
    actions = actions_along(advice.policy(), STORED / f"{kind}-later.csv")
    assert np.mean(np.equal(actions, EXPECTED[kind]["actions"])) > 0.75  # it is planned anew


def test_an_exported_policy_acts_as_it_did(kind):
    policy = runpy.run_path(str(STORED / f"{kind}-policy.py.txt"))["Policy"]()
    assert actions_along(policy, STORED / f"{kind}-later.csv") == EXPECTED[kind]["actions"]
