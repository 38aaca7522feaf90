import math

import gymnasium as gym
import numpy as np
import pytest

from pomdp_gym import make_model
from tests.fingerprints import assert_same_model, mdp_return, random_return
from tests.small_models import outcomes_from


def play(name, actions, seed=0, **kwargs):
    """The observations by name, the rewards, and whether the last step ended the episode."""
    env = gym.make(f"POMDP/{name}-v0", **kwargs)
    model = env.unwrapped.model
    env.reset(seed=seed)
    steps = [env.step(model.action_names.index(action)) for action in actions.split()]
    return [model.observation_names[step[0]] for step in steps], [step[1] for step in steps], steps[-1][2]


@pytest.mark.parametrize(
    ("name", "value", "digits"), [("Hallway", 0.0414, 4), ("Hallway2", 0.0256, 4), ("Shopping", -24.765, 3)]
)
def test_the_exact_return_of_the_random_policy(name, value, digits):
    assert round(random_return(make_model(name), 50), digits) == value


@pytest.mark.parametrize(
    ("name", "sizes", "discount", "limit", "restarts"),
    [
        ("Hallway", (60, 5, 21), 0.95, 50, True),
        ("Hallway2", (92, 5, 17), 0.95, 50, True),
        ("Shopping", (16, 6, 4), 0.95, 50, True),
        ("PASQL", (6, 2, 2), 0.9, 1000, False),
        ("PASQLChain", (200, 2, 2), 0.9, 200, False),
        ("Tiger", (2, 3, 2), 0.95, 100, True),
        ("HeavenHell", (28, 4, 15), 0.99, 100, True),
        ("TMaze", (15, 4, 5), 0.9, 100, False),
        ("LoadUnload", (10, 2, 3), 0.95, 100, False),
        ("CheeseMaze", (11, 4, 7), 0.95, 100, True),
        ("RockSample", (12_545, 13, 3), 0.95, 100, False),
    ],
)
def test_the_defaults(name, sizes, discount, limit, restarts):
    model = make_model(name)
    assert (model.n_states, model.n_actions, model.n_observations) == sizes
    assert (model.discount, gym.spec(f"POMDP/{name}-v0").max_episode_steps) == (discount, limit)
    assert model.outcomes.restart.any() == restarts
    assert model.outcomes.terminal.any() == (name in ("TMaze", "RockSample"))
    assert (model.initial_observation is not None) == name.startswith("PASQL")


def test_hallway_landmarks_show_only_when_facing_south():
    seen = make_model("Hallway").observation_matrix(0).toarray()
    assert np.argwhere(seen[:56, 16:]).tolist() == [[10, 0], [18, 1], [26, 2], [34, 3]]
    assert seen[0, 8 + 2 + 1] == pytest.approx(0.9**3 * 0.95)


@pytest.mark.parametrize("seed", range(6))
def test_shopping_query_walk_buy(seed):
    store = {"seed": seed, "width": 3, "height": 2, "episodic": True}
    (item,), _, _ = play("Shopping", "query", **store)
    walk = "down " * int(item[1]) + "right " * int(item[3])
    _, rewards, ended = play("Shopping", f"query {walk} buy", **store)
    assert (rewards, ended) == ([-2, *[-1] * len(walk.split()), 10], True)


def test_a_failed_purchase_is_evidence_in_episodic_shopping():
    model = make_model("Shopping", episodic=True)
    assert model.update_belief(model.start, 5, 0)[:4] == pytest.approx([0, 1 / 3, 1 / 3, 1 / 3])


def test_the_best_stationary_policy_of_pasql_has_the_published_value():
    model, values = make_model("PASQL"), []
    for policy in np.ndindex(2, 2):
        actions = np.repeat(policy, 3)
        chain = np.array([model.transition_matrix(a).toarray()[s] for s, a in enumerate(actions)])
        values.append(np.linalg.solve(np.eye(6) - 0.9 * chain, model.expected_reward[range(6), actions])[0])
    assert max(values) == pytest.approx(2.633, abs=1e-3)


def test_the_chain_wants_action_0_in_the_cells_after_triangular_numbers():
    model = make_model("PASQLChain")
    assert (np.flatnonzero(model.expected_reward[:20, 0] == 1) + 1).tolist() == [1, 2, 4, 7, 11, 16]
    assert mdp_return(model, 250) == pytest.approx(10)
    assert play("PASQLChain", "0 0 1 1") == (["even", "odd", "even", "odd"], [1, 1, 1, -1], False)


def test_listening_to_the_tiger_behind_three_doors():
    model = make_model("Tiger", doors=3, accuracy=0.8)
    assert model.update_belief(model.start, 0, 1) == pytest.approx([0.1, 0.8, 0.1])
    assert model.expected_reward[1] == pytest.approx([-1, 10, -100, 10])


@pytest.mark.parametrize("seed", range(4))
def test_the_priest_tells_where_heaven_is(seed):
    seen, rewards, ended = play(
        "HeavenHell", "south east west north north west west", seed, size=1, episodic=True
    )
    assert (rewards[-1], ended) == ({"left": 1, "right": -1}[seen[1]], True)


@pytest.mark.parametrize("seed", range(4))
def test_the_cue_tells_which_arm_pays(seed):
    seen, rewards, ended = play("TMaze", "west east east north", seed, length=1)
    assert seen[1:] == ["corridor", "junction", "end"]
    assert (rewards[-1], ended) == ({"cue-north": 4, "cue-south": -0.1}[seen[0]], True)


def test_load_unload_pays_once_at_each_end():
    _, rewards, _ = play("LoadUnload", "left left left right right right right left left left", length=3)
    assert rewards[3:] == [0, 0, 1, 0, 0, 0, 1]


