"""Training speed on Hallway, as a ratio to sb3-contrib's RecurrentPPO in the same run, on one thread.

First come whole runs of `pomdp-gym train`, in which both sides have replay-ppo's envs, rollout, epochs,
minibatches and hidden size. RecurrentPPO has a second LSTM for its critic, as by default, or only one.
In the other rows both sides have 16 envs × 50 steps and one shared 2 × 60 LSTM.
"""

import time
from collections.abc import Callable
from statistics import median
from typing import Any

import torch
from rows import header, row
from sb3_contrib import RecurrentPPO
from timed_runs import timed_run, warm_up

from agents import PredictivePPO, RecurrentA2C
from agents.core.vec_env import make_vec_env

HALLWAY, ENVS, STEPS, REPEATS = "POMDP/Hallway-v0", 16, 50, 5
ROLLOUT = ENVS * STEPS
NETWORK = {"lstm_hidden_size": 60, "n_lstm_layers": 2}
MATCHED = (
    "--observe previous-action --n-envs 8 --algo-kwargs n_steps=50 n_epochs=2 batch_size=200"
    " policy_kwargs.lstm_hidden_size=64 policy_kwargs.net_arch=[64]"
)
SHARED = "policy_kwargs.shared_lstm=true policy_kwargs.enable_critic_lstm=false"

Trial = Callable[[], int]  # does some work, and returns the env steps that it stands for


def training(agent: Any, steps: int) -> Trial:
    def run() -> int:
        before = agent.num_timesteps
        return agent.learn(steps, reset_num_timesteps=False).num_timesteps - before

    return run


def stock(epochs: int, minibatches: int) -> Trial:
    """It gets our batched simulator and heads like ours, so that only the agent differs."""
    network = NETWORK | {"shared_lstm": True, "enable_critic_lstm": False, "net_arch": [60]}
    agent = RecurrentPPO(
        "MlpLstmPolicy",
        make_vec_env(HALLWAY, ENVS),
        n_steps=STEPS,
        n_epochs=epochs,
        batch_size=ROLLOUT // minibatches,
        policy_kwargs=network,
        device="cpu",
        seed=0,
    )
    return training(agent, 2 * ROLLOUT)


def ours(algorithm: Any, **settings: Any) -> Trial:
    shape = {"n_envs": ENVS, "n_steps": STEPS, "policy_kwargs": NETWORK}
    return training(
        algorithm("MlpLstmPolicy", HALLWAY, device="cpu", seed=0, **shape, **settings), 10 * ROLLOUT
    )


def bare_lstm(epochs: int, minibatches: int) -> Trial:
    lstm, inputs = torch.nn.LSTM(28, 60, 2), torch.randn(STEPS, ENVS // minibatches, 28)

    def run() -> int:
        for _ in range(5 * epochs * minibatches):
            lstm(inputs)[0].sum().backward()
        return 5 * ROLLOUT

    return run


def compare(title: str, trials: dict[str, Trial]) -> None:
    """The trials take turns, so that a change in the machine's load falls on all of them."""
    measured: dict[str, list[float]] = {name: [] for name in trials}
    for _ in range(1 + REPEATS):
        for name, run in trials.items():
            began = time.perf_counter()
            measured[name].append(run() / (time.perf_counter() - began))
    rates = {name: median(each[1:]) for name, each in measured.items()}  # the first round compiles
    (own,) = rates.keys() - {"RecurrentPPO", "bare LSTM"}
    for peer in (name for name in rates if name != own):
        row(f"{own}, {title}", rates[own], "steps/s", peer, rates[peer])


def whole_runs(steps: int = 100_000) -> None:
    def seconds(algo: str, flags: str = "") -> float:
        warm_up(algo, flags.split())
        return timed_run("Hallway", algo, steps, 300, flags.split())["cpu_seconds"]

    matched = "--n-envs 8 --n-epochs 2 --batch-size 200"
    ours = {algo: seconds(algo, matched) for algo in ("recurrent-ppo", "replay-ppo")}
    for name, flags in {"RecurrentPPO": MATCHED, "RecurrentPPO with one LSTM": f"{MATCHED} {SHARED}"}.items():
        theirs = seconds("sb3_contrib:RecurrentPPO", flags)
        for algo, own in ours.items():
            row(f"{algo}, a whole run of {steps:,} steps", steps / own, "steps/s", name, steps / theirs)


if __name__ == "__main__":
    torch.set_num_threads(1)
    header()
    whole_runs()
    compare(
        "one full-batch epoch",
        {"RecurrentPPO": stock(1, 1), "RecurrentA2C": ours(RecurrentA2C), "bare LSTM": bare_lstm(1, 1)},
    )
    plain_ppo = ours(PredictivePPO, targets=None, n_epochs=4, batch_size=ROLLOUT // 4)
    compare(
        "no prediction, 4 epochs of 4 minibatches",
        {"RecurrentPPO": stock(4, 4), "PredictivePPO": plain_ppo, "bare LSTM": bare_lstm(4, 4)},
    )
