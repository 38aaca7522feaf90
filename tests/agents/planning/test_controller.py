import numpy as np
import pytest

from agents.core.evaluation import evaluate
from agents.planning import FiniteStateController, load_policy, policy_graph, save_policy, solve
from pomdp_gym import POMDPEnv, make_model
from tests.small_models import outcomes_from, tangled_model, tiger_model

# Listen until one side leads by two, then open the other door.
KNOWN = "0 1  2 2\n1 0  2 0\n2 0  3 1\n3 0  4 2\n4 2  2 2\n"


@pytest.fixture(scope="module")
def tiger_plan():
    return solve(make_model("Tiger"), iterations=20)


def tree_value(controller, model, node, state, depth):
    if depth == 0:
        return 0
    total = 0
    for after, seen, p, reward, ends in outcomes_from(model, state, controller.actions[node]):
        rest = (
            0 if ends else tree_value(controller, model, controller.successors[node, seen], after, depth - 1)
        )
        total += p * (reward + model.discount * rest)
    return total


@pytest.mark.parametrize("seed", range(4))
def test_the_exact_value_is_that_of_the_whole_tree_and_of_playing(seed):
    rng, model = np.random.default_rng(seed), tangled_model(seed, seed % 2, seed // 2)
    controller = FiniteStateController([0, 1, 1], rng.integers(3, size=(3, 3)), rng.integers(3, size=4))
    starts = zip(*model.start_outcomes, strict=True)
    expected = sum(p * tree_value(controller, model, controller.start[o], s, 4) for s, o, p in starts)
    assert controller.value(model, 4) == pytest.approx(expected)
    played = evaluate(controller, POMDPEnv(model), 4000, horizon=30)
    assert controller.value(model, 30) == pytest.approx(played.mean, abs=4 * played.stderr)


def test_tigers_graph_listens_until_one_side_leads_by_two(tiger_plan):
    graph, model = policy_graph(tiger_plan), tiger_plan.model
    assert graph.value(model) == pytest.approx(19.3714, abs=1e-4)
    assert np.count_nonzero(graph.visits(model).states.sum(axis=1)) == 5
    (action, node), lead = graph.predict(2), 0
    for heard in np.random.default_rng(0).integers(2, size=300):
        assert model.action_names[action] == {2: "open-right", -2: "open-left"}.get(lead, "listen")
        lead = 0 if action else lead + 1 - 2 * heard
        action, node = graph.predict(heard, node)


def test_the_saved_files_play_as_the_plan_does(tiger_plan, tmp_path):
    save_policy(tiger_plan, tmp_path / "a.alpha")
    save_policy(policy_graph(tiger_plan), tmp_path / "a.pg")
    expected = evaluate(tiger_plan, "POMDP/Tiger-v0", 200).returns
    for name in ("a.alpha", "a.pg"):
        loaded = load_policy(tmp_path / name, tiger_plan.model)
        np.testing.assert_array_equal(evaluate(loaded, "POMDP/Tiger-v0", 200).returns, expected)
    np.testing.assert_array_equal(
        load_policy(tmp_path / "a.alpha", tiger_plan.model).vectors, tiger_plan.vectors
    )


def test_a_graph_starts_at_its_best_node_for_each_first_observation(tmp_path):
    model = tangled_model(3, observed_start=True, discount=0.3)
    save_policy(graph := policy_graph(plan := solve(model, iterations=20)), tmp_path / "a.pg")
    assert (
        graph.value(model) - 1e-9 <= load_policy(tmp_path / "a.pg", model).value(model) <= plan.upper + 1e-9
    )
    assert graph.value(model) == pytest.approx(plan.lower, abs=0.01)


@pytest.mark.parametrize("text", [KNOWN, "\ufeff\r\n" + KNOWN.replace("\n", " \r\n\r\n").replace("  ", "\t")])
def test_a_typed_graph_is_read(tmp_path, text):
    (path := tmp_path / "tiger.PG").write_bytes(text.encode())
    graph = load_policy(path, tiger_model())
    assert graph.start[-1] == 2
    assert graph.value(tiger_model()) == pytest.approx(19.3714, abs=1e-4)


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.pg", "0 0 0 1\n", "line 1 leads past the last node"),
        ("a.pg", "0 3 0 0\n", "where an action"),
        ("a.pg", "0 0 0\n", "2 observations"),
        ("a.pg", "0 0 0 0\n0 0 X -\n", "second time"),
        ("a.pg", "\n", "empty"),
        ("a.alpha", "0\n1 2 3\n", "line 2 has 3 values"),
        ("a.alpha", "0\n1,5 2\n", "line 2"),
        ("a.alpha", "0\n1 nan\n", "not finite"),
        ("a.alpha", "0\n1 2\n\n1\n", "no vector follows line 4"),
        ("a.txt", "", "an .alpha or a .pg"),
    ],
)
def test_a_file_that_does_not_fit_is_refused_by_line(tmp_path, name, text, message):
    (tmp_path / name).write_text(text)
    with pytest.raises(ValueError, match=message):
        load_policy(tmp_path / name, tiger_model())


