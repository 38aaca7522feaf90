import inspect

import gymnasium as gym
import pytest
from gymnasium.envs.registration import EnvSpec
from gymnasium.utils.env_checker import check_env

from pomdp_gym import make_model, register, save_pomdp
from pomdp_gym.registration import DOMAINS, FILE_ID, resolve

PROJECT = """
import pomdp_gym

def coin(heads=0.5):
    return pomdp_gym.POMDP.from_arrays([[[1]]], [[[heads, 1 - heads]]], [[1]])

pomdp_gym.register("Lab/Coin-v1", coin, max_episode_steps=7)
"""


@pytest.fixture
def tiger_file(tmp_path):
    save_pomdp(make_model("Tiger"), tmp_path / "tiger.POMDP")
    return str(tmp_path / "tiger.POMDP")


@pytest.fixture
def own_ids():
    before = set(DOMAINS)
    yield
    for env_id in DOMAINS.keys() - before:
        del DOMAINS[env_id], gym.registry[env_id]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("env_id", [env_id for env_id in DOMAINS if env_id.startswith("POMDP/")])
def test_every_id_takes_the_common_keywords_alone_and_batched(env_id, tiger_file):
    kwargs = {FILE_ID: {"path": tiger_file}, "POMDP/RockSample-v0": {"size": 3, "rocks": 2}}.get(env_id, {})
    kwargs |= {"episodic": True, "discount": 0.5, "max_episode_steps": 1}
    env = gym.make(env_id, **kwargs)
    tracker = env.unwrapped.model.tracker
    envs = gym.make_vec(env_id, 3, observe="belief" if tracker else "observation", **kwargs)
    check_env(env.unwrapped)
    for model in (env.unwrapped.model, envs.model, make_model(env_id, **kwargs)):
        assert model.discount == 0.5
        assert not hasattr(model, "outcomes") or model.outcomes.terminal[model.outcomes.restart].all()
    env.reset(seed=0)
    assert env.step(0)[3]
    assert envs.reset(seed=0)[0].shape == (3, tracker.size if tracker else 1)
    assert envs.step([0, 0, 0])[3].all()


@pytest.mark.parametrize(
    ("given", "limit"), [({}, 50), ({"max_episode_steps": None}, 50), ({"max_episode_steps": -1}, None)]
)
def test_the_batched_env_has_the_time_limit_of_its_id(given, limit):
    assert gym.make_vec("POMDP/Hallway-v0", 2, **given).max_episode_steps == limit


def test_an_env_is_rebuilt_from_its_spec_as_json():
    spec = EnvSpec.from_json(gym.make("POMDP/Shopping-v0", width=3).spec.to_json())
    assert gym.make(spec).unwrapped.model.n_states == 36


@pytest.mark.parametrize(
    ("text", "env_id"),
    [
        ("hallway2", "POMDP/Hallway2-v0"),
        ("PASQL-v0", "POMDP/PASQL-v0"),
        ("pomdp/tiger", "POMDP/Tiger-v0"),
        ("pomdp_gym:POMDP/Tiger-v0", "pomdp_gym:POMDP/Tiger-v0"),
        ("CartPole-v0", "CartPole-v0"),
        ("cartpole", "CartPole-v1"),
    ],
)
def test_resolve(text, env_id):
    assert resolve(text) == (env_id, {})


def test_resolve_a_path(tiger_file):
    assert resolve(tiger_file) == (FILE_ID, {"path": tiger_file})


@pytest.mark.parametrize(
    ("text", "kwargs", "message"),
    [
        ("Shoping", {}, "did you mean Shopping"),
        ("zzz", {}, "one of Hallway, Hallway2"),
        ("absent.pomdp", {}, "no file 'absent.pomdp'"),
        ("absent_module:Thing-v0", {}, "needs the module 'absent_module'"),
        ("CartPole-v1", {}, "has no POMDP model"),
        ("File", {}, "missing a required argument: 'path'"),
        ("Shopping", {"widht": 3}, "'widht'; it takes width, height, episodic"),
        ("Shopping", {"episodic": "no"}, "episodic is 'no'"),
        ("Shopping", {"discount": "0,9"}, "discount is '0,9'"),
    ],
)
def test_a_mistake_gets_a_message_with_the_choices(text, kwargs, message):
    with pytest.raises(ValueError, match=message):
        make_model(text, **kwargs)


def test_a_separate_project_registers_its_own_domain(tmp_path, monkeypatch, own_ids):
    (tmp_path / "coin_lab.py").write_text(PROJECT)
    monkeypatch.syspath_prepend(tmp_path)
    assert resolve("coin_lab:coin") == ("coin_lab:Lab/Coin-v1", {})
    envs = gym.make_vec("coin_lab:Lab/Coin-v1", 4, heads=0)
    envs.reset(seed=0)
    assert envs.step([0] * 4)[0].tolist() == [1] * 4
    assert envs.max_episode_steps == 7


def test_a_domain_is_a_function_that_returns_a_model(own_ids):
    with pytest.raises(ValueError, match="should be a function"):
        register("Lab/Model-v0", make_model("Tiger"))
    register("Lab/Nothing-v0", lambda: None)
    with pytest.raises(ValueError, match="returned NoneType"):
        gym.make("Lab/Nothing-v0")


@pytest.mark.parametrize("keyword", ["env_id", "domain", "self", "kwargs", "env_kwargs", "num_envs"])
def test_a_keyword_that_our_functions_use_gets_the_domains_settings(keyword):
    with pytest.raises(ValueError, match="it takes doors, accuracy"):
        make_model("Tiger", **{keyword: 3})


def test_make_model_takes_its_id_by_name_and_the_keywords_of_gym_make():
    assert make_model("Tiger", doors=3, render_mode="ansi").n_states == 3


@pytest.mark.parametrize(
    ("name", "keyword"),
    [
        (name, keyword)
        for name, domain in DOMAINS.items()
        for keyword, parameter in inspect.signature(domain).parameters.items()
        if name.startswith("POMDP/") and type(parameter.default) is int
    ]
    + [("Tiger", "max_episode_steps")],
)
def test_every_size_has_a_limit(name, keyword):
    with pytest.raises(ValueError, match=keyword):
        make_model(name, **{keyword: 10**9})
