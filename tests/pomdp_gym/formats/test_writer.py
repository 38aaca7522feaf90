from dataclasses import replace

import numpy as np
import pytest

from pomdp_gym import POMDP, Outcome, load_pomdp, make_model, save_pomdp
from tests.fingerprints import assert_same_model


def random_model(seed):
    """Sparse, with restarts, and with observations and rewards that depend on the whole step."""
    rng = np.random.default_rng(seed)
    n_states, n_actions, n_observations = rng.integers(1, 5, size=3)

    def distribution(size):
        weights = rng.random(size) ** 20 * (rng.random(size) < 0.6)
        weights[rng.integers(size)] += 0.1
        return weights / weights.sum()

    start = distribution(n_states)

    def rules(state, action):
        restart = rng.random() < 0.3
        for arrival, p in enumerate(start if restart else distribution(n_states)):
            for seen, q in enumerate(distribution(n_observations)):
                yield Outcome(
                    arrival, seen, p * q, rng.choice([0, rng.normal() * 1e-20, rng.normal()]), restart
                )

    names = [f"état-{i}" for i in range(n_states)]
    return POMDP.from_rules(
        rules,
        states=names,
        actions=n_actions,
        observations=n_observations,
        start=start,
        discount=rng.random(),
    )


def one_state(*outcomes, name="here"):
    return POMDP.from_rules(lambda state, action: outcomes, states=[name], actions=1, observations=2)


@pytest.mark.parametrize("model", [*range(40), "Tiger", "Hallway", "Shopping", "HeavenHell", "CheeseMaze"])
def test_a_written_model_reads_back_at_full_precision(model, tmp_path):
    model = make_model(model) if isinstance(model, str) else random_model(model)
    save_pomdp(model, tmp_path / "m.pomdp")
    again = load_pomdp(tmp_path / "m.pomdp")
    assert_same_model(model, again)
    assert set(again.outcomes.reward) == set(model.outcomes.reward)
    for names in ("state_names", "action_names", "observation_names"):
        assert getattr(again, names) == getattr(model, names)


def test_the_oo_dialect_is_used_only_where_needed(tmp_path):
    save_pomdp(make_model("Hallway"), tmp_path / "m.pomdp")
    assert "OO" not in (tmp_path / "m.pomdp").read_text()


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (make_model("PASQL"), "no observation before the first action"),
        (make_model("Tiger", episodic=True), "no endings"),
        (one_state(Outcome(0, 0, 0.5, 1), Outcome(0, 0, 0.5, 2)), "one reward for '0 : here : here : 0'"),
        (one_state(Outcome(0, 0, 0.5, restart=True), Outcome(0, 1, 0.5)), "the restart of '0 : here'"),
        (one_state(Outcome(0, 0, 1), name="two words"), "the name 'two words'"),
        (one_state(Outcome(0, 0, 1), name="a\nR: *"), "cannot hold the name"),
        (one_state(Outcome(0, 0, 1), name="start"), "the name 'start'"),
        (one_state(Outcome(0, 0, 1), name="1"), "the name '1'"),
        ("tiger.pomdp", "it should be a POMDP"),
    ],
)
def test_what_the_format_cannot_hold_is_refused_and_nothing_is_lost(model, message, tmp_path):
    (path := tmp_path / "m.pomdp").write_text("precious")
    with pytest.raises(ValueError, match=message):
        save_pomdp(model, path)
    assert path.read_text() == "precious"


@pytest.mark.parametrize("name", ["été", "e\u0301te\u0301", "左", "बाएँ", "ซ้าย", "←", "a-→", "°C", "OO"])
def test_names_beyond_ascii_survive(name, tmp_path):
    names = {"state_names": (name, "b"), "action_names": ("a", "b", name), "observation_names": ("a", name)}
    save_pomdp(model := replace(make_model("Tiger"), **names), tmp_path / "m.pomdp")
    loaded = load_pomdp(tmp_path / "m.pomdp")
    assert {field: getattr(loaded, field) for field in names} == names
    assert_same_model(loaded, model)