def tiger_epochs(horizon):
    """Exact value iteration, with each vector's action and its links into the epoch before."""
    model, grid = make_model("Tiger"), np.linspace([0, 1], [1, 0], 2001)
    steps = [
        model.transition_matrix(a).toarray() * model.observation_matrix(a).toarray().T[:, None]
        for a in range(3)
    ]
    vectors = np.zeros((1, 2))
    for _ in range(horizon):
        ahead = model.discount * np.einsum("aost,kt->aoks", steps, vectors)
        links = np.einsum("aoks,bs->baok", ahead, grid).argmax(axis=3)
        backed = model.expected_reward.T + sum(ahead[range(3), o, links[:, :, o]] for o in range(2))
        actions = np.einsum("bas,bs->ba", backed, grid).argmax(axis=1)
        chosen = np.arange(len(grid)), actions
        kept = np.sort(np.unique(backed[chosen].round(7), axis=0, return_index=True)[1])
        vectors, actions, links = backed[chosen][kept], actions[kept], links[chosen][kept]
    return vectors, actions, links


def write_as_pomdp_solve(folder, vectors, actions, links):
    rows = list(enumerate(zip(vectors, actions, links, strict=True)))
    (folder / "t.alpha").write_text("".join(f"{a}\n{v[0]} {v[1]} \n\n" for _, (v, a, _) in rows))
    (folder / "t.pg").write_text("".join(f"{i} {a}  {after[0]} {after[1]} \n" for i, (_, a, after) in rows))


@pytest.mark.parametrize("beside", [True, False])
def test_a_graph_whose_links_number_the_epoch_before_is_refused(tmp_path, beside):
    model = make_model("Tiger")
    write_as_pomdp_solve(tmp_path, *tiger_epochs(20))
    assert policy_graph(load_policy(tmp_path / "t.alpha", model)).value(model) == pytest.approx(
        19.37, abs=0.01
    )
    if not beside:
        (tmp_path / "t.alpha").unlink()
    with pytest.raises(ValueError, match=r"worth .* the epoch before"):
        load_policy(tmp_path / "t.pg", model)


def test_a_converged_graph_is_read_and_so_is_a_poor_one_of_our_own(tmp_path):
    model = make_model("Tiger")
    write_as_pomdp_solve(tmp_path, *tiger_epochs(450))
    for _ in ("beside its vectors", "alone"):
        assert load_policy(tmp_path / "t.pg", model).value(model) == pytest.approx(19.3714, abs=1e-4)
        (tmp_path / "t.alpha").unlink(missing_ok=True)
    (tmp_path / "listen.pg").write_text("0 0  0 0\n")
    assert load_policy(tmp_path / "listen.pg", model).value(model) == pytest.approx(-20)


@pytest.mark.parametrize("arguments", [([0], [[1, 0]]), ([0.5], [[0]]), ([0, 0], [[0]]), ([0], [[0]], [0])])
def test_a_malformed_controller_is_refused(arguments):
    with pytest.raises(ValueError, match="should"):
        FiniteStateController(*arguments)


def test_the_tracker_of_a_controller_shows_its_node():
    tracker = FiniteStateController([0, 2, 1], [[1, 2], [0, 0], [0, 0]]).tracker
    first = tracker.start(np.array([2, 2]))
    after = tracker.update(first, np.array([0, 0]), np.array([0, 1]))
    assert tracker.is_finite and tracker.features(first).tolist() == [[1, 0, 0]] * 2
    assert tracker.features(after).tolist() == [[0, 1, 0], [0, 0, 1]]