def test_a_maze_from_a_map_pays_at_the_end_of_the_shortest_path():
    model = make_model("CheeseMaze", map="..G/.##", episodic=True)
    assert mdp_return(model, 10) == pytest.approx((1 + 0.95 + 0.95**2) / 3)
    assert model.observation_names == ("walls-nw", "walls-ns", "walls-esw", "goal")


def test_rock_sample_checks_are_better_from_nearby():
    model = make_model("RockSample")
    belief = model.update_belief(model.start, model.action_names.index("check-3"), 1)
    good = sum(belief[s] for s in np.flatnonzero(belief) if model.state_names[s].startswith("x0y3-"))
    assert good == pytest.approx(1)
    good = sum(belief[s] for s in np.flatnonzero(belief) if model.state_names[s][5 + 3] == "g")
    assert good == pytest.approx((1 + 2 ** (-math.dist((0, 3), (6, 3)) / 20)) / 2)


@pytest.mark.parametrize("seed", range(4))
def test_rock_sample_spoils_a_rock_and_ends_in_the_east(seed):
    plan = "west sample north check-0 sample sample east east east"
    seen, rewards, ended = play("RockSample", plan, seed, size=3, rocks=[(0, 2), (1, 0)])
    assert rewards == [0, 0, 0, 0, {"good": 10, "bad": -10}[seen[3]], -10, 0, 0, 10]
    assert ended


def test_a_rock_sample_size_always_means_the_same_rocks():
    listed = make_model("RockSample", size=4, rocks=[(0, 1), (1, 2), (2, 0)])
    assert_same_model(make_model("RockSample", size=4, rocks=3), listed)


@pytest.mark.parametrize(
    "text",
    [
        "...\n .G",
        "\n\t...\n\t .G \n\t",
        "\ufeff...\r\n#.g\r\n",
        ["...\n", "#.G\n"],
        ".../#.G",
        "#####\n#...#\n##.G#\n#####",
    ],
)
def test_a_map_reads_the_same_however_it_is_typed(text):
    assert_same_model(make_model("Hallway", map=text), make_model("Hallway", map=["...", "#.G"]))


@pytest.mark.parametrize(
    ("name", "kwargs", "message"),
    [
        ("Hallway", {"map": "..x.G"}, "'x' in row 1, column 3"),
        ("Hallway", {"map": "..G\n\t."}, r"'\\t' in row 2, column 1"),
        ("Hallway", {"map": "..G\n\n..."}, "row 3, column 1 is cut off"),
        ("Hallway", {"map": "..."}, "needs a goal"),
        ("Hallway", {"map": ""}, "needs a goal"),
        ("Hallway", {"map": 3}, "a string or a list of strings"),
        ("Hallway", {"map": "G" + "." * 10_000}, "the limit is 10,000"),
        ("Hallway", {"map": "G." * 100}, "100 goals and 200 open cells"),
        ("CheeseMaze", {"map": "G." * 1000}, "1000 goals and 2000 open cells"),
        ("CheeseMaze", {"map": ".G", "depth": 4}, "either a map"),
        ("Shopping", {"width": 0}, "width is 0"),
        ("Shopping", {"width": 2.5}, "width is 2.5"),
        ("Shopping", {"width": 100, "height": 100}, "width × height is 10000"),
        ("Tiger", {"accuracy": 85}, "accuracy is 85"),
        ("PASQL", {"stay": float("nan")}, "stay is nan"),
        ("TMaze", {"length": True}, "length is True"),
        ("RockSample", {"size": 50, "rocks": 16, "table": True}, "the limit is 250,000"),
        ("RockSample", {"rocks": [(0, 7)]}, "coordinate is 7"),
        ("RockSample", {"rocks": [(0, 1), (0, 1)]}, "share a cell"),
        ("RockSample", {"rocks": [0, 1]}, "a count, or a list"),
    ],
)
def test_bad_parameters_are_refused(name, kwargs, message):
    with pytest.raises(ValueError, match=message):
        make_model(name, **kwargs)


@pytest.mark.parametrize("ends", [False, True])
def test_rock_sample_charges_for_illegal_actions_alone(ends):
    free = make_model("RockSample", size=2, rocks=[(1, 0)])
    strict = make_model("RockSample", size=2, rocks=[(1, 0)], illegal_cost=100, illegal_ends=ends)
    illegal = {
        "x0y0": "south west sample",
        "x0y1": "north west sample",
        "x1y0": "south",
        "x1y1": "north sample",
    }
    for s, state in enumerate(strict.state_names):
        for a, action in enumerate(strict.action_names):
            charged = [(8 if ends else s, 0, 1, -100, ends)]
            wanted = charged if action in illegal.get(state[:4], "").split() else outcomes_from(free, s, a)
            assert outcomes_from(strict, s, a) == wanted


def test_rock_sample_checks_are_right_three_times_in_four_at_the_half_efficiency_distance():
    model = make_model("RockSample", size=4, rocks=[(3, 2)], half_efficiency_distance=3)
    good = np.eye(model.n_states)[model.state_names.index("x0y2-g")]
    assert model.predict_observation(good, model.action_names.index("check-0")).tolist() == [0, 0.75, 0.25]


@pytest.mark.parametrize(
    "bad", [{"half_efficiency_distance": 0}, {"illegal_cost": -100}, {"illegal_ends": "no"}]
)
def test_rock_sample_refuses_rules_that_mean_nothing(bad):
    with pytest.raises(ValueError, match=next(iter(bad))):
        make_model("RockSample", **bad)
